/*-------------------------------------------------------------------------
 *
 * kept_windows.c
 *	  How the node that computes window functions is kept.
 *
 * It makes its tuplestore at the first fetch.  What a function remembers of a
 * partition is in contexts that each execution has for itself.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/executor_reuse/kept_windows.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "abreast/executor_reuse_exports.h"
#include "kept_internal.h"
#include "utils/memutils.h"

/* The functions themselves are judged with the target list. */
static KeptVerdict
JudgeWindowAgg(Plan *plan)
{
	WindowAgg  *window = (WindowAgg *) plan;

	if (KeptJudgeExpressions(window->runCondition, NULL) != KEPT_ELIGIBLE)
		return KEPT_EXPRESSION;
	return KeptJudgeExpressions(window->startOffset, window->endOffset);
}

static void
NoteFunctionIfAny(KeptExecutor *kept, FmgrInfo *function)
{
	if (OidIsValid(function->fn_oid))
		KeptNoteFunction(kept, function);
}

static void
CaptureAggregate(KeptExecutor *kept, WindowCall *call)
{
	for (int i = 0; i < lengthof(call->support); i++)
	{
		if (!OidIsValid(call->support[i]->fn_oid))
			continue;
		KeptNoteFunction(kept, call->support[i]);
		KeptCheckAgainstOwner(kept, call->expression->winfnoid,
							  call->support[i]->fn_oid);
	}
	*call->memory = NULL;
	KeptCaptureImage(kept, call->aggregate_state, call->aggregate_size);
}

static void
CaptureWindowAgg(KeptExecutor *kept, PlanState *node)
{
	WindowAggState *window = castNode(WindowAggState, node);

	KeptCaptureExpression(kept, window->runcondition);
	KeptCaptureExpression(kept, window->partEqfunction);
	KeptCaptureExpression(kept, window->ordEqfunction);
	KeptCaptureExpression(kept, window->startOffset);
	KeptCaptureExpression(kept, window->endOffset);
	NoteFunctionIfAny(kept, &window->startInRangeFunc);
	NoteFunctionIfAny(kept, &window->endInRangeFunc);
	foreach_node(WindowFuncExprState, reference, window->funcs)
	{
		KeptCaptureExpressions(kept, reference->args);
		KeptCaptureExpression(kept, reference->aggfilter);
	}

	for (int i = 0; i < window->numfuncs; i++)
	{
		WindowCall	call = AbreastWindowCall(window, i);

		if (call.expression->winagg)
			CaptureAggregate(kept, &call);
		else
			KeptCaptureFunction(kept, call.function);

		/* The aggregates share one. */
		KeptCaptureImage(kept, call.object, call.object_size);
	}
	KeptCaptureImage(kept, node->ps_ExprContext->ecxt_aggvalues,
					 window->numfuncs * sizeof(Datum));
	KeptCaptureImage(kept, node->ps_ExprContext->ecxt_aggnulls,
					 window->numfuncs * sizeof(bool));
	window->partcontext = window->aggcontext = NULL;
}

static void
ResumeWindowAgg(PlanState *node)
{
	WindowAggState *window = (WindowAggState *) node;

	window->partcontext =
		AllocSetContextCreate(CurrentMemoryContext, "WindowAgg Partition",
							  ALLOCSET_DEFAULT_SIZES);
	window->aggcontext =
		AllocSetContextCreate(CurrentMemoryContext, "WindowAgg Aggregates",
							  ALLOCSET_DEFAULT_SIZES);
	for (int i = 0; i < window->numfuncs; i++)
	{
		WindowCall	call = AbreastWindowCall(window, i);

		if (!call.expression->winagg)
			continue;

		/* One that can take a row out again starts afresh at its own times. */
		if (OidIsValid(call.support[WINDOW_INVERSE]->fn_oid))
			*call.memory = AllocSetContextCreate(CurrentMemoryContext,
												 "WindowAgg Per Aggregate",
												 ALLOCSET_DEFAULT_SIZES);
		else
			*call.memory = window->aggcontext;
	}
}

const KeptNodeKind KeptWindowNodes[] = {
	{T_WindowAgg, sizeof(WindowAggState), JudgeWindowAgg, CaptureWindowAgg,
	ResumeWindowAgg},
	{T_Invalid}
};
