/*-------------------------------------------------------------------------
 *
 * btree_prefetch.c
 *	  The switch and the state of prefetching a lookup's cache lines.
 *
 * The guesses are made inline, in abreast/btree_prefetch.h.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/btree_prefetch/btree_prefetch.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "abreast/btree_prefetch.h"
#include "utils/guc.h"

AbreastCounterGroup AbreastBtreePrefetchCounters = {
	.counter_names = {
		[BTREE_PREFETCH_LEAVES] = "leaves",
		[BTREE_PREFETCH_ROWS_RIGHT] = "rows_right",
		[BTREE_PREFETCH_ROWS_WRONG] = "rows_wrong",
	}
};

bool		abreast_btree_prefetch = true;
uint16		AbreastBtreeRowWidths[BTREE_ROW_WIDTHS];

static void
BtreePrefetchDefineSettings(void)
{
	DefineCustomBoolVariable("abreast.btree_prefetch",
							 "Fetches the cache lines of a leaf and of a row before they are needed.",
							 NULL,
							 &abreast_btree_prefetch,
							 true,
							 PGC_USERSET, 0,
							 NULL, NULL, NULL);
}

const AbreastDescriptor abreast_btree_prefetch_descriptor = {
	.define_settings = BtreePrefetchDefineSettings,
	.counters = {&AbreastBtreePrefetchCounters},
};
