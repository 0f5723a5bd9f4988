/*
 * A kept MultiXact slot against the scans that revoke it: COMMIT-1 to COMMIT-3.
 *
 * The owner starts with a kept slot, and runs two transactions.  Another backend
 * makes MultiXacts and scans the slots.  A scan must be held back by a running
 * transaction, must not be held back by an idle backend, and must never give
 * less than the scan before it.
 */

#define FAULT_OWNER_DOES_NOT_EXCHANGE	1
#define FAULT_OWNER_TRUSTS_THE_SLOT		2
#define FAULT_OWNER_IGNORES_THE_COUNTER 3
#define FAULT_OWNER_TAKES_NO_LOCK		4
#define FAULT_SCAN_DOES_NOT_COMPARE		5
#define FAULT_SCAN_DOES_NOT_CLEAR		6
#define FAULT_SCAN_SHARES_THE_LOCK		7
#define FAULT_SCAN_DOES_NOT_REVOKE		8

#define CPUS	2
#define OWNER	0
#define OTHER	1

#define WORDS	3
#define SLOT	0
#define STATE	1
#define NEXT	2

#define DEPTH	2

#include "memory.inc"

#define PLAIN	0
#define KEPT	1
#define REVOKED	2

/* MultiXactGenLock.  The owner's shared hold excludes only the other's. */
bool		lock;

/* The first MultiXact that the running transaction can be in, or 0. */
byte		member_from;

/* Is the owner between transactions, and has it been since the scan began? */
bool		idle = true;
bool		undisturbed;

proctype owner()
{
	byte		round, state, value, next, at_start;

	for (round : 1 .. 2) {
		/* MemberSlotNeedsValue() */
		atomic { idle = false; undisturbed = false; at_start = memory[NEXT] }
		load(OWNER, STATE, state);
		if
		:: state == PLAIN ->
			load(OWNER, SLOT, value)
		:: else ->
			if
			:: HAS(FAULT_OWNER_DOES_NOT_EXCHANGE) -> store(OWNER, STATE, PLAIN)
			:: else ->
				atomic {
					cpu[OWNER].pending == 0;
					state = memory[STATE];
					memory[STATE] = PLAIN;
					read_barrier(OWNER)
				}
			fi;
			load(OWNER, SLOT, value);
			load(OWNER, NEXT, next);
			if
			:: HAS(FAULT_OWNER_TRUSTS_THE_SLOT) && state == REVOKED
			:: state == KEPT && (value == next || HAS(FAULT_OWNER_IGNORES_THE_COUNTER))
			:: else -> value = 0
			fi
		fi;

		/* MultiXactIdSetOldestMember() */
		if
		:: value == 0 ->
			UNLESS(FAULT_OWNER_TAKES_NO_LOCK, acquire(OWNER, lock));
			load(OWNER, NEXT, value);
			store(OWNER, SLOT, value);
			if
			:: HAS(FAULT_OWNER_TAKES_NO_LOCK) -> full_barrier(OWNER)
			:: else -> release(OWNER, lock)
			fi
		:: else
		fi;
		atomic {
			assert(value >= at_start);
			member_from = memory[NEXT];
			at_start = 0
		}

		/* EndMultiXactSlots() */
		member_from = 0;
		load(OWNER, STATE, state);
		if
		:: state == PLAIN ->
			load(OWNER, SLOT, value);
			load(OWNER, NEXT, next);
			if
			:: value == next -> store(OWNER, STATE, KEPT)
			:: else -> store(OWNER, SLOT, 0)
			fi
		:: else
		fi;

		/* it may stay idle for long enough that its stores are seen */
		if
		:: atomic { cpu[OWNER].pending == 0; idle = true }
		:: true
		fi;
		d_step { state = 0; value = 0; next = 0 }
	}
	halt(OWNER)
}

proctype other()
{
	byte		round, oldest, value, state, last;

	for (round : 1 .. 3) {
		/* GetNewMultiXactId() */
		if
		:: acquire(OTHER, lock);
			store(OTHER, NEXT, memory[NEXT] + 1);
			release(OTHER, lock)
		:: true
		fi;

		/* GetOldestMultiXactId() and RevokeMemberSlot() */
		atomic {
			if
			:: HAS(FAULT_SCAN_SHARES_THE_LOCK) -> full_barrier(OTHER)
			:: else -> acquire(OTHER, lock)
			fi;
			undisturbed = idle;
			oldest = memory[NEXT]
		}
		load(OTHER, SLOT, value);
		if
		:: value != 0 && value < oldest ->
			load(OTHER, STATE, state);
			atomic {
				if
				:: state == KEPT && !HAS(FAULT_SCAN_DOES_NOT_REVOKE) &&
				   (memory[STATE] == KEPT || HAS(FAULT_SCAN_DOES_NOT_COMPARE)) ->
					memory[STATE] = REVOKED;
					read_barrier(OTHER)
				:: else -> oldest = value
				fi
			}
			if
			:: oldest != value && !HAS(FAULT_SCAN_DOES_NOT_CLEAR) -> store(OTHER, SLOT, 0)
			:: else
			fi
		:: else
		fi;
		atomic {
			assert(member_from == 0 || oldest <= member_from);
			assert(!undisturbed || oldest == memory[NEXT]);
			assert(oldest >= last);
			last = oldest;
			oldest = 0; value = 0; state = 0; undisturbed = false
		}
		if
		:: HAS(FAULT_SCAN_SHARES_THE_LOCK) -> full_barrier(OTHER)
		:: else -> release(OTHER, lock)
		fi
	}
	halt(OTHER)
}

init
{
	atomic {
		start_memory();
		preset(NEXT, 1);
		preset(SLOT, 1);
		preset(STATE, KEPT);
		run owner();
		run other()
	}
}
