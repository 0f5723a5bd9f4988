/*-------------------------------------------------------------------------
 *
 * trial.h
 *	  Runs the planner to find a plan that is right for more values than one.
 *
 * All of these need a transaction, a snapshot and the locks of the shape's
 * query, and GetPlanningEnvironment() must have found nothing against them.
 *
 * A caller plans a statement with PlanAsStock().  If that reported nothing and
 * ran no unknown code, and ExamineShape() finds no obstacle, it may give the
 * plan to LearnClass().  Only PlanAsStock() reports anything to the client,
 * unless there is a cancel request or a lack of memory.  The README has the
 * invariants.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * src/backend/abreast/plancache/trial/trial.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef ABREAST_PLANCACHE_TRIAL_H
#define ABREAST_PLANCACHE_TRIAL_H

#include "../classes/classes.h"

#pragma GCC visibility push(hidden)

/* inputs.c */
extern Reason ExamineShape(Shape *shape);

/* learn.c */
extern Reason LearnClass(Shape *shape, ParamListInfo values,
						 PlannedStmt *stock, List *index_ends,
						 PlanClass **result);

/* planner_hooks.c */
extern List *PlanAsStock(Query *query, const char *text, int options,
						 ParamListInfo params, bool *ran_unknown_code,
						 List **index_ends);
extern PlannedStmt *PlanAfresh(Shape *shape, ParamListInfo values);

#pragma GCC visibility pop

#endif							/* ABREAST_PLANCACHE_TRIAL_H */
