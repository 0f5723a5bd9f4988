/*-------------------------------------------------------------------------
 *
 * partitions.c
 *	  Finds the partitions of a table that survive pruning, for some values.
 *
 * PostgreSQL's own pruning decides, at each level, from the clauses with the
 * values put in.  We only leave clauses out, which can add survivors and never
 * lose one (PLANCACHE-19).
 *
 * Most of the cost of pruning is in turning clauses into steps.  So where the
 * steps would be the same for any values, we keep them, and change only their
 * constants (PLANCACHE-20).
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/plancache/classes/partitions.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/table.h"
#include "access/transam.h"
#include "catalog/partition.h"
#include "catalog/pg_opfamily.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/placeholder.h"
#include "partitioning/partbounds.h"
#include "partitioning/partdesc.h"
#include "partitioning/partprune.h"
#include "private.h"
#include "rewrite/rewriteManip.h"
#include "storage/lmgr.h"
#include "utils/partcache.h"
#include "utils/rel.h"

/* How a stored partition key refers to its table.  Our clauses do the same. */
#define KEY_VARNO 1

/*
 * A constant that stands for a parameter has the parameter's number in place
 * of a location, where no text can be.  This goes both ways.
 */
#define MARK(number) (-1 - (number))

/* How to prune one table of a tree.  Any change to the catalogs ends it. */
typedef struct Level
{
	List	   *clauses;		/* in this table's numbers of columns */
	List	   *constraint;		/* its own as a partition, if that can prune */
	struct Level **below;		/* for each partition, unless all are leaves */
	bool		steady;			/* are the steps the same for any values? */

	/* These are set once it has been pruned, if it is steady. */
	bool		has_steps;
	List	   *steps;
	List	   *values;			/* the marked constants of the steps */
	FmgrInfo   *functions;		/* to compare or hash, for each step and key */
	Bitmapset  *always;			/* the result, if there are no such values */
} Level;

/* A walk down one tree. */
typedef struct Walk
{
	PrunedScan *scan;
	Relation	top;
	ParamListInfo params;
	MemoryContext context;		/* for levels */
	uint64		changes;		/* CatalogChanges, as the levels know it */
	Survivors  *survivors;
} Walk;

/* The pruning of one table, with new steps. */
typedef struct Pruning
{
	Walk	   *walk;
	Relation	table;
	PartitionDesc partitions;
	Level	  **level;
	Bitmapset  *live;
} Pruning;

/* Which clauses to keep. */
typedef struct Filter
{
	Index		varno;
	Bitmapset  *columns;		/* it must use one, unless this is NULL */
} Filter;

/* Those that the planner last made.  They may have been freed since. */
static List *last_steps;

/* The planner has made steps, and is about to prune by them. */
void
AbreastPlanCacheNoteSteps(List *steps)
{
	last_steps = steps;
}

/* A default partition can also be pruned by its parent's own constraint. */
static bool
PrunesByConstraint(Relation table, PartitionDesc partitions)
{
	return table->rd_rel->relispartition &&
		partition_bound_has_default(partitions->boundinfo);
}

/* The columns that can prune a table's own partitions, or NULL for any. */
static Bitmapset *
PruningColumns(Relation table, PartitionDesc partitions)
{
	PartitionKey key = RelationGetPartitionKey(table);
	Bitmapset  *columns = NULL;

	if (PrunesByConstraint(table, partitions))
		return NULL;
	pull_varattnos((Node *) key->partexprs, KEY_VARNO, &columns);
	for (int i = 0; i < key->partnatts; i++)
	{
		if (key->partattrs[i] != InvalidAttrNumber)
			columns = bms_add_member(columns, key->partattrs[i] -
									 FirstLowInvalidHeapAttributeNumber);
	}
	return columns;
}

static bool
AreAllLeaves(PartitionDesc partitions)
{
	return memchr(partitions->is_leaf, false, partitions->nparts) == NULL;
}

/* Does an expression need more than one table's row and the values? */
static bool
NeedsExecutor(Node *node, Filter *filter)
{
	if (node == NULL)
		return false;
	if (IsA(node, Var))
		return ((Var *) node)->varno != filter->varno ||
			((Var *) node)->varlevelsup != 0;
	if (IsA(node, Param))
		return ((Param *) node)->paramkind != PARAM_EXTERN;
	return IsA(node, SubPlan) || IsA(node, AlternativeSubPlan) ||
		IsA(node, PlaceHolderVar) || IsA(node, CurrentOfExpr) ||
		expression_tree_walker(node, NeedsExecutor, filter);
}

