/*-------------------------------------------------------------------------
 *
 * sweep.c
 *	  The partitioned clock sweep.
 *
 * The pool is cut into ranges, each with a hand and a freelist on cache lines
 * of their own.  A process claims several ticks of a hand at once and counts
 * its allocations by itself, so most evictions write nothing here that is
 * shared.  The README has the invariants and the argument for them.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/sweep_partitions/sweep.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "abreast/core.h"
#include "abreast/hot_pages.h"
#include "abreast/places.h"
#include "abreast/sweep_partitions.h"
#include "miscadmin.h"
#include "port/pg_bitutils.h"
#include "storage/proc.h"
#include "utils/guc.h"
#include "utils/injection_point.h"

typedef enum SweepCounter
{
	SWEEP_CLAIMS,
	SWEEP_FULL_SCANS,
} SweepCounter;

static AbreastCounterGroup SweepCounters = {
	.counter_names = {
		[SWEEP_CLAIMS] = "claims",
		[SWEEP_FULL_SCANS] = "full_scans",
	}
};

/* The automatic choice makes no partition smaller than this. */
#define MIN_AUTO_PARTITION	1024

/* A partition's last stripe also takes the remainder, so it may be longer. */
#define STRIPE_BUFFERS		64

/* A hand is the turns it has finished, and the ticks claimed of the next. */
#define TICK_BITS			8
#define HandTurns(hand)		((hand) >> TICK_BITS)
#define HandTicks(hand)		((int) ((hand) & ((1 << TICK_BITS) - 1)))

StaticAssertDecl(2 * STRIPE_BUFFERS < (1 << TICK_BITS),
				 "the longest stripe must fit in a hand's ticks");

typedef struct FreeList
{
	slock_t		lock;			/* also guards freeNext of the members */
	int			first;
} FreeList;

typedef union SweepLine
{
	pg_atomic_uint64 hand;
	FreeList	free;
	pg_atomic_uint32 bits;
	uint64		count;
	char		pad[PG_CACHE_LINE_SIZE];
} SweepLine;

/* What the processes with one place have taken from each partition. */
typedef union AllocationSlot
{
	pg_atomic_uint64 from[MAX_SWEEP_PARTITIONS];
	char		pad[CACHELINEALIGN(sizeof(pg_atomic_uint64) * MAX_SWEEP_PARTITIONS)];
} AllocationSlot;

StaticAssertWholeLines(SweepLine);
StaticAssertWholeLines(AllocationSlot);

typedef struct SweepShared
{
	SweepLine	hands[MAX_SWEEP_PARTITIONS];
	SweepLine	lists[MAX_SWEEP_PARTITIONS];
	SweepLine	nonempty;		/* a bit for each list that has a member
								 * (SWEEP_PARTITIONS-4) */
	SweepLine	reported;		/* allocations known to the bgwriter */
	AllocationSlot allocations[FLEXIBLE_ARRAY_MEMBER];
} SweepShared;

int			abreast_sweep_partitions = 0;
int			AbreastNumSweepPartitions = 1;

static SweepShared *sweep;

/* The geometry, which never changes. */
static int	partition_start[MAX_SWEEP_PARTITIONS + 1];
static int	stripes_per_pass;

/* The ticks that this process has claimed and not used. */
static int	claim_partition;
static int	claim_next;
static int	claim_end;

/*
 * How many ticks to claim next, and where the last claim was
 * (SWEEP_PARTITIONS-3).
 */
static int	claim_size = 1;
static uint64 last_claim_stripe;

static void
SweepDefineSettings(void)
{
	DefineCustomIntVariable("abreast.sweep_partitions",
							"Sets the number of clock hands and freelists of the buffer pool.",
							"0 chooses by shared_buffers. 1 turns partitioning off.",
							&abreast_sweep_partitions,
							0, 0, MAX_SWEEP_PARTITIONS,
							PGC_POSTMASTER, 0,
							NULL, NULL, NULL);
}

static Size
SweepShmemSize(void)
{
	return add_size(offsetof(SweepShared, allocations),
					mul_size(MAX_PLACES, sizeof(AllocationSlot)));
}

static int
ChoosePartitions(void)
{
#ifdef PG_HAVE_ATOMIC_U64_SIMULATION
	return 1;
#else
	if (abreast_sweep_partitions > 0)
		return Min(abreast_sweep_partitions, NBuffers);
	return Max(1, Min(MAX_SWEEP_PARTITIONS, NBuffers / MIN_AUTO_PARTITION));
#endif
}

