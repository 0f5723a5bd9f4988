/*-------------------------------------------------------------------------
 *
 * commit_lines.c
 *	  The mechanism's descriptor, and the dirty mark of a page of commit status.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/commit/commit_lines.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "commit_internal.h"
#include "storage/shmem.h"

/*
 * Set the dirty mark of a page of pg_xact.  The caller holds the page's bank
 * lock exclusively, so nobody can clear a mark that we see set (COMMIT-8).
 */
void
MarkStatusPageDirty(bool *dirty)
{
	if (abreast_quiet_commits && abreast_skip_dirty_marks && *dirty)
		AbreastCount(&CommitCounters, COMMIT_DIRTY_MARKS_SKIPPED);
	else
		*dirty = true;
}

static Size
CommitShmemSize(void)
{
	return add_size(MemberSlotShmemSize(), SenderCountShmemSize());
}

static void
CommitShmemInit(void)
{
	MemberSlotShmemInit();
	SenderCountShmemInit();
}

const AbreastDescriptor abreast_quiet_commits_descriptor = {
	.define_settings = CommitDefineSettings,
	.shmem_size = CommitShmemSize,
	.shmem_init = CommitShmemInit,
	.counters = {&CommitCounters},
};
