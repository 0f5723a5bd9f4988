/*-------------------------------------------------------------------------
 *
 * executions.c
 *	  Finds out how each execution is served, for the counters and the views.
 *
 * A statement that the cache looks at is counted when it gets its plan.  Any
 * other is counted when its executor starts, since GetCachedPlan() is also
 * asked for plans that never run, as by PL/pgSQL for each of its expressions.
 * That is also when it shows whether the executor is a kept one.
 *
 * So whoever hands out a plan leaves word of it, which the start of an
 * executor with that query id takes.  Other statements can come in between.
 * If one displaces the word, the execution is counted as one that the cache
 * has not looked at.  Only abreast_statements rests on any of this.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/plancache/executions.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "abreast/executor_reuse.h"
#include "access/parallel.h"
#include "serve.h"

/* A power of two.  Seldom are even two plans waiting for their executors. */
#define NUM_EXPECTED 32

/* A plan that has been handed out, and has not yet started. */
typedef struct Expected
{
	int64		query_id;		/* 0 once it has started */
	int			tally;			/* what is still to be counted */
	bool		is_final;		/* will GetCachedPlan() know no better? */
	bool		is_reused;		/* is it a generic or a remembered plan? */
	Cause		planned;		/* only for LEVEL_NONE */
} Expected;

static Expected expectations[NUM_EXPECTED];

static inline Expected *
PlaceOf(int64 query_id)
{
	return &expectations[(uint64) query_id % NUM_EXPECTED];
}

static inline Expected *
Expect(int64 query_id, int tally, bool is_final, bool is_reused)
{
	Expected   *expected = PlaceOf(query_id);

	expected->query_id = query_id;
	expected->tally = tally;
	expected->is_final = is_final;
	expected->is_reused = is_reused;
	return expected;
}

/*
 * A reason that has just been given, with its detail.  The shape may be NULL.
 * It keeps the detail, since it goes on giving a reason that it found once.
 */
Cause
CauseOfReason(Shape *shape, Reason reason)
{
	Cause		cause = TakeCause(reason);

	if (shape == NULL)
		return cause;
	if (cause.kind != CAUSE_UNKNOWN && shape->obstacle == REASON_NONE)
		shape->cause = NameInput(shape, cause);
	return shape->cause.reason == reason ? shape->cause : cause;
}

static pg_noinline void
CountPlanned(Shape *shape, int64 query_id, PlanLevel level, Reason reason)
{
	Cause		cause = CauseOfReason(shape, reason);

	AbreastCount(&PlanCacheDeclines, reason);
	if (query_id != 0 && abreast_plan_cache_tracked > 0)
	{
		CountUsageWithCauses(query_id, level, false, cause, NO_CAUSE);
		Expect(query_id, TALLY_NOTHING, true, reason == REASON_GENERIC_PLAN);
	}
}

/*
 * Count one execution.  It has a reason if it is planned, and this can then
 * allocate.  The shape may be NULL.
 */
void
CountStatement(Shape *shape, int64 query_id, PlanLevel level, Reason reason)
{
	if (level != LEVEL_NONE)
	{
		AbreastCount(&PlanCacheCounters, level);
		AbreastCount(&PlanCacheCounters, PLANS_HITS);
	}
	if (shape != NULL)
		shape->calls[level]++;

	if (reason != REASON_NONE)
	{
		CountPlanned(shape, query_id, level, reason);
		return;
	}

	/* a class that did not fit may have left this */
	AbreastNotedCause.kind = CAUSE_UNKNOWN;
	if (query_id != 0 && abreast_plan_cache_tracked > 0)
	{
		Expect(query_id, TALLY_NOTHING, true, true);
		CountUsage(query_id, level, false);
	}
}

/* A statement is planned, which the cache's own counters leave out. */
void
ExpectPlanned(int64 query_id, Reason reason)
{
	Expect(query_id, LEVEL_NONE, true, false)->planned = TakeCause(reason);
}

