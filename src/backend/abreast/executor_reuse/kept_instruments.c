/*-------------------------------------------------------------------------
 *
 * kept_instruments.c
 *	  Gives an execution the counters and timers that EXPLAIN ANALYZE prints.
 *
 * auto_explain.log_analyze asks for them in every execution, or in a sample.
 * They change nothing in how a node is built: each looks for its own at its
 * first call.  So an executor is built without, an execution that wants them
 * has them in its workspace, and the images take them away again
 * (EXECUTOR_REUSE-4).
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/executor_reuse/kept_instruments.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "kept_internal.h"
#include "nodes/nodeFuncs.h"
#include "utils/reltrigger.h"

static bool
InstrumentNodes(PlanState *node, void *context)
{
	/* several expressions can share a subplan */
	if (node == NULL || node->instrument != NULL)
		return false;
	node->instrument = InstrAlloc(1, node->state->es_instrument,
								  node->async_capable);
	return planstate_tree_walker(node, InstrumentNodes, context);
}

/*
 * Add what a build with these options would have, to an executor that has not
 * yet run.  A table that is opened later goes by es_instrument.
 */
void
KeptInstrument(KeptExecutor *kept, int options)
{
	EState	   *estate = kept->estate;
	MemoryContext oldcontext = MemoryContextSwitchTo(estate->es_query_cxt);

	Assert(options != 0 && estate->es_instrument == 0);
	estate->es_instrument = options;
	InstrumentNodes(kept->root, NULL);
	foreach_ptr(PlanState, subplan, estate->es_subplanstates)
		InstrumentNodes(subplan, NULL);
	foreach_node(ResultRelInfo, target, estate->es_opened_result_relations)
	{
		if (target->ri_TrigDesc != NULL)
			target->ri_TrigInstrument =
				InstrAlloc(target->ri_TrigDesc->numtriggers, options, false);
	}
	MemoryContextSwitchTo(oldcontext);
}
