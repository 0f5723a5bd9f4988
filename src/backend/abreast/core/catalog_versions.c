/*-------------------------------------------------------------------------
 *
 * catalog_versions.c
 *	  Numbers that advance whenever some catalogs may have changed.
 *
 * They advance just when the system caches' callbacks run.  inval.c has room
 * for a fixed number of those, which extensions count on, so it calls us
 * directly.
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

CatalogVersions abreast_catalog_versions = {1, 1};

void
AbreastNoteCatalogChange(int cacheid)
{
	switch (cacheid)
	{
		case AMPROCNUM:
		case CASTSOURCETARGET:
		case COLLOID:
		case LANGOID:
		case OPEROID:
		case PROCOID:
			abreast_catalog_versions.functions++;
			break;

		case TYPEOID:
			abreast_catalog_versions.types++;
			break;

		default:
			break;
	}
}

void
AbreastNoteAllCatalogsChanged(void)
{
	abreast_catalog_versions.functions++;
	abreast_catalog_versions.types++;
}
