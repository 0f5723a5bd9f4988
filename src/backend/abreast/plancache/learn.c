/*-------------------------------------------------------------------------
 *
 * learn.c
 *	  Makes a class from a trial, if that gives the plan that stock has just made.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/plancache/learn.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/relation.h"
#include "access/transam.h"
#include "internal.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "storage/bufmgr.h"
#include "utils/rel.h"
#include "utils/syscache.h"

/* A plan that costs more gains too little from a class to be worth any risk. */
#define MAX_UNBOUNDED_COST 10000.0

/* Decide what each input is in the trial, and give the planner its value. */
static Reason
MakeRules(PlanClass *class, Trial *trial, ParamListInfo values, int *numbers)
{
	Shape	   *shape = trial->shape;

	trial->hints = makeParamList(shape->nvalues + MAX_OPERANDS);
	class->rules = MemoryContextAllocZero(trial->context, shape->ninputs * sizeof(InputRule));
	for (int i = 0; i < shape->ninputs; i++)
	{
		Input	   *input = &shape->inputs[i];
		InputRule  *rule = &class->rules[i];
		ParamExternData *hint = &trial->hints->params[input->id - 1];

		*hint = values->params[input->id - 1];
		rule->twin = i;
		if (input->varies && !input->pinned && !hint->isnull)
		{
			/* the planner draws conclusions from equal constants */
			if (class->rules[input->twin].pinned == NULL)
				rule->twin = input->twin;
			numbers[i] = shape->inputs[rule->twin].id;
			hint->pflags = 0;
		}
		else
		{
			MemoryContext oldcontext = MemoryContextSwitchTo(trial->context);
			Param		param = {{T_Param}, PARAM_EXTERN, input->id, input->type, -1};

			rule->pinned = MakeValueConst((Expr *) &param, hint->value, hint->isnull);
			MemoryContextSwitchTo(oldcontext);
			if (!ConstantCanBeKept(rule->pinned))
				return REASON_LIMIT;
		}
	}
	return REASON_NONE;
}

static Node *
NoteParam(Param *param, void *used)
{
	*(Bitmapset **) used = bms_add_member(*(Bitmapset **) used, param->paramid);
	return (Node *) param;
}

/* Mark the operands that each hit must evaluate.  Returns false if there are none. */
static bool
ChooseOperands(PlanClass *class, Trial *trial, Bitmapset *used)
{
	bool		any = false;

	foreach_ptr(Estimate, estimate, class->level == LEVEL_ESTIMATES ? trial->estimates : NIL)
	{
		for (int i = 0; i < lengthof(estimate->operands); i++)
		{
			if (estimate->operands[i] >= 0)
				((Operand *) list_nth(trial->operands, estimate->operands[i]))->needed = true;
		}
	}
	foreach_ptr(Operand, operand, trial->operands)
	{
		int			param = trial->shape->nvalues + foreach_current_index(operand) + 1;

		operand->needed |= (operand->uses > 0 && CanFailOrBeNull(operand->expr)) ||
			(class->needs_constants && bms_is_member(param, used));
		any |= operand->needed;
	}
	return any;
}

/* Note the tables' sizes, and the newest index that not every snapshot can use. */
static void
ExamineTables(PlanClass *class, PlannedStmt *stmt, List *small_tables)
{
	List	   *seen = NIL;

	foreach_node(RangeTblEntry, rte, stmt->rtable)
	{
		Relation	table;

		if (rte->rtekind != RTE_RELATION || !RELKIND_HAS_STORAGE(rte->relkind) || list_member_oid(seen, rte->relid))
			continue;
		seen = lappend_oid(seen, rte->relid);
		table = relation_open(rte->relid, NoLock);

		if (class->level == LEVEL_ESTIMATES || list_member_oid(small_tables, rte->relid))
		{
			TableSize  *size = MemoryContextAlloc(class->plan->context, sizeof(TableSize));

			size->table = rte->relid;
			size->blocks = RelationGetNumberOfBlocks(table);
			class->sizes = lappend(class->sizes, size);
		}

		foreach_oid(index, RelationGetIndexList(table))
		{
			HeapTuple	tuple = SearchSysCache1(INDEXRELID, ObjectIdGetDatum(index));
			TransactionId xmin;

			if (tuple == NULL)
				continue;
			xmin = HeapTupleHeaderGetXmin(tuple->t_data);
			if (((Form_pg_index) GETSTRUCT(tuple))->indcheckxmin && TransactionIdFollows(xmin, class->index_xmin))
				class->index_xmin = xmin;
			ReleaseSysCache(tuple);
		}
		relation_close(table, NoLock);
	}
}

