/*-------------------------------------------------------------------------
 *
 * classes.h
 *	  Holds remembered plans, and tells which of them serves some values.
 *
 * To use a class, a caller fills in a Choice and calls FindClass().  After a
 * hit it gets the plan from binding.c, and after a miss it shows stock's plan
 * to WeighPlan().  It ends with WatchChoice() and ReleaseClass().  All the
 * while it needs a transaction, a snapshot, the locks of the shape's query,
 * and a shape that cannot be freed.
 *
 * To make a class, a caller fills in a PlanClass, in a context of its own, and
 * gives it to AdmitClass().  This room takes its word that the plan is right
 * for all the values that the class lets through.
 *
 * Any allocation can evict a class that is not held, and only one is held at a
 * time.  The README has the invariants.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * src/backend/abreast/plancache/classes/classes.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef ABREAST_PLANCACHE_CLASSES_H
#define ABREAST_PLANCACHE_CLASSES_H

#include "../internal.h"

#pragma GCC visibility push(hidden)

/*
 * A plan that is not bounded, and costs more than this, gets no class.
 * Planning is a small part of such an execution, so there is little to gain,
 * and a plan that does not fit has much to lose.  The figure is a judgement.
 */
#define MAX_UNBOUNDED_COST	10000.0

/*
 * The most estimates that a class has.  A hit makes every one, and evidence.c
 * has arrays of this size on the stack.
 */
#define MAX_ESTIMATES		256

/*
 * How many sets of values are under suspicion at once.  They are searched one
 * by one for each execution.  One that is displaced has to trip again.
 */
#define MAX_SUSPECTS		8

/*
 * The most partitions that a plan may have.  A hit lists them on the stack,
 * and a trial does some work for each pair.  A plan with more would be too
 * large to keep by default.
 */
#define MAX_SURVIVORS		512

/* What the next of a class's estimates is about, compared with this one. */
typedef enum NextEstimate
{
	NEXT_UNRELATED,
	NEXT_SAME_TABLE,			/* another partition of the same scan */
	NEXT_SAME_PARTITION,
} NextEstimate;

/*
 * Something that the planner works out from values, and chooses its plan by.
 * Its maker may put more after this, for "measure" to read.
 */
typedef struct Estimate
{
	/* a positive number, of which only ratios matter */
	double		(*measure) (const struct Estimate *estimate,
							ParamListInfo params);
	bool		calls_planner;	/* might that fail, or read pages? */
	bool		contrary;		/* might it work against the others? */
	NextEstimate next;

	/* These tell it from others. */
	Oid			relation;
	List	   *clauses;
} Estimate;

/* The estimates for which stock has been seen to choose one plan. */
typedef struct Evidence Evidence;

/* The size that a table or an index had when a plan was made. */
typedef struct RelationSize
{
	Oid			relation;
	BlockNumber blocks;
	BlockNumber pending;		/* pages in the list of a GIN index */
	bool		pooled;			/* is it one of several partitions'? */
} RelationSize;

/* A partitioned table of a plan, and the clauses that can prune it. */
typedef struct PrunedScan
{
	Oid			table;
	bool		locked;			/* is it among the tables of the query? */
	List	   *clauses;
	struct Level *top;			/* what partitions.c keeps, or NULL */
} PrunedScan;

/* The partitions, of every level, that a pruner finds for some values. */
typedef struct Survivors
{
	struct Pruner *pruner;
	uint32		hash;			/* of the tables; never 0 */
	int			count;
	Oid		   *tables;			/* each scan's end with InvalidOid */
	int			new_steps;		/* how many were made to find them */

	/* These are for the set that a class serves. */
	struct PlanClass *class;
	dlist_node	link;			/* in the pruner */
} Survivors;

/* A prefix gives at most a lower bound and an upper one. */
#define MAX_PREFIX_CONDITIONS 2

/*
 * How a pattern becomes one bound on a column of an index.  It has no padding,
 * so two are compared as bytes.
 */
typedef struct PrefixRule
{
	/* what the support function is asked */
	Oid			support;
	Oid			operator;
	Oid			collation;
	Oid			column_type;
	Oid			pattern_type;
	Oid			pattern_collation;
	Oid			opfamily;
	Oid			index_collation;

	/* the conditions that it must give, and which of them has the bound */
	Oid			operators[MAX_PREFIX_CONDITIONS];
	int			nth;
	Oid			bound_type;
} PrefixRule;

