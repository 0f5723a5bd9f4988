/*-------------------------------------------------------------------------
 *
 * counters.c
 *	  Event counters that write no shared cache line.
 *
 * Each process counts in a slot of its own, and whoever asks adds them up.
 * The invariants, CORE-1 and CORE-2, are in the README.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/core/counters.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "abreast/core.h"
#include "abreast/places.h"
#include "abreast/session_start.h"
#include "storage/ipc.h"

#define MAX_GROUPS		32
#define MAX_COUNTERS	320

/* One slot for each place, and then one with the sums at the last reset. */
#define RESET_SLOT		MAX_PLACES

static AbreastCounterGroup *groups[MAX_GROUPS];
static int	num_groups;
static int	num_counters;

static char *slots;

/* Takes the counts of a process while it has no slot.  Nobody reads it. */
static pg_atomic_uint64 no_slot[MAX_COUNTERS];

/* What earlier processes and sessions had left in our slot. */
static uint64 inherited[MAX_COUNTERS];

void
AbreastRegisterCounterGroup(AbreastCounterGroup *group)
{
	if (num_groups == MAX_GROUPS ||
		num_counters + MAX_GROUP_COUNTERS > MAX_COUNTERS)
		elog(FATAL, "too many counters");
	groups[num_groups++] = group;

	group->first = num_counters;
	group->mine = &no_slot[num_counters];
	for (; group->count < MAX_GROUP_COUNTERS &&
		 group->counter_names[group->count]; group->count++)
		pg_atomic_init_u64(&no_slot[num_counters++], 0);
}

/* Returns NULL after the last group. */
AbreastCounterGroup *
AbreastGetCounterGroup(int number)
{
	return number < num_groups ? groups[number] : NULL;
}

/* A slot shares no cache line with its neighbours (CORE-1). */
static Size
SlotSize(void)
{
	return CACHELINEALIGN(sizeof(pg_atomic_uint64) * num_counters);
}

static pg_atomic_uint64 *
Slot(int number)
{
	return (pg_atomic_uint64 *) (slots + number * SlotSize());
}

Size
AbreastCountersShmemSize(void)
{
	return mul_size(MAX_PLACES + 1, SlotSize());
}

void
AbreastCountersShmemInit(void)
{
	bool		found;

	slots = ShmemInitStructAligned("Abreast Counters",
								   AbreastCountersShmemSize(),
								   PG_CACHE_LINE_SIZE, &found);
	for (int i = 0; i <= RESET_SLOT && !found; i++)
	{
		for (int j = 0; j < num_counters; j++)
			pg_atomic_init_u64(&Slot(i)[j], 0);
	}
	AbreastNoteHotArray("Abreast Counters", SlotSize());
}

static void
CountIn(pg_atomic_uint64 *slot)
{
	for (int i = 0; i < num_groups; i++)
		groups[i]->mine = &slot[groups[i]->first];
}

static void
DetachCounters(int code, Datum arg)
{
	CountIn(no_slot);
	AbreastLeavePlace();
}

void
AbreastRestartSessionCounts(void)
{
	pg_atomic_uint64 *slot = Slot (AbreastMyPlace);

	for (int i = 0; i < num_counters; i++)
		inherited[i] = pg_atomic_read_u64(&slot[i]);
}

/*
 * Take a place, and count in its slot until just before we give up our PGPROC.
 */
void
AbreastAttachCounters(void)
{
	AbreastTakePlace();
	CountIn(Slot (AbreastMyPlace));
	AbreastRestartSessionCounts();
	on_shmem_exit(DetachCounters, 0);
}

static uint64
SumOverProcesses(int counter)
{
	int			used = AbreastPlacesUsed();
	uint64		sum = 0;

	for (int i = 0; i < used; i++)
		sum += pg_atomic_read_u64(&Slot(i)[counter]);
	return sum;
}

/* The count of all processes, past and present, since the last reset. */
uint64
AbreastServerCount(AbreastCounterGroup *group, int counter)
{
	uint64		at_reset =
		pg_atomic_read_u64(&Slot(RESET_SLOT)[group->first + counter]);

	/* sum afterwards, so that a concurrent reset cannot make this negative */
	pg_read_barrier();
	return SumOverProcesses(group->first + counter) - at_reset;
}

/* The count of this session.  A reset does not affect it. */
uint64
AbreastSessionCount(AbreastCounterGroup *group, int counter)
{
	return pg_atomic_read_u64(&group->mine[counter]) -
		inherited[group->first + counter];
}

/*
 * A reset writes no process's slot, and only records what to subtract
 * (CORE-2).
 */
void
AbreastResetCounters(void)
{
	for (int i = 0; i < num_counters; i++)
		pg_atomic_write_membarrier_u64(&Slot(RESET_SLOT)[i],
									   SumOverProcesses(i));
}
