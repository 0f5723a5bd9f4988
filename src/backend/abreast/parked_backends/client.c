/*-------------------------------------------------------------------------
 *
 * client.c
 *	  Closing one client's connection, and reading the next one's packet.
 *
 * A new process leaves by _exit() if it is signalled while it waits for the
 * start-up packet.  We have a PGPROC, so that would count as a crash.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/parked_backends/client.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <fcntl.h>
#include <unistd.h>

#include "abreast/parked_backends.h"
#include "libpq/libpq.h"
#include "miscadmin.h"
#include "parked_internal.h"
#include "postmaster/postmaster.h"
#include "storage/fd.h"
#include "storage/latch.h"
#include "tcop/tcopprot.h"
#include "utils/memutils.h"
#include "utils/timeout.h"
#include "utils/timestamp.h"
#include "utils/wait_event.h"

/* Has the Port and its strings, from the second client on. */
static MemoryContext client_context;

static bool awaiting_packet;

MemoryContext
AbreastClientContext(void)
{
	return client_context != NULL ? client_context : TopMemoryContext;
}

/* Acts like SIGTERM, which every wait for a client heeds. */
static void
PacketTimeoutExpired(void)
{
	ProcDiePending = true;
	InterruptPending = true;
	SetLatch(MyLatch);
}

/* The statistics that an exit flushes are kept by the type of the process. */
static void
RestoreBackendType(int code, Datum arg)
{
	MyBackendType = B_BACKEND;
}

/* Called once, before the process first parks. */
void
PrepareForMoreClients(void)
{
	client_context = AllocSetContextCreate(TopMemoryContext,
										   "Abreast client",
										   ALLOCSET_DEFAULT_SIZES);
	RegisterTimeout(STARTUP_PACKET_TIMEOUT, PacketTimeoutExpired);
	before_shmem_exit(RestoreBackendType, 0);
}

/*
 * Finish pq_init() for a socket that arrived with close-on-exec set.  A new
 * wait set would take more system calls, and would join the kernel's queue for
 * the postmaster's pipe, which all backends share.
 */
Port *
AbreastAdoptPort(Port *port)
{
#ifndef WIN32
	if (fcntl(port->sock, F_SETFL, O_NONBLOCK) != 0)
		ereport(FATAL,
				errcode_for_socket_access(),
				errmsg("could not make client socket nonblocking: %m"));
#endif
	AbreastWatchSocket(FeBeWaitSet, FeBeWaitSetSocketPos, port->sock, true);
	return port;
}

/*
 * The latch has ended a wait for the client.  If that was for the packet, we
 * leave as silently as a new process, and hold up no barrier.
 */
void
AbreastInterruptPacketWait(void)
{
	if (!awaiting_packet)
		return;
	if (ProcDiePending)
		proc_exit(1);
	CHECK_FOR_INTERRUPTS();
}

/* Wait as a TLS handshake asks, or return false in a new process. */
bool
AbreastWaitInHandshake(int events)
{
	WaitEvent	event;

	if (!awaiting_packet)
		return false;

	ModifyWaitEvent(FeBeWaitSet, FeBeWaitSetSocketPos, events & WL_SOCKET_MASK, NULL);
	WaitEventSetWait(FeBeWaitSet, -1, &event, 1, WAIT_EVENT_SSL_OPEN_SERVER);
	if (event.events & WL_POSTMASTER_DEATH)
		proc_exit(1);
	if (event.events & WL_LATCH_SET)
	{
		ResetLatch(MyLatch);
		AbreastInterruptPacketWait();
	}
	return true;
}

/* After such a failure PostgreSQL expects to exit, and does not tidy up. */
static bool
HandshakeFailed(const Port *port)
{
#ifdef USE_OPENSSL
	return port->ssl != NULL && !SSL_is_init_finished(port->ssl);
#else
	return false;
#endif
}

/*
 * Have PostgreSQL make a Port, negotiate TLS and read the packet.  Returns
 * false if the client asks for no session.
 */
bool
GreetClient(const Arrival *arrival)
{
	MemoryContext previous = MemoryContextSwitchTo(client_context);

	StartLogSession();
	conn_timing.socket_create = arrival->accepted;
	conn_timing.fork_start = conn_timing.fork_end = MyStartTimestamp;
	conn_timing.auth_start = conn_timing.auth_end = 0;
	conn_timing.ready_for_use = TIMESTAMP_MINUS_INFINITY;
	*MyClientSocket = arrival->socket;
	FrontendProtocol = 0;

	MyBackendType = B_INVALID;
	awaiting_packet = true;
	BackendInitialize(MyClientSocket, CAC_OK);
	awaiting_packet = false;
	MemoryContextSwitchTo(previous);

	if (MyProcPort->user_name != NULL)
		return true;
	if (HandshakeFailed(MyProcPort))
		proc_exit(0);

	/* a socket reports an error once, so PostgreSQL's read saw only the end */
	errno = arrival->receive_error;
	if (errno != 0)
		ereport(COMMERROR,
				errcode_for_socket_access(),
				errmsg("could not receive data from client: %m"));

	MyBackendType = B_BACKEND;
	whereToSendOutput = DestNone;
	ClientAuthInProgress = false;
	return false;
}

/*
 * pq_init() empties the buffers for the next client (PARKED_BACKENDS-10).  The
 * first client's names are never freed, and PostgresMain() relies on that.
 */
void
CloseClient(void)
{
	Port	   *port = MyProcPort;

	secure_close(port);
	MyProcPort = NULL;

	/* closing is not enough, if the postmaster still has its descriptor */
	AbreastWatchSocket(FeBeWaitSet, FeBeWaitSetSocketPos, port->sock, false);
	if (closesocket(port->sock) != 0)
		ereport(LOG,
				errcode_for_socket_access(),
				errmsg("could not close client socket: %m"));
	ReleaseExternalFD();

	/* it has the keys of SCRAM */
	explicit_bzero(port, sizeof(Port));
	MemoryContextReset(client_context);
}
