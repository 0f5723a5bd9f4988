/*-------------------------------------------------------------------------
 *
 * cause.c
 *	  Puts the detail of a cause into words, for the views and for EXPLAIN.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/core/cause.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "abreast/cause.h"
#include "access/transam.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"

Cause		AbreastNotedCause;

#define NAMED(node) [T_##node] = #node

/* PostgreSQL has no function that gives the name of a tag. */
static const char *const node_names[] = {
	NAMED(Agg), NAMED(Append), NAMED(BitmapAnd), NAMED(BitmapHeapScan),
	NAMED(BitmapIndexScan), NAMED(BitmapOr), NAMED(CteScan), NAMED(CustomScan),
	NAMED(ForeignScan), NAMED(FunctionScan), NAMED(Gather), NAMED(GatherMerge),
	NAMED(Group), NAMED(Hash), NAMED(HashJoin), NAMED(IncrementalSort),
	NAMED(IndexOnlyScan), NAMED(IndexScan), NAMED(Limit), NAMED(LockRows),
	NAMED(Material), NAMED(Memoize), NAMED(MergeAppend), NAMED(MergeJoin),
	NAMED(ModifyTable), NAMED(NamedTuplestoreScan), NAMED(NestLoop),
	NAMED(ProjectSet), NAMED(RecursiveUnion), NAMED(Result), NAMED(SampleScan),
	NAMED(SeqScan), NAMED(SetOp), NAMED(Sort), NAMED(SubqueryScan),
	NAMED(TableFuncScan), NAMED(TidRangeScan), NAMED(TidScan), NAMED(Unique),
	NAMED(ValuesScan), NAMED(WindowAgg), NAMED(WorkTableScan),

	NAMED(Aggref), NAMED(ArrayCoerceExpr), NAMED(ArrayExpr), NAMED(BoolExpr),
	NAMED(BooleanTest), NAMED(CaseExpr), NAMED(CoalesceExpr),
	NAMED(CoerceToDomain), NAMED(CoerceViaIO), NAMED(ConvertRowtypeExpr),
	NAMED(CurrentOfExpr), NAMED(DistinctExpr), NAMED(FieldSelect),
	NAMED(FieldStore), NAMED(FuncExpr), NAMED(GroupingFunc),
	NAMED(JsonConstructorExpr), NAMED(JsonExpr), NAMED(JsonIsPredicate),
	NAMED(JsonValueExpr), NAMED(MergeSupportFunc), NAMED(MinMaxExpr),
	NAMED(NextValueExpr), NAMED(NullIfExpr), NAMED(NullTest), NAMED(OpExpr),
	NAMED(Param), NAMED(ReturningExpr), NAMED(RowCompareExpr), NAMED(RowExpr),
	NAMED(SQLValueFunction), NAMED(ScalarArrayOpExpr), NAMED(SubPlan),
	NAMED(SubscriptingRef), NAMED(Var), NAMED(WindowFunc), NAMED(XmlExpr),
};

/* Another database's catalog cannot be read, but for what all begin with. */
static const char *
DescribeFunction(Oid function, Oid database)
{
	char	   *name = NULL;

	if (database == MyDatabaseId || function < FirstUnpinnedObjectId)
		name = get_func_name(function);
	return name != NULL ?
		psprintf("%s()", name) : psprintf("function %u", function);
}

/* The detail of a cause that arose in that database, or NULL if it has none. */
const char *
AbreastDescribeCause(Cause cause, Oid database)
{
	switch ((CauseKind) cause.kind)
	{
		case CAUSE_UNKNOWN:
		case CAUSE_INPUT:
		case CAUSE_INPUT_ID:
			return NULL;
		case CAUSE_WORDS:
			return (const char *) ((uintptr_t) &AbreastNotedCause +
								   (int32) cause.number);
		case CAUSE_VALUE:
			return psprintf("$%u", cause.number);
		case CAUSE_VARIABLE:
			return psprintf("variable %u", cause.number);
		case CAUSE_FUNCTION:
			return DescribeFunction(cause.number, database);
		case CAUSE_NODE:
			if (cause.number < lengthof(node_names) &&
				node_names[cause.number] != NULL)
				return node_names[cause.number];
			return psprintf("node %u", cause.number);
	}
	pg_unreachable();
}