/*
 * Put TRUE in place of each clause that cannot prune.  Under AND and OR that
 * lets only more rows through.  The result shares nodes with the original.
 */
static List *
FilterClauses(List *clauses, Filter *filter)
{
	List	   *result = NIL;

	check_stack_depth();
	foreach_ptr(Node, clause, clauses)
	{
		Node	   *kept = clause;
		Bitmapset  *used = NULL;

		if (is_andclause(clause) || is_orclause(clause))
			kept = (Node *) makeBoolExpr(((BoolExpr *) clause)->boolop,
										 FilterClauses(((BoolExpr *) clause)->args,
													   filter), -1);
		else if (!IsA(clause, Const))
		{
			pull_varattnos(clause, filter->varno, &used);
			if (used == NULL ||
				(filter->columns && !bms_overlap(used, filter->columns)) ||
				NeedsExecutor(clause, filter) ||
				contain_mutable_functions(clause))
				kept = makeBoolConst(true, false);
		}
		result = lappend(result, kept);
	}
	return result;
}

/*
 * Prepare to prune a table, which is locked and has partitions, by the bare
 * clauses that the planner has for it under this number.
 */
PrunedScan *
MakePrunedScan(Oid relid, Index varno, List *clauses)
{
	Relation	table = table_open(relid, NoLock);
	PartitionDesc partitions = RelationGetPartitionDesc(table, false);
	PrunedScan *scan = palloc0_object(PrunedScan);
	Filter		filter = {varno};

	/* the keys of lower levels are not known without locking those */
	if (partitions->nparts > 0 && AreAllLeaves(partitions))
		filter.columns = PruningColumns(table, partitions);
	table_close(table, NoLock);

	scan->table = relid;
	if (enable_partition_pruning)
	{
		clauses = (List *) strip_noop_phvs((Node *) clauses);
		scan->clauses = copyObject(FilterClauses(clauses, &filter));
		ChangeVarNodes((Node *) scan->clauses, varno, KEY_VARNO, 0);
	}
	return scan;
}

/*
 * Is each parameter a whole argument of an operator?  A list has a step for
 * each element, and a value within an expression can make that match a key.
 */
static bool
OnlyComparesValues(List *clauses)
{
	check_stack_depth();
	foreach_ptr(Node, clause, clauses)
	{
		if (is_andclause(clause) || is_orclause(clause))
		{
			if (!OnlyComparesValues(((BoolExpr *) clause)->args))
				return false;
		}
		else if (is_opclause(clause))
		{
			foreach_ptr(Node, arg, ((OpExpr *) clause)->args)
			{
				if (!IsBareParam(arg) && ContainsExternParam(arg, NULL))
					return false;
			}
		}
		else if (ContainsExternParam(clause, NULL))
			return false;
	}
	return true;
}

/*
 * Kept steps run with no guard, so their functions must be built-in ones that
 * look inside no row or array.  A boolean key can match a whole clause, value
 * and all.
 */
static bool
IsPlainKey(PartitionKey key)
{
	for (int i = 0; i < key->partnatts; i++)
	{
		Oid			type = key->partopcintype[i];

		if (key->partopfamily[i] >= FirstUnpinnedObjectId ||
			IsBuiltinBooleanOpfamily(key->partopfamily[i]) ||
			type == RECORDOID ||
			(IsPolymorphicType(type) && type != ANYENUMOID))
			return false;
	}
	return true;
}

/* It is made when a table is first met, as few of a large tree's ever are. */
static Level *
MakeLevel(Walk *walk, Relation table, PartitionDesc partitions)
{
	Filter		filter = {KEY_VARNO, PruningColumns(table, partitions)};
	List	   *clauses = walk->scan->clauses;
	List	   *constraint = NIL;
	MemoryContext oldcontext;
	Level	   *level;

	if (table != walk->top)
		clauses = map_partition_varattnos(clauses, KEY_VARNO, table, walk->top);
	clauses = FilterClauses(clauses, &filter);
	if (PrunesByConstraint(table, partitions))
		constraint = (List *)
			expression_planner((Expr *) RelationGetPartitionQual(table));

	oldcontext = MemoryContextSwitchTo(walk->context);
	level = palloc0_object(Level);
	level->clauses = copyObject(clauses);
	level->constraint = copyObject(constraint);
	if (!AreAllLeaves(partitions))
		level->below = palloc0_array(Level *, partitions->nparts);
	MemoryContextSwitchTo(oldcontext);

	/* whether the clauses refute the constraint goes by their values */
	level->steady = !ContainsExternParam((Node *) clauses, NULL) ||
		(constraint == NIL && OnlyComparesValues(clauses) &&
		 IsPlainKey(RelationGetPartitionKey(table)));
	return level;
}

