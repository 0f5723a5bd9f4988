/*-------------------------------------------------------------------------
 *
 * statement_entries.h
 *	  Joins the slots to the entries of pg_stat_statements.
 *
 * This is a part of pg_stat_statements.c, which includes it after its own
 * declarations.  It needs that file's private types.  No other file may
 * include it.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * src/backend/abreast/statement_slots/statement_entries.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef ABREAST_STATEMENT_ENTRIES_H
#define ABREAST_STATEMENT_ENTRIES_H

#include "abreast/statement_slots.h"

/*
 * A new counter in the module must get a column in the slots, or keep its
 * statements out of them.
 */
StaticAssertDecl(sizeof(Counters) == 46 * sizeof(int64),
				 "the counters of pg_stat_statements have changed");

/* Combine two sets of times.  The variance follows Chan, Golub and LeVeque. */
static void
AddSlotTimes(Counters *sums, const StatementSlot *slot)
{
	int			kind = slot->kind;
	double		earlier = sums->calls[kind];
	double		share = slot->calls / (earlier + slot->calls);
	double		distance = slot->mean_time - sums->mean_time[kind];
	bool		range_was_reset = sums->min_time[kind] == 0 &&
		sums->max_time[kind] == 0;

	sums->calls[kind] += slot->calls;
	sums->total_time[kind] += slot->total_time;
	sums->mean_time[kind] += distance * share;
	sums->sum_var_time[kind] += slot->squares + distance * distance * earlier * share;
	sums->min_time[kind] = range_was_reset ? slot->min_time :
		Min(sums->min_time[kind], slot->min_time);
	sums->max_time[kind] = Max(sums->max_time[kind], slot->max_time);
}

static void
AddSlotToEntry(const void *taken, ProcNumber owner)
{
	const StatementSlot *slot = taken;
	Counters   *sums;

	/* it has no calls only if its backend was killed while it counted */
	if (slot->calls == 0)
		return;
	sums = &((pgssEntry *) slot->entry)->counters;
	AddSlotTimes(sums, slot);
	sums->usage += slot->calls * USAGE_EXEC(slot->mean_time);
	sums->rows += slot->rows;
	sums->shared_blks_hit += slot->shared_hit;
	sums->shared_blks_read += slot->shared_read;
	sums->shared_blks_dirtied += slot->shared_dirtied;
	sums->shared_blks_written += slot->shared_written;
	sums->local_blks_hit += slot->local_hit;
	sums->local_blks_read += slot->local_read;
	sums->local_blks_dirtied += slot->local_dirtied;
	sums->local_blks_written += slot->local_written;
	sums->shared_blk_read_time += INSTR_TIME_GET_MILLISEC(slot->shared_read_time);
	sums->shared_blk_write_time += INSTR_TIME_GET_MILLISEC(slot->shared_write_time);
	sums->wal_records += slot->wal.wal_records;
	sums->wal_fpi += slot->wal.wal_fpi;
	sums->wal_bytes += slot->wal.wal_bytes;
	sums->wal_buffers_full += slot->wal.wal_buffers_full;
}

/* The same, while other processes run. */
static void
MergeSlot(const void *taken, ProcNumber owner)
{
	const StatementSlot *slot = taken;
	pgssEntry  *entry = slot->entry;

	/* the entry has outlived the slot's counts (STATEMENT_SLOTS-3) */
	Assert(LWLockHeldByMe(pgss->lock));
	Assert((uint32) entry->key.queryid == slot->short_queryid);
	Assert(hash_search(pgss_hash, &entry->key, HASH_FIND, NULL) == entry);

	SpinLockAcquire(&entry->mutex);

	/*
	 * a link is made only to an entry that has been counted in
	 * (STATEMENT_SLOTS-5)
	 */
	Assert(entry->counters.calls[slot->kind] > 0);
	AddSlotToEntry(slot, owner);
	SpinLockRelease(&entry->mutex);
}

static void
LinkToEntry(pgssEntry *entry, pgssStoreKind kind)
{
	StatementKey key = {entry->key.queryid, entry->key.userid, entry->key.dbid,
	entry->key.toplevel, kind};

	AbreastLinkStatement(&key, entry);
}

/*
 * The self-check: an intact link leads to the entry that the module would find
 * (STATEMENT_SLOTS-1).
 */
static inline void
CheckLink(const StatementKey *key)
{
#ifdef USE_ASSERT_CHECKING
	pgssHashKey wanted;
	void	   *linked;

	/* a wait would hide from the tests that counting in a slot needs no lock */
	if (!LWLockConditionalAcquire(pgss->lock, LW_SHARED))
		return;
	memset(&wanted, 0, sizeof(wanted));
	wanted.queryid = key->queryid;
	wanted.userid = key->userid;
	wanted.dbid = key->dbid;
	wanted.toplevel = key->toplevel;
	linked = AbreastLinkedStatementEntry(key);
	Assert(linked == NULL ||
		   linked == hash_search(pgss_hash, &wanted, HASH_FIND, NULL));
	LWLockRelease(pgss->lock);
#endif
}

/*
 * Do pgss_store()'s work without its lock, if possible.  PGSS_INVALID asks only
 * that the statement has an entry, and so a text.  A slot has no columns for
 * compiled code or parallel workers.
 */
static inline bool
StoreInSlot(int64 queryid, pgssStoreKind kind, double time, uint64 rows,
			const BufferUsage *buffers, const WalUsage *wal,
			bool compiled_or_parallel)
{
	StatementKey key = {queryid, GetUserId(), MyDatabaseId, nesting_level == 0,
	kind == PGSS_INVALID ? PGSS_EXEC : kind};

	CheckLink(&key);
	if (kind == PGSS_INVALID)
		return AbreastLinkedStatementEntry(&key) != NULL;
	return !compiled_or_parallel &&
		AbreastCountStatementInSlot(&key, time, rows, buffers, wal);
}

/*
 * Leave no link and no slot that leads to these entries, which are about to be
 * evicted.
 */
static void
ReleaseVictims(pgssEntry **victims, int count)
{
	for (int i = 0; i < count; i++)
		AbreastBreakStatementLinks(victims[i]->key.queryid);
	AbreastDrainStatementSlots();
}

#endif							/* ABREAST_STATEMENT_ENTRIES_H */
