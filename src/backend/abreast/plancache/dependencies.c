/*-------------------------------------------------------------------------
 *
 * dependencies.c
 *	  What entries and classes rest on in the catalogs, and how a change reaches them.
 *
 * A dependency is a 32-bit key, made from a relation's OID or from the hash of a
 * row in a system cache.  A change to any catalog that is not named here
 * invalidates everything (PLANCACHE-1).
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/plancache/dependencies.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/relation.h"
#include "access/transam.h"
#include "catalog/pg_database.h"
#include "catalog/pg_type.h"
#include "common/hashfn.h"
#include "internal.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#define RELATION_KEYS	(-1)	/* in place of a cache's id */
#define FILTER_BITS		32768

uint64		CatalogChanges;

/* Those that are still valid. */
static dlist_head watched = DLIST_STATIC_INIT(watched);

/* A bit is set for each of their keys, so most changes need no search. */
static uint8 filter[FILTER_BITS / 8];

/* VACUUM changes pg_database too, so we look at the owner ourselves. */
static bool database_changed = true;
static Oid	database_owner;

static inline uint32
MakeKey(int cacheid, uint32 hashvalue)
{
	return murmurhash32(hashvalue + murmurhash32(cacheid));
}

List *
DependOnRow(List *keys, int cacheid, uint32 hashvalue)
{
	return list_append_unique_int(keys, (int) MakeKey(cacheid, hashvalue));
}

List *
DependOnRelation(List *keys, Oid relid)
{
	return DependOnRow(keys, RELATION_KEYS, relid);
}

/* Depend on a type that is not built in, and on what it is made of. */
List *
DependOnType(List *keys, Oid type)
{
	int			known = list_length(keys);
	HeapTuple	tuple;
	Form_pg_type form;

	if (type < FirstUnpinnedObjectId)
		return keys;
	keys = DependOnRow(keys, TYPEOID, GetSysCacheHashValue1(TYPEOID, ObjectIdGetDatum(type)));
	if (list_length(keys) == known || (tuple = SearchSysCache1(TYPEOID, ObjectIdGetDatum(type))) == NULL)
		return keys;

	form = (Form_pg_type) GETSTRUCT(tuple);
	if (OidIsValid(form->typrelid))
		keys = DependOnRelation(keys, form->typrelid);
	keys = DependOnType(DependOnType(keys, form->typbasetype), form->typelem);
	ReleaseSysCache(tuple);
	return keys;
}

/* A column that a write leaves out takes its domain's default. */
static List *
DependOnColumnTypes(List *keys, Oid relid)
{
	Relation	relation = relation_open(relid, NoLock);

	for (int i = 0; i < RelationGetNumberOfAttributes(relation); i++)
		keys = DependOnType(keys, TupleDescAttr(RelationGetDescr(relation), i)->atttypid);
	relation_close(relation, NoLock);
	return keys;
}

static bool
DependOnNode(Node *node, List **keys)
{
	if (node == NULL)
		return false;

	switch (nodeTag(node))
	{
		case T_Query:
			foreach_node(RangeTblEntry, rte, ((Query *) node)->rtable)
			{
				if (OidIsValid(rte->relid))
					*keys = DependOnRelation(*keys, rte->relid);
				if (OidIsValid(rte->relid) && rte->rellockmode == RowExclusiveLock)
					*keys = DependOnColumnTypes(*keys, rte->relid);
			}
			return query_tree_walker((Query *) node, DependOnNode, keys, QTW_IGNORE_JOINALIASES);

		case T_OnConflictExpr:
			if (OidIsValid(((OnConflictExpr *) node)->constraint))
				*keys = DependOnRow(*keys, CONSTROID,
									GetSysCacheHashValue1(CONSTROID, ObjectIdGetDatum(((OnConflictExpr *) node)->constraint)));
			break;

		case T_Var:
			*keys = DependOnType(*keys, ((Var *) node)->vartype);
			return false;

			/* any other expression takes its type from its arguments */
		case T_Aggref:
		case T_ArrayCoerceExpr:
		case T_ArrayExpr:
		case T_CoerceToDomain:
		case T_CoerceViaIO:
		case T_Const:
		case T_ConvertRowtypeExpr:
		case T_FieldSelect:
		case T_FieldStore:
		case T_FuncExpr:
		case T_JsonConstructorExpr:
		case T_JsonExpr:
		case T_OpExpr:
		case T_Param:
		case T_RelabelType:
		case T_RowExpr:
		case T_WindowFunc:
			*keys = DependOnType(*keys, exprType(node));
			break;

		default:
			break;
	}
	return expression_tree_walker(node, DependOnNode, keys);
}

