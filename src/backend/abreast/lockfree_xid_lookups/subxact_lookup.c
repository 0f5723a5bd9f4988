/*-------------------------------------------------------------------------
 *
 * subxact_lookup.c
 *	  Lookups in pg_subtrans and pg_xact without their locks.
 *
 * A lookup reads PostgreSQL's own shared buffer, and then checks that the
 * buffer was not given new contents meanwhile.  The README has the invariants
 * and the argument for them.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/lockfree_xid_lookups/subxact_lookup.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "abreast/core.h"
#include "abreast/lockfree_snapshots.h"
#include "abreast/lockfree_xid_lookups.h"
#include "pgstat.h"
#include "utils/guc.h"
#include "utils/injection_point.h"

typedef enum LookupCounter
{
	LOOKUP_PARENTS,
	LOOKUP_STATUSES,
	LOOKUP_ABSENT,
	LOOKUP_AGED,
	LOOKUP_SPOILED,
	LOOKUP_UNFINISHED,
} LookupCounter;

static AbreastCounterGroup LookupCounters = {
	.counter_names = {
		[LOOKUP_PARENTS] = "parents",
		[LOOKUP_STATUSES] = "statuses",
		[LOOKUP_ABSENT] = "absent",
		[LOOKUP_AGED] = "aged",
		[LOOKUP_SPOILED] = "spoiled",
		[LOOKUP_UNFINISHED] = "unfinished",
	}
};

/*
 * PostgreSQL gives an SLRU at most this many buffers, if it is left to choose.
 */
#define MAX_AUTOTUNED_BUFFERS	1024

/* A status in pg_xact has two bits. */
#define STATUS_MASK		0x03

/* An SLRU that is read without its locks */
typedef struct VersionedSlru
{
	int			stats_index;	/* what slru.c knows it by */
	int			max_buffers;

	/*
	 * for each buffer; odd while it is being refilled
	 * (LOCKFREE_XID_LOOKUPS-1)
	 */
	pg_atomic_uint64 *versions;
} VersionedSlru;

/* A lookup that has found its buffer, and must still be validated */
typedef struct Lookup
{
	int			slotno;
	pg_atomic_uint64 *version;
	uint64		began_at;
} Lookup;

static bool lockfree_xid_lookups = true;

static VersionedSlru parents;
static VersionedSlru statuses;

static void
LookupDefineSettings(void)
{
	DefineCustomBoolVariable("abreast.lockfree_xid_lookups",
							 "Reads pg_subtrans and pg_xact without their locks.",
							 NULL,
							 &lockfree_xid_lookups,
							 true,
							 PGC_SUSET, 0,
							 NULL, NULL, NULL);
}

/* This is the same before and after a setting of zero has been tuned. */
static int
MaxBuffers(int setting)
{
	return Max(setting, MAX_AUTOTUNED_BUFFERS);
}

static Size
LookupShmemSize(void)
{
	return mul_size(MaxBuffers(subtransaction_buffers) +
					MaxBuffers(transaction_buffers),
					sizeof(pg_atomic_uint64));
}

static void
LookupShmemInit(void)
{
	bool		found;

	parents.stats_index = pgstat_get_slru_index("subtransaction");
	parents.max_buffers = MaxBuffers(subtransaction_buffers);
	parents.versions = ShmemInitStructAligned("Abreast Xid Lookups",
											  LookupShmemSize(),
											  PG_CACHE_LINE_SIZE, &found);

	statuses.stats_index = pgstat_get_slru_index("transaction");
	statuses.max_buffers = MaxBuffers(transaction_buffers);
	statuses.versions = parents.versions + parents.max_buffers;

	for (int i = 0; i < parents.max_buffers + statuses.max_buffers && !found;
		 i++)
		pg_atomic_init_u64(&parents.versions[i], 0);
}

/* The version of a buffer, or NULL if its SLRU is only read under locks. */
static pg_atomic_uint64 *
BufferVersion(SlruCtl ctl, int slotno)
{
	int			index = ctl->shared->slru_stats_idx;
	VersionedSlru *slru = index == parents.stats_index ? &parents : &statuses;

	if (index != slru->stats_index)
		return NULL;
	if (slotno >= slru->max_buffers)
		elog(PANIC, "\"%s\" has more than %d buffers", ctl->Dir,
			 slru->max_buffers);
	return &slru->versions[slotno];
}

