/*-------------------------------------------------------------------------
 *
 * dispatch.c
 *	  The postmaster's side: it passes connections to parked backends.
 *
 * The postmaster takes no lock, waits for no backend and reads from no client.
 * Shared memory only guides its choice.  Its indexes, its descriptors and the
 * generation are its own (PARKED_BACKENDS-3).
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/parked_backends/dispatch.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <unistd.h>

#include "access/xlog.h"
#include "handover.h"
#include "postmaster/postmaster.h"
#include "storage/fd.h"

/* How often a backend may be evicted just as we pick it, before we fork. */
#define MAX_PICKS		4

/* The pause after a failure that would otherwise repeat at once. */
#define RETRY_PAUSE_US	100000L

/* The way to one backend. */
typedef struct Channel
{
	int			pid;			/* or 0 once it has been reaped */
	int			child_slot;
	int			ends[2];
	bool		retired;		/* then it gets no more sockets */
	uint32		refusals;		/* as it left them, once it has been reaped */
} Channel;

bool		ForkedInRecovery;

static Channel channels[MAX_CHANNELS];
static int	num_channels;
static int	num_reaped;

static int	letterbox = -1;		/* our end of the return channel */
static bool listening;
static uint32 letters_read;

static int	child_slots_taken;	/* of the pool for backends */

/* The connection that is being dispatched.  A new backend inherits this. */
static Ticket current;
static bool current_came_back;

static ParkSlot *
SlotOf(const Channel *channel)
{
	return &ParkSlots[channel->child_slot - 1];
}

static void
CloseChannel(Channel *channel)
{
	close(channel->ends[0]);
	close(channel->ends[1]);
	if (channel->pid == 0)
		num_reaped--;
	*channel = channels[--num_channels];
}

/*
 * Add the return channel to the postmaster's new wait set, if it accepts
 * connections.  When it stops, no backend is left, and what is still on its way
 * is closed like the connections that it has not accepted.
 */
void
AbreastWatchParked(WaitEventSet *set, bool accepting)
{
#ifdef PARKING_IS_POSSIBLE
	int			ends[2];

	if (accepting && letterbox < 0)
	{
		if (MakeChannel(ends))
		{
			letterbox = ends[0];
			ReturnChannel = ends[1];
			ReserveExternalFD();	/* for the end that children keep */
		}
		else
			ereport(LOG,
					(errcode_for_socket_access(),
					 errmsg("could not create the channel for parked backends: %m")));
	}
#endif
	if (letterbox < 0)
		return;

	listening = accepting;
	if (accepting)
	{
		AddWaitEventToSet(set, WL_SOCKET_READABLE, letterbox, NULL, NULL);
		return;
	}
	while (DropMessage(letterbox))
		continue;
	letters_read = 0;
	while (num_channels > 0)
		CloseChannel(&channels[0]);
}

/*
 * See to it that no process which exists now ever gets another connection
 * (PARKED_BACKENDS-2).  Those that are parked find their channels shut.
 */
void
AbreastRetireParked(void)
{
	pg_atomic_write_u32(&Parking->generation, ++ParkGeneration);
	for (int i = 0; i < num_channels; i++)
	{
		if (!channels[i].retired)
			ShutChannel(channels[i].ends[1]);
		channels[i].retired = true;
	}
}

/* Keep a backend's new channel.  If we close it instead, the backend exits. */
static void
AdoptChannel(const Letter *letter, const int ends[2])
{
	PMChild    *child = FindPostmasterChildByPid(letter->pid);

	if (child != NULL && child->bkend_type == B_BACKEND && ends[1] >= 0 &&
		letter->generation == ParkGeneration && num_channels < MaxChannels())
	{
		Channel    *channel = &channels[num_channels++];

		Assert(child->child_slot <= NumParkSlots());
		channel->pid = child->pid;
		channel->child_slot = child->child_slot;
		channel->ends[0] = ends[0];
		channel->ends[1] = ends[1];
		channel->retired = false;
		return;
	}
	close(ends[0]);
	if (ends[1] >= 0)
		close(ends[1]);
}

