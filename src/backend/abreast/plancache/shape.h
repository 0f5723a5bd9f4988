/*-------------------------------------------------------------------------
 *
 * shape.h
 *	  A query whose plans can be remembered: what the three rooms have in
 *	  common.
 *
 * texts/ makes a shape of a text, trial/ makes classes for it, and classes/
 * holds them.  This is included by internal.h.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * src/backend/abreast/plancache/shape.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef ABREAST_PLANCACHE_SHAPE_H
#define ABREAST_PLANCACHE_SHAPE_H

#pragma GCC visibility push(hidden)

/*
 * Texts of this length take stock's path.  Every text is hashed before it is
 * known to be of any use, and this bounds that waste.  It is a judgement: a
 * higher limit would serve longer texts, at that cost to all long ones.
 */
#define MAX_TEXT_LENGTH		16384

/*
 * Nor may a text have more literals and comments than this.  It sizes arrays
 * that are static or on the stack, so that matching a text allocates nothing.
 */
#define MAX_HOLES			512

/* In a compact context, a larger chunk costs a malloc() of its own. */
#define MAX_COMPACT_CHUNK	512

/* A text that fits a template, and where its tokens are. */
typedef struct TextMatch
{
	const char *text;
	int			shifts[MAX_HOLES];	/* how far each hole's end has moved */
} TextMatch;

/* A parameter or literal of a statement. */
typedef struct Input
{
	int			id;				/* its number in a list of values, from 1 */
	int			location;		/* of a literal, or -1 */
	Oid			type;
	int16		typlen;
	bool		typbyval;
	bool		varies;			/* has it been seen with two values? */
	bool		pinned;			/* does the planner need its value? */
	int16		shown;			/* see NameInput() */
	int			twin;			/* the first that has always been equal */
	uint32		hash;			/* of its value, until it varies */
} Input;

/*
 * A query whose plans can be remembered.  It is in the query's context.
 *
 * An execution's "values" are a ParamListInfo of nvalues: first the client's
 * parameters under their own numbers, and then the literals in the order of
 * the text.  Only those that are inputs are set.
 */
typedef struct Shape
{
	/* Its maker sets these, and they never change. */
	Query	   *query;			/* never written, nor run (PLANCACHE-13) */
	const char *kind;			/* for abreast_session_statements */
	const char *text;
	MemoryContext context;
	Size		bytes;			/* of its entry, or 0 if it has none */
	int			cursor_options;
	bool		has_template;	/* does each execution have a TextMatch? */
	uint32		text_hash;		/* if so, the same in every environment */
	int			nholes;
	int		   *hole_starts;	/* in its own text, ascending */
	int			nparams;		/* the highest number of a parameter */
	int			nvalues;		/* that, and the literals after it */
	int			ninputs;
	int			nparam_inputs;	/* these come first, in order of number */
	Input	   *inputs;

	dlist_node	link;			/* in AllShapes */
	int64		calls[NUM_PLAN_LEVELS]; /* in this session */
	Reason		obstacle;		/* why it never gets a class */
	Cause		cause;			/* the last reason to have had a detail */
	bool		observed;		/* has ObserveInputs() seen any values? */
	bool		inherited;		/* is its text from an earlier session? */
	uint8		earlier_calls;	/* those at LEVEL_ANALYSIS, up to 255 */

	/* trial/ sets these, in ExamineShape(). */
	bool		examined;

	/* classes/ keeps these. */
	dlist_head	classes;
	slist_head	pruners;
	void		(*drop_classes) (struct Shape *shape);	/* or NULL */
	uint32		families;		/* how many its classes have had */
	int			surprises;		/* other plans for the very same estimates */
	Size		class_bytes;	/* of the last class that was made */

	/* choose.c keeps these. */
	Reason		reason;			/* why it has no class for some values */
	int			credit;			/* saved up for a trial */
	int			failures;		/* trials since a class first served */
	int			waste;			/* tests that hits have not repaid */
	int			rest;			/* executions to let pass without a test */
} Shape;

static inline void
SetValue(ParamExternData *param, Oid type, Datum value, bool isnull,
		 uint16 flags)
{
	param->value = value;
	param->isnull = isnull;
	param->pflags = flags;
	param->ptype = type;
}

/* shape.c */
extern dlist_head AllShapes;
extern uint64 ShapesFreed;

extern MemoryContext MakeCompactContext(const char *name);
extern void InitShape(Shape *shape, Query *query, int nparams, int nholes);
extern void AddShapeHole(Shape *shape, int start, const Const *literal);
extern void RegisterShape(Shape *shape);
extern void FreeShape(Shape *shape);
extern void ObserveInputs(Shape *shape, ParamListInfo values, bool all_vary);
extern bool FetchParams(Shape *shape, ParamListInfo params,
						ParamListInfo values);
extern bool FlattenValues(Shape *shape, ParamListInfo values);
extern uint32 HashValues(Shape *shape, ParamListInfo values);

#ifdef USE_ASSERT_CHECKING
extern void AssertShapeIsSound(const Shape *shape);
#else
#define AssertShapeIsSound(shape) ((void) 0)
#endif

/* instance.c */
extern int	InputOf(const Shape *shape, const Node *node);
extern Query *InstantiateQuery(const Shape *shape, ParamListInfo values,
							   const TextMatch *match);
extern Query *ParameteriseQuery(const Shape *shape, ParamListInfo values,
								const int *numbers);
extern void MoveLocations(const Shape *shape, const TextMatch *match,
						  Node *expr);
extern void PlaceStatement(const Shape *shape, const TextMatch *match,
						   ParseLoc *location, ParseLoc *length);
extern int	MoveLocation(const Shape *shape, const TextMatch *match,
						 int location);

#pragma GCC visibility pop

#endif							/* ABREAST_PLANCACHE_SHAPE_H */
