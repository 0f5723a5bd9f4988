/*-------------------------------------------------------------------------
 *
 * test_subxact.c
 *	  Lets tests look into pg_subtrans and pg_xact, and fill their buffers.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/test/modules/test_abreast/test_subxact.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/clog.h"
#include "access/subtrans.h"
#include "access/transam.h"
#include "access/xact.h"
#include "fmgr.h"
#include "utils/pg_lsn.h"
#include "utils/snapmgr.h"

/*
 * Use up xids, which leave no trace in the WAL.  So there must be no standby.
 */
PG_FUNCTION_INFO_V1(test_use_xids);
Datum
test_use_xids(PG_FUNCTION_ARGS)
{
	(void) GetTopTransactionId();
	for (int i = PG_GETARG_INT32(0); i > 0; i--)
		(void) GetNewTransactionId(true);
	PG_RETURN_VOID();
}

PG_FUNCTION_INFO_V1(test_xid_parent);
Datum
test_xid_parent(PG_FUNCTION_ARGS)
{
	TransactionId xid = (TransactionId) PG_GETARG_INT64(0);

	if (TransactionIdPrecedes(xid, TransactionXmin))
		elog(ERROR, "xid %u may be gone from pg_subtrans", xid);
	PG_RETURN_INT64(SubTransGetParent(xid));
}

/* The LSN that pg_xact has for an xid, or NULL unless it has committed */
PG_FUNCTION_INFO_V1(test_commit_lsn);
Datum
test_commit_lsn(PG_FUNCTION_ARGS)
{
	XLogRecPtr	lsn;

	if (TransactionIdGetStatus((TransactionId) PG_GETARG_INT64(0), &lsn) !=
		TRANSACTION_STATUS_COMMITTED)
		PG_RETURN_NULL();
	PG_RETURN_LSN(lsn);
}
