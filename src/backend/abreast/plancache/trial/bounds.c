/*-------------------------------------------------------------------------
 *
 * bounds.c
 *	  Tells whether a plan's work has a small bound, whatever its values.
 *
 * It has if every table is searched on a whole unique key, or is small, and
 * the joins cannot multiply that into much (PLANCACHE-8).
 *
 * Such a plan may not be the best for some values, but it cannot be much
 * worse, so a hit makes no estimate for it.  The planner's row counts are not
 * used here, since they are for one set of values.  Infinity stands for no
 * bound.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/plancache/trial/bounds.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/stratnum.h"
#include "access/table.h"
#include "catalog/pg_am.h"
#include "miscadmin.h"
#include "parser/parsetree.h"
#include "private.h"
#include "storage/bufmgr.h"
#include "utils/array.h"
#include "utils/float.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

/*
 * The most rows that a bounded plan handles, and the most pages that it reads
 * beyond one search of each unique key.  They limit what a hit can lose to a
 * better plan.  Higher limits would spare more plans their estimates, and let
 * them lose more.  Both are judgements.
 */
#define MAX_WORK		2000
#define MAX_PAGES		16

/*
 * What we charge for a search: enough for three levels of a B-tree, and the
 * row's page.
 */
#define PAGES_PER_SEARCH 4

/*
 * What we assume of a page, which can fill up without the table growing.  A
 * page can hold nearly three times as many of the narrowest rows, but assuming
 * that would rule out most small tables.  A higher count in pg_class overrides
 * it.
 */
#define ROWS_PER_PAGE	100

/* Upper bounds for one run of a plan. */
typedef struct Work
{
	double		output;
	double		rows;
	double		pages;
} Work;

typedef struct Bounding
{
	PlannedStmt *stmt;
	int			nvalues;
	List	   *operands;
	List	   *small_tables;
	int			unique_scans;
} Bounding;

/* The number of elements that a list always has, or infinity. */
static double
ListLength(Bounding *bounding, Expr *list)
{
	if (IsA(list, Param) && ((Param *) list)->paramkind == PARAM_EXTERN &&
		((Param *) list)->paramid > bounding->nvalues)
		return ListLength(bounding,
						  ((Operand *) list_nth(bounding->operands,
												((Param *) list)->paramid -
												bounding->nvalues - 1))->expr);
	if (IsA(list, RelabelType))
		return ListLength(bounding, ((RelabelType *) list)->arg);
	if (IsA(list, ArrayCoerceExpr))
		return ListLength(bounding, ((ArrayCoerceExpr *) list)->arg);
	if (IsA(list, ArrayExpr) && !((ArrayExpr *) list)->multidims)
		return list_length(((ArrayExpr *) list)->elements);
	if (IsA(list, Const) && !((Const *) list)->constisnull)
	{
		ArrayType  *array = DatumGetArrayTypeP(((Const *) list)->constvalue);

		return ArrayGetNItems(ARR_NDIM(array), ARR_DIMS(array));
	}
	return get_float8_infinity();
}

/* How many values an index condition lets this column of the index have. */
static double
KeyValues(Bounding *bounding, Relation index, int column, Node *condition)
{
	bool		is_list = IsA(condition, ScalarArrayOpExpr);
	List	   *args;
	Expr	   *key;

	if (!is_list && !IsA(condition, OpExpr))
		return get_float8_infinity();
	args = is_list ?
		((ScalarArrayOpExpr *) condition)->args : ((OpExpr *) condition)->args;
	key = linitial(args);
	if (!IsA(key, Var) || ((Var *) key)->varattno != column + 1 ||
		get_op_opfamily_strategy(is_list ?
								 ((ScalarArrayOpExpr *) condition)->opno :
								 ((OpExpr *) condition)->opno,
								 index->rd_opfamily[column]) !=
		BTEqualStrategyNumber)
		return get_float8_infinity();
	return is_list ? Max(ListLength(bounding, lsecond(args)), 1) : 1;
}

/* How many rows these conditions can find, by the uniqueness of the index. */
static double
UniqueRows(Bounding *bounding, Oid oid, List *conditions)
{
	Relation	index = index_open(oid, NoLock);
	double		rows = index->rd_index->indisunique &&
		index->rd_rel->relam == BTREE_AM_OID ? 1 : get_float8_infinity();

	for (int i = 0;
		 i < IndexRelationGetNumberOfKeyAttributes(index) && !isinf(rows); i++)
	{
		double		values = get_float8_infinity();

		foreach_ptr(Node, condition, conditions)
			values = fmin(values, KeyValues(bounding, index, i, condition));
		rows *= values;
	}
	index_close(index, NoLock);
	return rows;
}

