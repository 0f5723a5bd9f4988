/*-------------------------------------------------------------------------
 *
 * holes.c
 *	  Decides which literals of a text may vary without changing its analysis.
 *
 * Nothing rests on our own reading of the text alone.  A token becomes a hole
 * only if analysis put a constant at that very place, and reading the token
 * gives that constant's type and value.  Even then it is not trusted until
 * analysis has agreed for another value (PLANCACHE-5).
 *
 * A hole that is missed costs hits, and one too many costs a wrong answer.  So
 * the lists here name what is known to be safe, and all else is left as text.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/plancache/texts/holes.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "private.h"
#include "utils/datum.h"
#include "utils/fmgroids.h"
#include "utils/fmgrprotos.h"
#include "utils/lsyscache.h"

typedef struct HoleSearch
{
	const char *text;
	Hole	   *holes;
	int			nholes;
	bool		rewritten;		/* may it hold constants from the catalogs? */
	bool		frozen;			/* may no literal vary here? */
	bool		failed;
	List	   *modified;		/* the Consts that were read with a typmod */
} HoleSearch;

/*
 * Does this input function report bad input softly, and say nothing else?
 *
 * A hit calls it with no guard, after the locks are taken, and must be able to
 * hand a bad literal to stock without having reported anything.
 */
static bool
IsQuietInput(Oid function, Oid ioparam)
{
	FmgrInfo	info;

	switch (function)
	{
		case F_BOOLIN:
		case F_BPCHARIN:
		case F_BYTEAIN:
		case F_CHARIN:
		case F_CIDR_IN:
		case F_DATE_IN:
		case F_ENUM_IN:
		case F_FLOAT4IN:
		case F_FLOAT8IN:
		case F_INET_IN:
		case F_INT2IN:
		case F_INT4IN:
		case F_INT8IN:
		case F_INTERVAL_IN:
		case F_JSONB_IN:
		case F_JSON_IN:
		case F_NAMEIN:
		case F_NUMERIC_IN:
		case F_OIDIN:
		case F_REGCLASSIN:
		case F_REGCONFIGIN:
		case F_TEXTIN:
		case F_TIMESTAMPTZ_IN:
		case F_TIMESTAMP_IN:
		case F_TIMETZ_IN:
		case F_TIME_IN:
		case F_UNKNOWNIN:
		case F_UUID_IN:
		case F_VARCHARIN:
			return true;

		case F_ARRAY_IN:
			getTypeInputInfo(ioparam, &function, &ioparam);

			/*
			 * as its elements are, but a lone regclass is the only kind that
			 * ExamineConstant() knows to fix
			 */
			return function != F_REGCLASSIN && IsQuietInput(function, ioparam);

		default:
			/* such as citext's */
			fmgr_info(function, &info);
			return info.fn_addr == textin;
	}
}

/* The token that a constant was made from, or NULL. */
static Hole *
HoleAt(HoleSearch *search, int location)
{
	/*
	 * the grammar folds a minus sign into the number, and gives it the sign's
	 * place
	 */
	int			start = location + (location >= 0 &&
									search->text[location] == '-');
	int			low = 0;
	int			high = search->nholes;

	while (low < high)
	{
		int			middle = (low + high) / 2;
		Hole	   *hole = &search->holes[middle];

		if (hole->start == start)
			return hole->kind == HOLE_COMMENT ||
				(hole->kind == HOLE_STRING && start != location) ? NULL : hole;
		if (hole->start < start)
			low = middle + 1;
		else
			high = middle;
	}
	return NULL;
}

/*
 * Make a hole stand for this constant, if it is exactly that constant's token.
 */
