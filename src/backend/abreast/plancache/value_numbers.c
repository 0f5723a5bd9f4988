/*-------------------------------------------------------------------------
 *
 * value_numbers.c
 *	  Gives a statement's values the numbers by which a user knows them.
 *
 * Those are the numbers in the normalised text of pg_stat_statements, which is
 * the only text that the server's view can be joined to.  Its literals follow
 * its parameters, in the order of the text.  If it has a list that is shown
 * as one value, its parameters are numbered in that order too.  A variable of
 * a function keeps its name there, so it goes by its order among those.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/plancache/value_numbers.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "common/int.h"
#include "internal.h"
#include "lib/qunique.h"
#include "nodes/nodeFuncs.h"

/* The places that the normalised text has a number for. */
typedef struct Numbering
{
	Shape	   *shape;
	JumbleState *jumble;		/* its places are sorted, and distinct */
	int		   *places;			/* where each input first is, or -1 */
} Numbering;

static bool
FindPlaces(Node *node, Numbering *numbering)
{
	int			input;

	if (node == NULL || IsA(node, Var))
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, FindPlaces, numbering, 0);
	if ((input = InputOf(numbering->shape, node)) < 0)
		return expression_tree_walker(node, FindPlaces, numbering);

	/* as unsigned, an unknown place comes last */
	numbering->places[input] = Min((uint32) numbering->places[input],
								   (uint32) exprLocation(node));
	return false;
}

static int
ComparePlaces(const void *a, const void *b)
{
	return pg_cmp_s32(((const LocationLen *) a)->location,
					  ((const LocationLen *) b)->location);
}

/* The views and EXPLAIN give the same numbers when query ids are off. */
static JumbleState *
Jumble(const Query *query)
{
	Query		copy = *query;
	int			setting = compute_query_id;
	JumbleState *volatile jumble = NULL;

	compute_query_id = COMPUTE_QUERY_ID_ON;
	PG_TRY();
	{
		jumble = JumbleQuery(&copy);
	}
	PG_FINALLY();
	{
		compute_query_id = setting;
	}
	PG_END_TRY();
	return jumble;
}

/* This is run quietly, because a deep query can run it out of stack. */
static bool
MakeNumbering(void *arg)
{
	Numbering  *numbering = arg;
	Shape	   *shape = numbering->shape;
	JumbleState *jumble = numbering->jumble = Jumble(shape->query);
	int			count = 0;

	for (int i = 0; i < jumble->clocations_count; i++)
	{
		if (!jumble->clocations[i].extern_param || jumble->has_squashed_lists)
			jumble->clocations[count++] = jumble->clocations[i];
	}
	qsort(jumble->clocations, count, sizeof(LocationLen), ComparePlaces);
	jumble->clocations_count =
		qunique(jumble->clocations, count, sizeof(LocationLen), ComparePlaces);

	numbering->places = palloc_array(int, shape->ninputs);
	for (int i = 0; i < shape->ninputs; i++)
		numbering->places[i] = -1;
	FindPlaces((Node *) shape->query, numbering);
	return true;
}

static inline bool
Covers(const LocationLen *numbered, int place)
{
	return place == numbered->location ||
		(numbered->squashed && place > numbered->location &&
		 place < numbered->location + numbered->length);
}

/* The number of an input.  That of a variable is negative. */
static int
NumberOf(const Numbering *numbering, int input)
{
	Shape	   *shape = numbering->shape;
	JumbleState *jumble = numbering->jumble;
	int			place = numbering->places[input];
	int			variables = 0;

	for (int i = 0; i < jumble->clocations_count; i++)
	{
		if (Covers(&jumble->clocations[i], place))
			return jumble->highest_extern_param_id + i + 1;
	}
	if (input >= shape->nparam_inputs || place < 0 ||
		strnlen(shape->text, place + 1) <= place || shape->text[place] == '$')
		return shape->inputs[input].id;

	for (int i = 0; i < shape->nparam_inputs; i++)
		variables += numbering->places[i] >= 0 && numbering->places[i] <= place;
	return -variables;
}

static Cause
CauseOfNumber(int reason, int number)
{
	Cause		cause = {reason, number < 0 ? CAUSE_VARIABLE : CAUSE_VALUE};

	cause.number = abs(number);
	return cause;
}

/*
 * If a cause is one of a shape's inputs, make it one that can be shown.  The
 * number is worked out when it is first needed.
 */
Cause
NameInput(Shape *shape, Cause cause)
{
	Numbering	numbering = {shape};
	uint32		i = cause.number;

	if (cause.kind == CAUSE_INPUT_ID)
	{
		for (i = 0; i < shape->ninputs; i++)
		{
			if (shape->inputs[i].id == cause.number)
				break;
		}
	}
	else if (cause.kind != CAUSE_INPUT)
		return cause;

	cause.kind = CAUSE_UNKNOWN;
	if (i >= shape->ninputs)
		return cause;
	if (shape->inputs[i].shown == 0)
		shape->inputs[i].shown = RunQuietly(MakeNumbering, &numbering) ?
			NumberOf(&numbering, i) : shape->inputs[i].id;
	return CauseOfNumber(cause.reason, shape->inputs[i].shown);
}

/*
 * The names of the values that may not vary: the inputs that the caller has
 * marked, and the literals that are no inputs at all.
 */
List *
NameFixedValues(Shape *shape, const bool *is_fixed)
{
	Numbering	numbering = {shape};
	List	   *numbers = NIL;
	List	   *names = NIL;

	if (!RunQuietly(MakeNumbering, &numbering))
		return NIL;
	for (int i = 0; i < shape->ninputs; i++)
	{
		if (is_fixed[i])
			numbers = list_append_unique_int(numbers, NumberOf(&numbering, i));
	}
	for (int n = 0; n < numbering.jumble->clocations_count; n++)
	{
		LocationLen *numbered = &numbering.jumble->clocations[n];
		bool		is_input = numbered->extern_param || !shape->has_template;

		for (int i = 0; i < shape->ninputs && !is_input; i++)
			is_input = Covers(numbered, numbering.places[i]);
		if (!is_input)
			numbers = list_append_unique_int(numbers,
											 numbering.jumble->highest_extern_param_id + n + 1);
	}

	list_sort(numbers, list_int_cmp);
	foreach_int(number, numbers)
		names = lappend(names,
						pstrdup(AbreastDescribeCause(CauseOfNumber(0, number),
													 InvalidOid)));
	return names;
}

typedef struct Blame
{
	int			input_id;
	Oid			function;
} Blame;

static bool
FindBlame(Node *node, Blame *blame)
{
	if (node == NULL)
		return false;
	if (IsA(node, Param) && ((Param *) node)->paramkind == PARAM_EXTERN)
	{
		blame->input_id = ((Param *) node)->paramid;
		return true;
	}
	if (IsA(node, FuncExpr))
		blame->function = ((FuncExpr *) node)->funcid;
	return expression_tree_walker(node, FindBlame, blame);
}

/*
 * Blame an expression whose parameters are inputs: the first of those, or else
 * its innermost function, as current_setting() or now() would be.
 */
Reason
BecauseOfExpression(Reason reason, Node *expr)
{
	Blame		blame = {0};

	if (FindBlame(expr, &blame))
		return NoteCause(reason, CAUSE_INPUT_ID, blame.input_id);
	return OidIsValid(blame.function) ?
		BecauseOfFunction(reason, blame.function) : BecauseOfNode(reason, expr);
}
