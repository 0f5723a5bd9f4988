/*-------------------------------------------------------------------------
 *
 * lean_statements_locks.h
 *	  Less work in taking and releasing a weak lock on a relation.
 *
 * This is for lock.c.  Every lock is still taken and released as in stock.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * src/include/abreast/lean_statements_locks.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef ABREAST_LEAN_STATEMENTS_LOCKS_H
#define ABREAST_LEAN_STATEMENTS_LOCKS_H

#include "abreast/lean_statements.h"
#include "lib/ilist.h"
#include "port/pg_bitutils.h"
#include "storage/proc.h"
#include "utils/hsearch.h"

/*
 * A backend's lock slots
 *
 * lock.c looks at all sixteen slots of a group, although it fills them from
 * the end and most groups hold one lock or none.  The caller holds fpInfoLock,
 * so nobody else changes the bits (LEAN_STATEMENTS-1).
 */

/* A slot has a bit for each weak mode, starting from AccessShareLock. */
#define BITS_PER_LOCK_SLOT	(RowExclusiveLock - AccessShareLock + 1)

/*
 * Where a search through a group can start, if it needs only so many of the
 * empty slots that the group begins with.
 */
static inline uint32
FastPathFirstLockSlot(uint32 group, int empty)
{
	uint64		bits = MyProc->fpLockBits[group];
	int			first_used = FP_LOCK_SLOTS_PER_GROUP;

	Assert(LWLockHeldByMe(&MyProc->fpInfoLock));
	if (!abreast_fast_paths)
		return 0;
	if (bits != 0)
		first_used = pg_rightmost_one_pos64(bits) / BITS_PER_LOCK_SLOT;
	return Max(first_used, empty) - empty;
}

/* A group's bits, if its last slot has this mode and it holds nothing else. */
static inline uint64
FastPathLoneLockBits(LOCKMODE mode)
{
	int			last_slot = BITS_PER_LOCK_SLOT * (FP_LOCK_SLOTS_PER_GROUP - 1);

	Assert(mode >= AccessShareLock && mode <= RowExclusiveLock);
	return UINT64CONST(1) << (last_slot + mode - AccessShareLock);
}

/* If a group is empty, put a lock in the slot that a search would choose. */
static inline bool
FastPathGrantFirstLock(uint32 group, Oid relid, LOCKMODE mode, int *use_counts)
{
	if (!abreast_fast_paths || MyProc->fpLockBits[group] != 0)
		return false;
	MyProc->fpRelId[(group + 1) * FP_LOCK_SLOTS_PER_GROUP - 1] = relid;
	MyProc->fpLockBits[group] = FastPathLoneLockBits(mode);
	use_counts[group]++;
	return true;
}

/* Undo that, if it is all that the group holds.  The caller counts anew. */
static inline bool
FastPathUngrantOnlyLock(uint32 group, Oid relid, LOCKMODE mode)
{
	if (!abreast_fast_paths ||
		MyProc->fpLockBits[group] != FastPathLoneLockBits(mode) ||
		MyProc->fpRelId[(group + 1) * FP_LOCK_SLOTS_PER_GROUP - 1] != relid)
		return false;
	MyProc->fpLockBits[group] = 0;
	return true;
}

/*
 * The end of a transaction (LEAN_STATEMENTS-2)
 */

/*
 * VirtualXactLockTableCleanup().  Returns true if fpInfoLock is still held,
 * which LockReleaseAll() is about to need for the locks on relations.
 */
static inline bool
FastPathReleaseVirtualXid(void)
{
	PGPROC	   *proc = MyProc;

	if (abreast_fast_paths)
	{
		LWLockAcquire(&proc->fpInfoLock, LW_EXCLUSIVE);
		if (likely(proc->fpVXIDLock))
		{
			proc->fpVXIDLock = false;
			proc->fpLocalTransactionId = InvalidLocalTransactionId;
			return true;
		}

		/* a waiter has moved the lock to the shared table, or we have none */
		LWLockRelease(&proc->fpInfoLock);
	}
	VirtualXactLockTableCleanup();
	return false;
}

/*
 * May LockReleaseAll() skip the sixteen partitions of the shared table, if it
 * has marked nothing there?  An abort or an exit, which releases all locks,
 * must not trust the backend's own table that far.
 */
