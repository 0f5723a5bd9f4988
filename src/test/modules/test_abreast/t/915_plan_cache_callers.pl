
# Copyright (c) 2026, The Abreast Project

# What callers other than a client bring to the plan cache: values that are toasted or
# expanded, estimators that run their functions, data that changes, and others' locks.

use strict;
use warnings FATAL => 'all';

use AbreastTest;
use List::Util qw(sum);
use MeteredClient;
use PostgreSQL::Test::Utils;
use Test::More;
use WireClient;

my $node = start_primary('main', 'abreast.plan_cache_check = off', 'synchronize_seqscans = off');
my ($client, $stock) = MeteredClient->pair($node);
$stock->query_safe(
	q{CREATE TABLE w AS SELECT i AS id, CASE WHEN i <= 400 THEN 1 + i / 201 ELSE 0 END AS g, 'k' || i % 20 AS s
	FROM generate_series(1, 30000) i;
	CREATE INDEX ON w (g);
	ANALYZE w;
	CREATE TABLE lists AS SELECT i, string_to_array('k0 k1 k2 k3 k4 k5 k6 k7 k8 z' || i, ' ') AS a FROM generate_series(1, 40) i;
	CREATE TABLE docs AS SELECT 'k1' || string_agg(md5(i::text), ' ') AS body FROM generate_series(1, 3000) i;
	CREATE TABLE notes AS SELECT 'k1' || repeat('x', 20000) AS body;
	CREATE FUNCTION expanded(n int, a text[]) RETURNS bigint LANGUAGE plpgsql AS
	  'BEGIN RETURN count(*) FROM w WHERE g = n AND s = ANY (a) AND upper(s) || repeat(s, 20) <> ''x''; END';
	CREATE FUNCTION packed(n int, a text[]) RETURNS bigint LANGUAGE sql AS
	  'SELECT count(*) FROM w WHERE g = n AND s = ANY (a) AND upper(s) || repeat(s, 20) <> ''x''';
	CREATE FUNCTION finder(n int, d text) RETURNS refcursor LANGUAGE plpgsql AS
	  'DECLARE c refcursor; BEGIN OPEN c FOR SELECT strpos(d, s) FROM w WHERE g = n; RETURN c; END'});

foreach my $function (qw(expanded packed))
{
	my $text = "SELECT DISTINCT $function(1 + i % 2, a) FROM lists";
	my $rows;
	my $reused = $client->plans_reused(sub { $rows = $client->query_safe($text) });
	is($rows, $stock->query_safe($text), "a hashed list that is $function finds the same rows");
	cmp_ok($reused, '>', 10, 'by a remembered plan');
}

$client->query_safe("SELECT finder(1 + i % 2, 'abc' || i) FROM generate_series(1, 40) i");
foreach my $case ([ 'notes', 1, 'a remembered plan for a compressed value' ],
	[ 'docs', 0, "stock's plan for a value in a TOAST table" ])
{
	my ($table, $reused, $name) = @$case;
	my $cursor;
	$client->query_safe('BEGIN');
	is($client->plans_reused(sub { $cursor = $client->query_safe("SELECT finder(1, body) FROM $table") }),
		$reused, "a cursor gets $name");
	$client->query_safe("TRUNCATE $table");
	is($client->query_safe(qq{FETCH 1 FROM "$cursor"}), 1, 'which outlasts its table');
	$client->query_safe('ROLLBACK');
}

# The planner does not read a variable in a branch that it drops.  The partitions keep these on custom plans.
$stock->query_safe(
	q{CREATE TABLE parts (k int PRIMARY KEY) PARTITION BY HASH (k);
	DO $$ BEGIN FOR i IN 0..63 LOOP
	  EXECUTE format('CREATE TABLE part_%s PARTITION OF parts FOR VALUES WITH (MODULUS 64, REMAINDER %1$s)', i);
	END LOOP; END $$;
	INSERT INTO parts SELECT generate_series(1, 2000);
	ANALYZE parts;
	CREATE FUNCTION unread_list(wanted bool, n int) RETURNS void LANGUAGE plpgsql AS
	  $$ DECLARE a int[] := array_fill(0, ARRAY[n]); BEGIN FOR i IN 1..100 LOOP
	    a[1] := i;
	    PERFORM CASE WHEN wanted THEN a END FROM parts WHERE k = 1 + i % 2;
	  END LOOP; END $$;
	CREATE FUNCTION unread_text(wanted bool, n int) RETURNS void LANGUAGE plpgsql AS
	  $$ DECLARE d text; BEGIN FOR i IN 1..100 LOOP
	    d := repeat('x', n + i);
	    PERFORM CASE WHEN wanted THEN d END FROM parts WHERE k = 1 + i % 2;
	  END LOOP; END $$});
