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

extern Size AbreastCacheTotalsShmemSize(void);
extern void AbreastCacheTotalsShmemInit(void);
extern void AbreastCacheTotalsReport(Size bytes);
extern uint64 AbreastCacheTotalsSum(void);

#endif							/* ABREAST_CACHE_TOTALS_H */
