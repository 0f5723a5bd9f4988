/*-------------------------------------------------------------------------
 *
 * cache_budget.c
 *	  Shares out one budget among the statement caches of all sessions.
 *
 * A session's caches keep within its "grant".  One shared word has the sum of
 * all grants and the number of sessions that claim one, and everything else
 * follows from those two.  So a session that needs memory sends no message and
 * leaves no request behind.  It takes from a reserve, and those that are above
 * their share see that the reserve is short (CORE-14, CORE-15).
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/core/cache_budget.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "abreast/cache_budget.h"
#include "abreast/core.h"
#include "miscadmin.h"
#include "storage/ipc.h"
#include "storage/procnumber.h"
#include "storage/shmem.h"

/*
 * One such part of the budget is only for sessions that are below their share.
 * A larger reserve would let more newcomers fill their caches before anybody
 * has given memory back, and would lie unused the rest of the time.
 */
#define RESERVE_PARTS	8

/* A grant moves by one such part of a share, or of a connection's bytes. */
#define STEP_PARTS		8

/* The word has the number of sessions above the sum of their bytes. */
#define SUM_BITS		(64 - MAX_BACKENDS_BITS)
#define ONE_SESSION		(UINT64CONST(1) << SUM_BITS)

StaticAssertDecl(MAX_BACKENDS * CONNECTION_CACHE_BYTES < ONE_SESSION &&
				 (uint64) INT_MAX * 1024 < ONE_SESSION,
				 "any budget must fit in the word");

typedef struct SharedBudget
{
	pg_atomic_uint64 word;

	/*
	 * The postmaster's value of the setting.  A session that is idle, or is
	 * in a long statement, does not reload its own.
	 */
	pg_atomic_uint32 setting;
} SharedBudget;

int			abreast_cache_budget_kb = -1;
bool		AbreastCacheBudgetIsSet;
uint64		AbreastCacheGrant;
bool		AbreastCacheHasClaim;

static SharedBudget *shared;

/* Has this session asked for more since AbreastCacheTrimGrant()? */
static bool has_asked;

Size
AbreastCacheBudgetShmemSize(void)
{
	return CACHELINEALIGN(sizeof(SharedBudget));
}

void
AbreastCacheBudgetShmemInit(void)
{
	bool		found;

	shared = ShmemInitStructAligned("Abreast Cache Budget",
									AbreastCacheBudgetShmemSize(),
									PG_CACHE_LINE_SIZE, &found);
	if (!found)
	{
		pg_atomic_init_u64(&shared->word, 0);
		pg_atomic_init_u32(&shared->setting, abreast_cache_budget_kb);
	}
}

/* The postmaster only stores here, so no child can hold it up or mislead it. */
void
AbreastCacheAssignBudget(int new_kb, void *extra)
{
	AbreastCacheBudgetIsSet = new_kb >= 0;
	if (!IsUnderPostmaster && shared != NULL)
		pg_atomic_write_u32(&shared->setting, new_kb);
}

static inline uint64
Budget(void)
{
	int			kb = (int) pg_atomic_read_u32(&shared->setting);

	AbreastCacheBudgetIsSet = kb >= 0;
	return kb >= 0 ?
		(uint64) kb * 1024 : MaxConnections * CONNECTION_CACHE_BYTES;
}

/* The most that all grants may come to before those above a share must stop. */
static inline uint64
Lendable(const CacheBudgetState *state)
{
	return state->budget - state->budget / RESERVE_PARTS;
}

static void
Decode(uint64 value, CacheBudgetState *state)
{
	int			sharers;

	Assert(MaxConnections > 0);

	state->budget = Budget();
	state->granted = value % ONE_SESSION;
	state->sessions = (int) (value / ONE_SESSION);

	/* the shares leave the reserve free, until few newcomers are possible */
	sharers = Max(state->sessions, 1);
	state->share = Max(Lendable(state) / sharers,
					   state->budget / Max(sharers, MaxConnections));
}

