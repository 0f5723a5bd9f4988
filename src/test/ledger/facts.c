/*-------------------------------------------------------------------------
 *
 * facts.c
 *	  Compares what is not in static variables with the first session's.
 *
 * That is memory contexts, hash tables, descriptors, timers and the like, the
 * messages to the client, and the settings that settings.c adds.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/test/ledger/facts.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <dirent.h>
#include <locale.h>
#include <signal.h>
#include <unistd.h>

#include "ledger.h"
#include "libpq/libpq-be.h"
#include "libpq/protocol.h"
#include "miscadmin.h"
#include "storage/proc.h"
#include "utils/hsearch.h"
#include "utils/memutils.h"
#include "utils/timeout.h"

#define MAX_FACTS	4096

typedef struct FactList
{
	Fact	   *facts;
	int			length;
} FactList;

static FactList current;
static FactList first[NUM_MOMENTS];
static const Fact absent;

/* How far a table's name, which identifies its context, is from its HTAB. */
static ptrdiff_t table_name_offset;

void
MeasureHashTables(void)
{
	HASHCTL		options = {.keysize = sizeof(int),.entrysize = sizeof(int)};
	HTAB	   *table = hash_create("ledger", 1, &options, HASH_ELEM | HASH_BLOBS);

	table_name_offset = GetMemoryChunkContext(table)->ident - (char *) table;
	if (table_name_offset <= 0 || table_name_offset >= GetMemoryChunkSpace(table))
		elog(FATAL, "a hash table no longer holds its context's identifier");
	hash_destroy(table);
}

Fact *
AddFact(const char *kind, const char *name)
{
	Fact	   *fact;

	if (current.facts == NULL)
		current.facts = MapMemory(MAX_FACTS * sizeof(Fact));
	if (current.length == MAX_FACTS)
		elog(FATAL, "too many facts for the ledger");
	fact = &current.facts[current.length++];
	memset(fact, 0, sizeof(Fact));
	fact->kind = kind;
	strlcpy(fact->name, name, sizeof(fact->name));
	return fact;
}

static void
Count(const char *kind, const char *name, long count)
{
	if (count == 0)
		return;
	for (int i = 0; i < current.length; i++)
	{
		Fact	   *fact = &current.facts[i];

		if (strcmp(fact->name, name) == 0 && strcmp(fact->kind, kind) == 0)
		{
			fact->count += count;
			return;
		}
	}
	AddFact(kind, name)->count = count;
}

/* A parameter must be reported once, and other messages equally often. */
void
NoteMessage(char type, const char *body, size_t length)
{
	char		name[NAMEDATALEN * 2];

	if (type == PqMsg_ParameterStatus)
	{
		Fact	   *fact = AddFact("parameter", body);

		strlcpy(fact->value, body + strlen(body) + 1, sizeof(fact->value));
		fact->is_chosen = IsChosenSetting(body);
		snprintf(name, sizeof(name), "%c %s", type, body);
	}
	else
		snprintf(name, sizeof(name), "%c", type);
	Count("message", name, 1);
}

/* A context is named by its path from below TopMemoryContext. */
static void
NoteContexts(MemoryContext parent, const char *parent_path)
{
	for (MemoryContext context = parent->firstchild; context; context = context->nextchild)
	{
		bool		is_table = strcmp(context->name, "dynahash") == 0 && context->ident;
		char		path[sizeof(current.facts->name)];

		snprintf(path, sizeof(path), "%s%s%s%s", parent_path, *parent_path ? " > " : "",
				 is_table ? "table " : "", is_table ? context->ident : context->name);
		Count("context", path, 1);
		if (is_table)
			Count("table", context->ident,
				  hash_get_num_entries((HTAB *) unconstify(char *, context->ident -
														   table_name_offset)));
		NoteContexts(context, path);
	}
}

/* Turns "DATA/base/5/1259" into "base/N/N", and "pipe:[77]" into "pipe:[N]". */
static void
NameDescriptor(const char *target, char *name)
{
	char		data_directory[MAXPGPATH];
	const char *digits = strstr(target, "/pg_wal/") ? "0123456789ABCDEF" : "0123456789";

	/* unlike DataDir, this has no links in it */
	if (getcwd(data_directory, sizeof(data_directory)) &&
		path_is_prefix_of_path(data_directory, target) &&
		strlen(target) > strlen(data_directory))
		target += strlen(data_directory) + 1;
	while (*target)
	{
		size_t		run = strspn(target, digits);

		*name++ = run > 0 ? 'N' : *target;
		target += Max(run, 1);
	}
	*name = '\0';
}

