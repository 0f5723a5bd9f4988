/*-------------------------------------------------------------------------
 *
 * malloc_policy.c
 *	  When a process keeps freed memory, and when it gives it back.
 *
 * Memory contexts tell us what they allocate and free.  While a statement runs,
 * malloc keeps what it frees.  When the process next waits we settle: it keeps
 * an allowance if it has needed the memory before, and gives the rest back.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/malloc_policy/malloc_policy.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <limits.h>

#include "access/parallel.h"
#include "memory_internal.h"
#include "miscadmin.h"
#include "portability/instr_time.h"
#include "storage/proc.h"
#include "tcop/pquery.h"
#include "utils/guc.h"

typedef enum MallocCounter
{
	MALLOC_ADJUSTMENTS,
	MALLOC_RELEASES,
	MALLOC_REFUSALS,
} MallocCounter;

static AbreastCounterGroup MallocCounters = {
	.counter_names = {
		[MALLOC_ADJUSTMENTS] = "adjustments",
		[MALLOC_RELEASES] = "releases",
		[MALLOC_REFUSALS] = "refusals",
	}
};

/* Less than this is not worth giving back. */
#define WORTH_RELEASING		(MEGABYTE / 2)

/*
 * A statement that has not moved its memory for this long is taken to be
 * stuck.
 */
#define STALL_MS			200

#define MAX_KEEP_LIMIT_KB	(2 * 1024 * 1024)
#define USUAL_SERVER_LIMIT	(256 * MEGABYTE)

/* In place of a time: not yet. */
#define NEVER				(-1)

int64		AbreastMallocDrift = 0;
bool		AbreastMallocReleasePending = false;

static bool policy_enabled = true;
static int	keep_limit_kb = 2 * GLIBC_TOP_LEVEL / 1024;
static int	server_keep_limit_kb = -1;
static int	release_delay_ms = 3000;

/* Why malloc is not ours to tune, or NULL. */
static const char *obstacle;

/* What memory contexts held at the last step. */
static int64 in_use = 0;

/*
 * The highest in_use since the last release.  malloc may hold the difference.
 */
static int64 peak = 0;

/* How much of that difference the process may keep between statements. */
static int64 allowance = 0;

/* About the largest block that was freed and that glibc would learn from. */
static int64 largest_block = 0;

/*
 * Since when there has been no step, in milliseconds, as far as we have
 * looked.
 */
static int64 still_since = NEVER;

/* The last time that we settled: when, what was spare, and what was in use. */
typedef struct Settlement
{
	int64		time;
	int64		spare;
	int64		in_use;
	bool		current;		/* has there been no step since? */
} Settlement;

static Settlement settled;

/*
 * The current period of an allowance: when it began, and the range of in_use.
 */
static int64 period_start = NEVER;
static int64 period_peak = 0;
static int64 period_low = 0;

static void
MallocDefineSettings(void)
{
	DefineCustomBoolVariable("abreast.malloc_policy",
							 "Keeps freed memory for reuse, and gives it back when it is no longer needed.",
							 NULL,
							 &policy_enabled,
							 true,
							 PGC_SUSET, 0,
							 NULL, NULL, NULL);
	DefineCustomIntVariable("abreast.malloc_keep_limit",
							"Sets the most freed memory that a process keeps for reuse.",
							NULL,
							&keep_limit_kb,
							2 * GLIBC_TOP_LEVEL / 1024, 256, MAX_KEEP_LIMIT_KB,
							PGC_SUSET, GUC_UNIT_KB,
							NULL, NULL, NULL);
	DefineCustomIntVariable("abreast.malloc_server_keep_limit",
							"Sets the most freed memory that all processes together keep between statements.",
							"-1 means 256 MB, or abreast.malloc_keep_limit if that is more.",
							&server_keep_limit_kb,
							-1, -1, INT_MAX,
							PGC_SIGHUP, GUC_UNIT_KB,
							NULL, NULL, NULL);
	DefineCustomIntVariable("abreast.malloc_release_delay",
							"Sets how long freed memory must go unused before it is given back.",
							NULL,
							&release_delay_ms,
							3000, 10, INT_MAX,
							PGC_SUSET, GUC_UNIT_MS,
							NULL, NULL, NULL);

	/* the postmaster looks once, and its children inherit the answer */
	obstacle = GlibcObstacle();
}

/* The postmaster never enters normal processing (MALLOC_POLICY-6). */
static bool
PolicyApplies(void)
{
	return policy_enabled && obstacle == NULL && IsNormalProcessingMode() &&
		MyProc != NULL;
}

static int64
KeepLimit(void)
{
	return (int64) keep_limit_kb * 1024;
}

static int64
ServerKeepLimit(void)
{
	if (server_keep_limit_kb < 0)
		return Max(USUAL_SERVER_LIMIT, KeepLimit());
	return (int64) server_keep_limit_kb * 1024;
}

static int64
Spare(void)
{
	return peak - in_use;
}

static void
AdjustLevel(void)
{
	if (!PolicyApplies())
		GlibcRestoreLevel();
	else if (GlibcAdjustLevel(Spare(), KeepLimit()))
		AbreastCount(&MallocCounters, MALLOC_ADJUSTMENTS);
}

/*
 * Memory in use has moved by a step or more.  We may be in the middle of any
 * allocation, so we must not palloc(), report or change errno
 * (MALLOC_POLICY-7).
 */
