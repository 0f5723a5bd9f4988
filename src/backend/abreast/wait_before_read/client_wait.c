/*-------------------------------------------------------------------------
 *
 * client_wait.c
 *	  Waiting for a client before reading from it.
 *
 * A client that waits for each reply has sent nothing when its backend first
 * tries to read.  That read is left out for as long as samples show it failing.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/wait_before_read/client_wait.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <sys/socket.h>

#include "abreast/core.h"
#include "abreast/wait_before_read.h"
#include "utils/guc.h"

typedef enum ClientWaitCounter
{
	READS_SKIPPED,
	READS_EMPTY,
} ClientWaitCounter;

static AbreastCounterGroup ClientWaitCounters = {
	.counter_names = {
		[READS_SKIPPED] = "reads_skipped",
		[READS_EMPTY] = "reads_empty",
	}
};

/* The most reads that are left out between two samples (WAIT_BEFORE_READ-3). */
#define MAX_SKIPS 1024

/* TLS asks for exactly one record, so filling a smaller buffer says nothing. */
#define LARGE_READ 4096

bool		AbreastClientWasAnswered;

static bool enabled = true;

static int	next_skips;			/* how many the next empty read earns */
static int	skips_left;
static bool buffer_was_filled;	/* by the last read, so more may be there */

/*
 * recv(), except that it may report an empty socket without looking.  The
 * caller then waits until the socket is readable, and calls again
 * (WAIT_BEFORE_READ-1).
 */
ssize_t
AbreastReceiveFromClient(Port *port, void *buffer, size_t size)
{
	bool		expect_wait = AbreastClientWasAnswered && enabled &&
		!port->noblock && !buffer_was_filled;
	ssize_t		received;

	/* so the call after the wait does read (WAIT_BEFORE_READ-2) */
	AbreastClientWasAnswered = false;

	if (expect_wait && skips_left > 0)
	{
		skips_left--;
		AbreastCount(&ClientWaitCounters, READS_SKIPPED);
		errno = EWOULDBLOCK;
		return -1;
	}

	received = recv(port->sock, buffer, size, 0);

	buffer_was_filled = received == (ssize_t) size && size >= LARGE_READ;

	if (expect_wait && received >= 0)
		next_skips /= 4;
	else if (expect_wait && (errno == EWOULDBLOCK || errno == EAGAIN))
	{
		AbreastCount(&ClientWaitCounters, READS_EMPTY);
		skips_left = next_skips;
		next_skips = Min(2 * next_skips + 1, MAX_SKIPS);
	}
	return received;
}

static void
ClientWaitDefineSettings(void)
{
	DefineCustomBoolVariable("abreast.wait_before_read",
							 "Waits for a client's next message without first trying to read it, if a wait is expected.",
							 NULL,
							 &enabled,
							 true,
							 PGC_USERSET, 0,
							 NULL, NULL, NULL);
}

const AbreastDescriptor abreast_wait_before_read_descriptor = {
	.define_settings = ClientWaitDefineSettings,
	.counters = {&ClientWaitCounters},
};
