/*-------------------------------------------------------------------------
 *
 * kept_writes.c
 *	  How the nodes that lock and change rows are kept.
 *
 * Only what follows from the plan and from the table's definition is kept.
 * All that stock finds out at the first row is found out there again
 * (EXECUTOR_REUSE-10): the list of indexes, constraints, generated columns,
 * the functions and conditions of triggers, the state for EvalPlanQual, and
 * the partitions that rows are routed to.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/executor_reuse/kept_writes.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "abreast/executor_reuse_exports.h"
#include "catalog/pg_class.h"
#include "commands/trigger.h"
#include "executor/execPartition.h"
#include "kept_internal.h"
#include "parser/parsetree.h"

/*
 * A write to more tables than this is not kept.  Among so few, PostgreSQL
 * needs no hash table to find a row's.
 */
#define MAX_TARGETS		63

static KeptVerdict
JudgeTargets(PlannedStmt *stmt, Plan *node)
{
	ModifyTable *plan = (ModifyTable *) node;

	if (node == NULL || !IsA(node, ModifyTable))
		return KEPT_ELIGIBLE;
	if (plan->operation == CMD_MERGE)
		return Because(KEPT_UNSUPPORTED_WRITE, "MERGE");
	if (list_length(plan->resultRelations) > MAX_TARGETS &&
		stmt->partPruneInfos == NIL)
		return Because(KEPT_UNSUPPORTED_WRITE, "number of tables");
	foreach_int(target, plan->resultRelations)
	{
		char		kind = rt_fetch(target, stmt->rtable)->relkind;

		if (kind != RELKIND_RELATION && kind != RELKIND_PARTITIONED_TABLE)
			return Because(KEPT_UNSUPPORTED_WRITE,
						   kind == RELKIND_VIEW ? "view" : "foreign table");
	}
	return KEPT_ELIGIBLE;
}

/*
 * Each of its writes must be an INSERT, UPDATE or DELETE of tables.  A write
 * is at the top of the plan, or of a CTE's.
 */
KeptVerdict
KeptJudgeWrites(PlannedStmt *stmt)
{
	foreach_ptr(Plan, subplan, stmt->subplans)
	{
		KeptVerdict verdict = JudgeTargets(stmt, subplan);

		if (verdict != KEPT_ELIGIBLE)
			return verdict;
	}
	return JudgeTargets(stmt, stmt->planTree);
}

/* Return a new list of the executor's ModifyTableStates. */
List *
KeptWritingNodes(KeptExecutor *kept)
{
	List	   *nodes = list_copy(kept->estate->es_auxmodifytables);

	if (IsA(kept->root, ModifyTableState))
		nodes = list_append_unique_ptr(nodes, kept->root);
	return nodes;
}

static void
OpenMarkedTables(PlanState *root)
{
	EState	   *estate = root->state;

	for (Index i = 0; i < estate->es_range_table_size; i++)
	{
		ExecRowMark *mark = estate->es_rowmarks[i];

		if (mark != NULL && mark->markType != ROW_MARK_COPY)
			mark->relation = ExecGetRangeTableRelation(estate, mark->rti,
													   false);
	}
}

/* A mark remembers the row that was last locked, for WHERE CURRENT OF. */
void
KeptCaptureRowMarks(KeptExecutor *kept)
{
	EState	   *estate = kept->estate;

	if (estate->es_rowmarks == NULL)
		return;
	for (Index i = 0; i < estate->es_range_table_size; i++)
	{
		ExecRowMark *mark = estate->es_rowmarks[i];

		if (mark == NULL)
			continue;
		mark->relation = NULL;
		KeptCaptureImage(kept, mark, sizeof(ExecRowMark));
	}
	KeptAddAction(kept, OpenMarkedTables, kept->root);
}

static KeptVerdict
JudgeModifyTable(Plan *node)
{
	ModifyTable *plan = (ModifyTable *) node;

	foreach_node(List, options, plan->withCheckOptionLists)
	{
		foreach_node(WithCheckOption, option, options)
		{
			if (KeptJudgeExpressions(option->qual, NULL) != KEPT_ELIGIBLE)
				return KEPT_EXPRESSION;
		}
	}
	if (KeptJudgeExpressions(plan->returningLists, NULL) != KEPT_ELIGIBLE)
		return KEPT_EXPRESSION;
	return KeptJudgeExpressions(plan->onConflictSet, plan->onConflictWhere);
}

/*
 * Make the slots and the projection that stock makes for the first row, so that
 * they are kept too.  They call no function, and read only the table's columns.
 */
static void
PrepareTarget(ModifyTableState *node, ResultRelInfo *target)
{
	bool		has_rows = target->ri_RelationDesc->rd_rel->relkind ==
		RELKIND_RELATION;

	Assert(!target->ri_projectNewInfoValid);
	if (node->operation == CMD_INSERT)
		ExecInitInsertProjection(node, target);
	else if (node->operation == CMD_UPDATE && has_rows)
		ExecInitUpdateProjection(node, target);
	target->ri_projectNewInfoValid = false; /* see UseKeptProjection() */

	if (target->ri_TrigDesc != NULL && has_rows)
		(void) ExecGetTriggerOldSlot(node->ps.state, target);
}

