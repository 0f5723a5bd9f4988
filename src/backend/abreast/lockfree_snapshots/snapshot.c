/*-------------------------------------------------------------------------
 *
 * snapshot.c
 *	  Snapshots without ProcArrayLock.
 *
 * The scan is still GetSnapshotData()'s.  This file decides whether it needs
 * the lock, and whether to believe it.  The README has the invariants and the
 * argument for them.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/lockfree_snapshots/snapshot.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "abreast/core.h"
#include "abreast/lockfree_snapshots.h"
#include "abreast/lockfree_standby_snapshots.h"
#include "abreast/separate_cache_lines.h"
#include "access/transam.h"
#include "access/xact.h"
#include "access/xlog.h"
#include "miscadmin.h"
#include "storage/s_lock.h"
#include "utils/guc.h"
#include "utils/injection_point.h"
#include "utils/snapmgr.h"
#include "utils/wait_event.h"

typedef enum SnapshotCounter
{
	SNAPSHOTS_REUSED,
	SNAPSHOTS_REBUILT,
	SNAPSHOTS_RETRIED,
	SNAPSHOTS_LOCKED,
	SNAPSHOTS_FLAGGED,
} SnapshotCounter;

static AbreastCounterGroup SnapshotCounters = {
	.counter_names = {
		[SNAPSHOTS_REUSED] = "reused",
		[SNAPSHOTS_REBUILT] = "rebuilt",
		[SNAPSHOTS_RETRIED] = "retried",
		[SNAPSHOTS_LOCKED] = "locked",
		[SNAPSHOTS_FLAGGED] = "flagged_completions",
	}
};

/*
 * A reader takes the lock after this many failed attempts
 * (LOCKFREE_SNAPSHOTS-7).
 */
#define MAX_FAILURES		3
#define SPINS_PER_ATTEMPT	64

/*
 * After this many failed attempts in a row, a reader goes straight to the lock
 * for one rebuild.  Each further one doubles that, up to a limit
 * (LOCKFREE_SNAPSHOTS-9).
 */
#define BACKOFF_AFTER		(2 * MAX_FAILURES)
#define MAX_DOUBLINGS		6

/* xactCompletionCount is a plain uint64, and we must read it whole. */
#define LockFreeEnabled() \
	(HAVE_WHOLE_8BYTE_LOADS && abreast_lockfree_snapshots && !AbreastSnapshotCheckHoldsLock)

/*
 * This is set in xactCompletionCount while a transaction ends
 * (LOCKFREE_SNAPSHOTS-8).
 */
#define COMPLETING	(UINT64CONST(1) << 63)

typedef union SnapshotLine
{
	pg_atomic_uint64 value;
	char		pad[PG_CACHE_LINE_SIZE];
} SnapshotLine;

StaticAssertWholeLines(SnapshotLine);

bool		abreast_lockfree_snapshots = true;

/* This is odd while the ProcArray is changing (LOCKFREE_SNAPSHOTS-1). */
static pg_atomic_uint64 *sequence;

/*
 * For each ProcNumber, the completion count for which its xmin is being
 * installed, or zero (LOCKFREE_SNAPSHOTS-6).
 */
static SnapshotLine *attempts;

/*
 * These are private, so that backing off shares no cache line
 * (LOCKFREE_SNAPSHOTS-9).
 */
static int	failures;			/* for the snapshot that is being built */
static int	failures_in_a_row;
static int	rebuilds_to_lock;

static void
SnapshotDefineSettings(void)
{
	DefineCustomBoolVariable("abreast.lockfree_snapshots",
							 "Takes snapshots without ProcArrayLock.",
							 NULL,
							 &abreast_lockfree_snapshots,
							 true,
							 PGC_SUSET, 0,
							 NULL, NULL, NULL);
}

static Size
SnapshotShmemSize(void)
{
	return mul_size(1 + MaxBackends + NUM_AUXILIARY_PROCS,
					sizeof(SnapshotLine));
}

