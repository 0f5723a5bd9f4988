/*-------------------------------------------------------------------------
 *
 * generic_plans.c
 *	  Gets a prepared statement out of a generic plan that is far worse than a
 *	  fresh one.
 *
 * Stock settles on a generic plan by estimated costs, and never looks back.
 * We watch the pages that it touches.  If they are far more than its custom
 * plans touched, then:
 *
 * - If a table has since grown many times over, the generic plan is made
 *	 again.
 * - Otherwise those values are a suspect.  When they next come they get a
 *	 fresh plan, if that is another one and promises to do far less.  That
 *	 execution is a probe.
 * - If the probe does far less, they get the generic plan once more, since it
 *	 may be the data that has changed.  If that is still far worse, the values
 *	 are proven.
 * - Proven values get fresh plans.  So do others of their class, if its plan
 *	 is cheap even at its worst.  If their plans are not cheap, they are
 *	 confirmed again in time.
 *
 * Pages do not show planning, nor a loop over rows in memory.  So fresh plans
 * must also take less of the processor's time than the generic one, with their
 * planning.
 *
 * Any other values keep the generic plan.  None of this enters stock's
 * averages, and whatever fails raises the number of pages that it takes to try
 * again (PLANCACHE-17).
 *
 * The constants are judgements.  Most trade how bad a plan must be before we
 * act against what a needless probe costs, and they lean towards leaving stock
 * alone.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/plancache/generic_plans.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <sys/resource.h>

#include "access/detoast.h"
#include "miscadmin.h"
#include "serve.h"
#include "storage/bufmgr.h"
#include "tcop/pquery.h"
#include "utils/guc.h"
#include "utils/rel.h"

/*
 * An execution is of no interest up to so many pages, and so many times the
 * ceiling more.  Below that, a fresh plan could not save its own planning.
 */
#define MIN_PAGES		32
#define TRIP_FACTOR		3

/*
 * A table has grown many times over at so many times its size.  A lower factor
 * would notice sooner, and plan more often for a table that keeps growing.
 */
#define GROWTH_FACTOR	4

/*
 * A probe must touch at most one such part of the generic plan's pages.  A
 * smaller gain is not worth planning each execution.
 */
#define GAIN_FACTOR		3

/*
 * Proven values go back if a fresh plan touches more than one such part.  It
 * is laxer, so that values near the line do not go to and fro.
 */
#define KEEP_FACTOR		2

/* A limit for a tripwire that is to report every execution. */
#define ALWAYS_TRIP		(-1)

/* What planning costs for each relation, in pages touched. */
#define PLANNING_PAGES	64

/*
 * While there are suspects each execution's values are hashed, which costs
 * about a page, and for a cheap plan the classes are tested too.  That goes on
 * for only so many times the pages at stake, unless some suspect comes again.
 */
#define PATIENCE_FACTOR 16
#define TESTING_PAGES	16

/*
 * Fresh plans that are not cheap may touch so many times the generic one's
 * pages before it is tried again.
 */
#define CONFIRM_FACTOR	8

/*
 * Values that are larger, or in a TOAST table, would cost too much to hash for
 * each execution.
 */
#define MAX_VALUE_SIZE	2048

/*
 * Planning would lock the indexes of each relation, so a plan with more stays
 * as it is.
 */
#define MAX_RELATIONS	100

/*
 * One reading of the time can be out.  So a probe that was slower, but by less
 * than this factor, is made again up to so many times, and proven values may
 * lose that much.
 */
#define TIME_NOISE		4
#define MAX_PROBES		3

/* How far a suspect has got. */
typedef enum Stage
{
	STAGE_TRIPPED,
	STAGE_PROBED,				/* a fresh plan has done far less */
	STAGE_CONFIRMING,			/* it has been given the generic plan again */
	STAGE_PROVEN,
} Stage;

typedef struct Finding
{
	Stage		stage;
	int64		fresh_pages;	/* of the last fresh plan that was measured */
	int64		fresh_time;		/* in microseconds */
	int			probes;
	int64		spent;			/* by fresh plans, since it was proven */
} Finding;

/*
 * What we have seen of a statement's generic plan.  It is freed with the
 * statement's query.
 */
