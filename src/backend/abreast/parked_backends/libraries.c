/*-------------------------------------------------------------------------
 *
 * libraries.c
 *	  Decides whether a process's libraries let it serve another session.
 *
 * A library cannot be unloaded, and nothing tells it that a session has ended.
 * So each must be known to keep nothing of one (PARKED_BACKENDS-15).
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/parked_backends/libraries.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <sys/stat.h>

#include "abreast/parked_backends_reset.h"
#include "common/string.h"
#include "fmgr.h"
#include "miscadmin.h"
#include "parked_internal.h"
#include "utils/guc.h"
#include "utils/varlena.h"

/* The README says what each of these keeps.  They end with NULL. */
static const char *const read_libraries[] = {
	/* parts of the server */
	"abreast", "dict_snowball", "plpgsql",

	/* modules that are usually preloaded */
	"auth_delay", "auto_explain", "basic_archive", "passwordcheck",
	"pg_prewarm", "pg_stat_statements",

	/* types, index methods, dictionaries and functions */
	"_int", "autoinc", "bloom", "btree_gin", "btree_gist", "citext", "cube",
	"dict_int", "dict_xsyn", "earthdistance", "file_fdw", "fuzzystrmatch",
	"hstore", "insert_username", "isn", "lo", "ltree", "moddatetime",
	"pg_buffercache", "pg_freespacemap", "pg_trgm", "pg_visibility",
	"pgcrypto", "pgstattuple", "seg", "sslinfo", "tablefunc", "tcn",
	"tsm_system_rows", "tsm_system_time", "unaccent", "uuid-ossp",

	/* conversions of encodings */
	"cyrillic_and_mic", "euc2004_sjis2004", "euc_cn_and_mic",
	"euc_jp_and_sjis", "euc_kr_and_mic", "euc_tw_and_big5",
	"latin2_and_win1250", "latin_and_mic", "utf8_and_big5",
	"utf8_and_cyrillic", "utf8_and_euc2004", "utf8_and_euc_cn",
	"utf8_and_euc_jp", "utf8_and_euc_kr", "utf8_and_euc_tw",
	"utf8_and_gb18030", "utf8_and_gbk", "utf8_and_iso8859",
	"utf8_and_iso8859_1", "utf8_and_johab", "utf8_and_sjis",
	"utf8_and_sjis2004", "utf8_and_uhc", "utf8_and_win",
	NULL
};

static char *added_libraries;

/* One whose _PG_init() has failed is counted, and is not in dfmgr.c's list. */
static int	num_opened;

/* So many of that list have been allowed.  No reload comes after that. */
static int	num_allowed;
static bool has_unread;

static const char *
FileName(const char *path)
{
	return last_dir_separator(path) ? last_dir_separator(path) + 1 : path;
}

/* Is this the file's name, with or without its suffix? */
static bool
HasName(const char *path, const char *name)
{
	const char *file = FileName(path);
	size_t		length = strlen(name);

	return strncmp(file, name, length) == 0 &&
		(file[length] == '\0' || strcmp(&file[length], DLSUFFIX) == 0);
}

/* Do these lead to one file, by whatever links?  "other" may lack a suffix. */
static bool
IsSameFile(const char *path, const char *folder, const char *other)
{
	char		full[MAXPGPATH];
	struct stat a;
	struct stat b;

	snprintf(full, sizeof(full), "%s%s%s%s", folder, folder[0] ? "/" : "",
			 other, pg_str_endswith(other, DLSUFFIX) ? "" : DLSUFFIX);
	return strcmp(path, full) == 0 ||
		(stat(path, &a) == 0 && stat(full, &b) == 0 &&
		 a.st_dev == b.st_dev && a.st_ino == b.st_ino);
}

/* A file of the same name in another folder is not the one that we read. */
static bool
WasRead(const char *path)
{
	for (const char *const *name = read_libraries; *name != NULL; name++)
	{
		if (HasName(path, *name))
			return IsSameFile(path, pkglib_path, *name);
	}
	return false;
}

/* Names are written as in shared_preload_libraries. */
static bool
WasAdded(const char *path)
{
	static const char libdir[] = "$libdir/";
	char	   *copy = pstrdup(added_libraries);
	List	   *names;
	bool		found = false;

	(void) SplitDirectoriesString(copy, ',', &names);
	foreach_ptr(char, name, names)
	{
		if (strncmp(name, libdir, strlen(libdir)) == 0)
			found |= IsSameFile(path, pkglib_path, name + strlen(libdir));
		else if (first_dir_separator(name) != NULL)
			found |= IsSameFile(path, "", name);
		else
			found |= HasName(path, name) || IsSameFile(path, pkglib_path, name);
	}
	list_free_deep(names);
	pfree(copy);
	return found;
}

/*
 * A library has been opened, and its _PG_init() comes next.  Those that we have
 * read are upgraded with the server, and so is nothing else.
 */
void
AbreastNoteLibrary(const char *path)
{
	num_opened++;
	if (MayEverPark() && !WasRead(path))
		WatchFile(path);
}

static const char *
PathOf(DynamicFileList *library)
{
	const char *path;
	const char *name;
	const char *version;

	get_loaded_module_details(library, &path, &name, &version);
	return path;
}

/* This remembers nothing, so the postmaster may ask too. */
bool
HasUnknownLibrary(void)
{
	for (DynamicFileList *library = get_first_loaded_module(); library != NULL;
		 library = get_next_loaded_module(library))
	{
		const char *path = PathOf(library);

		if (!WasRead(path) && !WasAdded(path))
			return true;
	}
	return false;
}

/* Are all allowed?  *unread says if some is so only by the setting. */
bool
LibrariesAreAllowed(bool *unread)
{
	int			count = 0;

	*unread = has_unread;
	if (num_allowed == num_opened)
		return true;

	for (DynamicFileList *library = get_first_loaded_module(); library != NULL;
		 library = get_next_loaded_module(library))
	{
		const char *path = PathOf(library);

		if (count++ < num_allowed || WasRead(path))
			continue;
		if (!WasAdded(path))
		{
			elog(DEBUG1, "library \"%s\" keeps this backend from parking", path);
			return false;
		}
		*unread = has_unread = true;
	}
	num_allowed = count;
	return num_allowed == num_opened;
}

static bool
CheckAddedLibraries(char **newval, void **extra, GucSource source)
{
	char	   *copy = pstrdup(*newval);
	List	   *names;
	bool		is_valid = SplitDirectoriesString(copy, ',', &names);

	if (!is_valid)
		GUC_check_errdetail("List syntax is invalid.");
	list_free_deep(names);
	pfree(copy);
	return is_valid;
}

void
DefineLibrarySetting(void)
{
	DefineCustomStringVariable("abreast.park_with_libraries",
							   "Lists more libraries that keep no state of a session.",
							   "A backend that has loaded an unknown library does not park.",
							   &added_libraries,
							   "",
							   PGC_SIGHUP, GUC_LIST_INPUT | GUC_SUPERUSER_ONLY,
							   CheckAddedLibraries, NULL, NULL);
}