static void
SweepShmemInit(void)
{
	bool		found;

	AbreastNumSweepPartitions = ChoosePartitions();
	for (int i = 0; i <= AbreastNumSweepPartitions; i++)
		partition_start[i] = (int) ((int64) NBuffers * i / AbreastNumSweepPartitions);
	stripes_per_pass = Max(1, NBuffers / AbreastNumSweepPartitions / STRIPE_BUFFERS);

	sweep = ShmemInitStructAligned("Abreast Sweep", SweepShmemSize(),
								   PG_CACHE_LINE_SIZE, &found);
	AbreastNoteHotArray("Abreast Sweep", sizeof(SweepLine));
	if (found)
		return;

	for (int i = 0; i < MAX_SWEEP_PARTITIONS; i++)
	{
		pg_atomic_init_u64(&sweep->hands[i].hand, 0);
		SpinLockInit(&sweep->lists[i].free.lock);
		sweep->lists[i].free.first = FREENEXT_END_OF_LIST;
		for (int slot = 0; slot < MAX_PLACES; slot++)
			pg_atomic_init_u64(&sweep->allocations[slot].from[i], 0);
	}
	pg_atomic_init_u32(&sweep->nonempty.bits, 0);
	sweep->reported.count = 0;
}

/*
 * At start-up all the buffers are on one list, in order.  Cut it up.  With one
 * partition, freelist.c keeps it.  Returns the head of what is left to it.
 */
int
AbreastSweepTakeFreeList(void)
{
	if (!SweepIsPartitioned())
		return 0;

	for (int i = 0; i < AbreastNumSweepPartitions; i++)
	{
		sweep->lists[i].free.first = partition_start[i];
		GetBufferDescriptor(partition_start[i + 1] - 1)->freeNext =
			FREENEXT_END_OF_LIST;
	}
	pg_atomic_write_u32(&sweep->nonempty.bits,
						(1U << AbreastNumSweepPartitions) - 1);
	return FREENEXT_END_OF_LIST;
}

static inline int
PartitionSize(int partno)
{
	return partition_start[partno + 1] - partition_start[partno];
}

static int
PartitionOf(int buf_id)
{
	int			partno =
		(int) ((((int64) buf_id + 1) * AbreastNumSweepPartitions - 1) / NBuffers);

	Assert(partition_start[partno] <= buf_id &&
		   buf_id < partition_start[partno + 1]);
	return partno;
}

static inline int
StripeLength(int partno, int stripe)
{
	if (stripe < stripes_per_pass - 1)
		return STRIPE_BUFFERS;
	return PartitionSize(partno) - stripe * STRIPE_BUFFERS;
}

/* How far into its partition a hand is. */
static inline int
HandOffset(uint64 hand)
{
	return (int) (HandTurns(hand) % stripes_per_pass) * STRIPE_BUFFERS +
		HandTicks(hand);
}

/*
 * Whose turn is it (SWEEP_PARTITIONS-1)?  Hands only advance, so if the one
 * that we return still has the value in *hand, the answer is still right.
 */
static int
PartitionInTurn(uint64 *hand)
{
	uint64		leader = pg_atomic_read_u64(&sweep->hands[0].hand);

	for (int i = 1; i < AbreastNumSweepPartitions; i++)
	{
		*hand = pg_atomic_read_u64(&sweep->hands[i].hand);
		if (HandTurns(*hand) < HandTurns(leader))
			return i;
	}
	*hand = leader;
	return 0;
}

/*
 * Size the next claim, given how many stripes the sweep has now passed
 * (SWEEP_PARTITIONS-3).
 */
static void
AdaptClaimSize(uint64 stripe)
{
	uint64		moved = (stripe - last_claim_stripe) * STRIPE_BUFFERS;

	if (moved <= NBuffers / 8)
		claim_size = Min(claim_size + claim_size / 4 + 1, STRIPE_BUFFERS);
	else
		claim_size = Max(claim_size / 2, 1);
	last_claim_stripe = stripe;
}

static void
ClaimTicks(void)
{
	uint64		hand;
	uint64		advanced;
	int			partno;
	int			ticks;

	Assert(claim_next == claim_end);

	do
	{
		int			left;

		partno = PartitionInTurn(&hand);
		left = StripeLength(partno, HandTurns(hand) % stripes_per_pass) -
			HandTicks(hand);
		ticks = Min(claim_size, left);
		advanced = ticks < left ? hand + ticks :
			(HandTurns(hand) + 1) << TICK_BITS;
		INJECTION_POINT("abreast-sweep-before-claim", NULL);
	} while (!pg_atomic_compare_exchange_u64(&sweep->hands[partno].hand, &hand,
											 advanced));

	/* the hand before this one had finished its turn (SWEEP_PARTITIONS-1) */
	Assert(partno == 0 ||
		   HandTurns(pg_atomic_read_u64(&sweep->hands[partno - 1].hand)) >
		   HandTurns(hand));

	claim_partition = partno;
	claim_next = partition_start[partno] + HandOffset(hand);
	claim_end = claim_next + ticks;
	Assert(ticks > 0 && claim_end <= partition_start[partno + 1]);

	AdaptClaimSize(HandTurns(hand) * AbreastNumSweepPartitions + partno);
	AbreastCount(&SweepCounters, SWEEP_CLAIMS);
}

