/*-------------------------------------------------------------------------
 *
 * plancache.c
 *	  SQL access to what the plan cache remembers and serves.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  contrib/abreast/plancache.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "abreast/cache_memory.h"
#include "abreast/cache_totals.h"
#include "abreast/plancache.h"
#include "fmgr.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "stored_names.h"
#include "utils/builtins.h"

#define MAX_COLUMNS 12

/* A row of a function's result, as it is put together. */
typedef struct Row
{
	int			count;
	Datum		values[MAX_COLUMNS];
	bool		nulls[MAX_COLUMNS];
} Row;

PG_FUNCTION_INFO_V1(abreast_get_statement_usage);
PG_FUNCTION_INFO_V1(abreast_get_statement_usage_1_2);
PG_FUNCTION_INFO_V1(abreast_get_session_statements);
PG_FUNCTION_INFO_V1(abreast_statement_cache_bytes);
PG_FUNCTION_INFO_V1(abreast_server_cache_bytes);

static void
AddColumn(Row *row, Datum value, bool isnull)
{
	row->values[row->count] = value;
	row->nulls[row->count++] = isnull;
}

/* Both functions' rows end with these columns. */
static void
FinishRow(FunctionCallInfo fcinfo, Row *row, const StatementUsage *usage)
{
	ReturnSetInfo *rsinfo = (ReturnSetInfo *) fcinfo->resultinfo;

	AddColumn(row, Int64GetDatum(usage->query_id), usage->query_id == 0);
	for (int level = 0; level < NUM_PLAN_LEVELS; level++)
		AddColumn(row, Int64GetDatum(usage->calls[level]), false);
	AddColumn(row, usage->reason ? CStringGetTextDatum(usage->reason) :
			  (Datum) 0, usage->reason == NULL);

	if (row->count != rsinfo->setDesc->natts)
		elog(ERROR, "function must be declared to return %d columns",
			 row->count);
	tuplestore_putvalues(rsinfo->setResult, rsinfo->setDesc, row->values,
						 row->nulls);
}

static Datum
PutStatementUsage(FunctionCallInfo fcinfo, bool before_1_2)
{
	InitMaterializedSRF(fcinfo, 0);
	foreach_ptr(StatementUsage, usage, AbreastPlanCacheServerUsage())
	{
		Row			row = {0};

		if (before_1_2 && usage->reason != NULL)
			usage->reason = ReasonBefore1_2(usage->reason);
		AddColumn(&row, ObjectIdGetDatum(usage->user), false);
		AddColumn(&row, ObjectIdGetDatum(usage->database), false);
		FinishRow(fcinfo, &row, usage);
	}
	return (Datum) 0;
}

Datum
abreast_get_statement_usage_1_2(PG_FUNCTION_ARGS)
{
	return PutStatementUsage(fcinfo, false);
}

/* Version 1.1 stores this name in pg_proc. */
Datum
abreast_get_statement_usage(PG_FUNCTION_ARGS)
{
	return PutStatementUsage(fcinfo, true);
}

Datum
abreast_get_session_statements(PG_FUNCTION_ARGS)
{
	InitMaterializedSRF(fcinfo, 0);
	foreach_ptr(StatementReport, report, AbreastPlanCacheSessionStatements())
	{
		Row			row = {0};

		AddColumn(&row, CStringGetTextDatum(report->kind), false);
		AddColumn(&row, CStringGetTextDatum(report->text), false);
		AddColumn(&row, Int64GetDatum(report->bytes), false);
		AddColumn(&row, Int32GetDatum(report->nclasses[LEVEL_BOUNDED]), false);
		AddColumn(&row, Int32GetDatum(report->nclasses[LEVEL_ESTIMATES]),
				  false);
		FinishRow(fcinfo, &row, &report->usage);
	}
	return (Datum) 0;
}

Datum
abreast_statement_cache_bytes(PG_FUNCTION_ARGS)
{
	PG_RETURN_INT64(AbreastCacheMemoryUsed());
}

Datum
abreast_server_cache_bytes(PG_FUNCTION_ARGS)
{
	PG_RETURN_INT64(AbreastCacheTotalsSum());
}