typedef struct Doubts
{
	MemoryContextCallback freed;
	int64		ceiling;		/* pages no worse than a fresh plan's */
	int64		saved_ceiling;	/* from before the probe in progress */
	int64		started;		/* ProcessorTime() as an execution began */
	int64		generic_time;	/* of the last one that was confirmed */
	int64		time_saved;		/* by others than the generic plan, lately */
	List	   *sizes;			/* of tables, when last seen to grow */

	/* The rest is forgotten when this comes to 0. */
	int64		patience;
	bool		outgrown;		/* is the plan to be made again? */
	int			next;			/* where to look for room for a suspect */
	Suspect		suspects[MAX_SUSPECTS];
	Finding		findings[MAX_SUSPECTS];
	bool		has_cheap_plan; /* might a class serve values that are not
								 * proven? */
} Doubts;

typedef enum ReplanCounter
{
	REPLAN_TRIPS,
	REPLAN_REMADE,
	REPLAN_PROBES,
	REPLAN_ESCAPES,
	REPLAN_HITS,
} ReplanCounter;

static AbreastCounterGroup ReplanCounters = {
	.counter_names = {
		[REPLAN_TRIPS] = "trips",
		[REPLAN_REMADE] = "remade",
		[REPLAN_PROBES] = "probes",
		[REPLAN_ESCAPES] = "escapes",
		[REPLAN_HITS] = "hits",
	}
};

static bool replan_generic = true;

/* How many statements have suspects. */
int			AbreastPlanCacheDoubts;

static int64
ProcessorTime(void)
{
	struct rusage usage;

	getrusage(RUSAGE_SELF, &usage);
	return (int64) (usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) *
		USECS_PER_SEC + usage.ru_utime.tv_usec + usage.ru_stime.tv_usec;
}

/* Is this only a portal's first batch?  That says nothing of the whole. */
static bool
IsUnfinished(const Tripwire *wire, QueryDesc *queryDesc)
{
	return wire->filled && ActivePortal != NULL &&
		ActivePortal->queryDesc == queryDesc;
}

static void
SetPatience(Doubts *doubts, int64 patience)
{
	AbreastPlanCacheDoubts += (patience > 0) - (doubts->patience > 0);
	doubts->patience = patience;
	if (patience > 0)
		return;
	memset(doubts->suspects, 0, sizeof(doubts->suspects));
	memset(doubts->findings, 0, sizeof(doubts->findings));
	doubts->outgrown = false;
	doubts->has_cheap_plan = false;
}

static inline Finding *
FindingOf(Doubts *doubts, Suspect *suspect)
{
	return &doubts->findings[suspect - doubts->suspects];
}

/* Something has come of the doubts, about so many pages. */
static void
RenewPatience(Doubts *doubts, int64 pages)
{
	SetPatience(doubts, Max(doubts->patience, PATIENCE_FACTOR * pages));
}

static void
DoubtsFreed(void *arg)
{
	SetPatience(arg, 0);
}

/* Is it up to stock's estimates which kind of plan this statement gets? */
static bool
MayReplan(CachedPlanSource *source)
{
	return replan_generic && abreast_plan_cache_entries > 0 &&
		plan_cache_mode == PLAN_CACHE_MODE_AUTO && source->is_saved &&
		source->is_valid && source->query_context != NULL &&
		!(source->cursor_options &
		  (CURSOR_OPT_GENERIC_PLAN | CURSOR_OPT_CUSTOM_PLAN)) &&
		list_length(source->query_list) == 1 &&
		linitial_node(Query, source->query_list)->commandType != CMD_UTILITY;
}

static Doubts *
GetDoubts(CachedPlanSource *source)
{
	Prepared   *prepared = FindPrepared(source, true);

	if (prepared->doubts == NULL)
	{
		prepared->doubts = MemoryContextAllocZero(source->query_context,
												  sizeof(Doubts));
		prepared->doubts->freed.func = DoubtsFreed;
		prepared->doubts->freed.arg = prepared->doubts;
		MemoryContextRegisterResetCallback(source->query_context,
										   &prepared->doubts->freed);
	}
	return prepared->doubts;
}

/*
 * Has a table that an execution has opened grown many times over?  ANALYZE and
 * VACUUM end a plan, so it was made for at least the size that they last saw.
 */
