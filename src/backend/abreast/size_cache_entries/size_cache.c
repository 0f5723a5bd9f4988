/*-------------------------------------------------------------------------
 *
 * size_cache.c
 *	  The shared cache of relation sizes.
 *
 * This is a set-associative table, keyed by locator and fork.  Those who change
 * a file only remove its entry.  Those who miss ask the kernel, and store the
 * answer.  The README has the invariants and the argument for them.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/size_cache_entries/size_cache.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "abreast/core.h"
#include "abreast/size_cache_entries.h"
#include "access/twophase.h"
#include "access/xlogutils.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "port/pg_bitutils.h"
#include "size_files.h"
#include "storage/md.h"
#include "storage/procnumber.h"
#include "storage/s_lock.h"
#include "storage/shmem.h"
#include "utils/guc.h"
#include "utils/hsearch.h"
#include "utils/injection_point.h"

typedef enum SizeCacheCounter
{
	SIZES_HITS,
	SIZES_MISSES,
	SIZES_EVICTIONS,
	SIZES_INVALIDATIONS,
	SIZES_FILLS_ABANDONED,
	SIZES_BUCKETS_VISITED,
} SizeCacheCounter;

static AbreastCounterGroup SizeCacheCounters = {
	.counter_names = {
		[SIZES_HITS] = "hits",
		[SIZES_MISSES] = "misses",
		[SIZES_EVICTIONS] = "evictions",
		[SIZES_INVALIDATIONS] = "invalidations",
		[SIZES_FILLS_ABANDONED] = "fills_abandoned",
		[SIZES_BUCKETS_VISITED] = "buckets_visited",
	}
};

/*
 * A bucket's state is one word.  From the lowest bit up, it has a lock, the
 * number of open brackets, and a version.
 */
#define LOCKED			UINT64CONST(1)
#define ONE_BRACKET		UINT64CONST(2)
#define ONE_VERSION		(ONE_BRACKET << (MAX_BACKENDS_BITS + 1))
#define BRACKETS		(ONE_VERSION - ONE_BRACKET)

/* How often a lookup tries a bucket that is being written, before it misses. */
#define MAX_ATTEMPTS	16

/*
 * Buckets fill unevenly.  With this many entries, 50,000 forks are unlikely to
 * overflow even one.
 */
#define AUTOMATIC_ENTRIES	(200000 + NBuffers / 4)
#define MAX_ENTRIES			100000000

/* Truncation calls us in a critical section, where a point cannot be loaded. */
#define SIZE_INJECTION_POINT(name) \
	do { \
		if (CritSectionCount == 0) \
			INJECTION_POINT(name, NULL); \
	} while (0)

typedef struct SizeEntry
{
	RelFileLocator locator;		/* unused if relNumber is invalid */
	BlockNumber nblocks;
} SizeEntry;

typedef struct SizeBucket
{
	pg_atomic_uint64 state;
	uint8		hand;			/* the next way to consider for eviction */
	uint8		forks[SIZES_PER_BUCKET];
	bool		recent[SIZES_PER_BUCKET];	/* set without the lock */
	SizeEntry	entries[SIZES_PER_BUCKET];
} SizeBucket;

typedef union PaddedSizeBucket
{
	SizeBucket	bucket;
	char		pad[CACHELINEALIGN(sizeof(SizeBucket))];
} PaddedSizeBucket;

StaticAssertWholeLines(PaddedSizeBucket);

/* What a lookup saw. */
typedef struct SizeLookup
{
	uint64		state;			/* LOCKED if it could not read the bucket */
	int			way;			/* -1 if it found no entry */
	BlockNumber nblocks;
} SizeLookup;

/*
 * The buckets in which a prepared transaction's process withheld sizes
 * (SIZE_CACHE_ENTRIES-10).  Only the process that has locked the transaction
 * uses this.
 */
#define MAX_PREPARED_BUCKETS	30

typedef struct PreparedBuckets
{
	TransactionId xid;			/* invalid if they are not known */
	int			count;
	uint32		numbers[MAX_PREPARED_BUCKETS];
} PreparedBuckets;