foreach my $variable ('d text', 'd docs')
{
	# Outside a transaction block, the assignment would fetch the value.
	my $text = qq{BEGIN; DO \$\$ DECLARE $variable; wanted bool := false; BEGIN
		CREATE TEMP TABLE gone AS SELECT body || '' AS body FROM docs;
		SELECT body INTO d FROM gone;
		DROP TABLE gone;
		FOR i IN 1..30 LOOP PERFORM CASE WHEN wanted THEN d END FROM parts WHERE k = i; END LOOP; END \$\$};
	is(error_of($client->exchange(Query($text))), error_of($stock->exchange(Query($text))),
		"the variable $variable is not fetched from a TOAST table for a branch that is dropped");
	$_->query_safe('ROLLBACK') foreach $client, $stock;
}
foreach my $function (qw(unread_list unread_text))
{
	foreach my $case ([ 400_000, '<', 5, 'seldom looked up with a large value' ], [ 10, '>', 40, 'served with a small one' ])
	{
		my ($size, $comparison, $limit, $name) = @$case;
		my $session = MeteredClient->new($node);
		cmp_ok($session->plans_reused(sub { $session->query_safe("SELECT $function(false, $size)") }),
			$comparison, $limit, "$function() is $name");
	}
}

# Owner 0 has half of the rows, and the generic plan searches the index for any owner.
$stock->query_safe(
	q{CREATE FUNCTION gap(a int, b int) RETURNS float8 IMMUTABLE LANGUAGE plpgsql AS
	  'BEGIN IF 5000 IN (a, b) THEN RAISE EXCEPTION ''no gap''; END IF; RETURN a - b; END';
	CREATE TYPE span AS RANGE (subtype = int, subtype_diff = gap);
	CREATE TABLE jobs AS SELECT i AS id, CASE WHEN i % 2 = 0 THEN 0 ELSE i END AS owner, span(2 * i + 1, 2 * i + 5) AS r,
	  repeat('x', 100) AS pad FROM generate_series(1, 12000) i;
	CREATE INDEX ON jobs (owner);
	CREATE INDEX unused ON jobs (id);
	ALTER TABLE jobs ALTER owner SET (n_distinct = -0.5);
	ANALYZE jobs});
$_->watch('jobs') foreach $client, $stock;

sub settle
{
	my ($text, @more) = @_;
	$_->measure('prepared', $text, map { [ 2 * $_ + 1, @more ] } 1 .. 8) foreach $client, $stock;
	return $text;
}

my $within = settle('SELECT count(pad) FROM jobs WHERE owner = $1 AND r <@ $2::span', "'[0,100)'");
is( join(' ', map { $client->send_as('prepared', $within, 0, "'[0,5000)'") } 1 .. 3),
	join(' ', map { $stock->send_as('prepared', $within, 0, "'[0,5000)'") } 1 .. 3),
	"a fresh plan is not made by calling a user's function");
cmp_ok(session_count($client, 'replan_generic', 'trips'), '>', 0, 'although the generic one was suspect');

my $count = settle('SELECT count(pad) FROM jobs WHERE owner = $1');
$client->send_as('prepared', $count, 0);
$client->query_safe("SET lock_timeout = '1s'");
$stock->query_safe('BEGIN; REINDEX INDEX unused');
is(rows_of($client->send_as('prepared', $count, 0)), 6000, 'nor by waiting for an index that is not used');
$stock->query_safe('ROLLBACK');
$client->query_safe('RESET lock_timeout');

# The probe scans the drained table, which is far less than the draining was.
my $drain = settle('DELETE FROM jobs WHERE owner = $1');
$client->send_as('prepared', $drain, 0) foreach 1 .. 9;
is(session_count($client, 'replan_generic', 'probes'), 1, 'a backlog leads to a probe');
cmp_ok(
	sum($client->pages('prepared', $drain, ([0]) x 10)),
	'<=',
	sum($stock->pages('prepared', $drain, ([0]) x 10)),
	'but once it is gone, the generic plan stays');

# For a tenant that the statistics do not know, a fresh plan loops over two CTEs.
$stock->query_safe(
	q{CREATE TABLE wide AS SELECT i AS k, 1 + i % 2 AS tenant, repeat('x', 400) AS pad FROM generate_series(1, 20000) i;
	CREATE INDEX ON wide (tenant);
	ANALYZE wide});
my $pairs = 'WITH a AS MATERIALIZED (SELECT k FROM wide WHERE tenant = $1), b AS MATERIALIZED (SELECT k FROM wide WHERE tenant = $1) '
  . 'SELECT count(*) FROM a JOIN b USING (k)';
$client->send_as('prepared', $pairs, 1) foreach 1 .. 7;

# This makes the session forget what the custom plans touched.
$stock->query_safe('GRANT SELECT ON wide TO PUBLIC');
$client->send_as('prepared', $pairs, 1);
$stock->query_safe("INSERT INTO wide SELECT i, 7, repeat('x', 400) FROM generate_series(1, 2000) i");
my %count = $client->counted('replan_generic', sub { $client->send_as('prepared', $pairs, 7) foreach 1 .. 8 });
is("@count{qw(probes escapes)}", '1 0', 'a plan that touches fewer pages and takes far longer is no escape');

$stock->query_safe('CREATE TABLE tiny (id int PRIMARY KEY); INSERT INTO tiny SELECT generate_series(1, 5); ANALYZE tiny');
my $by_key = settle('SELECT count(*) FROM tiny WHERE id = $1');
$stock->query_safe('INSERT INTO tiny SELECT generate_series(6, 20000)');
%count = $client->counted('replan_generic', sub { $client->send_as('prepared', $by_key, $_) foreach 1 .. 10 });
is($count{remade} . ' ' . $client->query_safe("SELECT custom_plans FROM pg_prepared_statements WHERE statement ~ 'tiny'"),
	'1 5', 'a generic plan that is made again is not weighed against the old custom ones');

done_testing();
