/*-------------------------------------------------------------------------
 *
 * sizes.c
 *	  SQL access to the cache of relation sizes.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  contrib/abreast/sizes.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "abreast/size_cache_entries.h"
#include "fmgr.h"
#include "funcapi.h"
#include "utils/builtins.h"

PG_FUNCTION_INFO_V1(abreast_size_cache_usage);
PG_FUNCTION_INFO_V1(abreast_get_cached_sizes);
PG_FUNCTION_INFO_V1(abreast_check_sizes);
PG_FUNCTION_INFO_V1(abreast_discard_sizes);

Datum
abreast_size_cache_usage(PG_FUNCTION_ARGS)
{
	uint32		nbuckets = AbreastSizeCacheBuckets();
	CachedSize	sizes[SIZES_PER_BUCKET];
	int64		entries = 0;
	TupleDesc	desc;
	Datum		values[2];
	bool		nulls[2] = {0};

	if (get_call_result_type(fcinfo, NULL, &desc) != TYPEFUNC_COMPOSITE)
		elog(ERROR, "function must be declared to return a row");

	for (uint32 i = 0; (i = AbreastSizeCacheNextBucket(i)) < nbuckets; i++)
		entries += AbreastSizeCacheCopyBucket(i, sizes);

	values[0] = Int64GetDatum((int64) nbuckets * SIZES_PER_BUCKET);
	values[1] = Int64GetDatum(entries);
	return HeapTupleGetDatum(heap_form_tuple(desc, values, nulls));
}

/*
 * Return all entries, or only the wrong ones with a column for the true size.
 */
static Datum
ListEntries(FunctionCallInfo fcinfo, bool only_wrong)
{
	ReturnSetInfo *rsinfo = (ReturnSetInfo *) fcinfo->resultinfo;
	uint32		nbuckets = AbreastSizeCacheBuckets();

	InitMaterializedSRF(fcinfo, 0);
	for (uint32 i = 0; (i = AbreastSizeCacheNextBucket(i)) < nbuckets; i++)
	{
		CachedSize	sizes[SIZES_PER_BUCKET];
		int			count = AbreastSizeCacheCopyBucket(i, sizes);

		for (CachedSize *size = sizes; size < sizes + count; size++)
		{
			BlockNumber on_disk = InvalidBlockNumber;
			Datum		values[6];
			bool		nulls[6] = {0};

			if (only_wrong && !AbreastSizeCacheIsWrong(size, &on_disk))
				continue;

			values[0] = ObjectIdGetDatum(size->locator.spcOid);
			values[1] = ObjectIdGetDatum(size->locator.dbOid);
			values[2] = ObjectIdGetDatum(size->locator.relNumber);
			values[3] = CStringGetTextDatum(forkNames[size->fork]);
			values[4] = Int64GetDatum(size->nblocks);
			values[5] = Int64GetDatum(on_disk);
			nulls[5] = on_disk == InvalidBlockNumber;
			tuplestore_putvalues(rsinfo->setResult, rsinfo->setDesc, values,
								 nulls);
			pfree(DatumGetPointer(values[3]));
		}
	}
	return (Datum) 0;
}

Datum
abreast_get_cached_sizes(PG_FUNCTION_ARGS)
{
	return ListEntries(fcinfo, false);
}

Datum
abreast_check_sizes(PG_FUNCTION_ARGS)
{
	return ListEntries(fcinfo, true);
}

Datum
abreast_discard_sizes(PG_FUNCTION_ARGS)
{
	AbreastSizeCacheForgetDatabase(InvalidOid);
	PG_RETURN_VOID();
}
