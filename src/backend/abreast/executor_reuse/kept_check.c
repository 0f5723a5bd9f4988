/*-------------------------------------------------------------------------
 *
 * kept_check.c
 *	  The checks that assert-enabled builds make of a kept executor.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/executor_reuse/kept_check.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "abreast/self_check.h"
#include "abreast/stack_use.h"
#include "catalog/objectaccess.h"
#include "executor/executor.h"
#include "kept_internal.h"
#include "storage/lock.h"
#include "storage/sinval.h"
#include "utils/memutils.h"
#include "utils/reltrigger.h"

#ifdef USE_ASSERT_CHECKING

/*
 * An idle executor holds nothing (EXECUTOR_REUSE-3), and is as it was built
 * (EXECUTOR_REUSE-4).
 */
void
KeptAssertIdle(KeptExecutor *kept)
{
	EState	   *estate = kept->estate;

	Assert(kept->suspended && kept->workspace == NULL && kept->item.pins == 0);
	Assert(kept->context->firstchild == NULL);
	Assert(estate->es_snapshot == InvalidSnapshot &&
		   estate->es_crosscheck_snapshot == InvalidSnapshot);
	Assert(estate->es_param_list_info == NULL && !estate->es_finished);
	Assert(estate->es_partition_directory == NULL &&
		   estate->es_part_prune_states == NIL);

	KeptCompareBytes(kept);
	for (Index i = 0; i < estate->es_range_table_size; i++)
		Assert(estate->es_relations[i] == NULL);
	foreach_ptr(ExprContext, econtext, estate->es_exprcontexts)
		Assert(econtext->ecxt_callbacks == NULL);

	/* two images of one struct must agree */
	foreach_ptr(KeptImage, image, kept->images)
		Assert(memcmp(image->original, image->bytes, image->size) == 0);

	/* a slot is empty, or else is an outer join's row of nulls */
	foreach_node(TupleTableSlot, slot, estate->es_tupleTable)
	{
		Assert(!TTS_SHOULDFREE(slot) &&
			   (TTS_EMPTY(slot) || TTS_IS_VIRTUAL(slot)));
		for (int i = 0; i < slot->tts_nvalid; i++)
			Assert(slot->tts_isnull[i]);
	}

	/* only a scan has a descriptor for what it scans */
	foreach_ptr(KeptAction, action, kept->to_resume)
	{
		ScanState  *scan = (ScanState *) action->node;

		if (action->node->scandesc != NULL)
			Assert(scan->ss_currentRelation == NULL &&
				   scan->ss_currentScanDesc == NULL);
	}
}

/*
 * Has nothing changed since we began to check the executor, when the count of
 * invalidations was this?
 */
static bool
IsCurrent(KeptExecutor *kept, CachedPlan *cached, uint64 invalidations)
{
	return cached->is_valid && KeptFunctionsAreCurrent(kept) &&
		SharedInvalidMessageCounter == invalidations;
}

/*
 * Could the error have come from anything but the statement and the catalogs?
 */
static bool
IsAccident(int sqlstate)
{
	switch (ERRCODE_TO_CATEGORY(sqlstate))
	{
		case ERRCODE_INSUFFICIENT_RESOURCES:
		case ERRCODE_OPERATOR_INTERVENTION:
		case ERRCODE_SYSTEM_ERROR:
		case ERRCODE_TRANSACTION_ROLLBACK:
			return true;
		default:
			return sqlstate == ERRCODE_LOCK_NOT_AVAILABLE;
	}
}

/* How many locks the session holds, each counted once. */
static int
CountLocks(void)
{
	HASH_SEQ_STATUS status;
	LOCALLOCK  *lock;
	int			count = 0;

	hash_seq_init(&status, GetLockMethodLocalHash());
	while ((lock = hash_seq_search(&status)) != NULL)
		count += lock->nLocks > 0;
	return count;
}

/* The triggers are those that the table has now (EXECUTOR_REUSE-10). */
static void
AssertSameTriggers(TriggerDesc *kept, TriggerDesc *fresh)
{
	Assert((kept == NULL) == (fresh == NULL));
	if (kept == NULL || fresh == NULL)
		return;
	Assert(kept->numtriggers == fresh->numtriggers);
	for (int i = 0; i < kept->numtriggers; i++)
	{
		Trigger    *a = &kept->triggers[i];
		Trigger    *b = &fresh->triggers[i];

		Assert(a->tgoid == b->tgoid && a->tgfoid == b->tgfoid &&
			   strcmp(a->tgname, b->tgname) == 0);
		Assert(a->tgtype == b->tgtype && a->tgenabled == b->tgenabled);
		Assert(a->tgdeferrable == b->tgdeferrable &&
			   a->tginitdeferred == b->tginitdeferred);
		Assert(strcmp(a->tgqual ? a->tgqual : "", b->tgqual ? b->tgqual : "") == 0);
	}
}

