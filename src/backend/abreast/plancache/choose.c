/*-------------------------------------------------------------------------
 *
 * choose.c
 *	  Gives a statement a remembered plan, or decides that it is time to make
 *	  one.
 *
 * A trial costs somewhat more than a planning.  A statement saves up for it: a
 * little with each miss, and more with each hit.  The price doubles with each
 * trial until some class serves.  A miss costs something too, so a statement
 * that seldom hits has its classes tested only now and then (PLANCACHE-12).
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/plancache/choose.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "serve.h"
#include "tcop/tcopprot.h"
#include "utils/expandedrecord.h"
#include "utils/lsyscache.h"

/*
 * Credit is in tenths of a planning.  Each miss earns one, so trials add about
 * a tenth to the planning of a statement that they never help, and less as the
 * price doubles.  The figures in this file are judgements of that kind: they
 * trade how soon a statement is served against what one that never is can
 * lose.
 */
#define TRIAL_PRICE		10

/* Even a hopeless statement is tried again, after 2,560 misses. */
#define MAX_DOUBLINGS	8

/* A hit saves a whole planning, and we spend less than half of that. */
#define HIT_CREDIT		4

/* Enough for the dearest trial, and no more. */
#define MAX_CREDIT		(TRIAL_PRICE << MAX_DOUBLINGS)

/*
 * A remembered text saves analysis with each miss, so it starts with this
 * much.
 */
#define ENTRY_CREDIT	3

/*
 * Hits pay for so many trials in a row at most.  Otherwise a long good run
 * would pay for a long run of useless trials when the values change.
 */
#define MAX_HIT_CREDIT	(4 * TRIAL_PRICE)

/*
 * A miss that makes estimates, and weighs stock's plan, wastes about a third
 * of what a hit saves.  Beyond so much waste, so many executions pass between
 * two tests.  The allowance lets a new class widen before it must pay, and the
 * rest cuts the waste to a sixteenth, while still noticing if hits come back.
 */
#define MISSES_PER_HIT	3
#define MAX_WASTE		48
#define REST			15

/*
 * A list of keys needs a step of pruning for each.  Beyond so many, a miss that
 * has only pruned is such a waste too.  One with fewer costs little, and a
 * statement that has many sets of partitions to learn should not rest.
 */
#define MAX_CHEAP_STEPS	8

/*
 * We flatten and hash all of a statement's values, and stock's planner reads
 * only those that it comes to.  For so many bytes that costs about a planning.
 * Beyond that, one execution passes without a test for each so many bytes that
 * may have been needless.
 */
#define MAX_NEEDLESS_BYTES	32768
#define BYTES_PER_REST		4096

/*
 * A miss that collides with another's looks like a first one, which may
 * displace nothing that is in use.  Only statements that are missing need a
 * slot, and only a full cache asks.
 */
#define NUM_MISSES		2048

/* When a statement last found no class for some partitions. */
typedef struct LastMiss
{
	uint32		hash;
	uint32		seen_at;
} LastMiss;

static LastMiss misses[NUM_MISSES];

/*
 * Note that a statement has no class for some partitions, or for none.
 * Returns how many statements ago that last happened, which is a great many if
 * it is not known.
 */
static uint64
NoteMiss(uint32 hash)
{
	LastMiss   *miss = &misses[hash % NUM_MISSES];
	uint32		now = (uint32) ++AbreastCacheClock;
	uint32		interval = miss->hash == hash ?
		now - miss->seen_at : PG_UINT32_MAX;

	miss->hash = hash;
	miss->seen_at = now;
	return interval;
}

/* Do the accounts of a hit. */
static void
Serve(Shape *shape, PlanClass *class)
{
	if (shape->credit < MAX_HIT_CREDIT)
	{
		shape->credit += HIT_CREDIT;
		TeachHit(shape, HIT_CREDIT, !class->has_served);
	}
	shape->waste -= Min(shape->waste, MISSES_PER_HIT);
	if (unlikely(!class->has_served))
	{
		class->has_served = true;
		shape->failures = 0;
	}
	if (class->has_partitions)
		AbreastCount(&PlanCacheCounters, PLANS_PARTITION_HITS);
}

