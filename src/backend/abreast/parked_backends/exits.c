/*-------------------------------------------------------------------------
 *
 * exits.c
 *	  Finds out whether a session has left work for its process's exit.
 *
 * Temporary tables, LISTEN, a backup and PREPARE TRANSACTION each arrange
 * their clean-up with before_shmem_exit(), and so would anything like them.
 * The server uses the other two lists for what belongs to the process.  We
 * cannot know what a library uses any of the three for.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/parked_backends/exits.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#ifndef WIN32
#include <dlfcn.h>
#endif

#include "abreast/parked_backends_reset.h"
#include "miscadmin.h"
#include "parked_internal.h"

/* ipc.c has three lists of twenty. */
#define MAX_CALLBACKS 60

typedef struct ExitCallback
{
	pg_on_exit_callback function;
	bool		is_sessions;	/* is it early, and from a statement? */
} ExitCallback;

/* Those that have not been judged yet. */
static ExitCallback callbacks[MAX_CALLBACKS];
static int	num_callbacks;

/* "early" is for before_shmem_exit(). */
void
AbreastNoteExitCallback(pg_on_exit_callback function, bool early)
{
	if (MyBackendType != B_BACKEND)
		return;
	if (num_callbacks == MAX_CALLBACKS)
	{
		NoteObstacle(PARK_NOT_SESSION_STATE);
		return;
	}
	callbacks[num_callbacks].function = function;
	callbacks[num_callbacks++].is_sessions = early && IsNormalProcessingMode();
}

void
AbreastForgetExitCallback(pg_on_exit_callback function)
{
	for (int i = num_callbacks - 1; i >= 0; i--)
	{
		if (callbacks[i].function == function)
		{
			memmove(&callbacks[i], &callbacks[i + 1],
					(--num_callbacks - i) * sizeof(ExitCallback));
			break;
		}
	}
}

/* This searches the program's symbols, which takes a tenth of a millisecond. */
static bool
IsInServer(pg_on_exit_callback function)
{
#ifndef WIN32
	static Dl_info server;
	Dl_info		other;

	return (server.dli_fbase != NULL || dladdr((void *) proc_exit, &server)) &&
		dladdr((void *) function, &other) &&
		other.dli_fbase == server.dli_fbase;
#else
	return false;
#endif
}

/* Of the libraries that we have read, none has a callback in a backend. */
bool
ExitHasSessionWork(bool has_unread_library)
{
	for (int i = 0; i < num_callbacks; i++)
	{
		if (callbacks[i].is_sessions ||
			(has_unread_library && !IsInServer(callbacks[i].function)))
			return true;
	}
	return false;
}

/* The callbacks so far have passed, or are those of parking itself. */
void
PassExitCallbacks(void)
{
	num_callbacks = 0;
}
