/*-------------------------------------------------------------------------
 *
 * parked.c
 *	  The view of parked backends.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  contrib/abreast/parked.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "abreast/parked_backends_way.h"
#include "catalog/pg_authid.h"
#include "common/ip.h"
#include "fmgr.h"
#include "funcapi.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/timestamp.h"

typedef enum ParkedColumn
{
	/* Everybody sees these, as in pg_stat_activity. */
	COLUMN_PID,
	COLUMN_DATID,
	COLUMN_DATNAME,
	COLUMN_USESYSID,
	COLUMN_USENAME,

	/* These need the privileges of the role, or of pg_read_all_stats. */
	COLUMN_STATE,
	COLUMN_CLIENT_ADDR,
	COLUMN_PROCESS_START,
	COLUMN_PARKED_SINCE,
	COLUMN_SESSIONS,
} ParkedColumn;

#define NUM_COLUMNS (COLUMN_SESSIONS + 1)

PG_FUNCTION_INFO_V1(abreast_get_parked_backends);

/* Returns false for a Unix socket. */
static bool
AddressToInet(const SockAddr *address, Datum *inet)
{
	int			family = address->addr.ss_family;
	char		host[NI_MAXHOST];

	if ((family != AF_INET && family != AF_INET6) ||
		pg_getnameinfo_all(&address->addr, address->salen, host, sizeof(host),
						   NULL, 0, NI_NUMERICHOST) != 0)
		return false;
	clean_ipv6_addr(family, host);
	*inet = DirectFunctionCall1(inet_in, CStringGetDatum(host));
	return true;
}

Datum
abreast_get_parked_backends(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *rsinfo = (ReturnSetInfo *) fcinfo->resultinfo;
	bool		sees_all = has_privs_of_role(GetUserId(), ROLE_PG_READ_ALL_STATS);
	int			count;
	ParkedBackend *list = AbreastListParkedBackends(&count);

	InitMaterializedSRF(fcinfo, 0);
	for (int i = 0; i < count; i++)
	{
		ParkedBackend *parked = &list[i];
		Datum		values[NUM_COLUMNS] = {0};
		bool		nulls[NUM_COLUMNS] = {0};

		values[COLUMN_PID] = Int32GetDatum(parked->pid);
		values[COLUMN_DATID] = ObjectIdGetDatum(parked->database);
		values[COLUMN_DATNAME] = NameGetDatum(&parked->database_name);
		values[COLUMN_USESYSID] = ObjectIdGetDatum(parked->role);
		values[COLUMN_USENAME] = NameGetDatum(&parked->role_name);
		values[COLUMN_STATE] = CStringGetTextDatum(parked->offered ? "offered" : "parked");
		nulls[COLUMN_CLIENT_ADDR] = !AddressToInet(&parked->client, &values[COLUMN_CLIENT_ADDR]);
		values[COLUMN_PROCESS_START] = TimestampTzGetDatum(parked->started);
		values[COLUMN_PARKED_SINCE] = TimestampTzGetDatum(parked->since);
		values[COLUMN_SESSIONS] = Int64GetDatum(parked->sessions);

		if (!sees_all && !has_privs_of_role(GetUserId(), parked->role))
		{
			for (int column = COLUMN_STATE; column < NUM_COLUMNS; column++)
				nulls[column] = true;
		}
		tuplestore_putvalues(rsinfo->setResult, rsinfo->setDesc, values, nulls);
	}
	return (Datum) 0;
}
