/*-------------------------------------------------------------------------
 *
 * lwlock_bias.h
 *	  What a bias needs of an LWLock.
 *
 * This is a part of lwlock.c, which includes it after its own declarations.
 * It needs that file's flags and its list of held locks.  No other file may
 * include it.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * src/backend/abreast/hot_pages/lwlock_bias.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef ABREAST_LWLOCK_BIAS_H
#define ABREAST_LWLOCK_BIAS_H

#include "abreast/hot_pages.h"

StaticAssertDecl((LW_FLAG_BIASED & (LW_FLAG_MASK | LW_LOCK_MASK)) == 0,
				 "LW_FLAG_BIASED must be a spare bit");

static bool LWLockAttemptLock(LWLock *lock, LWLockMode mode);

/*
 * An attempt to lock has failed on this state.  If a bias was in the way, end
 * that and say so.  A waiter's last attempt comes after it has joined the
 * queue, so it never sleeps behind a bias that nobody is revoking
 * (HOT_PAGES-5).
 */
static inline bool
LWLockRevokedBias(LWLock *lock, uint32 state)
{
	if (likely(!(state & LW_FLAG_BIASED)))
		return false;
	AbreastRevokeBias(BufferOfContentLock(lock));
	return true;
}

/* Take a shared lock that belongs to no process, if that needs no wait. */
bool
AbreastLWLockShareDisowned(LWLock *lock)
{
	return !LWLockAttemptLock(lock, LW_SHARED);
}

/*
 * Turn such a lock into a bias.  This fails if anybody is in the queue, since
 * they may have looked for a bias already (HOT_PAGES-5).
 */
bool
AbreastLWLockSetBiased(LWLock *lock)
{
	uint32		state = pg_atomic_read_u32(&lock->state);

	while (!(state & (LW_FLAG_HAS_WAITERS | LW_FLAG_BIASED)))
	{
		if (pg_atomic_compare_exchange_u32(&lock->state, &state,
										   state | LW_FLAG_BIASED))
			return true;
	}
	return false;
}

/* Do a shared acquisition's private bookkeeping, if the list has room. */
bool
AbreastLWLockRememberShared(LWLock *lock)
{
	if (num_held_lwlocks >= MAX_SIMUL_LWLOCKS)
		return false;
	HOLD_INTERRUPTS();
	held_lwlocks[num_held_lwlocks].lock = lock;
	held_lwlocks[num_held_lwlocks++].mode = LW_SHARED;
	return true;
}

#endif							/* ABREAST_LWLOCK_BIAS_H */
