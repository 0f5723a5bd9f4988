/*-------------------------------------------------------------------------
 *
 * kept_groups.c
 *	  How the nodes that group or aggregate rows are kept.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/executor/kept_groups.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "abreast/executor_exports.h"
#include "executor/nodeAgg.h"
#include "kept_internal.h"
#include "optimizer/clauses.h"

static void
CaptureUnique(KeptExecutor *kept, PlanState *node)
{
	KeptCaptureExpression(kept, castNode(UniqueState, node)->eqfunction);
}

static void
CaptureGroup(KeptExecutor *kept, PlanState *node)
{
	KeptCaptureExpression(kept, castNode(GroupState, node)->eqfunction);
}

/* The aggregates themselves are judged with the target list and the qual. */
static KeptVerdict
JudgeAgg(Plan *plan)
{
	Agg		   *agg = (Agg *) plan;

	if (agg->groupingSets != NIL || agg->aggsplit != AGGSPLIT_SIMPLE)
		return KEPT_PLAN_NODE;

	/*
	 * A spill compiles the arguments again, which would add subplans to the
	 * node.
	 */
	if (agg->aggstrategy == AGG_HASHED &&
		(contain_subplans((Node *) plan->targetlist) || contain_subplans((Node *) plan->qual)))
		return KEPT_EXPRESSION;
	return KEPT_ELIGIBLE;
}

static void
CaptureHashing(KeptExecutor *kept, AggState *agg)
{
	AggStatePerHash hash = agg->perhash;

	for (int i = 0; i < hash->numCols; i++)
		KeptCaptureFunction(kept, &hash->hashfunctions[i]);
	hash->hashtable = NULL;
	KeptCaptureImage(kept, hash, sizeof(*hash));
}

static void
CaptureAgg(KeptExecutor *kept, PlanState *node)
{
	AggState   *agg = castNode(AggState, node);
	Agg		   *plan = (Agg *) node->plan;

	/* An aggregate's functions are checked against its owner (EXECUTOR-7). */
	kept->checks_owners = true;

	/* Without grouping sets there is one phase, and one set. */
	KeptCaptureExpression(kept, agg->phase->evaltrans);
	if (plan->aggstrategy == AGG_SORTED && plan->numCols > 0)
		KeptCaptureExpression(kept, agg->phase->eqfunctions[plan->numCols - 1]);
	if (plan->aggstrategy == AGG_HASHED)
		CaptureHashing(kept, agg);
	KeptCaptureImage(kept, agg->phase, sizeof(*agg->phase));

	for (int i = 0; i < agg->numaggs; i++)
	{
		if (OidIsValid(agg->peragg[i].finalfn_oid))
			KeptCaptureFunction(kept, &agg->peragg[i].finalfn);
	}
	for (int i = 0; i < agg->numtrans; i++)
	{
		AggStatePerTrans transition = &agg->pertrans[i];

		KeptCaptureFunction(kept, &transition->transfn);
		if (transition->numDistinctCols == 1)
			KeptCaptureFunction(kept, &transition->equalfnOne);
		KeptCaptureExpression(kept, transition->equalfnMulti);

		/* DISTINCT and ORDER BY keep a sort, or the last value */
		if (transition->numSortCols > 0)
		{
			KeptCaptureImage(kept, transition->sortstates, sizeof(Tuplesortstate *));
			KeptCaptureImage(kept, transition, sizeof(*transition));
		}
	}
}

/*
 * Make the hash table, by this execution's work_mem and hash_mem_multiplier.  The
 * sizes of its contexts decide when it spills, and so the order of its rows.
 */
static void
MakeHashTable(PlanState *node)
{
	AggState   *agg = (AggState *) node;
	EState	   *estate = node->state;
	ExprContext *compiled_for = agg->hashcontext;

	/* This makes a new ExprContext, of which we want only the memory. */
	hash_create_memory(agg);
	Assert(linitial(estate->es_exprcontexts) == agg->hashcontext);
	estate->es_exprcontexts = list_delete_first(estate->es_exprcontexts);
	compiled_for->ecxt_per_tuple_memory = agg->hashcontext->ecxt_per_tuple_memory;
	agg->hashcontext = compiled_for;

	hash_agg_set_limits(agg->hashentrysize, (double) ((Agg *) node->plan)->numGroups, 0,
						&agg->hash_mem_limit, &agg->hash_ngroups_limit, &agg->hash_planned_partitions);
	build_hash_tables(agg);
}

static void
ResumeAgg(PlanState *node)
{
	if (((AggState *) node)->aggstrategy == AGG_HASHED)
		KeptCompileAgain(MakeHashTable, node);
}

const KeptNodeKind KeptGroupNodes[] = {
	{T_Unique, sizeof(UniqueState), NULL, CaptureUnique},
	{T_Group, sizeof(GroupState), NULL, CaptureGroup},
	{T_Agg, sizeof(AggState), JudgeAgg, CaptureAgg, ResumeAgg},
	{T_Invalid}
};
