/*-------------------------------------------------------------------------
 *
 * folding.c
 *	  Tells which expressions the planner would evaluate, and which of those we
 *	  may.
 *
 * We run only built-in functions that cannot reach a user's code.  Some of
 * those that are marked immutable read catalogs or files all the same, so a
 * result is kept only for the few that are known not to (PLANCACHE-7).
 *
 * FOLDS_NEVER is always a safe answer.  If the planner evaluates such an
 * expression after all, AbreastPlanCacheFold() sees that, and the statement
 * gets no class.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/plancache/trial/folding.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "private.h"
#include "utils/fmgroids.h"
#include "utils/fmgrtab.h"
#include "utils/lsyscache.h"

static bool
IsTimeType(Oid type)
{
	return type == TIMESTAMPTZOID || type == TIMESTAMPOID || type == DATEOID ||
		type == INTERVALOID || type == TIMEOID || type == TIMETZOID;
}

/* No value of these types can name an object or a file. */
static bool
IsPlainType(Oid type)
{
	return type == BOOLOID || type == INT2OID || type == INT4OID ||
		type == INT8OID || type == FLOAT4OID || type == FLOAT8OID ||
		type == NUMERICOID || IsTimeType(type);
}

/*
 * Could a built-in function reach a user's code through a value of this type?
 *
 * It could by a domain's check, or by comparing the fields of a row or the
 * ends of a range.
 */
static bool
IsOpaqueType(Oid type)
{
	return type == RECORDOID || type == RECORDARRAYOID ||
		(type >= FirstUnpinnedObjectId && !type_is_enum(type));
}

/* These are stable for a setting, or for how some type is written as text. */
static bool
MakesSearchTerm(Oid function)
{
	return function == F_CONCAT || function == F_JSONB_BUILD_ARRAY_ANY ||
		function == F_JSONB_BUILD_OBJECT_ANY ||
		function == F_PHRASETO_TSQUERY_TEXT ||
		function == F_PLAINTO_TSQUERY_TEXT || function == F_TO_TSQUERY_TEXT ||
		function == F_WEBSEARCH_TO_TSQUERY_TEXT;
}

static Foldability
FunctionFolds(Oid function, Oid argument, Oid result)
{
	char		volatility;

	/*
	 * the table of built-in functions has only those in C, and none can
	 * replace them
	 */
	if (function > fmgr_last_builtin_oid ||
		fmgr_builtin_oid_index[function] == InvalidOidBuiltinMapping ||
		IsOpaqueType(argument) || IsOpaqueType(result))
		return FOLDS_NEVER;

	volatility = func_volatile(function);
	if (volatility == PROVOLATILE_IMMUTABLE)
		return FOLDS_ALWAYS;

	/*
	 * A stable function may read any table.  These read only the clock, the
	 * settings, the session's identity or a label, and are what conditions
	 * commonly use.
	 */
	if (volatility == PROVOLATILE_STABLE &&
		(IsTimeType(argument) || IsTimeType(result) ||
		 function == F_CURRENT_SETTING_TEXT ||
		 function == F_CURRENT_SETTING_TEXT_BOOL ||
		 function == F_CURRENT_DATABASE || function == F_CURRENT_SCHEMA ||
		 function == F_CURRENT_USER || function == F_SESSION_USER ||
		 function == F_ENUM_IN || function == F_ENUM_OUT ||
		 MakesSearchTerm(function)))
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
	return Least(folds,
				 FunctionFolds(function,
							   args ? exprType(linitial(args)) : InvalidOid,
							   result));
}

