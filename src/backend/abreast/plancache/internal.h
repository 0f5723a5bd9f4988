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
#include "abreast/tripwire.h"
#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "nodes/execnodes.h"
#include "nodes/pathnodes.h"
#include "nodes/queryjumble.h"
#include "storage/lockdefs.h"
#include "utils/memutils.h"

/* Longer texts, and texts with more literals, take stock's path. */
#define MAX_TEXT_LENGTH		16384
#define MAX_HOLES			512

/* A prepared statement with more parameters gets no class. */
#define MAX_INPUTS			2048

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
	PLANS_WIDENINGS,
	PLANS_CUTS,
	PLANS_TRIPS,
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

/* guard.c */
typedef bool (*GuardedWork) (void *arg);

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

extern List *DependOnRow(List *keys, int cacheid, uint32 hashvalue);
extern List *DependOnRelation(List *keys, Oid relid);
extern List *DependOnType(List *keys, Oid type);
extern List *DependOnQuery(List *keys, Query *query);
extern void WatchDatabaseOwner(void);
extern void SetDependencies(Dependencies *dependencies, List *keys);
extern void WatchDependencies(Dependencies *dependencies, CacheItem *item);
extern void ForgetDependencies(Dependencies *dependencies);
extern void InvalidateEverything(void);

/* locks.c */
extern List *AddLock(List *locks, Oid relation, LOCKMODE mode);
extern List *AddQueryLocks(List *locks, Query *query);
extern List *PlanLocks(PlannedStmt *stmt, Query *query);
extern List *CopyLocks(List *locks);
extern bool TakeLocks(List *locks, Dependencies *dependencies);
extern bool LockForPlanning(CachedPlan *plan);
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
	bool		proven;			/* has analysis agreed for another value? */
	Oid			input;
	Oid			ioparam;
	int32		typmod;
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
extern void ProveHoles(Template *template, const ParamExternData *values);
extern int	MoveLocation(const Template *template, const TextMatch *match, int location);

/* holes.c */
extern Reason MakeTemplate(Template *template, const char *text, Query *query, List *modified, bool rewritten);

/* admission.c */
extern Reason NoteSighting(uint32 hash, uint64 *interval);
extern void NoteAttempt(uint32 hash, Reason failure);
extern void NoteRepaid(uint32 hash);
extern uint64 NoteMiss(uint32 hash);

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
	Query	   *query;			/* never written, nor run (PLANCACHE-13) */
	const Template *template;	/* or NULL */
	const char *kind;
	const char *text;
	MemoryContext context;
	Size		bytes;			/* of its entry, or 0 if it has none */
	int			cursor_options;
	int			nparams;		/* the highest number of a client's parameter */
	int			nvalues;		/* that, and the literals after it */
	int			ninputs;
	int			nparam_inputs;	/* these come first, in order of number */
	Input	   *inputs;

	/* Set by ExamineShape(). */
	bool		examined;
	struct PartitionRoutes *routes;

	dlist_node	link;
	dlist_head	classes;
	Reason		obstacle;		/* why it never gets a class */
	Reason		reason;			/* why it has none for some values */
	bool		observed;
	uint32		families;		/* how many its classes have had */

	/* What choose.c goes by. */
	int			credit;
	int			failures;		/* trials since a class first served */
	int			waste;			/* tests of its classes that hits have not
								 * repaid */
	int			rest;			/* executions to let pass without a test */
	int			surprises;		/* other plans for the very same estimates */
	Size		class_bytes;	/* of the last class that was made */
	int64		calls[NUM_PLAN_LEVELS];
} Shape;

extern uint64 ShapesFreed;

extern void InitShape(Shape *shape, Query *query, const Template *template, int nparams);
extern void RegisterShape(Shape *shape);
extern void FreeShape(Shape *shape);
extern void ObserveInputs(Shape *shape, ParamListInfo values, bool all_vary);
extern bool FetchParams(Shape *shape, ParamListInfo params, ParamListInfo values);
extern bool FlattenValues(Shape *shape, ParamListInfo values);
extern uint32 HashValues(Shape *shape, ParamListInfo values);

