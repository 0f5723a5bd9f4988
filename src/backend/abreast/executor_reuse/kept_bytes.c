/*-------------------------------------------------------------------------
 *
 * kept_bytes.c
 *	  Compares every byte of an idle executor with what it was when captured.
 *
 * What an execution changes must have an image, or be put back by hand, or be
 * in the list of exceptions here (EXECUTOR_REUSE-4).  Only assert-enabled
 * builds compare.
 *
 * The copy comes from malloc(), so that it counts towards no limit, and cannot
 * make the caches give way.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/executor_reuse/kept_bytes.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "abreast/scan_filter.h"
#include "abreast/self_check.h"
#include "executor/execExpr.h"
#include "kept_internal.h"
#include "utils/array.h"
#include "utils/memutils.h"
#include "utils/memutils_memorychunk.h"

#ifdef USE_ASSERT_CHECKING

/* One allocation in the executor's context. */
typedef struct ChunkCopy
{
	char	   *address;
	Size		size;
	char	   *bytes;
	bool	   *excused;		/* for each byte, may it differ? */
} ChunkCopy;

typedef struct KeptBytes
{
	ChunkCopy  *chunks;			/* in the order of their addresses */
	int			nchunks;
	void	  **members;		/* the slots, and then the ExprContexts */
} KeptBytes;

/* A walk over the allocations, which counts them and their bytes. */
typedef struct ChunkWalk
{
	KeptExecutor *kept;
	void		(*visit) (struct ChunkWalk *walk, char *address, Size size);
	int			nchunks;
	Size		nbytes;
	char	   *space;			/* where their copies go */
} ChunkWalk;

static int
CompareChunks(const void *a, const void *b)
{
	const ChunkCopy *left = a;
	const ChunkCopy *right = b;

	if (left->address < right->address)
		return -1;
	return left->address > right->address;
}

static int
CompareAddressWithChunk(const void *address, const void *element)
{
	const ChunkCopy *chunk = element;

	if ((const char *) address < chunk->address)
		return -1;
	return (const char *) address >= chunk->address + chunk->size;
}

static ChunkCopy *
FindChunk(KeptBytes *copy, const void *address)
{
	if (address == NULL)
		return NULL;
	return bsearch(address, copy->chunks, copy->nchunks, sizeof(ChunkCopy),
				   CompareAddressWithChunk);
}

/*
 * Let these bytes differ.  Those that are not the executor's own are ignored.
 */
static void
Excuse(KeptBytes *copy, const void *address, Size size)
{
	ChunkCopy  *chunk = FindChunk(copy, address);
	Size		offset;

	if (chunk == NULL)
		return;
	offset = (const char *) address - chunk->address;
	Assert(offset + size <= chunk->size);
	memset(chunk->excused + offset, true, size);
}

#define EXCUSE(place) Excuse(copy, &(place), sizeof(place))

/*
 * The exceptions, from here to ExcuseAll().
 */

/*
 * These allocations are not compared as bytes.  One is our own record of the
 * execution.  The others are two lists that an execution adds to, which can
 * move their cells, so their members are compared instead.
 */
static bool
IsLeftOut(KeptExecutor *kept, const void *address)
{
	List	   *slots = kept->estate->es_tupleTable;
	List	   *contexts = kept->estate->es_exprcontexts;

	return address == kept ||
		(slots != NIL && (address == slots || address == slots->elements)) ||
		(contexts != NIL &&
		 (address == contexts || address == contexts->elements));
}

static void
ExcuseDescriptor(KeptBytes *copy, TupleDesc desc)
{
	if (desc == NULL)
		return;

	/* A column's offset follows from the columns before it. */
	for (int i = 0; i < desc->natts; i++)
		EXCUSE(desc->compact_attrs[i].attcacheoff);
}

static void
ExcuseSlot(KeptBytes *copy, TupleTableSlot *slot)
{
	/* Each execution sets this before it starts. */
	EXCUSE(slot->tts_mcxt);
	ExcuseDescriptor(copy, slot->tts_tupleDescriptor);

	/* An empty slot's columns and header are written when it gets a row. */
	if (!TTS_EMPTY(slot) || slot->tts_tupleDescriptor == NULL)
		return;
	Excuse(copy, slot->tts_values,
		   slot->tts_tupleDescriptor->natts * sizeof(Datum));
	Excuse(copy, slot->tts_isnull,
		   slot->tts_tupleDescriptor->natts * sizeof(bool));
	if (TTS_IS_BUFFERTUPLE(slot))
		EXCUSE(((BufferHeapTupleTableSlot *) slot)->base.tupdata);
	if (TTS_IS_MINIMALTUPLE(slot))
		EXCUSE(((MinimalTupleTableSlot *) slot)->minhdr);
}

