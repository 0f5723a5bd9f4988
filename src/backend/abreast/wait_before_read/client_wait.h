/*-------------------------------------------------------------------------
 *
 * client_wait.h
 *	  What the files of this folder share.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * src/backend/abreast/wait_before_read/client_wait.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef ABREAST_CLIENT_WAIT_H
#define ABREAST_CLIENT_WAIT_H

#include "storage/pmsignal.h"

#if defined(__linux__) && defined(USE_POSTMASTER_DEATH_SIGNAL)
#define USE_BLOCKING_READS
#endif

#pragma GCC visibility push(hidden)

/* imports.c */
#ifdef USE_BLOCKING_READS
extern bool MayReachSocket(void *handle);
#endif

#pragma GCC visibility pop

#endif							/* ABREAST_CLIENT_WAIT_H */
