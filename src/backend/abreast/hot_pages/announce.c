/*-------------------------------------------------------------------------
 *
 * announce.c
 *	  Pins and shared locks that a process only announces, in a slot of its own.
 *
 * They rest on the real pin and lock of a bias.  Whoever revokes the bias first
 * hands each of them a real pin and lock.  The README has the invariants.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/hot_pages/announce.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "hotpage_internal.h"
#include "miscadmin.h"
#include "storage/proc.h"
#include "utils/injection_point.h"
#include "utils/memdebug.h"

/*
 * An announcement is a word that has a Buffer above two flags, or is zero.
 * Another process changes it only to set IS_REAL.
 */
#define IS_LOCKED		1U		/* the shared lock is held as well as the pin */
#define IS_REAL			2U		/* both are counted in the descriptor */
#define PinOf(buf)		((uint32) BufferDescriptorGetBuffer(buf) << 2)
#define PinIn(word)		((word) & ~(IS_LOCKED | IS_REAL))

/* A buffer can be announced in one group only, so a search reads few words. */
#define GROUPS			8
#define WORDS_PER_GROUP 4

typedef struct ReaderSlot
{
	pg_atomic_uint32 words[GROUPS][WORDS_PER_GROUP];
} ReaderSlot;

StaticAssertWholeLines(ReaderSlot);

#define GroupOf(slot, buf)	((slot)->words[(uint32) (buf)->buf_id % GROUPS])

int			abreast_num_announced_pins;
int			abreast_num_announced_locks;

static ReaderSlot *slots;
static ReaderSlot *my_slot;		/* NULL until the first announcement */

Size
AnnouncementsShmemSize(void)
{
	return mul_size(NUM_READER_SLOTS, sizeof(ReaderSlot));
}

static void
ClearSlot(ReaderSlot *slot)
{
	for (int group = 0; group < GROUPS; group++)
	{
		for (int i = 0; i < WORDS_PER_GROUP; i++)
			pg_atomic_init_u32(&slot->words[group][i], 0);
	}
}

void
AnnouncementsShmemInit(void)
{
	bool		found;

	slots = ShmemInitStructAligned("Abreast Hot Page Readers",
								   AnnouncementsShmemSize(),
								   PG_CACHE_LINE_SIZE, &found);
	for (int i = 0; i < NUM_READER_SLOTS && !found; i++)
		ClearSlot(&slots[i]);
	AbreastNoteHotArray("Abreast Hot Page Readers", sizeof(ReaderSlot));
}

/* Add a pin that belongs to no process.  The buffer is pinned already. */
void
AddDisownedPin(BufferDesc *buf)
{
	uint32		state = LockBufHdr(buf);

	Assert(BUF_STATE_GET_REFCOUNT(state) > 0);
	UnlockBufHdr(buf, state + BUF_REFCOUNT_ONE);
}

void
DropDisownedPin(BufferDesc *buf)
{
	uint32		state = LockBufHdr(buf);

	Assert(BUF_STATE_GET_REFCOUNT(state) > 0);
	UnlockBufHdr(buf, state - BUF_REFCOUNT_ONE);
	if (state & BM_PIN_COUNT_WAITER)
		WakePinCountWaiter(buf);
}

/*
 * The self-check: whatever we have announced, code that knows nothing of
 * announcements must see the buffer pinned, and unable to be locked
 * (HOT_PAGES-2).
 */
static inline void
AssertCovered(BufferDesc *buf, bool locked)
{
#ifdef USE_ASSERT_CHECKING
	uint32		lock_state = pg_atomic_read_u32(&buf->content_lock.state);

	Assert(BUF_STATE_GET_REFCOUNT(pg_atomic_read_u32(&buf->state)) > 0);

	/* the shared holders are counted in the lowest bits */
	Assert(!locked || (lock_state & MAX_BACKENDS) > 0);
#endif
}

/*
 * The word of ours that has this pin, or with zero a free word, or else NULL.
 */
