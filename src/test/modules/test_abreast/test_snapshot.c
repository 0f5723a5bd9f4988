/*-------------------------------------------------------------------------
 *
 * test_snapshot.c
 *	  Snapshots on a server where a transaction ends during every scan.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/test/modules/test_abreast/test_snapshot.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "abreast/lockfree_snapshots.h"
#include "access/transam.h"
#include "fmgr.h"
#include "storage/lwlock.h"
#include "utils/injection_point.h"
#include "utils/snapmgr.h"

#define POINT	"abreast-snapshot-before-xmin"

extern PGDLLEXPORT void test_spoil_scan(const char *name,
										const void *private_data, void *arg);

/* How many more of this process's scans are to be spoiled */
static int	scans_to_spoil;

/* This is all that a snapshot notices of a transaction that has ended. */
static void
AdvanceCompletionCount(void)
{
	LWLockAcquire(ProcArrayLock, LW_EXCLUSIVE);
	TransamVariables->xactCompletionCount++;
	LWLockRelease(ProcArrayLock);
}

void
test_spoil_scan(const char *name, const void *private_data, void *arg)
{
	if (scans_to_spoil > 0)
	{
		scans_to_spoil--;
		AdvanceCompletionCount();
	}
}

PG_FUNCTION_INFO_V1(test_rebuild_snapshots);

/*
 * test_rebuild_snapshots(snapshots int, spoil int) RETURNS int
 *
 * Builds that many snapshots, and spoils the first "spoil" scans that take no
 * lock.  Returns how many it did spoil.
 */
Datum
test_rebuild_snapshots(PG_FUNCTION_ARGS)
{
	int			spoiled;

	InjectionPointAttach(POINT, "test_abreast", "test_spoil_scan", NULL, 0);
	scans_to_spoil = PG_GETARG_INT32(1);
	for (int i = 0; i < PG_GETARG_INT32(0); i++)
	{
		AdvanceCompletionCount();
		GetLatestSnapshot();
	}
	spoiled = PG_GETARG_INT32(1) - scans_to_spoil;
	scans_to_spoil = 0;
	InjectionPointDetach(POINT);
	PG_RETURN_INT32(spoiled);
}

PG_FUNCTION_INFO_V1(test_rebuild_in_bracket);

/*
 * test_rebuild_in_bracket(snapshots int) RETURNS void
 *
 * Builds that many snapshots, each of which finds a bracket open and then gets
 * the lock.  Only a standby may be left in that state.
 */
Datum
test_rebuild_in_bracket(PG_FUNCTION_ARGS)
{
	for (int i = 0; i < PG_GETARG_INT32(0); i++)
	{
		LWLockAcquire(ProcArrayLock, LW_EXCLUSIVE);
		AbreastSnapshotSequenceOpen();
		TransamVariables->xactCompletionCount++;
		LWLockRelease(ProcArrayLock);
		GetLatestSnapshot();
	}

	/* replay may have closed it meanwhile, and opening twice does no harm */
	LWLockAcquire(ProcArrayLock, LW_EXCLUSIVE);
	AbreastSnapshotSequenceOpen();
	AbreastSnapshotSequenceClose();
	LWLockRelease(ProcArrayLock);
	PG_RETURN_VOID();
}
