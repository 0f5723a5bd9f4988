/* contrib/abreast/abreast--1.1--1.2.sql */

\echo This file is run by ALTER EXTENSION abreast UPDATE. \quit

-- The caches of all sessions share a budget.

CREATE FUNCTION abreast_cache_budget_state(
    OUT budget_bytes bigint, OUT granted_bytes bigint, OUT used_bytes bigint,
    OUT sessions integer, OUT share_bytes bigint, OUT session_granted_bytes bigint)
AS 'MODULE_PATHNAME' LANGUAGE C STRICT PARALLEL RESTRICTED;
REVOKE ALL ON FUNCTION abreast_cache_budget_state() FROM PUBLIC;
GRANT EXECUTE ON FUNCTION abreast_cache_budget_state() TO pg_read_all_stats;

CREATE VIEW abreast_cache_budget AS SELECT * FROM abreast_cache_budget_state();
GRANT SELECT ON abreast_cache_budget TO pg_read_all_stats;

-- Each counter goes by the name of its mechanism's setting.

CREATE OR REPLACE FUNCTION abreast_get_counters(
    OUT mechanism text, OUT counter text, OUT server bigint, OUT session bigint)
RETURNS SETOF record
AS 'MODULE_PATHNAME', 'abreast_get_counters_1_2' LANGUAGE C STRICT PARALLEL RESTRICTED;

CREATE OR REPLACE VIEW abreast_mechanisms AS
SELECT *, split_part(setting, '.', 2) AS mechanism FROM abreast_get_mechanisms();

-- These views keep their columns, and select the counters by those names.

CREATE OR REPLACE VIEW abreast_size_cache AS
SELECT * FROM abreast_size_cache_usage(), (
    SELECT max(server) FILTER (WHERE counter = 'hits') AS hits,
           max(server) FILTER (WHERE counter = 'misses') AS misses,
           max(server) FILTER (WHERE counter = 'evictions') AS evictions,
           max(server) FILTER (WHERE counter = 'invalidations') AS invalidations,
           max(server) FILTER (WHERE counter = 'fills_abandoned') AS fills_abandoned
    FROM abreast_counters WHERE mechanism = 'size_cache_entries') AS counters;

CREATE OR REPLACE VIEW abreast_heap_chunks AS
SELECT max(server) FILTER (WHERE counter = 'extensions') AS extensions,
       max(server) FILTER (WHERE counter = 'pages_requested') AS pages_requested
FROM abreast_counters WHERE mechanism = 'extend_in_chunks';

CREATE OR REPLACE VIEW abreast_snapshots AS
SELECT max(server) FILTER (WHERE counter = 'reused') AS reused,
       max(server) FILTER (WHERE counter = 'rebuilt') AS rebuilt,
       max(server) FILTER (WHERE counter = 'retried') AS retried,
       max(server) FILTER (WHERE counter = 'locked') AS locked
FROM abreast_counters WHERE mechanism = 'lockfree_snapshots';

CREATE OR REPLACE VIEW abreast_executor_reuse AS
SELECT max(server) FILTER (WHERE counter = 'hits') AS hits,
       max(server) FILTER (WHERE counter = 'builds') AS builds,
       max(server) FILTER (WHERE counter = 'evictions') AS evictions,
       max(server) FILTER (WHERE counter = 'invalidations') AS invalidations,
       sum(server) FILTER (WHERE starts_with(counter, 'declined_'))::bigint AS declines
FROM abreast_counters WHERE mechanism = 'executor_reuse';

CREATE OR REPLACE VIEW abreast_executor_declines AS
SELECT substr(counter, length('declined_') + 1) AS reason, server AS declines
FROM abreast_counters WHERE mechanism = 'executor_reuse' AND starts_with(counter, 'declined_');

CREATE OR REPLACE VIEW abreast_buffer_lookups AS
SELECT max(server) FILTER (WHERE counter = 'lockfree') AS lockfree,
       max(server) FILTER (WHERE counter = 'locked') AS locked,
       max(server) FILTER (WHERE counter = 'wrong_pins') AS wrong_pins,
       max(server) FILTER (WHERE counter = 'displaced') AS displaced
FROM abreast_counters WHERE mechanism = 'lockfree_lookup';

CREATE OR REPLACE VIEW abreast_btree_cache AS
SELECT max(server) FILTER (WHERE counter = 'hits') AS hits,
       max(server) FILTER (WHERE counter = 'copied') AS copied,
       max(server) FILTER (WHERE counter = 'refused') AS refused,
       max(server) FILTER (WHERE counter = 'outgrown') AS outgrown,
       max(server) FILTER (WHERE counter = 'invalidated') AS invalidated,
       max(server) FILTER (WHERE counter = 'retried') AS retried,
       session_pages, session_bytes
