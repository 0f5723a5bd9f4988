/*-------------------------------------------------------------------------
 *
 * binding.c
 *	  Gives the executor a class's plan, together with one execution's values.
 *
 * The plan's parameters are the client's, the literals and the operands.  A
 * Query message's portal is simply given them all.  Those who call
 * GetCachedPlan() bring only the client's, which may be toasted or expanded
 * too.  If those will not do, they get a *binding*: a plan for one execution
 * that stands for the class's, and holds the values until the executor starts
 * (PLANCACHE-15).
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/plancache/classes/binding.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "abreast/executor_reuse.h"
#include "executor/executor.h"
#include "private.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/resowner.h"

typedef struct Binding
{
	PlannedStmt stmt;			/* shares all its trees with the class's */
	CachedPlan *shared;			/* the class's, to which it has a reference */
	ParamListInfo params;
	MemoryContextCallback freed;
} Binding;

/*
 * A binding is known by having this very list.  No plan for one execution
 * needs its own.
 */
static PlanInvalItem no_item = {T_PlanInvalItem};
static ListCell only_cell = {&no_item};
List		AbreastPlanCacheBindingMark = {T_List, 1, 1, &only_cell};

/*
 * An extension that hooks the executor is to see constants, and only the
 * client's parameters.
 */
bool
NeedsConstants(const PlanClass *class)
{
	return class->params != NULL &&
		(class->needs_constants || ExecutionIsWatched());
}

/*
 * Give a node's expressions the places that they have in this execution's
 * text.
 */
static void
MovePlan(Plan *plan, void *arg)
{
	Choice	   *choice = arg;

	foreach_ptr(NodePointer, field, PlanExpressions(plan))
		MoveLocations(choice->class->shape, choice->match, *field);
}

/* Copy the chosen plan, and put the values in it as stock would have. */
List *
PlanWithConstants(Choice *choice)
{
	List	   *stmts = copyObject(choice->class->plan->stmt_list);
	PlannedStmt *stmt = linitial_node(PlannedStmt, stmts);

	Assert(choice->class->item.pins > 0 && choice->params != NULL);

	if (choice->class->params != NULL)
		ReplacePlanParams(stmt, ParamValue, choice->params);

	/* this walk is worth its cost only if an extension may read the places */
	if (choice->match != NULL && ExecutionIsWatched())
		VisitPlans(stmt, MovePlan, choice);
	PlaceStatement(choice->class->shape, choice->match, &stmt->stmt_location,
				   &stmt->stmt_len);
	return stmts;
}

/*
 * The statements to run for a choice, with the place of the statement in its
 * text.  They are the class's own, or else a copy in the current context.
 */
List *
ChosenStatements(Choice *choice)
{
	CachedPlan *plan = choice->class->plan;
	List	   *stmts = plan->stmt_list;
	PlannedStmt *stmt = linitial_node(PlannedStmt, stmts);
	ParseLoc	location;
	ParseLoc	length;

	Assert(choice->class->item.pins > 0);
	if (NeedsConstants(choice->class))
		return PlanWithConstants(choice);

	PlaceStatement(choice->class->shape, choice->match, &location, &length);

	/*
	 * pg_stat_statements cuts the statement out of the text by these.  If
	 * nobody else has the plan, we set them in place, and it keeps its
	 * executor.
	 */
	if (stmt->stmt_location == location && stmt->stmt_len == length)
		return stmts;
	if (plan->refcount > 1)
		stmts = copyObject(stmts);	/* a portal with another text has it */
	stmt = linitial_node(PlannedStmt, stmts);
	stmt->stmt_location = location;
	stmt->stmt_len = length;
	return stmts;
}

/* The context is the current one's child for now, so an error frees it. */
static MemoryContext
BeginTransientPlan(void)
{
	return MemoryContextSwitchTo(AllocSetContextCreate(CurrentMemoryContext,
													   "CachedPlan",
													   ALLOCSET_START_SMALL_SIZES));
}

