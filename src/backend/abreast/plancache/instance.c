/*-------------------------------------------------------------------------
 *
 * instance.c
 *	  Makes copies of a shape's query, with one execution's values in them.
 *
 * The query itself keeps the literals that it was learned with, in its own
 * memory, so nothing that lasts ever points into a message (PLANCACHE-13).
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/plancache/instance.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "internal.h"
#include "nodes/nodeFuncs.h"

typedef struct Instance
{
	const Shape *shape;
	ParamListInfo values;		/* or NULL to leave the literals */
	const int  *numbers;		/* or NULL to make no parameters */
	const TextMatch *match;		/* or NULL to leave the locations */
} Instance;

/* The number of the input that a node is, or -1. */
int
InputOf(const Shape *shape, const Node *node)
{
	bool		is_param = IsA(node, Param) &&
		((const Param *) node)->paramkind == PARAM_EXTERN;
	int			low = is_param ? 0 : shape->nparam_inputs;
	int			high = shape->ninputs;
	int			wanted;

	if (!is_param && (!IsA(node, Const) || ((const Const *) node)->constisnull))
		return -1;

	/*
	 * the inputs are in order of number, and the literals in order of place
	 * too
	 */
	wanted = is_param ?
		((const Param *) node)->paramid : ((const Const *) node)->location;
	while (low < high)
	{
		int			middle = (low + high) / 2;
		int			found = is_param ?
			shape->inputs[middle].id : shape->inputs[middle].location;

		if (found == wanted)
			return middle;
		if (found < wanted)
			low = middle + 1;
		else
			high = middle;
	}
	return -1;
}

/* Where a place in the template's text is in a matching one. */
int
MoveLocation(const Shape *shape, const TextMatch *match, int location)
{
	int			low = 0;
	int			high = shape->nholes;

	/* count the holes that begin before it */
	while (low < high)
	{
		int			middle = (low + high) / 2;

		if (shape->hole_starts[middle] < location)
			low = middle + 1;
		else
			high = middle;
	}
	return location + (low > 0 ? match->shifts[low - 1] : 0);
}

/*
 * These are the places that extensions read, and that the executor's errors
 * give.
 */
static void
MoveNode(Node *node, const Instance *instance)
{
	ParseLoc   *location;

	if (IsA(node, Const))
		location = &((Const *) node)->location;
	else if (IsA(node, Param))
		location = &((Param *) node)->location;
	else if (IsA(node, FuncExpr))
		location = &((FuncExpr *) node)->location;
	else if (IsA(node, OpExpr))
		location = &((OpExpr *) node)->location;
	else
		return;
	*location = MoveLocation(instance->shape, instance->match, *location);
}

/*
 * Change a copy of a query in place, which spares a second copy by a mutator.
 * A literal is known by its place, so its input is found before it is moved.
 */
static bool
FillNode(Node *node, Instance *instance)
{
	int			found = -1;

	StaticAssertDecl(sizeof(Param) <= sizeof(Const),
					 "a Param must fit in place of a Const");

	if (node == NULL || IsA(node, Var))
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, FillNode, instance, 0);

	if (instance->values != NULL || instance->numbers != NULL)
		found = InputOf(instance->shape, node);
	if (found >= 0 && instance->numbers != NULL &&
		instance->numbers[found] != 0)
	{
		Param		param = {
			{T_Param}, PARAM_EXTERN, instance->numbers[found],
			exprType(node), exprTypmod(node), exprCollation(node),
			exprLocation(node)
		};

		memcpy(node, &param, sizeof(param));
	}
	else if (found >= 0 && IsA(node, Const))
	{
		ParamExternData *value;

		Assert(instance->values != NULL);
		value = &instance->values->params[instance->shape->inputs[found].id - 1];
		Assert(value->ptype == ((Const *) node)->consttype && !value->isnull);
		((Const *) node)->constvalue = value->value;
	}

	if (instance->match != NULL)
		MoveNode(node, instance);
	return found < 0 && expression_tree_walker(node, FillNode, instance);
}

/* The match, or NULL if all of its text is where the template's is. */
static const TextMatch *
IfShifted(const Shape *shape, const TextMatch *match)
{
	for (int i = 0; match != NULL && i < shape->nholes; i++)
	{
		if (match->shifts[i] != 0)
			return match;
	}
	return NULL;
}

/* Where the statement is in the text of an execution. */
void
PlaceStatement(const Shape *shape, const TextMatch *match, ParseLoc *location,
			   ParseLoc *length)
{
	*location = shape->query->stmt_location;
	*length = shape->query->stmt_len;
	if (match == NULL)
		return;
	*location = MoveLocation(shape, match, *location);
	if (*length > 0)
		*length = MoveLocation(shape, match,
							   shape->query->stmt_location + *length) - *location;
}

/*
 * The query that analysis would have made for these values.  Its literals
 * point to them, so it must not last longer than they do.
 */
Query *
InstantiateQuery(const Shape *shape, ParamListInfo values,
				 const TextMatch *match)
{
	Instance	instance = {shape, values, NULL, IfShifted(shape, match)};
	Query	   *query = copyObject(shape->query);

	Assert((match != NULL) == shape->has_template &&
		   values->numParams >= shape->nvalues);
	if (shape->ninputs > shape->nparam_inputs || instance.match != NULL)
		FillNode((Node *) query, &instance);
	PlaceStatement(shape, match, &query->stmt_location, &query->stmt_len);
	return query;
}

/*
 * The same for a trial, with the template's locations.  Each input whose
 * number is not 0 becomes that parameter.  If all do, "values" may be NULL.
 */
Query *
ParameteriseQuery(const Shape *shape, ParamListInfo values, const int *numbers)
{
	Instance	instance = {shape, values, numbers};
	Query	   *query = copyObject(shape->query);

	if (shape->ninputs > 0)
		FillNode((Node *) query, &instance);
	return query;
}

/*
 * Turn the template's locations, in a copy of an expression, into those of a
 * text.
 */
void
MoveLocations(const Shape *shape, const TextMatch *match, Node *expr)
{
	Instance	instance = {shape, NULL, NULL, IfShifted(shape, match)};

	if (instance.match != NULL)
		FillNode(expr, &instance);
}
