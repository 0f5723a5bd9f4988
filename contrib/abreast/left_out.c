/*-------------------------------------------------------------------------
 *
 * left_out.c
 *	  Stands in for the functions of the mechanisms that this build leaves out.
 *
 * The extension's SQL is the same in every build.  The views of a mechanism that
 * is absent look as they do when it is off.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  contrib/abreast/left_out.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "abreast/btree_cache_size.h"
#include "abreast/collapse_huge_pages.h"
#include "abreast/malloc_policy.h"
#include "abreast/plancache.h"
#include "abreast/size_cache_entries.h"
#include "abreast/sweep_partitions.h"
#include "abreast/this_build.h"

#ifdef ABREAST_WITHOUT_BTREE_CACHE_SIZE
void
BtreeCacheUsage(int64 *pages, int64 *bytes)
{
	*pages = *bytes = 0;
}
#endif

#ifdef ABREAST_WITHOUT_SWEEP_PARTITIONS
int			NumSweepPartitions = 0;

void
SweepDescribePartition(int partno, SweepPartitionInfo *info)
{
	elog(ERROR, "there is no sweep partition %d", partno);
}
#endif

#ifdef ABREAST_WITHOUT_MALLOC_POLICY
void
GetMallocState(MallocState *state)
{
	*state = (MallocState)
	{
		.status = "left out"
	};
}
#endif

#ifdef ABREAST_WITHOUT_PLANCACHE
List *
PlanCacheServerUsage(void)
{
	return NIL;
}

List *
PlanCacheSessionStatements(void)
{
	return NIL;
}

void
PlanCacheResetUsage(void)
{
}
#endif

#ifdef ABREAST_WITHOUT_SIZE_CACHE_ENTRIES
uint32
SizeCacheBuckets(void)
{
	return 0;
}

uint32
SizeCacheNextBucket(uint32 number)
{
	return 0;
}

int
SizeCacheCopyBucket(uint32 number, CachedSize *sizes)
{
	return 0;
}

bool
SizeCacheIsWrong(CachedSize *size, BlockNumber *on_disk)
{
	return false;
}

void
SizeCacheForgetDatabase(Oid database)
{
}
#endif

#ifdef ABREAST_WITHOUT_COLLAPSE_HUGE_PAGES
void
GetHugePagesState(HugePagesState *state)
{
	*state = (HugePagesState)
	{
		.status = "left out"
	};
}
#endif
