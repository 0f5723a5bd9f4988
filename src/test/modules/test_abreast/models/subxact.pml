/*
 * Lookups in an SLRU without its lock: LOCKFREE_XID_LOOKUPS-1, LOCKFREE_XID_LOOKUPS-2 and LOCKFREE_XID_LOOKUPS-4.
 *
 * A buffer holds page 1 of pg_xact.  The writer commits a transaction there,
 * with an LSN.  It then gives the buffer to page 2, and back to page 1, whose
 * commit is on disk by then and needs no LSN.  A reader looks up that
 * transaction.  A lookup in pg_subtrans is the same without the LSN.
 */

#define FAULT_NO_BRACKET				1
#define FAULT_NO_BARRIER_AFTER_ODD		2
#define FAULT_NO_BARRIER_BEFORE_EVEN	3
#define FAULT_READ_WHILE_ODD			4
#define FAULT_NO_BARRIER_BEFORE_READ	5
#define FAULT_NO_PAGE_RECHECK			6
#define FAULT_NO_BARRIER_AFTER_READ		7
#define FAULT_NO_VERSION_RECHECK		8
#define FAULT_NO_BARRIER_BEFORE_STATUS	9
#define FAULT_NO_BARRIER_BEFORE_LSN		10

#define CPUS	2
#define WRITER	0
#define READER	1

#define WORDS	4
#define VERSION	0
#define PAGE	1
#define STATUS	2
#define LSN		3

#define DEPTH	5

#include "memory.inc"

#define RUNNING		0
#define COMMITTED	1
#define FOREIGN		2			/* what page 2 has in the same place */

bool		lock;

/* What really happened.  The protocol does not see this. */
bool		flushed;

inline refill(page, status)
{
	acquire(WRITER, lock);
	UNLESS(FAULT_NO_BRACKET, version++; store(WRITER, VERSION, version));
	UNLESS(FAULT_NO_BARRIER_AFTER_ODD, write_barrier(WRITER));
	store(WRITER, PAGE, page);
	store(WRITER, STATUS, status);
	store(WRITER, LSN, (status == FOREIGN -> FOREIGN : 0));
	UNLESS(FAULT_NO_BARRIER_BEFORE_EVEN, write_barrier(WRITER));
	UNLESS(FAULT_NO_BRACKET, version++; store(WRITER, VERSION, version));
	release(WRITER, lock)
}

proctype writer()
{
	byte		version;

	/* TransactionIdSetStatusBit() */
	acquire(WRITER, lock);
	store(WRITER, LSN, 1);
	UNLESS(FAULT_NO_BARRIER_BEFORE_STATUS, write_barrier(WRITER));
	store(WRITER, STATUS, COMMITTED);
	release(WRITER, lock);

	flushed = true;
	refill(2, FOREIGN);
	refill(1, COMMITTED);
	halt(WRITER)
}

/* AbreastSubxactLookUpStatus() */
proctype reader()
{
	byte		begun, seen, status, lsn;

	load(READER, PAGE, seen);
	if
	:: seen != 1 -> goto declined
	:: else
	fi;

	load(READER, VERSION, begun);
	UNLESS(FAULT_NO_BARRIER_BEFORE_READ, read_barrier(READER));
	load(READER, PAGE, seen);
	if
	:: begun % 2 == 1 && !HAS(FAULT_READ_WHILE_ODD) -> goto declined
	:: seen != 1 && !HAS(FAULT_NO_PAGE_RECHECK) -> goto declined
	:: else
	fi;

	load(READER, STATUS, status);
	UNLESS(FAULT_NO_BARRIER_BEFORE_LSN, read_barrier(READER));
	load(READER, LSN, lsn);
	UNLESS(FAULT_NO_BARRIER_AFTER_READ, read_barrier(READER));
	load(READER, VERSION, seen);
	if
	:: seen != begun && !HAS(FAULT_NO_VERSION_RECHECK) -> goto declined
	:: else
	fi;

	assert(status != FOREIGN && lsn != FOREIGN);
	assert(status == RUNNING || lsn == 1 || flushed);
declined:
	halt(READER)
}

init
{
	atomic {
		start_memory();
		preset(PAGE, 1);
		run writer();
		run reader()
	}
}
