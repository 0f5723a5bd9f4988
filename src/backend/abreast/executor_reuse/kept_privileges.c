/*-------------------------------------------------------------------------
 *
 * kept_privileges.c
 *	  Checks privileges for each execution of a kept executor.
 *
 * Nothing is skipped for having passed before (EXECUTOR_REUSE-7).  That would
 * make a hole of any invalidation that we missed.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/executor_reuse/kept_privileges.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/objectaccess.h"
#include "catalog/pg_proc.h"
#include "kept_internal.h"
#include "utils/acl.h"
#include "utils/syscache.h"

typedef struct OwnerCheck
{
	Oid			aggregate;
	Oid			function;
} OwnerCheck;

/*
 * One of the build's checks of this function was made against the aggregate's
 * owner.  The statement may also call it directly, so any others stay the
 * user's.
 */
void
KeptCheckAgainstOwner(KeptExecutor *kept, Oid aggregate, Oid function)
{
	OwnerCheck *check = palloc_object(OwnerCheck);

	check->aggregate = aggregate;
	check->function = function;
	kept->owner_checks = lappend(kept->owner_checks, check);
	kept->user_checks = list_delete_oid(kept->user_checks, function);
}

/*
 * Anybody may call a function that has no list of privileges, and few have one.
 * To see that takes a third of the time of object_aclcheck().
 */
static pg_noinline bool
OrdinaryRoleMayCall(Oid role, Oid function)
{
	HeapTuple	row = SearchSysCache1(PROCOID, ObjectIdGetDatum(function));
	bool		has_list;
	bool		is_missing = false;

	if (!HeapTupleIsValid(row))
		return false;
	has_list = !heap_attisnull(row, Anum_pg_proc_proacl, NULL);
	ReleaseSysCache(row);
	return !has_list ||
		object_aclcheck_ext(ProcedureRelationId, function, role, ACL_EXECUTE,
							&is_missing) == ACLCHECK_OK;
}

static inline bool
MayCall(Oid role, Oid function)
{
	return superuser_arg(role) || OrdinaryRoleMayCall(role, function);
}

static pg_noinline bool
OwnersMayCall(List *checks)
{
	foreach_ptr(OwnerCheck, check, checks)
	{
		HeapTuple	row = SearchSysCache1(PROCOID,
										  ObjectIdGetDatum(check->aggregate));
		Oid			owner;

		if (!HeapTupleIsValid(row))
			return false;
		owner = ((Form_pg_proc) GETSTRUCT(row))->proowner;
		ReleaseSysCache(row);
		if (!MayCall(owner, check->function))
			return false;
	}
	return true;
}

/*
 * May all its functions be called?  If not, the caller must have an executor
 * built, which raises whichever error comes first in stock.
 */
bool
KeptMayCallFunctions(KeptExecutor *kept)
{
	/* Reading the catalogs can make the caches give way. */
	Assert(kept->item.pins > 0);

	foreach_oid(function, kept->user_checks)
	{
		if (!MayCall(GetUserId(), function))
			return false;
	}
	return kept->owner_checks == NIL || OwnersMayCall(kept->owner_checks);
}

/*
 * Check the tables, and then tell the hook of the same functions as a build
 * would, and in the same order.
 */
void
KeptCheckTables(KeptExecutor *kept)
{
	PlannedStmt *stmt = kept->estate->es_plannedstmt;

	/* What a hook allocates must last as long as the execution. */
	Assert(CurrentMemoryContext == kept->workspace);

	ExecCheckPermissions(stmt->rtable, stmt->permInfos, true);
	if (unlikely(object_access_hook != NULL))
	{
		foreach_oid(function, kept->function_oids)
			InvokeFunctionExecuteHook(function);
	}
}
