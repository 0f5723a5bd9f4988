/*-------------------------------------------------------------------------
 *
 * counters.c
 *	  The rows of the view abreast_counters.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  contrib/abreast/counters.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "abreast/core.h"
#include "fmgr.h"
#include "funcapi.h"
#include "utils/builtins.h"

PG_FUNCTION_INFO_V1(abreast_get_counters);
PG_FUNCTION_INFO_V1(abreast_get_counters_1_2);

typedef struct StoredName
{
	const char *mechanism;
	const char *counters;		/* the name of its plain counters */
	const char *declines;		/* and of those that start with "declined_" */
} StoredName;

/*
 * A database keeps the views of versions 1.0 and 1.1 until the extension is
 * updated, which a standby cannot do by itself.  Those views select counters
 * by these names, and would silently show nulls without them.
 */
static const StoredName names_before_1_2[] = {
	{"btree_cache_size", "btree_cache"},
	{"btree_fast_compare", "btree_compare"},
	{"collapse_huge_pages", "huge_pages"},
	{"executor_reuse", "executor_reuse", "executor_declines"},
	{"extend_in_chunks", "heap_chunks"},
	{"fast_path_lock_slots", "lock_slots"},
	{"lockfree_lookup", "buffer_lookup"},
	{"lockfree_snapshots", "snapshots"},
	{"lockfree_standby_snapshots", "standby_snapshots"},
	{"lockfree_xid_lookups", "xid_lookups"},
	{"malloc_policy", "malloc"},
	{"plan_cache_entries", "plan_cache", "plan_cache_declines"},
	{"separate_cache_lines", "alignment"},
	{"size_cache_entries", "size_cache"},
	{"statement_cache_size", "statement_cache"},
	{"sweep_partitions", "sweep"},
};

static const char *
NameBefore1_2(AbreastCounterGroup *group)
{
	for (int i = 0; i < lengthof(names_before_1_2); i++)
	{
		const StoredName *name = &names_before_1_2[i];

		if (strcmp(name->mechanism, group->mechanism) != 0)
			continue;
		return group->prefix && name->declines ? name->declines : name->counters;
	}
	return group->mechanism;
}

static Datum
PutCounters(FunctionCallInfo fcinfo, bool before_1_2)
{
	ReturnSetInfo *rsinfo = (ReturnSetInfo *) fcinfo->resultinfo;
	AbreastCounterGroup *group;

	InitMaterializedSRF(fcinfo, 0);
	for (int i = 0; (group = AbreastGetCounterGroup(i)) != NULL; i++)
	{
		for (int counter = 0; counter < group->count; counter++)
		{
			bool		nulls[4] = {0};
			Datum		values[4];

			if (before_1_2)
			{
				values[0] = CStringGetTextDatum(NameBefore1_2(group));
				values[1] = CStringGetTextDatum(group->counter_names[counter]);
			}
			else
			{
				values[0] = CStringGetTextDatum(group->mechanism);
				values[1] = CStringGetTextDatum(AbreastCounterName(group, counter));
			}
			values[2] = Int64GetDatum(AbreastServerCount(group, counter));
			values[3] = Int64GetDatum(AbreastSessionCount(group, counter));
			tuplestore_putvalues(rsinfo->setResult, rsinfo->setDesc, values, nulls);
		}
	}
	return (Datum) 0;
}

Datum
abreast_get_counters_1_2(PG_FUNCTION_ARGS)
{
	return PutCounters(fcinfo, false);
}

/* Versions 1.0 and 1.1 store this name in pg_proc. */
Datum
abreast_get_counters(PG_FUNCTION_ARGS)
{
	return PutCounters(fcinfo, true);
}
