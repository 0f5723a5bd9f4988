
# Copyright (c) 2026, The Abreast Project

# pg_stat_statements stays exact while backends count in their own slots.

use strict;
use warnings FATAL => 'all';

use AbreastTest;
use PostgreSQL::Test::Utils;
use Test::More;

# Only the sessions that worker() opens are tracked.
my $node = start_primary(
	'main',
	"shared_preload_libraries = 'pg_stat_statements'",
	'pg_stat_statements.track = none',
	'pg_stat_statements.track_utility = off',
	'pg_stat_statements.max = 100',
	'track_io_timing = on');
$node->safe_psql(
	'postgres', q{
	CREATE EXTENSION pg_stat_statements;
	CREATE ROLE other;
	CREATE TABLE t (k int PRIMARY KEY);
	INSERT INTO t SELECT generate_series(1, 100);
	GRANT SELECT ON t TO other;
	CREATE TABLE cold AS SELECT generate_series(1, 1000) AS k;
	VACUUM cold;
	CREATE FUNCTION wrong(what text) RETURNS void LANGUAGE plpgsql AS $$BEGIN RAISE 'wrong: %', what; END$$});

# However slow this test is, a session that has slots keeps them.
$node->safe_psql('postgres',
	"SELECT injection_points_attach('slot-pool-all-busy', 'notice')")
  if have_injection_points();

my $observer = open_session($node);

sub worker
{
	my $session = open_session($node);
	$session->query_safe('SET pg_stat_statements.track = top');
	return $session;
}

sub repeat
{
	my ($session, $times, $query) = @_;
	$session->query_safe("$query;" x $times);
	return;
}

sub columns_of
{
	my ($columns, $pattern) = @_;
	return $observer->query_safe("SELECT $columns FROM pg_stat_statements WHERE query ~ '$pattern' ORDER BY 1");
}

