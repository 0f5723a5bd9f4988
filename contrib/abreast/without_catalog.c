/*-------------------------------------------------------------------------
 *
 * without_catalog.c
 *	  The counters as read-only settings, for where the extension cannot be
 *	  created.
 *
 * A standby cannot create the extension, and a stock primary cannot load its
 * library.  LOAD works on a standby, and a setting needs no row in any catalog.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  contrib/abreast/without_catalog.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "abreast/core.h"
#include "abreast/plancache.h"
#include "catalog/pg_authid.h"
#include "fmgr.h"
#include "lib/stringinfo.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/guc.h"
#include "utils/json.h"

/* Only the show hooks give values. */
static char *counters_text;
static char *usage_text;

/* Begin an object in a JSON array. */
static void
StartRow(StringInfo array)
{
	appendStringInfoString(array, array->len > 1 ? ", {" : "{");
}

/* The rows of abreast_get_counters(). */
static const char *
ShowCounters(void)
{
	StringInfo	array = makeStringInfo();
	AbreastCounterGroup *group;

	appendStringInfoChar(array, '[');
	for (int i = 0; (group = AbreastGetCounterGroup(i)) != NULL; i++)
	{
		for (int counter = 0; counter < group->count; counter++)
		{
			StartRow(array);
			appendStringInfoString(array, "\"mechanism\": ");
			escape_json(array, group->mechanism);
			appendStringInfoString(array, ", \"counter\": ");
			escape_json(array, AbreastCounterName(group, counter));
			appendStringInfo(array,
							 ", \"server\": " INT64_FORMAT ", \"session\": " INT64_FORMAT "}",
							 (int64) AbreastServerCount(group, counter),
							 (int64) AbreastSessionCount(group, counter));
		}
	}
	appendStringInfoChar(array, ']');
	return array->data;
}

static void
AddText(StringInfo array, const char *key, const char *words)
{
	appendStringInfo(array, ", \"%s\": ", key);
	if (words != NULL)
		escape_json(array, words);
	else
		appendStringInfoString(array, "null");
}

/* The rows of abreast_get_server_statements(), for those who may call that. */
static const char *
ShowStatementUsage(void)
{
	StringInfo	array = makeStringInfo();

	if (!has_privs_of_role(GetUserId(), ROLE_PG_READ_ALL_STATS))
		ereport(ERROR,
				(errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				 errmsg("permission denied to examine \"%s\"",
						"abreast.statement_usage"),
				 errdetail("It takes the privileges of the role \"%s\".",
						   "pg_read_all_stats")));

	appendStringInfoChar(array, '[');
	foreach_ptr(StatementUsage, usage, AbreastPlanCacheServerUsage())
	{
		UsageWords	words = AbreastPlanCacheDescribeUsage(usage);

		StartRow(array);
		appendStringInfo(array,
						 "\"userid\": %u, \"dbid\": %u, \"queryid\": " INT64_FORMAT
						 ", \"bounded\": " INT64_FORMAT ", \"same_estimates\": " INT64_FORMAT
						 ", \"analysis\": " INT64_FORMAT ", \"not_served\": " INT64_FORMAT,
						 usage->user, usage->database, usage->query_id,
						 usage->calls[LEVEL_BOUNDED],
						 usage->calls[LEVEL_ESTIMATES],
						 usage->calls[LEVEL_ANALYSIS],
						 usage->calls[LEVEL_NONE]);
		AddText(array, "reason", words.reason);
		AddText(array, "cause", words.cause);
		appendStringInfo(array,
						 ", \"generic\": " INT64_FORMAT ", \"kept_executor\": " INT64_FORMAT,
						 usage->generic, usage->kept);
		AddText(array, "executor_reason", words.executor_reason);
		AddText(array, "executor_cause", words.executor_cause);
		appendStringInfoChar(array, '}');
	}
	appendStringInfoChar(array, ']');
	return array->data;
}

/*
 * They are kept out of pg_settings, which would call the hooks for every
 * reader.
 */
static void
DefineReport(const char *name, const char *description, char **variable,
			 GucShowHook show)
{
	DefineCustomStringVariable(name, description, NULL, variable, "",
							   PGC_INTERNAL,
							   GUC_NO_SHOW_ALL | GUC_NOT_IN_SAMPLE |
							   GUC_DISALLOW_IN_FILE,
							   NULL, NULL, show);
}

void
_PG_init(void)
{
	DefineReport("abreast.counters",
				 "Shows every counter of Abreast's, as JSON.",
				 &counters_text, ShowCounters);
	DefineReport("abreast.statement_usage",
				 "Shows how the plan cache serves each query id, as JSON.",
				 &usage_text, ShowStatementUsage);
}
