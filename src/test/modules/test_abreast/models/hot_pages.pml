/*
 * Announced pins and locks against a bias that comes and goes: invariants
 * HOT_PAGES-1 to HOT_PAGES-6.
 *
 * A reader announces a pin and then a lock.  A writer takes a cleanup lock, as
 * LockBufferForCleanup() does, and changes the page.  A third process may revoke
 * the bias, as the background writer does, and then gives the page a new one.
 *
 * The writer must never have the lock beside the reader's lock, nor clean up
 * beside its pin.  The reader must see the last change.  No count may fall below
 * zero or be left over, and nobody may be left asleep.
 *
 * The counts are changed only by atomic operations, so they are plain variables.
 */

#define FAULT_NO_BARRIER_IN_ANNOUNCING	1
#define FAULT_NO_RECHECK				2
#define FAULT_NO_BARRIER_AFTER_RECHECK	3
#define FAULT_HANDED_PIN_IGNORED		4
#define FAULT_LOCK_IGNORES_HANDOVER		5
#define FAULT_NO_BARRIER_IN_REVOKING	6
#define FAULT_TWO_REVOKERS				7
#define FAULT_COUNTS_RISE_LATE			8
#define FAULT_HANDOVER_NOT_RETRIED		9
#define FAULT_BIAS_DROPPED_FIRST		10
#define FAULT_NO_QUEUE_CHECK			11
#define FAULT_NO_REVOKING_IN_QUEUE		12
#define FAULT_NO_PIN_WAITER_CHECK		13
#define FAULT_NO_WAKEUP					14

#define CPUS	3
#define READER	0
#define WRITER	1
#define THIRD	2

#define WORDS	3
#define FLAG	0
#define WORD	1
#define DATA	2

#define DEPTH	1

#include "memory.inc"

/* The bits of WORD. */
#define LOCKED	1
#define REAL	2
#define PIN		4

/* At first there is a bias, and the writer has a pin. */
byte		pins = 2;
byte		sharers = 1;
bool		seated = true;
bool		exclusive, queued, pin_waiter;

bool		reader_pinned, reader_locked;
byte		finished;

/* The store of an atomic operation, which bypasses the store buffer. */
inline set(c, w, v)
{
	memory[w] = v;
	cpu[c].cache[w] = memory[w]
}

inline unpin(wake)
{
	d_step {
		assert(pins > 0);
		pins--;
		pin_waiter = pin_waiter && !(pins == 1 && wake)
	}
}

inline unshare()
{
	d_step {
		assert(sharers > 0);
		sharers--;
		queued = queued && sharers > 0
	}
}

inline take_spares()
{
	d_step { assert(pins > 0 && !exclusive); pins++; sharers++ }
}

/* HandOver() */
inline hand_over(c)
{
	UNLESS(FAULT_COUNTS_RISE_LATE, take_spares());
	do
	:: atomic {
			if
			:: (seen & ~LOCKED) != PIN -> seen = 0; break
			:: else ->
				if
				:: memory[WORD] == seen -> set(c, WORD, seen | REAL); break
				:: else -> seen = (HAS(FAULT_HANDOVER_NOT_RETRIED) -> 0 : memory[WORD])
				fi
			fi
		}
	od;
	if
	:: HAS(FAULT_COUNTS_RISE_LATE) -> take_spares()
	:: else
	fi;
	if
	:: !(seen & LOCKED) -> unshare()
	:: else
	fi;
	if
	:: seen == 0 -> unpin(true)
	:: else
	fi
}

inline drop_bias()
{
	unshare();
	unpin(!HAS(FAULT_NO_WAKEUP))
}

/* Revoke(), for a process that has seen the flag. */
inline revoke(c)
{
	atomic {
		seen = memory[FLAG] || HAS(FAULT_TWO_REVOKERS);
		set(c, FLAG, 0);
		UNLESS(FAULT_NO_BARRIER_IN_REVOKING, full_barrier(c))
	};
	if
	:: seen ->
		if
		:: HAS(FAULT_BIAS_DROPPED_FIRST) -> drop_bias()
		:: else
		fi;
		load(c, WORD, seen);
		if
		:: (seen & ~LOCKED) == PIN -> hand_over(c)
		:: else
		fi;
		UNLESS(FAULT_BIAS_DROPPED_FIRST, drop_bias());
		d_step { seated = false; seen = 0 }
	:: else
	fi
}

