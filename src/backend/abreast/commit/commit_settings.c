/*-------------------------------------------------------------------------
 *
 * commit_settings.c
 *	  The switches and counters of this folder.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/commit/commit_settings.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "commit_internal.h"
#include "utils/guc.h"

AbreastCounterGroup CommitCounters = {
	.counter_names = {
		[COMMIT_SLOTS_REUSED] = "slots_reused",
		[COMMIT_SLOTS_SET] = "slots_set",
		[COMMIT_SLOTS_REVOKED] = "slots_revoked",
		[COMMIT_WAKEUPS_SKIPPED] = "wakeups_skipped",
		[COMMIT_DIRTY_MARKS_SKIPPED] = "dirty_marks_skipped",
	}
};

/* A step is taken only if both the first of these and its own are on. */
bool		abreast_quiet_commits = true;
bool		abreast_keep_multixact_slot = true;
bool		abreast_skip_idle_wakeups = true;
bool		abreast_skip_dirty_marks = true;

void
CommitDefineSettings(void)
{
	/* All processes must agree on whether a slot can be kept (COMMIT-2). */
	DefineCustomBoolVariable("abreast.quiet_commits",
							 "Makes a transaction write fewer shared cache lines.",
							 NULL,
							 &abreast_quiet_commits,
							 true,
							 PGC_POSTMASTER, 0,
							 NULL, NULL, NULL);
	DefineCustomBoolVariable("abreast.keep_multixact_slot",
							 "Keeps a backend's MultiXact slot set between transactions.",
							 NULL,
							 &abreast_keep_multixact_slot,
							 true,
							 PGC_POSTMASTER, 0,
							 NULL, NULL, NULL);

	DefineCustomBoolVariable("abreast.skip_idle_wakeups",
							 "Skips the waking of WAL senders while there are none.",
							 NULL,
							 &abreast_skip_idle_wakeups,
							 true,
							 PGC_SIGHUP, 0,
							 NULL, NULL, NULL);
	DefineCustomBoolVariable("abreast.skip_dirty_marks",
							 "Marks a page of commit status dirty only if it is clean.",
							 NULL,
							 &abreast_skip_dirty_marks,
							 true,
							 PGC_SIGHUP, 0,
							 NULL, NULL, NULL);
}
