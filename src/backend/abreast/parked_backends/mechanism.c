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

#include "parked_internal.h"

static void
DefineSettings(void)
{
	DefineParkingSettings();
	DefineLibrarySetting();
	PrepareVerdicts();
}

const AbreastDescriptor abreast_parked_backends_descriptor = {
	.define_settings = DefineSettings,
	.shmem_size = FrequencyShmemSize,
	.shmem_init = FrequencyShmemInit,
	.counters = {&ArrivalCounters, &ParkCounters},
};
