/*-------------------------------------------------------------------------
 *
 * inputs.c
 *	  Finds what in a query rules out a remembered plan, or needs an input's
 *	  value.
 *
 * The hooks of a trial see what the planner folds and estimates.  This file is
 * for the uses of a value that pass no hook, which have to be found in the
 * query beforehand.  Pinning too much costs only classes, so in doubt we pin.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/plancache/trial/inputs.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "private.h"

typedef struct InputSearch
{
	Shape	   *shape;
	bool		pinned_more;
} InputSearch;

static bool
PinInputs(Node *node, InputSearch *search)
{
	Shape	   *shape = search->shape;
	int			found;

	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, PinInputs, search, 0);
	if ((found = InputOf(shape, node)) < 0)
		return expression_tree_walker(node, PinInputs, search);

	/* in a trial, a parameter also stands for its twins */
	for (int i = found; i < shape->ninputs; i++)
	{
		if (i == found ||
			(shape->examined && IsA(node, Param) &&
			 shape->inputs[i].twin == found))
		{
			search->pinned_more |= !shape->inputs[i].pinned;
			shape->inputs[i].pinned = true;
		}
	}
	return false;
}

/*
 * Make the inputs in an expression constants in all later plans.  Returns true
 * if any was not so already.
 */
bool
PinInputsIn(Shape *shape, Node *expr)
{
	InputSearch search = {shape};

	PinInputs(expr, &search);
	return search.pinned_more;
}

/* Returns true, which ends the walk. */
static bool
Decline(Shape *shape, Reason reason)
{
	shape->obstacle = reason;
	return true;
}

static bool
ExamineQuery(Query *query, Shape *shape)
{
	if (query->commandType == CMD_MERGE || query->commandType == CMD_UTILITY)
		return Decline(shape, Because(REASON_UNSUPPORTED, "MERGE"));

	/*
	 * The planner matches these with indexes or with other expressions, and a
	 * parameter does not equal the constant that it stands for.
	 */
	PinInputsIn(shape, (Node *) query->windowClause);
	if (query->onConflict != NULL)
	{
		PinInputsIn(shape, (Node *) query->onConflict->arbiterElems);
		PinInputsIn(shape, query->onConflict->arbiterWhere);
	}

	foreach_node(RangeTblEntry, rte, query->rtable)
	{
		const char *unsupported =
			rte->relkind == RELKIND_FOREIGN_TABLE ? "foreign table" :
			rte->tablesample != NULL ? "TABLESAMPLE" :
			rte->rtekind == RTE_TABLEFUNC ? "table function" :
			rte->rtekind == RTE_NAMEDTUPLESTORE ? "transition table" : NULL;

		if (unsupported != NULL)
			return Decline(shape, Because(REASON_UNSUPPORTED, unsupported));
		PinInputsIn(shape, (Node *) rte->groupexprs);

		/* a function that it has folded needs no scan */
		foreach_node(RangeTblFunction, function, rte->functions)
		{
			if (HowFoldable(function->funcexpr) == FOLDS_ALWAYS)
				PinInputsIn(shape, function->funcexpr);
		}
	}
	return false;
}

/*
 * If the planner knows the LIMIT of an EXISTS to be positive, it may make a
 * join, and drops the select list with any errors in it.  An outer column in
 * the LIMIT can turn into any input, once subqueries are pulled up.
 */
static void
PinForExists(Shape *shape, Query *subquery)
{
	Node	   *limit = subquery->limitCount;

	if (limit != NULL)
		PinInputsIn(shape, HowFoldable(limit) != FOLDS_NEVER ?
					limit : (Node *) shape->query);
}

static bool
ExamineNode(Node *node, Shape *shape)
{
	if (node == NULL || IsA(node, Var))
		return false;
	if (IsA(node, Query))
		return ExamineQuery((Query *) node, shape) ||
			query_tree_walker((Query *) node, ExamineNode, shape,
							  QTW_IGNORE_JOINALIASES);

	if (IsA(node, SubLink) && ((SubLink *) node)->subLinkType == EXISTS_SUBLINK)
		PinForExists(shape, castNode(Query, ((SubLink *) node)->subselect));
	return expression_tree_walker(node, ExamineNode, shape);
}

