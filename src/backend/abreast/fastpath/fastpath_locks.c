/*-------------------------------------------------------------------------
 *
 * fastpath_locks.c
 *	  Cheaper hashing of lock tags, and locking a cached plan only once.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/fastpath/fastpath_locks.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "abreast/fastpath.h"
#include "common/hashfn.h"
#include "nodes/parsenodes.h"
#include "nodes/plannodes.h"

#define HASH_CODE_SLOTS 64

static uint32
HashLocalLockTag(const void *key, Size keysize)
{
	const LOCALLOCKTAG *tag = key;
	uint64		high = tag->lock.locktag_field1 + ((uint64) tag->lock.locktag_field3 << 32);
	uint64		low = tag->lock.locktag_field2 + ((uint64) tag->lock.locktag_field4 << 32) +
		((uint64) tag->lock.locktag_type << 48) + ((uint64) tag->mode << 56);

	return (uint32) murmurhash64(high * UINT64CONST(0x9E3779B97F4A7C15) + low);
}

/* The hash function for a backend's own table of locks, which nobody else sees. */
HashValueFunc
FastPathLocalLockHash(void)
{
	return abreast_fast_paths ? HashLocalLockTag : tag_hash;
}

/* LockTagHashCode(), remembered for the tags that were last locked. */
uint32
FastPathLockTagHashCode(const LOCKTAG *tag)
{
	static LOCKTAG tags[HASH_CODE_SLOTS];
	static uint32 codes[HASH_CODE_SLOTS];
	int			slot = tag->locktag_field2 % HASH_CODE_SLOTS;

	/* an unused slot matches nothing, as no tag has lock method 0 */
	if (!abreast_fast_paths || memcmp(&tags[slot], tag, sizeof(LOCKTAG)) != 0)
	{
		tags[slot] = *tag;
		codes[slot] = LockTagHashCode(tag);
	}
	return codes[slot];
}

/*
 * Did locking a cached statement's queries take every lock that its plans
 * need?  It did if planning added nothing to the range table.  The caller must
 * know that the queries were just locked, for the same owner (FASTPATH-6).
 */
bool
FastPathPlanIsLocked(List *queries, List *stmts)
{
	Query	   *query;
	PlannedStmt *stmt;

	if (!abreast_fast_paths || list_length(queries) != 1 || list_length(stmts) != 1)
		return false;
	query = linitial_node(Query, queries);
	stmt = linitial_node(PlannedStmt, stmts);
	if (stmt->commandType == CMD_UTILITY || list_length(stmt->rtable) != list_length(query->rtable))
		return false;

	foreach_node(RangeTblEntry, needed, stmt->rtable)
	{
		RangeTblEntry *locked = list_nth(query->rtable, foreach_current_index(needed));

		if (OidIsValid(needed->relid) &&
			(locked->rtekind != RTE_RELATION || locked->relid != needed->relid ||
			 locked->rellockmode != needed->rellockmode))
			return false;
	}
	return true;
}
