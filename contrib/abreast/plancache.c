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
#include "utils/memutils.h"

#define MAX_COLUMNS 16

/* A row of a function's result, as it is put together. */
typedef struct Row
{
	int			count;
	Datum		values[MAX_COLUMNS];
	bool		nulls[MAX_COLUMNS];
} Row;

PG_FUNCTION_INFO_V1(abreast_get_statement_usage);
PG_FUNCTION_INFO_V1(abreast_get_statement_usage_1_2);
PG_FUNCTION_INFO_V1(abreast_get_server_statements);
PG_FUNCTION_INFO_V1(abreast_get_session_statements);
PG_FUNCTION_INFO_V1(abreast_get_own_statements);
PG_FUNCTION_INFO_V1(abreast_statement_cache_bytes);
PG_FUNCTION_INFO_V1(abreast_server_cache_bytes);

static void
AddColumn(Row *row, Datum value, bool isnull)
{
	row->values[row->count] = value;
	row->nulls[row->count++] = isnull;
}

static void
AddText(Row *row, const char *words)
{
	AddColumn(row, words ? CStringGetTextDatum(words) : (Datum) 0, words == NULL);
}

/* The functions of version 1.1 keep their columns. */
typedef enum Form
{
	FORM_1_1_NAMES,				/* and under 1.1 itself, their reasons' names */
	FORM_1_1,
	FORM_1_2,
} Form;

/* All functions' rows end with these columns. */
static void
FinishRow(FunctionCallInfo fcinfo, Row *row, const StatementUsage *usage,
		  Form form)
{
	ReturnSetInfo *rsinfo = (ReturnSetInfo *) fcinfo->resultinfo;
	UsageWords	words = AbreastPlanCacheDescribeUsage(usage);

	AddColumn(row, Int64GetDatum(usage->query_id), usage->query_id == 0);
	for (int level = 0; level < NUM_PLAN_LEVELS; level++)
		AddColumn(row, Int64GetDatum(usage->calls[level]), false);
	AddText(row, form == FORM_1_1_NAMES && words.reason != NULL ?
			ReasonBefore1_2(words.reason) : words.reason);
	if (form == FORM_1_2)
	{
		AddText(row, words.cause);
		AddColumn(row, Int64GetDatum(usage->generic), false);
		AddColumn(row, Int64GetDatum(usage->kept), false);
		AddText(row, words.executor_reason);
		AddText(row, words.executor_cause);
	}

	if (row->count != rsinfo->setDesc->natts)
		elog(ERROR, "function must be declared to return %d columns",
			 row->count);
	tuplestore_putvalues(rsinfo->setResult, rsinfo->setDesc, row->values,
						 row->nulls);
}

static Datum
PutServerStatements(FunctionCallInfo fcinfo, Form form)
{
	InitMaterializedSRF(fcinfo, 0);
	foreach_ptr(StatementUsage, usage, AbreastPlanCacheServerUsage())
	{
		Row			row = {0};

		/* a row of generic plans alone would be all zeroes */
		if (form != FORM_1_2 &&
			pg_memory_is_all_zeros(usage->calls, sizeof(usage->calls)))
			continue;
		AddColumn(&row, ObjectIdGetDatum(usage->user), false);
		AddColumn(&row, ObjectIdGetDatum(usage->database), false);
		FinishRow(fcinfo, &row, usage, form);
	}
	return (Datum) 0;
}

Datum
abreast_get_server_statements(PG_FUNCTION_ARGS)
{
	return PutServerStatements(fcinfo, FORM_1_2);
}

Datum
abreast_get_statement_usage_1_2(PG_FUNCTION_ARGS)
{
	return PutServerStatements(fcinfo, FORM_1_1);
}

/* Version 1.1 stores this name in pg_proc. */
Datum
abreast_get_statement_usage(PG_FUNCTION_ARGS)
{
	return PutServerStatements(fcinfo, FORM_1_1_NAMES);
}

static Datum
PutSessionStatements(FunctionCallInfo fcinfo, Form form)
{
	InitMaterializedSRF(fcinfo, 0);
	foreach_ptr(StatementReport, report, AbreastPlanCacheSessionStatements())
	{
		Row			row = {0};

		if (form != FORM_1_2 && !report->has_shape)
			continue;
		AddText(&row, report->kind);
		AddText(&row, report->text);
		AddColumn(&row, Int64GetDatum(report->bytes), false);
		AddColumn(&row, Int32GetDatum(report->nclasses[LEVEL_BOUNDED]), false);
		AddColumn(&row, Int32GetDatum(report->nclasses[LEVEL_ESTIMATES]),
				  false);
		FinishRow(fcinfo, &row, &report->usage, form);
	}
	return (Datum) 0;
}

Datum
abreast_get_own_statements(PG_FUNCTION_ARGS)
{
	return PutSessionStatements(fcinfo, FORM_1_2);
}

Datum
abreast_get_session_statements(PG_FUNCTION_ARGS)
{
	return PutSessionStatements(fcinfo, FORM_1_1);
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
