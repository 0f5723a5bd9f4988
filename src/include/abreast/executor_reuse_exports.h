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

/* nodeFunctionscan.c */

/* What a FunctionScanState has for one of its functions. */
typedef struct ScannedFunction
{
	void	   *state;			/* the private struct */
	Size		state_size;
	SetExprState *call;
	TupleDesc  *row_type;		/* the place in the struct that points to it */
} ScannedFunction;

extern ScannedFunction AbreastScannedFunction(FunctionScanState *node, int i);

/* nodeRecursiveunion.c */
extern void AbreastBuildRecursiveUnionTable(RecursiveUnionState *node);

/* nodeWindowAgg.c */

typedef enum WindowSupport
{
	WINDOW_TRANSITION,
	WINDOW_INVERSE,
	WINDOW_FINAL,
} WindowSupport;

/* What a WindowAggState has for one of its functions. */
typedef struct WindowCall
{
	WindowFunc *expression;
	FmgrInfo   *function;		/* unless it is an aggregate */
	void	   *object;			/* its WindowObject */
	Size		object_size;

	/* The rest is only for an aggregate.  The pointers are into its state. */
	void	   *aggregate_state;
	Size		aggregate_size;
	FmgrInfo   *support[WINDOW_FINAL + 1];	/* zeroed if there is none */
	MemoryContext *memory;
} WindowCall;

extern WindowCall AbreastWindowCall(WindowAggState *node, int i);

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

/*
 * These define functions that need a file's private names.  A patch puts each
 * at the end of that file.
 */
#define ABREAST_DEFINE_SCANNED_FUNCTION \
ScannedFunction \
AbreastScannedFunction(FunctionScanState *node, int i) \
{ \
	FunctionScanPerFuncState *state = &node->funcstates[i]; \
	ScannedFunction function = { \
		state, sizeof(*state), state->setexpr, &state->tupdesc \
	}; \
\
	return function; \
}

#define ABREAST_DEFINE_RECURSIVE_UNION_TABLE \
void \
AbreastBuildRecursiveUnionTable(RecursiveUnionState *node) \
{ \
	build_hash_table(node); \
}

#define ABREAST_DEFINE_WINDOW_CALL \
WindowCall \
AbreastWindowCall(WindowAggState *node, int i) \
{ \
	WindowStatePerFunc state = &node->perfunc[i]; \
	WindowCall	call = { \
		state->wfunc, &state->flinfo, state->winobj, sizeof(WindowObjectData) \
	}; \
\
	if (state->plain_agg) \
	{ \
		WindowStatePerAgg aggregate = &node->peragg[state->aggno]; \
\
		call.object = node->agg_winobj; \
		call.aggregate_state = aggregate; \
		call.aggregate_size = sizeof(*aggregate); \
		call.support[WINDOW_TRANSITION] = &aggregate->transfn; \
		call.support[WINDOW_INVERSE] = &aggregate->invtransfn; \
		call.support[WINDOW_FINAL] = &aggregate->finalfn; \
		call.memory = &aggregate->aggcontext; \
	} \
	return call; \
}

#endif							/* ABREAST_EXECUTOR_REUSE_EXPORTS_H */
