/*-------------------------------------------------------------------------
 *
 * expression_cache.h
 *	  The trees of constraints, defaults and trigger conditions.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * src/include/abreast/expression_cache.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef ABREAST_EXPRESSION_CACHE_H
#define ABREAST_EXPRESSION_CACHE_H

#include "abreast/core.h"
#include "nodes/execnodes.h"

/* stored_expressions.c */
extern void *AbreastReadStoredExpression(const char *source);
extern ExprState *AbreastCompileStoredConstraint(TupleDesc table,
												 const char *source);

/* simple_conditions.c */
extern ExprState *AbreastPrepareIndexPredicate(List *predicate, EState *estate);
extern ExprState *AbreastPreparePartitionCheck(List *constraint, EState *estate);

#endif							/* ABREAST_EXPRESSION_CACHE_H */
