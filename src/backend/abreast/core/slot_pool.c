/*-------------------------------------------------------------------------
 *
 * slot_pool.c
 *	  Slots in which busy backends add up counts for a table that all share.
 *
 * Each ProcNumber has a small area, which borrows blocks of slots from the
 * pool while its backend is busy.  The README has the protocol and its
 * invariants.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/core/slot_pool.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "abreast/slot_pool.h"
#include "access/xact.h"
#include "miscadmin.h"
#include "port/pg_bitutils.h"
#include "storage/ipc.h"
#include "storage/shmem.h"
#include "storage/spin.h"
#include "utils/injection_point.h"
#include "utils/timeout.h"
#include "utils/timestamp.h"

#define TRANCHE_NAME		"AbreastStatementSlots"

/* Small, so that a drain of many backends with few slots maps few pages. */
#define BLOCK_SIZE			2048

/*
 * The pool is large enough for so many backends to have all their slots.  More
 * are served if they need fewer.
 */
#define FULL_BACKENDS		1024

/*
 * A block beyond a backend's own is lent only while one such part of the pool
 * stays free, and loans go back when less than half of that is.  The gap keeps
 * a backend from borrowing again what it has just given back.
 */
#define RESERVE_PARTS		4

/*
 * A backend counts so often in the table before it gets a first block.  One
 * that ends or falls idle sooner never gives a drain anything to do.
 */
#define MISSES_TO_JOIN		8

/* After a refusal: enough that asking again costs little for each count. */
#define MISSES_TO_RETRY		256

/* An idle backend that found a lock taken tries again after so long. */
#define RETRY_USECS			(USECS_PER_SEC / 10)

/*
 * Extensions have only ten timeouts, and a session that asks for one more is
 * ended.  This one is the startup process's, and so is free in any session.
 */
#define IDLE_TIMEOUT		STANDBY_LOCK_TIMEOUT

#define BITS_PER_LIST_WORD	32

typedef struct SlotBlock
{
	struct SlotBlock *next;		/* of the same area, or of the free list */
	int64		used;			/* so many slots, from the first, are taken */
	char		slots[FLEXIBLE_ARRAY_MEMBER];
} SlotBlock;

#define AREA_SIZE CACHELINEALIGN(sizeof(SlotArea))

typedef struct SlotPoolControl
{
	int			tranche;
	slock_t		mutex;			/* guards changes to the rest */
	SlotBlock  *free_blocks;
	int			taken_blocks;	/* that areas have */
	int			touched_blocks; /* the rest have never been handed out */
} SlotPoolControl;

/* The pools in which this process has an area. */
static SlotPool *used_pools;

/* Might one of those areas be listed?  If so, the timer is kept running. */
static bool maybe_listed;

/* Was the timer set with all the areas that are listed now in mind? */
static bool timer_is_current;

static SlotArea *
AreaOf(SlotPool *pool, ProcNumber number)
{
	return (SlotArea *) (pool->areas + number * AREA_SIZE);
}

static int
NumListWords(void)
{
	return (MaxBackends + BITS_PER_LIST_WORD - 1) / BITS_PER_LIST_WORD;
}

static void
CountInPool(SlotPool *pool, SlotPoolCounter counter, uint64 n)
{
	if (pool->counters != NULL)
		AbreastCountMany(pool->counters, counter, n);
}

Size
AbreastSlotPoolShmemSize(SlotPool *pool)
{
	Size		size;

	Assert(pool->slots_per_backend > 0);
	pool->slots_per_block =
		(BLOCK_SIZE - offsetof(SlotBlock, slots)) / pool->slot_size;
	pool->blocks_per_backend =
		(pool->slots_per_backend - 1) / pool->slots_per_block + 1;
	pool->num_blocks =
		pool->blocks_per_backend * Min(MaxBackends, FULL_BACKENDS);

	size = mul_size(MaxBackends, AREA_SIZE);
	size = add_size(size, mul_size(pool->num_blocks, BLOCK_SIZE));
	size = add_size(size, CACHELINEALIGN(sizeof(SlotPoolControl)));
	return add_size(size, NumListWords() * sizeof(pg_atomic_uint32));
}