static void
ExcuseExprContext(KeptBytes *copy, ExprContext *econtext)
{
	/* Each execution sets these before it starts. */
	EXCUSE(econtext->ecxt_per_query_memory);
	EXCUSE(econtext->ecxt_per_tuple_memory);
	EXCUSE(econtext->ecxt_param_list_info);

	/* These are NULL in a new executor, so a node sets each one that it uses. */
	EXCUSE(econtext->ecxt_scantuple);
	EXCUSE(econtext->ecxt_innertuple);
	EXCUSE(econtext->ecxt_outertuple);
	EXCUSE(econtext->ecxt_oldtuple);
	EXCUSE(econtext->ecxt_newtuple);
}

static void
ExcuseStep(KeptBytes *copy, ExprState *expression, ExprEvalStep *step)
{
	ChunkCopy  *chunk;

	/* A step's result is read only by later steps of the same evaluation. */
	Excuse(copy, step->resvalue, sizeof(Datum));
	Excuse(copy, step->resnull, sizeof(bool));

	switch (ExecEvalStepOp(expression, step))
	{
			/* The first step of an AND or an OR clears this. */
		case EEOP_BOOL_AND_STEP_FIRST:
		case EEOP_BOOL_OR_STEP_FIRST:
			EXCUSE(*step->d.boolexpr.anynull);
			break;

			/* Each execution sets this before it starts. */
		case EEOP_PARAM_CALLBACK:
			EXCUSE(step->d.cparam);
			break;

			/* How a type is stored never changes, and its OID is compared. */
		case EEOP_SCALARARRAYOP:
			EXCUSE(step->d.scalararrayop.element_type);
			EXCUSE(step->d.scalararrayop.typlen);
			EXCUSE(step->d.scalararrayop.typbyval);
			EXCUSE(step->d.scalararrayop.typalign);
			break;

			/* So too here, and each element is stored just before it is read. */
		case EEOP_ARRAYCOERCE:
			if (step->d.arraycoerce.elemexprstate == NULL)
				break;
			EXCUSE(*step->d.arraycoerce.amstate);
			EXCUSE(*step->d.arraycoerce.elemexprstate->innermost_caseval);
			EXCUSE(*step->d.arraycoerce.elemexprstate->innermost_casenull);
			break;

			/* The subscripts are converted into here before each fetch. */
		case EEOP_SBSREF_SUBSCRIPTS:
			chunk = FindChunk(copy, step->d.sbsref_subscript.state->workspace);
			if (chunk != NULL)
				Excuse(copy, chunk->address, chunk->size);
			break;

		default:
			break;
	}
}

static void
ExcuseExpression(KeptBytes *copy, ExprState *expression)
{
	/* Its first run compares it with its slots' descriptors, which we keep. */
	EXCUSE(expression->evalfunc);

	for (int i = 0; i < expression->steps_len; i++)
		ExcuseStep(copy, expression, &expression->steps[i]);
}

static void
ExcuseNode(KeptBytes *copy, PlanState *node)
{
	ExcuseDescriptor(copy, node->ps_ResultTupleDesc);

	/* These decide only when a scan tries its filter. */
	if (IsA(node, SeqScanState))
	{
		EXCUSE(((PacedScan *) node)->rest);
		EXCUSE(((PacedScan *) node)->next_rest);
	}
}

static void
ExcuseAll(KeptBytes *copy, KeptExecutor *kept)
{
	foreach_node(TupleTableSlot, slot, kept->estate->es_tupleTable)
		ExcuseSlot(copy, slot);
	foreach_node(ExprContext, econtext, kept->estate->es_exprcontexts)
		ExcuseExprContext(copy, econtext);
	foreach_ptr(Node, part, kept->parts)
	{
		if (IsA(part, ExprState))
			ExcuseExpression(copy, (ExprState *) part);
		else
			ExcuseNode(copy, (PlanState *) part);
	}
}