/* Do the accounts of a miss, and decide whether it is to have a trial. */
static void
Miss(Shape *shape, Choice *choice)
{
	if (!shape->observed && shape->bytes > 0)
		shape->credit = ENTRY_CREDIT;
	ObserveInputs(shape, choice->values, abreast_force_caches);
	choice->interval = NoteMiss(PeersHash(shape, &choice->environment,
										  choice->survivors));
	shape->credit = Min(shape->credit + 1, MAX_CREDIT);

	if ((choice->readings != NIL || choice->pruning_steps > MAX_CHEAP_STEPS) &&
		!abreast_force_caches)
	{
		if (shape->waste < MAX_WASTE + MISSES_PER_HIT)
			shape->waste++;
		if (shape->waste > MAX_WASTE)
			shape->rest = Max(shape->rest, REST);
	}

	/* the text's hits in other environments may pay for a first class */
	if (shape->credit < TRIAL_PRICE && shape->failures == 0 &&
		dlist_is_empty(&shape->classes) &&
		BorrowForTrial(shape, TRIAL_PRICE - shape->credit))
		shape->credit = TRIAL_PRICE;

	choice->learn = abreast_force_caches ||
		shape->credit >= TRIAL_PRICE << shape->failures;
}

/*
 * Is any of the client's parameters, or a field of one, in a TOAST table?
 *
 * Only stock may fetch that.  It does not if the parameter is in a branch that
 * the planner drops, and by then the table can be gone (PLANCACHE-15).
 */
bool
HasToastedValue(Shape *shape, ParamListInfo values)
{
	for (Input *input = shape->inputs;
		 input < shape->inputs + shape->nparam_inputs; input++)
	{
		ParamExternData *value = &values->params[input->id - 1];

		if (input->typlen != -1 || value->isnull)
			continue;
		if (VARATT_IS_EXTERNAL_ONDISK(DatumGetPointer(value->value)))
			return true;
		if (VARATT_IS_EXTERNAL_EXPANDED(DatumGetPointer(value->value)) &&
			type_is_rowtype(input->type) &&
			(((ExpandedRecordHeader *) DatumGetEOHP(value->value))->flags &
			 ER_FLAG_HAVE_EXTERNAL))
			return true;
	}
	return false;
}

/*
 * The classes have been tested.  Rest for the values that stock may have had no
 * use for, which is any that is not a parameter of the chosen plan.
 */
static void
PayForValues(Shape *shape, Choice *choice)
{
	PlanClass  *class = choice->class;
	Bitmapset  *needed = class != NULL ? class->params : NULL;
	uint64		bytes = 0;

	/* a bounded class hashes none */
	if (class != NULL && class->level == LEVEL_BOUNDED && !choice->flattened)
		return;

	for (Input *input = shape->inputs;
		 input < shape->inputs + shape->nparam_inputs; input++)
	{
		ParamExternData *value = &choice->values->params[input->id - 1];

		if (input->typlen == -1 && !value->isnull &&
			!bms_is_member(input->id, needed))
			bytes += VARSIZE(DatumGetPointer(value->value));
	}
	if (bytes <= MAX_NEEDLESS_BYTES || abreast_force_caches)
		return;
	shape->rest = (int) (bytes / BYTES_PER_REST);
	if (shape->reason == REASON_NONE)
		shape->reason = REASON_VALUES;
}

/*
 * Find a class for choice->values, whose query is locked.  If there is none,
 * say why.  The caller should then get its plan from PlanAndLearn() if
 * choice->weigh or choice->learn is set.
 */
Reason
ChoosePlan(Shape *shape, Choice *choice)
{
	Reason		reason = shape->obstacle;

	Assert(choice->readings == NIL &&
		   (choice->match != NULL) == shape->has_template);

	if (reason != REASON_NONE ||
		(reason = GetPlanningEnvironment(&choice->environment)) != REASON_NONE)
		return reason;
	if (unlikely(shape->rest > 0))
	{
		shape->rest--;
		return shape->reason != REASON_NONE ?
			shape->reason : REASON_NEW_ESTIMATES;
	}

	/* a text's values have just been read from its message, on stock too */
	if (!shape->has_template && HasToastedValue(shape, choice->values))
		return Because(REASON_VALUES, "value in a TOAST table");
	choice->flattened = shape->nparam_inputs > 0 &&
		FlattenValues(shape, choice->values);

	reason = FindClass(shape, choice);
	if (!shape->has_template)
		PayForValues(shape, choice);
	if (reason == REASON_NONE)
		Serve(shape, choice->class);

	/*
	 * a lock that is not free says nothing about the classes, so it is no
	 * miss
	 */
	if (reason == REASON_NONE || reason == REASON_LOCK)
		return reason;

	Miss(shape, choice);

	if (choice->learn && ExamineShape(shape) != REASON_NONE)
	{
		choice->learn = false;
		return shape->obstacle;
	}

	/* what the last trial found says more than that the values were new */
	if (shape->reason == REASON_NONE || shape->reason == REASON_LEARNING ||
		shape->reason == REASON_VALUES ||
		shape->reason == REASON_NEW_ESTIMATES)
		shape->reason = reason;
	return shape->reason;
}

