/*-------------------------------------------------------------------------
 *
 * scan_filter.c
 *	  Lets a sequential scan pass over rows that its first condition rejects.
 *
 * A small table is read sequentially even for a lookup by key.  Storing each
 * row in a slot and interpreting the condition costs ten times as much as
 * comparing the column where it lies.  We only ever pass over a row; stock's
 * code decides about all the others.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/scan_filter/scan_filter.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <limits.h>

#include "abreast/core.h"
#include "abreast/scan_filter.h"
#include "access/heapam.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_type.h"
#include "executor/execScan.h"
#include "nodes/nodeFuncs.h"
#include "pgstat.h"
#include "utils/fmgroids.h"
#include "utils/guc.h"

/* The first byte of a row's bitmap of nulls covers these columns. */
#define MAX_COLUMN			8

/* While the rows keep matching, we look at one in so many. */
#define MAX_REST			32

typedef enum FilterKind
{
	FILTER_INTEGER,
	FILTER_TEXT,
	FILTER_PADDED_TEXT,			/* trailing spaces do not count */
} FilterKind;

/* The condition is "column = operand". */
typedef struct FilteredScan
{
	PacedScan	paced;			/* must be first */
	ExprState  *qual;
	FilterKind	kind;
	AttrNumber	column;
	int			length;			/* the column's attlen */
	int			alignment;
	int			offset;			/* where the column before it ends */
	Node	   *operand;		/* a Const or a Param */
	Oid			operand_type;
	int			max_bytes;		/* a longer operand might be changed by its
								 * cast */
} FilteredScan;

/* An operand's value, in the form in which it is compared. */
typedef struct FilterValue
{
	int64		number;			/* the integer, or the number of bytes */
	const char *bytes;
} FilterValue;

enum
{
	FILTER_ROWS_SKIPPED,
};

static AbreastCounterGroup FilterCounters = {
	.counter_names = {
		[FILTER_ROWS_SKIPPED] = "rows_skipped",
	}
};

static bool filter_enabled = true;

/* Returns false if the text is compressed or stored elsewhere. */
static inline bool
ReadText(FilterKind kind, const char *datum, FilterValue *value)
{
	if (VARATT_IS_EXTERNAL(datum) || VARATT_IS_COMPRESSED(datum))
		return false;
	value->bytes = VARDATA_ANY(datum);
	value->number = VARSIZE_ANY_EXHDR(datum);
	while (kind == FILTER_PADDED_TEXT && value->number > 0 &&
		   value->bytes[value->number - 1] == ' ')
		value->number--;
	return true;
}

/* Get the operand's value, unless that would take any work (SCAN_FILTER-2). */
static inline bool
ReadOperand(FilteredScan *filter, FilterValue *value)
{
	ExprContext *econtext = filter->paced.scan.ss.ps.ps_ExprContext;
	Param	   *param = (Param *) filter->operand;
	ParamListInfo params = econtext->ecxt_param_list_info;
	Datum		datum;

	if (IsA(filter->operand, Const))
		datum = ((Const *) filter->operand)->constvalue;
	else if (param->paramkind == PARAM_EXEC)
	{
		ParamExecData *data = &econtext->ecxt_param_exec_vals[param->paramid];

		if (data->execPlan != NULL || data->isnull)
			return false;
		datum = data->value;
	}
	else
	{
		if (params == NULL || params->paramFetch != NULL ||
			params->paramCompile != NULL ||
			param->paramid < 1 || param->paramid > params->numParams ||
			params->params[param->paramid - 1].ptype != param->paramtype ||
			params->params[param->paramid - 1].isnull)
			return false;
		datum = params->params[param->paramid - 1].value;
	}

	if (filter->kind != FILTER_INTEGER)
		return ReadText(filter->kind, DatumGetPointer(datum), value) &&
			value->number <= filter->max_bytes;
	value->number = filter->operand_type == INT4OID ? DatumGetInt32(datum) :
		filter->operand_type == INT8OID ? DatumGetInt64(datum) :
		DatumGetInt16(datum);
	return true;
}

