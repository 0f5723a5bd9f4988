/*-------------------------------------------------------------------------
 *
 * test_alignment.c
 *	  Calls the aligned allocators for t/010_alignment.pl.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/test/modules/test_abreast/test_alignment.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "abreast/separate_cache_lines.h"
#include "access/parallel.h"
#include "access/xact.h"
#include "fmgr.h"
#include "miscadmin.h"
#include "storage/ipc.h"
#include "storage/shmem.h"
#include "test_abreast.h"
#include "utils/builtins.h"

/* Room for the tests' allocations, if the library is preloaded. */
#define TEST_SHMEM_SIZE ((Size) 16 * 1024 * 1024)

static shmem_request_hook_type next_request_hook;

static void
request_shmem(void)
{
	if (next_request_hook)
		next_request_hook();
	RequestAddinShmemSpace(TEST_SHMEM_SIZE);
}

void
test_alignment_init(void)
{
	next_request_hook = shmem_request_hook;
	shmem_request_hook = request_shmem;
}

/* Allocate, under a name unless that is empty, and return the address. */
PG_FUNCTION_INFO_V1(test_shmem_allocate);
Datum
test_shmem_allocate(PG_FUNCTION_ARGS)
{
	char	   *name = text_to_cstring(PG_GETARG_TEXT_PP(0));
	Size		size = PG_GETARG_INT64(1);
	Size		alignment = PG_GETARG_INT64(2);
	bool		found;

	if (name[0] == '\0')
		PG_RETURN_INT64((uintptr_t) ShmemAllocAligned(size, alignment));
	PG_RETURN_INT64((uintptr_t) ShmemInitStructAligned(name, size, alignment,
													   &found));
}

/*
 * Put some small chunks in a parallel context under one key, as an extension
 * might, and return how many do not start on a cache line.
 */
PG_FUNCTION_INFO_V1(test_unaligned_chunks);
Datum
test_unaligned_chunks(PG_FUNCTION_ARGS)
{
	int			nchunks = PG_GETARG_INT32(0);
	int			unaligned = 0;
	ParallelContext *pcxt;

	EnterParallelMode();
	pcxt = CreateParallelContext("postgres", "ParallelQueryMain", 1);
	for (int i = 0; i < nchunks; i++)
		shm_toc_estimate_chunk(&pcxt->estimator, 1);
	shm_toc_estimate_keys(&pcxt->estimator, 1);
	InitializeParallelDSM(pcxt);

	for (int i = 0; i < nchunks; i++)
	{
		if ((uintptr_t) shm_toc_allocate(pcxt->toc, 1) % PG_CACHE_LINE_SIZE != 0)
			unaligned++;
	}

	/* what is said to be free must be there */
	shm_toc_allocate(pcxt->toc, shm_toc_freespace(pcxt->toc));

	DestroyParallelContext(pcxt);
	ExitParallelMode();
	PG_RETURN_INT32(unaligned);
}
