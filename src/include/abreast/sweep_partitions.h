/*-------------------------------------------------------------------------
 *
 * sweep_partitions.h
 *	  The partitioned clock sweep.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * src/include/abreast/sweep_partitions.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef ABREAST_SWEEP_PARTITIONS_H
#define ABREAST_SWEEP_PARTITIONS_H

#include "abreast/core.h"
#include "storage/buf_internals.h"

#define MAX_SWEEP_PARTITIONS 16

typedef struct SweepPartitionInfo
{
	int			first_buffer;	/* a buffer id, so counted from zero */
	int			num_buffers;
	int			hand;			/* the id of the next buffer to be claimed */
	uint64		passes;
	uint64		allocations;
} SweepPartitionInfo;

/* GUC */
extern PGDLLIMPORT int abreast_sweep_partitions;

/* The number in effect.  With one, freelist.c does all the work. */
extern PGDLLIMPORT int AbreastNumSweepPartitions;

#define SweepIsPartitioned()	(AbreastNumSweepPartitions > 1)

extern int	AbreastSweepTakeFreeList(void);

extern BufferDesc *AbreastSweepGetBuffer(uint32 *buf_state);
extern bool AbreastSweepFreeBuffer(BufferDesc *buf);
extern bool AbreastSweepHaveFreeBuffer(void);

extern int	AbreastSweepSyncStart(uint32 *complete_passes,
								  uint32 *num_buf_alloc);
extern int	AbreastSweepBufferAt(int position);

extern void AbreastSweepDescribePartition(int partno, SweepPartitionInfo *info);

#endif							/* ABREAST_SWEEP_PARTITIONS_H */