/* New shared memory is zeroed, so no area or block is touched until used. */
void
AbreastSlotPoolShmemInit(SlotPool *pool)
{
	bool		found;
	char	   *next;

	next = ShmemInitStructAligned(pool->name, AbreastSlotPoolShmemSize(pool),
								  PG_CACHE_LINE_SIZE, &found);
	AbreastNoteHotArray(pool->name, AREA_SIZE);
	pool->areas = next;
	next += MaxBackends * AREA_SIZE;
	pool->blocks = next;
	next += (Size) pool->num_blocks * BLOCK_SIZE;
	pool->control = (SlotPoolControl *) next;
	next += CACHELINEALIGN(sizeof(SlotPoolControl));
	pool->listed = (pg_atomic_uint32 *) next;

	if (!found)
	{
		pool->control->tranche = LWLockNewTrancheId();
		SpinLockInit(&pool->control->mutex);
		for (int i = 0; i < NumListWords(); i++)
			pg_atomic_init_u32(&pool->listed[i], 0);
	}
	LWLockRegisterTranche(pool->control->tranche, TRANCHE_NAME);
}

/* The first listed area from this one on, or INVALID_PROC_NUMBER. */
static ProcNumber
NextListed(SlotPool *pool, ProcNumber from)
{
	uint32		mask = PG_UINT32_MAX << (from % BITS_PER_LIST_WORD);

	for (int i = from / BITS_PER_LIST_WORD; i < NumListWords(); i++)
	{
		uint32		word = pg_atomic_read_u32(&pool->listed[i]) & mask;

		if (word != 0)
			return i * BITS_PER_LIST_WORD + pg_rightmost_one_pos32(word);
		mask = PG_UINT32_MAX;
	}
	return INVALID_PROC_NUMBER;
}

static void
SetListed(SlotPool *pool, ProcNumber number, bool listed)
{
	pg_atomic_uint32 *word = &pool->listed[number / BITS_PER_LIST_WORD];
	uint32		bit = (uint32) 1 << (number % BITS_PER_LIST_WORD);

	Assert(LWLockHeldByMe(&AreaOf(pool, number)->lock));
	if (listed)
		pg_atomic_fetch_or_u32(word, bit);
	else
		pg_atomic_fetch_and_u32(word, ~bit);
}

static bool
MayGrow(SlotPool *pool, int num_blocks)
{
	return num_blocks < pool->blocks_per_backend * SLOT_LOAN_FACTOR;
}

/* How many blocks no area has.  Without the pool's spinlock this is a hint. */
static int
SpareBlocks(SlotPool *pool)
{
#ifdef USE_INJECTION_POINTS
	if (IS_INJECTION_POINT_ATTACHED("slot-pool-empty"))
		return 0;
#endif
	return pool->num_blocks - pool->control->taken_blocks;
}

/* Has our area borrowed blocks that others may need? */
static bool
OwesBlocks(SlotPool *pool)
{
	return pool->mine->num_blocks > pool->blocks_per_backend &&
		SpareBlocks(pool) < pool->num_blocks / (2 * RESERVE_PARTS);
}

/* How many counts a full area sends to the table before it asks for room. */
static int
MissesToWaitFor(SlotPool *pool, int num_blocks)
{
	int			to_empty = num_blocks * pool->slots_per_block *
		pool->misses_per_slot;

	if (pool->was_refused)
		return Max(to_empty, MISSES_TO_RETRY);
	if (num_blocks == 0)
		return MISSES_TO_JOIN;
	return MayGrow(pool, num_blocks) ? 1 : to_empty;
}

/* A count goes to the table for want of a slot. */
static void
NoteNoSlot(SlotPool *pool, int num_blocks)
{
	if (!pool->wants_room)
		pool->wants_room = ++pool->misses >= MissesToWaitFor(pool, num_blocks);
}

