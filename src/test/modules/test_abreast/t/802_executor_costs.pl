
# Copyright (c) 2026, The Abreast Project

# Loads in which a kept executor could cost more than an ordinary one.

use strict;
use warnings FATAL => 'all';

use AbreastTest;
use Test::More;
use WireClient;

my $node = start_primary(
	'main',
	'abreast.direct_lookups = off',
	'abreast.plan_cache_entries = 0',
	'plan_cache_mode = force_generic_plan',
	'jit = off',
	map { "enable_$_ = off" } qw(seqscan hashjoin mergejoin memoize material));
$node->safe_psql(
	'postgres', q{
	CREATE TABLE item (k int PRIMARY KEY, tags int[], at int, code text);
	INSERT INTO item SELECT k, ARRAY[k], k, k % 10 FROM generate_series(1, 10000) k;
	CREATE INDEX ON item USING brin (at) WITH (pages_per_range = 1);
	ANALYZE item});
declare_function($node, $_)
  foreach 'test_sample_memory() RETURNS bool', 'test_memory_peak() RETURNS bigint',
  'test_parameter_fetches() RETURNS bigint';

my $client;
sub run { return $client->exchange(@_, Sync()); }
sub count { return session_count($client, 'executor_reuse', shift); }

# The most memory that one execution takes is what it takes with an ordinary executor.
sub takes_no_more
{
	my ($name, $text, $small, $large, @executes) = @_;
	my %peak;
	foreach my $reuse (qw(off on))
	{
		$client = WireClient->new($node, 'abreast.executor_reuse' => $reuse);
		$client->query_safe('SELECT test_memory_peak()');
		run(Parse('s', $text));
		run(Bind('s', [$small]), Execute()) foreach 1 .. 3;
		$client->query_safe('BEGIN');
		run(Bind('s', [$large], portal => 'p'));
		run(@$_) foreach @executes;
		$client->query_safe('COMMIT');
		$peak{$reuse} = $client->query_safe('SELECT test_memory_peak()');
	}
	is(count('hits'), 1, "$name: the executor is a kept one");
	cmp_ok($peak{on}, '<=', $peak{off} + 32 * 1024, "$name: it takes no more memory");
	return;
}

takes_no_more(
	'rows in batches',
	'SELECT tags, test_sample_memory() FROM item WHERE k <= $1 ORDER BY k',
	1, 10000, ([ (Execute('p', 2)) x 100 ]) x 49);
takes_no_more(
	'a nested loop over BRIN',
	'SELECT test_sample_memory() FROM item a LEFT JOIN item b ON b.at = a.k WHERE a.k <= $1 AND (b.code IS NULL OR a.k % 100 = 0)',
	1, 1000, [ Execute('p') ]);

# PL/pgSQL's variables.
$client = WireClient->new($node);
$client->query_safe(
	q{CREATE FUNCTION filter(low int, skip int, wanted text, OUT found_key int) LANGUAGE plpgsql AS $$
	  DECLARE keys int[] := '{}'; r record;
	  BEGIN
	    keys[1] := low + 1990; keys[2] := low + 1991;
	    SELECT 2000 AS high INTO r;
	    SELECT k INTO found_key FROM item
	    WHERE k <= 2000 AND at > low AND at <> skip AND at <= r.high AND code = wanted
	      AND array_append(keys, 0) @> tags;
	    ASSERT cardinality(keys) = 2;
	  END $$});
$client->query_safe("SELECT filter(1, 0, '1'), test_parameter_fetches()") foreach 1 .. 3;
my $hits = count('hits');
is($client->query_safe("SELECT filter(2, 0, '3'), filter(2, 1993, '3'), filter(5, 0, '5')"),
	'1993||1995', 'a query sees the variables of each call, and does not change an expanded one');
is(count('hits') - $hits, 6, 'with kept executors');
is($client->query_safe('SELECT test_parameter_fetches()'), 0, 'and reads them as directly as stock does');

$client->query_safe(
	q{CREATE FUNCTION moving(skip int) RETURNS text LANGUAGE plpgsql AS $$
	  DECLARE n int; result text := '';
	  BEGIN
	    FOR n IN SELECT k FROM item WHERE k <= 80 AND at % skip = 0 ORDER BY k LOOP
	      skip := skip + 1; result := result || n || ' ';
	    END LOOP;
	    RETURN md5(result);
	  END $$;
	  CREATE FUNCTION retyped(as_text bool) RETURNS int LANGUAGE plpgsql AS $$
	  DECLARE r record; n int;
	  BEGIN
	    IF as_text THEN r := ROW('1'::text); ELSE r := ROW(1); END IF;
	    SELECT k INTO n FROM item WHERE k = r.f1;
	    RETURN n;
	  END $$});
is( $client->query_safe(
		"SELECT bool_and(moving(n) = (SELECT md5(string_agg(k || ' ', '')) FROM generate_series(n, 80, n) k))
		 FROM generate_series(1, 6) n"),
	't',
	'a variable that changes while its cursor is open');
$client->query_safe('SELECT retyped(false)') foreach 1 .. 4;
like(
	error_of($client->exchange(Query('SELECT retyped(true)'))),
	qr/type of parameter \d+ \(text\) does not match/,
	'a field that changes its type');

# An executor is kept only when that is expected to pay.
$client = WireClient->new($node);
my $share = 'SELECT 10 / (k - 2) FROM item WHERE k = $1';
run(Parse("s$_", $share), (Bind("s$_", [1]), Execute()) x 2) foreach 1 .. 10;
is(count('builds'), 0, 'a plan that runs twice keeps no executor');
run(Bind('s1', [2]), Execute()) foreach 1 .. 200;
cmp_ok(count('builds'), '<', 10, 'one that always fails seldom tries to');

my $builds = count('builds');
foreach (1 .. 100)
{
	$client->query_safe('ALTER FUNCTION test_memory_peak COST 2');
	run(Bind('s2', [1]), Execute());
}
cmp_ok(count('builds') - $builds, '<', 10, 'nor does one whose executor is always out of date');

$client = WireClient->new($node, 'abreast.executor_reuse_limit' => 5);
run(Parse("s$_", $share)) foreach 1 .. 30;
run(map { (Bind("s$_", [1]), Execute()) x 2 } 1 .. 30) foreach 1 .. 100;
cmp_ok(count('builds'), '<', 6000 / 20, 'nor do statements that come in pairs, in a cycle too large for the limit');

$client = WireClient->new($node, 'abreast.force_caches' => 'on', plan_cache_mode => 'auto');
is(rows_of(run(Parse('s', $share), Bind('s', [7]), Execute())), 2, 'the forced mode');
is(count('hits'), 1, 'serves a first execution');

done_testing();