/* A scan that is not by a unique key is taken to read its whole table. */
static Work
ScanWork(Bounding *bounding, Plan *plan, List *conditions)
{
	Oid			index = ScannedIndex(plan);
	Oid			oid = rt_fetch(((Scan *) plan)->scanrelid,
							   bounding->stmt->rtable)->relid;
	double		rows = OidIsValid(index) ?
		UniqueRows(bounding, index, conditions) : get_float8_infinity();
	double		pages = rows * PAGES_PER_SEARCH;
	Work		work;

	if (!isinf(rows))
		bounding->unique_scans++;
	else
	{
		Relation	table = table_open(oid, NoLock);

		pages = RelationGetNumberOfBlocks(table);
		rows = fmax(pages * ROWS_PER_PAGE, table->rd_rel->reltuples);
		table_close(table, NoLock);
		bounding->small_tables = list_append_unique_oid(bounding->small_tables,
														oid);

		/* an index can lead to another page for each row */
		if (OidIsValid(index))
			pages = pages > 1 && !IsA(plan, BitmapIndexScan) ? rows : pages + 1;
	}
	work.output = work.rows = rows;
	work.pages = pages;
	return work;
}

static Work PlanWork(Bounding *bounding, Plan *plan);

static Work
JoinWork(Bounding *bounding, Join *join)
{
	Work		outer = PlanWork(bounding, outerPlan(join));
	Work		inner = PlanWork(bounding, innerPlan(join));
	double		loops = IsA(join, NestLoop) ? fmax(outer.output, 1) : 1;
	Work		work = {
		.output = outer.output,
		.rows = outer.rows + loops * fmax(inner.rows, 1),
		.pages = outer.pages + loops * inner.pages,
	};

	/* unless each outer row has one match at most, it may match them all */
	if (!join->inner_unique && join->jointype != JOIN_SEMI &&
		join->jointype != JOIN_ANTI)
		work.output *= fmax(inner.output, 1);

	/* these can also emit the inner rows that match nothing */
	if (!IsA(join, NestLoop))
	{
		work.output += inner.output;
		work.rows += work.output;
	}
	return work;
}

static Work
PlanWork(Bounding *bounding, Plan *plan)
{
	Work		work = {0, 0, 0};

	check_stack_depth();
	switch (nodeTag(plan))
	{
		case T_SeqScan:
			return ScanWork(bounding, plan, NIL);
		case T_IndexScan:
			return ScanWork(bounding, plan, ((IndexScan *) plan)->indexqual);
		case T_IndexOnlyScan:
			return ScanWork(bounding, plan,
							((IndexOnlyScan *) plan)->indexqual);
		case T_BitmapIndexScan:
			return ScanWork(bounding, plan,
							((BitmapIndexScan *) plan)->indexqual);

		case T_HashJoin:
		case T_MergeJoin:
		case T_NestLoop:
			return JoinWork(bounding, (Join *) plan);

		case T_ValuesScan:
			work.output = list_length(((ValuesScan *) plan)->values_lists);
			return work;

		case T_CteScan:
		case T_FunctionScan:
		case T_ProjectSet:
		case T_WorkTableScan:
			/* nothing in the plan limits what these return */
			work.output = work.rows = MAX_WORK + 1;
			return work;

		default:
			foreach_ptr(Plan, child, PlanChildren(plan))
			{
				Work		part = PlanWork(bounding, child);

				work.output += part.output;
				work.rows += part.rows;
				work.pages += part.pages;
			}
			work.output = fmax(work.output, 1);
			return work;
	}
}

/* If it is, also list the tables whose being small that rests on. */
bool
PlanIsBounded(PlannedStmt *stmt, int nvalues, List *operands,
			  List **small_tables)
{
	Bounding	bounding = {stmt, nvalues, operands};
	Work		work = PlanWork(&bounding, stmt->planTree);

	/* any subplan may run for each row of all that comes after it */
	for (int i = list_length(stmt->subplans) - 1; i >= 0; i--)
	{
		Plan	   *subplan = list_nth(stmt->subplans, i);
		Work		part = {0, 0, 0};
		double		loops = fmax(work.rows, 1);

		if (subplan != NULL)
			part = PlanWork(&bounding, subplan);
		work.rows += loops * part.rows;
		work.pages += loops * part.pages;
	}
	*small_tables = bounding.small_tables;
	return work.rows <= MAX_WORK &&
		work.pages <= MAX_PAGES + bounding.unique_scans * PAGES_PER_SEARCH;
}
