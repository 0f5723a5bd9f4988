/*-------------------------------------------------------------------------
 *
 * entry.c
 *	  The texts that a session remembers, and what a hit on one does.
 *
 * An entry's memory can go at any allocation, unless it is held
 * (PLANCACHE-11).  An invalidation only marks it, because it can arrive while
 * the entry is in use.  It is freed when it is released, or when its room is
 * wanted.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/plancache/texts/entry.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xact.h"
#include "common/hashfn.h"
#include "parser/analyze.h"
#include "private.h"
#include "utils/backend_status.h"
#include "utils/memutils.h"

/*
 * The table is static, so that eviction never meets it half resized.  Only its
 * first buckets are in use, and twice as many whenever there are more entries
 * than those.  So a session with few texts touches few of its pages.  Both
 * numbers must be powers of two.
 */
#define FIRST_BUCKETS	256
#define MAX_BUCKETS		8192

/*
 * Texts with one hash differ in an integer's type, or in a literal that is no
 * hole.  Each must be compared in turn, and one such literal could make a new
 * variant for each execution.  This bounds the search, and keeps those from
 * filling the cache.
 */
#define MAX_VARIANTS	8

/*
 * After so many hits we take an entry to have saved what it cost to learn, and
 * would learn its text again with no pause.  It is a judgement: too few would
 * let a text that keeps being invalidated cost more than on stock.
 */
#define HITS_TO_REPAY	3

Entry	   *HeldEntry;

static dlist_head buckets[MAX_BUCKETS];
static uint32 bucket_mask = FIRST_BUCKETS - 1;
static int	num_entries;

static inline dlist_head *
BucketOf(uint32 hash)
{
	return &buckets[hash & bucket_mask];
}

#ifdef USE_ASSERT_CHECKING
/*
 * Check every invariant of an entry that has been admitted.  This changes
 * nothing, and does not allocate, since that could evict.
 */
static void
AssertEntryIsSound(Entry *entry)
{
	const Template *template = EntryTemplate(entry);
	const Shape *shape = &entry->shape;
	int			literals = 0;
	int			links = 0;
	dlist_iter	iter;

	AssertTemplateIsSound(template);
	AssertShapeIsSound(shape);

	/* it lasts, and is counted (PLANCACHE-11) */
	Assert(GetMemoryChunkContext(entry) == shape->context);
	Assert(MemoryContextGetParent(shape->context) == CacheMemoryContext);
	Assert(shape->bytes > 0 && entry->item.bytes >= shape->bytes);
	Assert(entry->item.pins == (entry == HeldEntry));

	/* it can be found until it is dropped, and then only a pin keeps it */
	dlist_foreach(iter, BucketOf(entry->hash))
		links += iter.cur == &entry->link;
	Assert(links == !entry->dropped && num_entries >= links);
	Assert(!entry->dropped ||
		   (entry == HeldEntry && !entry->dependencies.valid));

	/* its shape has the template's holes, and an input for each that varies */
	Assert(shape->has_template && shape->text == template->text);
	Assert(shape->nholes == template->nholes);
	for (int i = 0; i < template->nholes; i++)
	{
		Assert(shape->hole_starts[i] == template->holes[i].start);
		literals += HoleIsInput(&template->holes[i]);
	}
	Assert(shape->nvalues == shape->nparams + literals);

	if (entry->ndeclared < 0)
		Assert(shape->nparams == 0 && entry->query_list == NIL);
	else
		Assert(shape->nparams >= entry->ndeclared &&
			   linitial(entry->query_list) == shape->query);
}
#else
#define AssertEntryIsSound(entry) ((void) 0)
#endif

/* Take an entry out of the cache, and free it once it is not pinned. */
static void
DropEntry(Entry *entry)
{
	Assert(entry->dropped || num_entries > 0);

	if (!entry->dropped)
	{
		dlist_delete(&entry->link);
		ForgetDependencies(&entry->dependencies);
		num_entries--;
		entry->dropped = true;
	}
	if (entry->item.pins == 0)
	{
		/* its classes point to the shape, so they go first */
		FreeShape(&entry->shape);
		AbreastCacheItemRemove(&entry->item);
		MemoryContextDelete(entry->shape.context);
	}
}

static void
EvictEntry(CacheItem *item)
{
	/* one that is not valid is no loss */
	if (((Entry *) item)->dependencies.valid)
		AbreastCount(&PlanCacheCounters, PLANS_EVICTIONS);
	DropEntry((Entry *) item);
}

/*
 * Let go of the held entry, if any.  It is freed now if it has become invalid.
 */
void
ReleaseEntry(void)
{
	Entry	   *entry = HeldEntry;

	HeldEntry = NULL;
	if (entry != NULL && --entry->item.pins == 0 && !entry->dependencies.valid)
		DropEntry(entry);
}

/* The caches share one list, so an entry is known by its callback. */
Entry *
EntryOfItem(CacheItem *item)
{
	return item->evict == EvictEntry ? (Entry *) item : NULL;
}

