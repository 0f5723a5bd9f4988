# Abreast's metrics, for postgres_exporter.  operations.md explains them.
# They need version 1.2 of the abreast extension, and the role pg_monitor.

abreast_counter:
  master: true
  query: SELECT mechanism, counter, server AS total FROM abreast_counters
  metrics:
    - mechanism: {usage: LABEL, description: The mechanism that counts}
    - counter: {usage: LABEL, description: What it counts}
    - total: {usage: COUNTER, description: A count over all processes since the last start or reset}

abreast_hits:
  master: true
  query: |
    SELECT mechanism, server AS total FROM abreast_counters WHERE counter = 'hits'
  metrics:
    - mechanism: {usage: LABEL, description: The cache}
    - total: {usage: COUNTER, description: Times that the cache had what was wanted}

abreast_declines:
  master: true
  query: |
    SELECT mechanism, regexp_replace(counter, '^declined_', '') AS reason, server AS total
    FROM abreast_counters WHERE counter ~ '^declined_'
  metrics:
    - mechanism: {usage: LABEL, description: The mechanism that declined}
    - reason: {usage: LABEL, description: Why it declined}
    - total: {usage: COUNTER, description: Times that it left the work to a slower path}

abreast_hit:
  master: true
  query: |
    SELECT mechanism, coalesce(hits::float8 / nullif(hits + misses, 0), 'NaN') AS ratio
    FROM (SELECT 'plan_cache_entries', hits - analysis.server, declines
          FROM abreast_plan_cache, abreast_counters AS analysis
          WHERE (analysis.mechanism, analysis.counter) = ('plan_cache_entries', 'analysis_hits')
          UNION ALL SELECT 'executor_reuse', hits, builds + declines FROM abreast_executor_reuse
          UNION ALL SELECT 'lockfree_lookup', lockfree, locked FROM abreast_buffer_lookups
          UNION ALL SELECT 'size_cache_entries', hits, misses FROM abreast_size_cache
          UNION ALL SELECT 'lockfree_snapshots', reused + rebuilt, locked FROM abreast_snapshots
         ) AS caches (mechanism, hits, misses)
  metrics:
    - mechanism: {usage: LABEL, description: The mechanism}
    - ratio: {usage: GAUGE, description: The share of its work that it has served since the last start or reset}

abreast_mechanism:
  master: true
  query: |
    SELECT setting, turned_on::int, (obstacle IS NOT NULL)::int AS obstructed FROM abreast_mechanisms
  metrics:
    - setting: {usage: LABEL, description: The mechanism's setting}
    - turned_on: {usage: GAUGE, description: 1 if the mechanism is turned on}
    - obstructed: {usage: GAUGE, description: 1 if something keeps it from working in full}

abreast_statement_cache:
  master: true
  query: SELECT abreast_server_cache_bytes() AS used_bytes
  metrics:
    - used_bytes: {usage: GAUGE, description: The memory that the statement caches of all sessions hold}

abreast_cache:
  master: true
  query: |
    SELECT name AS setting,
           CASE setting WHEN '-1' THEN (SELECT budget_bytes FROM abreast_cache_budget)
                        ELSE sessions * pg_size_bytes(current_setting(name)) END AS limit_bytes
    FROM pg_settings, (SELECT count(*) FROM pg_stat_activity WHERE backend_type = 'client backend') AS s (sessions)
    WHERE name LIKE 'abreast.%\_cache\_size'
  metrics:
    - setting: {usage: LABEL, description: The setting that limits the cache in each session}
    - limit_bytes: {usage: GAUGE, description: The most that the present sessions can hold in it together}

abreast_shared_memory:
  master: true
  query: SELECT name, size AS bytes FROM pg_shmem_allocations WHERE name LIKE 'Abreast%'
  metrics:
    - name: {usage: LABEL, description: The structure}
    - bytes: {usage: GAUGE, description: The shared memory that it takes}

abreast_size_cache:
  master: true
  query: SELECT entries, capacity FROM abreast_size_cache
  metrics:
    - entries: {usage: GAUGE, description: Sizes in the shared size cache}
    - capacity: {usage: GAUGE, description: The most that it can hold}

abreast_huge_pages:
  master: true
  query: SELECT status, total_bytes, resident_bytes, huge_bytes, refused_bytes FROM abreast_huge_pages
  metrics:
    - status: {usage: LABEL, description: Whether huge pages are being made or else why not}
    - total_bytes: {usage: GAUGE, description: The main shared memory}
    - resident_bytes: {usage: GAUGE, description: How much of it was in memory when last counted}
    - huge_bytes: {usage: GAUGE, description: How much of it has been collapsed into huge pages}
    - refused_bytes: {usage: GAUGE, description: How much of it the kernel would not collapse}
