/*-------------------------------------------------------------------------
 *
 * private.h
 *	  What the files of texts/ share, and no others may see.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * src/backend/abreast/plancache/texts/private.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef ABREAST_PLANCACHE_TEXTS_PRIVATE_H
#define ABREAST_PLANCACHE_TEXTS_PRIVATE_H

#include "texts.h"

#pragma GCC visibility push(hidden)

typedef enum HoleKind
{
	HOLE_COMMENT,				/* between slashes and stars, not nested */
	HOLE_INTEGER,				/* digits */
	HOLE_DECIMAL,				/* digits, a point and digits */
	HOLE_STRING,				/* in plain single quotes */
} HoleKind;

/* A stretch of a text that may differ from one time to the next. */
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
	Oid			input;			/* the function that reads it */
	Oid			ioparam;
	int32		typmod;			/* what analysis gave that function */
	Const	   *learned;		/* what analysis made of it */
} Hole;

typedef struct Template
{
	const char *text;
	int			length;
	int			nholes;
	Hole	   *holes;			/* in the order of the text */
} Template;

/* Every Entry is the start of one of these. */
typedef struct TextEntry
{
	Entry		entry;
	Template	template;
} TextEntry;

StaticAssertDecl(sizeof(TextEntry) <= MAX_COMPACT_CHUNK,
				 "an entry must share a block with its query");

static inline Template *
EntryTemplate(Entry *entry)
{
	return &((TextEntry *) entry)->template;
}

/* Does each execution bring a value of its own for this hole? */
static inline bool
HoleIsInput(const Hole *hole)
{
	return hole->kind != HOLE_COMMENT && !hole->fixed;
}

/* text.c */
#define TOO_MANY_TOKENS (-2)

extern bool HashText(const char *text, int *length, uint32 *hash);
extern int	FindTokens(const char *text, Hole *holes, bool *other_strings);
extern bool MatchText(const Template *template, const char *text, int length,
					  TextMatch *match);
extern bool ReadLiteral(const Hole *hole, const char *token, int length,
						Datum *value);
extern Reason ReadLiterals(const Template *template, const TextMatch *match,
						   ParamExternData *values);
extern void ProveHoles(Template *template, const ParamExternData *values);

#ifdef USE_ASSERT_CHECKING
extern void AssertTemplateIsSound(const Template *template);
#endif

/* holes.c */
extern Reason MakeTemplate(Template *template, const char *text, Query *query,
						   List *modified, bool rewritten);

/* admission.c */
extern Reason NoteSighting(uint32 hash, uint32 text_hash, uint64 *interval);
extern void NoteRepaid(uint32 hash);

/* entry.c */
extern Reason AdmitEntry(Entry *entry, uint64 interval);
extern void ProveEntry(Request *request, List *queries);

#pragma GCC visibility pop

#endif							/* ABREAST_PLANCACHE_TEXTS_PRIVATE_H */