/* Each of a table's keys as an expression, in a list of its own. */
static List **
KeyExpressions(PartitionKey key)
{
	List	  **result = palloc_array(List *, key->partnatts);
	int			expressions = 0;

	for (int i = 0; i < key->partnatts; i++)
	{
		if (key->partattrs[i] == InvalidAttrNumber)
			result[i] = list_make1(list_nth(key->partexprs, expressions++));
		else
			result[i] = list_make1(makeVar(KEY_VARNO, key->partattrs[i],
										   key->parttypid[i],
										   key->parttypmod[i],
										   key->parttypcoll[i], 0));
	}
	return result;
}

static Node *
MarkedValue(Param *param, void *params)
{
	Const	   *value = (Const *) ParamValue(param, params);

	value->location = MARK(param->paramid);
	return (Node *) value;
}

/* Prune as the planner does, with as much of its state as that reads. */
static Bitmapset *
PruneByClauses(Level *level, PartitionKey key, PartitionDesc partitions,
			   ParamListInfo params)
{
	PartitionSchemeData scheme = {
		.strategy = key->strategy,
		.partnatts = key->partnatts,
		.partopfamily = key->partopfamily,
		.partopcintype = key->partopcintype,
		.partcollation = key->partcollation,
		.parttyplen = key->parttyplen,
		.parttypbyval = key->parttypbyval,
		.partsupfunc = key->partsupfunc,
	};
	RelOptInfo	rel = {
		.type = T_RelOptInfo,
		.relid = KEY_VARNO,
		.baserestrictinfo = (List *) ReplaceParams((Node *) level->clauses,
												   MarkedValue, params),
		.part_scheme = &scheme,
		.nparts = partitions->nparts,
		.boundinfo = partitions->boundinfo,
		.partition_qual = level->constraint,
		.partexprs = KeyExpressions(key),
	};

	last_steps = NIL;
	return prune_append_rel_partitions(&rel);
}

/* Keep the steps that have just given this result for a steady level. */
static void
KeepSteps(Level *level, PartitionKey key, Bitmapset *live,
		  MemoryContext context)
{
	MemoryContext oldcontext = MemoryContextSwitchTo(context);
	List	   *steps = copyObject(last_steps);
	List	   *values = NIL;

	foreach_ptr(PartitionPruneStepOp, step, steps)
	{
		if (!IsA(step, PartitionPruneStepOp))
			continue;
		foreach_node(Const, value, step->exprs)
		{
			if (value->location <= MARK(1))
				values = lappend(values, value);
		}

		/* anyone can add a function to a built-in family */
		foreach_oid(function, step->cmpfns)
			level->steady &= function < FirstUnpinnedObjectId;
	}
	level->steps = steps;
	level->values = values;
	level->always = values == NIL ? bms_copy(live) : NULL;
	level->functions = palloc0_array(FmgrInfo,
									 key->partnatts * list_length(steps));
	MemoryContextSwitchTo(oldcontext);

	/* last, so that an error leaves no half of them */
	level->has_steps = level->steady || values == NIL;
}

static bool
PruneAfresh(void *arg)
{
	Pruning    *pruning = arg;
	Walk	   *walk = pruning->walk;
	PartitionKey key = RelationGetPartitionKey(pruning->table);
	Level	   *level = *pruning->level;

	if (level == NULL)
		level = *pruning->level = MakeLevel(walk, pruning->table,
											pruning->partitions);
	pruning->live = PruneByClauses(level, key, pruning->partitions,
								   walk->params);
	if (level->steady)
		KeepSteps(level, key, pruning->live, walk->context);
	else
		walk->survivors->new_steps += list_length(last_steps);
	return true;
}

