/*-------------------------------------------------------------------------
 *
 * btree_copy.c
 *	  A private copy of a B-tree's inner page.
 *
 * This file knows how a copy is laid out.  btree_cache.c decides when one is
 * made, and when it can be believed.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/btree_cache_size/btree_copy.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "btree_copy.h"
#include "utils/memutils.h"

/*
 * Search an inner page, shared or copied, that has a child.  Returns the index
 * of the child to descend to, and sets *block.
 */
int
BtreeChooseChild(const BtreeLeadingKey *leading, Relation rel, BTScanInsert key,
				 Page page, BlockNumber *block)
{
	OffsetNumber first = P_FIRSTDATAKEY(BTPageGetOpaque(page));
	OffsetNumber chosen;

	chosen = AbreastBtreeSearchPage(leading, rel, key, page, first,
									PageGetMaxOffsetNumber(page) + 1) - 1;
	*block = BTreeTupleGetDownLink(BtreeItemAt(page, chosen));
	return chosen - first;
}

/*
 * Is every pivot just an integer?  A pivot has a heap TID where a run of equal
 * keys spans two pages.
 */
static bool
CanPack(const BtreeLeadingKey *leading, Relation rel, BTScanInsert key,
		Page page)
{
	OffsetNumber last = PageGetMaxOffsetNumber(page);

	if (leading->kind == BTREE_COLUMN_OTHER || !key->heapkeyspace ||
		IndexRelationGetNumberOfKeyAttributes(rel) != 1)
		return false;

	for (int i = P_FIRSTDATAKEY(BTPageGetOpaque(page)) + 1; i <= last; i++)
	{
		IndexTuple	pivot = BtreeItemAt(page, i);

		if (IndexTupleHasNulls(pivot) || BTreeTupleGetHeapTID(pivot) != NULL)
			return false;
	}
	return true;
}

static void
Pack(BtreeCopy *copy, const BtreeLeadingKey *leading, Page page)
{
	OffsetNumber first = P_FIRSTDATAKEY(BTPageGetOpaque(page));

	copy->lowest[0] = PG_INT64_MIN;
	copy->blocks[0] = BTreeTupleGetDownLink(BtreeItemAt(page, first));
	for (int i = 1; i < copy->nchildren; i++)
	{
		IndexTuple	pivot = BtreeItemAt(page, first + i);

		copy->lowest[i] = BtreeLeadingColumn(leading->kind,
											 pivot) ^ leading->flip;
		copy->blocks[i] = BTreeTupleGetDownLink(pivot);
	}

	/* keys from a sequence are evenly spaced, except next to the ends */
	if (copy->nchildren >= 8 && abreast_btree_prefetch)
	{
		int			middle = copy->nchildren / 2;
		uint64		spacing = (uint64) copy->lowest[2] - (uint64) copy->lowest[1];

		copy->second = copy->lowest[1];
		if ((uint64) copy->lowest[middle] - (uint64) copy->second ==
			spacing * (middle - 1))
			copy->spacing = spacing;
	}
}

/* The free space of a page that can go without misaligning its tuples. */
static inline Size
HoleSize(Page page)
{
	return MAXALIGN_DOWN(PageGetExactFreeSpace(page));
}

static void
CopyWithoutHole(Page target, Page page)
{
	PageHeader	header = (PageHeader) target;
	Size		lower = ((PageHeader) page)->pd_lower;
	Size		hole = HoleSize(page);

	memcpy(target, page, lower);
	memcpy(target + lower, page + lower + hole, BLCKSZ - lower - hole);
	header->pd_upper -= hole;
	header->pd_special -= hole;
	for (int i = PageGetMaxOffsetNumber(target); i >= FirstOffsetNumber; i--)
		PageGetItemId(target, i)->lp_off -= hole;
}

/*
 * Copy a locked inner page that has a child, in the layout that suits the key.
 * Returns NULL if that takes more bytes than there is room or memory for.
 */
BtreeCopy *
BtreeCopyPage(const BtreeLeadingKey *leading, Relation rel, BTScanInsert key,
			  Page page, MemoryContext context, Size room)
{
	BTPageOpaque opaque = BTPageGetOpaque(page);
	int			nchildren = PageGetMaxOffsetNumber(page) - P_FIRSTDATAKEY(opaque) + 1;
	bool		packed = CanPack(leading, rel, key, page);
	Size		links_size = opaque->btpo_level > 1 ?
		MAXALIGN(nchildren * sizeof(BtreeCopy *)) : 0;
	Size		size = MAXALIGN(sizeof(BtreeCopy)) + links_size;
	BtreeCopy  *copy;
	char	   *space;

	Assert(!P_ISLEAF(opaque) && nchildren > 0);

	if (packed)
		size += nchildren * (sizeof(int64) + sizeof(BlockNumber));
	else
		size += BLCKSZ - HoleSize(page);
	if (size > room)
		return NULL;
	copy = MemoryContextAllocExtended(context, size, MCXT_ALLOC_NO_OOM);
	if (copy == NULL)
		return NULL;

	*copy = (BtreeCopy)
	{
		.level = opaque->btpo_level,.nchildren = nchildren
	};
	space = (char *) copy + MAXALIGN(sizeof(BtreeCopy));
	if (links_size > 0)
		copy->children = memset(space, 0, links_size);
	space += links_size;

	if (packed)
	{
		copy->lowest = (int64 *) space;
		copy->blocks = (BlockNumber *) (copy->lowest + nchildren);
		Pack(copy, leading, page);

#ifdef USE_ASSERT_CHECKING
		/* the self-check's page is elsewhere, so that as many copies fit */
		copy->page = MemoryContextAllocExtended(TopMemoryContext, BLCKSZ,
												MCXT_ALLOC_NO_OOM);
		if (copy->page == NULL)
		{
			pfree(copy);
			return NULL;
		}
		memcpy(copy->page, page, BLCKSZ);
#endif
	}
	else
	{
		copy->page = space;
		CopyWithoutHole(copy->page, page);
	}
	return copy;
}

/*
 * Free a copy, which may be NULL, and those below it.  Returns how many.
 */
int
BtreeFreeCopy(BtreeCopy *copy)
{
	int			freed = 1;

	if (copy == NULL)
		return 0;
	for (int i = 0; copy->children != NULL && i < copy->nchildren; i++)
		freed += BtreeFreeCopy(copy->children[i]);
	if (copy->lowest != NULL && copy->page != NULL)
		pfree(copy->page);
	pfree(copy);
	return freed;
}
