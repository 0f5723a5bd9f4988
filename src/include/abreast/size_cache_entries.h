/*-------------------------------------------------------------------------
 *
 * size_cache_entries.h
 *	  The shared cache of relation sizes.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * src/include/abreast/size_cache_entries.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef ABREAST_SIZE_CACHE_ENTRIES_H
#define ABREAST_SIZE_CACHE_ENTRIES_H

#include "abreast/core.h"
#include "storage/smgr.h"
#include "utils/relcache.h"

/* What the cache holds for one fork. */
typedef struct CachedSize
{
	RelFileLocator locator;
	ForkNumber	fork;
	BlockNumber nblocks;
} CachedSize;

#define SIZES_PER_BUCKET	13

/* size_cache.c */

extern BlockNumber SizeCacheNBlocks(SMgrRelation reln, ForkNumber fork);

extern void SizeChangeBegin(RelFileLocatorBackend rlocator, ForkNumber fork);
extern void SizeChangeBeginWrite(SMgrRelation reln, ForkNumber fork,
								 BlockNumber end);
extern void SizeChangeBeginDatabase(Oid database);
extern void SizeChangeEnd(void);
extern void SizeCacheForget(RelFileLocatorBackend rlocator, ForkNumber fork);
extern void SizeCacheForgetDatabase(Oid database);

extern void SizeCacheSetAside(void);
extern void SizeCacheWithhold(RelFileLocator locator);
extern void SizeCacheWithholdAll(void);
extern void SizeCacheResume(void);
extern void SizeCacheRecordPrepared(int slot, TransactionId xid);
extern void SizeCacheForgetPrepared(int slot, TransactionId xid);

extern uint32 SizeCacheBuckets(void);
extern uint32 SizeCacheNextBucket(uint32 number);
extern int	SizeCacheCopyBucket(uint32 number, CachedSize *sizes);
extern bool SizeCacheIsWrong(CachedSize *size, BlockNumber *on_disk);

/* size_changes.c */
extern BlockNumber NBlocksBeforeExtension(SMgrRelation reln, ForkNumber fork);
extern int	UnlinkFirstSegment(const char *path, RelFileLocator locator);
extern bool RemoveDatabaseDirectory(const char *path, Oid database);

/* size_locks.c; see also size_cache_entries_locks.h */
extern void SizeCacheFileCreated(RelFileLocatorBackend rlocator, ForkNumber fork);

#endif							/* ABREAST_SIZE_CACHE_ENTRIES_H */
