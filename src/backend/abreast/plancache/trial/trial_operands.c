/*-------------------------------------------------------------------------
 *
 * trial_operands.c
 *	  Makes a parameter of each expression that stock would have folded.
 *
 * The planner then costs and orders a trial's expressions as it does stock's.
 * A boolean or a null is left a constant, since folding goes on around those
 * by their value, and the class then holds only for that value.  This happens
 * inside the planner's own folding, so we evaluate just what stock does, in
 * its order (PLANCACHE-7).
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/plancache/trial/trial_operands.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "private.h"
#include "utils/fmgroids.h"

/*
 * Equal expressions share an operand, so that the planner sees them as equal,
 * as it would their values.  One of inputs is looked for among only so many,
 * since a list can have hundreds and the search is quadratic.  If that makes
 * the plan differ from stock's, the trial fails.
 */
#define MAX_SHARED_OPERANDS 32

/*
 * An operand's expression has a copy of each operand within it, for each use.
 * Nested calls of a function that repeats its argument would make that grow
 * exponentially.  So it may have only so many nodes for each in the trial's
 * recipes, and a few more.  Both figures are judgements.
 */
#define MAX_GROWTH		4
#define SPARE_NODES		256

typedef struct NodeCount
{
	Trial	   *trial;
	int			own;
	int64		inner;			/* of the operands within it */
} NodeCount;

typedef struct Reader
{
	Trial	   *trial;
	int			evaluations;	/* for each hit */
} Reader;

typedef struct Renumbering
{
	Trial	   *trial;
	int		   *ids;			/* for each operand, its new parameter */
} Renumbering;

/* The operand that an expression stands for, or NULL. */
static Operand *
OperandOf(Trial *trial, Node *expr)
{
	Param	   *param = BareParam(expr);

	return param != NULL && param->paramid > trial->shape->nvalues ?
		list_nth(trial->operands, param->paramid - trial->shape->nvalues - 1) :
		NULL;
}

/* The parameter that stands for the operand at this index. */
static Param *
OperandParam(Trial *trial, int number)
{
	Operand    *operand = list_nth(trial->operands, number);
	Node	   *expr = operand->prefix != NULL ?
		(Node *) operand->bound : (Node *) operand->expr;
	Param	   *param = makeNode(Param);

	param->paramkind = PARAM_EXTERN;
	param->paramid = trial->shape->nvalues + number + 1;
	param->paramtype = exprType(expr);
	param->paramtypmod = exprTypmod(expr);
	param->paramcollid = exprCollation(expr);
	param->location = -1;
	return param;
}

static Node *
OperandExpression(Param *param, void *arg)
{
	Operand    *operand = OperandOf(arg, (Node *) param);

	return copyObject(operand != NULL ? (Node *) operand->expr :
					  (Node *) param);
}

/*
 * Copy an expression, with the expressions that its parameters stand for.
 *
 * So it shows all its inputs, and outlasts the renumbering of operands.
 */
static Node *
ExpandOperands(Trial *trial, Node *expr)
{
	return ContainsExternParam(expr, NULL) ?
		ReplaceParams(expr, OperandExpression, trial) : copyObject(expr);
}

/* The inputs in an expression must be constants, so this trial will not do. */
void
PinTrialInputs(Trial *trial, Node *expr)
{
	if (!ContainsExternParam(expr, NULL))
		return;

	/* another trial is worth making only if it would have more constants */
	expr = ExpandOperands(trial, expr);
	trial->pinned_more |= PinInputsIn(trial->shape, expr);
	trial->failure = BecauseOfExpression(REASON_EXPRESSION, expr);
}

/*
 * We know of no need to pin the inputs in an expression, but would try that if
 * the plan turned out not to be stock's.
 */
void
DoubtInputs(Trial *trial, Node *expr)
{
	if (ContainsExternParam(expr, NULL))
		trial->doubtful = lappend(trial->doubtful, copyObject(expr));
}

/*
 * Is this a value, which a COALESCE or a CASE may pick its branch by as if it
 * were a constant?  It is never null for a hit (PLANCACHE-23).
 */
bool
TakeAsValue(Trial *trial, Node *expr)
{
	/* a hit must see that, even if only another operand has the value */
	if (OperandOf(trial, expr) != NULL)
		OperandOf(trial, expr)->needed = true;
	return BareParam(expr) != NULL;
}

