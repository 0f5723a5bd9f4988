/*-------------------------------------------------------------------------
 *
 * learn.c
 *	  Makes a class from a trial, if that gives the plan that stock has just
 *	  made.
 *
 * We never trust a trial's plan on its own.  With this execution's values put
 * back it must equal stock's, node for node and expression for expression
 * (PLANCACHE-7).  All of this runs under the guard, and in scratch memory.
 * Only what the class keeps is copied to its context, which never gives memory
 * back.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/plancache/trial/learn.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/relation.h"
#include "access/transam.h"
#include "parser/parse_relation.h"
#include "private.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"

/* An attempt to make a class. */
typedef struct Learning
{
	Trial		trial;
	ParamListInfo values;
	MemoryContext context;		/* the class's */
	PlanClass  *class;
	List	   *estimates;
	List	   *index_ends;		/* those that stock has read */
	Reason		reason;
} Learning;

/*
 * Decide what each input is in the trial, and give the planner its value.
 *
 * numbers[] gets the parameter that is to stand for each input, or stays 0 for
 * a constant.
 */
static Reason
MakeRules(Learning *learning, int *numbers)
{
	PlanClass  *class = learning->class;
	Trial	   *trial = &learning->trial;
	Shape	   *shape = trial->shape;

	trial->hints = makeParamList(shape->nvalues + MAX_OPERANDS);
	class->rules = MemoryContextAllocZero(learning->context,
										  shape->ninputs * sizeof(InputRule));
	for (int i = 0; i < shape->ninputs; i++)
	{
		Input	   *input = &shape->inputs[i];
		InputRule  *rule = &class->rules[i];
		ParamExternData *hint = &trial->hints->params[input->id - 1];

		*hint = learning->values->params[input->id - 1];
		rule->twin = i;

		/*
		 * One that has never varied stays a constant, so that no partial
		 * index or simplification is lost for nothing.  So does a null,
		 * around which the planner folds.
		 */
		if (input->varies && !input->pinned && !hint->isnull)
		{
			/* the planner draws conclusions from equal constants */
			if (class->rules[input->twin].pinned == NULL)
				rule->twin = input->twin;
			numbers[i] = shape->inputs[rule->twin].id;

			/* without PARAM_FLAG_CONST it is estimated with, but not folded */
			hint->pflags = 0;
		}
		else
		{
			MemoryContext oldcontext = MemoryContextSwitchTo(learning->context);
			Param		param = {
				{T_Param}, PARAM_EXTERN, input->id, input->type, -1,
			};

			rule->pinned = MakeValueConst(&param, hint);
			MemoryContextSwitchTo(oldcontext);
			if (!ConstantCanBeKept(rule->pinned))
				return Because(REASON_CACHE_LIMIT, "size of a constant");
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

/* The newest of a table's indexes that not every snapshot can use. */
static void
ExamineIndexes(PlanClass *class, Oid relid)
{
	Relation	table = relation_open(relid, NoLock);

	foreach_oid(index, RelationGetIndexList(table))
	{
		HeapTuple	tuple = SearchSysCache1(INDEXRELID,
											ObjectIdGetDatum(index));
		TransactionId xmin;

		if (tuple == NULL)
			continue;
		xmin = HeapTupleHeaderGetXmin(tuple->t_data);
		if (((Form_pg_index) GETSTRUCT(tuple))->indcheckxmin &&
			TransactionIdFollows(xmin, class->index_xmin))
			class->index_xmin = xmin;
		ReleaseSysCache(tuple);
	}
	relation_close(table, NoLock);
}

/*
 * Note what the plan rests on among its relations.  "sized" has the tables of
 * a bounded one.
 */
static void
ExamineRelations(Learning *learning, PlannedStmt *stmt, List *sized)
{
	PlanClass  *class = learning->class;
	List	   *locks = PlanLocks(stmt, class->shape->query);
	List	   *keys = DependOnQuery(learning->trial.keys, class->shape->query);
	List	   *tables = NIL;
	List	   *views = NIL;
	int			partitions = 0;
	MemoryContext oldcontext;

	foreach_node(RangeTblEntry, rte, stmt->rtable)
	{
		if (rte->rtekind == RTE_RELATION && RELKIND_HAS_STORAGE(rte->relkind))
			tables = list_append_unique_oid(tables, rte->relid);

		/*
		 * the executor checks these too, but only after a hit has made its
		 * estimates
		 */
		if (rte->relkind == RELKIND_VIEW && rte->perminfoindex != 0 &&
			class->level == LEVEL_ESTIMATES)
			views = lappend(views, getRTEPermissionInfo(stmt->permInfos, rte));
	}
	foreach_oid(table, tables)
	{
		ExamineIndexes(class, table);
		partitions += get_rel_relispartition(table);
	}

	/* an index that lost might have won at another size */
	if (class->level == LEVEL_ESTIMATES)
	{
		sized = tables;
		foreach_ptr(RelationLock, index, learning->trial.indexes)
		{
			locks = AddLock(locks, index->relation, index->mode);
			sized = list_append_unique_oid(sized, index->relation);
		}
	}

	foreach_ptr(RelationLock, lock, learning->trial.body_locks)
		locks = AddLock(locks, lock->relation, lock->mode);

	/* whatever a hit locks must still be there */
	foreach_ptr(RelationLock, lock, locks)
		keys = DependOnRelation(keys, lock->relation);
	foreach_oid(relation, stmt->relationOids)
		keys = DependOnRelation(keys, relation);
	foreach_node(PlanInvalItem, item, stmt->invalItems)
		keys = DependOnRow(keys, item->cacheId, item->hashValue);

	oldcontext = MemoryContextSwitchTo(learning->context);
	foreach_oid(relation, sized)
		class->sizes = AddSize(class->sizes, relation,
							   class->level == LEVEL_ESTIMATES &&
							   partitions > 1 &&
							   get_rel_relispartition(relation));
	class->locks = CopyLocks(locks);
	class->views = copyObject(views);
	SetDependencies(&class->dependencies, keys);
	MemoryContextSwitchTo(oldcontext);
}

/* Keep the trial's plan in a class whose level is known. */
static Reason
CompleteClass(Learning *learning, PlannedStmt *stmt, List *small_tables)
{
	PlanClass  *class = learning->class;
	Trial	   *trial = &learning->trial;
	bool		delicate = PlanStopsEarly(stmt);
	float	   *point = NULL;
	Bitmapset  *params = NULL;
	MemoryContext oldcontext;

	/*
	 * the first point is made as a hit will make it, so that the two compare
	 */
	if (class->level == LEVEL_ESTIMATES &&
		(point = MakePoint(learning->estimates, trial->hints)) == NULL)
		return Because(REASON_EXPRESSION, "an estimate failed");
	ExamineRelations(learning, stmt, small_tables);

	/* this replaces nothing, and only collects */
	ReplacePlanParams(stmt, NoteParam, &params);
	class->params_for_each_row = ParamsForEachRow(stmt);
	class->full_cost = FullCost(trial->stock);
	class->needs_constants = ParamsAreCostly(class->full_cost,
											 class->params_for_each_row);

	/* after the count, since no row meets these */
	RepeatParams(trial->stock, stmt);

	oldcontext = MemoryContextSwitchTo(learning->context);
	class->plan = MakeCachedPlan(learning->context,
								 list_make1(copyObject(stmt)));
	class->params = bms_copy(params);
	class->functions = list_copy(trial->functions);
	class->rewrites = trial->rewrites;
	foreach_ptr(Operand, operand, trial->operands)
	{
		Node	   *expr = (Node *) operand->recipe;

		Assert(operand->needed && HowFoldable(expr) != FOLDS_NEVER);
		class->operands = KeepOperand(class->operands, operand->recipe,
									  operand->pinned, operand->prefix,
									  IsSelfContained(expr));
	}
	KeepTrialPartitions(trial, class);
	class->estimates = list_copy(learning->estimates);
	if (point != NULL)
		class->evidence = MakeEvidence(point, class->estimates,
									   trial->stock->planTree->total_cost,
									   delicate);
	MemoryContextSwitchTo(oldcontext);
	return REASON_NONE;
}

/*
 * The planner makes the same one for each way that it tries, as for min() and
 * max().
 */
static bool
IsNewEstimate(List *estimates, const Estimate *estimate)
{
	foreach_ptr(Estimate, known, estimates)
	{
		if (SameEstimate(known, estimate))
			return false;
	}
	return true;
}

/*
 * In finishing a plan, the planner renumbers the links from a subquery's child
 * tables to their parents, in place.  The estimator follows those links, so
 * give it the numbers that the rest of that state still has.
 */
static void
RestoreParents(PlannerInfo *root)
{
	if (root == NULL || root->append_rel_array == NULL)
		return;
	for (Index relid = 1; relid < root->simple_rel_array_size; relid++)
	{
		AppendRelInfo *link = root->append_rel_array[relid];

		if (link == NULL || link->child_relid == relid)
			continue;
		link = root->append_rel_array[relid] = copyObject(link);
		link->parent_relid -= link->child_relid - relid;
		link->child_relid = relid;
	}
}

/* Make an estimate of each note, or else pin its values. */
static void
MakeEstimates(Learning *learning)
{
	Trial	   *trial = &learning->trial;
	List	   *rels = NIL;

	foreach_ptr(Note, note, trial->notes)
	{
		Estimate   *estimate = NULL;

		/* the planner has not started again since the note (PLANCACHE-16) */
		Assert(note->rel == NULL ||
			   note->rel == note->root->simple_rel_array[note->rel->relid]);
		RestoreParents(note->root);

		/* other values may have fewer partitions, so those are not pinned */
		if (list_length(learning->estimates) == MAX_ESTIMATES &&
			trial->partitions != NULL)
		{
			trial->failure = Because(REASON_PARTITIONS, "too many partitions");
			return;
		}

		if (note->followed &&
			list_length(learning->estimates) < MAX_ESTIMATES &&
			((note->kind == NOTE_EQUALITY &&
			  MakeEqualityEstimate(note, learning->context, &estimate)) ||
			 MakeEstimate(note, trial->hints, learning->context, &estimate,
						  &trial->indexes)))
		{
			if (estimate != NULL &&
				IsNewEstimate(learning->estimates, estimate))
			{
				estimate->contrary = note->contrary;
				learning->estimates = lappend(learning->estimates, estimate);
				rels = lappend(rels, note->rel);
			}
		}
		else
			PinTrialValues(trial, (Node *) note->clauses);
	}
	learning->estimates = GroupEstimates(learning->estimates, rels);
}

/*
 * A failure that has pinned more inputs is not final, whatever else went
 * wrong.
 */
static Reason
TrialFailure(Trial *trial)
{
	return trial->pinned_more ? REASON_LEARNING : trial->failure;
}

/* The steps of a trial.  Each can fail it. */
static Reason
Try(Learning *learning)
{
	Trial	   *trial = &learning->trial;
	Shape	   *shape = trial->shape;
	int		   *numbers = palloc0_array(int, shape->ninputs);
	List	   *small_tables = NIL;
	PlannedStmt *stmt;
	Reason		reason;

	Assert(AbreastPlanCacheIsGuarding &&
		   CurrentMemoryContext == trial->scratch);

	if ((reason = MakeRules(learning, numbers)) != REASON_NONE)
		return reason;
	stmt = RunTrial(trial, ParameteriseQuery(shape, learning->values, numbers));
	if (TrialFailure(trial) != REASON_NONE)
		return TrialFailure(trial);

	if (JudgePlan(stmt) != REASON_NONE ||
		!PlansAgree(trial->stock, stmt, ParamValue, trial->hints))
	{
		/* it may be for want of a constant, as for a partial index */
		foreach_ptr(Note, note, trial->notes)
			PinTrialInputs(trial,
						   note->followed ? NULL : (Node *) note->clauses);
		if (!trial->pinned_more)
			PinTrialInputs(trial, (Node *) trial->doubtful);
		return trial->pinned_more ? REASON_LEARNING :
			Because(REASON_PLAN, "another plan for unknown values");
	}

	/*
	 * A bounded plan is good enough for any values, so it needs no estimates,
	 * unless making them is how stock would come to raise an error.
	 */
	if (!trial->needs_estimates &&
		PlanIsBounded(stmt, shape->nvalues, trial->operands, &small_tables))
	{
		learning->class->level = LEVEL_BOUNDED;
		trial->notes = NIL;
	}
	else if (trial->stock->planTree->total_cost > MAX_UNBOUNDED_COST)
		return REASON_COSTLY_PLAN;
	else
		learning->class->level = LEVEL_ESTIMATES;

	/* first, since the estimates keep the operands' numbers */
	CompactOperands(trial, stmt);
	MakeEstimates(learning);
	return TrialFailure(trial) != REASON_NONE ?
		TrialFailure(trial) : CompleteClass(learning, stmt, small_tables);
}

static bool
Learn(void *arg)
{
	Learning   *learning = arg;
	IndexEnds  *outer = WatchedIndexEnds;
	IndexEnds	ends = {
		.context = learning->trial.scratch,
		.known = list_copy(learning->index_ends),
		.recall = true,
	};

	WatchedIndexEnds = &ends;
	PG_TRY();
	{
		learning->reason = Try(learning);
	}
	PG_FINALLY();
	{
		WatchedIndexEnds = outer;
	}
	PG_END_TRY();
	return true;
}

/*
 * Try to make a class for these values, from which stock has made that plan.
 * It is in a child of the current context, and is not yet in its shape.
 * REASON_LEARNING means that more inputs are now pinned, so another try may
 * succeed.  "index_ends" is from PlanAsStock(), or is NIL.
 */
Reason
LearnClass(Shape *shape, ParamListInfo values, PlannedStmt *stock,
		   List *index_ends, PlanClass **result)
{
	Learning	learning = {
		.trial.shape = shape,
		.trial.stock = stock,
		.trial.failure = REASON_NONE,
		.values = values,
		.index_ends = index_ends,
		.reason = REASON_PLAN,
	};
	MemoryContext oldcontext;
	Reason		reason;

	Assert(shape->examined && shape->obstacle == REASON_NONE &&
		   values->numParams == shape->nvalues);
	if ((reason = JudgePlan(stock)) != REASON_NONE ||
		(reason = JudgePartitions(stock)) != REASON_NONE)
		return reason;

	/* a trial must ask no wrapper (PLANCACHE-4) */
	if (PlanHasForeignTable(stock))
		return Because(REASON_UNSUPPORTED, "foreign table");

	learning.context = MakeCompactContext("Plan cache class");
	*result = learning.class = MemoryContextAllocZero(learning.context,
													  sizeof(PlanClass));
	learning.class->shape = shape;

	learning.trial.scratch = AllocSetContextCreate(CurrentMemoryContext,
												   "Plan cache trial",
												   ALLOCSET_DEFAULT_SIZES);
	oldcontext = MemoryContextSwitchTo(learning.trial.scratch);

	/*
	 * The class lists its locks, so the trial keeps none.  If the guard fails
	 * a trial that had itself succeeded, that was for a message.
	 */
	if (RunGuarded(Learn, &learning, false))
		reason = learning.reason;
	else if ((reason = TrialFailure(&learning.trial)) == REASON_NONE)
		reason = learning.reason == REASON_NONE ?
			REASON_MESSAGE : learning.reason;
	MemoryContextSwitchTo(oldcontext);

	MemoryContextDelete(learning.trial.scratch);
	if (reason != REASON_NONE)
		MemoryContextDelete(learning.context);
	return reason;
}
