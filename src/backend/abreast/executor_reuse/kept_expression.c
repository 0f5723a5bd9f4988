/*-------------------------------------------------------------------------
 *
 * kept_expression.c
 *	  Which expressions can be kept, and what must be reset in them.
 *
 * The list names what is allowed, so that whatever a later release of
 * PostgreSQL adds is declined.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/executor_reuse/kept_expression.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "abreast/stack_use.h"
#include "access/transam.h"
#include "catalog/objectaccess.h"
#include "catalog/pg_aggregate.h"
#include "executor/execExpr.h"
#include "kept_internal.h"
#include "nodes/nodeFuncs.h"

/*
 * Does the expression hold anything whose compiled form can go out of date
 * while its plan stays valid, or has state that we do not reset?  *unsafe is
 * then that node, or NULL if it is too deep to tell.
 */
static bool
HasUnsafeExpression(Node *node, Node **unsafe)
{
	if (node == NULL)
		return false;
	*unsafe = NULL;
	if (TreeIsTooDeep())
		return true;

	*unsafe = node;
	switch (nodeTag(node))
	{
		case T_ArrayCoerceExpr:
		case T_ArrayExpr:
		case T_BoolExpr:
		case T_BooleanTest:
		case T_CaseExpr:
		case T_CaseTestExpr:
		case T_CoalesceExpr:
		case T_CoerceViaIO:
		case T_Const:
		case T_ConvertRowtypeExpr:
		case T_DistinctExpr:
		case T_FieldSelect:
		case T_FuncExpr:
		case T_List:
		case T_NextValueExpr:
		case T_NullIfExpr:
		case T_NullTest:
		case T_OpExpr:
		case T_Param:
		case T_RangeTblFunction:
		case T_RelabelType:
		case T_ReturningExpr:
		case T_RowCompareExpr:
		case T_RowExpr:
		case T_SQLValueFunction:
		case T_ScalarArrayOpExpr:
		case T_SortGroupClause:
		case T_SubPlan:
		case T_TargetEntry:
		case T_Var:
		case T_WindowFuncRunCondition:
			break;

		case T_Aggref:
			/* a user's may have an initial value that depends on settings */
			if (((Aggref *) node)->aggfnoid >= FirstUnpinnedObjectId ||
				((Aggref *) node)->aggkind != AGGKIND_NORMAL)
				return true;
			break;

		case T_WindowFunc:
			/* so may a user's aggregate over a window */
			if (((WindowFunc *) node)->winfnoid >= FirstUnpinnedObjectId)
				return true;
			break;

		case T_MinMaxExpr:
			/* a composite type can gain a column that cannot be compared */
			if (((MinMaxExpr *) node)->minmaxtype >= FirstUnpinnedObjectId)
				return true;
			break;

		case T_SubscriptingRef:
			/* an extension's handler could keep anything in its workspace */
			if (((SubscriptingRef *) node)->refcontainertype >=
				FirstUnpinnedObjectId ||
				((SubscriptingRef *) node)->refassgnexpr != NULL)
				return true;
			break;

		default:
			return true;
	}
	return expression_tree_walker(node, HasUnsafeExpression, unsafe);
}

/* Each is an expression, a list of them, or NULL. */
KeptVerdict
KeptJudgeExpressions(void *first, void *second)
{
	Node	   *unsafe;

	if (!HasUnsafeExpression(first, &unsafe) &&
		!HasUnsafeExpression(second, &unsafe))
		return KEPT_ELIGIBLE;
	if (unsafe == NULL)
		return Because(KEPT_EXPRESSION, "depth");
	if (IsA(unsafe, Aggref))
		return BecauseOfFunction(KEPT_EXPRESSION, ((Aggref *) unsafe)->aggfnoid);
	if (IsA(unsafe, WindowFunc))
		return BecauseOfFunction(KEPT_EXPRESSION, ((WindowFunc *) unsafe)->winfnoid);
	return BecauseOfNode(KEPT_EXPRESSION, unsafe);
}

static bool
FindSubplan(Node *node, void *context)
{
	return node != NULL &&
		(IsA(node, SubPlan) || TreeIsTooDeep() ||
		 expression_tree_walker(node, FindSubplan, context));
}

/* Like contain_subplans(), but says yes where that would run out of stack. */
bool
KeptMayHaveSubplan(void *expression)
{
	return FindSubplan(expression, NULL);
}