typedef enum VisitResult
{
	VISIT_PINNED,
	VISIT_AGED,
	VISIT_TAKEN,				/* and its header is still locked */
} VisitResult;

/* One tick of the clock. */
static inline VisitResult
Visit(BufferDesc *buf, uint32 *buf_state)
{
	uint32		state = LockBufHdr(buf);

	if (BUF_STATE_GET_REFCOUNT(state) > 0)
	{
		UnlockBufHdr(buf, state);
		return VISIT_PINNED;
	}
	if (BUF_STATE_GET_USAGECOUNT(state) > 0)
	{
		UnlockBufHdr(buf, state - BUF_USAGECOUNT_ONE);
		return VISIT_AGED;
	}
	*buf_state = state;
	return VISIT_TAKEN;
}

static inline BufferDesc *
Allocated(BufferDesc *buf, int partno)
{
	pg_atomic_uint64 *count = &sweep->allocations[AbreastMyPlace].from[partno];

	pg_atomic_write_u64(count, pg_atomic_read_u64(count) + 1);
	return buf;
}

/*
 * Unlink the head of a list that has one, or return NULL if none has
 * (SWEEP_PARTITIONS-4).
 */
static BufferDesc *
PopFreeBuffer(void)
{
	uint32		nonempty;

	while ((nonempty = pg_atomic_read_u32(&sweep->nonempty.bits)) != 0)
	{
		/* processes start their search at different lists */
		uint32		preferred = nonempty &
			(~0U << (MyProcNumber % AbreastNumSweepPartitions));
		int			partno = pg_rightmost_one_pos32(preferred ? preferred : nonempty);
		FreeList   *list = &sweep->lists[partno].free;
		BufferDesc *buf = NULL;

		SpinLockAcquire(&list->lock);
		if (list->first >= 0)
		{
			buf = GetBufferDescriptor(list->first);
			list->first = buf->freeNext;
			buf->freeNext = FREENEXT_NOT_IN_LIST;
			if (list->first < 0)
				pg_atomic_fetch_and_u32(&sweep->nonempty.bits, ~(1U << partno));
		}
		SpinLockRelease(&list->lock);

		if (buf != NULL)
			return buf;
	}
	return NULL;
}

/*
 * Put a buffer on its freelist, or return false if that is freelist.c's job.
 */
bool
AbreastSweepFreeBuffer(BufferDesc *buf)
{
	int			partno;
	FreeList   *list;

	if (!SweepIsPartitioned())
		return false;

	partno = PartitionOf(buf->buf_id);
	list = &sweep->lists[partno].free;
	SpinLockAcquire(&list->lock);
	if (buf->freeNext == FREENEXT_NOT_IN_LIST)
	{
		if (list->first < 0)
			pg_atomic_fetch_or_u32(&sweep->nonempty.bits, 1U << partno);
		buf->freeNext = list->first;
		list->first = buf->buf_id;
	}
	SpinLockRelease(&list->lock);
	return true;
}

/* With one partition, our lists are always empty. */
bool
AbreastSweepHaveFreeBuffer(void)
{
	return pg_atomic_read_u32(&sweep->nonempty.bits) != 0;
}

/*
 * Every tick that we were dealt found a pinned buffer, but other processes may
 * have been dealt the rest.  Go over the whole pool without the hands
 * (SWEEP_PARTITIONS-5).  Hot pages give up their pins before we give up.
 */
static pg_noinline BufferDesc *
ScanWholePool(uint32 *buf_state)
{
	bool		aged;

	AbreastCount(&SweepCounters, SWEEP_FULL_SCANS);
	INJECTION_POINT("abreast-sweep-before-full-scan", NULL);
	do
	{
		aged = false;
		for (int buf_id = 0; buf_id < NBuffers; buf_id++)
		{
			BufferDesc *buf = GetBufferDescriptor(buf_id);
			VisitResult result = Visit(buf, buf_state);

			if (result == VISIT_TAKEN)
				return Allocated(buf, PartitionOf(buf_id));
			aged |= (result == VISIT_AGED);
		}
	} while (aged || AbreastRevokeAllBiases());

	elog(ERROR, "no unpinned buffers available");
	return NULL;				/* keep compiler quiet */
}

