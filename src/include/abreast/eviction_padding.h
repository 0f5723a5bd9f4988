/*-------------------------------------------------------------------------
 *
 * eviction_padding.h
 *	  The freelists of partitioned hash tables, which every eviction writes.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * src/include/abreast/eviction_padding.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef ABREAST_EVICTION_PADDING_H
#define ABREAST_EVICTION_PADDING_H

#include "abreast/separate_cache_lines.h"

#define MAX_HASH_FREELISTS 128

extern int	AbreastHashFreeListCount(long partitions);
extern Size AbreastMappingTableSpareSize(void);

/*
 * For dynahash.c, whose structs these describe.  A freelist is filled up to a
 * line.  Only a shared table can be partitioned, so a private one has room for
 * a single freelist (SEPARATE_CACHE_LINES-1).
 */
#define HASH_FREELIST_PADDING (PG_CACHE_LINE_SIZE - 2 * sizeof(long) - sizeof(HASHELEMENT *))
#define HashHeaderSize(shared) \
	(offsetof(HASHHDR, freeList) + ((shared) ? MAX_HASH_FREELISTS : 1) * sizeof(FreeListData))

#endif							/* ABREAST_EVICTION_PADDING_H */
