/*-------------------------------------------------------------------------
 *
 * hot_pages.c
 *	  Finds out which pages are hot, and which are hot no more.
 *
 * A mistake here costs only time.  This file also has the settings and the
 * descriptor.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/hot_pages/hot_pages.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "common/pg_prng.h"
#include "hotpage_internal.h"
#include "miscadmin.h"
#include "storage/proc.h"
#include "utils/guc.h"
#include "utils/timestamp.h"

/* One pin in so many is sampled, on average. */
#define SAMPLE_INTERVAL 16

/* A page gets a vote once it is so many samples ahead of its tally's others. */
#define VOTE_LEAD		3

/* A lead is lost after so many transactions without a sample of that page. */
#define LEAD_LIFETIME	1024

#define NUM_TALLIES		2048

/*
 * Both numbers are cut short, which at worst gives a page an undeserved vote.
 */
typedef struct Tally
{
	uint16		sampled_in;		/* the local transaction of its last sample */
	uint8		leader;			/* its Buffer, divided by NUM_TALLIES */
	uint8		lead;
} Tally;

bool		abreast_hot_pages = true;
int			abreast_pins_until_sample = SAMPLE_INTERVAL;

static int	idle_time = 10000;
static bool force_hot_pages = false;
static Tally tallies[NUM_TALLIES];

/*
 * Count a sample, and return whether the buffer has earned a vote.  Each tally
 * is a Boyer-Moore majority vote among the buffers that share it.
 */
static bool
TallySample(Buffer buffer)
{
	Tally	   *tally = &tallies[(uint32) buffer % NUM_TALLIES];
	uint8		candidate = (uint8) ((uint32) buffer / NUM_TALLIES);
	uint16		now = (uint16) MyProc->vxid.lxid;

	if (tally->lead == 0 || (uint16) (now - tally->sampled_in) > LEAD_LIFETIME)
	{
		tally->leader = candidate;
		tally->lead = 0;
	}
	else if (tally->leader != candidate)
	{
		tally->lead--;
		return false;
	}
	tally->sampled_in = now;
	if (++tally->lead < VOTE_LEAD)
		return false;
	tally->lead = 0;
	return true;
}

/* The rest of NotePin(). */
void
AbreastSamplePin(BufferDesc *buf)
{
	/* a fixed interval could keep step with a statement, and miss a page */
	static pg_prng_state intervals = {1, UINT64CONST(0x9E3779B97F4A7C15)};

	abreast_pins_until_sample = force_hot_pages ? 1 :
		1 + pg_prng_uint32(&intervals) % (2 * SAMPLE_INTERVAL);

	/* in single-user mode, nobody would share a page or age it */
	if (!HotPagesEnabled() || !IsUnderPostmaster)
		return;
	if (force_hot_pages || TallySample(BufferDescriptorGetBuffer(buf)))
		VoteForBias(buf, force_hot_pages);
}

/* The background writer calls this in each of its rounds. */
void
AbreastAgeHotPages(void)
{
	static TimestampTz last_aged;
	TimestampTz now;

	if (!HotPagesEnabled())
	{
		AbreastRevokeAllBiases();
		return;
	}

	/* the clock may have been set back */
	now = GetCurrentTimestamp();
	if (now < last_aged ||
		TimestampDifferenceExceeds(last_aged, now, idle_time))
	{
		AbreastRevokeColdBiases();
		last_aged = now;
	}
}

static void
AssignForceHotPages(bool value, void *extra)
{
	abreast_pins_until_sample = 1;
}

static void
HotPagesDefineSettings(void)
{
	DefineCustomBoolVariable("abreast.hot_pages",
							 "Pins and locks pages that are read often without writing their descriptors.",
							 NULL,
							 &abreast_hot_pages,
							 true,
							 PGC_SIGHUP, 0,
							 NULL, NULL, NULL);
	DefineCustomIntVariable("abreast.hot_page_idle_time",
							"Sets how long a hot page may be seldom read before it loses its pin.",
							NULL,
							&idle_time,
							10000, 1, INT_MAX,
							PGC_SIGHUP, GUC_UNIT_MS,
							NULL, NULL, NULL);
	DefineCustomBoolVariable("abreast.force_hot_pages",
							 "Makes a page hot whenever it is pinned.",
							 "This is for testing.",
							 &force_hot_pages,
							 false,
							 PGC_SUSET, GUC_NOT_IN_SAMPLE,
							 NULL, AssignForceHotPages, NULL);
}

static const char *
HotPagesObstacle(void)
{
	return HAVE_NATIVE_U64_ATOMICS ? NULL :
		_("this platform has no 8-byte atomic operations");
}

static Size
HotPagesShmemSize(void)
{
	return add_size(add_size(RosterShmemSize(), AnnouncementsShmemSize()),
					BiasShmemSize());
}

static void
HotPagesShmemInit(void)
{
	RosterShmemInit();
	AnnouncementsShmemInit();
	BiasShmemInit();
}

const AbreastDescriptor abreast_hot_pages_descriptor = {
	.define_settings = HotPagesDefineSettings,
	.obstacle = HotPagesObstacle,
	.shmem_size = HotPagesShmemSize,
	.shmem_init = HotPagesShmemInit,
	.counters = {&HotPageCounters},
};
