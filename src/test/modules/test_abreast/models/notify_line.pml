/*
 * Notifying commits that share a flush: NOTIFY_GROUP_COMMIT-1 to NOTIFY_GROUP_COMMIT-7.
 *
 * Three transactions queue one entry each.  One may have the setting off, one
 * may abort, and one may be cancelled while it waits.  A listener starts at any
 * time, and the tail may be advanced at any time.  In some runs the first
 * transaction waits for a standby that answers only when nothing else can move.
 * A flush is no step of its own, since any process may pause between two steps.
 *
 * All shared state is under a lock or in a latch, so the memory is not weak.
 */

#define FAULT_ADMIT_BEFORE_RECORD	1
#define FAULT_NO_WAIT				2
#define FAULT_NO_CHECK_BEFORE_SLEEP	3
#define FAULT_NO_CHECK_AFTER_SLEEP	4
#define FAULT_RESET_AFTER_CHECK		5
#define FAULT_NO_WAKE_UP			6
#define FAULT_LEAVE_BEFORE_VISIBLE	7
#define FAULT_LEAVE_BEFORE_LOCKS	8
#define FAULT_TAIL_NOT_HELD			9
#define FAULT_JOIN_AFTER_QUEUEING	10
#define FAULT_ABORT_STAYS			11
#define FAULT_ABORT_ADMITS			12
#define FAULT_OFF_DOES_NOT_DRAIN	13
#define FAULT_CROWDED_DOES_NOT_WAIT	14
#define FAULT_CANCEL_IGNORED		15

#define HAS(f)	(fault == f)

#define N		3
#define CROWDED	2				/* entries */

/* A set of transactions has a bit for each, and they queue in that order. */
#define ME			(1 << me)
#define AHEAD		(ME - 1)
#define LOWEST(s)	((s & 1) -> 0 : ((s & 2) -> 1 : ((s & 4) -> 2 : N)))
#define MY_TURN		((line & AHEAD) == 0)

byte		fault;
bool		order_lock;
byte		head, tail;
byte		line, latches;
byte		committed, ended, unlocked; /* "ended" have left the ProcArray */

bool		listening, signalled;
byte		position;

/* What really happened.  The protocol does not see this. */
byte		off, cancelled, out_of_turn, recorded, finished, owed, delivered;
bool		standby_away;

inline advance_tail()
{
	tail = (listening -> position : head);
	if
	:: LOWEST(line) < tail && !HAS(FAULT_TAIL_NOT_HELD) -> tail = LOWEST(line)
	:: else
	fi
}

/* AbreastNotifyLeaveLine() */
inline leave_line()
{
	atomic {
		wake = (line & ME) && MY_TURN && !HAS(FAULT_NO_WAKE_UP);
		line = line & ~ME;
		next = (wake -> LOWEST(line) : N)
	};
	atomic { latches = (latches | (1 << next)) & 7; wake = false; next = 0 }
}

/* DrainLine() */
#define DRAINED		((line & AHEAD & ~unlocked) == 0)

/* AbreastNotifyAwaitTurn() */
inline await_turn()
{
	if
	:: HAS(FAULT_NO_WAIT) || (MY_TURN && !HAS(FAULT_NO_CHECK_BEFORE_SLEEP)) -> goto turn
	:: else
	fi;
	do
	:: latches & ME ->
		if
		:: HAS(FAULT_RESET_AFTER_CHECK) ->
			if :: MY_TURN -> break :: else fi;
			latches = latches & ~ME
		:: else ->
			latches = latches & ~ME;
			if :: MY_TURN || HAS(FAULT_NO_CHECK_AFTER_SLEEP) -> break :: else fi
		fi
	:: atomic { (cancelled & ME) && !HAS(FAULT_CANCEL_IGNORED) -> out_of_turn = out_of_turn | ME };
		break
	od;
turn:
	skip
}

