/*-------------------------------------------------------------------------
 *
 * huge_pages_internal.h
 *	  What the files that make huge pages share.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * src/backend/abreast/collapse_huge_pages/huge_pages_internal.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef HUGE_PAGES_INTERNAL_H
#define HUGE_PAGES_INTERNAL_H

#include "abreast/core.h"
#include "portability/instr_time.h"

#pragma GCC visibility push(hidden)

/* A larger page would take too long to copy, with backends waiting for it. */
#define MAX_RANGE_SIZE		(32 * 1024 * 1024)

/*
 * A process that lost the CPU while it worked rests no longer
 * (COLLAPSE_HUGE_PAGES-3).
 */
#define MAX_REST_MS			30000.0

/* A range's state is its count of failed attempts, or this. */
#define RANGE_IS_HUGE		PG_UINT8_MAX

static inline double
Milliseconds(void)
{
	instr_time	now;

	INSTR_TIME_SET_CURRENT(now);
	return INSTR_TIME_GET_MILLISEC(now);
}

/* huge_pages.c */

typedef enum HugePagesCounter
{
	HUGE_PAGES_COLLAPSED,
	HUGE_PAGES_FAILED,
	HUGE_PAGES_POSTPONED,
} HugePagesCounter;

/*
 * What the view shows.  The background writer sets it (COLLAPSE_HUGE_PAGES-8).
 */
typedef struct RangeTotals
{
	pg_atomic_uint32 huge;		/* how many ranges are in each final state */
	pg_atomic_uint32 refused;
	pg_atomic_uint64 resident_bytes;	/* 0 if it is not known */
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

/* census.c */

/* The background writer's count of memory.  Times are in milliseconds. */
typedef struct Census
{
	const CollapsibleMapping *mapping;
	Size		num_ranges;
	Size		next;			/* the range to look at; 0 between counts */
	uint64		counts;			/* how many have been completed */
	double		spent;			/* the time that this one has taken */
	double		resume_at;		/* do nothing until then */
	uint64		total;			/* the sum of the following */
	uint32		in_use[FLEXIBLE_ARRAY_MEMBER];	/* bytes of each range */
} Census;

extern Census *MakeCensus(const CollapsibleMapping *mapping);
extern void ContinueCensus(Census *census, const uint8 *states,
						   double round_ends);
extern void CensusNoteHugePage(Census *census, Size range);

/* kernel.c */
extern Size KernelHugePageSize(void);
extern const char *KernelProcessObstacle(void);
extern const char *KernelSettingObstacle(Size page_size);
extern bool KernelFiltersCalls(void);
extern void *KernelMapAligned(Size size, Size alignment, int flags);
extern Size KernelResidentBytes(char *start, Size length);
extern int	KernelCollapse(char *start, Size length);

#pragma GCC visibility pop

#endif							/* HUGE_PAGES_INTERNAL_H */