/* Find what must be reset in a compiled expression, which may be NULL. */
void
KeptCaptureExpression(KeptExecutor *kept, ExprState *expression)
{
	if (expression == NULL)
		return;
	Assert(IsA(expression, ExprState));
	KeptNotePart(kept, expression);
	KeptDependOnExpression(kept, expression);

	for (int i = 0; i < expression->steps_len; i++)
	{
		ExprEvalStep *step = &expression->steps[i];

		switch (ExecEvalStepOp(expression, step))
		{
			case EEOP_FUNCEXPR:
			case EEOP_FUNCEXPR_STRICT:
			case EEOP_FUNCEXPR_STRICT_1:
			case EEOP_FUNCEXPR_STRICT_2:
			case EEOP_FUNCEXPR_FUSAGE:
			case EEOP_FUNCEXPR_STRICT_FUSAGE:
			case EEOP_DISTINCT:
			case EEOP_NOT_DISTINCT:
			case EEOP_NULLIF:
				KeptCaptureCall(kept, step->d.func.fcinfo_data);
				break;
			case EEOP_IOCOERCE:
			case EEOP_IOCOERCE_SAFE:
				KeptCaptureCall(kept, step->d.iocoerce.fcinfo_data_out);
				KeptCaptureCall(kept, step->d.iocoerce.fcinfo_data_in);
				break;
			case EEOP_MINMAX:
				KeptCaptureCall(kept, step->d.minmax.fcinfo_data);
				break;
			case EEOP_ROWCOMPARE_STEP:
				KeptCaptureCall(kept, step->d.rowcompare_step.fcinfo_data);
				break;
			case EEOP_SCALARARRAYOP:
				KeptCaptureCall(kept, step->d.scalararrayop.fcinfo_data);
				break;
			case EEOP_HASHDATUM_FIRST:
			case EEOP_HASHDATUM_FIRST_STRICT:
			case EEOP_HASHDATUM_NEXT32:
			case EEOP_HASHDATUM_NEXT32_STRICT:
				KeptCaptureCall(kept, step->d.hashdatum.fcinfo_data);
				break;
			case EEOP_PARAM_CALLBACK:
				KeptCaptureParameter(kept, expression, step);
				break;
			case EEOP_ARRAYCOERCE:
				KeptCaptureExpression(kept, step->d.arraycoerce.elemexprstate);
				break;
			case EEOP_ROW:
				KeptDependOnRowType(kept, step->d.row.tupdesc);
				break;

				/* Its table is made again, so the array may be a parameter. */
			case EEOP_HASHED_SCALARARRAYOP:
				KeptCaptureCall(kept, step->d.hashedscalararrayop.fcinfo_data);
				KeptCaptureImage(kept, step, sizeof(ExprEvalStep));
				break;

				/* These remember a row type from their first run. */
			case EEOP_CONVERT_ROWTYPE:
				KeptCaptureImage(kept, step->d.convert_rowtype.incache,
								 sizeof(ExprEvalRowtypeCache));
				KeptCaptureImage(kept, step->d.convert_rowtype.outcache,
								 sizeof(ExprEvalRowtypeCache));
				KeptCaptureImage(kept, step, sizeof(ExprEvalStep));
				break;
			case EEOP_FIELDSELECT:
			case EEOP_NULLTEST_ROWISNULL:
			case EEOP_NULLTEST_ROWISNOTNULL:
			case EEOP_WHOLEROW:
				KeptCaptureImage(kept, step, sizeof(ExprEvalStep));
				break;

			default:
				break;
		}
	}
}

void
KeptCaptureExpressions(KeptExecutor *kept, List *expressions)
{
	foreach_ptr(ExprState, expression, expressions)
		KeptCaptureExpression(kept, expression);
}

/*
 * Repeat a part of the build for one execution.  The object access hook has
 * heard of its functions already, with all the others.
 */
void
KeptCompileAgain(void (*compile) (PlanState *node), PlanState *node)
{
	object_access_hook_type hook = object_access_hook;

	Assert(CurrentMemoryContext == node->state->es_query_cxt);
	object_access_hook = NULL;
	PG_TRY();
	{
		compile(node);
	}
	PG_FINALLY();
	{
		object_access_hook = hook;
	}
	PG_END_TRY();
}

/*
 * A type's sort support may keep anything, so each execution has its own.  It
 * is for the same key as the one that was built.
 */
void
KeptRenewSortSupport(SortSupport fresh, SortSupport built,
					 Oid ordering_operator)
{
	Assert(!built->abbreviate);
	memset(fresh, 0, sizeof(SortSupportData));
	fresh->ssup_cxt = CurrentMemoryContext;
	fresh->ssup_collation = built->ssup_collation;
	fresh->ssup_nulls_first = built->ssup_nulls_first;
	fresh->ssup_attno = built->ssup_attno;
	PrepareSortSupportFromOrderingOp(ordering_operator, fresh);
}
