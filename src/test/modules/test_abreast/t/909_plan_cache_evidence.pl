
# Copyright (c) 2026, The Abreast Project

# The plan cache trusts only what it has seen: a hole that analysis has agreed on,
# and estimates for which stock has chosen the plan.

use strict;
use warnings FATAL => 'all';

use AbreastTest;
use PlanCacheClient;
use PostgreSQL::Test::Utils;
use Test::More;
use WireClient;

my $node = start_primary('main', 'abreast.plan_cache_check = off');
my ($client, $stock) = map { PlanCacheClient->new($node, 'abreast.plan_cache_entries' => $_) } 256, 0;
$stock->query_safe(
	q{CREATE TABLE t (id int PRIMARY KEY, a int, tags int[], v text);
	INSERT INTO t SELECT g, g, ARRAY[g % 2, g + 1], 'v' || g
	FROM generate_series(1, 20000) g;
	CREATE INDEX ON t (a);
	CREATE INDEX ON t USING gin (tags);
	ANALYZE t});

sub level
{
	return $client->served(@_) =~ s/.* by //sr;
}

foreach my $way (qw(simple unnamed))
{
	my $text = sub { "SELECT $_[0] AS $way, $_[1] FROM t WHERE id = 1" };
	$client->warm($way, $text->(1, 2));
	is($client->served($way, $text->(3, 2)), '3|2 by stock', "$way: a hole's first other value is analysed");
	isnt(level($way, $text->(4, 2)), 'stock', 'and the next is not');
	is($client->served($way, $text->(4, '02')), '4|2 by stock', 'another hole needs its own proof');
	is($client->served($way, $text->(4, 5)), '4|5 by stock', 'which the same value in other words is not');
}

# An index scan suits a narrow range, and a sequential scan a wide one.
my $below = 'SELECT max(v) FROM t WHERE a BETWEEN 1000 AND $1';
$client->warm('simple', $below, [1100], [1101]);
is(level('simple', $below, 1102), 'estimate', 'an estimate within a few percent is served');
my %count = $client->counted('plan_cache_entries', sub { $client->send_as('simple', $below, 1180) });
is($count{declined_new_estimates}, 1, 'one beyond that is planned');
%count = $client->counted('plan_cache_entries', sub { $client->send_as('simple', $below, $_) foreach 1140, 1180 });
is("@count{qw(estimate_hits classes)}", '2 0', 'and the class then has it and those between, with no trial');
$client->send_as('simple', $below, 4000);
is(level('simple', $below, 1600), 'analysis', 'but none that is far from every planned point');

my $first = 'SELECT v FROM t WHERE a BETWEEN 1000 AND $1 ORDER BY v LIMIT 1';
$client->warm('simple', $first, [1100], [1101]);
is(level('simple', $first, 1101) . ' ' . level('simple', $first, 1102),
	'estimate analysis', 'a plan that can stop early has no margin');

my $window = 'SELECT max(v) FROM t WHERE a >= $1 AND a < $2';
$client->warm('simple', $window, map { [ $_, $_ + 100 ] } 3000, 5000);
is(level('simple', $window, 15000, 15100), 'estimate', 'the bounds of a sliding window make one estimate');

foreach my $case (
	[ 'containment', 'SELECT max(v) FROM t WHERE tags @> $1', ["'{70}'"], ["'{80}'"], ["'{90}'"], ["'{1}'"] ],
	[ 'the keys of GIN', 'SELECT max(v) FROM t WHERE tags @> $1::int[] AND true', ["'{70,71}'"], ["'{80,81}'"], ["'{90,91}'"], [ "'{" . join(',', 90 .. 140) . "}'" ] ],
	[ 'a row comparison', 'SELECT max(v) FROM t WHERE (a, id) < ($1, $2)', [ 900, 1 ], [ 905, 2 ], [ 902, 3 ], [ 9000, 3 ] ],
	[ 'mixed types', 'SELECT max(v) FROM t WHERE a < $1::bigint', [900], [905], [902], [9000] ])
{
	my ($name, $text, $one, $two, $alike, $unlike) = @$case;
	$client->warm('simple', $text, $one, $two);
	is(level('simple', $text, @$alike) . ' ' . level('simple', $text, @$unlike),
		'estimate analysis', "the estimator follows $name");
}

