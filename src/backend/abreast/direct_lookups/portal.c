/*-------------------------------------------------------------------------
 *
 * portal.c
 *	  Starts, runs and ends a lookup in place of a portal's executor.
 *
 * The portal is PostgreSQL's own, and holds the plan, the parameters and the
 * resources.  Only the unnamed one gets a lookup, so there is one at a time.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/direct_lookups/portal.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "abreast/executor_reuse.h"
#include "abreast/tripwire.h"
#include "access/relscan.h"
#include "access/table.h"
#include "executor/executor.h"
#include "lookup.h"
#include "miscadmin.h"
#include "utils/backend_status.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

/* The execution in AbreastLookupPortal. */
typedef struct Execution
{
	Lookup	   *lookup;			/* pinned */
	bool		is_waiting;		/* has it been started, and not yet run? */
	int64		limit;
	Snapshot	snapshot;
	Relation	table;
	Relation	index;
	ExecutorEnd_hook_type count;	/* pg_stat_statements' hook, or NULL */
} Execution;

Portal		AbreastLookupPortal;
QueryDesc	AbreastLookupQuery;

static Execution execution;

/*
 * pg_stat_statements and a tripwire read a few fields of AbreastLookupQuery's
 * EState.  The others stay zero.
 */
static EState executor_state;

/* For the time of one run. */
static MemoryContext run_memory;

/* The value of a parameter, or NULL if the plan was not made for it. */
static inline ParamExternData *
ValueOf(const LookupInput *input, ParamListInfo params)
{
	if (unlikely(params == NULL || input->id > params->numParams ||
				 params->params[input->id - 1].ptype != input->type))
		return NULL;
	return &params->params[input->id - 1];
}

/* Returns false for values that are stock's to refuse. */
static inline bool
TakeParameters(Lookup *lookup, ParamListInfo params)
{
	ParamExternData *param;

	/* A Bind message's values are at hand, and none of them is toasted. */
	Assert(params == NULL || params->paramFetch == NULL);

	for (int i = 0; i < lookup->nkeys; i++)
	{
		if (lookup->key_inputs[i].id == 0)
			continue;
		if ((param = ValueOf(&lookup->key_inputs[i], params)) == NULL)
			return false;
		lookup->keys[i].sk_argument = param->value;
		lookup->keys[i].sk_flags = param->isnull ? SK_ISNULL : 0;
	}

	execution.limit = lookup->limit;
	if (lookup->limit_input.id == 0)
		return true;
	if ((param = ValueOf(&lookup->limit_input, params)) == NULL)
		return false;
	if (!param->isnull)
		execution.limit = DatumGetInt64(param->value);
	return execution.limit >= 0;
}

/*
 * A portal that has failed in a subtransaction can still be described, after
 * its lookup has been evicted.  This must not fail, so without memory the
 * portal is left with no columns.
 */
static pg_noinline void
DetachDescriptor(Portal portal)
{
	Size		size = TupleDescSize(portal->tupDesc);
	void	   *copy = MemoryContextAllocExtended(portal->portalContext, size,
												  MCXT_ALLOC_NO_OOM);

	Assert(portal->tupDesc->constr == NULL);
	portal->tupDesc = copy != NULL ? memcpy(copy, portal->tupDesc, size) : NULL;
}

/*
 * The portal's cleanup hook.  Unless all went well, its resource owner lets go
 * of what we hold, and as in stock nothing is counted (DIRECT_LOOKUPS-4).
 */
static void
EndLookup(Portal portal)
{
	ResourceOwner owner = CurrentResourceOwner;

	/* an error in this function has it called again */
	if (portal != AbreastLookupPortal)
		return;
	if (unlikely(portal->status != PORTAL_READY) && portal->tupDesc != NULL)
		DetachDescriptor(portal);
	AbreastLookupPortal = NULL;
	execution.lookup->item.pins--;
	execution.is_waiting = false;

	if (unlikely(portal->status != PORTAL_READY))
	{
		DiscardScanner();
		if (run_memory != NULL)
			MemoryContextReset(run_memory);
		return;
	}

	CurrentResourceOwner = portal->resowner;
	if (execution.count != NULL)
		execution.count(&AbreastLookupQuery);
	index_close(execution.index, NoLock);
	table_close(execution.table, NoLock);
	UnregisterSnapshot(execution.snapshot);
	CurrentResourceOwner = owner;
}

/* Tell those who count executions. */
static pg_noinline void
ReportStart(Portal portal)
{
	AbreastLookupQuery.operation = CMD_SELECT;
	AbreastLookupQuery.sourceText = portal->sourceText;
	executor_state.es_query_cxt = portal->portalContext;
	executor_state.es_total_processed = 0;

	/* this stops short of building an executor */
	ExecutorStart(&AbreastLookupQuery, 0);
	execution.count = ExecutorEnd_hook;
	if (AbreastKeptExecutorObserver != NULL)
		AbreastKeptExecutorObserver(&AbreastLookupQuery, OUTCOME_KEPT, NO_CAUSE);
}

