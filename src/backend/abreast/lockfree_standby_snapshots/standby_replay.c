/*-------------------------------------------------------------------------
 *
 * standby_replay.c
 *	  The brackets around replay's changes to KnownAssignedXids.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/lockfree_standby_snapshots/standby_replay.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "abreast/lockfree_snapshots.h"
#include "abreast/lockfree_standby_snapshots.h"

/* Where a test can stop a change */
typedef struct ChangePoints
{
	const char *before;
	const char *during;
} ChangePoints;

static const ChangePoints injection_points[] = {
	[STANDBY_ASSIGNMENT] = {"abreast-standby-before-assignment",
	"abreast-standby-in-assignment"},
	[STANDBY_COMPRESSION] = {"abreast-standby-before-compression",
	"abreast-standby-in-compression"},
	[STANDBY_PRUNING] = {"abreast-standby-before-pruning",
	"abreast-standby-in-pruning"},
	[STANDBY_RESET] = {"abreast-standby-before-reset",
	"abreast-standby-in-reset"},
};

/*
 * Take ProcArrayLock exclusively, and spoil every scan that overlaps the change
 * (LOCKFREE_STANDBY_SNAPSHOTS-1).
 *
 * This starts no critical section, because pruning reads the files of prepared
 * transactions.  An error leaves the bracket open, which only sends readers to
 * the lock (LOCKFREE_STANDBY_SNAPSHOTS-3).
 */
void
AbreastStandbyChangeBegin(StandbyChange change)
{
	INJECTION_POINT(injection_points[change].before, NULL);
	LWLockAcquire(ProcArrayLock, LW_EXCLUSIVE);
	AbreastSnapshotSequenceOpen();
}

void
AbreastStandbyChangeEnd(StandbyChange change)
{
	INJECTION_POINT(injection_points[change].during, NULL);
	AbreastSnapshotSequenceClose();
	LWLockRelease(ProcArrayLock);
	AbreastCount(&AbreastStandbyCounters, STANDBY_CHANGES + change);
}