static bool
HasGrown(CachedPlanSource *source, Doubts *doubts, EState *estate)
{
	bool		grown = false;

	for (Index i = 0; i < estate->es_range_table_size; i++)
	{
		Relation	table = estate->es_relations[i];
		RelationSize *known = NULL;
		BlockNumber blocks;

		if (table == NULL || !RELKIND_HAS_TABLE_AM(table->rd_rel->relkind))
			continue;
		foreach_ptr(RelationSize, size, doubts->sizes)
		{
			if (size->relation == RelationGetRelid(table))
				known = size;
		}
		blocks = RelationGetNumberOfBlocks(table);
		if (blocks < MIN_PAGES ||
			blocks / GROWTH_FACTOR < (known ? known->blocks :
									  table->rd_rel->relpages))
			continue;

		grown = true;
		if (known != NULL)
			known->blocks = blocks;
		else
		{
			MemoryContext oldcontext =
				MemoryContextSwitchTo(source->query_context);

			doubts->sizes = AddSize(doubts->sizes, RelationGetRelid(table),
									false);
			MemoryContextSwitchTo(oldcontext);
		}
	}
	return grown;
}

/*
 * Returns the statement's shape, or NULL if these parameters cannot be planned
 * for.
 */
static Shape *
BeginChoice(CachedPlanSource *source, ParamListInfo params, Choice *choice)
{
	Shape	   *shape = params != NULL ?
		PreparedShape(FindPrepared(source, true), params->numParams) : NULL;

	if (shape == NULL || shape->ninputs == 0)
		return NULL;
	choice->values = makeParamList(shape->nvalues);
	if (!FetchParams(shape, params, choice->values) ||
		HasToastedValue(shape, choice->values))
		return NULL;
	for (Input *input = shape->inputs; input < shape->inputs + shape->ninputs;
		 input++)
	{
		ParamExternData *value = &choice->values->params[input->id - 1];

		if (input->typlen == -1 && !value->isnull &&
			toast_raw_datum_size(value->value) > MAX_VALUE_SIZE)
			return NULL;
	}
	return shape;
}

/*
 * The generic plan has run again for values whose fresh plan touched far fewer
 * pages.
 */
static void
Confirm(Doubts *doubts, Suspect *suspect, int64 pages)
{
	Finding    *finding = FindingOf(doubts, suspect);
	int64		time = ProcessorTime() - doubts->started;

	if (finding->fresh_time < time)
	{
		AbreastCount(&ReplanCounters, REPLAN_ESCAPES);
		finding->stage = STAGE_PROVEN;
		finding->spent = 0;
		suspect->pages = pages;
		doubts->generic_time = time;
		doubts->time_saved = TIME_NOISE * time;
	}
	else if (finding->fresh_time < TIME_NOISE * time &&
			 finding->probes < MAX_PROBES)
		finding->stage = STAGE_TRIPPED;
	else
		doubts->ceiling = Max(doubts->ceiling, pages);
}

/* The generic plan has touched so many pages for these values. */
static void
NoteSuspect(Doubts *doubts, uint32 values, int64 pages)
{
	Suspect    *suspect = FindSuspect(doubts->suspects, values);

	RenewPatience(doubts, pages);
	if (suspect != NULL &&
		FindingOf(doubts, suspect)->stage == STAGE_CONFIRMING &&
		FindingOf(doubts, suspect)->fresh_pages <= pages / GAIN_FACTOR)
		Confirm(doubts, suspect, pages);

	for (int i = 0; i < MAX_SUSPECTS && suspect == NULL; i++)
	{
		/* one that has had its probe gives way only if all have */
		doubts->next = (doubts->next + 1) % MAX_SUSPECTS;
		if (doubts->suspects[doubts->next].values == 0 ||
			doubts->findings[doubts->next].stage == STAGE_TRIPPED ||
			i == MAX_SUSPECTS - 1)
		{
			suspect = &doubts->suspects[doubts->next];
			*suspect = (Suspect)
			{
				values, pages
			};
			*FindingOf(doubts, suspect) = (Finding)
			{
				STAGE_TRIPPED
			};
		}
	}
}

