/*
 * Counting in a slot against reading, resetting and eviction: invariants
 * STATEMENT_SLOTS-1 to STATEMENT_SLOTS-4.
 *
 * A backend executes one statement three times.  Another process removes its
 * entry, as a reset or an eviction does, and two more read the view.  Nothing
 * may be merged into an entry that has been removed.  A reader must see each
 * execution that had ended when it began, and no execution is counted twice.
 *
 * Each drain passes by an area that is not listed, and may retire one that is.
 * slot_pool.pml has the list in weak memory.  Here the version alone is.
 */

#define FAULT_NO_BREAK				1
#define FAULT_NO_DRAIN_AT_REMOVAL	2
#define FAULT_DRAIN_BEFORE_BREAK	3
#define FAULT_CHECK_BEFORE_LOCK		4
#define FAULT_NO_DRAIN_AT_READ		5
#define FAULT_MERGE_AFTER_UNLOCK	6
#define FAULT_LINK_AFTER_UNLOCK		7
#define FAULT_NO_NEW_ROUND			8
#define FAULT_UNLIST_BEFORE_MERGE	9

#define CPUS	2
#define BACKEND	0
#define REMOVER	1

#define WORDS	1
#define VERSION	0

#define DEPTH	1

#include "memory.inc"

/* The module's lock, and that of the backend's area */
byte		sharers;
bool		exclusive, area_lock;

/* Each removal starts a new life of the entry. */
byte		life = 1, calls;

byte		round = 1, slot_calls, slot_life;
bool		slot_used, listed;

/* Executions that have ended, and the counts that went with the removed entry */
byte		ended, removed, finished;

inline share()
{
	atomic { !exclusive; sharers++ }
}

inline merge()
{
	d_step {
		assert(taken == 0 || taken_life == life);
		calls = calls + taken;
		taken = 0;
		taken_life = 0
	}
}

/* A drain's visit, between the taking of the area's lock and its release */
inline empty_area()
{
	if
	:: HAS(FAULT_UNLIST_BEFORE_MERGE) -> listed = false
	:: else
	fi;
	d_step {
		if
		:: slot_used ->
			taken = slot_calls;
			taken_life = slot_life;
			slot_used = false;
			UNLESS(FAULT_NO_NEW_ROUND, round++)
		:: else
		fi
	};
	UNLESS(FAULT_MERGE_AFTER_UNLOCK, merge());
	if
	:: listed = false
	:: skip
	fi
}

inline drain_as_remover()
{
	if
	:: listed ->
		acquire(REMOVER, area_lock);
		empty_area();
		release(REMOVER, area_lock);
		merge()
	:: else
	fi
}

proctype backend()
{
	byte		link_life, link_version, link_round, seen;
	bool		counted;

	do
	:: ended < 3 ->
		counted = false;

		/* AbreastCountStatementInSlot() */
		if
		:: link_life != 0 ->
			if
			:: HAS(FAULT_CHECK_BEFORE_LOCK) -> load(BACKEND, VERSION, seen); acquire(BACKEND, area_lock)
			:: else -> acquire(BACKEND, area_lock); load(BACKEND, VERSION, seen)
			fi;
			d_step {
				if
				:: seen == link_version && (listed || link_round == round) ->
					if
					:: link_round != round ->
						link_round = round;
						slot_used = true;
						slot_calls = 0;
						slot_life = link_life
					:: else
					fi;
					slot_calls++;
					counted = true
				:: else
				fi
			};
			release(BACKEND, area_lock)
		:: else
		fi;

		/* the rest of pgss_store(), with AbreastLinkStatement() */
		if
		:: !counted ->
			atomic { share(); read_barrier(BACKEND) };
			d_step { calls++; link_life = life; link_round = 0 };

			/* AbreastMakeRoomForSlots(), which does nothing for the first few misses */
			if
			:: acquire(BACKEND, area_lock); listed = true; release(BACKEND, area_lock)
			:: skip
			fi;
			if
			:: HAS(FAULT_LINK_AFTER_UNLOCK) -> sharers--; load(BACKEND, VERSION, link_version)
			:: else -> load(BACKEND, VERSION, link_version); sharers--
			fi
		:: else
		fi;
		ended++
	:: else -> break
	od;
	halt(BACKEND);
	finished++
}

proctype remover()
{
	byte		taken, taken_life;

	atomic { !exclusive && sharers == 0; exclusive = true };
	if
	:: HAS(FAULT_DRAIN_BEFORE_BREAK) -> drain_as_remover(); store(REMOVER, VERSION, 1)
	:: else ->
		UNLESS(FAULT_NO_BREAK, store(REMOVER, VERSION, 1));
		UNLESS(FAULT_NO_DRAIN_AT_REMOVAL, drain_as_remover())
	fi;
	d_step { removed = calls; calls = 0; life++ };
	release(REMOVER, exclusive);
	halt(REMOVER);
	finished++
}

proctype reader()
{
	byte		taken, taken_life, expected;

	atomic { share(); expected = ended };
	if
	:: HAS(FAULT_NO_DRAIN_AT_READ) || !listed
	:: else ->
		atomic { !area_lock; area_lock = true };
		empty_area();
		area_lock = false;
		merge()
	fi;
	atomic {
		assert(removed + calls >= expected && removed + calls <= ended + 1);
		expected = 0;
		sharers--;
		finished++
	}
}

init
{
	atomic {
		start_memory();
		run backend();
		run remover();
		run reader();
		run reader()
	}
	timeout;
	assert(finished == 4 && (!slot_used || slot_life == life));
	assert(removed + calls + (slot_used -> slot_calls : 0) == 3)
}
