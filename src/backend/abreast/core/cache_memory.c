/*-------------------------------------------------------------------------
 *
 * cache_memory.c
 *	  One limit in bytes for a session's plan cache and kept executors.
 *
 * The caches register what they hold as items.  This file decides whether there
 * is room for another, and evicts items that are stale, that have gone unused
 * for minutes, or whose memory a statement or another session needs.  The limit
 * is the lower of the session's own ceiling and what cache_budget.c grants it.
 *
 * Statements do none of that work.  It is done just before the session waits
 * for its client, and only if an owner has reported something stale or a timer
 * has run out.  The timer is set there too, so at most one signal reaches a
 * statement.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/core/cache_memory.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "abreast/cache_budget.h"
#include "abreast/cache_memory.h"
#include "abreast/cache_totals.h"
#include "abreast/core.h"
#include "abreast/slot_pool.h"
#include "access/xact.h"
#include "miscadmin.h"
#include "storage/shmem.h"
#include "utils/guc.h"
#include "utils/inval.h"
#include "utils/memutils.h"
#include "utils/timeout.h"
#include "utils/timestamp.h"

#define DEFAULT_IDLE_MS		(5 * 60 * 1000)

/*
 * The most that a session holds with no limit set, however large the budget.
 * A review visits every kept executor, and a change to any function or role
 * frees everything, so those must stay short.
 */
#define DEFAULT_CEILING		((Size) 256 * 1024 * 1024)

/* No item may take more than one such part of the usual size. */
#define LARGEST_ITEM_PARTS	8

/* After a shortage of memory the caches keep to one such part of it. */
#define SHORTAGE_PARTS		8

/*
 * A newcomer displaces an item only if it is wanted this many times as often.
 * Otherwise a session that goes round more statements than fit would keep each
 * one until just before it needs it.
 */
#define DISPLACEMENT_MARGIN 16

/*
 * The time between reviews doubles from one to the other while nothing is
 * used.
 */
#define SHORTEST_REVIEW_MS	1000
#define LONGEST_REVIEW_MS	16000

typedef enum CacheMemoryCounter
{
	CACHE_DISPLACED,
	CACHE_STALE,
	CACHE_IDLE,
	CACHE_SHORTAGES,
	CACHE_EXAMINED,
	CACHE_GRANTS,
	CACHE_REFUSALS,
	CACHE_RECALLED,
} CacheMemoryCounter;

static AbreastCounterGroup CacheMemoryCounters = {
	.counter_names = {
		[CACHE_DISPLACED] = "displaced",
		[CACHE_STALE] = "stale",
		[CACHE_IDLE] = "idle",
		[CACHE_SHORTAGES] = "shortages",
		[CACHE_EXAMINED] = "examined",
		[CACHE_GRANTS] = "grants",
		[CACHE_REFUSALS] = "refusals",
		[CACHE_RECALLED] = "recalled",
	}
};

uint64		AbreastCacheClock = 0;
dlist_head	AbreastCacheItems = DLIST_STATIC_INIT(AbreastCacheItems);
bool		abreast_force_caches = false;
const char *AbreastCacheLimitMet;

#ifdef USE_INJECTION_POINTS
bool		(*abreast_allocation_fault_hook) (bool from_malloc) = NULL;
#endif

static int	cache_size_kb = -1;
static int	idle_time_ms = DEFAULT_IDLE_MS;

static Size bytes_used;
static bool sweep_wanted;

/* Only these are looked at for staleness, however many items there are. */
static dlist_head stale_items = DLIST_STATIC_INIT(stale_items);
static dlist_head polled_items = DLIST_STATIC_INIT(polled_items);

/* When the caches last gave way, or 0 if that is long past. */
static TimestampTz last_shortage;

/* How many callers of AbreastCacheHoldStill() have not finished. */
static int	holds;

/* Where EvictEach() goes next.  An eviction can remove any item, even that. */
static dlist_node *next_to_visit;