/* What spares a change of whole directories from visiting every bucket. */
typedef struct SizeDirectory
{
	/* Brackets round all buckets, and a version, as in a bucket's state. */
	pg_atomic_uint64 state;
	char		pad[PG_CACHE_LINE_SIZE - sizeof(pg_atomic_uint64)];

	/*
	 * A bit for each bucket with an entry, under its lock
	 * (SIZE_CACHE_ENTRIES-11).
	 */
	pg_atomic_uint64 occupied[FLEXIBLE_ARRAY_MEMBER];
} SizeDirectory;

#define BUCKETS_PER_WORD	64
#define OccupiedWords(count) (((count) + BUCKETS_PER_WORD - 1) / BUCKETS_PER_WORD)

static int	size_cache_entries = -1;

static PaddedSizeBucket *buckets;
static uint32 nbuckets;			/* zero if the cache is off */
static SizeDirectory *directory;
static PreparedBuckets *prepared;	/* max_prepared_xacts of them */

/*
 * The state in which this process has a bracket open, or NULL
 * (SIZE_CACHE_ENTRIES-7).
 */
static pg_atomic_uint64 *my_bracket;

/*
 * This is nbuckets once this process has found that it may believe entries,
 * and otherwise zero.  So a hit needs no test of its own for that
 * (SIZE_CACHE_ENTRIES-8).
 */
static uint32 trusted_buckets;
static bool set_aside;

/*
 * The numbers of the buckets in which it withholds sizes, by one more bracket,
 * or NULL if there are none.  Or it may have one round all
 * (SIZE_CACHE_ENTRIES-9).
 */
static HTAB *withheld;
static bool withholding_all;

static void
SizeCacheDefineSettings(void)
{
	DefineCustomIntVariable("abreast.size_cache_entries",
							"Sets the number of relation sizes kept in shared memory.",
							"0 turns the cache off. -1 chooses a number from \"shared_buffers\".",
							&size_cache_entries,
							-1, -1, MAX_ENTRIES,
							PGC_POSTMASTER, 0,
							NULL, NULL, NULL);
}

uint32
AbreastSizeCacheBuckets(void)
{
#ifdef PG_HAVE_ATOMIC_U64_SIMULATION
	return 0;
#else
	int			entries = size_cache_entries;

	if (entries < 0)
		entries = Min(AUTOMATIC_ENTRIES, MAX_ENTRIES);
	return (entries + SIZES_PER_BUCKET - 1) / SIZES_PER_BUCKET;
#endif
}

static Size
DirectorySize(uint32 count)
{
	return CACHELINEALIGN(offsetof(SizeDirectory, occupied) +
						  OccupiedWords(count) * sizeof(pg_atomic_uint64));
}

static Size
SizeCacheShmemSize(void)
{
	if (AbreastSizeCacheBuckets() == 0)
		return 0;
	return add_size(add_size(mul_size(AbreastSizeCacheBuckets(),
									  sizeof(PaddedSizeBucket)),
							 DirectorySize(AbreastSizeCacheBuckets())),
					mul_size(max_prepared_xacts, sizeof(PreparedBuckets)));
}

static void
SizeCacheShmemInit(void)
{
	bool		found;

	nbuckets = AbreastSizeCacheBuckets();
	if (nbuckets == 0)
		return;

	buckets = ShmemInitStructAligned("Abreast Size Cache", SizeCacheShmemSize(),
									 PG_CACHE_LINE_SIZE, &found);
	directory = (SizeDirectory *) &buckets[nbuckets];
	prepared = (PreparedBuckets *) ((char *) directory + DirectorySize(nbuckets));
	if (!found)
	{
		memset(buckets, 0, SizeCacheShmemSize());
		for (uint32 i = 0; i < nbuckets; i++)
			pg_atomic_init_u64(&buckets[i].bucket.state, 0);
		pg_atomic_init_u64(&directory->state, 0);
		for (uint32 i = 0; i < OccupiedWords(nbuckets); i++)
			pg_atomic_init_u64(&directory->occupied[i], 0);
	}
	AbreastNoteHotArray("Abreast Size Cache", sizeof(PaddedSizeBucket));
}

static inline bool
IsCacheable(RelFileLocatorBackend rlocator)
{
	return nbuckets > 0 && !RelFileLocatorBackendIsTemp(rlocator);
}

static inline uint32
BucketNumber(RelFileLocator locator, ForkNumber fork, uint32 count)
{
	uint64		file = (uint64) locator.dbOid << 32 | locator.relNumber;
	uint64		place = (uint64) locator.spcOid * (MAX_FORKNUM + 1) + fork;
	uint64		hash = murmurhash64(file + place * UINT64CONST(0x9e3779b97f4a7c15));

	/* scale to the range, which is cheaper than dividing */
	return ((hash >> 32) * count) >> 32;
}

