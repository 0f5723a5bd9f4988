/*-------------------------------------------------------------------------
 *
 * hot_pages.h
 *	  Pinning and share-locking a hot page without writing its descriptor.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * src/include/abreast/hot_pages.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef ABREAST_HOT_PAGES_H
#define ABREAST_HOT_PAGES_H

#include "abreast/core.h"
#include "storage/buf_internals.h"
#include "storage/bufpage.h"

/* A spare bit in the state of a content lock, which says that it has a bias. */
#define LW_FLAG_BIASED ((uint32) 1 << 28)

static inline bool
BufferIsBiased(BufferDesc *buf)
{
	return (pg_atomic_read_u32(&buf->content_lock.state) & LW_FLAG_BIASED) != 0;
}

static inline BufferDesc *
BufferOfContentLock(LWLock *lock)
{
	return (BufferDesc *) ((char *) lock - offsetof(BufferDesc, content_lock));
}

/* announce.c */

/* How many of this process's pins and content locks began as announcements. */
extern PGDLLIMPORT int abreast_num_announced_pins;
extern PGDLLIMPORT int abreast_num_announced_locks;

extern bool AbreastAnnouncePin(BufferDesc *buf);
extern bool AbreastWithdrawPin(BufferDesc *buf);
extern void AbreastAnnounceOrAcquireLock(BufferDesc *buf);
extern bool AbreastWithdrawLock(LWLock *lock);
extern void AbreastMakeLockReal(LWLock *lock);

/*
 * Pin a valid buffer that this process has not pinned, if it has a bias.  The
 * caller keeps the private count and tells the resource owner, as for any pin.
 */
static inline bool
PinByAnnouncing(BufferDesc *buf)
{
	return unlikely(BufferIsBiased(buf)) && AbreastAnnouncePin(buf);
}

/*
 * Drop this process's last pin.  False leaves a real one for the caller to
 * drop.
 */
static inline bool
UnpinByWithdrawing(BufferDesc *buf)
{
	return unlikely(abreast_num_announced_pins > 0) && AbreastWithdrawPin(buf);
}

static inline void
ShareContentLock(BufferDesc *buf)
{
	if (unlikely(abreast_num_announced_pins > 0))
		AbreastAnnounceOrAcquireLock(buf);
	else
		LWLockAcquire(BufferDescriptorGetContentLock(buf), LW_SHARED);
}

/* Release any LWLock.  False leaves a real one for the caller to release. */
static inline bool
UnlockByWithdrawing(LWLock *lock)
{
	return unlikely(abreast_num_announced_locks > 0) &&
		AbreastWithdrawLock(lock);
}

/* bias.c */

extern void AbreastRevokeBias(BufferDesc *buf);
extern bool AbreastRevokeAllBiases(void);
extern bool AbreastRevokeBiasesForLap(int *tries_left);
extern void AbreastRevokeColdBiases(void);

/* hot_pages.c */

/* GUC abreast.hot_pages */
extern PGDLLIMPORT bool abreast_hot_pages;

#define HotPagesEnabled() (HAVE_NATIVE_U64_ATOMICS && abreast_hot_pages)

extern PGDLLIMPORT int abreast_pins_until_sample;

extern void AbreastSamplePin(BufferDesc *buf);
extern void AbreastAgeHotPages(void);

/* A buffer has just been pinned.  Scans with a ring do not make pages hot. */
static inline void
NotePin(BufferDesc *buf, BufferAccessStrategy strategy)
{
	if (strategy == NULL && unlikely(--abreast_pins_until_sample <= 0))
		AbreastSamplePin(buf);
}

/*
 * A shared page's LSN is set under a shared lock only by this, in one store.
 * So it can be read in one load, without the header lock (HOT_PAGES-9).
 */
static inline void
PageSetLSNInOneStore(Page page, XLogRecPtr lsn)
{
#ifdef PG_HAVE_ATOMIC_U64_SIMULATION
	PageSetLSN(page, lsn);
#else
	PageXLogRecPtr halves;
	uint64		word;

	PageXLogRecPtrSet(halves, lsn);
	memcpy(&word, &halves, sizeof(word));
	pg_atomic_write_u64((pg_atomic_uint64 *) page, word);
#endif
}

/* This needs HotPagesEnabled(). */
static inline XLogRecPtr
PageGetLSNInOneLoad(Page page)
{
	uint64		word = pg_atomic_read_u64((pg_atomic_uint64 *) page);
	PageXLogRecPtr halves;

	StaticAssertStmt(offsetof(PageHeaderData, pd_lsn) == 0 &&
					 sizeof(halves) == sizeof(word),
					 "the LSN must be a page's first word");
	memcpy(&halves, &word, sizeof(halves));
	return PageXLogRecPtrGet(halves);
}

/* lwlock_bias.h, which is a part of lwlock.c */
extern bool AbreastLWLockShareDisowned(LWLock *lock);
extern bool AbreastLWLockSetBiased(LWLock *lock);
extern bool AbreastLWLockRememberShared(LWLock *lock);

/* exported from bufmgr.c, under a name that no extension's copy has */
#define WakePinCountWaiter AbreastWakePinCountWaiter
extern void WakePinCountWaiter(BufferDesc *buf);

#endif							/* ABREAST_HOT_PAGES_H */
