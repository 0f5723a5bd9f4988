/*-------------------------------------------------------------------------
 *
 * mechanism.c
 *	  The setting, counters and descriptor of the fast paths.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/lean_statements/mechanism.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "abreast/lean_statements.h"
#include "utils/guc.h"

bool		abreast_fast_paths = true;

AbreastCounterGroup AbreastFastPathCounters = {
	.counter_names = {
		[FAST_PATH_TYPE_HITS] = "type_hits",
		[FAST_PATH_TYPE_MISSES] = "type_misses",
		[FAST_PATH_LOCKS_KEPT] = "lock_entries_kept",
	}
};

static void
FastPathDefineSettings(void)
{
	DefineCustomBoolVariable("abreast.lean_statements",
							 "Takes shortcuts through the work that every statement does.",
							 NULL,
							 &abreast_fast_paths,
							 true,
							 PGC_USERSET, 0,
							 NULL, NULL, NULL);
}

const AbreastDescriptor abreast_lean_statements_descriptor = {
	.define_settings = FastPathDefineSettings,
	.counters = {&AbreastFastPathCounters},
};
