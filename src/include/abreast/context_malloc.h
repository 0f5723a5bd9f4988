/*-------------------------------------------------------------------------
 *
 * context_malloc.h
 *	  What a memory context does when malloc() fails.
 *
 * Only the files that implement a memory context include this, and they
 * include it last.  Their calls of malloc() and realloc() then make the
 * session's caches give way before they fail.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * src/include/abreast/context_malloc.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef ABREAST_CONTEXT_MALLOC_H
#define ABREAST_CONTEXT_MALLOC_H

#include "abreast/cache_memory.h"

#ifdef USE_INJECTION_POINTS
#define AllocationMustFail(from_malloc) \
	unlikely(abreast_allocation_fault_hook != NULL && abreast_allocation_fault_hook(from_malloc))
#else
#define AllocationMustFail(from_malloc) false
#endif

/*
 * This begins a context's "alloc" method, so that a test can fail any
 * palloc().
 */
#define ALLOCATION_FAULT_POINT(context, size, flags) \
	do { \
		if (AllocationMustFail(false)) \
			return MemoryContextAllocationFailure(context, size, flags); \
	} while (0)

static inline void *
ContextMalloc(size_t size)
{
	void	   *block = AllocationMustFail(true) ? NULL : malloc(size);

	if (unlikely(block == NULL) && AbreastCacheGiveWay())
		block = AllocationMustFail(true) ? NULL : malloc(size);
	return block;
}

/* If this is inlined, gcc takes the second attempt for a use after free. */
pg_attribute_unused()
static pg_noinline void *
ContextRealloc(void *old_block, size_t size)
{
	void	   *block = AllocationMustFail(true) ? NULL :
		realloc(old_block, size);

	if (unlikely(block == NULL) && AbreastCacheGiveWay())
		block = AllocationMustFail(true) ? NULL : realloc(old_block, size);
	return block;
}

#define malloc(size) ContextMalloc(size)
#define realloc(block, size) ContextRealloc(block, size)

#endif							/* ABREAST_CONTEXT_MALLOC_H */
