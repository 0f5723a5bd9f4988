/*
 * The hand-over of connections to a parked backend: invariants
 * PARKED_BACKENDS-1, PARKED_BACKENDS-2, PARKED_BACKENDS-5 and PARKED_BACKENDS-7.
 *
 * One backend ends its session and parks.  The postmaster accepts two clients,
 * and may reload at any time.  Meanwhile one of three others interferes: a new
 * process that needs the PGPROC, DROP DATABASE, or a cancel.
 *
 * Every step that another process can see is an atomic exchange, is made under
 * a lock, or is a system call.  Each of those is a full barrier, so this model
 * uses no store buffer.
 */

#define FAULT_NO_RESCUE					1
#define FAULT_OFFER_DROPPED_EARLY		2
#define FAULT_DROPPED_BEFORE_RETURNED	3
#define FAULT_OFFER_KEPT				4
#define FAULT_REFUSAL_NOT_RECORDED		5
#define FAULT_REFUSAL_NOT_CLEARED		6
#define FAULT_OLD_CHANNEL_ADOPTED		7
#define FAULT_CHANNEL_NOT_RETIRED		8
#define FAULT_OFFER_WITHOUT_EXCHANGE	9
#define FAULT_COMMIT_WITHOUT_EXCHANGE	10
#define FAULT_ANNOUNCE_WITHOUT_EXCHANGE	11
#define FAULT_REPARK_WITHOUT_EXCHANGE	12
#define FAULT_EVICT_WITHOUT_EXCHANGE	13
#define FAULT_NO_DATABASE_LOCK			14
#define FAULT_WAITS_FOR_LOCK			15
#define FAULT_UNLOCKED_BEFORE_JOINING	16
#define FAULT_SLOTS_BEFORE_COUNT		17
#define FAULT_LEAVES_BEFORE_RESERVING	18
#define FAULT_NO_WAIT_FOR_EXIT			19
#define FAULT_MARKED_AFTER_LOOKUP		20
#define FAULT_MARK_READ_EARLY			21

#define CPUS	1
#define WORDS	1
#define DEPTH	1

#include "memory.inc"

#define CLIENTS	2				/* numbered from 1 */

mtype = {UNUSED, RESERVED, PARKED, OFFERED, STARTING, LEAVING};

/* Shared memory. */
mtype		slot = UNUSED;
bool		slot_refusal;
bool		in_array = true;
bool		marked;
bool		backend_locks, dropper_locks;

/* The kernel: each queue holds a client's number, or 0. */
byte		offer;
bool		channel_letter;		/* with the backend's new channel */
byte		returned;
bool		returned_refusal;
bool		shut;
bool		alive = true;

/* What only the assertions read. */
byte		accepted;
byte		served[CLIENTS + 1];
bool		refused[CLIENTS + 1];
bool		after_reload[CLIENTS + 1];
byte		session;
bool		evicted;
bool		interference_done;

/* A compare-and-swap, which with fault f is a test and then a store. */
inline exchange(from, to, f, done)
{
	if
	:: atomic { !HAS(f) && slot == from -> slot = to; done = true }
	:: HAS(f) && slot == from -> slot = to; done = true
	:: slot != from -> done = false
	fi
}

/* A new process gets a client, and is told whether it had a refusal. */
inline fork(client, told)
{
	d_step { assert(told == refused[client]); served[client]++ }
}

proctype postmaster()
{
	bool		reloaded, has_channel, retired, done;

end:
	do
	:: accepted < CLIENTS ->
		d_step { accepted++; after_reload[accepted] = reloaded; done = false };
		if
		:: has_channel && !retired ->
			exchange(PARKED, OFFERED, FAULT_OFFER_WITHOUT_EXCHANGE, done)
		:: else
		fi;
		if
		:: done -> d_step { assert(offer == 0); offer = accepted }
		:: done -> atomic {		/* the send fails */
				slot = (slot == OFFERED -> PARKED : slot);
				fork(accepted, false)
			}
		:: else -> fork(accepted, false)
		fi
	:: !reloaded && accepted < CLIENTS ->
		reloaded = true;
		if
		:: has_channel && !HAS(FAULT_CHANNEL_NOT_RETIRED) -> retired = true; shut = true
		:: else
		fi
	:: channel_letter ->
		channel_letter = false;
		if
		:: reloaded && !HAS(FAULT_OLD_CHANNEL_ADOPTED) -> shut = true
		:: else -> has_channel = true
		fi
	:: atomic { returned != 0 -> fork(returned, returned_refusal); returned = 0 }
	:: has_channel && !alive ->
		has_channel = false;
		if
		:: offer != 0 && !HAS(FAULT_NO_RESCUE) -> fork(offer, slot_refusal); offer = 0
		:: else
		fi
	od
}

