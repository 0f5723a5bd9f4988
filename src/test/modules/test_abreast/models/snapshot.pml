/*
 * Lock-free snapshots on a primary: LOCKFREE_SNAPSHOTS-1 to LOCKFREE_SNAPSHOTS-5, LOCKFREE_SNAPSHOTS-7 and
 * LOCKFREE_SNAPSHOTS-8.
 *
 * Transaction 1 is running, in the second entry of the ProcArray, and 2 has
 * ended.  A writer removes the idle first entry, which shifts 1 down, and
 * commits 1, in either order.  The commit's bracket is in the sequence number or
 * in the count.  Then the writer computes a horizon, as VACUUM would.  A reader
 * takes two snapshots, in one transaction or in two.
 */

#define FAULT_NO_BARRIER_AFTER_ODD		1
#define FAULT_NO_BARRIER_BEFORE_EVEN	2
#define FAULT_NO_BRACKET_ON_SHIFT		3
#define FAULT_NO_BRACKET_ON_COMMIT		4
#define FAULT_SCAN_WHILE_ODD			5
#define FAULT_NO_BARRIER_BEFORE_SCAN	6
#define FAULT_NO_BARRIER_AFTER_SCAN		7
#define FAULT_NO_SEQUENCE_RECHECK		8
#define FAULT_NO_BARRIER_AFTER_XMIN		9
#define FAULT_WEAK_BARRIER_AFTER_XMIN	10
#define FAULT_NO_COUNT_RECHECK			11
#define FAULT_XMIN_NOT_TAKEN_BACK		12
#define FAULT_OLDER_XMIN_TAKEN_BACK		13
#define FAULT_COUNT_NOT_FLAGGED			14
#define FAULT_NO_BARRIER_AFTER_FLAG		15
#define FAULT_NO_BARRIER_BEFORE_UNFLAG	16
#define FAULT_SCAN_WHILE_FLAGGED		17
#define FAULT_NO_COUNT_RECHECK_AFTER_SCAN 18

#define CPUS	2
#define WRITER	0
#define READER	1

#define WORDS		6
#define SEQUENCE	0
#define COUNT		1
#define XID0		2
#define XID1		3
#define XMIN		4
#define SIZE		5			/* of a relation that transaction 1 extends */

#define DEPTH	4

#include "memory.inc"

#define XMAX	3
#define COMPLETING	128

bool		lock;

/* What really happened.  The protocol does not see these. */
bool		acknowledged;		/* the commit has returned */
byte		horizon;			/* 0 until one has been computed */
byte		in_use;				/* xmin of the oldest snapshot in use, or 0 */

inline begin_change(skipped)
{
	acquire(WRITER, lock);
	UNLESS(skipped, sequence++; store(WRITER, SEQUENCE, sequence));
	UNLESS(FAULT_NO_BARRIER_AFTER_ODD, write_barrier(WRITER))
}

inline end_change(skipped)
{
	UNLESS(FAULT_NO_BARRIER_BEFORE_EVEN, write_barrier(WRITER));
	UNLESS(skipped, sequence++; store(WRITER, SEQUENCE, sequence));
	release(WRITER, lock)
}

proctype writer()
{
	byte		sequence, xid, xmin;
	bool		shifted;

	do
	:: !shifted ->
		begin_change(FAULT_NO_BRACKET_ON_SHIFT);
		store(WRITER, XID0, (acknowledged -> 0 : 1));
		store(WRITER, XID1, 0);
		end_change(FAULT_NO_BRACKET_ON_SHIFT);
		shifted = true
	:: !acknowledged ->
		store(WRITER, SIZE, 1);
		begin_change(FAULT_NO_BRACKET_ON_COMMIT);
		store(WRITER, (shifted -> XID0 : XID1), 0);
		store(WRITER, COUNT, 2);
		end_change(FAULT_NO_BRACKET_ON_COMMIT);
		acknowledged = true
	:: !acknowledged ->
		store(WRITER, SIZE, 1);
		acquire(WRITER, lock);
		UNLESS(FAULT_COUNT_NOT_FLAGGED, store(WRITER, COUNT, COMPLETING + 1));
		UNLESS(FAULT_NO_BARRIER_AFTER_FLAG, write_barrier(WRITER));
		store(WRITER, (shifted -> XID0 : XID1), 0);
		UNLESS(FAULT_NO_BARRIER_BEFORE_UNFLAG, write_barrier(WRITER));
		store(WRITER, COUNT, 2);
		release(WRITER, lock);
		acknowledged = true
	:: else -> break
	od;

	acquire(WRITER, lock);
	load(WRITER, XMIN, xmin);
	atomic { horizon = (xmin != 0 -> xmin : XMAX); assert(in_use == 0 || horizon <= in_use) }
	release(WRITER, lock);
	halt(WRITER)
}