/* Make the class hold only for the value that an operand has in this trial. */
void
PinOperand(Trial *trial, int number)
{
	Operand    *operand = list_nth(trial->operands, number);

	Assert(number >= 0 && number < list_length(trial->operands));

	operand->pinned = (Const *) ParamValue(OperandParam(trial, number),
										   trial->hints);
	operand->needed = true;
}

static bool
PinOperandsIn(Node *node, Trial *trial)
{
	if (node != NULL && IsA(node, Param) && OperandOf(trial, node) != NULL)
		PinOperand(trial,
				   ((Param *) node)->paramid - trial->shape->nvalues - 1);
	return expression_tree_walker(node, PinOperandsIn, trial);
}

/*
 * The class may hold only for the values that the parameters of an expression
 * have now.
 */
void
PinTrialValues(Trial *trial, Node *expr)
{
	PinOperandsIn(expr, trial);
	PinTrialInputs(trial, ExpandOperands(trial, expr));
}

static bool
CountNodes(Node *node, NodeCount *count)
{
	if (node == NULL)
		return false;
	count->own++;
	if (IsA(node, Param) && OperandOf(count->trial, node) != NULL)
		count->inner += OperandOf(count->trial, node)->nodes;
	return expression_tree_walker(node, CountNodes, count);
}

/* An operand that is not yet the trial's.  Returns NULL if the trial fails. */
static Operand *
MakeOperand(Trial *trial, Node *recipe)
{
	NodeCount	count = {trial};
	Operand    *operand;

	CountNodes(recipe, &count);
	trial->operand_nodes += count.own;
	if (count.inner > (int64) trial->operand_nodes * MAX_GROWTH + SPARE_NODES)
	{
		trial->failure = Because(REASON_EXPRESSION, "growth of an expression");
		return NULL;
	}
	operand = palloc0_object(Operand);
	operand->recipe = (Expr *) copyObject(recipe);
	operand->expr = (Expr *) ExpandOperands(trial, recipe);
	operand->nodes = count.own + (int) count.inner;
	return operand;
}

/*
 * Find or make the operand for a foldable expression.  Returns -1 if the trial
 * fails.
 */
int
AddOperand(Trial *trial, Expr *expr)
{
	int			number = list_length(trial->operands);
	int			shared;
	Node	   *folded;
	Const	   *value;
	Operand    *operand;

	Assert(CurrentMemoryContext == trial->scratch &&
		   BareParam((Node *) expr) == NULL);

	if ((operand = MakeOperand(trial, (Node *) expr)) == NULL)
		return -1;
	shared = HowFoldable((Node *) expr) == FOLDS_ALWAYS ?
		Min(number, MAX_SHARED_OPERANDS) : number;
	for (int i = 0; i < shared; i++)
	{
		Operand    *known = list_nth(trial->operands, i);

		if (known->prefix == NULL && equal(known->expr, operand->expr))
			return i;
	}

	/* its value for this execution is the planner's hint */
	folded = ReplaceParams((Node *) expr, ParamValue, trial->hints);
	value = IsA(folded, Const) ? (Const *) folded :
		TryFolding((Expr *) folded, exprType(folded), exprTypmod(folded),
				   exprCollation(folded));
	if (value == NULL || number == MAX_OPERANDS)
	{
		trial->failure = value == NULL ?
			BecauseOfExpression(REASON_EXPRESSION, (Node *) operand->expr) :
			Because(REASON_EXPRESSION, "number of expressions");
		return -1;
	}

	trial->operands = lappend(trial->operands, operand);
	SetValue(&trial->hints->params[trial->shape->nvalues + number],
			 value->consttype, value->constvalue, value->constisnull, 0);

	/* a hit refuses a null operand, unless it is pinned to that */
	if (value->constisnull)
		PinOperand(trial, number);
	return number;
}

/*
 * Find or make the operand for a bound that a rule makes from a pattern, and
 * return its parameter.  Returns NULL if the trial fails.
 */
