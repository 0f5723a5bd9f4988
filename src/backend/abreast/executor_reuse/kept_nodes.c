/*-------------------------------------------------------------------------
 *
 * kept_nodes.c
 *	  Judges and captures a tree of plan nodes, by the table of their kinds.
 *
 * A node that has no row in the table is declined.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/executor_reuse/kept_nodes.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "abreast/stack_use.h"
#include "kept_internal.h"

static const KeptNodeKind *const families[] = {
	KeptScanNodes, KeptJoinNodes, KeptFilterNodes, KeptStoreNodes,
	KeptGroupNodes, KeptWindowNodes, KeptAppendNodes, KeptCteNodes,
	KeptFunctionNodes, KeptWriteNodes
};

static const KeptNodeKind *
KindOf(Plan *plan)
{
	for (int i = 0; i < lengthof(families); i++)
	{
		for (const KeptNodeKind *kind = families[i];
			 kind->plan_tag != T_Invalid; kind++)
		{
			if (kind->plan_tag == nodeTag(plan))
				return kind;
		}
	}
	return NULL;
}

static KeptVerdict JudgeNode(Plan *plan);

static KeptVerdict
JudgeNodes(List *plans)
{
	foreach_ptr(Plan, plan, plans)
	{
		KeptVerdict verdict = JudgeNode(plan);

		if (verdict != KEPT_ELIGIBLE)
			return verdict;
	}
	return KEPT_ELIGIBLE;
}

static KeptVerdict
JudgeChildren(Plan *plan)
{
	KeptVerdict verdict;

	switch (nodeTag(plan))
	{
		case T_Append:
			return JudgeNodes(((Append *) plan)->appendplans);
		case T_MergeAppend:
			return JudgeNodes(((MergeAppend *) plan)->mergeplans);
		case T_BitmapAnd:
			return JudgeNodes(((BitmapAnd *) plan)->bitmapplans);
		case T_BitmapOr:
			return JudgeNodes(((BitmapOr *) plan)->bitmapplans);
		case T_SubqueryScan:
			return JudgeNode(((SubqueryScan *) plan)->subplan);
		default:
			verdict = JudgeNode(outerPlan(plan));
			return verdict == KEPT_ELIGIBLE ? JudgeNode(innerPlan(plan)) :
				verdict;
	}
}

static KeptVerdict
JudgeNode(Plan *plan)
{
	const KeptNodeKind *kind;
	KeptVerdict own;
	KeptVerdict below;

	if (plan == NULL)
		return KEPT_ELIGIBLE;
	if (TreeIsTooDeep())
		return Because(KEPT_PLAN_NODE, "depth");

	kind = KindOf(plan);
	if (kind == NULL || plan->parallel_aware)
		return BecauseOfNode(KEPT_PLAN_NODE, plan);
	own = kind->judge != NULL ? kind->judge(plan) : KEPT_ELIGIBLE;
	if (own == KEPT_PLAN_NODE)
		return own;

	below = JudgeChildren(plan);
	if (below != KEPT_ELIGIBLE)
		return below;
	return own == KEPT_ELIGIBLE ?
		KeptJudgeExpressions(plan->targetlist, plan->qual) : own;
}

/* Return KEPT_ELIGIBLE, or the reason why the plan cannot keep an executor. */
KeptVerdict
KeptJudgePlan(PlannedStmt *stmt)
{
	KeptVerdict verdict;

	if ((verdict = KeptJudgeWrites(stmt)) != KEPT_ELIGIBLE)
		return verdict;
	if (stmt->jitFlags != 0)
		return Because(KEPT_JIT, "jit_above_cost");
	verdict = JudgeNode(stmt->planTree);
	if (verdict == KEPT_ELIGIBLE)
		verdict = JudgeNodes(stmt->subplans);
	return verdict == KEPT_ELIGIBLE ? KeptJudgePruning(stmt) : verdict;
}

static void CaptureNode(KeptExecutor *kept, PlanState *node);

static void
CaptureArray(KeptExecutor *kept, PlanState **nodes, int count)
{
	for (int i = 0; i < count; i++)
		CaptureNode(kept, nodes[i]);
}

static void
CaptureChildren(KeptExecutor *kept, PlanState *node)
{
	switch (nodeTag(node))
	{
		case T_AppendState:
			CaptureArray(kept, ((AppendState *) node)->appendplans,
						 ((AppendState *) node)->as_nplans);
			break;
		case T_MergeAppendState:
			CaptureArray(kept, ((MergeAppendState *) node)->mergeplans,
						 ((MergeAppendState *) node)->ms_nplans);
			break;
		case T_BitmapAndState:
			CaptureArray(kept, ((BitmapAndState *) node)->bitmapplans,
						 ((BitmapAndState *) node)->nplans);
			break;
		case T_BitmapOrState:
			CaptureArray(kept, ((BitmapOrState *) node)->bitmapplans,
						 ((BitmapOrState *) node)->nplans);
			break;
		case T_SubqueryScanState:
			CaptureNode(kept, ((SubqueryScanState *) node)->subplan);
			break;
		default:
			CaptureNode(kept, outerPlanState(node));
			CaptureNode(kept, innerPlanState(node));
			break;
	}
}

static void
CaptureNode(KeptExecutor *kept, PlanState *node)
{
	const KeptNodeKind *kind;

	if (node == NULL)
		return;
	check_stack_depth();

	kind = KindOf(node->plan);
	if (kind == NULL)
		elog(ERROR, "cannot keep node type %d", (int) nodeTag(node->plan));
	Assert(node->state == kept->estate && node->instrument == NULL &&
		   node->chgParam == NULL);

	KeptNotePart(kept, node);
	KeptDependOnColumns(kept, node->scandesc);
	KeptDependOnColumns(kept, node->ps_ResultTupleDesc);
	KeptCaptureExpression(kept, node->qual);
	if (node->ps_ProjInfo != NULL)
		KeptCaptureExpression(kept, &node->ps_ProjInfo->pi_state);
	KeptCaptureSubplans(kept, node);
	if (kind->capture != NULL)
		kind->capture(kept, node);
	KeptCaptureImage(kept, node, kind->state_size);
	if (kind->resume != NULL)
		KeptAddAction(kept, kind->resume, node);

	CaptureChildren(kept, node);
}

/* The nodes will resume in the order in which InitPlan() opens relations. */
void
KeptCaptureNodes(KeptExecutor *kept)
{
	KeptCaptureRowMarks(kept);
	foreach_ptr(PlanState, subplan, kept->estate->es_subplanstates)
		CaptureNode(kept, subplan);
	CaptureNode(kept, kept->root);
}
