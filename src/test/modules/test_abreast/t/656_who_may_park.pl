
# Copyright (c) 2026, The Abreast Project

# Each reason for which a process exits with its session, by its counter.

use strict;
use warnings FATAL => 'all';

use AbreastTest;
use File::Copy qw(copy);
use ParkedClient;
use PostgreSQL::Test::Utils;
use Test::More;
use WireClient;

my $node = start_primary(
	'judge',
	'abreast.parked_backends = -1',
	'abreast.parked_backend_idle_time = 1h',
	'max_prepared_transactions = 2',
	"shared_preload_libraries = 'pg_stat_statements, auto_explain'");
my $observer = ParkedClient->login($node);
my $libdir = $observer->query_safe(
	"SELECT setting FROM pg_config WHERE name = 'PKGLIBDIR'");
my $folder = PostgreSQL::Test::Utils::tempdir;
copy("$libdir/$_.so", "$folder/$_.so") or die $! for qw(pg_buffercache pg_prewarm);

$observer->query_safe(<<'SQL');
CREATE TABLE t (id int PRIMARY KEY DEFERRABLE);
CREATE PROCEDURE nothing() LANGUAGE plpgsql AS 'BEGIN END';
CREATE FUNCTION run(command text) RETURNS void LANGUAGE plpgsql
  AS 'BEGIN EXECUTE command; END';
CREATE FUNCTION folded_pid() RETURNS int IMMUTABLE LANGUAGE plpgsql
  AS 'BEGIN RETURN pg_backend_pid(); END';
CREATE FUNCTION distance(a int, b int) RETURNS float8 IMMUTABLE LANGUAGE sql
  AS 'SELECT (a - b)::float8';
CREATE TYPE span AS RANGE (subtype = int, subtype_diff = distance);
CREATE TABLE spans (s span);
CREATE INDEX ON spans USING gist (s);
INSERT INTO spans SELECT span(i, i + 1) FROM generate_series(1, 500) i;
CREATE COLLATION outdated (provider = builtin, locale = 'C', version = '0');
SELECT pg_replication_origin_create('origin');
CREATE TABLE parts (x int) PARTITION BY RANGE (distance(x, 0));
CREATE TABLE part PARTITION OF parts DEFAULT;
SQL

sub verdicts
{
	return split /[|\n]/, $observer->query_safe(
		"SELECT counter, server FROM abreast_counters WHERE mechanism = "
		  . "'parked_backends' AND counter ~ '^(parked\$|exited_)'");
}

# End a session, and return the counters that this has raised.
sub verdict_on
{
	my ($client) = @_;
	my %before = verdicts();
	my $pid = $client->leave;
	my %after = verdicts();
	my $verdict = join ' ', grep { $after{$_} != $before{$_} } sort keys %after;
	wait_for_exit($pid) if $verdict ne 'parked';
	return $verdict;
}

sub verdict_after
{
	my (@statements) = @_;
	my $client = ParkedClient->login($node);
	$client->query_safe($_) for @statements;
	return verdict_on($client);
}

# However slow the machine is, the session that is judged is a frequent one.
sub judged
{
	my ($expected, $name, @statements) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	wait_until('the login is frequent', sub { verdict_after() eq 'parked' });
	return is(verdict_after(@statements), $expected, "$name: $expected");
}

sub reconfigure
{
	my (@lines) = @_;
	my $sql = 'SELECT pg_conf_load_time()';
	my $before = $observer->query_safe($sql);
	$node->append_conf('postgresql.conf', join("\n", @lines));
	$node->reload;
	wait_until('the reload', sub { $observer->query_safe($sql) ne $before });
	wait_until('all have left', sub { !parked_pids($observer) });
	return;
}

# Twelve logins take turns, and each parks from its eighth session on.
$observer->query_safe("CREATE ROLE r$_ LOGIN") for 1 .. 12;
my $rare = parking_count($observer, 'exited_rare_login');
for (1 .. 7)
{
	ParkedClient->login($node, user => "r$_")->leave for 1 .. 12;
}
is(parking_count($observer, 'exited_rare_login') - $rare,
	84, 'seven sessions of each login are too few');