/* Treat a socket that has come back as if we had just accepted it. */
static void
DispatchAgain(pgsocket sock, const Ticket *ticket,
			  int (*dispatch) (ClientSocket *))
{
	ClientSocket client = {.sock = sock,.raddr = ticket->address};

	current = *ticket;
	current_came_back = true;
	(void) dispatch(&client);
	current_came_back = false;
	if (closesocket(sock) != 0)
		elog(LOG, "could not close a socket that a parked backend returned: %m");
}

/* Close the channel of a backend that has gone, and save its client. */
static void
Rescue(Channel *channel, int (*dispatch) (ClientSocket *))
{
	int			queue = channel->ends[0];
	uint32		refusals = channel->refusals;
	Ticket		ticket;
	int			sockets[2];
	PeekResult	result;

	/* This makes room for the descriptor that we may be about to get. */
	close(channel->ends[1]);
	*channel = channels[--num_channels];
	num_reaped--;

	result = PeekWithSockets(queue, &ticket, sizeof(ticket), sockets);
	if (result == PEEK_FAILED)
		ereport(LOG,
				(errcode_for_socket_access(),
				 errmsg("could not take a connection back from a parked backend: %m")));
	close(queue);

	if (result == PEEK_FOUND)
	{
		ticket.refusals |= refusals;
		ticket.reason = ARRIVAL_NEW_LEFT;
		DispatchAgain(sockets[0], &ticket, dispatch);
	}
}

/* Deal with one message of the return channel, and say whether to go on. */
static bool
ReadLetter(int (*dispatch) (ClientSocket *))
{
	Letter		letter = {0};
	int			sockets[2];
	PeekResult	result = PeekWithSockets(letterbox, &letter, sizeof(letter),
										 sockets);

	if (result == PEEK_EMPTY || result == PEEK_CLOSED)
		return false;
	if (result == PEEK_FAILED)
	{
		ereport(LOG,
				(errcode_for_socket_access(),
				 errmsg("could not receive a socket from a parked backend: %m")));

		/* We can do without a channel.  A client waits until there is room. */
		if (letter.pid == 0)
		{
			AbreastRetireParked();
			pg_usleep(RETRY_PAUSE_US);
			return false;
		}
	}

	(void) DropMessage(letterbox);
	letters_read++;
	if (result == PEEK_FOUND && letter.pid != 0)
		AdoptChannel(&letter, sockets);
	else if (result == PEEK_FOUND)
		DispatchAgain(sockets[0], &letter.ticket, dispatch);
	return true;
}

/*
 * The postmaster calls this for each event, after it has handled its signals.
 * Returns true if the event was ours.
 *
 * Letters are also read before each accept(), so that a backend can serve the
 * first client that comes after it has parked.
 */
bool
AbreastHearFromParked(pgsocket ready, int (*dispatch) (ClientSocket *))
{
	bool		ours = letterbox >= 0 && ready == letterbox;
	bool		go_on = true;

	if (!listening)
		return ours;

	for (int i = num_channels - 1; i >= 0 && num_reaped > 0; i--)
	{
		if (channels[i].pid == 0)
			Rescue(&channels[i], dispatch);
	}

	if (ours)
		go_on = ReadLetter(dispatch);
	while (go_on && letters_read != pg_atomic_read_u32(&Parking->letters))
		go_on = ReadLetter(dispatch);
	return ours;
}

/*
 * The parked backend that is best for the current connection, or NULL.  One
 * that last served the same host is likely to have the right key.  Preferring
 * the newest lets the others time out when there are too many.
 */
static Channel *
ChooseChannel(void)
{
	uint32		host = HashHost(&current.address);
	Channel    *best = NULL;
	bool		best_knows_host = false;
	TimestampTz best_since = 0;

	for (int i = 0; i < num_channels; i++)
	{
		Channel    *channel = &channels[i];
		ParkSlot   *slot = SlotOf(channel);
		bool		knows_host = slot->host_hash == host;

		if (channel->retired ||
			pg_atomic_read_u32(&slot->word) != SlotWord(channel->pid, SLOT_PARKED))
			continue;
		if (current_came_back &&
			memcmp(&slot->key, &current.wanted, sizeof(ParkKey)) != 0)
			continue;
		if (best == NULL ||
			(knows_host == best_knows_host ? slot->since > best_since : knows_host))
		{
			best = channel;
			best_knows_host = knows_host;
			best_since = slot->since;
		}
	}
	return best;
}

/*
 * PostgreSQL's test modules learn from this line which process has a client,
 * and wait for it.  So it must have the words that follow a fork.
 */
