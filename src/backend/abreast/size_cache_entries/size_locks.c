/*-------------------------------------------------------------------------
 *
 * size_locks.c
 *	  Keeps the size cache out of the way of those who hold strong locks.
 *
 * Whoever truncates, rewrites or indexes a relation first takes a lock that
 * ordinary statements do not take.  So does a tool that appends to a file
 * behind the storage manager.  The README explains what follows from that.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/size_cache_entries/size_locks.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "abreast/size_cache_entries.h"
#include "abreast/size_cache_entries_locks.h"
#include "access/htup_details.h"
#include "access/xact.h"
#include "access/xlogutils.h"
#include "catalog/catalog.h"
#include "catalog/pg_database.h"
#include "miscadmin.h"
#include "storage/ipc.h"
#include "storage/proc.h"
#include "utils/inval.h"
#include "utils/resowner.h"
#include "utils/syscache.h"

/*
 * The LOCALLOCKTAGs of the locks for which this process has set the cache
 * aside, or NULL if there are none.  Some of them may have been released
 * since.
 */
static HTAB *noted_locks;

/*
 * Might its holder truncate, rewrite, index or copy a relation
 * (SIZE_CACHE_ENTRIES-8)?
 */
static bool
AllowsMaintenance(const LOCKTAG *tag, LOCKMODE mode)
{
	return mode >= ShareUpdateExclusiveLock &&
		(tag->locktag_type == LOCKTAG_RELATION ||
		 (tag->locktag_type == LOCKTAG_OBJECT &&
		  tag->locktag_field2 == DatabaseRelationId));
}

/*
 * Does it keep writers out, so that its holder might append
 * (SIZE_CACHE_ENTRIES-9)?
 */
static bool
AllowsAppending(const LOCKTAG *tag, LOCKMODE mode)
{
	return mode >= ShareLock && tag->locktag_type == LOCKTAG_RELATION;
}

/*
 * At the end of a transaction, go back to the cache if no noted lock remains.
 */
static void
ForgetReleasedLocks(ResourceReleasePhase phase, bool isCommit, bool isTopLevel,
					void *arg)
{
	HASH_SEQ_STATUS scan;
	LOCALLOCKTAG *noted;

	if (phase != RESOURCE_RELEASE_AFTER_LOCKS || !isTopLevel)
		return;

	hash_seq_init(&scan, noted_locks);
	while ((noted = hash_seq_search(&scan)) != NULL)
	{
		if (!LockHeldByMe(&noted->lock, noted->mode, false))
			hash_search(noted_locks, noted, HASH_REMOVE, NULL);
	}
	if (hash_get_num_entries(noted_locks) > 0)
		return;

	hash_destroy(noted_locks);
	noted_locks = NULL;
	UnregisterResourceReleaseCallback(ForgetReleasedLocks, NULL);
	AbreastSizeCacheResume();
}

/* A session lock can be released after a process's last transaction. */
static void
ResumeAtExit(int code, Datum arg)
{
	AbreastSizeCacheResume();
}

static void
NoteLock(const LOCALLOCKTAG *lock)
{
	static bool exit_is_arranged = false;

	if (!exit_is_arranged)
	{
		on_shmem_exit(ResumeAtExit, 0);
		exit_is_arranged = true;
	}

	/* The callback is there only when needed, so others' commits skip it. */
	if (noted_locks == NULL)
	{
		HASHCTL		info = {.keysize = sizeof(LOCALLOCKTAG),.entrysize =
		sizeof(LOCALLOCKTAG)};
		HTAB	   *locks = hash_create("Abreast size cache locks", 16, &info,
										HASH_ELEM | HASH_BLOBS);

		RegisterResourceReleaseCallback(ForgetReleasedLocks, NULL);
		noted_locks = locks;
	}
	hash_search(noted_locks, lock, HASH_ENTER, NULL);
	AbreastSizeCacheSetAside();
}

/*
 * Withhold the size of the relation that a lock is on.  One that is being
 * created has no row yet, and AbreastSizeCacheFileCreated() sees to it.
 */
static void
WithholdRelation(Oid database, Oid relid)
{
	HeapTuple	tuple;
	Form_pg_class row;
	RelFileLocator locator;
	bool		is_cached;

	/* The lookup below could deadlock while a catalog is being rebuilt. */
	if (IsCatalogRelationOid(relid))
		return;

	if (database != MyDatabaseId || !IsTransactionState())
	{
		AbreastSizeCacheWithholdAll();
		return;
	}

	/* The lock's last holder may have given the relation another file. */
	AcceptInvalidationMessages();
	tuple = SearchSysCache1(RELOID, ObjectIdGetDatum(relid));
	if (!HeapTupleIsValid(tuple))
		return;

	row = (Form_pg_class) GETSTRUCT(tuple);
	locator.spcOid = OidIsValid(row->reltablespace) ? row->reltablespace :
		MyDatabaseTableSpace;
	locator.dbOid = database;
	locator.relNumber = row->relfilenode;
	is_cached = RELKIND_HAS_STORAGE(row->relkind) &&
		row->relpersistence != RELPERSISTENCE_TEMP;
	ReleaseSysCache(tuple);

	if (is_cached)
		AbreastSizeCacheWithhold(locator);
}

/*
 * This process has been granted a lock in the shared lock table.  The startup
 * process, which holds those of the primary, never uses the cache in any case.
 */
void
AbreastSizeCacheLockGranted(const LOCALLOCKTAG *lock)
{
	if (!AllowsMaintenance(&lock->lock, lock->mode) || InRecovery ||
		AbreastSizeCacheBuckets() == 0)
		return;

	NoteLock(lock);
	if (AllowsAppending(&lock->lock, lock->mode))
		WithholdRelation(lock->lock.locktag_field1, lock->lock.locktag_field2);
}

/*
 * This process has created a file, perhaps for a relation that it has locked.
 * There is an entry only if somebody removed such a file from outside.
 */
void
AbreastSizeCacheFileCreated(RelFileLocatorBackend rlocator, ForkNumber fork)
{
	if (noted_locks != NULL && fork == MAIN_FORKNUM &&
		!RelFileLocatorBackendIsTemp(rlocator))
		AbreastSizeCacheWithhold(rlocator.locator);
	else
		AbreastSizeCacheForget(rlocator, fork);
}

static int
PreparedSlot(PGPROC *proc)
{
	return GetNumberFromPGProc(proc) - FIRST_PREPARED_XACT_PROC_NUMBER;
}

/* This process is about to hand its locks to a prepared transaction. */
void
AbreastSizeCacheLocksPrepared(TransactionId xid, PGPROC *proc)
{
	if (noted_locks != NULL)
		AbreastSizeCacheRecordPrepared(PreparedSlot(proc), xid);
}

/*
 * A prepared transaction is about to release a lock.  No process has withheld
 * a size for it since PREPARE, and the catalogs cannot be read here
 * (SIZE_CACHE_ENTRIES-10).
 */
void
AbreastSizeCachePreparedLockEnds(TransactionId xid, PGPROC *proc,
								 const LOCKTAG *tag, LOCKMODE mode)
{
	if (AllowsAppending(tag, mode) && AbreastSizeCacheBuckets() > 0)
		AbreastSizeCacheForgetPrepared(PreparedSlot(proc), xid);
}
