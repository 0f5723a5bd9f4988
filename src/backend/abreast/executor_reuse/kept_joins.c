/*-------------------------------------------------------------------------
 *
 * kept_joins.c
 *	  How the nodes that join are kept.
 *
 * A hash join makes its table at the first fetch, by that moment's work_mem,
 * and ExecEndNode() destroys it with its temporary files.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/executor_reuse/kept_joins.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "abreast/executor_reuse_exports.h"
#include "kept_internal.h"

static KeptVerdict
JudgeNestLoop(Plan *plan)
{
	return KeptJudgeExpressions(((Join *) plan)->joinqual, NULL);
}

static void
CaptureNestLoop(KeptExecutor *kept, PlanState *node)
{
	KeptCaptureExpression(kept, castNode(NestLoopState, node)->js.joinqual);
}

/* The hash keys, on both sides, are the operands of the hash clauses. */
static KeptVerdict
JudgeHashJoin(Plan *plan)
{
	return KeptJudgeExpressions(((Join *) plan)->joinqual,
								((HashJoin *) plan)->hashclauses);
}

static void
CaptureHashJoin(KeptExecutor *kept, PlanState *node)
{
	HashJoinState *join = castNode(HashJoinState, node);

	KeptCaptureExpression(kept, join->js.joinqual);
	KeptCaptureExpression(kept, join->hashclauses);
	KeptCaptureExpression(kept, join->hj_OuterHash);
}

static void
CaptureHash(KeptExecutor *kept, PlanState *node)
{
	HashState  *hash = castNode(HashState, node);

	KeptCaptureExpression(kept, hash->hash_expr);
	if (hash->skew_hashfunction != NULL)
		KeptCaptureFunction(kept, hash->skew_hashfunction);
}

static KeptVerdict
JudgeMergeJoin(Plan *plan)
{
	MergeJoin  *join = (MergeJoin *) plan;

	/* compiling a subplan would add it to the node in each execution */
	if (KeptMayHaveSubplan(join->mergeclauses))
		return Because(KEPT_EXPRESSION, "subquery in a merge condition");
	return KeptJudgeExpressions(join->join.joinqual, join->mergeclauses);
}

static void
CaptureMergeJoin(KeptExecutor *kept, PlanState *node)
{
	MergeJoinState *join = castNode(MergeJoinState, node);

	KeptDependOnDirection(kept);
	KeptCaptureExpression(kept, join->js.joinqual);
	join->mj_Clauses = NULL;
}

static void
CompileMergeClauses(PlanState *node)
{
	MergeJoin  *plan = (MergeJoin *) node->plan;

	((MergeJoinState *) node)->mj_Clauses =
		MJExamineQuals(plan->mergeclauses, plan->mergeFamilies,
					   plan->mergeCollations,
					   plan->mergeReversals, plan->mergeNullsFirst, node);
}

/* A type's sort support may keep anything, so each execution has its own. */
static void
ResumeMergeJoin(PlanState *node)
{
	KeptCompileAgain(CompileMergeClauses, node);
}

const KeptNodeKind KeptJoinNodes[] = {
	{T_NestLoop, sizeof(NestLoopState), JudgeNestLoop, CaptureNestLoop},
	{T_HashJoin, sizeof(HashJoinState), JudgeHashJoin, CaptureHashJoin},
	{T_Hash, sizeof(HashState), NULL, CaptureHash},
	{T_MergeJoin, sizeof(MergeJoinState), JudgeMergeJoin, CaptureMergeJoin,
	ResumeMergeJoin},
	{T_Invalid}
};
