/*-------------------------------------------------------------------------
 *
 * test_abreast.c
 *	  Helpers that the tests of several mechanisms use.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/test/modules/test_abreast/test_abreast.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "abreast/places.h"
#include "fmgr.h"
#include "storage/ipc.h"
#include "storage/proc.h"
#include "test_abreast.h"
#include "utils/builtins.h"
#include "utils/timeout.h"
#include "utils/wait_event.h"

PG_MODULE_MAGIC;

void
_PG_init(void)
{
	test_alignment_init();
	test_plancache_init();
}

/*
 * What a process is waiting for, or an empty string.  This takes no lock on
 * the ProcArray, so it works while a test has stopped one that holds it.
 */
PG_FUNCTION_INFO_V1(test_wait_event);
Datum
test_wait_event(PG_FUNCTION_ARGS)
{
	int			pid = PG_GETARG_INT32(0);
	const char *event = NULL;

	for (int i = 0; i < ProcGlobal->allProcCount; i++)
	{
		volatile PGPROC *proc = GetPGProcByNumber(i);

		if (pid != 0 && proc->pid == pid)
			event = pgstat_get_wait_event(proc->wait_event_info);
	}
	PG_RETURN_TEXT_P(cstring_to_text(event ? event : ""));
}

static void
DoNothingAtExit(int code, Datum arg)
{
}

PG_FUNCTION_INFO_V1(test_register_exit_callback);
Datum
test_register_exit_callback(PG_FUNCTION_ARGS)
{
	on_proc_exit(DoNothingAtExit, 0);
	PG_RETURN_VOID();
}

PG_FUNCTION_INFO_V1(test_my_place);
Datum
test_my_place(PG_FUNCTION_ARGS)
{
	PG_RETURN_INT32(AbreastMyPlace);
}

PG_FUNCTION_INFO_V1(test_places_used);
Datum
test_places_used(PG_FUNCTION_ARGS)
{
	PG_RETURN_INT32(AbreastPlacesUsed());
}

static void
IgnoreTimeout(void)
{
}

/* Take so many of the timeouts that PostgreSQL has for extensions. */
PG_FUNCTION_INFO_V1(test_register_timeouts);
Datum
test_register_timeouts(PG_FUNCTION_ARGS)
{
	for (int i = 0; i < PG_GETARG_INT32(0); i++)
		RegisterTimeout(USER_TIMEOUT, IgnoreTimeout);
	PG_RETURN_VOID();
}