/*
 * Returns false if the write cannot be kept.  Only now is it known how many of
 * its tables have survived pruning.
 */
bool
KeptPrepareWrite(ModifyTableState *node)
{
	if (node->mt_nrels > MAX_TARGETS)
		return false;
	(void) GetPerTupleExprContext(node->ps.state);
	for (int i = 0; i < node->mt_nrels; i++)
		PrepareTarget(node, &node->resultRelInfo[i]);
	return true;
}

/*
 * An expression checks at its first run that its columns still exist.  This
 * one may read a slot that an execution makes, by the table's columns at that
 * moment.
 */
static void
CaptureExpressionOnNewSlots(KeptExecutor *kept, ExprState *expression)
{
	if (expression == NULL)
		return;
	KeptCaptureExpression(kept, expression);
	KeptCaptureImage(kept, expression, sizeof(ExprState));
}

static void
CaptureTarget(KeptExecutor *kept, ResultRelInfo *target)
{
	Assert(target->ri_IndexRelationDescs == NULL &&
		   target->ri_CheckConstraintExprs == NULL);

	foreach_ptr(ExprState, option, target->ri_WithCheckOptionExprs)
		CaptureExpressionOnNewSlots(kept, option);
	if (target->ri_projectNew != NULL)
		KeptCaptureExpression(kept, &target->ri_projectNew->pi_state);
	if (target->ri_projectReturning != NULL)
		CaptureExpressionOnNewSlots(kept,
									&target->ri_projectReturning->pi_state);
	if (target->ri_onConflict != NULL)
	{
		CaptureExpressionOnNewSlots(kept,
									&target->ri_onConflict->oc_ProjInfo->pi_state);
		CaptureExpressionOnNewSlots(kept,
									target->ri_onConflict->oc_WhereClause);
	}

	/* these are filled in as the triggers fire */
	if (target->ri_TrigDesc != NULL)
	{
		KeptCaptureImage(kept, target->ri_TrigFunctions,
						 target->ri_TrigDesc->numtriggers * sizeof(FmgrInfo));
		KeptCaptureImage(kept, target->ri_TrigWhenExprs,
						 target->ri_TrigDesc->numtriggers * sizeof(ExprState *));
	}

	target->ri_RelationDesc = NULL;
	KeptCaptureImage(kept, target, sizeof(ResultRelInfo));
}

static void
CaptureModifyTable(KeptExecutor *kept, PlanState *node)
{
	ModifyTableState *modify = castNode(ModifyTableState, node);

	if (modify->rootResultRelInfo != modify->resultRelInfo)
		CaptureTarget(kept, modify->rootResultRelInfo);
	for (int i = 0; i < modify->mt_nrels; i++)
		CaptureTarget(kept, &modify->resultRelInfo[i]);
	modify->mt_transition_capture = modify->mt_oc_transition_capture = NULL;

	/* An assert-enabled build makes this for fewer tables. */
	hash_destroy(modify->mt_resultOidHash);
	modify->mt_resultOidHash = NULL;

	/* The partition that a row goes to compiles RETURNING and its like again. */
	modify->mt_partition_tuple_routing = NULL;
	KeptAllowNewSubplans(kept, node);
}

static inline void
OpenTarget(EState *estate, ResultRelInfo *target)
{
	target->ri_RelationDesc =
		ExecGetRangeTableRelation(estate, target->ri_RangeTableIndex, true);
}

static void
ResumeModifyTable(PlanState *node)
{
	ModifyTableState *modify = (ModifyTableState *) node;
	ResultRelInfo *root = modify->rootResultRelInfo;

	OpenTarget(node->state, root);
	if (root->ri_TrigDesc != NULL)
		ExecSetupTransitionCaptureState(modify, node->state);

	for (int i = 0; i < modify->mt_nrels; i++)
	{
		ResultRelInfo *target = &modify->resultRelInfo[i];

		if (target != root)
			OpenTarget(node->state, target);

		/* A publication can make the statement an error. */
		CheckValidResultRel(target, modify->operation,
							((ModifyTable *) node->plan)->onConflictAction,
							NIL);
	}

	/* Which partitions there are can depend on the snapshot. */
	if (modify->operation == CMD_INSERT &&
		root->ri_RelationDesc->rd_rel->relkind == RELKIND_PARTITIONED_TABLE)
		modify->mt_partition_tuple_routing =
			ExecSetupPartitionTupleRouting(node->state, root->ri_RelationDesc);
}

const KeptNodeKind KeptWriteNodes[] = {
	{T_LockRows, sizeof(LockRowsState)},
	{T_ModifyTable, sizeof(ModifyTableState), JudgeModifyTable,
	CaptureModifyTable, ResumeModifyTable},
	{T_Invalid}
};
