/*-------------------------------------------------------------------------
 *
 * analysis.c
 *	  Learns a text by watching stock analyse and rewrite it.
 *
 * The statement takes stock's path, so whatever stock reports is reported
 * then, and once.  It is remembered only if there was nothing to report
 * (PLANCACHE-4).
 *
 * The finished query does not tell all that it rests on, so we record what
 * ../lookups.c hears as the parser goes.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/plancache/texts/analysis.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/relation.h"
#include "access/transam.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "private.h"
#include "rewrite/rewriteHandler.h"
#include "tcop/pquery.h"
#include "tcop/tcopprot.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/syscache.h"

/* What we have seen of the analysis in progress. */
typedef struct Recording
{
	Lookups		lookups;		/* first, so that it is its recording */
	const char *text;
	int			queries;		/* more than one means that it ran some SQL */
	Reason		failure;
	Template	template;
	JumbleState *jumble;
	List	   *locks;
	List	   *modified;		/* the Consts that were read with a typmod */
} Recording;

/*
 * Our walks and copies of a query must never be what runs out of stack.  So a
 * query may nest only one level for each so many kB of max_stack_depth, which
 * is several times what any of them needs.
 */
#define STACK_KB_PER_LEVEL 2

/*
 * A string is about to be given to the input function of this constant's type.
 *
 * We note its typmod now, since a later cast can take that off the constant.
 */
