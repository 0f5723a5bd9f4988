/*
 * Nobody acts on an xmin that is then taken back: invariant LOCKFREE_SNAPSHOTS-6.
 *
 * Two transactions commit.  The oldest xid is 1 until the second has, and then
 * it is 2.  A reader makes up to two attempts to install an xmin.  The observer
 * then reads that xmin under the lock, to compute a horizon or to look for a
 * recovery conflict.  It must find the xmin 1 exactly if the reader keeps it.
 */

#define FAULT_ATTEMPT_NOT_SHOWN			1
#define FAULT_NO_BARRIER_BEFORE_XMIN	2
#define FAULT_NO_BARRIER_AFTER_XMIN		3
#define FAULT_NO_COUNT_RECHECK			4
#define FAULT_NO_BARRIER_AFTER_FAILURE	5
#define FAULT_WEAK_BARRIER_AFTER_FAILURE 6
#define FAULT_NO_BARRIER_BEFORE_ATTEMPT	7
#define FAULT_NO_BARRIER_AFTER_ATTEMPT	8
#define FAULT_NO_XMIN_RECHECK			9
#define FAULT_OLD_ATTEMPT_IGNORED		10

#define CPUS		2
#define OBSERVER	0
#define READER		1

#define WORDS	3
#define COUNT	0
#define XMIN	1
#define ATTEMPT	2

#define DEPTH	4

#include "memory.inc"

#define LAST_COUNT	3

bool		lock;
byte		kept, found, finished;

proctype observer()
{
	byte		seen;

	for (seen : 2 .. LAST_COUNT) {
		acquire(OBSERVER, lock);
		store(OBSERVER, COUNT, seen);
		release(OBSERVER, lock)
	}

	/* AbreastSnapshotSettledXmin() */
	acquire(OBSERVER, lock);
	do
	:: load(OBSERVER, XMIN, found);
		if
		:: found == 0 -> break
		:: else
		fi;
		UNLESS(FAULT_NO_BARRIER_BEFORE_ATTEMPT, read_barrier(OBSERVER));
		load(OBSERVER, ATTEMPT, seen);
		if
		:: seen == 0 || seen == LAST_COUNT ->
			UNLESS(FAULT_NO_BARRIER_AFTER_ATTEMPT, read_barrier(OBSERVER));
			load(OBSERVER, XMIN, seen);
			if
			:: seen == found || HAS(FAULT_NO_XMIN_RECHECK) -> break
			:: else
			fi
		:: else ->
			if
			:: HAS(FAULT_OLD_ATTEMPT_IGNORED) -> found = 0; break
			:: else
			fi
		fi
	od;
	release(OBSERVER, lock);
	finished++
}

/* InstallXmin() */
proctype reader()
{
	byte		count, xmin, seen, round;

	for (round : 1 .. 2) {
		load(READER, COUNT, count);
		xmin = (count == LAST_COUNT -> 2 : 1);
		UNLESS(FAULT_ATTEMPT_NOT_SHOWN, store(READER, ATTEMPT, count));
		UNLESS(FAULT_NO_BARRIER_BEFORE_XMIN, write_barrier(READER));
		store(READER, XMIN, xmin);
		UNLESS(FAULT_NO_BARRIER_AFTER_XMIN, full_barrier(READER));
		load(READER, COUNT, seen);
		if
		:: seen == count || HAS(FAULT_NO_COUNT_RECHECK) ->
			kept = xmin;
			store(READER, ATTEMPT, 0);
			break
		:: else
		fi;
		store(READER, XMIN, 0);
		if
		:: HAS(FAULT_NO_BARRIER_AFTER_FAILURE)
		:: HAS(FAULT_WEAK_BARRIER_AFTER_FAILURE) -> write_barrier(READER)
		:: else -> full_barrier(READER)
		fi;
		store(READER, ATTEMPT, 0)
	}
	finished++
}

init
{
	atomic {
		start_memory();
		preset(COUNT, 1);
		run observer();
		run reader()
	}
	finished == 2;
	assert((found == 1) == (kept == 1))
}