/* Keep the trial's plan in a class whose level is known. */
static void
CompleteClass(PlanClass *class, Trial *trial, PlannedStmt *stmt, List *small_tables)
{
	Shape	   *shape = trial->shape;
	List	   *locks = PlanLocks(stmt, shape->query);
	List	   *keys = DependOnQuery(trial->keys, shape->query);
	MemoryContext oldcontext;
	Bitmapset  *used = NULL;

	foreach_ptr(RelationLock, lock, locks)
		keys = DependOnRelation(keys, lock->relation);
	foreach_oid(relation, stmt->relationOids)
		keys = DependOnRelation(keys, relation);
	foreach_node(PlanInvalItem, item, stmt->invalItems)
		keys = DependOnRow(keys, item->cacheId, item->hashValue);

	/* The executor of an unnamed statement gets only the client's parameters. */
	for (int i = 0; i < shape->ninputs; i++)
	{
		if (class->rules[i].pinned == NULL && shape->inputs[i].location >= 0)
			class->needs_constants |= shape->hides_literals;
	}
	ReplacePlanParams(stmt, NoteParam, &used);
	class->has_params = used != NULL;
	class->needs_constants = class->has_params &&
		(class->needs_constants || ExecutionIsWatched() || ParamsAreCostly(stmt, shape->nvalues));
	if (!class->needs_constants && bms_next_member(used, shape->nvalues) >= 0)
		ExpandPlanOperands(trial, stmt);

	oldcontext = MemoryContextSwitchTo(trial->context);
	class->plan = MakeCachedPlan(trial->context, list_make1(copyObject(stmt)));
	MemoryContextSwitchTo(oldcontext);
	ExamineTables(class, stmt, small_tables);

	MemoryContextSwitchTo(trial->context);
	class->sizes = list_copy(class->sizes);
	class->locks = CopyLocks(locks);
	class->dependencies.keys = list_copy(keys);
	if (ChooseOperands(class, trial, used))
		class->operands = KeepOperands(trial->operands);
	if (class->level == LEVEL_ESTIMATES)
		class->estimates = list_copy(trial->estimates);
	MemoryContextSwitchTo(oldcontext);
}

static Reason
Try(PlanClass *class, Trial *trial, ParamListInfo values, PlannedStmt *stock)
{
	Shape	   *shape = trial->shape;
	int		   *numbers = palloc0_array(int, shape->ninputs);
	uint64		messages = MessageCount;
	List	   *small_tables;
	PlannedStmt *stmt;
	Reason		reason;
	bool		agrees;
	bool		bounded;

	if ((reason = MakeRules(class, trial, values, numbers)) != REASON_NONE)
		return reason;
	stmt = RunTrial(trial, ParameteriseQuery(shape, numbers));
	if (trial->pinned_more)
		return REASON_PAUSED;
	if (trial->failure != REASON_NONE)
		return trial->failure;
	if (messages != MessageCount)
		return REASON_MESSAGE;

	agrees = JudgePlan(stmt) == REASON_NONE && PlansAgree(stock, stmt, HintValue, trial);
	bounded = agrees && PlanIsBounded(stmt, shape->nvalues, trial->operands, &small_tables);
	if (!bounded)
	{
		bool		followed = AddRangeEstimates(trial->bounds, trial->context, &trial->estimates, &trial->unclassed);

		foreach_int(operand, trial->unclassed)
		{
			PinTrialInputs(trial, (Node *) ((Operand *) list_nth(trial->operands, operand))->expr);
			PinOperand(trial, operand);
		}
		if (trial->pinned_more)
			return REASON_PAUSED;
		if (trial->failure != REASON_NONE)
			return trial->failure;
		if (!agrees)
			return REASON_PLAN;
		if (!followed)
			return REASON_RANGE;
		if (stock->planTree->total_cost > MAX_UNBOUNDED_COST)
			return REASON_NO_UNIQUE_KEY;
	}

	class->level = bounded ? LEVEL_BOUNDED : LEVEL_ESTIMATES;
	CompleteClass(class, trial, stmt, bounded ? small_tables : NIL);
	return REASON_NONE;
}

/*
 * Try to make a class for these values, from which stock has made that plan.  It
 * is in a child of the current context, and is not yet in its shape.
 * REASON_PAUSED means that more inputs are now pinned, so another try may succeed.
 */
Reason
LearnClass(Shape *shape, ParamListInfo values, const PartitionRoute *route,
		   PlannedStmt *stock, PlanClass **result)
{
	Trial		trial = {shape, route,.failure = REASON_NONE};
	Reason		reason = JudgePlan(stock);

	if (reason != REASON_NONE)
		return reason;

	trial.context = MakeCompactContext("Plan cache class");
	*result = MemoryContextAllocZero(trial.context, sizeof(PlanClass));
	(*result)->shape = shape;
	(*result)->leaf = RouteLeaf(route);
	if ((reason = Try(*result, &trial, values, stock)) != REASON_NONE)
		MemoryContextDelete(trial.context);
	return reason;
}
