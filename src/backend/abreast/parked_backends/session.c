/*-------------------------------------------------------------------------
 *
 * session.c
 *	  From the end of one session to the start of the next.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/parked_backends/session.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "abreast/parked_backends.h"
#include "miscadmin.h"
#include "parked_internal.h"
#include "pgstat.h"
#include "storage/lock.h"
#include "utils/memutils.h"
#include "utils/pgstat_internal.h"
#include "utils/ps_status.h"
#include "utils/timeout.h"

static void
WithdrawCancelKey(void)
{
	MyCancelKeyLength = 0;
	AbreastPublishCancelKey();
}

/*
 * The client has left.  Returns whether the process has a place in which to
 * park, and must now call AbreastServeNextClient() rather than exit.
 */
bool
AbreastDecideToPark(void)
{
	ParkVerdict verdict;

	if (max_parked_backends == 0 || MyProcPort == NULL)
		return false;

	/*
	 * An error is fatal from here until the next session's main loop, and
	 * there is no statement to cancel.  The count may be one already, since a
	 * read that meets the end of the input leaves it raised.
	 */
	PG_exception_stack = NULL;
	QueryCancelHoldoffCount = 1;

	verdict = LoginVerdict();
	if (verdict == PARK_OK)
		verdict = JudgeSession();
	if (verdict == PARK_OK)
	{
		WithdrawCancelKey();
		verdict = ReserveParking(&MyParkKey);
	}
	AbreastCount(&ParkCounters, verdict);
	return verdict == PARK_OK;
}

/* The timers of the caches belong to the process, and run on. */
static void
CancelSessionTimeouts(void)
{
	static const DisableTimeoutParams timeouts[] = {
		{.id = DEADLOCK_TIMEOUT},
		{.id = LOCK_TIMEOUT},
		{.id = STATEMENT_TIMEOUT},
		{.id = IDLE_IN_TRANSACTION_SESSION_TIMEOUT},
		{.id = TRANSACTION_TIMEOUT},
		{.id = IDLE_SESSION_TIMEOUT},
		{.id = IDLE_STATS_UPDATE_TIMEOUT},
		{.id = CLIENT_CONNECTION_CHECK_TIMEOUT},
	};

	disable_timeouts(timeouts, lengthof(timeouts));
	IdleInTransactionSessionTimeoutPending = false;
	TransactionTimeoutPending = false;
	IdleSessionTimeoutPending = false;
	IdleStatsUpdateTimeoutPending = false;
	CheckClientConnectionPending = false;
}

/*
 * Do what others would see of an exit, in the same order, and while the
 * session's settings are in force (PARKED_BACKENDS-11).
 */
static void
EndSession(void)
{
	volatile PgBackendStatus *status = MyBEEntry;

	CancelSessionTimeouts();
	LockReleaseAll(USER_LOCKMETHOD, true);

	pgstat_report_disconnect(MyDatabaseId);
	pgstat_report_stat(true);
	abreast_between_sessions = true;

	PGSTAT_BEGIN_WRITE_ACTIVITY(status);
	status->st_procpid = 0;
	status->st_query_id = 0;	/* the log shows this */
	PGSTAT_END_WRITE_ACTIVITY(status);

	LogDisconnection(0, 0);
}

static void
ShowParkedTitle(void)
{
	char		names[2 * NAMEDATALEN + sizeof("parked")];

	snprintf(names, sizeof(names), "%s %s parked",
			 NameStr(MyParkKey.role), NameStr(MyParkKey.database));
	init_ps_display(names);
}

/* Park until a client has sent a start-up packet, or exit. */
static void
AwaitPacket(void)
{
	for (;;)
	{
		Arrival		arrival;

		AnnounceParked();
		CloseClient();
		ShowParkedTitle();
		DrawNextSeeds();

		WaitForArrival(&arrival);
		if (GreetClient(&arrival))
		{
			if (!arrival.is_session)
				elog(FATAL, "parked process read an unexpected startup packet");
			NotePacketRead();
			return;
		}
	}
}

/*
 * End the session, and return when the next is where a new process would be
 * before it makes its cancel key (PARKED_BACKENDS-8).
 */
void
AbreastServeNextClient(void)
{
	MemoryContextSwitchTo(TopMemoryContext);
	if (!abreast_process_is_reused)
	{
		PrepareForMoreClients();
		WatchPrivileges();
	}
	abreast_process_is_reused = true;

	EndSession();
	AbreastForgetClientEncoding();
	ResetSessionState();
	ForgetLogin();

	AwaitPacket();

	SetProcessingMode(InitProcessing);
	pgStatSessionEndCause = DISCONNECT_NORMAL;
	QueryCancelPending = false;
	QueryCancelHoldoffCount = 0;

	/* a new process reports its session as soon as it is first idle */
	pgstat_force_next_flush();
}