Param *
AddPrefixOperand(Trial *trial, Node *pattern, const PrefixRule *rule,
				 Const *bound)
{
	int			number = list_length(trial->operands);
	Operand    *operand = MakeOperand(trial, pattern);

	if (operand == NULL)
		return NULL;
	operand->needed = true;
	operand->prefix = palloc_object(PrefixRule);
	*operand->prefix = *rule;
	operand->prefix->bound_type = bound->consttype;
	operand->bound = bound;
	foreach_ptr(Operand, known, trial->operands)
	{
		if (SamePrefixRule(known->prefix, operand->prefix) &&
			equal(known->expr, operand->expr))
			return OperandParam(trial, foreach_current_index(known));
	}
	if (number == MAX_OPERANDS)
	{
		trial->failure = Because(REASON_EXPRESSION, "number of expressions");
		return NULL;
	}

	trial->operands = lappend(trial->operands, operand);
	SetValue(&trial->hints->params[trial->shape->nvalues + number],
			 bound->consttype, bound->constvalue, false, 0);
	return OperandParam(trial, number);
}

/*
 * A foldable expression as a Const or a Param, perhaps relabelled.  Returns
 * NULL if the trial fails.
 */
Node *
AsParameter(Trial *trial, Node *expr)
{
	int			number;

	if (IsA(expr, Const) || BareParam(expr) != NULL)
		return expr;
	if ((number = AddOperand(trial, (Expr *) expr)) < 0)
		return NULL;
	if (trial->hints->params[trial->shape->nvalues + number].isnull)
		return (Node *) ((Operand *) list_nth(trial->operands, number))->pinned;
	return (Node *) OperandParam(trial, number);
}

/* Does a list have as many elements for any values? */
bool
HasFixedLength(Trial *trial, Node *list)
{
	if (OperandOf(trial, list) != NULL)
		list = (Node *) OperandOf(trial, list)->expr;
	while (IsA(list, RelabelType) || IsA(list, ArrayCoerceExpr))
		list = (Node *) (IsA(list, RelabelType) ? ((RelabelType *) list)->arg :
						 ((ArrayCoerceExpr *) list)->arg);
	return IsA(list, ArrayExpr) && !((ArrayExpr *) list)->multidims;
}

static Expr *
MakeCall(Oid function, Oid type, List *args)
{
	return (Expr *) makeFuncExpr(function, type, args, InvalidOid, InvalidOid,
								 COERCE_EXPLICIT_CALL);
}

/*
 * Make the class hold only for values that compare with a constant as this one
 * does.  It does so by a pinned operand, so a hit needs no code of its own.
 */
void
PinTest(Trial *trial, Oid function, Node *value, Const *other)
{
	int			number = AddOperand(trial, MakeCall(function, BOOLOID,
													list_make2(value, other)));

	if (number >= 0)
		PinOperand(trial, number);
}

/*
 * Make it hold only for lists that are on the same side of this length
 * (PLANCACHE-15).
 */
void
PinListSize(Trial *trial, Node *list, int threshold)
{
	if (!HasFixedLength(trial, list))
		PinTest(trial, F_INT4GE,
				(Node *) MakeCall(F_CARDINALITY, INT4OID, list_make1(list)),
				makeConst(INT4OID, -1, InvalidOid, sizeof(int32),
						  Int32GetDatum(threshold), false, true));
}

/*
 * An operand within another fails when that one does, so it needs no test of
 * its own.
 */
static bool
ReleaseInnerOperands(Node *node, Trial *trial)
{
	if (node != NULL && IsA(node, Param) && OperandOf(trial, node) != NULL)
		OperandOf(trial, node)->uses--;
	return expression_tree_walker(node, ReleaseInnerOperands, trial);
}

/*
 * The planner has simplified a node and its children.  Would stock have folded
 * it?
 */
Node *
ReplaceOperand(Trial *trial, Node *node)
{
	int			number;

	if (BareParam(node) != NULL || HowFoldable(node) != FOLDS_ALWAYS ||
		!ContainsExternParam(node, NULL) ||
		(number = AddOperand(trial, (Expr *) node)) < 0)
		return node;

	ReleaseInnerOperands(node, trial);
	((Operand *) list_nth(trial->operands, number))->uses++;

	/* the planner goes on to fold around these, and must see the value */
	if (exprType(node) == BOOLOID ||
		trial->hints->params[trial->shape->nvalues + number].isnull)
	{
		PinOperand(trial, number);
		return copyObject((Node *) ((Operand *) list_nth(trial->operands,
														 number))->pinned);
	}
	return (Node *) OperandParam(trial, number);
}

