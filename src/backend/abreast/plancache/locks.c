/*-------------------------------------------------------------------------
 *
 * locks.c
 *	  Takes the locks that analysis and planning would have taken.
 *
 * A hit never waits.  If a lock is not free, the statement takes stock's path,
 * which waits in stock's order and then reads the catalogs anew (PLANCACHE-3).
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/plancache/locks.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "internal.h"
#include "nodes/nodeFuncs.h"
#include "storage/lmgr.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

/* Add a lock to a list, unless it is there, in the current context. */
List *
AddLock(List *locks, Oid relation, LOCKMODE mode)
{
	RelationLock *lock;

	foreach_ptr(RelationLock, known, locks)
	{
		if (known->relation == relation && known->mode == mode)
			return locks;
	}
	lock = palloc_object(RelationLock);
	lock->relation = relation;
	lock->mode = mode;
	lock->temporary = get_rel_persistence(relation) == RELPERSISTENCE_TEMP;
	return lappend(locks, lock);
}

List *
CopyLocks(List *locks)
{
	List	   *copy = list_copy(locks);
	ListCell   *cell;

	foreach(cell, copy)
		lfirst(cell) = memcpy(palloc_object(RelationLock), lfirst(cell),
							  sizeof(RelationLock));
	return copy;
}

static bool
AddNodeLocks(Node *node, List **locks)
{
	Query	   *query = (Query *) node;

	if (node == NULL || !IsA(node, Query))
		return expression_tree_walker(node, AddNodeLocks, locks);

	foreach_node(RangeTblEntry, rte, query->rtable)
	{
		if (rte->rtekind == RTE_RELATION ||
			(rte->rtekind == RTE_SUBQUERY && OidIsValid(rte->relid)))
			*locks = AddLock(*locks, rte->relid, rte->rellockmode);
		if (rte->rtekind == RTE_SUBQUERY && !query->hasSubLinks)
			AddNodeLocks((Node *) rte->subquery, locks);
	}

	/* only a sublink can hide a query in an expression */
	if (query->hasSubLinks)
		return query_tree_walker(query, AddNodeLocks, locks,
								 QTW_IGNORE_JOINALIASES);
	return AddNodeLocks((Node *) query->cteList, locks);
}

/* Add the locks on all the tables and views of a query. */
List *
AddQueryLocks(List *locks, Query *query)
{
	AddNodeLocks((Node *) query, &locks);
	return locks;
}

static bool
LockIndexes(void *arg)
{
	CachedPlan *plan = arg;

	foreach_node(RangeTblEntry, rte,
				 linitial_node(PlannedStmt, plan->stmt_list)->rtable)
	{
		Relation	table;
		List	   *indexes;

		if (rte->rtekind != RTE_RELATION)
			continue;
		if (!ConditionalLockRelationOid(rte->relid, rte->rellockmode) ||
			!plan->is_valid)
			return false;
		table = table_open(rte->relid, NoLock);
		indexes = RelationGetIndexList(table);
		table_close(table, NoLock);
		foreach_oid(index, indexes)
		{
			if (!ConditionalLockRelationOid(index, rte->rellockmode))
				return false;
		}
	}
	return plan->is_valid;
}

/*
 * Take the locks that planning a statement again would wait for, as its
 * generic plan needs only the indexes that it uses.  Takes none if one is not
 * free.
 */
bool
LockForPlanning(CachedPlan *plan)
{
	return RunGuarded(LockIndexes, plan, true);
}

/* Give back the first so many. */
void
DropLocks(List *locks, int count)
{
	Assert(count >= 0 && count <= list_length(locks));

	for (int i = 0; i < count; i++)
	{
		RelationLock *lock = list_nth(locks, i);

		UnlockRelationOid(lock->relation, lock->mode);
	}
}

/*
 * Take all the locks or none, and then take in changes to the catalogs.  Only
 * afterwards are the dependencies known to hold (PLANCACHE-3).
 */
bool
TakeLocks(List *locks, Dependencies *dependencies)
{
	int			taken = 0;
	bool		temporary = false;

	foreach_ptr(RelationLock, lock, locks)
	{
		if (!ConditionalLockRelationOid(lock->relation, lock->mode))
			break;
		taken++;
		temporary |= lock->temporary;
	}

	/* a lock that the transaction has already brings in nothing */
	AcceptInvalidationMessages();
	WatchDatabaseOwner();
	if (taken < list_length(locks) || !dependencies->valid)
	{
		DropLocks(locks, taken);
		return false;
	}

	/*
	 * As opening the relation would, so that the transaction cannot be
	 * prepared.
	 */
	if (temporary)
		MyXactFlags |= XACT_FLAGS_ACCESSEDTEMPNAMESPACE;
	return true;
}
