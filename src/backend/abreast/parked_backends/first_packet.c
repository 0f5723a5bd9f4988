/*-------------------------------------------------------------------------
 *
 * first_packet.c
 *	  Tells what a client wants, from bytes that stay in its socket.
 *
 * Nothing here accepts or refuses a client.  PostgreSQL's code reads the same
 * bytes afterwards, here or in a new process.  We only say which of the two it
 * is to be, and choose the new one for anything unusual (PARKED_BACKENDS-4).
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/parked_backends/first_packet.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "handover.h"
#include "port/pg_bswap.h"
#include "postmaster/postmaster.h"
#include "tcop/backend_startup.h"
#include "utils/builtins.h"

/* The first byte of a TLS handshake. */
#define TLS_HANDSHAKE	0x16

/* Every packet starts with its length and a code.  A request has no more. */
#define HEADER_SIZE		(2 * sizeof(uint32))

static PacketKind
ForNewProcess(Ticket *ticket, ArrivalCounter reason)
{
	ticket->reason = reason;
	return PACKET_FOR_NEW_PROCESS;
}

static uint32
WordAt(const char *data)
{
	uint32		word;

	memcpy(&word, data, sizeof(word));
	return pg_ntoh32(word);
}

static bool
OffersTls(const Ticket *ticket)
{
#ifdef USE_SSL
	return LoadedSSL && ticket->address.addr.ss_family != AF_UNIX;
#else
	return false;
#endif
}

static bool
OffersGss(const Ticket *ticket)
{
#ifdef ENABLE_GSS
	return ticket->address.addr.ss_family != AF_UNIX;
#else
	return false;
#endif
}

/* "size" is all that the client has sent, which must be the request alone. */
static PacketKind
ClassifyRequest(uint32 code, size_t size, Ticket *ticket)
{
	bool		ssl = code == NEGOTIATE_SSL_CODE;

	if (size != HEADER_SIZE ||
		(ticket->refusals & (ssl ? REFUSED_SSL : REFUSED_GSS)))
		return ForNewProcess(ticket, ARRIVAL_NEW_BAD_PACKET);
	if (ssl && OffersTls(ticket))
		return PACKET_TLS;

	/* A refusal that is to be logged is left to PostgreSQL's code. */
	if (Trace_connection_negotiation || (!ssl && OffersGss(ticket)))
		return ForNewProcess(ticket, ssl ? ARRIVAL_NEW_TLS : ARRIVAL_NEW_GSS);
	return ssl ? PACKET_SSL_TO_REFUSE : PACKET_GSS_TO_REFUSE;
}

/* Step over the string at *cursor, if it ends before "end". */
static const char *
TakeString(const char **cursor, const char *end)
{
	const char *string = *cursor;
	const char *terminator = memchr(string, '\0', end - string);

	if (terminator == NULL)
		return NULL;
	*cursor = terminator + 1;
	return string;
}

/* Read the options of a start-up packet.  The last of a name counts. */
static PacketKind
ClassifyOptions(const char *cursor, const char *end, Ticket *ticket)
{
	const char *database = "";
	const char *role = "";
	const char *name;

	while ((name = TakeString(&cursor, end)) != NULL && name[0] != '\0')
	{
		const char *value = TakeString(&cursor, end);
		bool		replicates;

		if (value == NULL)
			return ForNewProcess(ticket, ARRIVAL_NEW_BAD_PACKET);
		if (strcmp(name, "database") == 0)
			database = value;
		else if (strcmp(name, "user") == 0)
			role = value;
		else if (strcmp(name, "replication") == 0 &&
				 (!parse_bool(value, &replicates) || replicates))
			return ForNewProcess(ticket, ARRIVAL_NEW_REPLICATION);
	}
	if (name == NULL || cursor != end || role[0] == '\0')
		return ForNewProcess(ticket, ARRIVAL_NEW_BAD_PACKET);

	/* This cuts a long name at a byte, as PostgreSQL does here. */
	namestrcpy(&ticket->wanted.database, database[0] != '\0' ? database : role);
	namestrcpy(&ticket->wanted.role, role);
	return PACKET_STARTUP;
}

/* "data" is all that the client has sent since its last refusal. */
PacketKind
ClassifyPacket(const char *data, size_t size, Ticket *ticket)
{
	uint32		length;
	uint32		code;

	Assert(size > 0);
	if (data[0] == TLS_HANDSHAKE && ticket->refusals == 0 && OffersTls(ticket))
		return PACKET_TLS;
	if (size < sizeof(length))
		return PACKET_INCOMPLETE;

	length = WordAt(data);
	if (length < HEADER_SIZE || length > MAX_FIRST_PACKET)
		return ForNewProcess(ticket, ARRIVAL_NEW_BAD_PACKET);
	if (size < length)
		return PACKET_INCOMPLETE;

	code = WordAt(data + sizeof(length));
	if (code == CANCEL_REQUEST_CODE)
		return PACKET_CANCEL;
	if (code == NEGOTIATE_SSL_CODE || code == NEGOTIATE_GSS_CODE)
		return ClassifyRequest(code, size, ticket);
	if (PG_PROTOCOL_MAJOR(code) != 3)
		return ForNewProcess(ticket, ARRIVAL_NEW_BAD_PACKET);
	return ClassifyOptions(data + HEADER_SIZE, data + length, ticket);
}
