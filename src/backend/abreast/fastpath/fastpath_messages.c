/*-------------------------------------------------------------------------
 *
 * fastpath_messages.c
 *	  What Bind and Execute messages use again, or borrow, and stock allocates.
 *
 * A message that allocates nothing in MessageContext also saves its reset.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/fastpath/fastpath_messages.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "abreast/fastpath.h"
#include "tcop/tcopprot.h"
#include "utils/backend_status.h"
#include "utils/memutils.h"

#define STATIC_FORMAT_CODES 64

FastPathMessageSpace FastPathMessageBuffer;
bool		FastPathClockIsFresh;

/* The receiver of the last Execute message, and its methods when it was new. */
static DestReceiver *kept_receiver;
static DestReceiver new_receiver;
static bool receiver_was_returned;

/* Room for a list of format codes, which lasts until the next Bind message. */
int16 *
FastPathFormatCodes(FastPathFormatList list, int count)
{
	static int16 codes[FORMATS_OF_RESULTS + 1][STATIC_FORMAT_CODES];

	return abreast_fast_paths && count <= STATIC_FORMAT_CODES ? codes[list] : palloc_array(int16, count);
}

static pg_noinline void
ReplaceReceiver(void)
{
	MemoryContext oldcontext = MemoryContextSwitchTo(TopMemoryContext);

	if (kept_receiver != NULL)
		new_receiver.rDestroy(kept_receiver);
	kept_receiver = NULL;
	kept_receiver = CreateDestReceiver(DestRemoteExecute);
	new_receiver = *kept_receiver;
	MemoryContextSwitchTo(oldcontext);
}

/*
 * CreateDestReceiver() for an Execute message.  The last one's receiver serves
 * again, unless that message failed (FASTPATH-17).
 */
DestReceiver *
FastPathTakeReceiver(CommandDest dest)
{
	if (!abreast_fast_paths || dest != DestRemoteExecute)
		return CreateDestReceiver(dest);
	if (unlikely(!receiver_was_returned))
		ReplaceReceiver();
	receiver_was_returned = false;
	return kept_receiver;
}

static inline bool
ReceiverIsAsNew(const DestReceiver *receiver)
{
	return receiver->receiveSlot == new_receiver.receiveSlot &&
		receiver->rStartup == new_receiver.rStartup &&
		receiver->rShutdown == new_receiver.rShutdown &&
		receiver->rDestroy == new_receiver.rDestroy &&
		receiver->mydest == new_receiver.mydest;
}

/* The message has finished with its receiver. */
void
FastPathReturnReceiver(DestReceiver *receiver)
{
	if (receiver == kept_receiver && ReceiverIsAsNew(receiver))
	{
		receiver_was_returned = true;
		return;
	}

	/* an extension that has changed its methods expects this call */
	if (receiver == kept_receiver)
		kept_receiver = NULL;
	receiver->rDestroy(receiver);
}

/*
 * Copy the strings that an Execute message has borrowed, because it is about to
 * commit, and that drops their portal (FASTPATH-8).
 */
void
FastPathCopyPortalStrings(const char **text, const char **statement_name)
{
	const char *borrowed = *text;

	*text = MemoryContextStrdup(MessageContext, borrowed);
	*statement_name = MemoryContextStrdup(MessageContext, *statement_name);
	if (debug_query_string == borrowed)
		debug_query_string = *text;
}

/*
 * Report a Bind or Execute message as running.  The clock has just been read for
 * the message's arrival, and is not read again (FASTPATH-14).
 */
void
FastPathReportRunning(const char *text)
{
	FastPathClockIsFresh = abreast_fast_paths;
	pgstat_report_activity(STATE_RUNNING, text);
	FastPathClockIsFresh = false;
}
