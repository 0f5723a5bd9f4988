/*-------------------------------------------------------------------------
 *
 * kept_state.c
 *	  Captures an executor, resumes it for an execution, and suspends it after.
 *
 * PostgreSQL's own nodes do all the work of an execution, so visibility,
 * predicate locks, row security and statistics need no care here.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/executor_reuse/kept_state.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "commands/trigger.h"
#include "kept_internal.h"
#include "partitioning/partdesc.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

/* Release what the EState holds for all its nodes. */
static pg_attribute_always_inline void
ReleaseTablesAndSnapshots(EState *estate)
{
	for (Index i = 0; i < estate->es_range_table_size; i++)
	{
		if (estate->es_relations[i] != NULL)
			table_close(estate->es_relations[i], NoLock);
		estate->es_relations[i] = NULL;
	}
	if (estate->es_partition_directory != NULL)
		DestroyPartitionDirectory(estate->es_partition_directory);
	UnregisterSnapshot(estate->es_snapshot);
	if (estate->es_crosscheck_snapshot != InvalidSnapshot)
		UnregisterSnapshot(estate->es_crosscheck_snapshot);
}

/*
 * Release all that standard_ExecutorEnd() would, apart from memory
 * (EXECUTOR_REUSE-3).
 */
static pg_attribute_always_inline void
ReleaseResources(KeptExecutor *kept)
{
	EState	   *estate = kept->estate;

	ExecEndNode(kept->root);
	foreach_ptr(PlanState, subplan, estate->es_subplanstates)
		ExecEndNode(subplan);
	foreach_ptr(TupleTableSlot, slot, estate->es_tupleTable)
	{
		/* clearing a slot leaves these two as its last row set them */
		ExecClearTuple(slot);
		slot->tts_flags &= ~TTS_FLAG_SLOW;
		slot->tts_tableOid = InvalidOid;
	}
	foreach_ptr(TupleTableSlot, slot, kept->null_rows)
		ExecStoreAllNullTuple(slot);
	if (estate->es_opened_result_relations != NIL)
		ExecCloseResultRelations(estate);
	ReleaseTablesAndSnapshots(estate);
}

/*
 * Release the slots and the ExprContexts that the execution has made for
 * itself.  They are in its workspace, and at the ends of the executor's lists.
 */
static pg_noinline void
ReleaseAdditions(KeptExecutor *kept)
{
	EState	   *estate = kept->estate;

	ExecResetTupleTable(list_copy_tail(estate->es_tupleTable, kept->nslots),
						false);
	estate->es_tupleTable = list_truncate(estate->es_tupleTable, kept->nslots);
	while (list_length(estate->es_exprcontexts) > kept->nexprcontexts)
		FreeExprContext(linitial(estate->es_exprcontexts), true);
}

static void
ReleaseDescriptors(void *arg)
{
	foreach_ptr(TupleDescData, desc, ((KeptExecutor *) arg)->descriptors)
	{
		if (--desc->tdrefcount == 0)
			FreeTupleDesc(desc);
	}
}

/*
 * A slot pins its table's descriptor through a resource owner, which ends with
 * the execution.  Count those references by hand instead, as typcache.c does.
 * A copy would make each executor of a wide table large.
 */
static void
TakeOverDescriptors(KeptExecutor *kept)
{
	kept->release_descriptors.func = ReleaseDescriptors;
	kept->release_descriptors.arg = kept;
	MemoryContextRegisterResetCallback(kept->context,
									   &kept->release_descriptors);

	foreach_node(TupleTableSlot, slot, kept->estate->es_tupleTable)
	{
		TupleDesc	desc = slot->tts_tupleDescriptor;

		if (desc != NULL && desc->tdrefcount >= 0)
		{
			kept->descriptors = lappend(kept->descriptors, desc);
			desc->tdrefcount++;
			DecrTupleDescRefCount(desc);
		}
	}
}

