/*-------------------------------------------------------------------------
 *
 * kept_row_types.c
 *	  Follows the named row types whose columns an executor has copied.
 *
 * A plan stays valid when such a type gains, loses or renames a column, and the
 * next build would copy the new ones (EXECUTOR_REUSE-13).
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/executor_reuse/kept_row_types.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "kept_internal.h"
#include "utils/syscache.h"
#include "utils/typcache.h"

/* The build has made this descriptor, which may be a copy of a type's. */
void
KeptDependOnRowType(KeptExecutor *kept, TupleDesc copy)
{
	if (copy->tdtypeid != RECORDOID)
		kept->row_types = lappend(kept->row_types, copy);
}

/* Would a build copy the same columns now?  This may read the catalogs. */
bool
KeptRowTypesAreCurrent(KeptExecutor *kept)
{
	Assert(kept->item.pins > 0);

	foreach_ptr(TupleDescData, copy, kept->row_types)
	{
		TupleDesc	current;

		/*
		 * A plan can outlive the type, and a build has its own error for
		 * that.
		 */
		if (!SearchSysCacheExists1(TYPEOID, ObjectIdGetDatum(copy->tdtypeid)))
			return false;
		current = lookup_type_cache(copy->tdtypeid, TYPECACHE_TUPDESC)->tupDesc;
		if (current == NULL || !equalRowTypes(copy, current))
			return false;
	}
	return true;
}
