/*-------------------------------------------------------------------------
 *
 * printing.c
 *	  Prints the plan of a running binding with constants, as stock's has them.
 *
 * auto_explain prints few of the plans that it sees, and decides only when an
 * execution ends.  So the copy with constants is made then.  EXPLAIN reaches a
 * plan through the executor's nodes, which also have the counts and the times,
 * so those point to the copy for as long as it takes (PLANCACHE-27).
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/plancache/classes/printing.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "commands/explain.h"
#include "commands/explain_state.h"
#include "nodes/nodeFuncs.h"
#include "private.h"

/* A pointer in the executor, and what it points to while we print or not. */
typedef struct Swap
{
	void	  **pointer;
	void	   *original;
	void	   *printed;
} Swap;

typedef struct Printing
{
	ParamListInfo values;
	List	   *nodes;			/* of the copy, by plan_node_id */
	List	   *swaps;
} Printing;

static void
IndexNode(Plan *plan, void *arg)
{
	Printing   *printing = arg;

	while (list_length(printing->nodes) <= plan->plan_node_id)
		printing->nodes = lappend(printing->nodes, NULL);
	lfirst(list_nth_cell(printing->nodes, plan->plan_node_id)) = plan;
}

static void
AddSwap(Printing *printing, void *pointer, void *printed)
{
	Swap	   *swap = palloc_object(Swap);

	swap->pointer = pointer;
	swap->original = *swap->pointer;
	swap->printed = printed;
	printing->swaps = lappend(printing->swaps, swap);
}

/* This changes nothing yet, so it may fail, or meet a subplan twice. */
static bool
FindSwaps(PlanState *node, Printing *printing)
{
	Plan	   *printed = list_nth(printing->nodes, node->plan->plan_node_id);

	Assert(nodeTag(printed) == nodeTag(node->plan));
	AddSwap(printing, &node->plan, printed);

	/* a subplan's references to outer rows are printed as its arguments */
	foreach_node(SubPlanState, state, node->subPlan)
		AddSwap(printing, &state->subplan,
				ReplaceParams((Node *) state->subplan, ParamValue,
							  printing->values));
	return planstate_tree_walker(node, FindSwaps, printing);
}

/*
 * Do the work of ExplainPrintPlan(), or return false to let it go on.  What we
 * allocate stays in the current context, since the ExplainState points to it.
 */
bool
AbreastPlanCachePrintBinding(ExplainState *es, QueryDesc *queryDesc)
{
	Printing	printing = {BoundValues(queryDesc->plannedstmt)};
	QueryDesc	printed = *queryDesc;

	if (printing.values == NULL)
		return false;

	/* the copy is no binding, since its mark is a copy too */
	printed.plannedstmt = copyObject(queryDesc->plannedstmt);
	ReplacePlanParams(printed.plannedstmt, ParamValue, printing.values);
	VisitPlans(printed.plannedstmt, IndexNode, &printing);
	FindSwaps(queryDesc->planstate, &printing);

	foreach_ptr(Swap, swap, printing.swaps)
		* swap->pointer = swap->printed;
	PG_TRY();
	{
		ExplainPrintPlan(es, &printed);
	}
	PG_FINALLY();
	{
		foreach_ptr(Swap, swap, printing.swaps)
			* swap->pointer = swap->original;
	}
	PG_END_TRY();
	return true;
}