/* Is the column in its usual place, and certainly not equal to the operand? */
static inline bool
Differs(FilteredScan *filter, HeapTupleHeader row, const FilterValue *operand)
{
	int			present = (1 << filter->column) - 1;
	const char *data = (const char *) row + row->t_hoff;
	FilterValue value;

	if (HeapTupleHeaderGetNatts(row) < filter->column ||
		((row->t_infomask & HEAP_HASNULL) &&
		 (row->t_bits[0] & present) != present))
		return false;

	data += att_pointer_alignby(filter->offset, filter->alignment,
								filter->length, data + filter->offset);
	switch (filter->length)
	{
		case sizeof(int16):
			return *(const int16 *) data != operand->number;
		case sizeof(int32):
			return *(const int32 *) data != operand->number;
		case sizeof(int64):
			return *(const int64 *) data != operand->number;
		default:
			return ReadText(filter->kind, data, &value) &&
				(value.number != operand->number ||
				 memcmp(value.bytes, operand->bytes, value.number) != 0);
	}
}

#ifdef USE_ASSERT_CHECKING
/*
 * Does stock's code reject the row too?  The scan's slot is about to be
 * refilled.
 */
static bool
StockRejects(FilteredScan *filter, HeapScanDesc scan, ItemId item)
{
	ScanState  *node = &filter->paced.scan.ss;
	HeapTupleData row = scan->rs_ctup;
	ExprContext econtext = *node->ps.ps_ExprContext;
	bool		passes;

	row.t_data = (HeapTupleHeader) PageGetItem(BufferGetPage(scan->rs_cbuf),
											   item);
	row.t_len = ItemIdGetLength(item);
	econtext.ecxt_scantuple =
		ExecStoreBufferHeapTuple(&row, node->ss_ScanTupleSlot, scan->rs_cbuf);
	passes = ExecQualAndReset(filter->qual, &econtext);
	ExecStoreBufferHeapTuple(&scan->rs_ctup, node->ss_ScanTupleSlot,
							 scan->rs_cbuf);
	return !passes;
}
#endif

/*
 * Move past the page's next visible rows, for as long as they differ
 * (SCAN_FILTER-1).
 */
static pg_noinline int
SkipRows(FilteredScan *filter, HeapScanDesc scan)
{
	PlanState  *node = &filter->paced.scan.ss.ps;
	Relation	table = scan->rs_base.rs_rd;
	FilterValue operand = {.bytes = ""};
	Page		page;
	uint32		next = scan->rs_cindex + 1;
	int			skipped;

	if (!filter_enabled || !scan->rs_inited ||
		!(scan->rs_base.rs_flags & SO_ALLOW_PAGEMODE) ||
		scan->rs_base.rs_nkeys != 0 ||
		!ScanDirectionIsForward(node->state->es_direction) ||
		node->instrument != NULL || node->qual != filter->qual ||
		!ReadOperand(filter, &operand))
		return 0;

	page = BufferGetPage(scan->rs_cbuf);
	for (; next < scan->rs_ntuples; next++)
	{
		ItemId		item = PageGetItemId(page, scan->rs_vistuples[next]);

		if (!Differs(filter, (HeapTupleHeader) PageGetItem(page, item),
					 &operand))
			break;
		Assert(StockRejects(filter, scan, item));
	}

	skipped = next - 1 - scan->rs_cindex;
	scan->rs_cindex = next - 1;
	if (pgstat_should_count_relation(table))
		table->pgstat_info->counts.tuples_returned += skipped;
	AbreastCountMany(&FilterCounters, FILTER_ROWS_SKIPPED, skipped);
	return skipped;
}

static inline TupleTableSlot *
FilteredNext(ScanState *node)
{
	FilteredScan *filter = (FilteredScan *) node;

	if (filter->paced.rest > 0)
		filter->paced.rest--;
	else if (node->ss_currentScanDesc != NULL)
	{
		if (SkipRows(filter, (HeapScanDesc) node->ss_currentScanDesc) > 0)
			filter->paced.next_rest = 0;
		else
		{
			filter->paced.rest = filter->paced.next_rest;
			filter->paced.next_rest = Min(filter->paced.next_rest + 1,
										  MAX_REST);
		}
	}
	return SeqNext(&filter->paced.scan);
}

static TupleTableSlot *
ExecFilteredScan(PlanState *node)
{
	return ExecScanExtended((ScanState *) node, FilteredNext, NULL, NULL,
							node->qual, node->ps_ProjInfo);
}

static Node *
WithoutRelabeling(Node *node)
{
	while (IsA(node, RelabelType))
		node = (Node *) ((RelabelType *) node)->arg;
	return node;
}

