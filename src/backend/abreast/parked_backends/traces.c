/*-------------------------------------------------------------------------
 *
 * traces.c
 *	  Keeps a session from reading what earlier ones put into the caches.
 *
 * Compiled regular expressions and anonymous record types stay in a process.
 * Each holds text that a session sent (PARKED_BACKENDS-21).
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/parked_backends/traces.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "abreast/parked_backends.h"
#include "abreast/parked_backends_reset.h"
#include "access/parallel.h"
#include "handover.h"
#include "nodes/bitmapset.h"
#include "nodes/memnodes.h"
#include "storage/proc.h"
#include "utils/memutils.h"

/* The parent of their contexts, if this session has compiled one. */
static MemoryContext regexp_cache;

/* The numbers of the record types that this session has formed itself. */
static Bitmapset *own_records;

void
AbreastNoteRegexp(MemoryContext cache)
{
	regexp_cache = cache;
}

void
AbreastNoteRecordType(int32 typmod)
{
	MemoryContext oldcontext;

	if (!abreast_process_is_reused && !IsParallelWorker())
		return;
	oldcontext = MemoryContextSwitchTo(TopMemoryContext);
	own_records = bms_add_member(own_records, typmod);
	MemoryContextSwitchTo(oldcontext);
}

void
HideTraces(void)
{
	bms_free(own_records);
	own_records = NULL;

	/* pg_backend_memory_contexts would show each pattern */
	if (regexp_cache == NULL)
		return;
	for (MemoryContext context = regexp_cache->firstchild; context != NULL;
		 context = context->nextchild)
		MemoryContextSetIdentifier(context, NULL);
	regexp_cache = NULL;
}

/* A parallel worker has all its leader's record types. */
static bool
LeaderIsReused(void)
{
	if (!IsParallelWorker() || Parking == NULL)
		return false;
	for (int i = 0; i < ParkSlotsUsed(); i++)
	{
		if (ParkSlots[i].pid == MyProc->lockGroupLeader->pid &&
			ParkSlots[i].proc_number == ParallelLeaderProcNumber)
			return true;
	}
	return false;
}

/*
 * An input function has been given the number of an anonymous record type, and
 * its result would show the names of the columns.  PL/Python passes one that it
 * has just been assigned.  SQL can only guess.  Returns that number, or
 * else one that no type has.
 */
int32
AbreastOwnRecordType(int32 typmod)
{
	if (!bms_is_member(typmod, own_records) &&
		(abreast_process_is_reused || LeaderIsReused()))
		return -1;
	return typmod;
}
