/*-------------------------------------------------------------------------
 *
 * class.c
 *	  Holds the remembered plans, and finds those of a statement.
 *
 * A class and its plan are in one context, which the plan's reference count
 * frees.  So a class can be dropped while a portal still runs its plan.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/plancache/classes/class.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "private.h"
#include "utils/memutils.h"

/*
 * The most classes that a statement has, for each environment and set of
 * partitions.  A miss tests all of them, so more would serve more kinds of
 * values, and make each miss dearer.  The figure is a judgement.
 */
#define MAX_CLASSES 8

/*
 * Classes are found by hash, and not through their shape, because a statement
 * can have some for each of thousands of partitions.  The table is fixed, so
 * that eviction never meets it half resized.  A hit moves its class to the
 * front of the chain, so several to a bucket cost little.
 */
#define NUM_BUCKETS 2048

/* By shape, environment and survivors, with the most recently used first. */
static dlist_head buckets[NUM_BUCKETS];

/* The class that is being tested, or whose plan is on its way to a portal. */
static PlanClass *held;

static int	num_classes;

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

/*
 * Identifies a shape's classes for one set of partitions, or for none.  A
 * prepared statement can have those for each of hundreds of roles.
 */
uint32
PeersHash(const Shape *shape, const Environment *environment, uint32 survivors)
{
	return (uint32) murmurhash64((uintptr_t) shape + environment->settings +
								 ((uint64) (survivors + environment->user) << 32));
}

/*
 * The list that has a shape's classes for the survivors that have this hash,
 * among others.
 */
dlist_head *
PeersOf(const Shape *shape, const Environment *environment, uint32 survivors)
{
	dlist_head *bucket =
		&buckets[PeersHash(shape, environment, survivors) % NUM_BUCKETS];

	/* FindClass() walks it by hand, and a zeroed list is not a ring */
	if (unlikely(bucket->head.next == NULL))
		dlist_init(bucket);
	return bucket;
}

#ifdef USE_ASSERT_CHECKING
/*
 * Check every invariant of a class that has been admitted.  This changes
 * nothing, and does not allocate, since that could evict.
 */
void
AssertClassIsSound(PlanClass *class)
{
	const Shape *shape = class->shape;
	CachedPlan *plan = class->plan;
	int			nparams = shape->nvalues + list_length(class->operands);
	int			links = 0;
	int			rivals = 0;
	dlist_iter	iter;

	AssertShapeIsSound(shape);

	/* it lasts as long as its plan, to which it has a reference */
	Assert(plan->magic == CACHEDPLAN_MAGIC && plan->refcount > 0);
	Assert(plan->is_saved && list_length(plan->stmt_list) == 1);
	Assert(GetMemoryChunkContext(class) == plan->context);
	Assert(MemoryContextGetParent(plan->context) == CacheMemoryContext);
	Assert(class->item.pins == (class == held));

	/* an invalidation reaches the plan, and so its executor (PLANCACHE-1) */
	Assert(class->dependencies.plan == plan);
	Assert(plan->is_valid || !class->dependencies.valid);

	/* it can be found, and has no more rivals than are allowed */
	dlist_foreach(iter, PeersOf(shape, &class->environment,
								SurvivorsHash(class->survivors)))
	{
		PlanClass  *other = dlist_container(PlanClass, peers, iter.cur);

		links += other == class;
		rivals += IsPeer(other, shape, &class->environment, class->survivors);
	}
	Assert(links == 1 && rivals <= MAX_CLASSES && rivals <= num_classes);
	Assert(class->family > 0 && class->family <= shape->families);
	Assert(class->survivors == NULL || class->survivors->class == class);

	/* each parameter of the plan will have a value (PLANCACHE-15) */
	Assert(!bms_is_member(0, class->params));
	Assert(bms_next_member(class->params, nparams) < 0);
	Assert(!class->needs_constants || class->params != NULL);
	for (int i = 0; i < shape->ninputs; i++)
	{
		const InputRule *rule = &class->rules[i];
		const Input *input = &shape->inputs[i];

		/* a twin or a pinned input is not in the plan under its own number */
		Assert(rule->twin >= 0 && rule->twin <= i);
		Assert(shape->inputs[rule->twin].type == input->type);
		if (rule->twin != i)
			Assert(!rule->pinned && !class->rules[rule->twin].pinned);
		if (rule->twin != i || rule->pinned != NULL)
			Assert(!bms_is_member(input->id, class->params));
	}

	Assert(class->nsuspects >= 0 && class->nsuspects < 2 * MAX_SUSPECTS);
	if (class->level == LEVEL_BOUNDED)
		Assert(!class->evidence && !class->estimates && !class->nsuspects);
	else
		Assert(class->level == LEVEL_ESTIMATES && class->evidence != NULL);

	/* a refutation that leaves no evidence also ends the class */
	if (class->evidence != NULL && class->dependencies.valid)
		AssertEvidenceIsSound(class->evidence, list_length(class->estimates));
}
#endif

