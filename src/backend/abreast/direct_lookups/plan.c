/*-------------------------------------------------------------------------
 *
 * plan.c
 *	  Decides whether a plan is a lookup, and translates one that is.
 *
 * Everything here is an allow-list.  What passes can run no user's code, and
 * needs no privilege but that on its tables (DIRECT_LOOKUPS-1).  No relation is
 * opened, so no lock is taken before the moment at which stock takes it.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/direct_lookups/plan.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "abreast/plancache.h"
#include "access/htup_details.h"
#include "access/nbtree.h"
#include "access/transam.h"
#include "catalog/pg_am.h"
#include "catalog/pg_class.h"
#include "catalog/pg_language.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "lookup.h"
#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

/* In a RowDescription, the bytes of a column besides those of its name. */
#define DESCRIBED_COLUMN_SIZE 19

static inline bool
IsBuiltIn(Oid object)
{
	return OidIsValid(object) && object < FirstGenbkiObjectId;
}

static Node *
WithoutRelabel(Node *node)
{
	return IsA(node, RelabelType) ? (Node *) ((RelabelType *) node)->arg : node;
}

/* ALTER TYPE can give even a built-in type a user's send function. */
static bool
HasUsersSendFunction(Oid type)
{
	HeapTuple	row = SearchSysCache1(TYPEOID, ObjectIdGetDatum(type));
	Oid			function;

	if (!HeapTupleIsValid(row))
		return true;
	function = ((Form_pg_type) GETSTRUCT(row))->typsend;
	ReleaseSysCache(row);
	return OidIsValid(function) && !IsBuiltIn(function);
}

/* Are its values compared and sent by built-in code, whatever they hold? */
static bool
IsPlainType(Oid type)
{
	Oid			base = getBaseType(type);
	Oid			part;

	switch (get_typtype(base))
	{
		case TYPTYPE_BASE:
			part = get_element_type(base);
			break;
		case TYPTYPE_RANGE:
			part = get_range_subtype(base);
			break;
		case TYPTYPE_MULTIRANGE:
			part = get_multirange_range(base);
			break;
		case TYPTYPE_ENUM:
			return true;
		default:
			return false;
	}
	return IsBuiltIn(base) && !HasUsersSendFunction(base) &&
		(!OidIsValid(part) || IsPlainType(part));
}

/* Is it part of the server, and may anybody call it? */
static bool
IsOpenFunction(Oid function)
{
	HeapTuple	row = SearchSysCache1(PROCOID, ObjectIdGetDatum(function));
	bool		is_open;

	if (!HeapTupleIsValid(row))
		return false;
	is_open = IsBuiltIn(function) &&
		((Form_pg_proc) GETSTRUCT(row))->prolang == INTERNALlanguageId &&
		heap_attisnull(row, Anum_pg_proc_proacl, NULL);
	ReleaseSysCache(row);
	return is_open;
}

static bool
TranslateParameter(Node *node, LookupInput *input)
{
	if (!IsA(node, Param) || ((Param *) node)->paramkind != PARAM_EXTERN)
		return false;
	input->id = ((Param *) node)->paramid;
	input->type = ((Param *) node)->paramtype;
	return input->id > 0;
}

/*
 * One condition, as the index sees it and as the table does.  Stock compiles
 * the second, and thereby checks the privileges on its functions.
 */
