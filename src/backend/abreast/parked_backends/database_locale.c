/*-------------------------------------------------------------------------
 *
 * database_locale.c
 *	  Whether the database still has the locale that the process has set up.
 *
 * No command changes a database's encoding or locale, but administrators do so
 * by updating pg_database.  That takes effect in new sessions.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/parked_backends/database_locale.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "abreast/parked_backends.h"
#include "access/htup_details.h"
#include "catalog/pg_database.h"
#include "common/hashfn.h"
#include "parked_internal.h"
#include "utils/pg_locale.h"
#include "utils/syscache.h"

static bool locale_is_set;
static uint64 locale_hash;

static uint64
HashLocale(HeapTuple database)
{
	static const AttrNumber columns[] = {
		Anum_pg_database_datcollate,
		Anum_pg_database_datctype,
		Anum_pg_database_datlocale,
		Anum_pg_database_daticurules,
	};
	Form_pg_database form = (Form_pg_database) GETSTRUCT(database);
	uint64		hash = hash_combine64(form->encoding, form->datlocprovider);

	for (size_t i = 0; i < lengthof(columns); i++)
	{
		bool		isnull;
		Datum		datum = SysCacheGetAttr(DATABASEOID, database, columns[i], &isnull);
		text	   *value;

		if (isnull)
			continue;
		value = DatumGetTextPP(datum);
		hash = hash_bytes_extended((unsigned char *) VARDATA_ANY(value),
								   VARSIZE_ANY_EXHDR(value), hash + i);
	}
	return hash;
}

bool
LocaleIsUnchanged(HeapTuple database)
{
	return HashLocale(database) == locale_hash;
}

/* Set up the default collation, which a process can do only once. */
void
AbreastUseDatabaseLocale(HeapTuple database)
{
	if (!locale_is_set)
	{
		init_database_collation();
		locale_hash = HashLocale(database);
		locale_is_set = true;
	}
	else if (!LocaleIsUnchanged(database))
		ereport(FATAL,
				errcode(ERRCODE_CANNOT_CONNECT_NOW),
				errmsg("database locale was changed during authentication"),
				errhint("Connect again."));
}