/* An atomic operation of the reader's on its word, which leaves the old value in "seen". */
inline change_word(v)
{
	atomic { full_barrier(READER); seen = memory[WORD]; set(READER, WORD, v) }
}

proctype reader()
{
	byte		seen;

	/* AbreastAnnouncePin(), which has seen the first bias */
	if
	:: HAS(FAULT_NO_BARRIER_IN_ANNOUNCING) -> store(READER, WORD, PIN)
	:: else -> change_word(PIN)
	fi;
	load(READER, FLAG, seen);
	if
	:: seen || HAS(FAULT_NO_RECHECK) ->
		atomic {
			UNLESS(FAULT_NO_BARRIER_AFTER_RECHECK, read_barrier(READER));
			reader_pinned = true
		};

		/* what only a pin protects, such as the tag */
		atomic { load(READER, DATA, seen); assert(seen == memory[DATA] && pins > 0) };

		/* AbreastAnnounceOrAcquireLock() */
		atomic {
			full_barrier(READER);
			if
			:: memory[WORD] == PIN || HAS(FAULT_LOCK_IGNORES_HANDOVER) ->
				set(READER, WORD, memory[WORD] | LOCKED)
			:: else -> !exclusive; sharers++
			fi;
			assert(!exclusive);
			reader_locked = true
		};

		/* AbreastWithdrawLock() */
		atomic { reader_locked = false; change_word(seen & ~LOCKED) };
		if
		:: seen & REAL -> unshare()
		:: else
		fi;

		/* AbreastWithdrawPin() */
		atomic { reader_pinned = false; change_word(0) }
	:: else ->
		change_word(0);
		seen = (HAS(FAULT_HANDED_PIN_IGNORED) -> 0 : seen)
	fi;
	if
	:: seen & REAL -> unpin(true)
	:: else
	fi;
	atomic { halt(READER); finished++ }
}

proctype writer()
{
	byte		seen;
	bool		last_attempt;

	do
	:: /* LWLockAcquire(), and in it LWLockAttemptLock() */
		do
		:: atomic { sharers == 0 -> exclusive = true; queued = false; last_attempt = false; break }
		:: sharers > 0 && memory[FLAG] && !(last_attempt && HAS(FAULT_NO_REVOKING_IN_QUEUE)) ->
			revoke(WRITER)
		:: else ->
			if
			:: !last_attempt -> d_step { queued = true; last_attempt = true }
			:: last_attempt ->
end_queued:		atomic { !queued -> last_attempt = false }
			fi
		od;
		atomic {
			assert(!reader_locked);
			if
			:: pins == 1 -> assert(!reader_pinned); break
			:: else -> pin_waiter = true
			fi
		};
		exclusive = false;
end_pinned:
		!pin_waiter
	od;
	set(WRITER, DATA, 1);
	atomic { exclusive = false; halt(WRITER); finished++ }
}

proctype third()
{
	byte		seen;

	if
	:: memory[FLAG] -> revoke(THIRD)
	:: true
	fi;

	/* VoteForBias(), under a pin of its own */
	atomic {
		halt(THIRD);
		if
		:: !seated && !exclusive -> seated = true; sharers++; pins++
		:: else -> goto done
		fi
	};
	if
	:: !pin_waiter || HAS(FAULT_NO_PIN_WAITER_CHECK) ->
		pins++;
		if
		:: atomic { !queued || HAS(FAULT_NO_QUEUE_CHECK) -> memory[FLAG] = 1 }
		:: else -> unpin(true); unshare()
		fi
	:: else -> unshare()
	fi;
	unpin(true);
done:
	finished++
}

init
{
	atomic {
		start_memory();
		preset(FLAG, 1);
		run reader();
		run writer();
		run third()
	}
	timeout;
	assert(finished == 3 && sharers == memory[FLAG] && pins == 1 + memory[FLAG])
}
