/*-------------------------------------------------------------------------
 *
 * cache_memory.h
 *	  One limit in bytes for a session's plan cache and kept executors.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * src/include/abreast/cache_memory.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef ABREAST_CACHE_MEMORY_H
#define ABREAST_CACHE_MEMORY_H

#include "datatype/timestamp.h"
#include "lib/ilist.h"

/*
 * Something that a cache holds.  Its owner sets the first three fields.
 *
 * An item that is not pinned can be evicted inside any allocation, because the
 * caches give way when malloc() fails.  So the owner pins an item for as long
 * as it has a pointer to it and may allocate.  For the same reason "evict"
 * must be able to run while the owner's own tables are allocating:
 * simplehash.h allows a deletion then, and dynahash.c does not.
 */
typedef struct CacheItem
{
	/*
	 * Frees the item, and must call AbreastCacheItemRemove().  It may evict
	 * others. It never allocates or raises an error.
	 */
	void		(*evict) (struct CacheItem *item);

	/*
	 * Is it of no further use?  It must not read the catalogs.  Each review
	 * asks this, so an owner that hears when an item becomes stale leaves it
	 * NULL, and calls AbreastCacheNoteStale() instead.
	 */
	bool		(*is_stale) (struct CacheItem *item);

	int			pins;			/* it is not evicted while this is above 0 */

	Size		bytes;
	uint64		last_used;		/* a value of AbreastCacheClock */
	TimestampTz idle_since;		/* when a review last found it newly used */
	dlist_node	link;
	dlist_node	suspect_link;	/* if it is stale, or has is_stale */
} CacheItem;

/* Advanced by CacheItemUsed(), and by the owners at a miss. */
extern PGDLLIMPORT uint64 AbreastCacheClock;

/*
 * The most recently used item is first.  Only this file's functions change it.
 */
extern PGDLLIMPORT dlist_head AbreastCacheItems;

/* For tests: both caches serve from a statement's first execution. */
extern PGDLLIMPORT bool abreast_force_caches;

/* The name of the limit for which AbreastCacheMakeRoom() last refused. */
extern PGDLLIMPORT const char *AbreastCacheLimitMet;

extern bool AbreastCacheHasRoom(Size bytes);
extern bool AbreastCacheMakeRoom(Size bytes, uint64 interval);
extern bool AbreastCacheMayDisplace(const CacheItem *item, uint64 interval);
extern Size AbreastCacheLargestItem(void);
extern const char *AbreastCacheObstacle(void);
extern void AbreastCacheItemAdd(CacheItem *item, Size bytes);
extern void AbreastCacheItemResize(CacheItem *item, Size bytes);
extern void AbreastCacheItemRemove(CacheItem *item);
extern void AbreastCacheNoteStale(CacheItem *item);
extern void AbreastCacheNoteExamined(int count);
extern Size AbreastCacheMemoryUsed(void);

/* These are for the patches. */
extern void AbreastCacheBeforeClientWait(void);
extern bool AbreastCacheGiveWay(void);
extern void AbreastCacheHoldStill(void);

#ifdef USE_INJECTION_POINTS
/* Lets a test fail a palloc(), or a context's malloc(), by returning true. */
extern PGDLLIMPORT bool (*abreast_allocation_fault_hook) (bool from_malloc);
#endif

static inline void
CacheItemUsed(CacheItem *item)
{
	item->last_used = ++AbreastCacheClock;
	dlist_move_head(&AbreastCacheItems, &item->link);
}

#endif							/* ABREAST_CACHE_MEMORY_H */
