/*-------------------------------------------------------------------------
 *
 * operands.c
 *	  Evaluates the expressions that the planner would have, and only safe ones.
 *
 * Only built-in functions that hold no resources are run here, so an error can be
 * caught without a subtransaction.  The statement is then planned by stock, which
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

#include "access/transam.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "internal.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/datum.h"
#include "utils/fmgroids.h"
#include "utils/fmgrtab.h"
#include "utils/lsyscache.h"

/* A constant beyond this size is not worth keeping in a plan. */
#define MAX_CONSTANT_SIZE 65536

typedef struct Evaluation
{
	List	   *operands;
	ParamListInfo values;
	NullableDatum *results;
} Evaluation;

/* Does an expression have one, outside any subquery that is still to be planned? */
bool
ContainsExternParam(Node *node, void *context)
{
	if (node == NULL || IsA(node, Var))
		return false;
	if (IsA(node, Param))
		return ((Param *) node)->paramkind == PARAM_EXTERN;
	return expression_tree_walker(node, ContainsExternParam, context);
}

static bool
IsTimeType(Oid type)
{
	return type == TIMESTAMPTZOID || type == TIMESTAMPOID || type == DATEOID ||
		type == INTERVALOID || type == TIMEOID || type == TIMETZOID;
}

/* Could a built-in function reach a user's code through a value of this type? */
static bool
IsOpaqueType(Oid type)
{
	return type == RECORDOID || type == RECORDARRAYOID ||
		(type >= FirstUnpinnedObjectId && !type_is_enum(type));
}

static Foldability
FunctionFolds(Oid function, Oid argument, Oid result)
{
	char		volatility;

	if (function > fmgr_last_builtin_oid || fmgr_builtin_oid_index[function] == InvalidOidBuiltinMapping ||
		IsOpaqueType(argument) || IsOpaqueType(result))
		return FOLDS_NEVER;

	volatility = func_volatile(function);
	if (volatility == PROVOLATILE_IMMUTABLE)
		return FOLDS_ALWAYS;
	if (volatility == PROVOLATILE_STABLE &&
		(IsTimeType(argument) || IsTimeType(result) ||
		 function == F_CURRENT_SETTING_TEXT || function == F_CURRENT_SETTING_TEXT_BOOL ||
		 function == F_CURRENT_DATABASE || function == F_CURRENT_SCHEMA ||
		 function == F_CURRENT_USER || function == F_SESSION_USER ||
		 function == F_ENUM_IN || function == F_ENUM_OUT))
		return FOLDS_FOR_ESTIMATES;
	return FOLDS_NEVER;
}

static Foldability
Least(Foldability a, Foldability b)
{
	return Min(a, b);
}

static Foldability
AllFold(List *exprs)
{
	Foldability result = FOLDS_ALWAYS;

	foreach_ptr(Node, expr, exprs)
	{
		if ((result = Least(result, HowFoldable(expr))) == FOLDS_NEVER)
			break;
	}
	return result;
}

static Foldability
CallFolds(Oid function, List *args, Oid result)
{
	Foldability folds = AllFold(args);

	if (folds == FOLDS_NEVER)
		return folds;
	foreach_ptr(Node, arg, args)
	{
		if (IsOpaqueType(exprType(arg)))
			return FOLDS_NEVER;
	}
	return Least(folds, FunctionFolds(function, args ? exprType(linitial(args)) : InvalidOid, result));
}

static Foldability
ConversionFolds(CoerceViaIO *conversion)
{
	Foldability folds = HowFoldable((Node *) conversion->arg);
	Oid			from = exprType((Node *) conversion->arg);
	Oid			output;
	Oid			input;
	Oid			ioparam;
	bool		is_varlena;

	if (folds == FOLDS_NEVER)
		return folds;
	getTypeOutputInfo(from, &output, &is_varlena);
	getTypeInputInfo(conversion->resulttype, &input, &ioparam);
	return Least(folds, Least(FunctionFolds(output, from, CSTRINGOID),
							  FunctionFolds(input, CSTRINGOID, conversion->resulttype)));
}

