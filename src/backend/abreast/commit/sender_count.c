/*-------------------------------------------------------------------------
 *
 * sender_count.c
 *	  Counts the WAL senders, so that a flush need not wake them if there are none.
 *
 * To find that nobody waits on a condition variable, stock takes its spinlock.
 * The count is written only when a WAL sender starts or ends.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/commit/sender_count.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "commit_internal.h"
#include "replication/walsender.h"
#include "replication/walsender_private.h"
#include "storage/proclist.h"
#include "storage/shmem.h"
#include "utils/injection_point.h"

typedef struct SenderCount
{
	pg_atomic_uint32 present;
	pg_atomic_uint32 arrivals;	/* for the self-check */
} SenderCount;

static SenderCount *senders;

Size
SenderCountShmemSize(void)
{
	return CACHELINEALIGN(sizeof(SenderCount));
}

void
SenderCountShmemInit(void)
{
	bool		found;

	senders = ShmemInitStruct("Abreast WAL Senders", sizeof(SenderCount), &found);
	if (!found)
	{
		pg_atomic_init_u32(&senders->present, 0);
		pg_atomic_init_u32(&senders->arrivals, 0);
	}
}

/*
 * A WAL sender calls this before it takes its slot, whatever the settings.  The
 * addition is a full barrier, so it precedes any look at the WAL (COMMIT-5).
 */
void
WalSenderArrives(void)
{
	pg_atomic_fetch_add_u32(&senders->present, 1);
	pg_atomic_fetch_add_u32(&senders->arrivals, 1);
}

/* It calls this after it has given up its slot. */
void
WalSenderLeaves(void)
{
	Assert(pg_atomic_read_u32(&senders->present) > 0);
	pg_atomic_fetch_sub_u32(&senders->present, 1);
}

/* Does the count say that there is no WAL sender?  Check that, if we can. */
static bool
NoSenderIsPresent(void)
{
#ifdef USE_ASSERT_CHECKING
	uint32		arrivals = pg_atomic_read_u32(&senders->arrivals);

	/* a full barrier here would stand in for the caller's */
	pg_read_barrier();
#endif

	if (pg_atomic_read_u32(&senders->present) > 0)
		return false;

#ifdef USE_ASSERT_CHECKING
	for (int i = 0; i < max_wal_senders; i++)
	{
		WalSnd	   *sender = &WalSndCtl->walsnds[i];
		pid_t		pid;

		SpinLockAcquire(&sender->mutex);
		pid = sender->pid;
		SpinLockRelease(&sender->mutex);

		/* whoever has a slot must have come after we looked (COMMIT-5) */
		Assert(pid == 0 || pg_atomic_read_membarrier_u32(&senders->arrivals) != arrivals);
	}
#endif
	return true;
}

/*
 * The caller has published more WAL.  May it leave the WAL senders' condition
 * variables alone?  This can run in a critical section.
 */
bool
NoWalSenderToWake(void)
{
	if (!abreast_quiet_commits || !abreast_skip_idle_wakeups)
		return false;

	/* a sender that we do not see will see what was published (COMMIT-6) */
	pg_memory_barrier();
	if (!NoSenderIsPresent())
		return false;

	/* an extension's process may wait there without being a sender (COMMIT-7) */
	if (!proclist_is_empty(&WalSndCtl->wal_flush_cv.wakeup) ||
		!proclist_is_empty(&WalSndCtl->wal_replay_cv.wakeup))
		return false;

	INJECTION_POINT_CACHED("abreast-no-sender-to-wake", NULL);
	AbreastCount(&CommitCounters, COMMIT_WAKEUPS_SKIPPED);
	return true;
}
