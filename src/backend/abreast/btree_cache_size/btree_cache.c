/*-------------------------------------------------------------------------
 *
 * btree_cache.c
 *	  B-tree descent through private copies of the inner pages.
 *
 * A scan's first descent reads this process's own copies of the upper levels,
 * so it neither pins nor locks them.  The README has the invariants and the
 * argument for them.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/btree_cache_size/btree_cache.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "abreast/btree_cache_size.h"
#include "abreast/core.h"
#include "abreast/lockfree_lookup.h"
#include "btree_copy.h"
#include "port/pg_bitutils.h"
#include "storage/proc.h"
#include "utils/guc.h"
#include "utils/injection_point.h"
#include "utils/memutils.h"

typedef enum BtreeCacheCounter
{
	BTREE_HITS,
	BTREE_COPIED,
	BTREE_REFUSED,
	BTREE_OUTGROWN,
	BTREE_INVALIDATED,
	BTREE_RETRIED,
} BtreeCacheCounter;

static AbreastCounterGroup BtreeCacheCounters = {
	.counter_names = {
		[BTREE_HITS] = "hits",
		[BTREE_COPIED] = "copied",
		[BTREE_REFUSED] = "refused",
		[BTREE_OUTGROWN] = "outgrown",
		[BTREE_INVALIDATED] = "invalidated",
		[BTREE_RETRIED] = "retried",
	}
};

/* Indexes are spread over this many shared counters of deletions. */
#define NUM_DELETION_COUNTERS	4096

/*
 * Copying a page costs as much as several searches of it.  So only one in this
 * many of the descents that lack a copy makes one, which bounds the loss in a
 * short session, or where copies do not last.
 */
#define MISSES_PER_COPY			8

/*
 * A full cache takes no more, since replacing copies one by one would thrash
 * on a large index.  It is emptied when it has refused this many times for
 * each copy that it has, and the pages now in most use are the first back in.
 */
#define REFUSALS_PER_COPY		32

/* The memory context takes at most this much beyond what it is asked for. */
#define CONTEXT_BLOCK_SIZE		2048

#define MAX_BUCKETS				65536

typedef struct CachedIndex
{
	RelFileLocator locator;
	BtreeLeafShape last_leaf;	/* for prefetching the next */
	int			misses;			/* since the last attempt to copy */
	pg_atomic_uint64 *deletions;	/* its shared counter */
	uint64		deletions_seen; /* what it read before any copy was made
								 * (BTREE_CACHE_SIZE-2) */
	BtreeCopy  *root;
	struct CachedIndex *next;	/* in its bucket */
} CachedIndex;

typedef struct BtreeCache
{
	int			size;			/* the setting that this was set up for */
	MemoryContext context;		/* NULL while there is nothing */
	CachedIndex **buckets;
	uint32		bucket_mask;
	int64		copies;
	int64		refusals;
} BtreeCache;

int			abreast_btree_cache_size = 1024;

static pg_atomic_uint64 *deletion_counters;

static BtreeCache cache;

/*
 * While a descent is under way, one more than its local transaction ID, and
 * else zero.  A descent within it leaves the cache alone (BTREE_CACHE_SIZE-5).
 * An error leaves this set, which costs only the use of the copies until the
 * transaction ends.
 */
static uint64 descending_in;

static void
BtreeCacheDefineSettings(void)
{
	DefineCustomIntVariable("abreast.btree_cache_size",
							"Sets the memory that each session may use for copies of the inner pages of B-trees.",
							"0 turns the copies off.",
							&abreast_btree_cache_size,
							1024, 0, MAX_KILOBYTES,
							PGC_USERSET, GUC_UNIT_KB,
							NULL, NULL, NULL);
}

static Size
BtreeCacheShmemSize(void)
{
	return NUM_DELETION_COUNTERS * sizeof(pg_atomic_uint64);
}

static void
BtreeCacheShmemInit(void)
{
	bool		found;

	deletion_counters = ShmemInitStructAligned("Abreast B-tree Deletions",
											   BtreeCacheShmemSize(),
											   PG_CACHE_LINE_SIZE, &found);
	if (!found)
	{
		for (int i = 0; i < NUM_DELETION_COUNTERS; i++)
			pg_atomic_init_u64(&deletion_counters[i], 0);
	}
}

