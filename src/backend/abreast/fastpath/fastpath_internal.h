/*-------------------------------------------------------------------------
 *
 * fastpath_internal.h
 *	  What the files of the fast paths share.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * src/backend/abreast/fastpath/fastpath_internal.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef ABREAST_FASTPATH_INTERNAL_H
#define ABREAST_FASTPATH_INTERNAL_H

#include "abreast/fastpath.h"

typedef enum FastPathCounter
{
	TYPE_HITS,
	TYPE_MISSES,
	LOCKS_KEPT,
} FastPathCounter;

extern AbreastCounterGroup FastPathCounters;

#endif							/* ABREAST_FASTPATH_INTERNAL_H */
