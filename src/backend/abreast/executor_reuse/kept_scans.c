/*-------------------------------------------------------------------------
 *
 * kept_scans.c
 *	  How the nodes that scan a table, an index or a list of values are kept.
 *
 * All but a bitmap index scan begin their scan at the first fetch, and
 * ExecEndNode() ends it.  So the table's size, the read stream, the buffer
 * ring and the snapshot are each execution's own.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/executor_reuse/kept_scans.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/genam.h"
#include "executor/executor.h"
#include "kept_internal.h"

static void
CaptureKeys(KeptExecutor *kept, ScanKey keys, int nkeys,
			IndexRuntimeKeyInfo *runtime_keys, int nruntime_keys)
{
	if (nkeys > 0)
		KeptCaptureImage(kept, keys, nkeys * sizeof(ScanKeyData));
	for (ScanKey key = keys; nkeys-- > 0; key++)
	{
		if (key->sk_flags & SK_ROW_HEADER)
		{
			ScanKey		member = (ScanKey) DatumGetPointer(key->sk_argument);

			/* a B-tree copies the keys, but marks a row's members in place */
			do
			{
				KeptNoteFunction(kept, &member->sk_func);
				KeptCaptureImage(kept, member, sizeof(ScanKeyData));
			} while (!(member++->sk_flags & SK_ROW_END));
		}
		else if (OidIsValid(key->sk_func.fn_oid))	/* IS NULL has none */
			KeptNoteFunction(kept, &key->sk_func);
	}
	for (int i = 0; i < nruntime_keys; i++)
		KeptCaptureExpression(kept, runtime_keys[i].key_expr);
}

static void
ForgetTable(KeptExecutor *kept, PlanState *node)
{
	((ScanState *) node)->ss_currentRelation = NULL;
}

static void
OpenTable(PlanState *node)
{
	((ScanState *) node)->ss_currentRelation =
		ExecOpenScanRelation(node->state, ((Scan *) node->plan)->scanrelid,
							 node->state->es_top_eflags);
}

static Relation
OpenIndex(PlanState *node, Oid index)
{
	Index		table = ((Scan *) node->plan)->scanrelid;

	return index_open(index, exec_rt_fetch(table, node->state)->rellockmode);
}

static KeptVerdict
JudgeIndexScan(Plan *plan)
{
	IndexScan  *scan = (IndexScan *) plan;

	if (KeptJudgeExpressions(scan->indexorderby, scan->indexorderbyorig) !=
		KEPT_ELIGIBLE)
		return KEPT_EXPRESSION;
	return KeptJudgeExpressions(scan->indexqual, scan->indexqualorig);
}

static void
RenewDistanceOrder(PlanState *node)
{
	IndexScanState *scan = (IndexScanState *) node;
	SortSupport built = scan->iss_SortSupport;

	scan->iss_SortSupport = palloc_array(SortSupportData,
										 scan->iss_NumOrderByKeys);
	foreach_oid(ordering, ((IndexScan *) node->plan)->indexorderbyops)
	{
		int			i = foreach_current_index(ordering);

		KeptRenewSortSupport(&scan->iss_SortSupport[i], &built[i], ordering);
	}
}

/* The rows whose distances the index has underestimated wait in a queue. */
static void
CaptureDistanceOrder(KeptExecutor *kept, IndexScanState *scan)
{
	int			nkeys = scan->iss_NumOrderByKeys;

	KeptCaptureExpressions(kept, scan->indexorderbyorig);
	CaptureKeys(kept, scan->iss_OrderByKeys, nkeys, NULL, 0);
	KeptCaptureImage(kept, scan->iss_OrderByValues, nkeys * sizeof(Datum));
	KeptCaptureImage(kept, scan->iss_OrderByNulls, nkeys * sizeof(bool));
	KeptCaptureImage(kept, scan->iss_ReorderQueue, sizeof(pairingheap));
	KeptAddAction(kept, RenewDistanceOrder, &scan->ss.ps);
}

static void
CaptureIndexScan(KeptExecutor *kept, PlanState *node)
{
	IndexScanState *scan = castNode(IndexScanState, node);

	KeptCaptureExpression(kept, scan->indexqualorig);
	CaptureKeys(kept, scan->iss_ScanKeys, scan->iss_NumScanKeys,
				scan->iss_RuntimeKeys, scan->iss_NumRuntimeKeys);
	ForgetTable(kept, node);
	scan->iss_RelationDesc = NULL;
	if (scan->iss_NumOrderByKeys > 0)
		CaptureDistanceOrder(kept, scan);
}

static void
ResumeIndexScan(PlanState *node)
{
	OpenTable(node);
	((IndexScanState *) node)->iss_RelationDesc =
		OpenIndex(node, ((IndexScan *) node->plan)->indexid);
}

static KeptVerdict
JudgeIndexOnlyScan(Plan *plan)
{
	IndexOnlyScan *scan = (IndexOnlyScan *) plan;

	if (KeptJudgeExpressions(scan->indexorderby, NULL) != KEPT_ELIGIBLE)
		return KEPT_EXPRESSION;
	return KeptJudgeExpressions(scan->indexqual, scan->recheckqual);
}