/*
 * Spoil every lookup that overlaps a buffer's refill (LOCKFREE_XID_LOOKUPS-1).
 * The version is odd already if the last refill ended in an error.
 */
void
AbreastSlruRefillBegin(SlruCtl ctl, int slotno)
{
	pg_atomic_uint64 *version = BufferVersion(ctl, slotno);

	if (version == NULL)
		return;
	pg_atomic_write_u64(version, pg_atomic_read_u64(version) | 1);
	pg_write_barrier();
}

void
AbreastSlruRefillEnd(SlruCtl ctl, int slotno)
{
	pg_atomic_uint64 *version = BufferVersion(ctl, slotno);

	if (version == NULL)
		return;

	/* a refill has one owner, and was begun (LOCKFREE_XID_LOOKUPS-1) */
	Assert(pg_atomic_read_u64(version) % 2 == 1);

	INJECTION_POINT_CACHED("abreast-slru-refilling", NULL);
	pg_write_barrier();
	pg_atomic_write_u64(version, pg_atomic_read_u64(version) + 1);
}

static inline bool
Decline(LookupCounter reason)
{
	AbreastCount(&LookupCounters, reason);
	return false;
}

static inline bool
BufferHoldsPage(SlruShared shared, int slotno, int64 pageno)
{
	return ((volatile int64 *) shared->page_number)[slotno] == pageno &&
		((volatile SlruPageStatus *) shared->page_status)[slotno] != SLRU_PAGE_EMPTY;
}

/*
 * Find the buffer that holds a page.  The caller may then read it, but must
 * trust nothing until LookupIsValid() returns true (LOCKFREE_XID_LOOKUPS-2).
 */
static pg_attribute_always_inline bool
LookupBegin(Lookup *lookup, const VersionedSlru *slru, SlruCtl ctl,
			int64 pageno)
{
	SlruShared	shared = ctl->shared;
	int			bank_size = shared->num_slots / ctl->nbanks;
	int			bankno = (uint32) pageno % ctl->nbanks;
	int			slotno = bankno * bank_size;
	int			end = slotno + bank_size;
	uint32		age;

	if (!HAVE_WHOLE_8BYTE_LOADS || !lockfree_xid_lookups)
		return false;

	while (!BufferHoldsPage(shared, slotno, pageno))
	{
		if (++slotno == end)
			return Decline(LOOKUP_ABSENT);
	}

	INJECTION_POINT_CACHED("abreast-xid-lookup-found", NULL);
	lookup->slotno = slotno;
	lookup->version = &slru->versions[slotno];
	lookup->began_at = pg_atomic_read_u64(lookup->version);
	pg_read_barrier();
	if (lookup->began_at % 2 == 1 || !BufferHoldsPage(shared, slotno, pageno))
		return Decline(LOOKUP_SPOILED);

	/*
	 * only a lookup under the lock keeps a page from eviction
	 * (LOCKFREE_XID_LOOKUPS-5)
	 */
	age = (uint32) shared->bank_cur_lru_count[bankno] -
		(uint32) shared->page_lru_count[slotno];
	if (age >= bank_size)
		return Decline(LOOKUP_AGED);

	INJECTION_POINT_CACHED("abreast-xid-lookup-reading", NULL);
	return true;
}

static inline bool
LookupIsValid(const Lookup *lookup)
{
	pg_read_barrier();
	return pg_atomic_read_u64(lookup->version) == lookup->began_at;
}

static inline bool
Accept(SlruCtl ctl, LookupCounter kind)
{
	AbreastCount(&LookupCounters, kind);
	pgstat_count_slru_page_hit(ctl->shared->slru_stats_idx);
	return true;
}

static inline TransactionId
ParentInBuffer(SlruCtl ctl, int slotno, int entryno)
{
	return ((volatile TransactionId *) ctl->shared->page_buffer[slotno])[entryno];
}

static inline XidStatus
StatusInBuffer(SlruCtl ctl, int slotno, int byteno, int shift)
{
	return (((volatile uint8 *) ctl->shared->page_buffer[slotno])[byteno] >> shift) & STATUS_MASK;
}

#ifdef USE_ASSERT_CHECKING
/*
 * For the self-checks: lock a page's bank, and return the page's buffer.
 * Return -1, with no lock, if that would mean waiting or reading.  Stock's own
 * function would count a second hit, and would hide that a page has aged.
 */
