/*-------------------------------------------------------------------------
 *
 * stored_names.c
 *	  The names that versions 1.0 and 1.1 of the extension's SQL rely on.
 *
 * A database keeps those versions' views until the extension is updated, which
 * a standby cannot do by itself.  They select counters and reasons by name,
 * and would silently show something else if the names changed under them.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  contrib/abreast/stored_names.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "stored_names.h"

typedef struct StoredName
{
	const char *mechanism;
	const char *counters;		/* the name of its plain counters */
	const char *declines;		/* and of those that start with "declined_" */
} StoredName;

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

/* The present name, and the earlier one. */
static const char *const reasons_before_1_2[][2] = {
	{"cache_limit", "limit"},
	{"costly_plan", "no_unique_key"},
	{"learning", "paused"},
	{"new_estimates", "range"},
	{"partitions", "no_partition"},
	{"unsupported_statement", "shape"},
	{"unsupported_write", "not_a_read"},
};

const char *
GroupBefore1_2(AbreastCounterGroup *group)
{
	for (int i = 0; i < lengthof(names_before_1_2); i++)
	{
		const StoredName *name = &names_before_1_2[i];

		if (strcmp(name->mechanism, group->mechanism) != 0)
			continue;
		return group->prefix && name->declines ? name->declines :
			name->counters;
	}
	return group->mechanism;
}

const char *
ReasonBefore1_2(const char *reason)
{
	for (int i = 0; i < lengthof(reasons_before_1_2); i++)
	{
		if (strcmp(reasons_before_1_2[i][0], reason) == 0)
			return reasons_before_1_2[i][1];
	}
	return reason;
}
