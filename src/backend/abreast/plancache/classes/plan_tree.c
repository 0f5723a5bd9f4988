/*-------------------------------------------------------------------------
 *
 * plan_tree.c
 *	  The plan nodes that can be remembered, and where their expressions are.
 *
 * The table names what is allowed, so that whatever a later release of
 * PostgreSQL adds is declined.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/plancache/classes/plan_tree.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_attribute.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "nodes/plannodes.h"
#include "optimizer/planmain.h"
#include "parser/parsetree.h"
#include "private.h"
#include "utils/syscache.h"

/* Enough for each row of the table below. */
#define MAX_FIELDS 5

/*
 * A parameter costs a little more than a constant for each row that meets it.
 * A plan gets constants if the number of such parameters times its cost passes
 * this limit, where that comes to about as much as a copy of the plan.
 *
 * A copy also does without a kept executor.  So a higher limit favours plans
 * that handle few rows, and a lower one those that handle many.
 */
#define MAX_WEIGHTED_COST	100.0

/*
 * Every field that can hold a parameter must be listed.  One that is not would
 * keep its parameter in a copy that is run with none, and would not be
 * compared with stock's.
 */
typedef struct PlanKind
{
	NodeTag		tag;

	/* Offsets, or 0.  Every node also has a target list and a filter. */
	uint16		expressions[MAX_FIELDS];
	uint16		children;		/* a list of plans */
} PlanKind;

#define JOIN_FILTER offsetof(Join, joinqual)

static const PlanKind plan_kinds[] = {
	{
		T_IndexScan,
		{
			offsetof(IndexScan, indexqual),
			offsetof(IndexScan, indexqualorig),
			offsetof(IndexScan, indexorderby),
			offsetof(IndexScan, indexorderbyorig),
		}
	},
	{
		T_IndexOnlyScan,
		{
			offsetof(IndexOnlyScan, indexqual),
			offsetof(IndexOnlyScan, recheckqual),
			offsetof(IndexOnlyScan, indexorderby),
		}
	},
	{T_SeqScan},
	{T_Limit, {offsetof(Limit, limitOffset), offsetof(Limit, limitCount)}},
	{T_NestLoop, {JOIN_FILTER}},
	{
		T_HashJoin,
		{
			JOIN_FILTER,
			offsetof(HashJoin, hashclauses),
			offsetof(HashJoin, hashkeys),
		}
	},
	{T_MergeJoin, {JOIN_FILTER, offsetof(MergeJoin, mergeclauses)}},
	{T_Hash, {offsetof(Hash, hashkeys)}},
	{T_Result, {offsetof(Result, resconstantqual)}},
	{T_BitmapHeapScan, {offsetof(BitmapHeapScan, bitmapqualorig)}},
	{
		T_BitmapIndexScan,
		{
			offsetof(BitmapIndexScan, indexqual),
			offsetof(BitmapIndexScan, indexqualorig),
		}
	},
	{T_BitmapAnd, {0}, offsetof(BitmapAnd, bitmapplans)},
	{T_BitmapOr, {0}, offsetof(BitmapOr, bitmapplans)},
	{
		T_ModifyTable,
		{
			offsetof(ModifyTable, withCheckOptionLists),
			offsetof(ModifyTable, returningLists),
			offsetof(ModifyTable, onConflictSet),
			offsetof(ModifyTable, onConflictWhere),
		}
	},
	{T_Append, {0}, offsetof(Append, appendplans)},
	{T_MergeAppend, {0}, offsetof(MergeAppend, mergeplans)},
	{T_FunctionScan, {offsetof(FunctionScan, functions)}},
	{T_ValuesScan, {offsetof(ValuesScan, values_lists)}},
	{T_Memoize, {offsetof(Memoize, param_exprs)}},
	{
		T_WindowAgg,
		{
			offsetof(WindowAgg, startOffset),
			offsetof(WindowAgg, endOffset),
			offsetof(WindowAgg, runCondition),
			offsetof(WindowAgg, runConditionOrig),
		}
	},
	{T_Agg},
	{T_CteScan},
	{T_Group},
	{T_IncrementalSort},
	{T_LockRows},
	{T_Material},
	{T_ProjectSet},
	{T_RecursiveUnion},
	{T_SetOp},
	{T_Sort},
	{T_SubqueryScan},
	{T_Unique},
	{T_WorkTableScan},
};