static void
SnapshotShmemInit(void)
{
	SnapshotLine *lines;
	bool		found;

	lines = ShmemInitStructAligned("Abreast Snapshots", SnapshotShmemSize(),
								   PG_CACHE_LINE_SIZE, &found);
	if (!found)
	{
		for (int i = 0; i < SnapshotShmemSize() / sizeof(SnapshotLine); i++)
			pg_atomic_init_u64(&lines[i].value, 0);
	}
	sequence = &lines[0].value;
	attempts = &lines[1];
	AbreastNoteHotArray("Abreast Snapshots", sizeof(SnapshotLine));
}

static inline volatile uint64 *
CompletionWord(void)
{
	return &TransamVariables->xactCompletionCount;
}

/* While COMPLETING is set, this equals no snapshot's count. */
static inline uint64
CompletionCount(void)
{
	return *CompletionWord();
}

/*
 * Make the sequence number odd.  It is odd already if replay failed in the
 * middle of a change (LOCKFREE_STANDBY_SNAPSHOTS-3).
 */
void
AbreastSnapshotSequenceOpen(void)
{
	/* there is one writer, and brackets do not nest (LOCKFREE_SNAPSHOTS-1) */
	Assert(LWLockHeldByMeInMode(ProcArrayLock, LW_EXCLUSIVE));
	Assert(pg_atomic_read_u64(sequence) % 2 == 0 || RecoveryInProgress());

	pg_atomic_write_u64(sequence, pg_atomic_read_u64(sequence) | 1);
	pg_write_barrier();
}

void
AbreastSnapshotSequenceClose(void)
{
	Assert(pg_atomic_read_u64(sequence) % 2 == 1);

	pg_write_barrier();
	pg_atomic_write_u64(sequence, pg_atomic_read_u64(sequence) + 1);
}

/*
 * Open a bracket around a change to what a snapshot reads
 * (LOCKFREE_SNAPSHOTS-1).
 */
void
AbreastProcArrayChangeBegin(void)
{
	START_CRIT_SECTION();
	AbreastSnapshotSequenceOpen();
}

void
AbreastProcArrayChangeEnd(void)
{
	INJECTION_POINT_CACHED("abreast-procarray-changing", NULL);
	AbreastSnapshotSequenceClose();
	END_CRIT_SECTION();
	INJECTION_POINT_CACHED("abreast-procarray-changed", NULL);
}

/*
 * Open a bracket around a change that is sure to advance the completion count.
 * It is marked in the count itself, whose cache line the caller must write in
 * any case, and leaves the sequence number's line alone (LOCKFREE_SNAPSHOTS-8).
 */
void
AbreastProcArrayCompletionBegin(void)
{
	if (!HAVE_WHOLE_8BYTE_LOADS || !abreast_lockfree_snapshots)
	{
		AbreastProcArrayChangeBegin();
		return;
	}

	/* there is one writer, and brackets do not nest (LOCKFREE_SNAPSHOTS-1) */
	Assert(LWLockHeldByMeInMode(ProcArrayLock, LW_EXCLUSIVE));
	Assert((CompletionCount() & COMPLETING) == 0);

	START_CRIT_SECTION();
	*CompletionWord() = CompletionCount() | COMPLETING;
	pg_write_barrier();
}

void
AbreastProcArrayCompletionEnd(void)
{
	if ((CompletionCount() & COMPLETING) == 0)
	{
		AbreastProcArrayChangeEnd();
		return;
	}

	INJECTION_POINT_CACHED("abreast-procarray-changing", NULL);
	pg_write_barrier();
	*CompletionWord() = CompletionCount() & ~COMPLETING;
	END_CRIT_SECTION();
	AbreastCount(&SnapshotCounters, SNAPSHOTS_FLAGGED);
	INJECTION_POINT_CACHED("abreast-procarray-changed", NULL);
}

/*
 * Protect a snapshot that was right at the given completion count, or return
 * false, with nothing changed, if it is right no longer (LOCKFREE_SNAPSHOTS-3,
 * LOCKFREE_SNAPSHOTS-4).
 *
 * Others may be waiting for the attempt to end, so nothing in it may take a
 * lock or process an interrupt (LOCKFREE_SNAPSHOTS-6).
 */
