/* contrib/abreast/abreast--1.0--1.1.sql */

\echo This file is run by ALTER EXTENSION abreast UPDATE. \quit

-- The mechanisms

CREATE FUNCTION abreast_get_mechanisms(OUT setting text, OUT turned_on boolean, OUT obstacle text)
RETURNS SETOF record
AS 'MODULE_PATHNAME' LANGUAGE C STRICT PARALLEL RESTRICTED;

CREATE VIEW abreast_mechanisms AS SELECT * FROM abreast_get_mechanisms();
GRANT SELECT ON abreast_mechanisms TO PUBLIC;

-- The plan cache

CREATE FUNCTION abreast_get_statement_usage(
    OUT userid oid, OUT dbid oid, OUT queryid bigint,
    OUT bounded bigint, OUT same_estimates bigint, OUT analysis bigint, OUT not_served bigint, OUT reason text)
RETURNS SETOF record
AS 'MODULE_PATHNAME' LANGUAGE C STRICT PARALLEL SAFE;
REVOKE ALL ON FUNCTION abreast_get_statement_usage() FROM PUBLIC;
GRANT EXECUTE ON FUNCTION abreast_get_statement_usage() TO pg_read_all_stats;

-- The reason is that of the backend which planned the statement most often.  That
-- it once had to learn the statement is no reason.
CREATE VIEW abreast_statements AS
SELECT userid, dbid, queryid,
       sum(bounded)::bigint AS bounded, sum(same_estimates)::bigint AS same_estimates,
       sum(analysis)::bigint AS analysis, sum(not_served)::bigint AS not_served,
       (array_agg(reason ORDER BY analysis + not_served DESC)
            FILTER (WHERE reason <> 'paused' OR bounded + same_estimates = 0))[1] AS reason
FROM abreast_get_statement_usage() GROUP BY userid, dbid, queryid;
GRANT SELECT ON abreast_statements TO pg_read_all_stats;

CREATE FUNCTION abreast_get_session_statements(
    OUT kind text, OUT query text, OUT bytes bigint, OUT bounded_classes integer, OUT estimate_classes integer,
    OUT queryid bigint,
    OUT bounded bigint, OUT same_estimates bigint, OUT analysis bigint, OUT not_served bigint, OUT reason text)
RETURNS SETOF record
AS 'MODULE_PATHNAME' LANGUAGE C STRICT PARALLEL RESTRICTED;

-- A session's texts can be those of another role, or of a pool's previous client.
REVOKE ALL ON FUNCTION abreast_get_session_statements() FROM PUBLIC;
GRANT EXECUTE ON FUNCTION abreast_get_session_statements() TO pg_read_all_stats;

CREATE VIEW abreast_session_statements AS SELECT * FROM abreast_get_session_statements();
GRANT SELECT ON abreast_session_statements TO pg_read_all_stats;

CREATE FUNCTION abreast_statement_cache_bytes() RETURNS bigint
AS 'MODULE_PATHNAME' LANGUAGE C STRICT PARALLEL RESTRICTED;

CREATE FUNCTION abreast_server_cache_bytes() RETURNS bigint
AS 'MODULE_PATHNAME' LANGUAGE C STRICT PARALLEL SAFE;
REVOKE ALL ON FUNCTION abreast_server_cache_bytes() FROM PUBLIC;
GRANT EXECUTE ON FUNCTION abreast_server_cache_bytes() TO pg_read_all_stats;
