/*-------------------------------------------------------------------------
 *
 * kept_explain.c
 *	  The ABREAST option of EXPLAIN, which says whether a statement would keep
 *	  its executor.
 *
 * The plan that EXPLAIN prints is seldom the one that would be used again.
 * Whoever would hand out that one tells us of it first.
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

static int	extension_id;

/* The option's state, while it is on. */
typedef struct Forecast
{
	bool		is_made;		/* for the plan that is being printed? */
	PlannedStmt *reused;
	const char *why_none;
} Forecast;

static void
HandleOption(ExplainState *es, DefElem *option, ParseState *pstate)
{
	SetExplainExtensionState(es, extension_id,
							 defGetBoolean(option) ?
							 palloc0_object(Forecast) : NULL);
}

void
KeptDefineExplainOption(void)
{
	extension_id = GetExplainExtensionId("abreast");
	RegisterExtensionExplainOption("abreast", HandleOption);
}

/*
 * The statement that is being explained would run this plan each time.  If
 * that is NULL it would not, and why_none is a constant string, or else NULL
 * if it is too early to tell.
 */
void
AbreastExecutorReuseForesee(ExplainState *es, PlannedStmt *reused,
							const char *why_none)
{
	Forecast   *forecast = GetExplainExtensionState(es, extension_id);

	forecast->is_made = true;
	forecast->reused = reused;
	forecast->why_none = why_none;
}

static KeptVerdict
JudgeForecast(const Forecast *forecast)
{
	KeptVerdict verdict;

	if (forecast->reused == NULL)
		return Because(KEPT_NOT_CACHED, forecast->why_none);
	if ((verdict = KeptJudgePlan(forecast->reused)) != KEPT_ELIGIBLE)
		return verdict;
	return KeptJudgeHooks(forecast->reused);
}

void
AbreastExecutorReuseExplain(PlannedStmt *stmt, ExplainState *es)
{
	Forecast   *forecast = GetExplainExtensionState(es, extension_id);
	const char *detail = NULL;
	const char *answer;
	KeptVerdict verdict;

	if (forecast == NULL)
		return;
	if (!forecast->is_made)
		AbreastExecutorReuseForesee(es,
									es->generic || KeptPlanIsCached(stmt) ?
									stmt : NULL,
									"planned each time");
	forecast->is_made = false;

	if (!abreast_executor_reuse)
		answer = "off";
	else if (forecast->reused == NULL && forecast->why_none == NULL)
		answer = "undecided";
	else if ((verdict = JudgeForecast(forecast)) != KEPT_ELIGIBLE)
	{
		detail = AbreastDescribeCause(TakeCause(verdict), MyDatabaseId);
		answer = psprintf("no (%s)", KeptDeclines.counter_names[verdict]);
	}
	else
		answer = es->generic ? "once its generic plan is cached" : "yes";

	ExplainPropertyText("Executor Reuse", answer, es);
	if (detail != NULL)
		ExplainPropertyText("Executor Reuse Cause", detail, es);
}