/* Make what stock leaves for later, and judge what only a build shows. */
static KeptVerdict
PrepareCapture(KeptExecutor *kept)
{
	List	   *writes = KeptWritingNodes(kept);

	foreach_node(ModifyTableState, write, writes)
	{
		if (!KeptPrepareWrite(write))
			return Because(KEPT_UNSUPPORTED_WRITE, "number of tables");
	}
	list_free(writes);

	foreach_node(TupleTableSlot, slot, kept->estate->es_tupleTable)
	{
		/* Another table access method's slots might hold anything. */
		if (!TTS_IS_VIRTUAL(slot) && !TTS_IS_BUFFERTUPLE(slot) &&
			!TTS_IS_MINIMALTUPLE(slot))
			return Because(KEPT_EXTENSION, "table access method");
		if (!TTS_EMPTY(slot))
			kept->null_rows = lappend(kept->null_rows, slot);
	}
	return KEPT_ELIGIBLE;
}

/*
 * Turn a newly built executor into an idle one.  Unless this returns
 * KEPT_ELIGIBLE, it is still an ordinary executor, and ready to run.
 */
KeptVerdict
KeptCapture(KeptExecutor *kept, QueryDesc *queryDesc)
{
	EState	   *estate = kept->estate;
	MemoryContext oldcontext = MemoryContextSwitchTo(kept->context);
	KeptVerdict verdict;

	Assert(queryDesc->estate == estate &&
		   estate->es_query_cxt == kept->context);
	Assert(kept->images == NIL && !estate->es_finished &&
		   estate->es_total_processed == 0);

	verdict = PrepareCapture(kept);
	if (verdict != KEPT_ELIGIBLE)
	{
		MemoryContextSwitchTo(oldcontext);
		return verdict;
	}

	queryDesc->estate = NULL;
	ReleaseResources(kept);
	TakeOverDescriptors(kept);
	KeptCapturePruning(kept);

	/* A workspace has its own of these. */
	foreach_ptr(ExprContext, econtext, estate->es_exprcontexts)
		MemoryContextDelete(econtext->ecxt_per_tuple_memory);

	/* An aggregate takes its own functions out of this list. */
	kept->user_checks = list_copy(kept->function_oids);
	KeptCaptureNodes(kept);
	list_sort(kept->user_checks, list_oid_cmp);
	list_deduplicate_oid(kept->user_checks);

	kept->nslots = list_length(estate->es_tupleTable);
	kept->nexprcontexts = list_length(estate->es_exprcontexts);
	kept->ntargets = list_length(estate->es_opened_result_relations);
	kept->writes = kept->ntargets > 0 || estate->es_rowmarks != NULL;

	/* The directory's hash table has a context that only it knows of. */
	if (estate->es_partition_directory != NULL)
		MemoryContextDeleteChildren(kept->context);
	estate->es_partition_directory = NULL;

	estate->es_snapshot = estate->es_crosscheck_snapshot = InvalidSnapshot;
	estate->es_param_list_info = NULL;
	KeptCaptureImage(kept, estate, sizeof(EState));
	if (estate->es_param_exec_vals != NULL)
		KeptCaptureImage(kept, estate->es_param_exec_vals,
						 list_length(estate->es_plannedstmt->paramExecTypes) *
						 sizeof(ParamExecData));

	kept->suspended = true;
	MemoryContextSwitchTo(oldcontext);
	return KEPT_ELIGIBLE;
}

/*
 * Take the command's number, and open a level in the queue of AFTER triggers.
 */
static pg_noinline void
BeginWriting(EState *estate, int eflags, bool is_new)
{
	estate->es_output_cid = GetCurrentCommandId(true);
	if (estate->es_plannedstmt->commandType == CMD_SELECT &&
		!estate->es_plannedstmt->hasModifyingCTE)
		return;

	/*
	 * a foreign key's action leaves its triggers to the statement that caused
	 * it
	 */
	estate->es_top_eflags = eflags;
	if (!(eflags & EXEC_FLAG_SKIP_TRIGGERS) && !is_new)
		AfterTriggerBeginQuery();
}

/* Undo the start of an execution whose nodes have not been resumed. */
static pg_noinline void
AbandonStart(EState *estate)
{
	if (!(estate->es_top_eflags & EXEC_FLAG_SKIP_TRIGGERS))
		AfterTriggerEndQuery(estate);
	ReleaseTablesAndSnapshots(estate);
}

/*
 * Leave the executor as standard_ExecutorStart() would have built it.  The
 * caller has given it a workspace, and knows that its functions may be called.
 * is_new says that it was built, and so checked, for this very execution.
 *
 * Returns false if it was built for other partitions.  The caller must then
 * delete the workspace, and have an ordinary executor built.
 */
