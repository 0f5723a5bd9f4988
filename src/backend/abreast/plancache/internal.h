/*-------------------------------------------------------------------------
 *
 * internal.h
 *	  What the files of the plan cache share.  The README explains the terms.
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
#include "abreast/plancache.h"
#include "catalog/namespace.h"
#include "nodes/execnodes.h"
#include "nodes/pathnodes.h"
#include "nodes/queryjumble.h"
#include "storage/lockdefs.h"
#include "utils/memutils.h"

/* Longer texts, and texts with more literals, take stock's path. */
#define MAX_TEXT_LENGTH		16384
#define MAX_HOLES			512

/* The most classes that a statement has, for each partition that it meets. */
#define MAX_CLASSES			8

/* settings.c */

typedef enum PlanCacheCounter
{
	/* the first three go by PlanLevel */
	PLANS_HITS = LEVEL_NONE,
	PLANS_PARTITION_HITS,
	PLANS_ADMISSIONS,
	PLANS_CLASSES,
	PLANS_EVICTIONS,
	PLANS_INVALIDATIONS,
	PLANS_OTHER_THAN_STOCK,		/* only the self-check counts this */
} PlanCacheCounter;

/* Why a statement is planned. */
typedef enum Reason
{
	REASON_FIRST_SIGHT,
	REASON_PAUSED,
	REASON_SHAPE,
	REASON_NO_UNIQUE_KEY,
	REASON_EXPRESSION,
	REASON_LITERAL,
	REASON_FUNCTION,
	REASON_MESSAGE,
	REASON_PLAN,
	REASON_NO_PARTITION,
	REASON_SETTING,
	REASON_EXTENSION,
	REASON_LIMIT,
	REASON_VALUES,
	REASON_RANGE,
	REASON_LOCK,
	REASON_CHANGED,
	REASON_NONE,
} Reason;

extern AbreastCounterGroup PlanCacheCounters;
extern AbreastCounterGroup PlanCacheDeclines;
extern int	abreast_plan_cache_entries;
extern int	abreast_plan_cache_tracked;
extern bool abreast_plan_cache_check;

/* environment.c */

/* All that a statement's meaning or plan can depend on, but for the catalogs. */
typedef struct Environment
{
	uint64		settings;		/* a hash of their values */
	Oid			user;
} Environment;

extern uint64 MessageCount;
extern bool MessagesAreMuted;

extern Reason GetAnalysisEnvironment(Environment *environment);
extern Reason GetPlanningEnvironment(Environment *environment);
extern bool AnalysisIsHooked(void);
extern bool PlanningIsHooked(void);
extern bool ExecutionIsWatched(void);

static inline bool
SameEnvironment(const Environment *a, const Environment *b)
{
	return a->settings == b->settings && a->user == b->user;
}

/* dependencies.c */