typedef struct Replacement
{
	ParamReplacer replacer;
	void	   *context;
} Replacement;

/* Returns NULL for a node that is not allowed.  The commonest come first. */
static const PlanKind *
KindOf(Plan *plan)
{
	for (int i = 0; i < lengthof(plan_kinds); i++)
	{
		if (plan_kinds[i].tag == nodeTag(plan))
			return &plan_kinds[i];
	}
	return NULL;
}

/* The nodes directly below this one, but for subplans. */
List *
PlanChildren(Plan *plan)
{
	const PlanKind *kind = KindOf(plan);

	if (kind != NULL && kind->children != 0)
		return *(List **) ((char *) plan + kind->children);
	if (IsA(plan, SubqueryScan))
		return list_make1(((SubqueryScan *) plan)->subplan);
	if (innerPlan(plan) != NULL)
		return list_make2(outerPlan(plan), innerPlan(plan));
	return outerPlan(plan) != NULL ? list_make1(outerPlan(plan)) : NIL;
}

static void
VisitPlan(Plan *plan, PlanVisitor visitor, void *context)
{
	check_stack_depth();
	if (plan == NULL)
		return;
	visitor(plan, context);
	foreach_ptr(Plan, child, PlanChildren(plan))
		VisitPlan(child, visitor, context);
}

/* Call a function for each node of a statement, parents first. */
void
VisitPlans(PlannedStmt *stmt, PlanVisitor visitor, void *context)
{
	VisitPlan(stmt->planTree, visitor, context);
	foreach_ptr(Plan, subplan, stmt->subplans)
		VisitPlan(subplan, visitor, context);
}

/* Pointers to the fields of an allowed node that hold expressions. */
List *
PlanExpressions(Plan *plan)
{
	const PlanKind *kind = KindOf(plan);
	List	   *fields = list_make2(&plan->targetlist, &plan->qual);

	Assert(kind != NULL);
	for (int i = 0; i < MAX_FIELDS && kind->expressions[i] != 0; i++)
		fields = lappend(fields, (char *) plan + kind->expressions[i]);
	return fields;
}

/* The same for the steps by which the executor prunes a plan's partitions. */
static List *
PruningExpressions(PlannedStmt *stmt)
{
	List	   *steps = NIL;
	List	   *fields = NIL;

	foreach_node(PartitionPruneInfo, pruning, stmt->partPruneInfos)
	{
		foreach_ptr(List, tree, pruning->prune_infos)
		{
			foreach_node(PartitionedRelPruneInfo, table, tree)
			{
				steps = list_concat(steps, table->initial_pruning_steps);
				steps = list_concat(steps, table->exec_pruning_steps);
			}
		}
	}
	foreach_ptr(PartitionPruneStepOp, step, steps)
	{
		if (IsA(step, PartitionPruneStepOp))
			fields = lappend(fields, &step->exprs);
	}
	return fields;
}

static bool
HasUnfitConstant(Node *node, void *context)
{
	if (node == NULL || IsA(node, Var))
		return false;
	return IsA(node, Const) ? !ConstantCanBeKept((Const *) node) :
		expression_tree_walker(node, HasUnfitConstant, context);
}

static void
JudgeNode(Plan *plan, void *reason)
{
	if (KindOf(plan) == NULL || plan->parallel_aware)
	{
		*(Reason *) reason = BecauseOfNode(REASON_PLAN, plan);
		return;
	}
	foreach_ptr(NodePointer, field, PlanExpressions(plan))
	{
		if (HasUnfitConstant(*field, NULL))
			*(Reason *) reason = Because(REASON_CACHE_LIMIT, "size of a constant");
	}
}

/* Has a table any column that is not dropped?  It need not be locked. */
static bool
HasColumns(Oid table)
{
	bool		found = false;

	for (AttrNumber column = 1; !found; column++)
	{
		HeapTuple	tuple = SearchSysCache2(ATTNUM, ObjectIdGetDatum(table),
											Int16GetDatum(column));

		if (tuple == NULL)
			break;
		found = !((Form_pg_attribute) GETSTRUCT(tuple))->attisdropped;
		ReleaseSysCache(tuple);
	}
	return found;
}

