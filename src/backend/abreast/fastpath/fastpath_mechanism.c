/*-------------------------------------------------------------------------
 *
 * fastpath_mechanism.c
 *	  The setting, counters and descriptor of the fast paths.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/fastpath/fastpath_mechanism.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "fastpath_internal.h"
#include "utils/guc.h"

bool		abreast_fast_paths = true;

AbreastCounterGroup FastPathCounters = {
	.counter_names = {
		[TYPE_HITS] = "type_hits",
		[TYPE_MISSES] = "type_misses",
		[LOCKS_KEPT] = "lock_entries_kept",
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
	.counters = {&FastPathCounters},
};