static Entry *
LeastRecentlyUsed(void)
{
	dlist_iter	iter;

	dlist_reverse_foreach(iter, &AbreastCacheItems)
	{
		Entry	   *entry = EntryOfItem(dlist_container(CacheItem, link, iter.cur));

		if (entry != NULL && !entry->dropped)
			return entry;
	}
	return NULL;
}

/*
 * Evict down to so many.  The held one can be among them, and is freed later.
 */
void
LimitEntries(int limit)
{
	Assert(limit >= 0);

	while (num_entries > limit)
		EvictEntry(&LeastRecentlyUsed()->item);
}

/* Split each chain by one more bit of the hash. */
static void
DoubleBuckets(void)
{
	uint32		before = bucket_mask + 1;

	bucket_mask = 2 * before - 1;
	for (uint32 i = 0; i < before; i++)
	{
		dlist_mutable_iter iter;

		dlist_foreach_modify(iter, &buckets[i])
		{
			Entry	   *entry = dlist_container(Entry, link, iter.cur);

			if (BucketOf(entry->hash) == &buckets[i])
				continue;
			dlist_delete(&entry->link);
			dlist_push_tail(BucketOf(entry->hash), &entry->link);
		}
	}
}

/*
 * Add a complete entry, if that displaces none in use (PLANCACHE-11).
 *
 * No change to the catalogs may have arrived since its analysis began.  If it
 * is refused, the caller frees it.
 */
Reason
AdmitEntry(Entry *entry, uint64 interval)
{
	dlist_head *bucket = BucketOf(entry->hash);
	Size		bytes = MemoryContextMemAllocated(entry->shape.context, true);
	Entry	   *victim = NULL;
	int			variants = 0;
	dlist_iter	iter;

	Assert(entry->item.pins == 0 && !entry->dependencies.valid);

	/* first, since it can evict the victim that we would choose */
	if (!AbreastCacheMakeRoom(bytes, interval))
		return Because(REASON_CACHE_LIMIT, AbreastCacheLimitMet);

	dlist_foreach(iter, bucket)
	{
		Entry	   *other = dlist_container(Entry, link, iter.cur);

		if (other->hash == entry->hash &&
			(variants++ == 0 || other->item.last_used < victim->item.last_used))
			victim = other;
	}
	if (variants < MAX_VARIANTS)
		victim = num_entries >= abreast_plan_cache_entries ?
			LeastRecentlyUsed() : NULL;
	if (victim != NULL && !AbreastCacheMayDisplace(&victim->item, interval))
		return Because(REASON_CACHE_LIMIT, variants < MAX_VARIANTS ?
					   "abreast.plan_cache_entries" : "variants of a text");
	if (victim != NULL)
		EvictEntry(&victim->item);

	/* nothing can fail from here on, so it is in all the lists or in none */
	MemoryContextSetParent(entry->shape.context, CacheMemoryContext);
	entry->item.evict = EvictEntry;
	entry->shape.bytes = bytes;
	AbreastCacheItemAdd(&entry->item, bytes);
	WatchDependencies(&entry->dependencies, &entry->item);
	RegisterShape(&entry->shape);
	dlist_push_head(bucket, &entry->link);
	if (++num_entries > bucket_mask && bucket_mask < MAX_BUCKETS - 1)
		DoubleBuckets();
	AbreastCount(&PlanCacheCounters, PLANS_ADMISSIONS);
	AssertEntryIsSound(entry);
	return REASON_NONE;
}

/*
 * The cheap tests come first.  The hash only spares work, and proves nothing.
 */
static inline bool
EntryMatches(Entry *entry, Request *request, const char *text)
{
	return entry->hash == request->hash && entry->dependencies.valid &&
		entry->ndeclared == request->ndeclared &&
		SameEnvironment(&entry->environment, &request->environment) &&
		(request->ndeclared <= 0 ||
		 memcmp(entry->declared_types, request->declared_types,
				request->ndeclared * sizeof(Oid)) == 0) &&
		MatchText(EntryTemplate(entry), text, request->length, &request->match);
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
	request->reason = REASON_UNSUPPORTED;
	request->proving = false;

	/* in an aborted transaction, the error is stock's to raise */
	if (!HashText(text, &request->length, &request->text_hash) ||
		IsAbortedTransactionBlockState())
	{
		request->length = 0;
		return;
	}
	if ((request->reason = GetAnalysisEnvironment(&request->environment)) !=
		REASON_NONE)
		return;

	/* so one text under many users or settings does not run out of variants */
	request->hash =
		(uint32) murmurhash64((request->text_hash +
							   ((uint64) request->environment.user << 32)) ^
							  (request->environment.settings +
							   request->ndeclared));

	dlist_foreach(iter, BucketOf(request->hash))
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
	request->reason = NoteSighting(request->hash, request->text_hash,
								   &request->interval);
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
		to->location = MoveLocation(&entry->shape, match, from->location);
		if (from->length > 0)
			to->length =
				MoveLocation(&entry->shape, match,
							 from->location + from->length) - to->location;
	}
	post_parse_analyze_hook(&pstate, &query, &jumble);
}

