/*-------------------------------------------------------------------------
 *
 * fastpath.h
 *	  Fast paths through the work that every statement does.
 *
 * Each gives the result of PostgreSQL's own code.  Most save only a few dozen
 * instructions, and so are inline.  src/backend/abreast/fastpath/README says what
 * each one assumes.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * src/include/abreast/fastpath.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef ABREAST_FASTPATH_H
#define ABREAST_FASTPATH_H

#include "abreast/core.h"
#include "commands/prepare.h"
#include "lib/ilist.h"
#include "lib/stringinfo.h"
#include "mb/pg_wchar.h"
#include "port/pg_bitutils.h"
#include "port/pg_bswap.h"
#include "storage/proc.h"
#include "utils/hsearch.h"
#include "utils/memdebug.h"
#include "utils/memutils.h"
#include "utils/portal.h"

/* GUC abreast.lean_statements */
extern PGDLLIMPORT bool abreast_fast_paths;

/* Locks */

extern HashValueFunc FastPathLocalLockHash(void);
extern uint32 FastPathLockTagHashCode(const LOCKTAG *tag);
extern bool FastPathPlanIsLocked(List *queries, List *stmts);

/*
 * Where a search through a group of this backend's lock slots can start, if it
 * needs only so many of the empty slots that the group begins with.  Slots are
 * handed out from the end, so most are skipped (FASTPATH-1).
 */
static inline uint32
FastPathFirstLockSlot(uint32 group, int bits_per_slot, int empty)
{
	uint64		bits = MyProc->fpLockBits[group];
	int			first_used;

	if (!abreast_fast_paths)
		return 0;
	first_used = bits ? pg_rightmost_one_pos64(bits) / bits_per_slot : FP_LOCK_SLOTS_PER_GROUP;
	return Max(first_used, empty) - empty;
}

/* A group's bits, if its last slot has this mode and it holds nothing else. */
static inline uint64
FastPathLoneLockBits(LOCKMODE mode, int bits_per_slot)
{
	return UINT64CONST(1) << (bits_per_slot * (FP_LOCK_SLOTS_PER_GROUP - 1) + mode - AccessShareLock);
}

/* If a group is empty, put a lock in the slot that a search would choose. */
static inline bool
FastPathGrantFirstLock(uint32 group, Oid relid, LOCKMODE mode, int bits_per_slot)
{
	if (!abreast_fast_paths || MyProc->fpLockBits[group] != 0)
		return false;
	MyProc->fpRelId[(group + 1) * FP_LOCK_SLOTS_PER_GROUP - 1] = relid;
	MyProc->fpLockBits[group] = FastPathLoneLockBits(mode, bits_per_slot);
	return true;
}

/* Undo that, if it is all that the group holds. */
static inline bool
FastPathUngrantOnlyLock(uint32 group, Oid relid, LOCKMODE mode, int bits_per_slot)
{
	if (!abreast_fast_paths || MyProc->fpLockBits[group] != FastPathLoneLockBits(mode, bits_per_slot) ||
		MyProc->fpRelId[(group + 1) * FP_LOCK_SLOTS_PER_GROUP - 1] != relid)
		return false;
	MyProc->fpLockBits[group] = 0;
	return true;
}

/*
 * May LockReleaseAll() go by the backend's own table of locks, to tell that it
 * has finished?  When it releases all locks it must not trust that (FASTPATH-3).
 */
static inline bool
FastPathTrustsLocalLocks(bool all_locks)
{
	return abreast_fast_paths && !all_locks;
}

/*
 * Release the lock on our virtual transaction ID, and return true with fpInfoLock
 * held for releasing the others.  Returns false, having done nothing, unless that
 * lock is in our PGPROC (FASTPATH-16).
 */
static inline bool
FastPathReleaseVirtualXid(void)
{
	PGPROC	   *proc = MyProc;

	if (!abreast_fast_paths)
		return false;
	LWLockAcquire(&proc->fpInfoLock, LW_EXCLUSIVE);
	if (unlikely(!proc->fpVXIDLock))
	{
		LWLockRelease(&proc->fpInfoLock);
		return false;
	}
	proc->fpVXIDLock = false;
	proc->fpLocalTransactionId = InvalidLocalTransactionId;
	return true;
}

/* An entry of the backend's own table of locks. */
typedef struct FastPathLocalLock
{
	LOCALLOCK	lock;
	bool		idle;			/* holds nothing, and is kept for its next use */
	LocalTransactionId kept_since;
	dlist_node	node;			/* in FastPathLocksInUse, unless idle */
} FastPathLocalLock;

extern PGDLLIMPORT dlist_head FastPathLocksInUse;