/*
 * Does a query have a join that the planner may refuse, unless it can simplify
 * it?
 *
 * A full join needs a condition that can be hashed or merged, and rows cannot
 * be locked on the nullable side of an outer join.  Constants can make such a
 * join an inner one, so stock might fail for other values where our plan would
 * not.
 */
static bool
HasDelicateJoin(Node *node, bool *locks_rows)
{
	if (node == NULL || IsA(node, Var))
		return false;
	if (IsA(node, Query))
	{
		*locks_rows |= ((Query *) node)->rowMarks != NIL;
		return query_tree_walker((Query *) node, HasDelicateJoin, locks_rows,
								 QTW_IGNORE_JOINALIASES);
	}
	if (IsA(node, JoinExpr) &&
		(((JoinExpr *) node)->jointype == JOIN_FULL ||
		 (*locks_rows && ((JoinExpr *) node)->jointype != JOIN_INNER)))
		return true;
	return expression_tree_walker(node, HasDelicateJoin, locks_rows);
}

/*
 * Pin all inputs but those that an operator takes with a column, which is
 * strict for any value.
 */
static bool
PinUnlessCompared(Node *node, Shape *shape)
{
	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, PinUnlessCompared, shape,
								 QTW_IGNORE_JOINALIASES);
	if (IsA(node, JoinExpr) && ((JoinExpr *) node)->jointype == JOIN_FULL)
		PinInputsIn(shape, ((JoinExpr *) node)->quals);
	if (IsA(node, Const) || IsA(node, Param))
		PinInputsIn(shape, node);
	if (is_opclause(node) && list_length(((OpExpr *) node)->args) == 2 &&
		IsA(strip_implicit_coercions(linitial(((OpExpr *) node)->args)), Var) &&
		HowFoldable(lsecond(((OpExpr *) node)->args)) == FOLDS_ALWAYS)
		return false;
	return expression_tree_walker(node, PinUnlessCompared, shape);
}

/* If there is such a join in a query, or in a list of its parts, pin for it. */
void
PinForDelicateJoins(Shape *shape, Node *parts)
{
	bool		locks_rows = false;

	if (shape->ninputs > 0 && HasDelicateJoin(parts, &locks_rows))
		PinUnlessCompared(parts, shape);
}

/*
 * Examine what inlining has added to a query.  An obstacle there is not the
 * shape's for good, since a prepared statement can outlast a function's body.
 */
Reason
ExamineInlined(Shape *shape, Node *inlined)
{
	Reason		reason;

	ExamineNode(inlined, shape);
	reason = shape->obstacle;
	shape->obstacle = REASON_NONE;
	return reason;
}

static bool
Examine(void *arg)
{
	Shape	   *shape = arg;
	Query	   *query = shape->query;

	/* The planner folds around a boolean by its value. */
	for (int i = 0; i < shape->ninputs; i++)
		shape->inputs[i].pinned = shape->inputs[i].type == BOOLOID ||
			shape->inputs[i].type == UNKNOWNOID;

	ExamineNode((Node *) query, shape);
	PinForDelicateJoins(shape, (Node *) query);
	return true;
}

/*
 * Look at a shape's query before its first trial, and say why it can have
 * none.
 */
Reason
ExamineShape(Shape *shape)
{
	/* under the guard, because a deep query can run our walks out of stack */
	if (!shape->examined && shape->obstacle == REASON_NONE)
	{
		if (!RunGuarded(Examine, shape, false))
			shape->obstacle = Because(REASON_CACHE_LIMIT, "depth");
		if (shape->obstacle != REASON_NONE)
			shape->cause = TakeCause(shape->obstacle);
	}
	shape->examined = true;
	return shape->obstacle;
}
