/*-------------------------------------------------------------------------
 *
 * trial_clauses.c
 *	  Notes how each clause of a trial depends on values.
 *
 * A comparison of a column with a value gives an estimate that a hit can make
 * too.  Anywhere else the planner might take a value apart, prove something
 * from it or fail on it, so the value has to be a constant (PLANCACHE-9).
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/plancache/trial/trial_clauses.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "access/table.h"
#include "catalog/pg_am.h"
#include "catalog/pg_statistic_ext.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "private.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/selfuncs.h"
#include "utils/syscache.h"

/* How a constraint's stored expression refers to its table. */
#define STORED_VARNO 1

/*
 * Make operands of the stable parts of an expression, which stock may
 * evaluate.
 */
bool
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

/*
 * The planner evaluates an expression for an estimate, if it can.  Return the
 * Const or the Param that has its value.  If there is none, return NULL, and
 * let no part of it vary.
 */
Node *
FollowValue(Trial *trial, Node *expr)
{
	int			stable = trial->stable_operands;

	if (expr == NULL)
		return NULL;
	AddStableOperands(expr, trial);
	if (HowFoldable(expr) != FOLDS_NEVER)
	{
		DoubtInputs(trial, expr);
		return AsParameter(trial, expr);
	}
	PinTrialInputs(trial, expr);
	if (stable != trial->stable_operands)
		trial->failure = Because(REASON_EXPRESSION, "stable call in an estimate");
	return NULL;
}

/* Does an expression use any of these columns of a table? */
static bool
Mentions(Node *expr, Index table, Bitmapset *columns)
{
	Bitmapset  *used = NULL;

	pull_varattnos(expr, table, &used);
	return bms_overlap(used, columns);
}

/*
 * With a constant, could the planner find that a child table has no matching
 * row?
 *
 * That takes two things that contradict: a constraint and a condition, or two
 * conditions.  A plan that keeps the child is still right, and pruning leaves
 * little for this to find among partitions.
 */
static bool
MayExclude(PlannerInfo *root, RelOptInfo *rel, Bitmapset *columns)
{
	int			mentions = 0;
	bool		checked = false;

	if (rel->reloptkind != RELOPT_OTHER_MEMBER_REL || IsPartitionRel(rel))
		return false;
	foreach_node(RestrictInfo, restriction, rel->baserestrictinfo)
		mentions += Mentions((Node *) restriction->clause, rel->relid, columns);

	if (rel->rtekind == RTE_RELATION)
	{
		Relation	table =
			table_open(planner_rt_fetch(rel->relid, root)->relid, NoLock);
		TupleConstr *constraints = RelationGetDescr(table)->constr;

		for (int i = 0; constraints != NULL && i < constraints->num_check; i++)
			checked |= Mentions(stringToNode(constraints->check[i].ccbin),
								STORED_VARNO, columns);
		table_close(table, NoLock);
	}
	return checked || mentions > 1;
}

/* Does an expression compare this column, or this expression, anywhere? */
static bool
Compares(Node *node, Node *column)
{
	if (node == NULL)
		return false;
	foreach_ptr(Node, arg, ComparedArguments(node))
	{
		while (IsA(arg, RelabelType))
			arg = (Node *) ((RelabelType *) arg)->arg;
		if (exprType(node) == BOOLOID && equal(arg, column))
			return true;
	}
	return expression_tree_walker(node, Compares, column);
}

/*
 * Could a constant that is compared with a column prove an index's predicate?
 * One condition must compare the very same column, and the query must say
 * something about each of them.
 */
static bool
MayProve(IndexOptInfo *index, Node *column)
{
	RelOptInfo *rel = index->rel;
	Bitmapset  *restricted = NULL;

	if (!Compares((Node *) index->indpred, column))
		return false;
	foreach_node(RestrictInfo, restriction,
				 list_concat_copy(rel->baserestrictinfo, rel->joininfo))
		pull_varattnos((Node *) restriction->clause, rel->relid, &restricted);
	foreach_ptr(Node, condition, index->indpred)
	{
		/* a join's equality, which is in neither list, proves NOT NULL */
		if (!IsA(condition, NullTest) &&
			!Mentions(condition, rel->relid, restricted))
			return false;
	}
	return true;
}

