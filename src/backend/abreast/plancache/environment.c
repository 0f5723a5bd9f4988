/*-------------------------------------------------------------------------
 *
 * environment.c
 *	  The settings, the user and the hooks under which something is remembered.
 *
 * Every setting counts unless it is listed here as one that does not, so one
 * that nobody thought of costs hits and never an answer (PLANCACHE-2).
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/plancache/environment.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "catalog/objectaccess.h"
#include "common/hashfn.h"
#include "executor/executor.h"
#include "internal.h"
#include "miscadmin.h"
#include "optimizer/cost.h"
#include "optimizer/paths.h"
#include "optimizer/plancat.h"
#include "optimizer/planner.h"
#include "parser/analyze.h"
#include "parser/parser.h"
#include "rewrite/rowsecurity.h"
#include "utils/guc_tables.h"
#include "utils/lsyscache.h"
#include "utils/selfuncs.h"
#include "utils/timestamp.h"

/*
 * Only settings that are assigned are hashed, and each assignment searches
 * them one by one.  This is meant to be more than a session uses.  Beyond it
 * the cache is emptied, and the present values become the first ones.
 */
#define MAX_TOUCHED 128

/* A setting that has been assigned since this process first used the cache. */
typedef struct TouchedSetting
{
	struct config_generic *setting;
	bool		matters;
	uint64		first_hash;
} TouchedSetting;

/* The hooks as the libraries that we know have left them. */
typedef struct Hooks
{
	post_parse_analyze_hook_type analyze;
	planner_hook_type planner;
	object_access_hook_type object_access;
	ExecutorStart_hook_type start;
	ExecutorRun_hook_type run;
	ExecutorFinish_hook_type finish;
	ExecutorEnd_hook_type end;
} Hooks;

/*
 * Applications change these all the time, and neither analysis nor planning
 * reads them.
 */
static const char *const harmless_settings[] = {
	"application_name",
	"default_transaction_deferrable",
	"default_transaction_isolation",
	"default_transaction_read_only",
	"idle_in_transaction_session_timeout",
	"idle_session_timeout",
	"lock_timeout",
	"statement_timeout",
	"synchronous_commit",
	"transaction_deferrable",
	"transaction_isolation",
	"transaction_read_only",
	"transaction_timeout",
};

bool		ExecutionIsLogged;

static Hooks trusted;

static bool tracking;
static TouchedSetting touched[MAX_TOUCHED];
static int	num_touched;
static TimestampTz last_reload;

/* These three are right unless settings_changed is set. */
static bool settings_changed = true;
static uint64 settings_hash;

/* The name of a setting that rules out skipping that work, or NULL. */
static const char *analysis_stopper;
static const char *planning_stopper;

/*
 * The seed is the setting's address, so that two cannot swap their values
 * unseen.
 */
static uint64
HashSetting(struct config_generic *setting)
{
	const void *value = NULL;
	int			length = sizeof(int);

	switch (setting->vartype)
	{
		case PGC_BOOL:
			value = ((struct config_bool *) setting)->variable;
			length = sizeof(bool);
			break;
		case PGC_INT:
			value = ((struct config_int *) setting)->variable;
			break;
		case PGC_REAL:
			value = ((struct config_real *) setting)->variable;
			length = sizeof(double);
			break;
		case PGC_STRING:
			value = *((struct config_string *) setting)->variable;
			length = value ? strlen(value) + 1 : 0;
			break;
		case PGC_ENUM:
			value = ((struct config_enum *) setting)->variable;
			break;
	}
	return hash_bytes_extended(value, length, (uintptr_t) setting);
}

/*
 * A setting may be about to change.  This is also called while a transaction
 * aborts, so it must not fail.
 */
void
AbreastPlanCacheNoteSetting(struct config_generic *setting)
{
	TouchedSetting *note;

	/* Only current_setting() reads a placeholder, and that is never folded. */
	if (!tracking || (setting->flags & GUC_CUSTOM_PLACEHOLDER))
		return;

	for (int i = 0; i < num_touched; i++)
	{
		if (touched[i].setting == setting)
		{
			settings_changed |= touched[i].matters;
			return;
		}
	}

	if (num_touched == MAX_TOUCHED)
	{
		InvalidateEverything();
		num_touched = 0;
	}
	note = &touched[num_touched++];
	note->setting = setting;
	note->first_hash = HashSetting(setting);
	note->matters = true;
	for (int i = 0; i < lengthof(harmless_settings); i++)
		note->matters &= strcmp(setting->name, harmless_settings[i]) != 0;
	settings_changed = true;
}

