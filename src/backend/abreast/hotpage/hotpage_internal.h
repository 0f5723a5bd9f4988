/*-------------------------------------------------------------------------
 *
 * hotpage_internal.h
 *	  What the files of this folder share.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * src/backend/abreast/hotpage/hotpage_internal.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef ABREAST_HOTPAGE_INTERNAL_H
#define ABREAST_HOTPAGE_INTERNAL_H

#include "abreast/hotpage.h"

typedef enum HotPageCounter
{
	HOT_ANNOUNCED_PINS,
	HOT_BIASED,
	HOT_REVOKED,
	HOT_HANDED_OVER,
	HOT_COOLED,
	HOT_DISPLACED,
} HotPageCounter;

/*
 * Keep a load from passing the store of the atomic operation before it.
 * port/atomics.h says that the operation does so itself, but with the compiler's
 * builtins it does not on POWER, nor on ARM before version 8.1.
 */
static inline void
BarrierAfterAtomic(void)
{
#if !defined(__x86_64__) && !defined(__i386__)
	pg_memory_barrier();
#endif
}

/* announce.c */
extern AbreastCounterGroup HotPageCounters;

extern Size AnnouncementsShmemSize(void);
extern void AnnouncementsShmemInit(void);
extern void AddDisownedPin(BufferDesc *buf);
extern void DropDisownedPin(BufferDesc *buf);
extern void HandOverAnnouncements(BufferDesc *buf);

/* bias.c */
extern Size BiasShmemSize(void);
extern void BiasShmemInit(void);
extern void VoteForBias(BufferDesc *buf, bool ignore_rest);

#endif							/* ABREAST_HOTPAGE_INTERNAL_H */
