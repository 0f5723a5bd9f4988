/*-------------------------------------------------------------------------
 *
 * test_client_read.c
 *	  Watches and disturbs a backend that reads from its client.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/test/modules/test_abreast/test_client_read.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>

#include "abreast/wait_before_read.h"
#include "fmgr.h"
#include "libpq/libpq.h"
#include "miscadmin.h"
#include "postmaster/postmaster.h"
#include "storage/proc.h"
#include "storage/procarray.h"
#include "utils/builtins.h"
#include "utils/injection_point.h"

PG_FUNCTION_INFO_V1(test_latch_state);
PG_FUNCTION_INFO_V1(test_set_latch);
PG_FUNCTION_INFO_V1(test_socket_blocks);
PG_FUNCTION_INFO_V1(test_postmaster_pipe);
PG_FUNCTION_INFO_V1(test_replace_comm_methods);
PG_FUNCTION_INFO_V1(test_run_thread);
PG_FUNCTION_INFO_V1(test_handle_sigusr2);
PG_FUNCTION_INFO_V1(test_stop_at);

extern PGDLLEXPORT void test_stop_once(const char *name,
									   const void *private_data, void *arg);

static bool stop_wanted;

static Latch *
LatchOf(int pid)
{
	PGPROC	   *proc = BackendPidGetProc(pid);

	if (proc == NULL)
		elog(ERROR, "process %d is not a backend", pid);
	return &proc->procLatch;
}

/* Whether a backend's latch is set, or else where it may be asleep. */
Datum
test_latch_state(PG_FUNCTION_ARGS)
{
	volatile Latch *latch = LatchOf(PG_GETARG_INT32(0));
	int			sleeping = latch->maybe_sleeping;

	PG_RETURN_TEXT_P(cstring_to_text(latch->is_set ? "set" :
									 sleeping == ABREAST_SLEEPING_IN_READ ? "read" :
									 sleeping ? "wait" : "awake"));
}

Datum
test_set_latch(PG_FUNCTION_ARGS)
{
	SetLatch(LatchOf(PG_GETARG_INT32(0)));
	PG_RETURN_VOID();
}

/* If this library imported MyProcPort, loading it would bar blocking reads. */
Datum
test_socket_blocks(PG_FUNCTION_ARGS)
{
	Port	  **port = dlsym(RTLD_DEFAULT, "MyProcPort");

	PG_RETURN_BOOL((fcntl((*port)->sock, F_GETFL) & O_NONBLOCK) == 0);
}

/* The descriptor by which this process watches for the postmaster's death. */
Datum
test_postmaster_pipe(PG_FUNCTION_ARGS)
{
	PG_RETURN_INT32(postmaster_alive_fds[POSTMASTER_FD_WATCH]);
}

/* Act like an extension that has its own way of talking to the client. */
Datum
test_replace_comm_methods(PG_FUNCTION_ARGS)
{
	static PQcommMethods methods;

	methods = *PqCommMethods;
	PqCommMethods = &methods;
	PG_RETURN_VOID();
}

static void *
SleepForever(void *arg)
{
	for (;;)
		pg_usleep(1000000L);
	return NULL;
}

Datum
test_run_thread(PG_FUNCTION_ARGS)
{
	pthread_t	thread;

	if (pthread_create(&thread, NULL, SleepForever, NULL) != 0)
		elog(ERROR, "could not start a thread");
	PG_RETURN_VOID();
}

static void
SetMyLatch(int signo)
{
	int			save_errno = errno;

	SetLatch(MyLatch);
	errno = save_errno;
}

/* Install a handler that sets the latch, and do so without pqsignal(). */
Datum
test_handle_sigusr2(PG_FUNCTION_ARGS)
{
	struct sigaction action = {0};

	action.sa_handler = SetMyLatch;
	action.sa_flags = SA_RESTART;
	sigemptyset(&action.sa_mask);
	if (sigaction(SIGUSR2, &action, NULL) != 0)
		elog(ERROR, "could not install a handler: %m");
	PG_RETURN_VOID();
}

void
test_stop_once(const char *name, const void *private_data, void *arg)
{
	if (stop_wanted)
	{
		stop_wanted = false;
		raise(SIGSTOP);
	}
}

/*
 * Stop this process when it next reaches an injection point, until SIGCONT.
 * The usual way to wait there would use the latch that is under test.  Signals
 * that are sent meanwhile are handled at the point.
 */
Datum
test_stop_at(PG_FUNCTION_ARGS)
{
	char	   *point = text_to_cstring(PG_GETARG_TEXT_PP(0));

	InjectionPointAttach(point, "test_abreast", "test_stop_once", NULL, 0);
	InjectionPointLoad(point);
	InjectionPointDetach(point);
	stop_wanted = true;
	PG_RETURN_VOID();
}
