/*-------------------------------------------------------------------------
 *
 * statement_slots.c
 *	  Slots in which a backend adds up its statements for pg_stat_statements.
 *
 * The README has the protocol and its invariants.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/statslots/statement_slots.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "abreast/core.h"
#include "miscadmin.h"
#include "statement_links.h"
#include "storage/ipc.h"
#include "storage/lwlock.h"
#include "storage/procnumber.h"
#include "storage/shmem.h"
#include "utils/guc.h"
#include "utils/injection_point.h"

#define SHMEM_NAME		"Abreast Statement Slots"
#define TRANCHE_NAME	"AbreastStatementSlots"

#define MAX_SLOTS		10000
#define NUM_VERSIONS	16384

/* The slots that go with one ProcNumber.  A lock of its own guards all of this. */
typedef struct SlotArea
{
	uint64		round;			/* advances whenever slots are drained */
	int			used;			/* so many slots, from the first, hold counts */
	StatementSlot slots[FLEXIBLE_ARRAY_MEMBER];
} SlotArea;

typedef enum StatementSlotCounter
{
	STATSLOTS_IN_SLOT,
	STATSLOTS_IN_ENTRY,
	STATSLOTS_MERGED,
} StatementSlotCounter;

static AbreastCounterGroup StatementSlotCounters = {
	.counter_names = {
		[STATSLOTS_IN_SLOT] = "counted_in_slot",
		[STATSLOTS_IN_ENTRY] = "counted_in_entry",
		[STATSLOTS_MERGED] = "slots_merged",
	}
};

static int	statement_slots = 256;

/* These stay NULL unless the module has asked for slots. */
static char *areas;
static LWLockPadded *area_locks;
static pg_atomic_uint32 *versions;
static StatementSlotMerger merge_slot;

static Size area_size;

/* Links that were replaced, and earlier backends, leave slots behind until a drain. */
static bool found_area_full;

static SlotArea *
AreaOf(ProcNumber number)
{
	return (SlotArea *) (areas + number * area_size);
}

static pg_atomic_uint32 *
VersionOf(int64 queryid)
{
	return &versions[HashQueryId(queryid) % NUM_VERSIONS];
}

static bool
LinkIsIntact(const StatementLink *link)
{
	return link->version == pg_atomic_read_u32(VersionOf(link->key.queryid));
}

static Size
StatementSlotsShmemSize(void)
{
	area_size = CACHELINEALIGN(offsetof(SlotArea, slots) + statement_slots * sizeof(StatementSlot));
	return add_size(mul_size(MaxBackends, area_size), NUM_VERSIONS * sizeof(pg_atomic_uint32));
}

/* The module asks for the memory, so a server without it pays nothing. */
void
RequestStatementSlots(void)
{
	if (statement_slots == 0)
		return;
	RequestAddinShmemSpace(add_size(StatementSlotsShmemSize(), PG_CACHE_LINE_SIZE));
	RequestNamedLWLockTranche(TRANCHE_NAME, MaxBackends);
}

/* The caller holds AddinShmemInitLock. */
void
InitStatementSlots(StatementSlotMerger merger)
{
	bool		found;

	if (statement_slots == 0)
		return;
	areas = ShmemInitStructAligned(SHMEM_NAME, StatementSlotsShmemSize(), PG_CACHE_LINE_SIZE, &found);
	NoteHotArray(SHMEM_NAME, area_size);
	versions = (pg_atomic_uint32 *) AreaOf(MaxBackends);
	area_locks = GetNamedLWLockTranche(TRANCHE_NAME);
	merge_slot = merger;
	CreateStatementLinks(statement_slots);
	if (found)
		return;

	for (int i = 0; i < NUM_VERSIONS; i++)
		pg_atomic_init_u32(&versions[i], 0);
	for (ProcNumber i = 0; i < MaxBackends; i++)
	{
		AreaOf(i)->round = 1;
		AreaOf(i)->used = 0;
	}
}

