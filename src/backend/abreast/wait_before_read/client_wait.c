/*-------------------------------------------------------------------------
 *
 * client_wait.c
 *	  Waiting for a client with fewer system calls.
 *
 * A backend that nothing disturbs sleeps in recv() itself.  Any other waits as
 * PostgreSQL does, but leaves out the read that comes before the wait for as
 * long as samples show it failing.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/wait_before_read/client_wait.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/resource.h>
#ifdef __linux__
#include <dlfcn.h>
#endif

#include "abreast/cache_memory.h"
#include "abreast/core.h"
#include "abreast/malloc_policy.h"
#include "abreast/wait_before_read.h"
#include "client_wait.h"
#include "libpq/libpq.h"
#include "miscadmin.h"
#include "postmaster/postmaster.h"
#include "storage/latch.h"
#include "utils/guc.h"
#include "utils/injection_point.h"
#include "utils/wait_event.h"

typedef enum ClientWaitCounter
{
	READS_SKIPPED,
	READS_EMPTY,
	READS_BLOCKING,
} ClientWaitCounter;

static AbreastCounterGroup ClientWaitCounters = {
	.counter_names = {
		[READS_SKIPPED] = "reads_skipped",
		[READS_EMPTY] = "reads_empty",
		[READS_BLOCKING] = "reads_blocking",
	}
};

/* The most reads that are left out between two samples (WAIT_BEFORE_READ-3). */
#define MAX_SKIPS 1024

/* TLS asks for exactly one record, so filling a smaller buffer says nothing. */
#define LARGE_READ 4096

/* So many requests must pass without a signal before reads block. */
#define QUIET_REQUESTS 8

/* On a Unix socket, one blocking read in so many has its wake-ups counted. */
#define WAKEUP_SAMPLE_INTERVAL 64

/* For so many reads, at least and at most, a needless one suspends blocking. */
#define MIN_PAUSE 16
#define MAX_PAUSE 4096

bool		AbreastClientWasAnswered;

static bool enabled = true;

static int	next_skips;			/* how many the next empty read earns */
static int	skips_left;
static bool buffer_was_filled;	/* by the last read, so more may be there */

/* The client's socket while that is in blocking mode, or else -1. */
static volatile sig_atomic_t blocking_socket = -1;

/* Set for good (WAIT_BEFORE_READ-7 to WAIT_BEFORE_READ-9). */
static volatile sig_atomic_t blocking_is_barred;

/* Since the last signal, and up to twice QUIET_REQUESTS. */
static volatile sig_atomic_t quiet_requests;

static bool next_read_blocks;

static int	reads_to_sample;	/* blocking reads before the next sample */
static int	pause_length;
static int	pause_left;

/* The C library's word that there is one thread, or NULL if it gives none. */
static const char *single_threaded;

static const PQcommMethods *stock_methods;

/*
 * Give the socket back its usual mode.  A recv() that a signal has interrupted
 * then fails as it is restarted, and so does one that has not yet begun
 * (WAIT_BEFORE_READ-5).  This is safe in a signal handler.
 */
static void
StopBlocking(void)
{
#ifdef USE_BLOCKING_READS
	int			sock = blocking_socket;

	if (sock < 0)
		return;
	blocking_socket = -1;

	/* pq_init() has made this very call, so no filter refuses it */
	(void) fcntl(sock, F_SETFL, O_RDWR | O_NONBLOCK);
#endif
}

/* What any statement can change (WAIT_BEFORE_READ-8). */
static inline bool
SessionAllowsBlocking(void)
{
	return enabled && *single_threaded && PqCommMethods == stock_methods;
}

static pg_noinline bool
StartBlocking(Port *port)
{
#ifdef USE_BLOCKING_READS
	if (blocking_is_barred || single_threaded == NULL ||
		MyBackendType != B_BACKEND || ClientAuthInProgress ||
		!SessionAllowsBlocking() || !PostmasterIsAlive())
		return false;

	if (fcntl(port->sock, F_SETFL, O_RDWR) != 0)
	{
		blocking_is_barred = true;
		return false;
	}
	INJECTION_POINT_CACHED("abreast-read-switched", NULL);
	blocking_socket = port->sock;

	/* an earlier handler has left the socket alone (WAIT_BEFORE_READ-7) */
	if (!blocking_is_barred)
		return true;
	StopBlocking();
#endif
	return false;
}

/*
 * Decide whether the read that secure_read() is about to make may block.  If
 * so, do what precedes a wait, since that must not run inside OpenSSL.
 */
void
AbreastPrepareToRead(Port *port)
{
	next_read_blocks = false;
	if (quiet_requests < 2 * QUIET_REQUESTS && AbreastClientWasAnswered)
		quiet_requests++;

	if (unlikely(blocking_socket < 0) &&
		(quiet_requests < QUIET_REQUESTS || !StartBlocking(port)))
		return;

	if (unlikely(!SessionAllowsBlocking()))
		StopBlocking();
	else if (unlikely(pause_left > 0))
		pause_left -= AbreastClientWasAnswered;
	else if (likely(!port->noblock))
	{
		AbreastCacheBeforeClientWait();

		/* memory is given back by a wait with a timeout */
		next_read_blocks = !AbreastMallocReleasePending;
	}
}

