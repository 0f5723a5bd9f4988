
# Copyright (c) 2026, The Abreast Project

# A plan on several partitions serves the values that have the same survivors, locks
# only those, and ends when the partitions change.

use strict;
use warnings FATAL => 'all';

use AbreastTest;
use List::Util qw(max);
use MeteredClient;
use PlanCacheClient;
use PostgreSQL::Test::Utils;
use Test::More;
use WireClient;

# The self-check would take stock's locks.
my $node = start_primary('main', 'abreast.plan_cache_check = off', 'autovacuum = off');
my ($client, $other, $detacher) = map { PlanCacheClient->new($node) } 1 .. 3;

$other->query_safe(
	q{CREATE TABLE r (k int, v int) PARTITION BY RANGE (k);
	CREATE TABLE r0 PARTITION OF r FOR VALUES FROM (0) TO (10);
	CREATE TABLE r1 PARTITION OF r FOR VALUES FROM (10) TO (20);
	CREATE TABLE r2 PARTITION OF r FOR VALUES FROM (20) TO (40) PARTITION BY RANGE (k);
	CREATE TABLE r2a PARTITION OF r2 FOR VALUES FROM (20) TO (30);
	CREATE TABLE r4 PARTITION OF r FOR VALUES FROM (40) TO (50);
	INSERT INTO r SELECT g, g % 3 FROM generate_series(0, 49) g WHERE g / 10 <> 3;
	CREATE TABLE r2b AS SELECT g AS k, 0 AS v FROM generate_series(30, 39) g;
	CREATE TABLE plain AS SELECT g AS k FROM generate_series(0, 49) g;
	CREATE TABLE days (day date, shard int) PARTITION BY RANGE (day);
	CREATE TABLE past PARTITION OF days FOR VALUES FROM (MINVALUE) TO ('2000-01-01');
	CREATE TABLE present PARTITION OF days FOR VALUES FROM ('2000-01-01') TO ('3000-01-01');
	CREATE TABLE future PARTITION OF days FOR VALUES FROM ('3000-01-01') TO ('4000-01-01');
	CREATE TABLE beyond PARTITION OF days FOR VALUES FROM ('4000-01-01') TO (MAXVALUE);
	INSERT INTO days SELECT make_date(y, 1, 1), y / 100 FROM generate_series(1000, 4900, 100) y WHERE y NOT BETWEEN 2001 AND 2500;
	CREATE TABLE halves (k int) PARTITION BY LIST ((k / 2));
	CREATE TABLE half0 PARTITION OF halves FOR VALUES IN (0, 1);
	CREATE TABLE half2 PARTITION OF halves FOR VALUES IN (2, 3);
	INSERT INTO halves SELECT generate_series(0, 7);
	ANALYZE});

my $range = 'SELECT count(*) FROM r WHERE k >= $1 AND k < $2';
my $locked = "SELECT string_agg(relname, ' ' ORDER BY relname) FROM pg_locks JOIN pg_class c ON c.oid = relation
	WHERE relkind IN ('r', 'p') AND relnamespace = 'public'::regnamespace";

foreach my $way (qw(simple unnamed))
{
	$client->warm($way, $range, [ 12, 25 ], [ 13, 27 ]);
	$client->query_safe('BEGIN');
	is($client->served($way, $range, 19, 22), '3 by bounded', "$way: a range over two partitions");
	is($other->query_safe($locked), 'r r1 r2 r2a', 'locks only those, and the way to them');
	$client->query_safe('COMMIT');
	is($client->served($way, $range, 9, 22), '13 by analysis', 'one that has another partition is planned');
	is($client->served($way, $range, 12, 15), '3 by analysis', 'as is one that has fewer');
}

