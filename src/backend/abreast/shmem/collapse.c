/*-------------------------------------------------------------------------
 *
 * collapse.c
 *	  The background writer's passes, which turn shared memory into huge pages.
 *
 * MADV_COLLAPSE replaces the pages of one range with a huge page, for all
 * processes.  The kernel keeps the contents and holds back anyone who touches
 * the range meanwhile, so we need no lock.  The background writer makes passes
 * over the ranges, a little in each of its rounds.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/shmem/collapse.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "abreast/shmem.h"
#include "huge_pages_internal.h"
#include "miscadmin.h"
#include "portability/instr_time.h"
#include "postmaster/bgwriter.h"
#include "storage/buf_internals.h"
#include "storage/procarray.h"
#include "utils/injection_point.h"
#include "utils/memutils.h"
#include "utils/wait_event.h"

/* How long a round may be, and how long we rest after a pass (SHMEM-6). */
#define MAX_ROUND_MS		100.0
#define REST_PER_SEARCH		100
#define MAX_REST_MS			30000.0

/* How often a range is tried, and the pause after a failure (SHMEM-7). */
#define MAX_ATTEMPTS		5
#define FIRST_PAUSE_MS		((double) BgWriterDelay)
#define MAX_PAUSE_MS		(256.0 * BgWriterDelay)

/* With this many sessions, a round's rest is as long as its work (SHMEM-8). */
#define EVEN_REST_SESSIONS	100
#define POSTPONEMENT_MS		(50.0 * BgWriterDelay)

/* A range's state is its count of failed attempts, or this. */
#define RANGE_IS_HUGE		PG_UINT8_MAX

/* The background writer's progress.  Times are in milliseconds. */
typedef struct Collapser
{
	const CollapsibleMapping *mapping;
	Size		next;			/* the range to look at; 0 between passes */
	double		resume_at;		/* do nothing until then */
	double		pause;			/* the last pause, if the last attempt failed */
	double		searching;		/* time that this pass has spent in
								 * RangeIsInUse() */
	bool		look_again;		/* may this pass have missed something? */
	bool		postponed;		/* did the last round find that it must not
								 * work? */
	bool		logged;
	bool		logged_crowd;
	uint8		ranges[FLEXIBLE_ARRAY_MEMBER];
} Collapser;

static double
Milliseconds(void)
{
	instr_time	now;

	INSTR_TIME_SET_CURRENT(now);
	return INSTR_TIME_GET_MILLISEC(now);
}

/*
 * How much of a stretch we know to be in memory without asking the kernel: the
 * buffer descriptors, and the buffers that hold a page.
 */
static Size
BufferPoolBytes(const char *start, const char *end)
{
	const char *first_desc = Max(start, (char *) BufferDescriptors);
	const char *end_of_descs = Min(end, (char *) (BufferDescriptors + NBuffers));
	int64		first = Max((start - BufferBlocks) / BLCKSZ, 0);
	int64		limit = Min((end - BufferBlocks) / BLCKSZ, NBuffers);
	Size		bytes = Max(end_of_descs - first_desc, 0);

	for (int64 i = first; i < limit; i++)
	{
		if (pg_atomic_read_u32(&GetBufferDescriptor(i)->state) & BM_TAG_VALID)
			bytes += BLCKSZ;
	}
	return bytes;
}

/* Is half of a range in memory already?  Collapsing commits all (SHMEM-5). */
static bool
RangeIsInUse(const CollapsibleMapping *mapping, Size range)
{
	Size		size = mapping->range_size;
	char	   *start = mapping->start + range * size;

	/* a filter may kill a process for asking the kernel (SHMEM-9) */
	if (mapping->filtered)
		return BufferPoolBytes(start, start + size) >= size / 2;
	return KernelResidentBytes(start, size) >= size / 2;
}

/* Returns 0, or the reason for failure. */
static int
AskKernelToCollapse(const CollapsibleMapping *mapping, Size range)
{
	int			error;

	/* the kernel refuses a range that is not aligned (SHMEM-4) */
	Assert((uintptr_t) mapping->start % mapping->range_size == 0);

	if (IS_INJECTION_POINT_ATTACHED("abreast-collapse-refused"))
		return ENOMEM;

	pgstat_report_wait_start(WAIT_EVENT_ABREAST_HUGE_PAGE_COLLAPSE);
	error = KernelCollapse(mapping->start + range * mapping->range_size, mapping->range_size);
	pgstat_report_wait_end();
	return error;
}