/* The plan, and the memory, last until no portal is running it. */
void
DropClass(PlanClass *class)
{
	Assert(num_classes > 0 && class->item.pins == (class == held));

	if (class == held)
		ReleaseClass();
	dlist_delete(&class->link);
	dlist_delete(&class->peers);
	if (class->survivors != NULL)
		LeavePruner(class);

	/* a wire that is set may point to it */
	AbreastTripwireSubjectsFreed++;
	ForgetDependencies(&class->dependencies);
	AbreastCacheItemRemove(&class->item);
	num_classes--;

	/*
	 * No invalidation can reach the plan now, so whoever still has it must
	 * not start it again.  Releasing it may free the class.
	 */
	class->plan->is_valid = false;
	ReleaseCachedPlan(class->plan, NULL);
}

/* The shape is about to be freed. */
static void
DropClasses(Shape *shape)
{
	while (!dlist_is_empty(&shape->classes))
		DropClass(dlist_head_element(PlanClass, link, &shape->classes));
}

static void
EvictClass(CacheItem *item)
{
	if (((PlanClass *) item)->dependencies.valid)
		AbreastCount(&PlanCacheCounters, PLANS_EVICTIONS);
	DropClass((PlanClass *) item);
}

/*
 * Do two peers ask the same of their inputs, and make the same estimates of
 * them?
 */
static bool
AreAkin(const PlanClass *a, const PlanClass *b)
{
	if (a->level != b->level ||
		list_length(a->estimates) != list_length(b->estimates) ||
		!OperandsAreEqual(a->operands, b->operands))
		return false;
	for (int i = 0; i < a->shape->ninputs; i++)
	{
		if (a->rules[i].twin != b->rules[i].twin ||
			!equal(a->rules[i].pinned, b->rules[i].pinned))
			return false;
	}
	foreach_ptr(Estimate, estimate, a->estimates)
	{
		if (!SameEstimate(estimate,
						  list_nth(b->estimates,
								   foreach_current_index(estimate))))
			return false;
	}
	return true;
}

/*
 * Add a complete class to its shape, if that displaces none in use
 * (PLANCACHE-11).
 *
 * No change to the catalogs may have arrived since stock began to plan.
 * "interval" is how many statements ago it was last wanted.  If it is refused,
 * the caller frees it.
 */
Reason
AdmitClass(PlanClass *class, uint64 interval)
{
	Size		bytes = MemoryContextMemAllocated(class->plan->context, true);
	dlist_head *bucket = PeersOf(class->shape, &class->environment,
								 SurvivorsHash(class->survivors));
	PlanClass  *victim = NULL;
	int			rivals = 0;
	dlist_iter	iter;

	Assert(!class->dependencies.valid && class->plan->refcount == 0);
	Assert(class->family == 0 && class->item.pins == 0);

	/* so that the next trial can be spared, if there would be no room again */
	class->shape->class_bytes = bytes;
	if (num_classes >= MAX_CLASSES * abreast_plan_cache_entries)
		return Because(REASON_CACHE_LIMIT, "abreast.plan_cache_entries");
	if (!AbreastCacheMakeRoom(bytes, interval))
		return Because(REASON_CACHE_LIMIT, AbreastCacheLimitMet);

	if (class->survivors != NULL)
	{
		if (!JoinPruner(class))
			return Because(REASON_VALUES, "classes of a statement");
		bytes = MemoryContextMemAllocated(class->plan->context, true);
	}

	dlist_foreach(iter, bucket)
	{
		PlanClass  *other = dlist_container(PlanClass, peers, iter.cur);

		if (!IsPeer(other, class->shape, &class->environment, class->survivors))
			continue;
		if (class->family == 0 && other->dependencies.valid &&
			AreAkin(class, other))
			class->family = other->family;
		rivals++;

		/* the least recently used that has never served, or else of all */
		if (victim == NULL || victim->has_served || !other->has_served)
			victim = other;
	}
	if (rivals >= MAX_CLASSES)
	{
		if (victim->has_served &&
			!AbreastCacheMayDisplace(&victim->item, interval))
		{
			if (class->survivors != NULL)
				LeavePruner(class);
			return Because(REASON_VALUES, "classes of a statement");
		}
		EvictClass(&victim->item);
	}

	/* nothing can fail from here on, so it is in all the lists or in none */
	if (class->family == 0)
		class->family = ++class->shape->families;
	MemoryContextSetParent(class->plan->context, CacheMemoryContext);
	class->plan->is_saved = true;
	class->plan->refcount = 1;
	class->item.evict = EvictClass;
	AbreastCacheItemAdd(&class->item, bytes);
	class->dependencies.plan = class->plan;
	WatchDependencies(&class->dependencies, &class->item);
	class->shape->drop_classes = DropClasses;
	dlist_push_head(&class->shape->classes, &class->link);
	dlist_push_head(bucket, &class->peers);
	num_classes++;
	AbreastCount(&PlanCacheCounters, PLANS_CLASSES);
	AssertClassIsSound(class);
	return REASON_NONE;
}

/*
 * Let go of the held class, if any.  An error can leave one held, until this
 * is next called.
 */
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
