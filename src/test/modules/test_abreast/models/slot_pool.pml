/*
 * An area's list bit and its blocks, against two drains: invariants CORE-10,
 * CORE-11 and CORE-16.
 *
 * A backend counts three times, under the area's lock or just its spinlock.
 * One process drains, and may find the area idle and retire it, as the backend
 * may do too.  Another drains and then reads the table.  It must see each count
 * that had ended when it began.  No count may be lost, counted twice, or put in
 * a block that has gone back to the pool.
 *
 * The table has no lock of its own here.  Its total and the bit are read
 * without the area's lock, so they are in weak memory.
 */

#define FAULT_NO_LISTING			1
#define FAULT_UNLIST_BEFORE_MERGE	2
#define FAULT_UNLIST_AFTER_UNLOCK	3
#define FAULT_RETIRE_WITHOUT_MERGE	4
#define FAULT_RETIRE_WITHOUT_LOCK	5
#define FAULT_NO_NEW_ROUND			6
#define FAULT_NO_BARRIER_BEFORE		7
#define FAULT_NO_BARRIER_AFTER		8
#define FAULT_ROUND_BEFORE_LOCK		9
#define FAULT_END_WITHOUT_SPINLOCK	10
#define FAULT_END_AFTER_MERGE		11
#define FAULT_HOLD_IN_ANY_ROUND		12

#define CPUS	3
#define BACKEND	0
#define RETIRER	1
#define READER	2

#define WORDS	2
#define LISTED	0
#define TOTAL	1

#define DEPTH	1

#include "memory.inc"

bool		area_lock, area_mutex, has_block, slot_taken;
byte		round = 1, slot_calls;
byte		ended, finished;

/* An atomic operation, or a change under a spinlock, is a full barrier. */
inline set_word(c, w, v)
{
	d_step { memory[w] = v; read_barrier(c) }
}

inline end_round(c)
{
	UNLESS(FAULT_END_WITHOUT_SPINLOCK, acquire(c, area_mutex));
	UNLESS(FAULT_NO_NEW_ROUND, round++);
	UNLESS(FAULT_END_WITHOUT_SPINLOCK, release(c, area_mutex))
}

inline empty_area(c)
{
	if
	:: slot_taken ->
		if
		:: HAS(FAULT_END_AFTER_MERGE)
		:: else -> end_round(c)
		fi;
		slot_taken = false;
		set_word(c, TOTAL, memory[TOTAL] + slot_calls);
		if
		:: HAS(FAULT_END_AFTER_MERGE) -> end_round(c)
		:: else
		fi
	:: else
	fi
}

proctype backend()
{
	byte		my_round, seen;
	bool		counted;

	do
	:: ended < 3 ->
		/* HoldMySlots().  If the round has ended, the count is still to come. */
		acquire(BACKEND, area_mutex);
		counted = (my_round == round || HAS(FAULT_HOLD_IN_ANY_ROUND) && my_round > 0);
		if
		:: counted -> assert(has_block && slot_taken); slot_calls++
		:: else
		fi;
		release(BACKEND, area_mutex);
		ended = ended + counted
	:: ended < 3 ->
		/* AbreastLockMySlots() and AbreastTakeSlot() */
		if
		:: HAS(FAULT_ROUND_BEFORE_LOCK) -> seen = round; acquire(BACKEND, area_lock)
		:: else -> acquire(BACKEND, area_lock); seen = round
		fi;
		if
		:: my_round != seen && has_block -> my_round = seen; slot_calls = 0; slot_taken = true
		:: else
		fi;
		counted = (my_round == seen);
		if
		:: counted -> assert(has_block && slot_taken); slot_calls++
		:: else
		fi;
		release(BACKEND, area_lock);

		/* the table, and AbreastMakeRoomForSlots() */
		if
		:: !counted ->
			set_word(BACKEND, TOTAL, memory[TOTAL] + 1);
			acquire(BACKEND, area_lock);
			has_block = true;
			UNLESS(FAULT_NO_LISTING, set_word(BACKEND, LISTED, 1));
			release(BACKEND, area_lock)
		:: else
		fi;
		ended++
	:: else -> break
	od;
	halt(BACKEND);
	finished++
}

proctype retirer()
{
	UNLESS(FAULT_RETIRE_WITHOUT_LOCK, acquire(RETIRER, area_lock));
	if
	:: has_block ->
		if
		:: HAS(FAULT_UNLIST_BEFORE_MERGE) -> set_word(RETIRER, LISTED, 0); empty_area(RETIRER)
		:: else ->
			UNLESS(FAULT_RETIRE_WITHOUT_MERGE, empty_area(RETIRER));
			UNLESS(FAULT_UNLIST_AFTER_UNLOCK, set_word(RETIRER, LISTED, 0))
		fi;
		has_block = false
	:: empty_area(RETIRER)
	fi;
	UNLESS(FAULT_RETIRE_WITHOUT_LOCK, release(RETIRER, area_lock));
	if
	:: HAS(FAULT_UNLIST_AFTER_UNLOCK) && !has_block -> set_word(RETIRER, LISTED, 0)
	:: else
	fi;
	halt(RETIRER);
	finished++
}

proctype reader()
{
	byte		expected, seen;

	expected = ended;

	/* AbreastDrainSlotPool() */
	UNLESS(FAULT_NO_BARRIER_BEFORE, read_barrier(READER));
	load(READER, LISTED, seen);
	if
	:: seen ->
		acquire(READER, area_lock);
		empty_area(READER);
		release(READER, area_lock)
	:: else
	fi;
	UNLESS(FAULT_NO_BARRIER_AFTER, read_barrier(READER));

	load(READER, TOTAL, seen);
	assert(seen >= expected && seen <= ended + 1);
	halt(READER);
	finished++
}

init
{
	atomic {
		start_memory();
		run backend();
		run retirer();
		run reader()
	}
	timeout;
	assert(finished == 3);
	assert(memory[TOTAL] + (slot_taken -> slot_calls : 0) == 3)
}
