/*-------------------------------------------------------------------------
 *
 * parking.c
 *	  A backend takes its place among the parked ones, and gives it up.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/parked_backends/parking.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <limits.h>
#include <unistd.h>

#include "handover.h"
#include "postmaster/postmaster.h"
#include "storage/fd.h"
#include "storage/ipc.h"
#include "storage/latch.h"
#include "storage/proc.h"
#include "utils/injection_point.h"
#include "utils/timestamp.h"

int			MyChannel = -1;		/* where the postmaster sends us sockets */
WaitEventSet *ParkedWaitSet;

static int
ParkingLimit(void)
{
	if (max_parked_backends >= 0)
		return max_parked_backends;
	return (MaxConnections + 1) / 2;
}

/* Exit.  The postmaster rescues any connection that is still in our channel. */
void
LeaveParking(ArrivalCounter why)
{
	AbreastCount(&ArrivalCounters, why);
	proc_exit(0);
}

/* This runs first in any exit, so the postmaster stops choosing us. */
static void
StartLeaving(int code, Datum arg)
{
	if (MySlotState() != SLOT_UNUSED)
		pg_atomic_write_u32(&MyParkSlot->word, SlotWord(MyProcPid, SLOT_LEAVING));
	RejoinProcArray();
}

/* By now our PGPROC is free, and we are done with our database. */
static void
FinishLeaving(int code, Datum arg)
{
	pg_atomic_fetch_sub_u32(&Parking->channels, 1);
	pg_atomic_write_u32(&MyParkSlot->word, 0);
}

bool
SendLetter(const Letter *letter, const int *sockets, int count)
{
	if (SendWithSockets(ReturnChannel, letter, sizeof(Letter), sockets, count))
	{
		pg_atomic_fetch_add_u32(&Parking->letters, 1);
		return true;
	}

	/* It is no fault that the postmaster is behind, or has gone. */
	if (errno != EAGAIN && errno != EPIPE)
		ereport(LOG_SERVER_ONLY,
				(errcode_for_socket_access(),
				 errmsg("could not pass a socket to the postmaster: %m")));
	return false;
}

/* Will fd.c let us have a channel, and a wait set for it? */
static bool
AcquireDescriptors(void)
{
	if (!AcquireExternalFD())
		return false;
	if (!AcquireExternalFD())
	{
		ReleaseExternalFD();
		return false;
	}

	/* The wait set acquires its own. */
	ReleaseExternalFD();
	return true;
}

/* Make our channel, and give the postmaster both ends.  If we fail, we exit. */
static bool
OpenChannel(void)
{
	Letter		letter = {.pid = MyProcPid,.generation = ParkGeneration};
	int			ends[2];
	bool		sent;

	on_proc_exit(FinishLeaving, 0);
	if (pg_atomic_add_fetch_u32(&Parking->channels, 1) > (uint32) MaxChannels() ||
		!AcquireDescriptors())
		return false;
	if (!MakeChannel(ends))
	{
		ereport(LOG_SERVER_ONLY,
				(errcode_for_socket_access(),
				 errmsg("could not create the channel for a parked backend: %m")));
		return false;
	}

	INJECTION_POINT("abreast-parked-registering", NULL);
	sent = SendLetter(&letter, ends, 2);
	close(ends[1]);
	MyChannel = ends[0];
	if (!sent)
		return false;

	ParkedWaitSet = CreateWaitEventSet(NULL, 3);
	AddWaitEventToSet(ParkedWaitSet, WL_SOCKET_READABLE, MyChannel, NULL, NULL);
	AddWaitEventToSet(ParkedWaitSet, WL_LATCH_SET, PGINVALID_SOCKET, MyLatch, NULL);
	AddWaitEventToSet(ParkedWaitSet, WL_EXIT_ON_PM_DEATH, PGINVALID_SOCKET, NULL, NULL);
	return true;
}