/* The plan has no reference yet, and the caller's taking one cannot fail. */
static CachedPlan *
EndTransientPlan(List *stmts, MemoryContext oldcontext, ResourceOwner owner)
{
	CachedPlan *plan = MakeCachedPlan(CurrentMemoryContext, stmts);

	MemoryContextSwitchTo(oldcontext);
	if (owner != NULL)
		ResourceOwnerEnlarge(owner);
	MemoryContextSetParent(plan->context, CacheMemoryContext);
	plan->is_saved = true;
	return plan;
}

/* A plan for one execution, as BuildCachedPlan() makes. */
CachedPlan *
MakeTransientPlan(List *stmts, ResourceOwner owner)
{
	MemoryContext oldcontext = BeginTransientPlan();

	return EndTransientPlan(copyObject(stmts), oldcontext, owner);
}

static void
BindingFreed(void *arg)
{
	ReleaseCachedPlan(((Binding *) arg)->shared, NULL);
}

/*
 * The values are copied, as they are into stock's custom plan: a cursor
 * outlives them.
 */
static Binding *
MakeBinding(Choice *choice)
{
	PlanClass  *class = choice->class;
	Binding    *binding = palloc_object(Binding);
	int			id = -1;

	binding->stmt = *linitial_node(PlannedStmt, class->plan->stmt_list);
	binding->stmt.invalItems = &AbreastPlanCacheBindingMark;
	PlaceStatement(class->shape, choice->match, &binding->stmt.stmt_location,
				   &binding->stmt.stmt_len);

	binding->params = makeParamList(choice->params->numParams);
	memset(binding->params->params, 0,
		   choice->params->numParams * sizeof(ParamExternData));
	while ((id = bms_next_member(class->params, id)) >= 0)
	{
		ParamExternData *value = &binding->params->params[id - 1];
		int16		typlen;
		bool		typbyval;

		*value = choice->params->params[id - 1];
		Assert(!value->isnull);
		get_typlenbyval(value->ptype, &typlen, &typbyval);
		value->value = datumCopy(value->value, typbyval, typlen);
	}

	/*
	 * nothing can fail between taking the reference and seeing to its release
	 */
	binding->shared = class->plan;
	binding->shared->refcount++;
	binding->freed.func = BindingFreed;
	binding->freed.arg = binding;
	MemoryContextRegisterResetCallback(CurrentMemoryContext, &binding->freed);
	return binding;
}

/*
 * The plan for GetCachedPlan() to take a reference to.  The caller must not
 * allocate between releasing the class and that.
 */
CachedPlan *
ChosenPlan(Choice *choice, ResourceOwner owner)
{
	PlanClass  *class = choice->class;
	List	   *stmts;

	Assert(class != NULL && class->item.pins > 0);

	if (NeedsConstants(class))
	{
		MemoryContext oldcontext = BeginTransientPlan();

		return EndTransientPlan(PlanWithConstants(choice), oldcontext, owner);
	}

	AbreastKeptExecutorNoteReusedPlan(class->plan);

	/*
	 * Does the plan have a parameter that the caller's list lacks?  If we
	 * have flattened any of the client's, none of the caller's will do.
	 */
	if (bms_next_member(class->params,
						choice->flattened ? 0 : class->shape->nparams) >= 0)
	{
		MemoryContext oldcontext = BeginTransientPlan();

		return EndTransientPlan(list_make1(MakeBinding(choice)), oldcontext,
								owner);
	}

	stmts = ChosenStatements(choice);
	if (stmts != class->plan->stmt_list)
		return MakeTransientPlan(stmts, owner);
	if (owner != NULL)
		ResourceOwnerEnlarge(owner);
	return class->plan;
}

/*
 * Start the executor for the class's plan, with the values.  The caller goes
 * on seeing its own.
 *
 * A kept executor is found by its PlannedStmt, so that must be the class's
 * own.
 */
void
AbreastPlanCacheStartBinding(QueryDesc *queryDesc, int eflags)
{
	Binding    *binding = (Binding *) queryDesc->plannedstmt;
	ParamListInfo params = queryDesc->params;

	Assert(binding->freed.arg == binding && binding->shared->refcount > 0);
	queryDesc->plannedstmt = linitial_node(PlannedStmt,
										   binding->shared->stmt_list);
	queryDesc->params = binding->params;
	standard_ExecutorStart(queryDesc, eflags);
	queryDesc->plannedstmt = &binding->stmt;
	queryDesc->params = params;
}
