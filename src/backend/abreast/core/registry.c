/*-------------------------------------------------------------------------
 *
 * registry.c
 *	  Sets up each mechanism that abreast/registry.h lists.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/core/registry.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "abreast/core.h"
#include "abreast/later_release.h"
#include "abreast/places.h"
#include "miscadmin.h"
#include "storage/shmem.h"
#include "utils/guc.h"

const AbreastMechanism AbreastMechanisms[] = {
#define ABREAST_MECHANISM(setting, off) \
	{#setting, #off, &abreast_##setting##_descriptor},
#include "abreast/registry.h"
#undef ABREAST_MECHANISM
	{0}
};

/*
 * Define the abreast.* settings, and make the counters known.
 *
 * The settings are custom variables, as an extension's are.  So stock
 * PostgreSQL accepts a configuration file that holds them, and its table of
 * settings, which extensions can see, is unchanged.  The prefix is reserved
 * only when the preloaded libraries are loaded, as an extension's is, so that
 * a name which we do not know gets a warning and does not keep the server from
 * starting.
 */
void
AbreastDefineSettings(void)
{
	/* guc.c allows start-up-only variables just while this is set */
	Assert(!process_shared_preload_libraries_in_progress);
	process_shared_preload_libraries_in_progress = true;

	AbreastDefineLeftOutSettings();
	foreach_mechanism(mechanism)
	{
		const AbreastDescriptor *code = mechanism->code;

		if (AbreastWhyLeftOut(mechanism))
			continue;
		for (int i = 0; i < lengthof(code->counters) && code->counters[i]; i++)
		{
			code->counters[i]->mechanism = mechanism->setting;
			AbreastRegisterCounterGroup(code->counters[i]);
		}
		code->define_settings();
		AbreastNoteSwitch(mechanism);
		if (AbreastWhyStandingDown(mechanism))
			AbreastTurnOffByDefault(mechanism);
	}

	process_shared_preload_libraries_in_progress = false;
}

Size
AbreastShmemSize(void)
{
	Size		size = add_size(AbreastPlacesShmemSize(),
								AbreastCountersShmemSize());

	size = add_size(size, AbreastLaterReleaseShmemSize());
	foreach_mechanism(mechanism)
	{
		if (mechanism->code->shmem_size)
			size = add_size(size, mechanism->code->shmem_size());
	}
	return size;
}

/*
 * Create or attach to our shared memory.  This runs before PostgreSQL sets up
 * its own structures, so none of those may be used yet, except LWLocks.
 */
void
AbreastShmemInit(void)
{
	AbreastPlacesShmemInit();
	AbreastCountersShmemInit();
	AbreastLaterReleaseShmemInit();
	foreach_mechanism(mechanism)
	{
		if (mechanism->code->shmem_init)
			mechanism->code->shmem_init();
	}
}

bool
AbreastMechanismIsTurnedOn(const AbreastMechanism *mechanism)
{
	char		name[NAMEDATALEN];

	snprintf(name, sizeof(name), "abreast.%s", mechanism->setting);
	return !AbreastWhyLeftOut(mechanism) &&
		strcmp(GetConfigOption(name, false, false), mechanism->off) != 0;
}

/*
 * Why a mechanism does nothing in this process, or NULL if it works or has
 * merely been turned off.  Shared memory must exist.
 */
const char *
AbreastMechanismObstacle(const AbreastMechanism *mechanism)
{
	if (AbreastMechanismIsTurnedOn(mechanism))
		return mechanism->code->obstacle ? mechanism->code->obstacle() : NULL;
	return AbreastWhyLeftOut(mechanism) ? AbreastWhyLeftOut(mechanism) :
		AbreastWhyStandingDown(mechanism);
}
