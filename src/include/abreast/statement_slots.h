/*-------------------------------------------------------------------------
 *
 * statement_slots.h
 *	  Slots in which a backend adds up its statements for pg_stat_statements.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * src/include/abreast/statement_slots.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef ABREAST_STATEMENT_SLOTS_H
#define ABREAST_STATEMENT_SLOTS_H

#include "abreast/slot_pool.h"
#include "executor/instrument.h"

/*
 * What pg_stat_statements tells entries apart by, and which of their two sets
 * of times is meant.
 */
typedef struct StatementKey
{
	int64		queryid;
	Oid			userid;
	Oid			dbid;
	bool		toplevel;
	uint8		kind;
} StatementKey;

/*
 * Some executions of one statement by one backend, which its entry does not
 * have yet.
 */
typedef struct StatementSlot
{
	void	   *entry;
	uint32		short_queryid;	/* the low half, for the self-check */
	uint8		kind;

	int64		calls;
	double		total_time;
	double		min_time;
	double		max_time;
	double		mean_time;
	double		squares;		/* the sum of squared distances from the mean */

	int64		rows;
	int64		shared_hit;
	int64		shared_read;
	int64		shared_dirtied;
	int64		shared_written;
	int64		local_hit;
	int64		local_read;
	int64		local_dirtied;
	int64		local_written;
	instr_time	shared_read_time;
	instr_time	shared_write_time;
	WalUsage	wal;
} StatementSlot;

/* While the server starts.  Only the module knows how to merge a slot. */
extern void AbreastRequestStatementSlots(void);
extern void AbreastInitStatementSlots(LWLock *module_lock, SlotMerger merger);

/* With no lock */
extern void *AbreastLinkedStatementEntry(const StatementKey *key);
extern bool AbreastCountStatementInSlot(const StatementKey *key, double time,
										uint64 rows,
										const BufferUsage *buffers,
										const WalUsage *wal);

/* With the module's lock, in either mode */
extern void AbreastLinkStatement(const StatementKey *key, void *entry);
extern void AbreastDrainStatementSlots(void);

/* With the module's lock held exclusively */
extern void AbreastBreakStatementLinks(int64 queryid);

/* When no other process is left */
extern void AbreastDrainStatementSlotsAtShutdown(SlotMerger merger);

#endif							/* ABREAST_STATEMENT_SLOTS_H */