/* The hash is zero when every setting has the value that it began with. */
static pg_noinline void
ReviewSettings(void)
{
	/* a reload also reads files that settings name, such as of time zones */
	if (tracking && last_reload != PgReloadTime)
	{
		InvalidateEverything();
		num_touched = 0;
	}
	last_reload = PgReloadTime;
	tracking = true;

	/*
	 * a sum of differences, so that setting one back finds its entries again
	 */
	settings_hash = 0;
	for (int i = 0; i < num_touched; i++)
	{
		if (touched[i].matters)
			settings_hash +=
				HashSetting(touched[i].setting) - touched[i].first_hash;
	}

	/*
	 * Our reading of a text knows only standard strings.  Constraint
	 * exclusion for all tables proves things from any value.  The others ask
	 * for the work, or for its log.
	 */
	analysis_stopper =
		!standard_conforming_strings ? "standard_conforming_strings" :
		Debug_print_parse ? "debug_print_parse" :
		Debug_print_rewritten ? "debug_print_rewritten" :
		Debug_print_plan ? "debug_print_plan" :
		log_parser_stats ? "log_parser_stats" : NULL;
	planning_stopper =
		plan_cache_mode == PLAN_CACHE_MODE_FORCE_CUSTOM_PLAN ? "plan_cache_mode" :
		constraint_exclusion == CONSTRAINT_EXCLUSION_ON ? "constraint_exclusion" :
		Debug_print_plan ? "debug_print_plan" :
		log_planner_stats ? "log_planner_stats" : NULL;
	settings_changed = false;
}

static inline void
GetEnvironment(Environment *environment)
{
	if (unlikely(settings_changed))
		ReviewSettings();
	environment->settings = settings_hash;
	environment->user = GetUserId();
}

/*
 * Analysis calls the input functions of literals, and planning calls whatever
 * it folds or estimates with.  fmgr_hook hears of a function with SECURITY
 * DEFINER or SET even if there is no needs_fmgr_hook.  ../hooks has every
 * hook.
 */
static inline bool
CallsAreHooked(void)
{
	return object_access_hook != trusted.object_access || needs_fmgr_hook ||
		fmgr_hook;
}

bool
AnalysisIsHooked(void)
{
	return post_parse_analyze_hook != trusted.analyze || CallsAreHooked() ||
		row_security_policy_hook_permissive ||
		row_security_policy_hook_restrictive;
}

/*
 * Would the planner analyse and rewrite a function's body by nothing but the
 * catalogs and the environment?  Within a foreign key's action a table's owner
 * escapes its policies, even if they are forced.
 */
bool
RewritingIsUsual(void)
{
	return !AnalysisIsHooked() && !InNoForceRLSOperation();
}

bool
PlanningIsHooked(void)
{
	return planner_hook != trusted.planner || CallsAreHooked() ||
		get_relation_info_hook || set_rel_pathlist_hook ||
		set_join_pathlist_hook || join_search_hook ||
		create_upper_paths_hook || get_relation_stats_hook ||
		get_index_stats_hook || get_attavgwidth_hook;
}

/*
 * Does an extension that we do not know hook the executor?  It might look at
 * any part of a plan.
 */
bool
ExecutionIsWatched(void)
{
	return ExecutorStart_hook != trusted.start ||
		ExecutorRun_hook != trusted.run ||
		ExecutorFinish_hook != trusted.finish ||
		ExecutorEnd_hook != trusted.end;
}

/* Has the executor no hooks but those of pg_stat_statements? */
bool
AbreastPlanCacheExecutionIsOnlyCounted(void)
{
	return !ExecutionIsLogged && !ExecutionIsWatched();
}

/* Get the environment, and say why analysis may not be skipped in it. */
Reason
GetAnalysisEnvironment(Environment *environment)
{
	GetEnvironment(environment);
	if (AnalysisIsHooked())
		return REASON_EXTENSION;
	return likely(analysis_stopper == NULL) ?
		REASON_NONE : Because(REASON_SETTING, analysis_stopper);
}

/* The same for planning. */
Reason
GetPlanningEnvironment(Environment *environment)
{
	GetEnvironment(environment);
	if (PlanningIsHooked())
		return REASON_EXTENSION;
	return likely(planning_stopper == NULL) ?
		REASON_NONE : Because(REASON_SETTING, planning_stopper);
}

/*
 * Run a library's _PG_init().  A hook shows only the last library of its
 * chain, so it is trusted only if all that came before were.
 *
 * pg_stat_statements is told of each hit.  pgaudit's hook reports only calls
 * of functions outside pg_catalog, and no skipped work makes any.  In the
 * executor, it and auto_explain log the parameters, and only ExplainPrintPlan()
 * reads a plan's expressions for them (PLANCACHE-27).
 */
void
AbreastPlanCacheInitLibrary(const char *path, void (*init) (void))
{
	const char *name = last_dir_separator(path) ?
		last_dir_separator(path) + 1 : path;
	bool		analyze = post_parse_analyze_hook == trusted.analyze;
	bool		planning = planner_hook == trusted.planner;
	bool		access = object_access_hook == trusted.object_access;
	bool		execution = !ExecutionIsWatched();
	bool		statements = strcmp(name, "pg_stat_statements" DLSUFFIX) == 0;
	bool		audit = strcmp(name, "pgaudit" DLSUFFIX) == 0;
	bool		logs = audit || strcmp(name, "auto_explain" DLSUFFIX) == 0;

	ExecutionIsLogged |= logs;
	init();

	if (audit && access)
		trusted.object_access = object_access_hook;
	if (statements && analyze)
		trusted.analyze = post_parse_analyze_hook;
	if (statements && planning)
		trusted.planner = planner_hook;
	if ((statements || logs) && execution)
	{
		trusted.start = ExecutorStart_hook;
		trusted.run = ExecutorRun_hook;
		trusted.finish = ExecutorFinish_hook;
		trusted.end = ExecutorEnd_hook;
	}
}
