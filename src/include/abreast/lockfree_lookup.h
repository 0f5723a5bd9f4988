/*-------------------------------------------------------------------------
 *
 * lockfree_lookup.h
 *	  Finding pages without the mapping locks.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * src/include/abreast/lockfree_lookup.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef ABREAST_LOCKFREE_LOOKUP_H
#define ABREAST_LOCKFREE_LOOKUP_H

#include "abreast/core.h"
#include "executor/instrument.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "storage/buf_internals.h"
#include "utils/rel.h"

typedef enum BufferHintCounter
{
	HINTS_LOCKFREE,
	HINTS_LOCKED,
	HINTS_WRONG_PINS,
	HINTS_DISPLACED,
} BufferHintCounter;

extern PGDLLIMPORT AbreastCounterGroup AbreastBufferHintCounters;

#define HINTS_PER_SET	((int) (COHERENCY_LINE_SIZE / sizeof(uint64)))

/* A hint is a Buffer and an odd check value of its tag, or zero for none. */
#define MakeHint(check, buffer) (((uint64) (buffer) << 32) | (check))
#define HintCheck(hint)			((uint32) (hint))
#define HintDescriptor(hint)	GetBufferDescriptor((uint32) ((hint) >> 32) - 1)

/* GUC abreast.lockfree_lookup */
extern PGDLLIMPORT bool abreast_buffer_hints;

#ifdef PG_HAVE_ATOMIC_U64_SIMULATION
#define BufferHintsEnabled()	false
#else
#define BufferHintsEnabled()	abreast_buffer_hints
#endif

extern PGDLLIMPORT pg_atomic_uint64 *AbreastBufferHints;
extern PGDLLIMPORT uint64 AbreastNumBufferHintSets;

extern void AbreastBufferHintRemember(const BufferTag *tag, int buf_id);
extern void AbreastBufferHintForget(const BufferTag *tag);

#ifdef USE_ASSERT_CHECKING
extern void AbreastAssertBufferIsMapped(BufferDesc *buf);
#else
#define AbreastAssertBufferIsMapped(buf) ((void) 0)
#endif

/*
 * The set in which a tag's hint belongs, and its check value.
 *
 * This is not the mapping table's hash, which takes several times as long.
 * The last multiplier is 2^64 over the golden ratio, so a run of blocks is
 * spread evenly over the sets.
 */
static inline pg_atomic_uint64 *
BufferHintSet(const BufferTag *tag, uint32 *check)
{
	uint64		hash = ((uint64) tag->dbOid << 32 | tag->spcOid) +
		((uint64) tag->forkNum << 30);

	hash = hash * UINT64CONST(0xD6E8FEB86659FD93) +
		((uint64) tag->relNumber << 32 | tag->blockNum);
	hash *= UINT64CONST(0x9E3779B97F4A7C15);
	*check = (uint32) (hash ^ (hash >> 31)) | 1;
	return &AbreastBufferHints[((hash >> 32) *
								AbreastNumBufferHintSets >> 32) * HINTS_PER_SET];
}

/*
 * A buffer that had this tag a moment ago, or NULL, which proves nothing
 * (LOCKFREE_LOOKUP-1).
 */
static inline BufferDesc *
BufferHintFind(const BufferTag *tag)
{
	pg_atomic_uint64 *set;
	uint32		check;

	if (!BufferHintsEnabled())
		return NULL;

	set = BufferHintSet(tag, &check);
	for (int i = 0; i < HINTS_PER_SET; i++)
	{
		uint64		hint = pg_atomic_read_u64(&set[i]);

		if (HintCheck(hint) == check)
			return BufferTagsEqual(&HintDescriptor(hint)->tag, tag) ?
				HintDescriptor(hint) : NULL;
	}
	return NULL;
}

/*
 * Where a block of a relation probably is in the pool, or NULL.  This does not
 * wait for the buffer's descriptor, and is good only for prefetching.
 */
static inline Page
BufferHintGuessPage(Relation rel, BlockNumber block)
{
	BufferTag	tag;
	pg_atomic_uint64 *set;
	uint32		check;

	if (!BufferHintsEnabled())
		return NULL;

	InitBufferTag(&tag, &rel->rd_locator, MAIN_FORKNUM, block);
	set = BufferHintSet(&tag, &check);
	for (int i = 0; i < HINTS_PER_SET; i++)
	{
		uint64		hint = pg_atomic_read_u64(&set[i]);

		if (HintCheck(hint) == check)
			return BufferGetPage((Buffer) (hint >> 32));
	}
	return NULL;
}

/*
 * Account for pages of a relation as for hits in shared buffers, without a
 * ring.
 */
static inline void
CountBufferHits(Relation rel, int pages)
{
	pgBufferUsage.shared_blks_hit += pages;
	if (pgstat_should_count_relation(rel))
	{
		rel->pgstat_info->counts.blocks_fetched += pages;
		rel->pgstat_info->counts.blocks_hit += pages;
	}
	pgstat_count_io_op(IOOBJECT_RELATION, IOCONTEXT_NORMAL, IOOP_HIT, pages, 0);
	if (VacuumCostActive)
		VacuumCostBalance += pages * VacuumCostPageHit;
}

#endif							/* ABREAST_LOCKFREE_LOOKUP_H */
