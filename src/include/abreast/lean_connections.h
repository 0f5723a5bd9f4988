/*-------------------------------------------------------------------------
 *
 * lean_connections.h
 *	  Less work for a new process.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * src/include/abreast/lean_connections.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef ABREAST_LEAN_CONNECTIONS_H
#define ABREAST_LEAN_CONNECTIONS_H

/* The postmaster calls these as it starts. */
extern void AbreastShortenCryptoCleanup(void);
extern void AbreastLookUpDigests(void);

/* A child calls this as it exits, while it still has its counters. */
extern void AbreastCountCryptoCleanup(void);

#endif							/* ABREAST_LEAN_CONNECTIONS_H */
