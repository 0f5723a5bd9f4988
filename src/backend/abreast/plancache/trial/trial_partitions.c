/*-------------------------------------------------------------------------
 *
 * trial_partitions.c
 *	  Takes the planner's calls about partitions and other child tables.
 *
 * The planner prunes only by constants, and would leave every partition in a
 * trial's plan.  So we tell it which survive for the trial's values, and the
 * class serves only values that have the same survivors (PLANCACHE-19).
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/plancache/trial/trial_partitions.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/table.h"
#include "optimizer/plancat.h"
#include "parser/parsetree.h"
#include "partitioning/partdesc.h"
#include "partitioning/partprune.h"
#include "port/pg_lfind.h"
#include "private.h"
#include "utils/rel.h"

/* What a trial has told the planner. */
typedef struct TrialPartitions
{
	Survivors	current;		/* of the table that is being expanded */
	Survivors	all;			/* of the scans below, one after another */
	List	   *scans;			/* those that go by values, each once */
	List	   *operands;		/* the expressions that those use */
	Oid			room[2][MAX_SURVIVORS];
} TrialPartitions;

static bool
IsPartitionedScan(const RangeTblEntry *rte)
{
	return rte->rtekind == RTE_RELATION && rte->inh &&
		rte->relkind == RELKIND_PARTITIONED_TABLE;
}

/*
 * Why can a plan's partitions have no class?  Its tables are locked.
 *
 * A table whose only partition is being detached is never pruned, so no hook
 * would see that.
 */
Reason
JudgePartitions(PlannedStmt *stock)
{
	foreach_node(RangeTblEntry, rte, stock->rtable)
	{
		Relation	table;
		bool		detaching;

		if (!IsPartitionedScan(rte))
			continue;
		if (list_length(stock->rtable) > MAX_SURVIVORS)
			return Because(REASON_PARTITIONS, "too many partitions");
		table = table_open(rte->relid, NoLock);
		detaching = RelationGetPartitionDesc(table, false)->detached_exist;
		table_close(table, NoLock);
		if (detaching)
			return Because(REASON_PARTITIONS, "a partition is being detached");
	}
	return REASON_NONE;
}

/* A pruner numbers its operands by itself, since it serves many classes. */
static Node *
PrunerParam(Param *param, void *arg)
{
	Trial	   *trial = arg;
	TrialPartitions *partitions = trial->partitions;
	int			nvalues = trial->shape->nvalues;
	Operand    *operand;

	param = copyObject(param);
	if (param->paramid <= nvalues)
		return (Node *) param;
	operand = list_nth(trial->operands, param->paramid - nvalues - 1);

	/* a pattern's bounds are made later, and only for an index */
	Assert(operand->prefix == NULL);
	partitions->operands = list_append_unique(partitions->operands,
											  operand->expr);
	foreach_ptr(Expr, known, partitions->operands)
	{
		if (equal(known, operand->expr))
			param->paramid = nvalues + foreach_current_index(known) + 1;
	}
	return (Node *) param;
}

/* Each hit must find that this scan has the current survivors. */
static void
RequireSurvivors(Trial *trial, PrunedScan *scan)
{
	TrialPartitions *partitions = trial->partitions;
	Survivors  *all = &partitions->all;

	scan->clauses = (List *) ReplaceParams((Node *) scan->clauses, PrunerParam,
										   trial);
	foreach_ptr(PrunedScan, known, partitions->scans)
	{
		if (ScansAreEqual(known, scan))
			return;
	}
	if (all->count + partitions->current.count > MAX_SURVIVORS)
		AbandonTrial(Because(REASON_PARTITIONS, "too many partitions"));
	memcpy(&all->tables[all->count], partitions->current.tables,
		   partitions->current.count * sizeof(Oid));
	all->count += partitions->current.count;
	partitions->scans = lappend(partitions->scans, scan);
}

/*
 * The planner has come to the top of a tree, with all the clauses that it has
 * derived for that.  Find the survivors at every level.
 */
