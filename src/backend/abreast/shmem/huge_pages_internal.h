/*-------------------------------------------------------------------------
 *
 * huge_pages_internal.h
 *	  What the files that make huge pages share.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * src/backend/abreast/shmem/huge_pages_internal.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef HUGE_PAGES_INTERNAL_H
#define HUGE_PAGES_INTERNAL_H

#include "abreast/core.h"

/* A larger page would take too long to copy, with backends waiting for it. */
#define MAX_RANGE_SIZE		(32 * 1024 * 1024)

/* huge_pages.c */

typedef enum HugePagesCounter
{
	HUGE_PAGES_COLLAPSED,
	HUGE_PAGES_FAILED,
	HUGE_PAGES_POSTPONED,
} HugePagesCounter;

/* How many ranges are in each final state.  The background writer sets them. */
typedef struct RangeTotals
{
	pg_atomic_uint32 huge;
	pg_atomic_uint32 refused;
} RangeTotals;

/* The main shared memory.  Processes inherit this from the postmaster. */
typedef struct CollapsibleMapping
{
	char	   *start;
	Size		size;
	Size		range_size;		/* that of a huge page */
	bool		filtered;		/* does a system call filter apply? */
	RangeTotals *totals;
} CollapsibleMapping;

extern AbreastCounterGroup HugePagesCounters;
extern int	collapse_max_sessions;

extern const CollapsibleMapping *GetCollapsibleMapping(void);

/* kernel.c */
extern Size KernelHugePageSize(void);
extern const char *KernelProcessObstacle(void);
extern const char *KernelSettingObstacle(Size page_size);
extern bool KernelFiltersCalls(void);
extern void *KernelMapAligned(Size size, Size alignment, int flags);
extern Size KernelResidentBytes(char *start, Size length);
extern int	KernelCollapse(char *start, Size length);

#endif							/* HUGE_PAGES_INTERNAL_H */
