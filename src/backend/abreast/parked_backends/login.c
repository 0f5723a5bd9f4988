/*-------------------------------------------------------------------------
 *
 * login.c
 *	  Whom a process serves, and what it forgets of them.
 *
 * PostgreSQL's own code decides who gets in.  The checks here can only refuse.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/parked_backends/login.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <locale.h>
#ifndef WIN32
#include <langinfo.h>
#endif

#include "abreast/parked_backends.h"
#include "access/table.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "parked_internal.h"
#include "replication/walsender.h"
#include "storage/bufmgr.h"
#include "storage/proc.h"
#include "utils/builtins.h"
#include "utils/inval.h"
#include "utils/memutils.h"
#include "utils/pg_locale.h"
#include "utils/pgstat_internal.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

bool		abreast_process_is_reused = false;
bool		abreast_between_sessions = false;

/* Those of the first session, and so of all. */
ParkKey		MyParkKey;
static Oid	my_role;
static Oid	my_tablespace;

/* What is in force until a new process has read its database's row. */
static char *postmaster_ctype;
static int	postmaster_message_encoding;

/* What the way in which the client logged in says against parking. */
static ParkVerdict login_verdict = PARK_NOT_RELOAD;

/* Has a role, a database or a schema changed since a session last ended? */
static bool privileges_in_doubt;

/*
 * The other methods call libraries that keep state, or that read their
 * configuration once in a process.
 */
static bool
MethodLeavesNothing(UserAuth method)
{
	switch (method)
	{
		case uaTrust:
		case uaPassword:
		case uaMD5:
		case uaSCRAM:
		case uaPeer:
		case uaCert:
			return true;
		default:
			return false;
	}
}

static bool
IsMyKey(const Port *port)
{
	return strcmp(port->database_name, NameStr(MyParkKey.database)) == 0 &&
		strcmp(port->user_name, NameStr(MyParkKey.role)) == 0;
}

/* Would this client's next connection over TLS be given to us? */
static bool
TlsAllowsReuse(const Port *port)
{
	ParkKey		key;

	return TlsAdmitsOneKey(&port->raddr, &key) && !has_rolreplication(my_role);
}

static ParkVerdict
JudgeLogin(const Port *port)
{
	if (am_walsender)
		return PARK_NOT_COMMAND;
	if (!MethodLeavesNothing(port->hba->auth_method) || port->gss != NULL)
		return PARK_NOT_AUTHENTICATION;
	if (port->ssl_in_use && !TlsAllowsReuse(port))
		return PARK_NOT_TLS;
	return PARK_OK;
}

static void
RememberFirstLogin(const Port *port)
{
	namestrcpy(&MyParkKey.database, port->database_name);
	namestrcpy(&MyParkKey.role, port->user_name);
	my_role = GetAuthenticatedUserId();
	postmaster_ctype = MemoryContextStrdup(TopMemoryContext,
										   setlocale(LC_CTYPE, NULL));
	postmaster_message_encoding = GetMessageEncoding();
}

/* Only a change to a catalog since the client arrived can bring us here. */
static void
RefuseChangedLogin(void)
{
	ereport(FATAL,
			errcode(ERRCODE_CANNOT_CONNECT_NOW),
			errmsg("role \"%s\" or database \"%s\" was changed during authentication",
				   MyProcPort->user_name, MyProcPort->database_name),
			errhint("Connect again."));
}

/* The client has proved who it is, and from now on counts towards limits. */
void
AbreastAfterAuthentication(void)
{
	if (abreast_process_is_reused)
		NoteAuthenticated();
}

/*
 * InitPostgres() has identified the role.  Whatever let this client reach a
 * reused process, it goes no further with another key (PARKED_BACKENDS-9).
 */
void
AbreastCheckLogin(void)
{
	const Port *port = MyProcPort;

	if (abreast_process_is_reused)
	{
		if (am_walsender || !IsMyKey(port) || GetAuthenticatedUserId() != my_role)
			RefuseChangedLogin();
	}
	else if (port != NULL && max_parked_backends != 0)
		RememberFirstLogin(port);
	else
		return;

	login_verdict = JudgeLogin(port);
}

/*
 * InitPostgres() has read the database's row.  Returns whether this process
 * has the database open already.
 */
