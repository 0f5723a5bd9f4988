/*-------------------------------------------------------------------------
 *
 * plan_locks.c
 *	  Lists the locks that a hit must take for its plan.
 *
 * The planner locks every index of each table.  A hit locks only those that
 * its executor opens, or that its class rests on (PLANCACHE-3).
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/plancache/trial/plan_locks.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/table.h"
#include "parser/parsetree.h"
#include "private.h"
#include "utils/rel.h"

typedef struct PlanLocksContext
{
	PlannedStmt *stmt;
	List	   *locks;
} PlanLocksContext;

static void
AddIndexLocks(Plan *plan, void *arg)
{
	PlanLocksContext *context = arg;
	List	   *rtable = context->stmt->rtable;
	Oid			index = ScannedIndex(plan);

	if (OidIsValid(index))
		context->locks = AddLock(context->locks, index,
								 rt_fetch(((Scan *) plan)->scanrelid,
										  rtable)->rellockmode);

	/* For a plain INSERT, stock too leaves the indexes to the executor. */
	if (!IsA(plan, ModifyTable) ||
		(((ModifyTable *) plan)->operation == CMD_INSERT &&
		 ((ModifyTable *) plan)->onConflictAction == ONCONFLICT_NONE))
		return;
	foreach_int(target, ((ModifyTable *) plan)->resultRelations)
	{
		Relation	table = table_open(rt_fetch(target, rtable)->relid, NoLock);

		foreach_oid(written, RelationGetIndexList(table))
			context->locks = AddLock(context->locks, written, RowExclusiveLock);
		table_close(table, NoLock);
	}
}

/*
 * The locks on the partitions and indexes that a plan uses, beyond those of
 * its query.
 */
List *
PlanLocks(PlannedStmt *stmt, Query *query)
{
	/*
	 * start with the query's, so that they are not added, and cut them off at
	 * the end
	 */
	PlanLocksContext context = {stmt, AddQueryLocks(NIL, query)};
	int			held = list_length(context.locks);

	foreach_node(RangeTblEntry, rte, stmt->rtable)
	{
		if (rte->rtekind == RTE_RELATION)
			context.locks = AddLock(context.locks, rte->relid,
									rte->rellockmode);
	}
	VisitPlans(stmt, AddIndexLocks, &context);
	return list_copy_tail(context.locks, held);
}
