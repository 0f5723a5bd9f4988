/*-------------------------------------------------------------------------
 *
 * membership.c
 *	  A parked backend leaves the ProcArray and its database, and comes back.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/parked_backends/membership.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "access/xlog.h"
#include "catalog/pg_authid.h"
#include "catalog/pg_database.h"
#include "handover.h"
#include "storage/lock.h"
#include "storage/proc.h"
#include "storage/procarray.h"
#include "utils/builtins.h"
#include "utils/injection_point.h"
#include "utils/inval.h"
#include "utils/syscache.h"

static bool out_of_array;

/* What we last read about our database and role, and whether it still holds. */
static bool login_is_known;
static bool login_is_ours;
static bool role_may_replicate;

static void
DoubtLogin(Datum arg, int cacheid, uint32 hashvalue)
{
	login_is_known = false;
}

/* While these catalogs do not change, an arrival needs no transaction. */
void
WatchLoginCatalogs(void)
{
	CacheRegisterSyscacheCallback(DATABASEOID, DoubtLogin, 0);
	CacheRegisterSyscacheCallback(AUTHOID, DoubtLogin, 0);
}

static bool
DatabaseIsUnchanged(void)
{
	HeapTuple	tuple = SearchSysCache1(DATABASEOID, ObjectIdGetDatum(MyDatabaseId));
	Form_pg_database form;
	bool		unchanged;

	if (!HeapTupleIsValid(tuple))
		return false;
	form = (Form_pg_database) GETSTRUCT(tuple);
	unchanged = form->dattablespace == MyDatabaseTableSpace &&
		!database_is_invalid_form(form) && LocaleIsUnchanged(tuple) &&
		namestrcmp(&form->datname, NameStr(MyParkSlot->key.database)) == 0;
	ReleaseSysCache(tuple);
	return unchanged;
}

static bool
RoleIsUnchanged(void)
{
	HeapTuple	tuple = SearchSysCache1(AUTHOID, ObjectIdGetDatum(MyParkSlot->role));
	bool		unchanged;

	if (!HeapTupleIsValid(tuple))
		return false;
	unchanged = namestrcmp(&((Form_pg_authid) GETSTRUCT(tuple))->rolname,
						   NameStr(MyParkSlot->key.role)) == 0;
	ReleaseSysCache(tuple);
	return unchanged;
}

static void
ReadLogin(void)
{
	SetCurrentStatementStartTimestamp();
	StartTransactionCommand();

	/* An invalidation that comes while we read clears this again. */
	login_is_known = true;
	login_is_ours = DatabaseIsUnchanged() && RoleIsUnchanged();
	role_may_replicate = has_rolreplication(MyParkSlot->role);
	CommitTransactionCommand();
}

/* Become invisible to whoever counts or signals backends. */
void
LeaveDatabase(void)
{
	if (out_of_array)
		return;
	Assert(!IsTransactionOrTransactionBlock());
	Assert(!TransactionIdIsValid(MyProc->xmin));

	ProcArrayRemove(MyProc, InvalidTransactionId);
	out_of_array = true;
	MyProc->databaseId = InvalidOid;

	/*
	 * The limits on connections count only those that have this set.  roleId
	 * stays, or a role that signals its own session just as that ends would
	 * be denied the right to.
	 */
	MyProc->isRegularBackend = false;
}

/* An exit needs this too, since it takes us out of the array. */
void
RejoinProcArray(void)
{
	if (!out_of_array)
		return;
	ProcArrayAdd(MyProc);
	out_of_array = false;
}

/*
 * Show that we are in our database, unless a command may already have found it
 * empty (PARKED_BACKENDS-5).  That command waits for us to exit, so we must not
 * wait for it.
 */
static bool
Advertise(void)
{
	LOCKTAG		tag;

	SET_LOCKTAG_OBJECT(tag, InvalidOid, DatabaseRelationId, MyDatabaseId, 0);
	if (LockAcquire(&tag, RowExclusiveLock, true, true) == LOCKACQUIRE_NOT_AVAIL)
		return false;

	/* Outside a transaction, no exit would release the lock. */
	HOLD_INTERRUPTS();
	INJECTION_POINT("abreast-parked-locked", NULL);
	MyProc->databaseId = MyDatabaseId;
	MyProc->recoveryConflictPending = false;
	RejoinProcArray();
	(void) LockRelease(&tag, RowExclusiveLock, true);
	RESUME_INTERRUPTS();
	return true;
}

/* May we serve a client that has asked for our key?  If so, we are back. */
Admission
EnterDatabase(bool over_tls)
{
	Admission	admission = ADMITTED;

	if (!Advertise())
		return NOT_ADMITTED_LOCKED;

	/* A standby replays a rename without evicting anyone. */
	AcceptInvalidationMessages();
	if (!login_is_known)
		ReadLogin();

	/*
	 * Only after a handshake would we see that the client wants a WAL sender,
	 * and the rule that admits our key admits that too.
	 */
	if (!login_is_ours || (ForkedInRecovery && !RecoveryInProgress()))
		admission = NOT_ADMITTED_EVER;
	else if (over_tls && role_may_replicate)
		admission = NOT_ADMITTED_TLS;
	else if (!ProcessMayServe())
		admission = NOT_ADMITTED_STALE;

	if (admission != ADMITTED)
		LeaveDatabase();
	return admission;
}