foreach my $case (
	[ 'a key that follows from a join', 'SELECT sum(r.k) FROM plain p JOIN r USING (k) WHERE p.k = $1', [ [11], [12] ], [15], 15, [45], 45 ],
	[ 'a list', 'SELECT sum(k) FROM r WHERE k IN ($1, $2)', [ [ 1, 41 ], [ 2, 43 ] ], [ 44, 3 ], 47, [ 44, 13 ], 57 ],
	[
		'one table twice', 'SELECT (SELECT sum(k) FROM r WHERE k = $1) - (SELECT sum(k) FROM r WHERE k = $2)',
		[ [ 41, 1 ], [ 43, 2 ] ], [ 45, 5 ], 40, [ 5, 45 ], -40
	],
	[ 'a computed key', 'SELECT sum(k) FROM r WHERE k = $1::bigint * 2', [ [5], [6] ], [9], 18, [4], 8 ],
	[ 'a key of an expression', 'SELECT sum(k) FROM halves WHERE k / 2 = $1', [ [0], [1] ], [1], 5, [2], 9 ],
	[
		'pruning when the executor starts', 'SELECT sum(shard) FROM days WHERE day > current_date AND day < $1',
		[ ["'3050-01-01'"], ["'3150-01-01'"] ], ["'3250-01-01'"], 203, ["'4050-01-01'"], 495
	],
	[
		'pruning by the row of a subquery', 'SELECT sum((SELECT sum(r.k) FROM r WHERE r.k = p.k AND r.k < $1)) FROM generate_series(9, 12) p (k)',
		[ [11], [12] ], [13], 42, [10], 9
	])
{
	my ($name, $text, $usual, $same, $rows, $others, $other_rows) = @$case;
	$client->warm('unnamed', $text, @$usual) foreach 1 .. 2;
	$client->warm('unnamed', $text, $same) if $name =~ /row of/;
	like($client->served('unnamed', $text, @$same), qr/^$rows by (bounded|estimate)/, $name);
	is($client->served('unnamed', $text, @$others), "$other_rows by analysis", 'but not for other partitions');
}

my $no_key = 'SELECT count(*) FROM r WHERE v = $1';
$client->warm('simple', $no_key, [0], [1]);
is($client->served('simple', $no_key, 2), '13 by bounded', 'no key at all');

# An empty range excludes its partition, and must not make the values pinned.
my $between = 'SELECT count(*) FROM r WHERE k > $1 AND k < $2';
$client->warm('simple', $between, [ 5, 3 ], [ 7, 2 ]);
$client->warm('simple', $between, [ 1, 5 ], [ 2, 7 ]) foreach 1 .. 2;
is($client->served('simple', $between, 3, 9), '5 by bounded', 'empty ranges do not spoil the others');
is($client->served('simple', $between, 8, 4), '0 by bounded', 'and can use their plan');

# Attaching needs no lock that a reader holds, so only an invalidation tells of it.
foreach my $case ([ $range, [ [ 25, 35 ], [ 24, 36 ] ], [ 28, 33 ], 2, 5 ], [ $no_key, [ [0], [1] ], [0], 13, 23 ])
{
	my ($text, $usual, $values, $before, $after) = @$case;
	$client->warm('simple', $text, @$usual) foreach 1 .. 2;
	$client->query_safe('BEGIN');
	is($client->served('simple', $text, @$values), "$before by bounded", 'a transaction has its locks');
	$other->query_safe('ALTER TABLE r2 ATTACH PARTITION r2b FOR VALUES FROM (30) TO (40)');
	is(rows_of($client->send_as('simple', $text, @$values)), $after, 'and sees a partition that is attached meanwhile');
	$client->query_safe('COMMIT');
	$other->query_safe('ALTER TABLE r2 DETACH PARTITION r2b');
}

# A lock that is not free, on the way to a partition.
$client->warm('simple', $range, [ 12, 25 ], [ 13, 27 ], [ 1, 12 ], [ 2, 13 ]) foreach 1 .. 3;
$other->query_safe('BEGIN; LOCK TABLE ONLY r2');
$client->query_safe("SET lock_timeout = '10ms'");
is($client->served('simple', $range, 3, 14), '11 by bounded', 'a locked table does not stop other partitions');
like($client->served('simple', $range, 14, 24), qr/lock timeout/, 'and its own wait, as on stock');
$client->query_safe('RESET lock_timeout');
$other->query_safe('COMMIT');

# While a detach is pending, the partition counts only for older snapshots.
$client->query_safe('BEGIN ISOLATION LEVEL REPEATABLE READ');
is($client->served('simple', $range, 3, 14), '11 by bounded', 'a snapshot is older than a detach');
my $pid = $detacher->query_safe('SELECT pg_backend_pid()');
print { $detacher->{socket} } Query('ALTER TABLE r DETACH PARTITION r1 CONCURRENTLY');
$node->poll_query_until('postgres', 'SELECT bool_or(inhdetachpending) FROM pg_inherits') or die 'no detach is pending';
$other->query_safe("SELECT pg_cancel_backend($pid)");
like(error_of($detacher->exchange()), qr/canceling/, 'which stays pending');

foreach my $rows (11, 7)
{
	my %count = $client->counted('plan_cache_entries', sub { $client->warm('simple', $range, [ 1, 12 ], [ 2, 13 ]) foreach 1 .. 3 });
	is($client->served('simple', $range, 3, 14), "$rows by analysis", "the statement is planned, and finds $rows rows");
	cmp_ok($count{declined_partitions}, '>', 0, 'for that reason');
	$client->query_safe('COMMIT') if $rows == 11;
}
$other->query_safe('ALTER TABLE r DETACH PARTITION r1 FINALIZE');
$client->warm('simple', $range, [ 1, 12 ], [ 2, 13 ]) foreach 1 .. 2;
is($client->served('simple', $range, 3, 14), '7 by bounded', 'until the detach is finished');

