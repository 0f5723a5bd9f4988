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

static const char *
ParkingObstacle(void)
{
#ifdef PARKING_IS_POSSIBLE
	return NULL;
#else
	return "needs Linux and fork()";
#endif
}

const AbreastDescriptor abreast_parked_backends_descriptor = {
	.define_settings = DefineParkingSettings,
	.obstacle = ParkingObstacle,
	.shmem_size = ParkingShmemSize,
	.shmem_init = ParkingShmemInit,
	.counters = {&ArrivalCounters, &ParkCounters},
};
