/*-------------------------------------------------------------------------
 *
 * explain_level.c
 *	  Tells EXPLAIN (ABREAST) how the plan cache would serve a statement.
 *
 * It runs the trial that the cache would, as if each value varied, and keeps
 * nothing.  The class then shows for which values alone that holds, and it has
 * the plan by which the statement would keep its executor or not.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/plancache/explain_level.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "abreast/executor_reuse.h"
#include "commands/explain_format.h"
#include "commands/explain_state.h"
#include "miscadmin.h"
#include "parser/analyze.h"
#include "parser/parse_param.h"
#include "parser/parser.h"
#include "rewrite/rewriteHandler.h"
#include "serve.h"

/* The query that is being explained, before the planner changed it. */
typedef struct Explained
{
	Query	   *query;
	int			options;
	uint64		messages;		/* MessageCount before it was planned */
} Explained;

/* The statement of an EXPLAIN, and what would come of repeating it. */
typedef struct Forecast
{
	const char *text;
	ParamListInfo params;
	PlannedStmt *stock;
	bool		planning_reported;

	PlanLevel	level;
	Reason		reason;			/* see AnalyseAgain() */
	Shape		shape;			/* if shape.query is set */
	ParamListInfo values;
	PlanClass  *class;			/* for the first two levels */
} Forecast;

static int
StateId(void)
{
	return GetExplainExtensionId("abreast plan cache");
}

static bool
IsAskedFor(ExplainState *es)
{
	return es->extension_state != NULL && !es->generic &&
		GetExplainExtensionState(es, GetExplainExtensionId("abreast")) != NULL;
}

void
AbreastPlanCacheBeforeExplain(Query *query, int options, ExplainState *es)
{
	Explained  *explained;

	if (!IsAskedFor(es))
		return;
	explained = palloc_object(Explained);
	explained->query = copyObject(query);
	explained->options = options;
	explained->messages = MessageCount;
	SetExplainExtensionState(es, StateId(), explained);
}

/*
 * We did not watch the statement's analysis, so do it again, to see whether it
 * reports anything or comes to several queries.  Nothing is found unless the
 * text is just one EXPLAIN with plain parameters.
 */
static bool
AnalyseAgain(void *arg)
{
	Forecast   *forecast = arg;
	ParamListInfo params = forecast->params;
	int			ntypes = params != NULL ? params->numParams : 0;
	Oid		   *types = palloc_array(Oid, ntypes);
	List	   *statements = raw_parser(forecast->text, RAW_PARSE_DEFAULT);
	ParseState *pstate = make_parsestate(NULL);
	RawStmt    *raw;
	Query	   *query;

	if (list_length(statements) != 1 || (params && params->paramFetch))
		return true;
	raw = linitial_node(RawStmt, statements);
	if (!IsA(raw->stmt, ExplainStmt))
		return true;

	for (int i = 0; i < ntypes; i++)
		types[i] = params->params[i].ptype;
	pstate->p_sourcetext = forecast->text;
	setup_parse_fixed_parameters(pstate, types, ntypes);
	raw->stmt = ((ExplainStmt *) raw->stmt)->query;
	query = transformTopLevelStmt(pstate, raw);

	/* this closes the table of a write */
	free_parsestate(pstate);
	if (list_length(QueryRewrite(query)) != 1)
		forecast->reason = REASON_UNSUPPORTED;
	return true;
}

/* Make the forecast's shape, or say why its text would not be remembered. */
static Reason
TryText(Forecast *forecast, Query *query)
{
	Environment environment;
	Reason		reason;

	if (query->commandType == CMD_MERGE || forecast->text == NULL ||
		strlen(forecast->text) >= MAX_TEXT_LENGTH)
		return WhyNotLookedAt(forecast->text, query->commandType);
	if ((reason = GetAnalysisEnvironment(&environment)) != REASON_NONE)
		return reason;

	/* first, as it declines a literal whose reading could have an effect */
	reason = ShapeForExplain(&forecast->shape, forecast->text, query,
							 forecast->params ? forecast->params->numParams : 0,
							 &forecast->values);
	if (reason != REASON_NONE)
		return reason;

	forecast->reason = REASON_NONE;
	if (!RunGuarded(AnalyseAgain, forecast, false))
		return REASON_MESSAGE;
	if (forecast->reason != REASON_NONE || query->querySource != QSRC_ORIGINAL)
		return Because(REASON_UNSUPPORTED, "rule");
	return REASON_NONE;
}