/* instance.c */
extern int	InputOf(const Shape *shape, const Node *node);
extern Query *InstantiateQuery(const Shape *shape, ParamListInfo values, const TextMatch *match);
extern Query *ParameteriseQuery(const Shape *shape, ParamListInfo values, const int *numbers);
extern void MoveLocations(const Shape *shape, const TextMatch *match, Node *expr);
extern void PlaceStatement(const Shape *shape, const TextMatch *match, ParseLoc *location, ParseLoc *length);

/* inputs.c */
extern Reason ExamineShape(Shape *shape);
extern bool PinInputsIn(Shape *shape, Node *expr);

/* folding.c */

typedef enum Foldability
{
	FOLDS_NEVER,
	FOLDS_FOR_ESTIMATES,
	FOLDS_ALWAYS,
} Foldability;

extern bool ContainsExternParam(Node *node, void *context);
extern bool IsWidening(Oid function);
extern Foldability HowFoldable(Node *expr);
extern bool IsSelfContained(Node *expr);
extern bool CanFailOrBeNull(Expr *expr);
extern List *AddFunctions(List *functions, Node *expr);

/* operands.c */

/*
 * An expression that the planner would evaluate, and that can change.  Operands
 * are the parameters that follow a shape's values.
 */
typedef struct Operand
{
	Expr	   *expr;			/* of inputs, constants and functions */
	int			uses;			/* in a trial, less those within other
								 * operands */
	bool		needed;			/* must it be evaluated for each execution? */
	Const	   *pinned;			/* the value that it must have, or NULL */
	ExprState  *state;			/* NULL if it is compiled for each execution */
} Operand;

extern bool ConstantCanBeKept(const Const *constant);
extern Const *TryFolding(Expr *expr, Oid type, int32 typmod, Oid collation);
extern List *KeepOperands(List *operands);
extern bool OperandsAreEqual(List *a, List *b);
extern ParamListInfo EvaluateOperands(List *operands, ParamListInfo values);
extern Const *MakeValueConst(Param *param, const ParamExternData *value);
extern Node *ParamValue(Param *param, void *params);
extern bool HasValue(const Const *wanted, Datum value, bool isnull);

/* equalities.c and estimator.c */

/* Something that the planner works out from values, and chooses its plan by. */
typedef struct Estimate
{
	/* a positive number, of which only ratios matter */
	double		(*measure) (const struct Estimate *estimate, ParamListInfo params);
	bool		calls_planner;	/* might that fail, or read pages? */

	/* These tell it from others. */
	Oid			relation;
	List	   *clauses;
} Estimate;

typedef enum NoteKind
{
	NOTE_EQUALITY,				/* the selectivity of "=" or "<>" */
	NOTE_SELECTIVITY,			/* that of any clause, or of a range's bounds */
	NOTE_LENGTH,				/* the length of a list */
	NOTE_GIN_KEYS,				/* what a GIN index would search for */
} NoteKind;

/* An estimate that a trial has made.  Each value in its clauses is a Param or a Const. */
typedef struct Note
{
	NoteKind	kind;
	List	   *clauses;		/* for a length, just the Param */
	PlannerInfo *root;
	RelOptInfo *rel;
	int			varRelid;
	Node	   *column;			/* or an expression over that table */
	bool		followed;		/* if not, its values must be pinned */
	IndexOptInfo *index;		/* for keys */
	int			index_column;
} Note;

/* The arguments of a clause that compares two things, or NIL. */
static inline List *
ComparedArguments(Node *clause)
{
	if (IsA(clause, OpExpr) || IsA(clause, DistinctExpr))
		return list_length(((OpExpr *) clause)->args) == 2 ? ((OpExpr *) clause)->args : NIL;
	return IsA(clause, ScalarArrayOpExpr) ? ((ScalarArrayOpExpr *) clause)->args : NIL;
}