/*
 * Lock this backend's area, and return its round.  A slot stays the backend's
 * for the round in which it was taken.
 *
 * If there is no area, this returns zero and takes no lock.  The caller then
 * counts in the table, and calls AbreastMakeRoomForSlots().
 */
uint64
AbreastLockMySlots(SlotPool *pool)
{
	SlotArea   *area = pool->mine;
	TimestampTz now = GetCurrentStatementStartTimestamp();

	if (area == NULL)
	{
		NoteNoSlot(pool, 0);
		return 0;
	}
	LWLockAcquire(&area->lock, LW_EXCLUSIVE);
	area->used_at = Max(area->used_at, now);
	return area->round;
}

void
AbreastUnlockMySlots(SlotPool *pool)
{
	LWLockRelease(&pool->mine->lock);
}

static bool
AreaIsFull(SlotPool *pool, SlotArea *area)
{
	return area->current == NULL ||
		(area->current->used == pool->slots_per_block &&
		 area->current->next == NULL);
}

/*
 * A zeroed slot of our locked area.  If this returns NULL, the caller unlocks
 * the area, counts in the table, and calls AbreastMakeRoomForSlots().
 */
void *
AbreastTakeSlot(SlotPool *pool)
{
	SlotArea   *area = pool->mine;
	void	   *slot;

	Assert(LWLockHeldByMe(&area->lock));
	if (AreaIsFull(pool, area))
	{
		NoteNoSlot(pool, area->num_blocks);
		return NULL;
	}

	/* an area that has blocks is listed (CORE-10) */
	Assert(NextListed(pool, MyProcNumber) == MyProcNumber);
	if (area->current->used == pool->slots_per_block)
		area->current = area->current->next;
	slot = area->current->slots + area->current->used * pool->slot_size;
	memset(slot, 0, pool->slot_size);

	/* if we are killed here, no taken slot has old counts (CORE-13) */
	pg_compiler_barrier();
	area->current->used++;
	area->has_slots = true;
	return slot;
}

/* Merge and free an area's slots.  It keeps its blocks (CORE-12). */
static void
EmptyArea(SlotPool *pool, ProcNumber number, SlotMerger merge)
{
	SlotArea   *area = AreaOf(pool, number);

	if (!area->has_slots)
		return;
	area->has_slots = false;

	/* this waits for whoever holds the slots, and keeps them out (CORE-16) */
	SpinLockAcquire(&area->mutex);
	area->round++;
	SpinLockRelease(&area->mutex);

	for (SlotBlock *block = area->first;; block = block->next)
	{
		CountInPool(pool, SLOT_POOL_MERGED, block->used);
		while (block->used > 0)
			merge(block->slots + --block->used * pool->slot_size, number);
		if (block == area->current)
			break;
	}
	area->current = area->first;
}

/* Empty a locked area, give back its blocks, and take it off the list. */
static void
RetireArea(SlotPool *pool, ProcNumber number)
{
	SlotArea   *area = AreaOf(pool, number);
	SlotBlock  *first = area->first;
	SlotBlock  *last = first;
	int			count = area->num_blocks;

	if (first == NULL)
		return;

	/* a drain may pass the area by only once the table has all (CORE-10) */
	EmptyArea(pool, number, pool->merge);
	SetListed(pool, number, false);

	area->first = area->current = NULL;
	area->num_blocks = 0;
	while (last->next != NULL)
		last = last->next;
	SpinLockAcquire(&pool->control->mutex);
	last->next = pool->control->free_blocks;
	pool->control->free_blocks = first;
	pool->control->taken_blocks -= count;
	SpinLockRelease(&pool->control->mutex);
}

/* An area that was last used before this time is idle. */
static TimestampTz
IdleHorizon(SlotPool *pool)
{
#ifdef USE_INJECTION_POINTS
	if (IS_INJECTION_POINT_ATTACHED("slot-pool-all-busy"))
		return DT_NOBEGIN;
#endif
	return GetCurrentTimestamp() - pool->idle_usecs;
}

