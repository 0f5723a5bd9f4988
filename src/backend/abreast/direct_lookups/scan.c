/*-------------------------------------------------------------------------
 *
 * scan.c
 *	  Lends one B-tree scan and one slot to lookup after lookup.
 *
 * To begin and end a scan, and to make and drop its slot, costs a third as much
 * as finding a row.  PostgreSQL can start a scan again with other keys.  We
 * also point it to another index first (DIRECT_LOOKUPS-8).
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/direct_lookups/scan.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/nbtree.h"
#include "access/relscan.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/pg_am.h"
#include "lookup.h"
#include "utils/memutils.h"
#include "utils/rel.h"

/* The scan is NULL until it is needed, and after it has been discarded. */
static Scanner scanner;
static MemoryContext scanner_memory;

static pg_noinline void
MakeScanner(Relation table, Relation index, Snapshot snapshot)
{
	MemoryContext oldcontext;

	DiscardScanner();
	scanner_memory = AllocSetContextCreate(TopMemoryContext,
										   "Direct lookups' scan",
										   ALLOCSET_DEFAULT_SIZES);
	oldcontext = MemoryContextSwitchTo(scanner_memory);
	scanner.row = MakeTupleTableSlot(NULL, &TTSOpsBufferHeapTuple);
	scanner.row->tts_values = palloc_array(Datum, MaxHeapAttributeNumber);
	scanner.row->tts_isnull = palloc_array(bool, MaxHeapAttributeNumber);
	scanner.scan = index_beginscan(table, index, snapshot, NULL,
								   MAX_LOOKUP_KEYS, 0);
	MemoryContextSwitchTo(oldcontext);

	/* whoever borrows the scan has the index open */
	RelationDecrementReferenceCount(index);
}

/*
 * Start the scan.  The relations must stay open, and the current memory context
 * must last, until EndScan() or DiscardScanner().
 */
Scanner *
BeginScan(Relation table, Relation index, Snapshot snapshot, ScanKey keys,
		  int nkeys)
{
	IndexScanDesc scan;

	Assert(table->rd_tableam == GetHeapamTableAmRoutine() &&
		   index->rd_rel->relam == BTREE_AM_OID && nkeys <= MAX_LOOKUP_KEYS);
	if (unlikely(scanner.scan == NULL))
		MakeScanner(table, index, snapshot);

	/* These are all that index_beginscan() takes from its circumstances. */
	scan = scanner.scan;
	scan->heapRelation = table;
	scan->xs_heapfetch->rel = table;
	scan->indexRelation = index;
	scan->xs_itupdesc = RelationGetDescr(index);
	scan->xs_snapshot = snapshot;
	scan->numberOfKeys = nkeys;
	scan->xactStartedInRecovery = TransactionStartedDuringRecovery();
	scan->ignore_killed_tuples = !scan->xactStartedInRecovery;
	index_rescan(scan, keys, nkeys, NULL, 0);
	for (int i = 0; i < nkeys; i++)
		scan->keyData[i].sk_func.fn_mcxt = CurrentMemoryContext;

	/* an open table's descriptor lasts for the transaction (EXECUTOR_REUSE-3) */
	scanner.row->tts_tupleDescriptor = RelationGetDescr(table);
	return &scanner;
}

/* Let go of the pages, and of what the scan has allocated since it began. */
void
EndScan(void)
{
	IndexScanDesc scan = scanner.scan;
	BTScanOpaque state = scan->opaque;

	/* if a LIMIT has stopped it, this marks the dead entries that it has met */
	if (BTScanPosIsValid(state->currPos))
		index_rescan(scan, NULL, scan->numberOfKeys, NULL, 0);
	ExecClearTuple(scanner.row);
	Assert(state->numKilled == 0 && !BTScanPosIsPinned(state->currPos));
	state->killedItems = NULL;

	/* to skip over a column's values, it has rebuilt its arrays of keys */
	if (unlikely(state->arrayContext != NULL))
		DiscardScanner();
}

/* After an error, the resource owner releases the pages. */
void
DiscardScanner(void)
{
	if (scanner_memory != NULL)
		MemoryContextDelete(scanner_memory);
	scanner_memory = NULL;
	scanner.scan = NULL;
}
