/*-------------------------------------------------------------------------
 *
 * frequency.c
 *	  Finds the logins that make many short sessions.
 *
 * A login is a role in a database.  A small shared table has a word for each
 * that has lately ended a short session.  Words are read and written whole,
 * with no lock.  A race can lose a count, and two logins can share a hash, but
 * that only changes which processes try to park.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/parked_backends/frequency.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "miscadmin.h"
#include "parked_internal.h"
#include "storage/shmem.h"
#include "utils/injection_point.h"
#include "utils/timestamp.h"

/*
 * These three are judgements.  A slow web request must count as short, and a
 * client that goes round many databases as frequent in each.  A person, a pool
 * and a script of a few commands must not.
 */
#define SHORT_SESSION_MS	30000
#define LONGEST_GAP_SECONDS 20
#define SESSIONS_TO_PARK	8

/* A set is a cache line. */
#define NUM_SETS	256
#define SET_SIZE	8

/* A word has a hash, the second in which a session last ended, and a count. */
#define COUNT_BITS	4
#define SECOND_MASK ((1 << (32 - COUNT_BITS)) - 1)

#define WordHash(word)		((uint32) ((word) >> 32))
#define WordSecond(word)	((uint32) (word) >> COUNT_BITS)
#define WordCount(word)		((int) ((word) & ((1 << COUNT_BITS) - 1)))

StaticAssertDecl(SESSIONS_TO_PARK < 1 << COUNT_BITS, "a count must fit");

static pg_atomic_uint64 *words;

Size
FrequencyShmemSize(void)
{
	return NUM_SETS * SET_SIZE * sizeof(pg_atomic_uint64);
}

void
FrequencyShmemInit(void)
{
	bool		found;

	words = ShmemInitStruct("Abreast Frequent Logins", FrequencyShmemSize(),
							&found);
	for (int i = 0; i < NUM_SETS * SET_SIZE && !found; i++)
		pg_atomic_init_u64(&words[i], 0);
}

/* Another process can have read the clock just after us, so allow for that. */
static inline uint32
SecondsSince(uint64 word, uint32 second)
{
	return WordCount(word) == 0 ?
		SECOND_MASK : (second + 1 - WordSecond(word)) & SECOND_MASK;
}

/* A login's word, or else the one of its set that has gone unused longest. */
static pg_atomic_uint64 *
PlaceOfLogin(uint32 hash, uint32 second)
{
	pg_atomic_uint64 *set = &words[hash % NUM_SETS * SET_SIZE];
	pg_atomic_uint64 *oldest = set;

	for (pg_atomic_uint64 *place = set; place < set + SET_SIZE; place++)
	{
		uint64		word = pg_atomic_read_u64(place);

		if (WordHash(word) == hash)
			return place;
		if (SecondsSince(word, second) >
			SecondsSince(pg_atomic_read_u64(oldest), second))
			oldest = place;
	}
	return oldest;
}

/* Count a session that ends now, and say whether it is worth parking after. */
ParkVerdict
JudgeFrequency(TimestampTz now)
{
	uint32		hash = (uint32) murmurhash64((uint64) MyDatabaseId << 32 |
											 GetAuthenticatedUserId());
	uint32		second = (now / USECS_PER_SEC) & SECOND_MASK;
	int64		length_ms = TimestampDifferenceMilliseconds(MyStartTimestamp, now);
	pg_atomic_uint64 *place;
	uint64		before;
	uint64		after;
	int			count = 1;

	if (length_ms > SHORT_SESSION_MS ||
		IS_INJECTION_POINT_ATTACHED("parking-long-session"))
		return PARK_NOT_LONG_SESSION;

	/* the gap is from the last session's end to this one's start */
	place = PlaceOfLogin(hash, second);
	before = pg_atomic_read_u64(place);
	if (WordHash(before) == hash &&
		SecondsSince(before, second) <= LONGEST_GAP_SECONDS + length_ms / 1000)
		count = Min(WordCount(before) + 1, SESSIONS_TO_PARK);

	/* so a busy login writes the line about once a second */
	after = (uint64) hash << 32 | second << COUNT_BITS | count;
	if (after != before)
		pg_atomic_write_u64(place, after);
	return count == SESSIONS_TO_PARK ? PARK_OK : PARK_NOT_RARE_KEY;
}