/* Move into the table all that any backend had counted before this call. */
void
AbreastDrainSlotPool(SlotPool *pool)
{
	TimestampTz horizon = IdleHorizon(pool);

	Assert(pool->table_lock == NULL || LWLockHeldByMe(pool->table_lock));
#ifdef USE_INJECTION_POINTS
	if (IS_INJECTION_POINT_ATTACHED("slot-pool-all-idle"))
		horizon = DT_NOEND;
#endif

	/* see the bit of each area that has counts by now (CORE-11) */
	pg_read_barrier();
	for (ProcNumber number = NextListed(pool, 0);
		 number != INVALID_PROC_NUMBER;
		 number = NextListed(pool, number + 1))
	{
		SlotArea   *area = AreaOf(pool, number);

		INJECTION_POINT("slot-pool-before-visit", NULL);
		CountInPool(pool, SLOT_POOL_VISITS, 1);
		LWLockAcquire(&area->lock, LW_EXCLUSIVE);
		if (area->used_at < horizon)
		{
			INJECTION_POINT("slot-pool-retiring", NULL);
			RetireArea(pool, number);
		}
		else
			EmptyArea(pool, number, pool->merge);
		LWLockRelease(&area->lock);
	}

	/* and see what was merged from each area that we passed by (CORE-11) */
	pg_read_barrier();
}

/* An empty block, or NULL if the pool has no more than its reserve. */
static SlotBlock *
TakeBlock(SlotPool *pool, int reserve)
{
	SlotPoolControl *control = pool->control;
	SlotBlock  *block;

	if (SpareBlocks(pool) <= reserve)
		return NULL;
	SpinLockAcquire(&control->mutex);
	block = control->free_blocks;
	if (block != NULL)
		control->free_blocks = block->next;
	else if (control->touched_blocks < pool->num_blocks)
		block = (SlotBlock *)
			(pool->blocks + (Size) control->touched_blocks++ * BLOCK_SIZE);
	control->taken_blocks += block != NULL;
	SpinLockRelease(&control->mutex);
	return block;
}

/* Add a block to our area, which is locked and full. */
static bool
GrowArea(SlotPool *pool)
{
	SlotArea   *area = pool->mine;
	bool		is_loan = area->num_blocks >= pool->blocks_per_backend;
	SlotBlock  *block =
		TakeBlock(pool, is_loan ? pool->num_blocks / RESERVE_PARTS : 0);

	if (block == NULL)
	{
		CountInPool(pool, SLOT_POOL_REFUSALS, 1);
		return false;
	}
	Assert(block->used == 0);
	block->next = NULL;

	/* if we are killed here, the area leads to no free block (CORE-13) */
	pg_compiler_barrier();
	if (area->num_blocks++ > 0)
		area->current->next = block;
	else
	{
		area->first = area->current = block;
		SetListed(pool, MyProcNumber, true);
		CountInPool(pool, SLOT_POOL_JOINS, 1);
		maybe_listed = true;

		/* this area may fall idle before our others do */
		timer_is_current = false;
	}
	return true;
}

/*
 * Leave nothing for a drain to visit.  This only saves others work, so it
 * waits for no lock: a drain retires an idle area that stays.
 */
static void
TryToRetireMyArea(SlotPool *pool)
{
	if (pool->table_lock != NULL &&
		!LWLockConditionalAcquire(pool->table_lock, LW_SHARED))
		return;
	if (LWLockConditionalAcquire(&pool->mine->lock, LW_EXCLUSIVE))
	{
		RetireArea(pool, MyProcNumber);
		LWLockRelease(&pool->mine->lock);
	}
	if (pool->table_lock != NULL)
		LWLockRelease(pool->table_lock);
}

static void
RetireMyAreasAtExit(int code, Datum arg)
{
	for (SlotPool *pool = used_pools; pool != NULL; pool = pool->next_used)
		TryToRetireMyArea(pool);
}

