/*-------------------------------------------------------------------------
 *
 * commit_internal.h
 *	  What the files of this folder share.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * src/backend/abreast/commit/commit_internal.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef COMMIT_INTERNAL_H
#define COMMIT_INTERNAL_H

#include "abreast/commit.h"
#include "abreast/core.h"

typedef enum CommitCounter
{
	COMMIT_SLOTS_REUSED,
	COMMIT_SLOTS_SET,
	COMMIT_SLOTS_REVOKED,
	COMMIT_WAKEUPS_SKIPPED,
	COMMIT_DIRTY_MARKS_SKIPPED,
} CommitCounter;

/* commit_settings.c */
extern AbreastCounterGroup CommitCounters;
extern bool abreast_quiet_commits;
extern bool abreast_keep_multixact_slot;
extern bool abreast_skip_idle_wakeups;
extern bool abreast_skip_dirty_marks;

extern void CommitDefineSettings(void);

/* member_slot.c */
extern Size MemberSlotShmemSize(void);
extern void MemberSlotShmemInit(void);

/* sender_count.c */
extern Size SenderCountShmemSize(void);
extern void SenderCountShmemInit(void);

#endif							/* COMMIT_INTERNAL_H */
