/*-------------------------------------------------------------------------
 *
 * test_plancache.c
 *	  Hooks analysis and planning as extensions do, for t/900_plan_cache.pl.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/test/modules/test_abreast/test_plancache.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "catalog/objectaccess.h"
#include "executor/executor.h"
#include "fmgr.h"
#include "optimizer/planner.h"
#include "parser/analyze.h"
#include "test_abreast.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"

static planner_hook_type next_planner;
static post_parse_analyze_hook_type next_analyser;
static bool counting_analyses;
static int	plans;
static int	analyses;

static PlannedStmt *
count_plan(Query *query, const char *text, int options, ParamListInfo params)
{
	plans++;
	return next_planner(query, text, options, params);
}

/* How many statements have been planned since the first call. */
PG_FUNCTION_INFO_V1(test_count_plans);
Datum
test_count_plans(PG_FUNCTION_ARGS)
{
	if (next_planner == NULL)
	{
		next_planner = planner_hook ? planner_hook : standard_planner;
		planner_hook = count_plan;
	}
	PG_RETURN_INT32(plans);
}

static void
count_analysis(ParseState *pstate, Query *query, JumbleState *jumble)
{
	analyses++;
	if (next_analyser != NULL)
		next_analyser(pstate, query, jumble);
}

/* The same for analysis. */
PG_FUNCTION_INFO_V1(test_count_analyses);
Datum
test_count_analyses(PG_FUNCTION_ARGS)
{
	if (!counting_analyses)
	{
		counting_analyses = true;
		next_analyser = post_parse_analyze_hook;
		post_parse_analyze_hook = count_analysis;
	}
	PG_RETURN_INT32(analyses);
}

static void
audit_function(ObjectAccessType access, Oid classId, Oid objectId, int subId, void *arg)
{
	if (access == OAT_FUNCTION_EXECUTE && objectId >= FirstNormalObjectId)
		elog(NOTICE, "audit: function %s", get_func_name(objectId));
}

static void
audit_start(QueryDesc *queryDesc, int eflags)
{
	elog(NOTICE, "audit: %d parameters", queryDesc->params ? queryDesc->params->numParams : 0);
	standard_ExecutorStart(queryDesc, eflags);
}

/* A test loads a copy of this library under pgaudit's name, to report what that does. */
void
test_plancache_init(void)
{
	const char *audit = GetConfigOption("test_abreast.audit", true, false);

	if (audit != NULL && strcmp(audit, "on") == 0)
	{
		object_access_hook = audit_function;
		ExecutorStart_hook = audit_start;
	}
}