static bool
ClaimHole(HoleSearch *search, Hole *hole, Const *literal)
{
	Datum		value;

	hole->learned = literal;
	hole->negative = literal->location != hole->start;

	/*
	 * An interval's typmod changes what its text means, and a later cast can
	 * take that typmod off the constant.
	 */
	hole->typmod = search->rewritten ? literal->consttypmod : -1;
	foreach_node(Const, read, search->modified)
	{
		if (read->location != literal->location)
			continue;
		if (hole->typmod != -1 && hole->typmod != read->consttypmod)
			return false;
		hole->typmod = read->consttypmod;
	}

	return (hole->kind != HOLE_DECIMAL || literal->consttype == NUMERICOID) &&
		IsQuietInput(hole->input, hole->ioparam) &&
		ReadLiteral(hole, &search->text[hole->start], hole->length, &value) &&
		datumIsEqual(value, literal->constvalue, literal->constbyval,
					 literal->constlen);
}

static void
ExamineConstant(HoleSearch *search, Const *literal)
{
	Hole	   *hole = HoleAt(search, literal->location);
	Oid			input = InvalidOid;
	Oid			ioparam = InvalidOid;
	bool		unstable = false;

	/* a view or a default has brought in those with no place */
	if (literal->constisnull || (search->rewritten && literal->location < 0))
		return;

	/* the commonest two need no look at the catalogs */
	if (literal->consttype != INT4OID && literal->consttype != BOOLOID)
	{
		getTypeInputInfo(literal->consttype, &input, &ioparam);
		unstable = func_volatile(input) != PROVOLATILE_IMMUTABLE;
	}
	else
		input = literal->consttype == INT4OID ? F_INT4IN : F_BOOLIN;

	if (hole == NULL)
	{
		/*
		 * its meaning can change, and we could not read it again
		 * (PLANCACHE-6)
		 */
		search->failed |= unstable;
		return;
	}

	/* Analysis can copy a literal, and give each copy its own type. */
	hole->unstable |= unstable;
	if (hole->learned == NULL)
	{
		hole->input = input;
		hole->ioparam = ioparam;
		if (!ClaimHole(search, hole, literal))
			hole->input = InvalidOid;
	}
	else if (hole->learned->location != literal->location ||
			 !equal(hole->learned, literal))
		hole->input = InvalidOid;

	/* a statement depends on a relation that it names in this way */
	hole->fixed |= search->frozen || input == F_REGCLASSIN;

	/* the same goes for a token that we found, but could not claim */
	search->failed |= hole->unstable && !OidIsValid(hole->input);
}

/*
 * Has analysis compared expressions of this query that may hold literals?  It
 * does to sort, group and make distinct, and keeps only one of two that match.
 */
static bool
ComparesExpressions(Query *query)
{
	foreach_node(TargetEntry, entry, query->targetList)
	{
		if (entry->ressortgroupref != 0 && !IsA(entry->expr, Var))
			return true;
	}
	foreach_node(RangeTblEntry, rte, query->rtable)
	{
		foreach_ptr(Node, grouped, rte->groupexprs)
		{
			if (!IsA(grouped, Var))
				return true;
		}
	}
	return query->windowClause != NIL;
}

static bool ExamineNode(Node *node, HoleSearch *search);

/* Examine a part of the query in which no literal may vary. */
static void
Freeze(HoleSearch *search, void *node)
{
	Assert(!search->frozen);

	search->frozen = true;
	ExamineNode(node, search);
	search->frozen = false;
}

/*
 * Find each constant's hole.  A kind of node that is not listed freezes all
 * that is below it, so one that a later release adds is safe.
 */