/* InstallXmin() */
inline install()
{
	/* What a torn scan has read is never published (LOCKFREE_SNAPSHOTS-2). */
	assert(xmin == (count == 1 -> 1 : XMAX));

	load(READER, XMIN, seen);
	first = (seen == 0);
	if
	:: first -> store(READER, XMIN, xmin)
	:: else
	fi;
	if
	:: HAS(FAULT_NO_BARRIER_AFTER_XMIN)
	:: HAS(FAULT_WEAK_BARRIER_AFTER_XMIN) -> write_barrier(READER); read_barrier(READER)
	:: else -> full_barrier(READER)
	fi;
	load(READER, COUNT, seen);
	done = (seen == count || HAS(FAULT_NO_COUNT_RECHECK));
	if
	:: !done && (first || HAS(FAULT_OLDER_XMIN_TAKEN_BACK)) ->
		UNLESS(FAULT_XMIN_NOT_TAKEN_BACK, store(READER, XMIN, 0))
	:: else
	fi
}

inline scan()
{
	load(READER, XID0, seen);
	xmin = (seen != 0 -> seen : XMAX);
	load(READER, XID1, seen);
	xmin = (seen != 0 -> seen : xmin)
}

proctype reader()
{
	byte		count, xmin, begun, seen, round;
	bool		first, done, must_see_commit;

	for (round : 1 .. 2) {
		atomic { must_see_commit = acknowledged; done = false }

		load(READER, COUNT, seen);
		if
		:: seen == count -> install()
		:: else
		fi;

		if
		:: !done ->
			load(READER, SEQUENCE, begun);
			load(READER, COUNT, count);
			if
			:: (begun % 2 == 0 || HAS(FAULT_SCAN_WHILE_ODD)) &&
				(count < COMPLETING || HAS(FAULT_SCAN_WHILE_FLAGGED)) ->
				UNLESS(FAULT_NO_BARRIER_BEFORE_SCAN, read_barrier(READER));
				scan();
				UNLESS(FAULT_NO_BARRIER_AFTER_SCAN, read_barrier(READER));
				load(READER, SEQUENCE, seen);
				if
				:: seen == begun || HAS(FAULT_NO_SEQUENCE_RECHECK) ->
					load(READER, COUNT, seen);
					if
					:: seen == count || HAS(FAULT_NO_COUNT_RECHECK_AFTER_SCAN) -> install()
					:: else
					fi
				:: else
				fi
			:: else
			fi;
			begun = 0
		:: else
		fi;

		if
		:: !done ->
			acquire(READER, lock);
			load(READER, COUNT, count);
			scan();
			load(READER, XMIN, seen);
			if
			:: seen == 0 -> store(READER, XMIN, xmin)
			:: else
			fi;
			release(READER, lock)
		:: else
		fi;

		atomic {
			/* It is a snapshot that the locked path could have returned. */
			assert(xmin == (count == 1 -> 1 : XMAX));
			assert(count == 2 || !must_see_commit);

			/* Its xmin is set, and no horizon has passed it (LOCKFREE_SNAPSHOTS-3, LOCKFREE_SNAPSHOTS-4). */
			in_use = (in_use == 0 -> xmin : in_use);
			assert(horizon <= in_use);
			load(READER, XMIN, seen);
			assert(seen == in_use)
		}

		/* What it reads next is no older than the snapshot (LOCKFREE_SNAPSHOTS-5). */
		load(READER, SIZE, seen);
		assert(count == 1 || seen == 1);

		if
		:: in_use = 0; store(READER, XMIN, 0)
		:: true
		fi
	}
}

init
{
	atomic {
		start_memory();
		preset(COUNT, 1);
		preset(XID1, 1);
		run writer();
		run reader()
	}
}
