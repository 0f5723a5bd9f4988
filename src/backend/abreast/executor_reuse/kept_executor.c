/*-------------------------------------------------------------------------
 *
 * kept_executor.c
 *	  Decides when the executor of a cached plan is kept, and owns its life.
 *
 * Most of what a lookup by key costs is building an executor and tearing it
 * down.  This file works inside standard_ExecutorStart() and
 * standard_ExecutorEnd(), so extensions' hooks run as usual.  The README has
 * the invariants.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/executor_reuse/kept_executor.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "abreast/executor_reuse.h"
#include "abreast/stack_use.h"
#include "catalog/objectaccess.h"
#include "common/hashfn.h"
#include "executor/executor.h"
#include "kept_internal.h"
#include "storage/sinval.h"
#include "utils/guc.h"
#include "utils/memutils.h"

/* The flags of ExecutorStart() that we allow. */
#define KNOWN_EFLAGS	(EXEC_FLAG_SKIP_TRIGGERS | EXEC_FLAG_REWIND | EXEC_FLAG_BACKWARD)

/*
 * Keeping an executor costs about as much as one or two hits save.  So a plan
 * first runs a few times without one, and twice as many times again whenever it
 * loses one that had not paid for itself.
 */
#define FIRST_PATIENCE		2
#define GREATEST_PATIENCE	1024
#define HITS_THAT_PAY		4

/* The least that an executor takes, which we assume until we have built it. */
#define GUESSED_BYTES		ALLOCSET_DEFAULT_INITSIZE

/* The limit in bytes is what protects memory, so this one is far off. */
#define DEFAULT_LIMIT		16384

/* What we know of a cached plan.  It is freed with that plan. */
typedef struct KeptPlan
{
	PlannedStmt *stmt;
	CachedPlan *cached;
	KeptExecutor *kept;			/* or NULL */
	KeptVerdict verdict;		/* KEPT_NOT_CACHED until it has been judged */
	int			starts;			/* how often it has run without an executor */
	int			patience;		/* how often it must */
	uint64		last_wanted;	/* a value of AbreastCacheClock */
	Size		bytes;			/* the size of its executor when new */
	int64		kept_runs;		/* by the executors that it has lost */
	Cause		refusal;		/* the last, if any */
	PlanNote	note;
	MemoryContextCallback freed;
} KeptPlan;

typedef struct PlanTableEntry
{
	PlannedStmt *stmt;
	KeptPlan   *plan;
	char		status;
} PlanTableEntry;

#define SH_PREFIX plantable
#define SH_ELEMENT_TYPE PlanTableEntry
#define SH_KEY_TYPE PlannedStmt *
#define SH_KEY stmt
#define SH_HASH_KEY(table, key) ((uint32) murmurhash64((uintptr_t) (key)))
#define SH_EQUAL(table, a, b) ((a) == (b))
#define SH_SCOPE static inline
#define SH_DECLARE
#define SH_DEFINE
#include "lib/simplehash.h"

typedef enum KeptCounter
{
	KEPT_HITS,
	KEPT_BUILDS,
	KEPT_EVICTIONS,
	KEPT_INVALIDATIONS,
	KEPT_WRITE_HITS,
} KeptCounter;

AbreastCounterGroup KeptCounters = {
	.counter_names = {
		[KEPT_HITS] = "hits",
		[KEPT_BUILDS] = "builds",
		[KEPT_EVICTIONS] = "evictions",
		[KEPT_INVALIDATIONS] = "invalidations",
		[KEPT_WRITE_HITS] = "write_hits",
	}
};

AbreastCounterGroup KeptDeclines = {
	.prefix = "declined_",
	.counter_names = {
		[KEPT_NOT_CACHED] = "not_cached",
		[KEPT_UNSUPPORTED_WRITE] = "unsupported_write",
		[KEPT_PRUNING] = "pruning",
		[KEPT_JIT] = "jit",
		[KEPT_PLAN_NODE] = "plan_node",
		[KEPT_EXPRESSION] = "expression",
		[KEPT_INSTRUMENTED] = "instrumented",
		[KEPT_EXTENSION] = "extension",
		[KEPT_IN_USE] = "in_use",
		[KEPT_CACHE_LIMIT] = "cache_limit",
	}
};