is(scalar(parked_pids($observer)), 0, 'so nobody has parked');
ParkedClient->login($node, user => "r$_")->leave for 1 .. 12;
is(scalar(parked_pids($observer)), 12, 'each parks after its eighth');
reconfigure();

judged(
	'parked', 'all that is on the list',
	'BEGIN', 'SET CONSTRAINTS ALL DEFERRED', 'LOCK t', 'SAVEPOINT s',
	'INSERT INTO t VALUES (1)', 'DECLARE c CURSOR WITH HOLD FOR TABLE t',
	'COMMIT', 'FETCH c', 'CLOSE c', 'SET work_mem = 999', 'SHOW work_mem',
	'PREPARE p AS TABLE t', 'EXECUTE p', 'EXPLAIN EXECUTE p', 'DEALLOCATE p',
	'EXPLAIN ANALYZE DELETE FROM t', 'COPY t TO STDOUT', 'NOTIFY n',
	'UNLISTEN *', 'CALL nothing()', 'DISCARD ALL');
judged('parked', 'libraries that we have read',
	"SELECT to_tsvector('english', 'cats')",
	'SET client_encoding = LATIN1',
	'TABLE abreast_counters');

judged('exited_in_transaction', 'an open block', 'BEGIN');
judged('exited_command', $_, $_)
  for 'ANALYZE t', "DO 'BEGIN END'", 'LISTEN n',
  "SELECT run('TRUNCATE t')", 'EXPLAIN ANALYZE CREATE TABLE u AS SELECT 1';
judged('exited_pid_read', $_, $_)
  for 'SELECT pg_backend_pid()', 'SELECT folded_pid()';
judged('exited_reload', 'pg_file_settings', 'TABLE pg_file_settings');
judged('exited_memory', 'a large statement',
	'PREPARE p AS SELECT length($1 || \'' . 'x' x 24_000_000 . "')");

my $client = ParkedClient->login($node);
$client->send_bytes(Parse('', 'SELECT 1'), Bind('', []), Execute());
is(verdict_on($client), 'exited_in_transaction', 'a pipeline with no Sync');

$client = ParkedClient->login($node);
$observer->query_safe('ALTER FUNCTION run COST 1');
$client->query_safe('SELECT 1');
is(verdict_on($client), 'exited_function_changed', 'a function has changed');

SKIP:
{
	skip 'no injection points', 2 unless have_injection_points();

	for (['long-session', 'long_session'], [ 'old-process', 'old' ])
	{
		my ($point, $verdict) = @$_;
		$observer->query_safe(
			"SELECT injection_points_attach('parking-$point', 'notice')");
		is(verdict_after(), "exited_$verdict", $point);
		$observer->query_safe("SELECT injection_points_detach('parking-$point')");
	}
}

# Forcing passes over the list of commands, and over no test of the state.
reconfigure('abreast.force_parking = on');
judged('parked', 'forced', 'ANALYZE t');
judged('parked', 'an origin that was given up',
	"SELECT pg_replication_origin_session_setup('origin')",
	'SELECT pg_replication_origin_session_reset()');
judged('exited_session_state', $_, split /; /)
  for 'CREATE TEMP TABLE v ()',
  'BEGIN; CREATE TEMP TABLE v AS SELECT 1; ROLLBACK',
  'LISTEN n',
  "BEGIN; PREPARE TRANSACTION 'x'; COMMIT PREPARED 'x'",
  "SELECT pg_backup_start('b', true)",
  "SELECT pg_replication_origin_session_setup('origin')",
  "SELECT pg_create_physical_replication_slot('s', temporary => true)",
  "SELECT 'a' < 'b' COLLATE outdated",
  "SELECT ts_lexize('english_stem', 'a'); CREATE TEXT SEARCH DICTIONARY th "
  . "(template = thesaurus, dictfile = thesaurus_sample, "
  . "dictionary = english_stem)",
  'INSERT INTO spans VALUES (span(900, 901))', 'INSERT INTO parts VALUES (1)';
judged('exited_session_state', 'a held cursor in a file', 'SET work_mem = 64',
	'DECLARE c CURSOR WITH HOLD FOR SELECT generate_series(1, 9999)');