static int
LockResidentPage(SlruCtl ctl, int64 pageno)
{
	SlruShared	shared = ctl->shared;
	LWLock	   *lock = SimpleLruGetBankLock(ctl, pageno);
	int			bank_size = shared->num_slots / ctl->nbanks;
	int			first = pageno % ctl->nbanks * bank_size;

	if (!LWLockConditionalAcquire(lock, LW_SHARED))
		return -1;
	for (int slotno = first; slotno < first + bank_size; slotno++)
	{
		if (BufferHoldsPage(shared, slotno, pageno) &&
			shared->page_status[slotno] != SLRU_PAGE_READ_IN_PROGRESS)
			return slotno;
	}
	LWLockRelease(lock);
	return -1;
}

static void
CheckParent(SlruCtl ctl, int64 pageno, int entryno, TransactionId parent)
{
	int			slotno = LockResidentPage(ctl, pageno);
	TransactionId locked;

	if (slotno < 0)
		return;
	locked = ParentInBuffer(ctl, slotno, entryno);
	LWLockRelease(SimpleLruGetBankLock(ctl, pageno));

	/* a parent can have been recorded since, but never changes */
	if (parent != locked && TransactionIdIsValid(parent))
		elog(PANIC,
			 "lock-free lookup found parent %u, but a locked one found %u",
			 parent, locked);
}

static void
CheckStatus(SlruCtl ctl, int64 pageno, int byteno, int shift, XidStatus status)
{
	int			slotno = LockResidentPage(ctl, pageno);
	XidStatus	locked;

	if (slotno < 0)
		return;
	locked = StatusInBuffer(ctl, slotno, byteno, shift);
	LWLockRelease(SimpleLruGetBankLock(ctl, pageno));

	if (status != locked)
		elog(PANIC,
			 "lock-free lookup found status %d, but a locked one found %d",
			 status, locked);
}
#else
#define CheckParent(ctl, pageno, entryno, parent) ((void) 0)
#define CheckStatus(ctl, pageno, byteno, shift, status) ((void) 0)
#endif							/* USE_ASSERT_CHECKING */

/*
 * Read an entry of pg_subtrans.
 */
bool
AbreastSubxactLookUpParent(SlruCtl ctl, int64 pageno, int entryno,
						   TransactionId *parent)
{
	Lookup		lookup;

	if (!LookupBegin(&lookup, &parents, ctl, pageno))
		return false;
	*parent = ParentInBuffer(ctl, lookup.slotno, entryno);
	if (!LookupIsValid(&lookup))
		return Decline(LOOKUP_SPOILED);

	CheckParent(ctl, pageno, entryno, *parent);
	return Accept(ctl, LOOKUP_PARENTS);
}

/*
 * Read a status in pg_xact, and the LSN of its group on that page.
 */
bool
AbreastSubxactLookUpStatus(SlruCtl ctl, int64 pageno, int byteno, int shift,
						   int lsn_group, XidStatus *status, XLogRecPtr *lsn)
{
	SlruShared	shared = ctl->shared;
	volatile XLogRecPtr *lsns = shared->group_lsn;
	Lookup		lookup;

	if (!LookupBegin(&lookup, &statuses, ctl, pageno))
		return false;
	*status = StatusInBuffer(ctl, lookup.slotno, byteno, shift);

	/* a commit stores its LSN before its status (LOCKFREE_XID_LOOKUPS-4) */
	pg_read_barrier();
	*lsn = lsns[lookup.slotno * shared->lsn_groups_per_page + lsn_group];
	if (!LookupIsValid(&lookup))
		return Decline(LOOKUP_SPOILED);

	/*
	 * its tree may be half marked; the lock waits for the rest
	 * (LOCKFREE_XID_LOOKUPS-3)
	 */
	if (*status != TRANSACTION_STATUS_COMMITTED &&
		*status != TRANSACTION_STATUS_ABORTED)
		return Decline(LOOKUP_UNFINISHED);

	CheckStatus(ctl, pageno, byteno, shift, *status);
	return Accept(ctl, LOOKUP_STATUSES);
}

static const char *
LookupObstacle(void)
{
	return HAVE_WHOLE_8BYTE_LOADS ? NULL :
		_("this platform has no 8-byte atomic operations");
}

const AbreastDescriptor abreast_lockfree_xid_lookups_descriptor = {
	.define_settings = LookupDefineSettings,
	.obstacle = LookupObstacle,
	.shmem_size = LookupShmemSize,
	.shmem_init = LookupShmemInit,
	.counters = {&LookupCounters},
};