static inline SizeBucket *
BucketFor(RelFileLocator locator, ForkNumber fork)
{
	return &buckets[BucketNumber(locator, fork, nbuckets)].bucket;
}

static inline int
FindWay(const SizeBucket *bucket, RelFileLocator locator, ForkNumber fork)
{
	for (int way = 0; way < SIZES_PER_BUCKET; way++)
	{
		if (RelFileLocatorEquals(bucket->entries[way].locator, locator) &&
			bucket->forks[way] == fork)
			return way;
	}
	return -1;
}

/* Start to read a bucket's entries without its lock. */
static inline uint64
BeginRead(SizeBucket *bucket)
{
	uint64		state = pg_atomic_read_u64(&bucket->state);

	/*
	 * The entries must be no older than the state or the caller
	 * (SIZE_CACHE_ENTRIES-4, SIZE_CACHE_ENTRIES-5).
	 */
	pg_read_barrier();
	return state;
}

/*
 * Have the entries stayed as they were, from BeginRead() until now
 * (SIZE_CACHE_ENTRIES-4)?
 */
static inline bool
ReadIsValid(SizeBucket *bucket, uint64 state)
{
	pg_read_barrier();
	return (state & LOCKED) == 0 &&
		((pg_atomic_read_u64(&bucket->state) ^ state) & ~BRACKETS) == 0;
}

static pg_attribute_always_inline SizeLookup
LookUp(SizeBucket *bucket, RelFileLocator locator, ForkNumber fork)
{
	const SizeLookup unreadable = {LOCKED, -1, InvalidBlockNumber};

	for (int i = 0; i < MAX_ATTEMPTS; i++)
	{
		SizeLookup	seen;

		seen.state = BeginRead(bucket);
		seen.way = FindWay(bucket, locator, fork);
		SIZE_INJECTION_POINT("abreast-size-found");
		seen.nblocks = seen.way < 0 ? InvalidBlockNumber :
			bucket->entries[seen.way].nblocks;
		if (likely(ReadIsValid(bucket, seen.state)))
			return seen;
		SPIN_DELAY();
	}
	return unreadable;
}

/*
 * The lock is a spinlock: its holder runs a few instructions that cannot fail.
 */
static void
LockBucket(SizeBucket *bucket)
{
	SpinDelayStatus delay;

	init_local_spin_delay(&delay);
	while (pg_atomic_fetch_or_u64(&bucket->state, LOCKED) & LOCKED)
		perform_spin_delay(&delay);
	finish_spin_delay(&delay);
}

/* Unlock and advance the version, and in the same step add 0 or ONE_BRACKET. */
static void
UnlockBucket(SizeBucket *bucket, uint64 bracket)
{
	Assert(pg_atomic_read_u64(&bucket->state) & LOCKED);
	pg_atomic_fetch_add_u64(&bucket->state, ONE_VERSION + bracket - LOCKED);
}

static inline bool
WayIsUsed(const SizeBucket *bucket, int way)
{
	return RelFileNumberIsValid(bucket->entries[way].locator.relNumber);
}

/* Set or clear a locked bucket's bit.  Others in its word may be changing. */
static void
SetOccupied(SizeBucket *bucket, bool occupied)
{
	uint32		number = (PaddedSizeBucket *) bucket - buckets;
	pg_atomic_uint64 *word = &directory->occupied[number / BUCKETS_PER_WORD];
	uint64		bit = UINT64CONST(1) << number % BUCKETS_PER_WORD;

	Assert(pg_atomic_read_u64(&bucket->state) & LOCKED);
	if (occupied)
		pg_atomic_fetch_or_u64(word, bit);
	else
		pg_atomic_fetch_and_u64(word, ~bit);
}

static bool
BucketIsEmpty(const SizeBucket *bucket)
{
	for (int way = 0; way < SIZES_PER_BUCKET; way++)
	{
		if (WayIsUsed(bucket, way))
			return false;
	}
	return true;
}

/*
 * The first bucket from this one on that has an entry, or else the number of
 * buckets.  One that gets its first entry meanwhile may be passed over.
 */