static pg_attribute_always_inline bool
InstallXmin(TransactionId xmin, uint64 completions)
{
	volatile TransactionId *my_xmin = &MyProc->xmin;
	pg_atomic_uint64 *attempt = &attempts[MyProcNumber].value;
	bool		first = !TransactionIdIsValid(*my_xmin);

	INJECTION_POINT("abreast-snapshot-before-xmin", NULL);
	if (first)
	{
		pg_atomic_write_u64(attempt, completions);
		pg_write_barrier();
		*my_xmin = xmin;
	}

	/*
	 * Needed on x86 too, where a load may pass a store that waits in the
	 * store buffer.  With no store to make it is still needed, to order the
	 * caller's later loads (LOCKFREE_SNAPSHOTS-5).
	 */
	pg_memory_barrier();

#ifdef USE_INJECTION_POINTS
	HOLD_INTERRUPTS();
	INJECTION_POINT("abreast-snapshot-after-xmin", NULL);
	RESUME_INTERRUPTS();
#endif

	if (unlikely(CompletionCount() != completions))
	{
		if (first)
		{
			*my_xmin = InvalidTransactionId;

			/* our next attempt must know any count that saw this xmin */
			pg_memory_barrier();
			pg_atomic_write_u64(attempt, 0);
		}
		return false;
	}

	if (first)
	{
		pg_atomic_write_u64(attempt, 0);
		TransactionXmin = xmin;
	}
	return true;
}

/*
 * Return a backend's xmin, but never one that it stored too late
 * (LOCKFREE_SNAPSHOTS-6).
 *
 * The caller holds ProcArrayLock, so the completion count stands still, and an
 * attempt for that count has the xmin that a locked reader would install.  An
 * older attempt may have succeeded already, and only its end can tell.
 */
TransactionId
AbreastSnapshotSettledXmin(PGPROC *proc)
{
	volatile TransactionId *its_xmin = &proc->xmin;
	pg_atomic_uint64 *its_attempt = &attempts[GetNumberFromPGProc(proc)].value;
	int			spins = 0;

	Assert(LWLockHeldByMe(ProcArrayLock));

	for (;;)
	{
		TransactionId xmin = *its_xmin;
		uint64		attempt;

		if (!TransactionIdIsValid(xmin))
			return xmin;

		pg_read_barrier();
		attempt = pg_atomic_read_u64(its_attempt);
		if (attempt == 0 || attempt == CompletionCount())
		{
			pg_read_barrier();
			if (*its_xmin == xmin)
				return xmin;
		}
		else if (spins < SPINS_PER_ATTEMPT)
		{
			spins++;
			SPIN_DELAY();
		}
		else
		{
			pgstat_report_wait_start(WAIT_EVENT_ABREAST_SNAPSHOT_XMIN);
			pg_usleep(10);
			pgstat_report_wait_end();
		}
	}
}

/*
 * Use the snapshot's contents again if no transaction has ended since they
 * were gathered.  This ignores the sequence number: a change that has not yet
 * advanced the count has not yet been seen by anyone.
 */
bool
AbreastSnapshotTryReuse(Snapshot snapshot)
{
	uint64		completions = snapshot->snapXactCompletionCount;

	/* The count starts at 1, so a snapshot that holds 0 is never reused. */
	if (CompletionCount() != completions || !LockFreeEnabled())
		return false;

	if (!InstallXmin(snapshot->xmin, completions))
	{
		AbreastCount(&SnapshotCounters, SNAPSHOTS_RETRIED);
		return false;
	}

	RecentXmin = snapshot->xmin;
	snapshot->copied = false;
	snapshot->regd_count = snapshot->active_count = 0;
	snapshot->curcid = GetCurrentCommandId(false);

	AbreastCount(&SnapshotCounters, SNAPSHOTS_REUSED);
	AbreastSnapshotCheck(snapshot, NULL);
	return true;
}

/*
 * A scan was spoiled, or a bracket stayed open for as long as we would wait.
 * Back off if that keeps happening (LOCKFREE_SNAPSHOTS-9).
 */
