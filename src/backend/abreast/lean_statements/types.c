/*-------------------------------------------------------------------------
 *
 * types.c
 *	  Asks the catalogs what is not remembered about a type.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/lean_statements/types.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "abreast/lean_statements_types.h"

FastPathTypeAnswer AbreastFastPathTypeAnswers[NUM_TYPE_QUESTIONS][FAST_PATH_TYPE_SLOTS];

/*
 * Fill a slot, or raise an error and leave it unchanged.  The version is read
 * first, so an invalidation on the way voids the answer (LEAN_STATEMENTS-6).
 */
void
AbreastFastPathAskAboutType(FastPathTypeQuestion question, Oid type,
							FastPathTypeAnswer *slot)
{
	FastPathTypeAnswer answer = {.type = type};

	/* No version is zero, so nothing is remembered while we are off. */
	if (abreast_fast_paths)
	{
		answer.version = abreast_catalog_versions.types;
		AbreastCount(&AbreastFastPathCounters, FAST_PATH_TYPE_MISSES);
	}

	if (question == ASK_TYPE_INPUT)
		getTypeInputInfo(type, &answer.proc, &answer.ioparam);
	else if (question == ASK_TYPE_RECEIVE)
		getTypeBinaryInputInfo(type, &answer.proc, &answer.ioparam);
	else if (question == ASK_TYPE_OUTPUT)
		getTypeOutputInfo(type, &answer.proc, &answer.is_varlena);
	else if (question == ASK_TYPE_SEND)
		getTypeBinaryOutputInfo(type, &answer.proc, &answer.is_varlena);
	else
	{
		Assert(question == ASK_TYPE_BASE);
		answer.base = getBaseType(type);
	}
	*slot = answer;
}
