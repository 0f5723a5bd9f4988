
# Copyright (c) 2026, The Abreast Project

# What the plan cache serves, at which level, and what it declines.

use strict;
use warnings FATAL => 'all';

use AbreastTest;
use PlanCacheClient;
use PostgreSQL::Test::Utils;
use Test::More;
use WireClient;

my $node = start_primary('main');
my ($client, $other) = map { PlanCacheClient->new($node) } 1 .. 2;
$other->query_safe(
	q{CREATE TYPE mood AS ENUM ('sad', 'glad');
	CREATE TABLE "Item" (k int PRIMARY KEY, big bigint UNIQUE, code varchar(20) UNIQUE, id uuid UNIQUE,
	                     at timestamptz UNIQUE, a int, b text, rare int, price numeric, m mood, UNIQUE (a, b));
	INSERT INTO "Item" SELECT k, k * 1000000000::bigint, 'c''' || k, md5(k::text)::uuid,
	                          timestamptz '2020-01-01 UTC' + k * interval '1 day', k / 10, (k % 10)::text, k, k / 2.0, 'glad'
	FROM generate_series(-5, 3000) k;
	CREATE UNIQUE INDEX ON "Item" (rare) WHERE rare IS NOT NULL;
	CREATE UNIQUE INDEX ON "Item" (upper(code));
	CREATE TABLE t (k int PRIMARY KEY, v varchar(5), parent int);
	INSERT INTO t SELECT k, 'old', k / 3 FROM generate_series(1, 3000) k;
	CREATE INDEX ON t (parent);
	CREATE VIEW pairs AS SELECT t.k, i.big FROM t JOIN "Item" i USING (k);
	CREATE TABLE tiny (k int PRIMARY KEY);
	INSERT INTO tiny VALUES (1), (2);
	CREATE TABLE empty (k int PRIMARY KEY);
	CREATE TABLE log (k int PRIMARY KEY, v varchar(5), n int DEFAULT 0);
	CREATE FUNCTION twice(n int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN 2 * n; END';
	CREATE FUNCTION inlined(n int) RETURNS int LANGUAGE sql RETURN n + 1;
	CREATE FUNCTION noisy(int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RAISE NOTICE ''folded''; RETURN 1; END';
	CREATE ROLE alice;
	CREATE TABLE tenants (k int PRIMARY KEY, tenant int);
	INSERT INTO tenants SELECT k, k % 10 FROM generate_series(1, 3000) k;
	ALTER TABLE tenants ENABLE ROW LEVEL SECURITY;
	CREATE POLICY own ON tenants USING (tenant = current_setting('app.tenant')::int);
	GRANT SELECT ON tenants TO alice;
	ANALYZE});

# Each is learned with some literals, and must then be served with another.
my $select = 'SELECT k FROM "Item" WHERE';
foreach my $case (
	[ "$select k = -\$1", [ 1, 2 ], 5, -5 ],
	[ "$select \$1 = k;", [ 7, 8 ], 1234, 1234 ],
	[ "$select k = '\$1'", [ 7, 8 ], ' 1234', 1234 ],
	[ "$select big = \$1", [ 0, 1000000000 ], 2000000000, 2 ],
	[ "$select big = \$1", [ 7000000000, 8000000000 ], 12000000000, 12 ],
	[ "$select big = \$1::bigint", [ 0, 1 ], 1000000000, 1 ],
	[ "$select code = '\$1'", [ 'x', 'y' ], "c''12", 12 ],
	[ "$select id = '\$1'::uuid", [ '0' x 32, '1' x 32 ], 'c4ca4238-a0b9-2382-0dcc-509a6f75849b', 1 ],
	[ "$select at = timestamptz '\$1'", [ '2020-01-02 UTC', '2020-01-03 UTC' ], '2020-01-04 02:00+02', 3 ],
	[ "$select k = 7 AND price = \$1", [ '1.5', '2.50' ], '3.5', 7 ],
	[ "$select k = 7 AND m = '\$1' AND b <> E'\\\\'", [ 'sad', 'glad' ], 'glad', 7 ],
	[ "/* trace \$1 */ $select k = \$1 -- it's 1\n/*\$1'*/", [ 7, 8 ], 1234, 1234 ])
{
	my ($text, $learned, $literal, $rows) = @$case;
	$client->warm('simple', $text, map { [$_] } @$learned);
	is($client->served('simple', $text, $literal), "$rows by bounded", $text =~ s/\n/ /r);
}

# The last value is the one that is checked.
my @shapes = (
	[ bounded => "$select a = \$1 AND b = \$2 LIMIT 21", '123', [ 1, "'2'" ], [ 3, "'4'" ], [ 12, "'3'" ] ],
	[ bounded => "$select rare = \$1", 9, [1], [2], [9] ],
	[ bounded => "$select upper(code) = upper(\$1)", 9, ["'x'"], ["'y'"], ["'c''9'"] ],
	[ bounded => "$select k = \$1 AND at < now() AND b IN ('8', '9')", 9, [1], [2], [9] ],
	[ bounded => "$select k = \$1 AND at > \$2::timestamptz", 9, map { [ $_, "'2020-01-0$_'" ] } 1, 2, 9 ],
	[ bounded => "$select k IN (\$1, \$2, 7) ORDER BY k DESC", "9\n7\n5", [ 1, 2 ], [ 3, 4 ], [ 5, 9 ] ],
	[ bounded => "$select k = \$1 AND (\$2::int IS NULL OR a = \$2)", 9, [ 1, 5 ], [ 2, 6 ], [ 9, 0 ] ],
	[ bounded => 'SELECT big FROM pairs WHERE k = $1', 9000000000, [1], [2], [9] ],
	[ bounded => 'SELECT t.k FROM t JOIN "Item" i USING (k) WHERE t.k = $1 AND i.k = $2', 9, map { [ $_, $_ ] } 1, 2, 9 ],
	[ bounded => 'SELECT twice(k), (SELECT big FROM "Item" WHERE k = t.k) FROM t WHERE k = $1', '2|1000000000', [3], [2], [1] ],
	[ bounded => 'SELECT v FROM t WHERE k = $1 FOR UPDATE', 'old', [1], [2], [9] ],
	[ bounded => 'SELECT k FROM tiny WHERE k = $1', 2, [1], [3], [2] ],
	[ bounded => 'SELECT count(*) FROM empty WHERE k > $1', 0, [1], [3], [2] ],
	[ bounded => 'UPDATE t SET v = $2 WHERE k = $1 RETURNING v', 'c', [ 2001, "'a'" ], [ 2002, "'b'" ], [ 2003, "'c'" ] ],
	[ bounded => 'DELETE FROM t WHERE k = -$1::int RETURNING k', '', [1], [2], [9] ],
	[
		bounded => 'INSERT INTO log VALUES ($1, $2) ON CONFLICT (k) DO UPDATE SET n = log.n + 1 RETURNING v',
		'c', [ 1, "'a'" ], [ 2, "'b'" ], [ 3, "'c'" ]
	],
	[ estimate => 'SELECT count(*) FROM t WHERE parent = $1', 3, [500], [501], [502] ],
	[ estimate => 'SELECT k FROM t WHERE parent = $1 ORDER BY k DESC LIMIT 1 OFFSET 1', 1507, [500], [501], [502] ],
	[ estimate => 'SELECT sum(k) FROM t WHERE k BETWEEN $1 AND $2', 16610, [ 500, 510 ], [ 900, 910 ], [ 1505, 1515 ] ],
	[ estimate => 'SELECT count(*) FROM t WHERE k = ANY ($1)', 2, ["'{1,2}'"], ["'{3,4}'"], ["'{5,6}'"] ],
	[
		estimate => 'WITH c AS MATERIALIZED (SELECT k FROM t WHERE parent = $1) SELECT max(k) FROM c
		WHERE EXISTS (SELECT 1 FROM "Item" WHERE k = c.k LIMIT 1)', 1508, [500], [501], [502]
	],
	[ estimate => "$select k < 3 AND code LIKE \$1", 2, (map { ["'%x$_'"] } 1 .. 24), ["'%''2'"] ],
	[ analysis => 'SELECT v FROM t WHERE k = twice($1)', 'old', [1], [2], [9] ],
	[ bounded => 'SELECT inlined(k) FROM t WHERE k = $1', 10, [1], [2], [9] ]);
foreach my $way (qw(simple unnamed))
{
	foreach my $shape (@shapes)
	{
		my ($level, $text, $rows, @values) = @$shape;
		my $last = pop @values;
		$client->warm($way, $text, @values);
		is($client->served($way, $text, @$last), "$rows by $level", "$way: " . $text =~ s/\s+/ /gr);
	}
}

$client->warm('unnamed', "SELECT v FROM t WHERE k = $_ AND parent = \$1", [ int($_ / 3) ]) foreach 1 .. 3;
is($client->served('unnamed', 'SELECT v FROM t WHERE k = 2003 AND parent = $1', 667),
	'c by bounded', 'an unnamed statement whose literals vary');

# Stock plans these anew each time, since its generic plan costs more.
my $page = 'SELECT k FROM t WHERE k <> $1 ORDER BY k LIMIT $2';
my $counts = "SELECT generic_plans, custom_plans FROM pg_prepared_statements WHERE statement ~ 'LIMIT'";
$other->query_safe('SET abreast.plan_cache_entries = 0');
$_->warm('prepared', $page, [ 100, 1 ], [ 200, 1 ]) foreach $client, $other;
is($client->query_safe($counts), $other->query_safe($counts), "a prepared statement's counts are stock's");
is($client->served('prepared', $page, 1, 1), '2 by estimate', 'and its custom plans are remembered');
$other->query_safe(
	q{CREATE FUNCTION page(skip int, n int) RETURNS int LANGUAGE plpgsql
	AS 'BEGIN RETURN (SELECT k FROM t WHERE k <> skip ORDER BY k LIMIT n); END'});
my %count = $client->counted('plan_cache_entries',
	sub { is($client->query_safe('SELECT sum(page(g, 1)) FROM generate_series(100, 1, -1) g'), 101, 'PL/pgSQL') });
cmp_ok($count{estimate_hits}, '>', 70, 'has them too');

$client->warm('simple', "$select rare = \$1", [1], [2]);
%count = $client->counted('executor_reuse', sub { $client->send_as('simple', "$select rare = \$1", $_) foreach 1 .. 5 });
is($count{hits}, 5, 'hits keep their executor');

$client->query_safe($_) foreach 'SET ROLE alice', 'SET app.tenant = 1';
my $own = 'SELECT tenant FROM tenants WHERE k = $1';
$client->warm('simple', $own, [1], [11]);
$client->query_safe('SET app.tenant = 2');
is(join(', ', map { $client->served('simple', $own, $_) } 21, 22), ' by bounded, 2 by bounded', 'row security');
$client->query_safe("SET app.tenant = 'x'");
like($client->served('simple', $own, 99999), qr/^invalid input syntax/, "with stock's error, though no row matches");
$client->query_safe('RESET ROLE');

# These are planned each time, and the reason is counted each time.
foreach my $case (
	[ unsupported_statement => 'SELECT k FROM tiny TABLESAMPLE system (100)' ],
	[ literal => "$select k = 1 AND at < \$\$now\$\$" ],
	[ message => 'SELECT k AS ' . 'x' x 70 . ' FROM t WHERE k = 1' ],
	[ function => 'SELECT noisy(1) FROM t WHERE k = 1' ],
	[ plan => "SELECT k FROM t WHERE ctid = '(0,1)'::text::tid" ],
	[ cache_limit => "SELECT length(repeat('x', 100000) || v) FROM t WHERE k = 1" ],
	[ setting => 'SELECT v FROM t WHERE k = 1', 'plan_cache_mode = force_custom_plan' ],
	[ setting => 'SELECT v FROM t WHERE k = 1', 'standard_conforming_strings = off' ])
{
	my ($reason, $text, $setting) = @$case;
	$client->query_safe("SET $setting") if $setting;
	$client->warm('simple', $text);
	%count = $client->counted('plan_cache_entries', sub { $client->warm('simple', $text) });
	$client->query_safe('RESET ALL');
	is($count{"declined_$reason"}, 24, "$reason: " . ($setting // $text));
}

# A class's plan would show a parameter where stock's has the value.
$client->query_safe('SET abreast.force_caches = on; PREPARE shown(int) AS SELECT v FROM t WHERE k = $1');
%count = $client->counted('plan_cache_entries', sub { $client->query_safe('EXECUTE shown(1)') });
is($count{bounded_hits}, 1, 'EXECUTE is served by a class');
like($client->query_safe('EXPLAIN EXECUTE shown(2)'), qr/\(k = 2\)/, "and EXPLAIN EXECUTE has stock's plan");
$client->query_safe('RESET ALL');

# No setting is to blame when the unnamed statement is bound a second time.
my $constant = 'SELECT v FROM t WHERE k = 2';
$client->warm('unnamed', $constant);
%count = $client->counted(
	'plan_cache_entries',
	sub { $client->exchange(Parse('', $constant), (Bind('', []), Execute()) x 2, Sync()) });
is("$count{declined_generic_plan} $count{declined_setting}", '1 0', 'generic_plan: a second Bind message');

foreach my $case (
	[ 'SELECT v FROM t WHERE k = 1', 'bounded' ],
	[ 'SELECT count(*) FROM t a, t b WHERE a.k <= 600 AND a.v < b.v', 'analysis (costly_plan)' ],
	[ 'SELECT v FROM t WHERE parent = 500', 'same estimates' ],
	[ 'SELECT v FROM t WHERE k = twice(1)', 'analysis (function)' ],
	[ "$select at < \$\$now\$\$", 'no (literal)' ])
{
	like($client->query_safe("EXPLAIN (ABREAST) $case->[0]"), qr/^Plan Cache: \Q$case->[1]\E$/m, "EXPLAIN: $case->[1]");
}

# DISCARD, and the setting that counts entries.
my $lookup = 'SELECT v AS kept FROM t WHERE k = $1';
my $entries = "SHOW port; SELECT count(*) FROM abreast_session_statements WHERE kind = 'simple'";
sub entries { return (split /\n/, $client->query_safe($entries))[1]; }
$client->warm('simple', $lookup, [1], [2]);
foreach my $command ('RESET ALL', 'DISCARD ALL', 'SET statement_timeout = 100000')
{
	$client->query_safe($command);
	is($client->served('simple', $lookup, 3), 'old by bounded', "$command keeps the cache");
}
$client->query_safe('DISCARD PLANS');
is(entries(), 0, 'DISCARD PLANS empties it');

$client->query_safe('SET abreast.plan_cache_entries = 5');
foreach my $round (1 .. 9) { $client->send_as('simple', "SELECT v AS v$_ FROM t WHERE k = $round") foreach 1 .. 20; }
is(entries(), 5, 'the setting bounds it');
$client->warm('simple', $lookup, [1], [2]);
is($client->served('simple', $lookup, 3), 'old by bounded', 'an idle entry gives way');
$client->query_safe('SET abreast.plan_cache_entries = 0');
is(entries(), 0, '0 empties it');
$client->warm('simple', $lookup, [1], [2]);
is($client->served('simple', $lookup, 3), 'old by stock', 'and turns it off');

done_testing();
