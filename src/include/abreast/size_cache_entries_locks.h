/*-------------------------------------------------------------------------
 *
 * size_cache_entries_locks.h
 *	  What the lock manager tells the cache of relation sizes.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * src/include/abreast/size_cache_entries_locks.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef ABREAST_SIZE_CACHE_ENTRIES_LOCKS_H
#define ABREAST_SIZE_CACHE_ENTRIES_LOCKS_H

#include "storage/lock.h"

extern void AbreastSizeCacheLockGranted(const LOCALLOCKTAG *lock);
extern void AbreastSizeCacheLocksPrepared(TransactionId xid, PGPROC *proc);
extern void AbreastSizeCachePreparedLockEnds(TransactionId xid, PGPROC *proc,
											 const LOCKTAG *tag, LOCKMODE mode);

#endif							/* ABREAST_SIZE_CACHE_ENTRIES_LOCKS_H */
