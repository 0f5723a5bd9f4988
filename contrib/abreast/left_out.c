/*-------------------------------------------------------------------------
 *
 * left_out.c
 *	  Stands in for the functions of the mechanisms that this build leaves out.
 *
 * The extension's SQL is the same in every build.  The views of a mechanism
 * that is absent look as they do when it is off.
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
#include "abreast/parked_backends_way.h"
#include "abreast/plancache.h"
#include "abreast/size_cache_entries.h"
#include "abreast/sweep_partitions.h"
#include "abreast/this_build.h"

#ifdef ABREAST_WITHOUT_BTREE_CACHE_SIZE
void
AbreastBtreeCacheUsage(int64 *pages, int64 *bytes)
{
	*pages = *bytes = 0;
}
#endif

#ifdef ABREAST_WITHOUT_SWEEP_PARTITIONS
int			AbreastNumSweepPartitions = 0;

void
AbreastSweepDescribePartition(int partno, SweepPartitionInfo *info)
{
	elog(ERROR, "there is no sweep partition %d", partno);
}
#endif

#ifdef ABREAST_WITHOUT_MALLOC_POLICY
void
AbreastGetMallocState(MallocState *state)
{
	*state = (MallocState)
	{
		.status = "left out"
	};
}
#endif

#ifdef ABREAST_WITHOUT_PARKED_BACKENDS
ParkedBackend *
AbreastListParkedBackends(int *count)
{
	*count = 0;
	return NULL;
}
#endif

#ifdef ABREAST_WITHOUT_PLANCACHE
List *
AbreastPlanCacheServerUsage(void)
{
	return NIL;
}

List *
AbreastPlanCacheSessionStatements(void)
{
	return NIL;
}

UsageWords
AbreastPlanCacheDescribeUsage(const StatementUsage *usage)
{
	elog(ERROR, "there is no plan cache");
}

void
AbreastPlanCacheResetUsage(void)
{
}
#endif

#ifdef ABREAST_WITHOUT_SIZE_CACHE_ENTRIES
uint32
AbreastSizeCacheBuckets(void)
{
	return 0;
}

uint32
AbreastSizeCacheNextBucket(uint32 number)
{
	return 0;
}

int
AbreastSizeCacheCopyBucket(uint32 number, CachedSize *sizes)
{
	return 0;
}

bool
AbreastSizeCacheIsWrong(CachedSize *size, BlockNumber *on_disk)
{
	return false;
}

void
AbreastSizeCacheForgetDatabase(Oid database)
{
}
#endif

#ifdef ABREAST_WITHOUT_COLLAPSE_HUGE_PAGES
void
AbreastGetHugePagesState(HugePagesState *state)
{
	*state = (HugePagesState)
	{
		.status = "left out"
	};
}
#endif
