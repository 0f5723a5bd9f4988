/*-------------------------------------------------------------------------
 *
 * lean_statements_owners.h
 *	  Less work for a resource owner that holds little or nothing.
 *
 * This is a part of resowner.c, which includes it after its private struct and
 * its list of callbacks.  An owner's counts say all that it holds
 * (LEAN_STATEMENTS-10).
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * src/include/abreast/lean_statements_owners.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef ABREAST_LEAN_STATEMENTS_OWNERS_H
#define ABREAST_LEAN_STATEMENTS_OWNERS_H

#include "abreast/lean_statements.h"
#include "utils/memdebug.h"

/*
 * Deleted owners, for the next statement, which needs one for its transaction
 * and one for its portal.  They are in TopMemoryContext, like any owner.
 */
static ResourceOwner spare_owners[2];
static int	num_spare_owners;

#define OwnerFieldEnd(field) \
	(offsetof(struct ResourceOwnerData, field) + \
	 sizeof(((ResourceOwner) NULL)->field))

#define ZeroOwnerBetween(owner, start, end) \
	memset((char *) (owner) + (start), 0, (end) - (start))

/*
 * Allocate an owner.  Its two arrays are nine tenths of it, and are read only
 * below their counts, so they are not zeroed.  We zero around them and name no
 * other field, so that one which a later release adds is zeroed too.
 */
static inline ResourceOwner
FastPathNewOwner(void)
{
	const Size	size = sizeof(struct ResourceOwnerData);
	const Size	arr = offsetof(struct ResourceOwnerData, arr);
	const Size	locks = offsetof(struct ResourceOwnerData, locks);
	ResourceOwner owner;

	StaticAssertStmt(OwnerFieldEnd(arr) <= offsetof(struct ResourceOwnerData, locks),
					 "the array of resources must come before that of locks");
	if (!abreast_fast_paths)
		return MemoryContextAllocZero(TopMemoryContext, size);

	if (likely(num_spare_owners > 0))
		owner = spare_owners[--num_spare_owners];
	else
		owner = MemoryContextAlloc(TopMemoryContext, size);
	ZeroOwnerBetween(owner, 0, arr);
	ZeroOwnerBetween(owner, OwnerFieldEnd(arr), locks);
	ZeroOwnerBetween(owner, OwnerFieldEnd(locks), size);
	return owner;
}

static inline void
FastPathFreeOwner(ResourceOwner owner)
{
	if (!abreast_fast_paths || num_spare_owners == lengthof(spare_owners))
	{
		pfree(owner);
		return;
	}

	/* A use after this must fail as it would after pfree(). */
#ifdef CLOBBER_FREED_MEMORY
	wipe_mem(owner, sizeof(*owner));
	VALGRIND_MAKE_MEM_UNDEFINED(owner, sizeof(*owner));
#endif
	spare_owners[num_spare_owners++] = owner;
}

/*
 * If a phase would release nothing and call nobody, mark the owners as it
 * would, and return true.  That is so at nearly every commit, because a
 * statement that succeeds releases its own resources.  A tree that branches is
 * rare, and is left to the recursion in resowner.c.
 */
static inline bool
FastPathReleaseNothing(ResourceOwner top, ResourceReleasePhase phase)
{
	ResourceOwner owner;

	if (phase == RESOURCE_RELEASE_LOCKS || !abreast_fast_paths ||
		ResourceRelease_callbacks != NULL)
		return false;
	for (owner = top; owner != NULL; owner = owner->firstchild)
	{
		if (owner->narr > 0 || owner->nhash > 0 ||
			!dlist_is_empty(&owner->aio_handles) ||
			(owner != top && owner->nextchild != NULL))
			return false;
	}
	for (owner = top; owner != NULL; owner = owner->firstchild)
		owner->releasing = owner->sorted = true;
	return true;
}

#endif							/* ABREAST_LEAN_STATEMENTS_OWNERS_H */
