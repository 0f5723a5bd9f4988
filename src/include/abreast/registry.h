/*-------------------------------------------------------------------------
 *
 * registry.h
 *	  The list of Abreast's mechanisms.
 *
 * Each line gives a mechanism's name, which is that of its setting, and the
 * value that turns it off.  Its code defines abreast_<name>_descriptor.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * src/include/abreast/registry.h
 *
 *-------------------------------------------------------------------------
 */
/* There is no include guard: the includer defines ABREAST_MECHANISM. */

ABREAST_MECHANISM(separate_cache_lines, off)
ABREAST_MECHANISM(lockfree_snapshots, off)
ABREAST_MECHANISM(size_cache_entries, 0)
ABREAST_MECHANISM(extend_in_chunks, off)
ABREAST_MECHANISM(sweep_partitions, 1)
ABREAST_MECHANISM(lockfree_lookup, off)
ABREAST_MECHANISM(btree_cache_size, 0)
ABREAST_MECHANISM(btree_fast_compare, off)
ABREAST_MECHANISM(btree_prefetch, off)
ABREAST_MECHANISM(malloc_policy, off)
ABREAST_MECHANISM(collapse_huge_pages, off)
ABREAST_MECHANISM(statement_cache_size, 0)
ABREAST_MECHANISM(executor_reuse, off)
ABREAST_MECHANISM(direct_lookups, off)
ABREAST_MECHANISM(expression_cache, off)
ABREAST_MECHANISM(scan_filter, off)
ABREAST_MECHANISM(lean_statements, off)
ABREAST_MECHANISM(plan_cache_entries, 0)
ABREAST_MECHANISM(replan_generic, off)
ABREAST_MECHANISM(lockfree_standby_snapshots, off)
ABREAST_MECHANISM(lockfree_xid_lookups, off)
ABREAST_MECHANISM(notify_group_commit, off)
ABREAST_MECHANISM(hot_pages, off)
ABREAST_MECHANISM(fast_path_lock_slots, 0)
ABREAST_MECHANISM(wait_before_read, off)
ABREAST_MECHANISM(statement_slots, 0)
ABREAST_MECHANISM(parked_backends, 0)
ABREAST_MECHANISM(lean_connections, off)
