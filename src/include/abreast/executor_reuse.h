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

#include "abreast/core.h"
#include "commands/explain_state.h"
#include "executor/execdesc.h"
#include "nodes/memnodes.h"
#include "utils/plancache.h"

/* kept_executor.c */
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
extern void AbreastExecutorReuseExplain(PlannedStmt *stmt, ExplainState *es);

#endif							/* ABREAST_EXECUTOR_REUSE_H */