/* What a class asks of one input. */
typedef struct InputRule
{
	Const	   *pinned;			/* the value that it must have, or NULL */
	int			twin;			/* or else the input that it must equal */
} InputRule;

/*
 * Values for which an execution has touched far more pages than was expected.
 */
typedef struct Suspect
{
	uint32		values;			/* their hash, or 0 */
	int64		pages;
} Suspect;

/* A plan, and the values that it serves.  It is in the plan's context. */
typedef struct PlanClass
{
	/* AdmitClass() sets these, but for the keys of the dependencies. */
	CacheItem	item;			/* first, so that an item is its class */
	Dependencies dependencies;
	dlist_node	link;			/* in its shape */
	dlist_node	peers;			/* in the bucket of its shape and survivors */
	uint32		family;			/* see AreAkin() */

	/* Its maker sets these. */
	Shape	   *shape;
	CachedPlan *plan;
	PlanLevel	level;			/* LEVEL_BOUNDED or LEVEL_ESTIMATES */
	Environment environment;
	Survivors  *survivors;		/* NULL unless values decide its partitions */
	InputRule  *rules;			/* for each input */
	List	   *operands;		/* made by KeepOperand() */
	List	   *estimates;
	Evidence   *evidence;		/* NULL if it is bounded */
	List	   *locks;			/* beyond those of the query */
	List	   *sizes;			/* made by AddSize() */
	List	   *functions;		/* those that stock would call in planning */
	List	   *views;			/* RTEPermissionInfos that it would check */
	bool		rewrites;		/* would it rewrite a function's body? */
	TransactionId index_xmin;	/* if valid, TransactionXmin must follow it */
	Bitmapset  *params;			/* those that the plan has */
	int			params_for_each_row;
	Cost		full_cost;		/* the greatest of its planned executions */
	bool		needs_constants;	/* is it run as a copy, with constants? */
	bool		has_partitions;

	/* These begin as zero. */
	bool		has_served;
	int64		earlier_runs;	/* of its kept executors, in other sessions */
	int64		ceiling;		/* the most pages of a planned execution */
	int			nsuspects;		/* beyond MAX_SUSPECTS, they wrap round */
	Suspect		suspects[MAX_SUSPECTS];
} PlanClass;

StaticAssertDecl(sizeof(PlanClass) <= MAX_COMPACT_CHUNK,
				 "a class must share a block with its plan");

/* The search for a plan for one execution.  It begins zeroed. */
typedef struct Choice
{
	/* Whoever has the values sets these. */
	ParamListInfo values;
	const TextMatch *match;		/* NULL if the shape has no template */
	bool		needs_cost;		/* will only a point that was planned do? */

	bool		flattened;		/* are some values no longer the caller's? */
	uint32		hash;			/* of the values, or 0 until it is needed */

	Environment environment;	/* must be set before FindClass() */

	List	   *readings;		/* NIL unless a test has cost some work */
	int			pruning_steps;	/* how many were made, and stock makes again */

	/* after a hit */
	PlanClass  *class;			/* it is pinned until ReleaseClass() */
	ParamListInfo params;		/* the values, and then its operands */

	/* after a miss */
	uint32		survivors;		/* their hash, or 0 if none were found */
	bool		weigh;			/* is stock's plan evidence for some class? */
	bool		learn;			/* is it time for a trial? */
	uint64		interval;		/* since the last miss */
	List	   *index_ends;		/* those that stock has read, for a trial */
	PlanClass  *planned;		/* the class that has stock's plan, or NULL */
} Choice;

/* Either may be NULL. */
static inline bool
SamePrefixRule(const PrefixRule *a, const PrefixRule *b)
{
	return a == NULL || b == NULL ?
		a == b : memcmp(a, b, sizeof(PrefixRule)) == 0;
}

static inline bool
SameEstimate(const Estimate *a, const Estimate *b)
{
	return a->measure == b->measure && a->relation == b->relation &&
		equal(a->clauses, b->clauses);
}

static inline uint32
SurvivorsHash(const Survivors *survivors)
{
	return survivors != NULL ? survivors->hash : 0;
}

/* Most executions never need the hash, so it is made on demand. */
static inline uint32
ChoiceHash(Shape *shape, Choice *choice)
{
	if (choice->hash == 0)
		choice->hash = HashValues(shape, choice->values);
	return choice->hash;
}

