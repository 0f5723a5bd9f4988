/*-------------------------------------------------------------------------
 *
 * estimator.c
 *	  Has PostgreSQL's estimator work out, for each hit, what the planner
 *	  would.
 *
 * For that we keep the little of the planner's state that concerns one column:
 * its table, the parents whose privileges count, and its indexes.  Nothing
 * writes to what is kept.  The clauses are bare, so no selectivity is cached
 * in them (PLANCACHE-9).
 *
 * Calling the real estimator, and not a copy of its formulas, keeps us right
 * for every type and operator.  The risk is in the state that we leave out, so
 * MakeEstimate() compares the two answers before it trusts ours.  The
 * functions named Measure run for hits, long after the trial's memory has
 * gone.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/plancache/trial/estimator.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "optimizer/paths.h"
#include "optimizer/restrictinfo.h"
#include "parser/parsetree.h"
#include "private.h"
#include "utils/lsyscache.h"
#include "utils/selfuncs.h"

/*
 * Only the ratios of estimates are compared, so none may be zero.  This is
 * added to the cost of a GIN search.  It is that of one page, so differences
 * of much less than a page do not count.
 */
#define LEAST_SEARCH_COST	1

typedef struct Estimator
{
	Estimate	base;
	RelOptInfo *rel;
	int			varRelid;
	int			index_column;	/* for the keys of rel's only index */

	/* These are as in PlannerInfo, but have only the table and its parents. */
	int			array_size;
	RelOptInfo **rels;
	RangeTblEntry **rtes;
	AppendRelInfo **parents;
	Relids		outer_join_rels;
} Estimator;

/*
 * The rows that pass for each that does not.  An anti-join or a NOT goes by
 * those that do not, so a change of either must show.  Each count is clamped
 * as the planner would, so that all estimates of less than a row are one.
 */
double
SelectivityOdds(double selectivity, double tuples)
{
	return clamp_row_est(selectivity * tuples) /
		clamp_row_est((1 - selectivity) * tuples);
}

/*
 * Make a planner's state on the stack, since the estimator may write to that.
 */
static void
BeginPlanning(const Estimator *estimator, ParamListInfo params,
			  PlannerInfo *root, PlannerGlobal *glob)
{
	*glob = (PlannerGlobal)
	{
		.type = T_PlannerGlobal,.boundParams = params
	};
	*root = (PlannerInfo)
	{
		.type = T_PlannerInfo,.glob = glob,.planner_cxt = CurrentMemoryContext
	};
	root->simple_rel_array_size = estimator->array_size;
	root->simple_rel_array = estimator->rels;
	root->simple_rte_array = estimator->rtes;
	root->append_rel_array = estimator->parents;
	root->outer_join_rels = estimator->outer_join_rels;
}

static double
Odds(PlannerInfo *root, const Estimator *estimator)
{
	return SelectivityOdds(clauselist_selectivity(root,
												  estimator->base.clauses,
												  estimator->varRelid,
												  JOIN_INNER, NULL),
						   estimator->rel->tuples);
}

static double
MeasureSelectivity(const Estimate *estimate, ParamListInfo params)
{
	PlannerGlobal glob;
	PlannerInfo root;

	BeginPlanning((const Estimator *) estimate, params, &root, &glob);
	return Odds(&root, (const Estimator *) estimate);
}

/*
 * What a search of a GIN index costs if it finds nothing, which goes by its
 * keys alone.
 */
static double
MeasureKeys(const Estimate *estimate, ParamListInfo params)
{
	const Estimator *estimator = (const Estimator *) estimate;
	IndexPath	path = {
		.path.type = T_IndexPath,
		.indexinfo = linitial(estimator->rel->indexlist),
	};
	IndexClause clause = {
		.type = T_IndexClause,
		.indexcol = (AttrNumber) estimator->index_column,
	};
	PlannerGlobal glob;
	PlannerInfo root;
	Cost		startup;
	Cost		total;
	Selectivity selectivity;
	double		correlation;
	double		pages;

	BeginPlanning(estimator, params, &root, &glob);
	clause.rinfo = make_simple_restrictinfo(&root, linitial(estimate->clauses));

	/* a cached selectivity of zero leaves only the cost of the keys */
	clause.rinfo->norm_selec = 0;
	clause.indexquals = list_make1(clause.rinfo);
	path.indexclauses = list_make1(&clause);
	path.indexinfo->amcostestimate(&root, &path, 1, &startup, &total,
								   &selectivity, &correlation, &pages);
	return total + LEAST_SEARCH_COST;
}

static void *
CopyArray(const void *array, int count, Size size)
{
	return array != NULL ?
		memcpy(palloc(count * size), array, count * size) : NULL;
}

/*
 * Keep what examine_variable() and get_actual_variable_range() read of an
 * index, and gincostestimate().
 */
