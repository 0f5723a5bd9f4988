/*-------------------------------------------------------------------------
 *
 * bias.c
 *	  Gives a page a bias and revokes it, and limits how many pages have one.
 *
 * A bias is a real pin and a real shared lock that belong to no process, and a
 * flag in the content lock.  The README has the invariants.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/hot_pages/bias.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "hotpage_internal.h"
#include "miscadmin.h"
#include "portability/instr_time.h"
#include "storage/spin.h"
#include "utils/injection_point.h"

/* At most a sixteenth of the pool is biased, and 2,048 pages. */
#define BUFFERS_PER_SEAT 16
#define SEATS_PER_SET	8
#define MAX_SETS		256

/* How many votes for other pages a page withstands when its set is full. */
#define MAX_HEAT		3

/*
 * After a revocation, the page and the revoker rest for so many times its
 * length, and the whole server for less.  The limit is for a revoker that lost
 * the CPU.
 */
#define REST_FACTOR		200
#define SERVER_REST_FACTOR 40
#define MAX_REST_NS		NS_PER_S

#define SEAT_TAKEN		PG_INT64_MAX

/*
 * A buffer has a seat from before it gets a bias until the rest after its
 * revocation is over (HOT_PAGES-7).
 */
typedef struct Seat
{
	Buffer		buffer;
	int			heat;			/* recent votes for it */
	int64		free_at;		/* the end of the rest, or SEAT_TAKEN */
} Seat;

typedef struct SeatSet
{
	Seat		seats[SEATS_PER_SET];
	int			hand;			/* the next seat to lose heat to a newcomer */
	slock_t		mutex;			/* is held to change any field */
	char		pad[PG_CACHE_LINE_SIZE - sizeof(int) - sizeof(slock_t)];
} SeatSet;

StaticAssertWholeLines(SeatSet);

/* A tiny pool uses only a part of its one set. */
#define USABLE_SEATS	Min(NBuffers / BUFFERS_PER_SEAT, SEATS_PER_SET)
#define NUM_SETS		Max(1, Min(NBuffers / BUFFERS_PER_SEAT / SEATS_PER_SET, MAX_SETS))
#define SetOf(buf)		(&sets[(buf)->buf_id % NUM_SETS])

typedef struct BiasShared
{
	/* Until then nobody installs a bias.  A lost update only shortens it. */
	pg_atomic_uint64 rest_ends;
	char		pad[PG_CACHE_LINE_SIZE - sizeof(pg_atomic_uint64)];
	SeatSet		sets[FLEXIBLE_ARRAY_MEMBER];
} BiasShared;

static BiasShared *shared;
static SeatSet *sets;

/* A process that has revoked a bias rests too, so it cannot be kept at that. */
static int64 my_rest_ends;

Size
BiasShmemSize(void)
{
	return add_size(offsetof(BiasShared, sets),
					mul_size(NUM_SETS, sizeof(SeatSet)));
}

void
BiasShmemInit(void)
{
	bool		found;

	shared = ShmemInitStructAligned("Abreast Hot Pages", BiasShmemSize(),
									PG_CACHE_LINE_SIZE, &found);
	sets = shared->sets;
	if (found)
		return;
	memset(shared, 0, BiasShmemSize());
	pg_atomic_init_u64(&shared->rest_ends, 0);
	for (int i = 0; i < NUM_SETS; i++)
		SpinLockInit(&sets[i].mutex);
}

static int64
Now(void)
{
	instr_time	now;

	INSTR_TIME_SET_CURRENT(now);
	return INSTR_TIME_GET_NANOSEC(now);
}

static inline int64
ServerRestEnds(void)
{
	return (int64) pg_atomic_read_u64(&shared->rest_ends);
}

/*
 * These rests add up.  So one writer, such as replay, is not kept revoking the
 * biases that many readers give to many pages.
 */
