/*-------------------------------------------------------------------------
 *
 * parse_message.c
 *	  Serves the unnamed statement of a Parse message.
 *
 * A hit gets an ordinary CachedPlanSource, which PostgreSQL invalidates and
 * drops as usual.  It only borrows its query and its result's description from
 * the entry, which is held until that source is dropped.  That query has the
 * literals of another text, so the source gets its own before stock may plan
 * it.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/plancache/parse_message.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "parser/parser.h"
#include "serve.h"
#include "tcop/tcopprot.h"
#include "tcop/utility.h"
#include "utils/memutils.h"
#include "utils/rls.h"
#include "utils/snapmgr.h"

/* The source whose query is the held entry's, and the literals of its text. */
CachedPlanSource *AbreastPlanCacheUnnamedSource;
static ParamListInfo literals;

static Request request;

/* Might the unnamed statement have been served, and was it not? */
static bool missed;

static void
SourceDropped(void *arg)
{
	AbreastPlanCacheUnnamedSource = NULL;
	ReleaseEntry();
}

static void
CompleteSource(CachedPlanSource *source, Entry *entry)
{
	source->raw_parse_tree = EntryRawStatement(entry);
	source->param_types = entry->param_types;
	source->num_params = entry->shape.nparams;
	source->cursor_options = CURSOR_OPT_PARALLEL_OK;
	source->fixed_result = true;
	source->resultDesc = entry->result_desc;
	source->query_list = entry->query_list;
	source->relationOids = entry->relations;
	source->invalItems = entry->inval_items;
	source->search_path = entry->search_path;
	source->rewriteRoleId = entry->environment.user;
	source->rewriteRowSecurity = row_security;
	source->dependsOnRLS = entry->row_security;
	source->is_complete = true;
	source->is_valid = entry->dependencies.valid;
	SaveCachedPlan(source);
}

/*
 * Return the unnamed statement for a Parse message, or NULL to have the caller
 * make one.  The caller has dropped the previous one.
 */
CachedPlanSource *
AbreastPlanCacheUnnamed(const char *text, Oid *types, int ntypes)
{
	MemoryContext oldcontext;
	MemoryContextCallback *callback;
	CachedPlanSource *source;

	missed = false;
	if (abreast_plan_cache_entries == 0)
		return NULL;

	request.ndeclared = ntypes;
	request.declared_types = types;
	FindEntry(&request, text);
	if (HeldEntry == NULL)
	{
		missed = request.length > 0;
		return NULL;
	}

	oldcontext = MemoryContextSwitchTo(MessageContext);
	source =
		CreateCachedPlan(NULL, text,
						 CreateCommandTag(EntryRawStatement(HeldEntry)->stmt));
	MemoryContextSwitchTo(source->context);
	callback = palloc0_object(MemoryContextCallback);

	/* This can be what fixes the transaction's snapshot, as it is in stock. */
	PushActiveSnapshot(GetTransactionSnapshot());
	literals = UseEntry(&request);
	MemoryContextSwitchTo(MessageContext);
	if (literals != NULL)
		CheckAnalysis(HeldEntry, literals, &request.match);
	PopActiveSnapshot();
	MemoryContextSwitchTo(oldcontext);

	if (literals == NULL)
	{
		DropCachedPlan(source);
		missed = true;
		return NULL;
	}

	CompleteSource(source, HeldEntry);
	callback->func = SourceDropped;
	MemoryContextRegisterResetCallback(source->context, callback);
	return AbreastPlanCacheUnnamedSource = source;
}

/*
 * Give a choice the literals of the unnamed statement, and room for its
 * parameters.
 */
void
BeginUnnamedChoice(Choice *choice)
{
	int			nparams = HeldEntry->shape.nparams;

	Assert(AbreastPlanCacheUnnamedSource != NULL);
	choice->match = &request.match;
	choice->values = makeParamList(literals->numParams);
	memcpy(&choice->values->params[nparams], &literals->params[nparams],
		   (literals->numParams - nparams) * sizeof(ParamExternData));
}

/* Stock is about to plan the unnamed statement, by its source's query. */
void
GiveSourceItsQuery(CachedPlanSource *source)
{
	MemoryContext oldcontext;

	Assert(source == AbreastPlanCacheUnnamedSource);
	if (source->query_list != HeldEntry->query_list)
		return;
	oldcontext = MemoryContextSwitchTo(source->context);
	source->query_list = list_make1(InstantiateQuery(&HeldEntry->shape,
													 literals,
													 &request.match));
	MemoryContextSwitchTo(oldcontext);
}

/* Stands in for pg_analyze_and_rewrite_varparams(), for any Parse message. */
List *
AbreastPlanCacheAnalyze(RawStmt *raw, const char *text, Oid **types,
						int *ntypes,
						bool is_named)
{
	bool		involved = missed && !is_named;
	List	   *queries;

	if (involved && request.reason == REASON_NONE)
	{
		/* analysis fills in the types that are not declared */
		if (*ntypes > 0)
			request.declared_types = memcpy(palloc_array(Oid, *ntypes), *types,
											*ntypes * sizeof(Oid));
		queries = AnalyseAndLearn(&request, raw, text, types, ntypes);
	}
	else
		queries = pg_analyze_and_rewrite_varparams(raw, text, types, ntypes,
												   NULL);

	if (involved && queries != NIL &&
		linitial_node(Query, queries)->commandType != CMD_UTILITY)
		CountStatement(NULL, linitial_node(Query, queries)->queryId,
					   LEVEL_NONE, request.reason);
	else if (!is_named && queries != NIL)
		ExpectPlanned(linitial_node(Query, queries)->queryId,
					  WhyNotLookedAt(text,
									 linitial_node(Query, queries)->commandType));
	return queries;
}

/*
 * A source is about to be analysed again.  Ours has had no parse tree so far.
 */
void
AbreastPlanCacheBeforeReanalysis(CachedPlanSource *source)
{
	MemoryContext oldcontext;
	bool		conforming = standard_conforming_strings;
	int			quoting = backslash_quote;

	if (source != AbreastPlanCacheUnnamedSource)
		return;

	/* the text must be read as it would have been when it came */
	oldcontext = MemoryContextSwitchTo(source->context);
	standard_conforming_strings = true;
	backslash_quote = BACKSLASH_QUOTE_ON;
	PG_TRY();
	{
		source->raw_parse_tree = linitial_node(RawStmt,
											   raw_parser(source->query_string,
														  RAW_PARSE_DEFAULT));
	}
	PG_FINALLY();
	{
		standard_conforming_strings = conforming;
		backslash_quote = quoting;
	}
	PG_END_TRY();
	MemoryContextSwitchTo(oldcontext);
	AbreastPlanCacheUnnamedSource = NULL;
}
