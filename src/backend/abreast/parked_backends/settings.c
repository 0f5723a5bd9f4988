/*-------------------------------------------------------------------------
 *
 * settings.c
 *	  The settings and the counters of parked backends.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/parked_backends/settings.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <limits.h>

#include "parked_internal.h"
#include "storage/procnumber.h"
#include "utils/guc.h"

int			max_parked_backends = -1;
int			parked_idle_time = 10000;
bool		force_parking = false;

AbreastCounterGroup ArrivalCounters = {
	.counter_names = {
		[ARRIVAL_REUSED] = "reused",
		[ARRIVAL_REUSED_TLS] = "reused_tls",
		[ARRIVAL_CANCELS] = "cancel_requests",
		[ARRIVAL_HANDED_BACK] = "handed_back",
		[ARRIVAL_NEW_NONE_PARKED] = "forked_none_parked",
		[ARRIVAL_NEW_OTHER_KEY] = "forked_other_login",
		[ARRIVAL_NEW_TLS] = "forked_tls",
		[ARRIVAL_NEW_GSS] = "forked_gss",
		[ARRIVAL_NEW_REPLICATION] = "forked_replication",
		[ARRIVAL_NEW_SLOW_CLIENT] = "forked_slow_client",
		[ARRIVAL_NEW_BAD_PACKET] = "forked_bad_packet",
		[ARRIVAL_NEW_DATABASE_BUSY] = "forked_database_changed",
		[ARRIVAL_NEW_STALE] = "forked_process_stale",
		[ARRIVAL_NEW_LEFT] = "forked_process_left",
		[ARRIVAL_LEFT_IDLE] = "left_idle",
		[ARRIVAL_LEFT_EVICTED] = "left_evicted",
		[ARRIVAL_LEFT_RELOAD] = "left_reload",
		[ARRIVAL_LEFT_SIGNALLED] = "left_signalled",
		[ARRIVAL_LEFT_STALE] = "left_stale",
	}
};

AbreastCounterGroup ParkCounters = {
	.counter_names = {
		[PARK_OK] = "parked",
		[PARK_NOT_LONG_SESSION] = "exited_long_session",
		[PARK_NOT_RARE_KEY] = "exited_rare_login",
		[PARK_NOT_IN_TRANSACTION] = "exited_in_transaction",
		[PARK_NOT_COMMAND] = "exited_command",
		[PARK_NOT_LIBRARY] = "exited_library",
		[PARK_NOT_SESSION_STATE] = "exited_session_state",
		[PARK_NOT_PID_READ] = "exited_pid_read",
		[PARK_NOT_SIGNALLED] = "exited_signalled",
		[PARK_NOT_AUTHENTICATION] = "exited_authentication",
		[PARK_NOT_TLS] = "exited_tls",
		[PARK_NOT_RELOAD] = "exited_reload",
		[PARK_NOT_FUNCTION_CHANGED] = "exited_function_changed",
		[PARK_NOT_OLD] = "exited_old",
		[PARK_NOT_MEMORY] = "exited_memory",
		[PARK_NOT_FULL] = "exited_full",
	}
};

void
DefineParkingSettings(void)
{
	DefineCustomIntVariable("abreast.parked_backends",
							"Sets how many backends may wait to serve another connection.",
							"-1 means half of \"max_connections\". 0 gives each connection a new process.",
							&max_parked_backends,
							-1, -1, MAX_BACKENDS,
							PGC_SIGHUP, 0,
							NULL, NULL, NULL);
	DefineCustomIntVariable("abreast.parked_backend_idle_time",
							"Sets how long a parked backend waits for another session before it exits.",
							NULL,
							&parked_idle_time,
							10000, 1, INT_MAX,
							PGC_SIGHUP, GUC_UNIT_MS,
							NULL, NULL, NULL);
	DefineCustomBoolVariable("abreast.force_parking",
							 "Parks a backend after any session whose state can be reset.",
							 "This is for tests.",
							 &force_parking,
							 false,
							 PGC_SIGHUP, GUC_NOT_IN_SAMPLE,
							 NULL, NULL, NULL);
}