static bool
ExamineNode(Node *node, HoleSearch *search)
{
	if (node == NULL)
		return false;

	switch (nodeTag(node))
	{
		case T_Var:
			return false;

		case T_Const:
			ExamineConstant(search, (Const *) node);
			return false;

			/*
			 * This rests on the inheritance of tables that the query does not
			 * name.
			 */
		case T_ConvertRowtypeExpr:
			search->failed = true;
			return false;

		case T_Query:
			if (!search->frozen && ComparesExpressions((Query *) node))
			{
				Freeze(search, ((Query *) node)->targetList);
				Freeze(search, ((Query *) node)->havingQual);
				Freeze(search, ((Query *) node)->windowClause);
				foreach_node(RangeTblEntry, rte, ((Query *) node)->rtable)
					Freeze(search, rte->groupexprs);
			}
			return query_tree_walker((Query *) node, ExamineNode, search,
									 QTW_IGNORE_JOINALIASES);

			/*
			 * Analysis of these looks at the types of literals, and no
			 * further.
			 */
		case T_ArrayCoerceExpr:
		case T_ArrayExpr:
		case T_BoolExpr:
		case T_BooleanTest:
		case T_CaseExpr:
		case T_CaseWhen:
		case T_CoalesceExpr:
		case T_CoerceToDomain:
		case T_CoerceViaIO:
		case T_CollateExpr:
		case T_CommonTableExpr:
		case T_DistinctExpr:
		case T_FromExpr:
		case T_FuncExpr:
		case T_JoinExpr:
		case T_List:
		case T_MinMaxExpr:
		case T_NamedArgExpr:
		case T_NullIfExpr:
		case T_NullTest:
		case T_OnConflictExpr:
		case T_OpExpr:
		case T_RangeTblFunction:
		case T_RangeTblRef:
		case T_RelabelType:
		case T_RowCompareExpr:
		case T_RowExpr:
		case T_ScalarArrayOpExpr:
		case T_SubLink:
		case T_SubscriptingRef:
		case T_TargetEntry:
			break;

		default:
			if (search->frozen ||
				(IsA(node, Aggref) && ((Aggref *) node)->aggorder == NIL &&
				 ((Aggref *) node)->aggdistinct == NIL))
				break;
			Freeze(search, node);
			return false;
	}
	return expression_tree_walker(node, ExamineNode, search);
}

/*
 * Make the template of a text from the query that it was analysed into, or say
 * why it can have none.  The template points to the text.  "modified" has a
 * copy of each constant whose input function analysis gave a typmod.
 *
 * The query should be as analysis left it, since the rewriter can copy and
 * drop constants.  Only EXPLAIN, which serves nothing, gives a rewritten one.
 */
Reason
MakeTemplate(Template *template, const char *text, Query *query,
			 List *modified, bool rewritten)
{
	Hole		holes[MAX_HOLES];
	HoleSearch	search = {
		.holes = holes,
		.modified = modified,
		.rewritten = rewritten,
	};
	bool		compared = false;
	bool		dropped;

	Assert(query->commandType != CMD_UTILITY);

	search.text = text;

	/* a string that we do not follow may have been dropped, for all we know */
	if ((search.nholes = FindTokens(text, holes, &dropped)) < 0)
		return Because(REASON_LITERAL, search.nholes == TOO_MANY_TOKENS ?
					   "number of literals" : "form of a quote or comment");
	ExamineNode((Node *) query, &search);
	for (Hole *hole = holes; hole < holes + search.nholes; hole++)
	{
		compared |= hole->fixed && hole->unstable &&
			hole->input != F_REGCLASSIN;
		dropped |= hole->kind == HOLE_STRING && hole->learned == NULL;
	}

	/*
	 * Analysis may have dropped a string because it was equal to that one,
	 * for now.
	 */
	if (search.failed || (compared && dropped))
		return Because(REASON_LITERAL, "literal that can change its meaning");

	template->text = text;

	template->length = strlen(text);
	template->holes = palloc_array(Hole, search.nholes);
	template->nholes = 0;
	for (Hole *hole = holes; hole < holes + search.nholes; hole++)
	{
		/*
		 * A token that is fixed, and always means the same, is just text.  An
		 * unstable one stays a hole so that each hit reads it.
		 */
		if (hole->kind == HOLE_COMMENT ||
			(OidIsValid(hole->input) && (!hole->fixed || hole->unstable)))
		{
			hole->learned = copyObject(hole->learned);
			template->holes[template->nholes++] = *hole;
		}
	}
	return REASON_NONE;
}
