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
 * which extensions can see, is unchanged.
 */
void
AbreastDefineSettings(void)
{
	/* guc.c allows start-up-only variables just while this is set */
	Assert(!process_shared_preload_libraries_in_progress);
	process_shared_preload_libraries_in_progress = true;

	for (int i = 0; AbreastMechanisms[i] != NULL; i++)
	{
		const AbreastMechanism *mechanism = AbreastMechanisms[i];

		for (int j = 0; j < lengthof(mechanism->counters) && mechanism->counters[j]; j++)
			RegisterCounterGroup(mechanism->counters[j]);
		mechanism->define_settings();
	}

	process_shared_preload_libraries_in_progress = false;
	MarkGUCPrefixReserved("abreast");
}

Size
AbreastShmemSize(void)
{
	Size		size = CountersShmemSize();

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
	return strcmp(GetConfigOption(name, false, false), mechanism->off) != 0;
}

/*
 * Why a mechanism that is turned on does nothing in this process, or NULL.
 * Shared memory must exist.
 */
const char *
MechanismObstacle(const AbreastMechanism *mechanism)
{
	return mechanism->obstacle && MechanismIsTurnedOn(mechanism) ? mechanism->obstacle() : NULL;
}