/*
 * Could a table cease to be one of a plan's children without our hearing of
 * it?  NO INHERIT sends no invalidation of its own.  We hear of it only because
 * it updates the columns that were inherited, and there may be none
 * (PLANCACHE-1).
 */
static bool
CanLoseChildSilently(PlannedStmt *stmt)
{
	foreach_node(RangeTblEntry, rte, stmt->rtable)
	{
		if (rte->rtekind == RTE_RELATION && rte->inh && !HasColumns(rte->relid))
			return true;
	}
	return false;
}

/* Why can a plan not be remembered? */
Reason
JudgePlan(PlannedStmt *stmt)
{
	Reason		reason = REASON_NONE;

	/*
	 * Whether to compile or to go parallel is decided by cost, which depends
	 * on the values.  A transient plan holds only for some snapshots.
	 */
	if (stmt->commandType == CMD_UTILITY)
		return REASON_PLAN;
	if (stmt->jitFlags != 0)
		return Because(REASON_PLAN, "jit_above_cost");
	if (stmt->parallelModeNeeded)
		return Because(REASON_PLAN, "parallel plan");
	if (stmt->transientPlan)
		return Because(REASON_PLAN, "new index");
	if (CanLoseChildSilently(stmt))
		return Because(REASON_PLAN, "parent with no columns");
	VisitPlans(stmt, JudgeNode, &reason);
	return reason;
}

/*
 * Does an expression have one, outside any subquery that is still to be
 * planned?
 */
bool
ContainsExternParam(Node *node, void *context)
{
	if (node == NULL || IsA(node, Var))
		return false;
	if (IsA(node, Param))
		return ((Param *) node)->paramkind == PARAM_EXTERN;
	return expression_tree_walker(node, ContainsExternParam, context);
}

/* Is it a parameter, perhaps under another type's name? */
bool
IsBareParam(Node *expr)
{
	while (IsA(expr, RelabelType))
		expr = (Node *) ((RelabelType *) expr)->arg;
	return IsA(expr, Param);
}

static Node *
ReplaceInNode(Node *node, Replacement *replacement)
{
	RelabelType *relabel;

	if (node == NULL)
		return NULL;
	if (IsA(node, Param) && ((Param *) node)->paramkind == PARAM_EXTERN)
		return replacement->replacer((Param *) node, replacement->context);

	node = expression_tree_mutator(node, ReplaceInNode, replacement);
	relabel = (RelabelType *) node;
	if (!IsA(node, RelabelType) || !IsA(relabel->arg, Const))
		return node;

	/* the planner would have changed the constant's type instead */
	return applyRelabelType((Node *) relabel->arg, relabel->resulttype,
							relabel->resulttypmod, relabel->resultcollid,
							relabel->relabelformat, -1, false);
}

/*
 * Put something else in place of each parameter, without changing the
 * original.
 */
Node *
ReplaceParams(Node *expr, ParamReplacer replacer, void *context)
{
	Replacement replacement = {replacer, context};

	return ContainsExternParam(expr, NULL) ?
		ReplaceInNode(expr, &replacement) : expr;
}

static void
ReplaceInPlan(Plan *plan, void *arg)
{
	Replacement *replacement = arg;

	foreach_ptr(NodePointer, field, PlanExpressions(plan))
	{
		*field = ReplaceParams(*field, replacement->replacer,
							   replacement->context);
	}
}

/* The same for a whole plan, which is changed. */
void
ReplacePlanParams(PlannedStmt *stmt, ParamReplacer replacer, void *context)
{
	Replacement replacement = {replacer, context};

	VisitPlans(stmt, ReplaceInPlan, &replacement);
	foreach_ptr(NodePointer, field, PruningExpressions(stmt))
		* field = ReplaceParams(*field, replacer, context);
}

static void
ListNode(Plan *plan, void *nodes)
{
	*(List **) nodes = lappend(*(List **) nodes, plan);
}

static List *
PlanNodes(PlannedStmt *stmt)
{
	List	   *nodes = NIL;

	VisitPlans(stmt, ListNode, &nodes);
	return nodes;
}

