/*-------------------------------------------------------------------------
 *
 * admission.c
 *	  Notes how often a text is wanted, to tell when it is worth learning.
 *
 * A text is learned when it is seen for the third time, or at once if its hits
 * in other environments pay for that.  Attempts that lead to no hit grow four
 * times as rare each time (PLANCACHE-12).
 *
 * Learning a text costs more than a hit saves, and takes memory, so a text
 * that comes once or twice must cost no more than its hash.  Only hashes are
 * kept here.  Two texts with one hash share their history, which can make us
 * learn at the wrong time, but never serve a wrong query.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/plancache/texts/admission.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "private.h"

/*
 * The table is fixed, so that a flood of new texts can neither grow it nor
 * fail.  A text needs its slot only until it has an entry.  One that is pushed
 * out before it comes again is not learned, so more slots would catch rarer
 * texts, for more memory in each session.  Sets, unlike single slots, keep two
 * texts that collide from always pushing each other out.
 */
#define NUM_SETS		1024
#define SET_SIZE		4

/*
 * A lower number would serve sooner, and waste more on the texts of short
 * sessions.  It is a judgement.
 */
#define SIGHTINGS_TO_LEARN 3

/*
 * Each attempt makes the pause four times as long, up to 4,095 sightings.  So
 * a text that can never be served costs next to nothing, and one whose
 * obstacle has gone is still tried again.
 */
#define BACKOFF_BITS	2
#define MAX_ATTEMPTS	6

StaticAssertDecl(BACKOFF_BITS * MAX_ATTEMPTS <= 16,
				 "a pause must fit its field");

/*
 * What is known of a text that has been seen, whether or not it has an entry.
 */
typedef struct Sighting
{
	uint32		hash;
	uint32		seen_at;		/* the low half of AbreastCacheClock */
	uint16		pause;			/* sightings to let pass */
	uint8		attempts;		/* since the last hit */
	uint8		cause;			/* why those are let pass; see causes[] */
} Sighting;

static Sighting sightings[NUM_SETS][SET_SIZE];

/*
 * A sighting has room only for an index into these.  A text fails for one of
 * a few constant causes, and any beyond so many are shown as the first.
 */
#define MAX_CAUSES		32

static Cause causes[MAX_CAUSES] = {{REASON_LEARNING}};
static int	num_causes = 1;

/* The note is left for whoever counts the statement. */
static int
IndexOfCause(Reason reason)
{
	Cause		cause = AbreastNotedCause = TakeCause(reason);

	for (int i = 0; i < num_causes; i++)
	{
		if (causes[i].reason == reason && causes[i].kind == cause.kind &&
			causes[i].number == cause.number)
			return i;
	}
	if (num_causes == MAX_CAUSES)
		return 0;
	causes[num_causes] = cause;
	return num_causes++;
}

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
NoteSighting(uint32 hash, uint32 text_hash, uint64 *interval)
{
	Sighting   *seen = FindSighting(hash);
	uint32		now = (uint32) ++AbreastCacheClock;

	*interval = 1;
	if (abreast_force_caches)
		return REASON_NONE;

	if (seen == NULL)
	{
		Sighting   *set = sightings[hash % NUM_SETS];

		/*
		 * The one that was seen longest ago gives way.  We compare ages and
		 * not times, since the clock's low half wraps round.
		 */
		seen = &set[0];
		for (int i = 1; i < SET_SIZE; i++)
		{
			if (now - set[i].seen_at > now - seen->seen_at)
				seen = &set[i];
		}
		seen->hash = hash;
		seen->seen_at = now;

		/* neither this sighting nor the one that learns is let pass */
		seen->pause = SIGHTINGS_TO_LEARN - 2;
		seen->attempts = 0;
		seen->cause = 0;
		if (!BorrowForEntry(text_hash))
			return REASON_FIRST_SIGHT;

		/* nothing says that it will come soon, so it is to displace nothing */
		*interval = PG_UINT32_MAX;
		return REASON_NONE;
	}

	*interval = now - seen->seen_at;
	seen->seen_at = now;
	if (seen->pause == 0)
		return REASON_NONE;
	seen->pause--;
	AbreastNotedCause = causes[seen->cause];
	return causes[seen->cause].reason;
}

/*
 * The text has been learned, or could not be.
 *
 * Even success counts as an attempt, until NoteRepaid().  Otherwise a text
 * whose entry is always dropped before its first hit would be learned every
 * time.
 */
void
NoteAttempt(uint32 hash, Reason failure)
{
	Sighting   *seen = FindSighting(hash);

	if (seen == NULL)
		return;
	seen->attempts = Min(seen->attempts + 1, MAX_ATTEMPTS);
	seen->pause = (1 << BACKOFF_BITS * seen->attempts) - 1;
	seen->cause = failure == REASON_NONE ? 0 : IndexOfCause(failure);
}

/*
 * Its entry has had enough hits to pay for itself, so another is worth making.
 */
void
NoteRepaid(uint32 hash)
{
	Sighting   *seen = FindSighting(hash);

	if (seen != NULL)
		seen->attempts = seen->pause = 0;
}
