/*-------------------------------------------------------------------------
 *
 * sizes.c
 *	  The sizes of the tables and indexes that a plan rests on (PLANCACHE-10).
 *
 * The planner scales its estimates by a relation's present size, and growth
 * sends no invalidation.  So each hit reads the sizes again.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/plancache/classes/sizes.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/gin.h"
#include "access/relation.h"
#include "catalog/pg_am.h"
#include "private.h"
#include "storage/bufmgr.h"
#include "utils/rel.h"

/*
 * A size may change by one such part.  A finer tolerance would follow stock
 * more closely, and a growing table would then need more trials.  At a tenth,
 * it needs about seven each time that it doubles.
 */
#define TOLERANCE_PARTS 10

/*
 * Partitions can be so small that each new page is more than that, and a plan
 * has many of them.  So those of one plan share the tolerance of their total,
 * and each by itself may change by one such part.
 */
#define POOLED_PARTS	2

/*
 * Each search of a GIN index reads all its pending pages.  The list is often
 * empty, and a tenth of nothing would end the class at the next insertion, so
 * this many more are allowed.
 */
#define PENDING_SLACK	4

static RelationSize
ReadSize(Oid relid)
{
	Relation	relation = relation_open(relid, NoLock);
	RelationSize size = {relid, RelationGetNumberOfBlocks(relation), 0};

	if (relation->rd_rel->relam == GIN_AM_OID)
	{
		GinStatsData stats;

		ginGetStats(relation, &stats);
		size.pending = stats.nPendingPages;
	}
	relation_close(relation, NoLock);
	return size;
}

/* Add the size of a relation that is locked, in the current context. */
List *
AddSize(List *sizes, Oid relid, bool pooled)
{
	RelationSize *size = palloc_object(RelationSize);

	*size = ReadSize(relid);
	size->pooled = pooled;
	return lappend(sizes, size);
}

/*
 * Multiplying keeps the remainder, so a table of under ten pages may not
 * change at all.
 */
static inline bool
IsNear(int64 now, int64 then, int64 slack)
{
	return TOLERANCE_PARTS * (i64abs(now - then) - slack) <= then;
}

/* Is each relation, which is locked, about the size that it was? */
bool
SizesFit(List *sizes)
{
	int64		pool = 0;
	int64		pool_change = 0;

	foreach_ptr(RelationSize, then, sizes)
	{
		RelationSize now = ReadSize(then->relation);
		int64		change = i64abs((int64) now.blocks - then->blocks);

		if (!IsNear(now.pending, then->pending, PENDING_SLACK) ||
			change * (then->pooled ? POOLED_PARTS : TOLERANCE_PARTS) > then->blocks)
			return false;
		if (then->pooled)
		{
			pool += then->blocks;
			pool_change += change;
		}
	}
	return TOLERANCE_PARTS * pool_change <= pool;
}
