/*-------------------------------------------------------------------------
 *
 * private.h
 *	  What the files of trial/ share, and no others may see.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * src/backend/abreast/plancache/trial/private.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef ABREAST_PLANCACHE_TRIAL_PRIVATE_H
#define ABREAST_PLANCACHE_TRIAL_PRIVATE_H

#include "nodes/supportnodes.h"
#include "trial.h"

#pragma GCC visibility push(hidden)

/*
 * The most operands that a trial makes.  The planner has a pointer to the
 * list of hints, which therefore cannot grow, and begins with room for these.
 * It allows for two operands for each literal of a text.
 */
#define MAX_OPERANDS 1024

/* The order matters: an expression is as foldable as its least part. */
typedef enum Foldability
{
	FOLDS_NEVER,				/* it needs a row, or forbidden code */
	FOLDS_FOR_ESTIMATES,		/* stable: evaluated, but left in the plan */
	FOLDS_ALWAYS,				/* immutable: replaced by its value */
} Foldability;

/*
 * An expression that the planner would evaluate, and that can change.
 * Operands are the parameters that follow a shape's values, so the one at
 * index i of a trial's list is parameter nvalues + i + 1.
 */
typedef struct Operand
{
	Expr	   *expr;			/* of inputs, constants and functions */
	Expr	   *recipe;			/* the same, of earlier operands too */
	int			nodes;			/* in expr */
	int			uses;			/* less those within other operands */
	bool		needed;			/* must it be evaluated for each execution? */
	Const	   *pinned;			/* the value that it must have, or NULL */
	int			readers;		/* how often a hit's other operands use it */
	bool		shared;			/* do those take it from its parameter? */

	/* If it is a bound made from a pattern, then expr is the pattern. */
	PrefixRule *prefix;
	Const	   *bound;			/* as it is in this trial */
} Operand;

typedef enum NoteKind
{
	NOTE_EQUALITY,				/* the selectivity of "=" or "<>" */
	NOTE_SELECTIVITY,			/* that of any clause, or of a range */
	NOTE_LENGTH,				/* the length of a list */
	NOTE_LIMIT,					/* a LIMIT, or that plus an OFFSET */
	NOTE_ROWS,					/* what a function that makes a set returns */
	NOTE_GIN_KEYS,				/* what a GIN index would search for */
} NoteKind;

/*
 * An estimate that a trial has made.  Each value in its clauses is a Param or
 * a Const.
 */
typedef struct Note
{
	NoteKind	kind;
	List	   *clauses;		/* for a count, what it is made of */
	PlannerInfo *root;			/* NULL for a count, as rel is */
	RelOptInfo *rel;
	int			varRelid;
	Node	   *column;			/* or an expression over that table */
	bool		followed;		/* if not, its values must be pinned */
	bool		contrary;		/* as in Estimate */
	IndexOptInfo *index;		/* for keys */
	int			index_column;
} Note;

/*
 * A run of the planner that stock would not have made.  Unless it is plain, it
 * has parameters in place of the inputs that vary.
 */
typedef struct Trial
{
	Shape	   *shape;
	bool		plain;			/* only for a plan, and not for a class? */
	struct TrialPartitions *partitions; /* NULL if it has met none */
	PlannedStmt *stock;			/* its plan for the same values */
	MemoryContext scratch;		/* for all that the hooks allocate */
	ParamListInfo hints;		/* the values, and then the operands' */
	List	   *operands;
	int			operand_nodes;	/* in their recipes, all told */
	int			stable_operands;	/* how often one has been met */
	List	   *functions;		/* those that were folded or inlined */
	List	   *body_locks;		/* those that reading functions' bodies took */
	bool		rewrites;		/* has it rewritten such a body? */
	List	   *notes;
	List	   *doubtful;		/* to pin, if the plan is not stock's */
	List	   *indexes;		/* RelationLocks of those that were costed */
	int			supposed_list;	/* a parameter that is costed as if it */
	int			supposed_length;	/* had this length, or 0 */
	bool		needs_estimates;	/* could one of them raise an error? */
	List	   *keys;			/* of the statistics that were read */
	bool		pinned_more;	/* would another trial go differently? */
	Reason		failure;		/* REASON_NONE so far */
} Trial;

