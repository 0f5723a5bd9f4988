/*-------------------------------------------------------------------------
 *
 * roster.c
 *	  Which readers' slots a revoker must look at.
 *
 * A reader enrols when it announces, and is struck off when its slot is found
 * empty.  So a revocation costs by the sessions that have lately read hot
 * pages, and not by those that idle, have gone, or were only configured.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/hot_pages/roster.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "hotpage_internal.h"
#include "miscadmin.h"
#include "port/pg_bitutils.h"
#include "portability/instr_time.h"
#include "storage/proc.h"
#include "utils/injection_point.h"

/*
 * A word of the roster has two bits for each of 32 slots.  Revokers go by the
 * lower, which "lists" the slot.  Its owner goes by the higher, which
 * "assures" it that the slot will stay listed (HOT_PAGES-10).
 *
 * The words in turn form 32 sections.  A summary lists those in the same way,
 * so that a revoker need not read the words of unused slots either.
 */
#define SLOTS_PER_WORD		32
#define NUM_WORDS			((NUM_READER_SLOTS + SLOTS_PER_WORD - 1) / SLOTS_PER_WORD)
#define WORDS_PER_SECTION	((NUM_WORDS + SLOTS_PER_WORD - 1) / SLOTS_PER_WORD)
#define BothBits(bit)		(((UINT64CONST(1) << SLOTS_PER_WORD) + 1) << (bit))
#define Listed(word)		((uint32) (word))
#define Assured(word)		((uint32) ((word) >> SLOTS_PER_WORD))

/*
 * A reader that is struck off between two of its pins must write the roster
 * again.  So we prune only if the slots cost a revoker more than the rest of
 * its work does, and so seldom that a busy reader would not notice.
 */
#define MAX_UNPRUNED		16
#define PRUNING_INTERVAL_NS (100 * NS_PER_MS)

#define BEING_PRUNED		PG_INT64_MAX

typedef struct Roster
{
	pg_atomic_uint64 next_pruning;	/* a time, or BEING_PRUNED */
	pg_atomic_uint64 summary;
	char		pad[PG_CACHE_LINE_SIZE - 2 * sizeof(pg_atomic_uint64)];
	pg_atomic_uint64 words[FLEXIBLE_ARRAY_MEMBER];	/* whole sections */
} Roster;

AbreastCounterGroup HotPageCounters = {
	.counter_names = {
		[HOT_ANNOUNCED_PINS] = "announced_pins",
		[HOT_BIASED] = "biased",
		[HOT_REVOKED] = "revoked",
		[HOT_HANDED_OVER] = "handed_over",
		[HOT_COOLED] = "cooled",
		[HOT_DISPLACED] = "displaced",
		[HOT_ENROLLED] = "enrolled",
		[HOT_SLOTS_READ] = "slots_read",
	}
};

RosterEntry my_roster_entry;

static Roster *roster;

Size
RosterShmemSize(void)
{
	return CACHELINEALIGN(offsetof(Roster, words) +
						  SLOTS_PER_WORD * WORDS_PER_SECTION *
						  sizeof(pg_atomic_uint64));
}

void
RosterShmemInit(void)
{
	bool		found;

	roster = ShmemInitStructAligned("Abreast Hot Page Roster",
									RosterShmemSize(),
									PG_CACHE_LINE_SIZE, &found);
	if (found)
		return;
	pg_atomic_init_u64(&roster->next_pruning, 0);
	pg_atomic_init_u64(&roster->summary, 0);
	for (int i = 0; i < SLOTS_PER_WORD * WORDS_PER_SECTION; i++)
		pg_atomic_init_u64(&roster->words[i], 0);
}

/* A process calls this once, before its first StayOnRoster(). */
void
FindRosterEntry(void)
{
	int			bit = MyProcNumber % SLOTS_PER_WORD;

	my_roster_entry.word = &roster->words[MyProcNumber / SLOTS_PER_WORD];
	my_roster_entry.assured = UINT64CONST(1) << (SLOTS_PER_WORD + bit);
}