bool		abreast_executor_reuse = true;
static int	executor_limit = DEFAULT_LIMIT;

KeptObserver AbreastKeptExecutorObserver;

/* Why the executor that is being started is not a kept one. */
static Cause refusal;

static plantable_hash *plans;

/* The plan that was last looked up, or else one that matches nothing. */
static KeptPlan no_plan;
static KeptPlan *last_found = &no_plan;

/* The most recently used executor is first in each. */
static dlist_head idle_executors = DLIST_STATIC_INIT(idle_executors);
static dlist_head running_executors = DLIST_STATIC_INIT(running_executors);
static int	num_executors;

static inline KeptPlan *
FindPlan(PlannedStmt *stmt)
{
	PlanTableEntry *entry;

	if (likely(last_found->stmt == stmt))
		return last_found;
	if (plans == NULL || (entry = plantable_lookup(plans, stmt)) == NULL)
		return NULL;
	return last_found = entry->plan;
}

/* Is this a plan that is used again? */
bool
KeptPlanIsCached(PlannedStmt *stmt)
{
	return FindPlan(stmt) != NULL;
}

/*
 * How often a plan has run with a kept executor.  If it has ever been refused
 * one, this also says why.
 */
int64
AbreastKeptExecutorRuns(CachedPlan *cached, Cause *last_refusal)
{
	KeptPlan   *plan = cached->stmt_list != NIL ?
		FindPlan(linitial(cached->stmt_list)) : NULL;

	if (plan == NULL)
		return 0;
	if (plan->refusal.reason != NO_REASON)
		*last_refusal = plan->refusal;
	return plan->kept_runs + plan->note.runs +
		(plan->kept != NULL ? plan->kept->hits + 1 : 0);
}

/* The note of a plan that has been worth a kept executor, or else NULL. */
PlanNote *
AbreastKeptExecutorNote(CachedPlan *cached)
{
	KeptPlan   *plan = last_found;

	if (plan->cached != cached &&
		(cached->stmt_list == NIL ||
		 (plan = FindPlan(linitial(cached->stmt_list))) == NULL))
		return NULL;
	if (!abreast_executor_reuse ||
		(plan->kept == NULL && plan->kept_runs == 0 && !abreast_force_caches))
		return NULL;
	return &plan->note;
}

/* An execution has built no executor, which is what users ask our counts. */
void
AbreastKeptExecutorCountLookup(PlanNote *note)
{
	note->runs++;
	AbreastCount(&KeptCounters, KEPT_HITS);
}

const char *
AbreastKeptExecutorReason(Cause cause)
{
	return KeptDeclines.counter_names[cause.reason];
}

/* For one who knows why a plan is not used again. */
Cause
AbreastKeptExecutorNotCached(const char *words)
{
	return TakeCause(Because(KEPT_NOT_CACHED, words));
}

/*
 * An executor goes with its plan (EXECUTOR_REUSE-1), or when its execution
 * ends.
 */
static void
PlanFreed(void *arg)
{
	KeptPlan   *plan = arg;
	KeptExecutor *kept = plan->kept;

	plantable_delete(plans, plan->stmt);
	last_found = &no_plan;
	pfree(plan);
	if (kept == NULL)
		return;
	kept->plan = NULL;
	if (kept->workspace == NULL)
		MemoryContextDelete(kept->context);
}

static pg_noinline void
AddPlan(CachedPlan *cached)
{
	PlannedStmt *stmt;
	KeptPlan   *plan;
	bool		found;

	/* The executor points into the plan, and hears when this context goes. */
	Assert(cached->magic == CACHEDPLAN_MAGIC && !cached->is_oneshot);
	if (!abreast_executor_reuse || list_length(cached->stmt_list) != 1)
		return;

	stmt = linitial_node(PlannedStmt, cached->stmt_list);
	if (stmt->commandType == CMD_UTILITY || FindPlan(stmt) != NULL)
		return;

	if (plans == NULL)
		plans = plantable_create(KeptHomeContext(), 16, NULL);
	plan = MemoryContextAllocZero(KeptHomeContext(), sizeof(KeptPlan));
	plan->stmt = stmt;
	plan->cached = cached;
	plan->verdict = KEPT_NOT_CACHED;
	plan->patience = FIRST_PATIENCE;
	plan->refusal = NO_CAUSE;
	plan->bytes = GUESSED_BYTES;
	plan->freed.func = PlanFreed;
	plan->freed.arg = plan;
	plantable_insert(plans, stmt, &found)->plan = plan;
	MemoryContextRegisterResetCallback(cached->context, &plan->freed);
	last_found = plan;
}

