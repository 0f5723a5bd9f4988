/*-------------------------------------------------------------------------
 *
 * weigh.c
 *	  Corrects the classes by what stock chooses, and by what executions then cost.
 *
 * Each plan that stock makes after a miss is evidence for one class and against the
 * others.  A hit that touches far more pages than the class's planned executions did
 * shows something that no estimate does, so stock plans those values when they next
 * come (PLANCACHE-9, PLANCACHE-14).
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/plancache/weigh.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "internal.h"

/* A hit is suspect beyond so many times the ceiling, and so many pages more. */
#define TRIP_FACTOR		2
#define TRIP_SLACK		16

/* After so many other plans for the very same estimates, they are no guide. */
#define MAX_SURPRISES	3

Tripwire	NextTripwire;
uint64		TripwireSubjectsFreed;

static bool
HasPlan(PlanClass *class, PlannedStmt *stock, ParamListInfo params)
{
	return stock->jitFlags == 0 && !stock->transientPlan && stock->planTree->total_cost <= MAX_UNBOUNDED_COST &&
		PlansAgree(stock, linitial_node(PlannedStmt, class->plan->stmt_list), ParamValue, params) &&
		ParamsAreCostly(FullCost(stock), class->params_for_each_row) == class->needs_constants;
}

static void
Refute(PlanClass *class, const float *point)
{
	Shape	   *shape = class->shape;

	if (RefuteEvidence(class->evidence, point))
		return;
	ForgetDependencies(&class->dependencies);
	if (++shape->surprises == MAX_SURPRISES)
	{
		for (int i = 0; i < shape->ninputs; i++)
			shape->inputs[i].pinned = true;
	}
}

/* Stock has made this plan after a miss.  If a class takes it in, hold that as choice->planned. */
void
WeighPlan(Shape *shape, Choice *choice, PlannedStmt *stock)
{
	MemoryContext context = AllocSetContextCreate(CurrentMemoryContext, "Plan cache weighing", ALLOCSET_DEFAULT_SIZES);
	MemoryContext oldcontext = MemoryContextSwitchTo(context);
	Oid			leaf = RouteLeaf(&choice->route);
	List	   *agreeing = NIL;
	List	   *differing = NIL;
	dlist_iter	iter;

	Assert(choice->class == NULL && choice->planned == NULL);

	CacheHoldStill();
	dlist_foreach(iter, PeersOf(shape, leaf))
	{
		PlanClass  *class = dlist_container(PlanClass, peers, iter.cur);
		Reading    *reading = class->shape == shape && class->dependencies.valid ? ReadingFor(class, choice) : NULL;
		Suspect    *suspect;

		if (reading == NULL || reading->point == NULL)
			continue;
		suspect = class->nsuspects > 0 ? FindSuspect(class->suspects, ChoiceHash(shape, choice)) : NULL;
		if (HasPlan(class, stock, reading->params))
		{
			agreeing = lappend(agreeing, class);
			if (suspect != NULL)
				class->ceiling = Max(class->ceiling, suspect->pages);
		}
		else
		{
			differing = lappend(differing, class);
			Refute(class, reading->point);
		}
		if (suspect != NULL)
			suspect->values = 0;
	}

	foreach_ptr(PlanClass, class, agreeing)
	{
		List	   *rivals = NIL;

		foreach_ptr(PlanClass, other, differing)
		{
			if (other->family == class->family)
				rivals = lappend(rivals, other->evidence);
		}
		if (AddEvidence(class->evidence, ReadingFor(class, choice)->point, stock->planTree->total_cost, rivals))
		{
			AbreastCount(&PlanCacheCounters, PLANS_WIDENINGS);
			class->full_cost = Max(class->full_cost, FullCost(stock));
			CacheItemUsed(&class->item);
			HoldClass(class);
			choice->planned = class;
			break;
		}
	}
	MemoryContextSwitchTo(oldcontext);
	MemoryContextDelete(context);
}

static void
RaiseCeiling(const Tripwire *wire, QueryDesc *queryDesc, int64 pages)
{
	PlanClass  *class = wire->subject;

	class->ceiling = Max(class->ceiling, pages);
}

static void
SuspectValues(const Tripwire *wire, QueryDesc *queryDesc, int64 pages)
{
	PlanClass  *class = wire->subject;

	AbreastCount(&PlanCacheCounters, PLANS_TRIPS);
	class->suspects[class->nsuspects++ % MAX_SUSPECTS] = (Suspect)
	{
		wire->values, pages
	};
	if (class->nsuspects == 2 * MAX_SUSPECTS)
		class->nsuspects = MAX_SUSPECTS;
}

/* Set the tripwire for the statement that a choice has led to.  Its class is held. */
void
WatchChoice(Shape *shape, Choice *choice, PlannedStmt *stmt)
{
	PlanClass  *class = choice->class != NULL ? choice->class : choice->planned;

	if (class == NULL || class->level == LEVEL_BOUNDED)
		return;
	Assert(class->item.pins > 0);
	if (class == choice->planned)
		SetTripwire(stmt, RaiseCeiling, class, class->ceiling, 0);
	else
		SetTripwire(stmt, SuspectValues, class, TRIP_FACTOR * class->ceiling + TRIP_SLACK, ChoiceHash(shape, choice));
}
