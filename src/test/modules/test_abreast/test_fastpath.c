/*-------------------------------------------------------------------------
 *
 * test_fastpath.c
 *	  Does what an extension may, and the fast paths must allow for.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/test/modules/test_abreast/test_fastpath.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xact.h"
#include "executor/executor.h"
#include "fmgr.h"
#include "tcop/tcopprot.h"
#include "utils/builtins.h"
#include "utils/plancache.h"
#include "utils/resowner.h"

static CachedPlanSource *saved_query;

/* This makes a SELECT commit at the end of its Execute message. */
PG_FUNCTION_INFO_V1(test_commit_at_once);
Datum
test_commit_at_once(PG_FUNCTION_ARGS)
{
	PreventInTransactionBlock(true, "test_commit_at_once()");
	PG_RETURN_VOID();
}

/*
 * Save a SELECT without its parse tree.  plancache.c never revalidates such a
 * statement, so it takes no lock for the query, only for the plan.
 */
PG_FUNCTION_INFO_V1(test_save_bare_query);
Datum
test_save_bare_query(PG_FUNCTION_ARGS)
{
	char	   *sql = text_to_cstring(PG_GETARG_TEXT_PP(0));
	RawStmt    *parsed = linitial_node(RawStmt, pg_parse_query(sql));
	CachedPlanSource *source = CreateCachedPlan(NULL, sql, CMDTAG_SELECT);

	CompleteCachedPlan(source, pg_analyze_and_rewrite_fixedparams(parsed, sql, NULL, 0, NULL),
					   NULL, NULL, 0, NULL, NULL, CURSOR_OPT_GENERIC_PLAN, false);
	SaveCachedPlan(source);
	saved_query = source;

	/* plan it while analysis still holds the locks */
	ReleaseCachedPlan(GetCachedPlan(source, NULL, NULL, NULL), NULL);
	PG_RETURN_VOID();
}

/* Fetch that statement's plan, which leaves its tables locked. */
PG_FUNCTION_INFO_V1(test_fetch_bare_plan);
Datum
test_fetch_bare_plan(PG_FUNCTION_ARGS)
{
	if (saved_query == NULL)
		elog(ERROR, "no query has been saved");
	ReleaseCachedPlan(GetCachedPlan(saved_query, NULL, NULL, NULL), NULL);
	PG_RETURN_VOID();
}

static void
CountRelease(ResourceReleasePhase phase, bool is_commit, bool is_top_level, void *count)
{
	(*(int *) count)++;
}

/* How often a callback for resource owners has run since this was first called. */
PG_FUNCTION_INFO_V1(test_count_releases);
Datum
test_count_releases(PG_FUNCTION_ARGS)
{
	static bool registered;
	static int	count;

	if (!registered)
		RegisterResourceReleaseCallback(CountRelease, &count);
	registered = true;
	PG_RETURN_INT32(count);
}

static void
DoNotShutDown(DestReceiver *receiver)
{
}

static void
RunWithoutShutdown(QueryDesc *queryDesc, ScanDirection direction, uint64 count)
{
	DestReceiver *receiver = queryDesc->dest;
	void		(*shutdown) (DestReceiver *) = receiver->rShutdown;

	if (receiver->mydest == DestRemoteExecute)
		receiver->rShutdown = DoNotShutDown;
	standard_ExecutorRun(queryDesc, direction, count);
	if (receiver->mydest == DestRemoteExecute)
		receiver->rShutdown = shutdown;
}

/* From now on, the receivers of Execute messages are started and not shut down. */
PG_FUNCTION_INFO_V1(test_skip_receiver_shutdown);
Datum
test_skip_receiver_shutdown(PG_FUNCTION_ARGS)
{
	ExecutorRun_hook = RunWithoutShutdown;
	PG_RETURN_VOID();
}
