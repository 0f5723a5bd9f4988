/*-------------------------------------------------------------------------
 *
 * withheld.c
 *	  The mechanisms that this build leaves out, and those that stand down.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/core/withheld.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "abreast/core.h"
#include "abreast/this_build.h"
#include "utils/guc.h"

typedef struct Withheld
{
	const char *setting;
	const char *reason;
	const char *off;
} Withheld;

/*
 * The registry needs a descriptor for each mechanism, even if its code is
 * absent.
 */
#define BARE_DESCRIPTOR(setting, off, reason) \
	const AbreastDescriptor abreast_##setting##_descriptor = {0};
#define LEFT_OUT_ROW(setting, off, reason) {#setting, reason, off},
#define STANDING_DOWN_ROW(setting, reason) {setting, reason, NULL},
#define SETTING_ROW(setting, context) setting,
#define CONTEXT_ROW(setting, context) context,

FOR_EACH_LEFT_OUT_MECHANISM(BARE_DESCRIPTOR)

/* Each of these ends with a NULL setting. */
static const Withheld left_out[] = {FOR_EACH_LEFT_OUT_MECHANISM(LEFT_OUT_ROW) {0}};
static const Withheld standing_down[] = {FOR_EACH_MECHANISM_STANDING_DOWN(STANDING_DOWN_ROW) {0}};
static const char *const left_out_settings[] = {FOR_EACH_LEFT_OUT_SETTING(SETTING_ROW) NULL};

static const GucContext left_out_contexts[] = {FOR_EACH_LEFT_OUT_SETTING(CONTEXT_ROW) PGC_INTERNAL};

/* The setting's row, or the empty one at the end. */
static const Withheld *
FindWithheld(const Withheld *row, const char *setting)
{
	while (row->setting != NULL && strcmp(row->setting, setting) != 0)
		row++;
	return row;
}

/*
 * Accept any value for the settings of the code that is absent, from those who
 * could otherwise set them.  Configurations and applications that do so then
 * work with every build.
 */
void
AbreastDefineLeftOutSettings(void)
{
	static char names[lengthof(left_out_settings)][NAMEDATALEN];
	static char *values[lengthof(left_out_settings)];

	for (int i = 0; left_out_settings[i] != NULL; i++)
	{
		const char *off = FindWithheld(left_out, left_out_settings[i])->off;

		snprintf(names[i], NAMEDATALEN, "abreast.%s", left_out_settings[i]);
		DefineCustomStringVariable(names[i],
								   "Has no effect, because this build leaves its mechanism out.",
								   NULL,
								   &values[i],
								   off ? off : "",
								   left_out_contexts[i], 0,
								   NULL, NULL, NULL);
	}
}

const char *
AbreastWhyLeftOut(const AbreastMechanism *mechanism)
{
	return FindWithheld(left_out, mechanism->setting)->reason;
}

const char *
AbreastWhyStandingDown(const AbreastMechanism *mechanism)
{
	return FindWithheld(standing_down, mechanism->setting)->reason;
}