/*
 * Do the work of PortalStart(), in its order (DIRECT_LOOKUPS-3).  Returns
 * false, having changed nothing, if the parameters are not for us.
 */
bool
StartLookup(Portal portal, Lookup *lookup, ParamListInfo params)
{
	PlannedStmt *stmt = linitial_node(PlannedStmt, portal->stmts);
	ResourceOwner owner = CurrentResourceOwner;

	Assert(AbreastLookupPortal == NULL && portal->status == PORTAL_DEFINED);
	if (unlikely(!TakeParameters(lookup, params)))
		return false;

	lookup->item.pins++;
	execution.lookup = lookup;
	execution.count = NULL;
	AbreastLookupPortal = portal;
	portal->cleanup = EndLookup;
	portal->portalParams = params;
	portal->strategy = PORTAL_ONE_SELECT;

	CurrentResourceOwner = portal->resowner;
	execution.snapshot = RegisterSnapshot(GetTransactionSnapshot());
	ExecCheckPermissions(stmt->rtable, stmt->permInfos, true);
	execution.table = table_open(lookup->table, NoLock);
	execution.index = index_open(lookup->index, AccessShareLock);

	AbreastLookupQuery.plannedstmt = stmt;
	AbreastLookupQuery.params = params;
	AbreastLookupQuery.totaltime = NULL;
	AbreastLookupQuery.estate = &executor_state;
	if (stmt->queryId != 0)
		ReportStart(portal);
	CurrentResourceOwner = owner;

	portal->tupDesc = lookup->result;
	portal->atEnd = false;
	portal->status = PORTAL_READY;
	execution.is_waiting = true;
	return true;
}

bool
LookupIsWaiting(void)
{
	return execution.is_waiting;
}

/* Send the rows that the index leads to, and say how many there were. */
static inline uint64
SendRows(RowSender *sender)
{
	Lookup	   *lookup = execution.lookup;
	Scanner    *scanner = BeginScan(execution.table, execution.index,
									execution.snapshot, lookup->keys,
									lookup->nkeys);
	int64		rows = 0;

	while (rows < execution.limit &&
		   index_getnext_slot(scanner->scan, lookup->direction, scanner->row))
	{
		CHECK_FOR_INTERRUPTS();
		Assert(!scanner->scan->xs_recheck);
		SendLookupRow(sender, scanner->row);
		rows++;
	}
	EndScan();
	return rows;
}

/*
 * Send the whole result to the client, after its description if that is
 * wanted.  Returns the number of rows.
 */
uint64
RunLookup(bool describe)
{
	Portal		portal = AbreastLookupPortal;
	Instrumentation *timer = AbreastLookupQuery.totaltime;
	ResourceOwner owner = CurrentResourceOwner;
	RowSender	sender;
	MemoryContext oldcontext;
	WatchedRun	run;
	uint64		rows = 0;

	Assert(execution.is_waiting);
	execution.is_waiting = false;
	if (unlikely(run_memory == NULL))
		run_memory = AllocSetContextCreate(TopMemoryContext,
										   "Direct lookup's run",
										   ALLOCSET_DEFAULT_SIZES);
	oldcontext = MemoryContextSwitchTo(run_memory);
	CurrentResourceOwner = portal->resowner;

	sender.lookup = execution.lookup;
	sender.formats = portal->formats;
	sender.functions = NULL;
	sender.row_context = NULL;
	initStringInfo(&sender.message);
	if (describe)
		DescribeLookup(&sender, AbreastLookupQuery.plannedstmt);
	CHECK_FOR_INTERRUPTS();

	/* nothing that we allow needs this, but code that lacks it can crash */
	PushActiveSnapshot(execution.snapshot);
	run = TripwireBegin(&AbreastLookupQuery);
	if (timer != NULL)
		InstrStartNode(timer);
	if (execution.limit > 0)
		rows = SendRows(&sender);
	executor_state.es_total_processed = rows;
	executor_state.es_relations = &execution.table;
	executor_state.es_range_table_size = 1;
	TripwireEnd(&run, &AbreastLookupQuery, 0);
	if (timer != NULL)
		InstrStopNode(timer, (double) rows);
	PopActiveSnapshot();

	CurrentResourceOwner = owner;
	MemoryContextSwitchTo(oldcontext);
	MemoryContextReset(run_memory);

	portal->atStart = rows == 0;
	portal->atEnd = true;
	portal->portalPos = rows;
	return rows;
}

/*
 * Somebody fetches from AbreastLookupPortal.  The first to do so is the Execute
 * message that the Bind message was seen to have behind it, and this returns
 * true when it has been served.  For any other we make the portal one that
 * holds an empty result, which stock's code can deal with (DIRECT_LOOKUPS-5).
 */
bool
AbreastFetchFromLookup(uint64 *rows)
{
	Portal		portal = AbreastLookupPortal;

	if (execution.is_waiting)
	{
		*rows = RunLookup(false);
		return true;
	}
	if (portal->holdStore == NULL)
		PortalCreateHoldStore(portal);
	return false;
}