static void
GenericPlanTripped(const Tripwire *wire, QueryDesc *queryDesc, int64 pages)
{
	CachedPlanSource *source = wire->subject;
	Choice		choice = {NULL};
	Doubts	   *doubts;
	Shape	   *shape;

	/* one that has run just once may never run again */
	if (!MayReplan(source) || source->num_generic_plans <= 1 ||
		source->gplan == NULL ||
		linitial(source->gplan->stmt_list) != queryDesc->plannedstmt ||
		list_length(queryDesc->plannedstmt->rtable) > MAX_RELATIONS ||
		PlanHasForeignTable(queryDesc->plannedstmt))
		return;
	doubts = GetDoubts(source);
	if (pages <= MIN_PAGES + TRIP_FACTOR * doubts->ceiling)
		return;

	AbreastCount(&ReplanCounters, REPLAN_TRIPS);
	if (HasGrown(source, doubts, queryDesc->estate))
	{
		RenewPatience(doubts, pages);
		doubts->outgrown = true;
	}
	else if (pages > PLANNING_PAGES && !IsUnfinished(wire, queryDesc) &&
			 (shape = BeginChoice(source, queryDesc->params, &choice)) != NULL)
		NoteSuspect(doubts, ChoiceHash(shape, &choice), pages);
	else if (!doubts->outgrown)
		doubts->ceiling = pages / TRIP_FACTOR;
}

static void
CustomPlanTripped(const Tripwire *wire, QueryDesc *queryDesc, int64 pages)
{
	CachedPlanSource *source = wire->subject;

	if (MayReplan(source) && source->num_custom_plans > 1)
		GetDoubts(source)->ceiling = Max(GetDoubts(source)->ceiling, pages);
}

/* GetCachedPlan() is about to return a plan of stock's own. */
void
AbreastPlanCacheWatchPlan(CachedPlanSource *source, CachedPlan *plan)
{
	PlannedStmt *stmt;

	if (plan->stmt_list == NIL)
		return;
	stmt = linitial(plan->stmt_list);

	/* only a saved source is sure to be freed by DropCachedPlan() */
	if (likely(source->is_saved && plan == source->gplan))
	{
		if (replan_generic)
			SetTripwire(stmt, GenericPlanTripped, source, MIN_PAGES, 0);
		LastGenericPlan = stmt;
		return;
	}
	if (source->is_saved && replan_generic)
		SetTripwire(stmt, CustomPlanTripped, source, MIN_PAGES, 0);
	if (stmt->queryId != 0)
		ExpectCustomPlan(source, stmt->queryId);
}

/* Another plan has stood in for the generic one. */
static void
EscapeEnded(const Tripwire *wire, QueryDesc *queryDesc, int64 pages)
{
	Doubts	   *doubts = MayReplan(wire->subject) ?
		GetDoubts(wire->subject) : NULL;
	Suspect    *suspect = doubts != NULL && wire->values != 0 ?
		FindSuspect(doubts->suspects, wire->values) : NULL;
	int64		time;

	if (doubts == NULL)
		return;
	time = ProcessorTime() - doubts->started;
	doubts->time_saved = Min(doubts->time_saved + doubts->generic_time - time,
							 TIME_NOISE * doubts->generic_time);

	if (doubts->time_saved < 0 ||
		(pages > MIN_PAGES &&
		 (suspect == NULL || pages > suspect->pages / KEEP_FACTOR)))
	{
		/*
		 * it has not done far less, so all values go back to the generic plan
		 */
		doubts->ceiling = Max(doubts->ceiling,
							  Max(pages, suspect != NULL ? suspect->pages : 0));
		SetPatience(doubts, 0);
	}
	else if (pages > MIN_PAGES)
	{
		Finding    *finding = FindingOf(doubts, suspect);

		finding->fresh_pages = pages;
		finding->fresh_time = time;
		if ((finding->spent += pages) > CONFIRM_FACTOR * suspect->pages)
			finding->stage = STAGE_PROBED;
	}
}

static void
ProbeEnded(const Tripwire *wire, QueryDesc *queryDesc, int64 pages)
{
	Doubts	   *doubts = MayReplan(wire->subject) ?
		GetDoubts(wire->subject) : NULL;
	Suspect    *suspect = doubts != NULL ?
		FindSuspect(doubts->suspects, wire->values) : NULL;

	if (suspect == NULL)
		return;
	if (pages > suspect->pages / GAIN_FACTOR || IsUnfinished(wire, queryDesc))
		doubts->ceiling = Max(doubts->ceiling, pages);
	else
	{
		doubts->ceiling = doubts->saved_ceiling;
		FindingOf(doubts, suspect)->stage = STAGE_PROBED;
		FindingOf(doubts, suspect)->fresh_pages = pages;
		FindingOf(doubts, suspect)->fresh_time =
			ProcessorTime() - doubts->started;
		FindingOf(doubts, suspect)->probes++;
	}
}

