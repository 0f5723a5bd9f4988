/*-------------------------------------------------------------------------
 *
 * class.c
 *	  A remembered plan, and the test of whether it serves some values.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/plancache/class.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/transam.h"
#include "internal.h"
#include "optimizer/optimizer.h"
#include "storage/bufmgr.h"
#include "utils/datum.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

/* The estimates of a class differ by this factor at most, all together (PLANCACHE-9). */
#define MAX_CHANGE	2.0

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

/* The plan, and the memory, last until no portal is running it. */
void
DropClass(PlanClass *class)
{
	if (class == held)
		ReleaseClass();
	dlist_delete(&class->link);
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

static bool
ClassIsStale(CacheItem *item)
{
	return !((PlanClass *) item)->dependencies.valid;
}

/* Add a complete class to its shape, if that displaces none in use (PLANCACHE-11). */
Reason
AdmitClass(PlanClass *class, uint64 interval)
{
	Size		bytes = MemoryContextMemAllocated(class->plan->context, true);
	PlanClass  *victim = NULL;
	int			rivals = 0;
	dlist_iter	iter;

	if (num_classes >= MAX_CLASSES * abreast_plan_cache_entries || !CacheMakeRoom(bytes, interval))
		return REASON_LIMIT;

	dlist_foreach(iter, &class->shape->classes)
	{
		PlanClass  *other = dlist_container(PlanClass, link, iter.cur);

		if (other->leaf != class->leaf)
			continue;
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

	MemoryContextSetParent(class->plan->context, CacheMemoryContext);
	class->plan->is_saved = true;
	class->plan->refcount = 1;
	class->item.evict = EvictClass;
	class->item.is_stale = ClassIsStale;
	CacheItemAdd(&class->item, bytes);
	class->dependencies.plan = class->plan;
	WatchDependencies(&class->dependencies);
	dlist_push_head(&class->shape->classes, &class->link);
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

static inline bool
InputsFit(PlanClass *class, ParamListInfo values)
{
	Input	   *inputs = class->shape->inputs;

	for (int i = 0; i < class->shape->ninputs; i++)
	{
		InputRule  *rule = &class->rules[i];
		ParamExternData *value = &values->params[inputs[i].id - 1];

		if (rule->pinned != NULL ? !HasValue(rule->pinned, value->value, value->isnull) : value->isnull)
			return false;
		if (rule->twin != i &&
			!datum_image_eq(value->value, values->params[inputs[rule->twin].id - 1].value,
							inputs[i].typbyval, inputs[i].typlen))
			return false;
	}
	return true;
}

/* Would stock fold the operands without a word, and estimate about the same from them? */
static bool
OperandsFit(PlanClass *class, Choice *choice)
{
	double		change = 1;

	choice->operands = palloc_array(NullableDatum, list_length(class->operands));
	if (!EvaluateOperands(class->operands, choice->values, choice->operands))
		return false;

	/* this fails for a NaN too */
	foreach_ptr(Estimate, estimate, class->estimates)
	{
		change *= estimate->change(estimate, choice->operands);
		if (!(change <= MAX_CHANGE))
			return false;
	}
	return true;
}

/* Is each table within a tenth of the size that it was planned for (PLANCACHE-10)? */
static bool
SizesFit(PlanClass *class)
{
	foreach_ptr(TableSize, size, class->sizes)
	{
		Relation	table = relation_open(size->table, NoLock);
		int64		growth = (int64) RelationGetNumberOfBlocks(table) - size->blocks;

		relation_close(table, NoLock);
		if (10 * i64abs(growth) > size->blocks)
			return false;
	}
	return true;
}

/* The class is held.  If it serves the values, this leaves its locks taken. */
static Reason
TryClass(PlanClass *class, Choice *choice)
{
	/* a library that has been loaded since would see the parameters */
	if (class->has_params && !class->needs_constants && ExecutionIsWatched())
	{
		ForgetDependencies(&class->dependencies);
		return REASON_CHANGED;
	}
	if (!InputsFit(class, choice->values) || (class->operands != NIL && !OperandsFit(class, choice)))
		return REASON_VALUES;

	/*
	 * An old snapshot cannot use an index that was built over broken HOT
	 * chains.
	 */
	if (TransactionIdIsValid(class->index_xmin) && !TransactionIdPrecedes(class->index_xmin, TransactionXmin))
		return REASON_PLAN;

	if (!TakeLocks(class->locks, &class->dependencies))
		return class->dependencies.valid ? REASON_LOCK : REASON_CHANGED;
	if (!SizesFit(class))
	{
		DropLocks(class->locks, list_length(class->locks));
		ForgetDependencies(&class->dependencies);
		AbreastCount(&PlanCacheCounters, PLANS_INVALIDATIONS);
		return REASON_CHANGED;
	}
	return REASON_NONE;
}

/*
 * Find and hold a class that serves choice->values, or say why there is none.
 * REASON_PAUSED means that there was none to try.
 */
Reason
FindClass(Shape *shape, const Environment *environment, Oid leaf, Choice *choice)
{
	Reason		reason = REASON_PAUSED;
	dlist_node *next;

	ReleaseClass();
	for (dlist_node *node = shape->classes.head.next; node != &shape->classes.head; node = next)
	{
		PlanClass  *class = dlist_container(PlanClass, link, node);

		if (class->leaf == leaf && class->dependencies.valid && SameEnvironment(&class->environment, environment))
		{
			held = class;
			class->item.pins++;
			if ((reason = TryClass(class, choice)) == REASON_NONE)
			{
				choice->class = class;
				dlist_move_head(&shape->classes, node);
				CacheItemUsed(&class->item);
				return reason;
			}
			ReleaseClass();
		}

		/* only now, since the test can have evicted other classes */
		next = node->next;
		if (!class->dependencies.valid)
			DropClass(class);
		if (reason == REASON_LOCK)
			break;
	}
	return reason;
}

/* The constant that stock's plan has in place of a parameter. */
Node *
ChoiceValue(Param *param, void *arg)
{
	Choice	   *choice = arg;
	int			operand = param->paramid - choice->class->shape->nvalues - 1;
	ParamExternData *input;

	if (operand >= 0)
		return (Node *) MakeValueConst(((Operand *) list_nth(choice->class->operands, operand))->expr,
									   choice->operands[operand].value, choice->operands[operand].isnull);
	input = &choice->values->params[param->paramid - 1];
	return (Node *) MakeValueConst((Expr *) param, input->value, input->isnull);
}

static void
HashLists(Plan *plan, void *context)
{
	convert_saop_to_hashed_saop((Node *) plan->qual);
	convert_saop_to_hashed_saop((Node *) plan->targetlist);
	if (IsA(plan, NestLoop) || IsA(plan, HashJoin) || IsA(plan, MergeJoin))
		convert_saop_to_hashed_saop((Node *) ((Join *) plan)->joinqual);
}

/* Copy the chosen plan, and put the values in it as stock would have. */
List *
PlanWithConstants(Choice *choice)
{
	List	   *stmts = copyObject(choice->class->plan->stmt_list);

	if (choice->class->has_params)
	{
		ReplacePlanParams(linitial(stmts), ChoiceValue, choice);
		VisitPlans(linitial(stmts), HashLists, NULL);
	}
	return stmts;
}
