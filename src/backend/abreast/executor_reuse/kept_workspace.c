/*-------------------------------------------------------------------------
 *
 * kept_workspace.c
 *	  The memory for one execution of a kept executor.
 *
 * A workspace is the execution's es_query_cxt, with a child for each
 * ExprContext's per-tuple memory.  They are contexts of the kind and the sizes
 * that a new executor has, so an execution needs no more memory than in stock.
 * All kept executors share a few, so an idle one has none.
 *
 * Such a context calls malloc() for each large chunk, and a B-tree scan has one
 * or two.  So a workspace has a parent of its own, for KeptScanAlloc() alone: a
 * generation context, which keeps room for them.  That kind would not do for
 * everything, because it reuses no memory in a block that is partly in use.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/executor_reuse/kept_workspace.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "abreast/executor_reuse.h"
#include "executor/executor.h"
#include "kept_internal.h"
#include "utils/memutils.h"

/* We keep enough empty workspaces for queries that nest this deep. */
#define MAX_SPARE_WORKSPACES	4

/* A workspace that has served more ExprContexts than this is not kept. */
#define MAX_TUPLE_CONTEXTS		16

/* This holds an index-only scan's state, or that of two other B-tree scans. */
#define SCAN_MEMORY_SIZE		((Size) 64 * 1024)

/* A chunk of more than a sixteenth of this would have a block of its own. */
#define SCAN_MEMORY_MAX_BLOCK	((Size) 512 * 1024)

/* A workspace is known by the address of its name. */
const char	AbreastKeptWorkspaceName[] = "ExecutorQuery";

static MemoryContext home_context;
static MemoryContext spares[MAX_SPARE_WORKSPACES];
static int	num_spares;

/* The parent of the kept executors and of the spare workspaces. */
MemoryContext
KeptHomeContext(void)
{
	if (home_context == NULL)
		home_context = AllocSetContextCreate(TopMemoryContext, "Kept executors",
											 ALLOCSET_SMALL_SIZES);
	return home_context;
}

static pg_noinline MemoryContext
CreateWorkspace(void)
{
	MemoryContext scan_memory =
		GenerationContextCreate(CurrentMemoryContext, "ExecutorScans",
								SCAN_MEMORY_SIZE,
								SCAN_MEMORY_SIZE,
								SCAN_MEMORY_MAX_BLOCK);

	return AllocSetContextCreateInternal(scan_memory, AbreastKeptWorkspaceName,
										 ALLOCSET_DEFAULT_SIZES);
}

void
KeptDeleteWorkspace(MemoryContext workspace)
{
	Assert(workspace->name == AbreastKeptWorkspaceName);
	MemoryContextDelete(workspace->parent);
}

/*
 * Return an empty workspace.  It is beneath the current context, as a new
 * executor's memory would be, so an error frees it at the same moment.
 */
MemoryContext
KeptTakeWorkspace(void)
{
	MemoryContext workspace;

	if (unlikely(num_spares == 0))
		return CreateWorkspace();
	workspace = spares[--num_spares];
	MemoryContextSetParent(workspace->parent, CurrentMemoryContext);
	return workspace;
}

/*
 * Point the executor at its workspace, and at this execution's parameters.
 *
 * An empty workspace's only children are per-tuple contexts.  A new child goes
 * to the front, so those that the execution makes come before
 * first_tuple_context.
 */
void
KeptFurnishWorkspace(KeptExecutor *kept, ParamListInfo params)
{
	MemoryContext workspace = kept->workspace;
	MemoryContext unused = workspace->firstchild;

	Assert(workspace->name == AbreastKeptWorkspaceName);
	kept->estate->es_query_cxt = workspace;
	kept->estate->es_param_list_info = params;
	foreach_ptr(ExprContext, econtext, kept->estate->es_exprcontexts)
	{
		if (likely(unused != NULL))
		{
			Assert(unused->isReset && unused->firstchild == NULL);
			econtext->ecxt_per_tuple_memory = unused;
			unused = unused->nextchild;
		}
		else
			econtext->ecxt_per_tuple_memory =
				AllocSetContextCreate(workspace, "ExprContext",
									  ALLOCSET_DEFAULT_SIZES);
		econtext->ecxt_per_query_memory = workspace;
		econtext->ecxt_param_list_info = params;
	}
	kept->first_tuple_context = workspace->firstchild;

	foreach_ptr(TupleTableSlot, slot, kept->estate->es_tupleTable)
		slot->tts_mcxt = workspace;
	foreach_ptr(FmgrInfo, function, kept->functions)
		function->fn_mcxt = workspace;
}

/*
 * Empty the workspace in the order of FreeExecutorState(), and run its
 * callbacks (EXECUTOR_REUSE-5).  The last of those makes the executor idle, or
 * frees it.
 */
void
KeptReturnWorkspace(KeptExecutor *kept)
{
	MemoryContext workspace = kept->workspace;
	bool		is_small = kept->nexprcontexts <= MAX_TUPLE_CONTEXTS;

	Assert(CurrentMemoryContext != workspace &&
		   kept->estate->es_query_cxt == workspace);
	foreach_ptr(ExprContext, econtext, kept->estate->es_exprcontexts)
	{
		MemoryContext memory = econtext->ecxt_per_tuple_memory;

		if (econtext->ecxt_callbacks != NULL || !memory->isReset ||
			memory->firstchild != NULL)
			ReScanExprContext(econtext);
	}
	while (workspace->firstchild != kept->first_tuple_context)
		MemoryContextDelete(workspace->firstchild);

	kept->suspended = true;
	MemoryContextResetOnly(workspace);

	if (likely(is_small && num_spares < MAX_SPARE_WORKSPACES))
	{
		if (unlikely(workspace->parent->mem_allocated > SCAN_MEMORY_SIZE))
			MemoryContextResetOnly(workspace->parent);
		MemoryContextSetParent(workspace->parent, home_context);
		spares[num_spares++] = workspace;
	}
	else
		KeptDeleteWorkspace(workspace);
}
