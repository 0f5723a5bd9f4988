/*-------------------------------------------------------------------------
 *
 * compiled.c
 *	  Forgets the functions that a session compiled, and the plans it saved.
 *
 * Those hold literals that were read under the session's settings, 'now' among
 * them, and counts that choose between custom and generic plans.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/parked_backends/compiled.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "abreast/parked_backends_reset.h"
#include "access/transam.h"
#include "parked_internal.h"
#include "utils/funccache.h"
#include "utils/plancache.h"

/* A session that compiles more is hardly slowed by its connection. */
#define MAX_FUNCTIONS 2048

/* funccache.c never frees these structs.  One can be here twice. */
static CachedFunction *functions[MAX_FUNCTIONS];
static int	num_functions;

static bool forgetting;

void
AbreastNoteCompiledFunction(CachedFunction *function)
{
	if (num_functions < MAX_FUNCTIONS)
		functions[num_functions++] = function;
	else
		NoteObstacle(PARK_NOT_MEMORY);
}

/*
 * An SQL function stays in use for as long as the FmgrInfo that called it,
 * which can be in a cache.  Its memory could not be freed.
 */
bool
SomeFunctionIsInUse(void)
{
	for (int i = 0; i < num_functions; i++)
	{
		if (functions[i]->use_count != 0)
			return true;
	}
	return false;
}

/* ResetPlanCache() has come to a statement.  DISCARD keeps its counts. */
void
AbreastNotePlanReset(CachedPlanSource *source)
{
	if (!forgetting)
		return;
	source->generic_cost = -1;
	source->total_custom_cost = 0;
	source->num_custom_plans = 0;
	source->num_generic_plans = 0;
}

void
ForgetCompiledCode(void)
{
	/*
	 * A function is left as one that has been replaced.  It stays in its
	 * table, so that a search and an old pointer find the same struct, and it
	 * is compiled into that again (PARKED_BACKENDS-18).
	 */
	while (num_functions > 0)
	{
		CachedFunction *function = functions[--num_functions];

		Assert(function->use_count == 0);
		function->fn_xmin = InvalidTransactionId;
		if (function->dcallback != NULL)
			function->dcallback(function);
		function->dcallback = NULL;
	}

	/* this leaves foreign keys, ruleutils.c, and the casts of PL/pgSQL */
	forgetting = true;
	ResetPlanCache();
	forgetting = false;
}
