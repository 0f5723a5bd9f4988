/*-------------------------------------------------------------------------
 *
 * fit.c
 *	  Tests whether a class serves the values of an execution.
 *
 * The tests go from the cheapest to the dearest: the inputs, what is already
 * known of the family, the locks, and then all that needs the catalogs.  A
 * test that fails reports nothing, and gives back the class's locks.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/plancache/classes/fit.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_proc.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "private.h"
#include "utils/acl.h"
#include "utils/datum.h"
#include "utils/snapmgr.h"

/*
 * Blame an input for a miss, and return false.  A class that was made before
 * the input first varied says less than any other that has been tried.
 */
static pg_noinline bool
Misfit(PlanClass *class, int i)
{
	Input	   *input = &class->shape->inputs[i];

	if (input->pinned || class->rules[i].pinned == NULL ||
		AbreastNotedCause.kind == CAUSE_UNKNOWN)
		(void) BecauseOfInput(REASON_VALUES, i);
	return false;
}

/*
 * Does each input have the value that it is pinned to, or else some value?  A
 * null needs a class of its own, since the planner folds a strict operator
 * away for it.  Values are compared as bytes, because two that are merely
 * equal, such as 1.0 and 1.00, could differ in a result.
 */
static inline bool
InputsFit(PlanClass *class, ParamListInfo values)
{
	Input	   *inputs = class->shape->inputs;

	for (int i = 0; i < class->shape->ninputs; i++)
	{
		InputRule  *rule = &class->rules[i];
		ParamExternData *value = &values->params[inputs[i].id - 1];

		if (rule->pinned != NULL ?
			!HasValue(rule->pinned, value->value, value->isnull) :
			value->isnull)
			return Misfit(class, i);
		if (rule->twin != i &&
			!datum_image_eq(value->value,
							values->params[inputs[rule->twin].id - 1].value,
							inputs[i].typbyval, inputs[i].typlen))
			return Misfit(class, i);
	}
	return true;
}

/* What this execution's values have come to for a class's family, or NULL. */
Reading *
ReadingFor(PlanClass *class, Choice *choice)
{
	foreach_ptr(Reading, reading, choice->readings)
	{
		if (reading->family == class->family)
			return reading;
	}
	return NULL;
}

/*
 * Check what the planner would: EXECUTE on the functions that it calls, and
 * the privileges on views, which come before any statistics are read through
 * them.
 */
static bool
IsPermitted(PlanClass *class)
{
	foreach_oid(function, class->functions)
	{
		if (object_aclcheck(ProcedureRelationId, function, GetUserId(),
							ACL_EXECUTE) != ACLCHECK_OK)
			return false;
	}
	foreach_node(RTEPermissionInfo, view, class->views)
	{
		if (!ExecCheckOneRelPerms(view))
			return false;
	}
	return true;
}

/*
 * Has stock been seen to choose the plan for such estimates, and not failed to
 * for these values?
 */
static bool
HasEvidence(PlanClass *class, Choice *choice, const float *point)
{
	/* if this leads to a miss, stock's plan will tell us about this point */
	choice->weigh = true;
	return (choice->needs_cost ? EvidenceHasPoint(class->evidence, point) :
			EvidenceCovers(class->evidence, point)) &&
		(class->nsuspects == 0 ||
		 FindSuspect(class->suspects, ChoiceHash(class->shape, choice)) == NULL);
}

/*
 * The class is held and its locks are taken, so all that it rests on can be
 * read.
 */
static Reason
TryLocked(PlanClass *class, Choice *choice, Reading *reading)
{
	Assert(class->item.pins > 0);
	Assert(reading != NULL ||
		   (class->operands == NIL && class->evidence == NULL));

	/*
	 * No invalidation tells of a change in size (PLANCACHE-10).  If a
	 * privilege is lacking, stock's planner is to raise the error.
	 */
	if (!IsPermitted(class) || (class->sizes != NIL && !SizesFit(class->sizes)))
	{
		ForgetDependencies(&class->dependencies);
		AbreastCount(&PlanCacheCounters, PLANS_INVALIDATIONS);
		return REASON_CHANGED;
	}

	if (reading == NULL)
		choice->params = choice->values;
	else
	{
		/*
		 * Would stock fold the operands, and estimate from them, without a
		 * word?
		 */
		if (reading->params == NULL &&
			(reading->params = EvaluateOperands(class->operands,
												choice->values)) == NULL)
			return REASON_VALUES;
		if (class->evidence != NULL && reading->point == NULL &&
			(reading->point = MakePoint(class->estimates, reading->params)) == NULL)
		{
			reading->params = NULL;
			return Because(REASON_VALUES, "an estimate failed");
		}
		if (class->evidence != NULL &&
			!HasEvidence(class, choice, reading->point))
			return REASON_NEW_ESTIMATES;
		choice->params = reading->params;
	}

	/* reading the catalogs can have brought in more changes */
	return class->dependencies.valid ? REASON_NONE : REASON_CHANGED;
}

