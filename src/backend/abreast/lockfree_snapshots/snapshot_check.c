/*-------------------------------------------------------------------------
 *
 * snapshot_check.c
 *	  Compares each lock-free snapshot with a locked one, in assert-enabled
 *	  builds.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/lockfree_snapshots/snapshot_check.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "abreast/lockfree_snapshots.h"
#include "access/transam.h"
#include "port/pg_lfind.h"
#include "storage/procarray.h"
#include "utils/snapmgr.h"

#ifdef USE_ASSERT_CHECKING

/* Tells GetSnapshotData() that we have taken the lock for it. */
bool		AbreastSnapshotCheckHoldsLock = false;

/*
 * Is each of the xids that matters also among the others?
 *
 * Lists can grow without the completion count moving: by subtransactions from
 * xmax on, and by a second entry for a transaction that is being prepared,
 * which may be our own.
 */
static bool
AllAmong(const TransactionId *xids, int nxids,
		 const TransactionId *others, int nothers, TransactionId xmax)
{
	for (int i = 0; i < nxids; i++)
	{
		if (TransactionIdPrecedes(xids[i], xmax) &&
			xids[i] != MyProc->xid &&
			!pg_lfind32(xids[i], MyProc->subxids.xids,
						MyProc->subxidStatus.count) &&
			!pg_lfind32(xids[i], others, nothers))
			return false;
	}
	return true;
}

static bool
RunningXidsAmong(Snapshot a, Snapshot b)
{
	return AllAmong(a->xip, a->xcnt, b->xip, b->xcnt, a->xmax) &&
		(a->suboverflowed || b->suboverflowed ||
		 AllAmong(a->subxip, a->subxcnt, b->subxip, b->subxcnt, a->xmax));
}

static bool
AgreeOnPrimary(Snapshot snapshot, Snapshot locked)
{
	return locked->xmin == snapshot->xmin && locked->xmax == snapshot->xmax &&
		RunningXidsAmong(snapshot, locked) &&
		RunningXidsAmong(locked, snapshot);
}

/*
 * Two things change in recovery with no bracket, and can have come between the
 * two scans.  Replay appends xids that the primary never logged, and promotion
 * moves xmax forward (LOCKFREE_STANDBY_SNAPSHOTS-2,
 * LOCKFREE_STANDBY_SNAPSHOTS-4).  Either only lengthens the list.
 */
static bool
AgreeInRecovery(Snapshot snapshot, Snapshot locked)
{
	if (!locked->takenDuringRecovery)
		return true;
	if (locked->subxcnt < snapshot->subxcnt ||
		TransactionIdPrecedes(locked->xmax, snapshot->xmax) ||
		memcmp(locked->subxip, snapshot->subxip,
			   snapshot->subxcnt * sizeof(TransactionId)) != 0)
		return false;

	/* an empty list leaves xmin to whatever those two bring */
	if (snapshot->subxcnt == 0)
		return snapshot->xmin == snapshot->xmax;
	return locked->xmin == snapshot->xmin &&
		locked->suboverflowed == snapshot->suboverflowed;
}

/* The scan is the one that built the snapshot, or NULL if it was reused. */
void
AbreastSnapshotCheck(Snapshot snapshot, const SnapshotScan *scan)
{
	static SnapshotData locked = {.snapshot_type = SNAPSHOT_MVCC};

	/* The locked scan would set these, and so hide that the caller had not. */
	Assert(TransactionIdIsValid(MyProc->xmin) && RecentXmin == snapshot->xmin);

	/*
	 * In recovery a rebuild can differ in many ways without the count moving.
	 * Stock reuses the old contents then too, on the same test as ours.
	 */
	if (snapshot->takenDuringRecovery && scan == NULL)
		return;

	/* Do not wait: that would hide that the reader itself need not. */
	if (!LWLockConditionalAcquire(ProcArrayLock, LW_SHARED))
		return;
	if (TransamVariables->xactCompletionCount != snapshot->snapXactCompletionCount ||
		(snapshot->takenDuringRecovery &&
		 pg_atomic_read_u64(scan->sequence_now) != scan->sequence))
	{
		LWLockRelease(ProcArrayLock);
		return;
	}

	locked.snapXactCompletionCount = 0;
	AbreastSnapshotCheckHoldsLock = true;
	PG_TRY();
	{
		GetSnapshotData(&locked);
	}
	PG_FINALLY();
	{
		AbreastSnapshotCheckHoldsLock = false;
		RecentXmin = snapshot->xmin;
	}
	PG_END_TRY();

	if (snapshot->takenDuringRecovery ?
		!AgreeInRecovery(snapshot, &locked) :
		!AgreeOnPrimary(snapshot, &locked))
		elog(PANIC,
			 "lock-free snapshot %u:%u with %u running differs from locked snapshot %u:%u with %u running",
			 snapshot->xmin, snapshot->xmax, snapshot->xcnt + snapshot->subxcnt,
			 locked.xmin, locked.xmax, locked.xcnt + locked.subxcnt);
}

#endif							/* USE_ASSERT_CHECKING */
