/*-------------------------------------------------------------------------
 *
 * cache_totals.h
 *	  The memory that the statement caches of all sessions hold.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * src/include/abreast/cache_totals.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef ABREAST_CACHE_TOTALS_H
#define ABREAST_CACHE_TOTALS_H

extern Size CacheTotalsShmemSize(void);
extern void CacheTotalsShmemInit(void);
extern void CacheTotalsReport(Size bytes);
extern uint64 CacheTotalsSum(void);

#endif							/* ABREAST_CACHE_TOTALS_H */