/* The ends of indexes that the estimator has read. */
typedef struct IndexEnds
{
	MemoryContext context;
	List	   *known;
	bool		recall;			/* stock's own run reads each for itself */
	int			requests;		/* how often one was wanted, if recall is set */
} IndexEnds;

/* Where index_ends.c keeps them, or NULL.  Whoever sets it restores it. */
extern IndexEnds *WatchedIndexEnds;

/*
 * Is this our own run of the planner, and not one that it has led to?
 *
 * The list of hints is the trial's alone, so it tells which run a call is
 * from.
 */
static inline bool
InOwnRun(PlannerInfo *root)
{
	return unlikely(AbreastPlanCacheTrial != NULL) && root != NULL &&
		root->glob != NULL &&
		root->glob->boundParams == AbreastPlanCacheTrial->hints;
}

/* And is it to make a class? */
static inline bool
InTrial(PlannerInfo *root)
{
	return InOwnRun(root) && !AbreastPlanCacheTrial->plain;
}

static inline MemoryContext
EnterHook(void)
{
	Assert(AbreastPlanCacheTrial != NULL && AbreastPlanCacheIsGuarding);

	return MemoryContextSwitchTo(AbreastPlanCacheTrial->scratch);
}

/*
 * Stop the planner before it runs what it must not.  The guard catches this.
 */
pg_noreturn static inline void
AbandonTrial(Reason reason)
{
	AbreastPlanCacheTrial->failure = reason;
	elog(ERROR, "the plan cache has abandoned a trial");
}

/* The arguments of a clause that compares two things, or NIL. */
static inline List *
ComparedArguments(Node *clause)
{
	if (IsA(clause, OpExpr) || IsA(clause, DistinctExpr))
		return list_length(((OpExpr *) clause)->args) == 2 ?
			((OpExpr *) clause)->args : NIL;
	return IsA(clause, ScalarArrayOpExpr) ?
		((ScalarArrayOpExpr *) clause)->args : NIL;
}

/* The operator of such a clause. */
static inline Oid
OperatorOf(Node *clause)
{
	return IsA(clause, ScalarArrayOpExpr) ?
		((ScalarArrayOpExpr *) clause)->opno : ((OpExpr *) clause)->opno;
}

/* The parameter that an expression is, whatever its label, or NULL. */
static inline Param *
BareParam(Node *expr)
{
	while (IsA(expr, RelabelType))
		expr = (Node *) ((RelabelType *) expr)->arg;
	return IsA(expr, Param) && ((Param *) expr)->paramkind == PARAM_EXTERN ?
		(Param *) expr : NULL;
}

/* Has the planner expanded this from a partitioned table? */
static inline bool
IsPartitionRel(const RelOptInfo *rel)
{
	return rel->parent != NULL && rel->parent->part_scheme != NULL;
}

/* inputs.c */
extern bool PinInputsIn(Shape *shape, Node *expr);
extern void PinForDelicateJoins(Shape *shape, Node *parts);
extern Reason ExamineInlined(Shape *shape, Node *inlined);

/* bodies.c */
extern void BeginBodies(Trial *trial);
extern void NoteTrialDomain(Node *node);
extern void CollectBodies(Trial *trial);
extern void EndBodies(Trial *trial);

/* folding.c */
extern Foldability HowFoldable(Node *expr);
extern Const *TryFolding(Expr *expr, Oid type, int32 typmod, Oid collation);
extern bool IsSelfContained(Node *expr);
extern bool CanFailOrBeNull(Expr *expr);
extern List *ParamsForSupport(Node *node);
extern List *AddFunctions(List *functions, Node *expr);

/* planner_hooks.c */
extern PlannedStmt *RunTrial(Trial *trial, Query *query);

