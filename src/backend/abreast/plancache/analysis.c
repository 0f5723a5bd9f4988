/*-------------------------------------------------------------------------
 *
 * analysis.c
 *	  Learns a text by watching stock analyse and rewrite it.
 *
 * The statement takes stock's path, so whatever stock reports is reported then,
 * and once.  It is remembered only if there was nothing to report (PLANCACHE-4).
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/plancache/analysis.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "executor/executor.h"
#include "internal.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "tcop/pquery.h"
#include "tcop/tcopprot.h"
#include "utils/memutils.h"
#include "utils/syscache.h"

/* What we have seen of the analysis in progress. */
typedef struct Recording
{
	MemoryContext context;
	const char *text;
	int			queries;		/* more than one means that it ran some SQL */
	Reason		failure;
	Template	template;
	JumbleState *jumble;
	List	   *locks;
	List	   *keys;
	List	   *modified;		/* the Consts that were read with a typmod */
} Recording;

/*
 * Our walks and copies of a query must never be what runs out of stack.  So a query
 * may nest only one level for each so many kB of max_stack_depth, which is several
 * times what any of them needs.
 */
#define STACK_KB_PER_LEVEL 2

static Recording *recording;

/* A name is being looked for along the path.  A new object could capture it. */
void
PlanCacheNoteName(int cacheid, const char *name, List *search_path)
{
	MemoryContext oldcontext;

	if (likely(recording == NULL))
		return;
	oldcontext = MemoryContextSwitchTo(recording->context);
	foreach_oid(schema, search_path)
		recording->keys = DependOnRow(recording->keys, cacheid,
									  GetSysCacheHashValue2(cacheid, CStringGetDatum(name),
															ObjectIdGetDatum(schema)));
	MemoryContextSwitchTo(oldcontext);
}

/* A type's name has been looked up.  The query need not come to mention the type. */
void
PlanCacheNoteType(List *names, Oid type)
{
	MemoryContext oldcontext;

	if (likely(recording == NULL))
		return;
	oldcontext = MemoryContextSwitchTo(recording->context);
	recording->keys = DependOnType(recording->keys, type);
	if (list_length(names) >= 2)
		PlanCacheNoteName(TYPENAMENSP, strVal(llast(names)),
						  list_make1_oid(LookupNamespaceNoError(strVal(list_nth(names, list_length(names) - 2)))));
	MemoryContextSwitchTo(oldcontext);
}

/* A string is about to be given to the input function of this constant's type. */
void
PlanCacheNoteLiteral(const Const *literal)
{
	MemoryContext oldcontext;
	Const	   *copy;

	if (likely(recording == NULL) || literal->consttypmod == -1)
		return;
	oldcontext = MemoryContextSwitchTo(recording->context);
	copy = makeNode(Const);
	copy->consttypmod = literal->consttypmod;
	copy->location = literal->location;
	recording->modified = lappend(recording->modified, copy);
	MemoryContextSwitchTo(oldcontext);
}

static bool
NestsDeeper(Node *node, int *levels)
{
	bool		result;

	if (node == NULL || IsA(node, Var) || IsA(node, Const))
		return false;
	if (--*levels < 0)
		return true;
	result = IsA(node, Query) ? query_tree_walker((Query *) node, NestsDeeper, levels, 0) :
		expression_tree_walker(node, NestsDeeper, levels);
	++*levels;
	return result;
}

static bool
IsTooDeep(Query *query, const char *text)
{
	int			levels = max_stack_depth / STACK_KB_PER_LEVEL;

	/* each level takes at least a character */
	return strlen(text) >= levels && NestsDeeper((Node *) query, &levels);
}

/* A query has been analysed, and is about to be rewritten. */
void
PlanCacheNoteAnalysed(Query *query)
{
	if (likely(recording == NULL))
		return;
	if (++recording->queries > 1 || query->commandType == CMD_UTILITY ||
		CurrentMemoryContext != recording->context)
	{
		recording->failure = REASON_SHAPE;
		return;
	}

	recording->failure = IsTooDeep(query, recording->text) ? REASON_LIMIT :
		MakeTemplate(&recording->template, recording->text, query, recording->modified, false);
	if (recording->failure != REASON_NONE)
		return;

	/* the rewriter can leave out part of a write */
	if (query->commandType != CMD_SELECT || query->hasModifyingCTE)
	{
		recording->locks = AddQueryLocks(NIL, query);
		recording->keys = DependOnQuery(recording->keys, query);
	}
	if (IsQueryIdEnabled())
		recording->jumble = JumbleQuery(query);
}

static void *
Copy(const void *data, Size size)
{
	return size > 0 ? memcpy(palloc(size), data, size) : NULL;
}

/* Fill in what the CachedPlanSource of an unnamed statement needs. */
static void
DescribeUnnamed(Entry *entry, const Request *request, const Oid *types)
{
	Query	   *query = entry->shape.query;
	PortalStrategy strategy;

	entry->declared_types = Copy(request->declared_types, request->ndeclared * sizeof(Oid));
	entry->param_types = Copy(types, entry->shape.nparams * sizeof(Oid));
	entry->query_list = list_make1(query);
	extract_query_dependencies((Node *) entry->query_list, &entry->relations, &entry->inval_items,
							   &entry->row_security);

	strategy = ChoosePortalStrategy(entry->query_list);
	if (strategy != PORTAL_MULTI_QUERY)
		entry->result_desc = ExecCleanTypeFromTL(strategy == PORTAL_ONE_RETURNING ?
												 query->returningList : query->targetList);
}