/* GetCachedPlan() is about to return this plan. */
void
AbreastKeptExecutorNotePlan(CachedPlanSource *source, CachedPlan *cached)
{
	/*
	 * Only a saved plan is invalidated when its tables change.  A custom plan
	 * runs once, which is enough for a test.
	 */
	if (last_found->cached != cached && source->is_saved &&
		(cached == source->gplan || abreast_force_caches))
		AddPlan(cached);
}

/*
 * The plan cache is about to run a plan of its own, which it invalidates
 * itself.
 */
void
AbreastKeptExecutorNoteReusedPlan(CachedPlan *cached)
{
	if (last_found->cached != cached)
		AddPlan(cached);
}

/* Every kept executor ends here, by the deletion of its context. */
static void
ExecutorFreed(void *arg)
{
	KeptExecutor *kept = arg;
	KeptPlan   *plan = kept->plan;

	KeptForgetBytes(kept);
	dlist_delete(&kept->link);
	if (kept->item.bytes != 0)
	{
		AbreastCacheItemRemove(&kept->item);
		num_executors--;
	}
	if (plan == NULL)
		return;

	plan->kept = NULL;
	plan->kept_runs += kept->hits + 1;
	plan->last_wanted = kept->item.last_used;
	plan->starts = 0;
	plan->patience = kept->hits >= HITS_THAT_PAY ? 0 :
		Min(2 * Max(plan->patience, 1), GREATEST_PATIENCE);
}

static bool
IsStale(CacheItem *item)
{
	KeptExecutor *kept = dlist_container(KeptExecutor, item.link, &item->link);

	return !kept->plan->cached->is_valid || !KeptFunctionsAreCurrent(kept);
}

static void
Evict(CacheItem *item)
{
	KeptExecutor *kept = dlist_container(KeptExecutor, item.link, &item->link);

	Assert(kept->workspace == NULL && item->pins == 0);
	AbreastCount(&KeptCounters,
				 IsStale(item) ? KEPT_INVALIDATIONS : KEPT_EVICTIONS);
	MemoryContextDelete(kept->context);
}

static CacheItem *
LeastRecentlyUsed(void)
{
	if (dlist_is_empty(&idle_executors))
		return NULL;
	return &dlist_tail_element(KeptExecutor, link, &idle_executors)->item;
}

/* Evict idle executors until there are at most so many, or none is idle. */
static void
EvictDownTo(int count)
{
	while (num_executors > count && LeastRecentlyUsed() != NULL)
		Evict(LeastRecentlyUsed());
}

/*
 * Make room under both limits for the executor of a plan that last ran
 * "interval" ticks ago (EXECUTOR_REUSE-8).
 */
static KeptVerdict
MakeRoom(KeptPlan *plan, uint64 interval)
{
	CacheItem  *victim = LeastRecentlyUsed();

	if (num_executors >= executor_limit &&
		(victim == NULL ||
		 !(AbreastCacheMayDisplace(victim, interval) || IsStale(victim))))
		return Because(KEPT_CACHE_LIMIT, "abreast.executor_reuse_limit");
	if (!AbreastCacheMakeRoom(plan->bytes, interval))
		return Because(KEPT_CACHE_LIMIT, AbreastCacheLimitMet);
	EvictDownTo(executor_limit - 1);
	return KEPT_ELIGIBLE;
}

/* The lists of slots and of ExprContexts grow in the executor's own context. */
static pg_noinline void
EnforceLimits(KeptExecutor *kept)
{
	Size		bytes = kept->context->mem_allocated;

	if (bytes > Min(2 * kept->plan->bytes, AbreastCacheLargestItem()) ||
		(bytes > kept->item.bytes &&
		 !AbreastCacheHasRoom(bytes - kept->item.bytes)))
	{
		kept->plan->refusal =
			TakeCause(Because(KEPT_CACHE_LIMIT, "growth of an executor"));
		Evict(&kept->item);
	}
	else
		AbreastCacheItemResize(&kept->item, bytes);
	EvictDownTo(executor_limit);
}

