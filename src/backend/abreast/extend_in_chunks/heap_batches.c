/*-------------------------------------------------------------------------
 *
 * heap_batches.c
 *	  Extension of large TOAST tables by many pages at a time.
 *
 * Each extension costs system calls, and the heap's entry in the size cache.
 * RelationAddBlocks() can already add many pages and offer them to others; this
 * only chooses how many.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/extend_in_chunks/heap_batches.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "abreast/core.h"
#include "abreast/extend_in_chunks.h"
#include "storage/bufmgr.h"
#include "utils/guc.h"
#include "utils/rel.h"

typedef enum HeapBatchCounter
{
	BATCH_EXTENSIONS,
	BATCH_PAGES_REQUESTED,
} HeapBatchCounter;

static AbreastCounterGroup HeapBatchCounters = {
	.counter_names = {
		[BATCH_EXTENSIONS] = "extensions",
		[BATCH_PAGES_REQUESTED] = "pages_requested",
	}
};

/* A smaller heap grows as in stock (EXTEND_IN_CHUNKS-1). */
#define MIN_BATCHED_PAGES	1024

/* A batch is at most this small a part of the heap (EXTEND_IN_CHUNKS-2). */
#define BATCH_FRACTION		64

static bool extend_in_batches = true;

static void
HeapBatchDefineSettings(void)
{
	DefineCustomBoolVariable("abreast.extend_in_chunks",
							 "Extends large TOAST tables by many pages at a time.",
							 NULL,
							 &extend_in_batches,
							 true,
							 PGC_SUSET, 0,
							 NULL, NULL, NULL);
}

/*
 * How many pages to add to a heap, where stock would add "wanted" and the
 * caller can add "limit".
 */
uint32
AbreastHeapBatchPages(Relation relation, bool use_fsm, uint32 wanted,
					  uint32 limit)
{
	BlockNumber size;
	uint32		batch;

	/*
	 * A batch changes where later rows go, so their order must not show
	 * (EXTEND_IN_CHUNKS-3).
	 */
	if (!extend_in_batches || !use_fsm ||
		relation->rd_rel->relkind != RELKIND_TOASTVALUE)
		return wanted;

	/*
	 * The last size that we saw will do.  Truncation resets it, so it can
	 * only be too small, and the extension will bring it up to date.
	 */
	size = RelationGetSmgr(relation)->smgr_cached_nblocks[MAIN_FORKNUM];
	if (size == InvalidBlockNumber)
		size = RelationGetNumberOfBlocks(relation);

	batch = Min(size / BATCH_FRACTION, limit);
	if (size < MIN_BATCHED_PAGES || batch <= wanted)
		return wanted;

	AbreastCount(&HeapBatchCounters, BATCH_EXTENSIONS);
	AbreastCountMany(&HeapBatchCounters, BATCH_PAGES_REQUESTED, batch);
	return batch;
}

const AbreastDescriptor abreast_extend_in_chunks_descriptor = {
	.define_settings = HeapBatchDefineSettings,
	.counters = {&HeapBatchCounters},
};
