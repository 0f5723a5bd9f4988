/*-------------------------------------------------------------------------
 *
 * kept_types.c
 *	  Follows the users' types that the build of an executor has read.
 *
 * A plan stays valid when a row type gains, loses or renames a column, and the
 * next build would copy the new ones.  It even stays valid when a type is
 * dropped, and the next build would fail (EXECUTOR_REUSE-13).
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/executor_reuse/kept_types.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/transam.h"
#include "catalog/pg_type.h"
#include "kept_internal.h"
#include "nodes/nodeFuncs.h"
#include "utils/syscache.h"
#include "utils/typcache.h"

/* The storage of a type that does not exist, or that we cannot vouch for. */
#define NO_STORAGE	'\0'

typedef struct KeptType
{
	Oid			oid;
	char		storage;		/* decides how a computed row is packed */
} KeptType;

static char
StorageOf(Oid type)
{
	HeapTuple	row = SearchSysCache1(TYPEOID, ObjectIdGetDatum(type));
	char		storage;

	if (!HeapTupleIsValid(row))
		return NO_STORAGE;
	storage = ((Form_pg_type) GETSTRUCT(row))->typstorage;
	ReleaseSysCache(row);
	return storage;
}

static void
DependOnType(KeptExecutor *kept, Oid oid)
{
	KeptType   *type;

	if (oid < FirstUnpinnedObjectId)
		return;
	foreach_ptr(KeptType, known, kept->types)
	{
		if (known->oid == oid)
			return;
	}
	type = palloc_object(KeptType);
	type->oid = oid;
	type->storage = StorageOf(oid);

	/* The build may have read the type before a change that it heard of. */
	if (kept->types_version != abreast_catalog_versions.types)
		type->storage = NO_STORAGE;
	kept->types = lappend(kept->types, type);
}

static bool
DependOnTypesIn(Node *node, KeptExecutor *kept)
{
	if (node == NULL)
		return false;
	if (!IsA(node, List) && !IsA(node, TargetEntry) &&
		!IsA(node, SortGroupClause) && !IsA(node, WindowFuncRunCondition))
		DependOnType(kept, exprType(node));
	return expression_tree_walker(node, DependOnTypesIn, kept);
}

/* The build has compiled this expression, from a tree that we have judged. */
void
KeptDependOnExpression(KeptExecutor *kept, ExprState *expression)
{
	/* The arguments of aggregates are in their node's target list or qual. */
	if (expression->expr != NULL && !IsA(expression->expr, AggState))
		DependOnTypesIn((Node *) expression->expr, kept);
}

/* A node has this descriptor, if any.  The plan's validity covers a table's. */
void
KeptDependOnColumns(KeptExecutor *kept, TupleDesc desc)
{
	if (desc == NULL || desc->tdrefcount >= 0)
		return;
	for (int i = 0; i < desc->natts; i++)
		DependOnType(kept, TupleDescAttr(desc, i)->atttypid);
}

/*
 * The build has made this descriptor.  It is a copy of a named type's, or else
 * each column has the default storage of its own type.
 */
void
KeptDependOnRowType(KeptExecutor *kept, TupleDesc copy)
{
	if (copy->tdtypeid != RECORDOID)
		kept->row_types = lappend(kept->row_types, copy);
	else
		KeptDependOnColumns(kept, copy);
}

static bool
ColumnsAreAlike(TupleDesc copy, TupleDesc current)
{
	if (!equalRowTypes(copy, current))
		return false;
	for (int i = 0; i < copy->natts; i++)
	{
		if (TupleDescCompactAttr(copy, i)->attispackable !=
			TupleDescCompactAttr(current, i)->attispackable)
			return false;
	}
	return true;
}

/* Would a build find the same types now?  This may read the catalogs. */
bool
KeptTypesAreCurrent(KeptExecutor *kept)
{
	uint64		version = abreast_catalog_versions.types;

	Assert(kept->item.pins > 0);

	/* Any new table changes the version, so that alone is no reason to go. */
	if (kept->types_version != version)
	{
		foreach_ptr(KeptType, type, kept->types)
		{
			if (type->storage == NO_STORAGE ||
				type->storage != StorageOf(type->oid))
				return false;
		}
		kept->types_version = version;
	}

	foreach_ptr(TupleDescData, copy, kept->row_types)
	{
		TupleDesc	current;

		/*
		 * A plan can outlive the type, and a build has its own error for
		 * that.
		 */
		if (!SearchSysCacheExists1(TYPEOID, ObjectIdGetDatum(copy->tdtypeid)))
			return false;
		current = lookup_type_cache(copy->tdtypeid, TYPECACHE_TUPDESC)->tupDesc;
		if (current == NULL || !ColumnsAreAlike(copy, current))
			return false;
	}
	return true;
}