static TimeoutId review_timer = MAX_TIMEOUTS;	/* until it is registered */
static int	review_delay_ms = SHORTEST_REVIEW_MS;
static uint64 clock_at_review;
static TimestampTz time_of_review;

/* The limit that has been set, or else what is allowed for a connection. */
static inline Size
UsualSize(void)
{
	return cache_size_kb >= 0 ?
		(Size) cache_size_kb * 1024 : CONNECTION_CACHE_BYTES;
}

/* The most that the session may hold, whatever the budget would grant. */
static Size
Ceiling(void)
{
	if (last_shortage != 0 &&
		TimestampDifferenceExceeds(last_shortage,
								   GetCurrentStatementStartTimestamp(),
								   idle_time_ms))
		last_shortage = 0;
	if (last_shortage != 0)
		return UsualSize() / SHORTAGE_PARTS;

	/* a process with no client has no timer, and would not give back a loan */
	return cache_size_kb < 0 && MyProcPort != NULL ?
		DEFAULT_CEILING : UsualSize();
}

/*
 * The bytes that need no grant.  Whoever has raised a session's limit has
 * allowed for that memory, and the default budget has not.
 */
static inline Size
OwnBytes(void)
{
	return !AbreastCacheBudgetIsSet && UsualSize() > CONNECTION_CACHE_BYTES ?
		UsualSize() - CONNECTION_CACHE_BYTES : 0;
}

/* How much of its grant the session is using. */
static inline Size
GrantUsed(void)
{
	return bytes_used - Min(bytes_used, OwnBytes());
}

/* The session's limit, after asking the budget for room to hold so much. */
static Size
LimitFor(Size bytes)
{
	Size		ceiling = Ceiling();
	Size		wanted = Min(bytes, ceiling);

	if (wanted > OwnBytes() + AbreastCacheGrant)
		AbreastCount(&CacheMemoryCounters,
					 AbreastCacheRaiseGrant(wanted - OwnBytes()) ?
					 CACHE_GRANTS : CACHE_REFUSALS);
	return Min(ceiling, OwnBytes() + AbreastCacheGrant);
}

/*
 * Starting from the least recently used, evict each unpinned item, until at
 * most "goal" bytes are in use or an item fails the test, if there is one.
 */
static void
EvictEach(bool (*test) (CacheItem *), Size goal, CacheMemoryCounter counter)
{
	next_to_visit = AbreastCacheItems.head.prev;
	while (next_to_visit != &AbreastCacheItems.head && bytes_used > goal)
	{
		CacheItem  *item = dlist_container(CacheItem, link, next_to_visit);

		next_to_visit = next_to_visit->prev;
		if (test != NULL && !test(item))
			break;
		if (item->pins == 0)
		{
			AbreastCount(&CacheMemoryCounters, counter);
			item->evict(item);
		}
	}
	next_to_visit = NULL;
}

/* Give back as much of the grant as other sessions need (CORE-15). */
static void
Repay(void)
{
	uint64		kept = AbreastCacheGrant - AbreastCacheGrantOwed();

	/* a budget may just have been set, which leaves no bytes of our own */
	if (GrantUsed() > AbreastCacheGrant)
		sweep_wanted = true;
	if (kept == AbreastCacheGrant)
		return;
	EvictEach(NULL, OwnBytes() + kept, CACHE_RECALLED);

	/* what is pinned stays covered (CORE-14) */
	AbreastCacheLowerGrant(Max(kept, GrantUsed()));
}

/* If an item is not idle, nor is any that was used after it. */
static bool
IsIdle(CacheItem *item)
{
	return TimestampDifferenceExceeds(item->idle_since, time_of_review,
									  idle_time_ms);
}

