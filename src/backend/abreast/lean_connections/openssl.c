/*-------------------------------------------------------------------------
 *
 * openssl.c
 *	  Spares each process the building and freeing of OpenSSL's tables.
 *
 * The postmaster starts OpenSSL to get random numbers, with or without TLS.  So
 * each child inherits tables of algorithms, adds to them when it first needs a
 * digest, and frees them all as it exits.  Every page that this writes is
 * shared with the postmaster, and must be copied first.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/lean_connections/openssl.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#ifdef USE_OPENSSL
#include <openssl/opensslconf.h>
#include <openssl/opensslv.h>
#endif

/*
 * This was written for OpenSSL 3.  LibreSSL calls itself version 2.  A library
 * that was configured with "no-atexit" has no clean-up to shorten.
 */
#if defined(USE_OPENSSL) && OPENSSL_VERSION_NUMBER >> 28 == 3 && \
	!defined(OPENSSL_NO_ATEXIT) && !defined(EXEC_BACKEND)
#define USE_LEAN_OPENSSL
#include <openssl/crypto.h>
#include <openssl/err.h>
#include <openssl/evp.h>
#include <openssl/provider.h>
#ifndef OPENSSL_NO_ENGINE
#include <openssl/engine.h>
#endif
#endif

#include "abreast/core.h"
#include "abreast/lean_connections.h"
#include "miscadmin.h"
#include "utils/guc.h"

typedef enum ExitCounter
{
	EXITS_BRIEF,
	EXITS_WHOLE,
} ExitCounter;

static AbreastCounterGroup exit_counters = {
	.counter_names = {
		[EXITS_BRIEF] = "brief_exits",
		[EXITS_WHOLE] = "whole_exits",
	}
};

static bool enabled = true;

#ifdef USE_LEAN_OPENSSL

/* The newest release that LEAN_CONNECTIONS-2 has been checked against. */
#define NEWEST_KNOWN_MINOR	6

/* Have our handlers been set? */
static bool has_handlers = false;

/* Where to go when the clean-up has only memory left to free, or NULL. */
static sigjmp_buf *end_of_cleanup = NULL;

/* Any later 3.x may replace the library that the server was built with. */
static bool
ReleaseIsKnown(void)
{
	return OPENSSL_version_minor() <= NEWEST_KNOWN_MINOR;
}

static int
IsPlainProvider(OSSL_PROVIDER * provider, void *arg)
{
	const char *name = OSSL_PROVIDER_get0_name(provider);

	return strcmp(name, "default") == 0 || strcmp(name, "base") == 0;
}

/* OpenSSL lists two engines of its own when it reads a configuration file. */
static bool
EnginesArePlain(void)
{
#ifndef OPENSSL_NO_ENGINE
	for (ENGINE *each = ENGINE_get_first(); each; each = ENGINE_get_next(each))
	{
		const char *id = ENGINE_get_id(each);

		if (strcmp(id, "dynamic") != 0 && strcmp(id, "rdrand") != 0)
		{
			ENGINE_free(each);
			return false;
		}
	}
#endif
	return true;
}

/*
 * Is all of OpenSSL's cryptography its own ordinary code?  A module for FIPS or
 * for a device may have tests to run, keys to wipe or a session to close
 * (LEAN_CONNECTIONS-1).
 */
static bool
LibraryIsPlain(void)
{
	return OSSL_PROVIDER_do_all(NULL, IsPlainProvider, NULL) == 1 &&
		EnginesArePlain();
}

/* OPENSSL_init_crypto() fails if an extension has stopped the library. */
static bool
MayCleanUpBriefly(void)
{
	return IsUnderPostmaster && OPENSSL_init_crypto(0, NULL) && LibraryIsPlain();
}

/* OPENSSL_cleanup() calls this after the handlers of extensions. */
static void
LeaveCleanup(void)
{
	if (end_of_cleanup != NULL)
		siglongjmp(*end_of_cleanup, 1);
}

/*
 * Run the start of OPENSSL_cleanup(), which wipes this thread's generators and
 * calls the handlers of OPENSSL_atexit().  OpenSSL's own call comes next, and
 * finds the library stopped (LEAN_CONNECTIONS-2).
 */
static void
CleanUpBriefly(void)
{
	sigjmp_buf	here;

	if (!MayCleanUpBriefly())
		return;

	end_of_cleanup = &here;
	if (sigsetjmp(here, 0) == 0)
		OPENSSL_cleanup();
	end_of_cleanup = NULL;
}

/*
 * Handlers run in the reverse of the order in which they were set.  So this
 * must come after OpenSSL has started, and before PostgreSQL or any extension
 * sets one.  If either call fails, the whole clean-up runs.
 */
void
AbreastShortenCryptoCleanup(void)
{
	has_handlers = enabled && ReleaseIsKnown() &&
		OPENSSL_atexit(LeaveCleanup) && atexit(CleanUpBriefly) == 0;
}

/*
 * CleanUpBriefly() runs when the counters are out of reach.  So we put its
 * question earlier too, and only once, though an error may repeat the exit.
 */
void
AbreastCountCryptoCleanup(void)
{
	static bool counted = false;

	if (!has_handlers || !IsUnderPostmaster || counted)
		return;
	counted = true;
	AbreastCount(&exit_counters, MayCleanUpBriefly() ? EXITS_BRIEF : EXITS_WHOLE);
}

/*
 * The first look-up of any digest builds the table of them all, and a password
 * needs one.  A server that has TLS has done this already (LEAN_CONNECTIONS-3).
 */
void
AbreastLookUpDigests(void)
{
	if (!enabled || !ReleaseIsKnown() || !LibraryIsPlain())
		return;

	/* a failure is for the session that needs the digest to report */
	ERR_set_mark();
	EVP_MD_free(EVP_MD_fetch(NULL, "SHA256", NULL));
	ERR_pop_to_mark();
}

#else							/* !USE_LEAN_OPENSSL */

void
AbreastShortenCryptoCleanup(void)
{
}

void
AbreastCountCryptoCleanup(void)
{
}

void
AbreastLookUpDigests(void)
{
}

#endif							/* USE_LEAN_OPENSSL */

static void
LeanConnectionsDefineSettings(void)
{
	DefineCustomBoolVariable("abreast.lean_connections",
							 "Starts and ends a backend with less work.",
							 NULL,
							 &enabled,
							 true,
							 PGC_POSTMASTER, 0,
							 NULL, NULL, NULL);
}

static const char *
LeanConnectionsObstacle(void)
{
#ifdef USE_LEAN_OPENSSL
	if (!ReleaseIsKnown())
		return _("unsupported");
	return LibraryIsPlain() ? NULL : _("OpenSSL has a module loaded");
#else
	return _("unsupported");
#endif
}

const AbreastDescriptor abreast_lean_connections_descriptor = {
	.define_settings = LeanConnectionsDefineSettings,
	.obstacle = LeanConnectionsObstacle,
	.counters = {&exit_counters},
};
