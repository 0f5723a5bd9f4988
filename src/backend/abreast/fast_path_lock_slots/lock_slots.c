/*-------------------------------------------------------------------------
 *
 * lock_slots.c
 *	  More slots for the weak relation locks that stay out of the shared table.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/fast_path_lock_slots/lock_slots.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "abreast/core.h"
#include "abreast/fast_path_lock_slots.h"
#include "port/pg_bitutils.h"
#include "utils/guc.h"
#include "utils/memutils.h"

typedef enum LockSlotCounter
{
	LOCKSLOTS_GROUP_FULL,
	LOCKSLOTS_BESIDE_STRONG_LOCK,
} LockSlotCounter;

static AbreastCounterGroup LockSlotCounters = {
	.counter_names = {
		[LOCKSLOTS_GROUP_FULL] = "group_full",
		[LOCKSLOTS_BESIDE_STRONG_LOCK] = "beside_strong_lock",
	}
};

/* The shortest cache line of today's processors. */
#define PREFETCH_STRIDE		64

static int	fast_path_lock_slots = 2048;

/* With zero, a relation gets the group that PostgreSQL gives it. */
uint64		abreast_lock_slot_multiplier = 0;

/*
 * Raise the number of groups that PostgreSQL has just derived from
 * max_locks_per_transaction, and choose how relations are spread over them.
 */
void
AbreastChooseLockSlotGroups(void)
{
	int			wanted;

	if (fast_path_lock_slots == 0)
		return;
	wanted = pg_nextpower2_32(fast_path_lock_slots) / FP_LOCK_SLOTS_PER_GROUP;
	FastPathLockGroupsPerBackend = Max(FastPathLockGroupsPerBackend, wanted);

	/* 2^64 divided by the golden ratio */
	abreast_lock_slot_multiplier = UINT64CONST(0x9E3779B97F4A7C15);
}

/*
 * Where pg_locks starts among a backend's groups: past the last, if all are
 * empty.  Most backends idle, and one test of all the words is cheaper than a
 * test of each.
 */
uint32
AbreastFirstLockGroupToList(PGPROC *proc)
{
	uint32		groups = FastPathLockGroupsPerBackend;
	Size		size = groups * sizeof(uint64);

	Assert(LWLockHeldByMe(&proc->fpInfoLock));

	/* the next backend's are on another page, and as a rule in no cache */
#ifdef __GNUC__
	if (GetNumberFromPGProc(proc) + 1 < ProcGlobal->allProcCount)
	{
		for (Size offset = 0; offset < size; offset += PREFETCH_STRIDE)
			__builtin_prefetch((char *) proc[1].fpLockBits + offset);
	}
#endif
	return pg_memory_is_all_zeros(proc->fpLockBits, size) ? groups : 0;
}

/* A lock that could have had a slot goes to the shared table. */
void
AbreastCountSharedWeakLock(bool group_is_full)
{
	AbreastCount(&LockSlotCounters, group_is_full ? LOCKSLOTS_GROUP_FULL :
				 LOCKSLOTS_BESIDE_STRONG_LOCK);
}

/*
 * The self-check of a backend that holds no lock: it uses no slot, and
 * believes so too (FAST_PATH_LOCK_SLOTS-3).  Others only clear our slots, so
 * this needs no lock.
 */
bool
AbreastLockSlotsAreEmpty(const int *use_counts)
{
	for (int group = 0; group < FastPathLockGroupsPerBackend; group++)
	{
		if (use_counts[group] != 0 || MyProc->fpLockBits[group] != 0)
			return false;
	}
	return true;
}

static void
LockSlotsDefineSettings(void)
{
	DefineCustomIntVariable("abreast.fast_path_lock_slots",
							"Sets the least number of slots that each backend has for weak relation locks.",
							"0 leaves the number to \"max_locks_per_transaction\".",
							&fast_path_lock_slots,
							2048, 0,
							FP_LOCK_GROUPS_PER_BACKEND_MAX * FP_LOCK_SLOTS_PER_GROUP,
							PGC_POSTMASTER, 0,
							NULL, NULL, NULL);
}

const AbreastDescriptor abreast_fast_path_lock_slots_descriptor = {
	.define_settings = LockSlotsDefineSettings,
	.counters = {&LockSlotCounters},
};
