/*-------------------------------------------------------------------------
 *
 * late_settings.c
 *	  Which of a client's options a new process would not know yet.
 *
 * A new process takes any value for a setting of a library that it has yet to
 * load, and only warns of a wrong one when it does load that.  A library that
 * an earlier session has left behind must not make the same option fatal.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/parked_backends/late_settings.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "abreast/parked_backends_reset.h"
#include "parked_internal.h"

#define MAX_PREFIXES 32

/* For each prefix, the first setting that a session's library has defined. */
static const char *late_names[MAX_PREFIXES];
static int	num_late_names;

/* Does the name have the prefix of a library that a session has loaded? */
bool
AbreastSettingIsLate(const char *name)
{
	const char *dot = strchr(name, GUC_QUALIFIER_SEPARATOR);

	for (int i = 0; dot != NULL && i < num_late_names; i++)
	{
		if (pg_strncasecmp(name, late_names[i], dot - name + 1) == 0)
			return true;
	}
	return false;
}

/* A library is defining a setting.  guc.c never frees its name. */
void
NoteLateSetting(const char *name)
{
	if (!MayEverPark() || strchr(name, GUC_QUALIFIER_SEPARATOR) == NULL ||
		AbreastSettingIsLate(name))
		return;
	if (num_late_names < MAX_PREFIXES)
		late_names[num_late_names++] = name;
	else
		NoteObstacle(PARK_NOT_SESSION_STATE);
}