static Bitmapset *
PruneBySteps(Walk *walk, Level *level, PartitionKey key,
			 PartitionDesc partitions)
{
	PartitionPruneContext context = {
		.strategy = key->strategy,
		.partnatts = key->partnatts,
		.nparts = partitions->nparts,
		.boundinfo = partitions->boundinfo,
		.partcollation = key->partcollation,
		.partsupfunc = key->partsupfunc,
		.stepcmpfuncs = level->functions,
		.ppccontext = walk->context,
	};
	Bitmapset  *live;

	if (level->values == NIL)
		return level->always;

	foreach_node(Const, value, level->values)
	{
		ParamExternData *param = &walk->params->params[MARK(value->location) - 1];

		value->constvalue = param->value;
		value->constisnull = param->isnull;
	}
	live = get_matching_partitions(&context, level->steps);

	/* the values will not last (PLANCACHE-13) */
	foreach_node(Const, value, level->values)
		value->constisnull = true;
	return live;
}

/* Returns false if there is no room. */
static inline bool
AddSurvivor(Survivors *survivors, Oid table)
{
	if (survivors->count == MAX_SURVIVORS)
		return false;
	survivors->tables[survivors->count++] = table;
	return true;
}

static Reason PruneTable(Walk *walk, Relation table, Level **level);

/*
 * Prune a table that is not locked.  Its lock is given back, since a class
 * takes its own, and is invalid if anything has changed in between.
 */
static Reason
LockAndPrune(Walk *walk, Oid relid, Level **level)
{
	Reason		reason = REASON_CHANGED;

	check_stack_depth();

	/* a hit never waits (PLANCACHE-3) */
	if (!ConditionalLockRelationOid(relid, AccessShareLock))
		return REASON_LOCK;

	/* otherwise it may have been dropped */
	if (walk->changes == CatalogChanges)
	{
		Relation	table = table_open(relid, NoLock);

		reason = PruneTable(walk, table, level);
		table_close(table, NoLock);
	}
	UnlockRelationOid(relid, AccessShareLock);
	return reason;
}

/* Add the partitions of a table that survive, and theirs in turn. */
static Reason
PruneTable(Walk *walk, Relation table, Level **level)
{
	PartitionKey key = RelationGetPartitionKey(table);
	PartitionDesc partitions = RelationGetPartitionDesc(table, false);
	Bitmapset  *live;
	Reason		reason = REASON_NONE;

	if (walk->changes != CatalogChanges)
		return REASON_CHANGED;

	/* whether such a partition counts depends on the snapshot */
	if (partitions->detached_exist)
		return Because(REASON_PARTITIONS, "a partition is being detached");
	if (partitions->nparts == 0)
		return REASON_NONE;
	if (walk->top == NULL)
		walk->top = table;

	if (*level != NULL && (*level)->has_steps)
	{
		live = PruneBySteps(walk, *level, key, partitions);
		Assert((*level)->values == NIL ||
			   bms_equal(live, PruneByClauses(*level, key, partitions,
											  walk->params)));
	}
	else
	{
		Pruning		pruning = {walk, table, partitions, level};

		if (!RunGuarded(PruneAfresh, &pruning, false))
			return Because(REASON_FUNCTION, "a partition key's comparison");
		live = pruning.live;
	}

	for (int i = -1;
		 reason == REASON_NONE && (i = bms_next_member(live, i)) >= 0;)
	{
		if (!AddSurvivor(walk->survivors, partitions->oids[i]))
			reason = Because(REASON_PARTITIONS, "too many partitions");
		else if (!partitions->is_leaf[i])
			reason = LockAndPrune(walk, partitions->oids[i],
								  &(*level)->below[i]);
	}
	return reason;
}

/*
 * Add the survivors of a scan for these parameters, and then InvalidOid.  What
 * is worth keeping for next time is allocated in the context.  All that is
 * there must have been made since CatalogChanges came to be "changes".
 */
Reason
PruneScan(PrunedScan *scan, ParamListInfo params, MemoryContext context,
		  uint64 changes, Survivors *survivors)
{
	Walk		walk = {scan, NULL, params, context, changes, survivors};
	Reason		reason;

	if (scan->locked)
	{
		Relation	table = table_open(scan->table, NoLock);

		reason = PruneTable(&walk, table, &scan->top);
		table_close(table, NoLock);
	}
	else
		reason = LockAndPrune(&walk, scan->table, &scan->top);

	if (reason == REASON_NONE && !AddSurvivor(survivors, InvalidOid))
		return Because(REASON_PARTITIONS, "too many partitions");
	return reason;
}
