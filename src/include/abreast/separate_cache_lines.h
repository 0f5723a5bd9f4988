/*-------------------------------------------------------------------------
 *
 * separate_cache_lines.h
 *	  Keeping backends off each other's cache lines in shared memory.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * src/include/abreast/separate_cache_lines.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef ABREAST_SEPARATE_CACHE_LINES_H
#define ABREAST_SEPARATE_CACHE_LINES_H

#include "abreast/core.h"
#include "access/multixact.h"

/*
 * The fields from "first" to just before "next" take no more than such a line.
 * A simulated atomic variable has a spinlock in it, so there they cannot.
 */
#define StaticAssertFitInLine(type, first, next) \
	StaticAssertDecl(!HAVE_NATIVE_U64_ATOMICS || \
					 offsetof(type, next) - offsetof(type, first) <= \
					 COHERENCY_LINE_SIZE, \
					 "the fields from " #first " must fit in a cache line")

/* GUC */
extern PGDLLIMPORT bool abreast_separate_cache_lines;

/* The distance between per-backend slots of the given size. */
static inline Size
BackendSlotStride(Size size)
{
	return abreast_separate_cache_lines ? CACHELINEALIGN(size) : size;
}

/* The slot that is n places after this one, in an array with that stride. */
#define BackendSlotAfter(type, slot, n) \
	((type *) ((char *) (slot) + (n) * BackendSlotStride(sizeof(type))))

/* Has this backend used a MultiXact slot since a transaction last ended? */
extern PGDLLIMPORT bool AbreastMultiXactSlotsUsed;

/*
 * Clear our two slots as a transaction ends.  They share their lines with
 * those of other backends, so we write only one that is set, and read neither
 * if we know that both are clear (SEPARATE_CACHE_LINES-4).
 */
static inline void
ClearMultiXactSlots(MultiXactId *member, MultiXactId *visible)
{
	if (!abreast_separate_cache_lines)
		*member = *visible = InvalidMultiXactId;
	else if (AbreastMultiXactSlotsUsed)
	{
		if (MultiXactIdIsValid(*member))
			*member = InvalidMultiXactId;
		if (MultiXactIdIsValid(*visible))
			*visible = InvalidMultiXactId;
		AbreastMultiXactSlotsUsed = false;
	}

	/* a slot that stayed set would hold VACUUM back */
	Assert(!MultiXactIdIsValid(*member) && !MultiXactIdIsValid(*visible));
}

/* cache_lines.c */
extern void AbreastSpreadBackendSlots(void *array, Size size, int count);
extern Size AbreastShmTocSlack(Size nkeys);
extern Size AbreastShmTocPadding(uintptr_t chunk, Size *slack);

/* patched into shm_toc.c: start chunks on lines, using slack of the estimate */
struct shm_toc;
extern void abreast_shm_toc_allow_padding(struct shm_toc *toc, Size slack);

#endif							/* ABREAST_SEPARATE_CACHE_LINES_H */