static void
CaptureIndexOnlyScan(KeptExecutor *kept, PlanState *node)
{
	IndexOnlyScanState *scan = castNode(IndexOnlyScanState, node);

	KeptCaptureExpression(kept, scan->recheckqual);
	CaptureKeys(kept, scan->ioss_ScanKeys, scan->ioss_NumScanKeys,
				scan->ioss_RuntimeKeys, scan->ioss_NumRuntimeKeys);
	CaptureKeys(kept, scan->ioss_OrderByKeys, scan->ioss_NumOrderByKeys,
				NULL, 0);
	ForgetTable(kept, node);
	scan->ioss_RelationDesc = NULL;
}

static void
ResumeIndexOnlyScan(PlanState *node)
{
	OpenTable(node);
	((IndexOnlyScanState *) node)->ioss_RelationDesc =
		OpenIndex(node, ((IndexOnlyScan *) node->plan)->indexid);
}

static KeptVerdict
JudgeBitmapIndexScan(Plan *plan)
{
	return KeptJudgeExpressions(((BitmapIndexScan *) plan)->indexqual, NULL);
}

static void
CaptureBitmapIndexScan(KeptExecutor *kept, PlanState *node)
{
	BitmapIndexScanState *scan = castNode(BitmapIndexScanState, node);

	CaptureKeys(kept, scan->biss_ScanKeys, scan->biss_NumScanKeys,
				scan->biss_RuntimeKeys, scan->biss_NumRuntimeKeys);
	for (int i = 0; i < scan->biss_NumArrayKeys; i++)
	{
		KeptCaptureExpression(kept, scan->biss_ArrayKeys[i].array_expr);
		KeptCaptureImage(kept, &scan->biss_ArrayKeys[i],
						 sizeof(IndexArrayKeyInfo));
	}
	scan->biss_RelationDesc = NULL;
	scan->biss_ScanDesc = NULL;
}

static void
ResumeBitmapIndexScan(PlanState *node)
{
	BitmapIndexScanState *scan = (BitmapIndexScanState *) node;

	scan->biss_RelationDesc =
		OpenIndex(node, ((BitmapIndexScan *) node->plan)->indexid);
	scan->biss_ScanDesc = index_beginscan_bitmap(scan->biss_RelationDesc,
												 node->state->es_snapshot,
												 &scan->biss_Instrument,
												 scan->biss_NumScanKeys);

	/* keys that depend on parameters are passed on at the first fetch */
	if (scan->biss_RuntimeContext == NULL)
		index_rescan(scan->biss_ScanDesc, scan->biss_ScanKeys,
					 scan->biss_NumScanKeys,
					 NULL, 0);
}

static KeptVerdict
JudgeBitmapHeapScan(Plan *plan)
{
	return KeptJudgeExpressions(((BitmapHeapScan *) plan)->bitmapqualorig,
								NULL);
}

static void
CaptureBitmapHeapScan(KeptExecutor *kept, PlanState *node)
{
	KeptCaptureExpression(kept,
						  castNode(BitmapHeapScanState, node)->bitmapqualorig);
	ForgetTable(kept, node);
}

/* A row is compiled as it is read, unless it has a subplan. */
static KeptVerdict
JudgeValuesScan(Plan *plan)
{
	foreach_ptr(Node, row, ((ValuesScan *) plan)->values_lists)
	{
		if (KeptMayHaveSubplan(row) &&
			KeptJudgeExpressions(row, NULL) != KEPT_ELIGIBLE)
			return KEPT_EXPRESSION;
	}
	return KEPT_ELIGIBLE;
}

static void
CaptureValuesScan(KeptExecutor *kept, PlanState *node)
{
	ValuesScanState *scan = castNode(ValuesScanState, node);

	for (int i = 0; i < scan->array_len; i++)
		KeptCaptureExpressions(kept, scan->exprstatelists[i]);
}

const KeptNodeKind KeptScanNodes[] = {
	{T_SeqScan, sizeof(SeqScanState), NULL, ForgetTable, OpenTable},
	{T_IndexScan, sizeof(IndexScanState), JudgeIndexScan, CaptureIndexScan,
	ResumeIndexScan},
	{T_IndexOnlyScan, sizeof(IndexOnlyScanState), JudgeIndexOnlyScan,
	CaptureIndexOnlyScan, ResumeIndexOnlyScan},
	{T_BitmapIndexScan, sizeof(BitmapIndexScanState), JudgeBitmapIndexScan,
	CaptureBitmapIndexScan, ResumeBitmapIndexScan},
	{T_BitmapAnd, sizeof(BitmapAndState)},
	{T_BitmapOr, sizeof(BitmapOrState)},
	{T_BitmapHeapScan, sizeof(BitmapHeapScanState), JudgeBitmapHeapScan,
	CaptureBitmapHeapScan, OpenTable},
	{T_ValuesScan, sizeof(ValuesScanState), JudgeValuesScan, CaptureValuesScan},
	{T_Invalid}
};