bool
KeptResume(KeptExecutor *kept, QueryDesc *queryDesc, int eflags, bool is_new)
{
	EState	   *estate = kept->estate;
	MemoryContext oldcontext = MemoryContextSwitchTo(kept->workspace);

	Assert(!kept->suspended && kept->item.pins > 0);
	Assert(queryDesc->estate == NULL &&
		   queryDesc->plannedstmt == estate->es_plannedstmt);
	Assert(queryDesc->operation == estate->es_plannedstmt->commandType &&
		   queryDesc->sourceText != NULL);

	KeptFurnishWorkspace(kept, queryDesc->params);
	if (kept->parameters != NIL)
		KeptCompileParameters(kept, queryDesc->params);

	estate->es_sourceText = queryDesc->sourceText;
	estate->es_queryEnv = queryDesc->queryEnv;
	estate->es_top_eflags = eflags | EXEC_FLAG_SKIP_TRIGGERS;
	estate->es_snapshot = RegisterSnapshot(queryDesc->snapshot);
	if (queryDesc->crosscheck_snapshot != InvalidSnapshot)
		estate->es_crosscheck_snapshot =
			RegisterSnapshot(queryDesc->crosscheck_snapshot);
	if (kept->writes)
		BeginWriting(estate, eflags, is_new);

	/* In stock, a write that is refused here has used its command's number. */
	if (likely(!is_new))
		KeptCheckTables(kept);
	if (unlikely(estate->es_part_prune_infos != NIL) && !KeptPruneAgain(kept))
	{
		AbandonStart(estate);
		MemoryContextSwitchTo(oldcontext);
		return false;
	}
	foreach_ptr(KeptAction, action, kept->to_resume)
		action->function(action->node);
	if (unlikely(queryDesc->instrument_options != 0))
		KeptInstrument(kept, queryDesc->instrument_options);

	queryDesc->estate = estate;
	queryDesc->planstate = kept->root;
	queryDesc->tupDesc = kept->result_desc;
	MemoryContextSwitchTo(oldcontext);
	return true;
}

/* Has an extension added nothing that we cannot undo? */
static inline bool
IsIntact(KeptExecutor *kept, QueryDesc *queryDesc)
{
	EState	   *estate = kept->estate;

	return queryDesc->planstate == kept->root &&
		(estate->es_subplanstates == NIL ||
		 list_length(estate->es_subplanstates) ==
		 list_length(estate->es_plannedstmt->subplans)) &&
		(estate->es_opened_result_relations == NIL ?
		 estate->es_trig_target_relations == NIL :
		 list_length(estate->es_opened_result_relations) == kept->ntargets) &&
		estate->es_jit == NULL;
}

/*
 * End the execution, after which the executor may be gone.  Returns false if
 * standard_ExecutorEnd() must do that, and free the executor
 * (EXECUTOR_REUSE-4).
 */
bool
KeptSuspend(KeptExecutor *kept, QueryDesc *queryDesc)
{
	MemoryContext oldcontext;

	Assert(queryDesc->estate == kept->estate && kept->workspace != NULL &&
		   !kept->suspended);

	if (unlikely(!IsIntact(kept, queryDesc)))
	{
		/* it expects each slot to have a pin that it can release */
		foreach_ptr(TupleDescData, desc, kept->descriptors)
			IncrTupleDescRefCount(desc);

		/* and it is to free the memory for scans with the workspace */
		kept->estate->es_query_cxt = kept->workspace->parent;
		return false;
	}

	oldcontext = MemoryContextSwitchTo(kept->workspace);
	ReleaseResources(kept);
	if (unlikely(list_length(kept->estate->es_tupleTable) != kept->nslots ||
				 list_length(kept->estate->es_exprcontexts) != kept->nexprcontexts))
		ReleaseAdditions(kept);
	MemoryContextSwitchTo(oldcontext);

	queryDesc->estate = NULL;
	queryDesc->planstate = NULL;
	queryDesc->tupDesc = NULL;
	queryDesc->totaltime = NULL;
	KeptReturnWorkspace(kept);
	return true;
}
