/*-------------------------------------------------------------------------
 *
 * kept_pruning.c
 *	  Prunes partitions at the start of each execution.
 *
 * That pruning decides which nodes are built, so a kept executor suits only the
 * executions in which the same partitions survive (EXECUTOR_REUSE-12).  Each
 * execution has PostgreSQL prune afresh, in the workspace.  If others survive,
 * an ordinary executor is built, which prunes once more.  So we keep an
 * executor only if nobody can tell how often its plan has been pruned.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/executor_reuse/kept_pruning.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "abreast/stack_use.h"
#include "access/transam.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "executor/execPartition.h"
#include "kept_internal.h"
#include "nodes/nodeFuncs.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

static char
CategoryOf(Oid type)
{
	char		category;
	bool		is_preferred;

	get_type_category_preferred(type, &category, &is_preferred);
	return category;
}

static bool
IsTimeType(Oid type)
{
	char		category = CategoryOf(type);

	return category == TYPCATEGORY_DATETIME || category == TYPCATEGORY_TIMESPAN;
}

/* A function that takes any type runs only built-in code for one of these. */
static bool
IsPlainType(Oid type)
{
	Oid			element = get_element_type(type);
	char		category;

	if (OidIsValid(element))
		type = element;
	if (type >= FirstUnpinnedObjectId)
		return false;
	category = CategoryOf(type);
	return category == TYPCATEGORY_BOOLEAN || category == TYPCATEGORY_NUMERIC ||
		category == TYPCATEGORY_STRING || type == UUIDOID || IsTimeType(type);
}

static bool
DealsWithTime(Oid function)
{
	Oid		   *arguments;
	int			count;
	bool		found = IsTimeType(get_func_signature(function, &arguments,
													  &count));

	for (int i = 0; i < count && !found; i++)
		found = IsTimeType(arguments[i]);
	pfree(arguments);
	return found;
}

/*
 * A built-in function that is merely stable may raise notices, as @@ does for
 * two strings, or call a user's code, as pg_input_is_valid() does.  Those for
 * dates and times do neither, and nor do the few that are named here.
 */
static bool
CallMayHaveEffect(Oid function, void *context)
{
	switch (function)
	{
		case F_ANYTEXTCAT:
		case F_ARRAY_IN:
		case F_ARRAY_OUT:
		case F_CONCAT:
		case F_CURRENT_DATABASE:
		case F_CURRENT_SETTING_TEXT:
		case F_CURRENT_SETTING_TEXT_BOOL:
		case F_TEXTANYCAT:
			return false;
		default:
			return function >= FirstUnpinnedObjectId ||
				(func_volatile(function) != PROVOLATILE_IMMUTABLE &&
				 !DealsWithTime(function));
	}
}

/* Could it do more than give a value or raise an error? */
static bool
MayHaveEffect(Node *node, void *context)
{
	if (node == NULL)
		return false;
	return TreeIsTooDeep() ||
		(!IsA(node, CaseWhen) && !IsA(node, List) &&
		 !IsPlainType(exprType(node))) ||
		check_functions_in_node(node, CallMayHaveEffect, NULL) ||
		expression_tree_walker(node, MayHaveEffect, context);
}

static bool
StepsCanBeKept(List *steps, bool are_repeated)
{
	foreach_ptr(PartitionPruneStepOp, step, steps)
	{
		if (!IsA(step, PartitionPruneStepOp))
			continue;

		/* Compiling a subplan would add it to the node in each execution. */
		if (KeptJudgeExpressions(step->exprs, NULL) != KEPT_ELIGIBLE ||
			KeptMayHaveSubplan(step->exprs))
			return false;
		foreach_ptr(Node, value, step->exprs)
		{
			if (are_repeated && !IsA(value, Const) && !IsA(value, Param) &&
				MayHaveEffect(value, NULL))
				return false;
		}
	}
	return true;
}

KeptVerdict
KeptJudgePruning(PlannedStmt *stmt)
{
	foreach_node(PartitionPruneInfo, node, stmt->partPruneInfos)
	{
		foreach_node(List, hierarchy, node->prune_infos)
		{
			foreach_node(PartitionedRelPruneInfo, table, hierarchy)
			{
				if (!StepsCanBeKept(table->initial_pruning_steps, true) ||
					!StepsCanBeKept(table->exec_pruning_steps, false))
					return Because(KEPT_PRUNING, "expression for the partition key");
			}
		}
	}
	return KEPT_ELIGIBLE;
}

/* Of the build's pruning, only the outcome is used again. */
void
KeptCapturePruning(KeptExecutor *kept)
{
	EState	   *estate = kept->estate;

	foreach_ptr(PartitionPruneState, state, estate->es_part_prune_states)
	{
		MemoryContextDelete(state->prune_context);
		FreeExprContext(state->econtext, true);
	}
	estate->es_part_prune_states = NIL;
}

/* Prune, and say whether the executor was built for the survivors. */
bool
KeptPruneAgain(KeptExecutor *kept)
{
	EState	   *estate = kept->estate;
	List	   *built_children = estate->es_part_prune_results;
	Bitmapset  *built_tables = estate->es_unpruned_relids;

	Assert(CurrentMemoryContext == kept->workspace &&
		   estate->es_part_prune_states == NIL);
	estate->es_part_prune_results = NIL;
	estate->es_unpruned_relids =
		bms_copy(estate->es_plannedstmt->unprunableRelids);
	ExecDoInitialPruning(estate);

	return equal(estate->es_part_prune_results, built_children) &&
		bms_equal(estate->es_unpruned_relids, built_tables);
}
