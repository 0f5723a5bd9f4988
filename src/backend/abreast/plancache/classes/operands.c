/*-------------------------------------------------------------------------
 *
 * operands.c
 *	  Evaluates the expressions that the planner would have, once for each execution.
 *
 * If one fails or has anything to report, the statement is planned by stock, which
 * reports whatever there is to report (PLANCACHE-4, PLANCACHE-7).
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/plancache/operands.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "executor/executor.h"
#include "internal.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"

/* A constant beyond this size is not worth keeping in a plan. */
#define MAX_CONSTANT_SIZE 65536

/* An operand of a class. */
typedef struct KeptOperand
{
	Operand		base;
	Oid			type;
	int16		typlen;
	bool		typbyval;
} KeptOperand;

typedef struct Evaluation
{
	List	   *operands;
	ParamListInfo params;
	int			nvalues;
} Evaluation;

static bool
Fold(void *arg)
{
	Const	  **folding = arg;
	Const	   *wanted = folding[1];

	folding[0] = (Const *) evaluate_expr((Expr *) folding[0], wanted->consttype,
										 wanted->consttypmod, wanted->constcollid);
	return true;
}

/* Evaluate an expression of constants as the planner does, or return NULL. */
Const *
TryFolding(Expr *expr, Oid type, int32 typmod, Oid collation)
{
	Const	   *folding[2] = {(Const *) expr, makeNullConst(type, typmod, collation)};

	return HowFoldable((Node *) expr) != FOLDS_NEVER && RunGuarded(Fold, folding, true) ? folding[0] : NULL;
}

/* Can a constant stay in a remembered plan?  A pointer into a TOAST table cannot. */
bool
ConstantCanBeKept(const Const *constant)
{
	return constant->constisnull || constant->constlen != -1 ||
		(!VARATT_IS_EXTERNAL(DatumGetPointer(constant->constvalue)) &&
		 VARSIZE_ANY(DatumGetPointer(constant->constvalue)) <= MAX_CONSTANT_SIZE);
}

/*
 * Copy the operands of a trial into the current context.  A function can keep
 * things in its compiled form, and can even write to its arguments there, so that
 * form is kept only for those that are known not to.
 */
List *
KeepOperands(List *operands)
{
	List	   *kept = NIL;

	foreach_ptr(Operand, operand, operands)
	{
		KeptOperand *copy = palloc0_object(KeptOperand);

		Assert(operand->needed && HowFoldable((Node *) operand->expr) != FOLDS_NEVER);
		copy->base.expr = copyObject(operand->expr);
		copy->base.pinned = copyObject(operand->pinned);
		copy->type = exprType((Node *) operand->expr);
		get_typlenbyval(copy->type, &copy->typlen, &copy->typbyval);
		fix_opfuncids((Node *) copy->base.expr);
		if (IsSelfContained((Node *) operand->expr))
			copy->base.state = ExecInitExpr(copy->base.expr, NULL);
		kept = lappend(kept, copy);
	}
	return kept;
}

/* Would two classes' operands come to the same, for any values? */
bool
OperandsAreEqual(List *a, List *b)
{
	if (list_length(a) != list_length(b))
		return false;
	foreach_ptr(Operand, operand, a)
	{
		Operand    *other = list_nth(b, foreach_current_index(operand));

		if (!equal(operand->expr, other->expr) || !equal(operand->pinned, other->pinned))
			return false;
	}
	return true;
}

/* Is this the very same value? */
bool
HasValue(const Const *wanted, Datum value, bool isnull)
{
	if (isnull || wanted->constisnull)
		return isnull == wanted->constisnull;
	return datum_image_eq(wanted->constvalue, value, wanted->constbyval, wanted->constlen);
}

static bool
Evaluate(void *arg)
{
	Evaluation *evaluation = arg;
	ParamExternData *result = &evaluation->params->params[evaluation->nvalues];
	ExprContext econtext = {
		.type = T_ExprContext,
		.ecxt_per_query_memory = CurrentMemoryContext,
		.ecxt_per_tuple_memory = CurrentMemoryContext,
		.ecxt_param_list_info = evaluation->params,
	};

	foreach_ptr(KeptOperand, operand, evaluation->operands)
	{
		ExprState  *state = operand->base.state ? operand->base.state : ExecInitExpr(operand->base.expr, NULL);
		bool		isnull;
		Datum		value = ExecEvalExpr(state, &econtext, &isnull);

		/*
		 * Stock would not reach the later ones, which may be in a branch that
		 * it drops.
		 */
		if (operand->base.pinned != NULL ? !HasValue(operand->base.pinned, value, isnull) : isnull)
			return false;

		/*
		 * it may point into the class, or be an object that a reader could
		 * change
		 */
		if (!isnull && !operand->typbyval)
			value = operand->typlen == -1 ? PointerGetDatum(PG_DETOAST_DATUM_COPY(value)) :
				datumCopy(value, false, operand->typlen);
		SetValue(result++, operand->type, value, isnull, PARAM_FLAG_CONST);
	}
	return true;
}

/*
 * Return a list of these values, followed by those of a class's operands.  Returns
 * NULL if one fails, reports anything, is not the value that it is pinned to, or
 * else is null.
 */
ParamListInfo
EvaluateOperands(List *operands, ParamListInfo values)
{
	Evaluation	evaluation = {operands, NULL, values->numParams};
	bool		self_contained = true;

	if (operands == NIL)
		return values;

	evaluation.params = makeParamList(values->numParams + list_length(operands));
	memcpy(evaluation.params->params, values->params, values->numParams * sizeof(ParamExternData));
	foreach_ptr(Operand, operand, operands)
		self_contained &= operand->state != NULL;
	return (self_contained ? RunQuietly(Evaluate, &evaluation) : RunGuarded(Evaluate, &evaluation, true)) ?
		evaluation.params : NULL;
}

/* The constant that the planner makes of a parameter that has this value. */
Const *
MakeValueConst(Param *param, const ParamExternData *value)
{
	Const	   *result = makeNullConst(param->paramtype, param->paramtypmod, param->paramcollid);

	Assert(value->ptype == param->paramtype);
	result->location = param->location;
	result->constisnull = value->isnull;
	Assert(value->isnull || result->constlen != -1 || !VARATT_IS_EXTENDED(DatumGetPointer(value->value)));
	if (!value->isnull)
		result->constvalue = datumCopy(value->value, result->constbyval, result->constlen);
	return result;
}

/* The same, as a ParamReplacer for a list of values. */
Node *
ParamValue(Param *param, void *params)
{
	Assert(param->paramid >= 1 && param->paramid <= ((ParamListInfo) params)->numParams);
	return (Node *) MakeValueConst(param, &((ParamListInfo) params)->params[param->paramid - 1]);
}