static Node *
MarkNeeded(Param *param, void *trial)
{
	if (OperandOf(trial, (Node *) param) != NULL)
		OperandOf(trial, (Node *) param)->needed = true;
	return (Node *) param;
}

static Node *
Renumber(Param *param, void *arg)
{
	Renumbering *renumbering = arg;
	int			number = param->paramid - renumbering->trial->shape->nvalues - 1;

	param = copyObject(param);
	if (number >= 0)
		param->paramid = renumbering->ids[number];
	Assert(param->paramid > 0);
	return (Node *) param;
}

static bool
AddReader(Node *node, Reader *reader)
{
	if (node != NULL && IsA(node, Param) &&
		OperandOf(reader->trial, node) != NULL)
		OperandOf(reader->trial, node)->readers += reader->evaluations;
	return expression_tree_walker(node, AddReader, reader);
}

/*
 * Stock works out a value once, however often a CASE or a function's body uses
 * it.  So a hit keeps any that it would otherwise repeat (PLANCACHE-15).  An
 * operand comes after those that are within it.
 */
static void
ShareOperands(Trial *trial)
{
	for (int i = list_length(trial->operands) - 1; i >= 0; i--)
	{
		Operand    *operand = list_nth(trial->operands, i);
		Reader		reader = {trial, operand->readers + operand->needed};

		/* one that cannot fail does next to no work */
		if (reader.evaluations > 1 && CanFailOrBeNull(operand->expr))
		{
			operand->shared = operand->needed = true;
			reader.evaluations = 1;
		}
		AddReader((Node *) operand->recipe, &reader);
	}
}

/* What a hit has in place of a recipe's parameter, whose own is finished. */
static Node *
Ingredient(Param *param, void *arg)
{
	Renumbering *renumbering = arg;
	Operand    *operand = OperandOf(renumbering->trial, (Node *) param);

	return operand == NULL || operand->shared ?
		Renumber(param, renumbering) : (Node *) operand->recipe;
}

/*
 * Leave only the operands that each hit must evaluate: those that are pinned,
 * that stock could fail on, that the plan or a note has, or that are shared.
 * Renumber them everywhere.  Their recipes are then what a hit evaluates.
 */
void
CompactOperands(Trial *trial, PlannedStmt *stmt)
{
	ParamExternData *hints = &trial->hints->params[trial->shape->nvalues];
	Renumbering renumbering = {
		.trial = trial,
		.ids = palloc0_array(int, list_length(trial->operands)),
	};
	List	   *needed = NIL;

	Assert(AbreastPlanCacheTrial == NULL &&
		   CurrentMemoryContext == trial->scratch);

	if (trial->operands != NIL)
	{
		ReplacePlanParams(stmt, MarkNeeded, trial);
		foreach_ptr(Note, note, trial->notes)
			ReplaceParams((Node *) note->clauses, MarkNeeded, trial);
	}
	foreach_ptr(Operand, operand, trial->operands)
	{
		/* stock needs the privilege even for one that we drop */
		trial->functions = AddFunctions(trial->functions,
										(Node *) operand->expr);
		operand->needed |= operand->uses > 0 && CanFailOrBeNull(operand->expr);
	}
	ShareOperands(trial);
	foreach_ptr(Operand, operand, trial->operands)
	{
		operand->recipe = (Expr *) ReplaceParams((Node *) operand->recipe,
												 Ingredient, &renumbering);
		if (!operand->needed)
			continue;
		hints[list_length(needed)] = hints[foreach_current_index(operand)];
		needed = lappend(needed, operand);
		renumbering.ids[foreach_current_index(operand)] =
			trial->shape->nvalues + list_length(needed);
	}

	if (list_length(needed) < list_length(trial->operands))
	{
		ReplacePlanParams(stmt, Renumber, &renumbering);
		foreach_ptr(Note, note, trial->notes)
			note->clauses = (List *) ReplaceParams((Node *) note->clauses,
												   Renumber, &renumbering);
	}
	trial->operands = needed;
	trial->hints->numParams = trial->shape->nvalues + list_length(needed);
}
