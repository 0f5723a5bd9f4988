/*-------------------------------------------------------------------------
 *
 * shape.c
 *	  A query whose plans can be remembered, and what is seen of its inputs.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/plancache/shape.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "internal.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"

/* Comparing each input with each other is worth it only for so many. */
#define MAX_TWINNED_INPUTS 32

/* Tells whoever let other code run that a shape may be gone. */
uint64		ShapesFreed;

static dlist_head shapes = DLIST_STATIC_INIT(shapes);

static Input *
AddInput(Shape *shape, int id, int location, Oid type)
{
	Input	   *input = &shape->inputs[shape->ninputs++];

	input->id = id;
	input->location = location;
	input->type = type;
	return input;
}

/* Note the type of each parameter in the input that has its number. */
static bool
FindParams(Node *node, Shape *shape)
{
	Param	   *param = (Param *) node;

	if (node == NULL || IsA(node, Var))
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, FindParams, shape, QTW_IGNORE_JOINALIASES);
	if (!IsA(node, Param) || param->paramkind != PARAM_EXTERN)
		return expression_tree_walker(node, FindParams, shape);

	if (param->paramid < 1 || param->paramid > shape->nparams)
		return true;
	shape->inputs[param->paramid - 1].type = param->paramtype;
	return false;
}

static void
AddParamInputs(Shape *shape)
{
	if (FindParams((Node *) shape->query, shape))
		shape->obstacle = REASON_SHAPE;
	for (int id = 1; id <= shape->nparams; id++)
	{
		Oid			type = shape->inputs[id - 1].type;
		Input	   *input;

		if (!OidIsValid(type))
			continue;
		input = AddInput(shape, id, -1, type);
		get_typlenbyval(type, &input->typlen, &input->typbyval);
	}
	shape->nparam_inputs = shape->ninputs;
}

/*
 * Fill in a zeroed shape, in the current context.  Its inputs are the parameters
 * that the query uses, and then the literals of the template, if there is one.
 */
void
InitShape(Shape *shape, Query *query, const Template *template, int nparams)
{
	int			nholes = template ? template->nholes : 0;

	Assert(shape->query == NULL && query->commandType != CMD_UTILITY);

	shape->query = query;
	shape->template = template;
	shape->context = CurrentMemoryContext;
	shape->nvalues = shape->nparams = nparams;
	shape->obstacle = REASON_NONE;
	shape->reason = REASON_PAUSED;

	if (nparams > MAX_INPUTS)
		shape->obstacle = REASON_LIMIT;
	shape->inputs = palloc0_array(Input, (nparams > MAX_INPUTS ? 0 : nparams) + nholes);
	if (nparams > 0 && nparams <= MAX_INPUTS)
		AddParamInputs(shape);
	for (int i = 0; i < nholes; i++)
	{
		const Hole *hole = &template->holes[i];
		Input	   *input;

		if (!HoleIsInput(hole))
			continue;
		input = AddInput(shape, ++shape->nvalues, HoleLocation(hole), hole->learned->consttype);
		input->typlen = (int16) hole->learned->constlen;
		input->typbyval = hole->learned->constbyval;
	}
}

void
RegisterShape(Shape *shape)
{
	dlist_init(&shape->classes);
	dlist_push_tail(&shapes, &shape->link);
}

/* Undo that, and drop the shape's classes.  The caller frees its memory. */
void
FreeShape(Shape *shape)
{
	while (!dlist_is_empty(&shape->classes))
		DropClass(dlist_head_element(PlanClass, link, &shape->classes));
	dlist_delete(&shape->link);
	ShapesFreed++;
}

/*
 * Put the client's parameters into a list of values.  Returns false unless the
 * planner would take each for a constant.
 */
bool
FetchParams(Shape *shape, ParamListInfo params, ParamListInfo values)
{
	for (Input *input = shape->inputs; input < shape->inputs + shape->nparam_inputs; input++)
	{
		ParamExternData workspace;
		ParamExternData *param;

		if (params == NULL || input->id > params->numParams)
			return false;
		param = params->paramFetch ? params->paramFetch(params, input->id, true, &workspace) :
			&params->params[input->id - 1];
		if (param->ptype != input->type || !(param->pflags & PARAM_FLAG_CONST))
			return false;
		values->params[input->id - 1] = *param;
	}
	return true;
}

