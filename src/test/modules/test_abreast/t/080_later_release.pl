
# Copyright (c) 2026, The Abreast Project

# A database that PostgreSQL 18.7 has marked is read-only on an older base.

use strict;
use warnings FATAL => 'all';

use AbreastTest;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_primary(
	'main',
	'autovacuum_naptime = 1',
	'max_prepared_transactions = 1',
	'wal_level = logical');
plan skip_all => 'this base keeps the versions of columns itself'
  if $node->safe_psql('postgres', 'SHOW server_version_num') >= 180007;

my $cause = qr/because PostgreSQL 18\.7 or later has changed/;

# The server looks once in each run, so a planted mark counts after a restart.
my $plant = "UPDATE pg_attribute SET attoptions = '{n_distinct=5,pg_attver=0/1A2B3C4}'
	WHERE attrelid = 't'::regclass AND attname = 'k'";

sub stderr_of
{
	my ($server, $database, $commands) = @_;
	return ($server->psql($database, $commands, on_error_stop => 0))[2];
}

sub is_refused
{
	my ($server, $database, $commands, $name) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return like(
		stderr_of($server, $database, $commands),
		qr/ERROR:  database "$database" is read-only $cause/,
		$name // "refused: $commands");
}

$node->safe_psql(
	'postgres', q{
	CREATE TABLE t (k int PRIMARY KEY, v text);
	CREATE TABLE fed (k int);
	CREATE PUBLICATION feed FOR TABLE fed;
	SELECT pg_create_logical_replication_slot('feed', 'pgoutput');
	CREATE DATABASE plain});
$node->safe_psql(
	'plain', q{
	CREATE TYPE pair AS (a int, b int);
	CREATE TABLE t (k int PRIMARY KEY, p pair);
	INSERT INTO t SELECT k, (k, k)::pair FROM generate_series(1, 2000) AS k;
	DELETE FROM t WHERE k > 100;
	CREATE TABLE fed (k int);
	CREATE SEQUENCE s;
	CREATE MATERIALIZED VIEW m AS TABLE t;
	SELECT lo_create(7);
	ALTER TABLE t ALTER k SET (n_distinct = 5);
	COMMENT ON TABLE t IS 'kept'});
$node->safe_psql('postgres', "CREATE DATABASE $_ TEMPLATE plain")
  foreach qw(marked pending undone);
my $source = $node->connstr('postgres') =~ s/'//gr;
$node->safe_psql('marked',
	"CREATE SUBSCRIPTION feed CONNECTION '$source' PUBLICATION feed
	 WITH (create_slot = off, copy_data = off, enabled = off)");

# A mark reaches a standby after it has read, and tried to write.
{
	my $standby = start_standby($node, 'standby');
	my $session = $standby->background_psql('marked', on_error_stop => 0);
	$session->query("PREPARE add AS INSERT INTO t VALUES (0); EXPLAIN EXECUTE add;
		EXECUTE add; SELECT nextval('s')");
	like($session->{stderr}, qr/in a read-only transaction/, 'a standby gives its own error');
	$session->{stderr} = '';

	$node->safe_psql('marked', $plant);
	catch_up($node, $standby);
	$standby->promote;
	$session->query('EXECUTE add');
	like($session->{stderr}, $cause, 'after promotion, an old session is refused');
	is_refused($standby, 'marked', 'DELETE FROM t', 'and so is a new one');
	is(stderr_of($standby, 'plain', 'DELETE FROM t'), '', 'but not in another database');
	$session->quit;
	$standby->stop;
}

$node->safe_psql('pending', "BEGIN; $plant; PREPARE TRANSACTION 'p'");
$node->safe_psql('undone', "BEGIN; $plant; ROLLBACK");

# The crash leaves a temporary table for autovacuum to drop.
my $abandoner = $node->background_psql('marked');
$abandoner->query_safe('CREATE TEMP TABLE abandoned (k int)');
$node->stop('immediate');
$abandoner->{run}->kill_kill;
$node->start;

like(
	stderr_of($node, 'marked', "\\set VERBOSITY verbose\nDELETE FROM t"),
	qr/25006: .*$cause.*\nDETAIL: .*"pg_attver".*\nHINT: .*18\.7 or later/,
	'the error has the cause and the way out');

is_refused($node, 'marked', $_)
  foreach (
	'INSERT INTO t VALUES (0, (0, 0))',
	'UPDATE t SET k = 0 WHERE false',
	'MERGE INTO t USING m ON t.k = m.k WHEN MATCHED THEN DELETE',
	'WITH gone AS (DELETE FROM t RETURNING k) SELECT count(*) FROM gone',
	"COPY t FROM STDIN;\n\\.\n",
	'TRUNCATE t',
	'BEGIN; SET transaction_read_only = off; DELETE FROM t',
	'BEGIN READ WRITE; DELETE FROM t',
	'SET session_replication_role = replica; DELETE FROM t',
	"DO 'BEGIN DELETE FROM t; END'",
	"SELECT nextval('s')",
	"SELECT lo_put(7, 0, 'x')",
	'CREATE TABLE u (k int)',
	'CREATE TEMP TABLE u (k int)',
	'CREATE SCHEMA other',
	'SELECT * INTO u FROM t',
	'CREATE INDEX ON t (p)',
	'ALTER TABLE t ADD c int',
	'ALTER TABLE t RENAME TO u',
	'ALTER TYPE pair DROP ATTRIBUTE b',
	'DROP SEQUENCE s',
	'COMMENT ON TABLE t IS NULL',
	'REFRESH MATERIALIZED VIEW m',
	'REINDEX TABLE t',
	'VACUUM FULL t');

foreach my $write ('INSERT INTO t VALUES (0)', 'EXECUTE change(1)')
{
	my $errors = stderr_of($node, 'marked',
			'SET abreast.force_caches = on; '
		  . 'PREPARE change AS UPDATE t SET p = NULL WHERE k = $1; '
		  . "$write;" x 20);
	is(scalar(() = $errors =~ /$cause/g), 20, "no cache lets it through: $write");
}

like(
	stderr_of($node, 'postgres', "CREATE DATABASE copy TEMPLATE marked STRATEGY $_"),
	qr/ERROR:  cannot copy database "marked" $cause/,
	"it is no template for $_") foreach qw(wal_log file_copy);

my $log_offset = -s $node->logfile;
$node->safe_psql('postgres', 'INSERT INTO fed VALUES (1)');
$node->safe_psql('marked', 'ALTER SUBSCRIPTION feed ENABLE');
$node->wait_for_log(qr/is read-only $cause/, $log_offset);
$node->safe_psql('marked', 'ALTER SUBSCRIPTION feed DISABLE');
is($node->safe_psql('marked', 'SELECT count(*) FROM fed'), 0, 'a subscription applies nothing');

# The manual gives this query.
my $has_marks = "SELECT EXISTS (SELECT FROM pg_attribute, unnest(attoptions) AS option
	WHERE starts_with(option, 'pg_attver='))";
is_deeply([ map { $node->safe_psql($_, $has_marks) } qw(marked plain) ],
	[qw(t f)], 'a query tells the two kinds of database apart');

# What still works
is($node->safe_psql('marked', 'SELECT count(*), sum((p).b) FROM t'),
	'100|5050', 'the rows can be read, and are as they were');
is(stderr_of($node, 'marked', $_), '', "allowed: $_")
  foreach 'EXPLAIN DELETE FROM t', 'COPY t TO STDOUT', 'VACUUM FREEZE',
  'CREATE ROLE somebody', 'CREATE DATABASE fresh',
  "UPDATE pg_database SET datconnlimit = 9 WHERE datname = 'fresh'";
is( $node->safe_psql(
		'marked', "SELECT pg_relation_size('t') = current_setting('block_size')::int"),
	't',
	'VACUUM truncates');
$node->command_like([ 'pg_dump', 'marked' ], qr/^100\t\(100,100\)$/m, 'pg_dump');
like(
	stderr_of($node, 'marked', 'VACUUM ANALYZE t'),
	qr/\A[^\n]*WARNING:  skipping analyze of "t" $cause(?!.*ERROR)/s,
	'ANALYZE only warns');

$node->append_conf('postgresql.conf', 'autovacuum = on');
$node->reload;
ok( $node->poll_query_until(
		'marked', "SELECT count(*) = 0 FROM pg_class WHERE relname = 'abandoned'"),
	'autovacuum drops an abandoned temporary table');
$node->append_conf('postgresql.conf', 'autovacuum = off');
is($node->safe_psql('marked', "SELECT count(*) FROM pg_stats WHERE tablename = 't'"),
	0, 'no statistics have been stored');

is_refused($node, 'pending', 'DELETE FROM t', "a prepared transaction's mark counts");
$node->safe_psql('pending', "ROLLBACK PREPARED 'p'");
is(stderr_of($node, 'pending', 'DELETE FROM t'), '', 'until it is rolled back');
is(stderr_of($node, 'undone', 'DELETE FROM t'), '', "an aborted one's does not");

SKIP:
{
	skip 'this build has no injection points', 5 unless have_injection_points();

	# The point is reached once for each page that is found to have no mark.
	my $point = "'abreast-looking-for-marks'";
	my $pages_searched = sub {
		return scalar(() = stderr_of($node, @_) =~ /looking-for-marks/g);
	};
	my $pages = $node->safe_psql('plain',
		"SELECT pg_relation_size('pg_attribute') / current_setting('block_size')::int");

	$node->restart;
	$node->safe_psql('postgres', "SELECT injection_points_attach($point, 'notice')");
	is_deeply(
		[
			map { $pages_searched->('plain', $_) } 'TABLE t',
			'DELETE FROM t; DELETE FROM t', 'DELETE FROM t'
		],
		[ 0, $pages, 0 ],
		'only the first write to a database looks for marks');

	cmp_ok($pages_searched->('marked', 'ANALYZE t'), '>', 0, 'a mark takes a search');
	is($pages_searched->('marked', 'ANALYZE'), 0, 'which is not repeated for each table');

	# The error stands for a statement_timeout that is shorter than the search.
	$node->restart;
	$node->safe_psql('postgres', "SELECT injection_points_attach($point, 'error')");
	stderr_of($node, 'plain', 'DELETE FROM t;' x $pages);
	is(stderr_of($node, 'plain', 'DELETE FROM t'), '', 'searches that are cut short add up');

	$node->restart;
	my $stalled = $node->background_psql('undone');
	$node->safe_psql('postgres', "SELECT injection_points_attach($point, 'wait')");
	$stalled->query_until(qr/started/, "\\echo started\nDELETE FROM t;\n");
	$node->wait_for_event('client backend', 'abreast-looking-for-marks');
	$node->safe_psql('postgres', "SELECT injection_points_detach($point)");
	is(stderr_of($node, 'undone', "SET lock_timeout = 1; INSERT INTO fed VALUES (1)"),
		'', "a writer does not wait for another's search");
	$node->safe_psql('postgres', "SELECT injection_points_wakeup($point)");
	$stalled->quit;
}

done_testing();
