/*-------------------------------------------------------------------------
 *
 * planner_hooks.c
 *	  Runs the planner for a trial, and takes its calls meanwhile.
 *
 * In a trial the inputs that vary are hints: the planner estimates with them
 * but does not fold them, so the plan is right for any values.  No user's code
 * runs.
 *
 * The planner calls from contexts of its own, and GEQO deletes one for each
 * tour.  So each hook switches to the trial's memory, and copies what it keeps
 * (PLANCACHE-16).
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/plancache/trial/planner_hooks.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "optimizer/plancat.h"
#include "optimizer/planner.h"
#include "private.h"
#include "tcop/tcopprot.h"
#include "utils/array.h"
#include "utils/selfuncs.h"
#include "utils/syscache.h"

Trial	   *AbreastPlanCacheTrial;

/* The node that the planner is to simplify itself, when it next asks. */
static Node *passed_back;

/*
 * While stock plans a statement that is to be learned: has it run what we
 * cannot?
 */
static bool *ran_unknown;

/* A plain trial, for PlanAfresh(). */
typedef struct Replanning
{
	Trial		trial;
	PlannedStmt *stmt;
} Replanning;

/*
 * The planner is about to simplify a node.  If this returns true, it starts
 * again on the same node, and gives the result to
 * AbreastPlanCacheAfterFolding().
 *
 * That gives us each node after its children, with one call in the planner's
 * function and none at each of its many returns.
 */
bool
AbreastPlanCacheTakesNode(PlannerInfo *root, Node *node)
{
	bool		takes = InTrial(root) && node != passed_back &&
		!IsA(node, Var) && !IsA(node, Const);

	if (takes)
		NoteTrialDomain(node);
	passed_back = takes ? node : NULL;
	return takes;
}

/* The planner has simplified the node that we took. */
Node *
AbreastPlanCacheAfterFolding(Node *node)
{
	MemoryContext oldcontext = EnterHook();

	NoteTrialKey(AbreastPlanCacheTrial, node);
	node = ReplaceOperand(AbreastPlanCacheTrial, node);
	PinTrialInputs(AbreastPlanCacheTrial, (Node *) ParamsForSupport(node));
	NoteTrialAlternatives(AbreastPlanCacheTrial, node);
	MemoryContextSwitchTo(oldcontext);
	return node;
}

/* It would pick a branch if this were a constant.  Would it be, on stock? */
bool
AbreastPlanCacheIsValue(PlannerInfo *root, Node *node)
{
	return InTrial(root) && TakeAsValue(AbreastPlanCacheTrial, node);
}

/*
 * A result stays in the plan.  Unless it is sure to be the same, each hit must
 * see that it is.
 */
static Const *
FoldInTrial(Trial *trial, Expr *expr, Oid type, int32 typmod, Oid collation)
{
	int			number;
	Operand    *operand;

	if (HowFoldable((Node *) expr) == FOLDS_NEVER)
		return NULL;
	trial->functions = AddFunctions(trial->functions, (Node *) expr);
	if (IsSelfContained((Node *) expr))
		return TryFolding(expr, type, typmod, collation);

	if ((number = AddOperand(trial, expr)) < 0)
		return NULL;
	PinOperand(trial, number);
	operand = list_nth(trial->operands, number);
	return (Const *) applyRelabelType(copyObject((Node *) operand->pinned),
									  type, typmod, collation,
									  COERCE_IMPLICIT_CAST, -1, true);
}

/* The planner would evaluate this, which a trial may not. */
static Reason
BecauseOfCall(Expr *expr)
{
	return IsA(expr, FuncExpr) ?
		BecauseOfFunction(REASON_FUNCTION, ((FuncExpr *) expr)->funcid) :
		BecauseOfNode(REASON_FUNCTION, expr);
}

/* Stands in for evaluate_expr(), where the planner folds or estimates. */
Expr *
AbreastPlanCacheFold(PlannerInfo *root, bool estimate, Expr *expr, Oid type,
					 int32 typmod, Oid collation)
{
	Const	   *value;

	if (!InOwnRun(root))
	{
		/* stock's own run shows, at no cost, that a trial would fail */
		if (unlikely(ran_unknown != NULL) && root != NULL &&
			HowFoldable((Node *) expr) == FOLDS_NEVER)
		{
			Expr	   *result = evaluate_expr(expr, type, typmod, collation);

			/* afterwards, since its own statements take what is noted */
			*ran_unknown = true;
			(void) BecauseOfCall(expr);
			return result;
		}
		return evaluate_expr(expr, type, typmod, collation);
	}

	/*
	 * such a value is in no class's plan, so it need not be the same next
	 * time
	 */
	if (estimate || AbreastPlanCacheTrial->plain)
		value = TryFolding(expr, type, typmod, collation);
	else
	{
		MemoryContext oldcontext = EnterHook();

		value = FoldInTrial(AbreastPlanCacheTrial, expr, type, typmod,
							collation);
		MemoryContextSwitchTo(oldcontext);
	}
	if (value != NULL)
		return (Expr *) value;

	/*
	 * a trial can reach a branch that stock had folded away, so go on to find
	 * the pins
	 */
	AbreastPlanCacheTrial->failure = BecauseOfCall(expr);
	return (Expr *) makeNullConst(type, typmod, collation);
}