# No estimate shows the rows that shelf 0 has gained since ANALYZE.
$stock->query_safe(
	q{CREATE TABLE piles (id int, shelf int, pad text) WITH (autovacuum_enabled = off);
	INSERT INTO piles SELECT g, g, repeat('x', 200) FROM generate_series(1, 20000) g;
	CREATE INDEX ON piles (shelf);
	ANALYZE piles;
	INSERT INTO piles SELECT g, 0, repeat('x', 200) FROM generate_series(1, 1500) g});
my $pile = 'SELECT max(id) FROM piles WHERE shelf = $1';
$client->warm('simple', $pile, [1], [2]);
%count = $client->counted('plan_cache_entries', sub { $client->send_as('simple', $pile, 0) });
is("@count{qw(estimate_hits trips)}", '1 1', 'a hit that touches far more pages trips the wire');
is(level('simple', $pile, 3), 'estimate', 'other values are still served');
is(level('simple', $pile, 0), 'analysis', 'and those are planned');
%count = $client->counted('plan_cache_entries', sub { $client->send_as('simple', $pile, 0) });
is("@count{qw(estimate_hits trips)}", '1 0', 'as stock agrees, the ceiling rises');

# The estimator tries an operator on the statistics, but only for one who may read them.
$stock->query_safe(
	q{CREATE ROLE tenant;
	CREATE TABLE secrets (owner text, tags numeric[]);
	INSERT INTO secrets SELECT 'other', ARRAY[1, g] FROM generate_series(1, 5000) g;
	ALTER TABLE secrets ENABLE ROW LEVEL SECURITY;
	CREATE POLICY own ON secrets USING (owner <> 'other');
	GRANT SELECT ON secrets, t, abreast_counters TO tenant;
	ANALYZE secrets});
my $secret = 'SELECT count(*) FROM secrets WHERE tags && $1';
$client->warm('simple', $secret, ["'{7}'"], ["'{8}'"]);
is(level('simple', $secret, "'{1}'"), 'analysis', "the owner's estimate tells a common value");
$client->query_safe('SET ROLE tenant');
$client->warm('simple', $secret, ["'{7}'"], ["'{8}'"]);
is(level('simple', $secret, "'{1}'"), 'estimate', 'and under row security it does not');
$client->query_safe('RESET ROLE');

my $dropped = 'SELECT v FROM t WHERE id = 1 AND (a = 1 / $1 OR true)';
$client->warm('simple', $dropped, [1], [2]);
is($client->served('simple', $dropped, 3) . ', ' . error_of($client->send_as('simple', $dropped, 0)),
	'v1 by bounded, division by zero', 'an operand that is not in the plan still fails as on stock');

# Portals of one class each have their own operands, for as long as they last.
my $greeting = sub { "SELECT upper(\$1) || v, '$_[0]' FROM t WHERE id = 7" };
$client->send_as('unnamed', $greeting->("w$_"), "'x$_'") foreach 1 .. 24;
%count = $client->counted('executor_reuse', sub { $client->send_as('unnamed', $greeting->('w'), "'x'") });
is($count{hits}, 1, 'an unnamed statement whose literals vary keeps its executor');
$client->query_safe('BEGIN');
$client->exchange(map({ (Parse('', $greeting->($_ x 40)), Bind('', [ $_ x 3 ], portal => $_)) } qw(a b)), Sync());
$client->query_safe('DISCARD PLANS');
is(rows_of($client->exchange(Execute('a'), Execute('b'), Sync())),
	join("\n", map { uc($_ x 3) . 'v7|' . $_ x 40 } qw(a b)), 'two portals outlast their class');
$client->query_safe('COMMIT');

done_testing();
