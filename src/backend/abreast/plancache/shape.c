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
#include "nodes/nodeFuncs.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"

/*
 * A statement with more parameters gets no class.  Each hit tests every
 * input, and each class has a rule for every one, so this bounds both.
 */
#define MAX_INPUTS			2048

/*
 * The planner draws conclusions from equal constants, so inputs that have
 * always been equal share a parameter.  Finding them is quadratic, and is done
 * for each miss.  A statement with more inputs than this has no twins.
 */
#define MAX_TWINNED_INPUTS	32

/*
 * Whole blocks count towards the session's limit, and on average half of the
 * last one is empty.  Small blocks waste less, but freeing them is most of
 * what an invalidation costs.  So the first has room for the least that an
 * entry or a class needs, and the next ones start small.  generation.c gives a
 * block of its own to any chunk above a sixteenth of the greatest size.
 */
#define FIRST_BLOCK_SIZE	3072
#define SECOND_BLOCK_SIZE	1024
#define MAX_BLOCK_SIZE		(16 * MAX_COMPACT_CHUNK)

/* Tells whoever let other code run that a shape may be gone. */
uint64		ShapesFreed;

/* Those that are registered. */
dlist_head	AllShapes = DLIST_STATIC_INIT(AllShapes);

/* A context for trees that are made once: it does not round chunks up. */
MemoryContext
MakeCompactContext(const char *name)
{
	return GenerationContextCreate(CurrentMemoryContext, name, FIRST_BLOCK_SIZE,
								   SECOND_BLOCK_SIZE, MAX_BLOCK_SIZE);
}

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
		return query_tree_walker((Query *) node, FindParams, shape,
								 QTW_IGNORE_JOINALIASES);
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
		shape->obstacle = REASON_UNSUPPORTED;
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
 * Fill in a zeroed shape, in the current context.  Its first inputs are the
 * parameters that the query uses.  The caller then adds so many holes.
 */
void
InitShape(Shape *shape, Query *query, int nparams, int nholes)
{
	Assert(shape->query == NULL && query->commandType != CMD_UTILITY);
	Assert(nparams >= 0 && nholes >= 0 && nholes <= MAX_HOLES);

	shape->query = query;
	shape->context = CurrentMemoryContext;
	shape->nvalues = shape->nparams = nparams;
	shape->obstacle = REASON_NONE;
	shape->reason = REASON_LEARNING;

	/* its text can still be remembered, so its literals are inputs */
	if (nparams > MAX_INPUTS)
	{
		shape->obstacle = Because(REASON_CACHE_LIMIT, "number of parameters");
		shape->cause = TakeCause(shape->obstacle);
	}
	shape->inputs =
		palloc0_array(Input, (nparams > MAX_INPUTS ? 0 : nparams) + nholes);
	if (nholes > 0)
		shape->hole_starts = palloc_array(int, nholes);
	if (nparams > 0 && nparams <= MAX_INPUTS)
		AddParamInputs(shape);
}

/*
 * Add the next hole of the shape's text.  "literal" is the query's constant
 * for it, or NULL if it is no input and only moves what comes after it.
 */
void
AddShapeHole(Shape *shape, int start, const Const *literal)
{
	Input	   *input;

	Assert(shape->has_template);

	shape->hole_starts[shape->nholes++] = start;
	if (literal == NULL)
		return;
	input = AddInput(shape, ++shape->nvalues, literal->location,
					 literal->consttype);
	input->typlen = (int16) literal->constlen;
	input->typbyval = literal->constbyval;
}

#ifdef USE_ASSERT_CHECKING
/* Check every invariant of a complete shape.  This changes nothing. */
void
AssertShapeIsSound(const Shape *shape)
{
	Assert(IsA(shape->query, Query) && shape->text !=NULL);
	Assert(shape->has_template || shape->nholes == 0);
	Assert(shape->nparam_inputs <= shape->nparams);
	Assert(shape->ninputs - shape->nparam_inputs == shape->nvalues -
		   shape->nparams);
	Assert(shape->credit >= 0 && shape->failures >= 0);
	Assert(shape->waste >= 0 && shape->rest >= 0);

	/* InputOf() and MoveLocation() search these by halves */
	for (int i = 1; i < shape->nholes; i++)
		Assert(shape->hole_starts[i - 1] < shape->hole_starts[i]);
	for (int i = 0; i < shape->ninputs; i++)
	{
		const Input *input = &shape->inputs[i];

		Assert(input->id > (i > 0 ? input[-1].id : 0));
		Assert(input->id <= shape->nvalues);
		Assert(OidIsValid(input->type) && input->typlen != 0);
		Assert(input->twin >= 0 && input->twin <= i);
		if (i < shape->nparam_inputs)
			Assert(input->location == -1);
		else
			Assert(input->location > (i > 0 ? input[-1].location : -1));
	}
}
#endif

