/*-------------------------------------------------------------------------
 *
 * btree_fast_compare.h
 *	  Inline comparison of a B-tree's leading integer column.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * src/include/abreast/btree_fast_compare.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef ABREAST_BTREE_FAST_COMPARE_H
#define ABREAST_BTREE_FAST_COMPARE_H

#include "abreast/core.h"
#include "access/nbtree.h"
#include "access/relscan.h"
#include "utils/fmgroids.h"

typedef enum BtreeColumnKind
{
	BTREE_COLUMN_OTHER,			/* every comparison goes to _bt_compare() */
	BTREE_COLUMN_INT2,
	BTREE_COLUMN_INT4,
	BTREE_COLUMN_INT8,
	BTREE_COLUMN_OID,
} BtreeColumnKind;

/* The leading column of an insertion scan key. */
typedef struct BtreeLeadingKey
{
	BtreeColumnKind kind;		/* of the index's column, not of the argument */
	int64		flip;			/* all ones if the column is DESC, else zero */
	int64		value;			/* the argument, XOR flip */
} BtreeLeadingKey;

/* GUC */
extern PGDLLIMPORT bool abreast_btree_fast_compare;

extern OffsetNumber AbreastBtreeSearchPage(const BtreeLeadingKey *leading,
										   Relation rel,
										   BTScanInsert key, Page page,
										   OffsetNumber low, OffsetNumber high);

static inline IndexTuple
BtreeItemAt(Page page, size_t offnum)
{
	return (IndexTuple) PageGetItem(page,
									PageGetItemId(page, FirstOffsetNumber) +
									(offnum - 1));
}

/*
 * Work out whether a key's leading column can be compared inline
 * (BTREE_FAST_COMPARE-1).
 */
static inline BtreeLeadingKey
BtreeGetLeadingKey(Relation rel, BTScanInsert key)
{
	ScanKey		first = &key->scankeys[0];
	BtreeLeadingKey leading = {BTREE_COLUMN_OTHER};
	BtreeColumnKind kind;
	int			width;
	int64		value;

	if (!abreast_btree_fast_compare || key->keysz == 0 ||
		(first->sk_flags & SK_ISNULL))
		return leading;

#define RECOGNIZE(function, column_kind, column_type, get_argument) \
	case function: \
		kind = column_kind; \
		width = sizeof(column_type); \
		value = get_argument(first->sk_argument); \
		break

	switch (first->sk_func.fn_oid)
	{
			RECOGNIZE(F_BTINT2CMP, BTREE_COLUMN_INT2, int16, DatumGetInt16);
			RECOGNIZE(F_BTINT24CMP, BTREE_COLUMN_INT2, int16, DatumGetInt32);
			RECOGNIZE(F_BTINT28CMP, BTREE_COLUMN_INT2, int16, DatumGetInt64);
			RECOGNIZE(F_BTINT42CMP, BTREE_COLUMN_INT4, int32, DatumGetInt16);
			RECOGNIZE(F_BTINT4CMP, BTREE_COLUMN_INT4, int32, DatumGetInt32);
			RECOGNIZE(F_BTINT48CMP, BTREE_COLUMN_INT4, int32, DatumGetInt64);
			RECOGNIZE(F_BTINT82CMP, BTREE_COLUMN_INT8, int64, DatumGetInt16);
			RECOGNIZE(F_BTINT84CMP, BTREE_COLUMN_INT8, int64, DatumGetInt32);
			RECOGNIZE(F_BTINT8CMP, BTREE_COLUMN_INT8, int64, DatumGetInt64);
			RECOGNIZE(F_BTOIDCMP, BTREE_COLUMN_OID, Oid, DatumGetObjectId);
		default:
			return leading;
	}

	if (TupleDescCompactAttr(RelationGetDescr(rel), 0)->attlen != width)
		return leading;

	leading.kind = kind;
	leading.flip = (first->sk_flags & SK_BT_DESC) ? -1 : 0;
	leading.value = value ^ leading.flip;
	return leading;
}

/*
 * Work out whether a scan's only condition is that the leading column equals an
 * integer, and ends the scan when it fails (BTREE_FAST_COMPARE-4).
 */