extern LOCALLOCK *FastPathEnterLocalLock(HTAB *table, const LOCALLOCKTAG *tag, bool *found);
extern bool FastPathKeepLocalLock(LOCALLOCK *lock);
#ifdef USE_ASSERT_CHECKING
extern bool FastPathLocalLocksAddUp(HTAB *table);
#endif

/*
 * A scan of that table, which may pass over idle entries.  The caller may remove
 * the entry that it was last given, and no other.
 */
typedef struct FastPathLockScan
{
	dlist_node *next;			/* NULL if this goes through the hash table */
	HASH_SEQ_STATUS status;
} FastPathLockScan;

static inline void
FastPathBeginLockScan(FastPathLockScan *scan, HTAB *table)
{
	Assert(FastPathLocalLocksAddUp(table));
	scan->next = abreast_fast_paths ? FastPathLocksInUse.head.next : NULL;
	if (scan->next == NULL)
		hash_seq_init(&scan->status, table);
}

static inline LOCALLOCK *
FastPathNextLock(FastPathLockScan *scan)
{
	dlist_node *node = scan->next;

	if (node == NULL)
		return hash_seq_search(&scan->status);
	if (node == &FastPathLocksInUse.head)
		return NULL;
	scan->next = node->next;
	return &dlist_container(FastPathLocalLock, node, node)->lock;
}

/* Hash tables and resource owners */

/* Can a scan of a hash table end at once (FASTPATH-3)? */
static inline bool
FastPathTableIsEmpty(HTAB *table, bool shared)
{
	return abreast_fast_paths && !shared && hash_get_num_entries(table) == 0;
}

/*
 * If a table has only one segment, move a scan past empty buckets, but not past
 * the last bucket.  *index is the bucket's place in the segment.
 */
static inline void
FastPathSkipEmptyBuckets(HASHELEMENT **segment, long segment_size, uint32 last,
						 uint32 *bucket, long *index)
{
	if (abreast_fast_paths && last < segment_size)
	{
		while (*bucket < last && segment[*bucket] == NULL)
			(*bucket)++;
		*index = *bucket;
	}
}

/* Freed structs of one type and one lasting context, for the next statement. */
typedef struct FastPathSpares
{
	Size		count;
	void	   *objects[2];
} FastPathSpares;

extern PGDLLIMPORT FastPathSpares FastPathSpareOwners;
extern PGDLLIMPORT FastPathSpares FastPathSparePortals;

static inline void *
FastPathAllocSpare(FastPathSpares *spares, MemoryContext context, Size size)
{
	return likely(spares->count > 0) ? spares->objects[--spares->count] : MemoryContextAlloc(context, size);
}

static inline void
FastPathFreeSpare(FastPathSpares *spares, void *object, Size size)
{
	if (unlikely(!abreast_fast_paths || spares->count == lengthof(spares->objects)))
	{
		pfree(object);
		return;
	}
#ifdef CLOBBER_FREED_MEMORY
	wipe_mem(object, size);
	VALGRIND_MAKE_MEM_UNDEFINED(object, size);
#endif
	spares->objects[spares->count++] = object;
}

/*
 * Allocate a struct and zero it, except for two arrays that are never read before
 * they are written (FASTPATH-7).  The arrays are named in their order.
 */
#define FastPathAllocZero(spares, context, type, first, second) \
	FastPathZeroAround(FastPathAllocSpare(spares, context, sizeof(type)), sizeof(type), \
					   offsetof(type, first), sizeof(((type *) NULL)->first), \
					   offsetof(type, second), sizeof(((type *) NULL)->second))

static pg_attribute_always_inline void *
FastPathZeroAround(char *object, Size size, Size first, Size first_size,
				   Size second, Size second_size)
{
	if (!abreast_fast_paths)
		return memset(object, 0, size);
	memset(object, 0, first);
	memset(object + first + first_size, 0, second - first - first_size);
	memset(object + second + second_size, 0, size - second - second_size);
	return object;
}

/* Types.  These answer as their namesakes in lsyscache.h do. */

extern void FastPathTypeInputInfo(Oid type, Oid *function, Oid *ioparam);
extern void FastPathTypeBinaryInputInfo(Oid type, Oid *function, Oid *ioparam);
extern void FastPathTypeOutputInfo(Oid type, Oid *function, bool *is_varlena);
extern void FastPathTypeBinaryOutputInfo(Oid type, Oid *function, bool *is_varlena);
extern Oid	FastPathBaseTypeAndTypmod(Oid type, int32 *typmod);

/* Values */

extern Datum FastPathReadParameter(Oid function, char *string, Oid ioparam);
extern bool FastPathSendColumn(StringInfo message, FmgrInfo *function, bool binary, Datum value);

static inline bool
FastPathEncodingsAgree(void)
{
	return pg_get_client_encoding() == GetDatabaseEncoding();
}

