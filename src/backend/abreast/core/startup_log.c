/*-------------------------------------------------------------------------
 *
 * startup_log.c
 *	  The line in the server's log that says which mechanisms are in use.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/core/startup_log.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "abreast/core.h"
#include "lib/stringinfo.h"

/*
 * Each mechanism goes by the name of its setting.  One that is not in use has
 * the reason after its name, unless the user has merely turned it off.
 */
void
AbreastLogMechanisms(void)
{
	StringInfoData used;
	StringInfoData unused;

	initStringInfo(&used);
	initStringInfo(&unused);
	foreach_mechanism(mechanism)
	{
		const char *obstacle = AbreastMechanismObstacle(mechanism);
		StringInfo	list = AbreastMechanismIsTurnedOn(mechanism) &&
			obstacle == NULL ? &used : &unused;

		appendStringInfo(list, "%s%s", list->len > 0 ? ", " : "",
						 mechanism->setting);
		if (obstacle != NULL)
			appendStringInfo(list, " (%s)", obstacle);
	}

	ereport(LOG,
			(errmsg("version %s; mechanisms in use: %s; not in use: %s",
					PG_VERSION,
					used.len > 0 ? used.data : _("none"),
					unused.len > 0 ? unused.data : _("none"))));
	pfree(used.data);
	pfree(unused.data);
}