/* The planner is about to estimate the selectivity of a clause. */
void
AbreastPlanCacheNoteClause(PlannerInfo *root, Node *clause, int varRelid)
{
	if (InTrial(root))
	{
		MemoryContext oldcontext = EnterHook();
		int			known = list_length(AbreastPlanCacheTrial->notes);

		NoteTrialClause(AbreastPlanCacheTrial, root, clause, varRelid);
		MarkContraries(AbreastPlanCacheTrial, known, root, is_notclause(clause));
		MemoryContextSwitchTo(oldcontext);
	}
}

/* It is about to estimate these together, and then each by itself. */
void
AbreastPlanCacheNoteClauses(PlannerInfo *root, List *clauses, int varRelid)
{
	if (InTrial(root))
	{
		MemoryContext oldcontext = EnterHook();
		int			known = list_length(AbreastPlanCacheTrial->notes);

		NoteTrialRanges(AbreastPlanCacheTrial, root, clauses, varRelid);
		MarkContraries(AbreastPlanCacheTrial, known, root, false);
		MemoryContextSwitchTo(oldcontext);
	}
}

/* It is about to cost a scan of an index. */
void
AbreastPlanCacheNoteIndex(PlannerInfo *root, IndexPath *path)
{
	if (InTrial(root))
	{
		MemoryContext oldcontext = EnterHook();

		NoteTrialIndex(AbreastPlanCacheTrial, root, path);
		MemoryContextSwitchTo(oldcontext);
	}
}

/* It is about to estimate the rows of what may be a function's set. */
void
AbreastPlanCacheNoteRows(PlannerInfo *root, Node *expr)
{
	if (InTrial(root))
	{
		MemoryContext oldcontext = EnterHook();
		int			known = list_length(AbreastPlanCacheTrial->notes);

		NoteTrialRows(AbreastPlanCacheTrial, expr);
		MarkContraries(AbreastPlanCacheTrial, known, root, false);
		MemoryContextSwitchTo(oldcontext);
	}
}

/* It has made a query's paths, and is about to put any LIMIT on top. */
void
AbreastPlanCacheNotePaths(PlannerInfo *root)
{
	if (InTrial(root))
	{
		MemoryContext oldcontext = EnterHook();
		int			known = list_length(AbreastPlanCacheTrial->notes);

		PinMatchingKeys(AbreastPlanCacheTrial, root);
		KeepRepeatsApart(AbreastPlanCacheTrial, root);
		NoteTrialLimit(AbreastPlanCacheTrial, root->parse);
		MarkContraries(AbreastPlanCacheTrial, known, root, false);
		MemoryContextSwitchTo(oldcontext);
	}
}

/* It is about to put a node's filters in the order of their costs. */
void
AbreastPlanCacheNoteFilters(PlannerInfo *root, List *clauses)
{
	if (InTrial(root))
	{
		MemoryContext oldcontext = EnterHook();

		NoteTrialFilters(AbreastPlanCacheTrial, root, clauses);
		KeepFiltersWhole(AbreastPlanCacheTrial, clauses);
		MemoryContextSwitchTo(oldcontext);
	}
}

/* It has asked a support function for the conditions on an index. */
List *
AbreastPlanCacheIndexConditions(SupportRequestIndexCondition *request,
								List *conditions)
{
	if (conditions == NIL && InTrial(request->root))
	{
		MemoryContext oldcontext = EnterHook();

		conditions = TrialIndexConditions(AbreastPlanCacheTrial, request);
		MemoryContextSwitchTo(oldcontext);
	}
	return conditions;
}

/*
 * The constant that stock would have had for a list.  It is only looked at,
 * and is not put in the plan.
 */
static Node *
ListHint(Param *list)
{
	Const	   *hint = (Const *) ParamValue(list, AbreastPlanCacheTrial->hints);

	Assert(!hint->constisnull);
	hint->constvalue = PointerGetDatum(DatumGetArrayTypeP(hint->constvalue));
	return (Node *) hint;
}

/* It wants the length of an array, and would have known a constant's. */
Node *
AbreastPlanCacheArrayHint(PlannerInfo *root, Node *array)
{
	Param	   *list = InTrial(root) && array != NULL ? BareParam(array) : NULL;
	MemoryContext oldcontext;

	if (list == NULL)
		return array;
	if (list->paramid == AbreastPlanCacheTrial->supposed_list)
		return SupposedList(AbreastPlanCacheTrial, list);
	oldcontext = EnterHook();
	NoteTrialLength(AbreastPlanCacheTrial, (Node *) list);
	MemoryContextSwitchTo(oldcontext);
	return ListHint(list);
}

/*
 * It would have the executor hash a constant list of at least so many
 * elements.  That is done at the first row of each execution, so it suits a
 * parameter just as well.
 */