/* Make one attempt on a range.  After a failure, arrange a pause (SHMEM-7). */
static void
CollapseRange(Collapser *collapser, Size range)
{
	int			error = AskKernelToCollapse(collapser->mapping, range);
	RangeTotals *totals = collapser->mapping->totals;
	bool		giving_up;

	if (error == 0)
	{
		collapser->ranges[range] = RANGE_IS_HUGE;
		collapser->pause = 0;
		pg_atomic_fetch_add_u32(&totals->huge, 1);
		AbreastCount(&HugePagesCounters, HUGE_PAGES_COLLAPSED);
		return;
	}

	giving_up = (++collapser->ranges[range] == MAX_ATTEMPTS);
	if (giving_up)
		pg_atomic_fetch_add_u32(&totals->refused, 1);
	AbreastCount(&HugePagesCounters, HUGE_PAGES_FAILED);

	/* EAGAIN means only that one of the pages was busy */
	if (!collapser->logged && (error != EAGAIN || giving_up))
	{
		collapser->logged = true;
		errno = error;
		ereport(LOG,
				(errmsg("could not collapse shared memory into a huge page: %m"),
				 errdetail("That memory stays in ordinary pages. Further failures will not be logged.")));
	}

	collapser->pause = Min(Max(2 * collapser->pause, FIRST_PAUSE_MS), MAX_PAUSE_MS);
	collapser->resume_at = Milliseconds() + collapser->pause;
}

/* Must a range that is in use wait for now? */
static bool
MustPostpone(Collapser *collapser, int sessions)
{
	/* the administrator can say "never" at any time (SHMEM-10) */
	if (KernelSettingObstacle(collapser->mapping->range_size) != NULL)
		return true;

	/* the more sessions there are, the longer they would wait (SHMEM-8) */
	if (sessions <= collapse_max_sessions)
		return false;

	if (!collapser->logged_crowd)
	{
		collapser->logged_crowd = true;
		ereport(LOG,
				(errmsg("no more shared memory is collapsed into huge pages while there are over %d sessions",
						collapse_max_sessions),
				 errhint("Reserve huge pages, or raise \"%s\".",
						 "abreast.collapse_max_sessions")));
	}
	return true;
}

/* Go on with the pass until it ends, a pause begins or the round is over. */
static void
ContinuePass(Collapser *collapser, Size num_ranges, double now)
{
	double		round_ends = now + Min(BgWriterDelay / 2.0, MAX_ROUND_MS);
	double		rest = 0;

	collapser->postponed = false;
	while (collapser->next < num_ranges && now < round_ends && now >= collapser->resume_at)
	{
		Size		range = collapser->next++;
		bool		in_use;

		if (collapser->ranges[range] >= MAX_ATTEMPTS)
			continue;

		in_use = RangeIsInUse(collapser->mapping, range);
		collapser->searching += Milliseconds() - now;
		if (in_use)
		{
			int			sessions = CountDBConnections(InvalidOid);

			if (MustPostpone(collapser, sessions))
			{
				collapser->next = range;
				collapser->postponed = true;
				collapser->resume_at = Milliseconds() + POSTPONEMENT_MS;
				AbreastCount(&HugePagesCounters, HUGE_PAGES_POSTPONED);
				return;
			}
			CollapseRange(collapser, range);
			rest += (Milliseconds() - now) * sessions / EVEN_REST_SESSIONS;
			collapser->look_again = true;
		}
		now = Milliseconds();
	}

	if (collapser->next == num_ranges)
	{
		rest = Max(rest, collapser->searching * REST_PER_SEARCH);
		collapser->searching = 0;
		collapser->next = 0;
	}
	collapser->resume_at = Max(collapser->resume_at, now + Min(rest, MAX_REST_MS));
}

/*
 * Do a round's share of collapsing, in the background writer.  "idle" says
 * whether it would like to hibernate, and the result whether it may.
 */
bool
CollapseHugePages(bool idle)
{
	static Collapser *collapser = NULL;
	const CollapsibleMapping *mapping = GetCollapsibleMapping();
	Size		num_ranges;
	double		now;

	if (mapping == NULL)
		return idle;

	num_ranges = mapping->size / mapping->range_size;
	if (collapser == NULL)
	{
		collapser = MemoryContextAllocZero(TopMemoryContext,
										   offsetof(Collapser, ranges) + num_ranges);
		collapser->mapping = mapping;

		/* if we had a predecessor, its ranges will be counted again */
		pg_atomic_write_u32(&mapping->totals->huge, 0);
		pg_atomic_write_u32(&mapping->totals->refused, 0);
	}

	now = Milliseconds();
	if (now >= collapser->resume_at)
	{
		if (collapser->next == 0)
			collapser->look_again = false;
		ContinuePass(collapser, num_ranges, now);
	}

	/* buffers are being allocated, perhaps in ranges that we have passed */
	if (!idle)
		collapser->look_again = true;

	/* stay awake for work that is in sight, unless it must wait for long */
	return idle && ((collapser->next == 0 && !collapser->look_again) ||
					collapser->pause >= MAX_PAUSE_MS || collapser->postponed);
}
