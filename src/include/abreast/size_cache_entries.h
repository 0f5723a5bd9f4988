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

extern BlockNumber AbreastSizeCacheNBlocks(SMgrRelation reln, ForkNumber fork);

extern void AbreastSizeChangeBegin(RelFileLocatorBackend rlocator,
								   ForkNumber fork);
extern void AbreastSizeChangeBeginWrite(SMgrRelation reln, ForkNumber fork,
										BlockNumber end);
extern void AbreastSizeChangeBeginDatabase(Oid database);
extern void AbreastSizeChangeEnd(void);
extern void AbreastSizeCacheForget(RelFileLocatorBackend rlocator,
								   ForkNumber fork);
extern void AbreastSizeCacheForgetDatabase(Oid database);

extern void AbreastSizeCacheSetAside(void);
extern void AbreastSizeCacheWithhold(RelFileLocator locator);
extern void AbreastSizeCacheWithholdAll(void);
extern void AbreastSizeCacheResume(void);
extern void AbreastSizeCacheRecordPrepared(int slot, TransactionId xid);
extern void AbreastSizeCacheForgetPrepared(int slot, TransactionId xid);

extern uint32 AbreastSizeCacheBuckets(void);
extern uint32 AbreastSizeCacheNextBucket(uint32 number);
extern int	AbreastSizeCacheCopyBucket(uint32 number, CachedSize *sizes);
extern bool AbreastSizeCacheIsWrong(CachedSize *size, BlockNumber *on_disk);

/* size_changes.c */
extern BlockNumber AbreastNBlocksBeforeExtension(SMgrRelation reln,
												 ForkNumber fork);
extern int	AbreastUnlinkFirstSegment(const char *path, RelFileLocator locator);
extern bool AbreastRemoveDatabaseDirectory(const char *path, Oid database);

/* size_locks.c; see also size_cache_entries_locks.h */
extern void AbreastSizeCacheFileCreated(RelFileLocatorBackend rlocator,
										ForkNumber fork);

#endif							/* ABREAST_SIZE_CACHE_ENTRIES_H */
