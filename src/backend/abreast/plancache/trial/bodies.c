/*-------------------------------------------------------------------------
 *
 * bodies.c
 *	  Follows a trial into the SQL functions that the planner tries to inline.
 *
 * The planner reads such a body each time that it plans, and analyses one that
 * is text, even if it then leaves the call as it was.  A hit skips that.  So a
 * class rests on all that the analysis did, and takes its locks
 * (PLANCACHE-24).  What is inlined is then a part of the query that inputs.c
 * has not seen, with the inputs in it (PLANCACHE-25).
 *
 * Default arguments are stored as analysed, and have no input, table or
 * subquery.  But a polymorphic one can be a literal with no type yet, which
 * the planner reads just as it does a body's.  And their types need not be
 * anywhere in the query.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/plancache/trial/bodies.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/catalog.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "nodes/miscnodes.h"
#include "nodes/nodeFuncs.h"
#include "parser/analyze.h"
#include "private.h"
#include "rewrite/rewriteHandler.h"
#include "storage/lmgr.h"
#include "utils/datetime.h"
#include "utils/fmgroids.h"
#include "utils/fmgrprotos.h"
#include "utils/lsyscache.h"

/* What a trial needs while it runs. */
typedef struct Bodies
{
	Lookups		lookups;
	Lookups    *outer;			/* whoever was watching before */
	post_parse_analyze_hook_type hook;	/* put aside, if trial->rewrites */
	Oid			function;		/* whose body was last read, if any */
	List	   *inlined;		/* as the examination has seen them */
} Bodies;

/* Has the trial that is running come to a body? */
bool		AbreastPlanCacheReadsBodies;

/* Trials do not nest, since they run no user's code. */
static Bodies bodies;

pg_noreturn static void
DeclineBody(Reason reason)
{
	AbandonTrial(BecauseOfFunction(reason, bodies.function));
}

/* Might the text of a date or a time have a word such as "now" or "today"? */
static bool
MayReadClock(const char *string)
{
	char	   *rest = pstrdup(string);

	/* an array's elements could hide one in this way */
	if (strchr(string, '\\') != NULL)
		return true;
	for (char *c = rest; *c != '\0'; c++)
		*c = isalpha((unsigned char) *c) ? pg_tolower(*c) : ' ';
	while (rest != NULL)
	{
		char	   *word = strsep(&rest, " ");
		int			meaning;

		if (DecodeSpecial(0, word, &meaning) == RESERV &&
			meaning != DTK_EPOCH && meaning != DTK_EARLY && meaning != DTK_LATE)
			return true;
	}
	return false;
}

/*
 * Will a string be the same value of this type for as long as a class lasts?
 * The settings are part of a class's environment, and any change to an enum or
 * to text search ends it.
 */
static bool
KeepsItsMeaning(Oid type, const char *string)
{
	Oid			input;
	Oid			ioparam;

	getTypeInputInfo(type, &input, &ioparam);
	switch (input)
	{
		case F_ARRAY_IN:
			return KeepsItsMeaning(ioparam, string);

		case F_DATE_IN:
		case F_TIMESTAMPTZ_IN:
		case F_TIMESTAMP_IN:
		case F_TIME_IN:
			return !MayReadClock(string);

		case F_ENUM_IN:
		case F_INTERVAL_IN:
		case F_REGCONFIGIN:
			return true;

		default:
			return func_volatile(input) == PROVOLATILE_IMMUTABLE;
	}
}

/* A body or a default has a literal, which no hit will read again. */
static void
NoteLiteral(Lookups *lookups, const Const *literal, const char *string)
{
	MemoryContext oldcontext = EnterHook();
	ErrorSaveContext quietly = {T_ErrorSaveContext};
	Datum		relation;

	/* such as nextval() takes; looking it up notes what would capture it */
	if (string != NULL && literal->consttype == REGCLASSOID &&
		DirectInputFunctionCallSafe(regclassin, pstrdup(string), InvalidOid, -1,
									(Node *) &quietly, &relation))
		lookups->keys = DependOnRelation(lookups->keys,
										 DatumGetObjectId(relation));
	else if (string != NULL && !KeepsItsMeaning(literal->consttype, string))
		AbandonTrial(Because(REASON_LITERAL, "a literal in a function"));
	MemoryContextSwitchTo(oldcontext);
}

/*
 * Take the places off a body's constants.  They are places in another text,
 * and a literal of the client's is known by its place.
 */
static bool
ForgetPlaces(Node *node, void *context)
{
	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, ForgetPlaces, NULL, 0);
	if (IsA(node, Const))
		((Const *) node)->location = -1;
	return expression_tree_walker(node, ForgetPlaces, NULL);
}

