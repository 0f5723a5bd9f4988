/*
 * A change of a whole directory against a fill of a bucket that may be empty:
 * invariants SIZE_CACHE_ENTRIES-1 and SIZE_CACHE_ENTRIES-11.  sizes.pml has the changes of one file,
 * and what a reader believes.
 *
 * One process asks the kernel for a size and stores it, twice.  Another opens a
 * bracket round all buckets, purges those that are occupied, and changes the
 * file.  An entry in an unlocked bucket must always have the file's size.
 */

#define FAULT_OPEN_BRACKET_IGNORED		1
#define FAULT_NO_BARRIER_IN_OCCUPYING	2
#define FAULT_NO_RECHECK				3
#define FAULT_NO_BARRIER_IN_PURGING		4
#define FAULT_NO_VERSION				5
#define FAULT_BIT_NOT_SET				6
#define FAULT_NO_BARRIER_IN_MISS		7

#define CPUS	2
#define FILLER	0
#define CHANGER	1

#define WORDS	3
#define STATE	0				/* the directory's */
#define BIT		1
#define SIZE	2				/* the file's */

#define DEPTH	1

#include "memory.inc"

#define BRACKET	1
#define VERSION	2

/* The bucket, which is touched only under its lock.  No size is 0. */
bool		locked;
byte		version, entry;

/* The store of an atomic operation, which bypasses the store buffer. */
inline set(c, w, v)
{
	memory[w] = v;
	cpu[c].cache[w] = memory[w]
}

proctype filler()
{
	byte		bucket_seen, before, after, size, round;

	for (round : 1 .. 2)
	{
		/* LookUp() and Miss() */
		atomic { !locked -> bucket_seen = version };
		load(FILLER, STATE, before);
		UNLESS(FAULT_NO_BARRIER_IN_MISS, full_barrier(FILLER));
		load(FILLER, SIZE, size);

		/* TryFill() */
		if
		:: atomic {
				entry == 0 && !locked && version == bucket_seen &&
					(!(before & BRACKET) || HAS(FAULT_OPEN_BRACKET_IGNORED)) ->
				acquire(FILLER, locked)
			};
			UNLESS(FAULT_BIT_NOT_SET, set(FILLER, BIT, 1));
			UNLESS(FAULT_NO_BARRIER_IN_OCCUPYING, full_barrier(FILLER));
			load(FILLER, STATE, after);
			if
			:: after == before || HAS(FAULT_NO_RECHECK) -> entry = size
			:: else -> set(FILLER, BIT, 0)
			fi;
			atomic {
				version++;
				release(FILLER, locked);
				assert(entry == 0 || entry == memory[SIZE])
			}
		:: true
		fi
	}
}

/* AbreastSizeChangeBeginDatabase(), the change, and AbreastSizeChangeEnd() */
proctype changer()
{
	byte		occupied;

	atomic {
		set(CHANGER, STATE, BRACKET + (HAS(FAULT_NO_VERSION) -> 0 : VERSION));
		UNLESS(FAULT_NO_BARRIER_IN_PURGING, full_barrier(CHANGER))
	};
	load(CHANGER, BIT, occupied);
	if
	:: occupied ->
		acquire(CHANGER, locked);
		entry = 0;
		set(CHANGER, BIT, 0);
		atomic { version++; release(CHANGER, locked) }
	:: else
	fi;
	atomic { set(CHANGER, SIZE, 2); assert(locked || entry == 0) };
	atomic { set(CHANGER, STATE, memory[STATE] - BRACKET) }
}

init
{
	atomic {
		start_memory();
		preset(SIZE, 1);
		run filler();
		run changer()
	}
}