/*
 * With a constant, could it use a partial index or a list of common
 * combinations?
 */
static bool
MayPlanBetter(const Note *note, Bitmapset *columns)
{
	RelOptInfo *rel = note->rel;

	foreach_node(IndexOptInfo, index, rel->indexlist)
	{
		if (MayProve(index, note->column))
			return true;
	}
	foreach_node(StatisticExtInfo, statistics, rel->statlist)
	{
		int			column = -1;

		while (statistics->kind == STATS_EXT_MCV &&
			   (column = bms_next_member(statistics->keys, column)) >= 0)
		{
			if (bms_is_member(column - FirstLowInvalidHeapAttributeNumber,
							  columns))
				return true;
		}
		if (Mentions((Node *) statistics->exprs, rel->relid, columns))
			return true;
	}
	return false;
}

/*
 * Which argument of a clause is a value, while the other is not?  Returns -1
 * if none is.
 */
static int
ValueSide(Node *clause)
{
	List	   *args = ComparedArguments(clause);
	bool		left = args != NIL &&
		HowFoldable(linitial(args)) != FOLDS_NEVER;
	bool		right = args != NIL &&
		HowFoldable(lsecond(args)) != FOLDS_NEVER;

	return left == right ? -1 : right;
}

/* The side of a comparison that is not the value. */
static Node *
ColumnOf(Node *clause)
{
	Assert(ValueSide(clause) >= 0);

	return list_nth(ComparedArguments(clause), 1 - ValueSide(clause));
}

/*
 * Copy a comparison, with a parameter for its value unless that is a constant.
 * May return NULL.
 */
static Node *
KeepComparison(Trial *trial, Node *clause)
{
	ListCell   *value;

	clause = copyObject(clause);
	value = list_nth_cell(ComparedArguments(clause), ValueSide(clause));
	lfirst(value) = AsParameter(trial, lfirst(value));
	return lfirst(value) != NULL ? clause : NULL;
}

/*
 * The planner estimates many copies of a clause.  "within" is satisfied by a
 * note that has others too.
 */
static bool
IsNoted(Trial *trial, const Note *note, bool within)
{
	foreach_ptr(Note, known, trial->notes)
	{
		if (known->root == note->root && known->index == note->index &&
			(note->root != NULL || known->kind == note->kind) &&
			(within ? list_member(known->clauses, linitial(note->clauses)) :
			 equal(known->clauses, note->clauses)))
			return true;
	}
	return false;
}

static void
AddNote(Trial *trial, const Note *note)
{
	Assert(CurrentMemoryContext == trial->scratch);
	trial->notes = lappend(trial->notes,
						   memcpy(palloc_object(Note), note, sizeof(Note)));
}

/* Note a count that these expressions give, unless it cannot change. */
void
NoteTrialCount(Trial *trial, NoteKind kind, List *clauses)
{
	Note		note = {kind, clauses,.followed = true};

	if (!ContainsExternParam((Node *) clauses, NULL))
		return;
	note.clauses = copyObject(clauses);
	if (!IsNoted(trial, &note, false))
		AddNote(trial, &note);
}

/* The planner has taken the length of a list. */
void
NoteTrialLength(Trial *trial, Node *list)
{
	if (BareParam(list) != NULL && !HasFixedLength(trial, list))
		NoteTrialCount(trial, NOTE_LENGTH, list_make1(BareParam(list)));
}

/* Is this what equalities.c can estimate: "=", "<>", "= ANY" or "<> ALL"? */
static bool
IsEquality(Node *clause)
{
	Oid			estimator = get_oprrest(OperatorOf(clause));

	if (IsA(clause, DistinctExpr) ||
		(estimator != F_EQSEL && estimator != F_NEQSEL))
		return false;
	return IsA(clause, OpExpr) ||
		(ValueSide(clause) == 1 &&
		 ((ScalarArrayOpExpr *) clause)->useOr == (estimator == F_EQSEL));
}

