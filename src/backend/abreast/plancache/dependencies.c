/*-------------------------------------------------------------------------
 *
 * dependencies.c
 *	  What entries and classes rest on in the catalogs, and how a change
 *	  reaches them.
 *
 * A dependency is a 32-bit key, made from a relation's OID or from the hash of
 * a row in a system cache.  A change to any catalog that is not named here
 * invalidates everything (PLANCACHE-1).
 *
 * Every session hears of every change in its database, and a migration makes
 * thousands.  So we keep an index from each key to all that rests on it, and a
 * change costs one probe and then only what it does invalidate.  Two things
 * with the same key are taken for one, which at worst invalidates too much.
 *
 * A change can arrive whenever a lock is taken, and during an abort.  Taking
 * it in must therefore not allocate, fail, read a catalog or free a plan.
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
#include "port/pg_bitutils.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#define RELATION_KEYS	(-1)	/* in place of a cache's id */

/*
 * The index starts in static memory, with room for the few dozen statements
 * of most sessions.  A larger one is allocated, with a bucket for each key,
 * and freed when it is empty.  It is then small beside the Watches, which
 * count against the limit of the caches.  This must be a power of two.
 */
#define FIRST_BUCKETS	256

/*
 * One key of one entry or class.  All Watches of a key form a ring, of which
 * only one, the leader, is in the bucket's chain.  So a key that thousands of
 * plans rest on is no burden to the others in its bucket.
 */
typedef struct Watch
{
	uint32		key;
	uint32		position;		/* in its KeySet, which can be found by this */
	dlist_node	ring;
	struct Watch *next_leader;	/* if this is a leader */
} Watch;

typedef struct KeySet
{
	Dependencies *owner;
	int			count;
	Watch		watches[FLEXIBLE_ARRAY_MEMBER];
} KeySet;

uint64		CatalogChanges;

/* Those that are still valid.  Their Watches, and no others, are indexed. */
static dlist_head watched = DLIST_STATIC_INIT(watched);

static Watch *first_buckets[FIRST_BUCKETS];
static Watch **buckets = first_buckets;
static uint32 num_buckets = FIRST_BUCKETS;
static uint32 num_leaders;

/* VACUUM changes pg_database too, so we look at the owner ourselves. */
static bool database_changed = true;
static Oid	database_owner;

/* OIDs are dense, so mix the bits: the lowest ones choose the bucket. */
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
	HeapTuple	tuple;
	Form_pg_type form;

	/* a pinned type cannot be dropped or redefined */
	if (type < FirstUnpinnedObjectId)
		return keys;

	/* go on even if the key was there, since it may be something else's */
	keys = DependOnRow(keys, TYPEOID,
					   GetSysCacheHashValue1(TYPEOID, ObjectIdGetDatum(type)));
	tuple = SearchSysCache1(TYPEOID, ObjectIdGetDatum(type));
	if (!HeapTupleIsValid(tuple))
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
		keys = DependOnType(keys,
							TupleDescAttr(RelationGetDescr(relation),
										  i)->atttypid);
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
				if (OidIsValid(rte->relid) &&
					rte->rellockmode == RowExclusiveLock)
					*keys = DependOnColumnTypes(*keys, rte->relid);
			}
			return query_tree_walker((Query *) node, DependOnNode, keys,
									 QTW_IGNORE_JOINALIASES);

		case T_OnConflictExpr:
			if (OidIsValid(((OnConflictExpr *) node)->constraint))
			{
				Datum		oid =
					ObjectIdGetDatum(((OnConflictExpr *) node)->constraint);

				*keys = DependOnRow(*keys, CONSTROID,
									GetSysCacheHashValue1(CONSTROID, oid));
			}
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
	return DependOnExpression(keys, (Node *) query);
}

/* The same for any part of one. */
List *
DependOnExpression(List *keys, Node *expr)
{
	DependOnNode(expr, &keys);
	return keys;
}

/*
 * The link of a chain that points to a key's leader, or else the null one at
 * the chain's end.  Adds the number of leaders that it looked at to *examined.
 */
static inline Watch **
FindLeader(uint32 key, int *examined)
{
	Watch	  **link = &buckets[key & (num_buckets - 1)];

	for (; *link != NULL; link = &(*link)->next_leader)
	{
		++*examined;
		if ((*link)->key == key)
			break;
	}
	return link;
}

/*
 * Keep the chains short, with so many more keys.  Only speed rests on this.
 */
static void
GrowIndex(int more)
{
	uint32		size;
	Watch	  **larger;

	if (num_leaders + more <= num_buckets)
		return;

	/* this can evict, and so change the index, which we read only afterwards */
	size = pg_nextpower2_32(num_leaders + more);
	larger = MemoryContextAllocZero(CacheMemoryContext, size * sizeof(Watch *));

	for (uint32 i = 0; i < num_buckets; i++)
	{
		while (buckets[i] != NULL)
		{
			Watch	   *leader = buckets[i];

			buckets[i] = leader->next_leader;
			leader->next_leader = larger[leader->key & (size - 1)];
			larger[leader->key & (size - 1)] = leader;
		}
	}
	if (buckets != first_buckets)
		pfree(buckets);
	buckets = larger;
	num_buckets = size;
}

/*
 * Record the keys, in the current context.  All that watching them will need
 * is allocated here, so that admission cannot fail half way.
 */