/*
 * Detoast and flatten the client's parameters, as the planner does in making constants
 * of them.  The executor takes a hashed list to be so.  Returns true if any was not.
 */
bool
FlattenValues(Shape *shape, ParamListInfo values)
{
	bool		changed = false;

	for (Input *input = shape->inputs; input < shape->inputs + shape->nparam_inputs; input++)
	{
		ParamExternData *value = &values->params[input->id - 1];

		if (input->typlen == -1 && !value->isnull && VARATT_IS_EXTENDED(DatumGetPointer(value->value)))
		{
			value->value = PointerGetDatum(PG_DETOAST_DATUM(value->value));
			changed = true;
		}
	}
	return changed;
}

/* A hash of all of an execution's values.  It is never 0. */
uint32
HashValues(Shape *shape, ParamListInfo values)
{
	uint32		hash = 0;

	for (Input *input = shape->inputs; input < shape->inputs + shape->ninputs; input++)
	{
		ParamExternData *value = &values->params[input->id - 1];

		hash = hash_combine(hash, value->isnull ? 0 : datum_image_hash(value->value, input->typbyval, input->typlen));
	}
	return Max(hash, 1);
}

static bool
AreEqual(const Input *a, const Input *b, ParamListInfo values)
{
	ParamExternData *x = &values->params[a->id - 1];
	ParamExternData *y = &values->params[b->id - 1];

	return a->type == b->type && !x->isnull && !y->isnull &&
		datum_image_eq(x->value, y->value, a->typbyval, a->typlen);
}

/* Split each group of inputs that have always been equal by these values. */
static void
ObserveTwins(Shape *shape, ParamListInfo values)
{
	Input	   *inputs = shape->inputs;

	/* backwards, so that those before an input still have their old groups */
	for (int i = shape->ninputs - 1; i >= 0; i--)
	{
		int			twin = shape->ninputs <= MAX_TWINNED_INPUTS ? inputs[i].twin : i;

		while (twin < i && (inputs[twin].twin != inputs[i].twin || !AreEqual(&inputs[twin], &inputs[i], values)))
			twin++;
		inputs[i].twin = twin;
	}
}

/* Note which inputs vary, and which have always been equal. */
void
ObserveInputs(Shape *shape, ParamListInfo values, bool all_vary)
{
	for (Input *input = shape->inputs; input < shape->inputs + shape->ninputs; input++)
	{
		ParamExternData *value = &values->params[input->id - 1];
		uint32		hash;

		input->varies |= all_vary;
		if (input->varies)
			continue;
		hash = value->isnull ? 0 : datum_image_hash(value->value, input->typbyval, input->typlen);
		input->varies = shape->observed && hash != input->hash;
		input->hash = hash;
	}
	ObserveTwins(shape, values);
	shape->observed = true;
}

/* A StatementReport for each statement that this session remembers. */
List *
PlanCacheSessionStatements(void)
{
	List	   *reports = NIL;
	uint64		freed = ShapesFreed;
	dlist_iter	iter;

	dlist_foreach(iter, &shapes)
	{
		Shape	   *shape = dlist_container(Shape, link, iter.cur);
		Size		length = strnlen(shape->text, MAX_TEXT_LENGTH);
		StatementReport *report = palloc0(sizeof(StatementReport) + length + 1);
		Reason		reason;
		dlist_iter	classes;

		/* the caches can give way in any allocation */
		reports = lappend(reports, report);
		if (freed != ShapesFreed)
			return PlanCacheSessionStatements();

		report->kind = shape->kind;
		report->text = memcpy(report + 1, shape->text, pg_mbcliplen(shape->text, length, length));
		report->bytes = shape->bytes;
		report->usage.database = MyDatabaseId;
		report->usage.query_id = shape->query->queryId;
		memcpy(report->usage.calls, shape->calls, sizeof(shape->calls));
		reason = shape->obstacle != REASON_NONE ? shape->obstacle : shape->reason;
		if (reason != REASON_NONE)
			report->usage.reason = PlanCacheDeclines.counter_names[reason];

		dlist_foreach(classes, &shape->classes)
		{
			PlanClass  *class = dlist_container(PlanClass, link, classes.cur);

			report->bytes += class->item.bytes;
			report->nclasses[class->level]++;
		}
	}
	return reports;
}