static void
NoteLiteral(Lookups *lookups, const Const *literal, const char *string)
{
	Recording  *recording = (Recording *) lookups;
	MemoryContext oldcontext;
	Const	   *copy;

	if (literal->consttypmod == -1)
		return;
	oldcontext = MemoryContextSwitchTo(lookups->context);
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
	result = IsA(node, Query) ?
		query_tree_walker((Query *) node, NestsDeeper, levels, 0) :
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

/*
 * A query has been analysed, and is about to be rewritten.
 *
 * The template is made now, while each constant is still where analysis put
 * it.
 */
static void
NoteAnalysed(Lookups *lookups, Query *query)
{
	Recording  *recording = (Recording *) lookups;

	/*
	 * If analysis has run SQL, as for a domain's check, then the recording is
	 * a mixture of two statements.  In another context, what we make here
	 * might not last until Learn().
	 */
	if (++recording->queries > 1 || query->commandType == CMD_UTILITY ||
		CurrentMemoryContext != lookups->context)
	{
		recording->failure = REASON_UNSUPPORTED;
		return;
	}

	recording->failure = IsTooDeep(query, recording->text) ?
		Because(REASON_CACHE_LIMIT, "depth") :
		MakeTemplate(&recording->template, recording->text, query,
					 recording->modified, false);
	if (recording->failure != REASON_NONE)
		return;

	/* the rewriter can leave out part of a write */
	if (query->commandType != CMD_SELECT || query->hasModifyingCTE)
	{
		recording->locks = AddQueryLocks(NIL, query);
		lookups->keys = DependOnQuery(lookups->keys, query);
	}

	/* a hit must tell pg_stat_statements where the constants are */
	if (IsQueryIdEnabled())
		recording->jumble = JumbleQuery(query);
}

/*
 * A base type keeps its default as a string, which the rewriter reads each
 * time.  Can that give another value, as 'now' does (PLANCACHE-6)?
 */
static bool
DefaultCanChange(Oid type)
{
	HeapTuple	tuple;
	bool		result;

	if (type < FirstUnpinnedObjectId)
		return false;
	tuple = SearchSysCache1(TYPEOID, ObjectIdGetDatum(type));
	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for type %u", type);
	result = !heap_attisnull(tuple, Anum_pg_type_typdefault, NULL) &&
		heap_attisnull(tuple, Anum_pg_type_typdefaultbin, NULL) &&
		func_volatile(((Form_pg_type) GETSTRUCT(tuple))->typinput) !=
		PROVOLATILE_IMMUTABLE;
	ReleaseSysCache(tuple);
	return result;
}

/*
 * Record what the rewriter did for a query's writes that the result does not
 * show.  Returns false if a hit could not do the same.
 */
static bool
ExamineWrites(Recording *seen, Query *query)
{
	bool		repeatable = true;

	foreach_node(RangeTblEntry, rte, query->rtable)
	{
		Relation	relation;
		TupleDesc	columns;

		if (rte->rtekind != RTE_RELATION || rte->rellockmode != RowExclusiveLock)
			continue;
		relation = relation_open(rte->relid, NoLock);
		columns = RelationGetDescr(relation);
		for (int i = 0; i < columns->natts; i++)
			repeatable &= !DefaultCanChange(TupleDescAttr(columns, i)->atttypid);

		/* a write through a view locks for all its sublinks, used or not */
		if (rte->relkind == RELKIND_VIEW &&
			foreach_current_index(rte) + 1 != query->resultRelation)
		{
			Query		expressions = *get_view_query(relation);

			expressions.rtable = NIL;
			seen->locks = AddQueryLocks(seen->locks, &expressions);
		}
		relation_close(relation, NoLock);
	}

	/* only the outermost WITH can write */
	foreach_node(CommonTableExpr, cte, query->cteList)
		repeatable &= ExamineWrites(seen, castNode(Query, cte->ctequery));
	return repeatable;
}

static void *
Copy(const void *data, Size size)
{
	return size > 0 ? memcpy(palloc(size), data, size) : NULL;
}

/* Fill in a zeroed shape for a text.  It points to the query and the text. */
static void
InitTextShape(Shape *shape, Query *query, const Template *template, int nparams)
{
	InitShape(shape, query, nparams, template->nholes);
	shape->has_template = true;
	shape->text = template->text;

	/* as exec_simple_query() and exec_parse_message() plan it */
	shape->cursor_options = CURSOR_OPT_PARALLEL_OK;

	for (int i = 0; i < template->nholes; i++)
	{
		const Hole *hole = &template->holes[i];

		AddShapeHole(shape, hole->start,
					 HoleIsInput(hole) ? hole->learned : NULL);
	}
}

/* Fill in what the CachedPlanSource of an unnamed statement needs. */
static void
DescribeUnnamed(Entry *entry, const Request *request, const Oid *types)
{
	Query	   *query = entry->shape.query;
	PortalStrategy strategy;

	entry->declared_types = Copy(request->declared_types,
								 request->ndeclared * sizeof(Oid));
	entry->param_types = Copy(types, entry->shape.nparams * sizeof(Oid));
	entry->query_list = list_make1(query);
	extract_query_dependencies((Node *) entry->query_list, &entry->relations,
							   &entry->inval_items, &entry->row_security);

	strategy = ChoosePortalStrategy(entry->query_list);
	if (strategy != PORTAL_MULTI_QUERY)
		entry->result_desc =
			ExecCleanTypeFromTL(strategy == PORTAL_ONE_RETURNING ?
								query->returningList : query->targetList);
}

/*
 * Make an entry in a new context.  That is a child of the current one until
 * the entry is admitted, so an error leaves nothing behind.
 */
static Entry *
MakeEntry(const Request *request, const Recording *seen, Query *query,
		  const Oid *types, int ntypes)
{
	MemoryContext oldcontext =
		MemoryContextSwitchTo(MakeCompactContext("Plan cache entry"));
	Entry	   *entry = (Entry *) palloc0_object(TextEntry);
	Template   *template = EntryTemplate(entry);

	entry->hash = request->hash;
	entry->environment = request->environment;
	entry->search_path = GetSearchPathMatcher(CurrentMemoryContext);
	entry->locks = CopyLocks(seen->locks);
	SetDependencies(&entry->dependencies, seen->lookups.keys);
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
		entry->jumble->clocations =
			Copy(seen->jumble->clocations,
				 seen->jumble->clocations_count * sizeof(LocationLen));
	}

	InitTextShape(&entry->shape, copyObject(query), template, ntypes);
	entry->shape.text_hash = request->text_hash;
	entry->shape.kind = request->ndeclared < 0 ? "simple" : "unnamed";
	if (request->ndeclared >= 0)
		DescribeUnnamed(entry, request, types);

	MemoryContextSwitchTo(oldcontext);
	return entry;
}

/*
 * Make and admit the entry for what has just been analysed, or say why not.
 * "changes" is CatalogChanges from before the analysis.
 */