void
SetDependencies(Dependencies *dependencies, List *keys)
{
	KeySet	   *set;

	Assert(!dependencies->valid && dependencies->keys == NULL);

	GrowIndex(list_length(keys));
	set = palloc(offsetof(KeySet, watches) + list_length(keys) * sizeof(Watch));
	set->count = 0;
	foreach_int(key, keys)
	{
		set->watches[set->count].key = (uint32) key;
		set->watches[set->count].position = set->count;
		set->count++;
	}
	dependencies->keys = set;
}

static void
AddWatch(Watch *watch)
{
	int			examined = 0;
	Watch	  **link = FindLeader(watch->key, &examined);

	if (*link != NULL)
	{
		dlist_insert_after(&(*link)->ring, &watch->ring);
		return;
	}
	watch->ring.next = watch->ring.prev = &watch->ring;
	watch->next_leader = NULL;
	*link = watch;
	num_leaders++;
}

static void
RemoveWatch(Watch *watch)
{
	int			examined = 0;
	Watch	  **link = FindLeader(watch->key, &examined);
	Watch	   *heir = dlist_container(Watch, ring, watch->ring.next);

	Assert(*link != NULL && heir->key == watch->key);

	if (heir == watch)
	{
		Assert(*link == watch && num_leaders > 0);
		*link = watch->next_leader;
		num_leaders--;
		return;
	}
	dlist_delete(&watch->ring);
	if (*link == watch)
	{
		heir->next_leader = watch->next_leader;
		*link = heir;
	}
}

/*
 * Begin to watch, for an item that is in the cache.  No change may have arrived
 * since the catalogs were read.
 */
void
WatchDependencies(Dependencies *dependencies, CacheItem *item)
{
	KeySet	   *set = dependencies->keys;

	Assert(!dependencies->valid && set != NULL && item->bytes > 0);

	set->owner = dependencies;
	for (int i = 0; i < set->count; i++)
		AddWatch(&set->watches[i]);
	dependencies->item = item;
	dependencies->valid = true;
	dlist_push_head(&watched, &dependencies->link);
}

/*
 * Stop watching, if we still are.  The item is then of no more use, and is
 * freed by its owner or when the session next waits for its client.
 */
void
ForgetDependencies(Dependencies *dependencies)
{
	KeySet	   *set = dependencies->keys;

	if (!dependencies->valid)
		return;
	dependencies->valid = false;
	dlist_delete(&dependencies->link);
	for (int i = 0; i < set->count; i++)
		RemoveWatch(&set->watches[i]);
	AbreastCacheNoteStale(dependencies->item);

	if (dlist_is_empty(&watched) && buckets != first_buckets)
	{
		Assert(num_leaders == 0);
		pfree(buckets);
		buckets = first_buckets;
		num_buckets = FIRST_BUCKETS;
	}
}

static void
Invalidate(Dependencies *dependencies)
{
	Assert(dependencies->valid);

	ForgetDependencies(dependencies);

	/* a portal or a kept executor may have the plan, and looks only at this */
	if (dependencies->plan != NULL)
		dependencies->plan->is_valid = false;
	AbreastCount(&PlanCacheCounters, PLANS_INVALIDATIONS);
}

void
InvalidateEverything(void)
{
	database_changed = true;
	CatalogChanges++;
	while (!dlist_is_empty(&watched))
		Invalidate(dlist_head_element(Dependencies, link, &watched));
}

/*
 * The self-check, by the slow way: nothing valid rests on a key.  It would make
 * a migration quadratic, so it gives up on the older part of a large cache.
 */
static void
AssertNoneRestsOn(uint32 key)
{
#ifdef USE_ASSERT_CHECKING
	int			patience = FIRST_BUCKETS;
	dlist_iter	iter;

	dlist_foreach(iter, &watched)
	{
		KeySet	   *set = (dlist_container(Dependencies, link, iter.cur))->keys;

		for (int i = 0; i < set->count; i++)
			Assert(set->watches[i].key != key);
		if (--patience == 0)
			break;
	}
#endif
}

static void
InvalidateKey(uint32 changed)
{
	int			examined = 0;
	Watch	   *leader;

	/* whatever is being learned is not indexed yet, and goes by this count */
	CatalogChanges++;

	/* each round removes the leader, and may make another */
	while ((leader = *FindLeader(changed, &examined)) != NULL)
	{
		char	   *watches = (char *) (leader - leader->position);

		Invalidate(((KeySet *) (watches - offsetof(KeySet, watches)))->owner);
	}
	if (examined > 0)
		AbreastCacheNoteExamined(examined);
	AssertNoneRestsOn(changed);
}

/* A relation's cache entry is invalid.  InvalidOid means all of them. */
void
AbreastPlanCacheNoteRelation(Oid relid)
{
	if (OidIsValid(relid))
	{
		InvalidateKey(MakeKey(RELATION_KEYS, relid));
		InvalidateKey(MakeKey(RELATION_KEYS, ANY_RELATION));
	}
	else
		InvalidateEverything();
}

/* A row of a system cache is invalid.  A hash of zero means all of its rows. */
void
AbreastPlanCacheNoteCatalog(int cacheid, uint32 hashvalue)
{
	switch (hashvalue != 0 ? cacheid : RELATION_KEYS)
	{
			/* these change with ordinary DDL and ANALYZE, so we go by the row */
		case CONSTROID:
		case RELNAMENSP:
		case STATRELATTINH:
		case TYPENAMENSP:
		case TYPEOID:
			InvalidateKey(MakeKey(cacheid, hashvalue));
			break;

			/* one key stands for all extended statistics */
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

			/* the rest change seldom, and a new cache is safe by default */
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
		HeapTuple	tuple = SearchSysCache1(DATABASEOID,
											ObjectIdGetDatum(MyDatabaseId));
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
