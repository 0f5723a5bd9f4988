/*-------------------------------------------------------------------------
 *
 * eviction_padding.c
 *	  The freelists of partitioned hash tables, which every eviction writes.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/separate_cache_lines/eviction_padding.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <math.h>

#include "abreast/eviction_padding.h"
#include "storage/buf_internals.h"

/* What dynahash.c has in stock. */
#define MIN_HASH_FREELISTS 32

/*
 * How many freelists a hash table with so many partitions gets
 * (SEPARATE_CACHE_LINES-1).  The number of partitions is a power of 2, and so
 * is the result.
 */
int
AbreastHashFreeListCount(long partitions)
{
	if (!abreast_separate_cache_lines)
		return MIN_HASH_FREELISTS;
	return Max(MIN_HASH_FREELISTS, Min(partitions, MAX_HASH_FREELISTS));
}

/*
 * The buffer mapping table has a freelist for each mapping lock.  One that runs
 * dry is refilled from the spare shared memory, on which the lock table counts
 * too.  So leave enough more for each to grow by five standard deviations of
 * its load, and by one refill.
 */
Size
AbreastMappingTableSpareSize(void)
{
	Size		entries =
		(Size) (5 * sqrt((double) NBuffers / NUM_BUFFER_PARTITIONS)) + 64;
	Size		entry_size = MAXALIGN(sizeof(HASHELEMENT)) +
		MAXALIGN(sizeof(BufferTag) + sizeof(int));

	return abreast_separate_cache_lines ?
		NUM_BUFFER_PARTITIONS * entries * entry_size : 0;
}
