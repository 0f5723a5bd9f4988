/*-------------------------------------------------------------------------
 *
 * kept_stores.c
 *	  How the nodes that sort, materialize or memoize rows are kept.
 *
 * Each makes its store at the first fetch, in the workspace, and ExecEndNode()
 * frees it with its temporary files.  The node's image then says that it has
 * read nothing, so no row outlives its execution (EXECUTOR_REUSE-3).
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/executor_reuse/kept_stores.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "kept_internal.h"
#include "miscadmin.h"
#include "utils/memutils.h"

/* Whether the store allows random access is decided when the node is built. */
static void
CaptureStore(KeptExecutor *kept, PlanState *node)
{
	KeptDependOnDirection(kept);
}

static void
CaptureIncrementalSort(KeptExecutor *kept, PlanState *node)
{
	IncrementalSortState *sort = castNode(IncrementalSortState, node);

	sort->group_pivot = sort->transfer_tuple = NULL;
}

static void
ResumeIncrementalSort(PlanState *node)
{
	IncrementalSortState *sort = (IncrementalSortState *) node;
	TupleDesc	input = ExecGetResultType(outerPlanState(node));

	sort->group_pivot = MakeSingleTupleTableSlot(input, &TTSOpsMinimalTuple);
	sort->transfer_tuple = MakeSingleTupleTableSlot(input, &TTSOpsMinimalTuple);
}

static KeptVerdict
JudgeMemoize(Plan *plan)
{
	return KeptJudgeExpressions(((Memoize *) plan)->param_exprs, NULL);
}

static void
CaptureMemoize(KeptExecutor *kept, PlanState *node)
{
	MemoizeState *memoize = castNode(MemoizeState, node);
	EState	   *estate = node->state;

	for (int i = 0; i < memoize->nkeys; i++)
	{
		KeptCaptureExpression(kept, memoize->param_exprs[i]);
		KeptCaptureFunction(kept, &memoize->hashfunctions[i]);
	}
	KeptCaptureExpression(kept, memoize->cache_eq_expr);
	memoize->tableContext = NULL;

	/* so that they are cleared with the other slots */
	estate->es_tupleTable = lappend(estate->es_tupleTable,
									ExecClearTuple(memoize->tableslot));
	estate->es_tupleTable = lappend(estate->es_tupleTable,
									ExecClearTuple(memoize->probeslot));
}

static void
ResumeMemoize(PlanState *node)
{
	MemoizeState *memoize = (MemoizeState *) node;

	memoize->mem_limit = get_hash_memory_limit();
	memoize->tableContext = AllocSetContextCreate(CurrentMemoryContext,
												  "MemoizeHashTable",
												  ALLOCSET_DEFAULT_SIZES);
}

const KeptNodeKind KeptStoreNodes[] = {
	{T_Sort, sizeof(SortState), NULL, CaptureStore},
	{T_Material, sizeof(MaterialState), NULL, CaptureStore},
	{T_IncrementalSort, sizeof(IncrementalSortState), NULL,
	CaptureIncrementalSort, ResumeIncrementalSort},
	{T_Memoize, sizeof(MemoizeState), JudgeMemoize, CaptureMemoize,
	ResumeMemoize},
	{T_Invalid}
};
