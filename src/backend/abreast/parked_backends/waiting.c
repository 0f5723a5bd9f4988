/*-------------------------------------------------------------------------
 *
 * waiting.c
 *	  A parked backend waits for a connection, and decides whether to take it.
 *
 * Until it takes or returns a connection, the postmaster's message stays in its
 * channel.  So it may exit at any point here (PARKED_BACKENDS-1).
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/parked_backends/waiting.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <unistd.h>

#include "abreast/cache_memory.h"
#include "abreast/malloc_policy.h"
#include "handover.h"
#include "postmaster/interrupt.h"
#include "storage/ipc.h"
#include "storage/latch.h"
#include "storage/sinval.h"
#include "utils/injection_point.h"
#include "utils/inval.h"
#include "utils/timestamp.h"
#include "utils/wait_event.h"

/* How long we wait for a whole packet, before a new process takes over. */
#define CLIENT_PATIENCE_MS	1000

/* What we do with a connection. */
typedef enum Decision
{
	TAKE_SESSION,
	TAKE_TLS,
	TAKE_CANCEL,
	TAKE_CLOSED,
	HAND_BACK,					/* ticket->reason says why */
} Decision;

/* Do what others have asked of us. */
static void
ServeInterrupts(void)
{
	ResetLatch(MyLatch);
	if (ProcDiePending)
		LeaveParking(ARRIVAL_LEFT_SIGNALLED);
	if (MySlotState() == SLOT_LEAVING)
		LeaveParking(ARRIVAL_LEFT_EVICTED);
	if (ConfigReloadPending)
		LeaveParking(ARRIVAL_LEFT_RELOAD);

	QueryCancelPending = false;
	CHECK_FOR_INTERRUPTS();

	/* We are out of the ProcArray, so this must not start a transaction. */
	while (catchupInterruptPending)
		AcceptInvalidationMessages();
}

static long
MillisecondsLeft(TimestampTz start, int allowed)
{
	return TimestampDifferenceMilliseconds(GetCurrentTimestamp(),
										   TimestampTzPlusMilliseconds(start, allowed));
}

/* Sleep until the postmaster sends a connection, and return its socket. */
static pgsocket
AwaitOffer(Ticket *ticket)
{
	for (;;)
	{
		long		timeout = MillisecondsLeft(MyParkSlot->since, parked_idle_time);
		WaitEvent	event = {0};
		int			sockets[2];

		if (timeout == 0)
		{
			if (ChangeSlot(MyParkSlot, MyProcPid, SLOT_PARKED, SLOT_LEAVING))
				LeaveParking(ARRIVAL_LEFT_IDLE);

			/* A connection is on its way. */
			timeout = CLIENT_PATIENCE_MS;
		}

		/* Give memory back, as a session does that waits for its client. */
		AbreastCacheBeforeClientWait();
		(void) WaitReleasingMemory(ParkedWaitSet, timeout, &event,
								   WAIT_EVENT_ABREAST_PARKED);
		ServeInterrupts();
		if (!(event.events & WL_SOCKET_READABLE))
			continue;

		switch (PeekWithSockets(MyChannel, ticket, sizeof(Ticket), sockets))
		{
			case PEEK_FOUND:
				return sockets[0];
			case PEEK_EMPTY:
				break;
			case PEEK_CLOSED:
				LeaveParking(ARRIVAL_LEFT_RELOAD);
			case PEEK_FAILED:
				ereport(LOG,
						(errcode_for_socket_access(),
						 errmsg("could not receive a connection from the postmaster: %m")));
				proc_exit(0);
		}
	}
}

/*
 * Wait for more from a client, and return false if it has had its time.  A
 * socket that holds a part of a packet is always readable, so then we take
 * naps, which grow with the time that has passed.
 */
static bool
AwaitClient(pgsocket sock, bool has_data, TimestampTz *start)
{
	int			events = WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH;
	long		timeout;

	if (*start == 0)
	{
		*start = GetCurrentTimestamp();
		if (!has_data && ClientSpeaksSoon(sock))
			return true;
	}
	timeout = MillisecondsLeft(*start, CLIENT_PATIENCE_MS);
	if (timeout == 0)
		return false;

	if (has_data)
		(void) WaitLatch(MyLatch, events,
						 Min(timeout, 1 + (CLIENT_PATIENCE_MS - timeout) / 2),
						 WAIT_EVENT_CLIENT_READ);
	else
		(void) WaitLatchOrSocket(MyLatch, events | WL_SOCKET_READABLE, sock,
								 timeout, WAIT_EVENT_CLIENT_READ);
	ServeInterrupts();
	return true;
}

static Decision
HandBackFor(Ticket *ticket, ArrivalCounter reason)
{
	ticket->reason = reason;
	return HAND_BACK;
}

/* Take a client if the key that it wants is ours, and is still valid. */
static Decision
Admit(Ticket *ticket, bool over_tls, bool *obsolete)
{
	if (memcmp(&ticket->wanted, &MyParkSlot->key, sizeof(ParkKey)) != 0)
		return HandBackFor(ticket, ARRIVAL_NEW_OTHER_KEY);

	switch (EnterDatabase(over_tls))
	{
		case ADMITTED:
			return over_tls ? TAKE_TLS : TAKE_SESSION;
		case NOT_ADMITTED_TLS:
			return HandBackFor(ticket, ARRIVAL_NEW_TLS);
		case NOT_ADMITTED_STALE:
			*obsolete = true;
			return HandBackFor(ticket, ARRIVAL_NEW_STALE);
		case NOT_ADMITTED_EVER:
			*obsolete = true;
			break;
		case NOT_ADMITTED_LOCKED:
			break;
	}
	return HandBackFor(ticket, ARRIVAL_NEW_DATABASE_BUSY);
}

