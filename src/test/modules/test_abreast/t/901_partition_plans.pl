
# Copyright (c) 2026, The Abreast Project

# A lookup in a partitioned table reuses a plan, and locks only its partition.

use strict;
use warnings FATAL => 'all';

use AbreastTest;
use PostgreSQL::Test::Utils;
use Test::More;
use WireClient;

# The self-check would take stock's locks.
my $node = start_primary('main', 'abreast.plan_cache_check = off');
my ($client, $other) = map { WireClient->new($node) } 1 .. 2;
$other->query_safe(
	q{CREATE TABLE hashed (k bigint PRIMARY KEY, v text) PARTITION BY HASH (k);
	CREATE TABLE ranged (k int PRIMARY KEY, v text) PARTITION BY RANGE (k);
	CREATE TABLE low PARTITION OF ranged FOR VALUES FROM (0) TO (2000);
	CREATE TABLE rest PARTITION OF ranged DEFAULT;
	CREATE TABLE mid (v text, gone int, k int NOT NULL) PARTITION BY HASH (k);
	ALTER TABLE mid DROP gone;
	ALTER TABLE ranged ATTACH PARTITION mid FOR VALUES FROM (2000) TO (6000);
	CREATE TABLE listed (region text, k int, PRIMARY KEY (region, k)) PARTITION BY LIST (region);
	CREATE TABLE north PARTITION OF listed FOR VALUES IN ('n', 'ne');
	CREATE TABLE south PARTITION OF listed FOR VALUES IN ('s')});
$other->query_safe("CREATE TABLE hashed_$_ PARTITION OF hashed FOR VALUES WITH (MODULUS 16, REMAINDER $_)")
  foreach 0 .. 15;
$other->query_safe("CREATE TABLE mid_$_ PARTITION OF mid FOR VALUES WITH (MODULUS 2, REMAINDER $_)")
  foreach 0 .. 1;
$other->query_safe(
	q{INSERT INTO hashed SELECT k, 'v' || k FROM generate_series(1, 20000) k;
	INSERT INTO ranged SELECT k, 'v' || k FROM generate_series(1, 8000) k;
	INSERT INTO listed SELECT r, k FROM unnest('{n,ne,s}'::text[]) r, generate_series(1, 1000) k;
	CREATE FUNCTION in_plpgsql(key int) RETURNS text LANGUAGE plpgsql
	  AS 'DECLARE r text; BEGIN SELECT v INTO r FROM hashed WHERE k = key; RETURN r; END';
	ANALYZE});

sub hits { return session_count($client, 'plan_cache_entries', 'partition_hits'); }
sub run { return rows_of($client->exchange(@_, Execute(), Sync())); }

$client->exchange(Parse($_, "SELECT v FROM $_ WHERE k = \$1", 23), Sync()) foreach qw(hashed ranged);
my %ways = (
	prepared => sub { run(Bind($_[0], [ $_[1] ])) },
	unnamed => sub { run(Parse('', "SELECT v FROM $_[0] WHERE k = \$1"), Bind('', [ $_[1] ])) },
	simple => sub { $client->query_safe("SELECT v FROM $_[0] WHERE k = $_[1] LIMIT 21") });

my $locked = "SELECT string_agg(relname, ' ' ORDER BY relname) FROM pg_locks JOIN pg_class c ON c.oid = relation
	WHERE relkind IN ('r', 'p') AND relnamespace = 'public'::regnamespace";

foreach my $way (sort keys %ways)
{
	# Stock gives the prepared lookup in "ranged" a generic plan, and that is left alone.
	foreach my $table ('hashed', $way eq 'prepared' ? () : 'ranged')
	{
		my @keys = map { 1 + $_ * 37 } 0 .. 215;
		$ways{$way}->($table, $_) foreach @keys, @keys;
		my $before = hits();
		is_deeply([ map { $ways{$way}->($table, $_) } @keys ], [ map { "v$_" } @keys ],
			"$way, $table: each row is found");
		is(hits() - $before, scalar @keys, 'by a remembered plan');

		my $home = $other->query_safe("SELECT tableoid::regclass FROM $table WHERE k = 3000");
		$client->query_safe('BEGIN');
		$ways{$way}->($table, 3000);
		is($other->query_safe($locked), $table eq 'hashed' ? "hashed $home" : "mid $home ranged",
			'which locks only the way to its partition');
		$client->query_safe('COMMIT');
	}
}

my $before = hits();
is($client->query_safe("SELECT count(*) FROM generate_series(1, 600) k WHERE in_plpgsql(k) = 'v' || k"),
	600, 'PL/pgSQL');
cmp_ok(hits() - $before, '>', 200, 'has them too');

$before = hits();
is( join(' ', map { $client->query_safe("SELECT * FROM listed WHERE region = '$_' AND k = 5") } (qw(n s ne w)) x 16),
	join(' ', ('n|5 s|5 ne|5 ') x 16),
	'lists, and a key that has no partition');
cmp_ok(hits() - $before, '>', 8, 'have them too');

$client->query_safe($_) foreach 'SET plan_cache_mode = force_generic_plan', 'BEGIN';
$ways{simple}->('hashed', $_) foreach (3000) x 20;
like($other->query_safe($locked), qr/^hashed hashed_\d+$/, 'force_generic_plan does not reach a simple query');
$client->query_safe('COMMIT; RESET plan_cache_mode');

# A prepared statement's counts and EXPLAIN are stock's.
my %seen;
foreach my $entries (0, 256)
{
	$client->query_safe("SET abreast.plan_cache_entries = $entries");
	foreach my $table (qw(hashed ranged))
	{
		$client->query_safe("PREPARE p(int) AS SELECT v FROM $table WHERE k = \$1");
		$client->query_safe('EXECUTE p(7)') foreach 1 .. 30;
		$seen{$entries} .= $client->query_safe(
			"EXPLAIN EXECUTE p(7);
			 SELECT generic_plans, custom_plans FROM pg_prepared_statements WHERE name = 'p';
			 DEALLOCATE p");
	}
}
like($seen{0}, qr/k = 7.*0\|31/s, 'EXPLAIN EXECUTE and the counts of plans');
is($seen{256}, $seen{0}, "are stock's");

# Partitions come and go.
foreach my $case (
	[ 'ALTER TABLE ranged DETACH PARTITION low', '' ],
	[ "INSERT INTO ranged VALUES (5, 'default')", 'default' ],
	[ 'DELETE FROM rest WHERE k = 5; ALTER TABLE ranged ATTACH PARTITION low FOR VALUES FROM (0) TO (2000)', 'v5' ],
	[ 'TRUNCATE low', '' ],
	[ "DROP TABLE low; INSERT INTO ranged VALUES (5, 'again')", 'again' ])
{
	my ($change, $rows) = @$case;
	foreach my $way (values %ways) { $way->('ranged', 5) foreach 1 .. 30; }
	$other->query_safe($change);
	is($ways{$_}->('ranged', 5), $rows, "$_: $change") foreach sort keys %ways;
}

done_testing();
