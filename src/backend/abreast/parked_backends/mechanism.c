/*-------------------------------------------------------------------------
 *
 * mechanism.c
 *	  The descriptor of parked backends.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/parked_backends/mechanism.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "handover.h"
#include "storage/shmem.h"

static const char *
ParkingObstacle(void)
{
#ifdef PARKING_IS_POSSIBLE
	return HasUnknownLibrary() ?
		_("a library may keep a session's state") : NULL;
#else
	return "needs Linux and fork()";
#endif
}

static void
DefineSettings(void)
{
	DefineParkingSettings();
	DefineLibrarySetting();
	PrepareVerdicts();
}

static Size
ShmemSizeOfAll(void)
{
	return add_size(ParkingShmemSize(), FrequencyShmemSize());
}

static void
ShmemInitAll(void)
{
	ParkingShmemInit();
	FrequencyShmemInit();
}

const AbreastDescriptor abreast_parked_backends_descriptor = {
	.define_settings = DefineSettings,
	.obstacle = ParkingObstacle,
	.shmem_size = ShmemSizeOfAll,
	.shmem_init = ShmemInitAll,
	.counters = {&ArrivalCounters, &ParkCounters},
};
