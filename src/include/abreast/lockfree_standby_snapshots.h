/*-------------------------------------------------------------------------
 *
 * lockfree_standby_snapshots.h
 *	  Snapshots without ProcArrayLock while a standby replays.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * src/include/abreast/lockfree_standby_snapshots.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef ABREAST_LOCKFREE_STANDBY_SNAPSHOTS_H
#define ABREAST_LOCKFREE_STANDBY_SNAPSHOTS_H

#include "abreast/lockfree_snapshots.h"
#include "access/xlogdefs.h"
#include "storage/lwlock.h"
#include "utils/injection_point.h"

/*
 * What replay does to KnownAssignedXids, besides adding and ending
 * transactions
 */
typedef enum StandbyChange
{
	STANDBY_ASSIGNMENT,			/* subtransactions move to pg_subtrans */
	STANDBY_COMPRESSION,		/* the gaps are closed */
	STANDBY_PRUNING,			/* xids that left no commit or abort go */
	STANDBY_RESET,				/* recovery ends, and all go */
} StandbyChange;

typedef enum StandbyCounter
{
	STANDBY_REBUILT,
	STANDBY_FLUSH_CHECKS,
	STANDBY_CHANGES,			/* then one for each StandbyChange */
} StandbyCounter;

/* standby_snapshot.c */
extern PGDLLIMPORT bool abreast_lockfree_standby_snapshots;
extern PGDLLIMPORT AbreastCounterGroup AbreastStandbyCounters;

extern bool AbreastStandbyLockControlFile(const volatile XLogRecPtr *min_recovery_point,
										  XLogRecPtr record);

/* standby_replay.c */
extern void AbreastStandbyChangeBegin(StandbyChange change);
extern void AbreastStandbyChangeEnd(StandbyChange change);

/* A test can stop a lock-free scan after it has found a running transaction. */
static inline void
StandbyScanFoundXid(void)
{
#ifdef USE_INJECTION_POINTS
	if (!LWLockHeldByMe(ProcArrayLock))
		INJECTION_POINT("abreast-standby-scanning", NULL);
#endif
}

#endif							/* ABREAST_LOCKFREE_STANDBY_SNAPSHOTS_H */
