/*-------------------------------------------------------------------------
 *
 * kept_internal.h
 *	  What the files of this folder share.
 *
 * A file calls only those that come after it here.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * src/backend/abreast/executor_reuse/kept_internal.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef ABREAST_KEPT_INTERNAL_H
#define ABREAST_KEPT_INTERNAL_H

#include "abreast/cache_memory.h"
#include "abreast/cause.h"
#include "abreast/core.h"
#include "catalog/objectaccess.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "utils/plancache.h"
#include "utils/sortsupport.h"

#pragma GCC visibility push(hidden)

/* Why an execution gets an ordinary executor.  Each reason has a counter. */
typedef enum KeptVerdict
{
	KEPT_NOT_CACHED,
	KEPT_UNSUPPORTED_WRITE,
	KEPT_PRUNING,
	KEPT_JIT,
	KEPT_PLAN_NODE,
	KEPT_EXPRESSION,
	KEPT_INSTRUMENTED,
	KEPT_EXTENSION,
	KEPT_IN_USE,
	KEPT_CACHE_LIMIT,
	KEPT_ELIGIBLE,				/* there is no reason to decline */
} KeptVerdict;

/* An executor that outlives its executions.  It is in its own "context". */
typedef struct KeptExecutor
{
	/* What building it made, and what that depended on. */
	MemoryContext context;		/* the EState's original es_query_cxt */
	EState	   *estate;
	PlanState  *root;
	TupleDesc	result_desc;
	List	   *function_oids;	/* those whose EXECUTE was checked, in order */
	uint64		functions_version;
	uint64		types_version;	/* at which its types were last compared */
	int			track_functions;
	int			eflags;

	/* What capturing it found. */
	List	   *user_checks;	/* the functions that the user must be allowed */
	List	   *owner_checks;	/* and those that an aggregate's owner must be */
	List	   *images;			/* KeptImages */
	List	   *to_resume;		/* KeptActions */
	List	   *null_rows;		/* the slots that outer joins fill with nulls */
	List	   *functions;		/* every FmgrInfo */
	List	   *parameters;		/* references that the caller compiles */
	List	   *descriptors;	/* TupleDescs whose references it has counted */
	MemoryContextCallback release_descriptors;
	List	   *types;			/* those of its values that are not built in */
	List	   *row_types;		/* its copies of named types' TupleDescs */
	int			nslots;
	int			nexprcontexts;
	int			ntargets;		/* how many ResultRelInfos were built */
	int			built_in_eflags;	/* the flags that a node was built for */
	bool		writes;			/* does it change or lock rows? */
#ifdef USE_ASSERT_CHECKING
	List	   *parts;			/* every PlanState and ExprState */
	struct KeptBytes *bytes;	/* a copy of all its memory, or NULL */
#endif

	/* The execution in progress. */
	MemoryContext workspace;	/* NULL while it is idle */
	MemoryContext first_tuple_context;	/* see KeptFurnishWorkspace() */
	bool		suspended;		/* has it let go of all that it held? */
	MemoryContextCallback execution_ended;

	/* Its place in the session. */
	struct KeptPlan *plan;		/* NULL if it is not to run again */
	CacheItem	item;			/* registered if item.bytes is not 0 */
	dlist_node	link;			/* in the list of idle or of running ones */
	uint64		hits;
	MemoryContextCallback freed;
} KeptExecutor;

/* A struct as it was when the executor had just been built. */
typedef struct KeptImage
{
	void	   *original;
	Size		size;
	char		bytes[FLEXIBLE_ARRAY_MEMBER];
} KeptImage;

/* Something to do for a node at the start of each execution. */
typedef struct KeptAction
{
	PlanState  *node;
	void		(*function) (PlanState *node);
} KeptAction;

/*
 * A row of the table of plan nodes.  It covers what is particular to a node:
 * kept_nodes.c sees to its children, its subplans, its qual and its target
 * list.
 */
typedef struct KeptNodeKind
{
	NodeTag		plan_tag;
	Size		state_size;

	/*
	 * May it be kept?  Returns KEPT_ELIGIBLE, KEPT_PLAN_NODE or
	 * KEPT_EXPRESSION.  NULL stands for KEPT_ELIGIBLE.
	 */
	KeptVerdict (*judge) (Plan *plan);

	/*
	 * Called once, when the node has been built and ended and before its
	 * image is taken.  It captures the node's expressions, and clears the
	 * pointers to what ExecEndNode() released.  May be NULL.
	 */
	void		(*capture) (KeptExecutor *kept, PlanState *node);

	/* Acquires what ExecInitNode() does.  May be NULL. */
	void		(*resume) (PlanState *node);
} KeptNodeKind;

