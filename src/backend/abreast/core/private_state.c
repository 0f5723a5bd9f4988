/*-------------------------------------------------------------------------
 *
 * private_state.c
 *	  Lets the self-checks see state that PostgreSQL's files keep private.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/core/private_state.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#ifdef USE_ASSERT_CHECKING

#include "abreast/self_check.h"
#include "nodes/memnodes.h"
#include "utils/memutils.h"

/* These are set only within AbreastAllocSetVisitBlocks(). */
static BlockVisitor visitor;
static void *visitor_arg;

/* In shared memory; whoever sends an invalidation sets it. */
static const volatile bool *has_messages;

/*
 * Call a function for each block of an AllocSet.  It may not raise an error.
 *
 * Only aset.c knows where the blocks are, and its own check of a context goes
 * through all of them.  So we run that check, and are shown each.
 */
void
AbreastAllocSetVisitBlocks(MemoryContext context, BlockVisitor visit, void *arg)
{
	Assert(IsA(context, AllocSetContext) && visitor == NULL);

	visitor = visit;
	visitor_arg = arg;
	context->methods->check(context);
	visitor = NULL;
}

void
AbreastShowBlockToChecks(char *start, char *end)
{
	if (visitor != NULL)
		visitor(start, end, visitor_arg);
}

/* Would taking a lock bring in an invalidation? */
bool
AbreastInvalidationsArePending(void)
{
	Assert(has_messages != NULL);
	return *has_messages;
}

void
AbreastShowPendingFlagToChecks(const volatile bool *flag)
{
	has_messages = flag;
}

#endif							/* USE_ASSERT_CHECKING */
