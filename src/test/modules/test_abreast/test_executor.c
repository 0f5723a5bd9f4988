/*-------------------------------------------------------------------------
 *
 * test_executor.c
 *	  Watches the executor as an extension would, for the tests of kept
 *	  executors.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/test/modules/test_abreast/test_executor.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "abreast/cache_memory.h"
#include "catalog/objectaccess.h"
#include "executor/executor.h"
#include "fmgr.h"
#include "lib/stringinfo.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/planner.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

static StringInfoData events;
static ExecutorStart_hook_type next_start_hook;

static void
note(const char *event)
{
	appendStringInfo(&events, "%s ", event);
}

static bool
watch_permissions(List *rangeTable, List *rtePermInfos,
				  bool ereport_on_violation)
{
	note(strncmp(CurrentMemoryContext->name, "Executor", 8) == 0 ?
		 "permissions" : "elsewhere");

	/* as if the hook had run a statement of its own */
	InvokeFunctionExecuteHook(F_MD5_TEXT);
	return true;
}

static void
watch_functions(ObjectAccessType access, Oid classId, Oid objectId, int subId,
				void *arg)
{
	if (access == OAT_FUNCTION_EXECUTE)
		note(get_func_name(objectId));
}

static void
watch_memory(void *arg)
{
	note("freed");
}

static void
watch_start(QueryDesc *queryDesc, int eflags)
{
	MemoryContextCallback *callback;

	(next_start_hook ? next_start_hook :
	 standard_ExecutorStart) (queryDesc, eflags);
	note("started");

	callback = MemoryContextAllocZero(queryDesc->estate->es_query_cxt,
									  sizeof(*callback));
	callback->func = watch_memory;
	MemoryContextRegisterResetCallback(queryDesc->estate->es_query_cxt,
									   callback);
}

PG_FUNCTION_INFO_V1(test_watch_executor);
Datum
test_watch_executor(PG_FUNCTION_ARGS)
{
	MemoryContext oldcontext = MemoryContextSwitchTo(TopMemoryContext);

	initStringInfo(&events);
	MemoryContextSwitchTo(oldcontext);

	next_start_hook = ExecutorStart_hook;
	ExecutorStart_hook = watch_start;
	ExecutorCheckPerms_hook = watch_permissions;
	object_access_hook = watch_functions;
	PG_RETURN_VOID();
}

/* What has happened since the last call. */
PG_FUNCTION_INFO_V1(test_executor_events);
Datum
test_executor_events(PG_FUNCTION_ARGS)
{
	text	   *result = cstring_to_text(events.data);

	resetStringInfo(&events);
	PG_RETURN_TEXT_P(result);
}

/* Counts its calls in fn_extra. */
PG_FUNCTION_INFO_V1(test_call_number);
Datum
test_call_number(PG_FUNCTION_ARGS)
{
	FmgrInfo   *function = fcinfo->flinfo;

	if (function->fn_extra == NULL)
		function->fn_extra = MemoryContextAllocZero(function->fn_mcxt,
													sizeof(int));
	PG_RETURN_INT32(++*(int *) function->fn_extra);
}

/*
 * Returns the sum of its arguments, and then spoils all that it was called
 * with.
 */
PG_FUNCTION_INFO_V1(test_spoil_frame);
Datum
test_spoil_frame(PG_FUNCTION_ARGS)
{
	int32		sum = PG_GET_COLLATION() +
		(fcinfo->flinfo->fn_expr == NULL ? 1000 : 0);

	for (int i = 0; i < PG_NARGS(); i++)
	{
		sum += PG_GETARG_INT32(i);
		fcinfo->args[i].value = Int32GetDatum(100);
	}
	fcinfo->nargs--;
	fcinfo->fncollation++;
	fcinfo->flinfo->fn_expr = NULL;
	PG_RETURN_INT32(sum);
}

