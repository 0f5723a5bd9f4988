/*-------------------------------------------------------------------------
 *
 * eviction.c
 *	  How parked backends give way to others, and keep clear of their signals.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/parked_backends/eviction.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <signal.h>

#include "handover.h"
#include "postmaster/postmaster.h"
#include "storage/proc.h"
#include "storage/procarray.h"
#include "storage/spin.h"
#include "utils/injection_point.h"
#include "utils/timestamp.h"
#include "utils/wait_event.h"

/* The pause between two looks at a process that is to exit. */
#define NAP_US				500L

/* How long an exit may take before we try something else. */
#define EXIT_PATIENCE_MS	100

/* How long DROP DATABASE WITH (FORCE) waits for exits before it goes on. */
#define FORCE_PATIENCE_MS	5000

/* For how many tenths of a second an authenticating client delays a command. */
#define GRACE_TRIES			20

/* How long a process must have been parked before another key displaces it. */
#define DISPLACE_AFTER_MS	1000

/* How long a new process waits for a TLS handshake that has the last PGPROC. */
#define HANDSHAKE_GRACE_MS	1000

/* Can this process exit without costing any client its connection? */
static bool
IsUnattached(uint32 word)
{
	return WordState(word) == SLOT_RESERVED ||
		WordState(word) == SLOT_PARKED ||
		WordState(word) == SLOT_OFFERED;
}

/* Has it committed to a client that has yet to authenticate? */
static bool
IsLoggingIn(uint32 word)
{
	return WordState(word) == SLOT_HANDSHAKE || WordState(word) == SLOT_STARTING;
}

/* Tell a process to exit, unless its slot no longer holds "word". */
static bool
Evict(ParkSlot *slot, uint32 word)
{
	int			pid = WordPid(word);

	if (!ChangeSlot(slot, pid, WordState(word), SLOT_LEAVING))
		return false;

	/* One that has a client waits in code that heeds only a signal. */
	if (IsLoggingIn(word))
		(void) kill(pid, SIGTERM);
	else
		SetLatch(&GetPGProcByNumber(slot->proc_number)->procLatch);
	return true;
}

/*
 * The slot in a given state whose last session ended first, or NULL.  Those of
 * the key "except", if that is given, are passed over.
 */
static ParkSlot *
FindOldest(SlotState state, const ParkKey *except, uint32 *word)
{
	int			used = ParkSlotsUsed();
	ParkSlot   *oldest = NULL;

	for (int i = 0; i < used; i++)
	{
		ParkSlot   *slot = &ParkSlots[i];
		uint32		seen = pg_atomic_read_u32(&slot->word);

		if (WordState(seen) != state ||
			(oldest != NULL && slot->since >= oldest->since) ||
			(except != NULL && memcmp(&slot->key, except, sizeof(ParkKey)) == 0))
			continue;
		oldest = slot;
		*word = seen;
	}
	return oldest;
}

/*
 * Make room for a process of this key, when as many are parked as may be.  If
 * all are in steady use they stay, since taking turns would help no key.
 */
bool
DisplaceOtherKey(const ParkKey *key)
{
	uint32		word;
	ParkSlot   *slot = FindOldest(SLOT_PARKED, key, &word);

	return slot != NULL &&
		(force_parking ||
		 TimestampDifferenceExceeds(slot->since, GetCurrentTimestamp(),
									DISPLACE_AFTER_MS)) &&
		Evict(slot, word);
}

/* Evict the process that will be missed least, and return its slot or NULL. */
static ParkSlot *
EvictAny(bool even_in_handshake)
{
	static const SlotState order[] = {
		SLOT_PARKED, SLOT_RESERVED, SLOT_OFFERED, SLOT_HANDSHAKE
	};

	for (int i = 0; i < lengthof(order); i++)
	{
		uint32		word;
		ParkSlot   *slot = FindOldest(order[i], NULL, &word);

		if (slot != NULL && (order[i] != SLOT_HANDSHAKE || even_in_handshake))
			return Evict(slot, word) ? slot : NULL;
	}
	return NULL;
}

static void
Nap(void)
{
	pgstat_report_wait_start(WAIT_EVENT_ABREAST_PARKED_BACKEND_EXIT);
	pg_usleep(NAP_US);
	pgstat_report_wait_end();
}

/* Wait for a process that is leaving.  Returns false if that takes too long. */
static bool
AwaitExit(ParkSlot *slot, TimestampTz deadline)
{
	while (WordState(pg_atomic_read_u32(&slot->word)) == SLOT_LEAVING)
	{
		if (GetCurrentTimestamp() >= deadline)
			return false;
		CHECK_FOR_INTERRUPTS();
		Nap();
	}
	return true;
}