/*
 * The memory of an execution is being freed.  If that is not our own doing, the
 * execution has failed, and it takes the executor with it (EXECUTOR_REUSE-2).
 */
static void
ExecutionEnded(void *arg)
{
	KeptExecutor *kept = arg;

	if (unlikely(!kept->suspended || kept->plan == NULL))
	{
		MemoryContextDelete(kept->context);
		return;
	}

	KeptRestoreImages(kept);
	kept->workspace = NULL;
	kept->item.pins = 0;
	dlist_delete(&kept->link);
	dlist_push_head(&idle_executors, &kept->link);
	KeptAssertIdle(kept);

	if (unlikely(kept->context->mem_allocated != kept->item.bytes ||
				 num_executors > executor_limit))
		EnforceLimits(kept);
}

/* From here until the workspace is freed, the executor serves one execution. */
static inline void
BeginExecution(KeptExecutor *kept, MemoryContext workspace)
{
	KeptAssertIdle(kept);
	kept->workspace = workspace;
	kept->suspended = false;
	kept->item.pins = 1;
	dlist_push_head(&running_executors, &kept->link);
	MemoryContextRegisterResetCallback(workspace, &kept->execution_ended);
}

static inline void
CountHit(QueryDesc *queryDesc)
{
	AbreastCount(&KeptCounters, KEPT_HITS);
	if (queryDesc->operation != CMD_SELECT ||
		queryDesc->plannedstmt->hasModifyingCTE)
		AbreastCount(&KeptCounters, KEPT_WRITE_HITS);
}

/* Unless the plan is not cached, it is the one that was last looked up. */
static inline bool
Decline(KeptVerdict reason)
{
	AbreastCount(&KeptDeclines, reason);
	if (reason == KEPT_NOT_CACHED)
		refusal.reason = reason;
	else
	{
		UpdateCause(&last_found->refusal, TakeCause(reason));
		refusal = last_found->refusal;
	}
	return false;
}

/* The executor lacks this execution's partitions (EXECUTOR_REUSE-12). */
static pg_noinline bool
DeclineOtherPartitions(KeptExecutor *kept)
{
	/* This execution has been counted as one of its own. */
	if (kept->plan != NULL)
		kept->plan->kept_runs--;
	KeptDeleteWorkspace(kept->workspace);
	return Decline(Because(KEPT_PRUNING, "other partitions"));
}

/* Can this execution of an eligible plan have a kept executor? */
static inline KeptVerdict
JudgeExecution(KeptPlan *plan, QueryDesc *queryDesc, int eflags)
{
	ParamListInfo params = queryDesc->params;

	if (unlikely((eflags & ~KNOWN_EFLAGS) != 0))
		return KEPT_INSTRUMENTED;
	if (unlikely(params && params->paramCompile && !params->paramFetch))
		return Because(KEPT_EXTENSION, "compiled parameters");
	if (unlikely(KeptJudgeHooks(plan->stmt) != KEPT_ELIGIBLE))
		return KEPT_EXTENSION;

	/* something has changed since GetCachedPlan(), perhaps a privilege */
	if (unlikely(!plan->cached->is_valid))
		return KEPT_NOT_CACHED;
	return KEPT_ELIGIBLE;
}

/*
 * Build an executor, and suspend and resume it at once.  So every execution of
 * a kept executor starts in the same way, even the first.
 */