/* Note the estimate of one comparison, or of several bounds on one column. */
static void
NoteComparisons(Trial *trial, PlannerInfo *root, List *clauses, int varRelid,
				bool within)
{
	Note		note = {
		.kind = NOTE_SELECTIVITY,
		.root = root,
		.varRelid = varRelid,
		.followed = true,
	};
	Node	   *first = linitial(clauses);
	VariableStatData column;
	Bitmapset  *columns = NULL;

	foreach_ptr(Node, clause, clauses)
	{
		Node	   *kept = KeepComparison(trial, clause);

		if (kept == NULL)
			return;
		note.clauses = lappend(note.clauses, kept);
	}
	if (IsNoted(trial, &note, within))
		return;

	/* an expression index may match the column for some constants */
	PinTrialInputs(trial, ColumnOf(first));
	if (IsA(first, ScalarArrayOpExpr) && ValueSide(first) == 1)
		NoteTrialLength(trial,
						lsecond(ComparedArguments(linitial(note.clauses))));

	/*
	 * only a table's own rows have statistics, and only its RelOptInfo
	 * outlasts a tour of GEQO
	 */
	examine_variable(root, ColumnOf(first), varRelid, &column);
	ReleaseVariableStats(column);
	if (column.rel == NULL || !IS_SIMPLE_REL(column.rel))
		return;
	note.rel = column.rel;
	note.column = copyObject(column.var);
	if (IsEquality(first) && ContainsExternParam((Node *) note.clauses, NULL))
		note.kind = NOTE_EQUALITY;

	/* a stable expression is no constant to the planner either */
	pull_varattnos(note.column, note.rel->relid, &columns);
	foreach_ptr(Node, clause, clauses)
	{
		Node	   *value = list_nth(ComparedArguments(clause),
									 ValueSide(clause));

		if (!ContainsExternParam(value, NULL) ||
			HowFoldable(value) != FOLDS_ALWAYS)
			continue;

		/*
		 * Exclusion changes which tables the plan has, so the value is pinned
		 * at once.  A better plan matters only if ours turns out not to be
		 * bounded.
		 */
		if (MayExclude(root, note.rel, columns))
			PinTrialInputs(trial, value);
		note.followed &= !MayPlanBetter(&note, columns);
	}

	/* one key stands for the data of all extended statistics */
	if (note.rel->statlist != NIL)
		trial->keys = DependOnRow(trial->keys, STATEXTDATASTXOID, 0);
	AddNote(trial, &note);
}

/*
 * The planner estimates a comparison of rows by their first fields.  Returns
 * that, or else the clause.
 */
static Node *
FirstFields(Trial *trial, RowCompareExpr *rows)
{
	Node	   *first =
		(Node *) make_opclause(linitial_oid(rows->opnos), BOOLOID, false,
							   linitial(rows->largs), linitial(rows->rargs),
							   InvalidOid, linitial_oid(rows->inputcollids));

	if (ValueSide(first) < 0)
		return (Node *) rows;
	foreach_ptr(Node, field, list_concat_copy(rows->largs, rows->rargs))
	{
		if (HowFoldable(field) == FOLDS_NEVER)
			PinTrialInputs(trial, field);
	}
	return first;
}

