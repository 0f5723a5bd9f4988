/*-------------------------------------------------------------------------
 *
 * query_message.c
 *	  Serves the statement of a Query message.
 *
 * Such messages do not nest, so the state of the current one is static.  What
 * an error leaves pinned is released by the next.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/plancache/query_message.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "serve.h"
#include "tcop/tcopprot.h"
#include "utils/portal.h"

static Request request;

/* Is the message one statement that might be served? */
static bool involved;

/*
 * How many messages its parsing reported.  log_statement's comes after those.
 */
static uint64 parser_messages;

/* What the portal is to be given, if it runs a remembered plan. */
static CachedPlan *served_plan;
static ParamListInfo served_literals;

/* Stands in for pg_parse_query(). */
List *
AbreastPlanCacheParse(const char *text)
{
	List	   *statements;

	involved = false;
	served_plan = NULL;
	served_literals = NULL;
	ReleaseClass();
	if (abreast_plan_cache_entries == 0)
	{
		ReleaseEntry();
		return pg_parse_query(text);
	}

	request.ndeclared = -1;
	FindEntry(&request, text);
	statements = HeldEntry ?
		list_make1(EntryRawStatement(HeldEntry)) : pg_parse_query(text);
	parser_messages = MessageCount - request.messages;
	involved = request.length > 0 && list_length(statements) == 1;
	if (request.length > 0 && !involved)
	{
		if (request.reason == REASON_NONE)
			NoteAttempt(request.hash, Because(REASON_UNSUPPORTED, "not sent by itself"));
		CountStatement(NULL, 0, LEVEL_NONE, REASON_UNSUPPORTED);
	}
	return statements;
}

/* Plan the held entry's query, or return NIL to have the text analysed. */
static List *
PlanEntry(const char *text)
{
	Shape	   *shape = &HeldEntry->shape;
	Choice		choice = {UseEntry(&request), &request.match};
	List	   *stmts = NIL;
	Reason		reason;

	if (choice.values == NULL)
		return NIL;

	reason = ChoosePlan(shape, &choice);
	if (choice.class == NULL)
		stmts = PlanAndLearn(shape, text, NULL, &choice, &reason);
	if (choice.class == NULL)
		CountStatement(shape, shape->query->queryId, LEVEL_ANALYSIS, reason);
	else
	{
		CountStatement(shape, shape->query->queryId, choice.class->level,
					   REASON_NONE);
		stmts = ChosenStatements(&choice, &served_plan, &served_literals);
	}
	WatchChoice(shape, &choice, linitial_node(PlannedStmt, stmts));

	CheckAnalysis(HeldEntry, choice.values, &request.match);
	CheckChoice(shape, &choice);
	return stmts;
}

/* Stands in for analysis, rewriting and planning. */
List *
AbreastPlanCachePlan(RawStmt *raw, const char *text)
{
	List	   *queries;
	List	   *stmts;

	if (involved && HeldEntry != NULL)
	{
		if ((stmts = PlanEntry(text)) != NIL)
			return stmts;
		raw = linitial_node(RawStmt, pg_parse_query(text));
		parser_messages = MessageCount - request.messages;
	}

	if (involved && request.reason == REASON_NONE)
	{
		request.messages = MessageCount - parser_messages;
		queries = AnalyseAndLearn(&request, raw, text, NULL, NULL);
		if (abreast_force_caches && request.reason == REASON_LEARNING)
		{
			FindEntry(&request, text);
			if (HeldEntry != NULL && (stmts = PlanEntry(text)) != NIL)
				return stmts;
			ReleaseEntry();
			request.reason = REASON_CHANGED;
		}
	}
	else
		queries = pg_analyze_and_rewrite_fixedparams(raw, text, NULL, 0, NULL);

	if (involved && queries != NIL &&
		linitial_node(Query, queries)->commandType != CMD_UTILITY)
		CountStatement(NULL, linitial_node(Query, queries)->queryId,
					   LEVEL_NONE, request.reason);
	return pg_plan_queries(queries, text, CURSOR_OPT_PARALLEL_OK, NULL);
}

/*
 * Give a portal, which has just been defined, a reference to the remembered
 * plan that it is to run, if any.  Returns that plan's parameters.  The
 * reference keeps the plan from here on, so the class and the entry can go.
 */
ParamListInfo
AbreastPlanCacheServePortal(Portal portal)
{
	Assert(portal->status == PORTAL_DEFINED && portal->cplan == NULL);

	if (served_plan != NULL)
	{
		served_plan->refcount++;
		portal->cplan = served_plan;
	}
	if (involved)
	{
		ReleaseClass();
		ReleaseEntry();
	}
	return served_literals;
}

/*
 * The portal of a Query message that failed in a transaction block stays until
 * the rollback, and points into MessageContext, which is about to be reset.
 * An Execute message reads through those pointers before it is refused.  Stock
 * survives that while the memory happens to be intact, but a hit allocates so
 * little that the next message overwrites all of it.  So leave the portal with
 * no statements, as an abort leaves one that a Bind message made.
 */
void
AbreastPlanCacheAfterError(void)
{
	Portal		portal = GetPortalByName("");

	/* of the portals with that name, only a Query message's is invisible */
	if (portal == NULL || portal->visible)
		return;

	Assert(portal->status != PORTAL_ACTIVE);
	portal->stmts = NIL;
	portal->sourceText = "";
	portal->portalParams = NULL;
}