proctype notifier(byte me)
{
	bool		wake, has_lock;
	byte		next;

	/* PreCommit_Notify() */
	atomic { !order_lock && head == me -> order_lock = true; has_lock = true };
	if
	:: off & ME ->
		DRAINED || HAS(FAULT_OFF_DOES_NOT_DRAIN);
		head++
	:: else ->
		if
		:: head - tail >= CROWDED ->
			line = line | ME;
			DRAINED;
			MY_TURN || HAS(FAULT_CROWDED_DOES_NOT_WAIT);
			atomic { advance_tail(); assert(listening || tail == head) }
		:: true					/* the entries may also be small */
		fi;
		atomic { line = line | (HAS(FAULT_JOIN_AFTER_QUEUEING) -> 0 : ME); head++ };
		line = line | ME
	fi;

	if
	:: me == 1 ->				/* an error before the commit record */
		if :: HAS(FAULT_ABORT_STAYS) :: else -> leave_line() fi;
		if :: HAS(FAULT_ABORT_ADMITS) -> order_lock = false; has_lock = false :: else fi;
		ended = ended | ME;
		atomic { unlocked = unlocked | ME; order_lock = order_lock && !has_lock };
		goto done
	:: true
	fi;

	/* RecordTransactionCommit() */
	if :: HAS(FAULT_ADMIT_BEFORE_RECORD) -> order_lock = false; has_lock = false :: else fi;
	atomic { assert(recorded < ME); recorded = recorded | ME };
	if
	:: !(off & ME) ->
		atomic { order_lock = order_lock && !has_lock; has_lock = false; committed = committed | ME };

		/* The wait for a standby may leave the latch set, or use up a wake-up. */
		if
		:: me == 0 -> !standby_away
		:: me > 0 -> latches = latches | ME
		:: me > 0 -> latches = latches & ~ME
		fi;
		if :: me > 0 -> await_turn() :: else fi
	:: else -> committed = committed | ME
	fi;

	/* CommitTransaction() */
	if :: HAS(FAULT_LEAVE_BEFORE_VISIBLE) -> leave_line() :: else fi;
	atomic {
		/* As in stock, all who queued earlier have ended and have no locks. */
		assert((out_of_turn & ME) || (AHEAD & ~unlocked) == 0);
		ended = ended | ME
	};
	if :: HAS(FAULT_LEAVE_BEFORE_LOCKS) -> leave_line() :: else fi;
	atomic { unlocked = unlocked | ME; order_lock = order_lock && !has_lock };
	leave_line();
	signalled = listening;
done:
	finished = finished | ME
}

/* asyncQueueReadAllNotifications() */
inline read_queue(deliver)
{
	do
	:: position < head && (ended & (1 << position)) ->
		if
		:: deliver && (committed & (1 << position)) ->
			/* It comes once, in order, and is not from before the LISTEN. */
			assert(delivered < (1 << position));
			assert(out_of_turn || !(ended_before & (1 << position)));
			delivered = delivered | (1 << position)
		:: else
		fi;
		position++
	:: else -> break
	od
}

proctype listener()
{
	byte		ended_before;

	atomic { listening = true; position = tail };
	atomic {
		ended_before = ended;
		owed = 7 & ~ended & ~off;	/* stock's own path can lose one */
		read_queue(false)
	};
end:
	do
	:: atomic { signalled -> signalled = false; read_queue(true) }
	od
}

proctype cleaner()
{
	atomic { advance_tail() }
}

init
{
	atomic {
		c_code { now.fault = getenv("FAULT") ? atoi(getenv("FAULT")) : 0; };
		if :: skip :: off = 2 :: off = 4 :: cancelled = 2 :: cancelled = 4 fi;
		if :: skip :: standby_away = true fi;
		run notifier(0);
		run notifier(1);
		run notifier(2);
		run listener();
		run cleaner()
	};

	/* Nobody who has committed and been cancelled needs the standby's answer. */
	timeout;
	assert((cancelled & committed & ~finished) == 0);
	standby_away = false;

	timeout;
	assert(finished == 7 && line == 0);
	assert((owed & committed & ~delivered) == 0)
}
