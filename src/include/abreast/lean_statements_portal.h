/*-------------------------------------------------------------------------
 *
 * lean_statements_portal.h
 *	  Leaves the unnamed portal out of the table of portals.
 *
 * This is for portalmem.c.  Nearly every statement runs in the unnamed portal,
 * with no other beside it.  Stock enters that in a hash table, searches for it
 * at each message, and scans the table twice at the commit.  Here it enters
 * the table only when something else uses that (LEAN_STATEMENTS-9).
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * src/include/abreast/lean_statements_portal.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef ABREAST_LEAN_STATEMENTS_PORTAL_H
#define ABREAST_LEAN_STATEMENTS_PORTAL_H

#include "abreast/lean_statements.h"
#include "nodes/parsenodes.h"
#include "utils/hsearch.h"
#include "utils/portal.h"

/* If this is not NULL, it is the only portal, and the table is empty. */
extern PGDLLIMPORT Portal AbreastFastPathUnlistedPortal;

extern void AbreastFastPathListPortal(HTAB *table, Size offset);

/*
 * The table, with every portal in it.  An entry starts with the portal's name,
 * and has the pointer to the portal at this offset.
 */
static inline HTAB *
FastPathAllPortals(HTAB *table, Size offset)
{
	if (unlikely(AbreastFastPathUnlistedPortal != NULL))
		AbreastFastPathListPortal(table, offset);
	return table;
}

/* Is it certain, without a search, that no portal exists? */
static inline bool
FastPathHasNoPortal(HTAB *table)
{
	return AbreastFastPathUnlistedPortal == NULL &&
		hash_get_num_entries(table) == 0;
}

/*
 * Is AbreastFastPathUnlistedPortal, even if NULL, the answer to a search by
 * name?
 */
static inline bool
FastPathKnowsPortal(const char *name, HTAB *table)
{
	if (!abreast_fast_paths || name == NULL || name[0] != '\0')
		return false;
	return AbreastFastPathUnlistedPortal != NULL || FastPathHasNoPortal(table);
}

/* If a new portal is unnamed and alone, give it its name and return true. */
static inline bool
FastPathLeavePortalUnlisted(Portal portal, const char *name, HTAB *table)
{
	if (!abreast_fast_paths || name[0] != '\0' || !FastPathHasNoPortal(table))
		return false;
	portal->name = "";
	AbreastFastPathUnlistedPortal = portal;
	return true;
}

/* A portal is being dropped.  Returns false if it is in the table. */
static inline bool
FastPathForgetUnlistedPortal(Portal portal)
{
	if (portal != AbreastFastPathUnlistedPortal)
		return false;
	AbreastFastPathUnlistedPortal = NULL;
	return true;
}

/*
 * Before a commit, drop the unlisted portal and set *dropped, if the commit
 * would do nothing else to it.  Returns whether no portal is left: a drop can
 * run user-defined code, which may create one.
 */
static inline bool
FastPathDropPortals(HTAB *table, bool *dropped)
{
	Portal		portal = AbreastFastPathUnlistedPortal;

	if (!abreast_fast_paths)
		return false;
	if (portal != NULL && portal->status != PORTAL_ACTIVE &&
		!portal->portalPinned && !(portal->cursorOptions & CURSOR_OPT_HOLD) &&
		portal->createSubid != InvalidSubTransactionId)
	{
		Assert(hash_get_num_entries(table) == 0);
		PortalDrop(portal, true);
		*dropped = true;
	}
	return FastPathHasNoPortal(table);
}

#endif							/* ABREAST_LEAN_STATEMENTS_PORTAL_H */
