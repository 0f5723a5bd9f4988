/*
 * A flush that wakes nobody, against WAL senders that come and go: COMMIT-5 to
 * COMMIT-7.
 *
 * One sender is leaving as another starts.  If the flush skips the wakeup, the
 * new sender's first look must find the new WAL.  If it does not skip it,
 * everything is as in stock.  The same must hold for an extension's process, which
 * is not counted, and only joins a condition variable's list.
 */

#define FAULT_NO_BARRIER_BEFORE_COUNT	1
#define FAULT_NO_BARRIER_AFTER_ARRIVAL	2
#define FAULT_COUNTED_AFTER_LOOKING		3
#define FAULT_LEAVING_CLEARS_THE_COUNT	4
#define FAULT_NO_BARRIER_AFTER_JOINING	5
#define FAULT_LIST_IS_NOT_READ			6

#define CPUS	2
#define FLUSHER 0
#define SENDER	1

#define WORDS	3
#define FLUSHED 0
#define PRESENT 1
#define LISTED	2

#define DEPTH	1

#include "memory.inc"

bool		skipped;
bool		missed;

/* XLogWrite() and NoWalSenderToWake() */
proctype flusher()
{
	byte		present, listed;

	store(FLUSHER, FLUSHED, 1);
	UNLESS(FAULT_NO_BARRIER_BEFORE_COUNT, full_barrier(FLUSHER));
	load(FLUSHER, PRESENT, present);
	UNLESS(FAULT_LIST_IS_NOT_READ, load(FLUSHER, LISTED, listed));
	atomic { skipped = (present == 0 && listed == 0); assert(!(skipped && missed)) }
	halt(FLUSHER)
}

/* WalSenderArrives(), and the sender's first look at the WAL */
proctype sender()
{
	byte		flushed;

	UNLESS(FAULT_COUNTED_AFTER_LOOKING, memory[PRESENT]++);
	UNLESS(FAULT_NO_BARRIER_AFTER_ARRIVAL, full_barrier(SENDER));
	load(SENDER, FLUSHED, flushed);
	atomic { missed = (flushed == 0); assert(!(skipped && missed)) }
	if
	:: HAS(FAULT_COUNTED_AFTER_LOOKING) -> memory[PRESENT]++
	:: else
	fi;
	halt(SENDER)
}

/* ConditionVariablePrepareToSleep(), and the test of the condition */
proctype waiter()
{
	byte		flushed;

	store(SENDER, LISTED, 1);
	UNLESS(FAULT_NO_BARRIER_AFTER_JOINING, full_barrier(SENDER));
	load(SENDER, FLUSHED, flushed);
	atomic { missed = (flushed == 0); assert(!(skipped && missed)) }
	halt(SENDER)
}

/* WalSenderLeaves() */
proctype leaver()
{
	memory[PRESENT] = (HAS(FAULT_LEAVING_CLEARS_THE_COUNT) -> 0 : memory[PRESENT] - 1)
}

init
{
	atomic {
		start_memory();
		preset(PRESENT, 1);
		run flusher();
		if
		:: run sender()
		:: run waiter()
		fi;
		run leaver()
	}
}
