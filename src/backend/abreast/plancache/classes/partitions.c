/*-------------------------------------------------------------------------
 *
 * partitions.c
 *	  Finds the one partition that the values of a statement lead to.
 *
 * A class's plan scans one leaf, and keeps all the statement's conditions.  So
 * a wrong route could miss rows, but not return wrong ones.  We route only by
 * equality on the whole key of each level, with the functions that pruning
 * would use, and leave all else to the planner.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/plancache/classes/partitions.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/hash.h"
#include "access/nbtree.h"
#include "access/table.h"
#include "nodes/nodeFuncs.h"
#include "partitioning/partbounds.h"
#include "partitioning/partdesc.h"
#include "private.h"
#include "storage/lmgr.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/partcache.h"
#include "utils/rel.h"

/*
 * A condition "column operator value" that is ANDed with the statement's
 * others.
 */
typedef struct KeyCondition
{
	AttrNumber	column;
	OpExpr	   *equality;
	Expr	   *operand;
} KeyCondition;

typedef struct PartitionRoutes
{
	Oid			table;
	LOCKMODE	mode;
	List	   *conditions;
	List	   *levels;			/* those that have been met */
} PartitionRoutes;

/* How to choose among the partitions of one table. */
typedef struct Level
{
	Oid			table;
	bool		usable;
	Expr	  **operands;		/* for each column of the partition key */
	FmgrInfo   *functions;		/* to compare or hash those */
} Level;

/* Can this cast neither fail nor lose anything? */
bool
IsWidening(Oid function)
{
	return function == F_INT4_INT2 || function == F_INT8_INT2 ||
		function == F_INT8_INT4 || function == F_NUMERIC_INT2 ||
		function == F_NUMERIC_INT4 || function == F_NUMERIC_INT8;
}

/*
 * Is this a constant or a parameter, under casts that cannot fail?
 *
 * Routing runs with no guard, and before anything else is tested.
 */
static bool
IsValue(Expr *expr)
{
	if (IsA(expr, RelabelType))
		return IsValue(((RelabelType *) expr)->arg);
	if (IsA(expr, FuncExpr) && IsWidening(((FuncExpr *) expr)->funcid))
		return IsValue(linitial(((FuncExpr *) expr)->args));
	return IsA(expr, Const) ||
		(IsA(expr, Param) && ((Param *) expr)->paramkind == PARAM_EXTERN);
}

/* The value of an expression that IsValue() accepts. */
static Datum
ValueOf(Expr *expr, ParamListInfo values, bool *isnull)
{
	if (IsA(expr, RelabelType))
		return ValueOf(((RelabelType *) expr)->arg, values, isnull);
	if (IsA(expr, FuncExpr))
	{
		Datum		value = ValueOf(linitial(((FuncExpr *) expr)->args),
									values, isnull);

		return *isnull ?
			value : OidFunctionCall1(((FuncExpr *) expr)->funcid, value);
	}
	if (IsA(expr, Const))
	{
		*isnull = ((Const *) expr)->constisnull;
		return ((Const *) expr)->constvalue;
	}
	*isnull = values->params[((Param *) expr)->paramid - 1].isnull;
	return values->params[((Param *) expr)->paramid - 1].value;
}

/* Only what is ANDed holds for every row, so we look under no OR or NOT. */
static List *
AddConditions(List *conditions, Node *clause)
{
	if (is_andclause(clause))
	{
		foreach_ptr(Node, arm, ((BoolExpr *) clause)->args)
			conditions = AddConditions(conditions, arm);
	}

	if (!is_opclause(clause) || list_length(((OpExpr *) clause)->args) != 2)
		return conditions;

	for (int side = 0; side < 2; side++)
	{
		Expr	   *column = list_nth(((OpExpr *) clause)->args, side);

		while (IsA(column, RelabelType))
			column = ((RelabelType *) column)->arg;
		if (IsA(column, Var) && ((Var *) column)->varattno > 0 &&
			IsValue(list_nth(((OpExpr *) clause)->args, 1 - side)))
		{
			KeyCondition *condition = palloc_object(KeyCondition);

			condition->column = ((Var *) column)->varattno;
			condition->equality = copyObject((OpExpr *) clause);
			condition->operand = list_nth(condition->equality->args, 1 - side);
			conditions = lappend(conditions, condition);
		}
	}
	return conditions;
}

/*
 * Prepare, in a context, to route a query of one partitioned table, whose
 * inputs are all parameters.  Returns NULL if it has no condition that could
 * do that.
 */
PartitionRoutes *
MakePartitionRoutes(Query *query, MemoryContext context)
{
	MemoryContext oldcontext = MemoryContextSwitchTo(context);
	PartitionRoutes *routes = palloc0_object(PartitionRoutes);

	Assert(list_length(query->rtable) == 1);

	routes->table = linitial_node(RangeTblEntry, query->rtable)->relid;
	routes->mode = linitial_node(RangeTblEntry, query->rtable)->rellockmode;
	routes->conditions = AddConditions(NIL, query->jointree->quals);
	MemoryContextSwitchTo(oldcontext);
	return routes->conditions != NIL ? routes : NULL;
}

/*
 * Prepare one column of a level.  This is possible if a condition is equality
 * as the partitions understand it, which is when the planner would prune by
 * it.
 */
