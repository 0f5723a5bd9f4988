/*-------------------------------------------------------------------------
 *
 * choose.c
 *	  Gives a statement a remembered plan, or decides that it is time to make one.
 *
 * A trial costs about one more planning.  A statement saves up for it: a little
 * with each miss, and more with each hit.  The price doubles with each trial until
 * some class serves (PLANCACHE-12).
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/plancache/choose.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "internal.h"
#include "miscadmin.h"
#include "optimizer/cost.h"

#define TRIAL_PRICE		10
#define MAX_DOUBLINGS	8
#define HIT_CREDIT		4
#define MAX_CREDIT		(TRIAL_PRICE << MAX_DOUBLINGS)

/* A remembered text saves analysis with each miss, so it starts with this much. */
#define ENTRY_CREDIT	6

/* Hits pay for so many trials in a row at most. */
#define MAX_HIT_CREDIT	(4 * TRIAL_PRICE)

static Reason
FindRoute(Shape *shape, ParamListInfo values, PartitionRoute *route)
{
	route->length = 0;
	if (shape->routes == NULL)
		return REASON_NONE;
	return enable_partition_pruning && FindPartitionRoute(shape->routes, shape->context, values, route) ?
		REASON_NONE : REASON_NO_PARTITION;
}

static void
Serve(Shape *shape, Choice *choice)
{
	PlanClass  *class = choice->class;

	if (shape->credit < MAX_HIT_CREDIT)
		shape->credit += HIT_CREDIT;
	if (unlikely(!class->has_served))
	{
		class->has_served = true;
		shape->failures = 0;
	}
	if (OidIsValid(class->leaf))
		AbreastCount(&PlanCacheCounters, PLANS_PARTITION_HITS);
	CheckChoice(shape, choice);
}

/*
 * Find a class for choice->values, whose query is locked.  If there is none, say
 * why, and whether the caller should get its plan from PlanAndLearn().
 */
Reason
ChoosePlan(Shape *shape, Choice *choice, bool *learn)
{
	Environment environment;
	PartitionRoute route;
	Reason		reason = shape->obstacle;

	*learn = false;
	if (reason != REASON_NONE ||
		(reason = GetPlanningEnvironment(&environment)) != REASON_NONE ||
		(reason = FindRoute(shape, choice->values, &route)) != REASON_NONE)
		return reason;

	reason = FindClass(shape, &environment, RouteLeaf(&route), choice);
	if (reason == REASON_NONE)
		Serve(shape, choice);
	if (reason == REASON_NONE || reason == REASON_LOCK)
		return reason;

	if (!shape->observed && shape->bytes > 0)
		shape->credit = ENTRY_CREDIT;
	ObserveInputs(shape, choice->values, abreast_force_caches);
	shape->interval = ++CacheClock - shape->last_miss;
	shape->last_miss = CacheClock;
	shape->credit = Min(shape->credit + 1, MAX_CREDIT);

	if (abreast_force_caches || shape->credit >= TRIAL_PRICE << shape->failures)
	{
		*learn = ExamineShape(shape) == REASON_NONE;
		if (!*learn)
			return shape->obstacle;
	}

	/* what the last trial found says more than that the values were new */
	if (shape->reason == REASON_NONE || shape->reason == REASON_PAUSED || shape->reason == REASON_VALUES)
		shape->reason = reason;
	return shape->reason;
}

static Reason
Learn(Shape *shape, Choice *choice, PlannedStmt *stock, const Environment *environment, uint64 changes)
{
	PartitionRoute route;
	PlanClass  *class = NULL;
	Reason		reason = FindRoute(shape, choice->values, &route);

	if (reason != REASON_NONE)
		return reason;
	do
		reason = LearnClass(shape, choice->values, &route, stock, &class);
	while (reason == REASON_PAUSED && abreast_force_caches);
	if (reason != REASON_NONE)
		return reason;

	class->environment = *environment;
	reason = changes == CatalogChanges ? AdmitClass(class, shape->interval) : REASON_CHANGED;
	if (reason != REASON_NONE)
		MemoryContextDelete(class->plan->context);
	else if (abreast_force_caches && FindClass(shape, environment, RouteLeaf(&route), choice) == REASON_NONE)
		Serve(shape, choice);
	return reason;
}

/*
 * Plan a copy of the shape's query as stock does, and try to make a class of that.
 * Stock's plan is returned, so this execution is stock's.  If ShapesFreed has
 * changed, a shape that the caller has not pinned may be gone.
 */
List *
PlanAndLearn(Shape *shape, Query *query, const char *text, ParamListInfo params,
			 Choice *choice, Reason *reason)
{
	uint64		freed = ShapesFreed;
	uint64		messages = MessageCount;
	uint64		changes;
	Environment environment;
	Reason		failure;
	List	   *stmts;
	bool		ran_unknown_code;

	shape->credit -= Min(shape->credit, TRIAL_PRICE << shape->failures);
	shape->failures = Min(shape->failures + 1, MAX_DOUBLINGS);

	WatchDatabaseOwner();
	changes = CatalogChanges;
	GetPlanningEnvironment(&environment);
	stmts = PlanAsStock(query, text, shape->cursor_options, params, &ran_unknown_code);
	if (freed != ShapesFreed)
		return stmts;

	if (ran_unknown_code)
		failure = REASON_FUNCTION;
	else if (messages != MessageCount)
		failure = REASON_MESSAGE;
	else
		failure = Learn(shape, choice, linitial_node(PlannedStmt, stmts), &environment, changes);

	/* these two do not mean that the next trial will fail */
	if (failure == REASON_PAUSED || failure == REASON_CHANGED)
		shape->failures--;
	shape->reason = failure;
	if (failure != REASON_NONE)
		*reason = failure;
	return stmts;
}

/*
 * The statements to run for a choice, with the place of the statement in its text.
 * They are the class's own, or else a copy in the current context.
 */
List *
ChosenStatements(Choice *choice, Query *query)
{
	CachedPlan *plan = choice->class->plan;
	List	   *stmts = plan->stmt_list;
	PlannedStmt *stmt = linitial_node(PlannedStmt, stmts);

	if (choice->class->needs_constants)
		stmts = PlanWithConstants(choice);
	else if (stmt->stmt_location == query->stmt_location && stmt->stmt_len == query->stmt_len)
		return stmts;
	else if (plan->refcount > 1)
		stmts = copyObject(stmts);	/* a portal with another text has it */

	stmt = linitial_node(PlannedStmt, stmts);
	stmt->stmt_location = query->stmt_location;
	stmt->stmt_len = query->stmt_len;
	return stmts;
}
