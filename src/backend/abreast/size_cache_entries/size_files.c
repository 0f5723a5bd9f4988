/*-------------------------------------------------------------------------
 *
 * size_files.c
 *	  Measures a fork by the names of its files.
 *
 * A descriptor can outlive its file's name, or its place in the relation.  So
 * nothing here uses one.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/size_cache_entries/size_files.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <sys/stat.h>

#include "common/relpath.h"
#include "size_files.h"

/* The whole blocks in a segment, or -1 with errno set. */
static int64
SegmentBlocks(const char *first_segment, BlockNumber segno)
{
	char		path[MAXPGPATH];
	struct stat st;

	if (segno > 0)
		snprintf(path, sizeof(path), "%s.%u", first_segment, segno);
	if (stat(segno > 0 ? path : first_segment, &st) < 0)
		return -1;
	return st.st_size / BLCKSZ;
}

/*
 * The size of a fork, as a process with no file open would find it.  On
 * failure, returns InvalidBlockNumber with errno set.
 */
BlockNumber
ForkBlocksOnDisk(RelFileLocator locator, ForkNumber fork)
{
	RelPathStr	path = relpathperm(locator, fork);
	BlockNumber total = 0;

	for (BlockNumber segno = 0;; segno++)
	{
		int64		blocks = SegmentBlocks(path.str, segno);

		if (blocks < 0)
			return segno > 0 && errno == ENOENT ? total : InvalidBlockNumber;
		if (blocks > RELSEG_SIZE)
		{
			errno = EFBIG;
			return InvalidBlockNumber;
		}
		total += blocks;
		if (blocks < RELSEG_SIZE)
			return total;
	}
}

/*
 * Do the files confirm this size?
 *
 * A segment that is partly filled is the last one, so it can answer alone.  An
 * empty one cannot: truncation leaves any number of those behind.
 */
bool
ForkHasBlocksOnDisk(RelFileLocator locator, ForkNumber fork,
					BlockNumber nblocks)
{
	BlockNumber in_last = nblocks % RELSEG_SIZE;

	if (in_last == 0)
		return ForkBlocksOnDisk(locator, fork) == nblocks;
	return SegmentBlocks(relpathperm(locator, fork).str,
						 nblocks / RELSEG_SIZE) == in_last;
}
