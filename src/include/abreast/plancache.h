/*-------------------------------------------------------------------------
 *
 * plancache.h
 *	  Remembering the analysis and the plans of the statements that a session
 *	  runs.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * src/include/abreast/plancache.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef ABREAST_PLANCACHE_H
#define ABREAST_PLANCACHE_H

#include "abreast/core.h"
#include "nodes/bitmapset.h"
#include "partitioning/partdefs.h"
#include "utils/plancache.h"

struct Const;
struct ExplainState;
struct Expr;
struct IndexPath;
struct PlannedStmt;
struct PlannerInfo;
struct PortalData;
struct QueryDesc;
struct RangeTblEntry;
struct RelOptInfo;
struct config_generic;

/* query_message.c, for exec_simple_query(), in the order of its calls */
extern List *PlanCacheParse(const char *text);
extern List *PlanCachePlan(struct RawStmt *raw, const char *text);
extern ParamListInfo PlanCacheServePortal(struct PortalData *portal);

/* parse_message.c, for the unnamed statement */
extern CachedPlanSource *PlanCacheUnnamed(const char *text, Oid *types,
										  int ntypes);
extern List *PlanCacheAnalyze(struct RawStmt *raw, const char *text,
							  Oid **types, int *ntypes, bool is_named);
extern void PlanCacheBeforeReanalysis(CachedPlanSource *source);

/* custom_plans.c, for GetCachedPlan() */
extern PGDLLIMPORT CachedPlanSource *PlanCacheUnnamedSource;
extern CachedPlan *PlanCacheCustomPlan(CachedPlanSource *source,
									   ParamListInfo params, bool custom,
									   ResourceOwner owner);

/* generic_plans.c */
extern PGDLLIMPORT int PlanCacheDoubts;
extern void PlanCacheWatchPlan(CachedPlanSource *source, CachedPlan *plan);

/* Is there a plan that GetCachedPlan() can use in place of its own? */
static inline bool
PlanCacheServes(CachedPlanSource *source, ParamListInfo params, bool custom,
				ResourceOwner owner, CachedPlan **plan)
{
	/* an ordinary execution of a generic plan is spared the call */
	if (!custom && source != PlanCacheUnnamedSource &&
		likely(PlanCacheDoubts <= 0))
		return false;
	*plan = PlanCacheCustomPlan(source, params, custom, owner);
	return *plan != NULL;
}

/* It is about to return a plan.  One that we served has its tripwire. */
static inline void
PlanCacheNotePlan(CachedPlanSource *source, CachedPlan *plan, bool served)
{
	if (!served)
		PlanCacheWatchPlan(source, plan);
}

/* classes/weigh.c; see tripwire.h */
extern PGDLLIMPORT uint64 TripwireSubjectsFreed;

/* A CachedPlanSource is being freed, and a tripwire may point to it. */
static inline void
PlanCacheNoteDrop(void)
{
	TripwireSubjectsFreed++;
}

/* classes/binding.c, for standard_ExecutorStart() */
extern PGDLLIMPORT List PlanCacheBindingMark;
extern void PlanCacheStartBinding(struct QueryDesc *queryDesc, int eflags);

/* If the plan is a binding, start the executor for it and give true. */
#define PlanCacheStartsBinding(queryDesc, eflags) \
	((queryDesc)->plannedstmt->invalItems == &PlanCacheBindingMark && \
	 (PlanCacheStartBinding(queryDesc, eflags), true))

/* texts/analysis.c, for what analysis does while a text is learned */
extern void PlanCacheNoteName(int cacheid, const char *name, List *search_path);
extern void PlanCacheNoteType(List *names, Oid type);
extern void PlanCacheNoteLiteral(const struct Const *literal);
extern void PlanCacheNoteAnalysed(struct Query *query);

/* trial/planner_hooks.c, for what the planner does while a plan is learned */
extern PGDLLIMPORT struct Trial *PlanCacheTrial;
extern bool PlanCacheTakesNode(struct PlannerInfo *root, Node *node);
extern Node *PlanCacheAfterFolding(Node *node);
extern struct Expr *PlanCacheFold(struct PlannerInfo *root, bool estimate,
								  struct Expr *expr, Oid type, int32 typmod,
								  Oid collation);
extern void PlanCacheNoteClause(struct PlannerInfo *root, Node *clause,
								int varRelid);
extern void PlanCacheNoteClauses(struct PlannerInfo *root, List *clauses,
								 int varRelid);
extern void PlanCacheNoteIndex(struct PlannerInfo *root, struct IndexPath *path);
extern Node *PlanCacheArrayHint(struct PlannerInfo *root, Node *array);
extern Node *PlanCacheListToHash(Node *array, int threshold);
extern bool PlanCacheExcludes(struct PlannerInfo *root, struct RelOptInfo *rel,
							  struct RangeTblEntry *rte);
extern Bitmapset *PlanCachePartitions(struct PlannerInfo *root,
									  struct RelOptInfo *rel,
									  PartitionDesc partitions);

/* guard.c, for the places where a user's code begins */
extern PGDLLIMPORT bool PlanCacheIsGuarding;
pg_noreturn extern void PlanCacheRefuseUserCode(void);

static inline void
PlanCacheBeforeUserCode(void)
{
	if (unlikely(PlanCacheIsGuarding))
		PlanCacheRefuseUserCode();
}

/* dependencies.c */
extern void PlanCacheNoteRelation(Oid relid);
extern void PlanCacheNoteCatalog(int cacheid, uint32 hashvalue);

/* mechanism.c */
extern void PlanCacheDiscard(void);

/* environment.c */
extern void PlanCacheNoteSetting(struct config_generic *setting);
extern void PlanCacheNoteMessage(ErrorData *message);
extern void PlanCacheInitLibrary(const char *path, void (*init) (void));

/* explain_level.c */
extern void PlanCacheBeforeExplain(struct Query *query, ParamListInfo params,
								   struct ExplainState *es);
extern void PlanCacheExplain(struct PlannedStmt *stmt, const char *text,
							 struct ExplainState *es);

/* The rest is for the extension's views. */

/* How much of a statement's preparation was remembered. */
typedef enum PlanLevel
{
	LEVEL_BOUNDED,				/* a plan whose work has a bound */
	LEVEL_ESTIMATES,			/* a plan for values with the same estimates */
	LEVEL_ANALYSIS,				/* the analysed query */
	LEVEL_NONE,
} PlanLevel;

#define NUM_PLAN_LEVELS (LEVEL_NONE + 1)

extern PGDLLIMPORT const char *const PlanLevelNames[NUM_PLAN_LEVELS];

/* What has been counted for a query id, or for one statement. */
typedef struct StatementUsage
{
	Oid			database;
	Oid			user;
	int64		query_id;
	int64		calls[NUM_PLAN_LEVELS];
	const char *reason;			/* why it was last planned, or NULL */
} StatementUsage;

/* A statement that this session remembers. */
typedef struct StatementReport
{
	const char *kind;
	const char *text;
	Size		bytes;
	int			nclasses[LEVEL_ANALYSIS];
	StatementUsage usage;
} StatementReport;

/* usage.c */
extern List *PlanCacheServerUsage(void);
extern void PlanCacheResetUsage(void);

/* report.c */
extern List *PlanCacheSessionStatements(void);

#endif							/* ABREAST_PLANCACHE_H */