static inline uint64
StepBytes(const CacheBudgetState *state)
{
	return Min(state->share, CONNECTION_CACHE_BYTES) / STEP_PARTS;
}

/* How far the first number is above the second, if at all. */
static inline uint64
Excess(uint64 a, uint64 b)
{
	return a > b ? a - b : 0;
}

void
AbreastCacheGetBudget(CacheBudgetState *state)
{
	Decode(pg_atomic_read_u64(&shared->word), state);
}

static void
EndClaim(void)
{
	if (AbreastCacheHasClaim)
		pg_atomic_fetch_sub_u64(&shared->word, ONE_SESSION + AbreastCacheGrant);
	AbreastCacheGrant = 0;
	AbreastCacheHasClaim = false;
}

static void
EndClaimAtExit(int code, Datum arg)
{
	EndClaim();
}

/* Even a claim that is refused makes the shares of the others smaller. */
static void
BeginClaim(void)
{
	static bool will_end;

	if (!will_end)
		on_shmem_exit(EndClaimAtExit, 0);
	will_end = true;
	pg_atomic_fetch_add_u64(&shared->word, ONE_SESSION);
	AbreastCacheHasClaim = true;
}

/*
 * Try to make the grant at least so large, and return whether it has grown.  It
 * can grow by less than was wanted.  A refusal writes nothing, but for a
 * session's first.
 */
bool
AbreastCacheRaiseGrant(uint64 wanted)
{
	uint64		needed = wanted - AbreastCacheGrant;
	uint64		value;
	uint64		taken;

	Assert(wanted > AbreastCacheGrant);

	/* a process that is ending may have passed EndClaimAtExit() */
	if (proc_exit_inprogress)
		return false;
	if (!AbreastCacheHasClaim)
		BeginClaim();
	has_asked = true;

	value = pg_atomic_read_u64(&shared->word);
	do
	{
		CacheBudgetState state;
		uint64		as_share;
		uint64		as_loan;

		Decode(value, &state);
		Assert(state.granted >= AbreastCacheGrant && state.sessions > 0);

		as_share = Min(Excess(state.share, AbreastCacheGrant),
					   Excess(state.budget, state.granted));
		as_loan = Excess(Lendable(&state), state.granted);
		taken = Min(Max(needed, StepBytes(&state)), Max(as_share, as_loan));
		if (taken == 0 || taken < Min(needed, StepBytes(&state)))
			return false;
	} while (!pg_atomic_compare_exchange_u64(&shared->word, &value,
											 value + taken));

	AbreastCacheGrant += taken;
	return true;
}

/* Could new connections come to need some of this session's grant? */
bool
AbreastCacheHasBorrowed(void)
{
	return AbreastCacheGrant > Budget() / MaxConnections;
}

/* How much of its grant should this session give back to others? */
uint64
AbreastCacheGrantOwed(void)
{
	CacheBudgetState state;

	AbreastCacheGetBudget(&state);
	return Min(Excess(state.granted, Lendable(&state)),
			   Excess(AbreastCacheGrant, state.share));
}

/* Keep at most so much.  The caller has already freed the rest. */
void
AbreastCacheLowerGrant(uint64 kept)
{
	if (kept >= AbreastCacheGrant)
		return;
	pg_atomic_fetch_sub_u64(&shared->word, AbreastCacheGrant - kept);
	AbreastCacheGrant = kept;
}

/*
 * Give back what is well beyond the bytes in use.  A session that has nothing,
 * and has not asked since the last call, ceases to count.
 */
void
AbreastCacheTrimGrant(uint64 used)
{
	CacheBudgetState state;

	AbreastCacheGetBudget(&state);
	if (used == 0 && !has_asked)
		EndClaim();
	else if (AbreastCacheGrant > used + 2 * StepBytes(&state))
		AbreastCacheLowerGrant(used + StepBytes(&state));
	has_asked = false;
}
