/*-------------------------------------------------------------------------
 *
 * operands.c
 *	  Evaluates the expressions that the planner would have, once for each
 *	  execution.
 *
 * If one fails or has anything to report, the statement is planned by stock,
 * which reports whatever there is to report (PLANCACHE-4, PLANCACHE-7).
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/plancache/classes/operands.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "executor/executor.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "private.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"

/*
 * A constant beyond this size is not kept in a plan.  It would take the room
 * of many plans, and a pinned one is compared for each hit.  It is a
 * judgement.
 */
#define MAX_CONSTANT_SIZE 65536

/* An operand of a class. */
typedef struct KeptOperand
{
	Expr	   *expr;			/* of inputs, constants and functions */
	Const	   *pinned;			/* the value that it must have, or NULL */
	PrefixRule *prefix;			/* if it is a bound, of which expr is the
								 * pattern */
	ExprState  *state;			/* NULL if it is compiled for each execution */
	Oid			type;
	int16		typlen;
	bool		typbyval;
} KeptOperand;

typedef struct Evaluation
{
	List	   *operands;
	ParamListInfo params;
	int			nvalues;
	KeptOperand *current;
} Evaluation;

/*
 * Can a constant stay in a remembered plan?  A pointer into a TOAST table
 * cannot.
 */
bool
ConstantCanBeKept(const Const *constant)
{
	return constant->constisnull || constant->constlen != -1 ||
		(!VARATT_IS_EXTERNAL(DatumGetPointer(constant->constvalue)) &&
		 VARSIZE_ANY(DatumGetPointer(constant->constvalue)) <= MAX_CONSTANT_SIZE);
}

/*
 * Add a copy of an operand to a class's list, in the current context.  The
 * expression must call only built-in functions that reach no user's code.
 *
 * A function can keep things in its compiled form, and can even write to its
 * arguments there.  So that form is kept only if the caller knows the
 * functions to be self-contained: to do neither, and to hold no resources.
 */
List *
KeepOperand(List *operands, Expr *expr, Const *pinned,
			const PrefixRule *prefix, bool self_contained)
{
	KeptOperand *kept = palloc0_object(KeptOperand);

	kept->expr = copyObject(expr);
	kept->pinned = copyObject(pinned);
	if (prefix != NULL)
		kept->prefix = memcpy(palloc_object(PrefixRule), prefix,
							  sizeof(PrefixRule));
	kept->type = prefix != NULL ? prefix->bound_type : exprType((Node *) expr);
	get_typlenbyval(kept->type, &kept->typlen, &kept->typbyval);
	fix_opfuncids((Node *) kept->expr);
	if (self_contained)
		kept->state = ExecInitExpr(kept->expr, NULL);
	return lappend(operands, kept);
}

/* Would two classes' operands come to the same, for any values? */
bool
OperandsAreEqual(List *a, List *b)
{
	if (list_length(a) != list_length(b))
		return false;
	foreach_ptr(KeptOperand, operand, a)
	{
		KeptOperand *other = list_nth(b, foreach_current_index(operand));

		if (!equal(operand->expr, other->expr) ||
			!equal(operand->pinned, other->pinned) ||
			!SamePrefixRule(operand->prefix, other->prefix))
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
	return datum_image_eq(wanted->constvalue, value, wanted->constbyval,
						  wanted->constlen);
}

/* Evaluate each operand into its place after the values, in stock's order. */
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
	List	   *conditions = NIL;

	foreach_ptr(KeptOperand, operand, evaluation->operands)
	{
		ExprState  *state;
		bool		isnull;
		Datum		value;

		evaluation->current = operand;
		state = operand->state ?
			operand->state : ExecInitExpr(operand->expr, NULL);
		value = ExecEvalExpr(state, &econtext, &isnull);

		/*
		 * Stock would not reach the later ones, which may be in a branch that
		 * it drops.
		 */
		if (operand->pinned != NULL ?
			!HasValue(operand->pinned, value, isnull) : isnull)
			return false;
		if (operand->prefix != NULL &&
			!ApplyPrefixRule(operand->prefix, &value, &conditions))
			return false;

		/*
		 * it may point into the class, or be an object that a reader could
		 * change
		 */
		if (!isnull && !operand->typbyval)
			value = operand->typlen == -1 ?
				PointerGetDatum(PG_DETOAST_DATUM_COPY(value)) :
				datumCopy(value, false, operand->typlen);
		SetValue(result++, operand->type, value, isnull, PARAM_FLAG_CONST);
	}
	return true;
}

/*
 * Return a list of these values, followed by those of a class's operands.
 * Returns NULL if one fails, reports anything, is not the value that it is
 * pinned to, or else is null, or if a pattern gives other index conditions.
 * That operand is then noted as the cause of REASON_VALUES.
 */
ParamListInfo
EvaluateOperands(List *operands, ParamListInfo values)
{
	Evaluation	evaluation = {operands, NULL, values->numParams};
	bool		self_contained = true;

	Assert(values->paramFetch == NULL);

	if (operands == NIL)
		return values;

	evaluation.params = makeParamList(values->numParams + list_length(operands));
	memcpy(evaluation.params->params, values->params,
		   values->numParams * sizeof(ParamExternData));
	foreach_ptr(KeptOperand, operand, operands)
		self_contained &= operand->state != NULL && operand->prefix == NULL;

	/*
	 * those hold no resources, so they are spared the cost of a resource
	 * owner
	 */
	if (self_contained ? RunQuietly(Evaluate, &evaluation) :
		RunGuarded(Evaluate, &evaluation, true))
		return evaluation.params;
	(void) BecauseOfExpression(REASON_VALUES, (Node *) evaluation.current->expr);
	return NULL;
}

/* The constant that the planner makes of a parameter that has this value. */
Const *
MakeValueConst(Param *param, const ParamExternData *value)
{
	Const	   *result = makeNullConst(param->paramtype, param->paramtypmod,
									   param->paramcollid);

	Assert(value->ptype == param->paramtype);
	result->location = param->location;
	result->constisnull = value->isnull;
	Assert(value->isnull || result->constlen != -1 ||
		   !VARATT_IS_EXTENDED(DatumGetPointer(value->value)));
	if (!value->isnull)
		result->constvalue = datumCopy(value->value, result->constbyval,
									   result->constlen);
	return result;
}

/* The same, as a ParamReplacer for a list of values. */
Node *
ParamValue(Param *param, void *params)
{
	ParamListInfo values = params;

	Assert(param->paramid >= 1 && param->paramid <= values->numParams);
	return (Node *) MakeValueConst(param, &values->params[param->paramid - 1]);
}
