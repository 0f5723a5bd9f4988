/*-------------------------------------------------------------------------
 *
 * self_check.h
 *	  What a patch lets the self-checks see of PostgreSQL's private state.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * src/include/abreast/self_check.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef ABREAST_SELF_CHECK_H
#define ABREAST_SELF_CHECK_H

#ifdef USE_ASSERT_CHECKING

/* aset.c: calls the function with the bounds of each block's chunks */
extern void AllocSetVisitBlocks(MemoryContext context,
								void (*visit) (char *start, char *end, void *arg), void *arg);

/* sinvaladt.c: would taking a lock bring in an invalidation? */
extern bool InvalidationsArePending(void);

/* xact.c */
extern bool CurrentCommandIdIsUsed(void);

#endif

#endif							/* ABREAST_SELF_CHECK_H */
