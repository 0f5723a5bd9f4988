/*-------------------------------------------------------------------------
 *
 * extend_in_chunks.h
 *	  Extension of large TOAST tables in batches.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * src/include/abreast/extend_in_chunks.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef ABREAST_EXTEND_IN_CHUNKS_H
#define ABREAST_EXTEND_IN_CHUNKS_H

#include "utils/relcache.h"

extern uint32 AbreastHeapBatchPages(Relation relation, bool use_fsm,
									uint32 wanted,
									uint32 limit);

#endif							/* ABREAST_EXTEND_IN_CHUNKS_H */