/* The first suspect that has these values, or NULL. */
static inline Suspect *
FindSuspect(Suspect *suspects, uint32 values)
{
	for (int i = 0; i < MAX_SUSPECTS; i++)
	{
		if (suspects[i].values == values)
			return &suspects[i];
	}
	return NULL;
}

/* class.c */
extern CachedPlan *MakeCachedPlan(MemoryContext context, List *stmts);
extern uint32 PeersHash(const Shape *shape, const Environment *environment,
						uint32 survivors);
extern Reason AdmitClass(PlanClass *class, uint64 interval);
extern void HoldClass(PlanClass *class);
extern void ReleaseClass(void);

/* fit.c */
extern Reason FindClass(Shape *shape, Choice *choice);
extern Cost LeastChosenCost(Choice *choice);

/* weigh.c */
extern void WeighPlan(Shape *shape, Choice *choice, PlannedStmt *stock);
extern void WatchChoice(Shape *shape, Choice *choice, PlannedStmt *stmt);

/* binding.c */
extern bool NeedsConstants(const PlanClass *class);
extern List *PlanWithConstants(Choice *choice);
extern List *ChosenStatements(Choice *choice, CachedPlan **plan,
							  ParamListInfo *params);
extern CachedPlan *MakeTransientPlan(List *stmts, ResourceOwner owner);
extern CachedPlan *ChosenPlan(Choice *choice, ResourceOwner owner);

/* partitions.c */
extern PrunedScan *MakePrunedScan(Oid relid, Index varno, List *clauses);
extern Reason PruneScan(PrunedScan *scan, ParamListInfo params,
						MemoryContext context, uint64 changes,
						Survivors *survivors);

/* pruner.c */
extern bool ScansAreEqual(const PrunedScan *a, const PrunedScan *b);
extern Survivors *KeepSurvivors(const Survivors *found, List *scans);
extern void AddPrunerOperand(struct Pruner *pruner, Expr *expr,
							 bool self_contained);

/* operands.c */
extern List *KeepOperand(List *operands, Expr *expr, Const *pinned,
						 const PrefixRule *prefix, bool self_contained);
extern bool ConstantCanBeKept(const Const *constant);
extern bool HasValue(const Const *wanted, Datum value, bool isnull);
extern Const *MakeValueConst(Param *param, const ParamExternData *value);
extern Node *ParamValue(Param *param, void *params);

/* prefixes.c */
extern List *PrefixConditions(const PrefixRule *rule, Datum pattern);

/* point.c */
extern float *MakePoint(List *estimates, ParamListInfo params);

/* evidence.c */
extern Evidence *MakeEvidence(const float *point, List *estimates, Cost cost,
							  bool delicate);

/* sizes.c */
extern List *AddSize(List *sizes, Oid relid, bool pooled);

/* plan_tree.c */
typedef Node *NodePointer;
typedef void (*PlanVisitor) (Plan *plan, void *context);
typedef Node *(*ParamReplacer) (Param *param, void *context);

extern List *PlanChildren(Plan *plan);
extern void VisitPlans(PlannedStmt *stmt, PlanVisitor visitor, void *context);
extern List *PlanExpressions(Plan *plan);
extern Oid	ScannedIndex(Plan *plan);
extern Reason JudgePlan(PlannedStmt *stmt);
extern bool ContainsExternParam(Node *node, void *context);
extern bool IsBareParam(Node *expr);
extern Node *ReplaceParams(Node *expr, ParamReplacer replacer, void *context);
extern void ReplacePlanParams(PlannedStmt *stmt, ParamReplacer replacer,
							  void *context);
extern bool PlansAgree(PlannedStmt *stock, PlannedStmt *ours,
					   ParamReplacer replacer, void *context);
extern void RepeatParams(PlannedStmt *stock, PlannedStmt *ours);
extern bool PlanHasForeignTable(PlannedStmt *stmt);
extern bool PlanScans(PlannedStmt *stmt, Oid table);
extern bool PlanStopsEarly(PlannedStmt *stmt);
extern int	ParamsForEachRow(PlannedStmt *stmt);
extern Cost FullCost(PlannedStmt *stmt);
extern bool ParamsAreCostly(Cost full_cost, int params_for_each_row);

#pragma GCC visibility pop

#endif							/* ABREAST_PLANCACHE_CLASSES_H */