/* The parameter that an expression is, whatever its label, or NULL. */
static inline Param *
BareParam(Node *expr)
{
	while (IsA(expr, RelabelType))
		expr = (Node *) ((RelabelType *) expr)->arg;
	return IsA(expr, Param) && ((Param *) expr)->paramkind == PARAM_EXTERN ? (Param *) expr : NULL;
}

static inline bool
SameEstimate(const Estimate *a, const Estimate *b)
{
	return a->measure == b->measure && a->relation == b->relation && equal(a->clauses, b->clauses);
}

extern bool IsBound(Node *clause);
extern double SelectivityOdds(double selectivity, double tuples);
extern bool MakeEstimate(const Note *note, ParamListInfo params, MemoryContext context,
						 Estimate **estimate, List **locks);
extern float *MakePoint(List *estimates, ParamListInfo params);
extern bool MakeEqualityEstimate(const Note *note, MemoryContext context, Estimate **estimate);

/* evidence.c */

/* The estimates for which stock has been seen to choose one plan. */
typedef struct Evidence Evidence;

#define MAX_ESTIMATES 64

extern Evidence *MakeEvidence(const float *point, int dimensions, Cost cost, bool delicate);
extern bool EvidenceCovers(const Evidence *evidence, const float *point);
extern bool AddEvidence(Evidence *evidence, const float *point, Cost cost, List *rivals);
extern bool EvidenceHasPoint(const Evidence *evidence, const float *point);
extern Cost LeastCost(const Evidence *evidence, const float *point);
extern bool RefuteEvidence(Evidence *evidence, const float *point);

/* sizes.c */

/* The size that a table or an index had when a plan was made. */
typedef struct RelationSize
{
	Oid			relation;
	BlockNumber blocks;
	BlockNumber pending;		/* pages in the list of a GIN index */
} RelationSize;

extern List *AddSize(List *sizes, Oid relid);
extern bool SizesFit(List *sizes);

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
extern bool PlanHasForeignTable(PlannedStmt *stmt);
extern bool PlanScans(PlannedStmt *stmt, Oid table);
extern bool PlanStopsEarly(PlannedStmt *stmt);
extern int	ParamsForEachRow(PlannedStmt *stmt);
extern Cost FullCost(PlannedStmt *stmt);
extern bool ParamsAreCostly(Cost full_cost, int params_for_each_row);

/* bounds.c */
extern bool PlanIsBounded(PlannedStmt *stmt, int nvalues, List *operands, List **small_tables);

/* class.c */

/* What a class asks of one input. */
typedef struct InputRule
{
	Const	   *pinned;			/* the value that it must have, or NULL */
	int			twin;			/* or else the input that it must equal */
} InputRule;

/* Values for which an execution has touched far more pages than was expected. */
typedef struct Suspect
{
	uint32		values;			/* their hash, or 0 */
	int64		pages;
} Suspect;

#define MAX_SUSPECTS 8

/* A plan, and the values that it serves.  It is in the plan's context. */
typedef struct PlanClass
{
	CacheItem	item;
	Dependencies dependencies;
	dlist_node	link;			/* in its shape */
	dlist_node	peers;			/* in the bucket of its shape and leaf */
	Shape	   *shape;
	CachedPlan *plan;
	PlanLevel	level;
	Environment environment;
	Oid			leaf;			/* the partition that it is for, if any */
	InputRule  *rules;			/* for each input */
	List	   *operands;
	List	   *estimates;
	uint32		family;			/* is shared by those with equal operands and
								 * estimates */
	Evidence   *evidence;		/* NULL if it is bounded */
	List	   *locks;			/* beyond those of the query */
	List	   *sizes;
	List	   *functions;		/* those that stock would call while planning */
	List	   *views;			/* RTEPermissionInfos that it would check */
	TransactionId index_xmin;	/* TransactionXmin must follow this, if valid */
	Bitmapset  *params;			/* those that the plan has */
	int			params_for_each_row;
	Cost		full_cost;		/* the greatest of its planned executions */
	bool		needs_constants;	/* is it run as a copy without parameters? */
	bool		has_served;

	/* the tripwire */
	int64		ceiling;		/* the most pages of a planned execution */
	int			nsuspects;		/* beyond MAX_SUSPECTS, they wrap round */
	Suspect		suspects[MAX_SUSPECTS];
} PlanClass;

