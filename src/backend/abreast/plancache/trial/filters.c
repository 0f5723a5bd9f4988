/*-------------------------------------------------------------------------
 *
 * filters.c
 *	  Keeps a plan's filters in stock's order, however long its lists are.
 *
 * The planner puts the cheaper of two filters first, and a list that is not
 * hashed costs by its length.  The order matters if either filter can fail or
 * has an effect, as in "kind = ANY ($1) AND value::int > 0".  So a class holds
 * only for lengths that leave each such pair as it is (PLANCACHE-7).
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/plancache/trial/filters.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "private.h"
#include "utils/array.h"
#include "utils/lsyscache.h"

#define LONGEST_LIST ((int) MaxArraySize)

/*
 * A leakproof filter that costs fewer operators than this need not wait for
 * those of row security.  It is the number in order_qual_clauses().
 */
#define CHEAP_OPERATORS 10

/* The lengths of a list that keep the order of the filters seen so far. */
typedef struct Lengths
{
	Param	   *list;
	int			present;
	int			least;
	int			most;
} Lengths;

typedef struct Filter
{
	Node	   *clause;			/* a copy, and perhaps a RestrictInfo */
	List	   *lists;			/* the Lengths that change its cost */
	bool		harmless;
} Filter;

/* Two filters, in the order that they keep if they cost the same. */
typedef struct FilterPair
{
	Trial	   *trial;
	PlannerInfo *root;
	Filter	   *first;
	Filter	   *second;
} FilterPair;

/*
 * Does it use a value from another query?  A subquery runs when its value is
 * first wanted, and contain_leaked_vars() overlooks calls on such values.
 */
static bool
UsesAnotherQuery(Node *node, void *context)
{
	if (node == NULL)
		return false;
	if (IsA(node, Param))
		return ((Param *) node)->paramkind != PARAM_EXTERN;
	if (IsA(node, Var))
		return ((Var *) node)->varlevelsup > 0;
	return expression_tree_walker(node, UsesAnotherQuery, context);
}

/*
 * Can it neither fail for some row nor have an effect?  A B-tree's comparison
 * is taken not to fail.
 */
bool
IsHarmless(Node *clause)
{
	check_stack_depth();
	if (IsA(clause, BoolExpr))
	{
		foreach_ptr(Node, arg, ((BoolExpr *) clause)->args)
		{
			if (!IsHarmless(arg))
				return false;
		}
		return true;
	}
	if (contain_volatile_functions(clause) || UsesAnotherQuery(clause, NULL))
		return false;
	if (ComparedArguments(clause) != NIL &&
		get_op_index_interpretation(OperatorOf(clause)) != NIL)
		clause = (Node *) ComparedArguments(clause);
	return !contain_leaked_vars(clause);
}

/* The planner remembers the cost of a filter, and of each arm of an OR. */
static void
ForgetCosts(Node *clause)
{
	if (clause == NULL)
		return;
	if (IsA(clause, RestrictInfo))
	{
		((RestrictInfo *) clause)->eval_cost.startup = -1;
		ForgetCosts((Node *) ((RestrictInfo *) clause)->orclause);
	}
	else if (IsA(clause, BoolExpr))
	{
		foreach_ptr(Node, arm, ((BoolExpr *) clause)->args)
			ForgetCosts(arm);
	}
}

/* What a filter would cost for each row, if a list had this length. */
static Cost
CostWith(Trial *trial, PlannerInfo *root, Filter *filter, Param *list,
		 int length)
{
	QualCost	cost;

	ForgetCosts(filter->clause);
	trial->supposed_list = list->paramid;
	trial->supposed_length = length;
	cost_qual_eval_node(&cost, filter->clause, root);
	trial->supposed_list = 0;
	return cost.per_tuple;
}

/*
 * What the planner is shown of that list.  It reads only the dimensions, so
 * there are no elements.
 */
Node *
SupposedList(Trial *trial, Param *list)
{
	ArrayType  *array = palloc0(ARR_OVERHEAD_NONULLS(1));

	SET_VARSIZE(array, ARR_OVERHEAD_NONULLS(1));
	ARR_NDIM(array) = 1;
	ARR_DIMS(array)[0] = trial->supposed_length;
	return (Node *) makeConst(list->paramtype, -1, InvalidOid, -1,
							  PointerGetDatum(array), false, false);
}

static Index
SecurityLevel(Filter *filter, Cost cost)
{
	RestrictInfo *restriction = (RestrictInfo *) filter->clause;

	if (!IsA(restriction, RestrictInfo) ||
		(restriction->leakproof && cost < CHEAP_OPERATORS * cpu_operator_cost))
		return 0;
	return restriction->security_level;
}