static inline bool
FastPathTrustsLocalLocks(bool all_locks)
{
	return abreast_fast_paths && !all_locks;
}

/*
 * The backend's own table of locks (local_locks.c)
 */

typedef struct FastPathLocalLock
{
	LOCALLOCK	lock;			/* first, because lock.c sees only this */
	bool		idle;			/* holds nothing, and waits for its next use */
	LocalTransactionId kept_since;	/* when it was given its slot */
	dlist_node	node;			/* in AbreastFastPathLocksInUse, unless idle */
} FastPathLocalLock;

/* Enough for the tables and indexes of a busy session, in about 32 kB. */
#define FAST_PATH_KEPT_LOCKS 128

/* The slots of the entries that stay in the table when they are released. */
extern PGDLLIMPORT FastPathLocalLock *AbreastFastPathKeptLocks[FAST_PATH_KEPT_LOCKS];
extern PGDLLIMPORT dlist_head AbreastFastPathLocksInUse;

extern LOCALLOCK *AbreastFastPathEnterLockByHash(HTAB *table,
												 const LOCALLOCKTAG *tag,
												 bool *found);
extern bool AbreastFastPathKeepLocalLock(LOCALLOCK *lock);
#ifdef USE_ASSERT_CHECKING
extern bool AbreastFastPathLocalLocksAddUp(HTAB *table);
#endif

/* A table and its indexes have OIDs close together, so modes are far apart. */
static inline FastPathLocalLock **
FastPathSlotForLock(const LOCALLOCKTAG *tag)
{
	uint32		place = tag->lock.locktag_field2 + tag->mode * 43;

	return &AbreastFastPathKeptLocks[place % FAST_PATH_KEPT_LOCKS];
}

static inline void
FastPathPutLockInUse(FastPathLocalLock *entry)
{
	entry->idle = false;
	dlist_push_head(&AbreastFastPathLocksInUse, &entry->node);
}

/* hash_search(HASH_ENTER) in the backend's table of locks. */
static inline LOCALLOCK *
FastPathEnterLocalLock(HTAB *table, const LOCALLOCKTAG *tag, bool *found)
{
	FastPathLocalLock *entry = *FastPathSlotForLock(tag);

	if (entry == NULL || !abreast_fast_paths ||
		memcmp(&entry->lock.tag, tag, sizeof(*tag)) != 0)
		return AbreastFastPathEnterLockByHash(table, tag, found);

	Assert(hash_search(table, tag, HASH_FIND, NULL) == entry);
	if (entry->idle)
	{
		/*
		 * it must look new, or invalidations could be missed
		 * (LEAN_STATEMENTS-3)
		 */
		Assert(entry->lock.nLocks == 0 && entry->lock.numLockOwners == 0);
		Assert(!entry->lock.lockCleared);
		FastPathPutLockInUse(entry);
	}
	*found = true;
	return &entry->lock;
}

/*
 * Visit the entries of that table, or at least those that are not idle.  A
 * hash scan would pay for each idle entry at every commit, and lose more than
 * keeping them gains (LEAN_STATEMENTS-3).
 *
 * The body may remove the entry that it was given, and no other.  It must not
 * leave the loop early, since the hash scan would stay registered.
 */
#define foreach_local_lock(lock, status, table) \
	for (dlist_node *lock##__next = FastPathBeginLockScan(status, table); \
		 ((lock) = FastPathNextLock(status, &lock##__next)) != NULL;)

/* Returns the first node of the list, or NULL for a scan of the hash table. */
static inline dlist_node *
FastPathBeginLockScan(HASH_SEQ_STATUS *status, HTAB *table)
{
	Assert(AbreastFastPathLocalLocksAddUp(table));
	if (abreast_fast_paths)
		return AbreastFastPathLocksInUse.head.next;
	hash_seq_init(status, table);
	return NULL;
}

static inline LOCALLOCK *
FastPathNextLock(HASH_SEQ_STATUS *status, dlist_node **next)
{
	dlist_node *node = *next;

	if (node == NULL)
		return hash_seq_search(status);
	if (node == &AbreastFastPathLocksInUse.head)
		return NULL;
	*next = node->next;
	return &dlist_container(FastPathLocalLock, node, node)->lock;
}

#endif							/* ABREAST_LEAN_STATEMENTS_LOCKS_H */