static void
WalkBlock(char *start, char *end, void *arg)
{
	ChunkWalk  *walk = arg;

	for (char *header = start; header < end;
		 header += GetMemoryChunkSpace(MemoryChunkGetPointer(header)))
	{
		char	   *address = MemoryChunkGetPointer(header);
		Size		size = ((MemoryChunk *) header)->requested_size;

		if (size == InvalidAllocSize || size == 0 ||
			IsLeftOut(walk->kept, address))
			continue;
		if (walk->visit != NULL)
			walk->visit(walk, address, size);
		walk->nchunks++;
		walk->nbytes += size;
	}
}

static void
CopyChunk(ChunkWalk *walk, char *address, Size size)
{
	ChunkCopy  *chunk = &walk->kept->bytes->chunks[walk->nchunks];

	chunk->address = address;
	chunk->size = size;
	chunk->bytes = memcpy(walk->space + 2 * walk->nbytes, address, size);
	chunk->excused = (bool *) (chunk->bytes + size);
}

/* Copy an executor that has just been captured.  This raises no error. */
void
KeptCopyBytes(KeptExecutor *kept)
{
	ChunkWalk	count = {.kept = kept};
	ChunkWalk	walk = {.kept = kept,.visit = CopyChunk};
	KeptBytes  *copy;
	void	  **member;

	Assert(kept->suspended && kept->bytes == NULL);
#ifdef USE_VALGRIND
	return;						/* it forbids reading a chunk's header */
#endif

	AbreastAllocSetVisitBlocks(kept->context, WalkBlock, &count);
	copy = calloc(1, sizeof(KeptBytes) + count.nchunks * sizeof(ChunkCopy) +
				  (kept->nslots + kept->nexprcontexts) * sizeof(void *) +
				  2 * count.nbytes);
	if (copy == NULL)
		return;
	kept->bytes = copy;
	copy->chunks = (ChunkCopy *) (copy + 1);
	copy->nchunks = count.nchunks;
	copy->members = member = (void **) (copy->chunks + copy->nchunks);
	foreach_ptr(void, slot, kept->estate->es_tupleTable)
		member[foreach_current_index(slot)] = slot;
	foreach_ptr(void, econtext, kept->estate->es_exprcontexts)
		member[kept->nslots + foreach_current_index(econtext)] = econtext;

	walk.space = (char *) (member + kept->nslots + kept->nexprcontexts);
	AbreastAllocSetVisitBlocks(kept->context, WalkBlock, &walk);
	qsort(copy->chunks, copy->nchunks, sizeof(ChunkCopy), CompareChunks);
	ExcuseAll(copy, kept);
}

static void
CompareChunk(ChunkWalk *walk, char *address, Size size)
{
	ChunkCopy  *chunk = FindChunk(walk->kept->bytes, address);

	if (chunk == NULL || chunk->address != address || chunk->size != size)
		elog(PANIC, "kept executor has gained an allocation of %zu bytes",
			 size);
	if (memcmp(address, chunk->bytes, size) == 0)
		return;

	for (Size i = 0; i < size; i++)
	{
		NodeTag		tag = T_Invalid;

		if (address[i] == chunk->bytes[i] || chunk->excused[i])
			continue;
		memcpy(&tag, chunk->bytes, Min(size, sizeof(tag)));
		elog(PANIC,
			 "kept executor has not restored byte %zu of an allocation of %zu bytes, whose tag would be %d",
			 i, size, (int) tag);
	}
}

void
KeptCompareBytes(KeptExecutor *kept)
{
	ChunkWalk	walk = {.kept = kept,.visit = CompareChunk};
	void	  **member;

	if (kept->bytes == NULL)
		return;

	AbreastAllocSetVisitBlocks(kept->context, WalkBlock, &walk);
	if (walk.nchunks != kept->bytes->nchunks)
		elog(PANIC, "kept executor has lost an allocation");

	member = kept->bytes->members;
	Assert(list_length(kept->estate->es_tupleTable) == kept->nslots);
	Assert(list_length(kept->estate->es_exprcontexts) == kept->nexprcontexts);
	foreach_ptr(void, slot, kept->estate->es_tupleTable)
		Assert(slot == member[foreach_current_index(slot)]);
	foreach_ptr(void, econtext, kept->estate->es_exprcontexts)
		Assert(econtext == member[kept->nslots + foreach_current_index(econtext)]);
}

void
KeptForgetBytes(KeptExecutor *kept)
{
	free(kept->bytes);
	kept->bytes = NULL;
}

#endif							/* USE_ASSERT_CHECKING */
