/*-------------------------------------------------------------------------
 *
 * class.c
 *	  Holds the remembered plans, and finds those of a statement.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/plancache/class.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "internal.h"
#include "utils/memutils.h"

#define NUM_BUCKETS 2048

/* By shape and leaf, with the most recently used first. */
static dlist_head buckets[NUM_BUCKETS];

/* The class that is being tested, or whose plan is on its way to a portal. */
static PlanClass *held;

static int	num_classes;

/* A context for trees that are made once: it does not round chunks up. */
MemoryContext
MakeCompactContext(const char *name)
{
	return GenerationContextCreate(CurrentMemoryContext, name, 0, 2048, 4096);
}

/* Wrap statements that are in a context as a plan that owns it. */
CachedPlan *
MakeCachedPlan(MemoryContext context, List *stmts)
{
	CachedPlan *plan = MemoryContextAllocZero(context, sizeof(CachedPlan));

	plan->magic = CACHEDPLAN_MAGIC;
	plan->stmt_list = stmts;
	plan->is_valid = true;
	plan->context = context;
	return plan;
}

uint32
PeersHash(const Shape *shape, Oid leaf)
{
	return (uint32) murmurhash64((uintptr_t) shape + ((uint64) leaf << 32));
}

/* The list that has a shape's classes for one partition, or for none, among others. */
dlist_head *
PeersOf(const Shape *shape, Oid leaf)
{
	dlist_head *bucket = &buckets[PeersHash(shape, leaf) % NUM_BUCKETS];

	if (unlikely(bucket->head.next == NULL))
		dlist_init(bucket);
	return bucket;
}

/* The plan, and the memory, last until no portal is running it. */
void
DropClass(PlanClass *class)
{
	if (class == held)
		ReleaseClass();
	dlist_delete(&class->link);
	dlist_delete(&class->peers);
	TripwireSubjectsFreed++;
	ForgetDependencies(&class->dependencies);
	CacheItemRemove(&class->item);
	num_classes--;
	class->plan->is_valid = false;
	ReleaseCachedPlan(class->plan, NULL);
}

static void
EvictClass(CacheItem *item)
{
	if (((PlanClass *) item)->dependencies.valid)
		AbreastCount(&PlanCacheCounters, PLANS_EVICTIONS);
	DropClass((PlanClass *) item);
}

/* Do two classes ask the same of their inputs, and make the same estimates of them? */
static bool
AreAkin(const PlanClass *a, const PlanClass *b)
{
	if (!SameEnvironment(&a->environment, &b->environment) || a->level != b->level ||
		list_length(a->estimates) != list_length(b->estimates) || !OperandsAreEqual(a->operands, b->operands))
		return false;
	for (int i = 0; i < a->shape->ninputs; i++)
	{
		if (a->rules[i].twin != b->rules[i].twin || !equal(a->rules[i].pinned, b->rules[i].pinned))
			return false;
	}
	foreach_ptr(Estimate, estimate, a->estimates)
	{
		if (!SameEstimate(estimate, list_nth(b->estimates, foreach_current_index(estimate))))
			return false;
	}
	return true;
}

/* Add a complete class to its shape, if that displaces none in use (PLANCACHE-11). */
Reason
AdmitClass(PlanClass *class, uint64 interval)
{
	Size		bytes = MemoryContextMemAllocated(class->plan->context, true);
	dlist_head *bucket = PeersOf(class->shape, class->leaf);
	PlanClass  *victim = NULL;
	int			rivals = 0;
	dlist_iter	iter;

	Assert(class->family == 0 && class->item.pins == 0);

	class->shape->class_bytes = bytes;
	if (num_classes >= MAX_CLASSES * abreast_plan_cache_entries || !CacheMakeRoom(bytes, interval))
		return REASON_LIMIT;

	dlist_foreach(iter, bucket)
	{
		PlanClass  *other = dlist_container(PlanClass, peers, iter.cur);

		if (other->shape != class->shape || other->leaf != class->leaf)
			continue;
		if (class->family == 0 && other->dependencies.valid && AreAkin(class, other))
			class->family = other->family;
		rivals++;
		if (victim == NULL || victim->has_served || !other->has_served)
			victim = other;
	}
	if (rivals >= MAX_CLASSES)
	{
		if (victim->has_served && !CacheMayDisplace(&victim->item, interval))
			return REASON_VALUES;
		EvictClass(&victim->item);
	}

	if (class->family == 0)
		class->family = ++class->shape->families;
	MemoryContextSetParent(class->plan->context, CacheMemoryContext);
	class->plan->is_saved = true;
	class->plan->refcount = 1;
	class->item.evict = EvictClass;
	CacheItemAdd(&class->item, bytes);
	class->dependencies.plan = class->plan;
	WatchDependencies(&class->dependencies, &class->item);
	dlist_push_head(&class->shape->classes, &class->link);
	dlist_push_head(bucket, &class->peers);
	num_classes++;
	AbreastCount(&PlanCacheCounters, PLANS_CLASSES);
	return REASON_NONE;
}

void
ReleaseClass(void)
{
	if (held != NULL)
		held->item.pins--;
	held = NULL;
}

/* Pin a class, in place of any other, until ReleaseClass(). */
void
HoldClass(PlanClass *class)
{
	ReleaseClass();
	held = class;
	class->item.pins++;
}
