/*-------------------------------------------------------------------------
 *
 * counts.c
 *	  Follows the values that the planner reads as numbers of rows.
 *
 * Those are LIMIT and OFFSET, and the arguments of a function that returns a
 * set.  The executor takes a parameter for any of them, so they only decide
 * which plan is fit, and each is an estimate (PLANCACHE-9).
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/plancache/trial/counts.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "private.h"
#include "utils/array.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

/*
 * Only the ratios of estimates are compared, so none may be zero.  This is
 * added to each length.  It puts an empty list at a fifth of a list of one,
 * and hardly changes the ratios of longer ones.
 */
#define EMPTY_LIST_LENGTH	0.25

static bool
IsAbsent(Node *value)
{
	return value == NULL ||
		(IsA(value, Const) && ((Const *) value)->constisnull);
}

/*
 * With no LIMIT, an OFFSET of zero gets no node in the plan.  So the class
 * holds only for zero, or only for other numbers.
 */
static void
PinWhetherSkipping(Trial *trial, Query *query)
{
	Const	   *offset = castNode(Const,
								  ReplaceParams(query->limitOffset, ParamValue,
												trial->hints));
	Const	   *zero = makeConst(INT8OID, -1, InvalidOid, sizeof(int64),
								 Int64GetDatum(0), false, FLOAT8PASSBYVAL);

	PinTest(trial, F_INT8EQ, query->limitOffset, zero);
	if (DatumGetInt64(offset->constvalue) == 0)
		query->limitOffset = (Node *) zero;
}

/*
 * The planner has costed a query by the rows that it must fetch, and is about
 * to add the node that skips and counts them.  The query above goes by the
 * rows that are left, so each of the two numbers is an estimate.
 */
void
NoteTrialLimit(Trial *trial, Query *query)
{
	Node	   *count;
	Node	   *offset;
	List	   *terms = NIL;

	if (IsAbsent(query->limitCount) && query->limitOffset != NULL &&
		BareParam(query->limitOffset) != NULL)
		PinWhetherSkipping(trial, query);

	count = FollowValue(trial, query->limitCount);
	offset = FollowValue(trial, query->limitOffset);
	if (!IsAbsent(count))
		NoteTrialCount(trial, NOTE_LIMIT, terms = list_make1(count));
	if (ContainsExternParam(offset, NULL))
		NoteTrialCount(trial, NOTE_LIMIT, lappend(terms, offset));
}

/* It wants to know how many rows an expression returns. */
void
NoteTrialRows(Trial *trial, Node *expr)
{
	FuncExpr   *call;
	Oid			support = InvalidOid;
	bool		all_values = true;

	if (IsA(expr, FuncExpr) && ((FuncExpr *) expr)->funcretset)
		support = get_func_support(((FuncExpr *) expr)->funcid);
	else if (IsA(expr, OpExpr) && ((OpExpr *) expr)->opretset)
		support = get_func_support(get_opcode(((OpExpr *) expr)->opno));

	/* without one, the number is in the catalog */
	if (!OidIsValid(support))
		return;

	/* an extension's could read anything */
	if (support >= FirstUnpinnedObjectId || !IsA(expr, FuncExpr))
	{
		(void) FollowValue(trial, expr);
		return;
	}

	call = copyObject((FuncExpr *) expr);
	if (support == F_ARRAY_UNNEST_SUPPORT)
	{
		Node	   *list = linitial(call->args);

		if (HasFixedLength(trial, list))
			AddStableOperands(list, trial);
		else if ((list = FollowValue(trial, list)) != NULL)
			NoteTrialLength(trial, list);
		return;
	}

	/* the others count a series, if they know all of its arguments */
	foreach_ptr(Node, arg, call->args)
	{
		Node	   *value = FollowValue(trial, arg);

		lfirst(list_nth_cell(call->args, foreach_current_index(arg))) = value;
		all_values &= value != NULL;
	}
	if (all_values)
		NoteTrialCount(trial, NOTE_ROWS, list_make1(call));
}

/* The planner costs a list by its length, whatever is in it. */
static double
MeasureLength(const Estimate *estimate, ParamListInfo params)
{
	int			id = linitial_node(Param, estimate->clauses)->paramid;
	AnyArrayType *list = DatumGetAnyArrayP(params->params[id - 1].value);

	return ArrayGetNItems(AARR_NDIM(list), AARR_DIMS(list)) + EMPTY_LIST_LENGTH;
}

/*
 * A plan that stops early gains from more rows that pass, and from fewer that
 * are wanted.  The evidence asks for one planned point below in all estimates
 * and one above, so this must fall as the limit rises, or few rows with a high
 * limit would seem to lie between two points where that plan is good.
 *
 * A negative number is left for the executor to refuse, as it is by stock.
 */
static double
MeasureLimit(const Estimate *estimate, ParamListInfo params)
{
	double		rows = 0;

	foreach_ptr(Node, term, estimate->clauses)
	{
		Datum		value = IsA(term, Const) ? ((Const *) term)->constvalue :
			params->params[BareParam(term)->paramid - 1].value;

		rows += (double) Max(DatumGetInt64(value), 0);
	}
	return 1 / Max(rows, 1);
}

/* A series needs none of the planner's state but the values. */
static double
MeasureRows(const Estimate *estimate, ParamListInfo params)
{
	PlannerGlobal glob = {.type = T_PlannerGlobal,.boundParams = params};
	PlannerInfo root = {
		.type = T_PlannerInfo,.glob = &glob,.planner_cxt = CurrentMemoryContext
	};

	return expression_returns_set_rows(&root, linitial(estimate->clauses));
}

/* Make, in a context, the estimate for a note that is of no table. */
Estimate *
MakeCountEstimate(const Note *note, MemoryContext context)
{
	MemoryContext oldcontext = MemoryContextSwitchTo(context);
	Estimate   *estimate = palloc0_object(Estimate);

	Assert(note->kind == NOTE_LENGTH || note->kind == NOTE_LIMIT ||
		   note->kind == NOTE_ROWS);

	estimate->measure = note->kind == NOTE_LENGTH ? MeasureLength :
		note->kind == NOTE_LIMIT ? MeasureLimit : MeasureRows;
	estimate->calls_planner = note->kind == NOTE_ROWS;
	estimate->clauses = copyObject(note->clauses);
	MemoryContextSwitchTo(oldcontext);
	return estimate;
}
