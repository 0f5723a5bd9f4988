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

typedef struct UsageSlot
{
	UsageKey	key;
	int64		calls[NUM_PLAN_LEVELS];
	Reason		reason;			/* why it was last planned */
	struct UsageSlot *next;		/* in its bucket; for the owner alone */
} UsageSlot;

typedef struct UsageRow
{
	UsageKey	key;
	int64		calls[NUM_PLAN_LEVELS];
	Reason		reason;
	ProcNumber	reason_owner;	/* whose reason that is */
	int64		reason_lead;	/* its plannings, less other reasons' */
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

	for (int level = 0; level < NUM_PLAN_LEVELS; level++)
		total += row->calls[level];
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
	row->reason = REASON_NONE;
	return row;
}

/*
 * A row has the latest reason of the backend that plans the statement most.
 * That backend is found by a running vote, so a new session that plans a
 * statement a few times to learn it does not hide why the others plan it.
 */
static void
MergeReason(UsageRow *row, const UsageSlot *slot, ProcNumber owner)
{
	int64		planned = slot->calls[LEVEL_ANALYSIS] + slot->calls[LEVEL_NONE];

	if (slot->reason == REASON_NONE)
		return;
	if (owner == row->reason_owner || slot->reason == row->reason)
		row->reason_lead += planned;
	else if (planned >= row->reason_lead)
		row->reason_lead = planned - row->reason_lead;
	else
	{
		row->reason_lead -= planned;
		return;
	}
	row->reason = slot->reason;
	row->reason_owner = owner;
}

static void
MergeUsage(const void *taken, ProcNumber owner)
{
	const UsageSlot *slot = taken;
	int			set = HashUsageKey(&slot->key) % num_sets;
	UsageRow   *row;

	INJECTION_POINT("plan-cache-usage-merge", NULL);
	SpinLockAcquire(&sets[set].mutex);
	row = RowOf(set, &slot->key);
	for (int level = 0; level < NUM_PLAN_LEVELS; level++)
		row->calls[level] += slot->calls[level];
	MergeReason(row, slot, owner);
	SpinLockRelease(&sets[set].mutex);
}

/* The key's slot in our locked area, or NULL if there is no room for it. */
static UsageSlot *
MySlot(const UsageKey *key, uint64 round)
{
	UsageBucket *bucket = &buckets[HashUsageKey(key) & bucket_mask];
	UsageSlot  *slot;

	if (bucket->round != round)
	{
		bucket->round = round;
		bucket->first = NULL;
	}
	for (slot = bucket->first; slot != NULL; slot = slot->next)
	{
		if (SameUsageKey(&slot->key, key))
			return slot;
	}

	slot = AbreastTakeSlot(&pool);
	if (slot != NULL)
	{
		slot->key = *key;
		slot->reason = REASON_NONE;
		slot->next = bucket->first;
		bucket->first = slot;
	}
	return slot;
}

static void
CountUsage(int64 query_id, PlanLevel level, Reason reason)
{
	UsageKey	key = {query_id, MyDatabaseId, GetUserId()};
	uint64		round = AbreastLockMySlots(&pool);
	UsageSlot  *slot = round != 0 ? MySlot(&key, round) : NULL;

	if (slot != NULL)
	{
		slot->calls[level]++;
		if (reason != REASON_NONE)
			slot->reason = reason;
	}
	if (round != 0)
		AbreastUnlockMySlots(&pool);

	if (slot == NULL)
	{
		UsageSlot	one = {.key = key,.reason = reason};

		one.calls[level] = 1;
		MergeUsage(&one, MyProcNumber);
		AbreastMakeRoomForSlots(&pool);
	}
}

/*
 * Count one execution.  It has a reason if it is planned.  The shape may be
 * NULL.
 */
void
CountStatement(Shape *shape, int64 query_id, PlanLevel level, Reason reason)
{
	if (level != LEVEL_NONE)
	{
		AbreastCount(&PlanCacheCounters, level);
		AbreastCount(&PlanCacheCounters, PLANS_HITS);
	}
	if (reason != REASON_NONE)
		AbreastCount(&PlanCacheDeclines, reason);
	if (shape != NULL)
		shape->calls[level]++;

	if (query_id != 0 && num_sets > 0)
		CountUsage(query_id, level, reason);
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
			memcpy(usage->calls, row->calls, sizeof(row->calls));
			usage->reason = row->reason == REASON_NONE ? NULL :
				PlanCacheDeclines.counter_names[row->reason];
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
