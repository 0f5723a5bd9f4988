/*-------------------------------------------------------------------------
 *
 * notify_line.c
 *	  The line in which notifying transactions finish their commits.
 *
 * A notifier gives up PostgreSQL's lock on the queue's order as soon as its
 * commit record is in the WAL.  Its place in this line then does the rest of
 * that lock's work.  The README has the invariants and the argument for them.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/notify_group_commit/notify_line.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "abreast/core.h"
#include "abreast/notify_group_commit.h"
#include "access/xact.h"
#include "access/xlog.h"
#include "catalog/pg_database.h"
#include "executor/spi.h"
#include "lib/ilist.h"
#include "miscadmin.h"
#include "replication/syncrep.h"
#include "replication/walsender.h"
#include "replication/walsender_private.h"
#include "storage/latch.h"
#include "storage/lmgr.h"
#include "storage/proc.h"
#include "storage/shmem.h"
#include "tcop/pquery.h"
#include "tcop/tcopprot.h"
#include "utils/guc.h"
#include "utils/injection_point.h"
#include "utils/timestamp.h"
#include "utils/wait_event.h"

typedef enum NotifyCounter
{
	NOTIFY_COMMITS,
	NOTIFY_OVERLAPPED,
	NOTIFY_WAITED,
	NOTIFY_DRAINED,
	NOTIFY_OUT_OF_TURN,
} NotifyCounter;

static AbreastCounterGroup NotifyCounters = {
	.counter_names = {
		[NOTIFY_COMMITS] = "commits",
		[NOTIFY_OVERLAPPED] = "overlapped",
		[NOTIFY_WAITED] = "waited",
		[NOTIFY_DRAINED] = "drained",
		[NOTIFY_OUT_OF_TURN] = "out_of_turn",
	}
};

/* The share of the queue from which PostgreSQL warns that it is filling up. */
#define CROWDED_USAGE	0.5

/* How long a process that was told to stop still waits for its turn. */
#define PATIENCE_MS		1000

/* A process's place in the line */
typedef struct Notifier
{
	dlist_node	link;
	TransactionId xid;
	bool		needs_standby;	/* will its commit wait for one? */
	int			offset;			/* with the page, where its first entry is */
	int64		page;
} Notifier;

/* NotifyQueueLock protects all of this. */
typedef struct NotifyLine
{
	dlist_head	members;		/* in the order of their entries */
	Notifier	notifiers[FLEXIBLE_ARRAY_MEMBER];	/* by ProcNumber */
} NotifyLine;

static bool notify_group_commit = true;

static NotifyLine *line;

bool		abreast_notify_in_line = false;

/* These are false outside the line. */
static bool joined_behind;		/* was anybody ahead when we joined? */
static bool made_room;			/* have we waited because of a crowded queue? */
static bool standby_wait_canceled;

/* When the last message arrived whose wait for a turn was cancelled */
static TimestampTz canceled_message;

static void
NotifyDefineSettings(void)
{
	DefineCustomBoolVariable("abreast.notify_group_commit",
							 "Lets transactions that notify share a flush of the WAL.",
							 NULL,
							 &notify_group_commit,
							 true,
							 PGC_SUSET, 0,
							 NULL, NULL, NULL);
}

static Size
NotifyShmemSize(void)
{
	return add_size(offsetof(NotifyLine, notifiers),
					mul_size(MaxBackends, sizeof(Notifier)));
}

static void
NotifyShmemInit(void)
{
	bool		found;

	line = ShmemInitStruct("Abreast Notify Line", NotifyShmemSize(), &found);
	if (!found)
		dlist_init(&line->members);
}

static Notifier *
MyNotifier(void)
{
	Assert(MyProcNumber >= 0 && MyProcNumber < MaxBackends);
	return &line->notifiers[MyProcNumber];
}

/* The one whose turn it is, or NULL if the line is empty. */
static Notifier *
FirstNotifier(void)
{
	Assert(LWLockHeldByMe(NotifyQueueLock));

	if (dlist_is_empty(&line->members))
		return NULL;
	return dlist_head_element(Notifier, link, &line->members);
}

static bool
IsMyTurn(void)
{
	bool		result;

	LWLockAcquire(NotifyQueueLock, LW_SHARED);
	result = FirstNotifier() == MyNotifier();
	LWLockRelease(NotifyQueueLock);
	return result;
}

/*
 * Release NotifyQueueLock, and wait for the transactions of all others in the
 * line to end.  Nobody can join meanwhile, since we hold the lock on the order.
 * We have not committed, so these are ordinary waits for locks, and may fail.
 */
