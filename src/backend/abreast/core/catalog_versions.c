/*-------------------------------------------------------------------------
 *
 * catalog_versions.c
 *	  Numbers that advance whenever some catalogs may have changed.
 *
 * They advance just when the system caches' callbacks run.  inval.c has room for
 * a fixed number of those, which extensions count on, so it calls us directly.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/core/catalog_versions.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "abreast/core.h"
#include "utils/syscache.h"

CatalogVersions catalog_versions = {1, 1};

void
NoteCatalogChange(int cacheid)
{
	switch (cacheid)
	{
		case AMPROCNUM:
		case LANGOID:
		case OPEROID:
		case PROCOID:
			catalog_versions.functions++;
			break;

		case TYPEOID:
			catalog_versions.types++;
			break;

		default:
			break;
	}
}

void
NoteAllCatalogsChanged(void)
{
	catalog_versions.functions++;
	catalog_versions.types++;
}
