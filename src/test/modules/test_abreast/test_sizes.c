/*-------------------------------------------------------------------------
 *
 * test_sizes.c
 *	  Direct calls to the storage manager, for the tests of the size cache.
 *
 * test_file() works on files that no catalog knows of, takes no locks and
 * sends no invalidations.  So a test can arrange what is otherwise a rare
 * race, such as a backend that holds the descriptor of a file that has gone.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/test/modules/test_abreast/test_sizes.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "abreast/size_cache_entries.h"
#include "fmgr.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "storage/md.h"
#include "utils/builtins.h"

PG_FUNCTION_INFO_V1(test_file);

/*
 * test_file(action text, relfilenode oid, n int) RETURNS bigint
 *
 * Returns the size for "size" and "size_to_extend", and otherwise NULL.
 */
Datum
test_file(PG_FUNCTION_ARGS)
{
	static const PGIOAlignedBlock page = {0};
	char	   *action = text_to_cstring(PG_GETARG_TEXT_PP(0));
	RelFileLocator locator = {MyDatabaseTableSpace, MyDatabaseId,
	PG_GETARG_OID(1)};
	BlockNumber n = PG_GETARG_INT32(2);
	SMgrRelation reln = smgropen(locator, INVALID_PROC_NUMBER);

	/* keep the descriptors from one transaction to the next */
	if (reln->pincount == 0)
		smgrpin(reln);

	if (strcmp(action, "size") == 0)
		PG_RETURN_INT64(smgrnblocks(reln, MAIN_FORKNUM));
	if (strcmp(action, "size_to_extend") == 0)
		PG_RETURN_INT64(AbreastNBlocksBeforeExtension(reln, MAIN_FORKNUM));

	if (strcmp(action, "create") == 0)
		smgrcreate(reln, MAIN_FORKNUM, false);
	else if (strcmp(action, "close") == 0)
		smgrrelease(reln);
	else if (strcmp(action, "extend_to") == 0)
		smgrextend(reln, MAIN_FORKNUM, n - 1, page.data, true);
	else if (strcmp(action, "add_zeroes") == 0)
		smgrzeroextend(reln, MAIN_FORKNUM,
					   AbreastNBlocksBeforeExtension(reln, MAIN_FORKNUM), n,
					   true);
	else if (strcmp(action, "write_block") == 0)
		smgrwrite(reln, MAIN_FORKNUM, n, page.data, true);
	else if (strcmp(action, "truncate_to") == 0)
	{
		BlockNumber old_size = smgrnblocks(reln, MAIN_FORKNUM);

		mdtruncate(reln, MAIN_FORKNUM, old_size, n);
	}
	else if (strcmp(action, "unlink") == 0 || strcmp(action, "unlink_now") == 0)
	{
		smgrrelease(reln);
		mdunlink(reln->smgr_rlocator, MAIN_FORKNUM,
				 strcmp(action, "unlink_now") == 0);
	}
	else
		elog(ERROR, "unknown action \"%s\"", action);
	PG_RETURN_NULL();
}

PG_FUNCTION_INFO_V1(test_session_lock);

/*
 * test_session_lock(relation regclass, hold bool) RETURNS void
 *
 * Takes or releases an ExclusiveLock that outlives transactions.
 */
Datum
test_session_lock(PG_FUNCTION_ARGS)
{
	LockRelId	relation = {.relId = PG_GETARG_OID(0),.dbId = MyDatabaseId};

	if (PG_GETARG_BOOL(1))
		LockRelationIdForSession(&relation, ExclusiveLock);
	else
		UnlockRelationIdForSession(&relation, ExclusiveLock);
	PG_RETURN_VOID();
}
