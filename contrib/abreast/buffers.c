/*-------------------------------------------------------------------------
 *
 * buffers.c
 *	  SQL access to the clock sweep and the B-tree cache.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  contrib/abreast/buffers.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "abreast/btree_cache_size.h"
#include "abreast/sweep_partitions.h"
#include "access/htup_details.h"
#include "fmgr.h"
#include "funcapi.h"

PG_FUNCTION_INFO_V1(abreast_get_sweep_partitions);
PG_FUNCTION_INFO_V1(abreast_btree_cache_usage);

Datum
abreast_get_sweep_partitions(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *rsinfo = (ReturnSetInfo *) fcinfo->resultinfo;

	InitMaterializedSRF(fcinfo, 0);
	for (int i = 0; i < AbreastNumSweepPartitions; i++)
	{
		SweepPartitionInfo info;
		bool		nulls[6] = {0};
		Datum		values[6];

		/* number the buffers from one, as pg_buffercache does */
		AbreastSweepDescribePartition(i, &info);
		values[0] = Int32GetDatum(i);
		values[1] = Int32GetDatum(info.first_buffer + 1);
		values[2] = Int32GetDatum(info.first_buffer + info.num_buffers);
		values[3] = Int32GetDatum(info.hand + 1);
		values[4] = Int64GetDatum(info.passes);
		values[5] = Int64GetDatum(info.allocations);
		nulls[5] = !SweepIsPartitioned();
		tuplestore_putvalues(rsinfo->setResult, rsinfo->setDesc, values, nulls);
	}
	return (Datum) 0;
}

Datum
abreast_btree_cache_usage(PG_FUNCTION_ARGS)
{
	TupleDesc	tupdesc;
	bool		nulls[2] = {0};
	Datum		values[2];
	int64		pages;
	int64		bytes;

	if (get_call_result_type(fcinfo, NULL, &tupdesc) != TYPEFUNC_COMPOSITE)
		elog(ERROR,
			 "abreast_btree_cache_usage() must be declared to return a row");

	AbreastBtreeCacheUsage(&pages, &bytes);
	values[0] = Int64GetDatum(pages);
	values[1] = Int64GetDatum(bytes);
	PG_RETURN_DATUM(HeapTupleGetDatum(heap_form_tuple(tupdesc, values, nulls)));
}
