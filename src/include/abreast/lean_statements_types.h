/*-------------------------------------------------------------------------
 *
 * lean_statements_types.h
 *	  Remembers what protocol messages ask about a type.
 *
 * Each parameter and each column would cost one or two searches of the system
 * cache.  The functions here answer as their namesakes in lsyscache.h do.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * src/include/abreast/lean_statements_types.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef ABREAST_LEAN_STATEMENTS_TYPES_H
#define ABREAST_LEAN_STATEMENTS_TYPES_H

#include "abreast/lean_statements.h"
#include "utils/lsyscache.h"

/* A prime, since the OIDs of the common types cluster. */
#define FAST_PATH_TYPE_SLOTS 61

typedef enum FastPathTypeQuestion
{
	ASK_TYPE_INPUT,
	ASK_TYPE_RECEIVE,
	ASK_TYPE_OUTPUT,
	ASK_TYPE_SEND,
	ASK_TYPE_BASE,
	NUM_TYPE_QUESTIONS
} FastPathTypeQuestion;

/* Only the fields that its question asks for are set. */
typedef struct FastPathTypeAnswer
{
	uint64		version;		/* of pg_type when it was asked, or zero */
	Oid			type;
	Oid			proc;
	Oid			ioparam;
	Oid			base;
	bool		is_varlena;
} FastPathTypeAnswer;

extern PGDLLIMPORT FastPathTypeAnswer
			AbreastFastPathTypeAnswers[NUM_TYPE_QUESTIONS][FAST_PATH_TYPE_SLOTS];

extern void AbreastFastPathAskAboutType(FastPathTypeQuestion question, Oid type,
										FastPathTypeAnswer *slot);

/* Any change of pg_type voids all the answers (LEAN_STATEMENTS-6). */
static inline const FastPathTypeAnswer *
FastPathAnswerAboutType(FastPathTypeQuestion question, Oid type)
{
	FastPathTypeAnswer *slot;

	slot = &AbreastFastPathTypeAnswers[question][type % FAST_PATH_TYPE_SLOTS];
	if (likely(abreast_fast_paths && slot->type == type &&
			   slot->version == abreast_catalog_versions.types))
		AbreastCount(&AbreastFastPathCounters, FAST_PATH_TYPE_HITS);
	else
		AbreastFastPathAskAboutType(question, type, slot);
	return slot;
}

static inline void
FastPathTypeInputInfo(Oid type, Oid *function, Oid *ioparam)
{
	const FastPathTypeAnswer *answer;

	answer = FastPathAnswerAboutType(ASK_TYPE_INPUT, type);
	*function = answer->proc;
	*ioparam = answer->ioparam;
}

static inline void
FastPathTypeBinaryInputInfo(Oid type, Oid *function, Oid *ioparam)
{
	const FastPathTypeAnswer *answer;

	answer = FastPathAnswerAboutType(ASK_TYPE_RECEIVE, type);
	*function = answer->proc;
	*ioparam = answer->ioparam;
}

static inline void
FastPathTypeOutputInfo(Oid type, Oid *function, bool *is_varlena)
{
	const FastPathTypeAnswer *answer;

	answer = FastPathAnswerAboutType(ASK_TYPE_OUTPUT, type);
	*function = answer->proc;
	*is_varlena = answer->is_varlena;
}

static inline void
FastPathTypeBinaryOutputInfo(Oid type, Oid *function, bool *is_varlena)
{
	const FastPathTypeAnswer *answer;

	answer = FastPathAnswerAboutType(ASK_TYPE_SEND, type);
	*function = answer->proc;
	*is_varlena = answer->is_varlena;
}

static inline Oid
FastPathBaseTypeAndTypmod(Oid type, int32 *typmod)
{
	/* only a domain changes the typmod */
	if (abreast_fast_paths &&
		FastPathAnswerAboutType(ASK_TYPE_BASE, type)->base == type)
		return type;
	return getBaseTypeAndTypmod(type, typmod);
}

#endif							/* ABREAST_LEAN_STATEMENTS_TYPES_H */