/* The index that a node scans, or InvalidOid. */
Oid
ScannedIndex(Plan *plan)
{
	if (IsA(plan, IndexScan))
		return ((IndexScan *) plan)->indexid;
	if (IsA(plan, IndexOnlyScan))
		return ((IndexOnlyScan *) plan)->indexid;
	return IsA(plan, BitmapIndexScan) ?
		((BitmapIndexScan *) plan)->indexid : InvalidOid;
}

static bool
NodesAreAlike(Plan *a, Plan *b)
{
	if (nodeTag(a) != nodeTag(b) || ScannedIndex(a) != ScannedIndex(b) ||
		list_length(PlanChildren(a)) != list_length(PlanChildren(b)))
		return false;
	if (IsA(a, SeqScan) || OidIsValid(ScannedIndex(a)))
		return ((Scan *) a)->scanrelid == ((Scan *) b)->scanrelid;
	if (IsA(a, NestLoop) || IsA(a, HashJoin) || IsA(a, MergeJoin))
		return ((Join *) a)->jointype == ((Join *) b)->jointype;
	return !IsA(a, Agg) || ((Agg *) a)->aggstrategy == ((Agg *) b)->aggstrategy;
}

/* Would the executor prune by the same values? */
static bool
PruningAgrees(PlannedStmt *stock, PlannedStmt *ours, ParamReplacer replacer,
			  void *context)
{
	List	   *stock_fields = PruningExpressions(stock);
	List	   *our_fields = PruningExpressions(ours);

	if (list_length(stock_fields) != list_length(our_fields))
		return false;
	foreach_ptr(NodePointer, field, replacer ? our_fields : NIL)
	{
		Node	  **stock_field = list_nth(stock_fields,
										   foreach_current_index(field));

		if (!equal(*stock_field, ReplaceParams(*field, replacer, context)))
			return false;
	}
	return true;
}

/*
 * Does a node pass on its child's rows as they are?  Its target list is then
 * never evaluated.  It repeats a child's constant, but only points to a
 * child's parameter.
 */
static bool
PassesRowsOn(Plan *plan)
{
	return !is_projection_capable_plan(plan) && !IsA(plan, ProjectSet);
}

/*
 * Is our plan stock's but for its costs, once its parameters are replaced?
 * With no replacer, this compares only the nodes and what they scan.
 */
bool
PlansAgree(PlannedStmt *stock, PlannedStmt *ours, ParamReplacer replacer,
		   void *context)
{
	List	   *stock_nodes = PlanNodes(stock);
	List	   *our_nodes = PlanNodes(ours);

	/*
	 * the lists are in one order, and each node's children are counted, so
	 * they give the trees' shapes
	 */
	if (list_length(stock_nodes) != list_length(our_nodes) ||
		!equal(stock->relationOids, ours->relationOids) ||
		!PruningAgrees(stock, ours, replacer, context))
		return false;

	foreach_ptr(Plan, node, our_nodes)
	{
		Plan	   *stock_node = list_nth(stock_nodes,
										  foreach_current_index(node));

		if (!NodesAreAlike(stock_node, node))
			return false;

		/*
		 * Before 18.7 the planner counts our parameters in a key as the
		 * executor's own of the same numbers.  Memoize then keeps rows that a
		 * change of those has made wrong (PLANCACHE-7).
		 */
		if (replacer != NULL && IsA(node, Memoize) &&
			!bms_equal(((Memoize *) stock_node)->keyparamids,
					   ((Memoize *) node)->keyparamids))
			return false;
		foreach_ptr(NodePointer, field, replacer ? PlanExpressions(node) : NIL)
		{
			/* the same field of stock's node, which is of the same kind */
			Node	  **stock_field =
				(Node **) ((char *) stock_node + ((char *) field - (char *) node));

			if (field == (Node **) &node->targetlist && PassesRowsOn(node))
				continue;
			if (!equal(*stock_field, ReplaceParams(*field, replacer, context)))
				return false;
		}
	}
	return true;
}

