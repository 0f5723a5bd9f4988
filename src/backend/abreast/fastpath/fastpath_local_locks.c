/*-------------------------------------------------------------------------
 *
 * fastpath_local_locks.c
 *	  Keeps the entries of a backend's own lock table between uses.
 *
 * Only the private entry is kept.  The lock is taken and released as in stock.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/fastpath/fastpath_local_locks.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "fastpath_internal.h"

#define KEPT_LOCKS 128

/* An entry whose array of owners has grown beyond this is not kept. */
#define MAX_KEPT_OWNERS 8

dlist_head	FastPathLocksInUse = DLIST_STATIC_INIT(FastPathLocksInUse);

/* Entries that stay in the table when they are released. */
static FastPathLocalLock *kept_locks[KEPT_LOCKS];

/* A table and its indexes have OIDs close together, so modes are far apart. */
static inline FastPathLocalLock **
SlotFor(const LOCALLOCKTAG *tag)
{
	return &kept_locks[(tag->lock.locktag_field2 + tag->mode * 43) % KEPT_LOCKS];
}

static inline void
PutInUse(FastPathLocalLock *entry)
{
	entry->idle = false;
	dlist_push_head(&FastPathLocksInUse, &entry->node);
}

static pg_noinline LOCALLOCK *
EnterByHash(HTAB *table, const LOCALLOCKTAG *tag, bool *found)
{
	FastPathLocalLock *entry = hash_search(table, tag, HASH_ENTER, found);
	FastPathLocalLock **slot = SlotFor(tag);

	if (!*found || entry->idle)
		PutInUse(entry);

	if (abreast_fast_paths && tag->lock.locktag_type == LOCKTAG_RELATION &&
		tag->mode < ShareUpdateExclusiveLock &&
		(*slot == NULL || ((*slot)->idle && (*slot)->kept_since != MyProc->vxid.lxid)))
	{
		/*
		 * A scan may be under way, so the old entry is left for the end of
		 * the transaction.  Until then its slot is not given away again.
		 */
		if (*slot != NULL)
			PutInUse(*slot);
		*slot = entry;
		entry->kept_since = MyProc->vxid.lxid;
		AbreastCount(&FastPathCounters, LOCKS_KEPT);
	}
	return &entry->lock;
}

/* hash_search(HASH_ENTER) in the backend's table of locks. */
LOCALLOCK *
FastPathEnterLocalLock(HTAB *table, const LOCALLOCKTAG *tag, bool *found)
{
	FastPathLocalLock *entry = *SlotFor(tag);

	if (entry == NULL || !abreast_fast_paths || memcmp(&entry->lock.tag, tag, sizeof(*tag)) != 0)
		return EnterByHash(table, tag, found);

	Assert(hash_search(table, tag, HASH_FIND, NULL) == entry);
	if (entry->idle)
	{
		/* it must look new, or invalidations could be missed (FASTPATH-9) */
		Assert(entry->lock.nLocks == 0 && entry->lock.numLockOwners == 0 && !entry->lock.lockCleared);
		PutInUse(entry);
	}
	*found = true;
	return &entry->lock;
}

/*
 * An entry has lost its owners.  Either make it idle and return true, or forget
 * it, and the caller must remove it from the table (FASTPATH-9).
 */
bool
FastPathKeepLocalLock(LOCALLOCK *lock)
{
	FastPathLocalLock *entry = (FastPathLocalLock *) lock;
	FastPathLocalLock **slot = SlotFor(&lock->tag);

	if (!entry->idle)
		dlist_delete_from(&FastPathLocksInUse, &entry->node);
	if (*slot != entry)
		return false;
	if (!abreast_fast_paths || lock->lockOwners == NULL || lock->maxLockOwners > MAX_KEPT_OWNERS)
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
/* Is every entry of the table either in use, or idle in its slot (FASTPATH-9)? */
bool
FastPathLocalLocksAddUp(HTAB *table)
{
	long		entries = 0;
	dlist_iter	iter;

	dlist_foreach(iter, &FastPathLocksInUse)
		entries++;
	for (int i = 0; i < KEPT_LOCKS; i++)
		entries += kept_locks[i] != NULL && kept_locks[i]->idle && kept_locks[i]->lock.nLocks == 0;
	return entries == hash_get_num_entries(table);
}
#endif
