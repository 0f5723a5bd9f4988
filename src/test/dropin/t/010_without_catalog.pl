
# Copyright (c) 2026, The Abreast Project

# A standby of a stock primary shows its counters, with nothing in any catalog.

use strict;
use warnings FATAL => 'all';

use DropIn;
use PostgreSQL::Test::Utils;
use Test::More;

my $primary = new_node('stock', 'primary');
$primary->init(allows_streaming => 1);
$primary->append_conf('postgresql.conf', 'compute_query_id = on');
start_as($primary, 'stock');
$primary->safe_psql(
	'postgres', q{
	CREATE TABLE keys AS SELECT generate_series(1, 1000) AS id;
	ALTER TABLE keys ADD PRIMARY KEY (id);
	ANALYZE keys;
	CREATE FUNCTION twice(int) RETURNS int IMMUTABLE RETURN $1 * 2;
	CREATE ROLE reader;
	CREATE ROLE watcher IN ROLE pg_read_all_stats});
$primary->backup('base');

my $standby = new_node('Abreast', 'standby');
$standby->init_from_backup($primary, 'base', has_streaming => 1);
$standby->append_conf('postgresql.conf', 'autovacuum = off');
start_as($standby, 'Abreast');
$standby->safe_psql('postgres',
	join '', map { "SELECT id FROM keys WHERE id = $_; SELECT twice(1) FROM keys WHERE id = $_;" } 1 .. 50);

my $usage = q{json_to_recordset(current_setting('abreast.statement_usage')::json) AS usage(userid oid, dbid oid,
	queryid bigint, bounded bigint, same_estimates bigint, analysis bigint, not_served bigint, reason text)};
my $counters = q{json_to_recordset(current_setting('abreast.counters')::json)
	AS counters(mechanism text, counter text, server bigint, session bigint)};
my $repeated = 'bounded + same_estimates + analysis + not_served = 50';

sub loaded { return $standby->safe_psql('postgres', "LOAD 'abreast'; $_[0]"); }

is(loaded("SELECT CASE WHEN bounded > 25 THEN 'served' ELSE reason END FROM $usage WHERE $repeated ORDER BY 1"),
	"function\nserved", 'the standby says what is served, and why the rest is not');
is(loaded("SELECT server > 25, session FROM $counters WHERE counter = 'bounded_hits'"),
	't|0', "it shows the server's counts and the session's");

is(loaded("SET ROLE watcher; SELECT count(*) FROM $usage WHERE $repeated"), 2, 'a reader of statistics sees the usage');
is(loaded("SET ROLE reader; SELECT count(*) > 0 FROM $counters"), 't', 'anyone sees the counters');
like(
	($standby->psql('postgres', "LOAD 'abreast'; SET ROLE reader; SHOW abreast.statement_usage"))[2],
	qr/permission denied to examine "abreast.statement_usage"/,
	'and not the usage');
is(loaded("SET ROLE reader; SELECT count(*) FROM pg_settings WHERE name ~ '^abreast.(counters|statement_usage)'"),
	0, 'pg_settings has neither, and still works');
like(($standby->psql('postgres', "LOAD 'abreast'; SET abreast.counters = '[]'"))[2],
	qr/cannot be changed/, 'they cannot be set');

$standby->promote;
$standby->safe_psql('postgres', 'CREATE EXTENSION abreast');
is( loaded("SELECT * FROM $usage WHERE $repeated"),
	loaded("SELECT * FROM abreast_get_statement_usage() WHERE $repeated"),
	"the usage is the extension's");
is(loaded("SELECT mechanism, counter FROM $counters"),
	loaded('SELECT mechanism, counter FROM abreast_counters'), 'and so are the counters');

done_testing();
