/*-------------------------------------------------------------------------
 *
 * planner_hooks.c
 *	  Runs the planner for a trial, and takes its calls meanwhile.
 *
 * In a trial the inputs that vary are hints: the planner estimates with them but
 * does not fold them, so the plan is right for any values.  No user's code runs.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/plancache/planner_hooks.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "internal.h"
#include "nodes/makefuncs.h"
#include "optimizer/optimizer.h"
#include "optimizer/planner.h"
#include "partitioning/partdesc.h"
#include "partitioning/partprune.h"
#include "tcop/tcopprot.h"
#include "utils/selfuncs.h"
#include "utils/syscache.h"

Trial	   *PlanCacheTrial;

/* The node that the planner is to simplify itself, when it next asks. */
static Node *passed_back;

/* While stock plans a statement that is to be learned: has it run what we cannot? */
static bool *ran_unknown;

static inline bool
InTrial(PlannerInfo *root)
{
	return unlikely(PlanCacheTrial != NULL) && root != NULL && root->glob != NULL && root->glob->boundParams == PlanCacheTrial->hints;
}

/*
 * The planner is about to simplify a node.  If this returns true, it starts again
 * on the same node, and gives the result to PlanCacheAfterFolding().
 */
bool
PlanCacheTakesNode(PlannerInfo *root, Node *node)
{
	bool		takes = InTrial(root) && node != passed_back && !IsA(node, Var) && !IsA(node, Const);

	passed_back = takes ? node : NULL;
	return takes;
}

Node *
PlanCacheAfterFolding(Node *node)
{
	return ReplaceOperand(PlanCacheTrial, node);
}

/* Stands in for evaluate_expr(), where the planner folds or estimates. */
Expr *
PlanCacheFold(PlannerInfo *root, Expr *expr, Oid type, int32 typmod, Oid collation)
{
	Const	   *value;

	if (!InTrial(root))
	{
		if (unlikely(ran_unknown != NULL) && root != NULL && HowFoldable((Node *) expr) == FOLDS_NEVER)
			*ran_unknown = true;
		return evaluate_expr(expr, type, typmod, collation);
	}

	/* a trial can reach a branch that stock had folded away */
	if ((value = TryFolding(expr, type, typmod, collation)) != NULL)
		return (Expr *) value;
	PlanCacheTrial->failure = REASON_FUNCTION;
	return (Expr *) makeNullConst(type, typmod, collation);
}

/* The planner is about to estimate the selectivity of a clause. */
void
PlanCacheNoteClause(PlannerInfo *root, Node *clause, int varRelid)
{
	if (InTrial(root))
		NoteTrialClause(PlanCacheTrial, root, clause, varRelid);
}

/* The planner wants the length of an array, and would have known a constant's. */
Node *
PlanCacheArrayHint(PlannerInfo *root, Node *array)
{
	return InTrial(root) && array != NULL && IsA(array, Param) ? estimate_expression_value(root, array) : array;
}

/* Stands in for prune_append_rel_partitions().  A trial plans one route. */
Bitmapset *
PlanCachePartitions(PlannerInfo *root, RelOptInfo *rel, PartitionDesc partitions)
{
	if (!InTrial(root))
		return prune_append_rel_partitions(rel);

	for (int i = 0; i < partitions->nparts; i++)
	{
		for (int level = 0; level < PlanCacheTrial->route->length; level++)
		{
			if (partitions->oids[i] == PlanCacheTrial->route->tables[level])
				return bms_make_singleton(i);
		}
	}
	PlanCacheTrial->failure = REASON_NO_PARTITION;
	return NULL;
}

static void
NoteStatistics(Oid relation, AttrNumber column, bool inherited)
{
	PlanCacheTrial->keys = DependOnRow(PlanCacheTrial->keys, STATRELATTINH,
									   GetSysCacheHashValue3(STATRELATTINH, ObjectIdGetDatum(relation),
															 Int16GetDatum(column), BoolGetDatum(inherited)));
}

static bool
NoteTableStatistics(PlannerInfo *root, RangeTblEntry *rte, AttrNumber column, VariableStatData *data)
{
	if (OidIsValid(rte->relid))
		NoteStatistics(rte->relid, column, rte->inh);
	return false;
}

static bool
NoteIndexStatistics(PlannerInfo *root, Oid index, AttrNumber column, VariableStatData *data)
{
	NoteStatistics(index, column, false);
	return false;
}

/* Plan a query as stock does, and tell whether that ran code that a trial may not. */
List *
PlanAsStock(Query *query, const char *text, int options, ParamListInfo params, bool *ran_unknown_code)
{
	bool	   *outer = ran_unknown;
	List	   *volatile stmts = NIL;

	*ran_unknown_code = false;
	ran_unknown = ran_unknown_code;
	PG_TRY();
	{
		stmts = pg_plan_queries(list_make1(query), text, options, params);
	}
	PG_FINALLY();
	{
		ran_unknown = outer;
	}
	PG_END_TRY();
	return stmts;
}

/* Plan a query for a trial.  No extension sees this, and none has set the hooks. */
PlannedStmt *
RunTrial(Trial *trial, Query *query)
{
	PlannedStmt *volatile stmt = NULL;

	if (PlanCacheTrial != NULL || PlanningIsHooked())
	{
		trial->failure = REASON_EXTENSION;
		return NULL;
	}

	PlanCacheTrial = trial;
	passed_back = NULL;
	get_relation_stats_hook = NoteTableStatistics;
	get_index_stats_hook = NoteIndexStatistics;
	PG_TRY();
	{
		stmt = standard_planner(query, PlanCacheTrial->shape->text, PlanCacheTrial->shape->cursor_options, PlanCacheTrial->hints);
	}
	PG_FINALLY();
	{
		get_relation_stats_hook = NULL;
		get_index_stats_hook = NULL;
		PlanCacheTrial = NULL;
	}
	PG_END_TRY();
	return stmt;
}
