/*-------------------------------------------------------------------------
 *
 * simplified.c
 *	  Forgets the expressions that PostgreSQL has simplified and then cached.
 *
 * Those are a domain's checks, an index's expressions and predicate, and a
 * partition key.  A user's function in one may have been inlined or run, under
 * the search path, the role and the settings of that moment.  No other session
 * may get the result (PARKED_BACKENDS-46).
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/parked_backends/simplified.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "abreast/parked_backends_reset.h"
#include "access/htup_details.h"
#include "access/transam.h"
#include "catalog/pg_language.h"
#include "catalog/pg_proc.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "parked_internal.h"
#include "storage/sinval.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#define MAX_SIMPLIFIED 128

typedef struct Simplified
{
	int		   *flags;			/* of a domain's entry, which is never freed */
	int			loaded;			/* the flag that says that it has its checks */
	Oid			index;			/* these two are set if flags is NULL */
	Oid			table;
} Simplified;

static Simplified simplified[MAX_SIMPLIFIED];
static int	num_simplified;

/* One in C is not inlined, and is trusted if it says that it is immutable. */
static bool
IsUsersFunction(Oid function, void *context)
{
	HeapTuple	tuple;
	Oid			language;

	if (function < FirstNormalObjectId)
		return false;
	tuple = SearchSysCache1(PROCOID, ObjectIdGetDatum(function));
	if (!HeapTupleIsValid(tuple))
		return true;
	language = ((Form_pg_proc) GETSTRUCT(tuple))->prolang;
	ReleaseSysCache(tuple);
	return language != ClanguageId && language != INTERNALlanguageId;
}

static bool
CallsUsersFunction(Node *node, void *context)
{
	return node != NULL &&
		(check_functions_in_node(node, IsUsersFunction, NULL) ||
		 expression_tree_walker(node, CallsUsersFunction, NULL));
}

static void
NoteSimplified(Node *expression, Simplified item)
{
	if (!MayEverPark() || !CallsUsersFunction(expression, NULL))
		return;
	for (int i = 0; i < num_simplified; i++)
	{
		if (simplified[i].flags == item.flags && simplified[i].index == item.index)
			return;
	}
	if (num_simplified < MAX_SIMPLIFIED)
		simplified[num_simplified++] = item;
	else
		NoteObstacle(PARK_NOT_SESSION_STATE);
}

void
AbreastNoteDomainCheck(Expr *check, int *flags, int loaded)
{
	Simplified	item = {0};

	item.flags = flags;
	item.loaded = loaded;
	NoteSimplified((Node *) check, item);
}

void
AbreastNoteIndexExpression(Relation index, List *expressions)
{
	Simplified	item = {0};

	item.index = RelationGetRelid(index);
	item.table = index->rd_index->indrelid;
	NoteSimplified((Node *) expressions, item);
}

/* The key is copied into the constraint of each partition, at every level. */
void
AbreastNotePartitionKey(Node *expressions)
{
	if (MayEverPark() && CallsUsersFunction(expressions, NULL))
		NoteObstacle(PARK_NOT_SESSION_STATE);
}

/* This reaches the plans and the kept executors too, but no other process. */
static void
ForgetRelation(Oid relation)
{
	SharedInvalidationMessage message = {0};

	message.rc.id = SHAREDINVALRELCACHE_ID;
	message.rc.dbId = MyDatabaseId;
	message.rc.relId = relation;
	LocalExecuteInvalidationMessage(&message);
}

void
ForgetSimplifiedExpressions(void)
{
	while (num_simplified > 0)
	{
		Simplified *item = &simplified[--num_simplified];

		if (item->flags != NULL)
			*item->flags &= ~item->loaded;
		else
		{
			ForgetRelation(item->index);
			ForgetRelation(item->table);
		}
	}
}