uint32
AbreastSizeCacheNextBucket(uint32 number)
{
	while (number < nbuckets)
	{
		uint64		bits;

		bits = pg_atomic_read_u64(&directory->occupied[number / BUCKETS_PER_WORD]);
		bits >>= number % BUCKETS_PER_WORD;
		if (bits != 0)
		{
			AbreastCount(&SizeCacheCounters, SIZES_BUCKETS_VISITED);
			return number + pg_rightmost_one_pos64(bits);
		}
		number += BUCKETS_PER_WORD - number % BUCKETS_PER_WORD;
	}
	return nbuckets;
}

static void
Invalidate(SizeBucket *bucket, int way)
{
	bucket->entries[way].locator.relNumber = InvalidRelFileNumber;
	if (BucketIsEmpty(bucket))
		SetOccupied(bucket, false);
	AbreastCount(&SizeCacheCounters, SIZES_INVALIDATIONS);
}

/* Choose an unused way of a locked bucket, or else one to evict. */
static int
ChooseWay(SizeBucket *bucket)
{
	int			way;

	for (way = 0; way < SIZES_PER_BUCKET; way++)
	{
		if (!WayIsUsed(bucket, way))
			return way;
	}

	/* one lap at most, since readers may set the marks again behind us */
	way = bucket->hand;
	for (int i = 0; i < SIZES_PER_BUCKET && bucket->recent[way]; i++)
	{
		bucket->recent[way] = false;
		way = (way + 1) % SIZES_PER_BUCKET;
	}
	bucket->hand = (way + 1) % SIZES_PER_BUCKET;
	AbreastCount(&SizeCacheCounters, SIZES_EVICTIONS);
	return way;
}

/*
 * Store a size that the kernel gave after a lookup had found no entry in this
 * state, if the size is sure to be right still (SIZE_CACHE_ENTRIES-3).  The
 * directory's state is from before the kernel was asked too.
 */
static bool
TryFill(SizeBucket *bucket, uint64 state, uint64 directory_state,
		RelFileLocator locator, ForkNumber fork, BlockNumber nblocks)
{
	int			way;
	bool		was_empty;

	if (((state | directory_state) & (LOCKED | BRACKETS)) != 0 ||
		!ForkHasBlocksOnDisk(locator, fork, nblocks))
		return false;

	SIZE_INJECTION_POINT("abreast-size-measured");
	if (!pg_atomic_compare_exchange_u64(&bucket->state, &state, state | LOCKED))
		return false;

	/* On ARM without LSE, later stores can pass a compare-and-swap's own. */
	pg_write_barrier();

	/*
	 * either a purge finds this bucket, or we see its bracket
	 * (SIZE_CACHE_ENTRIES-11)
	 */
	SIZE_INJECTION_POINT("abreast-size-occupying");
	was_empty = BucketIsEmpty(bucket);
	if (was_empty)
		SetOccupied(bucket, true);
	pg_memory_barrier();
	if (pg_atomic_read_u64(&directory->state) != directory_state)
	{
		if (was_empty)
			SetOccupied(bucket, false);
		UnlockBucket(bucket, 0);
		return false;
	}

	Assert(FindWay(bucket, locator, fork) < 0);
	way = ChooseWay(bucket);
	bucket->entries[way].locator = locator;
	bucket->forks[way] = fork;
	SIZE_INJECTION_POINT("abreast-size-filling");
	bucket->entries[way].nblocks = nblocks;
	bucket->recent[way] = true;
	UnlockBucket(bucket, 0);
	return true;
}

static pg_noinline BlockNumber
Miss(SMgrRelation reln, ForkNumber fork, SizeBucket *bucket, SizeLookup seen)
{
	uint64		directory_state = pg_atomic_read_u64(&directory->state);
	BlockNumber nblocks;

	AbreastCount(&SizeCacheCounters, SIZES_MISSES);

	/* the kernel's answer must be no older than the states */
	pg_memory_barrier();
	nblocks = mdnblocks(reln, fork);

	if (seen.way < 0 &&
		!TryFill(bucket, seen.state, directory_state,
				 reln->smgr_rlocator.locator, fork, nblocks))
		AbreastCount(&SizeCacheCounters, SIZES_FILLS_ABANDONED);

	/* The file may have been changed from outside. */
	if (seen.way >= 0 && seen.nblocks != nblocks)
		AbreastSizeCacheForget(reln->smgr_rlocator, fork);
	return nblocks;
}