static bool
PrepareColumn(Level *level, PartitionKey key, int i, KeyCondition *condition,
			  MemoryContext context)
{
	bool		hashed = key->strategy == PARTITION_STRATEGY_HASH;
	OpExpr	   *equality = condition->equality;
	Oid			family = key->partopfamily[i];
	Oid			left;
	Oid			right;
	Oid			function;
	int			strategy;

	/* under another collation, equal values can be in different partitions */
	if (!op_in_opfamily(equality->opno, family) ||
		(OidIsValid(key->partcollation[i]) &&
		 key->partcollation[i] != equality->inputcollid))
		return false;
	get_op_opfamily_properties(equality->opno, family, false, &strategy, &left,
							   &right);
	if (strategy != (hashed ? HTEqualStrategyNumber : BTEqualStrategyNumber))
		return false;

	/* the value may be on either side */
	if (condition->operand == linitial(equality->args))
		right = left;
	function = hashed ?
		get_opfamily_proc(family, right, right, HASHEXTENDED_PROC) :
		get_opfamily_proc(family, key->partopcintype[i], right, BTORDER_PROC);
	if (!OidIsValid(function))
		return false;

	level->operands[i] = condition->operand;
	fmgr_info_cxt(function, &level->functions[i], context);
	return true;
}

/*
 * How to route at this table.  It is worked out when the table is first met,
 * since most statements go to few of a large tree's tables.
 */
static Level *
FindLevel(PartitionRoutes *routes, Relation table, MemoryContext context)
{
	PartitionKey key = RelationGetPartitionKey(table);
	MemoryContext oldcontext;
	Level	   *level;

	foreach_ptr(Level, known, routes->levels)
	{
		if (known->table == RelationGetRelid(table))
			return known;
	}

	oldcontext = MemoryContextSwitchTo(context);
	level = palloc_object(Level);
	level->table = RelationGetRelid(table);
	level->operands = palloc_array(Expr *, key->partnatts);
	level->functions = palloc_array(FmgrInfo, key->partnatts);
	level->usable = true;

	for (int i = 0; i < key->partnatts && level->usable; i++)
	{
		/* a partition may number its columns differently */
		AttrNumber	column = key->partattrs[i] == InvalidAttrNumber ?
			InvalidAttrNumber :
			get_attnum(routes->table,
					   get_attname(level->table, key->partattrs[i], false));

		level->usable = false;
		foreach_ptr(KeyCondition, condition, routes->conditions)
		{
			if (condition->column == column && !level->usable)
				level->usable = PrepareColumn(level, key, i, condition,
											  context);
		}
	}

	/* last, so that an error leaves no half of one */
	routes->levels = lappend(routes->levels, level);
	MemoryContextSwitchTo(oldcontext);
	return level;
}

/* The number of the partition that could hold these values, or -1. */
static int
ChoosePartition(Level *level, PartitionKey key, PartitionBoundInfo bounds,
				ParamListInfo params)
{
	Datum		values[PARTITION_MAX_KEYS] = {0};
	bool		nulls[PARTITION_MAX_KEYS];
	bool		equal = false;
	int			found;

	Assert(level->usable);

	for (int i = 0; i < key->partnatts; i++)
	{
		values[i] = ValueOf(level->operands[i], params, &nulls[i]);

		/* equality with a null finds nothing, and stock scans no partition */
		if (nulls[i])
			return -1;
	}

	if (key->strategy == PARTITION_STRATEGY_HASH)
	{
		uint64		hash;

		hash = compute_partition_hash_value(key->partnatts, level->functions,
											key->partcollation, values, nulls);
		return bounds->indexes[hash % bounds->nindexes];
	}

	if (key->strategy == PARTITION_STRATEGY_LIST)
	{
		found = partition_list_bsearch(level->functions, key->partcollation,
									   bounds, values[0], &equal);
		found = found >= 0 && equal ? bounds->indexes[found] : -1;
	}
	else
	{
/* this finds the lower bound, and a partition goes by its upper one */
		found = partition_range_datum_bsearch(level->functions,
											  key->partcollation, bounds,
											  key->partnatts, values, &equal);
		found = bounds->indexes[found + 1];
	}
	return found >= 0 ? found : bounds->default_index;
}

/*
 * Go down from the table, which is locked, to a leaf, and lock the levels on
 * the way.  Returns false if there is no one leaf, or we cannot be sure.
 * What is worth keeping for next time is allocated in the context.
 */
bool
FindPartitionRoute(PartitionRoutes *routes, MemoryContext context,
				   ParamListInfo params, PartitionRoute *route)
{
	Relation	table = table_open(routes->table, NoLock);

	for (route->length = 0; table != NULL && route->length < MAX_ROUTE_LENGTH;)
	{
		Level	   *level = FindLevel(routes, table, context);
		PartitionKey key = RelationGetPartitionKey(table);
		PartitionDesc partitions = RelationGetPartitionDesc(table, true);
		int			chosen = -1;
		bool		is_leaf = false;

		/*
		 * whether a partition that is being detached counts depends on the
		 * snapshot
		 */
		if (level->usable && partitions->nparts > 0 &&
			!partitions->detached_exist)
			chosen = ChoosePartition(level, key, partitions->boundinfo, params);
		if (chosen >= 0)
		{
			route->tables[route->length++] = partitions->oids[chosen];
			is_leaf = partitions->is_leaf[chosen];
		}
		table_close(table, NoLock);

		if (chosen < 0 || is_leaf)
			return is_leaf;

		/*
		 * a hit never waits (PLANCACHE-3), and the table may just have been
		 * dropped
		 */
		table = ConditionalLockRelationOid(RouteLeaf(route), routes->mode) ?
			try_table_open(RouteLeaf(route), NoLock) : NULL;
	}
	if (table != NULL)
		table_close(table, NoLock);
	return false;
}