/* Go back to the inputs as they were observed, and pin any that were equal. */
static bool
FixTwins(Shape *shape, const Input *observed)
{
	bool		found = false;

	for (int i = 0; i < shape->ninputs; i++)
	{
		shape->inputs[i].pinned = observed[i].pinned;
		if (observed[i].twin != i)
			found = shape->inputs[i].pinned =
				shape->inputs[observed[i].twin].pinned = true;
	}
	return found;
}

/* Run trials until one pins nothing more. */
static Reason
Learn(Forecast *forecast, PlanClass **class)
{
	Reason		reason;

	do
		reason = LearnClass(&forecast->shape, forecast->values, forecast->stock,
							NIL, class);
	while (reason == REASON_LEARNING);
	return reason;
}

/*
 * A trial has failed.  The cache would not have got so far if stock's planning
 * runs a function that a trial may not, which shows with all values constant.
 */
static Reason
FirstFailure(Forecast *forecast, Reason failure)
{
	Cause		cause = TakeCause(failure);
	PlanClass  *class;

	for (int i = 0; i < forecast->shape.ninputs; i++)
		forecast->shape.inputs[i].pinned = true;
	if (Learn(forecast, &class) == REASON_FUNCTION)
		return REASON_FUNCTION;
	AbreastNotedCause = cause;
	return failure;
}

/* Make the forecast's class, as choose.c would, or say why there is none. */
static Reason
TryPlan(Forecast *forecast)
{
	Shape	   *shape = &forecast->shape;
	ParamListInfo values = forecast->values;
	Environment environment;
	PlanClass  *class;
	Input	   *observed;
	Reason		reason;

	if (!FetchParams(shape, forecast->params, values))
		return REASON_UNSUPPORTED;
	if (HasToastedValue(shape, values))
		return Because(REASON_VALUES, "value in a TOAST table");
	FlattenValues(shape, values);
	if ((reason = GetPlanningEnvironment(&environment)) != REASON_NONE ||
		(reason = ExamineShape(shape)) != REASON_NONE)
		return reason;
	if (forecast->planning_reported)
		return REASON_MESSAGE;

	/* values that are equal now need not stay so, unless the plan needs it */
	ObserveInputs(shape, values, true);
	observed = memcpy(palloc_array(Input, shape->ninputs), shape->inputs,
					  shape->ninputs * sizeof(Input));
	for (int i = 0; i < shape->ninputs; i++)
		shape->inputs[i].twin = i;
	if ((reason = Learn(forecast, &class)) == REASON_PLAN &&
		FixTwins(shape, observed))
		reason = Learn(forecast, &class);
	if (reason != REASON_NONE)
		return FirstFailure(forecast, reason);
	if (MemoryContextMemAllocated(class->plan->context, true) >
		AbreastCacheLargestItem())
		return Because(REASON_CACHE_LIMIT, "size of one item");

	forecast->class = class;
	forecast->level = class->level;
	return REASON_NONE;
}

static Reason
ForeseeText(Forecast *forecast, Explained *explained, bool has_into)
{
	Reason		reason;

	/* a cursor has other options */
	if (has_into || explained->options != CURSOR_OPT_PARALLEL_OK)
		return WhyNotLookedAt(NULL, CMD_UTILITY);
	if ((reason = TryText(forecast, explained->query)) != REASON_NONE)
		return reason;
	forecast->level = LEVEL_ANALYSIS;
	return TryPlan(forecast);
}

/* For a prepared statement that has got a custom plan. */
static Reason
ForeseeCustomPlans(Forecast *forecast, CachedPlanSource *source)
{
	Shape	   *shape = &forecast->shape;

	if (forecast->params == NULL || !KeepsCustomPlans(source))
		return WhyCustomPlan(source);
	InitShape(shape, copyObject(linitial_node(Query, source->query_list)),
			  forecast->params->numParams, 0);
	shape->text = source->query_string;
	shape->cursor_options = source->cursor_options;
	forecast->values = makeParamList(shape->nvalues);
	return TryPlan(forecast);
}

