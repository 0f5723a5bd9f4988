/*-------------------------------------------------------------------------
 *
 * local_locks.c
 *	  Keeps the entries of a backend's own lock table between uses.
 *
 * Stock makes an entry for each lock that a transaction takes, with an array
 * of owners and the hash code of its tag, and throws all that away at the
 * commit.  The next transaction usually takes the same locks.  Only the
 * private entry is kept: the lock is taken and released as in stock.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/lean_statements/local_locks.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "abreast/lean_statements_locks.h"

/*
 * The size that lock.c gives a new array of owners.  An entry whose array has
 * grown is not kept, so that deep savepoints leave no memory behind.
 */
#define MAX_KEPT_OWNERS 8

dlist_head	AbreastFastPathLocksInUse = DLIST_STATIC_INIT(AbreastFastPathLocksInUse);
FastPathLocalLock *AbreastFastPathKeptLocks[FAST_PATH_KEPT_LOCKS];

/*
 * Search the table, and give the entry its slot if that is to be had.  Only a
 * weak lock on a relation gets one: others are seldom taken again, and a
 * strong one has a shared count that its removal must take back.
 */
LOCALLOCK *
AbreastFastPathEnterLockByHash(HTAB *table, const LOCALLOCKTAG *tag,
							   bool *found)
{
	FastPathLocalLock *entry = hash_search(table, tag, HASH_ENTER, found);
	FastPathLocalLock **slot = FastPathSlotForLock(tag);

	if (!*found || entry->idle)
		FastPathPutLockInUse(entry);

	if (abreast_fast_paths && tag->lock.locktag_type == LOCKTAG_RELATION &&
		tag->mode < ShareUpdateExclusiveLock &&
		(*slot == NULL ||
		 ((*slot)->idle && (*slot)->kept_since != MyProc->vxid.lxid)))
	{
		/*
		 * A scan may be under way, so the old entry is left for the end of
		 * the transaction.  Until then its slot is not given away again.
		 */
		if (*slot != NULL)
			FastPathPutLockInUse(*slot);
		*slot = entry;
		entry->kept_since = MyProc->vxid.lxid;
		AbreastCount(&AbreastFastPathCounters, FAST_PATH_LOCKS_KEPT);
	}
	return &entry->lock;
}

/*
 * An entry has lost its owners.  Either make it idle and return true, or
 * forget it, and the caller must remove it from the table (LEAN_STATEMENTS-3).
 */
bool
AbreastFastPathKeepLocalLock(LOCALLOCK *lock)
{
	FastPathLocalLock *entry = (FastPathLocalLock *) lock;
	FastPathLocalLock **slot = FastPathSlotForLock(&lock->tag);

	Assert(lock->numLockOwners == 0);
	if (!entry->idle)
		dlist_delete_from(&AbreastFastPathLocksInUse, &entry->node);
	if (*slot != entry)
		return false;
	if (!abreast_fast_paths || lock->lockOwners == NULL ||
		lock->maxLockOwners > MAX_KEPT_OWNERS)
	{
		*slot = NULL;
		return false;
	}

	Assert(!lock->holdsStrongLockCount);
	lock->lock = NULL;
	lock->proclock = NULL;
	lock->nLocks = 0;
	lock->lockCleared = false;
	entry->idle = true;
	return true;
}

#ifdef USE_ASSERT_CHECKING
/* Is every entry either in use, or idle in its slot (LEAN_STATEMENTS-3)? */
bool
AbreastFastPathLocalLocksAddUp(HTAB *table)
{
	long		entries = 0;
	dlist_iter	iter;

	dlist_foreach(iter, &AbreastFastPathLocksInUse)
		entries++;
	for (int i = 0; i < FAST_PATH_KEPT_LOCKS; i++)
	{
		FastPathLocalLock *entry = AbreastFastPathKeptLocks[i];

		if (entry != NULL && entry->idle && entry->lock.nLocks == 0)
			entries++;
	}
	return entries == hash_get_num_entries(table);
}
#endif
