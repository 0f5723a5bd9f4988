/*-------------------------------------------------------------------------
 *
 * verdict.c
 *	  Decides whether a process may park, and whether it may serve again.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/parked_backends/verdict.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "abreast/cache_memory.h"
#include "abreast/session_start.h"
#include "access/xact.h"
#include "access/xlog.h"
#include "catalog/namespace.h"
#include "miscadmin.h"
#include "parked_internal.h"
#include "replication/origin.h"
#include "replication/slot.h"
#include "storage/bufmgr.h"
#include "utils/injection_point.h"
#include "utils/inval.h"
#include "utils/memutils.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"

/*
 * A process reads the system's time zones and locales only once.  This bounds
 * how long it can miss a change to those, or to anything else that we have not
 * thought of.  It is long enough to repay warming up.
 */
#define MAX_AGE_MS		(10 * 60 * 1000)

/*
 * The catalog caches never shrink.  This is some twenty times what most
 * backends have, and does not count the statement caches, which have a budget.
 */
#define MAX_MEMORY		((Size) 64 * 1024 * 1024)

/*
 * Adding up the contexts costs as much as a lookup, so it is done at most this
 * often.  A process cannot go far beyond the limit in so short a time.
 */
#define WEIGHING_INTERVAL_MS	10

/* When this process's first session started. */
static TimestampTz birth;

/* When its memory was last found to be within the limit. */
static TimestampTz weighed_at;

/* abreast_catalog_versions.functions, when the caches were empty. */
static uint64 functions_version;

/* Might the caches hold what an earlier session has put there? */
static bool has_inherited_caches;

/* The postmaster calls this, so that each backend inherits the version. */
void
PrepareVerdicts(void)
{
	functions_version = abreast_catalog_versions.functions;
}

/*
 * No invalidation reaches a function that has been inlined into a domain's
 * check or an index's expression, nor the operator classes and casts that
 * indexes and foreign keys have looked up, nor a collation that has been used.
 * A new process would see a change to those (PARKED_BACKENDS-19).
 */
static inline bool
FunctionsHaveChanged(void)
{
	return functions_version != abreast_catalog_versions.functions;
}

/*
 * A function has changed during a session, perhaps by that session's own hand.
 * A new process would have cached only what the session has used so far.  So
 * empty the caches, as an overflow of the queue could at any such moment.
 */
static void
DropInheritedCaches(Datum arg, int cacheid, uint32 hashvalue)
{
	if (!has_inherited_caches)
		return;
	has_inherited_caches = false;
	InvalidateSystemCaches();
}

/*
 * A temporary slot stays its session's after it has been released.  Nobody else
 * stores our id in a slot, so this needs no lock.
 */
static bool
OwnsReplicationSlot(void)
{
	for (int i = 0; i < max_replication_slots; i++)
	{
		ReplicationSlot *slot = &ReplicationSlotCtl->replication_slots[i];

		if (slot->in_use && slot->active_pid == MyProcPid)
			return true;
	}
	return false;
}

/* Is there state that only an exit would end (PARKED_BACKENDS-14)? */
static bool
HasLastingState(bool has_unread_library)
{
	Oid			temp_schema;
	Oid			temp_toast_schema;

	/* local buffers outlast a rollback, and temp_buffers is fixed by them */
	GetTempNamespaceState(&temp_schema, &temp_toast_schema);
	return MetObstacle(PARK_NOT_SESSION_STATE) ||
		OidIsValid(temp_schema) || NLocBuffer != 0 ||
		ExitHasSessionWork(has_unread_library) ||
		get_backup_status() != SESSION_BACKUP_NONE ||
		replorigin_session_origin != InvalidRepOriginId ||
		OwnsReplicationSlot() || SomeFunctionIsInUse();
}

static bool
HasTooMuchMemory(TimestampTz now)
{
	if (now >= weighed_at &&
		now < TimestampTzPlusMilliseconds(weighed_at, WEIGHING_INTERVAL_MS))
		return false;
	weighed_at = now;
	return MemoryContextMemAllocated(TopMemoryContext, true) >
		MAX_MEMORY + AbreastCacheMemoryUsed();
}

/* The client has left.  This changes nothing that the session could see. */
ParkVerdict
JudgeSession(void)
{
	TimestampTz now = GetCurrentTimestamp();
	ParkVerdict verdict = force_parking ? PARK_OK : JudgeFrequency(now);
	bool		has_unread_library;

	if (birth == 0)
		birth = MyStartTimestamp;

	if (verdict != PARK_OK)
		return verdict;
	if (IsTransactionOrTransactionBlock())
		return PARK_NOT_IN_TRANSACTION;

	/* until a reload, MayEverPark() has not changed */
	if (MetObstacle(PARK_NOT_RELOAD))
		return PARK_NOT_RELOAD;
	if (MetObstacle(PARK_NOT_COMMAND) && !force_parking)
		return PARK_NOT_COMMAND;
	if (!LibrariesAreAllowed(&has_unread_library))
		return PARK_NOT_LIBRARY;
	if (HasLastingState(has_unread_library))
		return PARK_NOT_SESSION_STATE;
	if (MetObstacle(PARK_NOT_PID_READ))
		return PARK_NOT_PID_READ;
	if (FunctionsHaveChanged() && !force_parking)
		return PARK_NOT_FUNCTION_CHANGED;
	if (TimestampDifferenceExceeds(birth, now, MAX_AGE_MS) ||
		IS_INJECTION_POINT_ATTACHED("parking-old-process"))
		return PARK_NOT_OLD;
	if (MetObstacle(PARK_NOT_MEMORY) || HasTooMuchMemory(now))
		return PARK_NOT_MEMORY;
	return PARK_OK;
}

/*
 * A client has arrived, and invalidations have been taken in.  Does this
 * process still know only what a new one would find out?  If not, it must leave
 * the client to another, and exit.
 */
bool
ProcessMayServe(void)
{
	static bool is_watching;

	Assert(!IsTransactionOrTransactionBlock());

	has_inherited_caches = false;
	if (FunctionsHaveChanged())
	{
		if (!force_parking)
			return false;

		/* most tests make functions, and would never meet a reused process */
		InvalidateSystemCaches();
		functions_version = abreast_catalog_versions.functions;
	}
	if (!FilesAreUnchanged())
		return false;

	if (!is_watching)
		CacheRegisterSyscacheCallback(PROCOID, DropInheritedCaches, 0);
	is_watching = has_inherited_caches = true;

	PassExitCallbacks();
	AbreastStartNextSession();
	return true;
}
