/*-------------------------------------------------------------------------
 *
 * test_plancache.c
 *	  Hooks the server as extensions do, and shows the plan cache's tests what a
 *	  statement really runs.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/test/modules/test_abreast/test_plancache.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/objectaccess.h"
#include "catalog/pg_authid.h"
#include "commands/prepare.h"
#include "executor/executor.h"
#include "fmgr.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/planner.h"
#include "parser/analyze.h"
#include "tcop/pquery.h"
#include "test_abreast.h"
#include "tsearch/ts_public.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

static planner_hook_type next_planner;
static post_parse_analyze_hook_type next_analyser;
static ExecutorStart_hook_type next_start;
static bool counting_analyses;
static int	plans;
static int	analyses;
static int	words;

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

/*
 * Make this session take the current user for no superuser.  Only its cached
 * row changes, so nothing is invalidated.
 */
PG_FUNCTION_INFO_V1(test_demote_quietly);
Datum
test_demote_quietly(PG_FUNCTION_ARGS)
{
	HeapTuple	row = SearchSysCache1(AUTHOID, ObjectIdGetDatum(GetUserId()));

	((Form_pg_authid) GETSTRUCT(row))->rolsuper = false;
	ReleaseSysCache(row);

	/* this remembers its answer for the last role that it was asked about */
	(void) superuser_arg(ROLE_PG_MONITOR);
	PG_RETURN_VOID();
}

/*
 * The conditions that a node tests for each row, with those of the nodes below
 * it.
 */
static List *
plan_conditions(Plan *plan)
{
	List	   *conditions;

	if (plan == NULL)
		return NIL;
	conditions = list_copy(plan->qual);
	if (IsA(plan, IndexScan))
		conditions = list_concat(conditions,
								 ((IndexScan *) plan)->indexqualorig);
	else if (IsA(plan, IndexOnlyScan))
		conditions = list_concat(conditions,
								 ((IndexOnlyScan *) plan)->recheckqual);
	else if (IsA(plan, BitmapHeapScan))
		conditions = list_concat(conditions,
								 ((BitmapHeapScan *) plan)->bitmapqualorig);
	else if (IsA(plan, NestLoop) || IsA(plan, HashJoin) || IsA(plan, MergeJoin))
		conditions = list_concat(conditions, ((Join *) plan)->joinqual);
	conditions = list_concat(conditions, plan_conditions(outerPlan(plan)));
	return list_concat(conditions, plan_conditions(innerPlan(plan)));
}

static bool
append_locations(Node *node, StringInfo locations)
{
	if (node != NULL && IsA(node, Const))
		appendStringInfo(locations, " %d", ((Const *) node)->location);
	return expression_tree_walker(node, append_locations, locations);
}

static void
report_locations(QueryDesc *queryDesc, int eflags)
{
	StringInfoData locations;

	initStringInfo(&locations);
	append_locations((Node *) plan_conditions(queryDesc->plannedstmt->planTree),
					 &locations);
	elog(NOTICE, "constants at%s", locations.data);
	standard_ExecutorStart(queryDesc, eflags);
}

/*
 * From now on, report where in its text each constant of a plan's conditions
 * stands.  pg_qualstats shows that as constant_position.
 */
PG_FUNCTION_INFO_V1(test_report_locations);
Datum
test_report_locations(PG_FUNCTION_ARGS)
{
	ExecutorStart_hook = report_locations;
	PG_RETURN_VOID();
}

static bool
count_hashed_lists(Node *node, int *count)
{
	if (node != NULL && IsA(node, ScalarArrayOpExpr) &&
		OidIsValid(((ScalarArrayOpExpr *) node)->hashfuncid))
		(*count)++;
	return expression_tree_walker(node, count_hashed_lists, count);
}

/*
 * How many lists the conditions of the calling statement's plan search by
 * hash.  A hook could not tell, because the plan cache gives a hook a plan of
 * its own.
 */
PG_FUNCTION_INFO_V1(test_hashed_lists);
Datum
test_hashed_lists(PG_FUNCTION_ARGS)
{
	int			count = 0;

	if (ActivePortal == NULL || ActivePortal->queryDesc == NULL)
		elog(ERROR, "no query is running");
	count_hashed_lists((Node *) plan_conditions(ActivePortal->queryDesc->plannedstmt->planTree),
					   &count);
	PG_RETURN_INT32(count);
}

/*
 * A dictionary that takes each word as it is, and counts it.  That shows how
 * often a built-in function such as to_tsvector() is evaluated.
 */
PG_FUNCTION_INFO_V1(test_lexize);
Datum
test_lexize(PG_FUNCTION_ARGS)
{
	TSLexeme   *lexemes = palloc0_array(TSLexeme, 2);

	words++;
	lexemes[0].lexeme = pnstrdup(PG_GETARG_POINTER(1), PG_GETARG_INT32(2));
	PG_RETURN_POINTER(lexemes);
}

PG_FUNCTION_INFO_V1(test_count_words);
Datum
test_count_words(PG_FUNCTION_ARGS)
{
	PG_RETURN_INT32(words);
}

/*
 * The costs by which a prepared statement chooses between generic and custom
 * plans.
 */
PG_FUNCTION_INFO_V1(test_plan_costs);
Datum
test_plan_costs(PG_FUNCTION_ARGS)
{
	CachedPlanSource *source =
		FetchPreparedStatement(text_to_cstring(PG_GETARG_TEXT_PP(0)),
							   true)->plansource;

	PG_RETURN_TEXT_P(cstring_to_text(psprintf("generic %.4f, custom %.4f",
											  source->generic_cost,
											  source->total_custom_cost)));
}

static void
audit_function(ObjectAccessType access, Oid classId, Oid objectId, int subId,
			   void *arg)
{
	if (access == OAT_FUNCTION_EXECUTE && objectId >= FirstNormalObjectId)
		elog(NOTICE, "audit: function %s", get_func_name(objectId));
}

static void
audit_start(QueryDesc *queryDesc, int eflags)
{
	elog(NOTICE, "audit: %d parameters",
		 queryDesc->params ? queryDesc->params->numParams : 0);
	next_start(queryDesc, eflags);
}

/*
 * A test loads a copy of this library under pgaudit's name, to report what
 * that does.
 */
void
test_plancache_init(void)
{
	const char *audit = GetConfigOption("test_abreast.audit", true, false);

	if (audit != NULL && strcmp(audit, "on") == 0)
	{
		object_access_hook = audit_function;
		next_start = ExecutorStart_hook ?
			ExecutorStart_hook : standard_ExecutorStart;
		ExecutorStart_hook = audit_start;
	}
}
