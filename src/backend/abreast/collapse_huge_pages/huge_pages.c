/*-------------------------------------------------------------------------
 *
 * huge_pages.c
 *	  Decides whether shared memory is to become huge pages, and maps it so.
 *
 * With ordinary pages, every backend builds its own page tables for shared
 * memory, a fault at a time.  Reserved huge pages avoid that, but few servers
 * have them.  collapse.c makes huge pages without a reservation.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/collapse_huge_pages/huge_pages.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#ifndef WIN32
#include <sys/mman.h>
#endif

#include "abreast/collapse_huge_pages.h"
#include "huge_pages_internal.h"
#include "miscadmin.h"
#include "storage/pg_shmem.h"
#include "storage/procarray.h"
#include "utils/guc.h"

AbreastCounterGroup HugePagesCounters = {
	.counter_names = {
		[HUGE_PAGES_COLLAPSED] = "collapsed",
		[HUGE_PAGES_FAILED] = "failed",
		[HUGE_PAGES_POSTPONED] = "postponed",
	}
};

static bool collapse_enabled = true;
int			collapse_max_sessions = 750;

/* Its start is NULL if we are to leave the memory be. */
static CollapsibleMapping mapping;

/* What was in the way when the memory was mapped, or NULL. */
static const char *process_obstacle;

static void
HugePagesDefineSettings(void)
{
	DefineCustomBoolVariable("abreast.collapse_huge_pages",
							 "Turns shared memory that is in use into huge pages.",
							 NULL,
							 &collapse_enabled,
							 true,
							 PGC_POSTMASTER, 0,
							 NULL, NULL, NULL);
	DefineCustomIntVariable("abreast.collapse_max_sessions",
							"Sets the number of sessions above which no more huge pages are made.",
							"Each one that is made holds sessions up for longer, the more of them there are.",
							&collapse_max_sessions,
							750, 1, INT_MAX,
							PGC_SIGHUP, 0,
							NULL, NULL, NULL);
}

static Size
HugePagesShmemSize(void)
{
	return sizeof(RangeTotals);
}

static void
HugePagesShmemInit(void)
{
	bool		found;

	mapping.totals = ShmemInitStructAligned("Abreast Huge Pages",
											HugePagesShmemSize(),
											PG_CACHE_LINE_SIZE, &found);
	if (!found)
	{
		pg_atomic_init_u32(&mapping.totals->huge, 0);
		pg_atomic_init_u32(&mapping.totals->refused, 0);
		pg_atomic_init_u64(&mapping.totals->resident_bytes, 0);
	}
}

static bool
CollapseWanted(void)
{
	return collapse_enabled && huge_pages != HUGE_PAGES_OFF;
}

#ifndef WIN32
/*
 * Map the main shared memory, when it is not to have reserved huge pages.
 * The result and errno are those of mmap().
 */
void *
AbreastMapCollapsibleMemory(Size size, int flags)
{
	mapping.start = NULL;
	mapping.size = size;
	mapping.range_size = CollapseWanted() ? KernelHugePageSize() : 0;
	if (mapping.range_size != 0)
	{
		mapping.filtered = KernelFiltersCalls();
		process_obstacle = KernelProcessObstacle();

		/* the kernel collapses only what is aligned (COLLAPSE_HUGE_PAGES-1) */
		if (process_obstacle == NULL)
			mapping.start = KernelMapAligned(size, mapping.range_size, flags);
	}
	if (mapping.start == NULL)
		return mmap(NULL, size, PROT_READ | PROT_WRITE, flags, -1, 0);

	if (mapping.filtered && IsPostmasterEnvironment)
		ereport(LOG,
				(errmsg("huge pages are limited to the buffer pool, because the server has a system call filter")));
	return mapping.start;
}
#endif

/* The memory to collapse, or NULL if there is none. */
const CollapsibleMapping *
GetCollapsibleMapping(void)
{
	/* after a crash the server may have got reserved pages instead */
	return mapping.start != NULL && huge_pages_status != HUGE_PAGES_ON ?
		&mapping : NULL;
}

/*
 * Why no huge pages are made, or NULL.  Sets *status to what the view calls
 * it.
 */
static const char *
FindObstacle(const char **status)
{
	if (huge_pages_status == HUGE_PAGES_ON)
	{
		*status = "reserved";
		return gettext_noop("the server has reserved huge pages");
	}
	if (!CollapseWanted())
	{
		*status = "off";
		return gettext_noop("huge_pages is off");
	}
	if (mapping.start == NULL && process_obstacle == NULL)
	{
		*status = "unsupported";
		if (shared_memory_type != SHMEM_TYPE_MMAP)
			return gettext_noop("shared_memory_type is not mmap");
		if (mapping.range_size == 0)
			return gettext_noop("it needs Linux 6.1 and transparent huge pages of at most 32 MB");
		return gettext_noop("shared memory could not be aligned");
	}
	*status = process_obstacle ? process_obstacle :
		KernelSettingObstacle(mapping.range_size);
	return *status;
}

void
AbreastGetHugePagesState(HugePagesState *state)
{
	memset(state, 0, sizeof(*state));
	if (FindObstacle(&state->status) == NULL)
		state->status = CountDBConnections(InvalidOid) > collapse_max_sessions ?
			"too many sessions" : "on";
	if (GetCollapsibleMapping() == NULL)
		return;

	state->page_size = mapping.range_size;
	state->total_bytes = mapping.size;
	state->huge_bytes = pg_atomic_read_u32(&mapping.totals->huge) *
		mapping.range_size;
	state->refused_bytes = pg_atomic_read_u32(&mapping.totals->refused) *
		mapping.range_size;

	/* this is raised first, so it is read last, and includes those above */
	pg_read_barrier();
	state->resident_bytes = pg_atomic_read_u64(&mapping.totals->resident_bytes);
}

static const char *
HugePagesObstacle(void)
{
	const char *status;
	const char *obstacle = FindObstacle(&status);

	return obstacle ? _(obstacle) : NULL;
}

const AbreastDescriptor abreast_collapse_huge_pages_descriptor = {
	.define_settings = HugePagesDefineSettings,
	.obstacle = HugePagesObstacle,
	.shmem_size = HugePagesShmemSize,
	.shmem_init = HugePagesShmemInit,
	.counters = {&HugePagesCounters},
};
