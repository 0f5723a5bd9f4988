/*
 * A blocking read against all that must end it: invariants WAIT_BEFORE_READ-5
 * to WAIT_BEFORE_READ-7.
 *
 * A backend reads from its client, which sends at most one request.  Another
 * process may set its latch.  It may get a signal whose handler sets the latch,
 * with or without PostgreSQL's wrapper, and the postmaster may die.  The backend
 * must not be left asleep with any of that unseen.
 *
 * A handler runs between two of the backend's steps, on its CPU.  A read that
 * it interrupts starts again, and looks at the socket's mode anew.
 */

#define FAULT_NO_ANNOUNCEMENT		1
#define FAULT_NO_BARRIER_IN_READ	2
#define FAULT_NO_LATCH_CHECK		3
#define FAULT_NO_BARRIER_IN_SET		4
#define FAULT_NO_OTHER_SIGNAL		5
#define FAULT_NO_OWN_WAKEUP			6
#define FAULT_NO_HOOK_IN_WRAPPER	7
#define FAULT_NO_BAR				8
#define FAULT_NO_BAR_RECHECK		9

#define CPUS	2
#define BACKEND	0
#define SETTER	1

#define WORDS		2
#define IS_SET		0
#define SLEEPING	1

#define DEPTH	3

#include "memory.inc"

/* The values of SLEEPING. */
#define IN_WAIT	1
#define IN_READ	2

/* The kernel's state. */
bool		socket_blocks, request, pipe_closed;
bool		sigurg, sigusr1, sigterm, sigown, sigpwr;

/* The backend's own variables. */
bool		published, barred, in_handler, exited;

/* What a set latch stands for.  ResetLatch() and SetLatch() order it. */
bool		work;

#define STEP(s)	atomic { !in_handler; s }

inline stop_blocking()
{
	if
	:: published -> published = false; socket_blocks = false
	:: else
	fi
}

/* SetLatch() */
inline set_latch(c, seen)
{
	full_barrier(c);
	load(c, IS_SET, seen);
	if
	:: !seen ->
		store(c, IS_SET, true);
		if
		:: c == SETTER && HAS(FAULT_NO_BARRIER_IN_SET)
		:: else -> full_barrier(c)
		fi;
		load(c, SLEEPING, seen);
		if
		:: seen ->
			load(c, SLEEPING, seen);
			if
			:: seen == IN_READ && c == BACKEND -> UNLESS(FAULT_NO_OWN_WAKEUP, stop_blocking())
			:: seen == IN_READ && c == SETTER && !HAS(FAULT_NO_OTHER_SIGNAL) -> sigusr1 = true
			:: else -> sigurg = true
			fi
		:: else
		fi
	:: else
	fi;
	seen = 0
}

/* AbreastNoteSignal() */
inline wrapper()
{
	UNLESS(FAULT_NO_HOOK_IN_WRAPPER, stop_blocking())
}

proctype handlers()
{
	byte		seen;

end:
	do
	:: atomic { sigusr1 -> sigusr1 = false; in_handler = true };
		wrapper();
		set_latch(BACKEND, seen);
		in_handler = false
	:: atomic { sigterm -> sigterm = false; in_handler = true };
		wrapper();
		work = true;
		set_latch(BACKEND, seen);
		in_handler = false
	:: atomic { sigown -> sigown = false; in_handler = true };
		work = true;
		set_latch(BACKEND, seen);
		in_handler = false
	:: atomic { sigpwr -> sigpwr = false; UNLESS(FAULT_NO_BAR, barred = true); wrapper() }
	od
}

/* secure_read() */
proctype backend()
{
	byte		seen;
	bool		blocks, served;

retry:
	/* AbreastPrepareToRead(), which need not start to block */
	if
	:: atomic { !in_handler && !published && !barred };
		STEP(socket_blocks = true);
		STEP(published = true);
		STEP(blocks = !barred || HAS(FAULT_NO_BAR_RECHECK));
		STEP(if :: !blocks -> stop_blocking() :: else fi)
	:: STEP(blocks = published)
	fi;

	/* AbreastReceiveFromClient() */
	if
	:: blocks ->
		atomic {
			!in_handler && cpu[BACKEND].pending < DEPTH;
			UNLESS(FAULT_NO_ANNOUNCEMENT, store(BACKEND, SLEEPING, IN_READ))
		};
		if
		:: HAS(FAULT_NO_BARRIER_IN_READ)
		:: else -> atomic { !in_handler && cpu[BACKEND].pending == 0; full_barrier(BACKEND) }
		fi;
		STEP(load(BACKEND, IS_SET, seen));
		if
		:: !seen || HAS(FAULT_NO_LATCH_CHECK) ->
end_read:	atomic { !in_handler && (request || !socket_blocks) }
		:: else
		fi;
		atomic { !in_handler && cpu[BACKEND].pending < DEPTH; store(BACKEND, SLEEPING, 0) }
	:: else
	fi;
	STEP(served = request; request = false; blocks = false; seen = 0);
	if
	:: served -> served = false; goto retry
	:: else
	fi;

	/* PostgreSQL's own wait, which is taken to be right */
	atomic {
		!in_handler && cpu[BACKEND].pending == 0;
		memory[SLEEPING] = IN_WAIT;
		read_barrier(BACKEND);
		sigurg = sigurg || memory[IS_SET]
	};
end_wait:
	atomic {
		!in_handler && (request || pipe_closed || sigurg && memory[IS_SET]);
		memory[SLEEPING] = 0;
		sigurg = false;
		if
		:: pipe_closed -> exited = true
		:: else
		fi;
		if
		:: memory[IS_SET] -> memory[IS_SET] = false; work = false
		:: else
		fi;
		read_barrier(BACKEND)
	};
	if
	:: !exited -> goto retry
	:: else
	fi
}

proctype setter()
{
	byte		seen;

	work = true;
	set_latch(SETTER, seen);
	halt(SETTER)
}

proctype client()
{
	request = true
}

/* A process that it has just forked can keep the pipe open for longer. */
proctype postmaster()
{
	sigpwr = true;
	pipe_closed = true
}

proctype signaller()
{
	if
	:: sigterm = true
	:: sigown = true
	fi
}

init
{
	atomic {
		start_memory();
		run handlers();
		run backend();
		if :: run setter() :: true fi;
		if :: run client() :: true fi;
		if :: run postmaster() :: run signaller() :: true fi
	}
	timeout;
	assert(exited || !work && !request && !pipe_closed)
}
