/*-------------------------------------------------------------------------
 *
 * cold_start.c
 *	  Less work for a new process.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/lean_connections/cold_start.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "abreast/core.h"
#include "utils/guc.h"

static bool enabled = true;

static void
LeanConnectionsDefineSettings(void)
{
	DefineCustomBoolVariable("abreast.lean_connections",
							 "Starts and ends a backend with less work.",
							 NULL,
							 &enabled,
							 true,
							 PGC_POSTMASTER, 0,
							 NULL, NULL, NULL);
}

const AbreastDescriptor abreast_lean_connections_descriptor = {
	.define_settings = LeanConnectionsDefineSettings,
};