static void
PruneTree(Trial *trial, RelOptInfo *rel, Oid table)
{
	List	   *clauses = NIL;
	PrunedScan *scan;
	Survivors  *survivors;
	Reason		reason;

	if (trial->partitions == NULL)
	{
		trial->partitions = palloc0_object(TrialPartitions);
		trial->partitions->current.tables = trial->partitions->room[0];
		trial->partitions->all.tables = trial->partitions->room[1];
	}
	survivors = &trial->partitions->current;
	survivors->count = 0;

	foreach_node(RestrictInfo, restriction, rel->baserestrictinfo)
		clauses = lappend(clauses, restriction->clause);
	scan = MakePrunedScan(table, rel->relid, clauses);

	/* a table in the body of a function is not among these */
	foreach_ptr(RelationLock, lock, AddQueryLocks(NIL, trial->shape->query))
		scan->locked |= lock->relation == table;

	reason = PruneScan(scan, trial->hints, trial->scratch, CatalogChanges,
					   survivors);
	if (reason != REASON_NONE)
		AbandonTrial(reason);

	/* the last is no table; the planner may open none that stock did not */
	for (int i = 0; i < survivors->count - 1; i++)
	{
		if (!list_member_oid(trial->stock->relationOids, survivors->tables[i]))
			AbandonTrial(Because(REASON_PLAN, "stock prunes more partitions"));
	}

	/* otherwise only a change to the catalogs can give it other survivors */
	if (ContainsExternParam((Node *) scan->clauses, NULL))
		RequireSurvivors(trial, scan);
}

/*
 * Stands in for prune_append_rel_partitions().  The planner expands all the
 * levels of one tree before it goes on to another.
 */
Bitmapset *
AbreastPlanCachePartitions(PlannerInfo *root, RelOptInfo *rel,
						   PartitionDesc partitions)
{
	Trial	   *trial = AbreastPlanCacheTrial;
	Bitmapset  *live = NULL;
	Survivors  *survivors;

	if (!InTrial(root))
		return prune_append_rel_partitions(rel);

	if (!IsPartitionRel(rel))
	{
		MemoryContext oldcontext = EnterHook();

		PruneTree(trial, rel, planner_rt_fetch(rel->relid, root)->relid);
		MemoryContextSwitchTo(oldcontext);
	}

	survivors = &trial->partitions->current;
	for (int i = 0; i < partitions->nparts; i++)
	{
		if (pg_lfind32(partitions->oids[i], survivors->tables,
					   survivors->count))
			live = bms_add_member(live, i);
	}
	return live;
}

/* Give a class, in the current context, the survivors that it is right for. */
void
KeepTrialPartitions(Trial *trial, PlanClass *class)
{
	TrialPartitions *partitions = trial->partitions;

	class->has_partitions = partitions != NULL;
	if (partitions == NULL || partitions->scans == NIL)
		return;
	class->survivors = KeepSurvivors(&partitions->all, partitions->scans);
	foreach_ptr(Expr, operand, partitions->operands)
		AddPrunerOperand(class->survivors->pruner, operand,
						 IsSelfContained((Node *) operand));
}

/* Would the constraints exclude a child, with constants for the values? */
static bool
ValuesExclude(Trial *trial, PlannerInfo *root, RelOptInfo *rel,
			  RangeTblEntry *rte)
{
	RelOptInfo	stock = *rel;

	stock.baserestrictinfo = NIL;
	foreach_node(RestrictInfo, restriction, rel->baserestrictinfo)
	{
		RestrictInfo *copy = palloc_object(RestrictInfo);

		*copy = *restriction;
		copy->clause = (Expr *) ReplaceParams((Node *) copy->clause, ParamValue,
											  trial->hints);
		stock.baserestrictinfo = lappend(stock.baserestrictinfo, copy);
	}
	return relation_excluded_by_constraints(root, &stock, rte);
}

/*
 * Stands in for relation_excluded_by_constraints(), for a child.  A trial
 * plans none that stock excluded.
 */
