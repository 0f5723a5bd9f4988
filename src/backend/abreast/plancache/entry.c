/*-------------------------------------------------------------------------
 *
 * entry.c
 *	  The texts that a session remembers, and what a hit on one does.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/plancache/entry.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xact.h"
#include "common/hashfn.h"
#include "internal.h"
#include "parser/analyze.h"
#include "utils/backend_status.h"
#include "utils/memutils.h"

#define NUM_BUCKETS		1024

/* Texts with one hash differ in an integer's type, or in a literal that is no hole. */
#define MAX_VARIANTS	8

#define HITS_TO_REPAY	3

Entry	   *HeldEntry;

static dlist_head buckets[NUM_BUCKETS];
static int	num_entries;

/* Take an entry out of the cache, and free it once it is not pinned. */
static void
DropEntry(Entry *entry)
{
	if (!entry->dropped)
	{
		dlist_delete(&entry->link);
		ForgetDependencies(&entry->dependencies);
		num_entries--;
		entry->dropped = true;
	}
	if (entry->item.pins == 0)
	{
		FreeShape(&entry->shape);
		CacheItemRemove(&entry->item);
		MemoryContextDelete(entry->shape.context);
	}
}

static void
EvictEntry(CacheItem *item)
{
	if (((Entry *) item)->dependencies.valid)
		AbreastCount(&PlanCacheCounters, PLANS_EVICTIONS);
	DropEntry((Entry *) item);
}

void
ReleaseEntry(void)
{
	Entry	   *entry = HeldEntry;

	HeldEntry = NULL;
	if (entry != NULL && --entry->item.pins == 0 && !entry->dependencies.valid)
		DropEntry(entry);
}

static Entry *
LeastRecentlyUsed(void)
{
	dlist_iter	iter;

	dlist_reverse_foreach(iter, &CacheItems)
	{
		CacheItem  *item = dlist_container(CacheItem, link, iter.cur);

		if (item->evict == EvictEntry && !((Entry *) item)->dropped)
			return (Entry *) item;
	}
	return NULL;
}

void
LimitEntries(int limit)
{
	while (num_entries > limit)
		EvictEntry(&LeastRecentlyUsed()->item);
}

/* Add a complete entry, if that displaces none in use (PLANCACHE-11). */
Reason
AdmitEntry(Entry *entry, uint64 interval)
{
	dlist_head *bucket = &buckets[entry->hash % NUM_BUCKETS];
	Size		bytes = MemoryContextMemAllocated(entry->shape.context, true);
	Entry	   *victim = NULL;
	int			variants = 0;
	dlist_iter	iter;

	if (!CacheMakeRoom(bytes, interval))
		return REASON_LIMIT;

	dlist_foreach(iter, bucket)
	{
		Entry	   *other = dlist_container(Entry, link, iter.cur);

		if (other->hash == entry->hash && (variants++ == 0 || other->item.last_used < victim->item.last_used))
			victim = other;
	}
	if (variants < MAX_VARIANTS)
		victim = num_entries >= abreast_plan_cache_entries ? LeastRecentlyUsed() : NULL;
	if (victim != NULL && !CacheMayDisplace(&victim->item, interval))
		return REASON_LIMIT;
	if (victim != NULL)
		EvictEntry(&victim->item);

	MemoryContextSetParent(entry->shape.context, CacheMemoryContext);
	entry->item.evict = EvictEntry;
	entry->shape.bytes = bytes;
	CacheItemAdd(&entry->item, bytes);
	WatchDependencies(&entry->dependencies, &entry->item);
	RegisterShape(&entry->shape);
	dlist_push_head(bucket, &entry->link);
	num_entries++;
	AbreastCount(&PlanCacheCounters, PLANS_ADMISSIONS);
	return REASON_NONE;
}

static inline bool
EntryMatches(Entry *entry, Request *request, const char *text)
{
	return entry->hash == request->hash && entry->dependencies.valid &&
		entry->ndeclared == request->ndeclared &&
		SameEnvironment(&entry->environment, &request->environment) &&
		(request->ndeclared <= 0 ||
		 memcmp(entry->declared_types, request->declared_types, request->ndeclared * sizeof(Oid)) == 0) &&
		MatchText(&entry->template, text, request->length, &request->match);
}

/*
 * Find and hold the entry for a text.  If there is none, request->reason says
 * why the text is not to be learned.  The caller has set the declared types.
 */
void
FindEntry(Request *request, const char *text)
{
	dlist_iter	iter;

	ReleaseEntry();
	request->reason = REASON_SHAPE;
	request->proving = false;
	if (!HashText(text, &request->length, &request->hash) || IsAbortedTransactionBlockState())
	{
		request->length = 0;
		return;
	}
	if ((request->reason = GetAnalysisEnvironment(&request->environment)) != REASON_NONE)
		return;
	request->hash = (uint32) murmurhash64((request->hash + ((uint64) request->environment.user << 32)) ^
										  (request->environment.settings + request->ndeclared));

	dlist_foreach(iter, &buckets[request->hash % NUM_BUCKETS])
	{
		Entry	   *entry = dlist_container(Entry, link, iter.cur);

		if (!EntryMatches(entry, request, text))
			continue;

		/* working out the path can allocate, and so evict */
		HeldEntry = entry;
		entry->item.pins++;
		if (SearchPathMatchesCurrentEnvironment(entry->search_path))
			return;

		/*
		 * The settings are the same, so the session has a new temporary
		 * schema.
		 */
		ForgetDependencies(&entry->dependencies);
		ReleaseEntry();
		break;
	}
	request->messages = MessageCount;
	request->reason = NoteSighting(request->hash, &request->interval);
}

