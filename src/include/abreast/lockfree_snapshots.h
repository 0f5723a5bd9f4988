/*-------------------------------------------------------------------------
 *
 * lockfree_snapshots.h
 *	  Snapshots without ProcArrayLock.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * src/include/abreast/lockfree_snapshots.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef ABREAST_LOCKFREE_SNAPSHOTS_H
#define ABREAST_LOCKFREE_SNAPSHOTS_H

#include "abreast/core.h"
#include "access/transam.h"
#include "storage/lwlock.h"
#include "storage/proc.h"
#include "utils/injection_point.h"
#include "utils/snapshot.h"

/* Can a plain uint64 that another process writes be read whole? */
#if defined(PG_HAVE_8BYTE_SINGLE_COPY_ATOMICITY) && !defined(PG_HAVE_ATOMIC_U64_SIMULATION)
#define HAVE_WHOLE_8BYTE_LOADS	true
#else
#define HAVE_WHOLE_8BYTE_LOADS	false
#endif

/* The state of one attempt of GetSnapshotData().  It starts as all zeroes. */
typedef struct SnapshotScan
{
	bool		locked;			/* does this scan hold ProcArrayLock? */
	bool		in_recovery;	/* did it begin during recovery? */
	uint64		sequence;		/* the even number that the scan began at */
	uint64		completions;	/* and the completion count then */
#ifdef USE_ASSERT_CHECKING
	pg_atomic_uint64 *sequence_now; /* for the self-check to look at again */
#endif
} SnapshotScan;

/* GUC */
extern PGDLLIMPORT bool abreast_lockfree_snapshots;

/* for writers */
extern void AbreastProcArrayChangeBegin(void);
extern void AbreastProcArrayChangeEnd(void);
extern void AbreastProcArrayCompletionBegin(void);
extern void AbreastProcArrayCompletionEnd(void);

/* for replay, whose brackets are not critical sections */
extern void AbreastSnapshotSequenceOpen(void);
extern void AbreastSnapshotSequenceClose(void);

/* for GetSnapshotData() */
extern bool AbreastSnapshotTryReuse(Snapshot snapshot);
extern void AbreastSnapshotScanBegin(SnapshotScan *scan, Snapshot snapshot);
extern bool AbreastSnapshotScanValidate(SnapshotScan *scan, TransactionId xmin,
										uint64 completions);

/* snapshot_check.c */
#ifdef USE_ASSERT_CHECKING
extern PGDLLIMPORT bool AbreastSnapshotCheckHoldsLock;
extern void AbreastSnapshotCheck(Snapshot snapshot, const SnapshotScan *scan);
#else
#define AbreastSnapshotCheckHoldsLock	false
#define AbreastSnapshotCheck(snapshot, scan) ((void) 0)
#endif

/*
 * Is an xid one that only a torn scan can read?  That scan will be refused
 * (LOCKFREE_SNAPSHOTS-2).
 */
static inline bool
SnapshotScanIsTorn(const SnapshotScan *scan, TransactionId xid)
{
	Assert(!scan->locked || TransactionIdIsNormal(xid));
	return unlikely(!TransactionIdIsNormal(xid));
}

/* A test can stop a lock-free scan after it has found a running transaction. */
static inline void
SnapshotScanFoundXid(const SnapshotScan *scan)
{
	if (!scan->locked)
		INJECTION_POINT("abreast-snapshot-scanning", NULL);
}

/*
 * The PGPROC for an entry of the ProcArray.  A torn number
 * (LOCKFREE_SNAPSHOTS-2) gives some other PGPROC, which is safe to read, and
 * the scan will be refused.
 */
static inline PGPROC *
SnapshotScanProc(const volatile int *entry, uint32 maxProcs)
{
	uint32		procno = *entry;

	return GetPGProcByNumber(procno < maxProcs + NUM_AUXILIARY_PROCS ? procno :
							 0);
}

/*
 * May the caller believe what it has read?  If not, it must call itself again,
 * which happens only a few times in a row (LOCKFREE_SNAPSHOTS-7).
 */
static inline bool
SnapshotScanAccept(SnapshotScan *scan, TransactionId xmin, uint64 completions)
{
	return scan->locked || AbreastSnapshotScanValidate(scan, xmin, completions);
}

static inline void
SnapshotScanEnd(const SnapshotScan *scan)
{
	if (scan->locked)
		LWLockRelease(ProcArrayLock);
}

/* Return the finished snapshot, after the self-check if it is due one. */
static inline Snapshot
SnapshotScanResult(const SnapshotScan *scan, Snapshot snapshot)
{
	if (!scan->locked)
		AbreastSnapshotCheck(snapshot, scan);
	return snapshot;
}

/* for those who read other backends' xmins, under ProcArrayLock */
extern TransactionId AbreastSnapshotSettledXmin(PGPROC *proc);

/*
 * A backend's xmin.  If it is older than the horizon so far, it is settled
 * (LOCKFREE_SNAPSHOTS-6).
 */
static inline TransactionId
SnapshotXminForHorizon(PGPROC *proc, TransactionId horizon)
{
	TransactionId xmin = *(volatile TransactionId *) &proc->xmin;

	if (TransactionIdIsValid(xmin) && xmin != horizon &&
		TransactionIdPrecedes(xmin, horizon))
		return AbreastSnapshotSettledXmin(proc);
	return xmin;
}

/*
 * A backend's xmin.  If it conflicts with recovery's limit, it is settled
 * (LOCKFREE_SNAPSHOTS-6).
 */
static inline TransactionId
SnapshotXminForConflict(PGPROC *proc, TransactionId limit)
{
	TransactionId xmin = *(volatile TransactionId *) &proc->xmin;

	if (TransactionIdIsValid(xmin) && !TransactionIdFollows(xmin, limit))
		return AbreastSnapshotSettledXmin(proc);
	return xmin;
}

#endif							/* ABREAST_LOCKFREE_SNAPSHOTS_H */
