/*-------------------------------------------------------------------------
 *
 * wait_before_read.h
 *	  Waiting for a client with fewer system calls.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * src/include/abreast/wait_before_read.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef ABREAST_WAIT_BEFORE_READ_H
#define ABREAST_WAIT_BEFORE_READ_H

#include <sys/socket.h>

struct Port;

/* A latch's maybe_sleeping while its owner may be blocked in recv(). */
#define ABREAST_SLEEPING_IN_READ	2

/* For each call on the client's socket but that one (WAIT_BEFORE_READ-4). */
#ifdef __linux__
#define ABREAST_DONT_WAIT	MSG_DONTWAIT
#else
#define ABREAST_DONT_WAIT	0
#endif

/* Has anything been sent to the client since the last read? */
extern PGDLLIMPORT bool AbreastClientWasAnswered;

extern void AbreastPrepareToRead(struct Port *port);
extern ssize_t AbreastReceiveFromClient(struct Port *port, void *buffer,
										size_t size);
extern void AbreastForgetClientSocket(void);
extern void AbreastNoteSignal(int signo);
extern void AbreastKeepSocketForLibrary(void *handle);
extern void AbreastWakeReader(int pid);

#endif							/* ABREAST_WAIT_BEFORE_READ_H */
