/*-------------------------------------------------------------------------
 *
 * parked_internal.h
 *	  What the files of parked_backends/ share.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * src/backend/abreast/parked_backends/parked_internal.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef ABREAST_PARKED_INTERNAL_H
#define ABREAST_PARKED_INTERNAL_H

#include "abreast/core.h"
#include "access/htup.h"
#include "datatype/timestamp.h"
#include "libpq/libpq-be.h"
#include "miscadmin.h"

#pragma GCC visibility push(hidden)

/* The sessions that a process may serve.  The names are padded with zeros. */
typedef struct ParkKey
{
	NameData	database;
	NameData	role;
} ParkKey;

/* What became of each connection. */
typedef enum ArrivalCounter
{
	ARRIVAL_REUSED,
	ARRIVAL_REUSED_TLS,
	ARRIVAL_CANCELS,
	ARRIVAL_HANDED_BACK,
	ARRIVAL_NEW_NONE_PARKED,
	ARRIVAL_NEW_OTHER_KEY,
	ARRIVAL_NEW_TLS,
	ARRIVAL_NEW_GSS,
	ARRIVAL_NEW_REPLICATION,
	ARRIVAL_NEW_SLOW_CLIENT,
	ARRIVAL_NEW_BAD_PACKET,
	ARRIVAL_NEW_DATABASE_BUSY,
	ARRIVAL_NEW_STALE,
	ARRIVAL_NEW_LEFT,
	ARRIVAL_LEFT_IDLE,
	ARRIVAL_LEFT_EVICTED,
	ARRIVAL_LEFT_RELOAD,
	ARRIVAL_LEFT_SIGNALLED,
	ARRIVAL_LEFT_STALE,
} ArrivalCounter;

/* What became of a process when its client left.  The first is no obstacle. */
typedef enum ParkVerdict
{
	PARK_OK,
	PARK_NOT_LONG_SESSION,
	PARK_NOT_RARE_KEY,
	PARK_NOT_IN_TRANSACTION,
	PARK_NOT_COMMAND,
	PARK_NOT_LIBRARY,
	PARK_NOT_SESSION_STATE,
	PARK_NOT_PID_READ,
	PARK_NOT_SIGNALLED,
	PARK_NOT_AUTHENTICATION,
	PARK_NOT_TLS,
	PARK_NOT_RELOAD,
	PARK_NOT_FUNCTION_CHANGED,
	PARK_NOT_OLD,
	PARK_NOT_MEMORY,
	PARK_NOT_FULL,
} ParkVerdict;

/* A client that a parked process has decided to serve. */
typedef struct Arrival
{
	ClientSocket socket;
	TimestampTz accepted;		/* when the postmaster accepted it */
	bool		is_session;		/* false for a cancel request, or no packet */
	int			receive_error;	/* an errno that our peek has used up, or 0 */
} Arrival;

/* settings.c */
extern int	max_parked_backends;
extern int	parked_idle_time;
extern bool force_parking;
extern AbreastCounterGroup ArrivalCounters;
extern AbreastCounterGroup ParkCounters;

extern void DefineParkingSettings(void);

/*
 * The way in.  The calls are made in this order, and the second and third
 * are repeated while arrivals bring no session.
 */
extern ParkVerdict ReserveParking(const ParkKey *key);
extern void AnnounceParked(void);
extern void WaitForArrival(Arrival *arrival);
extern void NotePacketRead(void);
extern void NoteAuthenticated(void);

/* Who may park, and what is reset. */

/* Is this a process whose state is worth recording? */
#define MayEverPark() (MyBackendType == B_BACKEND && max_parked_backends != 0)

/* verdict.c */
extern void PrepareVerdicts(void);
extern ParkVerdict JudgeSession(void);
extern bool ProcessMayServe(void);

/* reset.c */
extern void ResetSessionState(void);

/* frequency.c */
extern Size FrequencyShmemSize(void);
extern void FrequencyShmemInit(void);
extern ParkVerdict JudgeFrequency(TimestampTz now);

/* libraries.c */
extern void DefineLibrarySetting(void);
extern bool HasUnknownLibrary(void);
extern bool LibrariesAreAllowed(bool *unread);

/* files.c */
extern void WatchFile(const char *path);
extern bool FilesAreUnchanged(void);

/* exits.c */
extern bool ExitHasSessionWork(bool has_unread_library);
extern void PassExitCallbacks(void);

/* compiled.c */
extern bool SomeFunctionIsInUse(void);
extern void ForgetCompiledCode(void);

/* simplified.c */
extern void ForgetSimplifiedExpressions(void);

/* traces.c */
extern void HideTraces(void);

/* journal.c */
extern void RestoreSettings(void);

/* reports.c */
extern void ForgetReports(void);

/* obstacles.c */
extern void NoteObstacle(ParkVerdict verdict);
extern bool MetObstacle(ParkVerdict verdict);

/* The end of a session, and the start of the next.  client.c */
extern void PrepareForMoreClients(void);
extern bool GreetClient(const Arrival *arrival);
extern void CloseClient(void);

/* database_locale.c */
extern bool LocaleIsUnchanged(HeapTuple database);

/* late_settings.c */
extern void NoteLateSetting(const char *name);

/* login.c */
extern ParkKey MyParkKey;

extern ParkVerdict LoginVerdict(void);
extern void WatchPrivileges(void);
extern void ForgetLogin(void);

/* session_log.c */
extern void DrawNextSeeds(void);
extern void StartLogSession(void);
extern void LogDisconnection(int code, Datum arg);

/* tls_rules.c */
extern bool TlsAdmitsOneKey(const SockAddr *client, ParkKey *key);

#pragma GCC visibility pop

#endif							/* ABREAST_PARKED_INTERNAL_H */