/*
 * Do what analysis of the held entry's text would: take its locks, read its
 * literals, and report it.  Returns the values of the literals, after room for
 * the client's parameters.  Otherwise this returns NULL, and either releases
 * the entry and sets request->reason, or sets request->proving.
 */
ParamListInfo
UseEntry(Request *request)
{
	Entry	   *entry = HeldEntry;
	ParamListInfo values = makeParamList(entry->shape.nvalues);

	Assert(request->reason == REASON_NONE && !request->proving);
	AssertEntryIsSound(entry);

	/*
	 * Locks come first, since only then is the entry known to hold
	 * (PLANCACHE-3).  If it is not used they go back, and stock takes its own
	 * in its own order.
	 */
	if (!TakeLocks(entry->locks, &entry->dependencies))
		request->reason = entry->dependencies.valid ?
			REASON_LOCK : REASON_CHANGED;
	else if ((request->reason =
			  ReadLiterals(EntryTemplate(entry), &request->match,
						   &values->params[entry->shape.nparams])) != REASON_NONE)
		DropLocks(entry->locks, list_length(entry->locks));

	/* a hole is not yet proven, so stock analyses the text, and we compare */
	if (request->reason == REASON_LEARNING)
	{
		request->reason = REASON_NONE;
		request->proving = true;
		request->messages = MessageCount;
		return NULL;
	}
	if (request->reason != REASON_NONE)
	{
		/*
		 * a fixed literal may be what has changed, and nothing else would end
		 * the entry
		 */
		if (request->reason == REASON_CHANGED)
			ForgetDependencies(&entry->dependencies);
		ReleaseEntry();
		return NULL;
	}

	if (entry->jumble != NULL && post_parse_analyze_hook != NULL)
		AnnounceAnalysis(entry, &request->match);
	pgstat_report_query_id(entry->shape.query->queryId, false);

	CacheItemUsed(&entry->item);

	/* this hit has not been counted yet */
	if (unlikely(!entry->repaid) &&
		entry->shape.calls[LEVEL_ANALYSIS] + entry->shape.earlier_calls >=
		HITS_TO_REPAY - 1)
	{
		entry->repaid = true;
		NoteRepaid(entry->hash);
		TeachEntry(&entry->shape, entry->hash);
	}
	return values;
}

/*
 * Stock has analysed a text that fits the held entry.  If the entry would have
 * given the same query, trust it for the holes that differed (PLANCACHE-5).
 */
void
ProveEntry(Request *request, List *queries)
{
	Entry	   *entry = HeldEntry;
	ParamListInfo values = makeParamList(entry->shape.nvalues);
	ParamExternData *literals = &values->params[entry->shape.nparams];
	Query	   *stock = list_length(queries) == 1 ?
		linitial_node(Query, queries) : NULL;

	Assert(request->proving);
	request->proving = false;

	if (!entry->dependencies.valid)
		request->reason = REASON_CHANGED;
	else if (stock != NULL && MessageCount == request->messages &&
			 stock->queryId == entry->shape.query->queryId &&
			 ReadLiterals(EntryTemplate(entry), &request->match,
						  literals) == REASON_LEARNING &&
			 equal(stock,
				   InstantiateQuery(&entry->shape, values, &request->match)))
	{
		ProveHoles(EntryTemplate(entry), literals);
		AssertEntryIsSound(entry);
		CacheItemUsed(&entry->item);
		request->reason = REASON_LEARNING;
	}
	else
	{
		ForgetDependencies(&entry->dependencies);

		/* some hole does more than hold a value, and we cannot tell which */
		request->reason = REASON_LITERAL;
		NoteAttempt(request->hash, request->reason);
	}
	ReleaseEntry();
}

/*
 * A statement of the right kind, for the command's tag and for log_statement.
 *
 * Those read only its node's tag.  It is static, and holds until the next
 * call.
 */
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

/*
 * Copy an entry's text, with a question mark for each literal that is a hole,
 * and with empty comments.  The copy is no longer, and is terminated.  The rest
 * is the same in every text that the entry has served.
 */
void
CopyTextWithoutHoles(Entry *entry, char *copy)
{
	const Template *template = EntryTemplate(entry);
	int			done = 0;

	for (int i = 0; i < template->nholes; i++)
	{
		const Hole *hole = &template->holes[i];
		const char *mark = hole->kind == HOLE_COMMENT ? "/**/" : "?";

		Assert(strlen(mark) <= hole->length);
		memcpy(copy, &template->text[done], hole->start - done);
		copy += hole->start - done;
		while (*mark != '\0')
			*copy++ = *mark++;
		done = hole->start + hole->length;
	}
	memcpy(copy, &template->text[done], template->length - done + 1);
}
