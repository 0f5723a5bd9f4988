/*-------------------------------------------------------------------------
 *
 * fastpath_objects.c
 *	  The variables of the fast paths that are wholly inline.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/fastpath/fastpath_objects.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "abreast/fastpath_messages.h"
#include "abreast/fastpath_objects.h"

FastPathMessageSpace FastPathMessage;
FastPathRelation FastPathRelations[FAST_PATH_RELATIONS];
PreparedStatement *FastPathLastStatement;