static bool
TranslateKey(Lookup *lookup, int number, Node *clause, Node *original)
{
	OpExpr	   *op = (OpExpr *) clause;
	Var		   *column;
	Node	   *argument;
	Oid			opclass;
	Oid			family;
	int			strategy;
	Oid			left_type;
	Oid			right_type;
	int			flags = 0;
	Datum		value = (Datum) 0;

	if (!IsA(clause, OpExpr) || list_length(op->args) != 2 ||
		!IsA(original, OpExpr) ||
		((OpExpr *) original)->opfuncid != op->opfuncid ||
		!IsA(WithoutRelabel(get_leftop(original)), Var) ||
		!equal(get_rightop(original), get_rightop(op)))
		return false;
	column = (Var *) WithoutRelabel(get_leftop(op));
	argument = WithoutRelabel(get_rightop(op));
	if (!IsA(column, Var) || column->varno != INDEX_VAR ||
		column->varattno < 1 || !IsPlainType(column->vartype) ||
		!IsPlainType(exprType(argument)) || !IsBuiltIn(op->opno) ||
		!IsOpenFunction(op->opfuncid))
		return false;

	if (IsA(argument, Const))
	{
		value = ((Const *) argument)->constvalue;
		flags = ((Const *) argument)->constisnull ? SK_ISNULL : 0;
	}
	else if (!TranslateParameter(argument, &lookup->key_inputs[number]))
		return false;

	opclass = get_index_column_opclass(lookup->index, column->varattno);
	if (!OidIsValid(opclass))
		return false;
	family = get_opclass_family(opclass);
	if (!op_in_opfamily(op->opno, family))
		return false;
	get_op_opfamily_properties(op->opno, family, false, &strategy, &left_type,
							   &right_type);

	/* ALTER OPERATOR FAMILY can add a pair of types, with a user's function */
	if (!IsBuiltIn(get_opfamily_proc(family, left_type, right_type, BTORDER_PROC)))
		return false;

	/* two keys of a column are compared by an operator on their own types */
	for (int i = 0; i < number; i++)
	{
		if (lookup->keys[i].sk_attno == column->varattno &&
			(lookup->keys[i].sk_subtype != left_type || right_type != left_type))
			return false;
	}
	ScanKeyEntryInitialize(&lookup->keys[number], flags, column->varattno,
						   strategy, right_type, op->inputcollid, op->opfuncid,
						   value);
	return true;
}

/*
 * A scan compares the columns that have no condition too, when it skips over
 * their values.  An array's elements are compared by their type's default
 * operator class, which a user can supply at any time.
 */
static bool
IsPlainIndex(Oid index)
{
	Oid			opclass;

	if (get_rel_relam(index) != BTREE_AM_OID)
		return false;
	for (AttrNumber column = 1;
		 OidIsValid(get_atttype(index, column)) &&
		 OidIsValid(opclass = get_index_column_opclass(index, column));
		 column++)
	{
		Oid			type = get_atttype(index, column);

		if (!IsBuiltIn(get_opclass_family(opclass)) ||
			opclass >= FirstNormalObjectId ||
			!IsPlainType(type) || type_is_array_domain(type))
			return false;
	}
	return true;
}

static bool
TranslateLimit(Lookup *lookup, Limit *limit)
{
	Const	   *count = (Const *) limit->limitCount;

	if (limit->limitOffset != NULL || count == NULL ||
		limit->limitOption != LIMIT_OPTION_COUNT)
		return false;
	if (!IsA(count, Const))
		return TranslateParameter(limit->limitCount, &lookup->limit_input) &&
			lookup->limit_input.type == INT8OID;
	if (!count->constisnull)
		lookup->limit = DatumGetInt64(count->constvalue);
	return lookup->limit >= 0;
}

static bool
TranslateColumn(LookupColumn *column, Var *var)
{
	HeapTuple	row = SearchSysCache1(TYPEOID, ObjectIdGetDatum(var->vartype));
	Oid			functions[NUM_FORMATS];

	if (!HeapTupleIsValid(row))
		return false;
	functions[FORMAT_TEXT] = ((Form_pg_type) GETSTRUCT(row))->typoutput;
	functions[FORMAT_BINARY] = ((Form_pg_type) GETSTRUCT(row))->typsend;
	ReleaseSysCache(row);

	for (int format = 0; format < NUM_FORMATS; format++)
	{
		if (!IsBuiltIn(functions[format]))
			return false;
		fmgr_info(functions[format], &column->output[format]);
	}
	column->offset = var->varattno - 1;
	return IsPlainType(var->vartype);
}