/* The rest of StayOnRoster(). */
void
EnrolOnRoster(void)
{
	int			section = MyProcNumber / SLOTS_PER_WORD / WORDS_PER_SECTION;

	INJECTION_POINT_CACHED("abreast-hot-before-enrolling", NULL);
	pg_atomic_fetch_or_u64(my_roster_entry.word,
						   BothBits(MyProcNumber % SLOTS_PER_WORD));

	/* the word is to the summary what an announcement is to the word */
	BarrierAfterAtomic();
	pg_atomic_fetch_or_u64(&roster->summary, BothBits(section));

	/* either a revoker finds us listed, or we see the bias gone (HOT_PAGES-3) */
	BarrierAfterAtomic();
	AbreastCount(&HotPageCounters, HOT_ENROLLED);
}

/*
 * Call a function for each listed slot, and return how many there were.  The
 * caller has passed a full barrier since it cleared the bias's flag.
 */
int
VisitRoster(void (*visit) (int slot, BufferDesc *buf), BufferDesc *buf)
{
	uint32		sections = Listed(pg_atomic_read_u64(&roster->summary));
	int			length = WORDS_PER_SECTION;
	int			visited = 0;

	for (; sections != 0; sections &= sections - 1)
	{
		int			first = pg_rightmost_one_pos32(sections) * length;

		for (int i = first; i < first + length; i++)
		{
			uint32		listed = Listed(pg_atomic_read_u64(&roster->words[i]));

			for (; listed != 0; listed &= listed - 1, visited++)
				visit(i * SLOTS_PER_WORD + pg_rightmost_one_pos32(listed), buf);
		}
	}
	AbreastCountMany(&HotPageCounters, HOT_SLOTS_READ, visited);
	return visited;
}

static bool
SectionIsEmpty(int section)
{
	for (int i = 0; i < WORDS_PER_SECTION; i++)
	{
		if (pg_atomic_read_u64(&roster->words[section * WORDS_PER_SECTION + i]))
			return false;
	}
	return true;
}

/*
 * Strike off the empty slots of a word, or sections of the summary.  They are
 * numbered from "first".  No other process is pruning.  A test can stop us at
 * the given injection point.
 */
static void
PruneWord(pg_atomic_uint64 *word, int first, bool (*is_empty) (int number),
		  const char *point)
{
	uint32		empty = 0;
	uint64		seen;
	uint64		kept;

	if (pg_atomic_read_u64(word) == 0)
		return;

	/* either we see an announcement, or its owner enrols again (HOT_PAGES-10) */
	seen = pg_atomic_fetch_and_u64(word, PG_UINT32_MAX);
	BarrierAfterAtomic();
	Assert((Assured(seen) & ~Listed(seen)) == 0);

	for (uint32 listed = Listed(seen); listed != 0; listed &= listed - 1)
	{
		int			bit = pg_rightmost_one_pos32(listed);

		if (is_empty(first + bit))
			empty |= (uint32) 1 << bit;
	}

	INJECTION_POINT_CACHED(point, NULL);
	seen = pg_atomic_read_u64(word);
	do
		kept = seen & ~(uint64) (empty & ~Assured(seen));
	while (!pg_atomic_compare_exchange_u64(word, &seen, kept));
}

/*
 * A revocation has found so many slots listed.  Strike off the empty ones, if
 * that is due.  This waits for nothing, and raises no error.
 */
void
PruneRosterIfDue(int listed, int64 now, bool (*is_empty) (int slot))
{
	uint64		due;

	if (listed <= MAX_UNPRUNED)
		return;

	/* a second pruner could take back an assurance that we must see */
	due = pg_atomic_read_u64(&roster->next_pruning);
	if (now < (int64) due ||
		!pg_atomic_compare_exchange_u64(&roster->next_pruning, &due,
										BEING_PRUNED))
		return;
	BarrierAfterAtomic();

	for (int i = 0; i < NUM_WORDS; i++)
		PruneWord(&roster->words[i], i * SLOTS_PER_WORD, is_empty,
				  "abreast-hot-before-striking");
	PruneWord(&roster->summary, 0, SectionIsEmpty,
			  "abreast-hot-before-summary");

	pg_memory_barrier();
	pg_atomic_write_u64(&roster->next_pruning, now + PRUNING_INTERVAL_NS);
}
