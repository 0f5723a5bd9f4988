/*-------------------------------------------------------------------------
 *
 * size_changes.c
 *	  Operations on files that must tell the size cache, or go round it.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/size_cache_entries/size_changes.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <unistd.h>

#include "abreast/size_cache_entries.h"
#include "miscadmin.h"
#include "storage/md.h"

/*
 * smgrnblocks() for a caller that will write new pages from the answer on.
 *
 * This goes round the shared cache, so that even a file that was changed from
 * outside the server is not overwritten.
 */
BlockNumber
AbreastNBlocksBeforeExtension(SMgrRelation reln, ForkNumber fork)
{
	BlockNumber nblocks = smgrnblocks_cached(reln, fork);

	if (nblocks == InvalidBlockNumber)
	{
		HOLD_INTERRUPTS();
		nblocks = reln->smgr_cached_nblocks[fork] = mdnblocks(reln, fork);
		RESUME_INTERRUPTS();
	}
	return nblocks;
}

/*
 * unlink() for the first segment of a dropped relation, which a checkpoint
 * removes.
 */
int
AbreastUnlinkFirstSegment(const char *path, RelFileLocator locator)
{
	RelFileLocatorBackend rlocator = {locator, INVALID_PROC_NUMBER};
	int			result;

	AbreastSizeChangeBegin(rlocator, MAIN_FORKNUM);
	result = unlink(path);
	AbreastSizeChangeEnd();
	return result;
}

/*
 * rmtree() for a directory that holds a database's relations.
 */
bool
AbreastRemoveDatabaseDirectory(const char *path, Oid database)
{
	bool		removed;

	AbreastSizeChangeBeginDatabase(database);
	removed = rmtree(path, true);
	AbreastSizeChangeEnd();
	return removed;
}