/* What something rests on in the catalogs. */
typedef struct Dependencies
{
	dlist_node	link;
	bool		valid;
	CachedPlan *plan;			/* is marked invalid along with it */
	List	   *keys;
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

extern List *DependOnRow(List *keys, int cacheid, uint32 hashvalue);
extern List *DependOnRelation(List *keys, Oid relid);
extern List *DependOnType(List *keys, Oid type);
extern List *DependOnQuery(List *keys, Query *query);
extern void WatchDatabaseOwner(void);
extern void WatchDependencies(Dependencies *dependencies);
extern void ForgetDependencies(Dependencies *dependencies);
extern void InvalidateEverything(void);

/* locks.c */
extern List *AddQueryLocks(List *locks, Query *query);
extern List *PlanLocks(PlannedStmt *stmt, Query *query);
extern List *CopyLocks(List *locks);
extern bool TakeLocks(List *locks, Dependencies *dependencies);
extern void DropLocks(List *locks, int count);

/* text.c */

typedef enum HoleKind
{
	HOLE_COMMENT,
	HOLE_INTEGER,
	HOLE_DECIMAL,
	HOLE_STRING,
} HoleKind;

/* A stretch of a statement's text that may differ from one time to the next. */
typedef struct Hole
{
	HoleKind	kind;
	int			start;
	int			length;

	/* for a literal */
	bool		negative;		/* does a minus sign before it belong to it? */
	bool		unstable;		/* can the same text give another value? */
	bool		fixed;			/* is it only read to see that it has not? */
	Oid			input;
	Oid			ioparam;
	Const	   *learned;
} Hole;

typedef struct Template
{
	const char *text;
	int			length;
	int			nholes;
	Hole	   *holes;			/* in the order of the text */
} Template;

/* A text that fits a template. */
typedef struct TextMatch
{
	const char *text;
	int			shifts[MAX_HOLES];	/* how far the end of each hole has moved */
} TextMatch;

static inline bool
HoleIsInput(const Hole *hole)
{
	return hole->kind != HOLE_COMMENT && !hole->fixed;
}

static inline void
SetValue(ParamExternData *param, Oid type, Datum value, bool isnull, uint16 flags)
{
	param->value = value;
	param->isnull = isnull;
	param->pflags = flags;
	param->ptype = type;
}

static inline int
HoleLocation(const Hole *hole)
{
	return hole->start - hole->negative;
}

extern bool HashText(const char *text, int *length, uint32 *hash);
extern int	FindTokens(const char *text, Hole *holes);
extern bool MatchText(const Template *template, const char *text, int length, TextMatch *match);
extern bool ReadLiteral(const Hole *hole, const char *token, int length, Datum *value);
extern Reason ReadLiterals(const Template *template, const TextMatch *match, ParamExternData *values);
extern int	MoveLocation(const Template *template, const TextMatch *match, int location);

/* holes.c */
extern Reason MakeTemplate(Template *template, const char *text, Query *query, bool rewritten);
extern List **FindConstants(const Template *template, Query *query);

/* admission.c */
extern Reason NoteSighting(uint32 hash, uint64 *interval);
extern void NoteAttempt(uint32 hash, Reason failure);
extern void NoteRepaid(uint32 hash);

/* shape.c */

/* A parameter or literal of a statement. */
typedef struct Input
{
	int			id;				/* its number in a list of values */
	int			location;		/* of a literal, or -1 */
	Oid			type;
	int16		typlen;
	bool		typbyval;
	bool		varies;			/* has it been seen with two values? */
	bool		pinned;			/* does the planner need its value? */
	int			twin;			/* the first input that has always been equal */
	uint32		hash;			/* of its value, until it varies */
} Input;

/* A query whose plans can be remembered.  It is in the query's context. */
typedef struct Shape
{
	Query	   *query;
	const char *kind;
	const char *text;
	MemoryContext context;
	Size		bytes;			/* of its entry, or 0 if it has none */
	int			cursor_options;
	int			nparams;		/* the highest number of a client's parameter */
	int			nvalues;		/* that, and the literals after it */
	int			ninputs;
	Input	   *inputs;
	bool		hides_literals; /* can the executor be given no literals? */

	/* Set by ExamineShape(). */
	bool		examined;
	struct PartitionRoutes *routes;

	dlist_node	link;
	dlist_head	classes;		/* most recently used first */
	Reason		obstacle;		/* why it never gets a class */
	Reason		reason;			/* why it has none for some values */
	bool		observed;
	int			credit;
	int			failures;
	uint64		last_miss;		/* a value of CacheClock */
	uint64		interval;		/* between the last two misses */
	int64		calls[NUM_PLAN_LEVELS];
} Shape;

extern uint64 ShapesFreed;

extern void InitShape(Shape *shape, Query *query, const Template *template, int nparams);
extern void RegisterShape(Shape *shape);
extern void FreeShape(Shape *shape);
extern void ObserveInputs(Shape *shape, ParamListInfo values, bool all_vary);
extern bool FetchParams(Shape *shape, ParamListInfo params, ParamListInfo values);

/* inputs.c */
extern Reason ExamineShape(Shape *shape);
extern bool PinInputsIn(Shape *shape, Node *expr);
extern Query *ParameteriseQuery(Shape *shape, const int *numbers);

/* operands.c */

/*
 * An expression that the planner would evaluate, and that can change.  A class
 * has NULL in place of one that is not needed.
 */
typedef struct Operand
{
	Expr	   *expr;			/* of inputs, constants and functions */
	int			uses;			/* in a trial, less those within other
								 * operands */
	bool		needed;			/* must it be evaluated for each execution? */
	Const	   *pinned;			/* the value that it must have, or NULL */
	int			input_id;		/* if it is just that input, or 0 */
	ExprState  *state;
} Operand;

typedef enum Foldability
{
	FOLDS_NEVER,
	FOLDS_FOR_ESTIMATES,
	FOLDS_ALWAYS,
} Foldability;

extern bool ContainsExternParam(Node *node, void *context);
extern bool IsWidening(Oid function);
extern bool ConstantCanBeKept(const Const *constant);
extern Foldability HowFoldable(Node *expr);
extern Const *TryFolding(Expr *expr, Oid type, int32 typmod, Oid collation);
extern bool CanFailOrBeNull(Expr *expr);
extern List *KeepOperands(List *operands);
extern bool EvaluateOperands(List *operands, ParamListInfo values, NullableDatum *results);
extern Const *MakeValueConst(Expr *expr, Datum value, bool isnull);
extern bool HasValue(const Const *wanted, Datum value, bool isnull);

/* equalities.c and ranges.c */

/* An estimate of selectivity that the planner made from operands. */
typedef struct Estimate
{
	/* by what factor it would differ for these values of the operands */
	double		(*change) (struct Estimate *estimate, const NullableDatum *operands);
	int			operands[2];	/* or -1 */
} Estimate;

/* A comparison of a column, or of an expression over one table, with a value. */
typedef struct Comparison
{
	PlannerInfo *root;
	struct VariableStatData *column;
	Oid			operator;		/* with the column on its left */
	Oid			collation;
	bool		is_array;
	int			operand;		/* or -1 for a constant */
	Const	   *value;
} Comparison;

extern bool MakeEqualityEstimate(const Comparison *comparison, bool negated, MemoryContext context,
								 Estimate **estimate);
extern List *AddBound(List *bounds, const Comparison *comparison, Node *clause, double selectivity);
extern bool AddRangeEstimates(List *bounds, MemoryContext context, List **estimates, List **unclassed);

static inline double
ChangeFactor(double a, double b)
{
	return a > b ? a / b : b / a;
}

/* partitions.c */

/* The tables from below a partitioned table down to a leaf. */
typedef struct PartitionRoute
{
	int			length;
	Oid			tables[8];
} PartitionRoute;

extern struct PartitionRoutes *MakePartitionRoutes(Query *query, MemoryContext context);
extern bool FindPartitionRoute(struct PartitionRoutes *routes, MemoryContext context,
							   ParamListInfo values, PartitionRoute *route);

static inline Oid
RouteLeaf(const PartitionRoute *route)
{
	return route->length > 0 ? route->tables[route->length - 1] : InvalidOid;
}

/* plan_tree.c */
typedef Node *NodePointer;
typedef void (*PlanVisitor) (Plan *plan, void *context);
typedef Node *(*ParamReplacer) (Param *param, void *context);

extern List *PlanChildren(Plan *plan);
extern void VisitPlans(PlannedStmt *stmt, PlanVisitor visitor, void *context);
extern List *PlanExpressions(Plan *plan);
extern Oid	ScannedIndex(Plan *plan);
extern Reason JudgePlan(PlannedStmt *stmt);
extern Node *ReplaceParams(Node *expr, ParamReplacer replacer, void *context);
extern void ReplacePlanParams(PlannedStmt *stmt, ParamReplacer replacer, void *context);
extern bool PlansAgree(PlannedStmt *stock, PlannedStmt *ours, ParamReplacer replacer, void *context);
extern bool ParamsAreCostly(PlannedStmt *stmt, int nvalues);

/* bounds.c */
extern bool PlanIsBounded(PlannedStmt *stmt, int nvalues, List *operands, List **small_tables);

/* class.c */

/* What a class asks of one input. */
typedef struct InputRule
{
	Const	   *pinned;			/* the value that it must have, or NULL */
	int			twin;			/* or else the input that it must equal */
} InputRule;

typedef struct TableSize
{
	Oid			table;
	BlockNumber blocks;
} TableSize;

/* A plan, and the values that it serves.  It is in the plan's context. */
typedef struct PlanClass
{
	CacheItem	item;
	Dependencies dependencies;
	dlist_node	link;
	Shape	   *shape;
	CachedPlan *plan;
	PlanLevel	level;
	Environment environment;
	Oid			leaf;			/* the partition that it is for, if any */
	InputRule  *rules;			/* for each input */
	List	   *operands;
	List	   *estimates;
	List	   *locks;			/* beyond those of the query */
	List	   *sizes;
	TransactionId index_xmin;	/* TransactionXmin must follow this, if valid */
	bool		has_params;
	bool		needs_constants;	/* is it run as a copy without parameters? */
	bool		has_served;
} PlanClass;

/* A plan for one execution. */
typedef struct Choice
{
	PlanClass  *class;			/* it is pinned until ReleaseClass() */
	ParamListInfo values;
	NullableDatum *operands;
} Choice;

extern MemoryContext MakeCompactContext(const char *name);
extern CachedPlan *MakeCachedPlan(MemoryContext context, List *stmts);
extern Reason AdmitClass(PlanClass *class, uint64 interval);
extern void DropClass(PlanClass *class);
extern Reason FindClass(Shape *shape, const Environment *environment, Oid leaf, Choice *choice);
extern void ReleaseClass(void);
extern Node *ChoiceValue(Param *param, void *choice);
extern List *PlanWithConstants(Choice *choice);

/* planner_hooks.c */

/* One run of the planner with parameters in place of the inputs that vary. */
typedef struct Trial
{
	Shape	   *shape;
	const PartitionRoute *route;
	MemoryContext context;		/* of the class that it may become */
	ParamListInfo hints;		/* the values, and then the operands' */
	List	   *operands;
	int			stable_operands;	/* how often one has been met */
	List	   *comparisons;	/* those that have been noted */
	List	   *estimates;
	List	   *bounds;
	List	   *unclassed;		/* operands whose estimates we cannot follow */
	List	   *keys;			/* of the statistics that were read */
	bool		pinned_more;	/* would another trial go differently? */
	Reason		failure;
} Trial;

#define MAX_OPERANDS 1024

extern List *PlanAsStock(Query *query, const char *text, int options, ParamListInfo params,
						 bool *ran_unknown_code);
extern PlannedStmt *RunTrial(Trial *trial, Query *query);

/* trial_operands.c */
extern int	AddOperand(Trial *trial, Expr *expr);
extern Const *TrialValue(Trial *trial, int operand);
extern Node *HintValue(Param *param, void *trial);
extern void PinOperand(Trial *trial, int number);
extern void PinTrialInputs(Trial *trial, Node *expr);
extern void ExpandPlanOperands(Trial *trial, PlannedStmt *stmt);
extern Node *ReplaceOperand(Trial *trial, Node *node);

/* trial_clauses.c */
extern void NoteTrialClause(Trial *trial, PlannerInfo *root, Node *clause, int varRelid);

/* learn.c */
extern Reason LearnClass(Shape *shape, ParamListInfo values, const PartitionRoute *route,
						 PlannedStmt *stock, PlanClass **result);

/* choose.c */
extern Reason ChoosePlan(Shape *shape, Choice *choice, bool *learn);
extern List *PlanAndLearn(Shape *shape, Query *query, const char *text, ParamListInfo params,
						  Choice *choice, Reason *reason);
extern List *ChosenStatements(Choice *choice, Query *query);

/* entry.c */

/* A text, and the query that it means.  It is in its shape's context. */
typedef struct Entry
{
	CacheItem	item;
	Dependencies dependencies;
	dlist_node	link;
	bool		dropped;
	bool		repaid;
	uint32		hash;
	Environment environment;
	SearchPathMatcher *search_path;
	Template	template;
	List	  **constants;		/* for each hole, its Consts in the query */
	ParseLoc	stmt_location;
	ParseLoc	stmt_len;
	NodeTag		raw_type;
	JumbleState *jumble;		/* or NULL */
	List	   *locks;
	Shape		shape;

	/* for an unnamed statement; ndeclared is -1 for a simple query */
	int			ndeclared;
	Oid		   *declared_types;
	Oid		   *param_types;
	TupleDesc	result_desc;
	List	   *query_list;
	List	   *relations;
	List	   *inval_items;
	bool		row_security;
} Entry;

/* The cache's part in one text that the client has sent. */
typedef struct Request
{
	Reason		reason;			/* REASON_NONE for a hit, or one to be learned */
	int			length;
	uint32		hash;
	Environment environment;
	int			ndeclared;
	Oid		   *declared_types;
	uint64		interval;
	uint64		messages;
	TextMatch	match;
} Request;

/* The entry of the current simple query, or of the unnamed statement. */
extern Entry *HeldEntry;

extern void FindEntry(Request *request, const char *text);
extern ParamListInfo UseEntry(Request *request);
extern void SetEntryLiterals(Entry *entry, ParamListInfo values);
extern RawStmt *EntryRawStatement(Entry *entry);
extern Reason AdmitEntry(Entry *entry, uint64 interval);
extern void ReleaseEntry(void);
extern void LimitEntries(int limit);

/* analysis.c */
extern List *AnalyseAndLearn(Request *request, RawStmt *raw, const char *text, Oid **types, int *ntypes);

/* parse_message.c */
extern ParamListInfo UnnamedLiterals;

/* usage.c */
extern Size UsageShmemSize(void);
extern void UsageShmemInit(void);
extern void CountStatement(Shape *shape, int64 query_id, PlanLevel level, Reason reason);

/* self_check.c */
#ifdef USE_ASSERT_CHECKING
extern void CheckAnalysis(Entry *entry, const char *source);
extern void CheckChoice(Shape *shape, Choice *choice);
#else
#define CheckAnalysis(entry, source) ((void) 0)
#define CheckChoice(shape, choice) ((void) 0)
#endif

#endif							/* ABREAST_PLANCACHE_INTERNAL_H */
