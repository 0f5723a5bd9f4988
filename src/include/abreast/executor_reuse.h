/*-------------------------------------------------------------------------
 *
 * executor_reuse.h
 *	  Keeping the executor of a cached plan between executions.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * src/include/abreast/executor_reuse.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef ABREAST_EXECUTOR_REUSE_H
#define ABREAST_EXECUTOR_REUSE_H

#include "abreast/cause.h"
#include "abreast/core.h"
#include "commands/explain_state.h"
#include "executor/execdesc.h"
#include "nodes/memnodes.h"
#include "utils/plancache.h"

/* What has come of starting an executor. */
typedef enum KeptOutcome
{
	OUTCOME_KEPT,
	OUTCOME_TOO_SOON,			/* the plan has not run often enough */
	OUTCOME_UNKNOWN_PLAN,		/* it is not one that is used again */
	OUTCOME_OFF,
	OUTCOME_REFUSED,			/* only this one has a cause */
} KeptOutcome;

/* Hears of each executor that has been started for a plan with a query id. */
typedef void (*KeptObserver) (QueryDesc *queryDesc, KeptOutcome outcome,
							  Cause refusal);

/*
 * Room in a plan's record for direct_lookups/, which runs some plans with no
 * executor.  It starts as zeros, and is freed with the plan.
 */
typedef struct PlanNote
{
	struct Lookup *lookup;
	bool		is_no_lookup;
	Size		bytes;			/* of its last Lookup */
	uint64		last_wanted;	/* a value of AbreastCacheClock */
	int64		runs;			/* these count as a kept executor's */
} PlanNote;

/* kept_executor.c */
extern PlanNote *AbreastKeptExecutorNote(CachedPlan *cached);
extern PGDLLIMPORT KeptObserver AbreastKeptExecutorObserver;
extern void AbreastKeptExecutorCountLookup(PlanNote *note);
extern int64 AbreastKeptExecutorRuns(CachedPlan *cached, Cause *last_refusal);
extern const char *AbreastKeptExecutorReason(Cause cause);
extern Cause AbreastKeptExecutorNotCached(const char *words);
extern void AbreastKeptExecutorNotePlan(CachedPlanSource *source,
										CachedPlan *cached);
extern void AbreastKeptExecutorNoteReusedPlan(CachedPlan *cached);
extern bool AbreastKeptExecutorStart(QueryDesc *queryDesc, int eflags);
extern bool AbreastKeptExecutorEnd(QueryDesc *queryDesc);

/* kept_build.c */
extern PGDLLIMPORT Size AbreastExecutorMaxBlock;

/* The sizes for a new executor's context: stock's, unless it is to be kept. */
#define ABREAST_EXECUTOR_SIZES \
	ALLOCSET_DEFAULT_MINSIZE, \
	Min(ALLOCSET_DEFAULT_INITSIZE, AbreastExecutorMaxBlock), \
	AbreastExecutorMaxBlock

/* kept_workspace.c */
extern PGDLLIMPORT const char AbreastKeptWorkspaceName[];

/*
 * Allocate a large piece of an index scan's state, which lasts until the scan
 * ends.  For a kept executor that needs no call of malloc().
 */
static inline void *
KeptScanAlloc(Size size)
{
	if (CurrentMemoryContext->name == AbreastKeptWorkspaceName)
		return MemoryContextAlloc(CurrentMemoryContext->parent, size);
	return palloc(size);
}

/* kept_explain.c */
extern void AbreastExecutorReuseForesee(ExplainState *es, PlannedStmt *reused,
										const char *why_none);
extern void AbreastExecutorReuseExplain(PlannedStmt *stmt, ExplainState *es);

#endif							/* ABREAST_EXECUTOR_REUSE_H */
