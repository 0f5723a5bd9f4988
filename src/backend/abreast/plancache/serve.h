/*-------------------------------------------------------------------------
 *
 * serve.h
 *	  What the entry points share.  They put the three rooms together.
 *
 * No room may include this.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * src/backend/abreast/plancache/serve.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef ABREAST_PLANCACHE_SERVE_H
#define ABREAST_PLANCACHE_SERVE_H

#include "classes/classes.h"
#include "texts/texts.h"
#include "trial/trial.h"

#pragma GCC visibility push(hidden)

/* choose.c */
extern bool HasToastedValue(Shape *shape, ParamListInfo values);
extern Reason ChoosePlan(Shape *shape, Choice *choice);
extern Reason LearnFromPlan(Shape *shape, Choice *choice, PlannedStmt *stock,
							uint64 changes);
extern List *PlanAndLearn(Shape *shape, const char *text, ParamListInfo params,
						  Choice *choice, Reason *reason);

/* executions.c */
extern PlannedStmt *LastGenericPlan;

extern void CountStatement(Shape *shape, int64 query_id, PlanLevel level,
						   Reason reason);
extern Cause CauseOfReason(Shape *shape, Reason reason);
extern void ExpectPlanned(int64 query_id, Reason reason);
extern void ExpectCustomPlan(CachedPlanSource *source, int64 query_id);
extern Reason WhyNotLookedAt(const char *text, CmdType command);
extern Reason WhyCustomPlan(CachedPlanSource *source);
extern void ObserveExecutors(void);

/* custom_plans.c */
extern bool KeepsCustomPlans(CachedPlanSource *source);

/* prepared.c */

/*
 * What we know of a prepared statement.  It is freed with the statement's
 * query.
 */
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
extern CachedPlan *LeaveGenericPlan(CachedPlanSource *source,
									ParamListInfo params, ResourceOwner owner);

/* parse_message.c */
extern void BeginUnnamedChoice(Choice *choice);
extern void GiveSourceItsQuery(CachedPlanSource *source);

/* report.c */
extern void StartNextSessionsReport(void);

/* self_check.c */
#ifdef USE_ASSERT_CHECKING
extern void CheckAnalysis(Entry *entry, ParamListInfo values,
						  const TextMatch *match);
extern void CheckChoice(Shape *shape, Choice *choice);
#else
#define CheckAnalysis(entry, values, match) ((void) 0)
#define CheckChoice(shape, choice) ((void) 0)
#endif

#pragma GCC visibility pop

#endif							/* ABREAST_PLANCACHE_SERVE_H */
