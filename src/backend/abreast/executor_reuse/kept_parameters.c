/*-------------------------------------------------------------------------
 *
 * kept_parameters.c
 *	  Lets a caller such as PL/pgSQL compile its parameters for each execution.
 *
 * A list of parameters with a paramCompile hook supplies a function for each
 * reference, which is much cheaper to call for every row than paramFetch.
 * What it supplies is good for that list only.  So a kept executor is built
 * with a step of ours in each such place, and each execution asks the hook
 * what to put there.  No value is ever copied: a variable is read when stock
 * would read it.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/executor_reuse/kept_parameters.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "executor/execExpr.h"
#include "kept_internal.h"

typedef struct KeptParameter
{
	ExprEvalStep *step;
	Param	   *param;
	PlanState  *node;
} KeptParameter;

/* Evaluate a reference in the general way, which suits any list. */
static void
FetchParameter(ExprState *state, ExprEvalStep *step, ExprContext *econtext)
{
	ExprEvalStep general = {.resvalue = step->resvalue,.resnull = step->resnull};

	general.d.param.paramid = step->d.cparam.paramid;
	general.d.param.paramtype = step->d.cparam.paramtype;
	ExecEvalParamExtern(state, &general, econtext);
}

static void
UseFetchParameter(ExprEvalStep *step, Param *param)
{
	step->d.cparam.paramfunc = FetchParameter;
	step->d.cparam.paramarg = param;
	step->d.cparam.paramid = param->paramid;
	step->d.cparam.paramtype = param->paramtype;
}

static void
CompileStandIn(ParamListInfo params, Param *param, ExprState *state,
			   Datum *resv, bool *resnull)
{
	ExprEvalStep step = {.opcode = EEOP_PARAM_CALLBACK,.resvalue =
	resv,.resnull = resnull};

	UseFetchParameter(&step, param);
	ExprEvalPushStep(state, &step);
}

static ParamExternData *
FetchFromCaller(ParamListInfo stand_in, int paramid, bool speculative,
				ParamExternData *workspace)
{
	ParamListInfo params = stand_in->paramFetchArg;

	return params->paramFetch(params, paramid, speculative, workspace);
}

/*
 * The list to build an executor with, so that it suits any later caller's.  A
 * build reads values only to prune partitions.
 */
ParamListInfo
KeptStandInParameters(ParamListInfo params)
{
	static ParamListInfoData stand_in =
	{
		.paramFetch = FetchFromCaller,
			.paramCompile = CompileStandIn
	};

	if (params == NULL || params->paramCompile == NULL)
		return params;
	stand_in.paramFetchArg = params;
	stand_in.numParams = params->numParams;
	return &stand_in;
}

void
KeptCaptureParameter(KeptExecutor *kept, ExprState *expression,
					 ExprEvalStep *step)
{
	KeptParameter *parameter = palloc_object(KeptParameter);

	Assert(step->d.cparam.paramfunc == FetchParameter);
	parameter->step = step;
	parameter->param = step->d.cparam.paramarg;
	parameter->node = expression->parent;
	kept->parameters = lappend(kept->parameters, parameter);
}

/*
 * Fill in each reference for this execution.  If the hook makes anything but
 * one callback step, there is no room for it, and the reference is fetched.
 */
void
KeptCompileParameters(KeptExecutor *kept, ParamListInfo params)
{
	ExprState	scratch = {.type = T_ExprState};

	/* What the hook allocates must last as long as the execution. */
	Assert(CurrentMemoryContext == kept->workspace);

	foreach_ptr(KeptParameter, parameter, kept->parameters)
	{
		ExprEvalStep *step = parameter->step;

		scratch.steps_len = 0;
		scratch.parent = parameter->node;
		if (params != NULL && params->paramCompile != NULL)
			params->paramCompile(params, parameter->param, &scratch,
								 step->resvalue, step->resnull);

		if (scratch.steps_len == 1 &&
			scratch.steps[0].opcode == EEOP_PARAM_CALLBACK &&
			scratch.steps[0].resvalue == step->resvalue &&
			scratch.steps[0].resnull == step->resnull)
			step->d.cparam = scratch.steps[0].d.cparam;
		else
			UseFetchParameter(step, parameter->param);
	}
}
