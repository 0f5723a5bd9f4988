/*-------------------------------------------------------------------------
 *
 * malloc_policy.h
 *	  When malloc keeps freed memory, and when it gives it back.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * src/include/abreast/malloc_policy.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef ABREAST_MALLOC_POLICY_H
#define ABREAST_MALLOC_POLICY_H

#include "abreast/core.h"
#include "nodes/memnodes.h"
#include "pg_trace.h"
#include "storage/waiteventset.h"

/* The policy looks up each time that memory in use has moved by this much. */
#define MALLOC_POLICY_STEP		(128 * 1024)

typedef struct MallocState
{
	const char *status;
	bool		measured;		/* is malloc one that we can ask? */

	/*
	 * What we have asked for; 0 if nothing.  The library may have gone
	 * higher.
	 */
	int64		mmap_threshold;
	int64		trim_threshold;

	int64		context_bytes;	/* held by memory contexts */
	bool		release_pending;

	/* What this process, and all together, may keep between statements. */
	int64		session_allowance;
	int64		server_allowance;

	/* These come from mallinfo2(). */
	int64		heap_bytes;
	int64		heap_free_bytes;
	int64		heap_top_bytes;
	int64		mapped_bytes;
	int64		mapped_blocks;
} MallocState;

/* Bytes allocated, less bytes freed, since the last step. */
extern PGDLLIMPORT int64 AbreastMallocDrift;

/* Might malloc be keeping enough to be worth giving back? */
extern PGDLLIMPORT bool AbreastMallocReleasePending;

/* malloc_policy.c */
extern void AbreastMallocPolicyStep(void);
extern long AbreastMallocReview(void);
extern void AbreastGetMallocState(MallocState *state);

/* wait.c */
extern int	AbreastWaitInStages(WaitEventSet *set, long timeout,
								WaitEvent *event,
								uint32 wait_event_info);

/* Call this when a memory context has got memory from malloc(). */
static inline void
NoteMalloc(Size size)
{
	AbreastMallocDrift += (int64) size;
	if (unlikely(AbreastMallocDrift >= MALLOC_POLICY_STEP))
		AbreastMallocPolicyStep();
}

/* Call this before the free(), which the new thresholds should govern. */
static inline void
NoteFree(Size size)
{
	AbreastMallocDrift -= (int64) size;
	if (unlikely(AbreastMallocDrift <= -MALLOC_POLICY_STEP))
		AbreastMallocPolicyStep();
}

/*
 * The extension includes this file even in a build that leaves the probes out.
 */
#ifdef TRACE_POSTGRESQL_MCXT_BLOCK_ALLOC

/* The same, with a probe, for any block but the one that holds the context. */
static inline void
NoteBlockMalloc(MemoryContext context, Size size)
{
	TRACE_POSTGRESQL_MCXT_BLOCK_ALLOC(context, context->name, size);
	NoteMalloc(size);
}

/* Returns the size, for a caller that goes on to subtract it. */
static inline Size
NoteBlockFree(MemoryContext context, Size size)
{
	TRACE_POSTGRESQL_MCXT_BLOCK_FREE(context, context->name, size);
	NoteFree(size);
	return size;
}

/*
 * To a tracer this is a free and an allocation; to the policy, the difference.
 */
static inline void
NoteBlockRealloc(MemoryContext context, Size old_size, Size new_size)
{
	TRACE_POSTGRESQL_MCXT_BLOCK_FREE(context, context->name, old_size);
	TRACE_POSTGRESQL_MCXT_BLOCK_ALLOC(context, context->name, new_size);
	if (new_size > old_size)
		NoteMalloc(new_size - old_size);
	else
		NoteFree(old_size - new_size);
}

#endif

/* For the probe that reports a new context. */
static inline const char *
MemoryContextKindName(NodeTag tag)
{
	return tag == T_AllocSetContext ? "AllocSet" :
		tag == T_GenerationContext ? "Generation" :
		tag == T_SlabContext ? "Slab" : "Bump";
}

/*
 * Give memory back if that is due.  Returns the milliseconds until the next
 * call could have work to do, or -1 for never.
 */
static inline long
MallocReleaseIfDue(void)
{
	return unlikely(AbreastMallocReleasePending) ? AbreastMallocReview() : -1;
}

/*
 * WaitEventSetWait() for one event, giving memory back meanwhile if that falls
 * due.
 */
static inline int
WaitReleasingMemory(WaitEventSet *set, long timeout, WaitEvent *event,
					uint32 wait_event_info)
{
	if (unlikely(AbreastMallocReleasePending))
		return AbreastWaitInStages(set, timeout, event, wait_event_info);
	return WaitEventSetWait(set, timeout, event, 1, wait_event_info);
}

#endif							/* ABREAST_MALLOC_POLICY_H */
