/*-------------------------------------------------------------------------
 *
 * stack_use.h
 *	  How much of the stack is in use.
 *
 * Our own walks of a tree must never raise the error of check_stack_depth()
 * for a statement that stock would run.  So they start only near the top of
 * the stack, and give up long before its end (EXECUTOR_REUSE-11).
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * src/include/abreast/stack_use.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef ABREAST_STACK_USE_H
#define ABREAST_STACK_USE_H

#include "miscadmin.h"

/* Is more than one such part of max_stack_depth in use? */
static inline bool
StackUseExceeds(int parts)
{
	/* each call returns the last base, and leaves its own frame in its place */
	pg_stack_base_t base = set_stack_base();
	pg_stack_base_t here = set_stack_base();

	restore_stack_base(base);
	return base != NULL && (base > here ? base - here : here - base) >
		(ssize_t) max_stack_depth * 1024 / parts;
}

/* Is this no place to start a walk?  The same tree may come again higher up. */
static inline bool
StackIsDeep(void)
{
	return StackUseExceeds(8);
}

/* Has a walk that started higher up met a tree that is too deep to keep? */
static inline bool
TreeIsTooDeep(void)
{
	return StackUseExceeds(4);
}

#endif							/* ABREAST_STACK_USE_H */
