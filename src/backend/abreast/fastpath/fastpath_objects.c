/*-------------------------------------------------------------------------
 *
 * fastpath_objects.c
 *	  The relations, statement and portal last used, and spare structs.
 *
 * abreast/fastpath.h has the functions that use and clear them, as those must be
 * inline.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/fastpath/fastpath_objects.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "abreast/fastpath.h"

FastPathRelation FastPathRelations[FAST_PATH_RELATIONS];
PreparedStatement *FastPathLastStatement;
Portal		FastPathUnnamedPortal;
Portal		FastPathUnlistedPortal;
FastPathSpares FastPathSpareOwners;
FastPathSpares FastPathSparePortals;
