/*-------------------------------------------------------------------------
 *
 * registry.h
 *	  The list of Abreast's mechanisms.
 *
 * Each line names an AbreastMechanism, which is defined beside its code.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * src/include/abreast/registry.h
 *
 *-------------------------------------------------------------------------
 */
/* There is no include guard: the includer defines ABREAST_MECHANISM. */

ABREAST_MECHANISM(AlignmentMechanism)
ABREAST_MECHANISM(SnapshotMechanism)
ABREAST_MECHANISM(SizeCacheMechanism)
ABREAST_MECHANISM(HeapBatchMechanism)
ABREAST_MECHANISM(SweepMechanism)
ABREAST_MECHANISM(BufferHintsMechanism)
ABREAST_MECHANISM(BtreeCacheMechanism)
ABREAST_MECHANISM(BtreeCompareMechanism)
ABREAST_MECHANISM(MallocMechanism)
ABREAST_MECHANISM(HugePagesMechanism)
ABREAST_MECHANISM(CacheMemoryMechanism)
ABREAST_MECHANISM(KeptExecutorMechanism)
ABREAST_MECHANISM(ExpressionCacheMechanism)
ABREAST_MECHANISM(ScanFilterMechanism)
ABREAST_MECHANISM(FastPathMechanism)
ABREAST_MECHANISM(PlanCacheMechanism)
ABREAST_MECHANISM(ReplanGenericMechanism)
ABREAST_MECHANISM(StandbySnapshotMechanism)
ABREAST_MECHANISM(XidLookupMechanism)
ABREAST_MECHANISM(CommitLinesMechanism)
ABREAST_MECHANISM(HotPagesMechanism)
ABREAST_MECHANISM(LockSlotsMechanism)
ABREAST_MECHANISM(ClientWaitMechanism)
ABREAST_MECHANISM(StatementSlotsMechanism)