/* Would the planner make a constant of this, and may we do so in its place? */
Foldability
HowFoldable(Node *expr)
{
	check_stack_depth();
	switch (nodeTag(expr))
	{
		case T_Const:
			return FOLDS_ALWAYS;
		case T_Param:
			return ((Param *) expr)->paramkind == PARAM_EXTERN ? FOLDS_ALWAYS : FOLDS_NEVER;
		case T_SQLValueFunction:
			return FOLDS_FOR_ESTIMATES;
		case T_RelabelType:
			return HowFoldable((Node *) ((RelabelType *) expr)->arg);
		case T_NullTest:
			return ((NullTest *) expr)->argisrow ? FOLDS_NEVER : HowFoldable((Node *) ((NullTest *) expr)->arg);
		case T_BooleanTest:
			return HowFoldable((Node *) ((BooleanTest *) expr)->arg);
		case T_BoolExpr:
			return AllFold(((BoolExpr *) expr)->args);
		case T_CoalesceExpr:
			return AllFold(((CoalesceExpr *) expr)->args);
		case T_ArrayExpr:
			return AllFold(((ArrayExpr *) expr)->elements);
		case T_CoerceViaIO:
			return ConversionFolds((CoerceViaIO *) expr);

		case T_FuncExpr:
			if (((FuncExpr *) expr)->funcretset)
				return FOLDS_NEVER;
			return CallFolds(((FuncExpr *) expr)->funcid, ((FuncExpr *) expr)->args, exprType(expr));

		case T_DistinctExpr:
		case T_NullIfExpr:
		case T_OpExpr:
			if (((OpExpr *) expr)->opretset)
				return FOLDS_NEVER;
			set_opfuncid((OpExpr *) expr);
			return CallFolds(((OpExpr *) expr)->opfuncid, ((OpExpr *) expr)->args, exprType(expr));

		case T_ScalarArrayOpExpr:
			set_sa_opfuncid((ScalarArrayOpExpr *) expr);
			return CallFolds(((ScalarArrayOpExpr *) expr)->opfuncid, ((ScalarArrayOpExpr *) expr)->args, BOOLOID);

		case T_ArrayCoerceExpr:
			{
				Expr	   *element = ((ArrayCoerceExpr *) expr)->elemexpr;
				Foldability folds = HowFoldable((Node *) ((ArrayCoerceExpr *) expr)->arg);

				while (IsA(element, RelabelType))
					element = ((RelabelType *) element)->arg;
				if (IsA(element, FuncExpr) && list_length(((FuncExpr *) element)->args) == 1 &&
					FunctionFolds(((FuncExpr *) element)->funcid, InvalidOid,
								  exprType((Node *) element)) == FOLDS_ALWAYS)
					element = linitial(((FuncExpr *) element)->args);
				return IsA(element, CaseTestExpr) ? folds : FOLDS_NEVER;
			}

		default:
			return FOLDS_NEVER;
	}
}

/* Can this cast neither fail nor lose anything? */
bool
IsWidening(Oid function)
{
	return function == F_INT4_INT2 || function == F_INT8_INT2 || function == F_INT8_INT4 ||
		function == F_NUMERIC_INT2 || function == F_NUMERIC_INT4 || function == F_NUMERIC_INT8;
}

/* If not, and nothing needs its value, an operand can be left to the executor. */
bool
CanFailOrBeNull(Expr *expr)
{
	if (IsA(expr, RelabelType))
		return CanFailOrBeNull(((RelabelType *) expr)->arg);
	if (IsA(expr, FuncExpr) && IsWidening(((FuncExpr *) expr)->funcid))
		return CanFailOrBeNull(linitial(((FuncExpr *) expr)->args));
	if (IsA(expr, ArrayExpr) && !((ArrayExpr *) expr)->multidims)
	{
		foreach_ptr(Expr, element, ((ArrayExpr *) expr)->elements)
		{
			if (CanFailOrBeNull(element))
				return true;
		}
		return false;
	}
	return !IsA(expr, Param) && !IsA(expr, Const) && (!IsA(expr, FuncExpr) || ((FuncExpr *) expr)->funcid != F_NOW);
}

