/*-------------------------------------------------------------------------
 *
 * files.c
 *	  Watches the files that a process reads only once.
 *
 * A new process would read a dictionary's file as it is now, and load a
 * library that has been upgraded.  So a process serves no session after one of
 * those has changed (PARKED_BACKENDS-19).
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/parked_backends/files.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <sys/stat.h>

#include "abreast/parked_backends_reset.h"
#include "common/string.h"
#include "miscadmin.h"
#include "parked_internal.h"
#include "utils/memutils.h"

/* Each costs a system call for each session. */
#define MAX_FILES 64

typedef struct WatchedFile
{
	struct stat status;
	char		path[FLEXIBLE_ARRAY_MEMBER];
} WatchedFile;

static WatchedFile *files[MAX_FILES];
static int	num_files;

/*
 * Call this before a file is read, so that no change can come in between.  It
 * raises no error, and keeps errno.  If the file is read again, the first
 * status stands, since something may still rest on that.
 */
void
WatchFile(const char *path)
{
	int			saved_errno = errno;
	WatchedFile *file = NULL;
	struct stat status;

	if (!MayEverPark())
		return;
	for (int i = 0; i < num_files; i++)
	{
		if (strcmp(files[i]->path, path) == 0)
			return;
	}

	if (num_files < MAX_FILES && stat(path, &status) == 0)
		file = MemoryContextAllocExtended(TopMemoryContext,
										  sizeof(WatchedFile) + strlen(path) + 1,
										  MCXT_ALLOC_NO_OOM);
	if (file != NULL)
	{
		file->status = status;
		memcpy(file->path, path, strlen(path) + 1);
		files[num_files++] = file;
	}
	else
		NoteObstacle(PARK_NOT_SESSION_STATE);
	errno = saved_errno;
}

/* A thesaurus also finds its other dictionary by the session's search path. */
void
AbreastNoteDictionaryFile(const char *path)
{
	if (pg_str_endswith(path, ".ths"))
		NoteObstacle(PARK_NOT_SESSION_STATE);
	WatchFile(path);
}

/* Any write advances the time of the last change, which nobody can set. */
static bool
IsUnchanged(const WatchedFile *file)
{
	struct stat now;

	return stat(file->path, &now) == 0 &&
#ifdef __linux__
		now.st_ctim.tv_nsec == file->status.st_ctim.tv_nsec &&
#endif
		now.st_ctime == file->status.st_ctime &&
		now.st_dev == file->status.st_dev &&
		now.st_ino == file->status.st_ino &&
		now.st_size == file->status.st_size;
}

bool
FilesAreUnchanged(void)
{
	for (int i = 0; i < num_files; i++)
	{
		if (!IsUnchanged(files[i]))
			return false;
	}
	return true;
}
