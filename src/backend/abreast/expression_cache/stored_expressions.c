/*-------------------------------------------------------------------------
 *
 * stored_expressions.c
 *	  Remembers the trees of expressions that the catalogs store as text.
 *
 * Each write parses the text of its table's CHECK constraints, generated
 * columns and trigger conditions, and each statement that is rewritten parses
 * its defaults.  A tree follows from its text alone, so the text is the key,
 * and nothing is ever invalidated.  For a simple constraint we also remember
 * the planner's version (EXPRESSION_CACHE-1).  Callers get copies, so the
 * cache can be dropped at any time.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/expression_cache/stored_expressions.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "abreast/cache_memory.h"
#include "abreast/expression_cache.h"
#include "abreast/self_check.h"
#include "abreast/stack_use.h"
#include "access/htup_details.h"
#include "access/transam.h"
#include "catalog/objectaccess.h"
#include "catalog/pg_cast.h"
#include "catalog/pg_language.h"
#include "catalog/pg_proc.h"
#include "executor/executor.h"
#include "expression_cache_internal.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "port/pg_crc32c.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/syscache.h"

#define NUM_BUCKETS			64
#define MAX_CACHE_BYTES		((Size) 512 * 1024)
#define MAX_TEXT_BYTES		((Size) 16 * 1024)

/* A cache that is full starts again after so many misses. */
#define MISSES_WHEN_FULL	4096

typedef struct StoredExpression
{
	struct StoredExpression *next;
	pg_crc32c	checksum;
	Node	   *parsed;
	Expr	   *planned;		/* NULL if it cannot be remembered */
	uint64		planned_version;	/* of the functions, or 0 if never planned */
	char		source[FLEXIBLE_ARRAY_MEMBER];
} StoredExpression;

AbreastCounterGroup StoredCounters = {
	.counter_names = {
		[STORED_HITS] = "hits",
		[STORED_MISSES] = "misses",
		[STORED_PLANNED_HITS] = "planned_hits",
		[STORED_UNPLANNED] = "unplanned",
	}
};

bool		abreast_expression_cache = true;

/* The whole cache is one item, and exists while this context does. */
static MemoryContext cache_context;
static CacheItem cache_item;
static StoredExpression *buckets[NUM_BUCKETS];
static int	misses_when_full;

static void
DropCache(CacheItem *item)
{
	AbreastCacheItemRemove(item);
	MemoryContextDelete(cache_context);
	cache_context = NULL;
	memset(buckets, 0, sizeof(buckets));
	misses_when_full = 0;
}

/* May something be added?  The caller's pin must be the only one. */
static bool
HaveRoom(void)
{
	/* each block doubles the context */
	if (cache_context != NULL && cache_context->mem_allocated >=
		Min(MAX_CACHE_BYTES, AbreastCacheLargestItem()) / 2)
	{
		if (++misses_when_full < MISSES_WHEN_FULL)
			return false;
		DropCache(&cache_item);
	}
	if (cache_context == NULL &&
		AbreastCacheMakeRoom(ALLOCSET_DEFAULT_INITSIZE, 1))
	{
		cache_context = AllocSetContextCreate(TopMemoryContext,
											  "Stored expressions",
											  ALLOCSET_DEFAULT_SIZES);
		cache_item.evict = DropCache;
		AbreastCacheItemAdd(&cache_item, cache_context->mem_allocated);
	}
	return cache_context != NULL;
}

static Node *
CopyIntoCache(const void *tree)
{
	MemoryContext oldcontext = MemoryContextSwitchTo(cache_context);
	Node	   *copy;

	Assert(cache_item.pins == 1);
	copy = copyObjectImpl(tree);
	MemoryContextSwitchTo(oldcontext);

	/* the memory is taken already, so it displaces whatever is not in use */
	if (cache_context->mem_allocated > cache_item.bytes)
		AbreastCacheMakeRoom(cache_context->mem_allocated - cache_item.bytes, 0);
	AbreastCacheItemResize(&cache_item, cache_context->mem_allocated);
	return copy;
}

/*
 * Find or make the entry for a text.  Returns NULL if there is no room for it.
 */
