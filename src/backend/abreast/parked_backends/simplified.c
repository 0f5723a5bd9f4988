/*-------------------------------------------------------------------------
 *
 * simplified.c
 *	  Forgets the expressions that PostgreSQL has simplified and then cached.
 *
 * Those are a domain's checks, an index's expressions and predicate, and a
 * partition key.  A function in one may have been inlined or run, under the
 * search path, the role and the settings of that moment.  No other session may
 * get the result (PARKED_BACKENDS-20).  The same goes for what PostgreSQL
 * copies from one object's cache to another's, where no invalidation follows.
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
#include "catalog/partition.h"
#include "catalog/pg_cast.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_language.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_publication.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parked_internal.h"
#include "storage/sinval.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#define MAX_SIMPLIFIED 128

typedef struct Simplified
{
	int		   *flags;			/* of a domain's entry, which is never freed */
	int			loaded;			/* the flag that says that it has its checks */
	Oid			relation;		/* an index or a partition, if flags is NULL */
	Oid			table;			/* that index's table */
} Simplified;

static Simplified simplified[MAX_SIMPLIFIED];
static int	num_simplified;

/* If set, this makes the type cache forget which types can be compared. */
static SyscacheCallbackFunction forget_operators;

static bool
CountInputsWalker(Node *node, int *count)
{
	if (node == NULL)
		return false;
	if (IsA(node, Var) || IsA(node, CoerceToDomainValue))
		(*count)++;
	return expression_tree_walker(node, CountInputsWalker, count);
}

static int
CountInputs(Node *node)
{
	int			count = 0;

	CountInputsWalker(node, &count);
	return count;
}

/*
 * Some of PostgreSQL's functions are in SQL, and cast an argument of any type
 * to text, as || and quote_literal() do.  Once such a function is inlined, the
 * cast of a constant is run.
 */
static bool
OutputsConstant(Node *call, Form_pg_proc form)
{
	List	   *arguments = IsA(call, FuncExpr) ? ((FuncExpr *) call)->args :
		IsA(call, OpExpr) ? ((OpExpr *) call)->args : NIL;

	if (form->prolang != SQLlanguageId)
		return false;
	for (int i = 0; i < Min(list_length(arguments), form->pronargs); i++)
	{
		if (IsPolymorphicType(form->proargtypes.values[i]) &&
			CountInputs(list_nth(arguments, i)) == 0)
			return true;
	}
	return false;
}

/* A user can make an operator or a cast of any function, and it is neither. */
static bool
IsBuiltinOperatorOrCast(Node *call, Form_pg_proc form)
{
	HeapTuple	tuple;
	Form_pg_cast cast;
	bool		result;

	if (IsA(call, OpExpr) || IsA(call, DistinctExpr) || IsA(call, NullIfExpr))
		return ((OpExpr *) call)->opno < FirstNormalObjectId;
	if (IsA(call, ScalarArrayOpExpr))
		return ((ScalarArrayOpExpr *) call)->opno < FirstNormalObjectId;
	if (!IsA(call, FuncExpr) || form->pronargs == 0)
		return false;

	tuple = SearchSysCache2(CASTSOURCETARGET,
							ObjectIdGetDatum(form->proargtypes.values[0]),
							ObjectIdGetDatum(form->prorettype));
	if (!HeapTupleIsValid(tuple))
		return false;
	cast = (Form_pg_cast) GETSTRUCT(tuple);
	result = cast->oid < FirstNormalObjectId && cast->castfunc == form->oid;
	ReleaseSysCache(tuple);
	return result;
}

/*
 * A call with no input is run, and even PostgreSQL's immutable functions can
 * read a setting, as quote_ident() and the output of bytea do.  Its operators
 * and its cast functions do not.  A function in C is not inlined, but the
 * defaults of its arguments are.
 */
static bool
CallIsSuspect(Oid function, void *context)
{
	Node	   *call = context;
	bool		is_builtin = function < FirstNormalObjectId;
	bool		is_suspect;
	HeapTuple	tuple;
	Form_pg_proc form;

	tuple = SearchSysCache1(PROCOID, ObjectIdGetDatum(function));
	if (!HeapTupleIsValid(tuple))
		return true;
	form = (Form_pg_proc) GETSTRUCT(tuple);
	is_suspect = form->provolatile == PROVOLATILE_IMMUTABLE &&
		CountInputs(call) == 0 && !IsBuiltinOperatorOrCast(call, form);
	if (is_builtin)
		is_suspect |= OutputsConstant(call, form);
	else
		is_suspect |= form->pronargdefaults > 0 ||
			(form->prolang != ClanguageId && form->prolang != INTERNALlanguageId);
	ReleaseSysCache(tuple);
	return is_suspect;
}

