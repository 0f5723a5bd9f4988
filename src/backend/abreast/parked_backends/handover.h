/*-------------------------------------------------------------------------
 *
 * handover.h
 *	  What the files share that bring a connection to a parked backend.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * src/backend/abreast/parked_backends/handover.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef ABREAST_HANDOVER_H
#define ABREAST_HANDOVER_H

#include "abreast/parked_backends_way.h"
#include "parked_internal.h"

#pragma GCC visibility push(hidden)

/*
 * A backend relies on what it inherits by fork(), and on Linux's way of peeking
 * at a message that carries a descriptor.
 */
#if defined(__linux__) && !defined(EXEC_BACKEND)
#define PARKING_IS_POSSIBLE
#endif

/* The requests for encryption that a client has had refused. */
#define REFUSED_SSL		0x01
#define REFUSED_GSS		0x02

/* What travels with a client's socket. */
typedef struct Ticket
{
	SockAddr	address;
	TimestampTz accepted;
	uint32		refusals;
	int			hand_backs;
	ArrivalCounter reason;		/* why it needs a new process, if it does */
	ParkKey		wanted;			/* if that is ARRIVAL_NEW_OTHER_KEY */
} Ticket;

/*
 * A message to the postmaster.  It carries either both ends of a new channel,
 * or a client's socket.
 */
typedef struct Letter
{
	int			pid;			/* the channel's owner, or 0 for a socket */
	uint32		generation;		/* in which the owner was forked */
	Ticket		ticket;
} Letter;

/* slots.c */

/* The README has the transitions. */
typedef enum SlotState
{
	SLOT_UNUSED,				/* no process, or one that has a session */
	SLOT_RESERVED,				/* about to park */
	SLOT_PARKED,
	SLOT_OFFERED,				/* the postmaster has picked it for a client */
	SLOT_HANDSHAKE,				/* its client has yet to send a packet by TLS */
	SLOT_STARTING,				/* its client has yet to authenticate */
	SLOT_LEAVING,
} SlotState;

/* A state holds its owner's pid too, so no exchange hits a later owner. */
#define SlotWord(pid, state)	((uint32) (pid) << 3 | (state))
#define WordPid(word)			((int) ((word) >> 3))
#define WordState(word)			((SlotState) ((word) & 7))

/*
 * Each of the postmaster's child slots for backends has one of these.  Only
 * the owner writes anything but the word, and only the refusals while the state
 * is one in which it is listed.
 */
typedef struct ParkSlot
{
	pg_atomic_uint32 word;
	uint32		host_hash;		/* of the last client's address */
	TimestampTz since;			/* when the last session ended */
	uint32		refusals;		/* given to the client that is on offer */
	int			pid;			/* stays while a later session runs */
	ProcNumber	proc_number;
	Oid			database;
	Oid			role;
	int64		sessions;
	TimestampTz started;
	ParkKey		key;
	SockAddr	client;
} ParkSlot;

typedef struct ParkShared
{
	/* These two change under ProcStructLock. */
	int			spare;			/* PGPROCs that can be had by eviction */
	int			slots_used;		/* no later slot was ever reserved */

	pg_atomic_uint32 generation;	/* a copy of the postmaster's */
	pg_atomic_uint32 channels;	/* how many live backends have one */
	pg_atomic_uint32 letters;	/* how many were ever sent */
} ParkShared;

extern ParkShared *Parking;
extern ParkSlot *ParkSlots;
extern pg_atomic_uint32 *SignalledPids;

/* The postmaster's number, which a child keeps as it was at the fork. */
extern uint32 ParkGeneration;

#define MyParkSlot	(&ParkSlots[MyPMChildSlot - 1])

static inline bool
ChangeSlot(ParkSlot *slot, int pid, SlotState from, SlotState to)
{
	uint32		expected = SlotWord(pid, from);

	return pg_atomic_compare_exchange_u32(&slot->word, &expected,
										  SlotWord(pid, to));
}

static inline SlotState
MySlotState(void)
{
	return WordState(pg_atomic_read_u32(&MyParkSlot->word));
}

extern int	NumParkSlots(void);
extern int	ParkSlotsUsed(void);
extern Size ParkingShmemSize(void);
extern void ParkingShmemInit(void);
extern bool BecomeSpare(int limit);
extern void StopBeingSpare(void);
extern uint32 HashHost(const SockAddr *address);

/* sockets.c */

/* No server has more channels, however many files it may open. */
#define MAX_CHANNELS	1024

typedef enum PeekResult
{
	PEEK_FOUND,
	PEEK_EMPTY,
	PEEK_CLOSED,				/* and empty */
	PEEK_FAILED,				/* errno says why, and the message stays */
} PeekResult;

/* The end of the return channel that all backends write to, or -1. */
extern int	ReturnChannel;

extern int	MaxChannels(void);
extern bool MakeChannel(int ends[2]);
extern void ShutChannel(int end);
extern bool SendWithSockets(int channel, const void *data, size_t size,
							const int *sockets, int count);
extern PeekResult PeekWithSockets(int channel, void *data, size_t size,
								  int sockets[2]);
extern bool DropMessage(int channel);
extern void CloseMany(const int *descriptors, int count);
extern ssize_t PeekAtClient(pgsocket client, char *buffer, size_t size);
extern bool RefuseRequest(pgsocket client);
extern bool ClientSpeaksSoon(pgsocket client);

/* first_packet.c */

/* The longest that PostgreSQL accepts, with its length word. */
#define MAX_FIRST_PACKET	(MAX_STARTUP_PACKET_LENGTH + sizeof(uint32))

typedef enum PacketKind
{
	PACKET_INCOMPLETE,
	PACKET_STARTUP,				/* for ticket->wanted */
	PACKET_TLS,					/* a handshake is to follow */
	PACKET_CANCEL,
	PACKET_SSL_TO_REFUSE,
	PACKET_GSS_TO_REFUSE,
	PACKET_FOR_NEW_PROCESS,		/* ticket->reason says why */
} PacketKind;

extern PacketKind ClassifyPacket(const char *data, size_t size, Ticket *ticket);

/* dispatch.c */
extern bool ForkedInRecovery;

/* eviction.c */
extern bool DisplaceOtherKey(const ParkKey *key);
extern bool SessionWasSignalled(void);

/* membership.c */

typedef enum Admission
{
	ADMITTED,
	NOT_ADMITTED_LOCKED,		/* somebody is working on the database */
	NOT_ADMITTED_TLS,
	NOT_ADMITTED_EVER,			/* a name or the tablespace has changed */
	NOT_ADMITTED_STALE,			/* a file or a function has changed */
} Admission;

extern void WatchLoginCatalogs(void);
extern void LeaveDatabase(void);
extern Admission EnterDatabase(bool over_tls);
extern void RejoinProcArray(void);

/* parking.c */
extern int	MyChannel;
extern WaitEventSet *ParkedWaitSet;

pg_noreturn extern void LeaveParking(ArrivalCounter why);
extern bool SendLetter(const Letter *letter, const int *sockets, int count);

#pragma GCC visibility pop

#endif							/* ABREAST_HANDOVER_H */