static StoredExpression *
EntryFor(const char *source)
{
	Size		size = strlen(source) + 1;
	pg_crc32c	checksum;
	StoredExpression *entry;

	INIT_CRC32C(checksum);
	COMP_CRC32C(checksum, source, size);
	for (entry = buckets[checksum % NUM_BUCKETS]; entry != NULL;
		 entry = entry->next)
	{
		if (entry->checksum == checksum && strcmp(entry->source, source) == 0)
		{
			AbreastCount(&StoredCounters, STORED_HITS);
			CacheItemUsed(&cache_item);
			return entry;
		}
	}

	AbreastCount(&StoredCounters, STORED_MISSES);
	if (size > MAX_TEXT_BYTES || !HaveRoom())
		return NULL;
	entry = MemoryContextAllocZero(cache_context,
								   offsetof(StoredExpression, source) + size);
	entry->checksum = checksum;
	memcpy(entry->source, source, size);
	entry->parsed = CopyIntoCache(stringToNode(source));
	entry->next = buckets[checksum % NUM_BUCKETS];
	return buckets[checksum % NUM_BUCKETS] = entry;
}

/*
 * Could planning a call of this function depend on more than its row in
 * pg_proc?
 */
static bool
IsUnsafeFunction(Oid function, void *context)
{
	HeapTuple	row;
	bool		is_safe;

	if (function >= FirstUnpinnedObjectId)
		return true;
	row = SearchSysCache1(PROCOID, ObjectIdGetDatum(function));
	if (!HeapTupleIsValid(row))
		return true;

	/* it is not inlined, and anybody may call it */
	is_safe = ((Form_pg_proc) GETSTRUCT(row))->prolang == INTERNALlanguageId &&
		heap_attisnull(row, Anum_pg_proc_proacl, NULL);
	ReleaseSysCache(row);
	return !is_safe;
}

/* A user's operator can gain or lose a negator, which the planner would use. */
static bool
NoteOperator(Oid opno, List **calls)
{
	*calls = lappend_oid(*calls, opno);
	return opno < FirstUnpinnedObjectId;
}

/*
 * Is this a call for one of PostgreSQL's own casts?  Those that the planner
 * folds read nothing but their arguments.  A user's cast can name any built-in
 * function, and some that are marked immutable read the catalogs or the
 * settings.
 */
static bool
IsBuiltInCast(FuncExpr *call)
{
	Oid		   *types;
	int			ntypes;
	Oid			result;
	HeapTuple	row;
	bool		is_built_in;

	if (call->funcformat != COERCE_IMPLICIT_CAST &&
		call->funcformat != COERCE_EXPLICIT_CAST)
		return false;
	result = get_func_signature(call->funcid, &types, &ntypes);
	Assert(ntypes > 0);
	row = SearchSysCache2(CASTSOURCETARGET, ObjectIdGetDatum(types[0]),
						  ObjectIdGetDatum(result));
	if (!HeapTupleIsValid(row))
		return false;
	is_built_in = ((Form_pg_cast) GETSTRUCT(row))->oid < FirstUnpinnedObjectId &&
		((Form_pg_cast) GETSTRUCT(row))->castfunc == call->funcid;
	ReleaseSysCache(row);
	return is_built_in;
}

/*
 * Look for what is not on our list, and collect the calls that must not be
 * folded.
 */
static bool
HasUnsafeNode(Node *node, List **calls)
{
	if (node == NULL)
		return false;
	if (TreeIsTooDeep() ||
		check_functions_in_node(node, IsUnsafeFunction, NULL))
		return true;

	switch (nodeTag(node))
	{
		case T_FuncExpr:
			if (!IsBuiltInCast((FuncExpr *) node))
				*calls = lappend_oid(*calls, ((FuncExpr *) node)->funcid);
			break;
		case T_DistinctExpr:
		case T_OpExpr:
			if (!NoteOperator(((OpExpr *) node)->opno, calls))
				return true;
			break;
		case T_ScalarArrayOpExpr:
			if (!NoteOperator(((ScalarArrayOpExpr *) node)->opno, calls))
				return true;
			break;
		case T_NullTest:
			if (((NullTest *) node)->argisrow)
				return true;
			break;
		case T_ArrayCoerceExpr:
		case T_ArrayExpr:
		case T_BoolExpr:
		case T_BooleanTest:
		case T_CaseExpr:
		case T_CaseTestExpr:
		case T_CoalesceExpr:
		case T_Const:
		case T_List:
		case T_RelabelType:
		case T_Var:
			break;
		default:
			return true;
	}
	return expression_tree_walker(node, HasUnsafeNode, calls);
}