/* EXPLAIN EXECUTE gives us the prepared statement's own copy of its text. */
static CachedPlanSource *
SourceOf(const char *string)
{
	dlist_iter	iter;

	dlist_foreach(iter, AbreastSavedPlanSources)
	{
		CachedPlanSource *source = dlist_container(CachedPlanSource, node,
												   iter.cur);

		if (source->query_string == string)
			return source;
	}
	return NULL;
}

/* Name the values that must be as they are, for the forecast to hold. */
static void
ExplainFixedValues(Forecast *forecast, ExplainState *es)
{
	Shape	   *shape = &forecast->shape;
	PlanClass  *class = forecast->class;
	bool	   *is_fixed = palloc0_array(bool, shape->ninputs);
	List	   *names;

	for (int i = 0; class != NULL && i < shape->ninputs; i++)
		is_fixed[i] = class->rules[i].pinned != NULL;
	if ((names = NameFixedValues(shape, is_fixed)) != NIL)
		ExplainPropertyList("Only For These Values", names, es);
}

static void
ExplainForecast(Forecast *forecast, Reason reason, ExplainState *es)
{
	const char *level = AbreastPlanLevelNames[forecast->level];
	PlanClass  *class = forecast->class;
	Shape	   *shape = forecast->shape.query != NULL ? &forecast->shape : NULL;
	const char *detail = reason == REASON_NONE ? NULL :
		AbreastDescribeCause(CauseOfReason(shape, reason), MyDatabaseId);

	if (reason != REASON_NONE)
		level = psprintf("%s (%s)", level,
						 PlanCacheDeclines.counter_names[reason]);
	ExplainPropertyText("Plan Cache", level, es);
	if (detail != NULL)
		ExplainPropertyText("Plan Cache Cause", detail, es);
	if (forecast->level != LEVEL_NONE)
		ExplainFixedValues(forecast, es);

	if (class == NULL)
		AbreastExecutorReuseForesee(es, NULL, "planned each time");
	else if (NeedsConstants(class))
		AbreastExecutorReuseForesee(es, NULL, "copied plan");
	else
		AbreastExecutorReuseForesee(es, linitial(class->plan->stmt_list), NULL);
}

void
AbreastPlanCacheExplain(PlannedStmt *stmt, const char *string,
						ParamListInfo params, bool has_into, ExplainState *es)
{
	Forecast	forecast = {string, params, stmt,.level = LEVEL_NONE};
	Explained  *explained;
	CachedPlanSource *source;

	if (!IsAskedFor(es))
		return;
	explained = GetExplainExtensionState(es, StateId());
	source = explained == NULL ? SourceOf(string) : NULL;
	SetExplainExtensionState(es, StateId(), NULL);
	AbreastNotedCause = NO_CAUSE;

	if (explained == NULL && source == NULL)
		return;
	if (source != NULL && source->gplan != NULL &&
		list_member_ptr(source->gplan->stmt_list, stmt))
		ExplainPropertyText("Plan Cache", "generic", es);
	else if (source != NULL && !KeepsCustomPlans(source) &&
			 WhyCustomPlan(source) == REASON_LEARNING)
	{
		/* stock has yet to choose between a generic plan and custom ones */
		ExplainPropertyText("Plan Cache", "undecided", es);
		AbreastExecutorReuseForesee(es, NULL, NULL);
	}
	else if (abreast_plan_cache_entries == 0 || AbreastCacheObstacle() != NULL)
		ExplainPropertyText("Plan Cache", "off", es);
	else if (source != NULL)
		ExplainForecast(&forecast, ForeseeCustomPlans(&forecast, source), es);
	else
	{
		/* the statement's own messages cannot be told from the planner's */
		forecast.planning_reported = !es->analyze &&
			explained->messages != MessageCount;
		ExplainForecast(&forecast, ForeseeText(&forecast, explained, has_into),
						es);
	}
}
