/*-------------------------------------------------------------------------
 *
 * counters.c
 *	  The rows of the view abreast_counters.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  contrib/abreast/counters.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "abreast/core.h"
#include "fmgr.h"
#include "funcapi.h"
#include "stored_names.h"
#include "utils/builtins.h"

PG_FUNCTION_INFO_V1(abreast_get_counters);
PG_FUNCTION_INFO_V1(abreast_get_counters_1_2);

static Datum
PutCounters(FunctionCallInfo fcinfo, bool before_1_2)
{
	ReturnSetInfo *rsinfo = (ReturnSetInfo *) fcinfo->resultinfo;
	AbreastCounterGroup *group;

	InitMaterializedSRF(fcinfo, 0);
	for (int i = 0; (group = AbreastGetCounterGroup(i)) != NULL; i++)
	{
		for (int counter = 0; counter < group->count; counter++)
		{
			const char *name = group->counter_names[counter];
			bool		nulls[4] = {0};
			Datum		values[4];

			if (before_1_2)
			{
				values[0] = CStringGetTextDatum(GroupBefore1_2(group));
				values[1] = CStringGetTextDatum(group->prefix ?
												ReasonBefore1_2(name) : name);
			}
			else
			{
				values[0] = CStringGetTextDatum(group->mechanism);
				values[1] = CStringGetTextDatum(AbreastCounterName(group, counter));
			}
			values[2] = Int64GetDatum(AbreastServerCount(group, counter));
			values[3] = Int64GetDatum(AbreastSessionCount(group, counter));
			tuplestore_putvalues(rsinfo->setResult, rsinfo->setDesc, values,
								 nulls);
		}
	}
	return (Datum) 0;
}

Datum
abreast_get_counters_1_2(PG_FUNCTION_ARGS)
{
	return PutCounters(fcinfo, false);
}

/* Versions 1.0 and 1.1 store this name in pg_proc. */
Datum
abreast_get_counters(PG_FUNCTION_ARGS)
{
	return PutCounters(fcinfo, true);
}