/* Depend on the relations and types of a query, which is locked. */
List *
DependOnQuery(List *keys, Query *query)
{
	DependOnNode((Node *) query, &keys);
	return keys;
}

/* Begin to watch.  No change may have arrived since the catalogs were read. */
void
WatchDependencies(Dependencies *dependencies)
{
	foreach_int(key, dependencies->keys)
		filter[(uint32) key % FILTER_BITS / 8] |= 1 << (uint32) key % 8;
	dependencies->valid = true;
	dlist_push_head(&watched, &dependencies->link);
}

void
ForgetDependencies(Dependencies *dependencies)
{
	if (dependencies->valid)
		dlist_delete(&dependencies->link);
	dependencies->valid = false;
}

static void
Invalidate(Dependencies *dependencies)
{
	ForgetDependencies(dependencies);
	if (dependencies->plan != NULL)
		dependencies->plan->is_valid = false;
	AbreastCount(&PlanCacheCounters, PLANS_INVALIDATIONS);
	CacheNoteStale();
}

void
InvalidateEverything(void)
{
	database_changed = true;
	CatalogChanges++;
	while (!dlist_is_empty(&watched))
		Invalidate(dlist_head_element(Dependencies, link, &watched));
}

static void
InvalidateKey(uint32 changed)
{
	uint32		bit = changed % FILTER_BITS;
	bool		bit_is_used = false;
	dlist_mutable_iter iter;

	CatalogChanges++;
	if (dlist_is_empty(&watched) || !(filter[bit / 8] & (1 << bit % 8)))
		return;

	dlist_foreach_modify(iter, &watched)
	{
		Dependencies *dependencies = dlist_container(Dependencies, link, iter.cur);

		foreach_int(key, dependencies->keys)
		{
			if ((uint32) key == changed)
			{
				Invalidate(dependencies);
				break;
			}
			bit_is_used |= (uint32) key % FILTER_BITS == bit;
		}
	}
	if (!bit_is_used)
		filter[bit / 8] &= ~(1 << bit % 8);
}

/* A relation's cache entry is invalid.  InvalidOid means all of them. */
void
PlanCacheNoteRelation(Oid relid)
{
	if (OidIsValid(relid))
		InvalidateKey(MakeKey(RELATION_KEYS, relid));
	else
		InvalidateEverything();
}

/* A row of a system cache is invalid.  A hash of zero means all of its rows. */
void
PlanCacheNoteCatalog(int cacheid, uint32 hashvalue)
{
	switch (hashvalue != 0 ? cacheid : RELATION_KEYS)
	{
		case CONSTROID:
		case RELNAMENSP:
		case STATRELATTINH:
		case TYPENAMENSP:
		case TYPEOID:
			InvalidateKey(MakeKey(cacheid, hashvalue));
			break;

		case STATEXTDATASTXOID:
			InvalidateKey(MakeKey(cacheid, 0));
			break;

			/* a change to these comes with one to its relation or its type */
		case ATTNAME:
		case ATTNUM:
		case INDEXRELID:
		case PARTRELID:
		case RELOID:
		case RULERELNAME:
		case SEQRELID:
		case STATEXTNAMENSP:
		case STATEXTOID:
			break;

		case DATABASEOID:
			database_changed = true;
			CatalogChanges++;
			break;

		default:
			InvalidateEverything();
			break;
	}
}

/*
 * The database's owner has the rights of pg_database_owner.  Call this before
 * relying on anything, and before learning anything.
 */
void
WatchDatabaseOwner(void)
{
	if (unlikely(database_changed))
	{
		uint64		changes = CatalogChanges;
		HeapTuple	tuple = SearchSysCache1(DATABASEOID, ObjectIdGetDatum(MyDatabaseId));
		Oid			owner;

		if (tuple == NULL)
			elog(ERROR, "cache lookup failed for database %u", MyDatabaseId);
		owner = ((Form_pg_database) GETSTRUCT(tuple))->datdba;
		ReleaseSysCache(tuple);

		/* if more changed meanwhile, assume the worst */
		if (owner != database_owner || changes != CatalogChanges)
			InvalidateEverything();
		database_owner = owner;
		database_changed = false;
	}
}