static void
DrainLine(void)
{
	TransactionId *xids = palloc_array(TransactionId, MaxBackends);
	int			count = 0;
	dlist_iter	iter;

	dlist_foreach(iter, &line->members)
	{
		Notifier   *other = dlist_container(Notifier, link, iter.cur);

		if (other != MyNotifier())
			xids[count++] = other->xid;
	}
	LWLockRelease(NotifyQueueLock);

	if (count > 0)
		AbreastCount(&NotifyCounters, NOTIFY_DRAINED);

	/* Only the wait for the last one sleeps, unless that leaves out of turn. */
	while (count > 0)
		XactLockTableWait(xids[--count], NULL, NULL, XLTW_None);
	pfree(xids);
}

/*
 * Will this transaction's commit wait for a synchronous standby?  That wait
 * goes by what the checkpointer has published, since a process does not reload
 * its own copy of the names during a statement.
 */
static bool
NeedsStandby(void)
{
	bits8		status;

	if (!SyncRepRequested() || XactLastRecEnd == InvalidXLogRecPtr)
		return false;

	status = ((volatile WalSndCtlData *) WalSndCtl)->sync_standbys_status;
	if (status & SYNC_STANDBY_INIT)
		return (status & SYNC_STANDBY_DEFINED) != 0;
	return SyncRepStandbyNames != NULL && SyncRepStandbyNames[0] != '\0';
}

static bool
LineNeedsStandby(void)
{
	dlist_iter	iter;

	dlist_foreach(iter, &line->members)
	{
		if (dlist_container(Notifier, link, iter.cur)->needs_standby)
			return true;
	}
	return false;
}

/* Is there a limit that would end a wait for a lock, but not one for a turn? */
static bool
WaitsAreLimited(void)
{
	return LockTimeout > 0 || TransactionTimeout > 0 ||
		client_connection_check_interval > 0;
}

/*
 * Called with the lock on the order, before anything is queued.  A session that
 * has the setting off stays out of the line, so it must let those finish that
 * have it on (NOTIFY_GROUP_COMMIT-5).  One that limits its waits does the same
 * if it would otherwise depend on a standby only through them
 * (NOTIFY_GROUP_COMMIT-9).
 */
void
AbreastNotifyBeforeQueueing(void)
{
	if (notify_group_commit && (!WaitsAreLimited() || NeedsStandby()))
		return;

	LWLockAcquire(NotifyQueueLock, LW_SHARED);
	if (notify_group_commit ? LineNeedsStandby() : FirstNotifier() != NULL)
		DrainLine();
	else
		LWLockRelease(NotifyQueueLock);
}

/*
 * Called before each page of entries that a transaction adds, with the queue's
 * head and the share of the queue that is in use.  The first call joins the
 * line (NOTIFY_GROUP_COMMIT-1).
 *
 * The entries of those ahead must not cause a warning or an error that stock
 * would not give (NOTIFY_GROUP_COMMIT-6).  So we may release NotifyQueueLock,
 * wait for them, and return false.  The caller then advances the tail, and asks
 * again.
 */
bool
AbreastNotifyMayQueue(int64 head_page, int head_offset, double usage)
{
	Assert(LWLockHeldByMeInMode(NotifyQueueLock, LW_EXCLUSIVE));

	if (!notify_group_commit)
		return true;

	if (!abreast_notify_in_line)
	{
		Notifier   *me = MyNotifier();

		me->xid = GetTopTransactionId();
		me->needs_standby = NeedsStandby();
		me->page = head_page;
		me->offset = head_offset;
		joined_behind = FirstNotifier() != NULL;
		dlist_push_tail(&line->members, &me->link);
		abreast_notify_in_line = true;
	}

	if (usage < CROWDED_USAGE || made_room)
		return true;
	made_room = true;
	DrainLine();

	/* The last of them holds the tail for a moment longer than its locks. */
	while (!IsMyTurn())
	{
		(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_EXIT_ON_PM_DEATH, -1,
						 WAIT_EVENT_ABREAST_NOTIFY_TURN);
		ResetLatch(MyLatch);
		CHECK_FOR_INTERRUPTS();
	}
	return false;
}

/*
 * Move a new tail of the queue back, if need be, to the first entry of anybody
 * in the line.  A listener that starts later must find that entry
 * (NOTIFY_GROUP_COMMIT-4).
 */
void
AbreastNotifyHoldTail(int64 *page, int *offset)
{
	Notifier   *first = FirstNotifier();

	if (first != NULL &&
		(first->page < *page ||
		 (first->page == *page && first->offset < *offset)))
	{
		*page = first->page;
		*offset = first->offset;
	}
}

/*
 * The commit record is in the WAL, so the next notifier can no longer get ahead
 * of it (NOTIFY_GROUP_COMMIT-2).  This runs in a critical section.
 */