static bool
StartNewExecutor(KeptPlan *plan, QueryDesc *queryDesc, int eflags,
				 uint64 interval)
{
	KeptExecutor *kept = KeptBuild(queryDesc, eflags);
	MemoryContext workspace;

	Assert(queryDesc->plannedstmt == plan->stmt);
	if (kept == NULL)
		return Decline(Because(KEPT_EXTENSION, "hook on privileges"));
	plan->verdict = KeptCapture(kept, queryDesc);
	if (plan->verdict != KEPT_ELIGIBLE)
	{
		if (queryDesc->instrument_options != 0)
			KeptInstrument(kept, queryDesc->instrument_options);
		Decline(plan->verdict);
		return true;
	}
	workspace = KeptTakeWorkspace();

	/* Nothing can fail from here to BeginExecution(). */
	plan->bytes = kept->context->mem_allocated;
	if (plan->kept == NULL && MakeRoom(plan, interval) == KEPT_ELIGIBLE)
	{
		plan->kept = kept;
		kept->plan = plan;
		kept->item.evict = Evict;
		kept->item.is_stale = IsStale;
		AbreastCacheItemAdd(&kept->item, plan->bytes);
		num_executors++;
		AbreastCount(&KeptCounters, KEPT_BUILDS);
		if (abreast_force_caches)
			CountHit(queryDesc);
	}
	else
		Decline(KEPT_CACHE_LIMIT);

	kept->execution_ended.func = ExecutionEnded;
	kept->execution_ended.arg = kept;
	kept->freed.func = ExecutorFreed;
	kept->freed.arg = kept;
	MemoryContextRegisterResetCallback(kept->context, &kept->freed);
	MemoryContextSetParent(kept->context, KeptHomeContext());
	KeptCopyBytes(kept);
	BeginExecution(kept, workspace);

	return KeptResume(kept, queryDesc, eflags, true) ||
		DeclineOtherPartitions(kept);
}

/* The plan has no executor.  Build one to keep, if that is expected to pay. */
static pg_noinline bool
StartWithoutExecutor(KeptPlan *plan, QueryDesc *queryDesc, int eflags)
{
	KeptVerdict verdict;
	uint64		interval;

	if (plan->verdict != KEPT_ELIGIBLE && plan->verdict != KEPT_NOT_CACHED)
		return Decline(plan->verdict);

	interval = ++AbreastCacheClock - plan->last_wanted;
	plan->last_wanted = AbreastCacheClock;
	if (plan->starts < plan->patience && !abreast_force_caches)
	{
		plan->starts++;
		return Decline(KEPT_NOT_CACHED);
	}

	if (StackIsDeep())
		return Decline(Because(KEPT_CACHE_LIMIT, "depth"));
	if (plan->verdict == KEPT_NOT_CACHED)
		plan->verdict = KeptJudgePlan(plan->stmt);
	verdict = plan->verdict == KEPT_ELIGIBLE ?
		JudgeExecution(plan, queryDesc, eflags) : plan->verdict;
	if (verdict != KEPT_ELIGIBLE ||
		(verdict = MakeRoom(plan, interval)) != KEPT_ELIGIBLE)
		return Decline(verdict);
	return StartNewExecutor(plan, queryDesc, eflags, interval);
}

static bool
StartExecutor(QueryDesc *queryDesc, int eflags)
{
	KeptPlan   *plan;
	KeptExecutor *kept;
	KeptVerdict verdict;
	MemoryContext workspace;
	uint64		invalidations PG_USED_FOR_ASSERTS_ONLY = SharedInvalidMessageCounter;

	if (unlikely(!abreast_executor_reuse || queryDesc == KeptBeingBuilt))
		return false;

	plan = FindPlan(queryDesc->plannedstmt);
	if (plan == NULL)
		return Decline(KEPT_NOT_CACHED);
	kept = plan->kept;
	if (kept == NULL)
		return StartWithoutExecutor(plan, queryDesc, eflags);

	verdict = JudgeExecution(plan, queryDesc, eflags);
	if (verdict != KEPT_ELIGIBLE)
		return Decline(verdict);
	if (unlikely(kept->workspace != NULL))
		return Decline(KEPT_IN_USE);
	if (unlikely(!KeptFunctionsAreCurrent(kept) ||
				 ((eflags ^ kept->eflags) & kept->built_in_eflags) != 0))
	{
		Evict(&kept->item);
		return StartWithoutExecutor(plan, queryDesc, eflags);
	}

	/* If this has to allocate, the executor may give way to it. */
	workspace = KeptTakeWorkspace();
	if (unlikely(plan->kept == NULL))
	{
		KeptDeleteWorkspace(workspace);
		return Decline(Because(KEPT_CACHE_LIMIT, "out of memory"));
	}
	dlist_delete(&kept->link);
	BeginExecution(kept, workspace);

	/* Reading the catalogs for that can bring news of a function. */
	if (unlikely(!KeptMayCallFunctions(kept) ||
				 ((kept->types != NIL || kept->row_types != NIL) &&
				  !KeptTypesAreCurrent(kept)) ||
				 !KeptFunctionsAreCurrent(kept)))
	{
		AbreastCount(&KeptCounters, KEPT_INVALIDATIONS);
		KeptDeleteWorkspace(workspace);
		return StartWithoutExecutor(plan, queryDesc, eflags);
	}

	kept->hits++;
	CacheItemUsed(&kept->item);
	if (unlikely(!KeptResume(kept, queryDesc, eflags, false)))
		return DeclineOtherPartitions(kept);
	CountHit(queryDesc);
	KeptAssertAsIfNew(kept, plan->cached, queryDesc, eflags, invalidations);
	return true;
}

