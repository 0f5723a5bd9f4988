/*-------------------------------------------------------------------------
 *
 * cache.c
 *	  Keeps the translation of a plan for as long as both are good.
 *
 * A Lookup is in a child of its plan's memory context, and is found through the
 * note that executor_reuse/ has for each plan that is used again.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/direct_lookups/cache.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "abreast/executor_reuse.h"
#include "abreast/self_check.h"
#include "lookup.h"
#include "utils/memutils.h"

/* What a lookup of a few columns takes, which we assume until we have one. */
#define GUESSED_BYTES 4096

AbreastCounterGroup LookupCounters = {
	.counter_names = {
		[LOOKUP_HITS] = "hits",
		[LOOKUP_AT_ONCE] = "at_once",
		[LOOKUP_BUILDS] = "builds",
		[LOOKUP_DECLINED_PLAN] = "declined_plan",
		[LOOKUP_DECLINED_MESSAGES] = "declined_messages",
		[LOOKUP_DECLINED_EXTENSION] = "declined_extension",
		[LOOKUP_DECLINED_CACHE_LIMIT] = "declined_cache_limit",
	}
};

/* Would a new translation be the same (DIRECT_LOOKUPS-2)? */
static inline bool
IsCurrent(Lookup *lookup)
{
	return lookup->versions.functions == abreast_catalog_versions.functions &&
		lookup->versions.types == abreast_catalog_versions.types &&
		lookup->plan->is_valid;
}

static inline Lookup *
LookupOfItem(CacheItem *item)
{
	return dlist_container(Lookup, item.link, &item->link);
}

static bool
IsStale(CacheItem *item)
{
	return !IsCurrent(LookupOfItem(item));
}

static void
Evict(CacheItem *item)
{
	Assert(item->pins == 0);
	MemoryContextDelete(LookupOfItem(item)->context);
}

/* Every lookup that was kept ends here, and before its plan's note does. */
static void
LookupFreed(void *arg)
{
	Lookup	   *lookup = arg;

	Assert(lookup->item.pins == 0);
	lookup->note->lookup = NULL;
	lookup->note->last_wanted = lookup->item.last_used;
	AbreastCacheItemRemove(&lookup->item);
}

/*
 * Translate a plan, or return NULL.  The result is in a new child of the
 * current memory context, so an error frees it.
 */
static Lookup *
Translate(PlannedStmt *stmt)
{
	MemoryContext context = AllocSetContextCreate(CurrentMemoryContext,
												  "Direct lookup",
												  ALLOCSET_SMALL_SIZES);
	MemoryContext oldcontext = MemoryContextSwitchTo(context);
	Lookup	   *lookup = palloc0_object(Lookup);
	bool		is_lookup;

	lookup->context = context;
	lookup->versions = abreast_catalog_versions;
	is_lookup = TranslatePlan(stmt, lookup);
	MemoryContextSwitchTo(oldcontext);
	if (is_lookup)
		return lookup;
	MemoryContextDelete(context);
	return NULL;
}

static Lookup *
Decline(LookupCounter reason)
{
	AbreastCount(&LookupCounters, reason);
	return NULL;
}

static pg_noinline Lookup *
BuildLookup(CachedPlan *plan, PlanNote *note)
{
	PlannedStmt *stmt = linitial_node(PlannedStmt, plan->stmt_list);
	uint64		interval = ++AbreastCacheClock - note->last_wanted;
	Lookup	   *lookup;

	note->last_wanted = AbreastCacheClock;
	if (note->lookup != NULL)
		Evict(&note->lookup->item);
	if (!plan->is_valid)
		return Decline(LOOKUP_DECLINED_PLAN);
	if (!AbreastCacheMakeRoom(Max(note->bytes, GUESSED_BYTES), interval))
		return Decline(LOOKUP_DECLINED_CACHE_LIMIT);
	if ((lookup = Translate(stmt)) == NULL)
	{
		note->is_no_lookup = true;
		return Decline(LOOKUP_DECLINED_PLAN);
	}

	note->bytes = lookup->context->mem_allocated;
	if (!AbreastCacheMakeRoom(note->bytes, interval))
	{
		MemoryContextDelete(lookup->context);
		return Decline(LOOKUP_DECLINED_CACHE_LIMIT);
	}

	/* Nothing can fail from here on. */
	lookup->plan = plan;
	lookup->note = note;
	lookup->item.evict = Evict;
	lookup->item.is_stale = IsStale;
	AbreastCacheItemAdd(&lookup->item, note->bytes);
	lookup->freed.func = LookupFreed;
	lookup->freed.arg = lookup;
	MemoryContextRegisterResetCallback(lookup->context, &lookup->freed);
	MemoryContextSetParent(lookup->context, plan->context);
	note->lookup = lookup;
	AbreastCount(&LookupCounters, LOOKUP_BUILDS);

	/* reading the catalogs can have brought news of them */
	return IsCurrent(lookup) ? lookup : Decline(LOOKUP_DECLINED_PLAN);
}

#ifdef USE_ASSERT_CHECKING
/* Check that no change to what a translation reads has gone unnoticed. */
static void
AssertAsIfNew(Lookup *lookup)
{
	Lookup	   *fresh;

	if (AbreastInvalidationsArePending())
		return;
	lookup->item.pins++;
	PG_TRY();
	{
		fresh = Translate(linitial_node(PlannedStmt, lookup->plan->stmt_list));
	}
	PG_FINALLY();
	{
		lookup->item.pins--;
	}
	PG_END_TRY();

	if (IsCurrent(lookup))
	{
		Assert(fresh != NULL && equalTupleDescs(fresh->result, lookup->result));
		for (int i = 0; i < lookup->nkeys; i++)
			Assert(fresh->keys[i].sk_strategy == lookup->keys[i].sk_strategy &&
				   fresh->keys[i].sk_subtype == lookup->keys[i].sk_subtype);
		for (int i = 0; i < lookup->result->natts * NUM_FORMATS; i++)
			Assert(fresh->columns[i / NUM_FORMATS].output[i % NUM_FORMATS].fn_oid ==
				   lookup->columns[i / NUM_FORMATS].output[i % NUM_FORMATS].fn_oid);
	}
	if (fresh != NULL)
		MemoryContextDelete(fresh->context);
}
#else
#define AssertAsIfNew(lookup) ((void) 0)
#endif

/*
 * The translation of a plan that has the shape of a lookup, or NULL.  The
 * caller must pin it before it allocates.
 */
Lookup *
GetLookup(CachedPlan *plan, PlanNote *note)
{
	Lookup	   *lookup = note->lookup;

	if (unlikely(lookup == NULL || !IsCurrent(lookup)))
		return BuildLookup(plan, note);
	AssertAsIfNew(lookup);
	CacheItemUsed(&lookup->item);
	return lookup;
}
