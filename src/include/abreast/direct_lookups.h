/*-------------------------------------------------------------------------
 *
 * direct_lookups.h
 *	  Serving a scan of one index with no executor.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * src/include/abreast/direct_lookups.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef ABREAST_DIRECT_LOOKUPS_H
#define ABREAST_DIRECT_LOOKUPS_H

#include "abreast/core.h"
#include "utils/portal.h"

/* portal.c */

/* The unnamed portal, if it has a lookup in place of an executor. */
extern PGDLLIMPORT Portal AbreastLookupPortal;

/* What stands for that executor where pg_stat_statements expects one. */
extern PGDLLIMPORT QueryDesc AbreastLookupQuery;

extern bool AbreastFetchFromLookup(uint64 *rows);

/* messages.c */
extern bool AbreastBindLookup(Portal portal, ParamListInfo params,
							  int nformats, const int16 *formats);
extern void AbreastExecuteLookup(void);

/* patched into pqcomm.c: the bytes that have been received and not yet read */
extern const char *AbreastPeekAtInput(int *length);
extern void AbreastSkipInput(int length);

#endif							/* ABREAST_DIRECT_LOOKUPS_H */