static inline pg_atomic_uint32 *
FindWord(BufferDesc *buf, uint32 pin)
{
	pg_atomic_uint32 *group = GroupOf(my_slot, buf);

	for (int i = 0; i < WORDS_PER_GROUP; i++)
	{
		if (PinIn(pg_atomic_read_u32(&group[i])) == pin)
			return &group[i];
	}
	return NULL;
}

/*
 * The rest of PinByAnnouncing().  The buffer may have got another page since
 * the caller chose it, as it may before a real pin.
 */
bool
AbreastAnnouncePin(BufferDesc *buf)
{
	pg_atomic_uint32 *word;

	if (unlikely(my_slot == NULL))
	{
		/* a pin that the slot's last owner leaked must not be taken for ours */
		Assert(MyProcNumber >= 0 && MyProcNumber < NUM_READER_SLOTS);
		my_slot = &slots[MyProcNumber];
		ClearSlot(my_slot);
		FindRosterEntry();
	}
	Assert(FindWord(buf, PinOf(buf)) == NULL);
	word = FindWord(buf, 0);
	if (word == NULL)
		return false;

	/* either a revoker sees the word, or we see the bias gone (HOT_PAGES-3) */
	INJECTION_POINT_CACHED("abreast-hot-before-announcing", NULL);
	pg_atomic_exchange_u32(word, PinOf(buf));
	BarrierAfterAtomic();
	StayOnRoster();
	INJECTION_POINT_CACHED("abreast-hot-before-recheck", NULL);
	if (likely(BufferIsBiased(buf)))
	{
		/* the bias, and the page, may be newer than the exchange */
		pg_read_barrier();
		if (likely(pg_atomic_read_u32(&buf->state) & BM_VALID))
		{
			AssertCovered(buf, false);
			VALGRIND_MAKE_MEM_DEFINED(BufferGetBlock(BufferDescriptorGetBuffer(buf)),
									  BLCKSZ);
			abreast_num_announced_pins++;
			AbreastCount(&HotPageCounters, HOT_ANNOUNCED_PINS);
			return true;
		}
	}

	if (pg_atomic_exchange_u32(word, 0) & IS_REAL)
		DropDisownedPin(buf);
	return false;
}

/*
 * Make an announcement real, unless it is withdrawn or made real first.  The
 * caller ensures that a real pin and shared lock are held meanwhile.
 *
 * The counts rise before the word changes, because from then on its owner may
 * lower them (HOT_PAGES-4).  The owner may also lock or unlock at any moment,
 * so both are taken, and what turns out to be spare is given back.
 */
static void
HandOver(BufferDesc *buf, pg_atomic_uint32 *word)
{
	LWLock	   *lock = BufferDescriptorGetContentLock(buf);
	bool		handed = false;
	uint32		seen;

	AddDisownedPin(buf);
	if (!AbreastLWLockShareDisowned(lock))
		elog(PANIC, "hot page in buffer %d is locked exclusively",
			 BufferDescriptorGetBuffer(buf));

	seen = pg_atomic_read_u32(word);
	INJECTION_POINT_CACHED("abreast-hot-before-handover", NULL);
	while (!handed && (seen & ~IS_LOCKED) == PinOf(buf))
		handed = pg_atomic_compare_exchange_u32(word, &seen, seen | IS_REAL);

	if (!handed || !(seen & IS_LOCKED))
		LWLockReleaseDisowned(lock, LW_SHARED);
	if (handed)
		AbreastCount(&HotPageCounters, HOT_HANDED_OVER);
	else
		DropDisownedPin(buf);
}

static void
HandOverInSlot(int slot, BufferDesc *buf)
{
	pg_atomic_uint32 *group = GroupOf(&slots[slot], buf);
	uint32		pin = PinOf(buf);

	for (int i = 0; i < WORDS_PER_GROUP; i++)
	{
		if (unlikely((pg_atomic_read_u32(&group[i]) & ~IS_LOCKED) == pin))
			HandOver(buf, &group[i]);
	}
}

