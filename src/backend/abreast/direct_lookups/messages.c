/*-------------------------------------------------------------------------
 *
 * messages.c
 *	  Decides which Bind messages get a lookup, and answers those behind them.
 *
 * A client nearly always sends Bind, Describe and Execute in one packet.  So a
 * Bind message can tell that its portal will be run at once and to its end,
 * which is the only use that a lookup has to allow for.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/direct_lookups/messages.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "abreast/cache_memory.h"
#include "abreast/executor_reuse.h"
#include "abreast/plancache.h"
#include "access/xact.h"
#include "catalog/objectaccess.h"
#include "executor/executor.h"
#include "libpq/protocol.h"
#include "lookup.h"
#include "pg_trace.h"
#include "tcop/tcopprot.h"
#include "utils/guc.h"
#include "utils/ps_status.h"
#include "utils/timeout.h"

/* The two messages, whole, for the unnamed portal and with no limit on rows. */
static const char describe_message[] = {PqMsg_Describe, 0, 0, 0, 6, 'P', 0};
static const char execute_message[] = {PqMsg_Execute, 0, 0, 0, 9, 0, 0, 0, 0, 0};

static bool enabled = true;

/*
 * The length of the Execute message, with that of a Describe message before it.
 * Zero if they are not what has been received next.
 */
static inline int
FollowingMessages(void)
{
	int			length;
	const char *input = AbreastPeekAtInput(&length);
	int			start = 0;

	if (length >= sizeof(describe_message) &&
		memcmp(input, describe_message, sizeof(describe_message)) == 0)
		start = sizeof(describe_message);
	if (length < start + sizeof(execute_message) ||
		memcmp(input + start, execute_message, sizeof(execute_message)) != 0)
		return 0;
	return start + (int) sizeof(execute_message);
}

static inline bool
FormatsAreKnown(int nformats, const int16 *formats)
{
	for (int i = 0; i < nformats; i++)
	{
		if (formats[i] != FORMAT_TEXT && formats[i] != FORMAT_BINARY)
			return false;
	}
	return true;
}

/* Would an executor have called a hook that we cannot serve? */
static inline bool
ExecutionIsHooked(void)
{
	return !AbreastPlanCacheExecutionIsOnlyCounted() ||
		ExecutorCheckPerms_hook != NULL || object_access_hook != NULL;
}

static inline bool
Decline(LookupCounter reason)
{
	AbreastCount(&LookupCounters, reason);
	return false;
}

/*
 * A Bind message has defined its portal.  Start that with a lookup, or return
 * false to have PortalStart() called.
 */
bool
AbreastBindLookup(Portal portal, ParamListInfo params, int nformats,
				  const int16 *formats)
{
	PlanNote   *note;
	Lookup	   *lookup;

	if (!enabled || (note = AbreastKeptExecutorNote(portal->cplan)) == NULL)
		return false;
	if (note->lookup == NULL &&
		(note->is_no_lookup ||
		 (note->is_no_lookup = !MayBeLookup(linitial(portal->stmts)))))
		return Decline(LOOKUP_DECLINED_PLAN);
	if (portal->name[0] != '\0' || whereToSendOutput != DestRemote ||
		FollowingMessages() == 0 || !FormatsAreKnown(nformats, formats))
		return Decline(LOOKUP_DECLINED_MESSAGES);
	if (ExecutionIsHooked())
		return Decline(LOOKUP_DECLINED_EXTENSION);

	if ((lookup = GetLookup(portal->cplan, note)) == NULL)
		return false;
	if (!StartLookup(portal, lookup, params))
		return Decline(LOOKUP_DECLINED_MESSAGES);
	AbreastKeptExecutorCountLookup(note);
	AbreastCount(&LookupCounters, LOOKUP_HITS);
	return true;
}

/* Might the Execute message log something, or commit? */
static inline bool
ExecuteHasMoreToDo(void)
{
	return log_statement == LOGSTMT_ALL || log_duration ||
		log_min_duration_statement >= 0 || log_min_duration_sample >= 0 ||
		xact_is_sampled || log_statement_stats || log_executor_stats ||
		(MyXactFlags & XACT_FLAGS_NEEDIMMEDIATECOMMIT);
}

/*
 * A Bind message has been answered.  If it started a lookup, answer the
 * messages behind it too, unless the main loop must (DIRECT_LOOKUPS-7).
 */
void
AbreastExecuteLookup(void)
{
	Portal		portal = AbreastLookupPortal;
	int			length;
	ParamsErrorCbData values;
	ErrorContextCallback callback;
	QueryCompletion completion;
	const char *tag;
	Size		tag_length;

	if (!LookupIsWaiting() || ExecuteHasMoreToDo())
		return;
	length = FollowingMessages();
	Assert(length > 0);
	AbreastSkipInput(length);
	AbreastCount(&LookupCounters, LOOKUP_AT_ONCE);

	debug_query_string = portal->sourceText;
	tag = GetCommandTagNameAndLen(portal->qc.commandTag, &tag_length);
	set_ps_display_with_len(tag, tag_length);
	values.portalName = portal->name;
	values.params = portal->portalParams;
	callback.callback = ParamsErrorCallback;
	callback.arg = &values;
	callback.previous = error_context_stack;
	error_context_stack = &callback;

	TRACE_POSTGRESQL_QUERY_EXECUTE_START();
	SetQueryCompletion(&completion, portal->qc.commandTag,
					   RunLookup(length > sizeof(execute_message)));
	TRACE_POSTGRESQL_QUERY_EXECUTE_DONE();
	error_context_stack = callback.previous;

	/* the statement is over, and its transaction may have another */
	CommandCounterIncrement();
	MyXactFlags |= XACT_FLAGS_PIPELINING;
	if (get_timeout_active(STATEMENT_TIMEOUT))
		disable_timeout(STATEMENT_TIMEOUT, false);
	EndCommand(&completion, DestRemoteExecute, false);
	debug_query_string = NULL;
}

static void
DirectLookupsDefineSettings(void)
{
	DefineCustomBoolVariable("abreast.direct_lookups",
							 "Serves a prepared scan of one index without an executor.",
							 NULL,
							 &enabled,
							 true,
							 PGC_USERSET, 0,
							 NULL, NULL, NULL);
}

static const char *
DirectLookupsObstacle(void)
{
	if (strcmp(GetConfigOption("abreast.executor_reuse", false, false), "on") != 0)
		return _("executors are not kept");
	if (ExecutionIsHooked())
		return _("a library hooks execution");
	return AbreastCacheObstacle();
}

const AbreastDescriptor abreast_direct_lookups_descriptor = {
	.define_settings = DirectLookupsDefineSettings,
	.obstacle = DirectLookupsObstacle,
	.counters = {&LookupCounters},
};
