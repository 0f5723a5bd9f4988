/*-------------------------------------------------------------------------
 *
 * test_memory.c
 *	  Allocations of known sizes, for the tests of the malloc policy and the
 *	  probes.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/test/modules/test_abreast/test_memory.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#ifdef __GLIBC__
#include <malloc.h>
#endif

#include "abreast/malloc_policy.h"
#include "fmgr.h"
#include "miscadmin.h"
#include "storage/latch.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/wait_event.h"

#define CONTEXT_NAME	"test_memory"

PG_FUNCTION_INFO_V1(test_fill_context);
PG_FUNCTION_INFO_V1(test_resize_chunk);
PG_FUNCTION_INFO_V1(test_churn_contexts);
PG_FUNCTION_INFO_V1(test_malloc_maps);
PG_FUNCTION_INFO_V1(test_malloc_allowance);
PG_FUNCTION_INFO_V1(test_await_release);

/* The sizes are such that aset.c does not keep the context for reuse. */
static MemoryContext
CreateContext(const char *kind, Size block_size, Size chunk_size)
{
	MemoryContext parent = CurrentMemoryContext;

	if (strcmp(kind, "AllocSet") == 0)
		return AllocSetContextCreate(parent, CONTEXT_NAME, block_size,
									 block_size, block_size);
	if (strcmp(kind, "Generation") == 0)
		return GenerationContextCreate(parent, CONTEXT_NAME, 0, block_size,
									   block_size);
	if (strcmp(kind, "Slab") == 0)
		return SlabContextCreate(parent, CONTEXT_NAME, block_size, chunk_size);
	if (strcmp(kind, "Bump") == 0)
		return BumpContextCreate(parent, CONTEXT_NAME, 0, block_size,
								 block_size);
	elog(ERROR, "unknown kind of context \"%s\"", kind);
}

static int64
ContextBytes(void)
{
	MallocState state;

	AbreastGetMallocState(&state);
	return state.context_bytes;
}

static void
CheckContextBytes(int64 expected)
{
	if (ContextBytes() != expected)
		elog(ERROR, "the policy's count is out by " INT64_FORMAT,
			 ContextBytes() - expected);
}

/*
 * Fill a context, free the first half of its chunks if it can, and delete it.
 * Returns by how much it grew.  The policy's count must follow it throughout.
 */
Datum
test_fill_context(PG_FUNCTION_ARGS)
{
	char	   *kind = text_to_cstring(PG_GETARG_TEXT_PP(0));
	int			chunk_size = PG_GETARG_INT32(2);
	int			count = PG_GETARG_INT32(3);
	void	  **chunks = palloc_array(void *, count);
	int64		before = ContextBytes();
	MemoryContext context = CreateContext(kind, PG_GETARG_INT32(1), chunk_size);
	int64		growth = -(int64) context->mem_allocated;

	for (int i = 0; i < count; i++)
		chunks[i] = MemoryContextAllocZero(context, chunk_size);
	growth += (int64) context->mem_allocated;
	CheckContextBytes(before + context->mem_allocated);

	for (int i = 0; i < count / 2 && !IsA(context, BumpContext); i++)
		pfree(chunks[i]);
	CheckContextBytes(before + context->mem_allocated);

	MemoryContextDelete(context);
	CheckContextBytes(before);
	pfree(chunks);
	PG_RETURN_INT64(growth);
}

/* Resize a chunk that has a block to itself, and reset its context. */
Datum
test_resize_chunk(PG_FUNCTION_ARGS)
{
	int64		before = ContextBytes();
	MemoryContext context = CreateContext("AllocSet", 2048, 0);
	void	   *chunk = MemoryContextAlloc(context, PG_GETARG_INT32(0));

	chunk = repalloc(chunk, PG_GETARG_INT32(1));
	CheckContextBytes(before + GetMemoryChunkContext(chunk)->mem_allocated);
	MemoryContextReset(context);
	MemoryContextDelete(context);
	CheckContextBytes(before);
	PG_RETURN_VOID();
}

/*
 * Create and delete many contexts that never get a second block.  Returns the
 * change in the policy's count; aset.c keeps some of them for reuse.
 */
Datum
test_churn_contexts(PG_FUNCTION_ARGS)
{
	int64		before = ContextBytes();
	MemoryContext parent = CreateContext("AllocSet", 2048, 0);

	for (int i = 0; i < PG_GETARG_INT32(0); i++)
		AllocSetContextCreate(parent, CONTEXT_NAME, ALLOCSET_DEFAULT_SIZES);
	MemoryContextDelete(parent);
	PG_RETURN_INT64(ContextBytes() - before);
}

/* Allocate and free a block as a library would.  Did glibc map it? */
Datum
test_malloc_maps(PG_FUNCTION_ARGS)
{
#ifdef __GLIBC__
#if __GLIBC_PREREQ(2, 33)
	size_t		before = mallinfo2().hblks;
	void	   *volatile block = malloc(PG_GETARG_INT32(0));
	bool		mapped = mallinfo2().hblks > before;

	free(block);
	PG_RETURN_BOOL(mapped);
#endif
#endif
	PG_RETURN_NULL();
}

/* The bytes that the whole server, or else this session, may keep. */
Datum
test_malloc_allowance(PG_FUNCTION_ARGS)
{
	MallocState state;

	AbreastGetMallocState(&state);
	PG_RETURN_INT64(PG_GETARG_BOOL(0) ? state.server_allowance :
					state.session_allowance);
}

/*
 * Wait on the latch, as a worker does, until freed memory has been given back.
 */
Datum
test_await_release(PG_FUNCTION_ARGS)
{
	while (AbreastMallocReleasePending)
	{
		(void) WaitLatch(MyLatch, WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, 10,
						 PG_WAIT_EXTENSION);
		CHECK_FOR_INTERRUPTS();
	}
	PG_RETURN_VOID();
}