/* Evict what is stale, and what was pinned when it went over the limit. */
static void
Sweep(void)
{
	dlist_head	pinned;

	/* an eviction can add or remove other items, so always take the first */
	dlist_init(&pinned);
	while (!dlist_is_empty(&stale_items))
	{
		CacheItem  *item = dlist_head_element(CacheItem, suspect_link,
											  &stale_items);

		AbreastCacheNoteExamined(1);
		if (item->pins > 0)
			dlist_move_head(&pinned, &item->suspect_link);
		else
		{
			AbreastCount(&CacheMemoryCounters, CACHE_STALE);
			item->evict(item);
		}
	}
	while (!dlist_is_empty(&pinned))
		dlist_move_head(&stale_items, dlist_head_node(&pinned));

	EvictEach(NULL, LimitFor(bytes_used), CACHE_DISPLACED);
	sweep_wanted = !dlist_is_empty(&stale_items);
}

/* Ask the items whose owners do not hear when they become stale. */
static void
PollItems(void)
{
	dlist_mutable_iter iter;

	dlist_foreach_modify(iter, &polled_items)
	{
		CacheItem  *item = dlist_container(CacheItem, suspect_link, iter.cur);

		if (item->pins == 0 && item->is_stale(item))
			AbreastCacheNoteStale(item);
	}
}

/* AbreastCacheMakeRoom() refuses anything larger than this. */
Size
AbreastCacheLargestItem(void)
{
	return UsualSize() / LARGEST_ITEM_PARTS;
}

/*
 * Should the item make way for a newcomer that was last wanted "interval" ticks
 * ago?  An owner that also limits the number of its items asks this itself.
 */
bool
AbreastCacheMayDisplace(const CacheItem *item, uint64 interval)
{
	return abreast_force_caches ||
		(AbreastCacheClock - item->last_used) / DISPLACEMENT_MARGIN >= interval;
}

/* Is there room for so many more bytes?  This evicts nothing. */
bool
AbreastCacheHasRoom(Size bytes)
{
	return bytes_used + bytes <= LimitFor(bytes_used + bytes);
}

/*
 * Make room for so many more bytes, for a newcomer that was last wanted
 * "interval" ticks ago.  A refusal evicts nothing but what is stale or is owed
 * to other sessions, and sets AbreastCacheLimitMet.
 */
bool
AbreastCacheMakeRoom(Size bytes, uint64 interval)
{
	Size		limit;
	Size		remaining;
	dlist_iter	iter;

	if (bytes > AbreastCacheLargestItem() || cache_size_kb == 0)
	{
		AbreastCacheLimitMet = cache_size_kb == 0 ?
			"abreast.statement_cache_size" : "size of one item";
		return false;
	}
	if (sweep_wanted)
		Sweep();

	/* a session in one long statement has no other occasion for this */
	if (bytes_used + bytes > OwnBytes() + AbreastCacheGrant)
		Repay();

	limit = LimitFor(bytes_used + bytes);
	remaining = bytes_used;
	dlist_reverse_foreach(iter, &AbreastCacheItems)
	{
		CacheItem  *item = dlist_container(CacheItem, link, iter.cur);

		if (remaining + bytes <= limit ||
			!AbreastCacheMayDisplace(item, interval))
			break;
		if (item->pins == 0)
			remaining -= item->bytes;
	}
	if (remaining + bytes > limit)
	{
		AbreastCacheLimitMet = limit < Ceiling() ?
			"abreast.statement_cache_budget" : "abreast.statement_cache_size";
		return false;
	}

	EvictEach(NULL, limit - bytes, CACHE_DISPLACED);
	return true;
}

/*
 * This and AbreastCacheItemResize() evict nothing: call AbreastCacheMakeRoom()
 * or AbreastCacheHasRoom() first.
 */
void
AbreastCacheItemAdd(CacheItem *item, Size bytes)
{
	item->bytes = 0;
	item->last_used = ++AbreastCacheClock;
	dlist_push_head(&AbreastCacheItems, &item->link);
	dlist_node_init(&item->suspect_link);
	if (item->is_stale != NULL)
		dlist_push_head(&polled_items, &item->suspect_link);
	AbreastCacheItemResize(item, bytes);
}