void
AbreastNotifyAdmitNext(void)
{
	if (!abreast_notify_in_line)
		return;

	UnlockSharedObject(DatabaseRelationId, InvalidOid, 0, AccessExclusiveLock);

	AbreastCount(&NotifyCounters, NOTIFY_COMMITS);
	if (joined_behind)
		AbreastCount(&NotifyCounters, NOTIFY_OVERLAPPED);
	INJECTION_POINT_CACHED("abreast-notify-before-flush", NULL);
}

/* The wait for a standby has used up a cancel, which is meant for ours too. */
void
AbreastNotifyNoteCancel(void)
{
	standby_wait_canceled = abreast_notify_in_line;
}

/*
 * Sleep until it is our turn, and return true.  Return false if the line is
 * stuck and we have been told to stop (NOTIFY_GROUP_COMMIT-7).
 */
static bool
SleepUntilMyTurn(void)
{
	TimestampTz deadline = 0;

	do
	{
		int			events = WL_LATCH_SET | WL_POSTMASTER_DEATH;
		long		timeout = -1;

		if (QueryCancelPending || ProcDiePending || standby_wait_canceled)
		{
			TimestampTz now = GetCurrentTimestamp();

			if (deadline == 0)
				deadline = TimestampTzPlusMilliseconds(now, PATIENCE_MS);
			if (now >= deadline)
				return false;
			events |= WL_TIMEOUT;
			timeout = TimestampDifferenceMilliseconds(now, deadline);
		}

		/* To exit from here would abort a transaction that has committed. */
		if (WaitLatch(MyLatch, events, timeout,
					  WAIT_EVENT_ABREAST_NOTIFY_TURN) & WL_POSTMASTER_DEATH)
			return false;
		ResetLatch(MyLatch);
	} while (!IsMyTurn());

	return true;
}

/*
 * A cancel came while we were behind another.  It must stop what was to follow
 * the commit, but not make the commit look as if it had failed
 * (NOTIFY_GROUP_COMMIT-8).
 */
static void
PassCancelOn(void)
{
	/* Does the statement go on, as a procedure or a concurrent build does? */
	if (ActivePortal != NULL || SPI_inside_nonatomic_context())
		InterruptPending = QueryCancelPending = true;
	else
	{
		QueryCancelPending = false;
		canceled_message = GetCurrentStatementStartTimestamp();
	}
}

/* Called after a COMMIT or the like, if the query string goes on. */
void
AbreastNotifyResumeCancel(void)
{
	if (canceled_message == GetCurrentStatementStartTimestamp())
		InterruptPending = QueryCancelPending = true;
}

/*
 * The commit is as durable as it asked to be.  Keep it from becoming visible
 * until all who were ahead have left the line (NOTIFY_GROUP_COMMIT-3).
 */
void
AbreastNotifyAwaitTurn(void)
{
	bool		in_turn;

	if (!joined_behind)
		return;

	/* Another wait may have used up our wake-up, so look before sleeping. */
	INJECTION_POINT_CACHED("abreast-notify-before-turn", NULL);
	if (IsMyTurn())
		return;

	Assert(InterruptHoldoffCount > 0);
	AbreastCount(&NotifyCounters, NOTIFY_WAITED);

	in_turn = SleepUntilMyTurn();
	if (QueryCancelPending || standby_wait_canceled)
		PassCancelOn();
	if (in_turn)
		return;

	AbreastCount(&NotifyCounters, NOTIFY_OUT_OF_TURN);
	ereport(WARNING,
			errmsg("no longer waiting for earlier transactions that notify"),
			errdetail("This transaction has committed. Its notifications will be delivered after theirs."));
}

/*
 * Leave the line, and wake the next one if that makes it the first.  A commit
 * does this once it has released its locks.  An abort does it sooner, but still
 * has the lock on the order, so nobody is behind it.
 */
void
AbreastNotifyLeaveLine(void)
{
	Notifier   *me = MyNotifier();
	Notifier   *next = NULL;
	bool		was_first;

	Assert(abreast_notify_in_line);
	INJECTION_POINT_CACHED("abreast-notify-before-leaving", NULL);

	LWLockAcquire(NotifyQueueLock, LW_EXCLUSIVE);
	was_first = FirstNotifier() == me;
	dlist_delete(&me->link);
	if (was_first)
		next = FirstNotifier();
	LWLockRelease(NotifyQueueLock);

	abreast_notify_in_line = false;
	joined_behind = false;
	made_room = false;
	standby_wait_canceled = false;

	if (next != NULL)
		ProcSendSignal(next - line->notifiers);
}

const AbreastDescriptor abreast_notify_group_commit_descriptor = {
	.define_settings = NotifyDefineSettings,
	.shmem_size = NotifyShmemSize,
	.shmem_init = NotifyShmemInit,
	.counters = {&NotifyCounters},
};