sub reset_statements
{
	my ($arguments) = @_;
	$observer->query_safe('SELECT pg_stat_statements_reset(' . ($arguments // '') . ')');
	return;
}

sub counted { return server_count($node, 'statement_slots', shift); }

# A statement with a query id of its own for each number.
sub numbered { return 'SELECT ' . join(', ', ('true') x shift); }

my $read = 'SELECT k FROM t WHERE k <= 3';
my ($first, $second) = (worker(), worker());

# Open sessions
repeat($_, 20, $read) foreach $first, $second;
is(counted('counted_in_entry'), 18, "a session's first executions are counted in the entry");
is(counted('counted_in_slot'), 22, 'and the rest in a slot');
is(columns_of('query, calls, rows', 'FROM t'), 'SELECT k FROM t WHERE k <= $1|40|120', 'the view has them all');
is(counted('slots_merged'), 2, 'from one slot for each session');
repeat($first, 5, $read);
is(columns_of('calls', 'FROM t'), 45, 'and has none twice');

# Each part of the key
reset_statements();
$first->query_safe(
	"SET pg_stat_statements.track = 'all'; SET pg_stat_statements.track_planning = on; SET abreast.plan_cache_entries = 0");
repeat($first, 3, $read);
repeat($first, 4, "DO 'BEGIN EXECUTE ''$read''; END'");
$first->query_safe('SET ROLE other');
repeat($first, 5, $read);
$first->query_safe('RESET ROLE; RESET ALL; SET pg_stat_statements.track = top');
is( columns_of("calls, plans, toplevel, userid = 'other'::regrole", 'FROM t'),
	"3|3|t|f\n4|4|f|f\n5|5|t|t",
	'users, levels and planning are kept apart');

# The times of three executions follow from their total, least and greatest.
reset_statements();
$first->query_safe("SELECT pg_sleep($_)") foreach 0.02, 0.001, 0.05;
is( $observer->query_safe(
		q{SELECT calls, abs(mean_exec_time - mean) < 1e-6, abs(stddev_exec_time - deviation) < 1e-6
		FROM pg_stat_statements,
			LATERAL (SELECT avg(x) AS mean, stddev_pop(x) AS deviation FROM unnest(
				ARRAY[min_exec_time, max_exec_time, total_exec_time - min_exec_time - max_exec_time]) AS x) AS times}),
	'3|t|t',
	'the mean and the deviation are those of all executions');

# Resets
foreach my $arguments ('', 'userid', '0, dbid', '0, 0, queryid', 'userid, dbid, queryid')
{
	reset_statements();
	repeat($_, 3, $read) foreach $first, $second;
	my %key;
	@key{qw(userid dbid queryid)} = split /\|/, columns_of('userid, dbid, queryid', 'FROM t');
	repeat($_, 3, $read) foreach $first, $second;
	reset_statements($arguments =~ s/(\w+id)/'$key{$1}'/gr);
	is(columns_of('calls', 'FROM t'), '', "a reset with ($arguments) takes what the slots held");
	repeat($_, 3, $read) foreach $first, $second;
	is(columns_of('query, calls', 'FROM t'), 'SELECT k FROM t WHERE k <= $1|6', 'and the statement starts afresh');
}

repeat($first, 3, $read);
reset_statements('queryid => 1');
reset_statements("userid => 'other'::regrole");
is(columns_of('calls', 'FROM t'), 9, "a reset of other entries loses nothing");

my $since = columns_of('stats_since', 'FROM t');
repeat($first, 3, $read);
reset_statements('minmax_only => true');
is(columns_of('calls, min_exec_time, max_exec_time, stats_since', 'FROM t'),
	"12|0|0|$since", 'a reset of the range covers the slots, and keeps their counts');

# Eviction ranks by the counts in the slots too.
reset_statements();
repeat($first, 50, $read);
repeat($first, 2, 'SELECT count(*) FROM pg_am');
foreach my $number (1 .. 110)
{
	repeat($second, 4, numbered($number));
}
cmp_ok($observer->query_safe('SELECT dealloc FROM pg_stat_statements_info'), '>', 0, 'entries were evicted');
is(columns_of('calls', 'FROM t'), 50, 'but not one that was busy in a slot');
is(columns_of('calls', 'pg_am'), '', 'a rare one was');
repeat($first, 3, 'SELECT count(*) FROM pg_am');
is(columns_of('calls', 'pg_am'), 3, 'and starts afresh');
is(columns_of('DISTINCT calls', 'SELECT .1'), 4, 'no other entry got its counts');

# The end of a session, and of the server
reset_statements();
repeat($_, 5, $read) foreach $first, $second;
$second->quit;
$observer->query_safe("SELECT pg_terminate_backend($first->{pid}, 1000 * $PostgreSQL::Test::Utils::timeout_default)");
$first->{run}->kill_kill;
foreach (1 .. 3)
{
	$node->safe_psql('postgres', "SET pg_stat_statements.track = top;" . "$read;" x 20);
}
is(columns_of('calls', 'FROM t'), 70, 'sessions that quit or are terminated lose nothing');

my $expected = 70;
foreach my $mode (qw(fast immediate))
{
	$first = worker();
	repeat($first, 20, $read);
	$expected += 20;
	$node->stop($mode);
	$_->{run}->kill_kill foreach $first, $observer;
	$node->start;
	$observer = open_session($node);
	is(columns_of('calls', 'FROM t'), $expected, "the file has what the slots held at a shutdown in $mode mode");
}
$observer->quit;

# Two clients check their own calls while they drain, reset and evict each other's entries.
my $crowd = $node->basedir . '/crowd.pgbench';
append_to_file($crowd, join '', map { numbered($_) . ";\n" } 1 .. 110);
$node->command_ok(
	[
		'pgbench', '--no-vacuum', '--client=2', '--transactions=100', '--random-seed=' . test_seed(),
		'--file=torture/statements.pgbench@20', "--file=$crowd",
		$node->connstr('postgres') . " options='-c pg_stat_statements.track=top'"
	],
	'concurrent sessions find exactly their calls');

# The same work gives the same view with many slots, with too few, and with none.
my $work = join ";\n", 'SET pg_stat_statements.track = top', 'SET work_mem = 64', 'SET jit = off',
  'CREATE TABLE w (k int)', 'CREATE TEMP TABLE l (k int)', 'SELECT 1::int8',
  (map { "SELECT count(*) FROM cold WHERE ctid = '($_,1)'" } 0 .. 3),
  (
	'INSERT INTO w SELECT generate_series(1, 300)',
	'INSERT INTO l SELECT generate_series(1, 300)',
	'SELECT count(*) FROM w',
	'SELECT count(*) FROM l',
	'SELECT count(*) FROM generate_series(1, 10000)',
	'SET debug_parallel_query = on',
	'SELECT sum(1)',
	'RESET debug_parallel_query',
	map { (numbered($_)) x ($_ % 3 + 1) } 1 .. 12) x 6,
  'DROP TABLE w';
my %view;
foreach my $slots (0, 1, 400)
{
	$node->append_conf('postgresql.conf', "abreast.statement_slots = $slots");
	$node->restart;
	$node->safe_psql('postgres', "SELECT pg_stat_statements_reset(); $work");
	$view{$slots} = $node->safe_psql(
		'postgres', q{
		SELECT query, calls, rows, local_blks_hit, local_blks_dirtied, local_blks_written, temp_blks_read,
			temp_blks_written, parallel_workers_to_launch,
			CASE WHEN query ~ 'INTO w' THEN (wal_records, wal_bytes, shared_blks_dirtied, shared_blks_written) END,
			CASE WHEN query ~ 'FROM (w|cold)' THEN (shared_blks_hit, shared_blks_read) END
		FROM pg_stat_statements ORDER BY 1});
	is(counted('counted_in_slot') > 0, $slots > 0, "$slots slots are used if there are any");
	is( $node->safe_psql('postgres', "SELECT count(*) FROM pg_shmem_allocations WHERE name ~ 'Statement Slots'"),
		$slots > 0 ? 1 : 0,
		'and take memory only then');
}
is($view{$_}, $view{0}, "$_ slots give the same view as none") foreach 1, 400;

$node->append_conf('postgresql.conf', "shared_preload_libraries = ''");
$node->restart;
is($node->safe_psql('postgres', "SELECT count(*) FROM pg_shmem_allocations WHERE name ~ 'Statement Slots'"),
	0, 'without the module the slots take no memory');

done_testing();
