/*-------------------------------------------------------------------------
 *
 * fastpath_types.c
 *	  Remembers what protocol messages ask about a type.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/fastpath/fastpath_types.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "fastpath_internal.h"
#include "utils/lsyscache.h"

/* A prime, since the OIDs of the common types cluster. */
#define TYPE_SLOTS 61

typedef enum TypeQuestion
{
	TYPE_INPUT,
	TYPE_RECEIVE,
	TYPE_OUTPUT,
	TYPE_SEND,
	TYPE_BASE,
	NUM_TYPE_QUESTIONS
} TypeQuestion;

typedef struct TypeAnswer
{
	uint64		version;		/* of pg_type when it was asked */
	Oid			type;
	Oid			proc;
	Oid			ioparam;
	Oid			base;
	bool		is_varlena;
} TypeAnswer;

static TypeAnswer type_answers[TYPE_SLOTS][NUM_TYPE_QUESTIONS];

/*
 * Ask the catalogs.  If that raises an error, the slot is unchanged.  The version
 * is read first, so an invalidation on the way voids the answer (FASTPATH-2).
 */
static pg_noinline void
AskAboutType(TypeQuestion question, Oid type, TypeAnswer *slot)
{
	TypeAnswer	answer = {.version = catalog_versions.types,.type = type};

	if (abreast_fast_paths)
		AbreastCount(&FastPathCounters, TYPE_MISSES);
	else
		answer.version = 0;

	if (question == TYPE_INPUT)
		getTypeInputInfo(type, &answer.proc, &answer.ioparam);
	else if (question == TYPE_RECEIVE)
		getTypeBinaryInputInfo(type, &answer.proc, &answer.ioparam);
	else if (question == TYPE_OUTPUT)
		getTypeOutputInfo(type, &answer.proc, &answer.is_varlena);
	else if (question == TYPE_SEND)
		getTypeBinaryOutputInfo(type, &answer.proc, &answer.is_varlena);
	else
		answer.base = getBaseType(type);
	*slot = answer;
}

static inline TypeAnswer *
AnswerAboutType(TypeQuestion question, Oid type)
{
	TypeAnswer *slot = &type_answers[type % TYPE_SLOTS][question];

	if (slot->type == type && slot->version == catalog_versions.types && abreast_fast_paths)
		AbreastCount(&FastPathCounters, TYPE_HITS);
	else
		AskAboutType(question, type, slot);
	return slot;
}

void
FastPathTypeInputInfo(Oid type, Oid *function, Oid *ioparam)
{
	TypeAnswer *answer = AnswerAboutType(TYPE_INPUT, type);

	*function = answer->proc;
	*ioparam = answer->ioparam;
}

void
FastPathTypeBinaryInputInfo(Oid type, Oid *function, Oid *ioparam)
{
	TypeAnswer *answer = AnswerAboutType(TYPE_RECEIVE, type);

	*function = answer->proc;
	*ioparam = answer->ioparam;
}

void
FastPathTypeOutputInfo(Oid type, Oid *function, bool *is_varlena)
{
	TypeAnswer *answer = AnswerAboutType(TYPE_OUTPUT, type);

	*function = answer->proc;
	*is_varlena = answer->is_varlena;
}

void
FastPathTypeBinaryOutputInfo(Oid type, Oid *function, bool *is_varlena)
{
	TypeAnswer *answer = AnswerAboutType(TYPE_SEND, type);

	*function = answer->proc;
	*is_varlena = answer->is_varlena;
}

Oid
FastPathBaseTypeAndTypmod(Oid type, int32 *typmod)
{
	/* only a domain changes the typmod */
	if (abreast_fast_paths && AnswerAboutType(TYPE_BASE, type)->base == type)
		return type;
	return getBaseTypeAndTypmod(type, typmod);
}
