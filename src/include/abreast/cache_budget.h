/*-------------------------------------------------------------------------
 *
 * cache_budget.h
 *	  Shares out one budget among the statement caches of all sessions.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * src/include/abreast/cache_budget.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef ABREAST_CACHE_BUDGET_H
#define ABREAST_CACHE_BUDGET_H

/* The default budget has so many bytes for each of max_connections. */
#define CONNECTION_CACHE_BYTES	((uint64) 8 * 1024 * 1024)

/* The budget at one moment.  All but "sessions" are in bytes. */
typedef struct CacheBudgetState
{
	uint64		budget;
	uint64		granted;		/* the sum of all grants */
	uint64		share;			/* a grant up to this is never called in */
	int			sessions;		/* that have a grant, or have asked for one */
} CacheBudgetState;

/* For guc.c: the value that counts is the one in shared memory. */
extern PGDLLIMPORT int abreast_cache_budget_kb;

/* Was abreast.statement_cache_budget set, when this process last looked? */
extern PGDLLIMPORT bool AbreastCacheBudgetIsSet;

/* This session's part of the budget.  Only cache_budget.c changes these. */
extern PGDLLIMPORT uint64 AbreastCacheGrant;
extern PGDLLIMPORT bool AbreastCacheHasClaim;

extern Size AbreastCacheBudgetShmemSize(void);
extern void AbreastCacheBudgetShmemInit(void);
extern void AbreastCacheAssignBudget(int new_kb, void *extra);
extern bool AbreastCacheRaiseGrant(uint64 wanted);
extern bool AbreastCacheHasBorrowed(void);
extern uint64 AbreastCacheGrantOwed(void);
extern void AbreastCacheLowerGrant(uint64 kept);
extern void AbreastCacheTrimGrant(uint64 used);
extern void AbreastCacheGetBudget(CacheBudgetState *state);

#endif							/* ABREAST_CACHE_BUDGET_H */
