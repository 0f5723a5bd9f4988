/*-------------------------------------------------------------------------
 *
 * hotpage_internal.h
 *	  What the files of this folder share.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * src/backend/abreast/hot_pages/hotpage_internal.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef ABREAST_HOTPAGE_INTERNAL_H
#define ABREAST_HOTPAGE_INTERNAL_H

#include "abreast/hot_pages.h"

#pragma GCC visibility push(hidden)

/* A process announces in the slot that has its ProcNumber. */
#define NUM_READER_SLOTS	(MaxBackends + NUM_AUXILIARY_PROCS)

typedef enum HotPageCounter
{
	HOT_ANNOUNCED_PINS,
	HOT_BIASED,
	HOT_REVOKED,
	HOT_HANDED_OVER,
	HOT_COOLED,
	HOT_DISPLACED,
	HOT_ENROLLED,
	HOT_SLOTS_READ,
} HotPageCounter;

/*
 * Keep a load from passing the store of the atomic operation before it.
 * port/atomics.h says that the operation does so itself, but with the
 * compiler's builtins it does not on POWER, nor on ARM before version 8.1.
 */
static inline void
BarrierAfterAtomic(void)
{
#if !defined(__x86_64__) && !defined(__i386__)
	pg_memory_barrier();
#endif
}

/* roster.c */

/* Where this process is on the roster. */
typedef struct RosterEntry
{
	pg_atomic_uint64 *word;
	uint64		assured;		/* the bit that says that it may rely on it */
} RosterEntry;

extern AbreastCounterGroup HotPageCounters;
extern RosterEntry my_roster_entry;

extern Size RosterShmemSize(void);
extern void RosterShmemInit(void);
extern void FindRosterEntry(void);
extern void EnrolOnRoster(void);
extern int	VisitRoster(void (*visit) (int slot, BufferDesc *buf),
						BufferDesc *buf);
extern void PruneRosterIfDue(int listed, int64 now,
							 bool (*is_empty) (int slot));

/*
 * The caller has written an announcement and passed a full barrier.  Have its
 * slot listed until that is withdrawn (HOT_PAGES-10).  As a rule this only
 * reads.
 */
static inline void
StayOnRoster(void)
{
	uint64		word = pg_atomic_read_u64(my_roster_entry.word);

	if (unlikely(!(word & my_roster_entry.assured)))
		EnrolOnRoster();
}

/* announce.c */
extern Size AnnouncementsShmemSize(void);
extern void AnnouncementsShmemInit(void);
extern void AddDisownedPin(BufferDesc *buf);
extern void DropDisownedPin(BufferDesc *buf);
extern int	HandOverAnnouncements(BufferDesc *buf);
extern bool ReaderSlotIsEmpty(int slot);

/* bias.c */
extern Size BiasShmemSize(void);
extern void BiasShmemInit(void);
extern void VoteForBias(BufferDesc *buf, bool ignore_rest);

#pragma GCC visibility pop

#endif							/* ABREAST_HOTPAGE_INTERNAL_H */
