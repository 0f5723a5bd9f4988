/*-------------------------------------------------------------------------
 *
 * trial_clauses.c
 *	  Notes how each clause of a trial depends on values.
 *
 * A comparison of a column with a value gives an estimate that a hit can test.
 * Anywhere else the planner might take a value apart, prove something from it or
 * fail on it, so the value has to be a constant (PLANCACHE-9).
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/plancache/trial_clauses.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/pg_statistic_ext.h"
#include "internal.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "optimizer/plancat.h"
#include "parser/parsetree.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/selfuncs.h"
#include "utils/syscache.h"

/* What has been noted already, since the planner estimates many copies of a clause. */
typedef struct NotedComparison
{
	RelOptInfo *rel;
	Node	   *column;
	Oid			operator;
	Node	   *value;
} NotedComparison;

/* Make operands of the stable expressions in a clause, which stock may evaluate. */
static bool
AddStableOperands(Node *node, Trial *trial)
{
	Foldability folds;

	if (node == NULL || IsA(node, Var))
		return false;
	if ((folds = HowFoldable(node)) == FOLDS_NEVER)
		return expression_tree_walker(node, AddStableOperands, trial);
	if (folds == FOLDS_FOR_ESTIMATES)
	{
		int			number = AddOperand(trial, (Expr *) node);

		if (number >= 0)
			((Operand *) list_nth(trial->operands, number))->uses++;
		trial->stable_operands++;
	}
	return false;
}

static bool
Mentions(Node *expr, Index table, Bitmapset *columns)
{
	Bitmapset  *used = NULL;

	pull_varattnos(expr, table, &used);
	return bms_overlap(used, columns);
}

/* With a constant, could the planner find that a child table has no matching row? */
static bool
MayExclude(PlannerInfo *root, RelOptInfo *rel, Bitmapset *columns)
{
	int			mentions = 0;

	if (rel->reloptkind != RELOPT_OTHER_MEMBER_REL)
		return false;
	foreach_node(RestrictInfo, restriction, rel->baserestrictinfo)
		mentions += Mentions((Node *) restriction->clause, rel->relid, columns);

	if (rel->rtekind == RTE_RELATION)
	{
		Relation	table = table_open(planner_rt_fetch(rel->relid, root)->relid, NoLock);
		TupleConstr *constraints = RelationGetDescr(table)->constr;

		for (int i = 0; constraints != NULL && i < constraints->num_check; i++)
			mentions += 2 * Mentions(stringToNode(constraints->check[i].ccbin), 1, columns);
		table_close(table, NoLock);
	}
	return mentions > 1;
}

/* With a constant, could it use a partial index or a list of common combinations? */
static bool
MayPlanBetter(RelOptInfo *rel, Bitmapset *columns)
{
	foreach_node(IndexOptInfo, index, rel->indexlist)
	{
		foreach_ptr(Node, condition, index->indpred)
		{
			if (!IsA(condition, NullTest) && Mentions(condition, rel->relid, columns))
				return true;
		}
	}
	foreach_node(StatisticExtInfo, statistics, rel->statlist)
	{
		int			column = -1;

		while (statistics->kind == STATS_EXT_MCV && (column = bms_next_member(statistics->keys, column)) >= 0)
		{
			if (bms_is_member(column - FirstLowInvalidHeapAttributeNumber, columns))
				return true;
		}
		if (Mentions((Node *) statistics->exprs, rel->relid, columns))
			return true;
	}
	return false;
}

static bool
IsNew(Trial *trial, const Comparison *comparison, Node *value)
{
	NotedComparison *note;

	foreach_ptr(NotedComparison, known, trial->comparisons)
	{
		if (known->rel == comparison->column->rel && known->operator == comparison->operator &&
			equal(known->column, comparison->column->var) && equal(known->value, value))
			return false;
	}
	note = palloc_object(NotedComparison);
	note->rel = comparison->column->rel;
	note->column = comparison->column->var;
	note->operator = comparison->operator;
	note->value = value;
	trial->comparisons = lappend(trial->comparisons, note);
	return true;
}

static bool
IsRangeEstimator(Oid estimator)
{
	return estimator == F_SCALARLTSEL || estimator == F_SCALARLESEL ||
		estimator == F_SCALARGTSEL || estimator == F_SCALARGESEL;
}