/*
 * The entry that the statement had a moment ago, or NULL if this backend does
 * not know.  Without the module's lock the entry must not be touched.
 */
void *
LinkedStatementEntry(const StatementKey *key)
{
	StatementLink *link = areas ? FindStatementLink(key) : NULL;

	return link && LinkIsIntact(link) ? link->entry : NULL;
}

/* A slot has no columns for temporary files, or for the time of local buffers' I/O. */
static bool
SlotCanHold(const BufferUsage *buffers)
{
	return buffers->temp_blks_read == 0 && buffers->temp_blks_written == 0 &&
		INSTR_TIME_IS_ZERO(buffers->temp_blk_read_time) &&
		INSTR_TIME_IS_ZERO(buffers->temp_blk_write_time) &&
		INSTR_TIME_IS_ZERO(buffers->local_blk_read_time) &&
		INSTR_TIME_IS_ZERO(buffers->local_blk_write_time);
}

/* The link's slot in this round, or NULL if it has none and none is free. */
static StatementSlot *
SlotOf(SlotArea *area, StatementLink *link)
{
	if (link->round != area->round)
	{
		if (area->used == statement_slots)
		{
			found_area_full = true;
			return NULL;
		}
		link->round = area->round;
		link->slot = area->used;
		memset(&area->slots[link->slot], 0, sizeof(StatementSlot));
		area->slots[link->slot].entry = link->entry;
		area->slots[link->slot].short_queryid = (uint32) link->key.queryid;
		area->slots[link->slot].kind = link->key.kind;

		/* if we are killed here, no slot in use lacks its entry (STATSLOTS-6) */
		pg_compiler_barrier();
		area->used++;
	}
	Assert(link->slot < area->used && area->slots[link->slot].entry == link->entry);
	return &area->slots[link->slot];
}

static void
AddTime(StatementSlot *slot, double time)
{
	double		distance = time - slot->mean_time;

	slot->min_time = slot->calls == 0 ? time : Min(slot->min_time, time);
	slot->max_time = Max(slot->max_time, time);
	slot->calls++;
	slot->total_time += time;
	slot->mean_time += distance / slot->calls;
	slot->squares += distance * (time - slot->mean_time);
}

static void
AddUsage(StatementSlot *slot, const BufferUsage *buffers, const WalUsage *wal)
{
	slot->shared_hit += buffers->shared_blks_hit;
	slot->shared_read += buffers->shared_blks_read;
	slot->shared_dirtied += buffers->shared_blks_dirtied;
	slot->shared_written += buffers->shared_blks_written;
	slot->local_hit += buffers->local_blks_hit;
	slot->local_read += buffers->local_blks_read;
	slot->local_dirtied += buffers->local_blks_dirtied;
	slot->local_written += buffers->local_blks_written;
	INSTR_TIME_ADD(slot->shared_read_time, buffers->shared_blk_read_time);
	INSTR_TIME_ADD(slot->shared_write_time, buffers->shared_blk_write_time);
	slot->wal.wal_records += wal->wal_records;
	slot->wal.wal_fpi += wal->wal_fpi;
	slot->wal.wal_bytes += wal->wal_bytes;
	slot->wal.wal_buffers_full += wal->wal_buffers_full;
}

/* Count one execution or planning.  If this returns false, the caller counts it in the entry. */
bool
CountStatementInSlot(const StatementKey *key, double time, uint64 rows,
					 const BufferUsage *buffers, const WalUsage *wal)
{
	StatementLink *link = areas ? FindStatementLink(key) : NULL;
	StatementSlot *slot;
	LWLock	   *lock;

	if (link == NULL || !SlotCanHold(buffers))
		return false;
	link->wanted = true;
	lock = &area_locks[MyProcNumber].lock;
	INJECTION_POINT("statement-slots-before-lock", NULL);

	/* a reset drains our counts, or we see its break (STATSLOTS-2) */
	LWLockAcquire(lock, LW_EXCLUSIVE);
	slot = LinkIsIntact(link) ? SlotOf(AreaOf(MyProcNumber), link) : NULL;
	if (slot != NULL)
	{
		INJECTION_POINT("statement-slots-counting", NULL);
		AddTime(slot, time);
		AddUsage(slot, buffers, wal);
		slot->rows += rows;
		AbreastCount(&StatementSlotCounters, STATSLOTS_IN_SLOT);
	}
	LWLockRelease(lock);
	return slot != NULL;
}

