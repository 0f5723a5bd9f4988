/*-------------------------------------------------------------------------
 *
 * test_fastpath.c
 *	  Does what an extension may, and the fast paths must allow for.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/test/modules/test_abreast/test_fastpath.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "fmgr.h"
#include "utils/resowner.h"

static void
CountRelease(ResourceReleasePhase phase, bool is_commit, bool is_top_level,
			 void *count)
{
	(*(int *) count)++;
}

/*
 * How often a callback for resource owners has run since this was first
 * called.
 */
PG_FUNCTION_INFO_V1(test_count_releases);
Datum
test_count_releases(PG_FUNCTION_ARGS)
{
	static bool registered;
	static int	count;

	if (!registered)
		RegisterResourceReleaseCallback(CountRelease, &count);
	registered = true;
	PG_RETURN_INT32(count);
}
