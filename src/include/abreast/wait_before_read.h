/*-------------------------------------------------------------------------
 *
 * wait_before_read.h
 *	  Waiting for a client before reading from it.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * src/include/abreast/wait_before_read.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef ABREAST_WAIT_BEFORE_READ_H
#define ABREAST_WAIT_BEFORE_READ_H

#include "libpq/libpq-be.h"

/* Has anything been sent to the client since the last read? */
extern PGDLLIMPORT bool AbreastClientWasAnswered;

extern ssize_t AbreastReceiveFromClient(Port *port, void *buffer, size_t size);

#endif							/* ABREAST_WAIT_BEFORE_READ_H */