FROM abreast_counters, abreast_btree_cache_usage() WHERE mechanism = 'btree_cache_size'
GROUP BY session_pages, session_bytes;

CREATE OR REPLACE VIEW abreast_plan_cache AS
SELECT max(server) FILTER (WHERE counter = 'hits') AS hits,
       max(server) FILTER (WHERE counter = 'partition_hits') AS partition_hits,
       max(server) FILTER (WHERE counter = 'admissions') AS admissions,
       max(server) FILTER (WHERE counter = 'evictions') AS evictions,
       max(server) FILTER (WHERE counter = 'invalidations') AS invalidations,
       sum(server) FILTER (WHERE starts_with(counter, 'declined_'))::bigint AS declines
FROM abreast_counters WHERE mechanism = 'plan_cache_entries';

CREATE OR REPLACE VIEW abreast_plan_cache_declines AS
SELECT substr(counter, length('declined_') + 1) AS reason, server AS declines
FROM abreast_counters WHERE mechanism = 'plan_cache_entries' AND starts_with(counter, 'declined_');

-- The reasons have new names, and the server has one row for each statement.

CREATE OR REPLACE FUNCTION abreast_get_statement_usage(
    OUT userid oid, OUT dbid oid, OUT queryid bigint,
    OUT bounded bigint, OUT same_estimates bigint, OUT analysis bigint, OUT not_served bigint, OUT reason text)
RETURNS SETOF record
AS 'MODULE_PATHNAME', 'abreast_get_statement_usage_1_2' LANGUAGE C STRICT PARALLEL SAFE;

-- The two views of statements gain columns.  A function cannot, so they get new ones.

CREATE FUNCTION abreast_get_server_statements(
    OUT userid oid, OUT dbid oid, OUT queryid bigint,
    OUT bounded bigint, OUT same_estimates bigint, OUT analysis bigint, OUT not_served bigint, OUT reason text,
    OUT cause text, OUT generic bigint, OUT kept_executor bigint, OUT executor_reason text, OUT executor_cause text)
RETURNS SETOF record
AS 'MODULE_PATHNAME' LANGUAGE C STRICT PARALLEL SAFE;

CREATE FUNCTION abreast_get_own_statements(
    OUT kind text, OUT query text, OUT bytes bigint, OUT bounded_classes integer, OUT estimate_classes integer,
    OUT queryid bigint,
    OUT bounded bigint, OUT same_estimates bigint, OUT analysis bigint, OUT not_served bigint, OUT reason text,
    OUT cause text, OUT generic bigint, OUT kept_executor bigint, OUT executor_reason text, OUT executor_cause text)
RETURNS SETOF record
AS 'MODULE_PATHNAME' LANGUAGE C STRICT PARALLEL RESTRICTED;

REVOKE ALL ON FUNCTION abreast_get_server_statements(), abreast_get_own_statements() FROM PUBLIC;
GRANT EXECUTE ON FUNCTION abreast_get_server_statements(), abreast_get_own_statements() TO pg_read_all_stats;

CREATE OR REPLACE VIEW abreast_session_statements AS SELECT * FROM abreast_get_own_statements();

-- That a statement which is served once had to be learned is no reason.
CREATE OR REPLACE VIEW abreast_statements AS
SELECT userid, dbid, queryid, bounded, same_estimates, analysis, not_served,
       CASE WHEN reason <> 'learning' OR bounded + same_estimates + generic = 0 THEN reason END AS reason,
       CASE WHEN reason <> 'learning' OR bounded + same_estimates + generic = 0 THEN cause END AS cause,
       generic, kept_executor, executor_reason, executor_cause
FROM abreast_get_server_statements();

-- Backends that wait for another client.  The function hides what pg_stat_activity would.

CREATE FUNCTION abreast_get_parked_backends(
    OUT pid integer, OUT datid oid, OUT datname name, OUT usesysid oid, OUT usename name,
    OUT state text, OUT client_addr inet, OUT process_start timestamptz, OUT parked_since timestamptz,
    OUT sessions bigint)
RETURNS SETOF record
AS 'MODULE_PATHNAME' LANGUAGE C STRICT PARALLEL SAFE;

CREATE VIEW abreast_parked_backends AS SELECT * FROM abreast_get_parked_backends();
GRANT SELECT ON abreast_parked_backends TO PUBLIC;
