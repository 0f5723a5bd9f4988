/*-------------------------------------------------------------------------
 *
 * private.h
 *	  What the files of classes/ share, and no others may see.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * src/backend/abreast/plancache/classes/private.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef ABREAST_PLANCACHE_CLASSES_PRIVATE_H
#define ABREAST_PLANCACHE_CLASSES_PRIVATE_H

#include "classes.h"

#pragma GCC visibility push(hidden)

/*
 * What one execution's values come to for the classes of a family.  Those
 * have the same operands and estimates, so the work is done for only one.
 */
typedef struct Reading
{
	uint32		family;
	ParamListInfo params;		/* with the operands; NULL if they misfit */
	float	   *point;			/* the estimates, once they have been made */
} Reading;

/* binding.c */
extern ParamListInfo BoundValues(PlannedStmt *stmt);

/*
 * Is a class one of a shape's for this environment, and for these survivors,
 * which may be NULL?
 */
static inline bool
IsPeer(const PlanClass *class, const Shape *shape,
	   const Environment *environment, const Survivors *survivors)
{
	const Survivors *own = class->survivors;

	if (class->shape != shape ||
		!SameEnvironment(&class->environment, environment))
		return false;
	if (survivors == NULL || own == NULL)
		return own == survivors;
	return own->pruner == survivors->pruner && own->count == survivors->count &&
		memcmp(own->tables, survivors->tables, own->count * sizeof(Oid)) == 0;
}

/* class.c */
extern dlist_head *PeersOf(const Shape *shape, const Environment *environment,
						   uint32 survivors);
extern void DropClass(PlanClass *class);

/* fit.c */
extern Reading *ReadingFor(PlanClass *class, Choice *choice);

/* pruner.c */
extern bool JoinPruner(PlanClass *class);
extern void LeavePruner(PlanClass *class);
extern PlanClass *ClassOfPruner(Shape *shape, int n);
extern Reason FindSurvivors(Survivors *survivors, ParamListInfo values);

/* operands.c */
extern bool OperandsAreEqual(List *a, List *b);
extern ParamListInfo EvaluateOperands(List *operands, ParamListInfo values);

/* prefixes.c */
extern bool ApplyPrefixRule(const PrefixRule *rule, Datum *value,
							List **conditions);

/* evidence.c */
extern bool EvidenceCovers(const Evidence *evidence, const float *point);
extern bool AddEvidence(Evidence *evidence, const float *point, Cost cost,
						List *rivals);
extern bool EvidenceHasPoint(const Evidence *evidence, const float *point);
extern Cost LeastCost(const Evidence *evidence, const float *point);
extern bool RefuteEvidence(Evidence *evidence, const float *point);

/* sizes.c */
extern bool SizesFit(List *sizes);

#ifdef USE_ASSERT_CHECKING
extern void AssertClassIsSound(PlanClass *class);
extern void AssertEvidenceIsSound(const Evidence *evidence, int dimensions);
#else
#define AssertClassIsSound(class) ((void) 0)
#define AssertEvidenceIsSound(evidence, dimensions) ((void) 0)
#endif

#pragma GCC visibility pop

#endif							/* ABREAST_PLANCACHE_CLASSES_PRIVATE_H */
