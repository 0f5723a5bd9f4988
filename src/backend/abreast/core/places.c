/*-------------------------------------------------------------------------
 *
 * places.c
 *	  Small numbers for the processes that are running.
 *
 * PostgreSQL hands out ProcNumbers in turn, so a server that never has more
 * than ten sessions comes to use all that max_connections allows.  A process's
 * "place" is instead the lowest that is free.  Whoever adds up an array by
 * place reads only as many elements as there have been processes at one time.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/core/places.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "abreast/core.h"
#include "abreast/places.h"
#include "port/pg_bitutils.h"
#include "storage/shmem.h"
#include "storage/spin.h"

#define PLACES_PER_WORD 64

typedef struct Places
{
	slock_t		mutex;			/* is held to change any field (CORE-6) */
	pg_atomic_uint32 used;		/* no place from here on was ever taken */
	uint64		taken[FLEXIBLE_ARRAY_MEMBER];
} Places;

int			AbreastMyPlace = NO_PLACE;

static Places *places;

Size
AbreastPlacesShmemSize(void)
{
	return CACHELINEALIGN(offsetof(Places, taken) +
						  (MAX_PLACES / PLACES_PER_WORD + 1) * sizeof(uint64));
}

void
AbreastPlacesShmemInit(void)
{
	bool		found;

	places = ShmemInitStructAligned("Abreast Places", AbreastPlacesShmemSize(),
									PG_CACHE_LINE_SIZE, &found);
	if (found)
		return;
	memset(places, 0, AbreastPlacesShmemSize());
	SpinLockInit(&places->mutex);
	pg_atomic_init_u32(&places->used, 0);
}

/* The caller has a PGPROC, and there are as many places as those. */
void
AbreastTakePlace(void)
{
	int			word = 0;
	int			bit;

	Assert(MyProc != NULL && AbreastMyPlace == NO_PLACE);

	SpinLockAcquire(&places->mutex);
	while (places->taken[word] == PG_UINT64_MAX)
		word++;
	bit = pg_rightmost_one_pos64(~places->taken[word]);
	places->taken[word] |= UINT64CONST(1) << bit;
	AbreastMyPlace = word * PLACES_PER_WORD + bit;
	if (AbreastMyPlace >= AbreastPlacesUsed())
		pg_atomic_write_u32(&places->used, AbreastMyPlace + 1);
	SpinLockRelease(&places->mutex);

	Assert(AbreastMyPlace < MAX_PLACES);
}

/* The caller still has its PGPROC, and writes no more by its place. */
void
AbreastLeavePlace(void)
{
	uint64		bit = UINT64CONST(1) << AbreastMyPlace % PLACES_PER_WORD;

	Assert(MyProc != NULL && AbreastMyPlace != NO_PLACE);

	SpinLockAcquire(&places->mutex);
	places->taken[AbreastMyPlace / PLACES_PER_WORD] &= ~bit;
	SpinLockRelease(&places->mutex);
	AbreastMyPlace = NO_PLACE;
}

/* No process has had a place from this number on.  It never falls. */
int
AbreastPlacesUsed(void)
{
	return (int) pg_atomic_read_u32(&places->used);
}