/*
 * Could a fresh plan do so much less than the generic one has, that it pays
 * for its planning?  If it counts on stopping early, it must not do far more
 * if it cannot.
 */
static bool
IsPromising(PlannedStmt *fresh, PlannedStmt *generic, int64 pages)
{
	return pages > (int64) PLANNING_PAGES * list_length(fresh->rtable) &&
		!fresh->parallelModeNeeded &&
		fresh->planTree->total_cost < (Cost) pages &&
		FullCost(fresh) < (Cost) (TRIP_FACTOR * pages) &&
		!PlansAgree(generic, fresh, NULL, NULL);
}

/*
 * Is a plan estimated to do no work of any interest, even if it cannot stop
 * early?
 */
static inline bool
IsCheap(Cost full_cost)
{
	return full_cost <= MIN_PAGES;
}

/*
 * The fresh plan for a suspect, or NULL if it is to have the generic one after
 * all.
 */
static CachedPlan *
PlanSuspect(CachedPlanSource *source, Shape *shape, Choice *choice,
			Suspect *suspect, ResourceOwner owner)
{
	Doubts	   *doubts = GetDoubts(source);
	PlannedStmt *generic = linitial_node(PlannedStmt, source->gplan->stmt_list);
	bool		proven = FindingOf(doubts, suspect)->stage == STAGE_PROVEN;
	PlannedStmt *fresh;
	CachedPlan *plan;
	uint64		changes;

	if (!LockForPlanning(source->gplan))
		return NULL;

	/*
	 * A probe counts as failed until it ends well, since it may be cancelled
	 * for taking so long.
	 */
	if (!proven)
	{
		doubts->saved_ceiling = doubts->ceiling;
		doubts->ceiling = Max(doubts->ceiling, suspect->pages);
	}

	WatchDatabaseOwner();
	changes = CatalogChanges;
	fresh = PlanAfresh(shape, choice->values);
	if (fresh == NULL || !source->is_valid ||
		!IsPromising(fresh, generic, suspect->pages))
	{
		doubts->ceiling = Max(doubts->ceiling, suspect->pages);
		suspect->values = 0;
		return NULL;
	}

	if (proven)
	{
		doubts->has_cheap_plan |= IsCheap(FullCost(fresh));
		LearnFromPlan(shape, choice, fresh, changes);
	}
	ReleaseClass();
	plan = MakeTransientPlan(list_make1(fresh), owner);
	AbreastCount(&ReplanCounters, proven ? REPLAN_HITS : REPLAN_PROBES);
	ExpectPlanned(fresh->queryId, Because(REASON_VALUES, "bad generic plan"));
	SetTripwire(linitial(plan->stmt_list), proven ? EscapeEnded : ProbeEnded,
				source, ALWAYS_TRIP, suspect->values);
	return plan;
}

/*
 * A class's plan for proven values, or for any if it is cheap.  Otherwise
 * NULL.
 */
static CachedPlan *
ServeByClass(CachedPlanSource *source, Shape *shape, Choice *choice,
			 Suspect *proven, ResourceOwner owner)
{
	CachedPlan *plan = NULL;

	if (ChoosePlan(shape, choice) == REASON_NONE && source->is_valid &&
		(proven != NULL || IsCheap(choice->class->full_cost)))
	{
		AbreastCount(&ReplanCounters, REPLAN_HITS);
		CountStatement(shape, shape->query->queryId, choice->class->level,
					   REASON_NONE);
		CheckChoice(shape, choice);
		GetDoubts(source)->started = ProcessorTime();
		plan = ChosenPlan(choice, owner);
		SetTripwire(linitial(plan->stmt_list), EscapeEnded, source,
					ALWAYS_TRIP, proven != NULL ? proven->values : 0);
	}
	ReleaseClass();
	return plan;
}

/*
 * Replace the generic plan, if the planner would now choose another.  Stock
 * must not make it, for it would compare the new cost with custom ones from
 * before the growth.
 */
