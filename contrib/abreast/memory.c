/*-------------------------------------------------------------------------
 *
 * memory.c
 *	  SQL access to the state of malloc, huge pages and the caches' budget.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  contrib/abreast/memory.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "abreast/cache_budget.h"
#include "abreast/cache_totals.h"
#include "abreast/collapse_huge_pages.h"
#include "abreast/malloc_policy.h"
#include "fmgr.h"
#include "funcapi.h"
#include "utils/builtins.h"

PG_FUNCTION_INFO_V1(abreast_malloc_state);
PG_FUNCTION_INFO_V1(abreast_huge_pages_state);
PG_FUNCTION_INFO_V1(abreast_cache_budget_state);

/* Return the only row of a function that is declared with OUT parameters. */
static Datum
ResultRow(FunctionCallInfo fcinfo, const NullableDatum *columns, int count)
{
	Datum	   *values = palloc_array(Datum, count);
	bool	   *nulls = palloc_array(bool, count);
	TupleDesc	desc;

	if (get_call_result_type(fcinfo, NULL, &desc) != TYPEFUNC_COMPOSITE ||
		desc->natts != count)
		elog(ERROR, "function must be declared to return %d columns", count);

	for (int i = 0; i < count; i++)
	{
		values[i] = columns[i].value;
		nulls[i] = columns[i].isnull;
	}
	return HeapTupleGetDatum(heap_form_tuple(desc, values, nulls));
}

static Datum
MallocRow(FunctionCallInfo fcinfo, const MallocState *state)
{
	NullableDatum columns[] = {
		{CStringGetTextDatum(state->status), false},
		{Int64GetDatum(state->mmap_threshold), state->mmap_threshold == 0},
		{Int64GetDatum(state->trim_threshold), state->trim_threshold == 0},
		{BoolGetDatum(state->release_pending), false},
		{Int64GetDatum(state->context_bytes), false},
		{Int64GetDatum(state->heap_bytes), !state->measured},
		{Int64GetDatum(state->heap_free_bytes), !state->measured},
		{Int64GetDatum(state->heap_top_bytes), !state->measured},
		{Int64GetDatum(state->mapped_bytes), !state->measured},
		{Int64GetDatum(state->mapped_blocks), !state->measured},
	};

	return ResultRow(fcinfo, columns, lengthof(columns));
}

Datum
abreast_malloc_state(PG_FUNCTION_ARGS)
{
	MallocState state;

	AbreastGetMallocState(&state);
	return MallocRow(fcinfo, &state);
}

static Datum
HugePagesRow(FunctionCallInfo fcinfo, const HugePagesState *state)
{
	bool		unknown = (state->page_size == 0);
	NullableDatum columns[] = {
		{CStringGetTextDatum(state->status), false},
		{Int64GetDatum(state->page_size), unknown},
		{Int64GetDatum(state->total_bytes), unknown},
		{Int64GetDatum(state->resident_bytes), state->resident_bytes == 0},
		{Int64GetDatum(state->huge_bytes), unknown},
		{Int64GetDatum(state->refused_bytes), unknown},
	};

	return ResultRow(fcinfo, columns, lengthof(columns));
}

Datum
abreast_huge_pages_state(PG_FUNCTION_ARGS)
{
	HugePagesState state;

	AbreastGetHugePagesState(&state);
	return HugePagesRow(fcinfo, &state);
}

static Datum
CacheBudgetRow(FunctionCallInfo fcinfo, const CacheBudgetState *state)
{
	NullableDatum columns[] = {
		{Int64GetDatum(state->budget), false},
		{Int64GetDatum(state->granted), false},
		{Int64GetDatum(AbreastCacheTotalsSum()), false},
		{Int32GetDatum(state->sessions), false},
		{Int64GetDatum(state->share), false},
		{Int64GetDatum(AbreastCacheGrant), false},
	};

	return ResultRow(fcinfo, columns, lengthof(columns));
}

Datum
abreast_cache_budget_state(PG_FUNCTION_ARGS)
{
	CacheBudgetState state;

	AbreastCacheGetBudget(&state);
	return CacheBudgetRow(fcinfo, &state);
}