/* The connection ends, and its descriptor may come to mean another file. */
void
AbreastForgetClientSocket(void)
{
	blocking_socket = -1;
	next_read_blocks = false;
	quiet_requests = 0;
	reads_to_sample = pause_length = pause_left = 0;
}

/* A rare signal costs only one request its blocking read. */
static void
NoteDisturbance(void)
{
	StopBlocking();
	quiet_requests = quiet_requests >= 2 * QUIET_REQUESTS ? QUIET_REQUESTS - 1 : 0;
}

/* This runs before the handler of each signal, in every process. */
void
AbreastNoteSignal(int signo)
{
#ifdef USE_BLOCKING_READS
	/* the postmaster's pipe may stay open for a while (WAIT_BEFORE_READ-7) */
	if (signo == SIGPWR)
		blocking_is_barred = true;
#endif
	NoteDisturbance();
}

/*
 * A library has been opened.  If it can use the client's socket itself, it must
 * find that as in stock (WAIT_BEFORE_READ-9).
 */
void
AbreastKeepSocketForLibrary(void *handle)
{
#ifdef USE_BLOCKING_READS
	if (!blocking_is_barred && MayReachSocket(handle))
	{
		blocking_is_barred = true;
		StopBlocking();
		next_read_blocks = false;
	}
#endif
}

/*
 * SetLatch() has found the latch's owner in a blocking read, which the usual
 * signal would not interrupt (WAIT_BEFORE_READ-6).
 */
void
AbreastWakeReader(int pid)
{
	if (pid != MyProcPid)
		kill(pid, SIGUSR1);
	else if (blocking_socket >= 0)
		NoteDisturbance();
}

/*
 * recv() without blocking, except that it may report an empty socket without
 * looking.  The caller then waits until the socket is readable, and calls again
 * (WAIT_BEFORE_READ-1).
 */
static pg_noinline ssize_t
ReceiveOrSkip(Port *port, void *buffer, size_t size)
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

	received = recv(port->sock, buffer, size, ABREAST_DONT_WAIT);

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

/* How often this process has slept, or 0 if the system does not say. */
static long
CountSleeps(void)
{
#ifdef USE_BLOCKING_READS
	int			save_errno = errno;
	struct rusage usage;

	if (getrusage(RUSAGE_SELF, &usage) == 0)
		return usage.ru_nvcsw;
	errno = save_errno;
#endif
	return 0;
}

/*
 * Block in recv(), and suspend blocking if that took more than one sleep.
 * Linux wakes the reader of a Unix socket whenever its peer takes what it has
 * sent (WAIT_BEFORE_READ-10).
 */
static pg_noinline ssize_t
ReceiveAsSample(Port *port, void *buffer, size_t size)
{
	long		sleeps = CountSleeps();
	ssize_t		received = recv(port->sock, buffer, size, 0);

	if (CountSleeps() - sleeps > 1)
	{
		pause_length = Min(Max(2 * pause_length, MIN_PAUSE), MAX_PAUSE);
		pause_left = pause_length;
		reads_to_sample = 0;
	}
	else
	{
		pause_length -= pause_length / 8;
		reads_to_sample = WAKEUP_SAMPLE_INTERVAL - 1;
	}
	return received;
}

/*
 * Read from the client.  If this blocks, it gives up with EWOULDBLOCK at
 * whatever would end the caller's own wait.
 */
ssize_t
AbreastReceiveFromClient(Port *port, void *buffer, size_t size)
{
	Latch	   *latch = MyLatch;
	ssize_t		received;

	if (unlikely(!next_read_blocks))
		return ReceiveOrSkip(port, buffer, size);
	next_read_blocks = false;
	INJECTION_POINT_CACHED("abreast-read-chosen", NULL);

	/* the setter sees this, or we see its store (WAIT_BEFORE_READ-6) */
	latch->maybe_sleeping = ABREAST_SLEEPING_IN_READ;
	pg_memory_barrier();
	if (unlikely(latch->is_set))
	{
		latch->maybe_sleeping = false;
		return ReceiveOrSkip(port, buffer, size);
	}
	INJECTION_POINT_CACHED("abreast-read-announced", NULL);

	AbreastCount(&ClientWaitCounters, READS_BLOCKING);

	pgstat_report_wait_start(WAIT_EVENT_CLIENT_READ);
	if (port->laddr.addr.ss_family == AF_UNIX && AbreastClientWasAnswered &&
		unlikely(reads_to_sample-- == 0))
		received = ReceiveAsSample(port, buffer, size);
	else
		received = recv(port->sock, buffer, size, 0);
	pgstat_report_wait_end();
	latch->maybe_sleeping = false;
	AbreastClientWasAnswered = false;

	return received;
}

static void
ClientWaitDefineSettings(void)
{
#ifdef USE_BLOCKING_READS
	/* glibc has this from version 2.32 on */
	single_threaded = dlsym(RTLD_DEFAULT, "__libc_single_threaded");
#endif
	stock_methods = PqCommMethods;

	DefineCustomBoolVariable("abreast.wait_before_read",
							 "Waits for a client's next message in the read itself, or without first trying to read it.",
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
