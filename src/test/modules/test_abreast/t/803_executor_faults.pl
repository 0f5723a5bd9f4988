
# Copyright (c) 2026, The Abreast Project

# Fail each allocation in turn while a kept executor is built, and while it runs.

use strict;
use warnings FATAL => 'all';

use AbreastTest;
use AllocationFaults;
use Test::More;
use WireClient;

plan skip_all => 'this build has no injection points' unless have_injection_points();

my $node = start_primary(
	'main',
	'abreast.direct_lookups = off',
	'abreast.plan_cache_entries = 0',
	'plan_cache_mode = force_generic_plan',
	'jit = off',
	map { "enable_$_ = off" } qw(seqscan hashjoin mergejoin memoize material));
my $client = WireClient->new($node);
$client->query_safe(
	q{CREATE TABLE item (k int PRIMARY KEY, code text, at int);
	INSERT INTO item SELECT k, 'c' || k, k FROM generate_series(1, 100) k;
	CREATE INDEX ON item USING brin (at);
	ANALYZE item;
	CREATE TABLE tally (k int PRIMARY KEY REFERENCES item, n int CHECK (n > 0));
	CREATE TABLE part (k int) PARTITION BY LIST (k);
	CREATE TABLE part_one PARTITION OF part FOR VALUES IN (1, 5);
	CREATE TABLE part_rest PARTITION OF part DEFAULT;
	CREATE FUNCTION code_of(key int) RETURNS text LANGUAGE plpgsql
	  AS 'DECLARE c text; BEGIN SELECT code INTO c FROM item WHERE k = key; RETURN c; END'});

sub run { return $client->exchange(@_, Sync()); }
sub send_one { return run(Bind('s', [5]), Execute()); }
sub count { return session_count($client, 'executor_reuse', shift); }

# Prepare the statement and run it so many times.  Another has an executor to give.
sub prepare
{
	my ($text, $runs) = @_;
	my $error = error_of(
		run(Close('S', 's'), Close('S', 'other'), Parse('s', $text, 23), Parse('other', 'SELECT 1'),
			(Bind('other', []), Execute()) x 3,
			(Bind('s', [1]), Execute()) x $runs));
	die $error if $error;
	return;
}

my $join = 'SELECT a.code, upper(b.code) FROM item a LEFT JOIN item b ON b.at = a.k + 1 WHERE a.k = $1 LIMIT 1';
my $upsert = 'INSERT INTO tally VALUES ($1, 1) ON CONFLICT (k) DO UPDATE SET n = tally.n + 1 RETURNING k';
foreach my $case (
	[ 'building', 'builds', $join, 2, 'c5|C6' ],
	[ 'running', 'hits', $join, 3, 'c5|C6' ],
	[ 'grouping', 'hits', 'SELECT max(code) FROM item WHERE k = $1 AND at NOT IN (VALUES (2), (3)) GROUP BY at ORDER BY 1', 3, 'c5' ],
	[ 'building a write', 'builds', $upsert, 2, 5 ],
	[ 'writing', 'hits', $upsert, 12, 5 ],
	[ 'pruning and routing', 'hits',
		'WITH w AS (INSERT INTO part SELECT unnest(ARRAY[$1]) RETURNING k) SELECT k FROM w WHERE NOT EXISTS (SELECT FROM part WHERE k = $1 AND k < 0 + $1)', 12, 5 ],
	[ 'running inside another', 'hits', 'SELECT code_of($1)', 12, 'c5' ])
{
	my ($name, $counter, $text, $runs, $rows) = @$case;
	prepare($text, $runs);
	my $before = count($counter);
	send_one();
	cmp_ok(count($counter), '>', $before, "$name: that is what the statement does");

	fail_each_allocation(
		$client, $name,
		prepare => sub { prepare($text, $runs) },
		send => \&send_one,
		rows => $rows);
}
cmp_ok(session_count($client, qw(statement_cache_size shortages)), '>', 100, 'the caches gave way');

# The report on memory has pointers to every context while it allocates.  One
# that was freed meanwhile would be listed without a parent.
fail_each_allocation(
	$client, 'listing the contexts',
	prepare => sub { prepare($join, 3) },
	send => sub { $client->exchange(Query('SELECT count(*) FROM pg_backend_memory_contexts WHERE level = 1')) },
	rows => 1,
	repeat => 0,
	step => 10);

$client->query_safe($_) foreach 'DEALLOCATE ALL', 'DROP FUNCTION code_of', 'SET abreast.statement_cache_size = 0';
is($client->query_safe("SELECT count(*) FROM pg_backend_memory_contexts WHERE name = 'ExecutorState'"),
	1, 'no executor has been left behind');
is(error_of($client->exchange(Query('DROP TABLE item, tally, part'))), '', 'nor a reference to the table');
ok(!$node->log_contains('WARNING'), 'nor any other resource');

done_testing();