/* Files that were created at about the same time never share a counter. */
static inline pg_atomic_uint64 *
DeletionCounter(const RelFileLocator *locator)
{
	return &deletion_counters[(locator->relNumber +
							   locator->dbOid * 1021) % NUM_DELETION_COUNTERS];
}

/*
 * Tell all processes to stop using their copies of a relation's pages
 * (BTREE_CACHE_SIZE-1).  This is a full barrier, and cannot fail.
 */
void
AbreastBtreeCacheInvalidate(const RelFileLocator *locator)
{
	pg_atomic_fetch_add_u64(DeletionCounter(locator), 1);
}

void
AbreastBtreeCacheUsage(int64 *pages, int64 *bytes)
{
	*pages = cache.copies;
	*bytes = cache.context ? MemoryContextMemAllocated(cache.context, false) :
		0;
}

static void
DropCopy(BtreeCopy **link)
{
	cache.copies -= BtreeFreeCopy(*link);
	*link = NULL;
}

static pg_noinline void
EmptyCache(void)
{
	for (uint32 i = 0; cache.buckets != NULL && i <= cache.bucket_mask; i++)
	{
		for (CachedIndex *index = cache.buckets[i]; index != NULL;
			 index = index->next)
			DropCopy(&index->root);
	}
	Assert(cache.copies == 0);
	if (cache.context != NULL)
		MemoryContextDelete(cache.context);
	cache = (BtreeCache)
	{
		.size = abreast_btree_cache_size
	};
}

/*
 * The largest allocation that is sure to stay within the setting
 * (BTREE_CACHE_SIZE-6).
 */
static Size
RoomLeft(void)
{
	Size		limit = (Size) cache.size * 1024;
	Size		used = MemoryContextMemAllocated(cache.context, false) +
		CONTEXT_BLOCK_SIZE;

	return limit > used ? limit - used : 0;
}

static void
NoteRefusal(void)
{
	AbreastCount(&BtreeCacheCounters, BTREE_REFUSED);

	/* the next descent then finds the size changed, and empties the cache */
	if (++cache.refusals > REFUSALS_PER_COPY * Max(cache.copies, 16))
		cache.size = -1;
}

static void *
AllocateZeroed(Size size)
{
	if (size > RoomLeft())
		return NULL;
	return MemoryContextAllocExtended(cache.context, size,
									  MCXT_ALLOC_NO_OOM | MCXT_ALLOC_ZERO);
}

/*
 * Start to keep track of an index, or return NULL if there is no room.
 */
static pg_noinline CachedIndex *
AddIndex(const RelFileLocator *locator)
{
	static unsigned int failures;
	CachedIndex *index = NULL;
	CachedIndex **bucket;

	if (cache.context == NULL)
		cache.context = AllocSetContextCreate(TopMemoryContext,
											  "Abreast B-tree cache",
											  0, 1024, CONTEXT_BLOCK_SIZE);
	if (cache.buckets == NULL)
	{
		cache.bucket_mask =
			pg_nextpower2_32(Min(cache.size / 2 + 1, MAX_BUCKETS)) - 1;
		cache.buckets =
			AllocateZeroed((cache.bucket_mask + 1) * sizeof(CachedIndex *));
	}
	if (cache.buckets != NULL)
		index = AllocateZeroed(sizeof(CachedIndex));
	if (index == NULL)
	{
		if (++failures % MISSES_PER_COPY == 0)
			NoteRefusal();
		return NULL;
	}

	bucket = &cache.buckets[locator->relNumber & cache.bucket_mask];
	index->locator = *locator;
	index->last_leaf.lower = index->last_leaf.upper = BLCKSZ / 2;
	index->deletions = DeletionCounter(locator);
	index->next = *bucket;
	*bucket = index;
	return index;
}

static inline CachedIndex *
FindIndex(const RelFileLocator *locator)
{
	CachedIndex *index = NULL;

	if (likely(cache.buckets != NULL))
		index = cache.buckets[locator->relNumber & cache.bucket_mask];
	for (; index != NULL; index = index->next)
	{
		if (RelFileLocatorEquals(index->locator, *locator))
			return index;
	}
	return AddIndex(locator);
}

