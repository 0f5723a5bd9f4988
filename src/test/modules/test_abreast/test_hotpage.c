/*-------------------------------------------------------------------------
 *
 * test_hotpage.c
 *	  Helpers for the tests of hot pages.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/test/modules/test_abreast/test_hotpage.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "abreast/hot_pages.h"
#include "fmgr.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "utils/builtins.h"
#include "utils/injection_point.h"

static BufferDesc *
DescriptorOf(Buffer buffer)
{
	if (buffer < 1 || buffer > NBuffers)
		elog(ERROR, "%d is not a shared buffer", buffer);
	return GetBufferDescriptor(buffer - 1);
}

/* Whether a buffer has a bias, and its real pins and shared locks. */
PG_FUNCTION_INFO_V1(test_buffer_state);
Datum
test_buffer_state(PG_FUNCTION_ARGS)
{
	BufferDesc *buf = DescriptorOf(PG_GETARG_INT32(0));
	char	   *state = psprintf("%s %u/%u",
								 BufferIsBiased(buf) ? "hot" : "plain",
								 BUF_STATE_GET_REFCOUNT(pg_atomic_read_u32(&buf->state)),
								 pg_atomic_read_u32(&buf->content_lock.state) &
								 MAX_BACKENDS);

	PG_RETURN_TEXT_P(cstring_to_text(state));
}

/*
 * Pin the page that is in a buffer, take some steps, and unpin it.  This reads
 * no catalog, so it reaches the injection points for that page alone.  The
 * steps are letters, and those in capitals go round bufmgr.c, as an extension
 * might.
 */
PG_FUNCTION_INFO_V1(test_use_buffer);
Datum
test_use_buffer(PG_FUNCTION_ARGS)
{
	BufferTag	tag = DescriptorOf(PG_GETARG_INT32(0))->tag;
	Buffer		buffer =
		ReadBufferWithoutRelcache(BufTagGetRelFileLocator(&tag),
								  BufTagGetForkNum(&tag),
								  tag.blockNum, RBM_NORMAL,
								  NULL, true);
	LWLock	   *lock = BufferDescriptorGetContentLock(DescriptorOf(buffer));
	bool		succeeded = true;

	for (const char *step = text_to_cstring(PG_GETARG_TEXT_PP(1));
		 *step && succeeded; step++)
	{
		switch (*step)
		{
			case 's':
				LockBuffer(buffer, BUFFER_LOCK_SHARE);
				succeeded = LWLockHeldByMeInMode(lock, LW_SHARED) &&
					!INTERRUPTS_CAN_BE_PROCESSED();
				break;
			case 'x':
				LockBuffer(buffer, BUFFER_LOCK_EXCLUSIVE);
				break;
			case 't':
				succeeded = ConditionalLockBuffer(buffer);
				break;
			case 'c':
				LockBufferForCleanup(buffer);
				break;
			case 'k':
				succeeded = ConditionalLockBufferForCleanup(buffer);
				break;
			case 'u':
				LockBuffer(buffer, BUFFER_LOCK_UNLOCK);
				break;
			case 'l':
				succeeded = BufferGetLSNAtomic(buffer) ==
					PageGetLSN(BufferGetPage(buffer));
				break;
			case 'X':
				LWLockAcquire(lock, LW_EXCLUSIVE);
				break;
			case 'U':
				LWLockRelease(lock);
				break;
			case 'D':
				LWLockDisown(lock);
				LWLockReleaseDisowned(lock, LW_SHARED);
				break;
			case 'w':
				INJECTION_POINT_CACHED("test-using-buffer", NULL);
				break;
			case 'f':
				elog(FATAL, "exiting as asked");
				break;
			default:
				elog(ERROR, "there is no step \"%c\"", *step);
		}
	}
	ReleaseBuffer(buffer);
	PG_RETURN_BOOL(succeeded);
}

/* Do at once what the background writer does now and then. */
PG_FUNCTION_INFO_V1(test_age_hot_pages);
Datum
test_age_hot_pages(PG_FUNCTION_ARGS)
{
	AbreastRevokeColdBiases();
	PG_RETURN_VOID();
}
