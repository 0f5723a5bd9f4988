/*-------------------------------------------------------------------------
 *
 * obstacles.c
 *	  Notes what a session does that rules out parking.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/parked_backends/obstacles.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "abreast/parked_backends_reset.h"
#include "miscadmin.h"
#include "nodes/parsenodes.h"
#include "parked_internal.h"
#include "utils/tuplestore.h"

/* A bit for each ParkVerdict. */
static uint32 obstacles;

/*
 * This process must exit when its session ends.  The postmaster runs some of
 * the same code, and must not pass an obstacle on to its children.
 */
void
NoteObstacle(ParkVerdict verdict)
{
	Assert(verdict != PARK_OK && verdict < 32);

	if (MyBackendType == B_BACKEND)
		obstacles |= (uint32) 1 << verdict;
}

bool
MetObstacle(ParkVerdict verdict)
{
	return (obstacles & (uint32) 1 << verdict) != 0;
}

/* EXPLAIN runs CREATE TABLE AS by itself, and not as a command. */
static bool
ExplainsCommand(ExplainStmt *explain)
{
	Query	   *query = (Query *) explain->query;

	return !IsA(query, Query) ||
		(query->commandType == CMD_UTILITY &&
		 !IsA(query->utilityStmt, ExecuteStmt) &&
		 !IsA(query->utilityStmt, DeclareCursorStmt));
}

/*
 * A command is about to run, for the client or within a function.  The list
 * also has transaction control and SET, which do not come here.
 */
void
AbreastNoteOtherCommand(Node *statement)
{
	switch (nodeTag(statement))
	{
		case T_CallStmt:
		case T_ClosePortalStmt:
		case T_ConstraintsSetStmt:
		case T_CopyStmt:
		case T_DeallocateStmt:
		case T_DeclareCursorStmt:
		case T_DiscardStmt:
		case T_ExecuteStmt:
		case T_FetchStmt:
		case T_LockStmt:
		case T_NotifyStmt:
		case T_PrepareStmt:
		case T_UnlistenStmt:
		case T_VariableShowStmt:
			break;

		case T_ExplainStmt:
			if (ExplainsCommand((ExplainStmt *) statement))
				NoteObstacle(PARK_NOT_COMMAND);
			break;

		default:
			NoteObstacle(PARK_NOT_COMMAND);
			break;
	}
}

/* The session has changed something that no reset reaches. */
void
AbreastNoteLastingState(void)
{
	NoteObstacle(PARK_NOT_SESSION_STATE);
}

/*
 * An exit removes a cursor's file, and counts and logs that as the session's.
 * To drop the cursor would first write the rest of the file, which can fail.
 */
void
AbreastNoteHeldCursor(Tuplestorestate *rows)
{
	if (!tuplestore_in_memory(rows))
		NoteObstacle(PARK_NOT_SESSION_STATE);
}

/* Applications key their own state by that number. */
void
AbreastNotePidRead(void)
{
	NoteObstacle(PARK_NOT_PID_READ);
}

/*
 * The journal does not cover a reload.  Even pg_file_settings, which applies
 * nothing, sets pending_restart.
 */
void
AbreastNoteConfigFileRead(void)
{
	NoteObstacle(PARK_NOT_RELOAD);
}

/* A process warns of a collation only once, and each session must hear it. */
void
AbreastNoteCollationVersion(const char *actual, const char *recorded)
{
	if (strcmp(actual, recorded) != 0)
		NoteObstacle(PARK_NOT_SESSION_STATE);
}
