/*-------------------------------------------------------------------------
 *
 * collapse.c
 *	  The background writer's passes, which turn shared memory into huge pages.
 *
 * MADV_COLLAPSE replaces the pages of one range with a huge page, for all
 * processes.  The kernel keeps the contents and holds back anyone who touches
 * the range meanwhile, so we need no lock.  The background writer makes passes
 * over the ranges, a little in each of its rounds.  A pass follows each count
 * of census.c's, which tells what is worth collapsing.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/collapse_huge_pages/collapse.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "abreast/collapse_huge_pages.h"
#include "huge_pages_internal.h"
#include "miscadmin.h"
#include "postmaster/bgwriter.h"
#include "storage/procarray.h"
#include "utils/injection_point.h"
#include "utils/memutils.h"
#include "utils/wait_event.h"

/* How long a round may be (COLLAPSE_HUGE_PAGES-3). */
#define MAX_ROUND_MS		100.0

/*
 * How often a range is tried, and the pause after a failure
 * (COLLAPSE_HUGE_PAGES-4).
 */
#define MAX_ATTEMPTS		5
#define FIRST_PAUSE_MS		((double) BgWriterDelay)
#define MAX_PAUSE_MS		(256.0 * BgWriterDelay)

/*
 * With this many sessions, a round's rest is as long as its work
 * (COLLAPSE_HUGE_PAGES-5).
 */
#define EVEN_REST_SESSIONS	100
#define POSTPONEMENT_MS		(50.0 * BgWriterDelay)

/* The background writer's progress.  Times are in milliseconds. */
typedef struct Collapser
{
	const CollapsibleMapping *mapping;
	Census	   *census;
	uint64		counts_seen;	/* census->counts when this pass began */
	Size		next;			/* the range to look at; 0 between passes */
	double		resume_at;		/* do nothing until then */
	double		pause;			/* the last pause, if the last attempt failed */
	bool		look_again;		/* may this count have missed something? */
	bool		postponed;		/* did the last round find that it must not
								 * work? */
	bool		logged;
	bool		logged_crowd;
	uint8		ranges[FLEXIBLE_ARRAY_MEMBER];
} Collapser;

/* Returns 0, or the reason for failure. */
static int
AskKernelToCollapse(const CollapsibleMapping *mapping, Size range)
{
	int			error;

	/* the kernel refuses a range that is not aligned (COLLAPSE_HUGE_PAGES-1) */
	Assert((uintptr_t) mapping->start % mapping->range_size == 0);

	if (IS_INJECTION_POINT_ATTACHED("abreast-collapse-refused"))
		return ENOMEM;

	pgstat_report_wait_start(WAIT_EVENT_ABREAST_HUGE_PAGE_COLLAPSE);
	error = KernelCollapse(mapping->start + range * mapping->range_size,
						   mapping->range_size);
	pgstat_report_wait_end();
	return error;
}

/*
 * Make one attempt on a range.  After a failure, arrange a pause
 * (COLLAPSE_HUGE_PAGES-4).
 */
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
		CensusNoteHugePage(collapser->census, range);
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

	collapser->pause = Min(Max(2 * collapser->pause, FIRST_PAUSE_MS),
						   MAX_PAUSE_MS);
	collapser->resume_at = Milliseconds() + collapser->pause;
}

/* Must a range that is in use wait for now? */
static bool
MustPostpone(Collapser *collapser, int sessions)
{
	/* the administrator can say "never" at any time (COLLAPSE_HUGE_PAGES-7) */
	if (KernelSettingObstacle(collapser->mapping->range_size) != NULL)
		return true;

	/*
	 * the more sessions there are, the longer they would wait
	 * (COLLAPSE_HUGE_PAGES-5)
	 */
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
ContinuePass(Collapser *collapser, double round_ends)
{
	Size		range_size = collapser->mapping->range_size;
	Size		num_ranges = collapser->mapping->size / range_size;
	double		now = Milliseconds();
	double		rest = 0;

	collapser->postponed = false;
	while (collapser->next < num_ranges && now < round_ends &&
		   now >= collapser->resume_at)
	{
		Size		range = collapser->next++;
		int			sessions;

		/*
		 * collapsing commits all of a range, so half must be
		 * (COLLAPSE_HUGE_PAGES-2)
		 */
		if (collapser->ranges[range] >= MAX_ATTEMPTS ||
			collapser->census->in_use[range] < range_size / 2)
			continue;

		sessions = CountDBConnections(InvalidOid);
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
		now = Milliseconds();
	}

	if (collapser->next == num_ranges)
		collapser->next = 0;
	collapser->resume_at = Max(collapser->resume_at,
							   now + Min(rest, MAX_REST_MS));
}

/*
 * Do a round's share of collapsing, in the background writer.  "idle" says
 * whether it would like to hibernate, and the result whether it may.
 */
bool
AbreastCollapseHugePages(bool idle)
{
	static Collapser *collapser = NULL;
	const CollapsibleMapping *mapping = GetCollapsibleMapping();
	Census	   *census;
	double		now;
	double		round_ms = Min(BgWriterDelay / 2.0, MAX_ROUND_MS);

	if (mapping == NULL)
		return idle;

	if (collapser == NULL)
	{
		census = MakeCensus(mapping);
		collapser = MemoryContextAllocZero(TopMemoryContext,
										   offsetof(Collapser, ranges) +
										   census->num_ranges);
		collapser->mapping = mapping;
		collapser->census = census;

		/* if we had a predecessor, its ranges will be counted again */
		pg_atomic_write_u32(&mapping->totals->huge, 0);
		pg_atomic_write_u32(&mapping->totals->refused, 0);
	}
	census = collapser->census;

	/* counting goes on while collapsing must wait, so the view stays fresh */
	now = Milliseconds();
	if (census->next == 0 && now >= census->resume_at &&
		now >= collapser->resume_at)
		collapser->look_again = false;
	ContinueCensus(census, collapser->ranges, now + round_ms / 2);

	if (now >= collapser->resume_at &&
		(collapser->next > 0 || collapser->postponed ||
		 collapser->counts_seen != census->counts))
	{
		if (collapser->next == 0)
			collapser->counts_seen = census->counts;
		ContinuePass(collapser, now + round_ms);
	}

	/* buffers are being allocated, perhaps in ranges that we have passed */
	if (!idle)
		collapser->look_again = true;

	/* stay awake for work that is in sight, unless it must wait for long */
	if (!idle || census->next > 0)
		return false;
	return collapser->pause >= MAX_PAUSE_MS || collapser->postponed ||
		(collapser->next == 0 && !collapser->look_again);
}