/* This rests on the inheritance of tables that need not be named anywhere. */
static bool
ConvertsRows(Node *node, void *context)
{
	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, ConvertsRows, NULL, 0);
	return IsA(node, ConvertRowtypeExpr) ||
		expression_tree_walker(node, ConvertsRows, NULL);
}

/* Rest on the tables and types of a query that has just been locked. */
static void
RestOn(Query *query)
{
	Trial	   *trial = AbreastPlanCacheTrial;

	if (query->commandType == CMD_UTILITY || ConvertsRows((Node *) query, NULL))
		DeclineBody(REASON_UNSUPPORTED);
	trial->body_locks = AddQueryLocks(trial->body_locks, query);
	bodies.lookups.keys = DependOnQuery(bodies.lookups.keys, query);
}

/* The planner has analysed the text of a function that returns one value. */
void
AbreastPlanCacheNoteBody(Query *body)
{
	if (AbreastPlanCacheReadsBodies)
	{
		MemoryContext oldcontext = EnterHook();

		RestOn(body);
		ForgetPlaces((Node *) body, NULL);
		MemoryContextSwitchTo(oldcontext);
	}
}

/*
 * It is about to rewrite the body of one that returns a set.  It may yet throw
 * the result away, so we find the views' tables and the policies' from a copy.
 */
static void
NoteBodyOfSet(Lookups *lookups, Query *body)
{
	MemoryContext oldcontext = EnterHook();

	/* the rewriter can leave out part of a write, or make several of it */
	if (body->commandType != CMD_SELECT || body->hasModifyingCTE)
		DeclineBody(REASON_UNSUPPORTED);
	AbreastPlanCacheNoteBody(body);
	foreach_node(Query, rewritten, QueryRewrite(copyObject(body)))
		RestOn(rewritten);
	MemoryContextSwitchTo(oldcontext);
}

/*
 * A relation is about to be locked.  Those of a body are not the query's, so
 * stock need not hold them: it may have folded the call away, or be running a
 * generic plan.  A trial must not wait for them (PLANCACHE-26).
 *
 * Any statement can wait for a catalog, and an error in the middle of loading
 * a cache is best avoided.
 *
 * Returns true if we have taken the lock.  The caller must then not take it
 * too, since whoever gives it back does so once.
 */
bool
AbreastPlanCacheTakeLock(Oid relation, int mode)
{
	if (IsCatalogRelationOid(relation))
		return false;
	if (!ConditionalLockRelationOid(relation, mode))
		DeclineBody(REASON_LOCK);
	return true;
}

/* The planner is about to start.  EndBodies() must follow. */
void
BeginBodies(Trial *trial)
{
	memset(&bodies, 0, sizeof(bodies));
	bodies.lookups.context = trial->scratch;
	bodies.lookups.note_literal = NoteLiteral;
	bodies.lookups.note_query = NoteBodyOfSet;
	bodies.outer = WatchedLookups;
	WatchedLookups = &bodies.lookups;
}

/* The planner has returned, or failed.  This cannot fail. */
void
EndBodies(Trial *trial)
{
	AbreastPlanCacheReadsBodies = false;
	WatchedLookups = bodies.outer;
	if (trial->rewrites)
		post_parse_analyze_hook = bodies.hook;
}

/*
 * A costly argument is not put in two places, and the cost of working on a
 * list goes by its length, if it is a constant.
 */
static bool
PinLists(Node *node, Trial *trial)
{
	if (node == NULL)
		return false;
	if (IsA(node, ScalarArrayOpExpr))
		PinTrialInputs(trial, lsecond(((ScalarArrayOpExpr *) node)->args));
	if (IsA(node, ArrayCoerceExpr))
		PinTrialInputs(trial, node);
	return expression_tree_walker(node, PinLists, trial);
}

/*
 * With constants for our parameters, would the planner have called a function
 * and never looked at its body?
 */
static bool
StockWouldCall(Form_pg_proc function, List *args)
{
	foreach_ptr(Node, arg, args)
	{
		if (!IsA(arg, Const) && BareParam(arg) == NULL)
			return false;
	}
	return function->provolatile == PROVOLATILE_IMMUTABLE &&
		!function->proretset;
}

/*
 * The planner has found that the user may call a function, and is about to
 * read its body.  The arguments have been simplified.
 *
 * We follow every such call during a trial, whatever its root.  An estimate
 * and a constraint have none, but are simplified again for each plan.
 */
