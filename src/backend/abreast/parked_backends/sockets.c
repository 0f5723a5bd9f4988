/*-------------------------------------------------------------------------
 *
 * sockets.c
 *	  The system calls that pass a socket between processes.
 *
 * None of these blocks, allocates or raises an error, so the postmaster can
 * call them.  A receiver first peeks, which gives it descriptors of its own and
 * leaves the message queued with the sender's.  So a socket is not lost if the
 * receiver has no room for it, or exits (PARKED_BACKENDS-1).
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/parked_backends/sockets.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <sys/socket.h>
#include <unistd.h>
#ifdef __linux__
#include <poll.h>
#endif

#include "handover.h"
#include "storage/fd.h"

/* How long a backend waits for a client without watching its latch. */
#define DEAF_WAIT_MS	10

int			ReturnChannel = -1;

/*
 * The postmaster holds both ends of each channel.  They may take three quarters
 * of the files that it can open.
 */
int
MaxChannels(void)
{
	return Min(max_safe_fds / 8 * 3, MAX_CHANNELS);
}

#ifdef PARKING_IS_POSSIBLE

typedef union Rights
{
	struct cmsghdr header;
	char		space[CMSG_SPACE(2 * sizeof(int))];
} Rights;

/* ends[0] is for receiving, and ends[1] for sending. */
bool
MakeChannel(int ends[2])
{
	return socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0,
					  ends) == 0;
}

/* Unlike close(), this also works while a new child has a copy of the end. */
void
ShutChannel(int end)
{
	if (shutdown(end, SHUT_WR) != 0)
		elog(LOG, "could not shut down the channel to a parked backend: %m");
}

bool
SendWithSockets(int channel, const void *data, size_t size,
				const int *sockets, int count)
{
	Rights		rights = {0};
	struct iovec part = {.iov_base = unconstify(void *, data),.iov_len = size};
	struct msghdr message = {
		.msg_iov = &part,
		.msg_iovlen = 1,
		.msg_control = &rights,
		.msg_controllen = CMSG_SPACE(count * sizeof(int)),
	};

	Assert(count == 1 || count == 2);
	rights.header.cmsg_level = SOL_SOCKET;
	rights.header.cmsg_type = SCM_RIGHTS;
	rights.header.cmsg_len = CMSG_LEN(count * sizeof(int));
	memcpy(CMSG_DATA(&rights.header), sockets, count * sizeof(int));

	return sendmsg(channel, &message, MSG_NOSIGNAL) == (ssize_t) size;
}

/*
 * Copy the first message, and get descriptors for its sockets.  One that it
 * lacks is -1.  If there is no room for them, the data is copied all the same.
 */
PeekResult
PeekWithSockets(int channel, void *data, size_t size, int sockets[2])
{
	Rights		rights;
	struct iovec part = {.iov_base = data,.iov_len = size};
	struct msghdr message = {
		.msg_iov = &part,
		.msg_iovlen = 1,
		.msg_control = &rights,
		.msg_controllen = sizeof(rights),
	};
	ssize_t		received;

	sockets[0] = sockets[1] = -1;
	received = recvmsg(channel, &message, MSG_PEEK | MSG_CMSG_CLOEXEC);
	if (received < 0)
		return errno == EAGAIN ? PEEK_EMPTY : PEEK_FAILED;
	if (received == 0)
		return PEEK_CLOSED;

	if (CMSG_FIRSTHDR(&message) != NULL)
		memcpy(sockets, CMSG_DATA(&rights.header),
			   Min(rights.header.cmsg_len - CMSG_LEN(0), 2 * sizeof(int)));
	if (sockets[0] >= 0 && !(message.msg_flags & MSG_CTRUNC))
		return PEEK_FOUND;

	if (sockets[0] >= 0)
		close(sockets[0]);
	errno = EMFILE;
	return PEEK_FAILED;
}

/* Remove the first message, if there is one.  The kernel closes its sockets. */
bool
DropMessage(int channel)
{
	char		byte;

	return recv(channel, &byte, 1, 0) > 0;
}

/* Close a run of descriptors. */
static void
CloseRun(int first, int last)
{
#if defined(__GLIBC__) && (__GLIBC__ > 2 || __GLIBC_MINOR__ >= 34)
	if (last > first && close_range(first, last, 0) == 0)
		return;
#endif
	for (int descriptor = first; descriptor <= last; descriptor++)
		close(descriptor);
}

/*
 * Every new child does this for all channels.  Their descriptors are mostly
 * consecutive, so a few system calls close hundreds.
 */
void
CloseMany(const int *descriptors, int count)
{
	bool		doomed[2 * MAX_CHANNELS + 128] = {0};
	int			end = 0;

	for (int i = 0; i < count; i++)
	{
		if (descriptors[i] >= (int) lengthof(doomed))
			close(descriptors[i]);
		else
		{
			doomed[descriptors[i]] = true;
			end = Max(end, descriptors[i] + 1);
		}
	}
	for (int last = 0; last < end; last++)
	{
		int			first = last;

		if (!doomed[first])
			continue;
		while (last + 1 < end && doomed[last + 1])
			last++;
		CloseRun(first, last);
	}
}

/* The socket is as accept() gave it, so each call says that it may not wait. */
ssize_t
PeekAtClient(pgsocket client, char *buffer, size_t size)
{
	return recv(client, buffer, size, MSG_PEEK | MSG_DONTWAIT);
}

/*
 * Answer a request for encryption with N, and remove it.  If the answer cannot
 * be sent, the request stays for a new process to fail on.
 */
bool
RefuseRequest(pgsocket client)
{
	char		request[2 * sizeof(uint32)];

	return send(client, "N", 1, MSG_DONTWAIT | MSG_NOSIGNAL) == 1 &&
		recv(client, request, sizeof(request), MSG_DONTWAIT) == sizeof(request);
}

/* Most clients do, and a wait that sees the latch takes six system calls. */
bool
ClientSpeaksSoon(pgsocket client)
{
	struct pollfd wanted = {.fd = client,.events = POLLIN};

	return poll(&wanted, 1, DEAF_WAIT_MS) > 0;
}

#else							/* !PARKING_IS_POSSIBLE */

/* Nobody makes a return channel, so none of these is ever called. */

bool
MakeChannel(int ends[2])
{
	return false;
}

void
ShutChannel(int end)
{
}

bool
SendWithSockets(int channel, const void *data, size_t size,
				const int *sockets, int count)
{
	return false;
}

PeekResult
PeekWithSockets(int channel, void *data, size_t size, int sockets[2])
{
	return PEEK_CLOSED;
}

bool
DropMessage(int channel)
{
	return false;
}

void
CloseMany(const int *descriptors, int count)
{
}

ssize_t
PeekAtClient(pgsocket client, char *buffer, size_t size)
{
	return 0;
}

bool
RefuseRequest(pgsocket client)
{
	return false;
}

bool
ClientSpeaksSoon(pgsocket client)
{
	return false;
}

#endif							/* PARKING_IS_POSSIBLE */
