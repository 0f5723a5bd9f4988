/*-------------------------------------------------------------------------
 *
 * executor_reuse_exports.h
 *	  The functions of PostgreSQL's plan nodes that a patch makes public, and
 *	  what they call of ours.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * src/include/abreast/executor_reuse_exports.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef ABREAST_EXECUTOR_REUSE_EXPORTS_H
#define ABREAST_EXECUTOR_REUSE_EXPORTS_H

#include "nodes/execnodes.h"
#include "utils/rel.h"

/*
 * These are static in PostgreSQL, so an extension that needs one has a copy of
 * the same name.  Under that name, the copy's callers would be bound to ours.
 */
#define hash_create_memory abreast_hash_create_memory
#define build_hash_tables abreast_build_hash_tables
#define MJExamineQuals AbreastMJExamineQuals
#define ExecInitInsertProjection AbreastExecInitInsertProjection
#define ExecInitUpdateProjection AbreastExecInitUpdateProjection
#define ExecSetupTransitionCaptureState AbreastExecSetupTransitionCaptureState

/* nodeAgg.c */
extern void hash_create_memory(AggState *aggstate);
extern void build_hash_tables(AggState *aggstate);

/* nodeMergejoin.c */
extern MergeJoinClause MJExamineQuals(List *mergeclauses, Oid *mergefamilies,
									  Oid *mergecollations,
									  bool *mergereversals,
									  bool *mergenullsfirst, PlanState *parent);

/* nodeModifyTable.c */
extern void ExecInitInsertProjection(ModifyTableState *mtstate,
									 ResultRelInfo *resultRelInfo);
extern void ExecInitUpdateProjection(ModifyTableState *mtstate,
									 ResultRelInfo *resultRelInfo);
extern void ExecSetupTransitionCaptureState(ModifyTableState *mtstate,
											EState *estate);

/*
 * A write has come to its first row.  If a kept executor has made the slots
 * and the projection already, use them, unless the table's columns have
 * changed since.  A function that the statement calls can drop one, by
 * dropping its type (EXECUTOR_REUSE-10).
 */
static inline bool
UseKeptProjection(ResultRelInfo *target)
{
	if (target->ri_newTupleSlot == NULL ||
		target->ri_newTupleSlot->tts_tupleDescriptor !=
		RelationGetDescr(target->ri_RelationDesc))
		return false;
	target->ri_projectNewInfoValid = true;
	return true;
}

#endif							/* ABREAST_EXECUTOR_REUSE_EXPORTS_H */