/*
 * Choose a buffer to reuse.  It is unpinned, and its header is left locked.
 */
BufferDesc *
AbreastSweepGetBuffer(uint32 *buf_state)
{
	BufferDesc *buf;
	int			pinned_in_a_row = 0;

	Assert(AbreastMyPlace != NO_PLACE);

	while ((buf = PopFreeBuffer()) != NULL)
	{
		/* a hand or a ring may have reached it while it was on the list */
		*buf_state = LockBufHdr(buf);
		if ((*buf_state & (BUF_REFCOUNT_MASK | BUF_USAGECOUNT_MASK)) == 0)
			return Allocated(buf, PartitionOf(buf->buf_id));
		UnlockBufHdr(buf, *buf_state);
	}

	while (pinned_in_a_row < NBuffers)
	{
		VisitResult result;

		if (claim_next == claim_end)
			ClaimTicks();
		buf = GetBufferDescriptor(claim_next++);
		result = Visit(buf, buf_state);
		if (result == VISIT_TAKEN)
			return Allocated(buf, claim_partition);
		pinned_in_a_row = (result == VISIT_PINNED) ? pinned_in_a_row + 1 : 0;
	}
	return ScanWholePool(buf_state);
}

static uint64
CountAllocations(int first_partno, int end_partno)
{
	int			used = AbreastPlacesUsed();
	uint64		sum = 0;

	for (int slot = 0; slot < used; slot++)
	{
		for (int i = first_partno; i < end_partno; i++)
			sum += pg_atomic_read_u64(&sweep->allocations[slot].from[i]);
	}
	return sum;
}

/*
 * StrategySyncStart() for the one clock that the hands make up
 * (SWEEP_PARTITIONS-2).  The result is a position, for AbreastSweepBufferAt().
 * Only the background writer may ask for the allocations.
 */
int
AbreastSweepSyncStart(uint32 *complete_passes, uint32 *num_buf_alloc)
{
	uint64		ticks = 0;

	for (int i = 0; i < AbreastNumSweepPartitions; i++)
	{
		uint64		hand = pg_atomic_read_u64(&sweep->hands[i].hand);

		ticks += HandTurns(hand) / stripes_per_pass * PartitionSize(i) +
			HandOffset(hand);
	}
	if (complete_passes)
		*complete_passes = (uint32) (ticks / NBuffers);
	if (num_buf_alloc)
	{
		uint64		total = CountAllocations(0, AbreastNumSweepPartitions);

		*num_buf_alloc = (uint32) (total - sweep->reported.count);
		sweep->reported.count = total;
	}
	return (int) (ticks % NBuffers);
}

/*
 * The id of the buffer that the hands reach at a position of each pass
 * (SWEEP_PARTITIONS-2).
 */
int
AbreastSweepBufferAt(int position)
{
	int			round_length = AbreastNumSweepPartitions * STRIPE_BUFFERS;
	int			stripe;
	int			partno = 0;

	Assert(position >= 0 && position < NBuffers);
	if (!SweepIsPartitioned())
		return position;

	stripe = Min(position / round_length, stripes_per_pass - 1);
	position -= stripe * round_length;
	while (position >= StripeLength(partno, stripe))
		position -= StripeLength(partno++, stripe);
	return partition_start[partno] + stripe * STRIPE_BUFFERS + position;
}

/*
 * Report on a partition.  If it is the only one, its allocations are not known.
 */
void
AbreastSweepDescribePartition(int partno, SweepPartitionInfo *info)
{
	Assert(partno >= 0 && partno < AbreastNumSweepPartitions);

	info->first_buffer = partition_start[partno];
	info->num_buffers = PartitionSize(partno);
	info->allocations = CountAllocations(partno, partno + 1);
	if (SweepIsPartitioned())
	{
		uint64		hand = pg_atomic_read_u64(&sweep->hands[partno].hand);

		info->hand = info->first_buffer + HandOffset(hand);
		info->passes = HandTurns(hand) / stripes_per_pass;
	}
	else
	{
		uint32		passes;

		info->hand = StrategySyncStart(&passes, NULL);
		info->passes = passes;
	}
}

static const char *
SweepObstacle(void)
{
	return SweepIsPartitioned() ? NULL : HAVE_NATIVE_U64_ATOMICS ?
		_("\"shared_buffers\" is too small to divide") :
		_("this platform has no 8-byte atomic operations");
}

const AbreastDescriptor abreast_sweep_partitions_descriptor = {
	.define_settings = SweepDefineSettings,
	.obstacle = SweepObstacle,
	.shmem_size = SweepShmemSize,
	.shmem_init = SweepShmemInit,
	.counters = {&SweepCounters},
};
