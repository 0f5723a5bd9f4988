/*-------------------------------------------------------------------------
 *
 * lean_statements_messages.h
 *	  Moving a protocol message in one step.
 *
 * pqcomm.c moves a message's type, length and body one by one, and is ready
 * for a read, a flush or an error at each.  A prepared lookup has nine
 * messages, and nearly always none of that can happen.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * src/include/abreast/lean_statements_messages.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef ABREAST_LEAN_STATEMENTS_MESSAGES_H
#define ABREAST_LEAN_STATEMENTS_MESSAGES_H

#include "abreast/lean_statements.h"
#include "access/xact.h"
#include "lib/stringinfo.h"
#include "libpq/libpq.h"
#include "libpq/protocol.h"
#include "port/pg_bswap.h"
#include "tcop/dest.h"
#include "utils/memutils.h"

/* The two lists of format codes in a Bind message. */
typedef enum FastPathFormatList
{
	FORMATS_OF_PARAMETERS,
	FORMATS_OF_RESULTS,
	NUM_FORMAT_LISTS
} FastPathFormatList;

/* Most clients send one code for all columns, and few rows are wider. */
#define FAST_PATH_FORMAT_CODES 64

/*
 * What the main loop's message would have in MessageContext.  A message that
 * allocates nothing there also saves that context's reset.  None of this may
 * go to repalloc() or pfree() (LEAN_STATEMENTS-5).
 */
typedef struct FastPathMessageSpace
{
	/* the size and the alignment of a new StringInfo's buffer */
	union
	{
		char		data[STRINGINFO_DEFAULT_SIZE];
		double		force_align_d;
		int64		force_align_i64;
	}			body;
	int16		formats[NUM_FORMAT_LISTS][FAST_PATH_FORMAT_CODES];
} FastPathMessageSpace;

extern PGDLLIMPORT FastPathMessageSpace AbreastFastPathMessage;

/*
 * initStringInfo() for the main loop's next message.  Only one from a socket
 * starts in the static buffer, because only pq_getmessage() knows that this
 * cannot grow.
 */
static inline void
FastPathInitMessage(StringInfo message, CommandDest dest)
{
	if (abreast_fast_paths && dest == DestRemote)
	{
		message->data = AbreastFastPathMessage.body.data;
		message->maxlen = sizeof(AbreastFastPathMessage.body.data);
		message->len = message->cursor = 0;
	}
	else
		initStringInfo(message);
}

/* Room for a list of format codes.  A portal copies those that it keeps. */
static inline int16 *
FastPathFormatCodes(FastPathFormatList list, int count)
{
	if (abreast_fast_paths && count <= FAST_PATH_FORMAT_CODES)
		return AbreastFastPathMessage.formats[list];
	return palloc_array(int16, count);
}

/* Leave a message to pq_getmessage(), which may need to enlarge its buffer. */
static inline bool
FastPathLeaveMessage(StringInfo message)
{
	if (message->data == AbreastFastPathMessage.body.data)
		message->data = MemoryContextAlloc(MessageContext, message->maxlen);
	return false;
}

/*
 * Take the length word and body of a message from the receive buffer, and
 * clear *reading.  Returns false, having taken nothing, unless the message is
 * whole and valid and there is room for it.  So every wait and every error is
 * still pq_getmessage()'s (LEAN_STATEMENTS-4).
 */
static inline bool
FastPathTakeMessage(StringInfo message, int maxlen, const char *buffer,
					int *position, int end, bool *reading)
{
	const char *body = buffer + *position + sizeof(uint32);
	char	   *data = message->data;
	uint32		available = end - *position;
	uint32		length;
	uint32		body_length;

	Assert(*reading && *position <= end);
	if (unlikely(!abreast_fast_paths || available < sizeof(length)))
		return FastPathLeaveMessage(message);
	memcpy(&length, body - sizeof(length), sizeof(length));
	length = pg_ntoh32(length);

	/* The length counts its own word, which leaves room for a final zero. */
	if (unlikely(length < sizeof(length) || length > available ||
				 length > maxlen || length > message->maxlen))
		return FastPathLeaveMessage(message);

	body_length = length - sizeof(length);
	message->len = body_length;
	message->cursor = 0;
	*position += length;
	*reading = false;

	/* Most bodies are tiny, and copying a whole word needs no call. */
	if (body_length <= sizeof(uint64) &&
		available >= sizeof(length) + sizeof(uint64) &&
		message->maxlen >= sizeof(uint64))
		memcpy(data, body, sizeof(uint64));
	else if (body_length > 0)
		memcpy(data, body, body_length);
	data[body_length] = '\0';
	return true;
}

/*
 * If a message's next field is the empty string, as the name of a portal
 * nearly always is, move past it.  That is the same in every encoding.
 */
static inline bool
FastPathSkipEmptyString(StringInfo message)
{
	if (!abreast_fast_paths || message->cursor >= message->len ||
		message->data[message->cursor] != '\0')
		return false;
	message->cursor++;
	return true;
}

/*
 * Add a message to the send buffer.  Returns false, having done nothing, if
 * that would need a flush (LEAN_STATEMENTS-4).
 */
static inline bool
FastPathPutMessage(char type, const char *body, size_t body_length,
				   char *buffer, size_t *position, size_t end)
{
	uint32		length = pg_hton32(body_length + sizeof(length));
	size_t		after = *position + 1 + sizeof(length) + body_length;
	char	   *next = buffer + *position;

	if (unlikely(!abreast_fast_paths || after > end))
		return false;

	*next = type;
	memcpy(next + 1, &length, sizeof(length));
	if (body_length > 0)
		memcpy(next + 1 + sizeof(length), body, body_length);

	/*
	 * A fatal signal's handler may send the buffer, so publish the message
	 * last.
	 */
	pg_compiler_barrier();
	*position = after;
	return true;
}

/* ReadyForQuery has one byte, which needs no buffer to be assembled in. */
static inline bool
FastPathPutReadyForQuery(void)
{
	char		status;

	if (!abreast_fast_paths)
		return false;
	status = TransactionBlockStatusCode();
	pq_putmessage(PqMsg_ReadyForQuery, &status, 1);
	return true;
}

#endif							/* ABREAST_LEAN_STATEMENTS_MESSAGES_H */