/* Why the cache has paid no heed to a statement. */
Reason
WhyNotLookedAt(const char *text, CmdType command)
{
	if (command == CMD_MERGE)
		return Because(REASON_UNSUPPORTED, "MERGE");
	if (text !=NULL && strnlen(text, MAX_TEXT_LENGTH) == MAX_TEXT_LENGTH)
		return Because(REASON_CACHE_LIMIT, "length of the text");
	return Because(REASON_UNSUPPORTED, "not sent by itself");
}

/* Why GetCachedPlan() makes a custom plan without asking for a class. */
Reason
WhyCustomPlan(CachedPlanSource *source)
{
	if (!source->is_saved)
		return Because(REASON_UNSUPPORTED, "prepared for one use");
	if (list_length(source->query_list) != 1)
		return Because(REASON_UNSUPPORTED, "rule");
	if (plan_cache_mode == PLAN_CACHE_MODE_FORCE_CUSTOM_PLAN)
		return Because(REASON_SETTING, "plan_cache_mode");
	return Because(REASON_LEARNING, "first custom plans");
}

static pg_noinline void
ExpectCustomPlan(CachedPlanSource *source, int64 query_id)
{
	Expect(query_id, LEVEL_NONE, false, false)->planned =
		TakeCause(WhyCustomPlan(source));
}

/* GetCachedPlan() is about to return a plan of stock's own. */
void
ExpectStockPlan(CachedPlanSource *source, CachedPlan *plan, int64 query_id)
{
	Expected   *expected = PlaceOf(query_id);

	/* the word is final only for this plan, in case its executor never starts */
	if (unlikely(expected->query_id == query_id && expected->is_final))
		expected->is_final = false;
	else if (plan == source->gplan && source->is_saved)
		Expect(query_id, TALLY_GENERIC, false, true);
	else
		ExpectCustomPlan(source, query_id);
}

static pg_noinline void
CountStartWithCauses(QueryDesc *queryDesc, KeptOutcome outcome, Cause refusal)
{
	int64		query_id = queryDesc->plannedstmt->queryId;
	Expected   *expected = PlaceOf(query_id);

	if (abreast_plan_cache_entries == 0 || IsParallelWorker())
		return;
	if (expected->query_id != query_id)
	{
		/* EXPLAIN ANALYZE is no reason why its statement would be planned */
		if (queryDesc->instrument_options != 0)
			return;
		ExpectPlanned(query_id,
					  WhyNotLookedAt(queryDesc->sourceText, queryDesc->operation));
	}
	expected->query_id = 0;

	/* that a plan is new is not to hide why the others keep no executor */
	if (!expected->is_reused || outcome == OUTCOME_TOO_SOON)
		refusal = NO_CAUSE;
	else if (outcome == OUTCOME_UNKNOWN_PLAN)
		refusal = AbreastKeptExecutorNotCached(expected->tally == TALLY_GENERIC ?
											   "rule" : "copied plan");

	if (expected->tally != TALLY_NOTHING || outcome == OUTCOME_KEPT ||
		refusal.reason != NO_REASON)
		CountUsageWithCauses(query_id, expected->tally, outcome == OUTCOME_KEPT,
							 expected->tally == LEVEL_NONE ?
							 expected->planned : NO_CAUSE,
							 refusal);
}

static void
CountStart(QueryDesc *queryDesc, KeptOutcome outcome, Cause refusal)
{
	int64		query_id = queryDesc->plannedstmt->queryId;
	Expected   *expected = PlaceOf(query_id);

	if (likely(outcome == OUTCOME_KEPT && expected->query_id == query_id &&
			   expected->is_reused && abreast_plan_cache_entries > 0))
	{
		expected->query_id = 0;
		CountUsage(query_id, expected->tally, true);
	}
	else
		CountStartWithCauses(queryDesc, outcome, refusal);
}

/* The server has a table for the counts. */
void
ObserveExecutors(void)
{
	AbreastKeptExecutorObserver = CountStart;
}