/* Do what is needed only before a process first parks. */
static bool
PrepareProcess(const ParkKey *key)
{
	ParkSlot   *slot = MyParkSlot;

	slot->refusals = 0;
	slot->pid = MyProcPid;
	slot->proc_number = MyProcNumber;
	slot->database = MyDatabaseId;
	slot->role = GetAuthenticatedUserId();
	slot->sessions = 0;
	slot->started = MyStartTimestamp;
	slot->key = *key;

	if (!OpenChannel())
		return false;
	before_shmem_exit(StartLeaving, 0);
	WatchLoginCatalogs();
	return true;
}

/*
 * Decide whether there is room for this process to park.  If there is, it no
 * longer counts as a connection, and can be evicted.  If not, it must exit.
 */
ParkVerdict
ReserveParking(const ParkKey *key)
{
	ParkSlot   *slot = MyParkSlot;

	if (ReturnChannel < 0 || ParkingLimit() == 0)
		return PARK_NOT_FULL;

	/* These two only save work.  The checks that count come later. */
	if (pg_atomic_read_u32(&Parking->generation) != ParkGeneration)
		return PARK_NOT_RELOAD;
	if (SessionWasSignalled())
		return PARK_NOT_SIGNALLED;

	if (!BecomeSpare(ParkingLimit()) &&
		!(DisplaceOtherKey(key) && BecomeSpare(INT_MAX)))
		return PARK_NOT_FULL;
	if (MyChannel < 0 && !PrepareProcess(key))
		return PARK_NOT_FULL;
	Assert(memcmp(&slot->key, key, sizeof(ParkKey)) == 0);

	slot->sessions++;
	slot->since = GetCurrentTimestamp();
	slot->client = MyProcPort->raddr;
	slot->host_hash = HashHost(&slot->client);
	pg_write_barrier();
	pg_atomic_write_u32(&slot->word, SlotWord(MyProcPid, SLOT_RESERVED));
	return PARK_OK;
}

/*
 * Leave the ProcArray, and let the postmaster choose us.  The cancel key must
 * have been cleared.  This exits if we have been evicted or signalled.
 */
void
AnnounceParked(void)
{
	/* A client that sent no start-up packet leaves us the place that we had. */
	if (ChangeSlot(MyParkSlot, MyProcPid, SLOT_STARTING, SLOT_RESERVED))
		(void) BecomeSpare(INT_MAX);
	else
		(void) ChangeSlot(MyParkSlot, MyProcPid, SLOT_HANDSHAKE, SLOT_RESERVED);

	INJECTION_POINT("abreast-parked-reserved", NULL);
	LeaveDatabase();

	/* Nobody can match the last session any more (PARKED_BACKENDS-7). */
	if (SessionWasSignalled())
		LeaveParking(ARRIVAL_LEFT_SIGNALLED);
	if (!ChangeSlot(MyParkSlot, MyProcPid, SLOT_RESERVED, SLOT_PARKED))
		LeaveParking(ARRIVAL_LEFT_EVICTED);
	INJECTION_POINT("abreast-parked-announced", NULL);
}

static void
RefuseEvictedLogin(void)
{
	ereport(FATAL,
			(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			 errmsg("database \"%s\" is not currently accepting connections",
					NameStr(MyParkSlot->key.database)),
			 errdetail("A command needed the database to itself during authentication."),
			 errhint("Connect again.")));
}

/*
 * We have been told to exit.  If a command evicted us while our client was
 * authenticating, say so.  PostgreSQL would blame a timeout, and send nothing.
 */
void
AbreastExplainEviction(void)
{
	if (MyChannel >= 0 && ClientAuthInProgress && MySlotState() == SLOT_LEAVING)
		RefuseEvictedLogin();
}

/*
 * This is where a new process takes a PGPROC, so ours stops being spare.  If we
 * have just been evicted, the signal or NoteAuthenticated() ends the login.
 */
void
NotePacketRead(void)
{
	if (ChangeSlot(MyParkSlot, MyProcPid, SLOT_HANDSHAKE, SLOT_STARTING))
		StopBeingSpare();
}

/* Our client has authenticated, so from now on it counts as a connection. */
void
NoteAuthenticated(void)
{
	uint32		expected = SlotWord(MyProcPid, SLOT_STARTING);

	if (!pg_atomic_compare_exchange_u32(&MyParkSlot->word, &expected, 0))
		RefuseEvictedLogin();
	MyProc->isRegularBackend = true;
}
