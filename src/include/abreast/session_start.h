/*-------------------------------------------------------------------------
 *
 * session_start.h
 *	  Tells the mechanisms that their process has another session.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * src/include/abreast/session_start.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef ABREAST_SESSION_START_H
#define ABREAST_SESSION_START_H

/* It runs outside a transaction, and may not raise an error. */
typedef void (*NextSessionCallback) (void);

extern void AbreastOnNextSession(NextSessionCallback callback);
extern void AbreastStartNextSession(void);

/* counters.c */
extern void AbreastRestartSessionCounts(void);

#endif							/* ABREAST_SESSION_START_H */