/* Run a trial, and admit its class. */
static Reason
MakeClass(Shape *shape, Choice *choice, PlannedStmt *stock, uint64 changes)
{
	PlanClass  *class = NULL;
	Reason		reason;

	do
		reason = LearnClass(shape, choice->values, stock, choice->index_ends,
							&class);
	while (reason == REASON_LEARNING && abreast_force_caches);
	if (reason != REASON_NONE)
		return reason;

	class->environment = choice->environment;
	reason = changes == CatalogChanges ?
		AdmitClass(class, choice->interval) : REASON_CHANGED;
	if (reason != REASON_NONE)
	{
		MemoryContextDelete(class->plan->context);
		return reason;
	}

	if (!abreast_force_caches)
	{
		HoldClass(class);
		choice->planned = class;
	}
	else if (FindClass(shape, choice) == REASON_NONE)
		Serve(shape, choice->class);
	return REASON_NONE;
}

/* Pay for a trial, whatever comes of it. */
static void
PayForTrial(Shape *shape)
{
	shape->credit -= Min(shape->credit, TRIAL_PRICE << shape->failures);
	shape->failures = Min(shape->failures + 1, MAX_DOUBLINGS);
}

/*
 * Learn what can be from the plan that stock has made after a miss.  "changes"
 * is CatalogChanges from before that.  Returns why a trial failed, if one did.
 */
Reason
LearnFromPlan(Shape *shape, Choice *choice, PlannedStmt *stock, uint64 changes)
{
	Assert(stock->commandType != CMD_UTILITY);

	if (choice->weigh)
		WeighPlan(shape, choice, stock);
	if (!choice->learn || choice->planned != NULL)
		return REASON_NONE;

	/* a full cache would refuse the class only after the trial */
	if (shape->class_bytes > 0 && choice->survivors != 0 &&
		!AbreastCacheMakeRoom(shape->class_bytes, choice->interval))
		return shape->reason = Because(REASON_CACHE_LIMIT, AbreastCacheLimitMet);

	PayForTrial(shape);
	shape->reason = MakeClass(shape, choice, stock, changes);

	/* these two do not mean that the next trial will fail */
	if (shape->reason == REASON_LEARNING || shape->reason == REASON_CHANGED)
		shape->failures--;
	return shape->reason;
}

/*
 * After a miss, plan the shape's query as stock does, and learn from that.
 * Stock's plan is returned, so this execution is stock's.  If ShapesFreed has
 * changed, a shape that the caller has not pinned may be gone.
 */
List *
PlanAndLearn(Shape *shape, const char *text, ParamListInfo params,
			 Choice *choice, Reason *reason)
{
	Query	   *query = InstantiateQuery(shape, choice->values, choice->match);
	uint64		freed = ShapesFreed;
	uint64		messages = MessageCount;
	uint64		changes;
	Reason		failure;
	List	   *stmts;
	bool		ran_unknown_code;

	Assert(choice->class == NULL);

	/* these need not be detoasted again */
	if (choice->flattened)
		params = choice->values;
	if (!choice->weigh && !choice->learn)
		return pg_plan_queries(list_make1(query), text, shape->cursor_options,
							   params);

	WatchDatabaseOwner();
	changes = CatalogChanges;
	stmts = PlanAsStock(query, text, shape->cursor_options, params,
						&ran_unknown_code,
						choice->learn ? &choice->index_ends : NULL);

	/*
	 * planning can run any code, which can have dropped a prepared statement
	 */
	if (freed != ShapesFreed)
		return stmts;

	if (!ran_unknown_code && messages == MessageCount)
		failure = LearnFromPlan(shape, choice,
								linitial_node(PlannedStmt, stmts), changes);
	else
	{
		PayForTrial(shape);
		failure = shape->reason = ran_unknown_code ?
			REASON_FUNCTION : REASON_MESSAGE;
	}
	if (failure != REASON_NONE)
		*reason = failure;
	return stmts;
}
