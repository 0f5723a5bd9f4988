/*-------------------------------------------------------------------------
 *
 * admission.c
 *	  Notes how often a text or a plan is wanted, to tell when it is worth learning.
 *
 * A text is learned when it is seen for the third time.  Attempts that lead to no
 * hit grow four times as rare each time (PLANCACHE-12).
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/plancache/admission.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "internal.h"

#define NUM_SETS		1024
#define SET_SIZE		4
#define NUM_MISSES		2048

#define SIGHTINGS_TO_LEARN 3
#define MAX_ATTEMPTS	6

/* What is known of a text that has been seen, whether or not it has an entry. */
typedef struct Sighting
{
	uint32		hash;
	uint32		seen_at;		/* the low half of CacheClock */
	uint16		pause;			/* sightings to let pass */
	uint8		attempts;		/* since the last hit */
	uint8		reason;			/* why those are let pass */
} Sighting;

static Sighting sightings[NUM_SETS][SET_SIZE];

/* When a statement last found no class for some partition. */
typedef struct LastMiss
{
	uint32		hash;
	uint32		seen_at;
} LastMiss;

static LastMiss misses[NUM_MISSES];

static inline Sighting *
FindSighting(uint32 hash)
{
	Sighting   *set = sightings[hash % NUM_SETS];

	for (int i = 0; i < SET_SIZE; i++)
	{
		if (set[i].hash == hash)
			return &set[i];
	}
	return NULL;
}

/*
 * Note a text that no entry matched.  Returns why it is not to be learned now,
 * or else how many statements ago it was last seen.
 */
Reason
NoteSighting(uint32 hash, uint64 *interval)
{
	Sighting   *seen = FindSighting(hash);
	uint32		now = (uint32) ++CacheClock;

	*interval = 1;
	if (abreast_force_caches)
		return REASON_NONE;

	if (seen == NULL)
	{
		Sighting   *set = sightings[hash % NUM_SETS];

		seen = &set[0];
		for (int i = 1; i < SET_SIZE; i++)
		{
			if (now - set[i].seen_at > now - seen->seen_at)
				seen = &set[i];
		}
		seen->hash = hash;
		seen->seen_at = now;
		seen->pause = SIGHTINGS_TO_LEARN - 2;
		seen->attempts = 0;
		seen->reason = REASON_PAUSED;
		return REASON_FIRST_SIGHT;
	}

	*interval = now - seen->seen_at;
	seen->seen_at = now;
	if (seen->pause == 0)
		return REASON_NONE;
	seen->pause--;
	return seen->reason;
}

/* The text has been learned, or could not be. */
void
NoteAttempt(uint32 hash, Reason failure)
{
	Sighting   *seen = FindSighting(hash);

	if (seen == NULL)
		return;
	seen->attempts = Min(seen->attempts + 1, MAX_ATTEMPTS);
	seen->pause = (1 << 2 * seen->attempts) - 1;
	seen->reason = failure == REASON_NONE ? REASON_PAUSED : failure;
}

/* Its entry has had enough hits to pay for itself, so another is worth making. */
void
NoteRepaid(uint32 hash)
{
	Sighting   *seen = FindSighting(hash);

	if (seen != NULL)
		seen->attempts = seen->pause = 0;
}

/*
 * Note that a statement has no class for a partition, or for none.  Returns how
 * many statements ago that last happened, which is a great many if it is not known.
 */
uint64
NoteMiss(uint32 hash)
{
	LastMiss   *miss = &misses[hash % NUM_MISSES];
	uint32		now = (uint32) ++CacheClock;
	uint32		interval = miss->hash == hash ? now - miss->seen_at : PG_UINT32_MAX;

	miss->hash = hash;
	miss->seen_at = now;
	return interval;
}
