/*-------------------------------------------------------------------------
 *
 * kept_groups.c
 *	  How the nodes that group or aggregate rows are kept.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/executor_reuse/kept_groups.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "abreast/executor_reuse_exports.h"
#include "executor/nodeAgg.h"
#include "kept_internal.h"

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
		return Because(KEPT_PLAN_NODE, agg->groupingSets != NIL ?
					   "grouping sets" : "partial aggregate");

	/*
	 * A spill compiles the arguments again, which would add subplans to the
	 * node.
	 */
	if (agg->aggstrategy == AGG_HASHED &&
		(KeptMayHaveSubplan(plan->targetlist) ||
		 KeptMayHaveSubplan(plan->qual)))
		return Because(KEPT_EXPRESSION, "subquery in a hashed aggregate");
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
CaptureTransition(KeptExecutor *kept, AggStatePerTrans transition)
{
	KeptCaptureCall(kept, transition->transfn_fcinfo);
	KeptCheckAgainstOwner(kept, transition->aggref->aggfnoid,
						  transition->transfn_oid);

	/* DISTINCT and ORDER BY keep a sort, or the last value */
	if (transition->numSortCols == 0)
		return;
	if (transition->numDistinctCols == 1)
		KeptNoteFunction(kept, &transition->equalfnOne);
	KeptCaptureExpression(kept, transition->equalfnMulti);
	KeptCaptureImage(kept, transition->sortstates, sizeof(Tuplesortstate *));
	KeptCaptureImage(kept, transition, sizeof(*transition));
}

static void
CaptureAgg(KeptExecutor *kept, PlanState *node)
{
	AggState   *agg = castNode(AggState, node);
	Agg		   *plan = (Agg *) node->plan;

	/* Without grouping sets there is one phase, and one set. */
	Assert(agg->maxsets == 1 && agg->num_hashes <= 1);
	KeptCaptureExpression(kept, agg->phase->evaltrans);
	if (plan->aggstrategy == AGG_SORTED && plan->numCols > 0)
		KeptCaptureExpression(kept, agg->phase->eqfunctions[plan->numCols - 1]);
	if (plan->aggstrategy == AGG_HASHED)
		CaptureHashing(kept, agg);
	KeptCaptureImage(kept, agg->phase, sizeof(*agg->phase));

	/* the current group's transition values, and its results */
	KeptCaptureImage(kept, agg->all_pergroups,
					 (1 + agg->num_hashes) * sizeof(AggStatePerGroup));
	if (agg->pergroups != NULL)
		KeptCaptureImage(kept, agg->pergroups[0],
						 agg->numtrans * sizeof(AggStatePerGroupData));
	KeptCaptureImage(kept, node->ps_ExprContext->ecxt_aggvalues,
					 agg->numaggs * sizeof(Datum));
	KeptCaptureImage(kept, node->ps_ExprContext->ecxt_aggnulls,
					 agg->numaggs * sizeof(bool));

	for (int i = 0; i < agg->numaggs; i++)
	{
		AggStatePerAgg result = &agg->peragg[i];

		if (!OidIsValid(result->finalfn_oid))
			continue;
		KeptCaptureFunction(kept, &result->finalfn);
		KeptCheckAgainstOwner(kept, result->aggref->aggfnoid,
							  result->finalfn_oid);
	}
	for (int i = 0; i < agg->numtrans; i++)
		CaptureTransition(kept, &agg->pertrans[i]);
}

/*
 * Make the hash table, by this execution's work_mem and hash_mem_multiplier.
 * The sizes of its contexts decide when it spills, and so the order of its
 * rows.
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

	hash_agg_set_limits(agg->hashentrysize,
						(double) ((Agg *) node->plan)->numGroups, 0,
						&agg->hash_mem_limit, &agg->hash_ngroups_limit,
						&agg->hash_planned_partitions);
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
