/*-------------------------------------------------------------------------
 *
 * statement_links.c
 *	  A backend's private table of the statements whose entries it knows.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/statement_slots/statement_links.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "port/pg_bitutils.h"
#include "statement_links.h"
#include "utils/memutils.h"

/* Few sessions use all their links, so fewer buckets keep the chains short. */
#define LINKS_PER_BUCKET 4

static StatementLink *links;
static int	max_links;
static int	num_links;			/* the rest have never been touched */
static int	hand;

static slist_head *buckets;
static uint32 bucket_mask;

/*
 * The postmaster makes the empty table and each backend inherits it, so that
 * no statement can fail for want of memory here.
 */
void
CreateStatementLinks(int count)
{
	/* after a crash, the postmaster's table is still empty */
	if (links != NULL)
		return;
	Assert(count >= LINKS_PER_BUCKET);
	max_links = count;
	links = MemoryContextAlloc(TopMemoryContext, count * sizeof(StatementLink));
	bucket_mask = pg_nextpower2_32(count / LINKS_PER_BUCKET) - 1;
	buckets = MemoryContextAllocZero(TopMemoryContext,
									 (bucket_mask + 1) * sizeof(slist_head));
}

static slist_head *
BucketOf(const StatementKey *key)
{
	return &buckets[(HashQueryId(key->queryid) + key->userid) & bucket_mask];
}

/* Returns NULL if there is none.  The link that it finds may be broken. */
StatementLink *
FindStatementLink(const StatementKey *key)
{
	slist_iter	iter;

	slist_foreach(iter, BucketOf(key))
	{
		StatementLink *link = slist_container(StatementLink, node, iter.cur);

		if (link->key.queryid == key->queryid &&
			link->key.userid == key->userid &&
			link->key.dbid == key->dbid &&
			link->key.toplevel == key->toplevel &&
			link->key.kind == key->kind)
			return link;
	}
	return NULL;
}

/*
 * Give a key an unused link, or else the one under the clock's hand.  Returns
 * NULL if that is still wanted.  The hand moves by only one link for each call,
 * so a cycle of statements that is somewhat too long keeps hitting with the
 * part that fits.  The caller fills in the rest of the link.
 */
StatementLink *
NewStatementLink(const StatementKey *key)
{
	StatementLink *link;

	if (num_links < max_links)
		link = &links[num_links++];
	else
	{
		link = &links[hand];
		hand = (hand + 1) % num_links;
		if (link->wanted)
		{
			link->wanted = false;
			return NULL;
		}
		slist_delete(BucketOf(&link->key), &link->node);
	}
	link->key = *key;
	link->wanted = true;
	slist_push_head(BucketOf(key), &link->node);
	return link;
}
