/*-------------------------------------------------------------------------
 *
 * internal.h
 *	  The ground on which all three rooms of the plan cache stand.
 *
 * Nothing that is declared here uses a room.  The README explains the terms.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * src/backend/abreast/plancache/internal.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef ABREAST_PLANCACHE_INTERNAL_H
#define ABREAST_PLANCACHE_INTERNAL_H

#include "abreast/cache_memory.h"
#include "abreast/cause.h"
#include "abreast/plancache.h"
#include "abreast/tripwire.h"
#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "nodes/execnodes.h"
#include "nodes/pathnodes.h"
#include "nodes/queryjumble.h"
#include "storage/lockdefs.h"
#include "utils/memutils.h"

#pragma GCC visibility push(hidden)

/* settings.c */

/*
 * The limit in bytes is what protects memory.  This one is meant to be above
 * the number of texts that an application has for all its tenants, and the
 * greatest only keeps the chains of the hash tables from growing without end.
 */
#define DEFAULT_ENTRIES		16384
#define MAX_ENTRIES			65536

typedef enum PlanCacheCounter
{
	/* the first three go by PlanLevel */
	PLANS_HITS = LEVEL_NONE,
	PLANS_PARTITION_HITS,
	PLANS_ADMISSIONS,
	PLANS_CLASSES,
	PLANS_EVICTIONS,
	PLANS_INVALIDATIONS,
	PLANS_WIDENINGS,
	PLANS_CUTS,
	PLANS_TRIPS,
	PLANS_SHORTCUTS,
	PLANS_OTHER_THAN_STOCK,		/* only the self-check counts this */
} PlanCacheCounter;

/* Why a statement is planned.  settings.c has the names that users see. */
typedef enum Reason
{
	REASON_FIRST_SIGHT,			/* the text has not been seen lately */
	REASON_LEARNING,			/* nothing is wrong, but it is too early */
	REASON_UNSUPPORTED,			/* a kind of statement that is not served */
	REASON_COSTLY_PLAN,			/* not bounded, and too costly to gain */
	REASON_EXPRESSION,			/* one of its values cannot be followed */
	REASON_LITERAL,				/* one cannot be found, or read again */
	REASON_FUNCTION,			/* the planner runs what we may not */
	REASON_MESSAGE,				/* the work reported something */
	REASON_PLAN,				/* a plan that cannot be kept or used */
	REASON_PARTITIONS,			/* too many, or one is being detached */
	REASON_SETTING,				/* a setting asks for stock's work */
	REASON_EXTENSION,			/* a hook would miss the skipped work */
	REASON_CACHE_LIMIT,			/* no room, or too large or too deep */
	REASON_VALUES,				/* pins, nulls or twins do not match */
	REASON_NEW_ESTIMATES,		/* no class's evidence covers them */
	REASON_LOCK,				/* one was not free at once */
	REASON_CHANGED,				/* what it rests on has just changed */
	REASON_GENERIC_PLAN,		/* an unnamed statement was bound again */
	REASON_NONE,
} Reason;

extern AbreastCounterGroup PlanCacheCounters;
extern AbreastCounterGroup PlanCacheDeclines;
extern int	abreast_plan_cache_entries;
extern int	abreast_plan_cache_tracked;
extern bool abreast_plan_cache_check;

/* environment.c */

/*
 * All that a statement's meaning or plan can depend on, but for the catalogs.
 */
typedef struct Environment
{
	uint64		settings;		/* a hash of their values */
	Oid			user;
} Environment;

/* Is a library loaded that logs executions' parameters, or their plans? */
extern bool ExecutionIsLogged;

extern Reason GetAnalysisEnvironment(Environment *environment);
extern Reason GetPlanningEnvironment(Environment *environment);
extern bool AnalysisIsHooked(void);
extern bool RewritingIsUsual(void);
extern bool PlanningIsHooked(void);
extern bool ExecutionIsWatched(void);

static inline bool
SameEnvironment(const Environment *a, const Environment *b)
{
	return a->settings == b->settings && a->user == b->user;
}

