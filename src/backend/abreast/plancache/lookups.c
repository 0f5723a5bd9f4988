/*-------------------------------------------------------------------------
 *
 * lookups.c
 *	  Takes the parser's calls, for whoever is watching an analysis.
 *
 * A finished query does not tell all that it rests on.  It has neither the
 * names that were looked for and not found, nor the text of its literals, nor
 * what the rewriter left out.  texts/ watches the analysis of a client's text
 * for those, and trial/ that of the functions' bodies which the planner reads.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/plancache/lookups.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "internal.h"
#include "parser/parse_type.h"
#include "utils/syscache.h"

Lookups    *WatchedLookups;

/*
 * A name is being looked for along the path.  A new object could capture it.
 */
void
AbreastPlanCacheNoteName(int cacheid, const char *name, List *search_path)
{
	MemoryContext oldcontext;

	if (likely(WatchedLookups == NULL))
		return;
	oldcontext = MemoryContextSwitchTo(WatchedLookups->context);
	foreach_oid(schema, search_path)
	{
		uint32		row = GetSysCacheHashValue2(cacheid, CStringGetDatum(name),
												ObjectIdGetDatum(schema));

		WatchedLookups->keys = DependOnRow(WatchedLookups->keys, cacheid, row);
	}
	MemoryContextSwitchTo(oldcontext);
}

/*
 * A type's name has been looked up.  The query need not come to mention the
 * type.
 */
void
AbreastPlanCacheNoteType(List *names, Oid type)
{
	MemoryContext oldcontext;

	if (likely(WatchedLookups == NULL))
		return;
	oldcontext = MemoryContextSwitchTo(WatchedLookups->context);
	WatchedLookups->keys = DependOnType(WatchedLookups->keys, type);

	/*
	 * a qualified name is not looked for along the path, but can be taken
	 * over too
	 */
	if (list_length(names) >= 2)
	{
		char	   *schema = strVal(list_nth(names, list_length(names) - 2));

		AbreastPlanCacheNoteName(TYPENAMENSP, strVal(llast(names)),
								 list_make1_oid(LookupNamespaceNoError(schema)));
	}
	MemoryContextSwitchTo(oldcontext);
}

/*
 * Analysis is about to ask whether one type inherits from another, as it does
 * in choosing among functions.  For two row types, the answer can change with
 * tables that the query does not name.
 */
void
AbreastPlanCacheNoteCoercion(Oid from, Oid to)
{
	MemoryContext oldcontext;

	if (likely(WatchedLookups == NULL) || !ISCOMPLEX(from) || !ISCOMPLEX(to))
		return;
	oldcontext = MemoryContextSwitchTo(WatchedLookups->context);
	WatchedLookups->keys = DependOnRelation(WatchedLookups->keys, ANY_RELATION);
	MemoryContextSwitchTo(oldcontext);
}

/* A string is about to be given to the input function of a constant's type. */
void
AbreastPlanCacheNoteLiteral(const Const *literal, const Const *string)
{
	if (unlikely(WatchedLookups != NULL))
		WatchedLookups->note_literal(WatchedLookups, literal,
									 string->constisnull ? NULL :
									 DatumGetCString(string->constvalue));
}

/* A query has been analysed, and is about to be rewritten. */
void
AbreastPlanCacheNoteAnalysed(Query *query)
{
	if (unlikely(WatchedLookups != NULL))
		WatchedLookups->note_query(WatchedLookups, query);
}