static void
ProlongServerRest(int64 now, int64 revocation_ns)
{
	int64		ends = ServerRestEnds();

	ends = Max(ends, now) + revocation_ns * SERVER_REST_FACTOR;
	pg_atomic_write_u64(&shared->rest_ends, Min(ends, now + MAX_REST_NS));
}

/* Without the mutex, the answer is only a guess. */
static Seat *
FindSeat(SeatSet *set, Buffer buffer)
{
	for (int i = 0; i < SEATS_PER_SET; i++)
	{
		if (set->seats[i].buffer == buffer)
			return &set->seats[i];
	}
	return NULL;
}

static void
LeaveSeat(BufferDesc *buf, int64 free_at)
{
	SeatSet    *set = SetOf(buf);
	Seat	   *seat;

	SpinLockAcquire(&set->mutex);
	seat = FindSeat(set, BufferDescriptorGetBuffer(buf));
	Assert(seat != NULL && seat->free_at == SEAT_TAKEN);	/* HOT_PAGES-7 */
	seat->free_at = free_at;
	SpinLockRelease(&set->mutex);
}

/*
 * End a buffer's bias, and return whether it was we who did.  This waits for
 * nothing but spinlocks and raises no error, so it may be called with any
 * LWLocks held and in a critical section (HOT_PAGES-4).  The caller needs no
 * pin.
 */
static bool
Revoke(BufferDesc *buf, HotPageCounter reason)
{
	LWLock	   *lock = BufferDescriptorGetContentLock(buf);
	int64		start;
	int64		end;
	int			listed;

	/*
	 * Whoever clears the flag inherits the bias's pin and lock.  The barrier
	 * pairs with that of AbreastAnnouncePin() (HOT_PAGES-3).
	 */
	if (!BufferIsBiased(buf) ||
		!(pg_atomic_fetch_and_u32(&lock->state, ~LW_FLAG_BIASED) & LW_FLAG_BIASED))
		return false;
	BarrierAfterAtomic();

	HOLD_INTERRUPTS();
	INJECTION_POINT_CACHED("abreast-hot-before-scan", NULL);
	start = Now();
	listed = HandOverAnnouncements(buf);
	end = Now();
	LWLockReleaseDisowned(lock, LW_SHARED);
	INJECTION_POINT_CACHED("abreast-hot-before-unpin", NULL);
	DropDisownedPin(buf);

	my_rest_ends = end + Min((end - start) * REST_FACTOR, MAX_REST_NS);
	ProlongServerRest(end, end - start);
	LeaveSeat(buf, my_rest_ends);
	AbreastCount(&HotPageCounters, reason);

	/* this comes last, so that nobody who waits for the page waits for it */
	PruneRosterIfDue(listed, end, ReaderSlotIsEmpty);
	RESUME_INTERRUPTS();
	return true;
}

/* For a process that needs the buffer unlocked or unpinned. */
void
AbreastRevokeBias(BufferDesc *buf)
{
	Revoke(buf, HOT_REVOKED);
}

/* Revoke the biases of the pages that have less heat, and cool the others. */
static bool
RevokeBelow(int heat, HotPageCounter reason)
{
	bool		any = false;

	for (SeatSet *set = sets; set < &sets[NUM_SETS]; set++)
	{
		Buffer		chosen[SEATS_PER_SET];
		int			count = 0;

		SpinLockAcquire(&set->mutex);
		for (Seat *seat = set->seats; seat < &set->seats[SEATS_PER_SET]; seat++)
		{
			if (seat->free_at == SEAT_TAKEN && seat->heat < heat)
				chosen[count++] = seat->buffer;
			seat->heat = 0;
		}
		SpinLockRelease(&set->mutex);

		while (count > 0)
			any |= Revoke(GetBufferDescriptor(chosen[--count] - 1), reason);
	}
	return any;
}

/* Return whether there were any. */
bool
AbreastRevokeAllBiases(void)
{
	return RevokeBelow(MAX_HEAT + 1, HOT_REVOKED);
}

/*
 * Stock's clock sweep has found every buffer pinned.  Give it another lap, and
 * say so, if that may have been for biases.
 */
