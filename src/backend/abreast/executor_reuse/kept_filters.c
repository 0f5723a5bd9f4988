/*-------------------------------------------------------------------------
 *
 * kept_filters.c
 *	  How the nodes that only pass rows on, or compute one, are kept.
 *
 * All that they remember is in their own structs, which the images put back.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/executor_reuse/kept_filters.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "kept_internal.h"

static KeptVerdict
JudgeLimit(Plan *plan)
{
	Limit	   *limit = (Limit *) plan;

	return KeptJudgeExpressions(limit->limitOffset, limit->limitCount);
}

static void
CaptureLimit(KeptExecutor *kept, PlanState *node)
{
	LimitState *limit = castNode(LimitState, node);

	KeptCaptureExpression(kept, limit->limitOffset);
	KeptCaptureExpression(kept, limit->limitCount);
	KeptCaptureExpression(kept, limit->eqfunction);
}

static KeptVerdict
JudgeResult(Plan *plan)
{
	return KeptJudgeExpressions(((Result *) plan)->resconstantqual, NULL);
}

static void
CaptureResult(KeptExecutor *kept, PlanState *node)
{
	KeptCaptureExpression(kept, castNode(ResultState, node)->resconstantqual);
}

const KeptNodeKind KeptFilterNodes[] = {
	{T_Limit, sizeof(LimitState), JudgeLimit, CaptureLimit},
	{T_Result, sizeof(ResultState), JudgeResult, CaptureResult},
	{T_SubqueryScan, sizeof(SubqueryScanState)},
	{T_Invalid}
};