/* The class is held.  If it serves the values, this leaves its locks taken. */
static Reason
TryClass(PlanClass *class, Choice *choice)
{
	Reading    *reading = ReadingFor(class, choice);
	Reason		reason;

	Assert(class->item.pins > 0);
	AssertClassIsSound(class);

	/*
	 * a reading means that these inputs have passed the family's rules
	 * already
	 */
	if (reading == NULL ? !InputsFit(class, choice->values) :
		reading->params == NULL)
		return REASON_VALUES;
	if (reading != NULL && reading->point != NULL &&
		!HasEvidence(class, choice, reading->point))
		return REASON_NEW_ESTIMATES;

	if (unlikely(class->rewrites) && !RewritingIsUsual())
		return AnalysisIsHooked() ? REASON_EXTENSION : REASON_FUNCTION;

	/*
	 * An old snapshot cannot use an index that was built over broken HOT
	 * chains.
	 */
	if (TransactionIdIsValid(class->index_xmin) &&
		!TransactionIdPrecedes(class->index_xmin, TransactionXmin))
		return Because(REASON_PLAN, "new index");

	if (!TakeLocks(class->locks, &class->dependencies))
		return class->dependencies.valid ? REASON_LOCK : REASON_CHANGED;

	/*
	 * a bounded plan with no operands has nothing to read, and allocates
	 * nothing
	 */
	if (reading == NULL && (class->operands != NIL || class->evidence != NULL))
	{
		reading = palloc0_object(Reading);
		reading->family = class->family;
		choice->readings = lappend(choice->readings, reading);
	}
	if ((reason = TryLocked(class, choice, reading)) != REASON_NONE)
		DropLocks(class->locks, list_length(class->locks));
	return reason;
}

/*
 * Find and hold a class among those for some survivors, which may be NULL.
 * "reason" is returned if there is none to try.
 */
static pg_attribute_always_inline Reason
TryPeers(Shape *shape, Choice *choice, const Survivors *survivors,
		 Reason reason)
{
	dlist_head *bucket = PeersOf(shape, &choice->environment,
								 SurvivorsHash(survivors));
	dlist_node *next;

	for (dlist_node *node = bucket->head.next; node != &bucket->head;
		 node = next)
	{
		PlanClass  *class = dlist_container(PlanClass, peers, node);

		if (IsPeer(class, shape, &choice->environment, survivors) &&
			class->dependencies.valid)
		{
			HoldClass(class);
			if ((reason = TryClass(class, choice)) == REASON_NONE)
			{
				choice->class = class;

				/*
				 * values tend to be like the last, and AdmitClass() goes by
				 * this order
				 */
				dlist_move_head(bucket, node);
				CacheItemUsed(&class->item);
				return reason;
			}
			ReleaseClass();
		}

		/* only now, since the test can have evicted other classes */
		next = node->next;
		if (class->shape == shape && !class->dependencies.valid)
			DropClass(class);

		/*
		 * stock is going to wait for that lock, so look no further
		 */
		if (reason == REASON_LOCK)
			break;
	}
	return reason;
}

/*
 * The same among all the classes whose partitions go by values, and then among
 * the others.
 *
 * No invalidation need be taken in before pruning.  A class watches each table
 * that its survivors came through, and takes them in before it serves.
 */
static pg_noinline Reason
TryPruners(Shape *shape, Choice *choice)
{
	Oid			tables[MAX_SURVIVORS];
	Reason		reason = REASON_LEARNING;
	PlanClass  *class;
	bool		weigh;

	/* any test can free a pruner, so each is looked for anew */
	for (int n = 0; (class = ClassOfPruner(shape, n)) != NULL;)
	{
		Survivors	survivors = {class->survivors->pruner,.tables = tables};

		if (!class->dependencies.valid)
		{
			DropClass(class);
			continue;
		}
		n++;
		HoldClass(class);
		reason = FindSurvivors(&survivors, choice->values);
		ReleaseClass();
		choice->pruning_steps += survivors.new_steps;

		if (reason == REASON_NONE)
		{
			weigh = choice->weigh;
			reason = TryPeers(shape, choice, &survivors, REASON_LEARNING);
			if (choice->survivors == 0 || weigh != choice->weigh)
				choice->survivors = survivors.hash;
		}
		if (reason == REASON_NONE || reason == REASON_LOCK)
			return reason;
	}

	weigh = choice->weigh;
	reason = TryPeers(shape, choice, NULL, reason);
	if (weigh != choice->weigh)
		choice->survivors = 0;
	return reason;
}

/*
 * Find and hold a class that serves a choice's values in its environment, or
 * say why there is none.  REASON_LEARNING means that there was none to try.
 */
Reason
FindClass(Shape *shape, Choice *choice)
{
	Assert(choice->class == NULL &&
		   choice->values->numParams == shape->nvalues);

	ReleaseClass();
	if (!slist_is_empty(&shape->pruners))
		return TryPruners(shape, choice);
	return TryPeers(shape, choice, NULL, REASON_LEARNING);
}

/*
 * The least that stock would take the chosen plan to cost for these values
 * (PLANCACHE-18).  The class must be one of the same estimates.
 */
Cost
LeastChosenCost(Choice *choice)
{
	PlanClass  *class = choice->class;

	Assert(class->item.pins > 0 && class->evidence != NULL);

	return LeastCost(class->evidence, ReadingFor(class, choice)->point);
}
