/*-------------------------------------------------------------------------
 *
 * index_ends.c
 *	  Remembers the ends of indexes while one class is being learned.
 *
 * The estimator reads a column's true end from an index, for a bound that is
 * near an end of the histogram.  A range of time is so in nearly every
 * partition, and those reads can be most of a statement's pages.  A trial and
 * its estimates would make each of them four more times, so they are given
 * what was read first (PLANCACHE-21).
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/plancache/trial/index_ends.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "private.h"
#include "utils/datum.h"

/* Enough for any plan that can have a class.  They are searched one by one. */
#define MAX_INDEX_ENDS	(2 * MAX_ESTIMATES)

typedef struct IndexEnd
{
	Oid			index;
	int			direction;
	bool		found;
	Datum		value;
} IndexEnd;

IndexEnds  *WatchedIndexEnds;

static IndexEnd *
FindEnd(Oid index, int direction)
{
	foreach_ptr(IndexEnd, end, WatchedIndexEnds->known)
	{
		if (end->index == index && end->direction == direction)
			return end;
	}
	return NULL;
}

/*
 * The estimator is about to read an end.  If this returns true, it has the
 * answer, whose value lasts as long as the trial.
 */
bool
AbreastPlanCacheRecallEnd(Oid index, int direction, bool *found, Datum *value)
{
	IndexEnd   *end;

	if (WatchedIndexEnds == NULL || !WatchedIndexEnds->recall)
		return false;
	WatchedIndexEnds->requests++;
	if ((end = FindEnd(index, direction)) == NULL)
		return false;
	if ((*found = end->found))
		*value = end->value;
	return true;
}

/* It has read one.  "value" is NULL if it found none. */
void
AbreastPlanCacheNoteEnd(Oid index, int direction, const Datum *value,
						bool typbyval, int typlen)
{
	IndexEnds  *ends = WatchedIndexEnds;
	MemoryContext oldcontext;
	IndexEnd   *end;

	if (ends == NULL || list_length(ends->known) == MAX_INDEX_ENDS ||
		FindEnd(index, direction) != NULL)
		return;
	oldcontext = MemoryContextSwitchTo(ends->context);
	end = palloc0_object(IndexEnd);
	end->index = index;
	end->direction = direction;
	if ((end->found = value != NULL))
		end->value = datumCopy(*value, typbyval, typlen);
	ends->known = lappend(ends->known, end);
	MemoryContextSwitchTo(oldcontext);
}