/* guard.c */
typedef bool (*GuardedWork) (void *arg);

/* If not NULL, this is set when the guard refuses a user's code. */
extern Reason *GuardRefusal;

/* Counts the messages that this process has reported, or has muted. */
extern uint64 MessageCount;

extern bool RunQuietly(GuardedWork work, void *arg);
extern bool RunGuarded(GuardedWork work, void *arg, bool keep_locks);

/* dependencies.c */

/* What something rests on in the catalogs. */
typedef struct Dependencies
{
	dlist_node	link;
	bool		valid;
	CachedPlan *plan;			/* is marked invalid along with it */
	CacheItem  *item;			/* is reported as stale along with it */
	struct KeySet *keys;		/* from SetDependencies() */
} Dependencies;

/* A lock that stock would have taken by the time that it has a plan. */
typedef struct RelationLock
{
	Oid			relation;
	LOCKMODE	mode;
	bool		temporary;
} RelationLock;

/* Counts the changes of the catalogs that this process has heard of. */
extern uint64 CatalogChanges;

/* For DependOnRelation(): a change to any relation counts. */
#define ANY_RELATION	InvalidOid

extern List *DependOnRow(List *keys, int cacheid, uint32 hashvalue);
extern List *DependOnRelation(List *keys, Oid relid);
extern List *DependOnType(List *keys, Oid type);
extern List *DependOnQuery(List *keys, Query *query);
extern List *DependOnExpression(List *keys, Node *expr);
extern void WatchDatabaseOwner(void);
extern void SetDependencies(Dependencies *dependencies, List *keys);
extern void WatchDependencies(Dependencies *dependencies, CacheItem *item);
extern void ForgetDependencies(Dependencies *dependencies);
extern void InvalidateEverything(void);

/* lookups.c */

/* Somebody's watch over analysis.  Its owner may put more after this. */
typedef struct Lookups
{
	MemoryContext context;
	List	   *keys;			/* of the names and types that were looked up */

	/* These are called in the parser's context.  A null has no string. */
	void		(*note_literal) (struct Lookups *lookups, const Const *literal,
								 const char *string);
	void		(*note_query) (struct Lookups *lookups, Query *query);
} Lookups;

/* Whoever sets this must put it back, even after an error. */
extern Lookups *WatchedLookups;

/* locks.c */
extern List *AddLock(List *locks, Oid relation, LOCKMODE mode);
extern List *AddQueryLocks(List *locks, Query *query);
extern List *CopyLocks(List *locks);
extern bool TakeLocks(List *locks, Dependencies *dependencies);
extern bool LockForPlanning(CachedPlan *plan);
extern void DropLocks(List *locks, int count);

/* shape.c and instance.c, which need Reason */
#include "shape.h"

/* lessons.c */
extern void TeachEntry(const Shape *shape, uint32 entry_hash);
extern void TeachHit(const Shape *shape, int credit, bool is_first);
extern bool BorrowForEntry(uint32 text_hash);
extern bool BorrowForTrial(Shape *shape, int price);

/* value_numbers.c */
extern Cause NameInput(Shape *shape, Cause cause);
extern List *NameFixedValues(Shape *shape, const bool *is_fixed);
extern Reason BecauseOfExpression(Reason reason, Node *expr);

/* usage.c */

/* What is counted for a query id.  The first four go by PlanLevel. */
typedef enum Tally
{
	TALLY_GENERIC = NUM_PLAN_LEVELS,
	TALLY_KEPT,
	TALLY_NOTHING,
} Tally;

extern Size UsageShmemSize(void);
extern void UsageShmemInit(void);
extern void CountUsage(int64 query_id, int tally, bool kept, Cause planned,
					   Cause refused);
extern void CountClassHit(int64 query_id, PlanLevel level);
extern void CountKept(int64 query_id, bool is_generic);

#pragma GCC visibility pop

#endif							/* ABREAST_PLANCACHE_INTERNAL_H */