static void
AssertAlike(KeptExecutor *kept, KeptExecutor *fresh)
{
	ListCell   *ours;
	ListCell   *theirs;

	Assert(equalRowTypes(kept->result_desc, fresh->result_desc));
	Assert(equal(kept->function_oids, fresh->function_oids));
	Assert(equal(kept->user_checks, fresh->user_checks));
	Assert(list_length(kept->images) == list_length(fresh->images));
	Assert(list_length(kept->functions) == list_length(fresh->functions));
	Assert(list_length(kept->descriptors) == list_length(fresh->descriptors));

	forboth(ours, kept->functions, theirs, fresh->functions)
	{
		FmgrInfo   *a = lfirst(ours);
		FmgrInfo   *b = lfirst(theirs);

		Assert(a->fn_oid == b->fn_oid && a->fn_addr == b->fn_addr);
		Assert(a->fn_strict == b->fn_strict && a->fn_stats == b->fn_stats);
	}
	forboth(ours, kept->descriptors, theirs, fresh->descriptors)
		Assert(equalTupleDescs(lfirst(ours), lfirst(theirs)));

	Assert(kept->estate->es_output_cid == fresh->estate->es_output_cid);
	Assert(kept->ntargets == fresh->ntargets);
	forboth(ours, kept->estate->es_opened_result_relations,
			theirs, fresh->estate->es_opened_result_relations)
		AssertSameTriggers(lfirst_node(ResultRelInfo, ours)->ri_TrigDesc,
						   lfirst_node(ResultRelInfo, theirs)->ri_TrigDesc);

	/* It has the same partitions and the same columns. */
	Assert(equal(kept->estate->es_part_prune_results,
				 fresh->estate->es_part_prune_results));
	Assert(list_length(kept->row_types) == list_length(fresh->row_types));
	forboth(ours, kept->row_types, theirs, fresh->row_types)
		Assert(equalRowTypes(lfirst(ours), lfirst(theirs)));
}

/*
 * Each write has made the transition tables and the routing that a build would
 * have (EXECUTOR_REUSE-10), and will be run to its end.
 */
static void
AssertSameWrites(KeptExecutor *kept, KeptExecutor *fresh)
{
	List	   *our_writes = KeptWritingNodes(kept);
	List	   *their_writes = KeptWritingNodes(fresh);
	ListCell   *ours;
	ListCell   *theirs;

	Assert(list_length(our_writes) == list_length(their_writes));
	forboth(ours, our_writes, theirs, their_writes)
	{
		ModifyTableState *a = lfirst(ours);
		ModifyTableState *b = lfirst(theirs);

		Assert(a->ps.plan == b->ps.plan && !a->mt_done);
		Assert((a->mt_transition_capture == NULL) ==
			   (b->mt_transition_capture == NULL));
		Assert((a->mt_oc_transition_capture == NULL) ==
			   (b->mt_oc_transition_capture == NULL));
		Assert((a->mt_partition_tuple_routing == NULL) ==
			   (b->mt_partition_tuple_routing == NULL));
	}
}

static void
BuildAndCompare(KeptExecutor *kept, CachedPlan *cached, QueryDesc copy,
				int eflags, uint64 invalidations)
{
	KeptExecutor *fresh;
	KeptVerdict verdict;

	copy.estate = NULL;
	fresh = KeptBuild(&copy, eflags | EXEC_FLAG_SKIP_TRIGGERS);
	if (fresh == NULL)
		return;
	if (IsCurrent(kept, cached, invalidations))
		AssertSameWrites(kept, fresh);
	verdict = KeptCapture(fresh, &copy);
	Assert(verdict == KEPT_ELIGIBLE);
	if (IsCurrent(kept, cached, invalidations))
		AssertAlike(kept, fresh);
}

/*
 * Build the executor that stock would have built for this execution.  The user
 * must be allowed to (EXECUTOR_REUSE-7), and it must have the same row types
 * (EXECUTOR_REUSE-1) and the same functions (EXECUTOR_REUSE-6) as the kept one.
 *
 * That build must not make up for anything that resuming left undone.  So it
 * may raise no error, take no new lock, and not be the first to use the
 * command's number.
 */
void
KeptAssertAsIfNew(KeptExecutor *kept, CachedPlan *cached, QueryDesc *queryDesc,
				  int eflags, uint64 invalidations)
{
	bool		command_was_used = CurrentCommandIdIsUsed();
	int			locks = CountLocks();
	MemoryContext oldcontext = CurrentMemoryContext;

#ifdef USE_INJECTION_POINTS
	/* a test's failure is meant for an allocation that every build makes */
	if (abreast_allocation_fault_hook != NULL)
		return;
#endif

	/* An extension must not hear of a second build. */
	if (object_access_hook != NULL || ExecutorCheckPerms_hook != NULL)
		return;

	/* Reading a catalog would take these in, and the stack might overflow. */
	if (AbreastInvalidationsArePending() || StackIsDeep())
		return;

	MemoryContextSwitchTo(AllocSetContextCreate(oldcontext,
												"Kept executor check",
												ALLOCSET_SMALL_SIZES));
	PG_TRY();
	{
		BuildAndCompare(kept, cached, *queryDesc, eflags, invalidations);
	}
	PG_CATCH();
	{
		Assert(IsAccident(geterrcode()) ||
			   !IsCurrent(kept, cached, invalidations));
		PG_RE_THROW();
	}
	PG_END_TRY();
	MemoryContextDelete(MemoryContextSwitchTo(oldcontext));

	Assert(CurrentCommandIdIsUsed() == command_was_used);
	Assert(CountLocks() == locks);
}

#endif							/* USE_ASSERT_CHECKING */
