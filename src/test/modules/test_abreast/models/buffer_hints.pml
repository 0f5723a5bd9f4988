/*
 * Following a hint against eviction: invariants LOCKFREE_LOOKUP-2 to LOCKFREE_LOOKUP-4.
 *
 * A reader wants page A, and has a hint that names the only buffer.  Another
 * process evicts A for page B, waits for a cleanup lock on that, and then
 * evicts it for A again.  While the reader holds what it takes for A, the
 * buffer must have A's contents.  No pin and no sleeper may be left over.
 */

#define FAULT_NO_VALID_CHECK		1
#define FAULT_NO_LOCKED_CHECK		2
#define FAULT_NO_BARRIER_IN_PIN		3
#define FAULT_NO_TAG_RECHECK		4
#define FAULT_NO_UNPIN				5
#define FAULT_NO_WAKEUP				6

#define CPUS	2
#define EVICTOR	0
#define READER	1

#define WORDS	3
#define STATE	0
#define TAG		1
#define DATA	2

#define DEPTH	3

#include "memory.inc"

/* The bits of STATE.  The count of pins is above them. */
#define VALID	1
#define LOCKED	2
#define WAITER	4
#define PIN		8

#define A		1
#define B		2

bool		asleep;
byte		finished;

/* The store of an atomic operation, which bypasses the store buffer. */
inline set_state(c, v)
{
	memory[STATE] = v;
	cpu[c].cache[STATE] = memory[STATE]
}

inline lock_header(c, state)
{
	atomic {
		cpu[c].pending == 0 && !(memory[STATE] & LOCKED);
		state = memory[STATE];
		set_state(c, state | LOCKED);
		read_barrier(c)
	}
}

/* This is a plain store, so it would wipe out a pin that was added meanwhile. */
inline unlock_header(c, state)
{
	write_barrier(c);
	store(c, STATE, state)
}

/* UnpinBufferNoOwner() */
inline unpin(c, state, wake)
{
	atomic {
		cpu[c].pending == 0 && !(memory[STATE] & LOCKED);
		assert(memory[STATE] >= PIN);
		set_state(c, memory[STATE] - PIN);
		state = memory[STATE];
		read_barrier(c)
	};
	if
	:: (state & WAITER) && wake ->
		lock_header(c, state);
		unlock_header(c, state & ~WAITER);
		asleep = false
	:: else
	fi
}

/* InvalidateVictimBuffer(), the rest of BufferAlloc(), and the read. */
inline replace(page)
{
	lock_header(EVICTOR, state);
	if
	:: state / PIN == 1 ->
		store(EVICTOR, TAG, 0);
		unlock_header(EVICTOR, PIN);

		lock_header(EVICTOR, state);
		assert(state == PIN);
		store(EVICTOR, TAG, page);
		unlock_header(EVICTOR, state);

		store(EVICTOR, DATA, page);
		lock_header(EVICTOR, state);
		unlock_header(EVICTOR, state | VALID)
	:: else -> unlock_header(EVICTOR, state)
	fi
}

/* It keeps one pin from start to end. */
proctype evictor()
{
	byte		state;

	replace(B);

	/* LockBufferForCleanup() */
	lock_header(EVICTOR, state);
	if
	:: state / PIN > 1 -> asleep = true; unlock_header(EVICTOR, state | WAITER)
	:: else -> unlock_header(EVICTOR, state)
	fi;
end_asleep:
	!asleep;

	replace(A);
	unpin(EVICTOR, state, true);
	finished++
}

/* PinHintedBuffer() */
proctype reader()
{
	byte		state, seen;
	bool		pinned;

	load(READER, TAG, seen);
	if
	:: seen == A ->
		load(READER, STATE, state);
		atomic {
			if
			:: ((state & VALID) || HAS(FAULT_NO_VALID_CHECK)) &&
			   (!(state & LOCKED) || HAS(FAULT_NO_LOCKED_CHECK)) &&
			   memory[STATE] == state ->
				set_state(READER, state + PIN);
				UNLESS(FAULT_NO_BARRIER_IN_PIN, read_barrier(READER));
				pinned = true
			:: else
			fi
		}
	:: else
	fi;

	if
	:: pinned ->
		load(READER, TAG, seen);
		if
		:: seen == A || HAS(FAULT_NO_TAG_RECHECK) ->
			load(READER, DATA, seen);
			assert(seen == A && memory[DATA] == A && memory[TAG] == A);
			unpin(READER, state, true)
		:: else ->
			UNLESS(FAULT_NO_UNPIN, unpin(READER, state, !HAS(FAULT_NO_WAKEUP)))
		fi
	:: else
	fi;
	halt(READER);
	finished++
}

init
{
	atomic {
		start_memory();
		preset(STATE, VALID + PIN);
		preset(TAG, A);
		preset(DATA, A);
		run evictor();
		run reader()
	}
	timeout;
	assert(finished == 2 && memory[STATE] == VALID)
}
