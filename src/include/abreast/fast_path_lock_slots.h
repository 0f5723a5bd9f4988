/*-------------------------------------------------------------------------
 *
 * fast_path_lock_slots.h
 *	  More slots for the weak relation locks that stay out of the shared table.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * src/include/abreast/fast_path_lock_slots.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef ABREAST_FAST_PATH_LOCK_SLOTS_H
#define ABREAST_FAST_PATH_LOCK_SLOTS_H

#include "storage/proc.h"

/*
 * This is fixed when the server starts, and is the same in every process
 * (FAST_PATH_LOCK_SLOTS-1).
 */
extern PGDLLIMPORT uint64 abreast_lock_slot_multiplier;

/*
 * What to add to PostgreSQL's hash of a relation, which chooses a group by the
 * low bits of the OID alone.  The OIDs of partitions are often a multiple of 8
 * or 16 apart, and would crowd into a few groups.  Ten bits serve the greatest
 * number of groups.
 */
static inline uint64
LockSlotScatter(Oid relid)
{
	return ((relid >> 4) * abreast_lock_slot_multiplier) >> (64 - 10);
}

extern void AbreastChooseLockSlotGroups(void);
extern uint32 AbreastFirstLockGroupToList(PGPROC *proc);
extern void AbreastCountSharedWeakLock(bool group_is_full);
extern bool AbreastLockSlotsAreEmpty(const int *use_counts);

#endif							/* ABREAST_FAST_PATH_LOCK_SLOTS_H */