/*
 * Switch to the context in which a row's output functions run.  It is made when
 * one is first called, beside the buffer of the row's message.
 */
static inline void
FastPathSwitchToRowContext(MemoryContext *context, StringInfo message)
{
	if (unlikely(*context == NULL))
		*context = AllocSetContextCreate(GetMemoryChunkContext(message->data), "printtup",
										 ALLOCSET_DEFAULT_SIZES);
	MemoryContextSwitchTo(*context);
}

/* Messages */

typedef union FastPathMessageSpace
{
	char		data[STRINGINFO_DEFAULT_SIZE];
	double		force_align_d;
	int64		force_align_i64;
} FastPathMessageSpace;

extern PGDLLIMPORT FastPathMessageSpace FastPathMessageBuffer;
extern PGDLLIMPORT bool FastPathClockIsFresh;

/* The two lists of format codes in a Bind message. */
typedef enum FastPathFormatList
{
	FORMATS_OF_PARAMETERS,
	FORMATS_OF_RESULTS,
} FastPathFormatList;

extern void FastPathReportRunning(const char *text);
extern int16 *FastPathFormatCodes(FastPathFormatList list, int count);
extern DestReceiver *FastPathTakeReceiver(CommandDest dest);
extern void FastPathReturnReceiver(DestReceiver *receiver);

/*
 * initStringInfo() for the main loop's next message.  One that comes from a socket
 * starts in a static buffer, which cannot grow (FASTPATH-11).
 */
static inline void
FastPathInitMessage(StringInfo message, bool from_socket)
{
	if (abreast_fast_paths && from_socket)
	{
		message->data = FastPathMessageBuffer.data;
		message->maxlen = sizeof(FastPathMessageBuffer.data);
		message->len = message->cursor = 0;
	}
	else
		initStringInfo(message);
}

/* Give an empty message a buffer that can grow. */
static inline void
FastPathLetMessageGrow(StringInfo message)
{
	if (message->data == FastPathMessageBuffer.data)
		message->data = MemoryContextAlloc(MessageContext, message->maxlen);
	message->data[0] = '\0';
}

/*
 * Take the length word and body of a message from the receive buffer, and clear
 * *reading.  Returns false, having done nothing, unless the message is whole and
 * valid and there is room for it (FASTPATH-5).
 */
static inline bool
FastPathTakeMessage(StringInfo message, int maxlen, const char *buffer, int *position, int end,
					bool *reading)
{
	uint32		available = end - *position;
	uint32		length;

	if (!abreast_fast_paths || available < sizeof(length))
		return false;
	memcpy(&length, buffer + *position, sizeof(length));
	length = pg_ntoh32(length);
	if (length < sizeof(length) || length > available ||
		length > maxlen || length > message->maxlen)
		return false;

	message->len = length - sizeof(length);

	/* most bodies are tiny, and copying a whole word needs no call */
	if (message->len <= sizeof(uint64) && available >= sizeof(length) + sizeof(uint64) &&
		message->maxlen >= sizeof(uint64))
		memcpy(message->data, buffer + *position + sizeof(length), sizeof(uint64));
	else if (message->len > 0)
		memcpy(message->data, buffer + *position + sizeof(length), message->len);
	message->data[message->len] = '\0';
	*position += length;
	*reading = false;
	return true;
}

/*
 * Add a message to the send buffer, or return false if it has no room.
 */
static inline bool
FastPathPutMessage(char type, const char *body, size_t body_length,
				   char *buffer, size_t *position, size_t end)
{
	uint32		length = pg_hton32(body_length + sizeof(length));
	size_t		total = 1 + sizeof(length) + body_length;
	char	   *next = buffer + *position;

	if (!abreast_fast_paths || *position + total > end)
		return false;

	*next = type;
	memcpy(next + 1, &length, sizeof(length));
	if (body_length > 0)
		memcpy(next + 1 + sizeof(length), body, body_length);

	/*
	 * A fatal signal's handler may send the buffer, so publish the message
	 * last.
	 */
	pg_compiler_barrier();
	*position += total;
	return true;
}

/* If a message's next field is an empty string, move past it. */
static inline bool
FastPathSkipEmptyString(StringInfo message)
{
	if (!abreast_fast_paths || message->cursor >= message->len || message->data[message->cursor] != '\0')
		return false;
	message->cursor++;
	return true;
}

/* pg_client_to_server(), which has nothing to do to a few ASCII characters. */
static inline char *
FastPathClientToServer(char *string, int length)
{
	if (abreast_fast_paths && length <= 16)
	{
		int			plain = 0;

		while (plain < length && (signed char) string[plain] > 0)
			plain++;
		if (plain == length && FastPathEncodingsAgree())
			return string;
	}
	return pg_client_to_server(string, length);
}