/* A cast to char(n) or varchar(n) leaves alone a value of at most n bytes. */
static bool
TakeOperand(FilteredScan *filter, Node *operand)
{
	FuncExpr   *cast = (FuncExpr *) operand;
	int32		typmod;

	filter->max_bytes = INT_MAX;
	if (IsA(cast, FuncExpr) &&
		cast->funcid == (filter->kind == FILTER_PADDED_TEXT ?
						 F_BPCHAR_BPCHAR_INT4_BOOL :
						 F_VARCHAR_VARCHAR_INT4_BOOL) &&
		exprIsLengthCoercion(operand, &typmod) &&
		IsA(lthird(cast->args), Const) &&
		!((Const *) lthird(cast->args))->constisnull)
	{
		filter->max_bytes = typmod - VARHDRSZ;
		operand = WithoutRelabeling(linitial(cast->args));
	}
	filter->operand = operand;
	if (IsA(operand, Param))
		return ((Param *) operand)->paramkind == PARAM_EXTERN ||
			((Param *) operand)->paramkind == PARAM_EXEC;
	return IsA(operand, Const) && !((Const *) operand)->constisnull;
}

/* The column must have only columns of fixed length before it. */
static bool
TakeColumn(FilteredScan *filter, Var *column)
{
	TupleDesc	desc = RelationGetDescr(filter->paced.scan.ss.ss_currentRelation);
	CompactAttribute *attribute;

	if (column->varattno < 1 || column->varattno > Min(MAX_COLUMN, desc->natts))
		return false;
	for (int i = 0; i < column->varattno - 1; i++)
	{
		attribute = TupleDescCompactAttr(desc, i);
		if (attribute->attlen <= 0)
			return false;
		filter->offset = att_nominal_alignby(filter->offset,
											 attribute->attalignby) +
			attribute->attlen;
	}
	attribute = TupleDescCompactAttr(desc, column->varattno - 1);
	filter->column = column->varattno;
	filter->length = attribute->attlen;
	filter->alignment = attribute->attalignby;
	return !attribute->attisdropped &&
		TupleDescAttr(desc, column->varattno - 1)->atttypid == column->vartype;
}

static bool
TakeCondition(FilteredScan *filter, OpExpr *condition)
{
	Node	   *column;
	Node	   *operand;

	switch (condition->opfuncid)
	{
		case F_INT2EQ:
		case F_INT24EQ:
		case F_INT28EQ:
		case F_INT4EQ:
		case F_INT42EQ:
		case F_INT48EQ:
		case F_INT8EQ:
		case F_INT82EQ:
		case F_INT84EQ:
			filter->kind = FILTER_INTEGER;
			break;
		case F_TEXTEQ:
			filter->kind = FILTER_TEXT;
			break;
		case F_BPCHAREQ:
			filter->kind = FILTER_PADDED_TEXT;
			break;
		default:
			return false;
	}

	column = linitial(condition->args);
	operand = lsecond(condition->args);
	if (!IsA(WithoutRelabeling(column), Var))
	{
		column = operand;
		operand = linitial(condition->args);
	}
	filter->operand_type = exprType(operand);
	column = WithoutRelabeling(column);
	if (!IsA(column, Var) || !TakeOperand(filter, WithoutRelabeling(operand)) ||
		!TakeColumn(filter, (Var *) column))
		return false;

	/* any other collation would have to be looked up (SCAN_FILTER-3) */
	return filter->kind == FILTER_INTEGER ||
		condition->inputcollid == DEFAULT_COLLATION_OID ||
		condition->inputcollid == C_COLLATION_OID;
}

/* Make a sequential scan's node, with room for a filter. */
SeqScanState *
AbreastMakeFilterableScan(void)
{
	return (SeqScanState *) newNode(sizeof(FilteredScan), T_SeqScanState);
}

/*
 * Give a node that has been built a filter, if its first condition allows one.
 */
void
AbreastFilterScan(SeqScanState *scan)
{
	FilteredScan *filter = (FilteredScan *) scan;
	PlanState  *node = &scan->ss.ps;

	if (filter_enabled && node->qual != NULL &&
		node->state->es_epq_active == NULL &&
		IsA(linitial(node->plan->qual), OpExpr) &&
		scan->ss.ss_currentRelation->rd_tableam == GetHeapamTableAmRoutine() &&
		TakeCondition(filter, linitial(node->plan->qual)))
	{
		filter->qual = node->qual;
		node->ExecProcNode = ExecFilteredScan;
	}
}

static void
DefineSettings(void)
{
	DefineCustomBoolVariable("abreast.scan_filter",
							 "Lets a sequential scan test an equality on the page itself.",
							 NULL,
							 &filter_enabled,
							 true,
							 PGC_USERSET, 0,
							 NULL, NULL, NULL);
}

const AbreastDescriptor abreast_scan_filter_descriptor = {
	.define_settings = DefineSettings,
	.counters = {&FilterCounters},
};
