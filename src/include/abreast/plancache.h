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

#include "abreast/cause.h"
#include "abreast/core.h"
#include "nodes/bitmapset.h"
#include "partitioning/partdefs.h"
#include "utils/plancache.h"

struct Const;
struct ExplainState;
struct Expr;
struct HeapTupleData;
struct IndexPath;
struct PlannedStmt;
struct PlannerInfo;
struct PortalData;
struct QueryDesc;
struct RangeTblEntry;
struct RelOptInfo;
struct SupportRequestIndexCondition;
struct config_generic;

/* query_message.c, for exec_simple_query(), in the order of its calls */
extern List *AbreastPlanCacheParse(const char *text);
extern List *AbreastPlanCachePlan(struct RawStmt *raw, const char *text);
extern ParamListInfo AbreastPlanCacheServePortal(struct PortalData *portal);

/* query_message.c, for the main loop */
extern void AbreastPlanCacheAfterError(void);

/* parse_message.c, for the unnamed statement */
extern CachedPlanSource *AbreastPlanCacheUnnamed(const char *text, Oid *types,
												 int ntypes);
extern List *AbreastPlanCacheAnalyze(struct RawStmt *raw, const char *text,
									 Oid **types, int *ntypes, bool is_named);
extern void AbreastPlanCacheBeforeReanalysis(CachedPlanSource *source);

/* custom_plans.c, for GetCachedPlan() */
extern PGDLLIMPORT CachedPlanSource *AbreastPlanCacheUnnamedSource;
extern CachedPlan *AbreastPlanCacheCustomPlan(CachedPlanSource *source,
											  ParamListInfo params, bool custom,
											  ResourceOwner owner);

/* generic_plans.c */
extern PGDLLIMPORT int AbreastPlanCacheDoubts;
extern void AbreastPlanCacheWatchPlan(CachedPlanSource *source,
									  CachedPlan *plan);

/* Is there a plan that GetCachedPlan() can use in place of its own? */
static inline bool
PlanCacheServes(CachedPlanSource *source, ParamListInfo params, bool custom,
				ResourceOwner owner, CachedPlan **plan)
{
	/* an ordinary execution of a generic plan is spared the call */
	if (!custom && source != AbreastPlanCacheUnnamedSource &&
		likely(AbreastPlanCacheDoubts <= 0))
		return false;
	*plan = AbreastPlanCacheCustomPlan(source, params, custom, owner);
	return *plan != NULL;
}

/* It is about to return a plan.  One that we served has its tripwire. */
static inline void
PlanCacheNotePlan(CachedPlanSource *source, CachedPlan *plan, bool served)
{
	if (!served)
		AbreastPlanCacheWatchPlan(source, plan);
}

/* classes/weigh.c; see tripwire.h */
extern PGDLLIMPORT uint64 AbreastTripwireSubjectsFreed;

/* A CachedPlanSource is being freed, and a tripwire may point to it. */
static inline void
PlanCacheNoteDrop(void)
{
	AbreastTripwireSubjectsFreed++;
}

/* classes/binding.c, for standard_ExecutorStart() */
extern PGDLLIMPORT List AbreastPlanCacheBindingMark;
extern void AbreastPlanCacheStartBinding(struct QueryDesc *queryDesc,
										 int eflags);

/* If the plan is a binding, start the executor for it and give true. */
#define PlanCacheStartsBinding(queryDesc, eflags) \
	((queryDesc)->plannedstmt->invalItems == &AbreastPlanCacheBindingMark && \
	 (AbreastPlanCacheStartBinding(queryDesc, eflags), true))

/* classes/printing.c, for ExplainPrintPlan() */
extern bool AbreastPlanCachePrintBinding(struct ExplainState *es,
										 struct QueryDesc *queryDesc);

/* lookups.c, for what analysis does while a text or a plan is learned */
extern void AbreastPlanCacheNoteName(int cacheid, const char *name,
									 List *search_path);
extern void AbreastPlanCacheNoteType(List *names, Oid type);
extern void AbreastPlanCacheNoteCoercion(Oid from, Oid to);
extern void AbreastPlanCacheNoteLiteral(const struct Const *literal,
										const struct Const *string);
extern void AbreastPlanCacheNoteAnalysed(struct Query *query);

/* trial/planner_hooks.c, for what the planner does while a plan is learned */
extern PGDLLIMPORT struct Trial *AbreastPlanCacheTrial;
extern bool AbreastPlanCacheTakesNode(struct PlannerInfo *root, Node *node);
extern Node *AbreastPlanCacheAfterFolding(Node *node);
extern bool AbreastPlanCacheIsValue(struct PlannerInfo *root, Node *node);
extern struct Expr *AbreastPlanCacheFold(struct PlannerInfo *root,
										 bool estimate,
										 struct Expr *expr, Oid type,
										 int32 typmod,
										 Oid collation);
extern void AbreastPlanCacheNoteClause(struct PlannerInfo *root, Node *clause,
									   int varRelid);
extern void AbreastPlanCacheNoteClauses(struct PlannerInfo *root, List *clauses,
										int varRelid);
extern void AbreastPlanCacheNoteIndex(struct PlannerInfo *root,
									  struct IndexPath *path);
