/*-------------------------------------------------------------------------
 *
 * objects.c
 *	  The variables of the fast paths that are wholly inline.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/lean_statements/objects.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "abreast/lean_statements_messages.h"
#include "abreast/lean_statements_objects.h"

FastPathMessageSpace AbreastFastPathMessage;
FastPathRelation AbreastFastPathRelations[FAST_PATH_RELATIONS];
PreparedStatement *AbreastFastPathLastStatement;
