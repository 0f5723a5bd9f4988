/*-------------------------------------------------------------------------
 *
 * lockfree_xid_lookups.h
 *	  Lookups in pg_subtrans and pg_xact without their locks.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * src/include/abreast/lockfree_xid_lookups.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef ABREAST_LOCKFREE_XID_LOOKUPS_H
#define ABREAST_LOCKFREE_XID_LOOKUPS_H

#include "access/clog.h"
#include "access/slru.h"
#include "utils/injection_point.h"

/* for slru.c, around giving a buffer new contents */
extern void AbreastSlruRefillBegin(SlruCtl ctl, int slotno);
extern void AbreastSlruRefillEnd(SlruCtl ctl, int slotno);

/* If one of these returns false, the caller must look under the lock. */
extern bool AbreastSubxactLookUpParent(SlruCtl ctl, int64 pageno, int entryno,
									   TransactionId *parent);
extern bool AbreastSubxactLookUpStatus(SlruCtl ctl, int64 pageno, int byteno,
									   int shift,
									   int lsn_group, XidStatus *status,
									   XLogRecPtr *lsn);

/*
 * For clog.c, after it has stored a commit's LSN.  A reader that holds no lock
 * must find that LSN with the status (LOCKFREE_XID_LOOKUPS-4).
 */
static inline void
SubxactStoreStatus(char *byte, char value)
{
	pg_write_barrier();
	INJECTION_POINT_CACHED("abreast-xact-before-status", NULL);
	*byte = value;
}

#endif							/* ABREAST_LOCKFREE_XID_LOOKUPS_H */