/*
 * A lookup by a process that may not believe entries, or has yet to find out.
 */
static pg_noinline BlockNumber
LookUpWithoutTrust(SMgrRelation reln, ForkNumber fork)
{
	RelFileLocator locator = reln->smgr_rlocator.locator;
	SizeBucket *bucket;

	if (!IsCacheable(reln->smgr_rlocator))
		return mdnblocks(reln, fork);

	if (!set_aside && !InRecovery)
	{
		trusted_buckets = nbuckets;
		return AbreastSizeCacheNBlocks(reln, fork);
	}

	bucket = BucketFor(locator, fork);
	return Miss(reln, fork, bucket, LookUp(bucket, locator, fork));
}

/*
 * Is each segment with a block open (SIZE_CACHE_ENTRIES-6)?  An empty fork
 * needs its first.
 */
static inline bool
SegmentsAreOpen(SMgrRelation reln, ForkNumber fork, BlockNumber nblocks)
{
	return (uint64) reln->md_num_open_segs[fork] * RELSEG_SIZE >= Max(nblocks, 1);
}

/* Check that a hit gave the size that the files have (SIZE_CACHE_ENTRIES-1). */
static inline void
CheckHit(SizeBucket *bucket, SizeLookup seen, RelFileLocator locator,
		 ForkNumber fork)
{
#ifdef USE_ASSERT_CHECKING
	BlockNumber on_disk = ForkBlocksOnDisk(locator, fork);

	if (on_disk == seen.nblocks ||
		(on_disk == InvalidBlockNumber && errno != ENOENT))
		return;
	if (ReadIsValid(bucket, seen.state))
		elog(PANIC,
			 "size cache has %u blocks for \"%s\", but the files have %d",
			 seen.nblocks, relpathperm(locator, fork).str, (int) on_disk);
#endif
}

/*
 * The storage manager's way to get a size: mdnblocks(), behind the cache.
 */
BlockNumber
AbreastSizeCacheNBlocks(SMgrRelation reln, ForkNumber fork)
{
	RelFileLocator locator = reln->smgr_rlocator.locator;
	SizeBucket *bucket;
	SizeLookup	seen;

	if (trusted_buckets == 0 || SmgrIsTemp(reln))
		return LookUpWithoutTrust(reln, fork);

	bucket = &buckets[BucketNumber(locator, fork, trusted_buckets)].bucket;
	seen = LookUp(bucket, locator, fork);
	if (seen.way < 0 || !SegmentsAreOpen(reln, fork, seen.nblocks))
		return Miss(reln, fork, bucket, seen);

	if (unlikely(!bucket->recent[seen.way]))
		bucket->recent[seen.way] = true;
	AbreastCount(&SizeCacheCounters, SIZES_HITS);
	CheckHit(bucket, seen, locator, fork);
	return seen.nblocks;
}

static void
NoteBracket(pg_atomic_uint64 *state)
{
	/*
	 * An error may have left one open, if its handler now removes files
	 * (SIZE_CACHE_ENTRIES-7).
	 */
	AbreastSizeChangeEnd();

	my_bracket = state;
}

/*
 * Open a bracket round something that may change a fork's size
 * (SIZE_CACHE_ENTRIES-2).
 */
void
AbreastSizeChangeBegin(RelFileLocatorBackend rlocator, ForkNumber fork)
{
	SizeBucket *bucket;
	int			way;

	if (!IsCacheable(rlocator))
		return;

	bucket = BucketFor(rlocator.locator, fork);
	LockBucket(bucket);
	way = FindWay(bucket, rlocator.locator, fork);
	if (way >= 0)
		Invalidate(bucket, way);
	UnlockBucket(bucket, ONE_BRACKET);

	NoteBracket(&bucket->state);
	SIZE_INJECTION_POINT("abreast-size-changing");
}

/*
 * The same for a write of blocks before "end".  Those should exist already,
 * but nothing enforces it.  No bracket is opened if the cache shows that they
 * do, so writing out buffers leaves a relation's entry alone.
 */
void
AbreastSizeChangeBeginWrite(SMgrRelation reln, ForkNumber fork, BlockNumber end)
{
	RelFileLocator locator = reln->smgr_rlocator.locator;
	SizeLookup	seen;

	if (!IsCacheable(reln->smgr_rlocator))
		return;

	seen = LookUp(BucketFor(locator, fork), locator, fork);
	if (seen.way < 0 || seen.nblocks < end)
		AbreastSizeChangeBegin(reln->smgr_rlocator, fork);
}

