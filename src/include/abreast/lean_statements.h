/*-------------------------------------------------------------------------
 *
 * lean_statements.h
 *	  The switch and the counters of the fast paths.
 *
 * The fast paths themselves are in lean_statements_*.h, one for each job.  A
 * call would cost a good part of what each saves, so most are inline.
 * src/backend/abreast/lean_statements/README says what each one assumes.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * src/include/abreast/lean_statements.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef ABREAST_LEAN_STATEMENTS_H
#define ABREAST_LEAN_STATEMENTS_H

#include "abreast/core.h"

/* GUC abreast.lean_statements */
extern PGDLLIMPORT bool abreast_fast_paths;

typedef enum FastPathCounter
{
	FAST_PATH_TYPE_HITS,
	FAST_PATH_TYPE_MISSES,
	FAST_PATH_LOCKS_KEPT,
} FastPathCounter;

extern PGDLLIMPORT AbreastCounterGroup AbreastFastPathCounters;

#endif							/* ABREAST_LEAN_STATEMENTS_H */