/* Run a function.  Returns false if that does, or if it has anything to report. */
static bool
RunQuietly(bool (*function) (void *), void *arg)
{
	MemoryContext context = CurrentMemoryContext;
	uint64		messages = MessageCount;
	volatile bool succeeded = false;

	MessagesAreMuted = true;
	PG_TRY();
	{
		succeeded = function(arg);
	}
	PG_CATCH();
	{
		int			category = ERRCODE_TO_CATEGORY(geterrcode());

		/* anything else, such as a cancel request, is not about the values */
		MessagesAreMuted = false;
		if (category != ERRCODE_DATA_EXCEPTION && category != ERRCODE_SYNTAX_ERROR_OR_ACCESS_RULE_VIOLATION &&
			category != ERRCODE_FEATURE_NOT_SUPPORTED && category != ERRCODE_PROGRAM_LIMIT_EXCEEDED)
			PG_RE_THROW();
		MemoryContextSwitchTo(context);
		FlushErrorState();
	}
	PG_END_TRY();
	MessagesAreMuted = false;
	return succeeded && messages == MessageCount;
}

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

	return HowFoldable((Node *) expr) != FOLDS_NEVER && RunQuietly(Fold, folding) ? folding[0] : NULL;
}

/* Can a constant stay in a remembered plan?  A pointer into a TOAST table cannot. */
bool
ConstantCanBeKept(const Const *constant)
{
	return constant->constisnull || constant->constlen != -1 ||
		(!VARATT_IS_EXTERNAL(DatumGetPointer(constant->constvalue)) &&
		 VARSIZE_ANY(DatumGetPointer(constant->constvalue)) <= MAX_CONSTANT_SIZE);
}

/* Copy the operands of a trial that are needed, into the current context. */
List *
KeepOperands(List *operands)
{
	List	   *kept = NIL;

	foreach_ptr(Operand, operand, operands)
	{
		Operand    *copy = operand->needed ? palloc0_object(Operand) : NULL;
		Expr	   *expr = operand->expr;

		kept = lappend(kept, copy);
		if (copy == NULL)
			continue;
		copy->expr = copyObject(expr);
		copy->pinned = copyObject(operand->pinned);
		while (IsA(expr, RelabelType))
			expr = ((RelabelType *) expr)->arg;
		if (IsA(expr, Param))
			copy->input_id = ((Param *) expr)->paramid;
		else
		{
			fix_opfuncids((Node *) copy->expr);
			copy->state = ExecInitExpr(copy->expr, NULL);
		}
	}
	return kept;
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
	ExprContext econtext = {
		.type = T_ExprContext,
		.ecxt_per_query_memory = CurrentMemoryContext,
		.ecxt_per_tuple_memory = CurrentMemoryContext,
		.ecxt_param_list_info = evaluation->values,
	};

	foreach_ptr(Operand, operand, evaluation->operands)
	{
		NullableDatum *result = &evaluation->results[foreach_current_index(operand)];

		if (operand == NULL)
			continue;
		if (operand->state != NULL)
			result->value = ExecEvalExpr(operand->state, &econtext, &result->isnull);
		else
		{
			result->value = evaluation->values->params[operand->input_id - 1].value;
			result->isnull = evaluation->values->params[operand->input_id - 1].isnull;
		}

		/*
		 * Stock would not reach the later ones, which may be in a branch that
		 * it drops.
		 */
		if (operand->pinned != NULL ? !HasValue(operand->pinned, result->value, result->isnull) : result->isnull)
			return false;
	}
	return true;
}

/*
 * Evaluate a class's operands.  Returns false if one fails, reports anything, is
 * not the value that it is pinned to, or else is null.
 */
bool
EvaluateOperands(List *operands, ParamListInfo values, NullableDatum *results)
{
	Evaluation	evaluation = {operands, values, results};

	foreach_ptr(Operand, operand, operands)
	{
		if (operand != NULL && operand->state != NULL)
			return RunQuietly(Evaluate, &evaluation);
	}
	return Evaluate(&evaluation);
}

/* The constant that the planner makes of an expression that has this value. */
Const *
MakeValueConst(Expr *expr, Datum value, bool isnull)
{
	Const	   *result = makeNullConst(exprType((Node *) expr), exprTypmod((Node *) expr),
									   exprCollation((Node *) expr));

	result->constisnull = isnull;
	if (isnull)
		return result;
	if (result->constlen == -1 && !IsA(expr, Param))
		result->constvalue = PointerGetDatum(PG_DETOAST_DATUM_COPY(value));
	else
		result->constvalue = datumCopy(value, result->constbyval, result->constlen);
	return result;
}
