/*-------------------------------------------------------------------------
 *
 * ledger.c
 *	  Compares a backend at the start of each session with itself when new.
 *
 * A test's server preloads this library.  It appends each difference to
 * ledger.log in the data directory, which judge.py then holds against the
 * ledger.  See "The ledger" in the README of parked_backends.
 *
 * It must not change what it observes.  So it reads no catalog, calls no hook
 * of a setting, keeps its copies outside malloc(), and is out of the way
 * while statements run.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/test/ledger/ledger.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "fmgr.h"
#include "ledger.h"
#include "libpq/auth.h"
#include "libpq/libpq.h"
#include "libpq/protocol.h"
#include "miscadmin.h"

PG_MODULE_MAGIC;

#define LOG_FILE	"ledger.log"
#define MAX_LINE	4096

static ClientAuthentication_hook_type next_authentication_hook;
static const PQcommMethods *real_methods;
static PQcommMethods watching_methods;

static Moment current_moment;
static int	num_sessions;

/* The application_name of the last session, which is the one to blame. */
static char predecessor[NAMEDATALEN];

static char lines[16 * MAX_LINE];
static int	lines_used;

void *
MapMemory(Size size)
{
	void	   *memory = mmap(NULL, size, PROT_READ | PROT_WRITE,
							  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (memory == MAP_FAILED)
		elog(FATAL, "could not map memory for the ledger: %m");
	return memory;
}

/* Each write has whole lines, so those of several processes do not mix. */
static void
WriteLines(void)
{
	int			fd = open(LOG_FILE, O_WRONLY | O_APPEND | O_CREAT, 0600);

	if (fd < 0 || write(fd, lines, lines_used) != lines_used || close(fd) != 0)
		elog(FATAL, "could not write file \"%s\": %m", LOG_FILE);
	lines_used = 0;
}

void
Report(const char *kind, const char *name, const char *before, const char *after)
{
	const char *fields[] = {
		current_moment == AT_LOGIN ? "login" : "ready",
		predecessor, kind, name, before, after
	};

	if (lines_used + MAX_LINE > sizeof(lines))
		WriteLines();
	for (int i = 0; i < lengthof(fields); i++)
	{
		for (int j = 0; fields[i][j] && j < MAX_LINE / lengthof(fields) - 1; j++)
			lines[lines_used++] = (unsigned char) fields[i][j] < ' ' ? ' ' : fields[i][j];
		lines[lines_used++] = i < lengthof(fields) - 1 ? '\t' : '\n';
	}
}

/* The variables are copied first, before any of our own work can move them. */
static void
Observe(Moment moment)
{
	current_moment = moment;
	CopyVariables();
	NoteProcess();
	NoteSettings(moment);
	CompareVariables(moment);
	CompareFacts(moment);
	Report("session", num_sessions > 0 ? "reused" : "new", "", "");
	WriteLines();
}

static int
WatchMessage(char type, const char *body, size_t length)
{
	NoteMessage(type, body, length);
	if (type == PqMsg_BackendKeyData)
	{
		const char *name = MyProcPort->application_name;

		PqCommMethods = real_methods;
		Observe(AT_READY);
		strlcpy(predecessor, name ? name : "", sizeof(predecessor));
		num_sessions++;
	}
	return real_methods->putmessage(type, body, length);
}

static void
WatchLogin(Port *port, int status)
{
	if (next_authentication_hook)
		next_authentication_hook(port, status);
	if (status != STATUS_OK)
		return;
	Observe(AT_LOGIN);

	real_methods = PqCommMethods;
	watching_methods = *real_methods;
	watching_methods.putmessage = WatchMessage;
	PqCommMethods = &watching_methods;
}

void
_PG_init(void)
{
	if (!process_shared_preload_libraries_in_progress)
		elog(ERROR, "the ledger must be in \"shared_preload_libraries\"");
	MeasureHashTables();
	next_authentication_hook = ClientAuthentication_hook;
	ClientAuthentication_hook = WatchLogin;
}
