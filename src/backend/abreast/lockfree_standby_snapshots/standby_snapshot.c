/*-------------------------------------------------------------------------
 *
 * standby_snapshot.c
 *	  What a standby's readers need: the setting, the counters, and a look at
 *	  the minimum recovery point without its lock.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/lockfree_standby_snapshots/standby_snapshot.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "abreast/lockfree_snapshots.h"
#include "abreast/lockfree_standby_snapshots.h"
#include "utils/guc.h"

bool		abreast_lockfree_standby_snapshots = true;

AbreastCounterGroup AbreastStandbyCounters = {
	.counter_names = {
		[STANDBY_REBUILT] = "rebuilt",
		[STANDBY_FLUSH_CHECKS] = "flush_checks",
		[STANDBY_CHANGES + STANDBY_ASSIGNMENT] = "assignments",
		[STANDBY_CHANGES + STANDBY_COMPRESSION] = "compressions",
		[STANDBY_CHANGES + STANDBY_PRUNING] = "prunings",
		[STANDBY_CHANGES + STANDBY_RESET] = "resets",
	}
};

/*
 * Is a record still beyond the minimum recovery point?  If this returns false,
 * the caller must find out under ControlFileLock: a value that is read without
 * the lock may not be on disk yet (LOCKFREE_STANDBY_SNAPSHOTS-5).
 */
static bool
StillNeedsFlush(const volatile XLogRecPtr *min_recovery_point,
				XLogRecPtr record)
{
	XLogRecPtr	point;

	if (!HAVE_WHOLE_8BYTE_LOADS || !abreast_lockfree_standby_snapshots)
		return false;

	point = *min_recovery_point;
	if (XLogRecPtrIsInvalid(point) || record <= point)
		return false;

	AbreastCount(&AbreastStandbyCounters, STANDBY_FLUSH_CHECKS);
	return true;
}

/*
 * Share ControlFileLock for XLogNeedsFlush(), unless that would need a wait or
 * is sure to be in vain.  Either way the record is then taken to need a flush.
 */
bool
AbreastStandbyLockControlFile(const volatile XLogRecPtr *min_recovery_point,
							  XLogRecPtr record)
{
	return !StillNeedsFlush(min_recovery_point, record) &&
		LWLockConditionalAcquire(ControlFileLock, LW_SHARED);
}

static void
StandbyDefineSettings(void)
{
	DefineCustomBoolVariable("abreast.lockfree_standby_snapshots",
							 "Builds a standby's snapshots without ProcArrayLock.",
							 NULL,
							 &abreast_lockfree_standby_snapshots,
							 true,
							 PGC_SUSET, 0,
							 NULL, NULL, NULL);
}

static const char *
StandbyObstacle(void)
{
	return HAVE_WHOLE_8BYTE_LOADS ? NULL :
		_("this platform has no 8-byte atomic operations");
}

const AbreastDescriptor abreast_lockfree_standby_snapshots_descriptor = {
	.define_settings = StandbyDefineSettings,
	.obstacle = StandbyObstacle,
	.counters = {&AbreastStandbyCounters},
};