static Reason
Learn(const Request *request, Recording *seen, NodeTag raw_type, List *queries,
	  const Oid *types, int ntypes, uint64 changes)
{
	Query	   *query = list_length(queries) == 1 ?
		linitial_node(Query, queries) : NULL;
	Environment environment;
	Entry	   *entry;
	Reason		failure;

	if (seen->failure != REASON_NONE)
		return seen->failure;

	/* one query must be all that the text does, and be the text's own */
	if (query == NULL || !query->canSetTag ||
		query->querySource != QSRC_ORIGINAL ||
		(raw_type != T_SelectStmt && raw_type != T_InsertStmt &&
		 raw_type != T_UpdateStmt && raw_type != T_DeleteStmt))
		return Because(REASON_UNSUPPORTED,
					   raw_type == T_MergeStmt ? "MERGE" : "rule");
	if (MessageCount != request->messages)
		return REASON_MESSAGE;
	if (!ExamineWrites(seen, query))
		return Because(REASON_LITERAL, "literal that can change its meaning");

	seen->locks = AddQueryLocks(seen->locks, query);
	seen->lookups.keys = DependOnQuery(seen->lookups.keys, query);
	entry = MakeEntry(request, seen, query, types, ntypes);
	entry->raw_type = raw_type;

	/*
	 * Analysis can load a library, which can set hooks and settings.  We test
	 * for changes last, since all the above can take some in, and none may
	 * slip in before the entry is watched (PLANCACHE-1).
	 */
	failure = GetAnalysisEnvironment(&environment);
	if (failure == REASON_NONE)
		failure = changes == CatalogChanges &&
			SameEnvironment(&environment, &request->environment) ?
			AdmitEntry(entry, request->interval) : REASON_CHANGED;
	if (failure != REASON_NONE)
		MemoryContextDelete(entry->shape.context);
	return failure;
}

static List *
Analyse(RawStmt *raw, const char *text, Oid **types, int *ntypes)
{
	return types == NULL ?
		pg_analyze_and_rewrite_fixedparams(raw, text, NULL, 0, NULL) :
		pg_analyze_and_rewrite_varparams(raw, text, types, ntypes, NULL);
}

/*
 * Analyse and rewrite a statement as stock does, and make an entry for it, or
 * else compare it with the entry that is to be proven.  For a simple query
 * "types" is NULL.  request->reason then says why it was planned.
 */
List *
AnalyseAndLearn(Request *request, RawStmt *raw, const char *text, Oid **types,
				int *ntypes)
{
	Recording	seen = {
		.lookups = {CurrentMemoryContext, NIL, NoteLiteral, NoteAnalysed},
		.failure = REASON_UNSUPPORTED,
	};
	NodeTag		raw_type = nodeTag(raw->stmt);
	List	   *volatile queries = NIL;
	uint64		changes;

	Assert(request->reason == REASON_NONE && request->length > 0);
	Assert(request->proving == (HeldEntry != NULL));
	Assert((types == NULL) == (request->ndeclared < 0));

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

	WatchedLookups = &seen.lookups;
	PG_TRY();
	{
		queries = Analyse(raw, text, types, ntypes);
	}
	PG_FINALLY();
	{
		WatchedLookups = NULL;
	}
	PG_END_TRY();

	/*
	 * This execution was stock's in any case.  A change is no fault of the
	 * text's, so it earns no pause.
	 */
	request->reason = Learn(request, &seen, raw_type, queries,
							types ? *types : NULL, types ? *ntypes : 0,
							changes);
	if (request->reason == REASON_NONE)
		request->reason = REASON_LEARNING;
	else if (request->reason == REASON_CHANGED)
		NoteRepaid(request->hash);
	else
		NoteAttempt(request->hash, request->reason);
	return queries;
}

/*
 * Make a shape, in the current context, of a query that has been rewritten
 * without our watching, or say why its text would not be remembered.  The
 * values are the text's own literals, after room for the client's parameters.
 * The shape is not registered.
 */
Reason
ShapeForExplain(Shape *shape, const char *text, Query *query, int nparams,
				ParamListInfo *values)
{
	Template	template;
	Reason		reason;

	if (IsTooDeep(query, text))
		return Because(REASON_CACHE_LIMIT, "depth");
	if ((reason = MakeTemplate(&template, text, query, NIL, true)) != REASON_NONE)
		return reason;

	InitTextShape(shape, query, &template, nparams);
	*values = makeParamList(shape->nvalues);
	for (int i = 0, id = nparams; i < template.nholes; i++)
	{
		Const	   *literal = template.holes[i].learned;

		if (HoleIsInput(&template.holes[i]))
			SetValue(&(*values)->params[id++], literal->consttype,
					 literal->constvalue, false, PARAM_FLAG_CONST);
	}
	return REASON_NONE;
}