bool
AbreastRevokeBiasesForLap(int *tries_left)
{
	*tries_left = AbreastRevokeAllBiases() ? NBuffers : 0;
	return *tries_left > 0;
}

/* Revoke the biases that have had no vote since the last call. */
void
AbreastRevokeColdBiases(void)
{
	RevokeBelow(1, HOT_COOLED);
}

/*
 * Take a seat for a buffer, unless it has one that is taken or is resting at
 * the given time.  In a full set, cool a page instead, and name it if it is
 * cold.
 */
static bool
TakeSeat(BufferDesc *buf, int64 now, Buffer *cold)
{
	SeatSet    *set = SetOf(buf);
	Buffer		buffer = BufferDescriptorGetBuffer(buf);
	Seat	   *seat;
	bool		taken = false;

	SpinLockAcquire(&set->mutex);
	seat = FindSeat(set, buffer);
	for (int i = 0; i < USABLE_SEATS && seat == NULL; i++)
	{
		if (set->seats[i].free_at <= now)
			seat = &set->seats[i];
	}

	if (seat == NULL)
	{
		seat = &set->seats[set->hand];
		set->hand = (set->hand + 1) % USABLE_SEATS;
		if (seat->heat > 0)
			seat->heat--;
		else
			*cold = seat->buffer;
	}
	else if (seat->free_at <= now)
	{
		seat->buffer = buffer;
		seat->heat = 1;
		seat->free_at = SEAT_TAKEN;
		taken = true;
	}
	SpinLockRelease(&set->mutex);
	return taken;
}

/*
 * Give a bias to a buffer that we have pinned, unless that would need a wait.
 */
static bool
InstallBias(BufferDesc *buf)
{
	LWLock	   *lock = BufferDescriptorGetContentLock(buf);

	if (!AbreastLWLockShareDisowned(lock))
		return false;

	/*
	 * A process that wants a cleanup lock sleeps with no lock.  But it marks
	 * the buffer under the exclusive lock, so not while we look
	 * (HOT_PAGES-6).
	 */
	if ((pg_atomic_read_u32(&buf->state) & (BM_VALID | BM_PIN_COUNT_WAITER)) ==
		BM_VALID)
	{
		AddDisownedPin(buf);
		INJECTION_POINT_CACHED("abreast-hot-before-bias", NULL);
		if (AbreastLWLockSetBiased(lock))
			return true;
		DropDisownedPin(buf);
	}
	LWLockReleaseDisowned(lock, LW_SHARED);
	return false;
}

/* Once a page has all the heat that it can have, this writes nothing. */
static void
WarmSeat(BufferDesc *buf)
{
	SeatSet    *set = SetOf(buf);
	Seat	   *seat = FindSeat(set, BufferDescriptorGetBuffer(buf));

	if (seat == NULL || seat->heat == MAX_HEAT)
		return;
	SpinLockAcquire(&set->mutex);
	seat->heat = Min(seat->heat + 1, MAX_HEAT);
	SpinLockRelease(&set->mutex);
}

/*
 * This process has found a buffer, which it has pinned, to be hot.  Give it a
 * bias, or help it to keep the one that it has.
 */
void
VoteForBias(BufferDesc *buf, bool ignore_rest)
{
	Buffer		cold = InvalidBuffer;
	int64		now;

	if (BufferIsBiased(buf))
	{
		WarmSeat(buf);
		return;
	}
	now = ignore_rest ? SEAT_TAKEN - 1 : Now();
	if (now < my_rest_ends || now < ServerRestEnds())
		return;

	HOLD_INTERRUPTS();
	if (TakeSeat(buf, now, &cold))
	{
		if (InstallBias(buf))
			AbreastCount(&HotPageCounters, HOT_BIASED);
		else
			LeaveSeat(buf, 0);
	}
	else if (cold != InvalidBuffer)
		Revoke(GetBufferDescriptor(cold - 1), HOT_DISPLACED);
	RESUME_INTERRUPTS();
}
