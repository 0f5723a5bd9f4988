/*-------------------------------------------------------------------------
 *
 * test_exit.c
 *	  Shows what a process runs as it exits, and what OpenSSL has ready.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/test/modules/test_abreast/test_exit.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#ifdef USE_OPENSSL
#include <openssl/opensslv.h>
#endif

#if defined(USE_OPENSSL) && OPENSSL_VERSION_NUMBER >> 28 == 3

#include <openssl/evp.h>
#include <openssl/provider.h>
#ifndef OPENSSL_NO_ENGINE
#include <openssl/engine.h>
#endif

#include "abreast/malloc_policy.h"
#include "fmgr.h"
#include "utils/builtins.h"

PG_FUNCTION_INFO_V1(test_watch_exit);
PG_FUNCTION_INFO_V1(test_load_provider);
PG_FUNCTION_INFO_V1(test_load_engine);
PG_FUNCTION_INFO_V1(test_digest_bytes);

static void OnUnload(void) __attribute__((destructor));

/* We never flush this, so it stays empty unless exit() does. */
static FILE *record = NULL;

static void
NoteStep(const char *step)
{
	if (record != NULL)
		fprintf(record, "%s ", step);
}

static void
OnExit(void)
{
	NoteStep("atexit");
}

static void
OnCleanup(void)
{
	NoteStep("handler");
}

/* Giving up the secure heap is the last step of a whole clean-up. */
static void
OnUnload(void)
{
	if (record != NULL && !CRYPTO_secure_malloc_initialized())
		NoteStep("tables");
	NoteStep("destructor");
}

/* Have each step of this process's exit named in a file. */
Datum
test_watch_exit(PG_FUNCTION_ARGS)
{
	record = fopen(text_to_cstring(PG_GETARG_TEXT_PP(0)), "w");
	if (record == NULL || atexit(OnExit) != 0 || !OPENSSL_atexit(OnCleanup) ||
		!CRYPTO_secure_malloc_init(16384, 32))
		elog(ERROR, "could not watch the exit");
	PG_RETURN_VOID();
}

static int
StartProvider(const OSSL_CORE_HANDLE * handle, const OSSL_DISPATCH * in,
			  const OSSL_DISPATCH * *out, void **context)
{
	static const OSSL_DISPATCH functions[] = {{0, NULL}};

	*out = functions;
	return 1;
}

Datum
test_load_provider(PG_FUNCTION_ARGS)
{
	if (!OSSL_PROVIDER_add_builtin(NULL, "test_abreast", StartProvider) ||
		OSSL_PROVIDER_try_load(NULL, "test_abreast", 1) == NULL)
		elog(ERROR, "could not load a provider");
	PG_RETURN_VOID();
}

/* Returns false if this OpenSSL has no engines. */
Datum
test_load_engine(PG_FUNCTION_ARGS)
{
#ifndef OPENSSL_NO_ENGINE
	ENGINE	   *engine = ENGINE_new();

	if (engine == NULL || !ENGINE_set_id(engine, "test_abreast") ||
		!ENGINE_set_name(engine, "test_abreast") || !ENGINE_add(engine))
		elog(ERROR, "could not load an engine");
	ENGINE_free(engine);
	PG_RETURN_BOOL(true);
#else
	PG_RETURN_BOOL(false);
#endif
}

/* The memory that looking up a digest takes, or null if malloc won't say. */
Datum
test_digest_bytes(PG_FUNCTION_ARGS)
{
	MallocState before;
	MallocState after;

	AbreastGetMallocState(&before);
	EVP_MD_free(EVP_MD_fetch(NULL, "SHA256", NULL));
	AbreastGetMallocState(&after);
	if (!after.measured)
		PG_RETURN_NULL();
	PG_RETURN_INT64((after.heap_bytes - after.heap_free_bytes) -
					(before.heap_bytes - before.heap_free_bytes));
}

#endif
