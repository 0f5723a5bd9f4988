/*-------------------------------------------------------------------------
 *
 * custom_plans.c
 *	  Serves the plans that GetCachedPlan() would make for one execution.
 *
 * Those are the plans of the unnamed statement, and the custom plans of prepared
 * statements and of procedural languages.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/plancache/custom_plans.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "abreast/executor.h"
#include "access/xact.h"
#include "common/hashfn.h"
#include "internal.h"
#include "miscadmin.h"
#include "utils/resowner.h"
#include "utils/snapmgr.h"

#define NUM_BUCKETS 256

/* Stock tries a generic plan after so many custom ones. */
#define STOCK_CUSTOM_PLANS 5

/* What we know of a prepared statement.  It is freed with the statement's query. */
typedef struct Prepared
{
	dlist_node	link;
	CachedPlanSource *source;
	MemoryContextCallback freed;
	Shape		shape;
} Prepared;

static dlist_head buckets[NUM_BUCKETS];

/* This statement's next plan is to be stock's. */
static CachedPlanSource *skipped;

/* For EXPLAIN EXECUTE, which is about to ask for a plan. */
void
PlanCacheSkipNextPlan(CachedPlanSource *source)
{
	skipped = source;
}

static void
PreparedFreed(void *arg)
{
	Prepared   *prepared = arg;

	dlist_delete(&prepared->link);
	FreeShape(&prepared->shape);
}

static Shape *
PreparedShape(CachedPlanSource *source, int nparams)
{
	dlist_head *bucket = &buckets[murmurhash64((uintptr_t) source) % NUM_BUCKETS];
	MemoryContext oldcontext;
	Prepared   *prepared;
	dlist_iter	iter;

	dlist_foreach(iter, bucket)
	{
		prepared = dlist_container(Prepared, link, iter.cur);
		if (prepared->source == source)
			return &prepared->shape;
	}

	oldcontext = MemoryContextSwitchTo(source->query_context);
	prepared = palloc0_object(Prepared);
	InitShape(&prepared->shape, linitial_node(Query, source->query_list), NULL, nparams);
	MemoryContextSwitchTo(oldcontext);

	prepared->shape.kind = "prepared";
	prepared->shape.text = source->query_string;
	prepared->shape.cursor_options = source->cursor_options;
	prepared->source = source;
	prepared->freed.func = PreparedFreed;
	prepared->freed.arg = prepared;
	MemoryContextRegisterResetCallback(source->query_context, &prepared->freed);
	dlist_push_head(bucket, &prepared->link);
	RegisterShape(&prepared->shape);
	return &prepared->shape;
}

/*
 * Has stock settled on custom plans?  Until then the costs of its own plans decide
 * whether the statement gets a generic one, and we leave those alone.
 */
static bool
KeepsCustomPlans(CachedPlanSource *source)
{
	return source->is_saved && list_length(source->query_list) == 1 &&
		linitial_node(Query, source->query_list)->commandType != CMD_UTILITY &&
		(source->generic_cost >= 0 || abreast_force_caches ||
		 ((source->cursor_options & CURSOR_OPT_CUSTOM_PLAN) && source->num_custom_plans >= STOCK_CUSTOM_PLANS));
}

/* A plan for one execution, with no reference yet, as BuildCachedPlan() makes. */
static CachedPlan *
MakeTransientPlan(List *stmts, ResourceOwner owner)
{
	MemoryContext context = AllocSetContextCreate(CurrentMemoryContext, "CachedPlan", ALLOCSET_START_SMALL_SIZES);
	MemoryContext oldcontext = MemoryContextSwitchTo(context);
	CachedPlan *plan = MakeCachedPlan(context, copyObject(stmts));

	MemoryContextSwitchTo(oldcontext);
	if (owner != NULL)
		ResourceOwnerEnlarge(owner);
	MemoryContextSetParent(context, CacheMemoryContext);
	plan->is_saved = true;
	return plan;
}

/* Stock's plan for a statement with no parameters lasts for the next Bind message too. */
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

static CachedPlan *
GetPlan(CachedPlanSource *source, Shape *shape, ParamListInfo params, Choice *choice, ResourceOwner owner)
{
	bool		is_entry = source == PlanCacheUnnamedSource;
	uint64		freed = ShapesFreed;
	int64		query_id = shape->query->queryId;
	List	   *stmts = NIL;
	CachedPlan *plan;
	bool		learn;
	Reason		reason = ChoosePlan(shape, choice, &learn);

	/*
	 * Taking locks brings in changes, and then stock analyses the statement
	 * again.
	 */
	if (learn && source->is_valid)
		stmts = PlanAndLearn(shape, copyObject(shape->query), source->query_string, params, choice, &reason);
	if (choice->class == NULL || !source->is_valid)
	{
		ReleaseClass();
		CountStatement(is_entry || freed == ShapesFreed ? shape : NULL, query_id,
					   is_entry ? LEVEL_ANALYSIS : LEVEL_NONE, choice->class ? REASON_CHANGED : reason);
		if (stmts == NIL)
			return NULL;
		plan = MakeTransientPlan(stmts, owner);
		if (is_entry && params == NULL && source->gplan == NULL)
			MakeGeneric(source, plan);
		return plan;
	}

	CountStatement(shape, query_id, choice->class->level, REASON_NONE);
	plan = choice->class->plan;
	stmts = ChosenStatements(choice, shape->query);
	if (stmts != plan->stmt_list)
		plan = MakeTransientPlan(stmts, owner);
	else
	{
		/* nothing may allocate between our pin and the caller's reference */
		KeptExecutorNoteReusedPlan(plan);
		if (owner != NULL)
			ResourceOwnerEnlarge(owner);
	}
	ReleaseClass();
	return plan;
}

/*
 * GetCachedPlan() has a valid, locked query, and has decided whether to make a
 * custom plan.  Return a plan for it to take a reference to, or NULL.
 */
CachedPlan *
PlanCacheCustomPlan(CachedPlanSource *source, ParamListInfo params, bool custom, ResourceOwner owner)
{
	Choice		choice = {NULL};
	Shape	   *shape;

	if (unlikely(source == skipped))
	{
		skipped = NULL;
		return NULL;
	}
	if (abreast_plan_cache_entries == 0 || !ActiveSnapshotSet() || IsInParallelMode())
		return NULL;

	if (source != PlanCacheUnnamedSource)
	{
		if (params == NULL || !KeepsCustomPlans(source))
			return NULL;
		shape = PreparedShape(source, params->numParams);
		choice.values = makeParamList(shape->nvalues);
	}
	else
	{
		/*
		 * A statement with no parameters is planned once for each Parse
		 * message.
		 */
		shape = &HeldEntry->shape;
		if (!custom && (params != NULL || source->num_generic_plans > 0))
		{
			CountStatement(shape, shape->query->queryId, LEVEL_ANALYSIS, REASON_SETTING);
			return NULL;
		}
		choice.values = UnnamedLiterals;
	}
	return FetchParams(shape, params, choice.values) ? GetPlan(source, shape, params, &choice, owner) : NULL;
}
