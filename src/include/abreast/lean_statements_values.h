/*-------------------------------------------------------------------------
 *
 * lean_statements_values.h
 *	  Reads parameters and sends columns of the commonest types directly.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * src/include/abreast/lean_statements_values.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef ABREAST_LEAN_STATEMENTS_VALUES_H
#define ABREAST_LEAN_STATEMENTS_VALUES_H

#include "abreast/lean_statements.h"
#include "fmgr.h"
#include "lib/stringinfo.h"
#include "utils/memutils.h"

extern Datum AbreastFastPathReadParameter(Oid function, char *string,
										  Oid ioparam);
extern bool AbreastFastPathSendColumn(StringInfo message, FmgrInfo *function,
									  int16 format, Datum value);

/*
 * The context in which a row's output functions run.  If all columns are sent
 * directly none does, so it is NULL until FastPathSwitchToRowContext().
 */
static inline MemoryContext
FastPathNewRowContext(void)
{
	if (abreast_fast_paths)
		return NULL;
	return AllocSetContextCreate(CurrentMemoryContext, "printtup",
								 ALLOCSET_DEFAULT_SIZES);
}

/*
 * The executor's context is current by now, and may not last as long as the
 * receiver.  The buffer of the row's message is in the one that stock uses.
 */
static inline void
FastPathSwitchToRowContext(MemoryContext *context, StringInfo message)
{
	if (unlikely(*context == NULL))
		*context = AllocSetContextCreate(GetMemoryChunkContext(message->data),
										 "printtup", ALLOCSET_DEFAULT_SIZES);
	MemoryContextSwitchTo(*context);
}

#endif							/* ABREAST_LEAN_STATEMENTS_VALUES_H */
