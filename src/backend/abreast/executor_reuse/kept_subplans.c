/*-------------------------------------------------------------------------
 *
 * kept_subplans.c
 *	  How the references to subplans are kept.
 *
 * A subplan's own nodes are kept like any others.  What it has computed is in
 * its SubPlanState and in the array of parameters, and both have images.  So
 * each initplan runs again, and each hash table is made again
 * (EXECUTOR_REUSE-3).
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/executor_reuse/kept_subplans.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "kept_internal.h"
#include "utils/memutils.h"

static void
CaptureHashing(KeptExecutor *kept, SubPlanState *subplan)
{
	KeptCaptureExpression(kept, &subplan->projLeft->pi_state);
	KeptCaptureImage(kept, &subplan->projLeft->pi_exprContext,
					 sizeof(ExprContext *));
	KeptCaptureExpression(kept, &subplan->projRight->pi_state);
	KeptCaptureExpression(kept, subplan->lhs_hash_expr);
	KeptCaptureExpression(kept, subplan->cur_eq_comp);
	for (int i = 0; i < subplan->numCols; i++)
	{
		KeptCaptureFunction(kept, &subplan->tab_hash_funcs[i]);
		KeptCaptureFunction(kept, &subplan->cur_eq_funcs[i]);
	}
	MemoryContextDelete(subplan->hashtablecxt);
	MemoryContextDelete(subplan->hashtempcxt);
	subplan->hashtablecxt = subplan->hashtempcxt = NULL;
}

static void
ResumeHashing(PlanState *node)
{
	foreach_node(SubPlanState, subplan, node->subPlan)
	{
		if (!subplan->subplan->useHashTable)
			continue;
		subplan->hashtablecxt =
			AllocSetContextCreate(CurrentMemoryContext,
								  "Subplan HashTable Context",
								  ALLOCSET_DEFAULT_SIZES);
		subplan->hashtempcxt =
			AllocSetContextCreate(CurrentMemoryContext,
								  "Subplan HashTable Temp Context",
								  ALLOCSET_SMALL_SIZES);
	}
}

static void
CopySubplanList(PlanState *node)
{
	node->subPlan = list_copy(node->subPlan);
}

/*
 * An execution may compile more of the node's expressions, and so add to its
 * list of subplans.  Let it do that in the workspace.
 */
void
KeptAllowNewSubplans(KeptExecutor *kept, PlanState *node)
{
	if (node->subPlan != NIL)
		KeptAddAction(kept, CopySubplanList, node);
}

/* Capture the node's initplans, and the subplans that its expressions call. */
void
KeptCaptureSubplans(KeptExecutor *kept, PlanState *node)
{
	bool		any_hashed = false;

	foreach_node(SubPlanState, subplan, node->initPlan)
		KeptCaptureImage(kept, subplan, sizeof(SubPlanState));
	foreach_node(SubPlanState, subplan, node->subPlan)
	{
		KeptCaptureExpression(kept, subplan->testexpr);
		if (subplan->subplan->useHashTable)
		{
			CaptureHashing(kept, subplan);
			any_hashed = true;
		}
		KeptCaptureImage(kept, subplan, sizeof(SubPlanState));
	}
	if (any_hashed)
		KeptAddAction(kept, ResumeHashing, node);
}