static void
NoteDescriptors(void)
{
	DIR		   *directory = opendir("/proc/self/fd");
	struct dirent *entry;

	if (directory == NULL)
		elog(FATAL, "could not list the open descriptors: %m");
	while ((entry = readdir(directory)) != NULL)
	{
		int			fd = (int) strtol(entry->d_name, NULL, 10);
		char		target[MAXPGPATH] = {0};
		char		name[MAXPGPATH];

		if (entry->d_name[0] == '.' || fd == dirfd(directory))
			continue;
		if (readlinkat(dirfd(directory), entry->d_name, target, sizeof(target) - 1) < 0)
			elog(FATAL, "could not identify descriptor %d: %m", fd);
		NameDescriptor(target, name);
		Count("descriptor", fd == MyProcPort->sock ? "client" : name, 1);
	}
	closedir(directory);
}

static void
NoteSignalsAndTimers(void)
{
	sigset_t	blocked;
	char		name[32];

	sigprocmask(SIG_BLOCK, NULL, &blocked);
	for (int number = 1; number < 32; number++)
	{
		snprintf(name, sizeof(name), "blocked signal %d", number);
		Count("process", name, sigismember(&blocked, number));
	}
	for (TimeoutId id = 0; id < USER_TIMEOUT; id++)
	{
		snprintf(name, sizeof(name), "running timeout %d", (int) id);
		Count("process", name, get_timeout_active(id));
		snprintf(name, sizeof(name), "expired timeout %d", (int) id);
		Count("process", name, get_timeout_indicator(id, false));
	}
}

static void
NoteLocale(const char *name, int category)
{
	Fact	   *fact = AddFact("process", name);

	strlcpy(fact->value, setlocale(category, NULL), sizeof(fact->value));
}

void
NoteProcess(void)
{
	NoteContexts(TopMemoryContext, "");
	NoteDescriptors();
	NoteSignalsAndTimers();

	NoteLocale("LC_COLLATE", LC_COLLATE);
	NoteLocale("LC_CTYPE", LC_CTYPE);
	NoteLocale("LC_MESSAGES", LC_MESSAGES);
	NoteLocale("LC_MONETARY", LC_MONETARY);
	NoteLocale("LC_NUMERIC", LC_NUMERIC);
	NoteLocale("LC_TIME", LC_TIME);

	Count("process", "PGPROC.databaseId", MyProc->databaseId);
	Count("process", "PGPROC.roleId", OidIsValid(MyProc->roleId));
	Count("process", "PGPROC.tempNamespaceId", MyProc->tempNamespaceId);
	Count("process", "PGPROC.statusFlags", MyProc->statusFlags);
	Count("process", "PGPROC.xid", MyProc->xid);
	Count("process", "PGPROC.recoveryConflictPending", MyProc->recoveryConflictPending);
	for (int i = 0; i < NUM_LOCK_PARTITIONS; i++)
		Count("process", "PGPROC.myProcLocks", !dlist_is_empty(&MyProc->myProcLocks[i]));
}

static int
OrderFacts(const void *a, const void *b)
{
	const Fact *one = a;
	const Fact *other = b;
	int			order = strcmp(one->kind, other->kind);

	return order != 0 ? order : strcmp(one->name, other->name);
}

static const char *
ValueOf(const Fact *fact, char *buffer)
{
	if (fact->count == 0)
		return fact->value;
	sprintf(buffer, "%ld", fact->count);
	return buffer;
}

/* Of the two sessions, one may lack the fact. */
static void
CompareFact(const Fact *before, const Fact *after)
{
	const Fact *either = after == &absent ? before : after;
	char		buffers[2][32];

	if (before->is_chosen || after->is_chosen)
		return;
	if (after->is_untouched && (before == &absent || before->is_placeholder))
		Report("defined", after->name, "", "");
	else if (before == &absent || after == &absent || before->count != after->count ||
			 strcmp(before->value, after->value) != 0)
		Report(either->kind, either->name,
			   ValueOf(before, buffers[0]), ValueOf(after, buffers[1]));
}

void
CompareFacts(Moment moment)
{
	const FactList *old = &first[moment];

	qsort(current.facts, current.length, sizeof(Fact), OrderFacts);
	if (old->facts == NULL)
	{
		first[moment] = current;
		memset(&current, 0, sizeof(current));
		return;
	}
	for (int i = 0, j = 0; i < old->length || j < current.length;)
	{
		int			order = i == old->length ? 1 : j == current.length ? -1 :
			OrderFacts(&old->facts[i], &current.facts[j]);

		CompareFact(order <= 0 ? &old->facts[i++] : &absent,
					order >= 0 ? &current.facts[j++] : &absent);
	}
	current.length = 0;
}
