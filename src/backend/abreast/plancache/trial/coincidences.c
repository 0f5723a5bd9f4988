/*-------------------------------------------------------------------------
 *
 * coincidences.c
 *	  Keeps a class from values that would make two expressions equal.
 *
 * The planner takes a condition out of an OR if every arm has it, and evaluates
 * an expression once if a sort key or a window function repeats it.  That
 * changes what fails, how often a volatile function runs, and how many rows a
 * set gives.  So where it could, a class holds only for values that keep the
 * two apart (PLANCACHE-7).
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/plancache/trial/coincidences.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "catalog/pg_collation.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "private.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

/* An expression, taken apart. */
typedef struct Form
{
	Node	   *outline;		/* with a null for each value */
	List	   *values;			/* its constants and parameters, in order */
} Form;

/* For which values are two expressions equal?  The order matters. */
typedef enum Likeness
{
	EQUAL_NEVER,
	EQUAL_FOR_OTHERS,			/* perhaps, but not for the trial's */
	EQUAL_FOR_THESE,
	EQUAL_ALWAYS,
} Likeness;

/* The parts of a query for which one evaluation is not as good as two. */
typedef struct Parts
{
	List	   *all;			/* their forms */
	List	   *reusable;		/* those that a node may compute for another */
} Parts;

static Node *
Outline(Node *node, List **values)
{
	if (node == NULL)
		return NULL;
	if (IsA(node, Query))
		return (Node *) query_tree_mutator((Query *) node, Outline, values, 0);
	if (!IsA(node, Const) && BareParam(node) == NULL)
		return expression_tree_mutator(node, Outline, values);
	*values = lappend(*values, node);
	return (Node *) makeNullConst(exprType(node), -1, InvalidOid);
}

static Form *
FormOf(Node *expr)
{
	Form	   *form = palloc0_object(Form);

	form->outline = Outline(expr, &form->values);
	return form;
}

/* For EQUAL_FOR_OTHERS, *differing gets two values that tell them apart now. */
static Likeness
Compare(Trial *trial, Form *a, Form *b, List **differing)
{
	Likeness	likeness = EQUAL_ALWAYS;

	/* equal() does not look into a PlaceHolderVar, and Outline() does */
	if (list_length(a->values) != list_length(b->values) ||
		!equal(a->outline, b->outline))
		return EQUAL_NEVER;
	foreach_ptr(Node, value, a->values)
	{
		Node	   *other = list_nth(b->values, foreach_current_index(value));

		if (equal(value, other))
			continue;
		if (IsA(value, Const) && IsA(other, Const))
			return EQUAL_NEVER;
		likeness = Min(likeness, EQUAL_FOR_THESE);
		if (!equal(ReplaceParams(value, ParamValue, trial->hints),
				   ReplaceParams(other, ParamValue, trial->hints)))
		{
			likeness = EQUAL_FOR_OTHERS;
			*differing = list_make2(value, other);
		}
	}
	return likeness;
}

/* Make the class hold only while two values of one type differ. */
static void
PinDifference(Trial *trial, List *values)
{
	Oid			equality = lookup_type_cache(exprType(linitial(values)),
											 TYPECACHE_EQ_OPR)->eq_opr;
	FuncExpr   *test = makeFuncExpr(get_opcode(equality), BOOLOID, values,
									InvalidOid, C_COLLATION_OID,
									COERCE_EXPLICIT_CALL);
	int			number;

	if (OidIsValid(equality) && HowFoldable((Node *) test) == FOLDS_ALWAYS &&
		(number = AddOperand(trial, (Expr *) test)) >= 0)
	{
		ParamExternData *result =
			&trial->hints->params[trial->shape->nvalues + number];

		/* 1.0 equals 1.00, though they are not the same constant */
		if (result->isnull || !DatumGetBool(result->value))
		{
			PinOperand(trial, number);
			return;
		}
	}
	PinTrialInputs(trial, (Node *) values);
}

/*
 * See to it that an expression equals none of some others, if that is so for
 * the trial's values.  Returns false if it is not.
 */
static bool
KeepApart(Trial *trial, Form *form, List *others)
{
	List	   *differences = NIL;

	foreach_ptr(Form, other, others)
	{
		List	   *differing = NIL;
		Likeness	likeness = Compare(trial, form, other, &differing);

		if (likeness >= EQUAL_FOR_THESE)
			return false;
		if (likeness == EQUAL_FOR_OTHERS)
			differences = lappend(differences, differing);
	}
	foreach_ptr(List, differing, differences)
		PinDifference(trial, differing);
	return true;
}

