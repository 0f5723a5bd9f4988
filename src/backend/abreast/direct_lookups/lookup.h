/*-------------------------------------------------------------------------
 *
 * lookup.h
 *	  What the files of this folder share.
 *
 * A file calls only those that come after it here, and messages.c is first.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * src/backend/abreast/direct_lookups/lookup.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef ABREAST_LOOKUP_H
#define ABREAST_LOOKUP_H

#include "abreast/cache_memory.h"
#include "abreast/direct_lookups.h"
#include "access/genam.h"
#include "executor/tuptable.h"
#include "lib/stringinfo.h"

#pragma GCC visibility push(hidden)

/* The format codes of the protocol. */
#define FORMAT_TEXT		0
#define FORMAT_BINARY	1
#define NUM_FORMATS		2

/* The most conditions that a lookup has. */
#define MAX_LOOKUP_KEYS 8

typedef enum LookupCounter
{
	LOOKUP_HITS,
	LOOKUP_AT_ONCE,
	LOOKUP_BUILDS,
	LOOKUP_DECLINED_PLAN,
	LOOKUP_DECLINED_MESSAGES,
	LOOKUP_DECLINED_EXTENSION,
	LOOKUP_DECLINED_CACHE_LIMIT,
} LookupCounter;

/* A parameter that is a key's argument, or the count of a LIMIT. */
typedef struct LookupInput
{
	int			id;				/* 0 if the value is a constant */
	Oid			type;
} LookupInput;

typedef struct LookupColumn
{
	int			offset;			/* in the table's row, from 0 */
	FmgrInfo	output[NUM_FORMATS];	/* only ever copied or read */
} LookupColumn;

/* A plan that scans one B-tree, in the form in which we run it. */
typedef struct Lookup
{
	Oid			table;
	Oid			index;
	ScanDirection direction;
	int			nkeys;
	ScanKey		keys;			/* each execution sets the parameters */
	LookupInput *key_inputs;
	int64		limit;			/* unless it is a parameter */
	LookupInput limit_input;

	TupleDesc	result;
	LookupColumn *columns;
	int			width;			/* how many of the table's columns it reads */

	/* The last RowDescription that needed no conversion, and its formats. */
	char	   *description;
	int			description_length; /* 0 if there has been none */
	int16	   *described_formats;

	/* The rest is cache.c's. */
	CatalogVersions versions;	/* from before the catalogs were read */
	CachedPlan *plan;
	struct PlanNote *note;
	MemoryContext context;		/* a child of the plan's */
	MemoryContextCallback freed;
	CacheItem	item;
} Lookup;

/* portal.c */
extern bool StartLookup(Portal portal, Lookup *lookup, ParamListInfo params);
extern bool LookupIsWaiting(void);
extern uint64 RunLookup(bool describe);

/* cache.c */
extern PGDLLIMPORT AbreastCounterGroup LookupCounters;
extern Lookup *GetLookup(CachedPlan *plan, struct PlanNote *note);

/* rows.c */

/* What is needed to send the rows of one execution. */
typedef struct RowSender
{
	Lookup	   *lookup;
	const int16 *formats;
	StringInfoData message;

	/* These are NULL until some column's function has to be called. */
	FmgrInfo   *functions;
	MemoryContext row_context;
} RowSender;

extern void DescribeLookup(RowSender *sender, PlannedStmt *stmt);
extern void SendLookupRow(RowSender *sender, TupleTableSlot *row);

/* scan.c */

typedef struct Scanner
{
	IndexScanDesc scan;
	TupleTableSlot *row;
} Scanner;

extern Scanner *BeginScan(Relation table, Relation index, Snapshot snapshot,
						  ScanKey keys, int nkeys);
extern void EndScan(void);
extern void DiscardScanner(void);

/* plan.c */
extern bool MayBeLookup(PlannedStmt *stmt);
extern bool TranslatePlan(PlannedStmt *stmt, Lookup *lookup);

#pragma GCC visibility pop

#endif							/* ABREAST_LOOKUP_H */
