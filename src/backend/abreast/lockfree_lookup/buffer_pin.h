/*-------------------------------------------------------------------------
 *
 * buffer_pin.h
 *	  Pins the buffer that a hint names.
 *
 * This is a part of bufmgr.c, which includes it after its own declarations.
 * It needs that file's private reference counts, and must be inline there.  No
 * other file may include it.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * src/backend/abreast/lockfree_lookup/buffer_pin.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef ABREAST_BUFFER_PIN_H
#define ABREAST_BUFFER_PIN_H

#include "abreast/hot_pages.h"
#include "abreast/lockfree_lookup.h"
#include "utils/injection_point.h"

/*
 * Add a pin to a buffer that this process has not pinned, unless the buffer is
 * not valid (LOCKFREE_LOOKUP-2).  The usage count rises as it does in
 * PinBuffer().  Success is a full barrier.
 */
static inline bool
BufferPinIfValid(BufferDesc *buf, BufferAccessStrategy strategy)
{
	uint32		max_usage = (strategy ? 1 :
							 BM_MAX_USAGE_COUNT) * BUF_USAGECOUNT_ONE;
	uint32		state = pg_atomic_read_u32(&buf->state);

	for (;;)
	{
		uint32		pinned = state + BUF_REFCOUNT_ONE;

		if (unlikely((state & (BM_LOCKED | BM_VALID)) != BM_VALID))
		{
			if (!(state & BM_LOCKED))
				return false;
			state = WaitBufHdrUnlocked(buf);
			continue;
		}
		if ((state & BUF_USAGECOUNT_MASK) < max_usage)
			pinned += BUF_USAGECOUNT_ONE;
		if (likely(pg_atomic_compare_exchange_u32(&buf->state, &state, pinned)))
			return true;
	}
}

/*
 * Pin the valid buffer that has a tag, without the mapping lock, or return
 * NULL.  The caller prepares as for PinBuffer(), and after NULL is still
 * prepared.
 */
static pg_attribute_always_inline BufferDesc *
PinHintedBuffer(const BufferTag *tag, BufferAccessStrategy strategy)
{
	BufferDesc *buf = BufferHintFind(tag);
	PrivateRefCountEntry *ref;
	Buffer		buffer;

	if (buf == NULL)
		return NULL;
	INJECTION_POINT("abreast-hint-before-pin", NULL);

	buffer = BufferDescriptorGetBuffer(buf);
	ref = GetPrivateRefCountEntry(buffer, false);
	if (ref == NULL)
	{
		if (!PinByAnnouncing(buf) && !BufferPinIfValid(buf, strategy))
			return NULL;
		ref = NewPrivateRefCountEntry(buffer);
		VALGRIND_MAKE_MEM_DEFINED(BufHdrGetBlock(buf), BLCKSZ);
	}
	else if (!(pg_atomic_read_u32(&buf->state) & BM_VALID))
		return NULL;
	ref->refcount++;

	/*
	 * Only the pin holds the tag still (LOCKFREE_LOOKUP-3), and a wrong pin
	 * goes at once (LOCKFREE_LOOKUP-4).
	 */
	if (unlikely(!BufferTagsEqual(&buf->tag, tag)))
	{
		INJECTION_POINT("abreast-hint-wrong-pin", NULL);
		UnpinBufferNoOwner(buf);
		ReservePrivateRefCountEntry();
		AbreastCount(&AbreastBufferHintCounters, HINTS_WRONG_PINS);
		return NULL;
	}

	ResourceOwnerRememberBuffer(CurrentResourceOwner, buffer);
	AbreastAssertBufferIsMapped(buf);
	AbreastCount(&AbreastBufferHintCounters, HINTS_LOCKFREE);
	NotePin(buf, strategy);
	return buf;
}

/*
 * BufferAlloc() for a page that has a good hint.  For any other, it returns
 * NULL and does not set *found.
 */
static pg_attribute_always_inline BufferDesc *
AllocHintedBuffer(const BufferTag *tag, BufferAccessStrategy strategy,
				  bool *found)
{
	BufferDesc *buf = PinHintedBuffer(tag, strategy);

	if (buf != NULL)
		*found = true;
	return buf;
}

/*
 * BufferAlloc() has found a page under its mapping lock, which it still holds.
 */
static inline void
NoteBufferWithoutHint(const BufferTag *tag, int buf_id)
{
	AbreastBufferHintRemember(tag, buf_id);
	AbreastCount(&AbreastBufferHintCounters, HINTS_LOCKED);
}

/*
 * ReadBuffer(), which need not set up a read if the page has a good hint.
 * P_NEW never has one.
 */
static pg_attribute_always_inline Buffer
ReadBufferByHint(Relation rel, BlockNumber block)
{
	if (BufferHintsEnabled() && !RelationUsesLocalBuffers(rel))
	{
		BufferTag	tag;
		BufferDesc *buf;

		ResourceOwnerEnlarge(CurrentResourceOwner);
		ReservePrivateRefCountEntry();
		InitBufferTag(&tag, &rel->rd_locator, MAIN_FORKNUM, block);
		buf = PinHintedBuffer(&tag, NULL);
		if (buf != NULL)
		{
			TRACE_POSTGRESQL_BUFFER_READ_START(MAIN_FORKNUM, block, tag.spcOid,
											   tag.dbOid,
											   tag.relNumber,
											   INVALID_PROC_NUMBER);
			CountBufferHits(rel, 1);
			TRACE_POSTGRESQL_BUFFER_READ_DONE(MAIN_FORKNUM, block, tag.spcOid,
											  tag.dbOid,
											  tag.relNumber,
											  INVALID_PROC_NUMBER, true);
			return BufferDescriptorGetBuffer(buf);
		}
	}
	return ReadBufferExtended(rel, MAIN_FORKNUM, block, RBM_NORMAL, NULL);
}

#endif							/* ABREAST_BUFFER_PIN_H */
