/*-------------------------------------------------------------------------
 *
 * aligned_shmem.c
 *	  Shared memory at an address that is a multiple of a given alignment.
 *
 * A structure's place in shared memory depends on the size of all before it,
 * and so on settings such as max_connections.  Whatever is hot therefore asks
 * for its alignment, and does not rely on luck.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/core/aligned_shmem.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "abreast/core.h"
#include "storage/pg_shmem.h"
#include "storage/shmem.h"

/*
 * Alignment up to this is allowed even where huge pages are smaller, or
 * absent.
 */
#define USUAL_HUGE_PAGE_SIZE	((Size) 2 * 1024 * 1024)

/*
 * The shared memory that an aligned allocation takes, padding included.  This
 * is what to count in a size estimate, or pass to RequestAddinShmemSpace().
 */
Size
ShmemAlignedSize(Size size, Size alignment)
{
	Size		limit = USUAL_HUGE_PAGE_SIZE;

	if (alignment > limit)
	{
		GetHugePageSize(&limit, NULL);
		limit = Max(limit, USUAL_HUGE_PAGE_SIZE);
	}
	if (alignment == 0 || (alignment & (alignment - 1)) != 0 ||
		alignment > limit)
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("invalid shared memory alignment %zu", alignment),
				 errdetail("The alignment must be a power of two, and at most %zu.",
						   limit)));

	/* allow for the worst place, and ShmemAlloc() starts on a line (CORE-5) */
	return TYPEALIGN_DOWN(PG_CACHE_LINE_SIZE,
						  add_size(size,
								   Max(alignment, PG_CACHE_LINE_SIZE) - 1));
}

/*
 * Like ShmemAlloc(), but the address is a multiple of alignment.
 */
void *
ShmemAllocAligned(Size size, Size alignment)
{
	void	   *space = ShmemAlloc(ShmemAlignedSize(size, alignment));

	return (void *) TYPEALIGN(alignment, space);
}
