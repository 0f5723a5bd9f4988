/*-------------------------------------------------------------------------
 *
 * scanfilter.h
 *	  Testing a sequential scan's first condition on the page itself.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * src/include/abreast/scanfilter.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef ABREAST_SCANFILTER_H
#define ABREAST_SCANFILTER_H

#include "nodes/execnodes.h"

/* scan_filter.c */
extern SeqScanState *MakeFilterableScan(void);
extern void FilterScan(SeqScanState *scan);

/* exported from nodeSeqscan.c */
extern TupleTableSlot *SeqNext(SeqScanState *node);

#endif							/* ABREAST_SCANFILTER_H */
