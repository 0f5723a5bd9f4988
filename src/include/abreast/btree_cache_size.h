/*-------------------------------------------------------------------------
 *
 * btree_cache_size.h
 *	  Private copies of inner B-tree pages.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * src/include/abreast/btree_cache_size.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef ABREAST_BTREE_CACHE_SIZE_H
#define ABREAST_BTREE_CACHE_SIZE_H

#include "abreast/core.h"
#include "access/nbtree.h"

/* GUC, in kilobytes */
extern PGDLLIMPORT int abreast_btree_cache_size;

extern Buffer AbreastBtreeCacheSearch(Relation rel, BTScanInsert key);
extern void AbreastBtreeCacheInvalidate(const RelFileLocator *locator);
extern void AbreastBtreeCacheUsage(int64 *pages, int64 *bytes);

/*
 * _bt_search() for a scan, which needs no stack, and gets none from the
 * copies.
 */
static inline BTStack
BtreeSearchForScan(Relation rel, BTScanInsert key, Buffer *leaf)
{
	*leaf = AbreastBtreeCacheSearch(rel, key);
	return BufferIsValid(*leaf) ? NULL :
		_bt_search(rel, NULL, key, leaf, BT_READ);
}

#endif							/* ABREAST_BTREE_CACHE_SIZE_H */