void
AbreastCacheItemResize(CacheItem *item, Size bytes)
{
	Assert(bytes > 0);

	bytes_used = bytes_used - item->bytes + bytes;
	item->bytes = bytes;
	AbreastCacheTotalsReport(bytes_used);
	if (bytes_used > Min(Ceiling(), OwnBytes() + AbreastCacheGrant))
		sweep_wanted = true;
}

void
AbreastCacheItemRemove(CacheItem *item)
{
	Assert(bytes_used >= item->bytes);

	if (next_to_visit == &item->link)
		next_to_visit = item->link.prev;
	dlist_delete_thoroughly(&item->link);
	if (!dlist_node_is_detached(&item->suspect_link))
		dlist_delete_thoroughly(&item->suspect_link);
	bytes_used -= item->bytes;
	AbreastCacheTotalsReport(bytes_used);
}

/*
 * An item is of no further use.  This frees nothing yet, so an invalidation
 * callback can call it.
 */
void
AbreastCacheNoteStale(CacheItem *item)
{
	Assert(!dlist_node_is_detached(&item->link));

	if (!dlist_node_is_detached(&item->suspect_link))
		dlist_delete(&item->suspect_link);
	dlist_push_tail(&stale_items, &item->suspect_link);
	sweep_wanted = true;
}

/* So many items, or keys of theirs, were looked at because of a change. */
void
AbreastCacheNoteExamined(int count)
{
	AbreastCountMany(&CacheMemoryCounters, CACHE_EXAMINED, count);
}

Size
AbreastCacheMemoryUsed(void)
{
	return bytes_used;
}

/* The signal's handler sets the latch, which is all that we need of it. */
static void
ReviewTimerExpired(void)
{
}

/* Evict what has become stale or idle, and decide when to look again. */
static void
Review(TimestampTz now)
{
	dlist_iter	iter;

	/*
	 * An idle session would not otherwise hear that a table has been dropped.
	 * Like a subscription's worker we start no transaction for this, so the
	 * statistics count none.  An open transaction is left undisturbed.
	 */
	if (!IsTransactionOrTransactionBlock())
		AcceptInvalidationMessages();
	PollItems();
	Sweep();

	time_of_review = now;
	dlist_foreach(iter, &AbreastCacheItems)
	{
		CacheItem  *item = dlist_container(CacheItem, link, iter.cur);

		if (item->last_used <= clock_at_review)
			break;
		item->idle_since = time_of_review;
	}
	EvictEach(IsIdle, 0, CACHE_IDLE);
	AbreastCacheTrimGrant(GrantUsed());

	if (AbreastCacheClock != clock_at_review)
		review_delay_ms = SHORTEST_REVIEW_MS;
	else
		review_delay_ms = Min(2 * review_delay_ms, LONGEST_REVIEW_MS);
	clock_at_review = AbreastCacheClock;
}

/* The timer has run out, or an error has cancelled it, or it was never set. */
static pg_noinline void
RestartTimer(void)
{
	TimestampTz now = GetCurrentTimestamp();
	TimestampTz next;

	if (now < time_of_review ||
		TimestampDifferenceExceeds(time_of_review, now,
								   Min(review_delay_ms, idle_time_ms)))
		Review(now);
	Repay();
	if (sweep_wanted)
		Sweep();

	/* a session that has borrowed looks at the budget often, however idle */
	next = TimestampTzPlusMilliseconds(time_of_review,
									   Min(review_delay_ms, idle_time_ms));
	if (AbreastCacheHasBorrowed())
		next = Min(next, TimestampTzPlusMilliseconds(now, SHORTEST_REVIEW_MS));

	if (review_timer == MAX_TIMEOUTS)
		review_timer = RegisterTimeout(USER_TIMEOUT, ReviewTimerExpired);
	if (bytes_used > 0 || AbreastCacheHasClaim)
		enable_timeout_at(review_timer, next);
}

