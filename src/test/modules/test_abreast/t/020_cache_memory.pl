
# Copyright (c) 2026, The Abreast Project

# The limit in bytes on a session's caches, shown with kept executors.

use strict;
use warnings FATAL => 'all';

use AbreastTest;
use PostgreSQL::Test::Utils;
use Test::More;
use WireClient;

my $node = start_primary(
	'main',
	'abreast.plan_cache_entries = 0',
	'abreast.executor_reuse_limit = 10000',
	'plan_cache_mode = force_generic_plan');
my $columns = join ', ', map { "$_ AS c$_" } 1 .. 200;
$node->safe_psql(
	'postgres', "
	CREATE TABLE narrow AS SELECT 1 AS k;
	CREATE TABLE doomed AS SELECT 1 AS k;
	CREATE TABLE wide AS SELECT 1 AS k, $columns");
declare_function($node, 'test_cache_bytes() RETURNS bigint');

my $client;
sub bytes { return $client->query_safe('SELECT test_cache_bytes()'); }
sub count { return session_count($client, @_); }

sub prepare
{
	my ($text, @names) = @_;
	return error_of($client->exchange((map { Parse($_, $text) } @names), Sync()));
}

# Go round the statements so many times, and return how many of those were hits.
sub cycle
{
	my ($rounds, @names) = @_;
	my $before = count(qw(executor_reuse hits));
	foreach (1 .. $rounds)
	{
		my $error = error_of($client->exchange((map { Bind($_, []), Execute() } @names), Sync()));
		die $error if $error;
	}
	return count(qw(executor_reuse hits)) - $before;
}

sub names { my ($prefix, $count) = @_; return map { "$prefix$_" } 1 .. $count; }

# Wait for a counter to advance, without disturbing the session.
sub advances
{
	my ($counter, $before) = @_;
	return $node->poll_query_until('postgres',
		"SELECT server > $before FROM abreast_counters WHERE mechanism = 'statement_cache_size' AND counter = '$counter'");
}

my $held = "SELECT sum(c.total_bytes) FROM pg_backend_memory_contexts c, pg_backend_memory_contexts p
	WHERE p.name = 'Kept executors' AND c.path[p.level] = p.path[p.level]";
my $narrow = 'SELECT k + 1 FROM narrow';
my $wide = 'SELECT k + 1, * FROM wide';

# Working sets.
$client = WireClient->new($node, 'abreast.statement_cache_size' => '1MB');
prepare($narrow, names('a', 200), names('b', 20));
cycle(3, 'a1');
my $fit = int(1024 * 1024 / bytes());
cycle(3, names('a', $fit));
is(cycle(2, names('a', $fit)), 2 * $fit, 'a working set that just fits hits every time');

cycle(3, names('a', 200));
my $builds = count(qw(executor_reuse builds));
is(cycle(3, names('a', 200)), 3 * $fit, 'a larger cycle hits as often as it can');
is(count(qw(executor_reuse builds)), $builds, 'and builds nothing');

cycle(25, names('b', 20));
is(cycle(1, names('b', 20)), 20, 'a new working set takes over');

# The server's total follows each session's caches, until that session ends.
{
	my $total = 'SELECT abreast_server_cache_bytes()';
	my $other = WireClient->new($node);
	$other->exchange(Parse('s', $wide), (Bind('s', []), Execute()) x 3, Sync());
	my $theirs = $other->query_safe('SELECT test_cache_bytes()');
	cmp_ok($theirs, '>', 0, 'another session keeps an executor');
	is($node->safe_psql('postgres', $total), bytes() + $theirs, "the server's total has both sessions");
	undef $other;
	ok($node->poll_query_until('postgres', $total, bytes()), 'and then only the one that is left');
}

$client->query_safe("SET abreast.statement_cache_size = '256kB'");
cmp_ok(bytes(), '<=', 256 * 1024, 'lowering the limit takes effect at once');
cmp_ok(bytes(), '>', 128 * 1024, 'and evicts no more than it must');
$client->query_safe('SET abreast.statement_cache_size = 0');
is(cycle(10, 'b1') + bytes(), 0, 'a limit of nothing keeps nothing');

# Large executors.
$client = WireClient->new($node, 'abreast.statement_cache_size' => '8MB');
prepare($wide, names('w', 256));
cmp_ok(cycle(4, names('w', 256)), '>', 20, 'statements on a wide table keep executors');
cmp_ok(bytes(), '<=', 8 * 1024 * 1024, 'within the limit');
cmp_ok($client->query_safe($held) - bytes(), '<', 256 * 1024, 'which counts what they really take');

# A session that is short of memory.
SKIP:
{
	my $pid = $client->query_safe('SELECT pg_backend_pid()');
	skip 'this needs prlimit, and a build without AddressSanitizer', 4
	  if !-r "/proc/$pid/status"
	  || slurp_file("/proc/$pid/maps") =~ /libasan/
	  || !run_log([ 'prlimit', '--version' ]);

	my ($kb) = slurp_file("/proc/$pid/status") =~ /^VmSize:\s*(\d+)/m;
	system_or_bail('prlimit', "--pid=$pid", '--as=' . ($kb + 256) * 1024 . ':');
	my $error = '';
	for (my $n = 1; $n < 200 && !$error && !count(qw(statement_cache_size shortages)); $n++)
	{
		$error = prepare($wide, names("more$n.", 5));
	}
	is($error, '', 'no statement fails while the caches have memory to give');
	system_or_bail('prlimit', "--pid=$pid", '--as=unlimited:');
	is(bytes(), 0, 'they give all of it');
	cycle(8, names('w', 40));
	cmp_ok(bytes(), '<=', 1024 * 1024, 'and stay small');
	$client->query_safe("SET abreast.statement_cache_idle_time = '10ms'; SELECT pg_sleep(0.02)");
	cycle(1, names('w', 40));
	$client->query_safe('RESET abreast.statement_cache_idle_time');
	cycle(20, names('w', 40));
	cmp_ok(bytes(), '>', 1024 * 1024, 'but only for a while');
}

$client = WireClient->new($node);
prepare('SELECT ARRAY[' . join(', ', map { "k + $_" } 1 .. 5000) . '] IS NULL FROM narrow', 'huge');
is(cycle(6, 'huge') + bytes(), 0, 'a huge executor is not kept');
is(count(qw(executor_reuse declined_cache_limit)), 4, 'for want of room');

# An idle session.
prepare('TABLE doomed', 'doomed');
prepare($narrow, 'narrow');
cycle(3, 'narrow');
my $one = bytes();
cycle(3, 'doomed');
my $before = server_count($node, qw(statement_cache_size stale));
$client->exchange(Query('an error cancels every timer'));
$node->safe_psql('postgres', 'DROP TABLE doomed');
ok(advances(stale => $before), 'an idle session frees what has become stale');
is(bytes(), $one, 'and nothing else');

$before = server_count($node, qw(statement_cache_size idle));
$client->query_safe("SET abreast.statement_cache_idle_time = '100ms'");
ok(advances(idle => $before), 'and in time what it does not use');
is(bytes(), 0, 'which leaves nothing');

# A running executor is pinned.
$client = WireClient->new($node, enable_seqscan => 'off');
prepare('SELECT oid FROM pg_am WHERE oid IN (2, 403)', 'open');
cycle(3, 'open');
$client->query_safe('BEGIN');
$client->exchange(Bind('open', [], portal => 'p'), Execute('p', 1), Sync());
$client->query_safe('SET abreast.statement_cache_size = 0');
cmp_ok(bytes(), '>', 0, 'a running executor is not evicted');
is(rows_of($client->exchange(Execute('p'), Sync())), 403, 'and runs on');
$client->query_safe('COMMIT');

done_testing();
