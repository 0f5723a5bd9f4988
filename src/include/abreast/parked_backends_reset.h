/*-------------------------------------------------------------------------
 *
 * parked_backends_reset.h
 *	  What PostgreSQL tells us of a session, so that its state can be reset.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * src/include/abreast/parked_backends_reset.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef ABREAST_PARKED_BACKENDS_RESET_H
#define ABREAST_PARKED_BACKENDS_RESET_H

#include "lib/ilist.h"
#include "nodes/primnodes.h"
#include "storage/ipc.h"
#include "utils/guc_tables.h"
#include "utils/hsearch.h"
#include "utils/inval.h"

struct CachedFunction;
struct CachedPlanSource;
struct RelationData;
struct Tuplestorestate;

/* exported from guc.c */
#define guc_hashtab			abreast_guc_hashtab
#define guc_nondef_list		abreast_guc_nondef_list
#define reporting_enabled	abreast_reporting_enabled
extern PGDLLIMPORT HTAB *guc_hashtab;
extern PGDLLIMPORT dlist_head guc_nondef_list;
extern PGDLLIMPORT bool reporting_enabled;

/* These stand in for static variables that each session must find zero. */
#define prng_seed_set			abreast_prng_seed_set
#define previous_ns				abreast_uuid_previous_ns
#define unnamed_portal_count	abreast_unnamed_portal_count
extern PGDLLIMPORT bool prng_seed_set;
extern PGDLLIMPORT int64 previous_ns;
extern PGDLLIMPORT unsigned int unnamed_portal_count;

/* journal.c */

/* A bit of a setting's status that PostgreSQL does not use. */
#define ABREAST_GUC_IN_JOURNAL	0x40000000

extern void AbreastJournalSetting(struct config_generic *setting,
								  GucSource source);
extern bool AbreastJournalHolds(const void *pointer);
extern void AbreastNotePlaceholder(struct config_generic *setting);
extern void AbreastNoteNewSetting(struct config_generic *setting);
extern void AbreastNoteReplacement(const struct config_generic *setting,
								   const struct config_generic *placeholder);

/* Must guc.c keep a string or an "extra" that it has no more use for? */
static inline bool
AbreastSettingIsKept(const struct config_generic *setting, const void *pointer)
{
	return (setting->status & ABREAST_GUC_IN_JOURNAL) &&
		AbreastJournalHolds(pointer);
}

/* late_settings.c */
extern bool AbreastSettingIsLate(const char *name);

/* reports.c */
extern struct config_generic *AbreastListReported(struct config_generic *setting);
extern bool AbreastReportListed(void (*report) (struct config_generic *));

/* obstacles.c */
extern void AbreastNoteOtherCommand(Node *statement);
extern void AbreastNoteLastingState(void);
extern void AbreastNoteHeldCursor(struct Tuplestorestate *rows);
extern void AbreastNotePidRead(void);
extern void AbreastNoteConfigFileRead(void);
extern void AbreastNoteCollationVersion(const char *actual,
										const char *recorded);

/* The commands that are in most transactions cost no call. */
static inline void
AbreastNoteCommand(Node *statement)
{
	if (!IsA(statement, TransactionStmt) && !IsA(statement, VariableSetStmt))
		AbreastNoteOtherCommand(statement);
}

/* exits.c */
extern void AbreastNoteExitCallback(pg_on_exit_callback function, bool early);
extern void AbreastForgetExitCallback(pg_on_exit_callback function);

/* libraries.c */
extern void AbreastNoteLibrary(const char *path);

/* files.c */
extern void AbreastNoteDictionaryFile(const char *path);

/* compiled.c */
extern void AbreastNoteCompiledFunction(struct CachedFunction *function);
extern void AbreastNotePlanReset(struct CachedPlanSource *source);

/* simplified.c */
extern void AbreastNoteDomainCheck(Expr *check, int *flags, int loaded);
extern void AbreastNoteIndexExpression(struct RelationData *index,
									   List *expressions);
extern void AbreastNotePartitionKey(Node *expressions);
extern void AbreastNotePartitionConstraint(struct RelationData *partition,
										   struct RelationData *parent);
extern void AbreastNoteTableMoved(struct RelationData *table, Oid old_schema,
								  Oid new_schema);
extern void AbreastNoteFieldProperties(SyscacheCallbackFunction forget);

/* traces.c */
extern void AbreastNoteRegexp(MemoryContext cache);
extern void AbreastNoteRecordType(int32 typmod);
extern int32 AbreastOwnRecordType(int32 typmod);

#endif							/* ABREAST_PARKED_BACKENDS_RESET_H */