/* Is this a user's row type, or a domain, an array or a range over one? */
static bool
HoldsUsersRows(Oid type)
{
	while (type >= FirstNormalObjectId)
	{
		switch (get_typtype(type))
		{
			case TYPTYPE_COMPOSITE:
				return true;
			case TYPTYPE_DOMAIN:
				type = getBaseType(type);
				break;
			case TYPTYPE_MULTIRANGE:
				type = get_multirange_range(type);
				break;
			case TYPTYPE_RANGE:
				type = get_range_subtype(type);
				break;
			default:
				type = get_element_type(type);
				break;
		}
	}
	return false;
}

/*
 * A cast to a domain is dropped if the domain has no check at that moment.
 * Constant rows are compared by the fields that their type has at that moment.
 */
static bool
IsSuspect(Node *node, void *context)
{
	return node != NULL &&
		(IsA(node, CoerceToDomain) ||
		 ((IsA(node, Const) || IsA(node, RowExpr)) &&
		  CountInputs(node) == 0 && HoldsUsersRows(exprType(node))) ||
		 check_functions_in_node(node, CallIsSuspect, node) ||
		 expression_tree_walker(node, IsSuspect, NULL));
}

/*
 * A call can also be left with no input, as in f(COALESCE('a', VALUE)).  Only
 * simplifying shows that.  Our caller is about to do the same, so any error is
 * the one that it would get, and no user's function is run twice.
 */
static bool
MustBeForgotten(Node *expression)
{
	return MayEverPark() &&
		(IsSuspect(expression, NULL) ||
		 CountInputs(eval_const_expressions(NULL, expression)) !=
		 CountInputs(expression));
}

static void
NoteSimplified(Simplified item)
{
	for (int i = 0; i < num_simplified; i++)
	{
		if (simplified[i].flags == item.flags &&
			simplified[i].relation == item.relation)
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
	if (MustBeForgotten((Node *) check))
		NoteSimplified(item);
}

void
AbreastNoteIndexExpression(Relation index, List *expressions)
{
	Simplified	item = {0};

	item.relation = RelationGetRelid(index);
	item.table = index->rd_index->indrelid;
	if (MustBeForgotten((Node *) expressions))
		NoteSimplified(item);
}

/* The key is copied into the constraint of each partition, at every level. */
void
AbreastNotePartitionKey(Node *expressions)
{
	if (MustBeForgotten(expressions))
		NoteObstacle(PARK_NOT_SESSION_STATE);
}

/*
 * A partition's constraint has those of its ancestors.  That of a default
 * partition changes with its siblings, and its descendants are not told.
 */
void
AbreastNotePartitionConstraint(Relation partition, Relation parent)
{
	Simplified	item = {0};
	Oid			child = RelationGetRelid(parent);
	List	   *ancestors;

	if (!parent->rd_rel->relispartition || !MayEverPark())
		return;
	item.relation = RelationGetRelid(partition);
	ancestors = get_partition_ancestors(child);
	foreach_oid(ancestor, ancestors)
	{
		if (get_default_partition_oid(ancestor) == child)
			NoteSimplified(item);
		child = ancestor;
	}
	list_free(ancestors);
}

/*
 * A table has moved to another schema.  Each of its partitions caches what the
 * publications of its ancestors' schemas demand, and PostgreSQL tells none of
 * them.  So we do, in every process.  They are not locked, and one may be gone.
 */
void
AbreastNoteTableMoved(Relation table, Oid old_schema, Oid new_schema)
{
	if (max_parked_backends == 0 ||
		table->rd_rel->relkind != RELKIND_PARTITIONED_TABLE ||
		(GetSchemaPublications(old_schema) == NIL &&
		 GetSchemaPublications(new_schema) == NIL))
		return;

	foreach_oid(member, find_all_inheritors(RelationGetRelid(table), NoLock, NULL))
	{
		HeapTuple	tuple = SearchSysCache1(RELOID, ObjectIdGetDatum(member));

		if (!HeapTupleIsValid(tuple))
			continue;
		CacheInvalidateRelcacheByTuple(tuple);
		ReleaseSysCache(tuple);
	}
}

/*
 * Whether a row type can be compared or hashed depends on its columns.  The
 * types that contain it copy the answer, and are not told of a change.
 */
void
AbreastNoteFieldProperties(SyscacheCallbackFunction forget)
{
	forget_operators = forget;
}

/* This reaches the plans and the kept executors too, but no other process. */
static void
ForgetRelation(Oid relation)
{
	SharedInvalidationMessage message = {0};

	if (!OidIsValid(relation))
		return;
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
			ForgetRelation(item->relation);
			ForgetRelation(item->table);
		}
	}

	if (forget_operators != NULL)
		forget_operators(0, CLAOID, 0);
	forget_operators = NULL;
}