/* Tell pg_stat_statements what analysis would have. */
static void
AnnounceAnalysis(Entry *entry, const TextMatch *match)
{
	ParseState	pstate = {.p_sourcetext = match->text};
	JumbleState jumble = *entry->jumble;
	Query		query = *entry->shape.query;

	/* it reads only the query's id and its place in the text */
	PlaceStatement(&entry->shape, match, &query.stmt_location, &query.stmt_len);
	jumble.clocations = palloc_array(LocationLen, jumble.clocations_count);
	for (int i = 0; i < jumble.clocations_count; i++)
	{
		LocationLen *from = &entry->jumble->clocations[i];
		LocationLen *to = &jumble.clocations[i];

		*to = *from;
		to->location = MoveLocation(&entry->template, match, from->location);
		if (from->length > 0)
			to->length = MoveLocation(&entry->template, match, from->location + from->length) - to->location;
	}
	post_parse_analyze_hook(&pstate, &query, &jumble);
}

/*
 * Do what analysis of the held entry's text would: take its locks, read its
 * literals, and report it.  Returns the values of the literals, after room for
 * the client's parameters.  Otherwise this returns NULL, and either releases the
 * entry and sets request->reason, or sets request->proving.
 */
ParamListInfo
UseEntry(Request *request)
{
	Entry	   *entry = HeldEntry;
	ParamListInfo values = makeParamList(entry->shape.nvalues);

	Assert(entry->item.pins > 0 && request->reason == REASON_NONE && request->match.text !=NULL);

	if (!TakeLocks(entry->locks, &entry->dependencies))
		request->reason = entry->dependencies.valid ? REASON_LOCK : REASON_CHANGED;
	else if ((request->reason = ReadLiterals(&entry->template, &request->match,
											 &values->params[entry->shape.nparams])) != REASON_NONE)
		DropLocks(entry->locks, list_length(entry->locks));
	if (request->reason == REASON_PAUSED)
	{
		request->reason = REASON_NONE;
		request->proving = true;
		request->messages = MessageCount;
		return NULL;
	}
	if (request->reason != REASON_NONE)
	{
		if (request->reason == REASON_CHANGED)
			ForgetDependencies(&entry->dependencies);
		ReleaseEntry();
		return NULL;
	}

	if (entry->jumble != NULL && post_parse_analyze_hook != NULL)
		AnnounceAnalysis(entry, &request->match);
	pgstat_report_query_id(entry->shape.query->queryId, false);

	CacheItemUsed(&entry->item);
	if (unlikely(!entry->repaid) && entry->shape.calls[LEVEL_ANALYSIS] >= HITS_TO_REPAY - 1)
	{
		entry->repaid = true;
		NoteRepaid(entry->hash);
	}
	return values;
}

/*
 * Stock has analysed a text that fits the held entry.  If the entry would have given
 * the same query, trust it for the holes that differed (PLANCACHE-5).
 */
void
ProveEntry(Request *request, List *queries)
{
	Entry	   *entry = HeldEntry;
	ParamListInfo values = makeParamList(entry->shape.nvalues);
	ParamExternData *literals = &values->params[entry->shape.nparams];
	Query	   *stock = list_length(queries) == 1 ? linitial_node(Query, queries) : NULL;

	Assert(request->proving);
	request->proving = false;

	if (!entry->dependencies.valid)
		request->reason = REASON_CHANGED;
	else if (stock != NULL && MessageCount == request->messages && stock->queryId == entry->shape.query->queryId &&
			 ReadLiterals(&entry->template, &request->match, literals) == REASON_PAUSED &&
			 equal(stock, InstantiateQuery(&entry->shape, values, &request->match)))
	{
		ProveHoles(&entry->template, literals);
		CacheItemUsed(&entry->item);
		request->reason = REASON_PAUSED;
	}
	else
	{
		ForgetDependencies(&entry->dependencies);
		request->reason = REASON_LITERAL;
		NoteAttempt(request->hash, request->reason);
	}
	ReleaseEntry();
}

/* A statement of the right kind, for the command's tag and for log_statement. */
RawStmt *
EntryRawStatement(Entry *entry)
{
	static union
	{
		Node		node;
		SelectStmt	select;
		InsertStmt	insert;
		UpdateStmt	update;
		DeleteStmt	delete;
	}			statement;
	static RawStmt raw = {.type = T_RawStmt,.stmt = &statement.node};

	statement.node.type = entry->raw_type;
	return &raw;
}