/* Make an entry in a new context, which is a child of the current one. */
static Entry *
MakeEntry(const Request *request, const Recording *seen, Query *query, const Oid *types, int ntypes)
{
	MemoryContext oldcontext = MemoryContextSwitchTo(MakeCompactContext("Plan cache entry"));
	Entry	   *entry = palloc0_object(Entry);
	Template   *template = &entry->template;

	entry->hash = request->hash;
	entry->environment = request->environment;
	entry->search_path = GetSearchPathMatcher(CurrentMemoryContext);
	entry->locks = CopyLocks(seen->locks);
	SetDependencies(&entry->dependencies, seen->keys);
	entry->ndeclared = request->ndeclared;

	*template = seen->template;
	template->text = pstrdup(template->text);
	template->holes = Copy(template->holes, template->nholes * sizeof(Hole));
	for (int i = 0; i < template->nholes; i++)
		template->holes[i].learned = copyObject(template->holes[i].learned);
	MemoryContextSetIdentifier(CurrentMemoryContext, template->text);

	if (seen->jumble != NULL)
	{
		entry->jumble = Copy(seen->jumble, sizeof(JumbleState));
		entry->jumble->jumble = NULL;
		entry->jumble->clocations = Copy(seen->jumble->clocations,
										 seen->jumble->clocations_count * sizeof(LocationLen));
	}

	InitShape(&entry->shape, copyObject(query), template, ntypes);
	entry->shape.text = template->text;
	entry->shape.cursor_options = CURSOR_OPT_PARALLEL_OK;
	entry->shape.kind = request->ndeclared < 0 ? "simple" : "unnamed";
	if (request->ndeclared >= 0)
		DescribeUnnamed(entry, request, types);

	MemoryContextSwitchTo(oldcontext);
	return entry;
}

static Reason
Learn(const Request *request, Recording *seen, NodeTag raw_type, List *queries,
	  const Oid *types, int ntypes, uint64 changes)
{
	Query	   *query = list_length(queries) == 1 ? linitial_node(Query, queries) : NULL;
	Environment environment;
	Entry	   *entry;
	Reason		failure;

	if (seen->failure != REASON_NONE)
		return seen->failure;
	if (query == NULL || !query->canSetTag || query->querySource != QSRC_ORIGINAL ||
		(raw_type != T_SelectStmt && raw_type != T_InsertStmt &&
		 raw_type != T_UpdateStmt && raw_type != T_DeleteStmt))
		return REASON_SHAPE;
	if (MessageCount != request->messages)
		return REASON_MESSAGE;

	seen->locks = AddQueryLocks(seen->locks, query);
	seen->keys = DependOnQuery(seen->keys, query);
	entry = MakeEntry(request, seen, query, types, ntypes);
	entry->raw_type = raw_type;

	/* analysis can load a library, which can set hooks and settings */
	failure = GetAnalysisEnvironment(&environment);
	if (failure == REASON_NONE)
		failure = changes == CatalogChanges && SameEnvironment(&environment, &request->environment) ?
			AdmitEntry(entry, request->interval) : REASON_CHANGED;
	if (failure != REASON_NONE)
		MemoryContextDelete(entry->shape.context);
	return failure;
}

static List *
Analyse(RawStmt *raw, const char *text, Oid **types, int *ntypes)
{
	return types == NULL ? pg_analyze_and_rewrite_fixedparams(raw, text, NULL, 0, NULL) :
		pg_analyze_and_rewrite_varparams(raw, text, types, ntypes, NULL);
}

/*
 * Analyse and rewrite a statement as stock does, and make an entry for it, or else
 * compare it with the entry that is to be proven.  For a simple query "types" is
 * NULL.  request->reason then says why it was planned.
 */
List *
AnalyseAndLearn(Request *request, RawStmt *raw, const char *text, Oid **types, int *ntypes)
{
	Recording	seen = {CurrentMemoryContext,.failure = REASON_SHAPE};
	NodeTag		raw_type = nodeTag(raw->stmt);
	List	   *volatile queries = NIL;
	uint64		changes;

	if (request->proving)
	{
		queries = Analyse(raw, text, types, ntypes);
		ProveEntry(request, queries);
		return queries;
	}

	WatchDatabaseOwner();
	changes = CatalogChanges;

	/* a text that always fails must not always be watched */
	NoteAttempt(request->hash, REASON_NONE);

	seen.text = text;

	recording = &seen;
	PG_TRY();
	{
		queries = Analyse(raw, text, types, ntypes);
	}
	PG_FINALLY();
	{
		recording = NULL;
	}
	PG_END_TRY();

	request->reason = Learn(request, &seen, raw_type, queries,
							types ? *types : NULL, types ? *ntypes : 0, changes);
	if (request->reason == REASON_NONE)
		request->reason = REASON_PAUSED;
	else if (request->reason == REASON_CHANGED)
		NoteRepaid(request->hash);
	else
		NoteAttempt(request->hash, request->reason);
	return queries;
}