/* The top node is the scan, or a Limit that passes the scan's rows on. */
static bool
TranslateColumns(Lookup *lookup, Plan *top, Scan *scan)
{
	int			ncolumns = 0;
	Size		description_size = sizeof(int16);

	if (list_length(top->targetlist) != list_length(scan->plan.targetlist))
		return false;
	lookup->result = ExecCleanTypeFromTL(top->targetlist);
	lookup->columns = palloc0_array(LookupColumn, lookup->result->natts);

	foreach_node(TargetEntry, target, top->targetlist)
	{
		Var		   *var = (Var *) list_nth_node(TargetEntry,
												scan->plan.targetlist,
												foreach_current_index(target))->expr;

		/* stock computes a column that it does not send, which might fail */
		if (!IsA(var, Var) || var->varno != scan->scanrelid ||
			var->varattno < 1 || var->vartype != exprType((Node *) target->expr))
			return false;
		if (target->resjunk)
			continue;
		if (!TranslateColumn(&lookup->columns[ncolumns++], var))
			return false;
		lookup->width = Max(lookup->width, var->varattno);
		description_size += DESCRIBED_COLUMN_SIZE +
			strlen(NameStr(TupleDescAttr(lookup->result, ncolumns - 1)->attname));
	}
	lookup->description = palloc(description_size);
	lookup->described_formats = palloc_array(int16, ncolumns);
	return ncolumns > 0;
}

static Plan *
BeneathLimit(Plan *top)
{
	return IsA(top, Limit) ? outerPlan(top) : top;
}

static bool
IsBare(Plan *node)
{
	return node->qual == NIL && node->initPlan == NIL && !node->parallel_aware;
}

/* Has the plan the shape of a lookup?  This reads no catalog. */
bool
MayBeLookup(PlannedStmt *stmt)
{
	Plan	   *scan;

	if (stmt->commandType != CMD_SELECT || !stmt->canSetTag ||
		stmt->hasModifyingCTE || stmt->rowMarks != NIL ||
		stmt->subplans != NIL || stmt->partPruneInfos != NIL ||
		stmt->parallelModeNeeded || stmt->jitFlags != 0)
		return false;

	/* the values of a binding are not the client's parameters */
	if (stmt->invalItems == &AbreastPlanCacheBindingMark)
		return false;
	foreach_node(RTEPermissionInfo, permissions, stmt->permInfos)
	{
		if ((permissions->requiredPerms & ~ACL_SELECT) != 0)
			return false;
	}
	scan = BeneathLimit(stmt->planTree);
	return IsA(scan, IndexScan) && ((IndexScan *) scan)->indexorderby == NIL &&
		list_length(((IndexScan *) scan)->indexqual) <= MAX_LOOKUP_KEYS &&
		IsBare(scan) && IsBare(stmt->planTree);
}

/*
 * Fill in a zeroed Lookup for a plan of that shape, in the current memory
 * context.  Returns false if the plan is not one after all.
 */
bool
TranslatePlan(PlannedStmt *stmt, Lookup *lookup)
{
	IndexScan  *scan = castNode(IndexScan, BeneathLimit(stmt->planTree));
	RangeTblEntry *table = rt_fetch(scan->scan.scanrelid, stmt->rtable);

	lookup->table = table->relid;
	lookup->index = scan->indexid;
	lookup->direction = scan->indexorderdir;
	lookup->limit = PG_INT64_MAX;
	lookup->nkeys = list_length(scan->indexqual);
	if (table->relkind != RELKIND_RELATION ||
		table->rellockmode != AccessShareLock ||
		ScanDirectionIsNoMovement(lookup->direction) ||
		list_length(scan->indexqualorig) != lookup->nkeys ||
		get_rel_relam(lookup->table) != HEAP_TABLE_AM_OID ||
		!IsPlainIndex(lookup->index))
		return false;

	lookup->keys = palloc0_array(ScanKeyData, lookup->nkeys);
	lookup->key_inputs = palloc0_array(LookupInput, lookup->nkeys);
	for (int i = 0; i < lookup->nkeys; i++)
	{
		if (!TranslateKey(lookup, i, list_nth(scan->indexqual, i),
						  list_nth(scan->indexqualorig, i)))
			return false;
	}
	if (IsA(stmt->planTree, Limit) &&
		!TranslateLimit(lookup, (Limit *) stmt->planTree))
		return false;
	return TranslateColumns(lookup, stmt->planTree, &scan->scan);
}
