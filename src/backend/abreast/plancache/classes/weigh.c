/*-------------------------------------------------------------------------
 *
 * weigh.c
 *	  Corrects the classes by what stock chooses, and by what executions then
 *	  cost.
 *
 * Each plan that stock makes after a miss is evidence for one class and
 * against the others.  A hit that touches far more pages than the class's
 * planned executions did shows something that no estimate does, so stock plans
 * those values when they next come (PLANCACHE-9, PLANCACHE-14).
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/plancache/classes/weigh.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "private.h"

/*
 * A hit is suspect beyond so many times the ceiling, and so many pages more.
 * A false alarm costs one planning, and a missed one leaves some values on a
 * bad plan.  The slack is for small plans, whose pages can double through a
 * TOAST table or a look at the catalogs.  Both are judgements.
 */
#define TRIP_FACTOR		2
#define TRIP_SLACK		16

/*
 * If stock chooses another plan for the very same estimates, it goes by
 * something that we do not measure.  After so many such times we stop relying
 * on estimates for the statement.  More would waste more trials, and fewer
 * would give up for an accident.
 */
#define MAX_SURPRISES	3

Tripwire	AbreastNextTripwire;
uint64		AbreastTripwireSubjectsFreed;

/*
 * Could the class have stood in for this plan of stock's?  It must also be one
 * that a trial would have kept, and that would be run in the same way.
 */
static bool
HasPlan(PlanClass *class, PlannedStmt *stock, ParamListInfo params)
{
	return stock->jitFlags == 0 && !stock->transientPlan &&
		stock->planTree->total_cost <= MAX_UNBOUNDED_COST &&
		PlansAgree(stock, linitial_node(PlannedStmt, class->plan->stmt_list),
				   ParamValue, params) &&
		ParamsAreCostly(FullCost(stock), class->params_for_each_row) ==
		class->needs_constants;
}

/* Stock has chosen another plan at this point. */
static void
Refute(PlanClass *class, const float *point)
{
	Shape	   *shape = class->shape;

	if (RefuteEvidence(class->evidence, point))
		return;
	ForgetDependencies(&class->dependencies);
	if (++shape->surprises == MAX_SURPRISES)
	{
		/* each later class then serves only the values that it was made for */
		for (int i = 0; i < shape->ninputs; i++)
			shape->inputs[i].pinned = true;
	}
}

/*
 * Stock has made this plan after a miss.  If a class takes it in, hold that as
 * choice->planned.
 */
void
WeighPlan(Shape *shape, Choice *choice, PlannedStmt *stock)
{
	MemoryContext context = AllocSetContextCreate(CurrentMemoryContext,
												  "Plan cache weighing",
												  ALLOCSET_DEFAULT_SIZES);
	MemoryContext oldcontext = MemoryContextSwitchTo(context);
	List	   *agreeing = NIL;
	List	   *differing = NIL;
	dlist_iter	iter;

	Assert(choice->class == NULL && choice->planned == NULL);

	/* we have pointers to many classes, and only one can be held */
	AbreastCacheHoldStill();
	dlist_foreach(iter, PeersOf(shape, &choice->environment, choice->survivors))
	{
		PlanClass  *class = dlist_container(PlanClass, peers, iter.cur);
		Reading    *reading = class->shape == shape &&
			class->dependencies.valid ? ReadingFor(class, choice) : NULL;
		Suspect    *suspect;

		if (reading == NULL || reading->point == NULL)
			continue;
		suspect = class->nsuspects > 0 ?
			FindSuspect(class->suspects, ChoiceHash(shape, choice)) : NULL;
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
		AssertClassIsSound(class);
	}

	/*
	 * One class is enough to cover the point.  It must not stretch over a
	 * point of a rival's, and only those of its own family have comparable
	 * points.
	 */
	foreach_ptr(PlanClass, class, agreeing)
	{
		List	   *rivals = NIL;

		foreach_ptr(PlanClass, other, differing)
		{
			if (other->family == class->family)
				rivals = lappend(rivals, other->evidence);
		}
		if (AddEvidence(class->evidence, ReadingFor(class, choice)->point,
						stock->planTree->total_cost, rivals))
		{
			AbreastCount(&PlanCacheCounters, PLANS_WIDENINGS);
			class->full_cost = Max(class->full_cost, FullCost(stock));
			CacheItemUsed(&class->item);
			HoldClass(class);
			choice->planned = class;
			AssertClassIsSound(class);
			break;
		}
	}
	MemoryContextSwitchTo(oldcontext);
	MemoryContextDelete(context);
}

/* Stock planned this execution, so its pages are what the plan may touch. */
static void
RaiseCeiling(const Tripwire *wire, QueryDesc *queryDesc, int64 pages)
{
	PlanClass  *class = wire->subject;

	class->ceiling = Max(class->ceiling, pages);
}

/* A hit has touched too many pages.  Have stock plan its values next time. */
static void
SuspectValues(const Tripwire *wire, QueryDesc *queryDesc, int64 pages)
{
	PlanClass  *class = wire->subject;

	AbreastCount(&PlanCacheCounters, PLANS_TRIPS);
	class->suspects[class->nsuspects++ % MAX_SUSPECTS] = (Suspect)
	{
		wire->values, pages
	};

	/* keep its place in the ring, and never overflow or come back to zero */
	if (class->nsuspects == 2 * MAX_SUSPECTS)
		class->nsuspects = MAX_SUSPECTS;
}

/*
 * Set the tripwire for the statement that a choice has led to.  Its class is
 * held.
 */
void
WatchChoice(Shape *shape, Choice *choice, PlannedStmt *stmt)
{
	PlanClass  *class = choice->class != NULL ? choice->class : choice->planned;

	/* a bounded plan cannot do much work, whatever the values */
	if (class == NULL || class->level == LEVEL_BOUNDED)
		return;
	Assert(class->item.pins > 0);
	if (class == choice->planned)
		SetTripwire(stmt, RaiseCeiling, class, class->ceiling, 0);
	else
		SetTripwire(stmt, SuspectValues, class,
					TRIP_FACTOR * class->ceiling + TRIP_SLACK,
					ChoiceHash(shape, choice));
}
