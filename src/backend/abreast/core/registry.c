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
#include "abreast/places.h"
#include "miscadmin.h"
#include "storage/shmem.h"
#include "utils/guc.h"

const AbreastMechanism *const AbreastMechanisms[] = {
#define ABREAST_MECHANISM(descriptor) &(descriptor),
#include "abreast/registry.h"
#undef ABREAST_MECHANISM
	NULL
};

/*
 * Define the abreast.* settings, and make the counters known.
 *
 * The settings are custom variables, as an extension's are.  So stock PostgreSQL
 * accepts a configuration file that holds them, and its table of settings,
 * which extensions can see, is unchanged.  The prefix is reserved only when the
 * preloaded libraries are loaded, as an extension's is, so that a name which we
 * do not know gets a warning and does not keep the server from starting.
 */
void
AbreastDefineSettings(void)
{
	/* guc.c allows start-up-only variables just while this is set */
	Assert(!process_shared_preload_libraries_in_progress);
	process_shared_preload_libraries_in_progress = true;

	DefineLeftOutSettings();
	for (int i = 0; AbreastMechanisms[i] != NULL; i++)
	{
		const AbreastMechanism *mechanism = AbreastMechanisms[i];

		if (WhyLeftOut(mechanism))
			continue;
		for (int j = 0; j < lengthof(mechanism->counters) && mechanism->counters[j]; j++)
			RegisterCounterGroup(mechanism->counters[j]);
		mechanism->define_settings();
		NoteSwitch(mechanism);
		if (WhyStandingDown(mechanism))
			TurnOffByDefault(mechanism);
	}

	process_shared_preload_libraries_in_progress = false;
}

Size
AbreastShmemSize(void)
{
	Size		size = add_size(AbreastPlacesShmemSize(), CountersShmemSize());

	for (int i = 0; AbreastMechanisms[i] != NULL; i++)
	{
		if (AbreastMechanisms[i]->shmem_size)
			size = add_size(size, AbreastMechanisms[i]->shmem_size());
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
	CountersShmemInit();
	for (int i = 0; AbreastMechanisms[i] != NULL; i++)
	{
		if (AbreastMechanisms[i]->shmem_init)
			AbreastMechanisms[i]->shmem_init();
	}
}

bool
MechanismIsTurnedOn(const AbreastMechanism *mechanism)
{
	char		name[NAMEDATALEN];

	snprintf(name, sizeof(name), "abreast.%s", mechanism->setting);
	return !WhyLeftOut(mechanism) && strcmp(GetConfigOption(name, false, false), mechanism->off) != 0;
}

/*
 * Why a mechanism does nothing in this process, or NULL if it works or has
 * merely been turned off.  Shared memory must exist.
 */
const char *
MechanismObstacle(const AbreastMechanism *mechanism)
{
	if (MechanismIsTurnedOn(mechanism))
		return mechanism->obstacle ? mechanism->obstacle() : NULL;
	return WhyLeftOut(mechanism) ? WhyLeftOut(mechanism) : WhyStandingDown(mechanism);
}