# A window that slides over partitions, which have estimates of their own.
$other->query_safe('CREATE TABLE wide (at int, device int, pad char(60)) PARTITION BY RANGE (at); CREATE INDEX ON wide (device, at)');
$other->query_safe("CREATE TABLE wide$_ PARTITION OF wide FOR VALUES FROM (${_}000) TO (${_}000 + 1000)") foreach 1 .. 5;
$other->query_safe("INSERT INTO wide SELECT g, g % 50, '' FROM generate_series(1000, 5999) g; ANALYZE wide");
my $window = 'SELECT count(pad) FROM wide WHERE device = $1 AND at >= $2 AND at < $3';
my $slide = sub {
	my @wrong = grep { rows_of($client->send_as('unnamed', $window, $_ % 50, 1001 + $_ * 617 % 999, 4001 + $_ * 617 % 999)) != 60 } @_;
	die "wrong counts for @wrong" if @wrong;
};
$slide->(1 .. 150);
my %count = $client->counted('plan_cache_entries', sub { $slide->(151 .. 200) });
cmp_ok($count{estimate_hits}, '>', 35, 'the evidence of a sliding window covers most of it');

# The partitions share their tolerance of growth, but none may grow by much.
my @usual = (7, 1500, 4500);
$client->warm('unnamed', $window, \@usual);
$other->query_safe("INSERT INTO wide SELECT 2000, -1, '' FROM generate_series(1, 200)");
is($client->served('unnamed', $window, @usual), '60 by estimate', 'one partition of four grows by a fifth');
$other->query_safe("INSERT INTO wide SELECT 2000, -1, '' FROM generate_series(1, 500)");
is($client->served('unnamed', $window, @usual), '60 by analysis', 'and then by more than half');

# Each partition's index is read for the end that a bound is beyond.  Those pages are
# most of this statement's, and a trial must not read them again (PLANCACHE-21).
my ($metered, $stock) = map { $_->watch(map { "wide$_" } 1 .. 5) } MeteredClient->pair($node);
$other->query_safe('DROP INDEX wide_device_at_idx; CREATE INDEX ON wide (at); CREATE INDEX ON wide (device); ANALYZE wide');
my $absent = 'SELECT count(pad) FROM wide WHERE device = $1 AND at >= $2 AND at < $3';
my @lists = map { [ 100 + $_, $_, 7000 + $_ ] } 1 .. 30;
my @pages;
%count = $metered->counted('plan_cache_entries', sub { @pages = $metered->pages('unnamed', $absent, @lists) });
cmp_ok($count{estimate_hits}, '>', 0, 'a range beyond both ends of each partition is learned');
cmp_ok(max(@pages), '<=', 2 * max($stock->pages('unnamed', $absent, @lists[ 0, 1 ])), "with at most twice stock's pages");

# A miss has a list pruned twice, so long lists whose sets never repeat are soon tested
# only now and then (PLANCACHE-12).  Each bit of a number chooses a partition.
$other->query_safe('CREATE TABLE bits (k int) PARTITION BY LIST (k)');
$other->query_safe("CREATE TABLE bit$_ PARTITION OF bits FOR VALUES IN ($_); INSERT INTO bits VALUES ($_)") foreach 0 .. 6;
foreach my $case ([ 'short', 7, '==', 'are all tested' ], [ 'long', 20, '<', 'are not' ])
{
	my ($name, $length, $comparison, $outcome) = @$case;
	my $text = "SELECT count(*) AS $name FROM bits WHERE k = ANY (\$1)";
	my $list = sub {
		my ($number) = @_;
		my @keys = grep { $number >> $_ & 1 } 0 .. 6;
		return "'{" . join(',', map { $keys[ $_ % @keys ] } 1 .. $length) . "}'";
	};
	$client->warm('unnamed', $text, [ $list->(1) ], [ $list->(2) ]) foreach 1 .. 2;
	$client->send_as('unnamed', $text, $list->($_)) foreach 3 .. 74;
	%count = $client->counted('plan_cache_entries', sub { $client->warm('unnamed', $text, [ $list->(1) ]) });
	cmp_ok($count{partition_hits}, $comparison, 24, "after many misses, $name lists $outcome");
	cmp_ok($count{partition_hits}, '>', 0, 'and are served again');
}

done_testing();
