/*-------------------------------------------------------------------------
 *
 * test_allocation.c
 *	  Fails one allocation of the next transaction, for AllocationFaults.pm.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/test/modules/test_abreast/test_allocation.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "abreast/cache_memory.h"
#include "access/xact.h"
#include "fmgr.h"
#include "miscadmin.h"
#include "tcop/tcopprot.h"
#include "utils/memutils.h"

#ifdef USE_INJECTION_POINTS

static bool armed;				/* for the transaction after this one */
static int	countdown;
static bool retry_succeeds;
static bool fired;
static bool malloc_is_failing;

static bool
must_fail(bool from_malloc)
{
	/* PostgreSQL itself cannot survive a failure in these places */
	if (!IsTransactionState() || CritSectionCount > 0 ||
		CurrentMemoryContext == ErrorContext)
		return false;

	/* an error between two messages would have a reply of its own */
	if (debug_query_string == NULL && CurrentMemoryContext == MessageContext)
		return false;

	/* a context tries malloc() several times before it gives up */
	malloc_is_failing &= from_malloc;
	if (fired || --countdown > 0)
		return malloc_is_failing;
	fired = true;

	/* any palloc() could be the one that needs a new block */
	if (retry_succeeds)
		(void) AbreastCacheGiveWay();
	else
		malloc_is_failing = from_malloc;
	return !retry_succeeds;
}

static void
at_transaction_end(XactEvent event, void *arg)
{
	abreast_allocation_fault_hook = armed && event == XACT_EVENT_COMMIT ?
		must_fail : NULL;
	if (event != XACT_EVENT_PRE_COMMIT)
		armed = false;
}

/*
 * Fail the Nth allocation of the next transaction.  Either that is an error, or
 * the caches give way and a second attempt succeeds.
 */
PG_FUNCTION_INFO_V1(test_fail_allocation);
Datum
test_fail_allocation(PG_FUNCTION_ARGS)
{
	UnregisterXactCallback(at_transaction_end, NULL);
	RegisterXactCallback(at_transaction_end, NULL);
	countdown = PG_GETARG_INT32(0);
	retry_succeeds = PG_GETARG_BOOL(1);
	fired = malloc_is_failing = false;
	armed = true;
	PG_RETURN_VOID();
}

/* Did that transaction make so many? */
PG_FUNCTION_INFO_V1(test_allocation_failed);
Datum
test_allocation_failed(PG_FUNCTION_ARGS)
{
	PG_RETURN_BOOL(fired);
}

#endif							/* USE_INJECTION_POINTS */
