/*-------------------------------------------------------------------------
 *
 * reports.c
 *	  Lists the settings that a client is told of.
 *
 * Each session must be told of all of them.  PostgreSQL finds those few by a
 * scan of all settings, which a process need make only once.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/parked_backends/reports.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "abreast/parked_backends_reset.h"
#include "parked_internal.h"

/* PostgreSQL has fifteen. */
#define MAX_REPORTED 64

/* In the order in which the first session was told. */
static struct config_generic *reported[MAX_REPORTED];
static int	num_reported;

static bool is_complete;

/* A setting has the flag GUC_REPORT.  Returns its argument. */
struct config_generic *
AbreastListReported(struct config_generic *setting)
{
	if (!MayEverPark())
		return setting;
	for (int i = 0; i < num_reported; i++)
	{
		if (reported[i] == setting)
			return setting;
	}
	if (num_reported < MAX_REPORTED)
		reported[num_reported++] = setting;
	else
		NoteObstacle(PARK_NOT_SESSION_STATE);
	return setting;
}

/* Report each to a new client, or return false if this is the first. */
bool
AbreastReportListed(void (*report) (struct config_generic *))
{
	for (int i = 0; is_complete && i < num_reported; i++)
		report(reported[i]);
	return is_complete;
}

void
ForgetReports(void)
{
	Assert(reporting_enabled);

	for (int i = 0; i < num_reported; i++)
	{
		guc_free(reported[i]->last_reported);
		reported[i]->last_reported = NULL;
	}
	reporting_enabled = false;
	is_complete = true;
}