/* What one execution's values come to for the classes of a family. */
typedef struct Reading
{
	uint32		family;
	ParamListInfo params;		/* with the operands; NULL if those do not fit */
	float	   *point;			/* the estimates, once they have been made */
} Reading;

/* The search for a plan for one execution.  The caller sets the first three fields. */
typedef struct Choice
{
	ParamListInfo values;
	const TextMatch *match;		/* NULL if the shape has no template */
	bool		needs_cost;		/* will only a point that was planned do? */
	bool		flattened;		/* are some of them no longer the caller's? */
	uint32		hash;			/* of the values, or 0 until it is needed */

	Environment environment;
	PartitionRoute route;
	List	   *readings;

	/* after a hit */
	PlanClass  *class;			/* it is pinned until ReleaseClass() */
	ParamListInfo params;		/* the values, and then its operands */

	/* after a miss */
	bool		weigh;			/* is stock's plan evidence for some class? */
	bool		learn;			/* is it time for a trial? */
	uint64		interval;		/* since the last miss */
	PlanClass  *planned;		/* the class that has stock's plan, or NULL */
} Choice;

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

extern MemoryContext MakeCompactContext(const char *name);
extern CachedPlan *MakeCachedPlan(MemoryContext context, List *stmts);
extern uint32 PeersHash(const Shape *shape, Oid leaf);
extern dlist_head *PeersOf(const Shape *shape, Oid leaf);
extern Reason AdmitClass(PlanClass *class, uint64 interval);
extern void DropClass(PlanClass *class);
extern void HoldClass(PlanClass *class);
extern void ReleaseClass(void);

/* fit.c */
extern Reading *ReadingFor(PlanClass *class, Choice *choice);
extern Reason FindClass(Shape *shape, Choice *choice);

/* weigh.c */
extern void WeighPlan(Shape *shape, Choice *choice, PlannedStmt *stock);
extern void WatchChoice(Shape *shape, Choice *choice, PlannedStmt *stmt);

/* binding.c */
extern bool NeedsConstants(const PlanClass *class);
extern List *PlanWithConstants(Choice *choice);
extern List *ChosenStatements(Choice *choice);
extern CachedPlan *MakeTransientPlan(List *stmts, ResourceOwner owner);
extern CachedPlan *ChosenPlan(Choice *choice, ResourceOwner owner);

/* planner_hooks.c */

/*
 * A run of the planner that stock would not have made.  Unless it is plain, it
 * has parameters in place of the inputs that vary.
 */
typedef struct Trial
{
	Shape	   *shape;
	bool		plain;
	const PartitionRoute *route;
	PlannedStmt *stock;
	MemoryContext scratch;		/* for all that the hooks allocate */
	ParamListInfo hints;		/* the values, and then the operands' */
	List	   *operands;
	int			stable_operands;	/* how often one has been met */
	List	   *functions;		/* those that were called for folding */
	List	   *notes;
	List	   *indexes;		/* RelationLocks of those that were costed */
	bool		needs_estimates;	/* could one of them raise an error? */
	List	   *keys;			/* of the statistics that were read */
	bool		pinned_more;	/* would another trial go differently? */
	Reason		failure;
} Trial;

#define MAX_OPERANDS 1024

