/*-------------------------------------------------------------------------
 *
 * trial_operands.c
 *	  Makes a parameter of each expression that stock would have folded.
 *
 * The planner then costs and orders a trial's expressions as it does stock's.  A
 * boolean or a null is left a constant, since folding goes on around those by their
 * value, and the class then holds only for that value.  This happens inside the
 * planner's own folding, so we evaluate just what stock does, in its order
 * (PLANCACHE-7).
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/plancache/trial_operands.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "internal.h"
#include "nodes/nodeFuncs.h"

/* An expression is looked for among so many earlier ones. */
#define MAX_SHARED_OPERANDS 32

static Node *
OperandExpression(Param *param, void *arg)
{
	Trial	   *trial = arg;
	int			operand = param->paramid - trial->shape->nvalues - 1;
	Node	   *expr = (Node *) param;

	if (operand >= 0)
		expr = (Node *) ((Operand *) list_nth(trial->operands, operand))->expr;
	fix_opfuncids(expr);
	return copyObject(expr);
}

/* Put back the expressions that parameters stand for. */
static Node *
ExpandOperands(Trial *trial, Node *expr)
{
	return ReplaceParams(expr, OperandExpression, trial);
}

void
ExpandPlanOperands(Trial *trial, PlannedStmt *stmt)
{
	ReplacePlanParams(stmt, OperandExpression, trial);
}

/* The inputs in an expression must be constants, so this trial will not do. */
void
PinTrialInputs(Trial *trial, Node *expr)
{
	if (!ContainsExternParam(expr, NULL))
		return;

	/* another trial is worth making only if it would have more constants */
	trial->pinned_more |= PinInputsIn(trial->shape, ExpandOperands(trial, expr));
	trial->failure = REASON_EXPRESSION;
}

/* The value that an operand has in this trial. */
Const *
TrialValue(Trial *trial, int operand)
{
	ParamExternData *hint = &trial->hints->params[trial->shape->nvalues + operand];

	return MakeValueConst(((Operand *) list_nth(trial->operands, operand))->expr, hint->value, hint->isnull);
}

/* The constant that stock's plan has in place of a parameter of the trial. */
Node *
HintValue(Param *param, void *arg)
{
	Trial	   *trial = arg;
	ParamExternData *hint = &trial->hints->params[param->paramid - 1];

	if (param->paramid > trial->shape->nvalues)
		return (Node *) TrialValue(trial, param->paramid - trial->shape->nvalues - 1);
	return (Node *) MakeValueConst((Expr *) param, hint->value, hint->isnull);
}

/* Make the class hold only for the value that an operand has in this trial. */
void
PinOperand(Trial *trial, int number)
{
	Operand    *operand = list_nth(trial->operands, number);

	operand->pinned = TrialValue(trial, number);
	operand->needed = true;
}

/* Find or make the operand for a foldable expression.  Returns -1 if the trial fails. */
int
AddOperand(Trial *trial, Expr *expr)
{
	int			number = list_length(trial->operands);
	Node	   *folded;
	Const	   *value;
	Operand    *operand;

	if (IsA(expr, Param) && ((Param *) expr)->paramid > trial->shape->nvalues)
		return ((Param *) expr)->paramid - trial->shape->nvalues - 1;

	operand = palloc0_object(Operand);
	operand->expr = (Expr *) ExpandOperands(trial, (Node *) expr);
	for (int i = 0; i < Min(number, MAX_SHARED_OPERANDS); i++)
	{
		if (equal(((Operand *) list_nth(trial->operands, i))->expr, operand->expr))
			return i;
	}

	folded = ReplaceParams((Node *) expr, HintValue, trial);
	value = IsA(folded, Const) ? (Const *) folded :
		TryFolding((Expr *) folded, exprType(folded), exprTypmod(folded), exprCollation(folded));
	if (value == NULL || number == MAX_OPERANDS)
	{
		trial->failure = REASON_EXPRESSION;
		return -1;
	}

	trial->operands = lappend(trial->operands, operand);
	SetValue(&trial->hints->params[trial->shape->nvalues + number],
			 value->consttype, value->constvalue, value->constisnull, 0);
	if (value->constisnull)
		PinOperand(trial, number);
	return number;
}

/* An operand within another fails when that one does, so it needs no test of its own. */
static bool
ReleaseInnerOperands(Node *node, Trial *trial)
{
	if (node != NULL && IsA(node, Param) && ((Param *) node)->paramid > trial->shape->nvalues)
		((Operand *) list_nth(trial->operands, ((Param *) node)->paramid - trial->shape->nvalues - 1))->uses--;
	return expression_tree_walker(node, ReleaseInnerOperands, trial);
}

/* The planner has simplified a node and its children.  Would stock have folded it? */
Node *
ReplaceOperand(Trial *trial, Node *node)
{
	Node	   *bare = node;
	Param	   *param;
	int			number;

	/* the planner matches these with indexes, and with each other */
	if (IsA(node, Aggref) || IsA(node, WindowFunc) ||
		(IsA(node, TargetEntry) && ((TargetEntry *) node)->ressortgroupref != 0))
		PinTrialInputs(trial, node);

	while (IsA(bare, RelabelType))
		bare = (Node *) ((RelabelType *) bare)->arg;
	if (IsA(bare, Param) || HowFoldable(node) != FOLDS_ALWAYS || !ContainsExternParam(node, NULL) ||
		(number = AddOperand(trial, (Expr *) node)) < 0)
		return node;

	ReleaseInnerOperands(node, trial);
	((Operand *) list_nth(trial->operands, number))->uses++;
	if (exprType(node) == BOOLOID || trial->hints->params[trial->shape->nvalues + number].isnull)
	{
		PinOperand(trial, number);
		return (Node *) TrialValue(trial, number);
	}

	param = makeNode(Param);
	param->paramkind = PARAM_EXTERN;
	param->paramid = trial->shape->nvalues + number + 1;
	param->paramtype = exprType(node);
	param->paramtypmod = exprTypmod(node);
	param->paramcollid = exprCollation(node);
	param->location = -1;
	return (Node *) param;
}
