/*-------------------------------------------------------------------------
 *
 * parked_backends.h
 *	  Ending a session, and starting another in the same process.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * src/include/abreast/parked_backends.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef ABREAST_PARKED_BACKENDS_H
#define ABREAST_PARKED_BACKENDS_H

#include "access/htup.h"
#include "libpq/libpq-be.h"
#include "storage/ipc.h"
#include "storage/waiteventset.h"
#include "tcop/backend_startup.h"
#include "utils/relcache.h"

/* Has this process ended a session, and lived on? */
extern PGDLLIMPORT bool abreast_process_is_reused;

/* Is it yet to admit the next client to its database? */
extern PGDLLIMPORT bool abreast_between_sessions;

/* Was ssl_crl_dir set when the TLS configuration in force was loaded? */
extern PGDLLIMPORT bool abreast_tls_has_crl_dir;

/* session.c */
extern bool AbreastDecideToPark(void);
extern void AbreastServeNextClient(void);

/* login.c */
extern void AbreastFreshenCaches(void);
extern void AbreastDropLoginSnapshot(void);
extern void AbreastAfterAuthentication(void);
extern void AbreastCheckLogin(void);
extern bool AbreastRejoinDatabase(void);
extern bool AbreastCloseIfNoSettings(Relation catalog);
extern bool AbreastNeedsAuthenticationRules(void);

/* database_locale.c */
extern void AbreastUseDatabaseLocale(HeapTuple database);

/* client.c */
extern MemoryContext AbreastClientContext(void);
extern Port *AbreastAdoptPort(Port *port);
extern void AbreastInterruptPacketWait(void);
extern bool AbreastWaitInHandshake(int events);

/* session_log.c */
extern uint64 AbreastLogSessionNumber(void);
extern void AbreastRestartLogLines(int destination, int *owner);
extern void AbreastAtDisconnection(pg_on_exit_callback function);

/* Defined by the patches, in the files whose private state they need. */
extern void AbreastForgetUserIds(void);
extern void AbreastForgetClientEncoding(void);
extern void AbreastPublishCancelKey(void);
extern List *AbreastHbaLines(void);
extern void AbreastWatchSocket(WaitEventSet *set, int pos, pgsocket sock,
							   bool watch);

/* exported from backend_startup.c, under a name that no extension's has */
#define BackendInitialize AbreastBackendInitialize
extern void BackendInitialize(ClientSocket *client_sock, CAC_state cac);

#endif							/* ABREAST_PARKED_BACKENDS_H */