/* The session is about to wait for its client, or to go on waiting. */
void
AbreastCacheBeforeClientWait(void)
{
	AbreastSlotsBeforeClientWait();
	if (bytes_used == 0 && !AbreastCacheHasClaim)
		return;
	if (unlikely(sweep_wanted))
		Sweep();
	if (unlikely(review_timer == MAX_TIMEOUTS ||
				 !get_timeout_active(review_timer)))
		RestartTimer();
}

/*
 * A memory context could not get memory from malloc().  Evict all that we can,
 * and return whether it is worth trying again.
 */
bool
AbreastCacheGiveWay(void)
{
	Size		before = bytes_used;

	/* a message may be part of a report that is walking the tree of contexts */
	if (bytes_used == 0 || holds > 0 || CritSectionCount > 0 ||
		CurrentMemoryContext == ErrorContext)
		return false;
	Assert(next_to_visit == NULL);

	AbreastCount(&CacheMemoryCounters, CACHE_SHORTAGES);
	last_shortage = GetCurrentTimestamp();
	EvictEach(NULL, 0, CACHE_DISPLACED);
	return bytes_used < before;
}

static void
EndHold(void *arg)
{
	holds--;
}

/*
 * Do not give way until the current memory context is reset.  This is for code
 * that allocates while it has pointers to contexts that are not its own.
 */
void
AbreastCacheHoldStill(void)
{
	MemoryContextCallback *callback = palloc0_object(MemoryContextCallback);

	callback->func = EndHold;
	MemoryContextRegisterResetCallback(CurrentMemoryContext, callback);
	holds++;
}

/* Why the mechanisms that keep items here can keep none, or NULL. */
const char *
AbreastCacheObstacle(void)
{
	return cache_size_kb == 0 ? _("the statement cache is off") : NULL;
}

static void
AssignCacheSize(int new_kb, void *extra)
{
	/* guc.c would store it only afterwards */
	cache_size_kb = new_kb;
	EvictEach(NULL, LimitFor(bytes_used), CACHE_DISPLACED);
	sweep_wanted = true;
}

static Size
CacheMemoryShmemSize(void)
{
	return add_size(AbreastCacheBudgetShmemSize(),
					AbreastCacheTotalsShmemSize());
}

static void
CacheMemoryShmemInit(void)
{
	AbreastCacheBudgetShmemInit();
	AbreastCacheTotalsShmemInit();
}

static void
CacheMemoryDefineSettings(void)
{
	DefineCustomIntVariable("abreast.statement_cache_size",
							"Sets the maximum memory for a session's plan cache and kept executors.",
							"-1 means what the server's budget allows, up to 256MB.",
							&cache_size_kb,
							-1, -1, MAX_KILOBYTES,
							PGC_USERSET, GUC_UNIT_KB,
							NULL, AssignCacheSize, NULL);
	DefineCustomIntVariable("abreast.statement_cache_budget",
							"Sets the maximum memory for the plan caches and kept executors of all sessions.",
							"-1 means 8MB times max_connections.",
							&abreast_cache_budget_kb,
							-1, -1, MAX_KILOBYTES,
							PGC_SIGHUP, GUC_UNIT_KB,
							NULL, AbreastCacheAssignBudget, NULL);
	DefineCustomIntVariable("abreast.statement_cache_idle_time",
							"Sets how long a session keeps a plan or an executor that it does not use.",
							NULL,
							&idle_time_ms,
							DEFAULT_IDLE_MS, 10, INT_MAX,
							PGC_USERSET, GUC_UNIT_MS,
							NULL, NULL, NULL);
	DefineCustomBoolVariable("abreast.force_caches",
							 "Makes the plan cache and kept executors serve a statement's first execution.",
							 "This is for testing them.",
							 &abreast_force_caches,
							 false,
							 PGC_SUSET, GUC_NOT_IN_SAMPLE,
							 NULL, NULL, NULL);
}

const AbreastDescriptor abreast_statement_cache_size_descriptor = {
	.define_settings = CacheMemoryDefineSettings,
	.shmem_size = CacheMemoryShmemSize,
	.shmem_init = CacheMemoryShmemInit,
	.counters = {&CacheMemoryCounters},
};
