CREATE EXTENSION abreast;

-- Each column of these views is some counter.
SELECT (SELECT v IS NOT NULL FROM abreast_snapshots v) AND
       (SELECT v IS NOT NULL FROM abreast_size_cache v) AND
       (SELECT v IS NOT NULL FROM abreast_heap_chunks v) AND
       (SELECT v IS NOT NULL FROM abreast_buffer_lookups v) AND
       (SELECT v IS NOT NULL FROM abreast_btree_cache v) AND
       (SELECT v IS NOT NULL FROM abreast_executor_reuse v) AND
       (SELECT v IS NOT NULL FROM abreast_plan_cache v) AS all_found;
SELECT declines > 0 AS counted FROM abreast_executor_declines WHERE reason = 'not_cached';

-- A session's counts outlive it, and a new session starts from nothing.
DO $$ BEGIN FOR i IN 1..1000 LOOP EXECUTE 'SELECT 1'; END LOOP; END $$;
CREATE VIEW taken AS
SELECT sum(server) >= 1000 AS by_server, sum(session) >= 1000 AS by_session
FROM abreast_counters WHERE mechanism = 'lockfree_snapshots';
SELECT * FROM taken;
\connect
SELECT * FROM taken;
SELECT reused + rebuilt + locked >= 1000 AS in_view FROM abreast_snapshots;

-- A reset affects the server's counts alone.
DO $$ BEGIN FOR i IN 1..1000 LOOP EXECUTE 'SELECT 1'; END LOOP; END $$;
SELECT abreast_reset_counters();
SELECT * FROM taken;

SELECT name, line_offset, stride, neighbours_share_line FROM abreast_shmem_layout
WHERE name IN ('Buffer Blocks', 'Abreast Snapshots') ORDER BY name;

-- Anyone may read the counters.  The rest takes privilege.
CREATE ROLE regress_abreast;
SET ROLE regress_abreast;
SELECT count(*) FROM abreast_snapshots;
SELECT abreast_reset_counters();
SELECT count(*) FROM abreast_shmem_layout;
SET abreast.lockfree_snapshots = off;
RESET ROLE;
GRANT pg_read_all_stats TO regress_abreast;
SET ROLE regress_abreast;
SELECT count(*) > 0 AS readable FROM abreast_shmem_layout;
RESET ROLE;
DROP ROLE regress_abreast;

SET abreast.lockfree_snapshots = sometimes;
SET abreast.separate_cache_lines = off;
SET abreast.misspelt = on;

DROP VIEW taken;
DROP EXTENSION abreast;
