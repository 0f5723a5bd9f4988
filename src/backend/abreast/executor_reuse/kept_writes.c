/*-------------------------------------------------------------------------
 *
 * kept_writes.c
 *	  How the nodes that lock and change rows are kept.
 *
 * Only what follows from the plan and from the table's definition is kept.
 * All that stock finds out at the first row is found out there again
 * (EXECUTOR_REUSE-10): the list of indexes, constraints, generated columns,
 * the functions and conditions of triggers, and the state for EvalPlanQual.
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
#include "kept_internal.h"
#include "parser/parsetree.h"

/*
 * Is this an INSERT, UPDATE or DELETE of one plain table, and of nothing else?
 */
bool
KeptMayWrite(PlannedStmt *stmt)
{
	ModifyTable *plan = (ModifyTable *) stmt->planTree;

	return IsA(plan, ModifyTable) && plan->operation != CMD_MERGE &&
		plan->canSetTag &&
		plan->rootRelation == 0 && list_length(plan->resultRelations) == 1 &&
		rt_fetch(linitial_int(plan->resultRelations), stmt->rtable)->relkind ==
		RELKIND_RELATION;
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
void
KeptPrepareWrite(ModifyTableState *node)
{
	EState	   *estate = node->ps.state;
	ResultRelInfo *target = node->resultRelInfo;

	Assert(KeptMayWrite(estate->es_plannedstmt) &&
		   !target->ri_projectNewInfoValid);
	(void) GetPerTupleExprContext(estate);
	if (node->operation == CMD_INSERT)
		ExecInitInsertProjection(node, target);
	else if (node->operation == CMD_UPDATE)
		ExecInitUpdateProjection(node, target);
	target->ri_projectNewInfoValid = false; /* see UseKeptProjection() */

	if (target->ri_TrigDesc != NULL)
		(void) ExecGetTriggerOldSlot(estate, target);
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
CaptureModifyTable(KeptExecutor *kept, PlanState *node)
{
	ModifyTableState *modify = castNode(ModifyTableState, node);
	ResultRelInfo *target = modify->resultRelInfo;

	Assert(modify->mt_nrels == 1 && modify->rootResultRelInfo == target);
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
	modify->mt_transition_capture = modify->mt_oc_transition_capture = NULL;
}

static void
ResumeModifyTable(PlanState *node)
{
	ModifyTableState *modify = (ModifyTableState *) node;
	ResultRelInfo *target = modify->resultRelInfo;

	target->ri_RelationDesc =
		ExecGetRangeTableRelation(node->state, target->ri_RangeTableIndex,
								  true);
	if (target->ri_TrigDesc != NULL)
		ExecSetupTransitionCaptureState(modify, node->state);

	/* A publication can make the statement an error. */
	CheckValidResultRel(target, modify->operation,
						((ModifyTable *) node->plan)->onConflictAction, NIL);
}

const KeptNodeKind KeptWriteNodes[] = {
	{T_LockRows, sizeof(LockRowsState)},
	{T_ModifyTable, sizeof(ModifyTableState), JudgeModifyTable,
	CaptureModifyTable, ResumeModifyTable},
	{T_Invalid}
};