static bool
MayEqualAny(Trial *trial, Form *form, List *others)
{
	List	   *differing;

	foreach_ptr(Form, other, others)
	{
		if (Compare(trial, form, other, &differing) != EQUAL_NEVER)
			return true;
	}
	return false;
}

/*
 * Keep a condition of an OR's first arm out of one of the others.  If they all
 * have it now, stock has taken it out, and the trial's plan will not agree.
 */
static void
KeepUncommon(Trial *trial, Form *condition, List *arms)
{
	foreach_ptr(List, arm, arms)
	{
		if (!MayEqualAny(trial, condition, arm))
			return;
	}
	foreach_ptr(List, arm, arms)
	{
		if (KeepApart(trial, condition, arm))
			return;
	}
}

/* Keep the arms of each OR in a canonical clause from sharing a condition. */
static void
KeepArmsApart(Trial *trial, Expr *clause)
{
	List	   *arms = NIL;

	if (!is_andclause(clause) && !is_orclause(clause))
		return;
	foreach_ptr(Expr, arg, ((BoolExpr *) clause)->args)
	{
		List	   *forms = NIL;

		KeepArmsApart(trial, arg);
		if (is_andclause(clause))
			continue;
		foreach_ptr(Node, condition, make_ands_implicit(arg))
			forms = lappend(forms, FormOf(condition));
		arms = lappend(arms, forms);
	}
	foreach_ptr(Form, condition, arms != NIL ? linitial(arms) : NIL)
		KeepUncommon(trial, condition, list_copy_tail(arms, 1));
}

/* The planner has simplified an expression.  A NOT may have made ORs in it. */
void
NoteTrialAlternatives(Trial *trial, Node *expr)
{
	/* first take out what the arms have in common for any values */
	if ((is_orclause(expr) || is_andclause(expr)) && !IsHarmless(expr))
		KeepArmsApart(trial, canonicalize_qual(copyObject((Expr *) expr), false));
}

/*
 * It is about to put a node's filters in order.  What it takes out of an OR is
 * one more, which could go before a filter that can fail.
 */
void
KeepFiltersWhole(Trial *trial, List *filters)
{
	List	   *clauses = NIL;
	Expr	   *all;

	foreach_ptr(Expr, filter, filters)
		clauses = lappend(clauses, IsA(filter, RestrictInfo) ?
						  ((RestrictInfo *) filter)->clause : filter);
	all = make_andclause(clauses);
	if (!IsHarmless((Node *) all))
		KeepArmsApart(trial, all);
}

static bool
FindParts(Node *node, Parts *parts)
{
	bool		is_key = false;
	bool		is_volatile;

	if (node != NULL && IsA(node, TargetEntry))
	{
		is_key = ((TargetEntry *) node)->ressortgroupref != 0;
		node = (Node *) ((TargetEntry *) node)->expr;
	}
	if (node == NULL)
		return false;
	is_volatile = contain_volatile_functions(node);
	if (!is_volatile && !expression_returns_set(node))
		return false;
	if (!IsA(node, List))
	{
		parts->all = lappend(parts->all, FormOf(node));

		/* equal sets that are no keys run in step, so merging changes nothing */
		if (is_key ||
			(is_volatile && (IsA(node, WindowFunc) || expression_returns_set(node))))
			parts->reusable = lappend(parts->reusable, llast(parts->all));
	}
	return expression_tree_walker(node, FindParts, parts);
}

/* It has made the paths of a query, whose nodes may reuse expressions. */
void
KeepRepeatsApart(Trial *trial, PlannerInfo *root)
{
	Query	   *query = root->parse;
	Parts		parts = {NIL};

	if (query->sortClause == NIL && query->distinctClause == NIL &&
		query->groupClause == NIL && !query->hasWindowFuncs &&
		!query->hasTargetSRFs)
		return;
	FindParts((Node *) root->processed_tlist, &parts);
	FindParts(query->havingQual, &parts);
	foreach_ptr(Form, reusable, parts.reusable)
	{
		foreach_ptr(Form, part, parts.all)
			(void) KeepApart(trial, reusable, list_make1(part));
	}
}