/*
 * Relations, statements and portals
 *
 * These pointers are kept up to date even while the setting is off.  Each is
 * cleared when its object leaves its hash table (FASTPATH-4).
 */

typedef struct FastPathRelation
{
	Oid			oid;
	Relation	relation;
} FastPathRelation;

#define FAST_PATH_RELATIONS 64

extern PGDLLIMPORT FastPathRelation FastPathRelations[FAST_PATH_RELATIONS];
extern PGDLLIMPORT PreparedStatement *FastPathLastStatement;
extern PGDLLIMPORT Portal FastPathUnnamedPortal;

/* The unnamed portal, while it is left out of the table of portals. */
extern PGDLLIMPORT Portal FastPathUnlistedPortal;

/* The relcache entry for an OID, or NULL if the hash table must be asked. */
static inline Relation
FastPathFindRelation(Oid oid)
{
	FastPathRelation *slot = &FastPathRelations[oid % FAST_PATH_RELATIONS];

	return slot->oid == oid && abreast_fast_paths ? slot->relation : NULL;
}

static inline void
FastPathRememberRelation(Oid oid, Relation relation)
{
	FastPathRelation *slot = &FastPathRelations[oid % FAST_PATH_RELATIONS];

	slot->oid = oid;
	slot->relation = relation;
}

static inline void
FastPathForgetRelation(Oid oid)
{
	FastPathRememberRelation(oid, NULL);
}

/* Is this the name of FastPathLastStatement? */
static inline bool
FastPathIsLastStatement(const char *name)
{
	return abreast_fast_paths && FastPathLastStatement != NULL &&
		strcmp(FastPathLastStatement->stmt_name, name) == 0;
}

static inline PreparedStatement *
FastPathRememberStatement(PreparedStatement *statement)
{
	return FastPathLastStatement = statement;
}

static inline void
FastPathForgetStatement(void)
{
	FastPathLastStatement = NULL;
}

/* Is this the name of FastPathUnnamedPortal, whether or not that exists? */
static inline bool
FastPathIsUnnamedPortal(const char *name)
{
	return abreast_fast_paths && name != NULL && name[0] == '\0';
}

/*
 * Give a new portal its name and return true, if it is unnamed and there is no
 * other.  It then enters the table only when that is next used (FASTPATH-10).
 */
static inline bool
FastPathLeavePortalUnlisted(Portal portal, const char *name, HTAB *portals)
{
	if (!FastPathIsUnnamedPortal(name) || FastPathUnlistedPortal != NULL ||
		hash_get_num_entries(portals) > 0)
		return false;
	portal->name = "";
	FastPathUnlistedPortal = portal;
	return true;
}

/* The unlisted portal or NULL.  The caller must list it. */
static inline Portal
FastPathTakeUnlistedPortal(void)
{
	Portal		portal = FastPathUnlistedPortal;

	FastPathUnlistedPortal = NULL;
	return portal;
}

static inline long
FastPathCountPortals(HTAB *portals)
{
	return FastPathUnlistedPortal != NULL ? 1 : hash_get_num_entries(portals);
}

static inline void
FastPathRememberPortal(Portal portal)
{
	if (portal->name[0] == '\0')
		FastPathUnnamedPortal = portal;
}

static inline void
FastPathForgetPortal(Portal portal)
{
	if (portal == FastPathUnnamedPortal)
		FastPathUnnamedPortal = FastPathUnlistedPortal = NULL;
}

/*
 * Before a commit, drop the unnamed portal and set *dropped, if it is the only
 * portal and the commit would do nothing else to it.  Returns whether no portal
 * is left.  A drop can run user-defined code, which may create one.
 */
static inline bool
FastPathDropPortals(HTAB *portals, bool *dropped)
{
	Portal		portal = FastPathUnnamedPortal;

	if (!abreast_fast_paths)
		return false;
	if (portal != NULL && FastPathCountPortals(portals) == 1 &&
		portal->status != PORTAL_ACTIVE && !portal->portalPinned &&
		!(portal->cursorOptions & CURSOR_OPT_HOLD) &&
		portal->createSubid != InvalidSubTransactionId)
	{
		PortalDrop(portal, true);
		*dropped = true;
	}
	return FastPathCountPortals(portals) == 0;
}

/*
 * One of a portal's strings, for an Execute message to use until it commits.
 * Before any commit it must call FastPathCopyPortalStrings() (FASTPATH-8).
 */
static inline const char *
FastPathPortalString(Portal portal, const char *string)
{
	return abreast_fast_paths && portal->strategy == PORTAL_ONE_SELECT ? string : pstrdup(string);
}

extern void FastPathCopyPortalStrings(const char **text, const char **statement_name);

#endif							/* ABREAST_FASTPATH_H */
