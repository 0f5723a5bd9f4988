/*-------------------------------------------------------------------------
 *
 * pruner.c
 *	  Holds what the classes of a statement have in common to find its
 *	  partitions.
 *
 * A statement can have classes for thousands of sets of partitions, so the set
 * must be known before any class is.  A pruner has the clauses that decide it,
 * for each partitioned table of a plan.  Each trial makes one, and its class
 * shares an equal one if the shape has that.  There is more than one only if
 * nulls or pinned values have given the planner other clauses.
 *
 * A pruner lasts as long as any of its classes, and is not evicted by itself.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/plancache/classes/pruner.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "optimizer/cost.h"
#include "private.h"

/* The most that a statement has.  A miss runs them all.  It is a judgement. */
#define MAX_PRUNERS 8

/*
 * Once the levels of one take so many bytes, which is some hundreds of tables,
 * they are forgotten.
 */
#define MAX_LEVELS_SIZE (512 * 1024)

typedef struct Pruner
{
	CacheItem	item;			/* always pinned */
	slist_node	link;			/* in its shape */
	dlist_head	classes;		/* their Survivors */
	MemoryContext context;
	List	   *scans;
	List	   *operands;		/* the scans' parameters after the values */
	MemoryContext levels;		/* for what partitions.c keeps in the scans */
	uint64		changes;		/* CatalogChanges when that was emptied */
} Pruner;

/* Would two scans have the same survivors, for any values? */
bool
ScansAreEqual(const PrunedScan *a, const PrunedScan *b)
{
	return a->table == b->table && equal(a->clauses, b->clauses);
}

static bool
PrunersAreEqual(const Pruner *a, const Pruner *b)
{
	if (list_length(a->scans) != list_length(b->scans))
		return false;
	foreach_ptr(PrunedScan, scan, a->scans)
	{
		if (!ScansAreEqual(scan,
						   list_nth(b->scans, foreach_current_index(scan))))
			return false;
	}
	return OperandsAreEqual(a->operands, b->operands);
}

/* It is never 0, which stands for no pruner. */
static inline uint32
HashSurvivors(const Survivors *survivors)
{
	uint32		hash = 0;

	for (int i = 0; i < survivors->count; i++)
		hash = hash_combine(hash, survivors->tables[i]);
	return Max(hash, 1);
}

/*
 * Keep, in the current context, the survivors of these scans, with a new
 * pruner in a child of it.  The caller adds the operands.
 */
Survivors *
KeepSurvivors(const Survivors *found, List *scans)
{
	Survivors  *survivors = palloc0_object(Survivors);
	MemoryContext context = AllocSetContextCreate(CurrentMemoryContext,
												  "Plan cache pruner",
												  ALLOCSET_SMALL_SIZES);
	MemoryContext oldcontext;
	Pruner	   *pruner;

	survivors->count = found->count;
	survivors->tables = memcpy(palloc_array(Oid, found->count), found->tables,
							   found->count * sizeof(Oid));
	survivors->hash = HashSurvivors(survivors);

	oldcontext = MemoryContextSwitchTo(context);
	survivors->pruner = pruner = palloc0_object(Pruner);
	pruner->context = context;
	pruner->levels = AllocSetContextCreate(context, "Plan cache pruning steps",
										   ALLOCSET_SMALL_SIZES);
	foreach_ptr(PrunedScan, scan, scans)
	{
		PrunedScan *kept = palloc0_object(PrunedScan);

		kept->table = scan->table;
		kept->locked = scan->locked;
		kept->clauses = copyObject(scan->clauses);
		pruner->scans = lappend(pruner->scans, kept);
	}
	MemoryContextSwitchTo(oldcontext);
	return survivors;
}

/* Give a new pruner its next operand.  See KeepOperand(). */
void
AddPrunerOperand(Pruner *pruner, Expr *expr, bool self_contained)
{
	MemoryContext oldcontext = MemoryContextSwitchTo(pruner->context);

	pruner->operands = KeepOperand(pruner->operands, expr, NULL, NULL,
								   self_contained);
	MemoryContextSwitchTo(oldcontext);
}

