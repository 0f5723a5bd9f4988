/*-------------------------------------------------------------------------
 *
 * kept_ctes.c
 *	  How the nodes that read a CTE, or compute a recursive one, are kept.
 *
 * A CTE's own plan is kept like any subplan.  Its rows are in a tuplestore that
 * all its scans share, and that belongs to one execution with their places in
 * it (EXECUTOR_REUSE-3).  The parameter that leads from one node to another
 * stays as it was built, since the nodes do not move.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/executor_reuse/kept_ctes.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "abreast/executor_reuse_exports.h"
#include "kept_internal.h"
#include "utils/memutils.h"
#include "utils/tuplestore.h"

static void
CaptureCteScan(KeptExecutor *kept, PlanState *node)
{
	KeptDependOnDirection(kept);
}

static void
ResumeCteScan(PlanState *node)
{
	CteScanState *scan = (CteScanState *) node;
	CteScanState *leader = scan->leader;

	if (leader->cte_table == NULL)
	{
		leader->cte_table = tuplestore_begin_heap(true, false, work_mem);
		tuplestore_set_eflags(leader->cte_table, leader->eflags);
	}

	/* The store is empty, so a new pointer is at its start. */
	if (scan != leader)
		scan->readptr = tuplestore_alloc_read_pointer(leader->cte_table,
													  scan->eflags);
}

static void
CaptureRecursiveUnion(KeptExecutor *kept, PlanState *node)
{
	RecursiveUnionState *state = castNode(RecursiveUnionState, node);

	state->working_table = state->intermediate_table = NULL;
	state->tempContext = state->tableContext = NULL;
	if (state->hashtable == NULL)
		return;

	/* Each execution's table calls these. */
	for (int i = 0; i < state->hashtable->numCols; i++)
		KeptCaptureFunction(kept, &state->hashfunctions[i]);

	/* The build's own has room for as many rows as the planner expected. */
	tuplehash_destroy(state->hashtable->hashtab);
	FreeExprContext(state->hashtable->exprcontext, true);
	state->hashtable = NULL;
}

/* UNION, unlike UNION ALL, remembers every row that it has returned. */
static void
MakeTableOfSeenRows(PlanState *node)
{
	RecursiveUnionState *state = (RecursiveUnionState *) node;

	state->tempContext =
		AllocSetContextCreate(CurrentMemoryContext, "RecursiveUnion",
							  ALLOCSET_DEFAULT_SIZES);
	state->tableContext =
		AllocSetContextCreate(CurrentMemoryContext, "RecursiveUnion hash table",
							  ALLOCSET_DEFAULT_SIZES);
	AbreastBuildRecursiveUnionTable(state);
}

static void
ResumeRecursiveUnion(PlanState *node)
{
	RecursiveUnionState *state = (RecursiveUnionState *) node;

	state->working_table = tuplestore_begin_heap(false, false, work_mem);
	state->intermediate_table = tuplestore_begin_heap(false, false, work_mem);
	if (((RecursiveUnion *) node->plan)->numCols > 0)
		KeptCompileAgain(MakeTableOfSeenRows, node);
}

/* Its first fetch gives the slot a row type, and compiles the projection. */
static void
CaptureWorkTableScan(KeptExecutor *kept, PlanState *node)
{
	KeptCaptureImage(kept, ((ScanState *) node)->ss_ScanTupleSlot,
					 sizeof(MinimalTupleTableSlot));
	KeptAllowNewSubplans(kept, node);
}

const KeptNodeKind KeptCteNodes[] = {
	{T_CteScan, sizeof(CteScanState), NULL, CaptureCteScan, ResumeCteScan},
	{T_RecursiveUnion, sizeof(RecursiveUnionState), NULL, CaptureRecursiveUnion,
	ResumeRecursiveUnion},
	{T_WorkTableScan, sizeof(WorkTableScanState), NULL, CaptureWorkTableScan},
	{T_Invalid}
};