/* kept_explain.c */
extern void KeptDefineExplainOption(void);

/* kept_executor.c */
extern PGDLLIMPORT bool abreast_executor_reuse;
extern PGDLLIMPORT AbreastCounterGroup KeptCounters;
extern PGDLLIMPORT AbreastCounterGroup KeptDeclines;
extern void KeptDefineSettings(void);
extern bool KeptPlanIsCached(PlannedStmt *stmt);

/* Does some extension's hook keep a plan from its executor? */
static inline KeptVerdict
KeptJudgeHooks(PlannedStmt *stmt)
{
	if (unlikely(needs_fmgr_hook != NULL))
		return Because(KEPT_EXTENSION, "hook on function calls");

	/* these would hear twice of an execution that needs other partitions */
	if (unlikely(stmt->partPruneInfos != NIL) &&
		(ExecutorCheckPerms_hook != NULL || object_access_hook != NULL))
		return Because(KEPT_EXTENSION, "hook on privileges");
	return KEPT_ELIGIBLE;
}

/* kept_check.c and kept_bytes.c */
#ifdef USE_ASSERT_CHECKING
extern void KeptAssertIdle(KeptExecutor *kept);
extern void KeptAssertAsIfNew(KeptExecutor *kept, CachedPlan *cached,
							  QueryDesc *queryDesc,
							  int eflags, uint64 invalidations);
extern void KeptCopyBytes(KeptExecutor *kept);
extern void KeptCompareBytes(KeptExecutor *kept);
extern void KeptForgetBytes(KeptExecutor *kept);
#define KeptNotePart(kept, part) ((kept)->parts = lappend((kept)->parts, part))
#else
#define KeptAssertIdle(kept) ((void) 0)
#define KeptAssertAsIfNew(kept, cached, queryDesc, eflags, invalidations) ((void) 0)
#define KeptCopyBytes(kept) ((void) 0)
#define KeptForgetBytes(kept) ((void) 0)
#define KeptNotePart(kept, part) ((void) 0)
#endif

/* kept_build.c */
extern PGDLLIMPORT QueryDesc *KeptBeingBuilt;
extern KeptExecutor *KeptBuild(QueryDesc *queryDesc, int eflags);

/* Would a new build find the same code for each function (EXECUTOR_REUSE-6)? */
static inline bool
KeptFunctionsAreCurrent(KeptExecutor *kept)
{
	return kept->functions_version == abreast_catalog_versions.functions &&
		kept->track_functions == pgstat_track_functions;
}

/* kept_state.c */
extern KeptVerdict KeptCapture(KeptExecutor *kept, QueryDesc *queryDesc);
extern bool KeptResume(KeptExecutor *kept, QueryDesc *queryDesc, int eflags,
					   bool is_new);
extern bool KeptSuspend(KeptExecutor *kept, QueryDesc *queryDesc);

/* kept_nodes.c */
extern KeptVerdict KeptJudgePlan(PlannedStmt *stmt);
extern void KeptCaptureNodes(KeptExecutor *kept);

/*
 * The families of nodes, each in a file of its own.  Each ends with an empty
 * row.
 */
extern PGDLLIMPORT const KeptNodeKind KeptScanNodes[];
extern PGDLLIMPORT const KeptNodeKind KeptJoinNodes[];
extern PGDLLIMPORT const KeptNodeKind KeptFilterNodes[];
extern PGDLLIMPORT const KeptNodeKind KeptStoreNodes[];
extern PGDLLIMPORT const KeptNodeKind KeptGroupNodes[];
extern PGDLLIMPORT const KeptNodeKind KeptWindowNodes[];
extern PGDLLIMPORT const KeptNodeKind KeptAppendNodes[];
extern PGDLLIMPORT const KeptNodeKind KeptCteNodes[];
extern PGDLLIMPORT const KeptNodeKind KeptFunctionNodes[];
extern PGDLLIMPORT const KeptNodeKind KeptWriteNodes[];

/* kept_writes.c */
extern KeptVerdict KeptJudgeWrites(PlannedStmt *stmt);
extern List *KeptWritingNodes(KeptExecutor *kept);
extern bool KeptPrepareWrite(ModifyTableState *node);
extern void KeptCaptureRowMarks(KeptExecutor *kept);

/* kept_pruning.c */
extern KeptVerdict KeptJudgePruning(PlannedStmt *stmt);
extern void KeptCapturePruning(KeptExecutor *kept);
extern bool KeptPruneAgain(KeptExecutor *kept);