/* Would the planner swap the two, if a list had this length? */
static bool
WouldSwap(FilterPair *pair, Param *list, int length)
{
	Cost		first = CostWith(pair->trial, pair->root, pair->first, list, length);
	Cost		second = CostWith(pair->trial, pair->root, pair->second, list, length);
	Index		first_level = SecurityLevel(pair->first, first);
	Index		second_level = SecurityLevel(pair->second, second);

	return first_level != second_level ?
		second_level < first_level : second < first;
}

/* How far a list can go towards a length without changing the order. */
static int
FurthestLength(FilterPair *pair, Lengths *lengths, int extreme)
{
	int			same = lengths->present;
	int			other = extreme;
	bool		swapped;

	if (other == same)
		return extreme;
	swapped = WouldSwap(pair, lengths->list, same);
	if (WouldSwap(pair, lengths->list, other) == swapped)
		return extreme;
	while (abs(other - same) > 1)
	{
		int			middle = same + (other - same) / 2;

		if (WouldSwap(pair, lengths->list, middle) == swapped)
			same = middle;
		else
			other = middle;
	}
	return same;
}

/*
 * Where the order changes for one list depends on the lengths of the others, so
 * only one may vary.  The longest is the likeliest to.
 */
static void
KeepOrder(FilterPair *pair)
{
	List	   *lists = list_union_ptr(pair->first->lists, pair->second->lists);
	Lengths    *longest = NULL;

	foreach_ptr(Lengths, lengths, lists)
	{
		if (longest == NULL || lengths->present > longest->present)
			longest = lengths;
	}
	foreach_ptr(Lengths, lengths, lists)
	{
		if (lengths == longest)
		{
			lengths->least = FurthestLength(pair, lengths, lengths->least);
			lengths->most = FurthestLength(pair, lengths, lengths->most);
		}
		else
			lengths->least = lengths->most = lengths->present;
	}
	list_free(lists);
}

/* Find a list among those of the node's filters, or add it. */
static Lengths *
LengthsOf(Trial *trial, Param *list, List **all)
{
	Lengths    *lengths;
	AnyArrayType *array;

	foreach_ptr(Lengths, known, *all)
	{
		if (equal(known->list, list))
			return known;
	}
	array = DatumGetAnyArrayP(trial->hints->params[list->paramid - 1].value);
	lengths = palloc0_object(Lengths);
	lengths->list = list;
	lengths->present = ArrayGetNItems(AARR_NDIM(array), AARR_DIMS(array));
	lengths->most = LONGEST_LIST;
	*all = lappend(*all, lengths);
	return lengths;
}

static bool
FindArrayParams(Node *node, List **params)
{
	if (node == NULL)
		return false;
	if (IsA(node, Param) && BareParam(node) != NULL &&
		OidIsValid(get_base_element_type(exprType(node))))
		*params = list_append_unique(*params, node);
	return expression_tree_walker(node, FindArrayParams, params);
}

static Filter *
MakeFilter(Trial *trial, PlannerInfo *root, Node *clause, List **lists)
{
	Filter	   *filter = palloc0_object(Filter);
	List	   *params = NIL;

	filter->clause = copyObject(clause);
	if (IsA(clause, RestrictInfo))
		clause = (Node *) ((RestrictInfo *) clause)->clause;
	filter->harmless = IsHarmless(clause);
	FindArrayParams(clause, &params);
	foreach_node(Param, list, params)
	{
		if (!HasFixedLength(trial, (Node *) list) &&
			CostWith(trial, root, filter, list, 0) !=
			CostWith(trial, root, filter, list, LONGEST_LIST))
			filter->lists = lappend(filter->lists, LengthsOf(trial, list, lists));
	}
	return filter;
}

/* The planner is about to put these filters of one node in order. */
void
NoteTrialFilters(Trial *trial, PlannerInfo *root, List *clauses)
{
	List	   *filters = NIL;
	List	   *lists = NIL;

	foreach_ptr(Node, clause, clauses)
	{
		FilterPair	pair = {trial, root};

		pair.second = MakeFilter(trial, root, clause, &lists);
		foreach_ptr(Filter, earlier, filters)
		{
			pair.first = earlier;
			if (!pair.first->harmless || !pair.second->harmless)
				KeepOrder(&pair);
		}
		filters = lappend(filters, pair.second);
	}
	foreach_ptr(Lengths, lengths, lists)
	{
		if (lengths->least > 0)
			PinListSize(trial, (Node *) lengths->list, lengths->least);
		if (lengths->most < LONGEST_LIST)
			PinListSize(trial, (Node *) lengths->list, lengths->most + 1);
	}
}
