/*-------------------------------------------------------------------------
 *
 * slots.c
 *	  What parked backends keep in shared memory.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/parked_backends/slots.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "handover.h"
#include "replication/walsender.h"
#include "storage/proc.h"
#include "storage/spin.h"

ParkShared *Parking;
ParkSlot   *ParkSlots;
pg_atomic_uint32 *SignalledPids;	/* by ProcNumber */
uint32		ParkGeneration;

slock_t    *abreast_proc_struct_lock;
bool		abreast_ssl_refused;
bool		abreast_gss_refused;

static bool am_spare;			/* does Parking->spare count this process? */

/* The size of the postmaster's pool for backends, whose numbers come first. */
int
NumParkSlots(void)
{
	return 2 * (MaxConnections + max_wal_senders) + MaxConnections;
}

static Size
SizeOfSlots(void)
{
	return mul_size(NumParkSlots(), sizeof(ParkSlot));
}

Size
ParkingShmemSize(void)
{
	return CACHELINEALIGN(sizeof(ParkShared)) + SizeOfSlots() +
		MaxConnections * sizeof(pg_atomic_uint32);
}

/*
 * New shared memory is zero, which is right for the arrays.  So the slots that
 * are never used take no memory.
 */
void
ParkingShmemInit(void)
{
	bool		found;
	char	   *memory = ShmemInitStructAligned("Abreast Parked Backends",
												ParkingShmemSize(),
												PG_CACHE_LINE_SIZE, &found);

	Parking = (ParkShared *) memory;
	memory += CACHELINEALIGN(sizeof(ParkShared));
	ParkSlots = (ParkSlot *) memory;
	SignalledPids = (pg_atomic_uint32 *) (memory + SizeOfSlots());

	if (!found)
	{
		pg_atomic_init_u32(&Parking->generation, ParkGeneration);
		pg_atomic_init_u32(&Parking->channels, 0);
		pg_atomic_init_u32(&Parking->letters, 0);
	}
}

int
ParkSlotsUsed(void)
{
	return *(volatile int *) &Parking->slots_used;
}

/* Offer our PGPROC to whoever needs one, unless there are "limit" already. */
bool
BecomeSpare(int limit)
{
	Assert(!am_spare && MyPMChildSlot <= NumParkSlots());

	SpinLockAcquire(abreast_proc_struct_lock);
	if (Parking->spare < limit)
	{
		Parking->spare++;
		Parking->slots_used = Max(Parking->slots_used, MyPMChildSlot);
		am_spare = true;
	}
	SpinLockRelease(abreast_proc_struct_lock);
	return am_spare;
}

void
StopBeingSpare(void)
{
	SpinLockAcquire(abreast_proc_struct_lock);
	AbreastGiveUpSpareProc();
	SpinLockRelease(abreast_proc_struct_lock);
}

/*
 * An exiting process calls this while it holds ProcStructLock to free its
 * PGPROC, so that is never counted twice or not at all (PARKED_BACKENDS-6).
 */
void
AbreastGiveUpSpareProc(void)
{
	if (am_spare)
		Parking->spare--;
	am_spare = false;
}

/* Add the spare PGPROCs to the free ones.  The caller holds ProcStructLock. */
int
AbreastFreeOrSpareProcs(int nfree, int most)
{
	return Min(nfree + Parking->spare, most);
}

/* The port is left out.  All clients on Unix sockets count as one host. */
uint32
HashHost(const SockAddr *address)
{
	const struct sockaddr_in *v4 = (const struct sockaddr_in *) &address->addr;
	const struct sockaddr_in6 *v6 = (const struct sockaddr_in6 *) &address->addr;

	if (address->addr.ss_family == AF_INET)
		return v4->sin_addr.s_addr;
	if (address->addr.ss_family == AF_INET6)
		return hash_bytes(v6->sin6_addr.s6_addr, sizeof(v6->sin6_addr.s6_addr));
	return 0;
}

static bool
IsListed(uint32 word)
{
	return WordState(word) == SLOT_PARKED || WordState(word) == SLOT_OFFERED;
}

/*
 * Copy a slot, if it stays parked meanwhile.  Its owner changes it only between
 * two such spells, and then counts a session.
 */
static bool
CopySlot(ParkSlot *slot, ParkedBackend *copy)
{
	uint32		before;
	uint32		after;

	copy->sessions = slot->sessions;
	pg_read_barrier();
	before = pg_atomic_read_u32(&slot->word);
	if (!IsListed(before))
		return false;
	pg_read_barrier();

	copy->pid = WordPid(before);
	copy->offered = WordState(before) == SLOT_OFFERED;
	copy->database = slot->database;
	copy->role = slot->role;
	copy->database_name = slot->key.database;
	copy->role_name = slot->key.role;
	copy->client = slot->client;
	copy->started = slot->started;
	copy->since = slot->since;

	pg_read_barrier();
	after = pg_atomic_read_u32(&slot->word);
	pg_read_barrier();
	return IsListed(after) && WordPid(after) == copy->pid &&
		slot->sessions == copy->sessions;
}

ParkedBackend *
AbreastListParkedBackends(int *count)
{
	int			used = ParkSlotsUsed();
	ParkedBackend *list = palloc_array(ParkedBackend, used);

	*count = 0;
	for (int i = 0; i < used; i++)
	{
		if (CopySlot(&ParkSlots[i], &list[*count]))
			(*count)++;
	}
	return list;
}
