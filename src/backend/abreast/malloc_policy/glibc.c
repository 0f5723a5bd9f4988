/*-------------------------------------------------------------------------
 *
 * glibc.c
 *	  All that the malloc policy asks of glibc.
 *
 * glibc maps a block that is above its mmap threshold, and shrinks the heap
 * when more than its trim threshold is free at the top.  Either way, the next
 * sort faults the same memory in again.  We call the mmap threshold the level;
 * the trim threshold is twice the level.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/malloc_policy/glibc.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <limits.h>
#include <unistd.h>

#if defined(__GLIBC__) && SIZEOF_VOID_P == 8
#if __GLIBC_PREREQ(2, 33)
#define USE_MALLOC_POLICY
#include <dlfcn.h>
#include <malloc.h>
#endif
#endif

#include "memory_internal.h"
#include "miscadmin.h"
#include "port/pg_bitutils.h"

#ifdef USE_MALLOC_POLICY

/* The level that we last asked for, and whether that took mallopt(). */
static int64 level = 0;
static bool pinned = false;

/* Does this entry of the environment tune glibc's malloc? */
static bool
TunesMalloc(const char *entry)
{
	const char *equals = strchr(entry, '=');

	if (equals == NULL)
		return false;
	if (strncmp(entry, "GLIBC_TUNABLES=", strlen("GLIBC_TUNABLES=")) == 0)
		return strstr(equals, "glibc.malloc.") != NULL;
	return strncmp(entry, "MALLOC_", strlen("MALLOC_")) == 0 &&
		equals[-1] == '_';
}

/* The address of the library that defines a function, or NULL. */
static void *
LibraryOf(const char *function)
{
	Dl_info		info;
	void	   *address = dlsym(RTLD_NEXT, function);

	return address != NULL && dladdr(address, &info) != 0 ? info.dli_fbase :
		NULL;
}

/*
 * Is malloc() glibc's?  One that is preloaded or linked comes from another
 * library.  One that is part of the program leaves glibc's heap empty.
 */
static bool
MallocIsGlibcs(void)
{
	struct mallinfo2 info = mallinfo2();

	return LibraryOf("malloc") == LibraryOf("gnu_get_libc_version") &&
		info.arena + info.hblkhd > 0;
}

/* Why malloc is not ours to tune, or NULL (MALLOC_POLICY-6). */
const char *
GlibcObstacle(void)
{
	if (!MallocIsGlibcs())
		return gettext_noop("left to another allocator");
	for (char **entry = environ; *entry != NULL; entry++)
	{
		if (TunesMalloc(*entry))
			return gettext_noop("left to the environment");
	}
	return NULL;
}

/*
 * Have glibc raise its own level, by freeing a mapped block of that size.
 * Returns false if the block was not mapped, which then teaches it nothing.
 */
static bool
TeachLevel(int64 new_level)
{
	size_t		mapped_before = mallinfo2().hblks;
	void	   *volatile block = malloc(new_level);
	bool		mapped = mallinfo2().hblks > mapped_before;

	free(block);
	return mapped;
}

/* Set the level outright.  From then on glibc never adjusts it. */
static void
PinLevel(int64 new_level)
{
	/* these fail only for a value that is out of range */
	(void) mallopt(M_MMAP_THRESHOLD, (int) Min(new_level, GLIBC_TOP_LEVEL));
	(void) mallopt(M_TRIM_THRESHOLD, (int) Min(2 * new_level, INT_MAX));
	level = new_level;
	pinned = true;
}

/*
 * Bring the level into line with the settings, and with the bytes that have
 * been freed.  Returns whether it changed.
 */
bool
GlibcAdjustLevel(int64 freed, int64 keep_limit)
{
	int64		ceiling = keep_limit / 2;
	int64		wanted = Max(level,
							 Min((int64) work_mem * 1024, GLIBC_TOP_LEVEL));

	if (freed > wanted)
		wanted = (int64) pg_nextpower2_64(freed);
	wanted = Min(wanted, ceiling);

	/* unpinned, glibc could go above a low ceiling (MALLOC_POLICY-2) */
	if (!pinned && ceiling >= GLIBC_TOP_LEVEL)
	{
		if (wanted <= Max(level, MALLOC_POLICY_STEP))
			return false;

		/* leave room for the block's header, or glibc would ignore it */
		if (wanted <= GLIBC_TOP_LEVEL - MEGABYTE && TeachLevel(wanted))
		{
			level = wanted;
			return true;
		}
	}

	/*
	 * Once pinned, glibc stops learning.  So give it all that it could have
	 * learned (MALLOC_POLICY-1).
	 */
	wanted = Max(wanted, Min(GLIBC_TOP_LEVEL, ceiling));
	if (pinned && wanted == level)
		return false;
	PinLevel(wanted);
	return true;
}

/* Take glibc as near to its own behavior as it can still get. */
void
GlibcRestoreLevel(void)
{
	if (pinned && level != GLIBC_TOP_LEVEL)
		PinLevel(GLIBC_TOP_LEVEL);
}

/* Give all free memory back, but for this many bytes at the top of the heap. */
void
GlibcTrim(int64 keep)
{
	(void) malloc_trim(keep);
}

void
GlibcDescribe(MallocState *state)
{
	struct mallinfo2 info = mallinfo2();

	state->measured = MallocIsGlibcs();
	state->mmap_threshold = Min(level, GLIBC_TOP_LEVEL);
	state->trim_threshold = 2 * level;
	state->heap_bytes = info.arena;
	state->heap_free_bytes = info.fordblks;
	state->heap_top_bytes = info.keepcost;
	state->mapped_bytes = info.hblkhd;
	state->mapped_blocks = info.hblks;
}

#else							/* !USE_MALLOC_POLICY */

/* With this obstacle, nobody has a use for the other functions. */
const char *
GlibcObstacle(void)
{
	return gettext_noop("unsupported");
}

bool
GlibcAdjustLevel(int64 freed, int64 keep_limit)
{
	return false;
}

void
GlibcRestoreLevel(void)
{
}

void
GlibcTrim(int64 keep)
{
}

void
GlibcDescribe(MallocState *state)
{
}

#endif							/* USE_MALLOC_POLICY */
