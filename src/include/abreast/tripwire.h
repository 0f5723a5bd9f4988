/*-------------------------------------------------------------------------
 *
 * tripwire.h
 *	  Notices an execution that touches far more pages than was expected of its
 *	  plan.
 *
 * Whoever hands out a plan sets the wire, and the first run of that plan takes
 * it.  A wire can be lost, as when two portals are made before either runs,
 * and that only puts off what it would have found.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * src/include/abreast/tripwire.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef ABREAST_TRIPWIRE_H
#define ABREAST_TRIPWIRE_H

#include "abreast/plancache.h"
#include "executor/execdesc.h"
#include "executor/instrument.h"

typedef struct Tripwire Tripwire;
typedef void (*TripFunction) (const Tripwire *wire, QueryDesc *queryDesc,
							  int64 pages);

struct Tripwire
{
	PlannedStmt *stmt;			/* only ever compared; NULL if it is not set */
	TripFunction trip;
	void	   *subject;		/* a class, or a CachedPlanSource */
	uint64		subjects_freed; /* the subject is there while this is current */
	int64		limit;			/* in pages */
	uint32		values;			/* their hash, if the setter needs it */
	bool		filled;			/* did the run stop at its count of rows? */
};

/*
 * One run of the executor.  Runs nest, so each has its own copy of the wire.
 */
typedef struct WatchedRun
{
	Tripwire	wire;
	int64		pages_before;
} WatchedRun;

extern PGDLLIMPORT Tripwire AbreastNextTripwire;

static inline void
SetTripwire(PlannedStmt *stmt, TripFunction trip, void *subject, int64 limit,
			uint32 values)
{
	AbreastNextTripwire = (Tripwire)
	{
		stmt, trip, subject, AbreastTripwireSubjectsFreed, limit, values
	};
}

/*
 * This also counts the pages of triggers, of TOAST tables and of the catalogs.
 */
static inline int64
PagesTouched(void)
{
	return pgBufferUsage.shared_blks_hit + pgBufferUsage.shared_blks_read +
		pgBufferUsage.local_blks_hit + pgBufferUsage.local_blks_read;
}

/* The executor is about to run.  Returns what TripwireEnd() needs. */
static inline WatchedRun
TripwireBegin(QueryDesc *queryDesc)
{
	WatchedRun	run;

	run.wire = AbreastNextTripwire;
	if (run.wire.stmt == queryDesc->plannedstmt)
		AbreastNextTripwire.stmt = NULL;
	else
		run.wire.limit = PG_INT64_MAX;
	run.pages_before = PagesTouched();
	return run;
}

static inline void
TripwireEnd(WatchedRun *run, QueryDesc *queryDesc, uint64 count)
{
	int64		pages = PagesTouched() - run->pages_before;

	if (unlikely(pages > run->wire.limit) &&
		run->wire.subjects_freed == AbreastTripwireSubjectsFreed)
	{
		Tripwire   *wire = &run->wire;

		wire->filled = count != 0 && queryDesc->estate->es_processed >= count;
		wire->trip(wire, queryDesc, pages);
	}
}

#endif							/* ABREAST_TRIPWIRE_H */
