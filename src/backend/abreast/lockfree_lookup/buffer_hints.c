/*-------------------------------------------------------------------------
 *
 * buffer_hints.c
 *	  Hints, which find shared buffers without the mapping locks.
 *
 * The mapping table and its locks remain the truth.  In front of them is a
 * lossy table of hints, with one cache line a set.  This file maintains it,
 * abreast/sweep_partitions.h reads it, and buffer_pin.h follows a hint.  The
 * README has the invariants and the argument for them.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/lockfree_lookup/buffer_hints.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "abreast/lockfree_lookup.h"
#include "miscadmin.h"
#include "utils/guc.h"

AbreastCounterGroup AbreastBufferHintCounters = {
	.counter_names = {
		[HINTS_LOCKFREE] = "lockfree",
		[HINTS_LOCKED] = "locked",
		[HINTS_WRONG_PINS] = "wrong_pins",
		[HINTS_DISPLACED] = "displaced",
	}
};

/* With this load, about one page in ten thousand finds its set full. */
#define BUFFERS_PER_SET 2

bool		abreast_buffer_hints = true;

pg_atomic_uint64 *AbreastBufferHints;
uint64		AbreastNumBufferHintSets;

static void
BufferHintsDefineSettings(void)
{
	DefineCustomBoolVariable("abreast.lockfree_lookup",
							 "Finds pages in shared buffers without the mapping locks.",
							 NULL,
							 &abreast_buffer_hints,
							 true,
							 PGC_SUSET, 0,
							 NULL, NULL, NULL);
}

static Size
BufferHintsShmemSize(void)
{
	return mul_size(NBuffers / BUFFERS_PER_SET,
					HINTS_PER_SET * sizeof(pg_atomic_uint64));
}

static void
BufferHintsShmemInit(void)
{
	bool		found;

	AbreastNumBufferHintSets = NBuffers / BUFFERS_PER_SET;
	AbreastBufferHints = ShmemInitStructAligned("Abreast Buffer Hints",
												BufferHintsShmemSize(),
												PG_CACHE_LINE_SIZE, &found);
	if (!found)
	{
		for (uint64 i = 0; i < AbreastNumBufferHintSets * HINTS_PER_SET; i++)
			pg_atomic_init_u64(&AbreastBufferHints[i], 0);
	}
	AbreastNoteHotArray("Abreast Buffer Hints",
						HINTS_PER_SET * sizeof(pg_atomic_uint64));
}

/*
 * Choose the hint to give up in a full set.  A process that has the mechanism
 * turned off leaves the hints of what it evicts, and those go first.
 */
static int
ChooseHintToReplace(pg_atomic_uint64 *set)
{
	static unsigned int rotation;

	for (int i = 0; i < HINTS_PER_SET; i++)
	{
		uint64		hint = pg_atomic_read_u64(&set[i]);
		uint32		check;

		/* a torn tag only makes for a poor choice */
		if (hint == 0 ||
			BufferHintSet(&HintDescriptor(hint)->tag, &check) != set ||
			check != HintCheck(hint))
			return i;
	}
	AbreastCount(&AbreastBufferHintCounters, HINTS_DISPLACED);
	return (rotation++ + MyProcNumber) % HINTS_PER_SET;
}

/*
 * Note that the mapping table has this tag in this buffer.  The caller holds
 * the tag's mapping lock (LOCKFREE_LOOKUP-5), but others may be writing the
 * same set.  If one of them overwrites our hint, the next lookup puts it back.
 */
void
AbreastBufferHintRemember(const BufferTag *tag, int buf_id)
{
	pg_atomic_uint64 *set;
	uint32		check;
	uint64		wanted;
	int			way = -1;

	if (!BufferHintsEnabled())
		return;

	set = BufferHintSet(tag, &check);
	wanted = MakeHint(check, buf_id + 1);

	/* a reader stops at the first equal check value, so that one must go */
	for (int i = 0; i < HINTS_PER_SET; i++)
	{
		uint64		hint = pg_atomic_read_u64(&set[i]);

		if (hint == wanted)
			return;
		if (HintCheck(hint) == check)
		{
			way = i;
			break;
		}
		if (hint == 0 && way < 0)
			way = i;
	}
	if (way < 0)
		way = ChooseHintToReplace(set);
	pg_atomic_write_u64(&set[way], wanted);
}

/*
 * Make room, now that the tag is leaving the mapping table.
 */
void
AbreastBufferHintForget(const BufferTag *tag)
{
	pg_atomic_uint64 *set;
	uint32		check;

	if (!BufferHintsEnabled())
		return;

	set = BufferHintSet(tag, &check);
	for (int i = 0; i < HINTS_PER_SET; i++)
	{
		if (HintCheck(pg_atomic_read_u64(&set[i])) == check)
			pg_atomic_write_u64(&set[i], 0);
	}
}

#ifdef USE_ASSERT_CHECKING
/*
 * Check that the locked path would have found the buffer that we have pinned.
 * This never waits, so that a test can show that a hit needs no mapping lock.
 */
void
AbreastAssertBufferIsMapped(BufferDesc *buf)
{
	uint32		hash = BufTableHashCode(&buf->tag);
	LWLock	   *lock = BufMappingPartitionLock(hash);

	if (LWLockConditionalAcquire(lock, LW_SHARED))
	{
		int			mapped_id = BufTableLookup(&buf->tag, hash);

		LWLockRelease(lock);
		Assert(mapped_id == buf->buf_id);
	}
}
#endif

static const char *
BufferHintsObstacle(void)
{
	return BufferHintsEnabled() ? NULL :
		_("this platform has no 8-byte atomic operations");
}

const AbreastDescriptor abreast_lockfree_lookup_descriptor = {
	.define_settings = BufferHintsDefineSettings,
	.obstacle = BufferHintsObstacle,
	.shmem_size = BufferHintsShmemSize,
	.shmem_init = BufferHintsShmemInit,
	.counters = {&AbreastBufferHintCounters},
};