/*
 * Let a class that is about to be admitted share its shape's pruner, if that
 * has an equal one.  Returns false if it has none, and no room for another.
 * This does not allocate.
 */
bool
JoinPruner(PlanClass *class)
{
	Survivors  *survivors = class->survivors;
	Pruner	   *pruner = survivors->pruner;
	int			others = 0;
	slist_iter	iter;

	slist_foreach(iter, &class->shape->pruners)
	{
		Pruner	   *known = slist_container(Pruner, link, iter.cur);

		if (PrunersAreEqual(known, survivors->pruner))
			pruner = known;
		others++;
	}

	if (pruner != survivors->pruner)
		MemoryContextDelete(survivors->pruner->context);
	else if (others >= MAX_PRUNERS)
		return false;
	else
	{
		MemoryContextSetParent(pruner->context, CacheMemoryContext);
		pruner->item.pins = 1;
		AbreastCacheItemAdd(&pruner->item,
							MemoryContextMemAllocated(pruner->context, true));
		slist_push_head(&class->shape->pruners, &pruner->link);
	}
	survivors->pruner = pruner;
	survivors->class = class;
	dlist_push_head(&pruner->classes, &survivors->link);
	return true;
}

/* Undo that.  The pruner goes with its last class. */
void
LeavePruner(PlanClass *class)
{
	Pruner	   *pruner = class->survivors->pruner;

	dlist_delete(&class->survivors->link);
	if (!dlist_is_empty(&pruner->classes))
		return;
	slist_delete(&class->shape->pruners, &pruner->link);
	AbreastCacheItemRemove(&pruner->item);
	MemoryContextDelete(pruner->context);
}

/* Any class of a shape's nth pruner, or NULL if it has not so many. */
PlanClass *
ClassOfPruner(Shape *shape, int n)
{
	slist_iter	iter;

	slist_foreach(iter, &shape->pruners)
	{
		Pruner	   *pruner = slist_container(Pruner, link, iter.cur);

		if (n-- == 0)
			return (dlist_head_element(Survivors, link, &pruner->classes))->class;
	}
	return NULL;
}

/*
 * Find the survivors for some values.  The caller gives the pruner and room
 * for the tables, and holds a valid class of that pruner, so that it stays and
 * its clauses fit their tables.
 */
Reason
FindSurvivors(Survivors *survivors, ParamListInfo values)
{
	Pruner	   *pruner = survivors->pruner;
	Size		bytes = pruner->levels->mem_allocated;
	ParamListInfo params;
	Reason		reason = REASON_NONE;

	/* no class that has a pruner was made under this setting */
	if (!enable_partition_pruning)
		return REASON_LEARNING;

	/*
	 * Levels rest on tables that no remaining class may watch, and cost no
	 * more to make again than stock's pruning does.
	 */
	if (unlikely(pruner->changes != CatalogChanges ||
				 bytes > MAX_LEVELS_SIZE))
	{
		foreach_ptr(PrunedScan, scan, pruner->scans)
			scan->top = NULL;
		MemoryContextReset(pruner->levels);
		pruner->changes = CatalogChanges;
	}

	if ((params = EvaluateOperands(pruner->operands, values)) == NULL)
		return REASON_VALUES;
	survivors->count = 0;
	foreach_ptr(PrunedScan, scan, pruner->scans)
	{
		reason = PruneScan(scan, params, pruner->levels, pruner->changes,
						   survivors);
		if (reason != REASON_NONE)
			break;
	}
	survivors->hash = HashSurvivors(survivors);

	if (unlikely(bytes != pruner->levels->mem_allocated))
		AbreastCacheItemResize(&pruner->item,
							   MemoryContextMemAllocated(pruner->context, true));
	return reason;
}