static pg_noinline void
ObserveRefusal(QueryDesc *queryDesc, int eflags)
{
	KeptOutcome outcome = OUTCOME_REFUSED;

	if (queryDesc == KeptBeingBuilt || (eflags & EXEC_FLAG_EXPLAIN_ONLY))
		return;
	if (!abreast_executor_reuse)
		outcome = OUTCOME_OFF;
	else if (refusal.reason == KEPT_NOT_CACHED || refusal.reason == NO_REASON)
	{
		KeptPlan   *plan = FindPlan(queryDesc->plannedstmt);

		/* one that has lost its executor to a limit waits because of that */
		if (plan != NULL && plan->refusal.reason == KEPT_CACHE_LIMIT)
			refusal = plan->refusal;
		else
			outcome = plan != NULL ? OUTCOME_TOO_SOON : OUTCOME_UNKNOWN_PLAN;
	}
	AbreastKeptExecutorObserver(queryDesc, outcome, refusal);
}

static pg_noinline bool
StartObserved(QueryDesc *queryDesc, int eflags)
{
	bool		started;

	refusal.reason = NO_REASON;
	started = StartExecutor(queryDesc, eflags);
	if (likely(started && refusal.reason == NO_REASON))
		AbreastKeptExecutorObserver(queryDesc, OUTCOME_KEPT, refusal);
	else
		ObserveRefusal(queryDesc, eflags);
	return started;
}

/*
 * Do the work of standard_ExecutorStart(), or return false to let it go on.
 */
bool
AbreastKeptExecutorStart(QueryDesc *queryDesc, int eflags)
{
	if (queryDesc->plannedstmt->queryId != 0 &&
		AbreastKeptExecutorObserver != NULL)
		return StartObserved(queryDesc, eflags);
	return StartExecutor(queryDesc, eflags);
}

/*
 * Do the work of standard_ExecutorEnd(), or return false to let it go on.
 * Either way ExecutionEnded() follows.
 */
bool
AbreastKeptExecutorEnd(QueryDesc *queryDesc)
{
	dlist_iter	iter;

	dlist_foreach(iter, &running_executors)
	{
		KeptExecutor *kept = dlist_container(KeptExecutor, link, iter.cur);

		if (kept->estate != queryDesc->estate)
			continue;
		if (likely(KeptSuspend(kept, queryDesc)))
			return true;
		if (kept->plan != NULL)
		{
			kept->plan->verdict = Because(KEPT_EXTENSION, "changed executor");
			kept->plan->refusal = TakeCause(KEPT_EXTENSION);
		}
		break;
	}
	return false;
}

static void
AssignLimit(int new_limit, void *extra)
{
	EvictDownTo(new_limit);
}

void
KeptDefineSettings(void)
{
	DefineCustomBoolVariable("abreast.executor_reuse",
							 "Keeps the executor of a cached plan between executions.",
							 NULL,
							 &abreast_executor_reuse,
							 true,
							 PGC_USERSET, 0,
							 NULL, NULL, NULL);
	DefineCustomIntVariable("abreast.executor_reuse_limit",
							"Sets the maximum number of executors that a session keeps.",
							NULL,
							&executor_limit,
							DEFAULT_LIMIT, 1, 1000000,
							PGC_USERSET, 0,
							NULL, AssignLimit, NULL);
}
