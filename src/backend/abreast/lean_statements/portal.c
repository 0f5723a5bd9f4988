/*-------------------------------------------------------------------------
 *
 * portal.c
 *	  Enters the unnamed portal in the table of portals, when that is used.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/lean_statements/portal.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "abreast/lean_statements_portal.h"

Portal		AbreastFastPathUnlistedPortal;

/*
 * Do what CreatePortal() put off.  This may run during an abort.  It cannot
 * fail, because an empty table has spare entries (LEAN_STATEMENTS-9).
 */
void
AbreastFastPathListPortal(HTAB *table, Size offset)
{
	Portal		portal = AbreastFastPathUnlistedPortal;
	char	   *entry;

	Assert(portal != NULL && hash_get_num_entries(table) == 0);
	entry = hash_search(table, "", HASH_ENTER, NULL);
	memcpy(entry + offset, &portal, sizeof(Portal));

	/* a listed portal's name is its entry's key */
	portal->name = entry;
	AbreastFastPathUnlistedPortal = NULL;
}