Node *
AbreastPlanCacheListToHash(Node *array, int threshold)
{
	Param	   *list = unlikely(AbreastPlanCacheTrial != NULL) &&
		!AbreastPlanCacheTrial->plain && array != NULL ? BareParam(array) :
		NULL;
	MemoryContext oldcontext;

	if (list == NULL)
		return array;
	oldcontext = EnterHook();
	PinListSize(AbreastPlanCacheTrial, (Node *) list, threshold);
	MemoryContextSwitchTo(oldcontext);
	return ListHint(list);
}

/* The class rests on this row, even if there is none yet (PLANCACHE-10). */
static void
NoteStatistics(Oid relation, AttrNumber column, bool inherited)
{
	MemoryContext oldcontext = EnterHook();

	AbreastPlanCacheTrial->keys =
		DependOnRow(AbreastPlanCacheTrial->keys, STATRELATTINH,
					GetSysCacheHashValue3(STATRELATTINH,
										  ObjectIdGetDatum(relation),
										  Int16GetDatum(column),
										  BoolGetDatum(inherited)));
	MemoryContextSwitchTo(oldcontext);
}

/* These two hooks only listen.  False lets the planner read the statistics. */
static bool
NoteTableStatistics(PlannerInfo *root, RangeTblEntry *rte, AttrNumber column,
					VariableStatData *data)
{
	if (OidIsValid(rte->relid))
		NoteStatistics(rte->relid, column, rte->inh);
	return false;
}

static bool
NoteIndexStatistics(PlannerInfo *root, Oid index, AttrNumber column,
					VariableStatData *data)
{
	NoteStatistics(index, column, false);
	return false;
}

/*
 * Plan a query as stock does, and tell whether that ran code that a trial may
 * not.  Unless "index_ends" is NULL, it gets those that were read, for
 * LearnClass().
 */
List *
PlanAsStock(Query *query, const char *text, int options, ParamListInfo params,
			bool *ran_unknown_code, List **index_ends)
{
	/*
	 * folding can run a function, whose statements are planned in their turn
	 */
	bool	   *outer = ran_unknown;
	IndexEnds  *outer_ends = WatchedIndexEnds;
	IndexEnds	ends = {CurrentMemoryContext};
	List	   *volatile stmts = NIL;

	*ran_unknown_code = false;
	ran_unknown = ran_unknown_code;
	WatchedIndexEnds = index_ends != NULL ? &ends : NULL;
	PG_TRY();
	{
		stmts = pg_plan_queries(list_make1(query), text, options, params);
	}
	PG_FINALLY();
	{
		ran_unknown = outer;
		WatchedIndexEnds = outer_ends;
	}
	PG_END_TRY();
	if (index_ends != NULL)
		*index_ends = ends.known;
	return stmts;
}

/*
 * Plan a query for a trial, under the guard.  No extension sees this, and none
 * has set the hooks.
 */
PlannedStmt *
RunTrial(Trial *trial, Query *query)
{
	PlannedStmt *volatile stmt = NULL;

	Assert(AbreastPlanCacheIsGuarding &&
		   CurrentMemoryContext == trial->scratch);

	/* stock's planning can have loaded a library since the caller looked */
	if (AbreastPlanCacheTrial != NULL || PlanningIsHooked())
	{
		trial->failure = REASON_EXTENSION;
		return NULL;
	}

	AbreastPlanCacheTrial = trial;
	GuardRefusal = &trial->failure;
	passed_back = NULL;

	/* nobody else has these, so there is nothing to chain to or to restore */
	get_relation_stats_hook = NoteTableStatistics;
	get_index_stats_hook = NoteIndexStatistics;
	BeginBodies(trial);
	PG_TRY();
	{
		stmt = standard_planner(query, trial->shape->text,
								trial->shape->cursor_options, trial->hints);
		CollectBodies(trial);
	}
	PG_FINALLY();
	{
		EndBodies(trial);
		get_relation_stats_hook = NULL;
		get_index_stats_hook = NULL;
		GuardRefusal = NULL;
		AbreastPlanCacheTrial = NULL;
	}
	PG_END_TRY();
	return stmt;
}

static bool
Replan(void *arg)
{
	Replanning *replanning = arg;

	replanning->stmt = RunTrial(&replanning->trial,
								copyObject(replanning->trial.shape->query));
	return replanning->trial.failure == REASON_NONE;
}

/*
 * The plan of a prepared statement, where stock would not have made one.  With
 * an empty list of values it is a generic one.  Returns NULL if that would run
 * a user's code, or has anything to report.
 */
PlannedStmt *
PlanAfresh(Shape *shape, ParamListInfo values)
{
	Replanning	replanning = {
		.trial.shape = shape,
		.trial.plain = true,
		.trial.scratch = CurrentMemoryContext,
		.trial.hints = values,
		.trial.failure = REASON_NONE,
	};

	Assert(!shape->has_template);
	return RunGuarded(Replan, &replanning, true) ? replanning.stmt : NULL;
}