static IndexOptInfo *
KeepIndex(IndexOptInfo *index, RelOptInfo *rel)
{
	IndexOptInfo *kept = CopyArray(index, 1, sizeof(IndexOptInfo));

	kept->rel = rel;
	kept->indexkeys = CopyArray(index->indexkeys, index->ncolumns, sizeof(int));
	kept->canreturn = CopyArray(index->canreturn, index->ncolumns,
								sizeof(bool));
	kept->indexcollations = CopyArray(index->indexcollations,
									  index->nkeycolumns, sizeof(Oid));
	kept->opfamily = CopyArray(index->opfamily, index->nkeycolumns,
							   sizeof(Oid));
	kept->opcintype = CopyArray(index->opcintype, index->nkeycolumns,
								sizeof(Oid));
	kept->sortopfamily = CopyArray(index->sortopfamily, index->nkeycolumns,
								   sizeof(Oid));
	kept->reverse_sort = CopyArray(index->reverse_sort, index->nkeycolumns,
								   sizeof(bool));
	kept->nulls_first = CopyArray(index->nulls_first, index->nkeycolumns,
								  sizeof(bool));
	kept->opclassoptions = CopyArray(index->opclassoptions, index->nkeycolumns,
									 sizeof(bytea *));
	for (int i = 0; kept->opclassoptions != NULL && i < index->nkeycolumns; i++)
	{
		if (kept->opclassoptions[i] != NULL)
			kept->opclassoptions[i] = CopyArray(kept->opclassoptions[i], 1,
												VARSIZE(kept->opclassoptions[i]));
	}
	kept->indexprs = copyObject(index->indexprs);
	kept->indpred = copyObject(index->indpred);

	/* these point into the planner's memory, and are not read */
	kept->indextlist = kept->indrestrictinfo = NIL;
	return kept;
}

/*
 * Keep all that says whether the user may see a table's statistics: see
 * all_rows_selectable().
 */
static void
KeepTableAndParents(Estimator *estimator, PlannerInfo *root)
{
	for (Index relid = estimator->rel->relid; relid != 0;)
	{
		RangeTblEntry *rte = planner_rt_fetch(relid, root);
		RangeTblEntry *kept = estimator->rtes[relid] = makeNode(RangeTblEntry);
		AppendRelInfo *parent = root->append_rel_array ?
			root->append_rel_array[relid] : NULL;

		kept->rtekind = rte->rtekind;
		kept->relid = rte->relid;
		kept->relkind = rte->relkind;
		kept->inh = rte->inh;

		/* only whether there are any is asked */
		if (rte->securityQuals != NIL)
			kept->securityQuals = list_make1(makeBoolConst(false, false));

		if (parent != NULL)
		{
			parent = estimator->parents[relid] =
				CopyArray(parent, 1, sizeof(AppendRelInfo));
			parent->parent_colnos = CopyArray(parent->parent_colnos,
											  parent->num_child_cols,
											  sizeof(AttrNumber));
			parent->translated_vars = NIL;
		}
		relid = parent ? parent->parent_relid : 0;
	}
}

static bool
IndexHasColumn(IndexOptInfo *index, Node *column)
{
	for (int i = 0; i < index->nkeycolumns; i++)
	{
		if (match_index_to_operand(column, i, index))
			return true;
	}
	return false;
}

/* Make an estimator in the current context. */
static Estimator *
KeepEstimator(const Note *note)
{
	Estimator  *estimator = palloc0_object(Estimator);
	RelOptInfo *rel = estimator->rel = makeNode(RelOptInfo);

	estimator->base.measure = note->kind == NOTE_GIN_KEYS ?
		MeasureKeys : MeasureSelectivity;
	estimator->base.calls_planner = true;
	estimator->base.relation = note->index ? note->index->indexoid :
		planner_rt_fetch(note->rel->relid, note->root)->relid;
	estimator->base.clauses = copyObject(note->clauses);
	estimator->varRelid = note->varRelid;
	estimator->index_column = note->index_column;
	estimator->array_size = note->root->simple_rel_array_size;
	estimator->rels = palloc0_array(RelOptInfo *, estimator->array_size);
	estimator->rtes = palloc0_array(RangeTblEntry *, estimator->array_size);
	estimator->parents = palloc0_array(AppendRelInfo *, estimator->array_size);
	estimator->outer_join_rels = bms_copy(note->root->outer_join_rels);

	rel->reloptkind = note->rel->reloptkind;
	rel->relid = note->rel->relid;
	rel->rtekind = note->rel->rtekind;
	rel->userid = note->rel->userid;
	rel->pages = note->rel->pages;
	rel->tuples = note->rel->tuples;
	estimator->rels[rel->relid] = rel;
	KeepTableAndParents(estimator, note->root);

	if (note->index != NULL)
	{
		/*
		 * so it is not opened: its pending pages are among the class's sizes
		 */
		rel->indexlist = list_make1(KeepIndex(note->index, rel));
		linitial_node(IndexOptInfo, rel->indexlist)->hypothetical = true;
		linitial_node(IndexOptInfo, rel->indexlist)->indpred = NIL;
		return estimator;
	}
	foreach_node(IndexOptInfo, index, note->rel->indexlist)
	{
		if (IndexHasColumn(index, note->column))
			rel->indexlist = lappend(rel->indexlist, KeepIndex(index, rel));
	}
	return estimator;
}

