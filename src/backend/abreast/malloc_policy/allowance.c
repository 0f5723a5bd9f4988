/*-------------------------------------------------------------------------
 *
 * allowance.c
 *	  Shares out the freed memory that the whole server may keep.
 *
 * A process's allowance is what it may keep between statements.  The sum of all
 * allowances is one word of shared memory, which a process writes only when its
 * own changes.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/malloc_policy/allowance.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "memory_internal.h"
#include "storage/ipc.h"

static pg_atomic_uint32 *server_kb;

/* This process's part of that. */
static uint32 my_kb = 0;

Size
AllowanceShmemSize(void)
{
	return CACHELINEALIGN(sizeof(pg_atomic_uint32));
}

void
AllowanceShmemInit(void)
{
	bool		found;

	server_kb = ShmemInitStructAligned("Abreast Malloc", AllowanceShmemSize(),
									   PG_CACHE_LINE_SIZE, &found);
	if (!found)
		pg_atomic_init_u32(server_kb, 0);
}

static void
ReturnAllowance(int code, Datum arg)
{
	(void) RequestAllowance(0, 0);
}

/*
 * Make this process's allowance as near to the wanted bytes as the server's
 * limit permits, and return it (MALLOC_POLICY-4).
 */
int64
RequestAllowance(int64 wanted, int64 server_limit)
{
	static bool will_return = false;
	uint32		total;
	uint32		others;
	uint32		granted;

	/* a process that is ending may have passed ReturnAllowance() */
	if (proc_exit_inprogress)
		wanted = 0;
	if (wanted == 0 && my_kb == 0)
		return 0;

	if (!will_return)
	{
		on_shmem_exit(ReturnAllowance, 0);
		will_return = true;
	}

	total = pg_atomic_read_u32(server_kb);
	do
	{
		/* our part is in the sum (MALLOC_POLICY-4) */
		Assert(total >= my_kb);
		others = total - my_kb;
		granted = Min(wanted / 1024, Max(server_limit / 1024 - others, 0));
	} while (granted != my_kb &&
			 !pg_atomic_compare_exchange_u32(server_kb, &total,
											 others + granted));

	my_kb = granted;
	return (int64) granted * 1024;
}

/* The sum of all allowances, in bytes. */
int64
ServerAllowance(void)
{
	return (int64) pg_atomic_read_u32(server_kb) * 1024;
}
