/*-------------------------------------------------------------------------
 *
 * kept_appends.c
 *	  How the nodes that combine the rows of several plans are kept.
 *
 * Only the children that survived the pruning at the executor's start were
 * built.  kept_pruning.c has made sure that this execution has the same ones.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/executor_reuse/kept_appends.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "executor/execPartition.h"
#include "kept_internal.h"
#include "lib/binaryheap.h"

/* Compile the steps that prune while the node runs. */
static void
StartPruningAppend(PlanState *node)
{
	Append	   *plan = (Append *) node->plan;
	Bitmapset  *survivors;

	((AppendState *) node)->as_prune_state =
		ExecInitPartitionExecPruning(node, list_length(plan->appendplans),
									 plan->part_prune_index, plan->apprelids,
									 &survivors);
	Assert(bms_num_members(survivors) == ((AppendState *) node)->as_nplans);
}

static void
CaptureAppend(KeptExecutor *kept, PlanState *node)
{
	AppendState *append = castNode(AppendState, node);

	Assert(append->as_nasyncplans == 0);
	if (append->as_prune_state != NULL)
		KeptAddAction(kept, StartPruningAppend, node);
	append->as_prune_state = NULL;
}

static void
StartPruningMergeAppend(PlanState *node)
{
	MergeAppend *plan = (MergeAppend *) node->plan;
	Bitmapset  *survivors;

	((MergeAppendState *) node)->ms_prune_state =
		ExecInitPartitionExecPruning(node, list_length(plan->mergeplans),
									 plan->part_prune_index, plan->apprelids,
									 &survivors);
	Assert(bms_num_members(survivors) == ((MergeAppendState *) node)->ms_nplans);
}

static void
CaptureMergeAppend(KeptExecutor *kept, PlanState *node)
{
	MergeAppendState *merge = castNode(MergeAppendState, node);

	if (merge->ms_prune_state != NULL)
		KeptAddAction(kept, StartPruningMergeAppend, node);
	merge->ms_prune_state = NULL;
	KeptCaptureImage(kept, merge->ms_slots,
					 merge->ms_nplans * sizeof(TupleTableSlot *));
	KeptCaptureImage(kept, merge->ms_heap,
					 offsetof(binaryheap, bh_nodes) +
					 merge->ms_nplans * sizeof(bh_node_type));
}

static void
ResumeMergeAppend(PlanState *node)
{
	MergeAppendState *merge = (MergeAppendState *) node;
	MergeAppend *plan = (MergeAppend *) node->plan;
	SortSupport built = merge->ms_sortkeys;

	merge->ms_sortkeys = palloc_array(SortSupportData, merge->ms_nkeys);
	for (int i = 0; i < merge->ms_nkeys; i++)
		KeptRenewSortSupport(&merge->ms_sortkeys[i], &built[i],
							 plan->sortOperators[i]);
}

const KeptNodeKind KeptAppendNodes[] = {
	{T_Append, sizeof(AppendState), NULL, CaptureAppend},
	{T_MergeAppend, sizeof(MergeAppendState), NULL, CaptureMergeAppend,
	ResumeMergeAppend},
	{T_Invalid}
};