/* Does an expression need more of the planner's state than we keep? */
static bool
NeedsMoreState(Node *node, RelOptInfo *rel)
{
	if (node == NULL)
		return false;
	if (IsA(node, Var))
		return ((Var *) node)->varno != rel->relid ||
			((Var *) node)->varlevelsup != 0;
	if (IsA(node, PlaceHolderVar) || IsA(node, SubPlan) ||
		IsA(node, AlternativeSubPlan) || IsA(node, Aggref) ||
		(IsA(node, Param) && ((Param *) node)->paramkind != PARAM_EXTERN))
		return true;

	/* an extension's estimator could read anything */
	if (ComparedArguments(node) != NIL &&
		get_oprrest(IsA(node, ScalarArrayOpExpr) ?
					((ScalarArrayOpExpr *) node)->opno :
					((OpExpr *) node)->opno) >= FirstUnpinnedObjectId)
		return true;
	return expression_tree_walker(node, NeedsMoreState, rel);
}

/*
 * We keep no subquery, and no extended statistics, which can describe an
 * expression.
 */
static bool
CanKeepEstimator(const Note *note)
{
	return IS_SIMPLE_REL(note->rel) && note->rel->rtekind == RTE_RELATION &&
		(note->kind == NOTE_GIN_KEYS || note->rel->statlist == NIL ||
		 IsA(note->column, Var)) &&
		!NeedsMoreState((Node *) note->clauses, note->rel);
}

/*
 * With no statistics, any bound has the same estimate, unless it is on a row's
 * place.
 */
static bool
IsGuessed(const Note *note)
{
	VariableStatData column;
	bool		guessed;

	examine_variable(note->root, note->column, note->varRelid, &column);
	guessed = !HeapTupleIsValid(column.statsTuple) &&
		column.vartype != TIDOID && IsBound(linitial(note->clauses));
	ReleaseVariableStats(column);
	return guessed;
}

/*
 * The indexes from which the estimator might read a column's true end.  It
 * takes no lock.
 */
static List *
ProbedIndexes(const Note *note)
{
	List	   *indexes = NIL;

	foreach_node(IndexOptInfo, index, note->rel->indexlist)
	{
		if (index->sortopfamily != NULL && index->indpred == NIL &&
			match_index_to_operand(note->column, 0, index) &&
			planner_rt_fetch(note->rel->relid, note->root)->relkind !=
			RELKIND_PARTITIONED_TABLE)
			indexes = lappend_oid(indexes, index->indexoid);
	}
	return indexes;
}

/*
 * Make, in a context, the estimate that a trial has noted, or set it to NULL
 * if it is always the same.  Add the locks that it needs.  Returns false if we
 * cannot follow the planner, so that the clauses' values must be pinned.
 */
bool
MakeEstimate(const Note *note, ParamListInfo params, MemoryContext context,
			 Estimate **estimate, List **locks)
{
	bool		varies = ContainsExternParam((Node *) note->clauses, NULL);
	MemoryContext oldcontext;

	Assert(AbreastPlanCacheTrial == NULL && note->followed);
	*estimate = NULL;

	if (note->rel == NULL)
	{
		*estimate = MakeCountEstimate(note, context);
		return true;
	}

	if (note->kind != NOTE_GIN_KEYS && IsGuessed(note))
		return true;
	if (!CanKeepEstimator(note))
		return !varies;

	if (note->kind != NOTE_GIN_KEYS)
	{
		List	   *probed = ProbedIndexes(note);
		int64		pages = PagesTouched();
		Estimator  *trying;
		double		odds;

		/*
		 * The estimate for a constant moves only with the column's true end.
		 */
		if (!varies && probed == NIL)
			return true;
		trying = KeepEstimator(note);
		odds = MeasureSelectivity(&trying->base, params);
		if (!varies && pages == PagesTouched())
			return true;

		/* What we have kept must be all that the planner's own state gives. */
		note->root->glob->boundParams = params;
		if (varies && odds != Odds(note->root, trying))
			return false;

		foreach_oid(index, probed)
		{
			RangeTblEntry *rte = planner_rt_fetch(note->rel->relid, note->root);

			*locks = AddLock(*locks, index, rte->rellockmode);
		}
	}

	oldcontext = MemoryContextSwitchTo(context);
	*estimate = &KeepEstimator(note)->base;
	MemoryContextSwitchTo(oldcontext);
	if (note->kind != NOTE_GIN_KEYS)
	{
		*estimate = KeepStatistics(note, *estimate, context);
		*estimate = ShortenContainment(note, *estimate, params, context);
	}
	return true;
}
