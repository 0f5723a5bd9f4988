/*-------------------------------------------------------------------------
 *
 * usage.c
 *	  Counts what the plan cache does for each role, database and query id.
 *
 * The counts are in one table for the whole server.  A busy backend adds up
 * its own in slots from a pool (core/slot_pool.c), and so makes no shared
 * write.  Whoever reads the table drains the slots first.
 *
 * A slot holds its key, and not the address of a row.  So a row can give way
 * to another at any time, and the table needs no lock but one for each set.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/plancache/usage.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "abreast/slot_pool.h"
#include "common/hashfn.h"
#include "datatype/timestamp.h"
#include "internal.h"
#include "miscadmin.h"
#include "port/pg_bitutils.h"
#include "storage/shmem.h"
#include "storage/spin.h"
#include "utils/injection_point.h"
#include "utils/memutils.h"

/*
 * The table has 64 rows for each statement that one backend can count.  With
 * sets of 16, hardly a set is full before a third of the table is.
 */
#define SET_SIZE			16
#define SETS_PER_TRACKED	4

typedef struct UsageKey
{
	int64		query_id;
	Oid			database;
	Oid			user;
} UsageKey;

#define NUM_TALLIES			TALLY_NOTHING

/*
 * A slot is merged when a count passes this.  CountKept() tests only one of
 * the two that it adds to, so there is room for as much again.
 */
#define MAX_SLOT_COUNT		(PG_INT32_MAX / 2)

typedef struct UsageSlot
{
	UsageKey	key;
	uint32		counts[NUM_TALLIES];
	Cause		planned;		/* why it was last planned */
	Cause		refused;		/* and last refused a kept executor */
	struct UsageSlot *next;		/* in its bucket; for the owner alone */
} UsageSlot;

/* The cause that a row shows, of those that backends have given. */
typedef struct Vote
{
	Cause		cause;
	ProcNumber	owner;			/* whose cause that is */
	int32		lead;			/* its executions, less other reasons' */
} Vote;

typedef struct UsageRow
{
	UsageKey	key;
	int64		counts[NUM_TALLIES];
	Vote		planned;
	Vote		refused;
} UsageRow;

/* These stand apart from the rows, so that an empty set is never touched. */
typedef struct UsageSet
{
	slock_t		mutex;			/* guards the rest, and the set's rows */
	uint8		used;			/* so many rows, from the first */
} UsageSet;

/* A backend's private index of its slots. */
typedef struct UsageBucket
{
	uint64		round;			/* it is empty unless this is the area's */
	UsageSlot  *first;
} UsageBucket;

static void MergeUsage(const void *taken, ProcNumber owner);

/*
 * PostgreSQL has no such table, so we must seldom write it.  Only those who
 * read it drain, and so a session that is seldom used may keep its slots.  A
 * full area keeps them too for a long while, or else a cycle of statements
 * that is somewhat too long would have each slot merged after one count.
 */
static SlotPool pool = {
	.name = "Abreast Plan Cache Slots",
	.slot_size = sizeof(UsageSlot),
	.idle_usecs = USECS_PER_MINUTE,
	.misses_per_slot = 8,
	.merge = MergeUsage,
};

static UsageRow *rows;
static UsageSet *sets;
static int	num_sets;

static UsageBucket *buckets;
static uint32 bucket_mask;

static Size
TableSize(void)
{
	Size		count = (Size) abreast_plan_cache_tracked * SETS_PER_TRACKED;
	Size		each = SET_SIZE * sizeof(UsageRow) + sizeof(UsageSet);

	return CACHELINEALIGN(count * each);
}

Size
UsageShmemSize(void)
{
	if (abreast_plan_cache_tracked == 0)
		return 0;
	pool.slots_per_backend = abreast_plan_cache_tracked;
	return add_size(TableSize(),
					CACHELINEALIGN(AbreastSlotPoolShmemSize(&pool)));
}

void
UsageShmemInit(void)
{
	bool		found;

	if (abreast_plan_cache_tracked == 0)
		return;
	pool.slots_per_backend = abreast_plan_cache_tracked;
	AbreastSlotPoolShmemInit(&pool);

	num_sets = abreast_plan_cache_tracked * SETS_PER_TRACKED;
	rows = ShmemInitStruct("Abreast Plan Cache Usage", TableSize(), &found);
	sets = (UsageSet *) &rows[num_sets * SET_SIZE];
	for (int i = 0; i < num_sets && !found; i++)
		SpinLockInit(&sets[i].mutex);

	/* each backend inherits these, so that counting cannot fail */
	bucket_mask = pg_nextpower2_32(abreast_plan_cache_tracked) - 1;
	if (buckets == NULL)
		buckets = MemoryContextAllocZero(TopMemoryContext,
										 (bucket_mask + 1) * sizeof(UsageBucket));
}