/* The signal's handler sets the latch, which is all that we need of it. */
static void
IdleTimerExpired(void)
{
}

/*
 * Retire those of our areas that are idle or owe blocks, and set the timer for
 * when the next could be idle.
 */
static pg_noinline void
RetireMyIdleAreas(void)
{
	static bool registered;
	TimestampTz next = DT_NOEND;

	/* with no lock: only we write used_at, and only we raise num_blocks */
	for (SlotPool *pool = used_pools; pool != NULL; pool = pool->next_used)
	{
		SlotArea   *area = pool->mine;

		if (area->num_blocks > 0 &&
			(area->used_at < IdleHorizon(pool) || OwesBlocks(pool)))
			TryToRetireMyArea(pool);
		if (area->num_blocks > 0)
			next = Min(next, area->used_at + pool->idle_usecs + 1);
	}
	maybe_listed = next != DT_NOEND;
	if (maybe_listed)
	{
		TimestampTz soonest = GetCurrentTimestamp() + RETRY_USECS;

		if (!registered)
			RegisterTimeout(IDLE_TIMEOUT, IdleTimerExpired);
		registered = true;
		enable_timeout_at(IDLE_TIMEOUT, Max(next, soonest));
		timer_is_current = true;
	}
}

/*
 * The session is about to wait for its client, or to go on waiting.  If idle
 * sessions did not retire their own areas, they would keep the pool from busy
 * ones, and the next eviction would have to merge the slots of them all.
 */
void
AbreastSlotsBeforeClientWait(void)
{
	/* it is inactive if it has run out, or an error has cancelled it */
	if (maybe_listed &&
		(!timer_is_current || !get_timeout_active(IDLE_TIMEOUT)))
		RetireMyIdleAreas();
}

static void
AttachToArea(SlotPool *pool)
{
	SlotArea   *area = AreaOf(pool, MyProcNumber);

	/* nobody else looks at an area that has never been listed */
	if (area->round == 0)
	{
		LWLockInitialize(&area->lock, pool->control->tranche);
		SpinLockInit(&area->mutex);
		area->round = 1;
	}
	if (used_pools == NULL)
		on_shmem_exit(RetireMyAreasAtExit, 0);
	pool->next_used = used_pools;
	used_pools = pool;
	pool->mine = area;
}

/*
 * The caller has just counted in the table.  If that was for want of a slot,
 * see to it that the next count finds one.
 */
void
AbreastMakeRoomForSlots(SlotPool *pool)
{
	SlotArea   *area;

	if (!pool->wants_room || MyProcNumber < 0 || MyProcNumber >= MaxBackends)
		return;
	Assert(pool->table_lock == NULL || LWLockHeldByMe(pool->table_lock));
	pool->wants_room = pool->was_refused = false;
	pool->misses = 0;
	if (pool->mine == NULL)
		AttachToArea(pool);
	area = pool->mine;

	LWLockAcquire(&area->lock, LW_EXCLUSIVE);
	area->used_at = GetCurrentTimestamp();
	if (AreaIsFull(pool, area) && MayGrow(pool, area->num_blocks))
		pool->was_refused = !GrowArea(pool);

	/* its slots may be those of statements that are no longer run */
	if (AreaIsFull(pool, area))
		EmptyArea(pool, MyProcNumber, pool->merge);
	LWLockRelease(&area->lock);
}

/*
 * An immediate shutdown may have left any lock held and any step half done, so
 * this takes no lock and looks at every block of a listed area (CORE-13).
 */
void
AbreastDrainSlotPoolAtShutdown(SlotPool *pool, SlotMerger merge)
{
	for (ProcNumber number = NextListed(pool, 0);
		 number != INVALID_PROC_NUMBER;
		 number = NextListed(pool, number + 1))
	{
		SlotBlock  *block = AreaOf(pool, number)->first;

		for (; block != NULL; block = block->next)
		{
			while (block->used > 0)
				merge(block->slots + --block->used * pool->slot_size, number);
		}
	}
}