/* Make a complete shape visible.  This cannot fail. */
void
RegisterShape(Shape *shape)
{
	AssertShapeIsSound(shape);

	dlist_init(&shape->classes);
	dlist_push_tail(&AllShapes, &shape->link);
}

/* Undo that, and drop the shape's classes.  The caller frees its memory. */
void
FreeShape(Shape *shape)
{
	if (shape->drop_classes != NULL)
		shape->drop_classes(shape);
	Assert(dlist_is_empty(&shape->classes));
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
	Assert(values->numParams == shape->nvalues);

	for (Input *input = shape->inputs;
		 input < shape->inputs + shape->nparam_inputs; input++)
	{
		ParamExternData workspace;
		ParamExternData *param;

		if (params == NULL || input->id > params->numParams)
			return false;

		/*
		 * the fetch is speculative, as the planner's is, so it raises no
		 * error
		 */
		param = params->paramFetch ?
			params->paramFetch(params, input->id, true, &workspace) :
			&params->params[input->id - 1];
		if (param->ptype != input->type || !(param->pflags & PARAM_FLAG_CONST))
			return false;
		values->params[input->id - 1] = *param;
	}
	return true;
}

/*
 * Detoast and flatten the client's parameters, as the planner does in making
 * constants of them.  The executor takes a hashed list to be so.  Returns true
 * if any was not.
 */
bool
FlattenValues(Shape *shape, ParamListInfo values)
{
	bool		changed = false;

	for (Input *input = shape->inputs;
		 input < shape->inputs + shape->nparam_inputs; input++)
	{
		ParamExternData *value = &values->params[input->id - 1];

		if (input->typlen == -1 && !value->isnull &&
			VARATT_IS_EXTENDED(DatumGetPointer(value->value)))
		{
			value->value = PointerGetDatum(PG_DETOAST_DATUM(value->value));
			changed = true;
		}
	}
	return changed;
}

/*
 * A hash of all of an execution's values.  It is never 0.
 *
 * That stands for no values.  A collision only confuses two suspects.
 */
uint32
HashValues(Shape *shape, ParamListInfo values)
{
	uint32		hash = 0;

	for (Input *input = shape->inputs; input < shape->inputs + shape->ninputs;
		 input++)
	{
		ParamExternData *value = &values->params[input->id - 1];

		hash = hash_combine(hash,
							value->isnull ? 0 :
							datum_image_hash(value->value, input->typbyval,
											 input->typlen));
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
		int			twin = shape->ninputs <= MAX_TWINNED_INPUTS ?
			inputs[i].twin : i;

		while (twin < i &&
			   (inputs[twin].twin != inputs[i].twin ||
				!AreEqual(&inputs[twin], &inputs[i], values)))
			twin++;
		inputs[i].twin = twin;
	}
}

/* Note which inputs vary, and which have always been equal. */
void
ObserveInputs(Shape *shape, ParamListInfo values, bool all_vary)
{
	for (Input *input = shape->inputs; input < shape->inputs + shape->ninputs;
		 input++)
	{
		ParamExternData *value = &values->params[input->id - 1];
		uint32		hash;

		input->varies |= all_vary;
		if (input->varies)
			continue;
		hash = value->isnull ?
			0 : datum_image_hash(value->value, input->typbyval, input->typlen);

		/*
		 * a collision only leaves the input pinned, and a hit compares that
		 * in full
		 */
		input->varies = shape->observed && hash != input->hash;
		input->hash = hash;
	}
	ObserveTwins(shape, values);
	shape->observed = true;
}