static TimestampTz
MillisecondsFromNow(int64 milliseconds)
{
	return TimestampTzPlusMilliseconds(GetCurrentTimestamp(), milliseconds);
}

/*
 * Evict parked backends until a new one can have a PGPROC, or none is left.
 * The caller holds ProcStructLock, and has it again when we return.
 */
void
AbreastMakeRoomForProcess(dlist_head *free_procs)
{
	TimestampTz start = 0;
	long		waited = 0;

	/* With EXEC_BACKEND, a new process has yet to find our shared memory. */
	if (ReturnChannel < 0 || free_procs != &ProcGlobal->freeProcs)
		return;

	while (dlist_is_empty(free_procs) && Parking->spare > 0 &&
		   waited <= HANDSHAKE_GRACE_MS + AuthenticationTimeout * 1000L)
	{
		ParkSlot   *victim;

		SpinLockRelease(abreast_proc_struct_lock);
		if (start == 0)
			start = GetCurrentTimestamp();

		/*
		 * If we find none, all are about to exit, to park or to take a
		 * client.
		 */
		victim = EvictAny(waited >= HANDSHAKE_GRACE_MS);
		if (victim != NULL)
			(void) AwaitExit(victim, MillisecondsFromNow(EXIT_PATIENCE_MS));
		else
			Nap();

		waited = TimestampDifferenceMilliseconds(start, GetCurrentTimestamp());
		SpinLockAcquire(abreast_proc_struct_lock);
	}
}

/* A slot's word if its process belongs to the database, and otherwise zero. */
static uint32
WordInDatabase(ParkSlot *slot, Oid database)
{
	uint32		word = pg_atomic_read_u32(&slot->word);

	pg_read_barrier();
	return slot->database == database ? word : 0;
}

/*
 * Evict a database's parked backends, and if "starting" is set, also end those
 * whose clients have yet to authenticate.  Returns how many have not exited
 * when our patience runs out.  The caller holds the database's lock.
 */
static int
EmptyDatabase(Oid database, bool starting, int patience_ms)
{
	int			used = ParkSlotsUsed();
	TimestampTz deadline = MillisecondsFromNow(patience_ms);
	int			left = 0;

	for (int i = 0; i < used; i++)
	{
		uint32		word;

		do
			word = WordInDatabase(&ParkSlots[i], database);
		while ((IsUnattached(word) || (starting && IsLoggingIn(word))) &&
			   !Evict(&ParkSlots[i], word));
	}
	for (int i = 0; i < used; i++)
	{
		if (WordInDatabase(&ParkSlots[i], database) != 0 &&
			!AwaitExit(&ParkSlots[i], deadline))
			left++;
	}
	return left;
}

/*
 * A command that needs a database to itself has just counted the backends of
 * the ProcArray, for which it has "tries" tenths of a second behind it.  Any
 * that had left the array are in the slots by now (PARKED_BACKENDS-5).  Returns
 * true if one of those is still there.
 */
bool
AbreastEvictFromDatabase(Oid database, int tries, int *nbackends)
{
	int			left;

	INJECTION_POINT("abreast-parked-counted", NULL);
	left = EmptyDatabase(database, tries >= GRACE_TRIES, EXIT_PATIENCE_MS);
	*nbackends = Max(*nbackends, left);
	return left > 0;
}

/* These have no session, so nobody needs the right to terminate them. */
void
AbreastEvictFromDatabaseByForce(Oid database)
{
	(void) EmptyDatabase(database, true, FORCE_PATIENCE_MS);
}

/* How many backends still keep replay from dropping a database? */
int
AbreastCountBackendsForReplay(Oid database)
{
	int			in_array = CountDBBackends(database);

	return in_array + EmptyDatabase(database, true, EXIT_PATIENCE_MS);
}

/*
 * Somebody has matched a session, and is about to signal its process.  That
 * must then serve no other (PARKED_BACKENDS-7).  The caller still holds the
 * lock under which it matched, which may be a spinlock.
 */
void
AbreastNoteSignalled(ProcNumber number, int pid)
{
	if (number < MaxConnections)
		pg_atomic_write_u32(&SignalledPids[number], pid);
}

/* Look up a backend in order to signal it. */
PGPROC *
AbreastFindProcToSignal(int pid)
{
	PGPROC	   *proc;

	LWLockAcquire(ProcArrayLock, LW_SHARED);
	proc = BackendPidGetProcWithLock(pid);
	if (proc != NULL)
		AbreastNoteSignalled(GetNumberFromPGProc(proc), pid);
	LWLockRelease(ProcArrayLock);

	INJECTION_POINT("abreast-parked-signalling", NULL);
	return proc;
}

bool
SessionWasSignalled(void)
{
	return pg_atomic_read_u32(&SignalledPids[MyProcNumber]) == (uint32) MyProcPid;
}