extern void AbreastPlanCacheNoteRows(struct PlannerInfo *root, Node *expr);
extern void AbreastPlanCacheNotePaths(struct PlannerInfo *root);
extern void AbreastPlanCacheNoteFilters(struct PlannerInfo *root, List *clauses);
extern List *AbreastPlanCacheIndexConditions(struct SupportRequestIndexCondition *request,
											 List *conditions);
extern Node *AbreastPlanCacheArrayHint(struct PlannerInfo *root, Node *array);
extern Node *AbreastPlanCacheListToHash(Node *array, int threshold);

/* trial/index_ends.c, for get_actual_variable_endpoint() */
extern bool AbreastPlanCacheRecallEnd(Oid index, int direction, bool *found,
									  Datum *value);
extern void AbreastPlanCacheNoteEnd(Oid index, int direction,
									const Datum *value, bool typbyval,
									int typlen);

/* trial/trial_partitions.c, for what it does with child tables */
extern bool AbreastPlanCacheExcludes(struct PlannerInfo *root,
									 struct RelOptInfo *rel,
									 struct RangeTblEntry *rte);
extern Bitmapset *AbreastPlanCachePartitions(struct PlannerInfo *root,
											 struct RelOptInfo *rel,
											 PartitionDesc partitions);
extern int	AbreastPlanCachePruneInfo(struct PlannerInfo *root,
									  struct RelOptInfo *rel, List *subpaths,
									  List *clauses);

/* classes/partitions.c */
extern void AbreastPlanCacheNoteSteps(List *steps);

/* trial/bodies.c, for the SQL functions that it tries to inline meanwhile */
extern PGDLLIMPORT bool AbreastPlanCacheReadsBodies;
extern void AbreastPlanCacheBeforeBody(struct PlannerInfo *root,
									   struct HeapTupleData *row, List *args);
extern void AbreastPlanCacheNoteBody(struct Query *body);
extern void AbreastPlanCacheNoteInlined(struct PlannerInfo *root,
										Node *inlined);
extern bool AbreastPlanCacheTakeLock(Oid relation, int mode);

static inline bool
PlanCacheTakesLock(Oid relation, int mode)
{
	return unlikely(AbreastPlanCacheReadsBodies) &&
		AbreastPlanCacheTakeLock(relation, mode);
}

/* guard.c, for elog.c and for the places where a user's code begins */
extern PGDLLIMPORT bool AbreastPlanCacheIsGuarding;
extern void AbreastPlanCacheNoteMessage(ErrorData *message);
pg_noreturn extern void AbreastPlanCacheRefuseUserCode(void);

static inline void
PlanCacheBeforeUserCode(void)
{
	if (unlikely(AbreastPlanCacheIsGuarding))
		AbreastPlanCacheRefuseUserCode();
}

/* dependencies.c */
extern void AbreastPlanCacheNoteRelation(Oid relid);
extern void AbreastPlanCacheNoteCatalog(int cacheid, uint32 hashvalue);

/* mechanism.c */
extern void AbreastPlanCacheDiscard(void);

/* environment.c */
extern void AbreastPlanCacheNoteSetting(struct config_generic *setting);
extern bool AbreastPlanCacheExecutionIsOnlyCounted(void);
extern void AbreastPlanCacheInitLibrary(const char *path, void (*init) (void));

/* explain_level.c */
extern void AbreastPlanCacheBeforeExplain(struct Query *query, int options,
										  struct ExplainState *es);
extern void AbreastPlanCacheExplain(struct PlannedStmt *stmt, const char *text,
									ParamListInfo params, bool has_into,
									struct ExplainState *es);

/* patched into plancache.c: its list of the saved CachedPlanSources */
extern PGDLLIMPORT dlist_head *const AbreastSavedPlanSources;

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

extern PGDLLIMPORT const char *const AbreastPlanLevelNames[NUM_PLAN_LEVELS];

/* What has been counted for a query id, or for one statement. */
typedef struct StatementUsage
{
	Oid			database;
	Oid			user;
	int64		query_id;
	int64		calls[NUM_PLAN_LEVELS];
	int64		generic;		/* executions of its generic plan */
	int64		kept;			/* those of all these with a kept executor */
	Cause		planned;		/* why it was last planned, if it was */
	Cause		refused;		/* why it was last refused a kept executor */
} StatementUsage;

/* The causes of a StatementUsage in words.  Any may be NULL. */
typedef struct UsageWords
{
	const char *reason;
	const char *cause;
	const char *executor_reason;
	const char *executor_cause;
} UsageWords;

/* A statement that this session remembers, or that has a generic plan. */
typedef struct StatementReport
{
	const char *kind;
	const char *text;
	bool		has_shape;		/* or has it only a generic plan? */
	Size		bytes;
	int			nclasses[LEVEL_ANALYSIS];
	StatementUsage usage;
} StatementReport;

/* usage.c */
extern List *AbreastPlanCacheServerUsage(void);
extern void AbreastPlanCacheResetUsage(void);

/* report.c */
extern List *AbreastPlanCacheSessionStatements(void);
extern UsageWords AbreastPlanCacheDescribeUsage(const StatementUsage *usage);

#endif							/* ABREAST_PLANCACHE_H */
