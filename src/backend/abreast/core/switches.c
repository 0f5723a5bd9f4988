/*-------------------------------------------------------------------------
 *
 * switches.c
 *	  Lets "on" and "off" serve for the switches that are numbers, and changes
 *	  defaults.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/core/switches.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "abreast/core.h"
#include "utils/builtins.h"
#include "utils/guc_tables.h"

/* A mechanism's switch that is an integer setting. */
typedef struct NumericSwitch
{
	const char *name;
	int			on;				/* its default, unless it stands down */
	int			off;
} NumericSwitch;

static NumericSwitch numeric_switches[] = {
#define ABREAST_MECHANISM(setting, off) {0},
#include "abreast/registry.h"
#undef ABREAST_MECHANISM
};
static int	num_numeric_switches;

static struct config_generic *
FindSwitch(const AbreastMechanism *mechanism)
{
	char		name[NAMEDATALEN];

	snprintf(name, sizeof(name), "abreast.%s", mechanism->setting);
	return find_option(name, false, false, ERROR);
}

/* Take note of a switch that has just been defined. */
void
AbreastNoteSwitch(const AbreastMechanism *mechanism)
{
	struct config_generic *setting = FindSwitch(mechanism);

	if (setting->vartype == PGC_INT)
		numeric_switches[num_numeric_switches++] = (NumericSwitch)
	{
		setting->name, ((struct config_int *) setting)->boot_val, pg_strtoint32(mechanism->off)
	};
}

/*
 * Make "off" a switch's default.  The built-in value must change too, since a
 * reload goes back to that when the setting has left the configuration file.
 */
void
AbreastTurnOffByDefault(const AbreastMechanism *mechanism)
{
	struct config_generic *setting = FindSwitch(mechanism);

	SetConfigOption(setting->name, mechanism->off, PGC_POSTMASTER,
					PGC_S_DEFAULT);
	if (setting->vartype == PGC_INT)
		((struct config_int *) setting)->boot_val =
			((struct config_int *) setting)->reset_val;
	else
	{
		Assert(setting->vartype == PGC_BOOL);
		((struct config_bool *) setting)->boot_val = false;
	}
}

/*
 * If an integer setting is a mechanism's switch and the value is a Boolean
 * word, give the number that the word stands for.  guc.c has tried it as a
 * number.
 */
bool
AbreastParseSwitchWord(const char *name, const char *value, int *result)
{
	bool		on;

	for (int i = 0; i < num_numeric_switches; i++)
	{
		if (strcmp(name, numeric_switches[i].name) == 0 &&
			parse_bool(value, &on))
		{
			*result = on ? numeric_switches[i].on : numeric_switches[i].off;
			return true;
		}
	}
	return false;
}
