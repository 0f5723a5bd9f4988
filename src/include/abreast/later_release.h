/*-------------------------------------------------------------------------
 *
 * later_release.h
 *	  Keeps a database read-only if PostgreSQL 18.7 or later has marked it.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * src/include/abreast/later_release.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef ABREAST_LATER_RELEASE_H
#define ABREAST_LATER_RELEASE_H

#include "utils/rel.h"

#if PG_VERSION_NUM < 180007

/* Does this process know that its database has no mark? */
extern PGDLLIMPORT bool my_database_is_unmarked;

extern Size LaterReleaseShmemSize(void);
extern void LaterReleaseShmemInit(void);
extern void PreventWriteIfMarked(void);
extern void PreventCopyIfMarked(Oid database, Oid tablespace, const char *name);
extern bool SkipAnalyzeIfMarked(Relation relation);

/* The shared catalogs belong to no database, and can always be written. */
static inline void
PreventRelationWriteIfMarked(Relation relation)
{
	if (unlikely(!my_database_is_unmarked) && !relation->rd_rel->relisshared)
		PreventWriteIfMarked();
}

#else

#define LaterReleaseShmemSize() 0
#define LaterReleaseShmemInit() ((void) 0)
#define PreventWriteIfMarked() ((void) 0)
#define PreventCopyIfMarked(database, tablespace, name) ((void) 0)
#define SkipAnalyzeIfMarked(relation) false
#define PreventRelationWriteIfMarked(relation) ((void) 0)

#endif

#endif							/* ABREAST_LATER_RELEASE_H */