/* All of the key counts, or many roles with one statement would fill a set. */
static inline uint32
HashUsageKey(const UsageKey *key)
{
	return (uint32) murmurhash64(key->query_id ^
								 ((uint64) key->database << 32 | key->user));
}

static inline bool
SameUsageKey(const UsageKey *a, const UsageKey *b)
{
	return a->query_id == b->query_id && a->user == b->user &&
		a->database == b->database;
}

static inline int64
TotalCalls(const UsageRow *row)
{
	int64		total = 0;

	for (int tally = 0; tally < TALLY_KEPT; tally++)
		total += row->counts[tally];
	return total;
}

/*
 * Find or make a key's row in a locked set.  If the set is full, the row with
 * the fewest calls gives way, and its counts are lost.
 */
static UsageRow *
RowOf(int set, const UsageKey *key)
{
	UsageRow   *first = &rows[set * SET_SIZE];
	UsageRow   *row = first;

	for (int i = 0; i < sets[set].used; i++)
	{
		if (SameUsageKey(&first[i].key, key))
			return &first[i];
	}
	if (sets[set].used < SET_SIZE)
		row = &first[sets[set].used++];
	else
	{
		for (int i = 1; i < SET_SIZE; i++)
		{
			if (TotalCalls(&first[i]) < TotalCalls(row))
				row = &first[i];
		}
	}
	memset(row, 0, sizeof(UsageRow));
	row->key = *key;
	row->planned.cause = row->refused.cause = NO_CAUSE;
	return row;
}

/*
 * A row has the latest cause of the backend that has a cause most often.  That
 * backend is found by a running vote, so a new session that plans a statement
 * a few times to learn it does not hide why the others plan it.
 */
static void
CastVote(Vote *vote, Cause cause, ProcNumber owner, int64 executions)
{
	int64		lead = vote->lead - executions;

	if (cause.reason == NO_REASON)
		return;
	if (owner == vote->owner || cause.reason == vote->cause.reason)
		lead = vote->lead + executions;
	else if (lead <= 0)
		lead = -lead;
	else
	{
		vote->lead = lead;
		return;
	}
	vote->lead = Min(lead, PG_INT32_MAX);
	vote->owner = owner;
	UpdateCause(&vote->cause, cause);
}

static void
MergeUsage(const void *taken, ProcNumber owner)
{
	const UsageSlot *slot = taken;
	int			set = HashUsageKey(&slot->key) % num_sets;
	int64		planned = (int64) slot->counts[LEVEL_ANALYSIS] +
		slot->counts[LEVEL_NONE];
	int64		not_kept = (int64) slot->counts[LEVEL_BOUNDED] +
		slot->counts[LEVEL_ESTIMATES] + slot->counts[TALLY_GENERIC] -
		slot->counts[TALLY_KEPT];
	UsageRow   *row;

	INJECTION_POINT("plan-cache-usage-merge", NULL);
	SpinLockAcquire(&sets[set].mutex);
	row = RowOf(set, &slot->key);
	for (int tally = 0; tally < NUM_TALLIES; tally++)
		row->counts[tally] += slot->counts[tally];
	CastVote(&row->planned, slot->planned, owner, planned);
	CastVote(&row->refused, slot->refused, owner, Max(not_kept, 1));
	SpinLockRelease(&sets[set].mutex);
}

/* A query id is a hash already, and all our slots have one database. */
static inline UsageBucket *
BucketOf(int64 query_id, Oid user)
{
	return &buckets[((uint32) query_id + user) & bucket_mask];
}

/* A slot in a bucket of the current round, or NULL. */
static inline UsageSlot *
FindSlot(const UsageBucket *bucket, int64 query_id, Oid user)
{
	UsageSlot  *slot = bucket->first;

	while (slot != NULL &&
		   unlikely(slot->key.query_id != query_id || slot->key.user != user))
		slot = slot->next;
	return slot;
}

static inline void
AddToSlot(UsageSlot *slot, int tally, bool kept)
{
	if (tally != TALLY_NOTHING)
		slot->counts[tally]++;
	slot->counts[TALLY_KEPT] += kept;
}

/* The key's slot in our locked area, or NULL if there is no room for it. */
static UsageSlot *
MySlot(const UsageKey *key, uint64 round)
{
	UsageBucket *bucket = BucketOf(key->query_id, key->user);
	UsageSlot  *slot;

	if (bucket->round != round)
	{
		bucket->round = round;
		bucket->first = NULL;
	}
	if ((slot = FindSlot(bucket, key->query_id, key->user)) == NULL &&
		(slot = AbreastTakeSlot(&pool)) != NULL)
	{
		slot->key = *key;
		slot->planned = slot->refused = NO_CAUSE;
		slot->next = bucket->first;
		bucket->first = slot;
	}
	return slot;
}

