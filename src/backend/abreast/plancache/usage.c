/*-------------------------------------------------------------------------
 *
 * usage.c
 *	  Counts what the plan cache does for each query id, with no shared write.
 *
 * Each backend has a table of its own in shared memory, and whoever asks adds them
 * up.  The next backend in its place goes on with it.  When a set of the table is
 * full, the row with the fewest calls gives way, and its counts are lost.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/plancache/usage.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "internal.h"
#include "miscadmin.h"
#include "storage/procnumber.h"
#include "storage/shmem.h"

#define SET_SIZE 4

typedef struct UsageRow
{
	uint32		version;		/* odd while the row passes to another
								 * statement */
	uint32		resets;			/* it is empty unless this is current */
	Oid			database;
	Oid			user;
	int64		query_id;
	int64		calls[NUM_PLAN_LEVELS];
	int64		reason;
} UsageRow;

/* The number of resets, plus one, has the first line to itself. */
static pg_atomic_uint32 *resets;
static volatile UsageRow *rows;
static int	num_sets;

static int
NumSets(void)
{
	return (abreast_plan_cache_tracked + SET_SIZE - 1) / SET_SIZE;
}

Size
UsageShmemSize(void)
{
	StaticAssertDecl(SET_SIZE * sizeof(UsageRow) % PG_CACHE_LINE_SIZE == 0, "a set must be whole cache lines");

	return add_size(PG_CACHE_LINE_SIZE, mul_size(MaxBackends, NumSets() * SET_SIZE * sizeof(UsageRow)));
}

/* New shared memory is zeroed, and rows that are never used are never touched. */
void
UsageShmemInit(void)
{
	bool		found;

	resets = ShmemInitStructAligned("Abreast Plan Cache Usage", UsageShmemSize(), PG_CACHE_LINE_SIZE, &found);
	if (!found)
		pg_atomic_init_u32(resets, 1);
	rows = (UsageRow *) ((char *) resets + PG_CACHE_LINE_SIZE);
	num_sets = NumSets();
}

static int64
TotalCalls(volatile UsageRow *row, uint32 current)
{
	int64		total = 0;

	for (int level = 0; level < NUM_PLAN_LEVELS && row->resets == current; level++)
		total += row->calls[level];
	return total;
}

static volatile UsageRow *
MyRow(int64 query_id)
{
	volatile UsageRow *set = &rows[((Size) MyProcNumber * num_sets + (uint32) query_id % num_sets) * SET_SIZE];
	volatile UsageRow *row = set;
	uint32		current = pg_atomic_read_u32(resets);
	Oid			user = GetUserId();

	for (int i = 0; i < SET_SIZE; i++)
	{
		if (set[i].query_id == query_id && set[i].user == user &&
			set[i].database == MyDatabaseId && set[i].resets == current)
			return &set[i];
	}
	for (int i = 1; i < SET_SIZE; i++)
	{
		if (TotalCalls(&set[i], current) < TotalCalls(row, current))
			row = &set[i];
	}

	row->version++;
	pg_write_barrier();
	row->resets = current;
	row->database = MyDatabaseId;
	row->user = user;
	row->query_id = query_id;
	row->reason = REASON_NONE;
	for (int level = 0; level < NUM_PLAN_LEVELS; level++)
		row->calls[level] = 0;
	pg_write_barrier();
	row->version++;
	return row;
}

/* Count one execution.  It has a reason if it is planned.  The shape may be NULL. */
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

	if (query_id != 0 && num_sets > 0 && MyProcNumber < MaxBackends)
	{
		volatile UsageRow *row = MyRow(query_id);

		row->calls[level]++;
		if (reason != REASON_NONE)
			row->reason = reason;
	}
}

/* A StatementUsage for each row of one backend's table. */
List *
PlanCacheServerUsage(int procno)
{
	List	   *result = NIL;

	for (int i = 0; i < num_sets * SET_SIZE; i++)
	{
		volatile UsageRow *row = &rows[(Size) procno * num_sets * SET_SIZE + i];
		uint32		version = row->version;
		StatementUsage *usage;
		UsageRow	copy;

		pg_read_barrier();
		copy = *row;
		pg_read_barrier();

		/* a row that is changing hands has nothing to tell yet */
		if (version % 2 != 0 || version != row->version || copy.resets != pg_atomic_read_u32(resets))
			continue;

		usage = palloc_object(StatementUsage);
		usage->database = copy.database;
		usage->user = copy.user;
		usage->query_id = copy.query_id;
		memcpy(usage->calls, copy.calls, sizeof(copy.calls));
		usage->reason = copy.reason != REASON_NONE ? PlanCacheDeclines.counter_names[copy.reason] : NULL;
		result = lappend(result, usage);
	}
	return result;
}

void
PlanCacheResetUsage(void)
{
	pg_atomic_fetch_add_u32(resets, 1);
}
