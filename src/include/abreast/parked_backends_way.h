/*-------------------------------------------------------------------------
 *
 * parked_backends_way.h
 *	  How a connection reaches a parked backend, and how that gives way.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * src/include/abreast/parked_backends_way.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef ABREAST_PARKED_BACKENDS_WAY_H
#define ABREAST_PARKED_BACKENDS_WAY_H

#include "datatype/timestamp.h"
#include "lib/ilist.h"
#include "libpq/pqcomm.h"
#include "miscadmin.h"
#include "storage/procnumber.h"
#include "storage/spin.h"
#include "storage/waiteventset.h"

struct ClientSocket;
struct PGPROC;

/* slots.c */

/* A row of the view abreast_parked_backends. */
typedef struct ParkedBackend
{
	int			pid;
	Oid			database;
	Oid			role;
	NameData	database_name;
	NameData	role_name;
	SockAddr	client;			/* of its last session */
	TimestampTz started;
	TimestampTz since;
	int64		sessions;
	bool		offered;		/* is it looking at a connection? */
} ParkedBackend;

/* ProcStructLock, which is static in proc.c. */
extern PGDLLIMPORT slock_t *abreast_proc_struct_lock;

/* Has this client been answered with N, here or by another process? */
extern PGDLLIMPORT bool abreast_ssl_refused;
extern PGDLLIMPORT bool abreast_gss_refused;

extern ParkedBackend *AbreastListParkedBackends(int *count);
extern int	AbreastFreeOrSpareProcs(int nfree, int most);
extern void AbreastGiveUpSpareProc(void);

/* dispatch.c */
extern void AbreastWatchParked(WaitEventSet *set, bool accepting);
extern void AbreastRetireParked(void);
extern bool AbreastHearFromParked(pgsocket ready,
								  int (*dispatch) (struct ClientSocket *));
extern bool AbreastOfferToParked(struct ClientSocket *client, bool allowed,
								 TimestampTz *accepted);
extern bool AbreastTakeChildSlot(BackendType type, int pool_size);
extern void AbreastNoteChildGone(BackendType type, int child_slot);
extern void AbreastCloseParkedChannels(void);
extern void AbreastNoteNewProcess(void);

/* parking.c */
extern void AbreastExplainEviction(void);

/* eviction.c */
extern void AbreastMakeRoomForProcess(dlist_head *free_procs);
extern bool AbreastEvictFromDatabase(Oid database, int tries, int *nbackends);
extern void AbreastEvictFromDatabaseByForce(Oid database);
extern int	AbreastCountBackendsForReplay(Oid database);
extern struct PGPROC *AbreastFindProcToSignal(int pid);
extern void AbreastNoteSignalled(ProcNumber number, int pid);

#endif							/* ABREAST_PARKED_BACKENDS_WAY_H */
