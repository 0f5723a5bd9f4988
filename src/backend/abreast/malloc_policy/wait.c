/*-------------------------------------------------------------------------
 *
 * wait.c
 *	  Waits that wake up when freed memory is due to be given back.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/malloc_policy/wait.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "abreast/malloc_policy.h"

/* The slow path of WaitReleasingMemory(). */
int
AbreastWaitInStages(WaitEventSet *set, long timeout, WaitEvent *event,
					uint32 wait_event_info)
{
	long		stage;

	while ((stage = MallocReleaseIfDue()) >= 0 &&
		   (timeout < 0 || stage < timeout))
	{
		if (WaitEventSetWait(set, stage, event, 1, wait_event_info) > 0)
			return 1;
		if (timeout >= 0)
			timeout -= stage;
	}
	return WaitEventSetWait(set, timeout, event, 1, wait_event_info);
}
