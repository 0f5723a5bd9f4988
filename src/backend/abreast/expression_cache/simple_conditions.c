/*-------------------------------------------------------------------------
 *
 * simple_conditions.c
 *	  Compiles a condition without planning it, if that would change nothing.
 *
 * At its first row, each write plans its partition's constraint and the
 * predicates of its partial indexes.  Most of those only compare columns with
 * constants, and the planner would only copy them (EXPRESSION_CACHE-3).
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/expression_cache/simple_conditions.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "abreast/expression_cache.h"
#include "abreast/stack_use.h"
#include "catalog/pg_operator.h"
#include "executor/executor.h"
#include "expression_cache_internal.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/fmgrtab.h"

/* The planner drops a label that changes nothing. */
static bool
IsColumn(Node *node)
{
	if (IsA(node, RelabelType))
	{
		RelabelType *label = (RelabelType *) node;

		return IsA(label->arg, Var) &&
			((Var *) label->arg)->vartype != label->resulttype;
	}
	return IsA(node, Var);
}

/*
 * Is it a call on a column and a constant, of a function that cannot be
 * inlined?  The planner folds a call on a null.
 */
static bool
IsComparison(Oid function, List *operands)
{
	return function <= fmgr_last_builtin_oid &&
		fmgr_builtin_oid_index[function] != InvalidOidBuiltinMapping &&
		list_length(operands) == 2 && IsColumn(linitial(operands)) &&
		IsA(lsecond(operands), Const) &&
		!lsecond_node(Const, operands)->constisnull;
}

static bool AreSimple(List *conditions, BoolExprType joined_by);

/* This fills in the functions of operators, as planning does. */
static bool
IsSimple(Node *node, BoolExprType joined_by)
{
	switch (nodeTag(node))
	{
		case T_Var:
			return true;

		case T_NullTest:
			return !((NullTest *) node)->argisrow &&
				IsColumn((Node *) ((NullTest *) node)->arg);

		case T_OpExpr:
			{
				OpExpr	   *call = (OpExpr *) node;

				set_opfuncid(call);
				return call->opno != BooleanEqualOperator &&
					call->opno != BooleanNotEqualOperator &&
					IsComparison(call->opfuncid, call->args);
			}

		case T_ScalarArrayOpExpr:
			{
				ScalarArrayOpExpr *call = (ScalarArrayOpExpr *) node;

				set_sa_opfuncid(call);
				return IsComparison(call->opfuncid, call->args);
			}

			/* The planner pushes a NOT down, and flattens an OR in an OR. */
		case T_BoolExpr:
			{
				BoolExpr   *group = (BoolExpr *) node;

				return group->boolop != NOT_EXPR && group->boolop != joined_by &&
					list_length(group->args) > 1 && !TreeIsTooDeep() &&
					AreSimple(group->args, group->boolop);
			}

		default:
			return false;
	}
}

static bool
AreSimple(List *conditions, BoolExprType joined_by)
{
	foreach_ptr(Node, condition, conditions)
	{
		if (!IsSimple(condition, joined_by))
			return false;
	}
	return true;
}

static bool
NeedsNoPlanning(List *conditions)
{
	if (!abreast_expression_cache || conditions == NIL ||
		!AreSimple(conditions, AND_EXPR))
		return false;
	Assert(equal(conditions, expression_planner((Expr *) conditions)));
	AbreastCount(&StoredCounters, STORED_UNPLANNED);
	return true;
}

/* Does what ExecPrepareQual() does.  The list must outlast the result. */
ExprState *
AbreastPrepareIndexPredicate(List *predicate, EState *estate)
{
	MemoryContext oldcontext;
	ExprState  *compiled;

	if (!NeedsNoPlanning(predicate))
		return ExecPrepareQual(predicate, estate);
	oldcontext = MemoryContextSwitchTo(estate->es_query_cxt);
	compiled = ExecInitQual(predicate, NULL);
	MemoryContextSwitchTo(oldcontext);
	return compiled;
}

/* Does what ExecPrepareCheck() does, for a list in the query's context. */
ExprState *
AbreastPreparePartitionCheck(List *constraint, EState *estate)
{
	Assert(CurrentMemoryContext == estate->es_query_cxt);
	return NeedsNoPlanning(constraint) ? ExecInitCheck(constraint, NULL) :
		ExecPrepareCheck(constraint, estate);
}
