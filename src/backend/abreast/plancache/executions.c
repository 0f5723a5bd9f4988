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
 * has not looked at.  A generic plan cannot afford that much, and leaves only
 * its address.  Nothing but abreast_statements rests on any of this.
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
#include "tcop/pquery.h"

/* A power of two.  Seldom are even two plans waiting for their executors. */
#define NUM_EXPECTED 32

/* A plan that has been handed out, and has not yet started. */
typedef struct Expected
{
	int64		query_id;		/* 0 once it has started */
	bool		is_final;		/* will GetCachedPlan() know no better? */
	bool		is_reused;		/* is it a generic or a remembered plan? */
	Cause		planned;		/* NO_CAUSE if it has been counted */
} Expected;

static Expected expectations[NUM_EXPECTED];

/* The generic plan that was last handed out.  It is only ever compared. */
PlannedStmt *LastGenericPlan;

static inline Expected *
PlaceOf(int64 query_id)
{
	return &expectations[(uint64) query_id % NUM_EXPECTED];
}

static inline void
Expect(int64 query_id, bool is_final, bool is_reused, Cause planned)
{
	*PlaceOf(query_id) = (Expected)
	{
		query_id, is_final, is_reused, planned
	};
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
		CountUsage(query_id, level, false, cause, NO_CAUSE);
		Expect(query_id, true, reason == REASON_GENERIC_PLAN, NO_CAUSE);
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
		Expect(query_id, true, true, NO_CAUSE);
		CountClassHit(query_id, level);
	}
}

/* A statement is planned, which the cache's own counters leave out. */
void
ExpectPlanned(int64 query_id, Reason reason)
{
	Expect(query_id, true, false, TakeCause(reason));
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

/* GetCachedPlan() is about to return a plan that stock has made for one use. */
void
ExpectCustomPlan(CachedPlanSource *source, int64 query_id)
{
	Expected   *expected = PlaceOf(query_id);

	/* it is final only for this plan, in case that never starts */
	if (expected->query_id == query_id && expected->is_final)
		expected->is_final = false;
	else
		Expect(query_id, false, false, TakeCause(WhyCustomPlan(source)));
}

static pg_noinline void
CountStartWithCauses(QueryDesc *queryDesc, KeptOutcome outcome, Cause refusal)
{
	int64		query_id = queryDesc->plannedstmt->queryId;
	Expected	expected = {query_id, false, true, NO_CAUSE};
	int			tally = TALLY_NOTHING;

	/* a rule's action and a worker's share have their statement's query id */
	if (abreast_plan_cache_entries == 0 || !queryDesc->plannedstmt->canSetTag ||
		IsParallelWorker())
		return;
	if (PlaceOf(query_id)->query_id == query_id)
	{
		expected = *PlaceOf(query_id);
		PlaceOf(query_id)->query_id = 0;
	}
	else if (queryDesc->plannedstmt == LastGenericPlan)
		tally = TALLY_GENERIC;
	else if (queryDesc->instrument_options != 0 && ActivePortal != NULL &&
			 ActivePortal->commandTag == CMDTAG_EXPLAIN)
		return;					/* EXPLAIN ANALYZE always plans */
	else if (outcome == OUTCOME_UNKNOWN_PLAN || outcome == OUTCOME_OFF)
	{
		expected.is_reused = false;
		expected.planned = TakeCause(WhyNotLookedAt(queryDesc->sourceText,
													queryDesc->operation));
	}
	if (expected.planned.reason != NO_REASON)
		tally = LEVEL_NONE;

	/* that a plan is new is not to hide why the others keep no executor */
	if (!expected.is_reused || outcome == OUTCOME_TOO_SOON)
		refusal = NO_CAUSE;
	else if (outcome == OUTCOME_OFF)
		refusal = AbreastKeptExecutorNotCached("abreast.executor_reuse");
	else if (outcome == OUTCOME_UNKNOWN_PLAN)
		refusal = AbreastKeptExecutorNotCached(tally == TALLY_GENERIC ?
											   "rule" : "copied plan");

	if (tally != TALLY_NOTHING || outcome == OUTCOME_KEPT ||
		refusal.reason != NO_REASON)
		CountUsage(query_id, tally, outcome == OUTCOME_KEPT, expected.planned,
				   refusal);
}

static void
CountStart(QueryDesc *queryDesc, KeptOutcome outcome, Cause refusal)
{
	PlannedStmt *stmt = queryDesc->plannedstmt;
	Expected   *expected = PlaceOf(stmt->queryId);
	bool		is_usual = outcome == OUTCOME_KEPT &&
		abreast_plan_cache_entries > 0;

	if (likely(is_usual) && expected->query_id != stmt->queryId)
		CountKept(stmt->queryId, stmt == LastGenericPlan);
	else if (likely(is_usual && expected->is_reused))
	{
		expected->query_id = 0;
		CountKept(stmt->queryId, false);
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
