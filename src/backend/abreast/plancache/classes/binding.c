/*-------------------------------------------------------------------------
 *
 * binding.c
 *	  Gives the executor a class's plan, together with one execution's values.
 *
 * The plan's parameters are the client's, the literals and the operands.  A
 * Query message's portal is simply given them all.  Those who call
 * GetCachedPlan() bring only the client's, which may be toasted or expanded
 * too.  If those will not do, they get a *binding*: a plan for one execution
 * that stands for the class's, and holds the values (PLANCACHE-15).  So does
 * everyone while a library may log parameters or plans (PLANCACHE-27).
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
	PlannedStmt *shared;		/* the class's */
	ParamListInfo params;
} Binding;

/*
 * A binding is known by having this very list.  No plan for one execution
 * needs its own.
 */
static PlanInvalItem no_item = {T_PlanInvalItem};
static ListCell only_cell = {&no_item};
List		AbreastPlanCacheBindingMark = {T_List, 1, 1, &only_cell};

/*
 * An extension that we do not know may read the plan at any moment, and is to
 * find constants there.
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
 * Can the class's own plan be handed out?  It has the place of the statement
 * in its text, by which extensions cut that out.  We set it for this text,
 * unless a portal with another has the plan.
 */
static inline bool
SharePlan(Choice *choice)
{
	CachedPlan *plan = choice->class->plan;
	PlannedStmt *stmt = linitial_node(PlannedStmt, plan->stmt_list);
	ParseLoc	location;
	ParseLoc	length;

	if (unlikely(ExecutionIsLogged) && choice->class->params != NULL)
		return false;

	PlaceStatement(choice->class->shape, choice->match, &location, &length);
	if (stmt->stmt_location == location && stmt->stmt_len == length)
		return true;
	if (plan->refcount > 1)
		return false;
	stmt->stmt_location = location;
	stmt->stmt_len = length;
	return true;
}

/*
 * A binding in the current context, as a list of statements.  The caller sees
 * to it that the values and the class's plan last as long.
 */
static List *
MakeBinding(Choice *choice, ParamListInfo params)
{
	Binding    *binding = palloc_object(Binding);

	binding->shared = linitial_node(PlannedStmt,
									choice->class->plan->stmt_list);
	binding->params = params;
	binding->stmt = *binding->shared;
	binding->stmt.invalItems = &AbreastPlanCacheBindingMark;
	PlaceStatement(choice->class->shape, choice->match,
				   &binding->stmt.stmt_location, &binding->stmt.stmt_len);
	return list_make1(binding);
}

/*
 * The statements for a portal that ends before the current context and the
 * choice's values do.  If it needs a reference to a plan, or parameters, this
 * sets *plan or *params.
 */
List *
ChosenStatements(Choice *choice, CachedPlan **plan, ParamListInfo *params)
{
	PlanClass  *class = choice->class;

	Assert(class->item.pins > 0);
	if (NeedsConstants(class))
		return PlanWithConstants(choice);

	AbreastKeptExecutorNoteReusedPlan(class->plan);
	*plan = class->plan;
	if (!SharePlan(choice))
		return MakeBinding(choice, choice->params);
	if (class->params != NULL)
		*params = choice->params;
	return class->plan->stmt_list;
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

/*
 * Copy the values that the plan reads, as they are copied into stock's custom
 * plan: a cursor outlives them.
 */
static ParamListInfo
CopyValues(Choice *choice)
{
	ParamListInfo params = makeParamList(choice->params->numParams);
	int			id = -1;

	memset(params->params, 0, params->numParams * sizeof(ParamExternData));
	while ((id = bms_next_member(choice->class->params, id)) >= 0)
	{
		ParamExternData *value = &params->params[id - 1];
		int16		typlen;
		bool		typbyval;

		*value = choice->params->params[id - 1];
		Assert(!value->isnull);
		get_typlenbyval(value->ptype, &typlen, &typbyval);
		value->value = datumCopy(value->value, typbyval, typlen);
	}
	return params;
}

static void
ReleaseSharedPlan(void *plan)
{
	ReleaseCachedPlan(plan, NULL);
}

/* A plan for one execution whose binding has all that it needs to last. */
static CachedPlan *
MakeBoundPlan(Choice *choice, ResourceOwner owner)
{
	MemoryContext oldcontext = BeginTransientPlan();
	MemoryContextCallback *freed = palloc_object(MemoryContextCallback);

	/* nothing can fail between taking a reference and seeing to its release */
	choice->class->plan->refcount++;
	freed->func = ReleaseSharedPlan;
	freed->arg = choice->class->plan;
	MemoryContextRegisterResetCallback(CurrentMemoryContext, freed);

	return EndTransientPlan(MakeBinding(choice, CopyValues(choice)), oldcontext,
							owner);
}

/*
 * The plan for GetCachedPlan() to take a reference to.  The caller must not
 * allocate between releasing the class and that.
 */
CachedPlan *
ChosenPlan(Choice *choice, ResourceOwner owner)
{
	PlanClass  *class = choice->class;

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
						choice->flattened ? 0 : class->shape->nparams) >= 0 ||
		!SharePlan(choice))
		return MakeBoundPlan(choice, owner);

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

	Assert(binding->shared->planTree == binding->stmt.planTree);
	queryDesc->plannedstmt = binding->shared;
	queryDesc->params = binding->params;
	standard_ExecutorStart(queryDesc, eflags);
	queryDesc->plannedstmt = &binding->stmt;
	queryDesc->params = params;
}

/* The values of a statement that is a binding, or else NULL. */
ParamListInfo
BoundValues(PlannedStmt *stmt)
{
	return stmt->invalItems == &AbreastPlanCacheBindingMark ?
		((Binding *) stmt)->params : NULL;
}
