/*-------------------------------------------------------------------------
 *
 * cache_lines.c
 *	  Keeps what different backends write on different cache lines.
 *
 * The patches space PostgreSQL's per-backend arrays out with the inline
 * functions of abreast/separate_cache_lines.h.  This file has the setting, and
 * what cannot be inline.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/separate_cache_lines/cache_lines.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "abreast/core.h"
#include "abreast/eviction_padding.h"
#include "abreast/separate_cache_lines.h"
#include "storage/buf_internals.h"
#include "storage/proc.h"
#include "utils/backend_status.h"
#include "utils/guc.h"

typedef enum AlignmentCounter
{
	ALIGNMENT_CHUNKS_ALIGNED,
	ALIGNMENT_CHUNKS_UNALIGNED,
} AlignmentCounter;

static AbreastCounterGroup AlignmentCounters = {
	.counter_names = {
		[ALIGNMENT_CHUNKS_ALIGNED] = "chunks_aligned",
		[ALIGNMENT_CHUNKS_UNALIGNED] = "chunks_unaligned",
	}
};

/*
 * A parallel context has about one chunk for each key.  Allow for a few more.
 */
#define UNKEYED_CHUNKS			8

/*
 * A padded type must not outgrow its padding (SEPARATE_CACHE_LINES-2).
 * PostgreSQL does not pad descriptors where pointers are 32 bits wide.
 */
#if SIZEOF_VOID_P == 8
StaticAssertDecl(sizeof(BufferDesc) <= BUFFERDESC_PAD_TO_SIZE,
				 "BufferDesc has outgrown BufferDescPadded");
StaticAssertDecl(sizeof(BufferDescPadded) % COHERENCY_LINE_SIZE == 0,
				 "BufferDescPadded must be a whole number of cache lines");
#endif
StaticAssertWholeLines(LWLockPadded);
StaticAssertDecl(COHERENCY_LINE_SIZE % sizeof(ConditionVariableMinimallyPadded) == 0,
				 "ConditionVariableMinimallyPadded must not straddle cache lines");

bool		abreast_separate_cache_lines = true;
bool		AbreastMultiXactSlotsUsed = false;

static void
AlignmentDefineSettings(void)
{
	DefineCustomBoolVariable("abreast.separate_cache_lines",
							 "Keeps what different backends write on different cache lines.",
							 NULL,
							 &abreast_separate_cache_lines,
							 true,
							 PGC_POSTMASTER, 0,
							 NULL, NULL, NULL);
}

/* Tell the view abreast_shmem_layout the strides of PostgreSQL's hot arrays. */
static void
NoteStrides(void)
{
	Size		fast_path_size =
		MAXALIGN(FastPathLockGroupsPerBackend * sizeof(uint64)) +
		MAXALIGN(FastPathLockSlotsPerBackend() * sizeof(Oid));

	AbreastNoteHotArray("Buffer Descriptors", sizeof(BufferDescPadded));
	AbreastNoteHotArray("PGPROC structures", sizeof(PGPROC));
	AbreastNoteHotArray("Fast-Path Lock Array",
						BackendSlotStride(fast_path_size));
	AbreastNoteHotArray("Backend Status Array",
						BackendSlotStride(sizeof(PgBackendStatus)));
	AbreastNoteHotArray("Backend Activity Buffer",
						BackendSlotStride(pgstat_track_activity_query_size));
}

/*
 * Move the slots of an array that was filled in packed to their stride.  The
 * array has room for that, and nothing may point into it yet.
 */
void
AbreastSpreadBackendSlots(void *array, Size size, int count)
{
	char	   *start = array;

	/* last first, so that no slot is overwritten before it has moved */
	for (int i = count - 1; i > 0; i--)
		memmove(start + i * BackendSlotStride(size), start + i * size, size);
}

/*
 * The bytes to add to a parallel context's segment for AbreastShmTocPadding()
 * to spend.  Extensions have the estimate macros compiled in, so the padding
 * cannot be counted there.
 */
Size
AbreastShmTocSlack(Size nkeys)
{
	if (!abreast_separate_cache_lines)
		return 0;
	return mul_size(add_size(nkeys, UNKEYED_CHUNKS), PG_CACHE_LINE_SIZE);
}

/*
 * How far down to move a chunk that would start at the given address.  Chunks
 * are handed out downwards, so one that starts on a line shares none with the
 * next.  The caller holds a spinlock.
 */
Size
AbreastShmTocPadding(uintptr_t chunk, Size *slack)
{
	Size		padding = chunk % PG_CACHE_LINE_SIZE;

	/*
	 * spend only slack (SEPARATE_CACHE_LINES-3), and not all: zero would mean
	 * "do not ask"
	 */
	if (padding >= *slack)
	{
		AbreastCount(&AlignmentCounters, ALIGNMENT_CHUNKS_UNALIGNED);
		return 0;
	}
	*slack -= padding;
	AbreastCount(&AlignmentCounters, ALIGNMENT_CHUNKS_ALIGNED);
	return padding;
}

const AbreastDescriptor abreast_separate_cache_lines_descriptor = {
	.define_settings = AlignmentDefineSettings,
	.shmem_size = AbreastMappingTableSpareSize,
	.shmem_init = NoteStrides,
	.counters = {&AlignmentCounters},
};