void
AbreastMallocPolicyStep(void)
{
	int			save_errno = errno;

	if (-AbreastMallocDrift <= GLIBC_TOP_LEVEL)
		largest_block = Max(largest_block, -AbreastMallocDrift);
	in_use += AbreastMallocDrift;
	AbreastMallocDrift = 0;
	Assert(in_use >= 0);

	peak = Max(peak, in_use);
	period_peak = Max(period_peak, in_use);
	period_low = Min(period_low, in_use);
	still_since = NEVER;
	settled.current = false;

	AdjustLevel();

	if (!PolicyApplies() && !AbreastMallocReleasePending)
		peak = in_use;
	else if (Spare() >= WORTH_RELEASING)
		AbreastMallocReleasePending = true;

	errno = save_errno;
}

/*
 * Linux's coarse clock is out by a few milliseconds, and takes no system call.
 */
static int64
Milliseconds(void)
{
#ifdef CLOCK_MONOTONIC_COARSE
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
	return (int64) now.tv_sec * 1000 + now.tv_nsec / 1000000;
#else
	instr_time	now;

	INSTR_TIME_SET_CURRENT(now);
	return (int64) INSTR_TIME_GET_MILLISEC(now);
#endif
}

static bool
OverAllowance(void)
{
	return Spare() - allowance >= WORTH_RELEASING;
}

/* Give back all that is beyond the allowance. */
static void
Release(void)
{
	/* others could be waiting for a lock of ours (MALLOC_POLICY-7) */
	Assert(InterruptHoldoffCount == 0 && CritSectionCount == 0);

	GlibcTrim(allowance);
	peak = Min(peak, in_use + allowance);
	AbreastCount(&MallocCounters, MALLOC_RELEASES);
}

/*
 * The process is between statements, with more than its allowance.  It may keep
 * what it has used afresh since we last settled, up to twice what it had needed
 * before that.  So one large statement earns nothing (MALLOC_POLICY-3).
 */
static void
Settle(int64 now)
{
	int64		spare = Spare();
	int64		lately = now - settled.time < release_delay_ms ? settled.spare :
		0;
	int64		wanted = Min(Min(spare, peak - settled.in_use),
							 2 * Max(allowance, lately));

	wanted = Min(Max(wanted, allowance), KeepLimit());
	if (wanted < WORTH_RELEASING || !PolicyApplies())
		wanted = 0;
	allowance = RequestAllowance(wanted, ServerKeepLimit());

	if (wanted - allowance >= WORTH_RELEASING)
		AbreastCount(&MallocCounters, MALLOC_REFUSALS);

	/*
	 * A process that the server's limit refuses must not fare worse than on
	 * stock, where glibc keeps up to twice the largest block
	 * (MALLOC_POLICY-4).
	 */
	if (OverAllowance() &&
		(spare - wanted >= WORTH_RELEASING || spare > 2 * largest_block))
		Release();

	settled.time = now;
	settled.spare = spare;
	settled.in_use = in_use;
	settled.current = true;
}

/*
 * Give back what the period that has just ended had no use for
 * (MALLOC_POLICY-5).
 */
static void
EndPeriod(void)
{
	int64		needed = period_peak - period_low;
	int64		wanted = Min(needed < allowance / 2 ? needed : allowance,
							 KeepLimit());

	if (wanted < WORTH_RELEASING || !PolicyApplies())
		wanted = 0;
	allowance = RequestAllowance(wanted, ServerKeepLimit());

	AdjustLevel();
	if (OverAllowance())
		Release();
	period_start = NEVER;
}

/*
 * Start, go on with or end a period.  Returns its remaining milliseconds, or
 * -1.
 */
static long
ReviewPeriod(int64 now)
{
	if (period_start != NEVER && now - period_start >= release_delay_ms)
		EndPeriod();

	AbreastMallocReleasePending = (allowance > 0 || OverAllowance());
	if (!AbreastMallocReleasePending)
	{
		period_start = NEVER;
		return -1;
	}
	if (period_start == NEVER)
	{
		period_start = now;
		period_peak = period_low = in_use;
	}
	return period_start + release_delay_ms - now;
}

/* The slow path of MallocReleaseIfDue(). */
long
AbreastMallocReview(void)
{
	int			save_errno = errno;
	int64		now = Milliseconds();
	int64		stall_ms = Min(STALL_MS, release_delay_ms);
	long		delay;

	/* others may be waiting for a lock of ours (MALLOC_POLICY-7) */
	if (InterruptHoldoffCount > 0 || CritSectionCount > 0)
		return stall_ms;

	if (OverAllowance() && !settled.current)
	{
		if (still_since == NEVER)
			still_since = now;

		/* most waits within a statement are short, and it goes on allocating */
		if (ActivePortal == NULL && !IsParallelWorker())
			Settle(now);
		else if (now - still_since < stall_ms)
			return still_since + stall_ms - now;
		else
			Release();
	}

	delay = ReviewPeriod(now);
	errno = save_errno;
	return delay;
}

void
AbreastGetMallocState(MallocState *state)
{
	/* a change of settings would otherwise show only after the next step */
	AdjustLevel();

	memset(state, 0, sizeof(*state));
	state->status = !policy_enabled ? "off" : obstacle ? obstacle : "on";
	state->context_bytes = in_use + AbreastMallocDrift;
	state->release_pending = AbreastMallocReleasePending;
	state->session_allowance = allowance;
	state->server_allowance = ServerAllowance();
	GlibcDescribe(state);
}

static const char *
MallocObstacle(void)
{
	return obstacle ? _(obstacle) : NULL;
}

const AbreastDescriptor abreast_malloc_policy_descriptor = {
	.define_settings = MallocDefineSettings,
	.obstacle = MallocObstacle,
	.shmem_size = AllowanceShmemSize,
	.shmem_init = AllowanceShmemInit,
	.counters = {&MallocCounters},
};
