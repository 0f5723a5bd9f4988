/*-------------------------------------------------------------------------
 *
 * lean_statements_objects.h
 *	  Finds recent relations and the last prepared statement without hashing.
 *
 * Each pointer is cleared when its object leaves its hash table.  That is done
 * even while the setting is off, since it may be turned on at any moment
 * (LEAN_STATEMENTS-8).
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * src/include/abreast/lean_statements_objects.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef ABREAST_LEAN_STATEMENTS_OBJECTS_H
#define ABREAST_LEAN_STATEMENTS_OBJECTS_H

#include "abreast/lean_statements.h"
#include "commands/prepare.h"
#include "utils/relcache.h"

typedef struct FastPathRelation
{
	Oid			oid;
	Relation	relation;		/* NULL if the hash table must be asked */
} FastPathRelation;

/*
 * A table and its indexes have OIDs close together, so they seldom collide.
 * A collision costs only the search that stock always makes.
 */
#define FAST_PATH_RELATIONS 64

extern PGDLLIMPORT FastPathRelation AbreastFastPathRelations[FAST_PATH_RELATIONS];
extern PGDLLIMPORT PreparedStatement *AbreastFastPathLastStatement;

/* The relcache entry for an OID, or NULL if the hash table must be asked. */
static inline Relation
FastPathFindRelation(Oid oid)
{
	FastPathRelation *slot = &AbreastFastPathRelations[oid % FAST_PATH_RELATIONS];

	return slot->oid == oid && abreast_fast_paths ? slot->relation : NULL;
}

static inline void
FastPathRememberRelation(Oid oid, Relation relation)
{
	FastPathRelation *slot = &AbreastFastPathRelations[oid % FAST_PATH_RELATIONS];

	slot->oid = oid;
	slot->relation = relation;
}

static inline void
FastPathForgetRelation(Oid oid)
{
	FastPathRememberRelation(oid, NULL);
}

/*
 * Is this the name of AbreastFastPathLastStatement?  A name that the table has
 * cut short does not compare equal, and is looked up as usual.
 */
static inline bool
FastPathIsLastStatement(const char *name)
{
	return abreast_fast_paths && AbreastFastPathLastStatement != NULL &&
		strcmp(AbreastFastPathLastStatement->stmt_name, name) == 0;
}

static inline PreparedStatement *
FastPathRememberStatement(PreparedStatement *statement)
{
	return AbreastFastPathLastStatement = statement;
}

static inline void
FastPathForgetStatement(void)
{
	AbreastFastPathLastStatement = NULL;
}

#endif							/* ABREAST_LEAN_STATEMENTS_OBJECTS_H */