/* Remove a database's entries from a bucket, or with InvalidOid all of them. */
static void
PurgeBucket(SizeBucket *bucket, Oid database)
{
	LockBucket(bucket);
	for (int way = 0; way < SIZES_PER_BUCKET; way++)
	{
		if (WayIsUsed(bucket, way) &&
			(!OidIsValid(database) ||
			 bucket->entries[way].locator.dbOid == database))
			Invalidate(bucket, way);
	}
	UnlockBucket(bucket, 0);
}

/*
 * Open a bracket on all of a database's files, or with InvalidOid on all files.
 */
void
AbreastSizeChangeBeginDatabase(Oid database)
{
	if (nbuckets == 0)
		return;

	/*
	 * either we find a fill's bucket, or it sees our bracket
	 * (SIZE_CACHE_ENTRIES-11)
	 */
	pg_atomic_fetch_add_u64(&directory->state, ONE_VERSION + ONE_BRACKET);
	pg_memory_barrier();
	NoteBracket(&directory->state);

	for (uint32 i = 0; (i = AbreastSizeCacheNextBucket(i)) < nbuckets; i++)
		PurgeBucket(&buckets[i].bucket, database);
	SIZE_INJECTION_POINT("abreast-size-purged");
}

/*
 * Close our bracket, if we have one.  This keeps errno.  After an error, it is
 * called by LWLockReleaseAll(), which every kind of process passes through.
 */
void
AbreastSizeChangeEnd(void)
{
	if (my_bracket == NULL)
		return;
	Assert(pg_atomic_read_u64(my_bracket) & BRACKETS);
	pg_atomic_fetch_sub_u64(my_bracket, ONE_BRACKET);
	my_bracket = NULL;
}

/* Drop a fork's entry, and any that a backend is about to store. */
void
AbreastSizeCacheForget(RelFileLocatorBackend rlocator, ForkNumber fork)
{
	AbreastSizeChangeBegin(rlocator, fork);
	AbreastSizeChangeEnd();
}

/* The same for a database, or with InvalidOid for all. */
void
AbreastSizeCacheForgetDatabase(Oid database)
{
	AbreastSizeChangeBeginDatabase(database);
	AbreastSizeChangeEnd();
}

/*
 * Have this process ask the kernel for every size, until
 * AbreastSizeCacheResume().
 */
void
AbreastSizeCacheSetAside(void)
{
	set_aside = true;
	trusted_buckets = 0;
}

static void
WithholdBucket(uint32 number)
{
	bool		found;

	Assert(set_aside);
	if (withheld == NULL)
	{
		HASHCTL		info = {.keysize = sizeof(uint32),.entrysize = sizeof(uint32)};

		withheld = hash_create("Abreast withheld sizes", 16, &info,
							   HASH_ELEM | HASH_BLOBS);
	}
	hash_search(withheld, &number, HASH_ENTER, &found);
	if (!found)
		pg_atomic_fetch_add_u64(&buckets[number].bucket.state, ONE_BRACKET);
}

/*
 * Have every process ask the kernel for the size of a main fork, until we call
 * AbreastSizeCacheResume().
 */
void
AbreastSizeCacheWithhold(RelFileLocator locator)
{
	RelFileLocatorBackend rlocator = {locator, INVALID_PROC_NUMBER};

	WithholdBucket(BucketNumber(locator, MAIN_FORKNUM, nbuckets));
	AbreastSizeCacheForget(rlocator, MAIN_FORKNUM);
}

/* The same for all files. */
void
AbreastSizeCacheWithholdAll(void)
{
	Assert(set_aside);
	if (withholding_all)
		return;
	withholding_all = true;
	pg_atomic_fetch_add_u64(&directory->state, ONE_BRACKET);
	AbreastSizeCacheForgetDatabase(InvalidOid);
}

void
AbreastSizeCacheResume(void)
{
	if (withheld != NULL)
	{
		HASH_SEQ_STATUS scan;
		uint32	   *number;

		hash_seq_init(&scan, withheld);
		while ((number = hash_seq_search(&scan)) != NULL)
			pg_atomic_fetch_sub_u64(&buckets[*number].bucket.state,
									ONE_BRACKET);
		hash_destroy(withheld);
		withheld = NULL;
	}
	if (withholding_all)
		pg_atomic_fetch_sub_u64(&directory->state, ONE_BRACKET);
	withholding_all = false;
	set_aside = false;
}

