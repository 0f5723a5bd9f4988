/*-------------------------------------------------------------------------
 *
 * test_executor.c
 *	  Watches the executor as an extension would, for the tests of kept executors.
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
#include "partitioning/partdesc.h"
#include "utils/builtins.h"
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
watch_permissions(List *rangeTable, List *rtePermInfos, bool ereport_on_violation)
{
	note("permissions");
	return true;
}

static void
watch_functions(ObjectAccessType access, Oid classId, Oid objectId, int subId, void *arg)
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

	(next_start_hook ? next_start_hook : standard_ExecutorStart) (queryDesc, eflags);
	note("started");

	callback = MemoryContextAllocZero(queryDesc->estate->es_query_cxt, sizeof(*callback));
	callback->func = watch_memory;
	MemoryContextRegisterResetCallback(queryDesc->estate->es_query_cxt, callback);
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
		function->fn_extra = MemoryContextAllocZero(function->fn_mcxt, sizeof(int));
	PG_RETURN_INT32(++*(int *) function->fn_extra);
}

static void
add_to_executor(QueryDesc *queryDesc, int eflags)
{
	standard_ExecutorStart(queryDesc, eflags);
	(void) GetPerTupleExprContext(queryDesc->estate);
	queryDesc->estate->es_partition_directory = CreatePartitionDirectory(queryDesc->estate->es_query_cxt, false);
}

/* From now on, give each executor an ExprContext and a directory that it was not built with. */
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
	PG_RETURN_INT64(CacheMemoryUsed());
}

static int64 peak_bytes;

/* Returns true, and notes how much memory the session's contexts have. */
PG_FUNCTION_INFO_V1(test_sample_memory);
Datum
test_sample_memory(PG_FUNCTION_ARGS)
{
	peak_bytes = Max(peak_bytes, (int64) MemoryContextMemAllocated(TopMemoryContext, true));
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
count_fetch(ParamListInfo params, int paramid, bool speculative, ParamExternData *workspace)
{
	fetches++;
	return real_fetch(params, paramid, speculative, workspace);
}

static void
run_and_count_fetches(QueryDesc *queryDesc, ScanDirection direction, uint64 count)
{
	if (counted_params != NULL || queryDesc->params == NULL || queryDesc->params->paramFetch == NULL)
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
