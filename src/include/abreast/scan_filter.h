/*-------------------------------------------------------------------------
 *
 * scan_filter.h
 *	  Testing a sequential scan's first condition on the page itself.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * src/include/abreast/scan_filter.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef ABREAST_SCAN_FILTER_H
#define ABREAST_SCAN_FILTER_H

#include "nodes/execnodes.h"

/* Every sequential scan's node begins so. */
typedef struct PacedScan
{
	SeqScanState scan;

	/* These decide only when we look, so they may outlive an execution. */
	int			rest;
	int			next_rest;
} PacedScan;

/* scan_filter.c */
extern SeqScanState *AbreastMakeFilterableScan(void);
extern void AbreastFilterScan(SeqScanState *scan);

/* exported from nodeSeqscan.c, under a name that no extension's copy has */
#define SeqNext AbreastSeqNext
extern TupleTableSlot *SeqNext(SeqScanState *node);

#endif							/* ABREAST_SCAN_FILTER_H */
