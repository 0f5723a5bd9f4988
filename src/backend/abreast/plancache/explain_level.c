/*-------------------------------------------------------------------------
 *
 * explain_level.c
 *	  Tells EXPLAIN (ABREAST) at which level the plan cache would serve a
 *	  statement.
 *
 * It runs the trial that the cache would, as if each literal varied, and keeps
 * nothing.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/plancache/explain_level.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "commands/explain_format.h"
#include "commands/explain_state.h"
#include "serve.h"

/* The query that is being explained, before the planner changed it. */
typedef struct Explained
{
	Query	   *query;
	ParamListInfo params;
} Explained;

static int
StateId(void)
{
	return GetExplainExtensionId("abreast plan cache");
}

void
AbreastPlanCacheBeforeExplain(Query *query, ParamListInfo params,
							  ExplainState *es)
{
	Explained  *explained;

	if (GetExplainExtensionState(es, GetExplainExtensionId("abreast")) == NULL ||
		es->generic)
		return;
	explained = palloc_object(Explained);
	explained->query = copyObject(query);
	explained->params = params;
	SetExplainExtensionState(es, StateId(), explained);
}

static Reason
TryPlan(Shape *shape, ParamListInfo values, PlannedStmt *stock,
		PlanLevel *level)
{
	Environment environment;
	PlanClass  *class;
	Reason		reason;

	if ((reason = GetPlanningEnvironment(&environment)) != REASON_NONE ||
		(reason = ExamineShape(shape)) != REASON_NONE)
		return reason;

	ObserveInputs(shape, values, true);
	while ((reason = LearnClass(shape, values, stock, &class)) ==
		   REASON_LEARNING)
		continue;
	if (reason == REASON_NONE)
		*level = class->level;
	return reason;
}

static Reason
Judge(Explained *explained, PlannedStmt *stock, const char *text,
	  PlanLevel *level)
{
	Query	   *query = explained->query;
	Environment environment;
	int			nparams = explained->params ? explained->params->numParams : 0;
	Shape		shape = {0};
	ParamListInfo values;
	Reason		reason;

	*level = LEVEL_NONE;
	if (query->commandType == CMD_MERGE ||
		query->querySource != QSRC_ORIGINAL || text == NULL)
		return REASON_UNSUPPORTED;
	if (strlen(text) >= MAX_TEXT_LENGTH)
		return REASON_CACHE_LIMIT;
	if ((reason = GetAnalysisEnvironment(&environment)) != REASON_NONE ||
		(reason = ShapeForExplain(&shape, text, query, nparams, &values)) !=
		REASON_NONE)
		return reason;

	*level = LEVEL_ANALYSIS;
	if (!FetchParams(&shape, explained->params, values))
		return REASON_UNSUPPORTED;
	FlattenValues(&shape, values);
	return TryPlan(&shape, values, stock, level);
}

void
AbreastPlanCacheExplain(PlannedStmt *stmt, const char *text, ExplainState *es)
{
	Explained  *explained = es->extension_state != NULL ?
		GetExplainExtensionState(es, StateId()) : NULL;
	const char *answer = "off";
	PlanLevel	level;

	if (explained == NULL)
		return;
	SetExplainExtensionState(es, StateId(), NULL);

	if (abreast_plan_cache_entries > 0)
	{
		Reason		reason = Judge(explained, stmt, text, &level);

		answer = reason == REASON_NONE ? AbreastPlanLevelNames[level] :
			psprintf("%s (%s)", AbreastPlanLevelNames[level],
					 PlanCacheDeclines.counter_names[reason]);
	}
	ExplainPropertyText("Plan Cache", answer, es);
}
