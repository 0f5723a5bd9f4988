/*-------------------------------------------------------------------------
 *
 * kept_check.c
 *	  The checks that assert-enabled builds make of a kept executor.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/executor/kept_check.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "catalog/objectaccess.h"
#include "executor/executor.h"
#include "kept_internal.h"
#include "utils/memutils.h"
#include "utils/reltrigger.h"

#ifdef USE_ASSERT_CHECKING

/* An idle executor holds nothing (EXECUTOR-3), and is as it was built (EXECUTOR-4). */
void
KeptAssertIdle(KeptExecutor *kept)
{
	EState	   *estate = kept->estate;

	Assert(kept->suspended && kept->workspace == NULL && kept->item.pins == 0);
	Assert(kept->context->firstchild == NULL);
	Assert(estate->es_snapshot == InvalidSnapshot && estate->es_crosscheck_snapshot == InvalidSnapshot);
	Assert(estate->es_param_list_info == NULL && !estate->es_finished);

	Assert(list_length(estate->es_tupleTable) == kept->nslots);
	Assert(list_length(estate->es_exprcontexts) == kept->nexprcontexts);
	for (Index i = 0; i < estate->es_range_table_size; i++)
		Assert(estate->es_relations[i] == NULL);
	foreach_ptr(ExprContext, econtext, estate->es_exprcontexts)
		Assert(econtext->ecxt_callbacks == NULL);
	foreach_ptr(KeptImage, image, kept->images)
		Assert(memcmp(image->original, image->bytes, image->size) == 0);

	/* a slot is empty, or else is an outer join's row of nulls */
	foreach_node(TupleTableSlot, slot, estate->es_tupleTable)
	{
		Assert(!TTS_SHOULDFREE(slot) && (TTS_EMPTY(slot) || TTS_IS_VIRTUAL(slot)));
		for (int i = 0; i < slot->tts_nvalid; i++)
			Assert(slot->tts_isnull[i]);
	}

	/* only a scan has a descriptor for what it scans */
	foreach_ptr(KeptAction, action, kept->to_resume)
	{
		ScanState  *scan = (ScanState *) action->node;

		if (action->node->scandesc != NULL)
			Assert(scan->ss_currentRelation == NULL && scan->ss_currentScanDesc == NULL);
	}
}

/* Has nothing changed since we decided to use the executor? */
static bool
IsCurrent(KeptExecutor *kept, CachedPlan *cached)
{
	return cached->is_valid && KeptFunctionsAreCurrent(kept) && KeptRolesAreCurrent(kept);
}

/* The triggers are those that the table has now (EXECUTOR-10). */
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

		Assert(a->tgoid == b->tgoid && a->tgfoid == b->tgfoid && strcmp(a->tgname, b->tgname) == 0);
		Assert(a->tgtype == b->tgtype && a->tgenabled == b->tgenabled);
		Assert(a->tgdeferrable == b->tgdeferrable && a->tginitdeferred == b->tginitdeferred);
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
	if (IsA(kept->root, ModifyTableState))
		AssertSameTriggers(((ModifyTableState *) kept->root)->resultRelInfo->ri_TrigDesc,
						   ((ModifyTableState *) fresh->root)->resultRelInfo->ri_TrigDesc);
}

/*
 * Build the executor that stock would have built for this execution.  The user
 * must be allowed to (EXECUTOR-7), and it must have the same row types
 * (EXECUTOR-1) and the same functions (EXECUTOR-6) as the kept one.
 */
void
KeptAssertAsIfNew(KeptExecutor *kept, CachedPlan *cached, QueryDesc *queryDesc, int eflags)
{
	QueryDesc	copy = *queryDesc;
	KeptExecutor *fresh;
	MemoryContext context;
	MemoryContext oldcontext;

	/* an extension must not hear of a second build */
	if (object_access_hook != NULL || ExecutorCheckPerms_hook != NULL)
		return;

	context = AllocSetContextCreate(CurrentMemoryContext, "Kept executor check", ALLOCSET_SMALL_SIZES);
	oldcontext = MemoryContextSwitchTo(context);
	copy.estate = NULL;
	PG_TRY();
	{
		fresh = KeptBuild(&copy, eflags | EXEC_FLAG_SKIP_TRIGGERS);
	}
	PG_CATCH();
	{
		/* to raise what only stock would have raised would hide the fault */
		Assert(ERRCODE_TO_CATEGORY(geterrcode()) != ERRCODE_SYNTAX_ERROR_OR_ACCESS_RULE_VIOLATION ||
			   !IsCurrent(kept, cached));
		PG_RE_THROW();
	}
	PG_END_TRY();

	if (fresh != NULL)
	{
		bool		captured = KeptCapture(fresh, &copy);

		Assert(captured);
		if (IsCurrent(kept, cached))
			AssertAlike(kept, fresh);
	}
	MemoryContextSwitchTo(oldcontext);
	MemoryContextDelete(context);
}

#endif							/* USE_ASSERT_CHECKING */