/* In one node, whose children have been seen to. */
static void
RepeatInNode(Plan *stock, Plan *ours)
{
	List	   *children = PlanChildren(ours);
	Plan	   *child = children != NIL ? linitial(children) : NULL;
	ListCell   *stock_cell;
	ListCell   *our_cell;

	if (child == NULL || !PassesRowsOn(ours))
		return;
	forboth(stock_cell, stock->targetlist, our_cell, ours->targetlist)
	{
		TargetEntry *entry = lfirst_node(TargetEntry, our_cell);
		Var		   *pointer = (Var *) entry->expr;
		TargetEntry *source;

		if (!IsA(lfirst_node(TargetEntry, stock_cell)->expr, Const) ||
			!IsA(pointer, Var) || pointer->varno != OUTER_VAR)
			continue;
		source = get_tle_by_resno(child->targetlist, pointer->varattno);
		if (source != NULL && ContainsExternParam((Node *) source->expr, NULL) &&
			IsBareParam((Node *) source->expr) &&
			exprType((Node *) source->expr) == pointer->vartype &&
			exprTypmod((Node *) source->expr) == pointer->vartypmod)
			entry->expr = copyObject(source->expr);
	}
}

/*
 * Have a plan that agrees with stock's repeat a parameter wherever that one
 * repeats a constant.  No row is changed by it, but EXPLAIN would print in
 * parentheses a constant that is only pointed to (PLANCACHE-27).
 */
void
RepeatParams(PlannedStmt *stock, PlannedStmt *ours)
{
	List	   *stock_nodes = PlanNodes(stock);
	List	   *our_nodes = PlanNodes(ours);

	for (int i = list_length(our_nodes) - 1; i >= 0; i--)
		RepeatInNode(list_nth(stock_nodes, i), list_nth(our_nodes, i));
}

/* Has the planner met one, even if only to exclude it? */
bool
PlanHasForeignTable(PlannedStmt *stmt)
{
	foreach_node(RangeTblEntry, rte, stmt->rtable)
	{
		if (rte->relkind == RELKIND_FOREIGN_TABLE)
			return true;
	}
	return false;
}

/* Does a plan read this table? */
bool
PlanScans(PlannedStmt *stmt, Oid table)
{
	foreach_ptr(Plan, node, PlanNodes(stmt))
	{
		if ((IsA(node, SeqScan) || OidIsValid(ScannedIndex(node))) &&
			rt_fetch(((Scan *) node)->scanrelid, stmt->rtable)->relid == table)
			return true;
	}
	return false;
}

/*
 * Might a plan stop at its first few rows?  The planner then takes those to be
 * evenly spread, so two plans of one estimated cost can differ a thousandfold
 * in their work.
 */
bool
PlanStopsEarly(PlannedStmt *stmt)
{
	foreach_ptr(Plan, node, PlanNodes(stmt))
	{
		if (IsA(node, Limit) ||
			(IsA(node, NestLoop) && ((Join *) node)->jointype != JOIN_INNER &&
			 ((Join *) node)->jointype != JOIN_LEFT))
			return true;
	}

	/* EXISTS does */
	return stmt->subplans != NIL;
}

static bool
CountParams(Node *node, int *count)
{
	if (node == NULL || !IsA(node, Param))
		return expression_tree_walker(node, CountParams, count);
	*count += ((Param *) node)->paramkind == PARAM_EXTERN;
	return false;
}

/* How many parameters a plan reads row by row. */
int
ParamsForEachRow(PlannedStmt *stmt)
{
	int			count = 0;

	foreach_ptr(Plan, node, PlanNodes(stmt))
	{
		CountParams((Node *) node->qual, &count);
		if (IsA(node, NestLoop) || IsA(node, HashJoin) || IsA(node, MergeJoin))
			CountParams((Node *) ((Join *) node)->joinqual, &count);

		/*
		 * A Result mostly makes one row, and a set is begun once for each.  A
		 * lookup costs much for its one row, which may get many new values.
		 */
		if (!IsA(node, Result) && !IsA(node, ProjectSet) && node->plan_rows > 1)
			CountParams((Node *) node->targetlist, &count);
	}
	return count;
}

/* What a plan would cost if it did not stop early. */
Cost
FullCost(PlannedStmt *stmt)
{
	Cost		cost = 0;

	foreach_ptr(Plan, node, PlanNodes(stmt))
		cost = Max(cost, node->total_cost);
	return cost;
}

/*
 * At this cost, would so many parameters cost more than a copy of the plan
 * with constants?
 */
bool
ParamsAreCostly(Cost full_cost, int params_for_each_row)
{
	return params_for_each_row * full_cost > MAX_WEIGHTED_COST;
}