static void
MakeAgain(CachedPlanSource *source, Shape *shape)
{
	CachedPlan *old = source->gplan;
	uint64		changes = CatalogChanges;
	PlannedStmt *fresh = PlanAfresh(shape, makeParamList(0));
	CachedPlan *plan;

	if (fresh == NULL || fresh->transientPlan || changes != CatalogChanges ||
		!old->is_valid ||
		PlansAgree(linitial_node(PlannedStmt, old->stmt_list), fresh, NULL,
				   NULL))
		return;

	plan = MakeTransientPlan(list_make1(fresh), NULL);
	plan->planRoleId = GetUserId();
	plan->dependsOnRole = source->dependsOnRLS || fresh->dependsOnRole;
	plan->generation = ++source->generation;
	plan->refcount = 1;
	source->gplan = plan;

	/* no invalidation can reach it now (EXECUTOR_REUSE-1) */
	old->is_valid = false;
	ReleaseCachedPlan(old, NULL);
	AbreastCount(&ReplanCounters, REPLAN_REMADE);
}

/*
 * Move a suspect on, now that its values have come again.  Returns true if
 * they are to have a fresh plan.
 */
static bool
Advance(Doubts *doubts, Suspect *suspect)
{
	doubts->started = ProcessorTime();
	switch (FindingOf(doubts, suspect)->stage)
	{
		case STAGE_TRIPPED:
			/* a probe that has failed has put the ceiling above its suspect */
			return suspect->pages > doubts->ceiling;

		case STAGE_PROBED:
			FindingOf(doubts, suspect)->stage = STAGE_CONFIRMING;
			return false;

		case STAGE_CONFIRMING:
			/* the generic plan was not far worse after all */
			suspect->values = 0;
			return false;

		case STAGE_PROVEN:
			return true;
	}
	pg_unreachable();
}

/*
 * Stock would use the generic plan.  Return another for these values, or NULL.
 */
CachedPlan *
LeaveGenericPlan(CachedPlanSource *source, ParamListInfo params,
				 ResourceOwner owner)
{
	Prepared   *prepared = FindPrepared(source, false);
	Doubts	   *doubts = prepared != NULL ? prepared->doubts : NULL;
	Choice		choice = {NULL};
	Suspect    *suspect = NULL;
	CachedPlan *plan = NULL;
	Shape	   *shape;

	if (doubts == NULL || doubts->patience <= 0)
		return NULL;

	/* what we have seen holds only for that very plan */
	if (!MayReplan(source) || source->gplan == NULL || !source->gplan->is_valid)
	{
		SetPatience(doubts, 0);
		return NULL;
	}
	if (doubts->outgrown)
	{
		if (LockForPlanning(source->gplan))
		{
			SetPatience(doubts, 0);
			MakeAgain(source,
					  PreparedShape(prepared,
									params != NULL ? params->numParams : 0));
		}
		return NULL;
	}

	if (GetPlanningEnvironment(&choice.environment) == REASON_NONE &&
		(shape = BeginChoice(source, params, &choice)) != NULL)
	{
		suspect = FindSuspect(doubts->suspects, ChoiceHash(shape, &choice));
		if (suspect == NULL && doubts->has_cheap_plan)
			plan = ServeByClass(source, shape, &choice, NULL, owner);
		else if (suspect != NULL && Advance(doubts, suspect))
		{
			RenewPatience(doubts, suspect->pages);
			if (FindingOf(doubts, suspect)->stage == STAGE_PROVEN)
				plan = ServeByClass(source, shape, &choice, suspect, owner);
			return plan != NULL || !source->is_valid ?
				plan : PlanSuspect(source, shape, &choice, suspect, owner);
		}
	}
	if (plan == NULL)
		SetPatience(doubts,
					doubts->patience - (doubts->has_cheap_plan ?
										TESTING_PAGES : 1));
	return plan;
}

static void
ReplanGenericDefineSettings(void)
{
	DefineCustomBoolVariable("abreast.replan_generic",
							 "Lets a prepared statement leave a generic plan "
							 "that does far more work than a fresh one.",
							 NULL,
							 &replan_generic,
							 true,
							 PGC_USERSET, 0,
							 NULL, NULL, NULL);
}

static const char *
ReplanGenericObstacle(void)
{
	if (abreast_plan_cache_entries == 0)
		return _("the plan cache is off");
	return NULL;
}

const AbreastDescriptor abreast_replan_generic_descriptor = {
	.define_settings = ReplanGenericDefineSettings,
	.obstacle = ReplanGenericObstacle,
	.counters = {&ReplanCounters},
};
