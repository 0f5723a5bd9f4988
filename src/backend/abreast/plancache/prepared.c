/*-------------------------------------------------------------------------
 *
 * prepared.c
 *	  Finds what we know of a prepared statement, or of a query of a procedural
 *	  language.
 *
 * A CachedPlanSource cannot gain a field, since extensions know its layout.
 * So we find ours by its address.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/plancache/prepared.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "serve.h"

/*
 * Only statements that keep to custom plans, or that have touched many pages,
 * are here.  More of those make the chains longer, and nothing worse.
 */
#define NUM_BUCKETS 256

static dlist_head buckets[NUM_BUCKETS];

static void
PreparedFreed(void *arg)
{
	Prepared   *prepared = arg;

	dlist_delete(&prepared->link);
	if (prepared->shape.query != NULL)
		FreeShape(&prepared->shape);
}

/* Returns NULL if there is nothing, unless the caller wants it made. */
Prepared *
FindPrepared(CachedPlanSource *source, bool create)
{
	dlist_head *bucket = &buckets[murmurhash64((uintptr_t) source) % NUM_BUCKETS];
	Prepared   *prepared;
	dlist_iter	iter;

	dlist_foreach(iter, bucket)
	{
		prepared = dlist_container(Prepared, link, iter.cur);
		if (prepared->source == source)
			return prepared;
	}
	if (!create)
		return NULL;

	Assert(source->is_saved && source->query_context != NULL);
	prepared = MemoryContextAllocZero(source->query_context, sizeof(Prepared));
	prepared->source = source;
	prepared->freed.func = PreparedFreed;
	prepared->freed.arg = prepared;
	MemoryContextRegisterResetCallback(source->query_context, &prepared->freed);
	dlist_push_head(bucket, &prepared->link);
	return prepared;
}

/* The shape of a statement that is one query. */
Shape *
PreparedShape(Prepared *prepared, int nparams)
{
	CachedPlanSource *source = prepared->source;
	MemoryContext oldcontext;
	Shape		shape = {0};

	if (likely(prepared->shape.query != NULL))
		return &prepared->shape;

	/* an error must not leave half of one */
	Assert(list_length(source->query_list) == 1);
	oldcontext = MemoryContextSwitchTo(source->query_context);
	InitShape(&shape, linitial_node(Query, source->query_list), nparams, 0);
	MemoryContextSwitchTo(oldcontext);

	shape.kind = "prepared";
	shape.text = source->query_string;
	shape.cursor_options = source->cursor_options;
	prepared->shape = shape;
	RegisterShape(&prepared->shape);
	return &prepared->shape;
}