/*
 * Is a locked page one at which a search need not move right
 * (BTREE_CACHE_SIZE-4)?
 */
static inline bool
PageCoversKey(const BtreeLeadingKey *leading, Relation rel, BTScanInsert key,
			  Page page)
{
	BTPageOpaque opaque = BTPageGetOpaque(page);

	if (P_IGNORE(opaque))
		return false;
	return P_RIGHTMOST(opaque) ||
		BtreeCompare(leading, rel, key, page, P_HIKEY) < (key->nextkey ? 0 : 1);
}

/*
 * Go down from a locked page that covers the key, through shared buffers.  If
 * link is not NULL, put a copy of that page there.  Returns the locked leaf,
 * or InvalidBuffer on meeting anything that is for _bt_search() to deal with.
 */
static pg_noinline Buffer
DescendShared(const BtreeLeadingKey *leading, Relation rel, BTScanInsert key,
			  Buffer buf, BtreeCopy **link)
{
	Page		page = BufferGetPage(buf);

	do
	{
		BTPageOpaque opaque = BTPageGetOpaque(page);
		BlockNumber block;

		if (P_ISLEAF(opaque))
			return buf;
		if (opaque->btpo_level == 0 ||
			PageGetMaxOffsetNumber(page) < P_FIRSTDATAKEY(opaque))
			break;				/* corrupt */

		if (link != NULL)
		{
			*link = BtreeCopyPage(leading, rel, key, page, cache.context,
								  RoomLeft());
			if (*link != NULL)
			{
				cache.copies++;
				AbreastCount(&BtreeCacheCounters, BTREE_COPIED);
			}
			else
				NoteRefusal();
			link = NULL;
		}

		BtreeChooseChild(leading, rel, key, page, &block);
		buf = _bt_relandgetbuf(rel, buf, block, BT_READ);
		page = BufferGetPage(buf);
	} while (PageCoversKey(leading, rel, key, page));

	_bt_relbuf(rel, buf);
	return InvalidBuffer;
}

/* Count a descent that lacks a copy.  Is it the one to make it? */
static inline bool
TimeToCopy(CachedIndex *index)
{
	if (++index->misses < MISSES_PER_COPY)
		return false;
	index->misses = 0;
	return true;
}

static pg_noinline Buffer
DescendFromSharedRoot(CachedIndex *index, const BtreeLeadingKey *leading,
					  Relation rel, BTScanInsert key)
{
	BTPageOpaque opaque;
	Buffer		buf;

	if (!TimeToCopy(index))
		return InvalidBuffer;

	INJECTION_POINT("abreast-btree-before-root", NULL);
	buf = _bt_getroot(rel, NULL, BT_READ);
	if (!BufferIsValid(buf))
		return InvalidBuffer;

	/*
	 * one that has just split could be in a subtree being deleted
	 * (BTREE_CACHE_SIZE-2)
	 */
	opaque = BTPageGetOpaque(BufferGetPage(buf));
	if (!P_LEFTMOST(opaque) || !P_RIGHTMOST(opaque))
	{
		_bt_relbuf(rel, buf);
		return InvalidBuffer;
	}
	return DescendShared(leading, rel, key, buf, &index->root);
}

