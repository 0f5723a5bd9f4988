/*-------------------------------------------------------------------------
 *
 * stack_depth.c
 *	  Lets a statement nest as deeply in the release build as in a plain one.
 *
 * Profile-guided inlining makes some stack frames over twice as large.  So
 * that build allows more bytes for the same max_stack_depth, as far as the
 * kernel's limit lets it.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/core/stack_depth.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "abreast/core.h"
#include "miscadmin.h"

/* config/pgo sets this. */
#ifndef ABREAST_FRAME_GROWTH
#define ABREAST_FRAME_GROWTH 1
#endif

/* The bytes of stack to allow, where a plain build would allow so many. */
ssize_t
AbreastStackAllowance(ssize_t bytes)
{
	/* if the kernel's limit is not known, this is negative */
	ssize_t		room = get_stack_depth_rlimit() - STACK_DEPTH_SLOP;

	return Max(bytes,
			   Min(bytes, room / ABREAST_FRAME_GROWTH) * ABREAST_FRAME_GROWTH);
}
