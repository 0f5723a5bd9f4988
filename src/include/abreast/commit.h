/*-------------------------------------------------------------------------
 *
 * commit.h
 *	  Fewer shared cache lines in a transaction that writes.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * src/include/abreast/commit.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef ABREAST_COMMIT_H
#define ABREAST_COMMIT_H

#include "storage/lwlock.h"

/* commit_lines.c */
extern void MarkStatusPageDirty(bool *dirty);

/* member_slot.c */
extern bool MemberSlotNeedsValue(const MultiXactId *slot, const MultiXactId *next);
extern void EndMultiXactSlots(MultiXactId *member, MultiXactId *visible,
							  const MultiXactId *next);
extern MultiXactId MemberSlotValue(const MultiXactId *slot);
extern LWLockMode MemberScanLockMode(void);
extern bool RevokeMemberSlot(MultiXactId *slots, int number);

/* sender_count.c */
extern void WalSenderArrives(void);
extern void WalSenderLeaves(void);
extern bool NoWalSenderToWake(void);

#endif							/* ABREAST_COMMIT_H */
