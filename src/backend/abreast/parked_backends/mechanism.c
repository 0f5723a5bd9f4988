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

const AbreastDescriptor abreast_parked_backends_descriptor = {
	.define_settings = DefineParkingSettings,
	.counters = {&ArrivalCounters, &ParkCounters},
};