extern List *PlanAsStock(Query *query, const char *text, int options, ParamListInfo params,
						 bool *ran_unknown_code);
extern PlannedStmt *RunTrial(Trial *trial, Query *query);
extern PlannedStmt *PlanAfresh(Shape *shape, ParamListInfo values);

/* trial_operands.c */
extern int	AddOperand(Trial *trial, Expr *expr);
extern Node *AsParameter(Trial *trial, Node *expr);
extern void PinOperand(Trial *trial, int number);
extern void PinTrialInputs(Trial *trial, Node *expr);
extern void PinTrialValues(Trial *trial, Node *expr);
extern bool HasFixedLength(Trial *trial, Node *list);
extern void PinListSize(Trial *trial, Node *list, int threshold);
extern Node *ReplaceOperand(Trial *trial, Node *node);
extern void CompactOperands(Trial *trial, PlannedStmt *stmt);

/* trial_clauses.c */
extern void NoteTrialClause(Trial *trial, PlannerInfo *root, Node *clause, int varRelid);
extern void NoteTrialRanges(Trial *trial, PlannerInfo *root, List *clauses, int varRelid);
extern void NoteTrialLength(Trial *trial, Node *list);
extern void NoteTrialIndex(Trial *trial, PlannerInfo *root, IndexPath *path);

/* learn.c */

/* A plan that costs more gains too little from a class to be worth any risk. */
#define MAX_UNBOUNDED_COST 10000.0

extern Reason LearnClass(Shape *shape, ParamListInfo values, const PartitionRoute *route,
						 PlannedStmt *stock, PlanClass **result);

/* choose.c */
extern Reason ChoosePlan(Shape *shape, Choice *choice);
extern Reason LearnFromPlan(Shape *shape, Choice *choice, PlannedStmt *stock, uint64 changes);
extern List *PlanAndLearn(Shape *shape, const char *text, ParamListInfo params, Choice *choice, Reason *reason);

/* prepared.c */

/* What we know of a prepared statement.  It is freed with the statement's query. */
typedef struct Prepared
{
	dlist_node	link;
	CachedPlanSource *source;
	MemoryContextCallback freed;
	Shape		shape;			/* zeroed until PreparedShape() */
	struct Doubts *doubts;		/* of its generic plan, or NULL */
} Prepared;

extern Prepared *FindPrepared(CachedPlanSource *source, bool create);
extern Shape *PreparedShape(Prepared *prepared, int nparams);

/* generic_plans.c */
extern CachedPlan *LeaveGenericPlan(CachedPlanSource *source, ParamListInfo params, ResourceOwner owner);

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
	bool		proving;		/* is the held entry to be compared with
								 * analysis? */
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
extern void ProveEntry(Request *request, List *queries);
extern RawStmt *EntryRawStatement(Entry *entry);
extern Reason AdmitEntry(Entry *entry, uint64 interval);
extern void ReleaseEntry(void);
extern void LimitEntries(int limit);

/* analysis.c */
extern List *AnalyseAndLearn(Request *request, RawStmt *raw, const char *text, Oid **types, int *ntypes);

/* parse_message.c */
extern void BeginUnnamedChoice(Choice *choice);
extern void GiveSourceItsQuery(CachedPlanSource *source);

/* usage.c */
extern Size UsageShmemSize(void);
extern void UsageShmemInit(void);
extern void CountStatement(Shape *shape, int64 query_id, PlanLevel level, Reason reason);

/* self_check.c */
#ifdef USE_ASSERT_CHECKING
extern void CheckAnalysis(Entry *entry, ParamListInfo values, const TextMatch *match);
extern void CheckChoice(Shape *shape, Choice *choice);
#else
#define CheckAnalysis(entry, values, match) ((void) 0)
#define CheckChoice(shape, choice) ((void) 0)
#endif

#endif							/* ABREAST_PLANCACHE_INTERNAL_H */