static void
NoteFailure(void)
{
	AbreastCount(&SnapshotCounters, SNAPSHOTS_RETRIED);
	failures++;

	failures_in_a_row = Min(failures_in_a_row + 1,
							BACKOFF_AFTER + MAX_DOUBLINGS);
	if (failures_in_a_row >= BACKOFF_AFTER)
	{
		rebuilds_to_lock = 1 << (failures_in_a_row - BACKOFF_AFTER);
		failures = MAX_FAILURES;
	}
}

/*
 * Get ready to scan the ProcArray into the snapshot.  If this sets
 * scan->locked, it has taken ProcArrayLock, which SnapshotScanEnd() releases.
 * Otherwise the caller must trust nothing that it reads until
 * SnapshotScanAccept() returns true.
 */
void
AbreastSnapshotScanBegin(SnapshotScan *scan, Snapshot snapshot)
{
	bool		lock_free;

#ifdef USE_ASSERT_CHECKING
	scan->sequence_now = sequence;
#endif

	/* Recovery can end at any moment, but it never starts again. */
	scan->in_recovery = RecoveryInProgress();
	lock_free = LockFreeEnabled() &&
		(!scan->in_recovery || abreast_lockfree_standby_snapshots);

	if (unlikely(rebuilds_to_lock > 0) && lock_free && failures == 0)
	{
		rebuilds_to_lock--;
		lock_free = false;
	}

	while (lock_free && failures < MAX_FAILURES)
	{
		for (int spins = 0; spins < SPINS_PER_ATTEMPT; spins++)
		{
			scan->sequence = pg_atomic_read_u64(sequence);
			scan->completions = CompletionCount();
			if (likely(scan->sequence % 2 == 0 &&
					   (scan->completions & COMPLETING) == 0))
			{
				pg_read_barrier();

				/*
				 * the caller is about to overwrite the contents
				 * (LOCKFREE_SNAPSHOTS-2)
				 */
				snapshot->snapXactCompletionCount = 0;
				return;
			}
			SPIN_DELAY();
		}
		NoteFailure();
	}

	failures = 0;
	scan->locked = true;
	if (!AbreastSnapshotCheckHoldsLock)
	{
		LWLockAcquire(ProcArrayLock, LW_SHARED);
		AbreastCount(&SnapshotCounters, SNAPSHOTS_LOCKED);
	}
}

/*
 * Has nothing that a scan reads changed since it began (LOCKFREE_SNAPSHOTS-2)?
 * The end of recovery is such a change, and has no bracket
 * (LOCKFREE_STANDBY_SNAPSHOTS-4).
 */
static bool
SnapshotScanIsCurrent(const SnapshotScan *scan)
{
	pg_read_barrier();
	return pg_atomic_read_u64(sequence) == scan->sequence &&
		CompletionCount() == scan->completions &&
		(!scan->in_recovery || RecoveryInProgress());
}

/*
 * Accept a lock-free scan and install its xmin, or return false to have the
 * caller begin again.
 */
bool
AbreastSnapshotScanValidate(SnapshotScan *scan, TransactionId xmin,
							uint64 completions)
{
	Assert(!scan->locked);

	if (!SnapshotScanIsCurrent(scan) || !InstallXmin(xmin, completions))
	{
		NoteFailure();
		return false;
	}

	failures = failures_in_a_row = 0;
	AbreastCount(&SnapshotCounters, SNAPSHOTS_REBUILT);
	if (scan->in_recovery)
		AbreastCount(&AbreastStandbyCounters, STANDBY_REBUILT);
	return true;
}

static const char *
SnapshotObstacle(void)
{
	return LockFreeEnabled() ? NULL :
		_("this platform has no 8-byte atomic operations");
}

const AbreastDescriptor abreast_lockfree_snapshots_descriptor = {
	.define_settings = SnapshotDefineSettings,
	.obstacle = SnapshotObstacle,
	.shmem_size = SnapshotShmemSize,
	.shmem_init = SnapshotShmemInit,
	.counters = {&SnapshotCounters},
};
