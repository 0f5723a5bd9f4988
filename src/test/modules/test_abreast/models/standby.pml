/*
 * Lock-free snapshots on a standby: LOCKFREE_STANDBY_SNAPSHOTS-1 and LOCKFREE_STANDBY_SNAPSHOTS-2.
 *
 * KnownAssignedXids starts as a gap, then transaction 1, then 2.  The latter is
 * a subtransaction of 1 that an assignment record moves to pg_subtrans, or else
 * 1 is left from a crash and is pruned.  Replay also compresses the array, and
 * appends 4, which is not below xmax.  A reader takes one snapshot.  At last
 * replay looks for conflicts, which reads xmins as a horizon does.
 */

#define FAULT_NO_BARRIER_AFTER_ODD		1
#define FAULT_NO_BARRIER_BEFORE_EVEN	2
#define FAULT_NO_BRACKET_ON_COMPRESSION	3
#define FAULT_NO_BRACKET_ON_ASSIGNMENT	4
#define FAULT_PRUNING_AFTER_BRACKET		5
#define FAULT_SCAN_WHILE_ODD			6
#define FAULT_NO_BARRIER_BEFORE_SCAN	7
#define FAULT_NO_BARRIER_AFTER_SCAN		8
#define FAULT_NO_SEQUENCE_RECHECK		9
#define FAULT_NO_BARRIER_AFTER_XMIN		10
#define FAULT_NO_COUNT_RECHECK			11
#define FAULT_NO_BARRIER_BEFORE_HEAD	12
#define FAULT_NO_BARRIER_AFTER_HEAD		13

#define CPUS	2
#define REPLAY	0
#define READER	1

#define WORDS		8
#define SEQUENCE	0
#define COUNT		1
#define OVERFLOWED	2
#define XMIN		3
#define HEAD		4
#define ENTRY		5			/* three of them; 0 is a gap */

#define DEPTH	6

#include "memory.inc"

#define XMAX	3

bool		lock;

/* What really happened.  The protocol does not see these. */
bool		cleaned;			/* rows that only xmin 1 needs are gone */
byte		in_use;				/* xmin of the reader's snapshot, or 0 */

inline begin_change(skipped)
{
	acquire(REPLAY, lock);
	UNLESS(skipped, sequence++; store(REPLAY, SEQUENCE, sequence));
	UNLESS(FAULT_NO_BARRIER_AFTER_ODD, write_barrier(REPLAY))
}

inline end_change(skipped)
{
	UNLESS(FAULT_NO_BARRIER_BEFORE_EVEN, write_barrier(REPLAY));
	UNLESS(skipped, sequence++; store(REPLAY, SEQUENCE, sequence))
}

#define NEVER	255

proctype replay()
{
	byte		sequence, xmin;

	begin_change(FAULT_NO_BRACKET_ON_COMPRESSION);
	store(REPLAY, ENTRY, 1);
	store(REPLAY, ENTRY + 1, 2);
	store(REPLAY, HEAD, 2);
	end_change(FAULT_NO_BRACKET_ON_COMPRESSION);
	release(REPLAY, lock);

	if
	:: /* KnownAssignedXidsAdd(), over the stale copy of 2 */
		store(REPLAY, ENTRY + 2, 4);
		UNLESS(FAULT_NO_BARRIER_BEFORE_HEAD, write_barrier(REPLAY));
		store(REPLAY, HEAD, 3)
	:: begin_change(FAULT_NO_BRACKET_ON_ASSIGNMENT);
		store(REPLAY, ENTRY + 1, 0);
		store(REPLAY, OVERFLOWED, 1);
		end_change(FAULT_NO_BRACKET_ON_ASSIGNMENT);
		release(REPLAY, lock)
	:: begin_change(NEVER);
		store(REPLAY, COUNT, 2);
		if
		:: HAS(FAULT_PRUNING_AFTER_BRACKET) -> end_change(NEVER); store(REPLAY, ENTRY, 0)
		:: else -> store(REPLAY, ENTRY, 0); end_change(NEVER)
		fi;
		release(REPLAY, lock);

		/* GetConflictingVirtualXIDs() */
		acquire(REPLAY, lock);
		load(REPLAY, XMIN, xmin);
		atomic { cleaned = (xmin != 1); assert(!cleaned || in_use != 1) }
		release(REPLAY, lock)
	fi;
	halt(REPLAY)
}

proctype reader()
{
	byte		begun, count, head, i, seen, xmin, overflowed;
	byte		listed[XMAX];

	load(READER, SEQUENCE, begun);
	if
	:: begun % 2 == 1 && !HAS(FAULT_SCAN_WHILE_ODD) -> goto refused
	:: else
	fi;
	UNLESS(FAULT_NO_BARRIER_BEFORE_SCAN, read_barrier(READER));

	/* KnownAssignedXidsGetAndSetXmin() */
	load(READER, COUNT, count);
	load(READER, HEAD, head);
	UNLESS(FAULT_NO_BARRIER_AFTER_HEAD, read_barrier(READER));
	for (i : 0 .. head - 1) {
		load(READER, ENTRY + i, seen);
		if
		:: seen >= XMAX -> break
		:: seen != 0 && seen < XMAX -> listed[seen]++
		:: else
		fi
	}
	load(READER, OVERFLOWED, overflowed);
	xmin = (listed[1] -> 1 : 2);

	UNLESS(FAULT_NO_BARRIER_AFTER_SCAN, read_barrier(READER));
	load(READER, SEQUENCE, seen);
	if
	:: seen != begun && !HAS(FAULT_NO_SEQUENCE_RECHECK) -> goto refused
	:: else
	fi;

	/* It is what a scan under the lock could have read. */
	assert(listed[1] == (count == 1) && listed[2] == !overflowed);

	/* InstallXmin() */
	store(READER, XMIN, xmin);
	UNLESS(FAULT_NO_BARRIER_AFTER_XMIN, full_barrier(READER));
	load(READER, COUNT, seen);
	if
	:: seen == count || HAS(FAULT_NO_COUNT_RECHECK) ->
		atomic { in_use = xmin; assert(!cleaned || in_use != 1) }
	:: else -> store(READER, XMIN, 0)
	fi;
refused:
	halt(READER)
}

init
{
	atomic {
		start_memory();
		preset(COUNT, 1);
		preset(HEAD, 3);
		preset(ENTRY + 1, 1);
		preset(ENTRY + 2, 2);
		run replay();
		run reader()
	}
}
