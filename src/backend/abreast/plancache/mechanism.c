/*-------------------------------------------------------------------------
 *
 * mechanism.c
 *	  Makes the plan cache known to the registry, and empties it on request.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/plancache/mechanism.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "abreast/session_start.h"
#include "serve.h"
#include "utils/guc.h"

/*
 * Empty the cache, for DISCARD PLANS.  Invalidation reaches prepared
 * statements too.
 */
void
AbreastPlanCacheDiscard(void)
{
	InvalidateEverything();
	LimitEntries(0);
}

static void
AssignEntries(int limit, void *extra)
{
	if (limit == 0)
		AbreastPlanCacheDiscard();
	else
		LimitEntries(limit);
}

static void
PlanCacheDefineSettings(void)
{
	AbreastOnNextSession(StartNextSessionsReport);
	DefineCustomIntVariable("abreast.plan_cache_entries",
							"Sets the number of statements that a session remembers.",
							"0 turns the plan cache off.",
							&abreast_plan_cache_entries,
							DEFAULT_ENTRIES, 0, MAX_ENTRIES,
							PGC_USERSET, 0,
							NULL, AssignEntries, NULL);
	DefineCustomIntVariable("abreast.plan_cache_tracked",
							"Sets the number of query ids for which "
							"each session counts the plan cache's work.",
							NULL,
							&abreast_plan_cache_tracked,
							512, 0, 65536,
							PGC_POSTMASTER, 0,
							NULL, NULL, NULL);
	DefineCustomBoolVariable("abreast.plan_cache_check",
							 "Compares each hit of the plan cache with a fresh analysis and plan.",
							 "This has an effect only in builds with assertions.",
							 &abreast_plan_cache_check,
							 true,
							 PGC_USERSET, GUC_NOT_IN_SAMPLE,
							 NULL, NULL, NULL);
}

static void
PlanCacheShmemInit(void)
{
	UsageShmemInit();
	if (abreast_plan_cache_tracked > 0)
		ObserveExecutors();
}

static const char *
PlanCacheObstacle(void)
{
	if (AbreastCacheObstacle() != NULL)
		return AbreastCacheObstacle();
	if (AnalysisIsHooked() && PlanningIsHooked())
		return _("a library hooks both analysis and planning");
	if (AnalysisIsHooked())
		return _("a library hooks analysis so only prepared statements are served");
	if (PlanningIsHooked())
		return _("a library hooks planning so only analysis is remembered");
	return NULL;
}

const AbreastDescriptor abreast_plan_cache_entries_descriptor = {
	.define_settings = PlanCacheDefineSettings,
	.obstacle = PlanCacheObstacle,
	.shmem_size = UsageShmemSize,
	.shmem_init = PlanCacheShmemInit,
	.counters = {&PlanCacheCounters, &PlanCacheDeclines},
};