/*
 * Record the buckets in which we withhold sizes, for the transaction that we
 * are preparing.  "slot" is its number among the prepared ones.
 */
void
AbreastSizeCacheRecordPrepared(int slot, TransactionId xid)
{
	PreparedBuckets *record = &prepared[slot];

	Assert(slot >= 0 && slot < max_prepared_xacts);
	record->xid = InvalidTransactionId;
	record->count = 0;
	if (withholding_all)
		return;
	if (withheld != NULL)
	{
		HASH_SEQ_STATUS scan;
		uint32	   *number;

		if (hash_get_num_entries(withheld) > MAX_PREPARED_BUCKETS)
			return;
		hash_seq_init(&scan, withheld);
		while ((number = hash_seq_search(&scan)) != NULL)
			record->numbers[record->count++] = *number;
	}
	record->xid = xid;
}

/*
 * Drop the entries of the files that a prepared transaction has locked.  With
 * no record of them, as after a restart, drop all those of our database.
 */
void
AbreastSizeCacheForgetPrepared(int slot, TransactionId xid)
{
	PreparedBuckets *record = &prepared[slot];

	Assert(slot >= 0 && slot < max_prepared_xacts);
	if (record->xid != xid)
		AbreastSizeCacheForgetDatabase(MyDatabaseId);
	else
	{
		for (int i = 0; i < record->count; i++)
			PurgeBucket(&buckets[record->numbers[i]].bucket, MyDatabaseId);
	}

	/* Its other locks leave nothing more to do. */
	record->xid = xid;
	record->count = 0;
}

/*
 * Copy a bucket's entries to an array of SIZES_PER_BUCKET, and count them.
 */
int
AbreastSizeCacheCopyBucket(uint32 number, CachedSize *sizes)
{
	SizeBucket *bucket = &buckets[number].bucket;
	uint64		state;
	int			count;

	Assert(number < nbuckets);
	do
	{
		CHECK_FOR_INTERRUPTS();
		state = BeginRead(bucket);
		count = 0;
		for (int way = 0; way < SIZES_PER_BUCKET; way++)
		{
			if (!WayIsUsed(bucket, way))
				continue;
			sizes[count].locator = bucket->entries[way].locator;
			sizes[count].fork = bucket->forks[way];
			sizes[count++].nblocks = bucket->entries[way].nblocks;
		}
	} while (!ReadIsValid(bucket, state));
	return count;
}

/*
 * Does the present entry for size's fork, if any, differ from the files?  If
 * so, set size->nblocks and *on_disk, which is InvalidBlockNumber if there is
 * no file.  A change that is under way is never taken for a difference.
 */
bool
AbreastSizeCacheIsWrong(CachedSize *size, BlockNumber *on_disk)
{
	SizeBucket *bucket = BucketFor(size->locator, size->fork);

	for (;;)
	{
		SizeLookup	seen = LookUp(bucket, size->locator, size->fork);

		CHECK_FOR_INTERRUPTS();
		if (seen.state & LOCKED)
			continue;
		if (seen.way < 0)
			return false;

		SIZE_INJECTION_POINT("abreast-size-checking");
		size->nblocks = seen.nblocks;
		*on_disk = ForkBlocksOnDisk(size->locator, size->fork);
		if (*on_disk == InvalidBlockNumber && errno != ENOENT)
			ereport(ERROR,
					errcode_for_file_access(),
					errmsg("could not determine size of relation \"%s\": %m",
						   relpathperm(size->locator, size->fork).str));
		if (*on_disk == seen.nblocks)
			return false;
		if (ReadIsValid(bucket, seen.state))
			return true;
	}
}

static const char *
SizeCacheObstacle(void)
{
	return AbreastSizeCacheBuckets() > 0 ? NULL :
		_("this platform has no 8-byte atomic operations");
}

const AbreastDescriptor abreast_size_cache_entries_descriptor = {
	.define_settings = SizeCacheDefineSettings,
	.obstacle = SizeCacheObstacle,
	.shmem_size = SizeCacheShmemSize,
	.shmem_init = SizeCacheShmemInit,
	.counters = {&SizeCacheCounters},
};
