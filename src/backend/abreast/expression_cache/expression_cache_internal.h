/*-------------------------------------------------------------------------
 *
 * expression_cache_internal.h
 *	  What the files of this folder share.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * src/backend/abreast/expression_cache/expression_cache_internal.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef ABREAST_EXPRESSION_CACHE_INTERNAL_H
#define ABREAST_EXPRESSION_CACHE_INTERNAL_H

#include "abreast/core.h"

#pragma GCC visibility push(hidden)

typedef enum StoredCounter
{
	STORED_HITS,
	STORED_MISSES,
	STORED_PLANNED_HITS,
	STORED_UNPLANNED,
} StoredCounter;

/* stored_expressions.c */
extern PGDLLIMPORT bool abreast_expression_cache;
extern PGDLLIMPORT AbreastCounterGroup StoredCounters;

#pragma GCC visibility pop

#endif							/* ABREAST_EXPRESSION_CACHE_INTERNAL_H */
