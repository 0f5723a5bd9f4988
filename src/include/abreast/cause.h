/*-------------------------------------------------------------------------
 *
 * cause.h
 *	  Says which value, limit, function or node is behind a cache's reason for
 *	  declining a statement.
 *
 * A reason is a member of some mechanism's enum, and is passed up as such.
 * The place that finds it wraps it in one of the Because macros, which give
 * the reason back and note the detail on the side:
 *
 *		return Because(REASON_CACHE_LIMIT, "abreast.plan_cache_entries");
 *
 * Whoever reports the reason then calls TakeCause().  No decision may rest on
 * a detail, since a later note replaces it.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * src/include/abreast/cause.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef ABREAST_CAUSE_H
#define ABREAST_CAUSE_H

#include "nodes/nodes.h"

/* What a cause's number stands for. */
typedef enum CauseKind
{
	CAUSE_UNKNOWN,
	CAUSE_WORDS,				/* a constant string of the server's program */
	CAUSE_INPUT,				/* an index into the inputs of a shape */
	CAUSE_INPUT_ID,				/* or an input's number in a list of values */
	CAUSE_VALUE,				/* $n in the statement's normalised text */
	CAUSE_VARIABLE,				/* the nth variable in a function's statement */
	CAUSE_FUNCTION,				/* its OID */
	CAUSE_NODE,					/* its tag */
} CauseKind;

/*
 * A reason with its detail.  It means the same in every process, and has none
 * of a user's data, so it can be shown to other users.
 */
typedef struct Cause
{
	uint8		reason;
	uint8		kind;			/* a CauseKind */
	uint32		number;
} Cause;

/* In place of a reason, where there is none. */
#define NO_REASON	PG_UINT8_MAX
#define NO_CAUSE	((Cause) {NO_REASON, CAUSE_UNKNOWN})

extern PGDLLIMPORT Cause AbreastNotedCause;

static inline int
NoteCause(int reason, CauseKind kind, uint32 number)
{
	AbreastNotedCause = (Cause)
	{
		reason, kind, number
	};
	return reason;
}

/* A string is known by its distance from a variable of the same program. */
#define Because(reason, words) \
	NoteCause(reason, CAUSE_WORDS, \
			  (uint32) ((uintptr_t) (words) - (uintptr_t) &AbreastNotedCause))
#define BecauseOfInput(reason, index)	NoteCause(reason, CAUSE_INPUT, index)
#define BecauseOfFunction(reason, oid)	NoteCause(reason, CAUSE_FUNCTION, oid)
#define BecauseOfNode(reason, node) \
	NoteCause(reason, CAUSE_NODE, nodeTag(node))

/* The reason, with its detail if that was the last to be noted. */
static inline Cause
TakeCause(int reason)
{
	Cause		cause = {reason, CAUSE_UNKNOWN};

	if (AbreastNotedCause.reason == reason &&
		AbreastNotedCause.kind != CAUSE_UNKNOWN)
		cause = AbreastNotedCause;
	AbreastNotedCause.kind = CAUSE_UNKNOWN;
	return cause;
}

/* Remember a cause.  A reason that is merely repeated keeps its detail. */
static inline void
UpdateCause(Cause *known, Cause cause)
{
	if (cause.kind != CAUSE_UNKNOWN || cause.reason != known->reason)
		*known = cause;
}

extern const char *AbreastDescribeCause(Cause cause, Oid database);

#endif							/* ABREAST_CAUSE_H */