static inline BtreeLeadingKey
BtreeGetEqualityKey(IndexScanDesc scan)
{
	BTScanOpaque so = (BTScanOpaque) scan->opaque;
	ScanKey		first = so->keyData;
	BtreeLeadingKey equality = {BTREE_COLUMN_OTHER};
	BtreeColumnKind kind;
	int			width;
	int64		value;

	if (!abreast_btree_fast_compare || so->numberOfKeys != 1 ||
		first->sk_attno != 1 ||
		(first->sk_flags & ~(SK_BT_DESC | SK_BT_NULLS_FIRST)) !=
		(SK_BT_REQFWD | SK_BT_REQBKWD))
		return equality;

	switch (first->sk_func.fn_oid)
	{
			RECOGNIZE(F_INT2EQ, BTREE_COLUMN_INT2, int16, DatumGetInt16);
			RECOGNIZE(F_INT24EQ, BTREE_COLUMN_INT2, int16, DatumGetInt32);
			RECOGNIZE(F_INT4EQ, BTREE_COLUMN_INT4, int32, DatumGetInt32);
			RECOGNIZE(F_INT48EQ, BTREE_COLUMN_INT4, int32, DatumGetInt64);
			RECOGNIZE(F_INT84EQ, BTREE_COLUMN_INT8, int64, DatumGetInt32);
			RECOGNIZE(F_INT8EQ, BTREE_COLUMN_INT8, int64, DatumGetInt64);
			RECOGNIZE(F_OIDEQ, BTREE_COLUMN_OID, Oid, DatumGetObjectId);
		default:
			return equality;
	}

	if (TupleDescCompactAttr(RelationGetDescr(scan->indexRelation),
							 0)->attlen != width)
		return equality;

	equality.kind = kind;
	equality.value = value;
	return equality;
}

#undef RECOGNIZE

/*
 * The leading column of a tuple that has one and has no nulls
 * (BTREE_FAST_COMPARE-2).
 */
static pg_attribute_always_inline int64
BtreeLeadingColumn(BtreeColumnKind kind, IndexTuple itup)
{
	const char *data = (char *) itup + MAXALIGN(sizeof(IndexTupleData));

	Assert(kind != BTREE_COLUMN_OTHER && !IndexTupleHasNulls(itup));

	if (kind == BTREE_COLUMN_INT4)
		return *(const int32 *) data;
	if (kind == BTREE_COLUMN_INT8)
		return *(const int64 *) data;
	if (kind == BTREE_COLUMN_OID)
		return *(const Oid *) data;
	return *(const int16 *) data;
}

/*
 * _bt_compare(), for any item but an inner page's first and a half-dead page's
 * high key, which have no columns.
 */
static inline int32
BtreeCompare(const BtreeLeadingKey *leading, Relation rel, BTScanInsert key,
			 Page page, OffsetNumber offnum)
{
	IndexTuple	itup = BtreeItemAt(page, offnum);

	if (leading->kind != BTREE_COLUMN_OTHER && !IndexTupleHasNulls(itup))
	{
		int64		column = BtreeLeadingColumn(leading->kind,
												itup) ^ leading->flip;

		if (leading->value != column)
		{
			/* _bt_compare() must agree (BTREE_FAST_COMPARE-3) */
			Assert(leading->value > column ?
				   _bt_compare(rel, key, page, offnum) > 0 :
				   _bt_compare(rel, key, page, offnum) < 0);
			return leading->value > column ? 1 : -1;
		}
	}
	return _bt_compare(rel, key, page, offnum);
}

/* _bt_checkkeys(), for a leaf's data item in a forward scan. */
static inline bool
BtreeCheckKey(const BtreeLeadingKey *equality, IndexScanDesc scan,
			  BTReadPageState *pstate, bool array_keys, IndexTuple itup,
			  int natts)
{
	bool		equal;

	if (equality->kind == BTREE_COLUMN_OTHER || IndexTupleHasNulls(itup))
		return _bt_checkkeys(scan, pstate, array_keys, itup, natts);

	equal = BtreeLeadingColumn(equality->kind, itup) == equality->value;

#ifdef USE_ASSERT_CHECKING
	{
		/*
		 * that function must agree (BTREE_FAST_COMPARE-4), and it writes to
		 * the state
		 */
		BTReadPageState stock = *pstate;

		Assert(!array_keys &&
			   _bt_checkkeys(scan, &stock, false, itup, natts) == equal &&
			   stock.continuescan == equal);
	}
#endif

	pstate->continuescan = equal;
	return equal;
}

/*
 * Do the binary search of _bt_binsrch(), if the key can be compared inline.
 * That leaves an empty range, so the function's own loop has nothing to do.
 */
static inline void
BtreeNarrowSearch(Relation rel, BTScanInsert key, Page page,
				  OffsetNumber *low, OffsetNumber *high)
{
	BtreeLeadingKey leading = BtreeGetLeadingKey(rel, key);

	if (leading.kind != BTREE_COLUMN_OTHER)
		*low = *high = AbreastBtreeSearchPage(&leading, rel, key, page, *low,
											  *high);
}

#endif							/* ABREAST_BTREE_FAST_COMPARE_H */
