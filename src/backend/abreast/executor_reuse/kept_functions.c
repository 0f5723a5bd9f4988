/*-------------------------------------------------------------------------
 *
 * kept_functions.c
 *	  How the nodes that call set-returning functions are kept.
 *
 * What a function has returned is in a tuplestore, or behind fn_extra, in the
 * workspace.  One that was not read to its end has a callback in the node's
 * ExprContext, which runs when the workspace is emptied (EXECUTOR_REUSE-5).
 *
 * A function is shown the descriptor of the rows that it is to return, and may
 * change or free it.  So each execution has a copy.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/executor_reuse/kept_functions.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "abreast/executor_reuse_exports.h"
#include "kept_internal.h"
#include "utils/memutils.h"

static void
CaptureCall(KeptExecutor *kept, SetExprState *call)
{
	/* The planner may have put some other expression in place of the call. */
	KeptCaptureExpression(kept, call->elidedFuncState);
	if (call->elidedFuncState == NULL)
	{
		KeptCaptureExpressions(kept, call->args);
		KeptNoteFunction(kept, &call->func);
		KeptCaptureImage(kept, call->fcinfo,
						 SizeForFunctionCallInfo(call->fcinfo->nargs));
	}
	KeptCaptureImage(kept, call, sizeof(SetExprState));
}

static KeptVerdict
JudgeFunctionScan(Plan *plan)
{
	return KeptJudgeExpressions(((FunctionScan *) plan)->functions, NULL);
}

static void
CaptureFunctionScan(KeptExecutor *kept, PlanState *node)
{
	FunctionScanState *scan = castNode(FunctionScanState, node);

	KeptDependOnDirection(kept);
	for (int i = 0; i < scan->nfuncs; i++)
	{
		ScannedFunction function = AbreastScannedFunction(scan, i);

		CaptureCall(kept, function.call);
		KeptDependOnRowType(kept, *function.row_type);
		KeptCaptureImage(kept, function.state, function.state_size);
	}
	MemoryContextDelete(scan->argcontext);
	scan->argcontext = NULL;
}

static void
ResumeFunctionScan(PlanState *node)
{
	FunctionScanState *scan = (FunctionScanState *) node;

	for (int i = 0; i < scan->nfuncs; i++)
	{
		TupleDesc  *row_type = AbreastScannedFunction(scan, i).row_type;

		*row_type = CreateTupleDescCopy(*row_type);
	}
	scan->argcontext =
		AllocSetContextCreate(CurrentMemoryContext, "Table function arguments",
							  ALLOCSET_DEFAULT_SIZES);
}

static void
CaptureProjectSet(KeptExecutor *kept, PlanState *node)
{
	ProjectSetState *project = castNode(ProjectSetState, node);

	for (int i = 0; i < project->nelems; i++)
	{
		SetExprState *call = (SetExprState *) project->elems[i];

		if (!IsA(call, SetExprState))
		{
			KeptCaptureExpression(kept, castNode(ExprState, project->elems[i]));
			continue;
		}
		CaptureCall(kept, call);
		if (call->funcResultDesc != NULL)
			KeptDependOnRowType(kept, call->funcResultDesc);
	}
	KeptCaptureImage(kept, project->elemdone,
					 project->nelems * sizeof(ExprDoneCond));
	MemoryContextDelete(project->argcontext);
	project->argcontext = NULL;
}

static void
ResumeProjectSet(PlanState *node)
{
	ProjectSetState *project = (ProjectSetState *) node;

	for (int i = 0; i < project->nelems; i++)
	{
		SetExprState *call = (SetExprState *) project->elems[i];

		if (IsA(call, SetExprState) && call->funcResultDesc != NULL)
			call->funcResultDesc = CreateTupleDescCopy(call->funcResultDesc);
	}
	project->argcontext =
		AllocSetContextCreate(CurrentMemoryContext, "tSRF function arguments",
							  ALLOCSET_DEFAULT_SIZES);
}

const KeptNodeKind KeptFunctionNodes[] = {
	{T_FunctionScan, sizeof(FunctionScanState), JudgeFunctionScan,
	CaptureFunctionScan, ResumeFunctionScan},
	{T_ProjectSet, sizeof(ProjectSetState), NULL, CaptureProjectSet,
	ResumeProjectSet},
	{T_Invalid}
};