/* trial_operands.c */
extern int	AddOperand(Trial *trial, Expr *expr);
extern Node *AsParameter(Trial *trial, Node *expr);
extern void PinOperand(Trial *trial, int number);
extern void PinTrialInputs(Trial *trial, Node *expr);
extern void PinTrialValues(Trial *trial, Node *expr);
extern void DoubtInputs(Trial *trial, Node *expr);
extern bool TakeAsValue(Trial *trial, Node *expr);
extern Param *AddPrefixOperand(Trial *trial, Node *pattern,
							   const PrefixRule *rule, Const *bound);
extern void PinTest(Trial *trial, Oid function, Node *value, Const *other);
extern bool HasFixedLength(Trial *trial, Node *list);
extern void PinListSize(Trial *trial, Node *list, int threshold);
extern Node *ReplaceOperand(Trial *trial, Node *node);
extern void CompactOperands(Trial *trial, PlannedStmt *stmt);

/* trial_clauses.c */
extern bool AddStableOperands(Node *node, Trial *trial);
extern Node *FollowValue(Trial *trial, Node *expr);
extern void NoteTrialCount(Trial *trial, NoteKind kind, List *clauses);
extern void NoteTrialLength(Trial *trial, Node *list);
extern bool IsBound(Node *clause);
extern void NoteTrialClause(Trial *trial, PlannerInfo *root, Node *clause,
							int varRelid);
extern void NoteTrialRanges(Trial *trial, PlannerInfo *root, List *clauses,
							int varRelid);
extern void NoteTrialIndex(Trial *trial, PlannerInfo *root, IndexPath *path);

/* trial_partitions.c */
extern Reason JudgePartitions(PlannedStmt *stock);
extern void KeepTrialPartitions(Trial *trial, PlanClass *class);
extern List *GroupEstimates(List *estimates, List *rels);

/* counts.c */
extern void NoteTrialLimit(Trial *trial, Query *query);
extern void NoteTrialRows(Trial *trial, Node *expr);
extern Estimate *MakeCountEstimate(const Note *note, MemoryContext context);

/* contraries.c */
extern void MarkContraries(Trial *trial, int n, PlannerInfo *root,
						   bool negated);

/* coincidences.c */
extern void NoteTrialAlternatives(Trial *trial, Node *expr);
extern void KeepFiltersWhole(Trial *trial, List *filters);
extern void KeepRepeatsApart(Trial *trial, PlannerInfo *root);

/* filters.c */
extern bool IsHarmless(Node *clause);
extern void NoteTrialFilters(Trial *trial, PlannerInfo *root, List *clauses);
extern Node *SupposedList(Trial *trial, Param *list);

/* keys.c */
extern void NoteTrialKey(Trial *trial, Node *expr);
extern void PinMatchingKeys(Trial *trial, PlannerInfo *root);

/* patterns.c */
extern bool IsPatternMatch(Node *clause);
extern List *TrialIndexConditions(Trial *trial,
								  SupportRequestIndexCondition *request);

/* estimator.c */
extern double SelectivityOdds(double selectivity, double tuples);
extern bool MakeEstimate(const Note *note, ParamListInfo params,
						 MemoryContext context, Estimate **estimate,
						 List **locks);

/* equalities.c */
extern bool MakeEqualityEstimate(const Note *note, MemoryContext context,
								 Estimate **estimate);

/* statistics.c */
extern Estimate *KeepStatistics(const Note *note, Estimate *general,
								MemoryContext context);

/* containment.c */
extern Estimate *ShortenContainment(const Note *note, Estimate *general,
									ParamListInfo params,
									MemoryContext context);

/* bounds.c */
extern bool PlanIsBounded(PlannedStmt *stmt, int nvalues, List *operands,
						  List **small_tables);

/* plan_locks.c */
extern List *PlanLocks(PlannedStmt *stmt, Query *query);

#pragma GCC visibility pop

#endif							/* ABREAST_PLANCACHE_TRIAL_PRIVATE_H */
