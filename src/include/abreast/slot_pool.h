/*-------------------------------------------------------------------------
 *
 * slot_pool.h
 *	  Slots in which busy backends add up counts for a table that all share.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * src/include/abreast/slot_pool.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef ABREAST_SLOT_POOL_H
#define ABREAST_SLOT_POOL_H

#include "abreast/core.h"
#include "access/xact.h"
#include "storage/lwlock.h"
#include "storage/procnumber.h"
#include "storage/spin.h"

/* While slots are to spare, a backend may have so many times its own. */
#define SLOT_LOAN_FACTOR	8

/* Adds a slot to the shared table.  It must not fail. */
typedef void (*SlotMerger) (const void *slot, ProcNumber owner);

/* A group that counts for a pool starts with these counters. */
typedef enum SlotPoolCounter
{
	SLOT_POOL_MERGED,
	SLOT_POOL_VISITS,
	SLOT_POOL_JOINS,
	SLOT_POOL_REFUSALS,
	NUM_SLOT_POOL_COUNTERS,
} SlotPoolCounter;

#define SLOT_POOL_COUNTER_NAMES \
	[SLOT_POOL_MERGED] = "slots_merged", \
	[SLOT_POOL_VISITS] = "areas_visited", \
	[SLOT_POOL_JOINS] = "areas_listed", \
	[SLOT_POOL_REFUSALS] = "pool_empty"

/*
 * The lock guards the other fields, the blocks, and the area's bit.  But the
 * owner may advance used_at without it, and add to its slots (CORE-16).
 */
typedef struct SlotArea
{
	LWLock		lock;
	uint64		round;			/* advances whenever slots are drained; zero
								 * until the area is first used */
	TimestampTz used_at;
	slock_t		mutex;			/* is needed too, to advance the round */
	bool		has_slots;		/* saves reading an empty area's blocks */
	int			num_blocks;
	struct SlotBlock *first;
	struct SlotBlock *current;	/* the blocks after this one are empty */
} SlotArea;

/* A process's handle on a pool.  Its user fills in the first eight fields. */
typedef struct SlotPool
{
	const char *name;			/* of its shared memory */
	Size		slot_size;
	int			slots_per_backend;
	int64		idle_usecs;		/* an area unused for so long is retired */
	int			misses_per_slot;	/* before a full area drains itself */
	SlotMerger	merge;
	LWLock	   *table_lock;		/* held around merge(), or NULL */
	AbreastCounterGroup *counters;	/* or NULL */

	int			slots_per_block;
	int			blocks_per_backend;
	int			num_blocks;
	char	   *areas;
	char	   *blocks;
	pg_atomic_uint32 *listed;	/* a bit for each area that has blocks */
	struct SlotPoolControl *control;

	SlotArea   *mine;			/* NULL until we first ask for room */
	struct SlotPool *next_used; /* another pool in which we have an area */
	int			misses;			/* counts with no slot since we last asked */
	bool		wants_room;
	bool		was_refused;
} SlotPool;

/* While the server starts */
extern Size AbreastSlotPoolShmemSize(SlotPool *pool);
extern void AbreastSlotPoolShmemInit(SlotPool *pool);

/* To count */
extern uint64 AbreastLockMySlots(SlotPool *pool);
extern void *AbreastTakeSlot(SlotPool *pool);
extern void AbreastUnlockMySlots(SlotPool *pool);

/*
 * A cheaper way to add to slots that were taken in that round (CORE-16).  It
 * takes a spinlock, unless it returns false because the round has ended.
 */
static inline bool
HoldMySlots(SlotPool *pool, uint64 round)
{
	TimestampTz now = GetCurrentStatementStartTimestamp();
	SlotArea   *area = pool->mine;

	if (unlikely(area == NULL))
		return false;
	area->used_at = Max(area->used_at, now);
	SpinLockAcquire(&area->mutex);
	if (likely(area->round == round))
		return true;
	SpinLockRelease(&area->mutex);
	return false;
}

static inline void
ReleaseMySlots(SlotPool *pool)
{
	SpinLockRelease(&pool->mine->mutex);
}

/* With the table's lock, if it has one */
extern void AbreastMakeRoomForSlots(SlotPool *pool);
extern void AbreastDrainSlotPool(SlotPool *pool);

/* With no lock */
extern void AbreastSlotsBeforeClientWait(void);

/* When no other process is left */
extern void AbreastDrainSlotPoolAtShutdown(SlotPool *pool, SlotMerger merge);

#endif							/* ABREAST_SLOT_POOL_H */
