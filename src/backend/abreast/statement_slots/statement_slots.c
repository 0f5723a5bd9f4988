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
 *	  src/backend/abreast/statement_slots/statement_slots.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "datatype/timestamp.h"
#include "statement_links.h"
#include "storage/ipc.h"
#include "storage/shmem.h"
#include "utils/guc.h"
#include "utils/injection_point.h"

#define MAX_SLOTS		10000
#define NUM_VERSIONS	16384
#define VERSIONS_SIZE	(NUM_VERSIONS * sizeof(pg_atomic_uint32))

typedef enum StatementSlotCounter
{
	STATSLOTS_IN_SLOT = NUM_SLOT_POOL_COUNTERS,
	STATSLOTS_IN_ENTRY,
} StatementSlotCounter;

static AbreastCounterGroup StatementSlotCounters = {
	.counter_names = {
		SLOT_POOL_COUNTER_NAMES,
		[STATSLOTS_IN_SLOT] = "counted_in_slot",
		[STATSLOTS_IN_ENTRY] = "counted_in_entry",
	}
};

static int	statement_slots = 256;

/*
 * Each eviction visits the listed areas under the module's exclusive lock, so
 * an idle one leaves soon.  The links decide which statements get slots, so a
 * full area has stale ones, and drains itself at once.
 */
static SlotPool pool = {
	.name = "Abreast Statement Slots",
	.slot_size = sizeof(StatementSlot),
	.idle_usecs = USECS_PER_SEC,
	.misses_per_slot = 0,
	.counters = &StatementSlotCounters,
};

/* This stays NULL unless the module has asked for slots. */
static pg_atomic_uint32 *versions;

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

/* The module asks for the memory, so a server without it pays nothing. */
void
AbreastRequestStatementSlots(void)
{
	if (statement_slots == 0)
		return;
	pool.slots_per_backend = statement_slots;
	RequestAddinShmemSpace(CACHELINEALIGN(AbreastSlotPoolShmemSize(&pool)));
	RequestAddinShmemSpace(VERSIONS_SIZE);
}

/* The caller holds AddinShmemInitLock. */
void
AbreastInitStatementSlots(LWLock *module_lock, SlotMerger merger)
{
	bool		found;

	if (statement_slots == 0)
		return;
	pool.slots_per_backend = statement_slots;
	pool.table_lock = module_lock;
	pool.merge = merger;
	AbreastSlotPoolShmemInit(&pool);
	CreateStatementLinks(statement_slots * SLOT_LOAN_FACTOR);

	versions = ShmemInitStruct("Abreast Statement Versions", VERSIONS_SIZE,
							   &found);
	for (int i = 0; i < NUM_VERSIONS && !found; i++)
		pg_atomic_init_u32(&versions[i], 0);
}

/*
 * The entry that the statement had a moment ago, or NULL if this backend does
 * not know.  Without the module's lock the entry must not be touched.
 */
void *
AbreastLinkedStatementEntry(const StatementKey *key)
{
	StatementLink *link = versions ? FindStatementLink(key) : NULL;

	return link && LinkIsIntact(link) ? link->entry : NULL;
}

/*
 * A slot has no columns for temporary files, or for the time of local buffers'
 * I/O.
 */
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
SlotOf(StatementLink *link, uint64 round)
{
	if (link->round != round)
	{
		StatementSlot *slot = AbreastTakeSlot(&pool);

		if (slot == NULL)
			return NULL;
		slot->entry = link->entry;
		slot->short_queryid = (uint32) link->key.queryid;
		slot->kind = link->key.kind;
		link->slot = slot;
		link->round = round;

		/* a slot that has calls names its entry (STATEMENT_SLOTS-6) */
		pg_compiler_barrier();
	}
	Assert(link->slot->entry == link->entry);
	return link->slot;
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

/*
 * Count one execution or planning.  If this returns false, the caller counts
 * it in the entry.
 */
bool
AbreastCountStatementInSlot(const StatementKey *key, double time, uint64 rows,
							const BufferUsage *buffers, const WalUsage *wal)
{
	StatementLink *link = versions ? FindStatementLink(key) : NULL;
	StatementSlot *slot;
	uint64		round;

	if (link == NULL || !SlotCanHold(buffers))
		return false;
	link->wanted = true;
	INJECTION_POINT("statement-slots-before-lock", NULL);

	/* a reset drains our counts, or we see its break (STATEMENT_SLOTS-2) */
	round = AbreastLockMySlots(&pool);
	if (round == 0)
		return false;
	slot = LinkIsIntact(link) ? SlotOf(link, round) : NULL;
	if (slot != NULL)
	{
		INJECTION_POINT("statement-slots-counting", NULL);
		AddTime(slot, time);
		AddUsage(slot, buffers, wal);
		slot->rows += rows;
		AbreastCount(&StatementSlotCounters, STATSLOTS_IN_SLOT);
	}
	AbreastUnlockMySlots(&pool);
	return slot != NULL;
}

/*
 * The caller has just counted in this entry.  Remember it, so that the next
 * count can go to a slot.  The module's lock keeps the version still
 * (STATEMENT_SLOTS-1).
 */
void
AbreastLinkStatement(const StatementKey *key, void *entry)
{
	StatementLink *link;

	AbreastCount(&StatementSlotCounters, STATSLOTS_IN_ENTRY);
	if (versions == NULL)
		return;
	AbreastMakeRoomForSlots(&pool);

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

/*
 * Move into the entries all that any backend had counted when this was called.
 */
void
AbreastDrainStatementSlots(void)
{
	if (versions == NULL)
		return;
	AbreastDrainSlotPool(&pool);
	INJECTION_POINT("statement-slots-drained", NULL);
}

/*
 * Stop all backends from counting this query id in slots, or any query id if
 * it is zero.  After a drain its entries may then be reset or removed
 * (STATEMENT_SLOTS-3).
 */
void
AbreastBreakStatementLinks(int64 queryid)
{
	if (versions == NULL)
		return;
	if (queryid != 0)
		pg_atomic_fetch_add_u32(VersionOf(queryid), 1);
	else
	{
		for (int i = 0; i < NUM_VERSIONS; i++)
			pg_atomic_write_u32(&versions[i],
								pg_atomic_read_u32(&versions[i]) + 1);
	}
}

/*
 * An immediate shutdown may have left any lock held, so this takes none
 * (STATEMENT_SLOTS-6).
 */
void
AbreastDrainStatementSlotsAtShutdown(SlotMerger merger)
{
	if (versions != NULL)
		AbreastDrainSlotPoolAtShutdown(&pool, merger);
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
