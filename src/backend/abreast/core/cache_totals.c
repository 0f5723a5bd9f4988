/*-------------------------------------------------------------------------
 *
 * cache_totals.c
 *	  The memory that the statement caches of all sessions hold.
 *
 * Each backend has a cache line, which it alone writes, and only when its
 * caches grow or shrink.  It clears the line when it exits.  The sum is taken
 * without a lock, and is for monitoring alone.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/core/cache_totals.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "abreast/cache_totals.h"
#include "abreast/core.h"
#include "abreast/places.h"
#include "port/atomics.h"
#include "storage/ipc.h"
#include "storage/shmem.h"

typedef union CacheTotalLine
{
	pg_atomic_uint64 bytes;
	char		pad[PG_CACHE_LINE_SIZE];
} CacheTotalLine;

/* One for each place. */
static CacheTotalLine *lines;

static bool will_clear;

Size
AbreastCacheTotalsShmemSize(void)
{
	return mul_size(MAX_PLACES, sizeof(CacheTotalLine));
}

void
AbreastCacheTotalsShmemInit(void)
{
	bool		found;

	lines = ShmemInitStructAligned("Abreast Cache Totals",
								   AbreastCacheTotalsShmemSize(),
								   PG_CACHE_LINE_SIZE, &found);
	for (int i = 0; !found && i < MAX_PLACES; i++)
		pg_atomic_init_u64(&lines[i].bytes, 0);
}

/* This runs before the process gives up its place. */
static void
ClearLine(int code, Datum arg)
{
	pg_atomic_write_u64(&lines[AbreastMyPlace].bytes, 0);
	lines = NULL;
}

/* This session's caches now hold so many bytes. */
void
AbreastCacheTotalsReport(Size bytes)
{
	if (lines == NULL || AbreastMyPlace == NO_PLACE)
		return;
	if (!will_clear)
	{
		on_shmem_exit(ClearLine, 0);
		will_clear = true;
	}
	pg_atomic_write_u64(&lines[AbreastMyPlace].bytes, bytes);
}

uint64
AbreastCacheTotalsSum(void)
{
	int			used = AbreastPlacesUsed();
	uint64		sum = 0;

	for (int i = 0; i < used; i++)
		sum += pg_atomic_read_u64(&lines[i].bytes);
	return sum;
}
