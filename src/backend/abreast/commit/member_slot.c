/*-------------------------------------------------------------------------
 *
 * member_slot.c
 *	  Keeps a backend's OldestMemberMXactId slot set between transactions.
 *
 * A transaction that updates, deletes or locks a row copies the next MultiXactId
 * into its backend's slot, under MultiXactGenLock, and clears the slot when it
 * ends.  While nobody makes a MultiXact, each writes the value that the last one
 * cleared.  So we leave it there, and note on a line of the backend's own that it
 * is only kept.  Whoever would be held back by a kept slot revokes it.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/commit/member_slot.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/multixact.h"
#include "commit_internal.h"
#include "miscadmin.h"
#include "storage/procnumber.h"
#include "storage/shmem.h"
#include "utils/injection_point.h"

/* Only a scan makes a slot REVOKED, and only its owner makes any other change. */
typedef enum MemberSlotState
{
	SLOT_PLAIN,					/* it means what it does in stock */
	SLOT_KEPT,					/* it is set, but no transaction needs it */
	SLOT_REVOKED,				/* a scan has cleared it, or is about to */
} MemberSlotState;

typedef union MemberSlotLine
{
	pg_atomic_uint32 state;
	char		pad[PG_CACHE_LINE_SIZE];
} MemberSlotLine;

StaticAssertWholeLines(MemberSlotLine);

/* There is one for each backend.  It passes to the next with that number. */
static MemberSlotLine *lines;

static inline bool
KeepingSlots(void)
{
	return abreast_quiet_commits && abreast_keep_multixact_slot;
}

static inline pg_atomic_uint32 *
MyState(void)
{
	Assert(MyProcNumber >= 0 && MyProcNumber < MaxBackends);
	return &lines[MyProcNumber].state;
}

/* Only we change this, so the answer needs no barrier. */
static inline bool
MySlotIsPlain(void)
{
	return !KeepingSlots() || pg_atomic_read_u32(MyState()) == SLOT_PLAIN;
}

/*
 * Does a slot hold what stock would put there now?  Others may be changing the
 * counter, but a wrong answer costs only time (COMMIT-3).
 */
static inline bool
IsCurrent(MultiXactId value, const MultiXactId *next)
{
	return MultiXactIdIsValid(value) && value == *(const volatile MultiXactId *) next;
}

Size
MemberSlotShmemSize(void)
{
	return KeepingSlots() ? mul_size(MaxBackends, sizeof(MemberSlotLine)) : 0;
}

void
MemberSlotShmemInit(void)
{
	bool		found;

	if (!KeepingSlots())
		return;

	lines = ShmemInitStruct("Abreast MultiXact Slots", MemberSlotShmemSize(), &found);
	if (!found)
	{
		for (int i = 0; i < MaxBackends; i++)
			pg_atomic_init_u32(&lines[i].state, SLOT_PLAIN);
	}
	NoteHotArray("Abreast MultiXact Slots", sizeof(MemberSlotLine));
}

/* With the lock, see that a slot which we took back without it is sound. */
static void
CheckReusedSlot(const MultiXactId *slot, const MultiXactId *next)
{
#ifdef USE_ASSERT_CHECKING
	/* to wait for a scan would close the very window that we are checking */
	if (!LWLockConditionalAcquire(MultiXactGenLock, LW_SHARED))
		return;

	/* no scan has touched it, and stock's value is no older (COMMIT-1) */
	Assert(pg_atomic_read_u32(MyState()) == SLOT_PLAIN);
	Assert(MultiXactIdIsValid(*slot));
	Assert(MultiXactIdPrecedesOrEquals(*slot, *next));
	LWLockRelease(MultiXactGenLock);
#endif
}

/*
 * The transaction may become a member of a MultiXact.  Return true if the caller
 * must set our slot in stock's way, whatever the slot seems to hold.
 */
bool
MemberSlotNeedsValue(const MultiXactId *slot, const MultiXactId *next)
{
	if (MySlotIsPlain())
	{
		if (MultiXactIdIsValid(*slot))
			return false;
	}
	else
	{
		uint32		state;

		/*
		 * Either we take the slot back or a scan revokes it, never both.  If
		 * the scan won, the caller's lock waits until it has cleared the slot
		 * (COMMIT-2).
		 */
		INJECTION_POINT("abreast-member-slot-before-reuse", NULL);
		state = pg_atomic_exchange_u32(MyState(), SLOT_PLAIN);
		INJECTION_POINT("abreast-member-slot-after-reuse", NULL);

		if (state == SLOT_KEPT && IsCurrent(*slot, next))
		{
			CheckReusedSlot(slot, next);
			AbreastCount(&CommitCounters, COMMIT_SLOTS_REUSED);
			return false;
		}
	}

	if (KeepingSlots())
		AbreastCount(&CommitCounters, COMMIT_SLOTS_SET);
	return true;
}

/*
 * End a transaction's use of our two slots.  The member slot is kept only if no
 * MultiXact has been made since it was set, so a server that makes them all the
 * time has few kept slots to revoke.
 */
void
EndMultiXactSlots(MultiXactId *member, MultiXactId *visible, const MultiXactId *next)
{
	if (!KeepingSlots())
	{
		*member = *visible = InvalidMultiXactId;
		return;
	}

	if (MultiXactIdIsValid(*visible))
		*visible = InvalidMultiXactId;

	/* an earlier transaction kept it, and this one did not take it back */
	if (!MySlotIsPlain())
		return;

	/* our store of the value came before the release of a lock (COMMIT-2) */
	if (IsCurrent(*member, next))
		pg_atomic_write_u32(MyState(), SLOT_KEPT);
	else if (MultiXactIdIsValid(*member))
		*member = InvalidMultiXactId;
}

/* Our member slot as this transaction has set it, if it has (COMMIT-4). */
MultiXactId
MemberSlotValue(const MultiXactId *slot)
{
	return MySlotIsPlain() ? *slot : InvalidMultiXactId;
}

/* The mode in which a scan of the member slots must hold MultiXactGenLock. */
LWLockMode
MemberScanLockMode(void)
{
	return KeepingSlots() ? LW_EXCLUSIVE : LW_SHARED;
}

/*
 * A scan has found a member slot that would lower its result.  If the slot is
 * only kept, clear it and return true.  Otherwise the scan must count it.
 */
bool
RevokeMemberSlot(MultiXactId *slots, int number)
{
	uint32		expected = SLOT_KEPT;

	/* the later slots are those of prepared transactions */
	if (!KeepingSlots() || number >= MaxBackends)
		return false;

	/* the owner cannot give the slot a value until we are done (COMMIT-2) */
	Assert(LWLockHeldByMeInMode(MultiXactGenLock, LW_EXCLUSIVE));

	/* look first, so as not to take the line from an owner that is busy */
	if (pg_atomic_read_u32(&lines[number].state) != SLOT_KEPT)
		return false;

	INJECTION_POINT("abreast-member-slot-before-revoke", NULL);
	if (!pg_atomic_compare_exchange_u32(&lines[number].state, &expected, SLOT_REVOKED))
		return false;
	INJECTION_POINT("abreast-member-slot-after-revoke", NULL);

	slots[number] = InvalidMultiXactId;
	AbreastCount(&CommitCounters, COMMIT_SLOTS_REVOKED);
	return true;
}