/* A cast by way of text calls two functions, and names neither. */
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
	return Least(folds,
				 Least(FunctionFolds(output, from, CSTRINGOID),
					   FunctionFolds(input, CSTRINGOID,
									 conversion->resulttype)));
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
			return ((Param *) expr)->paramkind == PARAM_EXTERN ?
				FOLDS_ALWAYS : FOLDS_NEVER;
		case T_SQLValueFunction:
			return FOLDS_FOR_ESTIMATES;
		case T_RelabelType:
			return HowFoldable((Node *) ((RelabelType *) expr)->arg);
		case T_NullTest:
			return ((NullTest *) expr)->argisrow ?
				FOLDS_NEVER : HowFoldable((Node *) ((NullTest *) expr)->arg);
		case T_BooleanTest:
			return HowFoldable((Node *) ((BooleanTest *) expr)->arg);
		case T_BoolExpr:
			return AllFold(((BoolExpr *) expr)->args);
		case T_CoalesceExpr:
			return AllFold(((CoalesceExpr *) expr)->args);
		case T_ArrayExpr:
			return AllFold(((ArrayExpr *) expr)->elements);
		case T_MinMaxExpr:
			return IsPlainType(((MinMaxExpr *) expr)->minmaxtype) ?
				AllFold(((MinMaxExpr *) expr)->args) : FOLDS_NEVER;
		case T_CoerceViaIO:
			return ConversionFolds((CoerceViaIO *) expr);

		case T_FuncExpr:
			if (((FuncExpr *) expr)->funcretset)
				return FOLDS_NEVER;
			return CallFolds(((FuncExpr *) expr)->funcid,
							 ((FuncExpr *) expr)->args, exprType(expr));

		case T_DistinctExpr:
		case T_NullIfExpr:
		case T_OpExpr:
			if (((OpExpr *) expr)->opretset)
				return FOLDS_NEVER;
			set_opfuncid((OpExpr *) expr);
			return CallFolds(((OpExpr *) expr)->opfuncid,
							 ((OpExpr *) expr)->args, exprType(expr));

		case T_ScalarArrayOpExpr:
			set_sa_opfuncid((ScalarArrayOpExpr *) expr);
			return CallFolds(((ScalarArrayOpExpr *) expr)->opfuncid,
							 ((ScalarArrayOpExpr *) expr)->args, BOOLOID);

		case T_ArrayCoerceExpr:
			{
				Expr	   *element = ((ArrayCoerceExpr *) expr)->elemexpr;
				Foldability folds =
					HowFoldable((Node *) ((ArrayCoerceExpr *) expr)->arg);

				/* each element may go through at most one immutable cast */
				while (IsA(element, RelabelType))
					element = ((RelabelType *) element)->arg;
				if (IsA(element, FuncExpr) &&
					list_length(((FuncExpr *) element)->args) == 1 &&
					FunctionFolds(((FuncExpr *) element)->funcid, InvalidOid,
								  exprType((Node *) element)) == FOLDS_ALWAYS)
					element = linitial(((FuncExpr *) element)->args);
				return IsA(element, CaseTestExpr) ? folds : FOLDS_NEVER;
			}

		default:
			return FOLDS_NEVER;
	}
}

/*
 * The first of the pair is the expression, and becomes its value.  The second
 * has the type that is wanted.
 */
static bool
Fold(void *arg)
{
	Const	  **folding = arg;
	Const	   *wanted = folding[1];

	folding[0] =
		(Const *) evaluate_expr((Expr *) folding[0], wanted->consttype,
								wanted->consttypmod, wanted->constcollid);
	return true;
}

/* Evaluate an expression of constants as the planner does, or return NULL. */
Const *
TryFolding(Expr *expr, Oid type, int32 typmod, Oid collation)
{
	Const	   *folding[2] = {
		(Const *) expr,
		makeNullConst(type, typmod, collation),
	};

	return HowFoldable((Node *) expr) != FOLDS_NEVER &&
		RunGuarded(Fold, folding, true) ? folding[0] : NULL;
}

/* Can this cast neither fail nor lose anything? */
static bool
IsWidening(Oid function)
{
	return function == F_INT4_INT2 || function == F_INT8_INT2 ||
		function == F_INT8_INT4 || function == F_NUMERIC_INT2 ||
		function == F_NUMERIC_INT4 || function == F_NUMERIC_INT8;
}

/*
 * Stock would raise an operand's error while planning, or fold around its
 * null, even if no row reaches it.  If neither can happen, and nothing needs
 * its value, it need not be evaluated.
 */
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
	return !IsA(expr, Param) && !IsA(expr, Const) &&
		(!IsA(expr, FuncExpr) || ((FuncExpr *) expr)->funcid != F_NOW);
}

/*
 * The parameters of a call that its support function might rewrite it by, if
 * they were constants.  That can change the result: "x <@ range" becomes false
 * for an empty range, even if x is null, and x is not evaluated.
 */