/* The planner is about to estimate a clause, for one table or for a join. */
void
NoteTrialClause(Trial *trial, PlannerInfo *root, Node *clause, int varRelid)
{
	int			stable = trial->stable_operands;

	/* now, while the caller can tell that it is negated */
	if (is_notclause(clause))
		clause = (Node *) get_notclausearg(clause);

	/* it goes on to the arms of these */
	if (IsA(clause, BoolExpr))
		return;

	AddStableOperands(clause, trial);

	/*
	 * either its estimate never changes, or it has no column and is an
	 * operand
	 */
	if ((stable == trial->stable_operands &&
		 !ContainsExternParam(clause, NULL)) ||
		HowFoldable(clause) != FOLDS_NEVER)
		return;
	if (IsA(clause, RowCompareExpr))
		clause = FirstFields(trial, (RowCompareExpr *) clause);

	/*
	 * a support function makes other conditions of a constant, and we follow
	 * only those from the prefix of a pattern
	 */
	if (IsPatternMatch(clause) && ValueSide(clause) == 1)
		DoubtInputs(trial, lsecond(ComparedArguments(clause)));
	else if (ValueSide(clause) < 0 ||
			 OidIsValid(get_func_support(get_opcode(OperatorOf(clause)))))
	{
		PinTrialInputs(trial, clause);
		if (stable != trial->stable_operands)
			trial->failure = Because(REASON_EXPRESSION, "stable call in an estimate");
		return;
	}

	/*
	 * Estimating calls the operator on the column's statistics.  A B-tree's
	 * comparison is taken not to fail, but another can, as on a bad pattern.
	 */
	trial->needs_estimates |=
		get_op_index_interpretation(OperatorOf(clause)) == NIL;
	NoteComparisons(trial, root, list_make1(clause), varRelid, true);
}

/*
 * Is this a comparison that the planner pairs with another, to make a range?
 */
bool
IsBound(Node *clause)
{
	Oid			estimator = IsA(clause, OpExpr) ?
		get_oprrest(((OpExpr *) clause)->opno) : InvalidOid;

	return estimator == F_SCALARLTSEL || estimator == F_SCALARLESEL ||
		estimator == F_SCALARGTSEL || estimator == F_SCALARGESEL;
}

/*
 * The planner is about to estimate these together, and so pairs the bounds on
 * each column.
 *
 * A narrow range is a small difference of two large selectivities, so
 * estimating each bound alone would not show it.
 */
void
NoteTrialRanges(Trial *trial, PlannerInfo *root, List *clauses, int varRelid)
{
	List	   *bounds = NIL;

	foreach_ptr(Node, clause, clauses)
	{
		Node	   *bare = IsA(clause, RestrictInfo) ?
			(Node *) ((RestrictInfo *) clause)->clause : clause;

		if (IsBound(bare) && ValueSide(bare) >= 0)
			bounds = lappend(bounds, bare);
	}
	while (bounds != NIL)
	{
		Node	   *column = ColumnOf(linitial(bounds));
		List	   *range = NIL;

		foreach_ptr(Node, bound, bounds)
		{
			if (!equal(ColumnOf(bound), column))
				continue;
			range = lappend(range, bound);
			bounds = foreach_delete_current(bounds, bound);
		}
		NoteComparisons(trial, root, range, varRelid, false);
	}
}

/*
 * It is about to cost a scan by the index's size, and for GIN by the keys that
 * the values have.
 */
void
NoteTrialIndex(Trial *trial, PlannerInfo *root, IndexPath *path)
{
	IndexOptInfo *index = path->indexinfo;

	/*
	 * even one that loses, since it might win at another size (PLANCACHE-10)
	 */
	trial->indexes = AddLock(trial->indexes, index->indexoid,
							 planner_rt_fetch(index->rel->relid,
											  root)->rellockmode);

	foreach_node(IndexClause, clause,
				 index->relam == GIN_AM_OID ? path->indexclauses : NIL)
	{
		foreach_node(RestrictInfo, condition, clause->indexquals)
		{
			Note		note = {
				.kind = NOTE_GIN_KEYS,
				.root = root,
				.rel = index->rel,
				.followed = true,
				.index = index,
			};
			Node	   *kept = ValueSide((Node *) condition->clause) == 1 ?
				KeepComparison(trial, (Node *) condition->clause) : NULL;

			note.clauses = list_make1(kept);
			note.index_column = clause->indexcol;
			if (ContainsExternParam(kept, NULL) &&
				!IsNoted(trial, &note, false))
				AddNote(trial, &note);
		}
	}
}
