/*-------------------------------------------------------------------------
 *
 * statistics.c
 *	  Spares a hit the decompression of a column's statistics.
 *
 * Those of text, of arrays and of a tsvector are mostly stored compressed, and
 * the estimator decompresses them each time that it reads them.  That can be
 * most of an estimate's cost.  So the class keeps the row decompressed, and
 * hands it to the estimator by the hooks that PostgreSQL has for that.  The
 * class is dropped when the row changes (PLANCACHE-10).
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/plancache/trial/statistics.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/heaptoast.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/pg_statistic.h"
#include "private.h"
#include "utils/rel.h"
#include "utils/selfuncs.h"

/*
 * No row is kept that would take a class's estimates beyond this size, since
 * each estimate has its own copy.  It allows for one column's thousand
 * commonest words, which the default statistics target gives.
 */
#define MAX_KEPT_BYTES 40960

typedef struct KeptStatistics
{
	Estimate	base;
	const Estimate *general;
	Node	   *column;
	int			varRelid;
	HeapTupleData row;
} KeptStatistics;

/* The one whose estimate is being made, while the hooks are set. */
static const KeptStatistics *current;

static void SetHooks(const KeptStatistics *kept);

static void
LeaveRow(HeapTuple row)
{
}

static bool
SupplyRow(PlannerInfo *root, Oid relation, AttrNumber column,
		  VariableStatData *data)
{
	const KeptStatistics *kept = current;
	Form_pg_statistic form = (Form_pg_statistic) GETSTRUCT(&kept->row);
	VariableStatData stored;

	if (form->starelid != relation || form->staattnum != column)
		return false;

	/* whether the user may see the values is still for PostgreSQL to say */
	SetHooks(NULL);
	examine_variable(root, kept->column, kept->varRelid, &stored);
	ReleaseVariableStats(stored);
	SetHooks(kept);

	data->acl_ok = stored.acl_ok;
	data->statsTuple = unconstify(HeapTupleData *, &kept->row);
	data->freefunc = LeaveRow;
	return true;
}

static bool
SupplyTableRow(PlannerInfo *root, RangeTblEntry *rte, AttrNumber column,
			   VariableStatData *data)
{
	return SupplyRow(root, rte->relid, column, data);
}

/* No class is used while another has these, so there is none to chain to. */
static void
SetHooks(const KeptStatistics *kept)
{
	Assert((get_relation_stats_hook != NULL) == (current != NULL) &&
		   (get_index_stats_hook != NULL) == (current != NULL));

	current = kept;
	get_relation_stats_hook = kept ? SupplyTableRow : NULL;
	get_index_stats_hook = kept ? SupplyRow : NULL;
}

static double
MeasureWithRow(const Estimate *estimate, ParamListInfo params)
{
	const KeptStatistics *kept = (const KeptStatistics *) estimate;
	volatile double result = 0;

	SetHooks(kept);
	PG_TRY();
	{
		result = kept->general->measure(kept->general, params);
	}
	PG_FINALLY();
	{
		SetHooks(NULL);
	}
	PG_END_TRY();
	return result;
}

/* A note's statistics, or NULL if none of them is compressed. */
static HeapTupleHeader
Decompress(const Note *note)
{
	VariableStatData column;
	HeapTupleHeader row = NULL;

	examine_variable(note->root, note->column, note->varRelid, &column);
	if (HeapTupleIsValid(column.statsTuple))
	{
		Relation	catalog = table_open(StatisticRelationId, AccessShareLock);
		Datum		flat = toast_flatten_tuple_to_datum(column.statsTuple->t_data,
														column.statsTuple->t_len,
														RelationGetDescr(catalog));

		table_close(catalog, AccessShareLock);
		if (VARSIZE(DatumGetPointer(flat)) > column.statsTuple->t_len)
			row = (HeapTupleHeader) DatumGetPointer(flat);
	}
	ReleaseVariableStats(column);
	return row;
}

/*
 * Make, in a context, the estimate of a note that reads decompressed
 * statistics.  If there is nothing to gain, the general one is returned.
 */
Estimate *
KeepStatistics(const Note *note, Estimate *general, MemoryContext context)
{
	HeapTupleHeader row = Decompress(note);
	KeptStatistics *kept;
	MemoryContext oldcontext;

	if (row == NULL ||
		MemoryContextMemAllocated(context, false) +
		HeapTupleHeaderGetDatumLength(row) > MAX_KEPT_BYTES)
		return general;

	oldcontext = MemoryContextSwitchTo(context);
	kept = palloc0_object(KeptStatistics);
	kept->base = *general;
	kept->base.measure = MeasureWithRow;
	kept->general = general;
	kept->column = copyObject(note->column);
	kept->varRelid = note->varRelid;
	kept->row.t_len = HeapTupleHeaderGetDatumLength(row);
	kept->row.t_data = memcpy(palloc(kept->row.t_len), row, kept->row.t_len);
	MemoryContextSwitchTo(oldcontext);
	return &kept->base;
}