static pg_noinline Buffer
Descend(Relation rel, BTScanInsert key)
{
	CachedIndex *index = FindIndex(&rel->rd_locator);
	BtreeLeadingKey leading;
	BtreeCopy **link;			/* to the last copy that we search */
	BtreeCopy **below;			/* to where its child's copy would be */
	BlockNumber block;
	Buffer		buf;
	Page		page;
	uint64		deletions;
	int			pages = 0;
	int			child;

	if (unlikely(index == NULL))
		return InvalidBuffer;

	/*
	 * Copies from before a deletion are void (BTREE_CACHE_SIZE-2).  Locking a
	 * page to copy it will be a barrier.
	 */
	deletions = pg_atomic_read_u64(index->deletions);
	if (unlikely(deletions != index->deletions_seen))
	{
		if (index->root != NULL)
			AbreastCount(&BtreeCacheCounters, BTREE_INVALIDATED);
		DropCopy(&index->root);
		index->deletions_seen = deletions;
		index->misses = 0;
	}

	leading = BtreeGetLeadingKey(rel, key);
	if (index->root == NULL)
		return DescendFromSharedRoot(index, &leading, rel, key);

	below = &index->root;
	do
	{
		link = below;
		child = BtreeSearchCopy(*link, &leading, rel, key, &block);
		if (unlikely(child < 0))
		{
			/* with inline comparison off, a packed copy suits no key */
			if (!abreast_btree_fast_compare)
				DropCopy(link);
			return InvalidBuffer;
		}
		pages++;
		below = (*link)->children ? &(*link)->children[child] : NULL;
	} while (below != NULL && *below != NULL);

	INJECTION_POINT("abreast-btree-after-copies", NULL);
	if (abreast_btree_prefetch &&
		(page = BufferHintGuessPage(rel, block)) != NULL)
	{
		uint64		span = (*link)->spacing;
		uint64		lowest = span != 0 ? (*link)->lowest[child] : 0;

		BtreePrefetchLeaf(page, index->last_leaf, leading.value - lowest, span);
	}
	buf = ReadBuffer(rel, block);
	page = BufferGetPage(buf);
	_bt_lockbuf(rel, buf, BT_READ);
	_bt_checkpage(rel, buf);

	/*
	 * the block may have been reused (BTREE_CACHE_SIZE-3); locking it was a
	 * barrier
	 */
	if (unlikely(pg_atomic_read_u64(index->deletions) != deletions))
	{
		_bt_relbuf(rel, buf);
		AbreastCount(&BtreeCacheCounters, BTREE_RETRIED);
		return InvalidBuffer;
	}

	/*
	 * the page may have split (BTREE_CACHE_SIZE-4); only corruption changes
	 * its level
	 */
	if (unlikely(BTPageGetOpaque(page)->btpo_level != (*link)->level - 1 ||
				 !PageCoversKey(&leading, rel, key, page)))
	{
		_bt_relbuf(rel, buf);
		DropCopy(link);
		AbreastCount(&BtreeCacheCounters, BTREE_OUTGROWN);
		return InvalidBuffer;
	}

	CountBufferHits(rel, pages);
	AbreastCountMany(&BtreeCacheCounters, BTREE_HITS, pages);
	if (P_ISLEAF(BTPageGetOpaque(page)))
	{
		BtreeNoteLeaf(&index->last_leaf, page);
		return buf;
	}
	return DescendShared(&leading, rel, key, buf,
						 below != NULL && TimeToCopy(index) ? below : NULL);
}

/*
 * Find and share-lock the leaf at which _bt_search() would stop, or return
 * InvalidBuffer if the caller is to ask that function.  The caller has just
 * called _bt_metaversion().
 */
Buffer
AbreastBtreeCacheSearch(Relation rel, BTScanInsert key)
{
	const BTMetaPageData *meta = rel->rd_amcache;
	uint64		transaction = (uint64) MyProc->vxid.lxid + 1;
	Buffer		buf;

	Assert(key->scantid == NULL);

#ifdef PG_HAVE_ATOMIC_U64_SIMULATION
	return InvalidBuffer;
#endif

	if (unlikely(descending_in == transaction))
		return InvalidBuffer;
	if (unlikely(cache.size != abreast_btree_cache_size))
		EmptyCache();

	/* if the height is out of date, _bt_search() will correct it */
	if (cache.size == 0 || meta == NULL || meta->btm_fastlevel == 0 ||
		RelationUsesLocalBuffers(rel))
		return InvalidBuffer;

	descending_in = transaction;
	buf = Descend(rel, key);
	descending_in = 0;
	return buf;
}

static const char *
BtreeCacheObstacle(void)
{
	return HAVE_NATIVE_U64_ATOMICS ? NULL :
		_("this platform has no 8-byte atomic operations");
}

const AbreastDescriptor abreast_btree_cache_size_descriptor = {
	.define_settings = BtreeCacheDefineSettings,
	.obstacle = BtreeCacheObstacle,
	.shmem_size = BtreeCacheShmemSize,
	.shmem_init = BtreeCacheShmemInit,
	.counters = {&BtreeCacheCounters},
};