static bool
hash_lists(Node *node, void *context)
{
	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, hash_lists, NULL, 0);
	if (IsA(node, ScalarArrayOpExpr))
		((ScalarArrayOpExpr *) node)->hashfuncid = F_HASHINT4;
	return expression_tree_walker(node, hash_lists, NULL);
}

static PlannedStmt *
plan_with_hashed_lists(Query *query, const char *text, int options,
					   ParamListInfo params)
{
	(void) hash_lists((Node *) query, NULL);
	return standard_planner(query, text, options, params);
}

/* From now on, hash the array of every "= ANY", which must be of integers. */
PG_FUNCTION_INFO_V1(test_hash_all_lists);
Datum
test_hash_all_lists(PG_FUNCTION_ARGS)
{
	planner_hook = plan_with_hashed_lists;
	PG_RETURN_VOID();
}

static void
add_to_executor(QueryDesc *queryDesc, int eflags)
{
	EState	   *estate;
	MemoryContext oldcontext;

	standard_ExecutorStart(queryDesc, eflags);
	estate = queryDesc->estate;
	oldcontext = MemoryContextSwitchTo(estate->es_query_cxt);
	(void) GetPerTupleExprContext(estate);
	estate->es_subplanstates = lappend(estate->es_subplanstates, NULL);
	MemoryContextSwitchTo(oldcontext);
}

/*
 * From now on, give each executor an ExprContext and a place for a subplan that
 * it was not built with.
 */
PG_FUNCTION_INFO_V1(test_add_to_executors);
Datum
test_add_to_executors(PG_FUNCTION_ARGS)
{
	ExecutorStart_hook = add_to_executor;
	PG_RETURN_VOID();
}

/* The bytes that count towards abreast.statement_cache_size. */
PG_FUNCTION_INFO_V1(test_cache_bytes);
Datum
test_cache_bytes(PG_FUNCTION_ARGS)
{
	PG_RETURN_INT64(AbreastCacheMemoryUsed());
}

static int64 peak_bytes;

/* Returns true, and notes how much memory the session's contexts have. */
PG_FUNCTION_INFO_V1(test_sample_memory);
Datum
test_sample_memory(PG_FUNCTION_ARGS)
{
	peak_bytes = Max(peak_bytes,
					 (int64) MemoryContextMemAllocated(TopMemoryContext, true));
	PG_RETURN_BOOL(true);
}

/* The most that has been noted since the last call, less what they have now. */
PG_FUNCTION_INFO_V1(test_memory_peak);
Datum
test_memory_peak(PG_FUNCTION_ARGS)
{
	int64		peak = peak_bytes;

	peak_bytes = 0;
	PG_RETURN_INT64(peak - (int64) MemoryContextMemAllocated(TopMemoryContext, true));
}

static ParamListInfo counted_params;
static ParamFetchHook real_fetch;
static int64 fetches;

static ParamExternData *
count_fetch(ParamListInfo params, int paramid, bool speculative,
			ParamExternData *workspace)
{
	fetches++;
	return real_fetch(params, paramid, speculative, workspace);
}

static void
run_and_count_fetches(QueryDesc *queryDesc, ScanDirection direction,
					  uint64 count)
{
	if (counted_params != NULL || queryDesc->params == NULL ||
		queryDesc->params->paramFetch == NULL)
	{
		standard_ExecutorRun(queryDesc, direction, count);
		return;
	}
	counted_params = queryDesc->params;
	real_fetch = counted_params->paramFetch;
	counted_params->paramFetch = count_fetch;
	PG_TRY();
	{
		standard_ExecutorRun(queryDesc, direction, count);
	}
	PG_FINALLY();
	{
		counted_params->paramFetch = real_fetch;
		counted_params = NULL;
	}
	PG_END_TRY();
}

/* How often running executors have called paramFetch since the last call. */
PG_FUNCTION_INFO_V1(test_parameter_fetches);
Datum
test_parameter_fetches(PG_FUNCTION_ARGS)
{
	int64		result = fetches;

	ExecutorRun_hook = run_and_count_fetches;
	fetches = 0;
	PG_RETURN_INT64(result);
}
