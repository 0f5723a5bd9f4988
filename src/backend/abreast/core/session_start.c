/*-------------------------------------------------------------------------
 *
 * session_start.c
 *	  Tells the mechanisms that their process has another session.
 *
 * A process can serve one session after another.  What a mechanism remembers
 * may outlast a session, but what it shows as the session's own may not.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/core/session_start.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "abreast/session_start.h"

#define MAX_CALLBACKS 4

static NextSessionCallback callbacks[MAX_CALLBACKS];
static int	num_callbacks;

/* A mechanism calls this once, as it defines its settings. */
void
AbreastOnNextSession(NextSessionCallback callback)
{
	if (num_callbacks == MAX_CALLBACKS)
		elog(FATAL, "too many callbacks for the start of a session");
	callbacks[num_callbacks++] = callback;
}

/* The last session's statements have been dropped. */
void
AbreastStartNextSession(void)
{
	for (int i = 0; i < num_callbacks; i++)
		callbacks[i] ();
	AbreastRestartSessionCounts();
}
