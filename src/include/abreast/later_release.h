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
extern PGDLLIMPORT bool abreast_my_database_is_unmarked;

extern Size AbreastLaterReleaseShmemSize(void);
extern void AbreastLaterReleaseShmemInit(void);
extern void AbreastPreventWriteIfMarked(void);
extern void AbreastPreventCopyIfMarked(Oid database, Oid tablespace,
									   const char *name);
extern bool AbreastSkipAnalyzeIfMarked(Relation relation);

/* The shared catalogs belong to no database, and can always be written. */
static inline void
PreventRelationWriteIfMarked(Relation relation)
{
	if (unlikely(!abreast_my_database_is_unmarked) &&
		!relation->rd_rel->relisshared)
		AbreastPreventWriteIfMarked();
}

#else

#define AbreastLaterReleaseShmemSize() 0
#define AbreastLaterReleaseShmemInit() ((void) 0)
#define AbreastPreventWriteIfMarked() ((void) 0)
#define AbreastPreventCopyIfMarked(database, tablespace, name) ((void) 0)
#define AbreastSkipAnalyzeIfMarked(relation) false
#define PreventRelationWriteIfMarked(relation) ((void) 0)

#endif

#endif							/* ABREAST_LATER_RELEASE_H */