bool
AbreastRejoinDatabase(void)
{
	if (!abreast_process_is_reused)
	{
		my_tablespace = MyDatabaseTableSpace;
		return false;
	}

	/* a standby replays the move's commit before it ends our process */
	if (MyDatabaseTableSpace != my_tablespace)
		RefuseChangedLogin();

	/* this discards the count of transactions that were no session's */
	pgstat_update_dbstats(0);
	abreast_between_sessions = false;
	return true;
}

/*
 * pg_db_role_setting has been opened, for four scans that are a sixth of the
 * work of a short connection.  In many clusters it has never had a row.
 */
bool
AbreastCloseIfNoSettings(Relation catalog)
{
	if (!abreast_process_is_reused || RelationGetNumberOfBlocks(catalog) > 0)
		return false;
	table_close(catalog, AccessShareLock);
	return true;
}

/* Must the rules of pg_hba.conf outlive this session's start? */
bool
AbreastNeedsAuthenticationRules(void)
{
	return login_verdict == PARK_OK;
}

ParkVerdict
LoginVerdict(void)
{
	return login_verdict;
}

/*
 * Something is about to look at the catalogs during authentication, perhaps
 * after a long wait for the client.  A new process would miss its caches here.
 */
void
AbreastFreshenCaches(void)
{
	if (abreast_between_sessions)
		AcceptInvalidationMessages();
}

/*
 * Authentication may be about to wait, for the client or for another server.
 * A new process is in no database by then, so its snapshot of the catalogs
 * holds up no command such as CREATE INDEX CONCURRENTLY.  Ours would.
 */
void
AbreastDropLoginSnapshot(void)
{
	if (abreast_between_sessions)
		InvalidateCatalogSnapshotConditionally();
}

static void
DoubtPrivileges(Datum arg, int cacheid, uint32 hashvalue)
{
	privileges_in_doubt = true;
}

/* These are what a role's memberships and its search path depend on. */
void
WatchPrivileges(void)
{
	CacheRegisterSyscacheCallback(AUTHMEMROLEMEM, DoubtPrivileges, 0);
	CacheRegisterSyscacheCallback(AUTHOID, DoubtPrivileges, 0);
	CacheRegisterSyscacheCallback(DATABASEOID, DoubtPrivileges, 0);
	CacheRegisterSyscacheCallback(NAMESPACEOID, DoubtPrivileges, 0);

	/* the first login cached memberships before anything listened */
	privileges_in_doubt = true;
}

/*
 * The caches of memberships and of the search path miss a change that arrives
 * while they are being filled.  What they missed must end with the session.
 */
static void
ForgetDoubtfulPrivileges(void)
{
	if (privileges_in_doubt)
		CallSyscacheCallbacks(AUTHMEMROLEMEM, 0);
	privileges_in_doubt = false;
}

/* gettext() goes back to the codeset of LC_CTYPE only if it is told to. */
static void
ForgetMessageCodeset(void)
{
#if defined(ENABLE_NLS) && !defined(WIN32)
	const char *domain = textdomain(NULL);

	if (bind_textdomain_codeset(domain, NULL) != NULL &&
		bind_textdomain_codeset(domain, nl_langinfo(CODESET)) == NULL)
		elog(FATAL, "could not restore the codeset of messages: %m");
#endif
}

/*
 * Become nobody, in no encoding.  The encoding matters to authentication: the
 * postmaster has compiled the rules' regular expressions to match bytes.
 */
void
ForgetLogin(void)
{
	AbreastForgetUserIds();
	ForgetDoubtfulPrivileges();
	if (MyClientConnectionInfo.authn_id != NULL)
		pfree(unconstify(char *, MyClientConnectionInfo.authn_id));
	memset(&MyClientConnectionInfo, 0, sizeof(MyClientConnectionInfo));

	/* a packet can ask for logical replication, and then for none */
	am_db_walsender = false;

	SetDatabaseEncoding(PG_SQL_ASCII);
	if (strcmp(setlocale(LC_CTYPE, NULL), postmaster_ctype) != 0 &&
		pg_perm_setlocale(LC_CTYPE, postmaster_ctype) == NULL)
		elog(FATAL, "could not restore LC_CTYPE \"%s\"", postmaster_ctype);
	SetMessageEncoding(postmaster_message_encoding);
	ForgetMessageCodeset();
}