void
AbreastPlanCacheBeforeBody(PlannerInfo *root, HeapTuple row, List *args)
{
	Trial	   *trial = AbreastPlanCacheTrial;
	Form_pg_proc function = (Form_pg_proc) GETSTRUCT(row);
	MemoryContext oldcontext;

	if (likely(trial == NULL))
		return;
	oldcontext = EnterHook();
	AbreastPlanCacheReadsBodies = true;
	bodies.function = function->oid;

	if (InTrial(root))
	{
		if (StockWouldCall(function, args))
			DeclineBody(REASON_FUNCTION);
		PinLists((Node *) args, trial);
	}

	/*
	 * Only the body of a set goes through the hooks of analysis, and the
	 * rewriter.  pg_stat_statements must not hear of a trial's.
	 */
	if (function->proretset && !trial->rewrites)
	{
		if (!RewritingIsUsual())
			DeclineBody(AnalysisIsHooked() ? REASON_EXTENSION : REASON_FUNCTION);
		trial->rewrites = true;
		bodies.hook = post_parse_analyze_hook;
		post_parse_analyze_hook = NULL;
	}

	/* if it is inlined, the executor will not check the privilege */
	trial->functions = list_append_unique_oid(trial->functions, function->oid);

	/* the body is checked against the result's type, which a table can be */
	bodies.lookups.keys = DependOnType(bodies.lookups.keys,
									   function->prorettype);
	MemoryContextSwitchTo(oldcontext);
}

/*
 * The planner is about to simplify a node, which may come from a default
 * argument.  It leaves out a domain that has no constraint, and records only
 * that one, though a constraint could come to any domain beneath it.
 */
void
NoteTrialDomain(Node *node)
{
	if (IsA(node, CoerceToDomain))
	{
		MemoryContext oldcontext = EnterHook();

		bodies.lookups.keys = DependOnType(bodies.lookups.keys, exprType(node));
		MemoryContextSwitchTo(oldcontext);
	}
}

/* The operand that a node is, or NULL. */
static Operand *
AsOperand(Trial *trial, Node *node)
{
	int			number = IsA(node, Param) && BareParam(node) != NULL ?
		((Param *) node)->paramid - trial->shape->nvalues - 1 : -1;

	return number >= 0 ? list_nth(trial->operands, number) : NULL;
}

/* Copy a tree, with the expressions of inputs that its operands stand for. */
static Node *
WithoutOperands(Node *node, Trial *trial)
{
	if (node == NULL)
		return NULL;
	if (IsA(node, Query))
		return (Node *) query_tree_mutator((Query *) node, WithoutOperands,
										   trial, 0);
	if (AsOperand(trial, node) != NULL)
		return (Node *) copyObject(AsOperand(trial, node)->expr);
	return expression_tree_mutator(node, WithoutOperands, trial);
}

/* If an input that is a parameter here has been pinned, we must try again. */
static void
NoticePins(Trial *trial)
{
	for (int i = 0; i < trial->shape->ninputs; i++)
	{
		Input	   *input = &trial->shape->inputs[i];

		if (input->pinned &&
			!(trial->hints->params[input->id - 1].pflags & PARAM_FLAG_CONST))
			trial->pinned_more = true;
	}
}

/*
 * The planner has put the arguments into a body, and will go on with that in
 * place of the call.  It is an expression, or for a set a query.
 */
void
AbreastPlanCacheNoteInlined(PlannerInfo *root, Node *inlined)
{
	Trial	   *trial = AbreastPlanCacheTrial;
	MemoryContext oldcontext;
	Reason		reason;

	if (!AbreastPlanCacheReadsBodies)
		return;
	oldcontext = EnterHook();

	/* we have not seen a stored body, nor the casts to the result's type */
	if (ConvertsRows(inlined, NULL))
		DeclineBody(REASON_UNSUPPORTED);
	bodies.lookups.keys = DependOnExpression(bodies.lookups.keys, inlined);

	if (InTrial(root))
	{
		/* the planner goes on to change parts that a mutator would share */
		inlined = WithoutOperands(copyObject(inlined), trial);
		if ((reason = ExamineInlined(trial->shape, inlined)) != REASON_NONE)
			AbandonTrial(reason);
		bodies.inlined = lappend(bodies.inlined, inlined);
	}
	MemoryContextSwitchTo(oldcontext);
}

/* The planner has made a plan.  Give the trial what its bodies have added. */
void
CollectBodies(Trial *trial)
{
	trial->keys = list_concat_unique_int(trial->keys, bodies.lookups.keys);

	/* a join in one part can be made harmless by a value in another */
	if (bodies.inlined != NIL)
	{
		PinForDelicateJoins(trial->shape,
							(Node *) lcons(trial->shape->query, bodies.inlined));
		NoticePins(trial);
	}
}
