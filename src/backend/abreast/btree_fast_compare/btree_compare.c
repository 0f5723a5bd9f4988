/*-------------------------------------------------------------------------
 *
 * btree_compare.c
 *	  Inline comparison of a B-tree's leading integer column.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/btree_fast_compare/btree_compare.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "abreast/btree_fast_compare.h"
#include "abreast/core.h"
#include "utils/guc.h"

typedef enum BtreeCompareCounter
{
	BTREE_INLINE_SEARCHES,
} BtreeCompareCounter;

static AbreastCounterGroup BtreeCompareCounters = {
	.counter_names = {
		[BTREE_INLINE_SEARCHES] = "inline_searches",
	}
};

/* Bisection of fewer items takes no more probes than a guess. */
#define MIN_ITEMS_TO_GUESS 32

bool		abreast_btree_fast_compare = true;

static void
BtreeCompareDefineSettings(void)
{
	DefineCustomBoolVariable("abreast.btree_fast_compare",
							 "Compares the leading integer column of a B-tree without a function call.",
							 NULL,
							 &abreast_btree_fast_compare,
							 true,
							 PGC_USERSET, 0,
							 NULL, NULL, NULL);
}

/* Does a search go past this item, in _bt_compare()'s judgement? */
static pg_noinline bool
GoesPast(Relation rel, BTScanInsert key, Page page, OffsetNumber offnum)
{
	return _bt_compare(rel, key, page, offnum) >= (key->nextkey ? 0 : 1);
}

/* Does a search go past this item? */
static pg_attribute_always_inline bool
Probe(BtreeColumnKind kind, const BtreeLeadingKey *leading, Relation rel,
	  BTScanInsert key, Page page, size_t offnum)
{
	IndexTuple	itup = BtreeItemAt(page, offnum);
	int64		column;
	bool		past;

	if (kind == BTREE_COLUMN_OTHER || unlikely(IndexTupleHasNulls(itup)))
		return GoesPast(rel, key, page, offnum);

	column = BtreeLeadingColumn(kind, itup) ^ leading->flip;
	if (leading->value != column)
		past = leading->value > column;
	else if (key->keysz == 1 && key->scantid == NULL &&
			 P_ISLEAF(BTPageGetOpaque(page)))
		past = key->nextkey;
	else
		return GoesPast(rel, key, page, offnum);

	/* _bt_compare() must agree (BTREE_FAST_COMPARE-3) */
	Assert(past == GoesPast(rel, key, page, offnum));
	return past;
}

/*
 * Where among the items from first to last would the key be, if theirs were
 * evenly spaced?  Returns zero if that is not worth a probe.
 */
static pg_attribute_always_inline size_t
Interpolate(BtreeColumnKind kind, const BtreeLeadingKey *leading, Page page,
			size_t first, size_t last)
{
	IndexTuple	first_item = BtreeItemAt(page, first);
	IndexTuple	last_item = BtreeItemAt(page, last);
	int64		lowest;
	uint64		span;
	uint64		distance;

	if (IndexTupleHasNulls(first_item) || IndexTupleHasNulls(last_item))
		return 0;

	/* unsigned, these cannot overflow, and a key below the lowest is far off */
	lowest = BtreeLeadingColumn(kind, first_item) ^ leading->flip;
	span = (uint64) (BtreeLeadingColumn(kind, last_item) ^ leading->flip) -
		(uint64) lowest;
	distance = (uint64) leading->value - (uint64) lowest;
	if (distance > span || span < last - first || span > PG_UINT32_MAX)
		return 0;
	return first + distance * (last - first) / span;
}

/* This is compiled once for each kind of column. */
static pg_attribute_always_inline OffsetNumber
SearchByKind(BtreeColumnKind kind, BtreeLeadingKey leading, Relation rel,
			 BTScanInsert key, Page page, size_t low, size_t high)
{
	size_t		guess = 0;

	/*
	 * Keys from a sequence are found by a guess and its neighbour, with few
	 * cache misses.  A wrong guess narrows the range as any probe does.
	 */
	if (kind != BTREE_COLUMN_OTHER && high - low >= MIN_ITEMS_TO_GUESS)
		guess = Interpolate(kind, &leading, page, low, high - 1);
	for (int i = 0; i < 2 && low <= guess && guess < high; i++)
	{
		if (Probe(kind, &leading, rel, key, page, guess))
			low = ++guess;
		else
			high = guess--;
	}

	while (low < high)
	{
		size_t		middle = (low + high) / 2;

		if (Probe(kind, &leading, rel, key, page, middle))
			low = middle + 1;
		else
			high = middle;
	}
	return (OffsetNumber) low;
}

/*
 * Find the first item from low up to, but without, high that is greater than
 * the key, or equal to it unless key->nextkey.  Returns high if there is none.
 * low must be the page's first data item.  The page may be a private copy.
 */
OffsetNumber
AbreastBtreeSearchPage(const BtreeLeadingKey *leading, Relation rel,
					   BTScanInsert key,
					   Page page, OffsetNumber low, OffsetNumber high)
{
	BTPageOpaque opaque = BTPageGetOpaque(page);

	Assert(low == P_FIRSTDATAKEY(opaque) && low < high);

	/* an inner page's first item is below every key (BTREE_FAST_COMPARE-2) */
	if (!P_ISLEAF(opaque))
		low++;

	if (leading->kind == BTREE_COLUMN_OTHER)
		return SearchByKind(BTREE_COLUMN_OTHER, *leading, rel, key, page, low,
							high);

	AbreastCount(&BtreeCompareCounters, BTREE_INLINE_SEARCHES);
	if (leading->kind == BTREE_COLUMN_INT4)
		return SearchByKind(BTREE_COLUMN_INT4, *leading, rel, key, page, low,
							high);
	if (leading->kind == BTREE_COLUMN_INT8)
		return SearchByKind(BTREE_COLUMN_INT8, *leading, rel, key, page, low,
							high);
	if (leading->kind == BTREE_COLUMN_OID)
		return SearchByKind(BTREE_COLUMN_OID, *leading, rel, key, page, low,
							high);
	return SearchByKind(BTREE_COLUMN_INT2, *leading, rel, key, page, low, high);
}

const AbreastDescriptor abreast_btree_fast_compare_descriptor = {
	.define_settings = BtreeCompareDefineSettings,
	.counters = {&BtreeCompareCounters},
};
