/*-------------------------------------------------------------------------
 *
 * test_buffers.c
 *	  Helpers for the tests of the clock sweep and of buffer lookup.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/test/modules/test_abreast/test_buffers.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "abreast/sweep_partitions.h"
#include "access/relation.h"
#include "catalog/pg_type.h"
#include "fmgr.h"
#include "storage/aio_internal.h"
#include "storage/procnumber.h"
#include "utils/array.h"
#include "utils/injection_point.h"
#include "utils/rel.h"

/* Read a block, and return the buffer that it was in. */
static Buffer
VisitBlock(Oid relid, BlockNumber block, bool for_cleanup)
{
	Relation	rel = relation_open(relid, AccessShareLock);
	Buffer		buffer = ReadBuffer(rel, block);

	if (BufferGetBlockNumber(buffer) != block ||
		!BufTagMatchesRelFileLocator(&GetBufferDescriptor(buffer - 1)->tag,
									 &rel->rd_locator))
		elog(ERROR, "buffer %d has another page", buffer);

	if (for_cleanup)
		LockBufferForCleanup(buffer);
	else
		LockBuffer(buffer, BUFFER_LOCK_SHARE);
	UnlockReleaseBuffer(buffer);
	relation_close(rel, AccessShareLock);
	return buffer;
}

PG_FUNCTION_INFO_V1(test_read_block);
Datum
test_read_block(PG_FUNCTION_ARGS)
{
	PG_RETURN_INT32(VisitBlock(PG_GETARG_OID(0), PG_GETARG_INT32(1), false));
}

PG_FUNCTION_INFO_V1(test_cleanup_block);
Datum
test_cleanup_block(PG_FUNCTION_ARGS)
{
	PG_RETURN_INT32(VisitBlock(PG_GETARG_OID(0), PG_GETARG_INT32(1), true));
}

/* Evict a buffer's page, and put the buffer at the head of its freelist. */
PG_FUNCTION_INFO_V1(test_free_buffer);
Datum
test_free_buffer(PG_FUNCTION_ARGS)
{
	Buffer		buffer = PG_GETARG_INT32(0);
	bool		flushed;

	if (buffer < 1 || buffer > NBuffers ||
		!EvictUnpinnedBuffer(buffer, &flushed))
		elog(ERROR, "could not evict buffer %d", buffer);
	StrategyFreeBuffer(GetBufferDescriptor(buffer - 1));
	PG_RETURN_VOID();
}

/* Reach an injection point with every mapping lock held. */
PG_FUNCTION_INFO_V1(test_hold_mapping_locks);
Datum
test_hold_mapping_locks(PG_FUNCTION_ARGS)
{
	for (int i = 0; i < NUM_BUFFER_PARTITIONS; i++)
		LWLockAcquire(BufMappingPartitionLockByIndex(i), LW_EXCLUSIVE);
	INJECTION_POINT_CACHED("test-mapping-locks-held", NULL);
	for (int i = 0; i < NUM_BUFFER_PARTITIONS; i++)
		LWLockRelease(BufMappingPartitionLockByIndex(i));
	PG_RETURN_VOID();
}

/* The next buffers that replacement chooses.  They keep their pages. */
PG_FUNCTION_INFO_V1(test_sweep_victims);
Datum
test_sweep_victims(PG_FUNCTION_ARGS)
{
	int			count = PG_GETARG_INT32(0);
	Datum	   *buffers = palloc_array(Datum, count);

	for (int i = 0; i < count; i++)
	{
		uint32		state;
		bool		from_ring;
		BufferDesc *buf = StrategyGetBuffer(NULL, &state, &from_ring);

		UnlockBufHdr(buf, state);
		buffers[i] = Int32GetDatum(BufferDescriptorGetBuffer(buf));
	}
	PG_RETURN_ARRAYTYPE_P(construct_array_builtin(buffers, count, INT4OID));
}

/* All buffers, in the order in which the background writer would clean them. */
PG_FUNCTION_INFO_V1(test_cleaning_order);
Datum
test_cleaning_order(PG_FUNCTION_ARGS)
{
	int			start = StrategySyncStart(NULL, NULL);
	Datum	   *buffers = palloc_array(Datum, NBuffers);

	for (int i = 0; i < NBuffers; i++)
		buffers[i] = Int32GetDatum(AbreastSweepBufferAt((start + i) % NBuffers) + 1);
	PG_RETURN_ARRAYTYPE_P(construct_array_builtin(buffers, NBuffers, INT4OID));
}

PG_FUNCTION_INFO_V1(test_aio_state_is_in_place);
Datum
test_aio_state_is_in_place(PG_FUNCTION_ARGS)
{
	PG_RETURN_BOOL(pgaio_my_backend == &pgaio_ctl->backend_state[MyProcNumber]);
}
