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

/* exported from xact.c, under a name that no extension's copy has */
#define currentCommandIdUsed abreast_current_command_id_used
extern PGDLLIMPORT bool currentCommandIdUsed;

#ifdef USE_ASSERT_CHECKING

/* Gets the bounds of a block's chunks. */
typedef void (*BlockVisitor) (char *start, char *end, void *arg);

extern void AbreastAllocSetVisitBlocks(MemoryContext context,
									   BlockVisitor visit,
									   void *arg);
extern bool AbreastInvalidationsArePending(void);

static inline bool
CurrentCommandIdIsUsed(void)
{
	return currentCommandIdUsed;
}

/* These are for the patch. */
extern void AbreastShowBlockToChecks(char *start, char *end);
extern void AbreastShowPendingFlagToChecks(const volatile bool *flag);

#else

#define AbreastShowBlockToChecks(start, end) ((void) 0)
#define AbreastShowPendingFlagToChecks(flag) ((void) 0)

#endif

#endif							/* ABREAST_SELF_CHECK_H */
