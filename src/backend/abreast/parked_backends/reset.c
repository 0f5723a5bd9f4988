/*-------------------------------------------------------------------------
 *
 * reset.c
 *	  To be written.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/parked_backends/reset.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "parked_internal.h"
