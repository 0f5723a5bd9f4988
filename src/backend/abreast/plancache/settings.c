/*-------------------------------------------------------------------------
 *
 * settings.c
 *	  The plan cache's switches and counters.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/plancache/settings.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "internal.h"

int			abreast_plan_cache_entries = DEFAULT_ENTRIES;
int			abreast_plan_cache_tracked = 512;
bool		abreast_plan_cache_check = true;

const char *const AbreastPlanLevelNames[NUM_PLAN_LEVELS] = {
	[LEVEL_BOUNDED] = "bounded",
	[LEVEL_ESTIMATES] = "same estimates",
	[LEVEL_ANALYSIS] = "analysis",
	[LEVEL_NONE] = "no",
};

AbreastCounterGroup PlanCacheCounters = {
	.counter_names = {
		[LEVEL_BOUNDED] = "bounded_hits",
		[LEVEL_ESTIMATES] = "estimate_hits",
		[LEVEL_ANALYSIS] = "analysis_hits",
		[PLANS_HITS] = "hits",
		[PLANS_PARTITION_HITS] = "partition_hits",
		[PLANS_ADMISSIONS] = "admissions",
		[PLANS_CLASSES] = "classes",
		[PLANS_EVICTIONS] = "evictions",
		[PLANS_INVALIDATIONS] = "invalidations",
		[PLANS_WIDENINGS] = "widenings",
		[PLANS_CUTS] = "cuts",
		[PLANS_TRIPS] = "trips",
		[PLANS_SHORTCUTS] = "shortcuts",
		[PLANS_OTHER_THAN_STOCK] = "other_than_stock",
	}
};

AbreastCounterGroup PlanCacheDeclines = {
	.prefix = "declined_",
	.counter_names = {
		[REASON_FIRST_SIGHT] = "first_sight",
		[REASON_LEARNING] = "learning",
		[REASON_UNSUPPORTED] = "unsupported_statement",
		[REASON_COSTLY_PLAN] = "costly_plan",
		[REASON_EXPRESSION] = "expression",
		[REASON_LITERAL] = "literal",
		[REASON_FUNCTION] = "function",
		[REASON_MESSAGE] = "message",
		[REASON_PLAN] = "plan",
		[REASON_PARTITIONS] = "partitions",
		[REASON_SETTING] = "setting",
		[REASON_EXTENSION] = "extension",
		[REASON_CACHE_LIMIT] = "cache_limit",
		[REASON_VALUES] = "values",
		[REASON_NEW_ESTIMATES] = "new_estimates",
		[REASON_LOCK] = "lock",
		[REASON_CHANGED] = "changed",
		[REASON_GENERIC_PLAN] = "generic_plan",
	}
};
