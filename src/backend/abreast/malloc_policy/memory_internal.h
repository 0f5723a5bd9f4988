/*-------------------------------------------------------------------------
 *
 * memory_internal.h
 *	  What the files of the malloc policy share.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * src/backend/abreast/malloc_policy/memory_internal.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef MEMORY_INTERNAL_H
#define MEMORY_INTERNAL_H

#include "abreast/malloc_policy.h"

#pragma GCC visibility push(hidden)

#define MEGABYTE			((int64) 1024 * 1024)

/* The highest mmap threshold that glibc reaches by itself. */
#define GLIBC_TOP_LEVEL		(32 * MEGABYTE)

/* glibc.c */
extern const char *GlibcObstacle(void);
extern bool GlibcAdjustLevel(int64 freed, int64 keep_limit);
extern void GlibcRestoreLevel(void);
extern void GlibcTrim(int64 keep);
extern void GlibcDescribe(MallocState *state);

/* allowance.c */
extern Size AllowanceShmemSize(void);
extern void AllowanceShmemInit(void);
extern int64 RequestAllowance(int64 wanted, int64 server_limit);
extern int64 ServerAllowance(void);

#pragma GCC visibility pop

#endif							/* MEMORY_INTERNAL_H */
