/*-------------------------------------------------------------------------
 *
 * collapse_huge_pages.h
 *	  Huge pages for shared memory, without a reservation.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * src/include/abreast/collapse_huge_pages.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef ABREAST_COLLAPSE_HUGE_PAGES_H
#define ABREAST_COLLAPSE_HUGE_PAGES_H

#include "abreast/core.h"

/* huge_pages.c */

typedef struct HugePagesState
{
	const char *status;

	/* These are 0 unless the memory was mapped for collapsing. */
	int64		page_size;
	int64		total_bytes;
	int64		resident_bytes; /* 0 under a system call filter, too */
	int64		huge_bytes;
	int64		refused_bytes;
} HugePagesState;

extern void *AbreastMapCollapsibleMemory(Size size, int flags);
extern void AbreastGetHugePagesState(HugePagesState *state);

/* collapse.c */
extern bool AbreastCollapseHugePages(bool idle);

#endif							/* ABREAST_COLLAPSE_HUGE_PAGES_H */