/* kept_subplans.c */
extern void KeptAllowNewSubplans(KeptExecutor *kept, PlanState *node);
extern void KeptCaptureSubplans(KeptExecutor *kept, PlanState *node);

/* kept_expression.c */
extern KeptVerdict KeptJudgeExpressions(void *first, void *second);
extern bool KeptMayHaveSubplan(void *expression);
extern void KeptCaptureExpression(KeptExecutor *kept, ExprState *expression);
extern void KeptCaptureExpressions(KeptExecutor *kept, List *expressions);
extern void KeptCompileAgain(void (*compile) (PlanState *node),
							 PlanState *node);
extern void KeptRenewSortSupport(SortSupport fresh, SortSupport built,
								 Oid ordering_operator);

/* kept_types.c */
extern void KeptDependOnExpression(KeptExecutor *kept, ExprState *expression);
extern void KeptDependOnColumns(KeptExecutor *kept, TupleDesc desc);
extern void KeptDependOnRowType(KeptExecutor *kept, TupleDesc copy);
extern bool KeptTypesAreCurrent(KeptExecutor *kept);

/* kept_instruments.c */
extern void KeptInstrument(KeptExecutor *kept, int options);

/* kept_parameters.c */
extern ParamListInfo KeptStandInParameters(ParamListInfo params);
extern void KeptCaptureParameter(KeptExecutor *kept, ExprState *expression,
								 struct ExprEvalStep *step);
extern void KeptCompileParameters(KeptExecutor *kept, ParamListInfo params);

/* kept_privileges.c */
extern void KeptCheckAgainstOwner(KeptExecutor *kept, Oid aggregate,
								  Oid function);
extern bool KeptMayCallFunctions(KeptExecutor *kept);
extern void KeptCheckTables(KeptExecutor *kept);

/* kept_workspace.c */
extern MemoryContext KeptHomeContext(void);
extern MemoryContext KeptTakeWorkspace(void);
extern void KeptDeleteWorkspace(MemoryContext workspace);
extern void KeptFurnishWorkspace(KeptExecutor *kept, ParamListInfo params);
extern void KeptReturnWorkspace(KeptExecutor *kept);

/*
 * Have the struct put back, after each execution, as it is now
 * (EXECUTOR_REUSE-4).
 */
static inline void
KeptCaptureImage(KeptExecutor *kept, void *original, Size size)
{
	KeptImage  *image;

	Assert(CurrentMemoryContext == kept->context && original != NULL);
	if (size == 0)
		return;
	image = palloc(offsetof(KeptImage, bytes) + size);
	image->original = original;
	image->size = size;
	memcpy(image->bytes, original, size);
	kept->images = lappend(kept->images, image);
}

static inline void
KeptRestoreImages(KeptExecutor *kept)
{
	foreach_ptr(KeptImage, image, kept->images)
		memcpy(image->original, image->bytes, image->size);
}

/*
 * Have this called at the start of each execution, after those added before
 * it.
 */
static inline void
KeptAddAction(KeptExecutor *kept, void (*function) (PlanState *),
			  PlanState *node)
{
	KeptAction *action = palloc_object(KeptAction);

	action->function = function;
	action->node = node;
	kept->to_resume = lappend(kept->to_resume, action);
}

/*
 * The node would have been built otherwise for a cursor that scrolls
 * (EXECUTOR_REUSE-9).
 */
static inline void
KeptDependOnDirection(KeptExecutor *kept)
{
	kept->built_in_eflags = EXEC_FLAG_REWIND | EXEC_FLAG_BACKWARD;
}

/*
 * Have the function allocate in the workspace (EXECUTOR_REUSE-5).  The caller
 * takes an image of the struct that holds this FmgrInfo.
 */
static inline void
KeptNoteFunction(KeptExecutor *kept, FmgrInfo *function)
{
	Assert(OidIsValid(function->fn_oid) && function->fn_extra == NULL);
	kept->functions = lappend(kept->functions, function);
}

/* The same for a function whose callers make a new frame for each call. */
static inline void
KeptCaptureFunction(KeptExecutor *kept, FmgrInfo *function)
{
	KeptNoteFunction(kept, function);
	KeptCaptureImage(kept, function, sizeof(FmgrInfo));
}

/*
 * The same for one whose frame is made once.  Constant arguments are stored
 * there only by the build, and a function may write to any part of it.
 */
static inline void
KeptCaptureCall(KeptExecutor *kept, FunctionCallInfo frame)
{
	KeptCaptureFunction(kept, frame->flinfo);
	KeptCaptureImage(kept, frame, SizeForFunctionCallInfo(frame->nargs));
}

#pragma GCC visibility pop

#endif							/* ABREAST_KEPT_INTERNAL_H */
