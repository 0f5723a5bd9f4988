/*-------------------------------------------------------------------------
 *
 * abreast.c
 *	  SQL access to Abreast's mechanisms, counters and shared-memory layout.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  contrib/abreast/abreast.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "abreast/core.h"
#include "abreast/plancache.h"
#include "fmgr.h"
#include "funcapi.h"
#include "utils/builtins.h"

PG_MODULE_MAGIC_EXT(.name = "abreast",.version = PG_VERSION);

PG_FUNCTION_INFO_V1(abreast_get_mechanisms);
PG_FUNCTION_INFO_V1(abreast_reset_counters);
PG_FUNCTION_INFO_V1(abreast_array_stride);

Datum
abreast_get_mechanisms(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *rsinfo = (ReturnSetInfo *) fcinfo->resultinfo;

	InitMaterializedSRF(fcinfo, 0);
	foreach_mechanism(mechanism)
	{
		const char *obstacle = AbreastMechanismObstacle(mechanism);
		bool		nulls[3] = {false, false, obstacle == NULL};
		Datum		values[3] = {0};

		values[0] = CStringGetTextDatum(psprintf("abreast.%s", mechanism->setting));
		values[1] = BoolGetDatum(AbreastMechanismIsTurnedOn(mechanism));
		if (obstacle != NULL)
			values[2] = CStringGetTextDatum(obstacle);
		tuplestore_putvalues(rsinfo->setResult, rsinfo->setDesc, values, nulls);
	}
	return (Datum) 0;
}

Datum
abreast_reset_counters(PG_FUNCTION_ARGS)
{
	AbreastResetCounters();
	AbreastPlanCacheResetUsage();
	PG_RETURN_VOID();
}

Datum
abreast_array_stride(PG_FUNCTION_ARGS)
{
	Size		stride = AbreastHotArrayStride(text_to_cstring(PG_GETARG_TEXT_PP(0)));

	if (stride == 0)
		PG_RETURN_NULL();
	PG_RETURN_INT64(stride);
}