/*
 * Add one to a tally of a query id, and one to its kept executors if "kept".
 * Either cause may be NO_CAUSE.  This cannot fail.
 */
void
CountUsage(int64 query_id, int tally, bool kept, Cause planned, Cause refused)
{
	UsageKey	key = {query_id, MyDatabaseId, GetUserId()};
	uint64		round = AbreastLockMySlots(&pool);
	UsageSlot  *slot = round != 0 ? MySlot(&key, round) : NULL;

	Assert(query_id != 0 && num_sets > 0);

	if (slot != NULL)
	{
		if (slot->counts[TALLY_KEPT] > MAX_SLOT_COUNT ||
			(tally != TALLY_NOTHING && slot->counts[tally] > MAX_SLOT_COUNT))
		{
			MergeUsage(slot, MyProcNumber);
			memset(slot->counts, 0, sizeof(slot->counts));
		}
		AddToSlot(slot, tally, kept);
		if (planned.reason != NO_REASON)
			UpdateCause(&slot->planned, planned);
		if (refused.reason != NO_REASON)
			UpdateCause(&slot->refused, refused);
	}
	if (round != 0)
		AbreastUnlockMySlots(&pool);

	if (slot == NULL)
	{
		UsageSlot	one = {.key = key,.planned = planned,.refused = refused};

		AddToSlot(&one, tally, kept);
		MergeUsage(&one, MyProcNumber);
		AbreastMakeRoomForSlots(&pool);
	}
}

/*
 * Hold our slots, and return a query id's if it has room in that tally.
 * Otherwise nothing is held.
 */
static pg_attribute_always_inline UsageSlot *
HoldSlot(int64 query_id, int tally)
{
	Oid			user = GetUserId();
	UsageBucket *bucket = BucketOf(query_id, user);
	UsageSlot  *slot;

	if (unlikely(!HoldMySlots(&pool, bucket->round)))
		return NULL;
	slot = FindSlot(bucket, query_id, user);
	if (likely(slot != NULL && slot->counts[tally] <= MAX_SLOT_COUNT))
		return slot;
	ReleaseMySlots(&pool);
	return NULL;
}

/* These two are short cuts, for the counts of the cheapest statements. */
void
CountClassHit(int64 query_id, PlanLevel level)
{
	UsageSlot  *slot = HoldSlot(query_id, level);

	if (unlikely(slot == NULL))
		CountUsage(query_id, level, false, NO_CAUSE, NO_CAUSE);
	else
	{
		slot->counts[level]++;
		ReleaseMySlots(&pool);
	}
}

void
CountKept(int64 query_id, bool is_generic)
{
	UsageSlot  *slot = HoldSlot(query_id, TALLY_KEPT);

	if (unlikely(slot == NULL))
		CountUsage(query_id, is_generic ? TALLY_GENERIC : TALLY_NOTHING, true,
				   NO_CAUSE, NO_CAUSE);
	else
	{
		slot->counts[TALLY_GENERIC] += is_generic;
		slot->counts[TALLY_KEPT]++;
		ReleaseMySlots(&pool);
	}
}

/* A StatementUsage for each role, database and query id. */
List *
AbreastPlanCacheServerUsage(void)
{
	List	   *result = NIL;

	if (num_sets > 0)
		AbreastDrainSlotPool(&pool);
	for (int set = 0; set < num_sets; set++)
	{
		UsageRow	copies[SET_SIZE];
		int			count;

		/* what arrives after the drain need not be shown */
		if (sets[set].used == 0)
			continue;
		SpinLockAcquire(&sets[set].mutex);
		count = sets[set].used;
		memcpy(copies, &rows[set * SET_SIZE], count * sizeof(UsageRow));
		SpinLockRelease(&sets[set].mutex);

		for (UsageRow *row = copies; row < copies + count; row++)
		{
			StatementUsage *usage = palloc_object(StatementUsage);

			usage->database = row->key.database;
			usage->user = row->key.user;
			usage->query_id = row->key.query_id;
			memcpy(usage->calls, row->counts, sizeof(usage->calls));
			usage->generic = row->counts[TALLY_GENERIC];
			usage->kept = row->counts[TALLY_KEPT];
			usage->planned = row->planned.cause;
			usage->refused = row->refused.cause;
			result = lappend(result, usage);
		}
		CHECK_FOR_INTERRUPTS();
	}
	return result;
}

/* The slots are drained first, so that no earlier count shows afterwards. */
void
AbreastPlanCacheResetUsage(void)
{
	if (num_sets > 0)
		AbreastDrainSlotPool(&pool);
	for (int set = 0; set < num_sets; set++)
	{
		if (sets[set].used == 0)
			continue;
		SpinLockAcquire(&sets[set].mutex);
		sets[set].used = 0;
		SpinLockRelease(&sets[set].mutex);
	}
}