/*
 * The caller has cleared the flag, and still has the bias's pin and lock.
 * Returns the number of slots that had to be read.
 */
int
HandOverAnnouncements(BufferDesc *buf)
{
	return VisitRoster(HandOverInSlot, buf);
}

/* Was each word of a process's slot free when we looked at it? */
bool
ReaderSlotIsEmpty(int slot)
{
	uint32		any = 0;

	for (int group = 0; group < GROUPS; group++)
	{
		for (int i = 0; i < WORDS_PER_GROUP; i++)
			any |= pg_atomic_read_u32(&slots[slot].words[group][i]);
	}
	return any == 0;
}

/* The rest of UnpinByWithdrawing(). */
bool
AbreastWithdrawPin(BufferDesc *buf)
{
	pg_atomic_uint32 *word = FindWord(buf, PinOf(buf));

	if (word == NULL)
		return false;
	AssertCovered(buf, false);

	/* stock lets a careless caller unpin first, in builds without assertions */
	if (unlikely(pg_atomic_read_u32(word) & IS_LOCKED))
		AbreastMakeLockReal(BufferDescriptorGetContentLock(buf));

	abreast_num_announced_pins--;
	return !(pg_atomic_exchange_u32(word, 0) & IS_REAL);
}

/*
 * Share the content lock of a buffer that we have pinned.  While an announced
 * pin has not been made real, the bias's lock is still held, so the flag need
 * not be looked at (HOT_PAGES-2).
 */
void
AbreastAnnounceOrAcquireLock(BufferDesc *buf)
{
	LWLock	   *lock = BufferDescriptorGetContentLock(buf);
	uint32		pin = PinOf(buf);
	pg_atomic_uint32 *word = FindWord(buf, pin);

	if (word != NULL && pg_atomic_read_u32(word) == pin &&
		AbreastLWLockRememberShared(lock))
	{
		INJECTION_POINT_CACHED("abreast-hot-before-lock", NULL);
		if (pg_atomic_compare_exchange_u32(word, &pin, pin | IS_LOCKED))
		{
			AssertCovered(buf, true);
			abreast_num_announced_locks++;
			return;
		}
		LWLockDisown(lock);
	}
	LWLockAcquire(lock, LW_SHARED);
}

/*
 * The word that announces this lock of ours, which need not be a content lock.
 */
static inline pg_atomic_uint32 *
FindLockedWord(LWLock *lock)
{
	BufferDesc *buf;
	pg_atomic_uint32 *word;

	if ((uintptr_t) lock - (uintptr_t) BufferDescriptors >=
		NBuffers * sizeof(BufferDescPadded))
		return NULL;
	buf = BufferOfContentLock(lock);
	word = FindWord(buf, PinOf(buf));
	return word != NULL && (pg_atomic_read_u32(word) & IS_LOCKED) ? word : NULL;
}

/* The rest of UnlockByWithdrawing(). */
bool
AbreastWithdrawLock(LWLock *lock)
{
	pg_atomic_uint32 *word = FindLockedWord(lock);

	if (word == NULL)
		return false;
	AssertCovered(BufferOfContentLock(lock), true);
	abreast_num_announced_locks--;
	return !(pg_atomic_fetch_and_u32(word, ~IS_LOCKED) & IS_REAL);
}

/*
 * If we hold this lock by an announcement, hold it in the ordinary way instead,
 * so that it can outlast our pin or be released by another process.
 */
void
AbreastMakeLockReal(LWLock *lock)
{
	pg_atomic_uint32 *word = abreast_num_announced_locks > 0 ?
		FindLockedWord(lock) : NULL;

	if (word == NULL)
		return;
	HandOver(BufferOfContentLock(lock), word);
	pg_atomic_fetch_and_u32(word, ~IS_LOCKED);
	abreast_num_announced_locks--;
}
