/*-------------------------------------------------------------------------
 *
 * kept_build.c
 *	  Has PostgreSQL build an executor, and notes what that depended on.
 *
 * Building an expression looks its functions up, checks EXECUTE on them, and
 * tells the object access hook.  A plan's validity covers none of that.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/executor_reuse/kept_build.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "abreast/executor_reuse.h"
#include "catalog/objectaccess.h"
#include "executor/executor.h"
#include "kept_internal.h"
#include "utils/memutils.h"

/*
 * Whole blocks count towards the session's limit, and blocks that double would
 * leave a third of an executor empty.  With these, aset.c also gives a chunk of
 * more than 512 bytes a block of just its size, where it would round it up.
 */
#define KEPT_BLOCK_SIZE 4096

Size		AbreastExecutorMaxBlock = ALLOCSET_DEFAULT_MAXSIZE;

/* The query that we have asked standard_ExecutorStart() to build. */
QueryDesc  *KeptBeingBuilt;

/*
 * The functions that the build in progress has checked, and where that list
 * is.
 */
static List *recorded_oids;
static MemoryContext recording_context;

/* The error callbacks that were in force when it began. */
static ErrorContextCallback *build_error_context;

/*
 * Is RecordFunction() in the chain of object access hooks, and what follows
 * it?
 */
static bool hooked;
static object_access_hook_type next_hook;
static bool in_next_hook;

/*
 * Is the build itself checking a function?  Another extension's hook may run
 * statements of its own, and the one for tables runs before the build has a
 * plan.  Reading a partition's bounds, or pruning, may call a function that
 * runs statements too, and every language adds an error callback for that.
 */
static bool
BuildIsChecking(void)
{
	return KeptBeingBuilt != NULL && !in_next_hook &&
		error_context_stack == build_error_context &&
		KeptBeingBuilt->estate != NULL &&
		KeptBeingBuilt->estate->es_plannedstmt != NULL;
}

/* The executor calls this hook for just those functions that it checks. */
static void
RecordFunction(ObjectAccessType access, Oid classId, Oid objectId, int subId,
			   void *arg)
{
	bool		was_in_next_hook = in_next_hook;

	if (access == OAT_FUNCTION_EXECUTE && BuildIsChecking())
	{
		MemoryContext oldcontext = MemoryContextSwitchTo(recording_context);

		recorded_oids = lappend_oid(recorded_oids, objectId);
		MemoryContextSwitchTo(oldcontext);
	}
	if (next_hook == NULL)
		return;

	in_next_hook = true;
	PG_TRY();
	{
		next_hook(access, classId, objectId, subId, arg);
	}
	PG_FINALLY();
	{
		in_next_hook = was_in_next_hook;
	}
	PG_END_TRY();
}

static void
BuildAndRecord(QueryDesc *queryDesc, int eflags)
{
	ParamListInfo params = queryDesc->params;
	int			instrument_options = queryDesc->instrument_options;

	Assert(KeptBeingBuilt == NULL && queryDesc->estate == NULL);
	queryDesc->params = KeptStandInParameters(params);
	queryDesc->instrument_options = 0;
	KeptBeingBuilt = queryDesc;
	AbreastExecutorMaxBlock = KEPT_BLOCK_SIZE;
	recorded_oids = NIL;
	recording_context = CurrentMemoryContext;
	build_error_context = error_context_stack;
	next_hook = object_access_hook;
	hooked = true;
	object_access_hook = RecordFunction;
	PG_TRY();
	{
		standard_ExecutorStart(queryDesc, eflags);
	}
	PG_FINALLY();
	{
		queryDesc->params = params;
		queryDesc->instrument_options = instrument_options;
		KeptBeingBuilt = NULL;
		AbreastExecutorMaxBlock = ALLOCSET_DEFAULT_MAXSIZE;

		/*
		 * A library that the build loaded may have put a hook in front of
		 * ours.  Then ours must stay, and the record may have gaps.
		 */
		hooked = object_access_hook != RecordFunction;
		if (hooked)
			abreast_catalog_versions.functions++;
		else
			object_access_hook = next_hook;
	}
	PG_END_TRY();
}

/*
 * Start the query with an ordinary executor that can be captured, and so has
 * no instruments.  Returns NULL, having done nothing, if our hook is already
 * in use.
 */
KeptExecutor *
KeptBuild(QueryDesc *queryDesc, int eflags)
{
	/* This comes before the build, so that a change during it is noticed. */
	CatalogVersions versions = abreast_catalog_versions;
	KeptExecutor *kept;
	MemoryContext oldcontext;

	if (hooked)
		return NULL;
	BuildAndRecord(queryDesc, eflags);

	oldcontext = MemoryContextSwitchTo(queryDesc->estate->es_query_cxt);
	kept = palloc0_object(KeptExecutor);
	kept->context = CurrentMemoryContext;
	kept->estate = queryDesc->estate;
	kept->root = queryDesc->planstate;
	kept->result_desc = queryDesc->tupDesc;
	kept->function_oids = list_copy(recorded_oids);
	kept->functions_version = versions.functions;
	kept->types_version = versions.types;
	kept->track_functions = pgstat_track_functions;
	kept->eflags = eflags;
	list_free(recorded_oids);
	MemoryContextSwitchTo(oldcontext);

	/* It must be able to run as it is, in case it cannot be captured. */
	kept->estate->es_param_list_info = queryDesc->params;
	foreach_ptr(ExprContext, econtext, kept->estate->es_exprcontexts)
		econtext->ecxt_param_list_info = queryDesc->params;
	return kept;
}
