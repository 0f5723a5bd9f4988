/*-------------------------------------------------------------------------
 *
 * btree_copy.h
 *	  A private copy of a B-tree's inner page.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * src/backend/abreast/btree_cache_size/btree_copy.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef ABREAST_BTREE_COPY_H
#define ABREAST_BTREE_COPY_H

#include "abreast/btree_cache_size.h"
#include "abreast/btree_fast_compare.h"
#include "abreast/btree_prefetch.h"

#pragma GCC visibility push(hidden)

/*
 * A copy has one of two layouts.  If integers alone decide a search of the
 * page, it is packed into arrays.  Otherwise it is the page without its hole.
 */
typedef struct BtreeCopy
{
	uint32		level;
	int			nchildren;
	int64		second;			/* packed: lowest[1] */
	uint64		spacing;		/* packed: of evenly spaced keys, or zero */
	int64	   *lowest;			/* packed: each child's lowest key, XOR flip */
	BlockNumber *blocks;		/* packed: each child's block */
	Page		page;			/* not packed, or kept for the self-check */
	struct BtreeCopy **children;	/* above level 1: each one's copy, or NULL */
} BtreeCopy;

extern BtreeCopy *BtreeCopyPage(const BtreeLeadingKey *leading, Relation rel,
								BTScanInsert key, Page page,
								MemoryContext context, Size room);
extern int	BtreeFreeCopy(BtreeCopy *copy);
extern int	BtreeChooseChild(const BtreeLeadingKey *leading, Relation rel,
							 BTScanInsert key, Page page, BlockNumber *block);

/*
 * The child for a key, if the copy's keys are evenly spaced and it is where
 * that would put it (BTREE_CACHE_SIZE-7), or else -1.  This reads one line of
 * keys, or two.
 */
static inline int
BtreeGuessChild(const BtreeCopy *copy, int64 key)
{
	uint64		guess;

	if (copy->spacing == 0)
		return -1;
	if (key < copy->second)
		return 0;
	guess = 1 + Min(((uint64) key - (uint64) copy->second) / copy->spacing,
					copy->nchildren - 2);
	BtreePrefetch(&copy->blocks[guess]);
	if (copy->lowest[guess] > key ||
		(guess < copy->nchildren - 1 && copy->lowest[guess + 1] <= key))
		return -1;
	return (int) guess;
}

/*
 * Choose the child to descend to: return its index, and set *block.  Returns
 * -1 if the copy's layout cannot answer for this key.
 */
static inline int
BtreeSearchCopy(const BtreeCopy *copy, const BtreeLeadingKey *leading,
				Relation rel, BTScanInsert key, BlockNumber *block)
{
	const int64 *found = copy->lowest;
	int64		bound = leading->value;
	int			child;

	if (found == NULL)
		return BtreeChooseChild(leading, rel, key, copy->page, block);
	if (unlikely(leading->kind == BTREE_COLUMN_OTHER))
		return -1;

	/* only a search for "less than" stays to the left of an equal pivot */
	if (unlikely(key->backward && !key->nextkey))
	{
		if (bound == PG_INT64_MIN)
			return -1;
		bound--;
	}

	/* find the last child whose lowest key is within the bound */
	child = BtreeGuessChild(copy, bound);
	if (child < 0)
	{
		for (size_t n = copy->nchildren; n > 1; n -= n / 2)
			found = found[n / 2] <= bound ? found + n / 2 : found;
		child = (int) (found - copy->lowest);
	}

#ifdef USE_ASSERT_CHECKING
	{
		const BtreeLeadingKey stock = {BTREE_COLUMN_OTHER};
		BlockNumber stock_block;

		Assert(BtreeChooseChild(&stock, rel, key, copy->page, &stock_block) == child);
		Assert(stock_block == copy->blocks[child]);
	}
#endif

	*block = copy->blocks[child];
	return child;
}

#pragma GCC visibility pop

#endif							/* ABREAST_BTREE_COPY_H */
