/*-------------------------------------------------------------------------
 *
 * texts.h
 *	  Remembers what a text means, so that it need not be parsed and analysed.
 *
 * A caller goes through these steps for each text.
 *
 * 1. FindEntry().  If HeldEntry is then NULL and request->reason is
 * REASON_NONE, the text is to be learned, by AnalyseAndLearn().
 *
 * 2. With a held entry, UseEntry().  If that returns NULL the caller parses
 * the text after all, and calls AnalyseAndLearn() if request->reason is
 * REASON_NONE.
 *
 * 3. ReleaseEntry(), once nothing points into the entry.
 *
 * The first two need a transaction.  Only one entry is held at a time, so the
 * steps for two texts must not be mixed.  The README has the invariants.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * src/backend/abreast/plancache/texts/texts.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef ABREAST_PLANCACHE_TEXTS_H
#define ABREAST_PLANCACHE_TEXTS_H

#include "../internal.h"

#pragma GCC visibility push(hidden)

/*
 * A text, and the query that it means.  It is in its shape's context.  Code
 * outside this room only reads it, and only while it is held.
 */
typedef struct Entry
{
	CacheItem	item;			/* first, so that an item is its entry */
	Dependencies dependencies;
	dlist_node	link;			/* in its bucket, until it is dropped */
	bool		dropped;		/* is only a pin keeping it? */
	bool		repaid;			/* have its hits paid for learning it? */
	uint32		hash;
	Environment environment;
	SearchPathMatcher *search_path;
	NodeTag		raw_type;		/* of the statement, as it was parsed */
	JumbleState *jumble;		/* NULL if query ids were off */
	List	   *locks;			/* those that analysis and rewriting took */
	Shape		shape;

	/* for an unnamed statement; ndeclared is -1 for a simple query */
	int			ndeclared;
	Oid		   *declared_types; /* as the client sent them */
	Oid		   *param_types;	/* as analysis completed them */
	TupleDesc	result_desc;
	List	   *query_list;		/* these four are for a CachedPlanSource */
	List	   *relations;
	List	   *inval_items;
	bool		row_security;
} Entry;

/* The cache's part in one text that the client has sent. */
typedef struct Request
{
	Reason		reason;			/* REASON_NONE to use an entry, or learn one */
	bool		proving;		/* is the held entry to be compared? */
	int			length;			/* 0 if the text is none of our business */
	uint32		text_hash;		/* the same in every environment */
	uint32		hash;
	Environment environment;
	int			ndeclared;		/* the caller sets these two */
	Oid		   *declared_types;
	uint64		interval;		/* statements since it was last seen */
	uint64		messages;		/* MessageCount before it was parsed */
	TextMatch	match;			/* while an entry is held */
} Request;

/* entry.c */

/* The entry of the current simple query, or of the unnamed statement. */
extern Entry *HeldEntry;

extern void FindEntry(Request *request, const char *text);
extern ParamListInfo UseEntry(Request *request);
extern RawStmt *EntryRawStatement(Entry *entry);
extern Entry *EntryOfItem(CacheItem *item);
extern void CopyTextWithoutHoles(Entry *entry, char *copy);
extern void ReleaseEntry(void);
extern void LimitEntries(int limit);

/* analysis.c */
extern List *AnalyseAndLearn(Request *request, RawStmt *raw, const char *text,
							 Oid **types, int *ntypes);
extern Reason ShapeForExplain(Shape *shape, const char *text, Query *query,
							  int nparams, ParamListInfo *values);

/* admission.c */
extern void NoteAttempt(uint32 hash, Reason failure);

#pragma GCC visibility pop

#endif							/* ABREAST_PLANCACHE_TEXTS_H */
