/*-------------------------------------------------------------------------
 *
 * custom_plans.c
 *	  Serves the plans that GetCachedPlan() would make for one execution.
 *
 * Those are the plans of the unnamed statement, and the custom plans of
 * prepared statements and of procedural languages.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/plancache/custom_plans.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "serve.h"
#include "utils/snapmgr.h"

/*
 * Stock tries a generic plan after so many custom ones: see
 * choose_custom_plan().  A statement that never may waits just as long.
 */
#define STOCK_CUSTOM_PLANS 5

/*
 * With a generic plan of so many times the custom ones' cost, an error in
 * those hardly matters.  A hit's cost is known to within a factor of two
 * either way (PLANCACHE-9), and we count the least.
 */
#define CLEAR_CHOICE_FACTOR 4

/*
 * Is this EXPLAIN EXECUTE, which must show stock's plan?  Only a client's
 * statements have a fixed result, and EXECUTE and Bind name no owner for
 * their plans.  An extension that does the same just gets stock's plan too.
 */
static inline bool
IsForExplain(CachedPlanSource *source, ResourceOwner owner)
{
	return owner != NULL && source->fixed_result;
}

/*
 * Has stock settled on custom plans?  Until then the costs of its own plans
 * decide whether the statement gets a generic one, and we leave those alone.
 */
bool
KeepsCustomPlans(CachedPlanSource *source)
{
	return source->is_saved && list_length(source->query_list) == 1 &&
		linitial_node(Query, source->query_list)->commandType != CMD_UTILITY &&
		(source->generic_cost >= 0 || abreast_force_caches ||
		 ((source->cursor_options & CURSOR_OPT_CUSTOM_PLAN) &&
		  source->num_custom_plans >= STOCK_CUSTOM_PLANS));
}

/*
 * Stock's plan for a statement with no parameters lasts for the next Bind
 * message too.
 */
static void
MakeGeneric(CachedPlanSource *source, CachedPlan *plan)
{
	plan->is_valid = source->is_valid;
	plan->planRoleId = GetUserId();
	plan->dependsOnRole = true;
	if (linitial_node(PlannedStmt, plan->stmt_list)->transientPlan)
		plan->saved_xmin = TransactionXmin;
	plan->refcount++;
	source->gplan = plan;
}

/*
 * Stock chooses between generic and custom plans by the average cost of the
 * custom ones.  Could a slightly different average change its mind
 * (PLANCACHE-18)?
 */
static bool
ChoiceIsClose(CachedPlanSource *source)
{
	return source->generic_cost >= 0 &&
		!(source->cursor_options & CURSOR_OPT_CUSTOM_PLAN) &&
		source->generic_cost * (double) source->num_custom_plans <
		CLEAR_CHOICE_FACTOR * source->total_custom_cost;
}

/*
 * GetCachedPlan() will count the class's cost in that average.  Correct it to
 * these values'.
 */
static void
CountCost(CachedPlanSource *source, Choice *choice)
{
	PlanClass  *class = choice->class;

	if (class->evidence != NULL)
		source->total_custom_cost += LeastChosenCost(choice) -
			linitial_node(PlannedStmt,
						  class->plan->stmt_list)->planTree->total_cost;
}

static CachedPlan *
GetPlan(CachedPlanSource *source, Shape *shape, ParamListInfo params,
		Choice *choice, ResourceOwner owner)
{
	bool		is_entry = source == AbreastPlanCacheUnnamedSource;
	uint64		freed = ShapesFreed;
	int64		query_id = shape->query->queryId;
	List	   *stmts = NIL;
	CachedPlan *plan = NULL;
	Reason		reason = ChoosePlan(shape, choice);

	/* If a change has come in, stock analyses the statement again. */
	if (choice->class == NULL && source->is_valid &&
		(is_entry || choice->flattened || choice->weigh || choice->learn))
		stmts = PlanAndLearn(shape, source->query_string, params, choice,
							 &reason);

	if (choice->class != NULL && source->is_valid)
	{
		CountCost(source, choice);
		CountStatement(shape, query_id, choice->class->level, REASON_NONE);
		CheckChoice(shape, choice);
		plan = ChosenPlan(choice, owner);
	}
	else
	{
		CountStatement(is_entry || freed == ShapesFreed ? shape : NULL,
					   query_id, is_entry ? LEVEL_ANALYSIS : LEVEL_NONE,
					   choice->class ? REASON_CHANGED : reason);
		choice->class = NULL;
		if (stmts != NIL)
			plan = MakeTransientPlan(stmts, owner);
		if (stmts != NIL && is_entry && params == NULL && source->gplan == NULL)
			MakeGeneric(source, plan);
	}

	if (plan != NULL)
		WatchChoice(shape, choice, linitial_node(PlannedStmt, plan->stmt_list));
	ReleaseClass();
	return plan;
}

static CachedPlan *
PreparedPlan(CachedPlanSource *source, ParamListInfo params,
			 ResourceOwner owner)
{
	Choice		choice = {.needs_cost = ChoiceIsClose(source)};
	Shape	   *shape;

	if (params == NULL || !KeepsCustomPlans(source))
		return NULL;
	shape = PreparedShape(FindPrepared(source, true), params->numParams);
	choice.values = makeParamList(shape->nvalues);
	return FetchParams(shape, params, choice.values) ?
		GetPlan(source, shape, params, &choice, owner) : NULL;
}

static CachedPlan *
UnnamedPlan(CachedPlanSource *source, ParamListInfo params, bool custom,
			ResourceOwner owner)
{
	Shape	   *shape = &HeldEntry->shape;
	Choice		choice = {NULL};

	/*
	 * A statement with no parameters is planned once for each Parse message.
	 */
	if (!custom && (params != NULL || source->num_generic_plans > 0))
	{
		bool		forced = params != NULL &&
			plan_cache_mode == PLAN_CACHE_MODE_FORCE_GENERIC_PLAN;

		CountStatement(shape, shape->query->queryId, LEVEL_ANALYSIS,
					   forced ? Because(REASON_SETTING, "plan_cache_mode") :
					   REASON_GENERIC_PLAN);
		return NULL;
	}
	BeginUnnamedChoice(&choice);
	return FetchParams(shape, params, choice.values) ?
		GetPlan(source, shape, params, &choice, owner) : NULL;
}

/*
 * GetCachedPlan() has a valid, locked query, and has decided whether to make a
 * custom plan.  Return a plan for it to take a reference to, or NULL.
 */
CachedPlan *
AbreastPlanCacheCustomPlan(CachedPlanSource *source, ParamListInfo params,
						   bool custom, ResourceOwner owner)
{
	CachedPlan *plan = NULL;

	if (abreast_plan_cache_entries > 0 && !IsForExplain(source, owner) &&
		ActiveSnapshotSet() && !IsInParallelMode())
	{
		if (source == AbreastPlanCacheUnnamedSource)
			plan = UnnamedPlan(source, params, custom, owner);
		else
			plan = custom ? PreparedPlan(source, params, owner) :
				LeaveGenericPlan(source, params, owner);
	}

	if (plan == NULL && source == AbreastPlanCacheUnnamedSource)
		GiveSourceItsQuery(source);
	return plan;
}
