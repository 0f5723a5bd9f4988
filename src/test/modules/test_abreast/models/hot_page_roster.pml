/*
 * The roster of the slots that a revoker reads: invariants HOT_PAGES-3 and
 * HOT_PAGES-10.  hot_pages.pml has all that follows once it has read one.
 *
 * A reader announces a pin twice.  The roster is pruned at any time and any
 * number of times, and another process revokes the bias.  If the reader uses an
 * announcement after the revoker has finished, that must have been handed over.
 */

#define FAULT_NO_ENROLLING				1
#define FAULT_ROSTER_READ_FIRST			2
#define FAULT_NO_BARRIER_IN_ANNOUNCING	3
#define FAULT_READER_TRUSTS_LISTING		4
#define FAULT_NO_BARRIER_IN_ENROLLING	5
#define FAULT_NO_BARRIER_IN_REVOKING	6
#define FAULT_TWO_PRUNERS				7
#define FAULT_NO_BARRIER_IN_PRUNING		8
#define FAULT_SLOT_NOT_READ				9
#define FAULT_ASSURANCE_NOT_RECHECKED	10
#define FAULT_SUMMARY_SET_FIRST			11
#define FAULT_SECTION_NOT_READ			12
#define FAULT_NO_BARRIER_IN_SUMMARY		13
#define FAULT_SUMMARY_NOT_RECHECKED		14

#define CPUS	3
#define READER	0
#define REVOKER	1
#define PRUNER	2

#define WORDS	4
#define FLAG	0
#define WORD	1
#define ROSTER	2
#define SUMMARY	3

#define DEPTH	1

#include "memory.inc"

/* The bits of WORD, and of ROSTER and SUMMARY. */
#define REAL	1
#define PIN		2
#define LISTED	1
#define ASSURED	2

bool		revoked;

/* The store of an atomic operation, which bypasses the store buffer. */
inline set(c, w, v)
{
	memory[w] = v;
	cpu[c].cache[w] = memory[w]
}

/* StayOnRoster() */
inline stay_on_roster()
{
	load(READER, ROSTER, seen);
	if
	:: !(seen & (HAS(FAULT_READER_TRUSTS_LISTING) -> LISTED : ASSURED)) && !HAS(FAULT_NO_ENROLLING) ->
		set(READER, (HAS(FAULT_SUMMARY_SET_FIRST) -> SUMMARY : ROSTER), LISTED | ASSURED);
		atomic {
			set(READER, (HAS(FAULT_SUMMARY_SET_FIRST) -> ROSTER : SUMMARY), LISTED | ASSURED);
			UNLESS(FAULT_NO_BARRIER_IN_ENROLLING, read_barrier(READER))
		}
	:: else
	fi
}

proctype reader()
{
	byte		seen, round;

	for (round : 1 .. 2)
	{
		/* AbreastAnnouncePin() */
		if
		:: HAS(FAULT_ROSTER_READ_FIRST) -> stay_on_roster()
		:: else
		fi;
		if
		:: HAS(FAULT_NO_BARRIER_IN_ANNOUNCING) -> store(READER, WORD, PIN)
		:: else -> atomic { set(READER, WORD, PIN); full_barrier(READER) }
		fi;
		UNLESS(FAULT_ROSTER_READ_FIRST, stay_on_roster());
		load(READER, FLAG, seen);
		assert(!seen || !revoked || memory[WORD] & REAL);

		/* AbreastWithdrawPin() */
		atomic { full_barrier(READER); set(READER, WORD, 0); seen = 0 }
	}
	halt(READER)
}

proctype revoker()
{
	byte		seen;

	atomic {
		set(REVOKER, FLAG, 0);
		UNLESS(FAULT_NO_BARRIER_IN_REVOKING, full_barrier(REVOKER))
	};

	/* VisitRoster() */
	load(REVOKER, SUMMARY, seen);
	if
	:: seen & LISTED -> load(REVOKER, ROSTER, seen)
	:: else
	fi;
	if
	:: seen & LISTED -> load(REVOKER, WORD, seen)
	:: else -> seen = 0
	fi;
	atomic {
		if
		:: seen == PIN && memory[WORD] == PIN -> set(REVOKER, WORD, PIN | REAL)
		:: else
		fi;
		revoked = true;
		seen = 0;
		halt(REVOKER)
	}
}

/* PruneWord() for the word w, which lists "below".  The rest are its faults. */
inline prune_word(w, below, no_barrier, not_read, not_rechecked)
{
	atomic {
		set(c, w, memory[w] & LISTED);
		UNLESS(no_barrier, full_barrier(c))
	};
	UNLESS(not_read, load(c, below, seen));
	atomic {
		if
		:: seen == 0 && (!(memory[w] & ASSURED) || HAS(not_rechecked)) ->
			set(c, w, memory[w] & ~LISTED)
		:: else
		fi;
		seen = 0
	}
}

/* PruneRosterIfDue() */
proctype pruner(byte c)
{
	byte		seen;

end:
	do
	:: full_barrier(c);
		prune_word(ROSTER, WORD, FAULT_NO_BARRIER_IN_PRUNING, FAULT_SLOT_NOT_READ,
				   FAULT_ASSURANCE_NOT_RECHECKED);
		prune_word(SUMMARY, ROSTER, FAULT_NO_BARRIER_IN_SUMMARY, FAULT_SECTION_NOT_READ,
				   FAULT_SUMMARY_NOT_RECHECKED);
		halt(c)
	od
}

/* The first step of a second pruner is enough to mislead the first. */
proctype rival()
{
end:
	atomic { HAS(FAULT_TWO_PRUNERS) -> memory[ROSTER] = memory[ROSTER] & LISTED }
}

init
{
	atomic {
		start_memory();
		preset(FLAG, 1);
		run reader();
		run revoker();
		run pruner(PRUNER);
		run rival()
	}
}