bool
AbreastPlanCacheExcludes(PlannerInfo *root, RelOptInfo *rel, RangeTblEntry *rte)
{
	Trial	   *trial = AbreastPlanCacheTrial;
	bool		excluded = relation_excluded_by_constraints(root, rel, rte);
	MemoryContext oldcontext;

	if (excluded || !InOwnRun(root) || rte->rtekind != RTE_RELATION)
		return excluded;

	/*
	 * planning it would ask its wrapper, and perhaps another server
	 * (PLANCACHE-4)
	 */
	if (rte->relkind == RELKIND_FOREIGN_TABLE)
		AbandonTrial(Because(REASON_UNSUPPORTED, "foreign table"));
	if (!InTrial(root) || rte->inh || PlanScans(trial->stock, rte->relid))
		return false;

	oldcontext = EnterHook();
	if (IsPartitionRel(rel))
	{
		/*
		 * Pruning does the work for partitions, so this is the exception, as
		 * for a range that is empty.  A pin would spoil the other values.
		 */
		if (ValuesExclude(trial, root, rel, rte))
			AbandonTrial(Because(REASON_PLAN, "a value excludes a partition"));
	}
	else
	{
		/*
		 * if a value was the reason, this trial fails, and the next has that
		 * constant
		 */
		foreach_node(RestrictInfo, restriction, rel->baserestrictinfo)
		{
			excluded |= ContainsExternParam((Node *) restriction->clause, NULL);
			PinTrialInputs(trial, (Node *) restriction->clause);
		}
	}
	MemoryContextSwitchTo(oldcontext);
	return excluded;
}

/* The tables that the last pruning of a query's level has steps for. */
static List *
LastPrunedTables(PlannerInfo *root)
{
	List	   *tables = NIL;

	foreach_ptr(List, tree,
				llast_node(PartitionPruneInfo, root->partPruneInfos)->prune_infos)
		tables = list_concat(tables, tree);
	return tables;
}

/*
 * Stands in for make_partition_pruneinfo().  The executor is to prune only
 * where it would for stock's plan, as by now() or by a row of a join.  Our
 * parameters alone can remove none of the survivors.
 */
int
AbreastPlanCachePruneInfo(PlannerInfo *root, RelOptInfo *rel, List *subpaths,
						  List *clauses)
{
	Bitmapset  *at_start = NULL;
	List	   *constant;
	int			index;

	if (!InTrial(root) || !ContainsExternParam((Node *) clauses, NULL))
		return make_partition_pruneinfo(root, rel, subpaths, clauses);

	constant = (List *) ReplaceParams((Node *) clauses, ParamValue,
									  AbreastPlanCacheTrial->hints);
	if (make_partition_pruneinfo(root, rel, subpaths, constant) < 0)
		return -1;
	foreach_node(PartitionedRelPruneInfo, table, LastPrunedTables(root))
	{
		if (table->initial_pruning_steps != NIL)
			at_start = bms_add_member(at_start, table->rtindex);
	}
	root->partPruneInfos = list_delete_last(root->partPruneInfos);

	/* the steps that stay must be right for any values */
	if ((index = make_partition_pruneinfo(root, rel, subpaths, clauses)) < 0)
		return -1;
	foreach_node(PartitionedRelPruneInfo, table, LastPrunedTables(root))
	{
		if (!bms_is_member(table->rtindex, at_start))
			table->initial_pruning_steps = NIL;
	}
	return index;
}

/* The table that a partition was expanded from, or else the relation itself. */
static RelOptInfo *
TopOfTree(RelOptInfo *rel)
{
	while (rel != NULL && IsPartitionRel(rel))
		rel = rel->parent;
	return rel;
}

/*
 * Put together the estimates of each partition, and the partitions of each
 * table, and mark where those end.  "rels" has each estimate's, or NULL.
 */
List *
GroupEstimates(List *estimates, List *rels)
{
	List	   *grouped = NIL;
	List	   *tops = NIL;

	foreach_ptr(RelOptInfo, rel, rels)
	{
		if (TopOfTree(rel) != rel)
			tops = list_append_unique_ptr(tops, TopOfTree(rel));
		else
			grouped = lappend(grouped,
							  list_nth(estimates, foreach_current_index(rel)));
	}
	foreach_ptr(RelOptInfo, top, tops)
	{
		List	   *leaves = NIL;

		foreach_ptr(RelOptInfo, rel, rels)
		{
			if (rel != top && TopOfTree(rel) == top)
				leaves = list_append_unique_ptr(leaves, rel);
		}
		foreach_ptr(RelOptInfo, leaf, leaves)
		{
			foreach_ptr(Estimate, estimate, estimates)
			{
				if (list_nth(rels, foreach_current_index(estimate)) != leaf)
					continue;
				estimate->next = NEXT_SAME_PARTITION;
				grouped = lappend(grouped, estimate);
			}
			((Estimate *) llast(grouped))->next = NEXT_SAME_TABLE;
		}
		((Estimate *) llast(grouped))->next = NEXT_UNRELATED;
	}
	return grouped;
}