judged('exited_session_state', 'hundreds of placeholders',
	"SELECT set_config('app.v' || i, '', false) FROM generate_series(1, 300) i");

# A library that is loaded would make these errors.  As options they are fatal.
for my $option ([ 'plpgsql.misspelt', 'on' ], [ 'plpgsql.check_asserts', 'maybe' ])
{
	end_for_good(ParkedClient->login($node)) while parked_pids($observer);
	$client = ParkedClient->login($node, @$option);
	$client->query_safe('CALL nothing()');
	is(verdict_on($client), 'exited_session_state', "a warning of @$option");
	$client = ParkedClient->try_login($node, @$option);
	is($client->{error}, '', 'and the same option is accepted again');
	$client->leave unless $client->{error};
}

SKIP:
{
	skip 'no pgcrypto', 2 unless -e "$libdir/pgcrypto.so";

	$observer->query_safe('CREATE EXTENSION pgcrypto');
	judged('parked', 'pgcrypto', "SELECT pgp_sym_encrypt('a', 'b')");
	judged('exited_session_state', 'its option for debugging',
		"SELECT pgp_sym_encrypt('a', 'b', 'debug=1')");
}

judged('exited_library', 'an unknown library', "LOAD 'postgres_fdw'");
judged('exited_library', 'a known name in another folder',
	"LOAD '$folder/pg_buffercache'");

reconfigure("abreast.park_with_libraries = 'amcheck,\$libdir/pageinspect , "
	  . "test_decoding.so, \"$folder/pg_buffercache\", $folder/pg_prewarm.so, test_abreast'");
judged('parked', "the administrator's $_", "LOAD '$_'")
  for 'amcheck', 'pageinspect', 'test_decoding';
judged('parked', 'a library by its path', "LOAD '$folder/pg_buffercache'");
judged('exited_library', 'a library that is still unknown', "LOAD 'postgres_fdw'");

declare_function($node, 'test_register_exit_callback() RETURNS void');
judged('parked', 'an added library', "LOAD 'test_abreast'");
judged('exited_session_state', 'its exit callback',
	'SELECT test_register_exit_callback()');

like(
	error_of(
		$observer->exchange(
			Query("ALTER SYSTEM SET abreast.park_with_libraries = 'a,,b'"))),
	qr/invalid value/,
	'a list that is not one is refused');

# An added library is upgraded while its process is parked.
$client = ParkedClient->login($node);
$client->query_safe("LOAD '$folder/pg_prewarm'");
my $pid = $client->leave;
is(ParkedClient->login($node)->leave, $pid, 'its file is unchanged');
copy("$libdir/pg_prewarm.so", "$folder/new.so") or die $!;
rename("$folder/new.so", "$folder/pg_prewarm.so") or die $!;
my $stale = parking_count($observer, 'forked_process_stale');
isnt(ParkedClient->login($node)->leave, $pid, 'its file has been replaced');
is(parking_count($observer, 'forked_process_stale') - $stale, 1, 'as counted');

# Outside forced mode, a change to a function reaches a parked process too.
reconfigure('abreast.force_parking = off');
judged('parked', 'not forced');
($pid) = parked_pids($observer);
$observer->query_safe('ALTER FUNCTION run COST 2');
isnt(ParkedClient->login($node)->leave, $pid, 'a function changed meanwhile');

# So does one to a collation, which a process sets up only once.
$observer->query_safe('ALTER COLLATION outdated REFRESH VERSION');
my $comparison = "SELECT 'a' < 'b' COLLATE outdated";
judged('parked', 'a collation that is up to date', $comparison);
$observer->query_safe(
	"UPDATE pg_collation SET collversion = '0' WHERE collname = 'outdated'");
$client = ParkedClient->login($node);
like($client->exchange(Query($comparison)),
	qr/has version mismatch/, 'a collation changed meanwhile');
$client->leave;

$node->append_conf('postgresql.conf',
	    "abreast.force_parking = on\n"
	  . "shared_preload_libraries = 'postgres_fdw'");
$node->restart;
$observer = ParkedClient->login($node);
is(verdict_after(), 'exited_library', 'an unknown library that is preloaded');

done_testing();
