/*-------------------------------------------------------------------------
 *
 * btree_prefetch.h
 *	  Guesses at the cache lines that a lookup will need of a leaf and a row.
 *
 * Nothing here reads a page that is not locked (BTREE_PREFETCH-1).
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * src/include/abreast/btree_prefetch.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef ABREAST_BTREE_PREFETCH_H
#define ABREAST_BTREE_PREFETCH_H

#include "abreast/lockfree_lookup.h"
#include "access/htup_details.h"
#include "storage/bufmgr.h"
#include "utils/rel.h"

typedef enum BtreePrefetchCounter
{
	BTREE_PREFETCH_LEAVES,
	BTREE_PREFETCH_ROWS_RIGHT,
	BTREE_PREFETCH_ROWS_WRONG,
} BtreePrefetchCounter;

extern PGDLLIMPORT AbreastCounterGroup AbreastBtreePrefetchCounters;

/* GUC */
extern PGDLLIMPORT bool abreast_btree_prefetch;

#ifdef __GNUC__
#define BtreePrefetch(address) __builtin_prefetch(address)
#else
#define BtreePrefetch(address) ((void) (address))
#endif

/* Where the free space began and ended in the last leaf of an index. */
typedef struct BtreeLeafShape
{
	LocationIndex lower;
	LocationIndex upper;
} BtreeLeafShape;

/*
 * Fetch the lines of a leaf, supposing that it has that shape and was
 * filled in order.  "span" is the width of its range of keys, or zero if that
 * is unknown, and "distance" is how far into the range the key is.
 */
static inline void
BtreePrefetchLeaf(Page page, BtreeLeafShape shape, uint64 distance, uint64 span)
{
	uint32		pointers = shape.lower - SizeOfPageHeaderData;
	uint32		tuples = BLCKSZ - shape.upper;
	uint32		share;			/* of the leaf before the key, in 65536ths */

	AbreastCount(&AbreastBtreePrefetchCounters, BTREE_PREFETCH_LEAVES);

	/* the header, the special space, and the last pointer and tuple */
	BtreePrefetch(page);
	BtreePrefetch(page + BLCKSZ - 1);
	BtreePrefetch(page + shape.lower - 1);
	BtreePrefetch(page + shape.upper);
	if (span == 0)
		return;

	/* the key's pointer and tuple, and the next three tuples of 16 bytes */
	share = (uint16) ((distance << 16) / span);
	BtreePrefetch(page + SizeOfPageHeaderData + (pointers * share >> 16));
	BtreePrefetch(page + BLCKSZ - 1 - (tuples * share >> 16));
	BtreePrefetch(page + BLCKSZ - 49 - (tuples * share >> 16));
}

/* The caller has the leaf locked. */
static inline void
BtreeNoteLeaf(BtreeLeafShape *shape, Page page)
{
	shape->lower = ((PageHeader) page)->pd_lower;
	shape->upper = ((PageHeader) page)->pd_upper;
}

/*
 * The space that the row last fetched takes, by its table's OID.  One cache
 * line of these serves the tables of any short statement.
 */
#define BTREE_ROW_WIDTHS 32
extern PGDLLIMPORT uint16 AbreastBtreeRowWidths[BTREE_ROW_WIDTHS];

#define BtreeRowWidth(table) \
	AbreastBtreeRowWidths[RelationGetRelid(table) % BTREE_ROW_WIDTHS]

/* Where a row would start in its page, if all were as wide and in order. */
static inline size_t
BtreeGuessRow(Relation table, size_t offnum)
{
	return (BLCKSZ - offnum * BtreeRowWidth(table)) % BLCKSZ;
}

/* Fetch the pointer, header and first columns of a row. */
static inline void
BtreePrefetchRowOfPage(Relation table, Page page, ItemPointer tid)
{
	size_t		offnum = ItemPointerGetOffsetNumberNoCheck(tid);
	size_t		pointer = (offnum - 1) * sizeof(ItemIdData);
	char	   *row = page + BtreeGuessRow(table, offnum);

	BtreePrefetch(page + (SizeOfPageHeaderData + pointer) % BLCKSZ);
	BtreePrefetch(row);
	BtreePrefetch(row + SizeofHeapTupleHeader + 16);
}

/* The same for a page that has been pinned. */
static inline void
BtreePrefetchRow(Relation table, Buffer buffer, ItemPointer tid)
{
	if (abreast_btree_prefetch)
		BtreePrefetchRowOfPage(table, BufferGetPage(buffer), tid);
}

/*
 * And for one that is about to be, if it is a scan's first.  The lines then
 * arrive while we wait for the buffer's descriptor.
 */
static inline void
BtreePrefetchFirstRow(Relation table, Buffer last, ItemPointer tid)
{
	Page		page;

	if (last != InvalidBuffer || !abreast_btree_prefetch)
		return;
	page = BufferHintGuessPage(table, ItemPointerGetBlockNumberNoCheck(tid));
	if (page == NULL)
		return;
	BtreePrefetch(page);
	BtreePrefetchRowOfPage(table, page, tid);
}

/* The row has been found in that buffer.  Learn from a wrong guess. */
static inline void
BtreeNoteRow(Relation table, Buffer buffer, HeapTuple row)
{
	if (abreast_btree_prefetch)
	{
		size_t		offnum = ItemPointerGetOffsetNumberNoCheck(&row->t_self);
		char	   *guess = BufferGetPage(buffer) + BtreeGuessRow(table, offnum);

		if (guess == (char *) row->t_data)
			AbreastCount(&AbreastBtreePrefetchCounters,
						 BTREE_PREFETCH_ROWS_RIGHT);
		else
		{
			AbreastCount(&AbreastBtreePrefetchCounters,
						 BTREE_PREFETCH_ROWS_WRONG);
			BtreeRowWidth(table) = MAXALIGN(row->t_len);
		}
	}
}

#endif							/* ABREAST_BTREE_PREFETCH_H */
