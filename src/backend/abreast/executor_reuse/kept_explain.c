/*-------------------------------------------------------------------------
 *
 * kept_explain.c
 *	  The ABREAST option of EXPLAIN, which says whether a plan can keep its
 *	  executor.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/executor_reuse/kept_explain.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "abreast/executor_reuse.h"
#include "commands/defrem.h"
#include "commands/explain_format.h"
#include "kept_internal.h"
#include "utils/guc.h"

static int	extension_id;

/* The option's state is any pointer while it is on. */
static void
HandleOption(ExplainState *es, DefElem *option, ParseState *pstate)
{
	SetExplainExtensionState(es, extension_id,
							 defGetBoolean(option) ? es : NULL);
}

void
KeptDefineExplainOption(void)
{
	extension_id = GetExplainExtensionId("abreast");
	RegisterExtensionExplainOption("abreast", HandleOption);
}

static const char *
AutoExplainSetting(const char *name)
{
	const char *value = GetConfigOption(psprintf("auto_explain.%s", name), true,
										false);

	return value != NULL ? value : "";
}

/* Would auto_explain instrument every execution? */
static bool
EverythingIsInstrumented(void)
{
	return ExecutorStart_hook != NULL &&
		strcmp(AutoExplainSetting("log_analyze"), "on") == 0 &&
		strcmp(AutoExplainSetting("log_min_duration"), "-1") != 0 &&
		strcmp(AutoExplainSetting("sample_rate"), "1") == 0;
}

void
AbreastExecutorReuseExplain(PlannedStmt *stmt, ExplainState *es)
{
	KeptVerdict verdict;
	const char *answer;

	if (GetExplainExtensionState(es, extension_id) == NULL)
		return;

	verdict = KeptJudgePlan(stmt);
	if (!abreast_executor_reuse)
		answer = "off";
	else if (verdict != KEPT_ELIGIBLE)
		answer = psprintf("no (%s)", KeptDeclines.counter_names[verdict]);
	else if (EverythingIsInstrumented())
		answer =
			"no (instrumented: auto_explain.log_analyze is on, so lower auto_explain.sample_rate)";
	else if (!KeptPlanIsReused(stmt))
		answer = "once its generic plan is cached";
	else
		answer = "yes";
	ExplainPropertyText("Executor Reuse", answer, es);
}
