/*-------------------------------------------------------------------------
 *
 * guard.c
 *	  Runs work that stock would not have done, so that the client hears
 *	  nothing of it.
 *
 * The work's messages are muted, and its errors are caught.  It is stopped
 * before it can run a user's code, so a resource owner can undo it, and no
 * subtransaction is needed.  One would be seen by extensions, and would make a
 * conflict with recovery end the session (PLANCACHE-4).
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/plancache/guard.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "internal.h"
#include "miscadmin.h"
#include "storage/lwlock.h"
#include "utils/resowner.h"

bool		AbreastPlanCacheIsGuarding;
Reason	   *GuardRefusal;
uint64		MessageCount;

/*
 * Guarded work has reached a function in SQL or a procedural language, or one
 * that changes the user or a setting, as by way of an operator or a range's
 * subtype_diff.
 */
void
AbreastPlanCacheRefuseUserCode(void)
{
	if (GuardRefusal != NULL)
		*GuardRefusal = Because(REASON_FUNCTION, "function in an estimate");
	elog(ERROR, "the plan cache runs no user's code");
}

/*
 * Does an error come of the statement and its values?  Any other, such as a
 * cancel request or a lack of memory, could have met stock too, and goes on to
 * the client.
 */
static bool
IsOwnError(int code)
{
	int			category = ERRCODE_TO_CATEGORY(code);

	return category == ERRCODE_DATA_EXCEPTION ||
		category == ERRCODE_SYNTAX_ERROR_OR_ACCESS_RULE_VIOLATION ||
		category == ERRCODE_FEATURE_NOT_SUPPORTED ||
		category == ERRCODE_PROGRAM_LIMIT_EXCEEDED ||
		code == ERRCODE_UNDEFINED_SCHEMA ||
		code == ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE ||
		code == ERRCODE_UNSAFE_NEW_ENUM_VALUE_USAGE ||
		code == ERRCODE_INTERNAL_ERROR;
}

/*
 * A message is about to be reported.  Work that reported one is not
 * remembered, and work that stock would not have done reports none
 * (PLANCACHE-4).
 *
 * errstart() does not apply exit_on_error to guarded work, since only now is
 * it known whether the client will hear of the error.
 */
void
AbreastPlanCacheNoteMessage(ErrorData *message)
{
	MessageCount++;
	if (!AbreastPlanCacheIsGuarding)
		return;

	if (message->elevel >= INFO && message->elevel < ERROR)
		message->output_to_client = message->output_to_server = false;
	else if (message->elevel == ERROR && ExitOnAnyError &&
			 !IsOwnError(message->sqlerrcode))
		message->elevel = FATAL;
}

/*
 * Run work that holds no resources.  Returns false if the work does, or if it
 * has anything to report.
 */
bool
RunQuietly(GuardedWork work, void *arg)
{
	MemoryContext context = CurrentMemoryContext;
	uint64		messages = MessageCount;
	uint32		holdoffs = InterruptHoldoffCount;
	bool		nested = AbreastPlanCacheIsGuarding;
	volatile bool succeeded = false;

	Assert(CritSectionCount == 0);

	AbreastPlanCacheIsGuarding = true;
	PG_TRY();
	{
		succeeded = work(arg);
	}
	PG_CATCH();
	{
		AbreastPlanCacheIsGuarding = nested;
		if (!IsOwnError(geterrcode()))
			PG_RE_THROW();
		MemoryContextSwitchTo(context);
		FlushErrorState();

		/* errfinish() has zeroed it, expecting the transaction to abort */
		InterruptHoldoffCount = holdoffs;
	}
	PG_END_TRY();
	AbreastPlanCacheIsGuarding = nested;
	return succeeded && messages == MessageCount;
}

/*
 * The same for work that may open relations, read pages and take locks.  The
 * locks are kept only if it succeeds, and the caller wants them.
 */
bool
RunGuarded(GuardedWork work, void *arg, bool keep_locks)
{
	ResourceOwner outer = CurrentResourceOwner;
	ResourceOwner owner = ResourceOwnerCreate(outer, "Plan cache guard");
	volatile bool succeeded = false;

	Assert(outer != NULL);

	/* After an error that we pass on, the outer owner releases ours. */
	CurrentResourceOwner = owner;
	PG_TRY();
	{
		succeeded = RunQuietly(work, arg);
	}
	PG_FINALLY();
	{
		CurrentResourceOwner = outer;
	}
	PG_END_TRY();

	/* nobody plans while holding one of these */
	if (!succeeded)
		LWLockReleaseAll();
	ResourceOwnerRelease(owner, RESOURCE_RELEASE_BEFORE_LOCKS, succeeded,
						 false);
	ResourceOwnerRelease(owner, RESOURCE_RELEASE_LOCKS,
						 succeeded && keep_locks, false);
	ResourceOwnerRelease(owner, RESOURCE_RELEASE_AFTER_LOCKS, succeeded, false);
	ResourceOwnerDelete(owner);
	return succeeded;
}
