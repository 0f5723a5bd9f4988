/*-------------------------------------------------------------------------
 *
 * reset.c
 *	  Removes what a session has left in its process.
 *
 * This runs thousands of times a second.  It starts no transaction and makes no
 * system call, and a step costs next to nothing if the session gave it nothing
 * to do.  The README lists what stays, and why.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/parked_backends/reset.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "abreast/parked_backends_reset.h"
#include "access/xact.h"
#include "commands/prepare.h"
#include "commands/sequence.h"
#include "parked_internal.h"
#include "replication/origin.h"
#include "utils/guc_hooks.h"
#include "utils/portal.h"

/* Has random() been seeded, by setseed() or at its first call? */
bool		prng_seed_set;

/* The last time in a UUID of version 7. */
int64		previous_ns;

/* A function's cursor is named by this number. */
unsigned int unnamed_portal_count;

/*
 * JudgeSession() has found no obstacle.  The caller has dropped the unnamed
 * statement and released the advisory locks, and makes any error FATAL.
 */
void
ResetSessionState(void)
{
	Assert(!IsTransactionOrTransactionBlock());

	/* a held cursor has run to its end, so dropping one runs no user's code */
	PortalHashTableDeleteAll();
	DropAllPreparedStatements();
	ForgetCompiledCode();
	ForgetSimplifiedExpressions();
	HideTraces();

	ResetSequenceCaches();
	prng_seed_set = false;
	previous_ns = 0;
	unnamed_portal_count = 0;

	/* each commit leaves its time here, which one with an origin would take */
	replorigin_session_origin_timestamp = 0;

	RestoreSettings();
	ForgetReports();

	/* the name is looked up at its first use, by the search path of then */
	assign_default_text_search_config(NULL, NULL);
}