/*
 * Watch a client until we know what it wants.  Nothing is read from its socket
 * but the requests that we refuse.  *obsolete is set if we can serve nobody,
 * and *error if the connection has failed.
 */
static Decision
Examine(pgsocket sock, Ticket *ticket, bool *obsolete, int *error)
{
	char		data[MAX_FIRST_PACKET];
	TimestampTz wait_start = 0;

	for (;;)
	{
		ssize_t		size = PeekAtClient(sock, data, sizeof(data));
		PacketKind	kind = PACKET_INCOMPLETE;

		if (size > 0)
			kind = ClassifyPacket(data, size, ticket);
		else if (size == 0 || errno != EAGAIN)
		{
			*error = size < 0 ? errno : 0;
			return TAKE_CLOSED;
		}

		switch (kind)
		{
			case PACKET_INCOMPLETE:
				if (!AwaitClient(sock, size > 0, &wait_start))
					return HandBackFor(ticket, ARRIVAL_NEW_SLOW_CLIENT);
				break;
			case PACKET_SSL_TO_REFUSE:
			case PACKET_GSS_TO_REFUSE:
				if (!RefuseRequest(sock))
					return HandBackFor(ticket, ARRIVAL_NEW_BAD_PACKET);
				ticket->refusals |=
					kind == PACKET_SSL_TO_REFUSE ? REFUSED_SSL : REFUSED_GSS;
				MyParkSlot->refusals = ticket->refusals;
				wait_start = 0;
				break;
			case PACKET_TLS:
				if (!TlsAdmitsOneKey(&ticket->address, &ticket->wanted))
					return HandBackFor(ticket, ARRIVAL_NEW_TLS);
				return Admit(ticket, true, obsolete);
			case PACKET_STARTUP:
				return Admit(ticket, false, obsolete);
			case PACKET_CANCEL:
				return TAKE_CANCEL;
			case PACKET_FOR_NEW_PROCESS:
				return HAND_BACK;
		}
	}
}

/* From here on, the postmaster does not rescue the connection. */
static void
DropOffer(void)
{
	if (!DropMessage(MyChannel))
		elog(FATAL, "could not remove a connection from the channel: %m");
	MyParkSlot->refusals = 0;
}

/* Return a connection.  If that fails, an exit does as well. */
static void
HandBack(pgsocket sock, const Ticket *ticket, bool obsolete)
{
	Letter		letter = {.ticket = *ticket};

	letter.ticket.hand_backs++;
	if (!SendLetter(&letter, &sock, 1))
		proc_exit(0);
	DropOffer();
	closesocket(sock);
	AbreastCount(&ArrivalCounters, ARRIVAL_HANDED_BACK);

	/* We may have been in the ProcArray for a moment. */
	if (SessionWasSignalled())
		LeaveParking(ARRIVAL_LEFT_SIGNALLED);
	if (obsolete)
		LeaveParking(ARRIVAL_LEFT_STALE);
	if (!ChangeSlot(MyParkSlot, MyProcPid, SLOT_OFFERED, SLOT_PARKED))
		LeaveParking(ARRIVAL_LEFT_EVICTED);
}

/*
 * Wait for a client that this process can serve, or exit.  For a session we are
 * back in the ProcArray.  For anything else we can still be evicted.
 */
void
WaitForArrival(Arrival *arrival)
{
	Ticket		ticket;
	pgsocket	sock;
	Decision	decision;
	SlotState	state = SLOT_RESERVED;

	arrival->receive_error = 0;
	for (;;)
	{
		bool		obsolete = false;

		sock = AwaitOffer(&ticket);
		INJECTION_POINT("abreast-parked-offered", NULL);
		decision = Examine(sock, &ticket, &obsolete, &arrival->receive_error);
		if (decision != HAND_BACK)
			break;
		HandBack(sock, &ticket, obsolete);
	}

	arrival->is_session = decision == TAKE_SESSION || decision == TAKE_TLS;
	if (arrival->is_session)
		state = decision == TAKE_TLS ? SLOT_HANDSHAKE : SLOT_STARTING;
	INJECTION_POINT("abreast-parked-committing", NULL);
	if (!ChangeSlot(MyParkSlot, MyProcPid, SLOT_OFFERED, state))
		LeaveParking(ARRIVAL_LEFT_EVICTED);
	DropOffer();

	if (state == SLOT_STARTING)
		StopBeingSpare();
	if (arrival->is_session)
		AbreastCount(&ArrivalCounters, ARRIVAL_REUSED);
	if (decision == TAKE_TLS)
		AbreastCount(&ArrivalCounters, ARRIVAL_REUSED_TLS);
	if (decision == TAKE_CANCEL)
		AbreastCount(&ArrivalCounters, ARRIVAL_CANCELS);

	arrival->socket.sock = sock;
	arrival->socket.raddr = ticket.address;
	arrival->accepted = ticket.accepted;
	abreast_ssl_refused = (ticket.refusals & REFUSED_SSL) != 0;
	abreast_gss_refused = (ticket.refusals & REFUSED_GSS) != 0;
}