List *
ParamsForSupport(Node *node)
{
	List	   *args = IsA(node, FuncExpr) ? ((FuncExpr *) node)->args :
		IsA(node, OpExpr) ? ((OpExpr *) node)->args : NIL;
	List	   *params = NIL;

	foreach_ptr(Node, arg, args)
	{
		if (BareParam(arg) != NULL)
			params = lappend(params, arg);
	}
	if (params == NIL)
		return NIL;

	switch (get_func_support(IsA(node, FuncExpr) ? ((FuncExpr *) node)->funcid :
							 get_opcode(((OpExpr *) node)->opno)))
	{
			/* these rewrite no call */
		case InvalidOid:
		case F_ARRAY_APPEND_SUPPORT:
		case F_ARRAY_PREPEND_SUPPORT:
		case F_ARRAY_UNNEST_SUPPORT:
		case F_GENERATE_SERIES_INT4_SUPPORT:
		case F_GENERATE_SERIES_INT8_SUPPORT:
		case F_GENERATE_SERIES_NUMERIC_SUPPORT:
		case F_GENERATE_SERIES_TIMESTAMP_SUPPORT:
		case F_NETWORK_SUBSET_SUPPORT:
		case F_TEXTICLIKE_SUPPORT:
		case F_TEXTICREGEXEQ_SUPPORT:
		case F_TEXTLIKE_SUPPORT:
		case F_TEXTREGEXEQ_SUPPORT:
		case F_TEXT_STARTS_WITH_SUPPORT:
			return NIL;

			/* these go by the range alone */
		case F_ELEM_CONTAINED_BY_RANGE_SUPPORT:
			return BareParam(llast(args)) != NULL ? params : NIL;
		case F_RANGE_CONTAINS_ELEM_SUPPORT:
			return BareParam(linitial(args)) != NULL ? params : NIL;

		default:
			return params;
	}
}

/*
 * A function of only plain types has no way to name a catalog's row or a file.
 * Others are listed one by one, and any that is not is evaluated for each hit.
 */
static bool
MayLookElsewhere(Oid function, void *context)
{
	Oid		   *types;
	int			ntypes;
	bool		plain;

	switch (function)
	{
		case F_BPCHAR_BPCHAR_INT4_BOOL:
		case F_CARDINALITY:
		case F_CURRENT_SETTING_TEXT:
		case F_CURRENT_SETTING_TEXT_BOOL:
		case F_INT4IN:
		case F_INT4OUT:
		case F_INT8IN:
		case F_INT8OUT:
		case F_LIKE_ESCAPE_TEXT_TEXT:
		case F_LOWER_TEXT:
		case F_NAME_TEXT:
		case F_NOW:
		case F_TEXTCAT:
		case F_TEXTEQ:
		case F_TEXTIN:
		case F_TEXTNE:
		case F_TEXTOUT:
		case F_TEXT_BPCHAR:
		case F_TEXT_NAME:
		case F_UPPER_TEXT:
		case F_VARCHAR_VARCHAR_INT4_BOOL:
			return false;

		default:
			plain = IsPlainType(get_func_signature(function, &types, &ntypes)) &&
				ntypes > 0;
			for (int i = 0; i < ntypes; i++)
				plain &= IsPlainType(types[i]);
			return !plain;
	}
}

static bool
LooksElsewhere(Node *node, void *context)
{
	return node != NULL &&
		(check_functions_in_node(node, MayLookElsewhere, NULL) ||
		 expression_tree_walker(node, LooksElsewhere, NULL));
}

/*
 * Are the functions of a foldable expression known to read only their
 * arguments, the clock and the settings, to hold no resources, and to keep
 * nothing between calls?
 */
bool
IsSelfContained(Node *expr)
{
	return !LooksElsewhere(expr, NULL);
}

static bool
AddFunction(Oid function, void *functions)
{
	*(List **) functions = list_append_unique_oid(*(List **) functions,
												  function);
	return false;
}

static bool
AddNodeFunctions(Node *node, List **functions)
{
	if (node == NULL)
		return false;

	/* the executor checks no privilege for a conversion by way of text */
	if (!IsA(node, CoerceViaIO))
		check_functions_in_node(node, AddFunction, functions);
	return expression_tree_walker(node, AddNodeFunctions, functions);
}

/*
 * Add the functions on which the evaluation of an expression needs EXECUTE.
 *
 * Stock checks that each time it folds, so each hit must (PLANCACHE-3).
 */
List *
AddFunctions(List *functions, Node *expr)
{
	AddNodeFunctions(expr, &functions);
	return functions;
}