/*
 * Plan a constraint, and remember the result if it folded only built-in casts.
 * To count the calls would not do, since the planner can make two out of one.
 */
static Expr *
PlanConstraint(StoredExpression *entry)
{
	uint64		version = abreast_catalog_versions.functions;
	Node	   *parsed = copyObject(entry->parsed);
	List	   *calls_before = NIL;
	List	   *calls_after = NIL;
	Expr	   *planned = NULL;
	Expr	   *remembered = NULL;

	if (!HasUnsafeNode(parsed, &calls_before))
	{
		planned = expression_planner((Expr *) parsed);
		if (!HasUnsafeNode((Node *) planned, &calls_after) &&
			equal(calls_after, calls_before))
		{
			if (equal(planned, entry->planned))
				remembered = entry->planned;
			else if (entry->planned_version == 0)
				remembered = (Expr *) CopyIntoCache(planned);
		}
	}
	entry->planned = remembered;
	entry->planned_version = version;
	return planned;
}

/*
 * Return a copy of the parsed or the planned tree, or NULL to leave it to
 * stock.
 */
static void *
Recall(const char *source, bool planned)
{
	void	   *volatile tree = NULL;

	if (!abreast_expression_cache || cache_item.pins > 0 || !IsNormalProcessingMode() ||
		StackIsDeep())
		return NULL;

	/* Any allocation can make the caches give way. */
	cache_item.pins = 1;
	PG_TRY();
	{
		StoredExpression *entry = EntryFor(source);

		if (entry != NULL && !planned)
			tree = copyObject(entry->parsed);
		else if (entry != NULL &&
				 entry->planned_version != abreast_catalog_versions.functions)
			tree = PlanConstraint(entry);
		else if (entry != NULL && entry->planned != NULL)
		{
			AbreastCount(&StoredCounters, STORED_PLANNED_HITS);
			tree = copyObject(entry->planned);

			/* planning reads the catalogs, which could take in invalidations */
			Assert(AbreastInvalidationsArePending() ||
				   equal(tree, expression_planner(stringToNode(source))));
		}
	}
	PG_FINALLY();
	{
		cache_item.pins = 0;
	}
	PG_END_TRY();
	return tree;
}

/* Gives what stringToNode() does. */
void *
AbreastReadStoredExpression(const char *source)
{
	void	   *tree = Recall(source, false);

	Assert(tree == NULL || equal(tree, stringToNode(source)));
	return tree != NULL ? tree : stringToNode(source);
}

/*
 * Compile a CHECK constraint in the current context, or return NULL to leave
 * that to stock.  Compiling checks the privileges and calls the hooks, as in
 * stock.
 */
ExprState *
AbreastCompileStoredConstraint(TupleDesc table, const char *source)
{
	Assert(table->constr != NULL);

	/* the hook hears of a cast when it is folded */
	if (table->constr->has_generated_virtual || object_access_hook != NULL)
		return NULL;
	return ExecInitExpr(Recall(source, true), NULL);
}

static void
DefineSettings(void)
{
	DefineCustomBoolVariable("abreast.expression_cache",
							 "Remembers the parsed form of constraints, defaults and trigger conditions.",
							 NULL,
							 &abreast_expression_cache,
							 true,
							 PGC_USERSET, 0,
							 NULL, NULL, NULL);
}

const AbreastDescriptor abreast_expression_cache_descriptor = {
	.define_settings = DefineSettings,
	.obstacle = AbreastCacheObstacle,
	.counters = {&StoredCounters},
};
