/*-------------------------------------------------------------------------
 *
 * notify_group_commit.h
 *	  Lets transactions that notify share a flush of the WAL.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * src/include/abreast/notify_group_commit.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef ABREAST_NOTIFY_GROUP_COMMIT_H
#define ABREAST_NOTIFY_GROUP_COMMIT_H

/* Is this process's transaction in the line of committing notifiers? */
extern PGDLLIMPORT bool abreast_notify_in_line;

/* for async.c, which holds NotifyQueueLock during the last two */
extern void AbreastNotifyBeforeQueueing(void);
extern bool AbreastNotifyMayQueue(int64 head_page, int head_offset,
								  double usage);
extern void AbreastNotifyHoldTail(int64 *page, int *offset);

/* for xact.c, in the order of a commit */
extern void AbreastNotifyAdmitNext(void);
extern void AbreastNotifyAwaitTurn(void);
extern void AbreastNotifyLeaveLine(void);

/* for syncrep.c */
extern void AbreastNotifyNoteCancel(void);

/* for postgres.c */
extern void AbreastNotifyResumeCancel(void);

/* For the end of any transaction.  Most have not notified, and save a call. */
static inline void
NotifyLeaveLineIfInIt(void)
{
	if (unlikely(abreast_notify_in_line))
		AbreastNotifyLeaveLine();
}

#endif							/* ABREAST_NOTIFY_GROUP_COMMIT_H */
