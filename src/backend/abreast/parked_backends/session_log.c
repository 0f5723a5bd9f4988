/*-------------------------------------------------------------------------
 *
 * session_log.c
 *	  Telling the sessions of one process apart in the log.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/parked_backends/session_log.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "abreast/parked_backends.h"
#include "miscadmin.h"
#include "parked_internal.h"
#include "postmaster/postmaster.h"
#include "utils/timestamp.h"

/* The latest second in which a session started, and how many more did since. */
static pg_time_t latest_start;
static uint32 repeats;

/* The formats that have yet to write a line for this session. */
static int	unused_destinations;

static pg_on_exit_callback log_disconnection;

static void
SetStartTime(TimestampTz start)
{
	MyStartTimestamp = start;
	MyStartTime = timestamptz_to_time_t(start);
}

/*
 * Draw the next session's random seeds while no client is waiting.  The start
 * time that comes with them would rename the last session in the log.
 */
void
DrawNextSeeds(void)
{
	TimestampTz start = MyStartTimestamp;

	InitProcessGlobals();
	SetStartTime(start);
}

/*
 * Give the next client its start time, and its name in the log.  That name is
 * unique even if the clock goes back (PARKED_BACKENDS-13).
 */
void
StartLogSession(void)
{
	latest_start = Max(latest_start, MyStartTime);
	SetStartTime(GetCurrentTimestamp());
	repeats = MyStartTime > latest_start ? 0 : repeats + 1;
	unused_destinations = ~0;
}

/*
 * What follows the start time in a session's id.  For a process's first
 * session in any second it is the process id alone, as in PostgreSQL.
 */
uint64
AbreastLogSessionNumber(void)
{
	return (uint64) repeats << 32 | (uint32) MyProcPid;
}

/* A format counts its lines afresh when it does not know their owner. */
void
AbreastRestartLogLines(int destination, int *owner)
{
	if (unused_destinations & destination)
		*owner = 0;
	unused_destinations &= ~destination;
}

/* Log the end of the session, if that is wanted and has not been done. */
void
LogDisconnection(int code, Datum arg)
{
	pg_on_exit_callback function = log_disconnection;

	log_disconnection = NULL;
	if (function != NULL)
		function(code, arg);
}

/* Like on_proc_exit(), but for this session, however that ends. */
void
AbreastAtDisconnection(pg_on_exit_callback function)
{
	static bool registered;

	if (!registered)
		on_proc_exit(LogDisconnection, 0);
	registered = true;
	log_disconnection = function;
}
