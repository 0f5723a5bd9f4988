/*-------------------------------------------------------------------------
 *
 * keys.c
 *	  Pins the values in a sort key or an aggregate, if an index could match it.
 *
 * The planner matches such an expression with those of indexes and of extended
 * statistics, and a parameter does not equal the constant that it stands for.
 * If no table has an expression of the same form, no value could match, so one
 * plan serves "ORDER BY place <-> $1" for all (PLANCACHE-9).
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/plancache/trial/keys.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "private.h"

typedef struct KeySearch
{
	Trial	   *trial;
	List	   *stored;			/* the expressions that might be matched */
} KeySearch;

/* Might the two be equal for some values?  This looks only at their tops. */
static bool
MayBeEqual(Node *expr, Node *stored)
{
	while (IsA(stored, RelabelType))
		stored = (Node *) ((RelabelType *) stored)->arg;
	if (nodeTag(expr) != nodeTag(stored))
		return false;
	if (IsA(expr, FuncExpr))
		return ((FuncExpr *) expr)->funcid == ((FuncExpr *) stored)->funcid;
	return !IsA(expr, OpExpr) ||
		((OpExpr *) expr)->opno == ((OpExpr *) stored)->opno;
}

static bool
PinMatches(Node *node, KeySearch *search)
{
	if (node == NULL)
		return false;
	foreach_ptr(Node, stored, search->stored)
	{
		if (MayBeEqual(node, stored))
			PinTrialInputs(search->trial, node);
	}
	return expression_tree_walker(node, PinMatches, search);
}

/* The planner has simplified an expression, which may be such a key. */
void
NoteTrialKey(Trial *trial, Node *expr)
{
	if (IsA(expr, Aggref) || IsA(expr, WindowFunc) ||
		(IsA(expr, TargetEntry) &&
		 ((TargetEntry *) expr)->ressortgroupref != 0))
		DoubtInputs(trial, expr);
}

/* It has made the paths of a query, so its keys and its tables are known. */
void
PinMatchingKeys(Trial *trial, PlannerInfo *root)
{
	KeySearch	search = {trial};

	for (int i = 1; i < root->simple_rel_array_size; i++)
	{
		RelOptInfo *rel = root->simple_rel_array[i];

		foreach_node(IndexOptInfo, index, rel ? rel->indexlist : NIL)
			search.stored = list_concat(search.stored, index->indexprs);
		foreach_node(StatisticExtInfo, statistics, rel ? rel->statlist : NIL)
			search.stored = list_concat(search.stored, statistics->exprs);
	}
	if (search.stored != NIL)
		PinMatches((Node *) trial->doubtful, &search);

	/*
	 * An expression that equals a key of grouping sets is read from that key,
	 * and so is null in the sets that lack it.
	 */
	if (root->parse->groupingSets != NIL)
	{
		search.stored = get_sortgrouplist_exprs(root->parse->groupClause,
												root->processed_tlist);
		PinMatches((Node *) root->processed_tlist, &search);
		PinMatches(root->parse->havingQual, &search);
	}
}
