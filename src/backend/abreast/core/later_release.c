/*-------------------------------------------------------------------------
 *
 * later_release.c
 *	  Keeps a database read-only if PostgreSQL 18.7 or later has marked it.
 *
 * Those releases keep a version in the options of each column that they
 * create, and stamp composite values with it.  An older server keeps neither
 * up, so what it writes in such a database can be unreadable when the cluster
 * goes back.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/core/later_release.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#if PG_VERSION_NUM < 180007

#include "abreast/later_release.h"
#include "access/heapam.h"
#include "access/table.h"
#include "access/xlog.h"
#include "catalog/pg_attribute.h"
#include "commands/dbcommands.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "port/atomics.h"
#include "storage/bufmgr.h"
#include "storage/lmgr.h"
#include "storage/shmem.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/injection_point.h"
#include "utils/relmapper.h"
#include "utils/snapmgr.h"

#define MARK	"pg_attver="

/*
 * A hash table with linear probing tells how far each database has been
 * searched.  A slot has the database's OID in its upper half, and in its lower
 * half the number of leading pages of pg_attribute that have no mark.
 *
 * Whatever is stored there is true, so a slot needs no lock.  A race, or a
 * database that finds no room and displaces another, only repeats some work.
 */
#define SEARCH_SLOTS	8192
#define MAX_PROBES		32
#define ALL_PAGES		InvalidBlockNumber

static pg_atomic_uint64 *searches;

bool		abreast_my_database_is_unmarked = false;

Size
AbreastLaterReleaseShmemSize(void)
{
	return SEARCH_SLOTS * sizeof(pg_atomic_uint64);
}

void
AbreastLaterReleaseShmemInit(void)
{
	bool		found;

	searches = ShmemInitStruct("Abreast Unmarked Databases",
							   AbreastLaterReleaseShmemSize(), &found);
	if (!found)
	{
		for (int i = 0; i < SEARCH_SLOTS; i++)
			pg_atomic_init_u64(&searches[i], 0);
	}
}

/* The slot that a database has, or else the one that it should take. */
static pg_atomic_uint64 *
SearchSlot(Oid database)
{
	uint32		hash = murmurhash32(database);

	for (int probe = 0; probe < MAX_PROBES; probe++)
	{
		pg_atomic_uint64 *slot = &searches[(hash + probe) % SEARCH_SLOTS];
		Oid			owner = pg_atomic_read_u64(slot) >> 32;

		if (owner == database || !OidIsValid(owner))
			return slot;
	}
	return &searches[hash % SEARCH_SLOTS];
}

static BlockNumber
UnmarkedPages(Oid database)
{
	uint64		value = pg_atomic_read_u64(SearchSlot(database));

	return value >> 32 == database ? (BlockNumber) value : 0;
}

static void
RememberUnmarkedPages(Oid database, BlockNumber pages)
{
	if (pages > UnmarkedPages(database))
		pg_atomic_write_u64(SearchSlot(database),
							(uint64) database << 32 | pages);
}

/*
 * Does a row of pg_attribute have the mark?  That catalog has no TOAST table.
 */
static bool
ColumnIsMarked(HeapTuple row, TupleDesc desc)
{
	bool		isnull;
	Datum		options = heap_getattr(row, Anum_pg_attribute_attoptions, desc,
									   &isnull);
	ArrayIterator iterator;
	Datum		option;
	bool		marked = false;

	if (isnull)
		return false;

	iterator = array_create_iterator(DatumGetArrayTypeP(options), 0, NULL);
	while (!marked && array_iterate(iterator, &option, &isnull))
		marked = !isnull &&
			strncmp(TextDatumGetCString(option), MARK, strlen(MARK)) == 0;
	array_free_iterator(iterator);
	return marked;
}

/*
 * Does a locked page of pg_attribute have a mark?  A prepared transaction's
 * rows count, since it may yet commit (CORE-4).
 */
static bool
PageIsMarked(Buffer buffer, TupleDesc desc)
{
	Page		page = BufferGetPage(buffer);
	OffsetNumber last = PageGetMaxOffsetNumber(page);
	SnapshotData dirty;

	InitDirtySnapshot(dirty);
	for (OffsetNumber offset = FirstOffsetNumber; offset <= last; offset++)
	{
		ItemId		item = PageGetItemId(page, offset);
		HeapTupleData row;

		if (!ItemIdIsNormal(item))
			continue;

		row.t_data = (HeapTupleHeader) PageGetItem(page, item);
		row.t_len = ItemIdGetLength(item);
		row.t_tableOid = AttributeRelationId;
		ItemPointerSet(&row.t_self, BufferGetBlockNumber(buffer), offset);
		if (ColumnIsMarked(&row, desc) &&
			HeapTupleSatisfiesVisibility(&row, &dirty, buffer))
			return true;
	}
	return false;
}

/*
 * Search a database's pg_attribute, which the caller has locked.  It need not
 * be our database, so this reads the pages without the relation cache.
 *
 * It passes over the pages that any search has done.  So searches that run at
 * once share the work, and those that a timeout cuts short add up.
 */
