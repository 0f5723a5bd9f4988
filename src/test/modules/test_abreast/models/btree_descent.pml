/*
 * Descent through a copy against page deletion and reuse: invariants
 * BTREE_CACHE_SIZE-1 to BTREE_CACHE_SIZE-4.
 *
 * A parent has a downlink to the leaf that holds a key.  A writer may split
 * the leaf so that the key goes right.  Then it deletes the leaf and reuses
 * its block for other keys, without waiting for anyone's xmin.  Redo takes the
 * same steps.  A reader descends three times, copying the parent when it has
 * no copy.  It must never accept that block unless it holds the key.
 */

#define FAULT_NO_ADVANCE				1
#define FAULT_ADVANCE_BEFORE_LOCK		2
#define FAULT_COUNTER_READ_AFTER_COPY	3
#define FAULT_NO_CHECK_BEFORE_DESCENT	4
#define FAULT_NO_RECHECK				5
#define FAULT_RECHECK_BEFORE_LOCK		6
#define FAULT_NO_HIGH_KEY_CHECK			7

#define CPUS	2
#define WRITER	0
#define READER	1

#define WORDS	3
#define COUNTER	0
#define LINK	1
#define LEAF	2

#define DEPTH	2

#include "memory.inc"

/* Where the parent sends the key. */
#define NO_COPY		0
#define TO_LEAF		1
#define ELSEWHERE	2

/* The leaf's block.  Nothing on a reused page gives it away. */
#define HOLDS_KEY	0
#define SPLIT		1
#define DEAD		2
#define REUSED		3

bool		parent_lock, leaf_lock;

/* AbreastBtreeCacheInvalidate() */
inline advance()
{
	atomic { full_barrier(WRITER); memory[COUNTER]++ }
}

proctype writer()
{
	/* the new page's downlink comes later, or after a failure not at all */
	if
	:: acquire(WRITER, leaf_lock);
		store(WRITER, LEAF, SPLIT);
		release(WRITER, leaf_lock)
	:: true
	fi;

	if
	:: HAS(FAULT_ADVANCE_BEFORE_LOCK) -> advance()
	:: else
	fi;

	/* _bt_mark_page_halfdead() */
	acquire(WRITER, leaf_lock);
	acquire(WRITER, parent_lock);
	store(WRITER, LINK, ELSEWHERE);
	if
	:: HAS(FAULT_NO_ADVANCE) || HAS(FAULT_ADVANCE_BEFORE_LOCK)
	:: else -> advance()
	fi;
	store(WRITER, LEAF, DEAD);
	release(WRITER, parent_lock);
	release(WRITER, leaf_lock);

	/* _bt_allocbuf() */
	acquire(WRITER, leaf_lock);
	store(WRITER, LEAF, REUSED);
	release(WRITER, leaf_lock)
}

/* Descend() */
proctype reader()
{
	byte		round, copy, deletions, deletions_seen, now_, page;

	for (round : 1 .. 3) {
		load(READER, COUNTER, deletions);
		if
		:: deletions != deletions_seen ->
			UNLESS(FAULT_NO_CHECK_BEFORE_DESCENT, copy = NO_COPY);
			deletions_seen = deletions
		:: else
		fi;

		if
		:: copy == NO_COPY ->
			acquire(READER, parent_lock);
			load(READER, LINK, copy);
			release(READER, parent_lock);
			if
			:: HAS(FAULT_COUNTER_READ_AFTER_COPY) -> load(READER, COUNTER, deletions_seen)
			:: else
			fi
		:: copy == TO_LEAF ->
			load(READER, COUNTER, now_);
			acquire(READER, leaf_lock);
			UNLESS(FAULT_RECHECK_BEFORE_LOCK, load(READER, COUNTER, now_));
			load(READER, LEAF, page);
			if
			:: now_ != deletions && !HAS(FAULT_NO_RECHECK)
			:: else ->
				if
				:: page == SPLIT && !HAS(FAULT_NO_HIGH_KEY_CHECK) -> copy = NO_COPY
				:: else -> assert(page == HOLDS_KEY)
				fi
			fi;
			release(READER, leaf_lock)
		:: else
		fi
	}
}

init
{
	atomic {
		start_memory();
		preset(LINK, TO_LEAF);
		run writer();
		run reader()
	}
}