static void
LogOffer(const Channel *channel, pgsocket sock)
{
	ereport(DEBUG2,
			(errmsg_internal("forked new %s, pid=%d socket=%d",
							 GetBackendTypeDesc(B_BACKEND), channel->pid, (int) sock),
			 errdetail_internal("The process was not forked now. It was parked, and is offered this connection.")));
}

static bool
PassToParked(pgsocket sock)
{
	for (int picks = 0; picks < MAX_PICKS; picks++)
	{
		Channel    *channel = ChooseChannel();

		if (channel == NULL)
			break;
		if (!ChangeSlot(SlotOf(channel), channel->pid, SLOT_PARKED, SLOT_OFFERED))
			continue;
		if (SendWithSockets(channel->ends[1], &current, sizeof(current), &sock, 1))
		{
			LogOffer(channel, sock);
			return true;
		}

		ereport(LOG,
				(errcode_for_socket_access(),
				 errmsg("could not pass a connection to parked backend with PID %d: %m",
						channel->pid)));
		(void) ChangeSlot(SlotOf(channel), channel->pid, SLOT_OFFERED, SLOT_PARKED);
		current.reason = ARRIVAL_NEW_LEFT;
		break;
	}
	return false;
}

/*
 * Pass a connection to a parked backend, or else prepare what a new one must
 * know of it.  "allowed" is the postmaster's verdict on connections in general.
 */
bool
AbreastOfferToParked(ClientSocket *client, bool allowed, TimestampTz *accepted)
{
	if (current_came_back)
	{
		*accepted = current.accepted;

		/* A second try must be sure to fit, and there is no third. */
		if (current.hand_backs > 1 || current.reason != ARRIVAL_NEW_OTHER_KEY)
			allowed = false;
	}
	else
	{
		memset(&current, 0, sizeof(current));
		current.address = client->raddr;
		current.accepted = *accepted;
		current.reason = ARRIVAL_NEW_NONE_PARKED;
	}

	abreast_ssl_refused = (current.refusals & REFUSED_SSL) != 0;
	abreast_gss_refused = (current.refusals & REFUSED_GSS) != 0;
	return allowed && PassToParked(client->sock);
}

/*
 * May a child slot be taken from a pool that has one?  That of backends has an
 * extra slot for each PGPROC, which stays unused unless its process is parked.
 * So it runs out when PostgreSQL's would.
 */
bool
AbreastTakeChildSlot(BackendType type, int pool_size)
{
	int			spare;

	if (type != B_BACKEND)
		return true;
	Assert(pool_size == NumParkSlots());
	spare = Max(Min(*(volatile int *) &Parking->spare, MaxConnections), 0);
	if (child_slots_taken - spare >= pool_size - MaxConnections)
		return false;
	child_slots_taken++;
	return true;
}

/*
 * A child slot is being released.  A connection that its process left behind is
 * rescued later, when the postmaster knows whether this was a crash.
 */
void
AbreastNoteChildGone(BackendType type, int child_slot)
{
	if (type != B_BACKEND && type != B_WAL_SENDER)
		return;
	child_slots_taken--;

	for (int i = 0; i < num_channels; i++)
	{
		Channel    *channel = &channels[i];

		if (channel->pid != 0 && channel->child_slot == child_slot)
		{
			channel->pid = 0;
			channel->retired = true;
			channel->refusals = SlotOf(channel)->refusals;
			num_reaped++;
		}
	}
}

/* A new child closes the postmaster's ends, of which fd.c was never told. */
void
AbreastCloseParkedChannels(void)
{
	int			descriptors[2 * MAX_CHANNELS + 1];
	int			count = 0;

	if (letterbox < 0)
		return;
	descriptors[count++] = letterbox;
	for (int i = 0; i < num_channels; i++)
	{
		descriptors[count++] = channels[i].ends[0];
		descriptors[count++] = channels[i].ends[1];
	}
	CloseMany(descriptors, count);
}

/* The postmaster has no counters, so a new backend counts why it was forked. */
void
AbreastNoteNewProcess(void)
{
	if (MyProcPort == NULL || max_parked_backends == 0 || ReturnChannel < 0)
		return;
	AbreastCount(&ArrivalCounters, current.reason);
	ForkedInRecovery = RecoveryInProgress();
}