static void
EmptyArea(SlotArea *area, StatementSlotMerger merger)
{
	if (area->used == 0)
		return;
	AbreastCountMany(&StatementSlotCounters, STATSLOTS_MERGED, area->used);
	area->round++;
	while (area->used > 0)
	{
		const StatementSlot *slot = &area->slots[--area->used];

		/* it has no calls only if its backend was killed while it counted */
		if (slot->calls > 0)
			merger(slot);
	}
}

/* The lock is kept until the entries have all, for the sake of another reader (STATSLOTS-4). */
static void
DrainArea(ProcNumber number)
{
	LWLockAcquire(&area_locks[number].lock, LW_EXCLUSIVE);
	EmptyArea(AreaOf(number), merge_slot);
	LWLockRelease(&area_locks[number].lock);
}

/*
 * The caller has just counted in this entry.  Remember it, so that the next
 * count can go to a slot.  The module's lock keeps the version still (STATSLOTS-1).
 */
void
LinkStatement(const StatementKey *key, void *entry)
{
	StatementLink *link;

	AbreastCount(&StatementSlotCounters, STATSLOTS_IN_ENTRY);
	if (areas == NULL || MyProcNumber < 0 || MyProcNumber >= MaxBackends)
		return;

	if (found_area_full)
	{
		DrainArea(MyProcNumber);
		found_area_full = false;
	}

	link = FindStatementLink(key);
	if (link == NULL)
		link = NewStatementLink(key);
	else if (LinkIsIntact(link))
		return;
	if (link == NULL)
		return;
	link->entry = entry;
	link->version = pg_atomic_read_u32(VersionOf(key->queryid));
	link->round = 0;
}

/* Move into the entries all that any backend had counted when this was called. */
void
DrainStatementSlots(void)
{
	if (areas == NULL)
		return;
	for (ProcNumber i = 0; i < MaxBackends; i++)
		DrainArea(i);
	INJECTION_POINT("statement-slots-drained", NULL);
}

/*
 * Stop all backends from counting this query id in slots, or any query id if it
 * is zero.  After a drain its entries may then be reset or removed (STATSLOTS-3).
 */
void
BreakStatementLinks(int64 queryid)
{
	if (areas == NULL)
		return;
	if (queryid != 0)
		pg_atomic_fetch_add_u32(VersionOf(queryid), 1);
	else
	{
		for (int i = 0; i < NUM_VERSIONS; i++)
			pg_atomic_write_u32(&versions[i], pg_atomic_read_u32(&versions[i]) + 1);
	}
}

/* An immediate shutdown may have left any lock held, so this takes none (STATSLOTS-6). */
void
DrainStatementSlotsAtShutdown(StatementSlotMerger merger)
{
	if (areas == NULL)
		return;
	for (ProcNumber i = 0; i < MaxBackends; i++)
		EmptyArea(AreaOf(i), merger);
}

static void
StatementSlotsDefineSettings(void)
{
	DefineCustomIntVariable("abreast.statement_slots",
							"Sets the number of statements that each backend can count for pg_stat_statements by itself.",
							"0 counts every execution in the shared entry.",
							&statement_slots,
							256, 0, MAX_SLOTS,
							PGC_POSTMASTER, 0,
							NULL, NULL, NULL);
}

const AbreastDescriptor abreast_statement_slots_descriptor = {
	.define_settings = StatementSlotsDefineSettings,
	.counters = {&StatementSlotCounters},
};
