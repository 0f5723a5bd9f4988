/*
 * The size cache's fill against its invalidation: SIZE_CACHE_ENTRIES-1 to SIZE_CACHE_ENTRIES-5.
 *
 * A bucket has one way, which two forks compete for.  A writer extends fork A,
 * a filler stores the size of either fork, and a reader looks A up.  A hit
 * must give a size that A had at some time during the lookup.
 */

#define FAULT_NO_REMOVAL				1
#define FAULT_NO_VERSION				2
#define FAULT_NO_BRACKET_CHECK			3
#define FAULT_NO_STATE_COMPARISON		4
#define FAULT_NO_BARRIER_BEFORE_KERNEL	5
#define FAULT_NO_BARRIER_BEFORE_CLOSING 6
#define FAULT_NO_BARRIER_BEFORE_UNLOCK	7
#define FAULT_WRITER_TAKES_NO_LOCK		8
#define FAULT_NO_BARRIER_AFTER_STATE	9
#define FAULT_NO_BARRIER_BEFORE_RECHECK 10
#define FAULT_NO_RECHECK				11
#define FAULT_NO_LOCK_CHECK				12
#define FAULT_NO_BARRIER_AFTER_LOCK		13

#define CPUS	3
#define WRITER	0
#define FILLER	1
#define READER	2

#define WORDS	4
#define STATE	0
#define KEY		1
#define BLOCKS	2
#define FILE_A	3				/* the kernel's record of A's size */

#define DEPTH	2

#include "memory.inc"

#define LOCKED	1
#define BRACKET	2
#define VERSION	4

#define A		1
#define B		2
#define SIZE_B	7

/* The filler has won the lock, and others cannot see that yet. */
bool		locking;

/* An atomic addition to the state, which is a full barrier but for a fault. */
inline add(c, amount, without_barrier)
{
	atomic {
		without_barrier || cpu[c].pending == 0;
		memory[STATE] = memory[STATE] + amount;
		read_barrier(c)
	}
}

#define NEXT_VERSION	(HAS(FAULT_NO_VERSION) -> 0 : VERSION)

/* AbreastSizeChangeBegin(), an extension, and AbreastSizeChangeEnd() */
proctype writer()
{
	byte		key, lock;

	atomic {
		lock = (HAS(FAULT_WRITER_TAKES_NO_LOCK) -> 0 : LOCKED);
		(memory[STATE] & lock) == 0 && !locking;
		add(WRITER, lock, false)
	}
	load(WRITER, KEY, key);
	if
	:: key == A && !HAS(FAULT_NO_REMOVAL) -> store(WRITER, KEY, 0)
	:: else
	fi;
	add(WRITER, NEXT_VERSION + BRACKET - lock, HAS(FAULT_NO_BARRIER_BEFORE_UNLOCK));

	store(WRITER, FILE_A, 2);
	add(WRITER, -BRACKET, HAS(FAULT_NO_BARRIER_BEFORE_CLOSING));
	halt(WRITER)
}

/* Miss() and TryFill() */
proctype filler(byte key)
{
	byte		state, blocks = SIZE_B;

	load(FILLER, STATE, state);
	UNLESS(FAULT_NO_BARRIER_BEFORE_KERNEL, full_barrier(FILLER));
	if
	:: key == A -> load(FILLER, FILE_A, blocks)
	:: else
	fi;

	atomic {
		if
		:: ((state | memory[STATE]) & LOCKED) == 0 &&
		   ((state & BRACKET) == 0 || HAS(FAULT_NO_BRACKET_CHECK)) &&
		   (memory[STATE] == state || HAS(FAULT_NO_STATE_COMPARISON)) ->
			locking = true
		:: else -> goto done
		fi
	}
	if
	:: HAS(FAULT_NO_BARRIER_AFTER_LOCK) -> store(FILLER, KEY, key)
	:: else
	fi;
	atomic { add(FILLER, LOCKED, false); locking = false }
	store(FILLER, KEY, key);
	store(FILLER, BLOCKS, blocks);
	add(FILLER, NEXT_VERSION - LOCKED, HAS(FAULT_NO_BARRIER_BEFORE_UNLOCK));
done:
	halt(FILLER)
}

/* LookUp() */
proctype reader()
{
	byte		at_start, before, after, key, blocks;

	at_start = memory[FILE_A];
	load(READER, STATE, before);
	UNLESS(FAULT_NO_BARRIER_AFTER_STATE, read_barrier(READER));
	load(READER, KEY, key);
	if
	:: key == A && ((before & LOCKED) == 0 || HAS(FAULT_NO_LOCK_CHECK)) ->
		load(READER, BLOCKS, blocks);
		UNLESS(FAULT_NO_BARRIER_BEFORE_RECHECK, read_barrier(READER));
		load(READER, STATE, after);
		if
		:: (before | BRACKET) == (after | BRACKET) || HAS(FAULT_NO_RECHECK) ->
			assert(at_start <= blocks && blocks <= memory[FILE_A])
		:: else
		fi
	:: else
	fi;
	halt(READER)
}

init
{
	atomic {
		start_memory();
		preset(FILE_A, 1);
		if
		:: preset(KEY, A); preset(BLOCKS, 1); run filler(B)
		:: preset(KEY, B); preset(BLOCKS, SIZE_B); run filler(A)
		fi;
		run writer();
		run reader()
	}
}
