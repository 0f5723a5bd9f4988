/*-------------------------------------------------------------------------
 *
 * statement_links.h
 *	  A backend's private table of the statements whose entries it knows.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * src/backend/abreast/statement_slots/statement_links.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef ABREAST_STATEMENT_LINKS_H
#define ABREAST_STATEMENT_LINKS_H

#include "abreast/statement_slots.h"
#include "lib/ilist.h"

#pragma GCC visibility push(hidden)

typedef struct StatementLink
{
	slist_node	node;			/* in its bucket */
	StatementKey key;
	void	   *entry;
	uint32		version;		/* of its query id, when it was made */
	bool		wanted;			/* used since the hand last came by? */
	StatementSlot *slot;		/* its slot, if it has one in this round */
	uint64		round;			/* zero is never the present round */
} StatementLink;

/*
 * Another module may supply the query ids, so their bits cannot be trusted to
 * be mixed.
 */
static inline uint32
HashQueryId(int64 queryid)
{
	return (uint32) (((uint64) queryid * UINT64CONST(0x9E3779B97F4A7C15)) >> 48);
}

extern void CreateStatementLinks(int count);
extern StatementLink *FindStatementLink(const StatementKey *key);
extern StatementLink *NewStatementLink(const StatementKey *key);

#pragma GCC visibility pop

#endif							/* ABREAST_STATEMENT_LINKS_H */
