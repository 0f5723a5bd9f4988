/*-------------------------------------------------------------------------
 *
 * allocator.c
 *	  Fills a generation context and frees its chunks in a chosen order.
 *
 * This uses only PostgreSQL's own interface, so it loads into stock as well.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  bench/allocator/allocator.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <sys/mman.h>
#include <sys/resource.h>

#include "common/pg_prng.h"
#include "fmgr.h"
#include "funcapi.h"
#include "portability/instr_time.h"
#include "utils/builtins.h"
#include "utils/memutils.h"

PG_MODULE_MAGIC;

PG_FUNCTION_INFO_V1(allocator_run);

typedef struct Slot
{
	void	   *chunk;			/* the i'th to be allocated */
	int			victim;			/* the slot whose chunk is the i'th to be
								 * freed */
} Slot;

static void
ChooseVictims(Slot *slots, int count, const char *order)
{
	bool		backwards = (strcmp(order, "lifo") == 0);
	pg_prng_state prng;

	for (int i = 0; i < count; i++)
		slots[i].victim = backwards ? count - 1 - i : i;
	if (backwards || strcmp(order, "fifo") == 0)
		return;

	if (strcmp(order, "random") != 0)
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("order must be \"fifo\", \"lifo\" or \"random\"")));

	pg_prng_seed(&prng, 1);
	for (int i = 1; i < count; i++)
	{
		int			other = (int) pg_prng_uint64_range(&prng, 0, i);

		slots[i].victim = slots[other].victim;
		slots[other].victim = i;
	}
}

/* In a trace of system calls, this also marks where a run starts and ends. */
static int64
PageFaults(void)
{
	struct rusage usage;

	getrusage(RUSAGE_SELF, &usage);
	return usage.ru_minflt + usage.ru_majflt;
}

/* Puts the milliseconds and the page faults in result. */
static void
Run(Slot *slots, int count, Size block_size, Size chunk_size, Datum *result)
{
	int64		faults = PageFaults();
	instr_time	start;
	instr_time	elapsed;
	MemoryContext context;

	INSTR_TIME_SET_CURRENT(start);
	context = GenerationContextCreate(CurrentMemoryContext,
									  "allocator benchmark",
									  0, block_size, block_size);
	for (int i = 0; i < count; i++)
		slots[i].chunk = MemoryContextAlloc(context, chunk_size);
	for (int i = 0; i < count; i++)
		pfree(slots[slots[i].victim].chunk);
	MemoryContextDelete(context);
	INSTR_TIME_SET_CURRENT(elapsed);
	INSTR_TIME_SUBTRACT(elapsed, start);

	result[1] = Int64GetDatum(PageFaults() - faults);
	result[0] = Float8GetDatum(INSTR_TIME_GET_MILLISEC(elapsed));
}

/* allocator_run(order, block_size, chunk_size, chunks, OUT ms, OUT faults) */
Datum
allocator_run(PG_FUNCTION_ARGS)
{
	int			block_size = PG_GETARG_INT32(1);
	int			chunk_size = PG_GETARG_INT32(2);
	int			count = PG_GETARG_INT32(3);
	Datum		values[2];
	bool		nulls[2] = {0};
	TupleDesc	desc;
	Slot	   *slots;

	if (get_call_result_type(fcinfo, NULL, &desc) != TYPEFUNC_COMPOSITE ||
		desc->natts != 2)
		elog(ERROR, "function must be declared to return 2 columns");
	if (block_size < 1024 || !AllocSizeIsValid(block_size) ||
		block_size % MAXIMUM_ALIGNOF != 0 ||
		chunk_size < 1 || count < 1)
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("invalid block size, chunk size or number of chunks")));

	/* from malloc(), this array would itself move the thresholds */
	slots = mmap(NULL, count * sizeof(Slot), PROT_READ | PROT_WRITE,
				 MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (slots == MAP_FAILED)
		ereport(ERROR,
				(errcode(ERRCODE_OUT_OF_MEMORY),
				 errmsg("could not map memory for %d chunks: %m", count)));

	PG_TRY();
	{
		ChooseVictims(slots, count, text_to_cstring(PG_GETARG_TEXT_PP(0)));
		Run(slots, count, block_size, chunk_size, values);
	}
	PG_FINALLY();
	{
		munmap(slots, count * sizeof(Slot));
	}
	PG_END_TRY();

	return HeapTupleGetDatum(heap_form_tuple(desc, values, nulls));
}