static bool
CatalogIsMarked(Oid database, Oid tablespace, TupleDesc desc)
{
	char	   *path = GetDatabasePath(database, tablespace);
	RelFileLocator locator = {
		.spcOid = tablespace,
		.dbOid = database,
		.relNumber = RelationMapOidToFilenumberForDatabase(path, AttributeRelationId),
	};
	BlockNumber nblocks = smgrnblocks(smgropen(locator, INVALID_PROC_NUMBER),
									  MAIN_FORKNUM);
	BufferAccessStrategy strategy = GetAccessStrategy(BAS_BULKREAD);
	BlockNumber block = 0;
	bool		marked = false;

	for (;;)
	{
		BlockNumber done = UnmarkedPages(database);
		Buffer		buffer;

		block = Max(block, done);
		if (block >= nblocks)
			break;

		CHECK_FOR_INTERRUPTS();
		buffer = ReadBufferWithoutRelcache(locator, MAIN_FORKNUM, block,
										   RBM_NORMAL, strategy, true);
		LockBuffer(buffer, BUFFER_LOCK_SHARE);
		marked = PageIsMarked(buffer, desc);
		UnlockReleaseBuffer(buffer);
		if (marked)
			break;

		RememberUnmarkedPages(database, ++block);
		INJECTION_POINT("abreast-looking-for-marks", NULL);
	}
	if (!marked)
		RememberUnmarkedPages(database, ALL_PAGES);

	FreeAccessStrategy(strategy);
	pfree(path);
	return marked;
}

/*
 * Only the absence of a mark is remembered, and that can change only by replay
 * (CORE-4).
 */
static bool
DatabaseIsMarked(Oid database, Oid tablespace)
{
	LockRelId	catalog = {.relId = AttributeRelationId,.dbId = database};
	Relation	our_catalog;
	bool		marked;

	Assert(!RecoveryInProgress());
	if (UnmarkedPages(database) == ALL_PAGES)
		return false;

	our_catalog = table_open(AttributeRelationId, AccessShareLock);
	LockRelationId(&catalog, AccessShareLock);
	marked = CatalogIsMarked(database, tablespace,
							 RelationGetDescr(our_catalog));
	UnlockRelationId(&catalog, AccessShareLock);
	table_close(our_catalog, AccessShareLock);
	return marked;
}

static bool
MyDatabaseIsMarked(void)
{
	/* Nothing can be written during recovery, and a mark may yet arrive. */
	if (abreast_my_database_is_unmarked || !OidIsValid(MyDatabaseId) ||
		IsBootstrapProcessingMode() || RecoveryInProgress())
		return false;

	abreast_my_database_is_unmarked =
		!DatabaseIsMarked(MyDatabaseId, MyDatabaseTableSpace);
	return !abreast_my_database_is_unmarked;
}

/* Add the cause and the way out to a report. */
static int
errmarked(void)
{
	errdetail("The database has columns with the option \"pg_attver\". This server is built on PostgreSQL %d.%d, and what it wrote there could be unreadable to later releases.",
			  PG_VERSION_NUM / 10000, PG_VERSION_NUM % 10000);
	return errhint("Run the cluster with PostgreSQL 18.7 or later, or with Abreast built on such a release.");
}

/*
 * Refuse to go on with a write in a marked database (CORE-3).
 *
 * Autovacuum is let through.  It drops abandoned temporary tables before it
 * vacuums anything, and so an error there would end all vacuuming.
 */
void
AbreastPreventWriteIfMarked(void)
{
	if (!AmAutoVacuumWorkerProcess() && MyDatabaseIsMarked())
		ereport(ERROR,
				errcode(ERRCODE_READ_ONLY_SQL_TRANSACTION),
				errmsg("database \"%s\" is read-only because PostgreSQL 18.7 or later has changed it",
					   get_database_name(MyDatabaseId)),
				errmarked());
}

/*
 * Refuse a marked template, which the caller has locked.  Its copy could not be
 * written, and might get the OID of a dropped database that had no mark.
 */
void
AbreastPreventCopyIfMarked(Oid database, Oid tablespace, const char *name)
{
	if (DatabaseIsMarked(database, tablespace))
		ereport(ERROR,
				errcode(ERRCODE_READ_ONLY_SQL_TRANSACTION),
				errmsg("cannot copy database \"%s\" because PostgreSQL 18.7 or later has changed it",
					   name),
				errmarked());
}

/*
 * Must ANALYZE pass over a relation?  Statistics can hold composite values, and
 * an error would stop a VACUUM that analyzes too.
 */
bool
AbreastSkipAnalyzeIfMarked(Relation relation)
{
	if (!MyDatabaseIsMarked())
		return false;

	if (!AmAutoVacuumWorkerProcess())
		ereport(WARNING,
				errcode(ERRCODE_READ_ONLY_SQL_TRANSACTION),
				errmsg("skipping analyze of \"%s\" because PostgreSQL 18.7 or later has changed this database",
					   RelationGetRelationName(relation)),
				errmarked());
	return true;
}

#endif							/* PG_VERSION_NUM < 180007 */