/* Returns false if we cannot tell how the planner's estimate goes with the value. */
static bool
FollowEstimate(Trial *trial, Comparison *comparison, Node *clause, int varRelid)
{
	Oid			estimator = OidIsValid(comparison->operator) ? get_oprrest(comparison->operator) : InvalidOid;
	Estimate   *estimate;

	if (IsRangeEstimator(estimator) && !comparison->is_array)
	{
		OpExpr	   *op = (OpExpr *) clause;

		if (!HeapTupleIsValid(comparison->column->statsTuple))
			return comparison->value->consttype != TIDOID;
		trial->bounds = AddBound(trial->bounds, comparison, clause,
								 restriction_selectivity(comparison->root, op->opno, op->args,
														 op->inputcollid, varRelid));
		return true;
	}

	if (comparison->operand < 0)
		return true;
	if ((estimator != F_EQSEL && estimator != F_NEQSEL) ||
		(comparison->is_array && ((ScalarArrayOpExpr *) clause)->useOr != (estimator == F_EQSEL)) ||
		!MakeEqualityEstimate(comparison, estimator == F_NEQSEL, trial->context, &estimate))
		return false;
	if (estimate != NULL)
		trial->estimates = lappend(trial->estimates, estimate);
	return true;
}

static void
NoteComparison(Trial *trial, Comparison *comparison, Node *clause, Node *value, int varRelid)
{
	RelOptInfo *rel = comparison->column->rel;
	bool		followed = true;

	if (IsA(value, Const))
		comparison->value = (Const *) value;
	else if ((comparison->operand = AddOperand(trial, (Expr *) value)) >= 0)
		comparison->value = TrialValue(trial, comparison->operand);
	if (comparison->value == NULL || comparison->value->constisnull)
		return;

	/* a stable expression is no constant to the planner either */
	if (comparison->operand >= 0 && IS_SIMPLE_REL(rel) && HowFoldable(value) == FOLDS_ALWAYS)
	{
		Bitmapset  *columns = NULL;

		pull_varattnos(comparison->column->var, rel->relid, &columns);
		if (MayExclude(comparison->root, rel, columns))
			PinTrialInputs(trial, value);
		followed = !MayPlanBetter(rel, columns);
	}
	if (rel->statlist != NIL)
		trial->keys = DependOnRow(trial->keys, STATEXTDATASTXOID, 0);

	if (!(FollowEstimate(trial, comparison, clause, varRelid) && followed) && comparison->operand >= 0)
		trial->unclassed = lappend_int(trial->unclassed, comparison->operand);
}

/* The planner is about to estimate a clause, for one table or for a join. */
void
NoteTrialClause(Trial *trial, PlannerInfo *root, Node *clause, int varRelid)
{
	int			stable = trial->stable_operands;
	Comparison	comparison = {root,.operand = -1,.is_array = IsA(clause, ScalarArrayOpExpr)};
	List	   *args = NIL;
	VariableStatData column;
	int			side;

	/* it goes on to the arms of these */
	if (IsA(clause, BoolExpr))
		return;

	if (comparison.is_array)
	{
		args = ((ScalarArrayOpExpr *) clause)->args;
		comparison.operator = ((ScalarArrayOpExpr *) clause)->opno;
		comparison.collation = ((ScalarArrayOpExpr *) clause)->inputcollid;
	}
	else if (IsA(clause, OpExpr) || IsA(clause, DistinctExpr))
	{
		args = ((OpExpr *) clause)->args;
		comparison.operator = ((OpExpr *) clause)->opno;
		comparison.collation = ((OpExpr *) clause)->inputcollid;
	}

	AddStableOperands(clause, trial);
	if (stable == trial->stable_operands && !ContainsExternParam(clause, NULL) &&
		!(IsA(clause, OpExpr) && IsRangeEstimator(get_oprrest(comparison.operator))))
		return;
	if (HowFoldable(clause) != FOLDS_NEVER)
		return;

	side = list_length(args) == 2 && HowFoldable(lsecond(args)) != FOLDS_NEVER ? 1 : 0;
	if (list_length(args) != 2 || HowFoldable(list_nth(args, side)) == FOLDS_NEVER ||
		IsA(clause, DistinctExpr) || get_op_index_interpretation(comparison.operator) == NIL)
	{
		PinTrialInputs(trial, clause);
		if (stable != trial->stable_operands)
			trial->failure = REASON_EXPRESSION;
		return;
	}

	/* an expression index may match the other side for some constants */
	PinTrialInputs(trial, list_nth(args, 1 - side));
	if (side == 0)
		comparison.operator = comparison.is_array ? InvalidOid : get_commutator(comparison.operator);

	examine_variable(root, list_nth(args, 1 - side), varRelid, &column);
	comparison.column = &column;
	if (column.rel != NULL && IsNew(trial, &comparison, list_nth(args, side)))
		NoteComparison(trial, &comparison, clause, list_nth(args, side), varRelid);
	ReleaseVariableStats(column);
}