inline drop_offer()
{
	UNLESS(FAULT_OFFER_KEPT, offer = 0);
	UNLESS(FAULT_REFUSAL_NOT_CLEARED, slot_refusal = false)
}

proctype backend()
{
	byte		client;
	bool		refusal, done, has_channel, was_marked;

park:
	/* ReserveParking() */
	if
	:: !has_channel -> has_channel = true; channel_letter = true
	:: else
	fi;
	if
	:: HAS(FAULT_LEAVES_BEFORE_RESERVING) -> in_array = false
	:: else
	fi;
	slot = RESERVED;

	/* AnnounceParked() */
	was_marked = marked;
	in_array = false;
	UNLESS(FAULT_MARK_READ_EARLY, was_marked = marked);
	if
	:: was_marked -> goto leave
	:: else -> exchange(RESERVED, PARKED, FAULT_ANNOUNCE_WITHOUT_EXCHANGE, done)
	fi;
	if
	:: !done -> goto leave
	:: else
	fi;

await:
end:
	if
	:: slot == LEAVING || shut && offer == 0 -> goto leave
	:: atomic { slot == PARKED && accepted < CLIENTS -> slot = LEAVING }; goto leave
	:: atomic { offer != 0 -> client = offer; refusal = false }
	fi;

	/* Examine() */
	if
	:: HAS(FAULT_OFFER_DROPPED_EARLY) -> offer = 0
	:: else
	fi;
	if
	:: refused[client] = true;
		refusal = true;
		UNLESS(FAULT_REFUSAL_NOT_RECORDED, slot_refusal = true)
	:: true
	fi;
	if
	:: goto leave				/* SIGTERM, or any error */
	:: goto hand_back			/* another key */
	:: true
	fi;

	/* Advertise() */
	if
	:: atomic { !dropper_locks -> backend_locks = true }
	:: dropper_locks && !HAS(FAULT_WAITS_FOR_LOCK) && !HAS(FAULT_NO_DATABASE_LOCK) ->
		goto hand_back
	:: HAS(FAULT_NO_DATABASE_LOCK)
	fi;
	if
	:: HAS(FAULT_UNLOCKED_BEFORE_JOINING) -> backend_locks = false
	:: else
	fi;
	in_array = true;
	backend_locks = false;

	exchange(OFFERED, STARTING, FAULT_COMMIT_WITHOUT_EXCHANGE, done);
	if
	:: !done -> goto leave
	:: else
	fi;
	drop_offer();
	d_step {
		assert(!evicted && !after_reload[client]);
		served[client]++;
		session++
	};

	/* NoteAuthenticated(), and the session */
	slot = UNUSED;
	goto park;

hand_back:
	if
	:: HAS(FAULT_DROPPED_BEFORE_RETURNED) -> offer = 0
	:: else
	fi;
	if
	:: atomic { returned == 0 -> returned = client; returned_refusal = refusal }
	:: goto leave				/* the send fails */
	fi;
	drop_offer();
	exchange(OFFERED, PARKED, FAULT_REPARK_WITHOUT_EXCHANGE, done);
	if
	:: done -> goto await
	:: else
	fi;

leave:
	slot = LEAVING;
	in_array = false;

	/* the slot is cleared when the process is done with its database */
	d_step { slot = UNUSED; alive = false }
}

inline evict()
{
	mtype		seen;

	do
	:: seen = slot;
		if
		:: seen == RESERVED || seen == PARKED || seen == OFFERED ->
			if
			:: atomic {
					slot == seen || HAS(FAULT_EVICT_WITHOUT_EXCHANGE) ->
					slot = LEAVING;
					evicted = true
				};
				break
			:: slot != seen
			fi
		:: else -> break
		fi
	od
}

proctype interference()
{
	bool		found;
	byte		target;

	if
	:: /* AbreastMakeRoomForProcess(), which must never cost a session */
		evict();
		assert(!evicted || slot == LEAVING || !alive)

	:: /* CountOtherDBBackends() */
		atomic { !backend_locks -> dropper_locks = true };
		UNLESS(FAULT_SLOTS_BEFORE_COUNT, found = in_array);
		evict();
		UNLESS(FAULT_NO_WAIT_FOR_EXIT, slot != LEAVING);
		if
		:: HAS(FAULT_SLOTS_BEFORE_COUNT) -> found = in_array
		:: else
		fi;
		assert(found || !alive);
		dropper_locks = false

	:: /* a look-up, and then kill() */
		atomic {
			found = in_array && slot != OFFERED && slot != STARTING;
			target = session;
			marked = found && !HAS(FAULT_MARKED_AFTER_LOOKUP)
		};
		marked = found;
		assert(!found || target == session)
	fi;
	interference_done = true
}

init
{
	start_memory();
	atomic { run postmaster(); run backend(); run interference() };

	/* Nobody can move, so each client must have been served, and once. */
	timeout;
	assert(interference_done && served[1] == 1 && served[2] == 1)
}
