/*-------------------------------------------------------------------------
 *
 * kept_mechanism.c
 *	  The descriptor of kept executors.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/executor_reuse/kept_mechanism.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "kept_internal.h"

static void
DefineSettingsAndOption(void)
{
	KeptDefineSettings();
	KeptDefineExplainOption();
}

static const char *
KeptObstacle(void)
{
	return needs_fmgr_hook != NULL ?
		_("an extension intercepts function calls") : AbreastCacheObstacle();
}

const AbreastDescriptor abreast_executor_reuse_descriptor = {
	.define_settings = DefineSettingsAndOption,
	.obstacle = KeptObstacle,
	.counters = {&KeptCounters, &KeptDeclines},
};
