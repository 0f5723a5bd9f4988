
# Copyright (c) 2026, The Abreast Project

# Statements that tempt the plan cache to a wrong value, an error of its own or a
# crash.  Each is learned from some values and then served for others, and every
# reply must be stock's.

use strict;
use warnings FATAL => 'all';

use AbreastTest;
use MeteredClient;
use PostgreSQL::Test::Utils;
use Test::More;
use WireClient;

srand(test_seed());

# A self-check reads and sets what the cache holds, and so can hide a fault.
my $node = start_primary('main', 'abreast.plan_cache_check = off', 'restart_after_crash = on');
my @ways = qw(simple unnamed prepared);
my @as_text = qw(simple unnamed);
my $warm = 40;
my ($client, $stock);

# Each case has new sessions, and one that crashes the server does not hide the rest.
sub case
{
	my ($name, $code) = @_;
	($client, $stock) = MeteredClient->pair($node);
	return if eval { $code->(); 1 };
	fail("$name: $@");
	$node->stop('immediate');
	$node->start;
	return;
}

# Send a statement that must succeed to both sessions, with each list of values.
# Returns what the counters of the one with the cache gained.
sub replies_alike
{
	my ($name, $way, $text, @lists) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my @expected = map { $stock->send_as($way, $text, @$_) } @lists;
	die error_of($_) foreach grep { error_of($_) } @expected;
	my @replies;
	my %count = $client->counted('plan_cache_entries', sub { @replies = map { $client->send_as($way, $text, @$_) } @lists });
	my ($first) = grep { $replies[$_] ne $expected[$_] } 0 .. $#lists;
	ok(!defined $first, "$name, $way: the replies are stock's")
	  or diag sprintf('execution %d gave "%s" for "%s"',
		$first + 1, map { error_of($_) || rows_of($_) } $replies[$first], $expected[$first]);
	return %count, plans => $count{bounded_hits} + $count{estimate_hits};
}

case 'intervals', sub {
	$stock->query_safe('CREATE TABLE terms (id int, grace interval)');

	# The qualifier makes no difference to the values that each is learned from.
	my $table = 0;
	foreach my $case (
		[ 'INTERVAL $2 DAY', [ map { "'$_'" } 7, 14, 0 ], "'30'", '30 days' ],
		[ 'INTERVAL $2 DAY', [ map { "'" . '0' x $_ . "'" } 1 .. $warm ], "'30'", '30 days' ],
		[ 'INTERVAL $2 HOUR TO MINUTE', [ map { "'$_:00'" } 1 .. $warm ], "'1:02:03'", '01:02:00' ],
		[ 'INTERVAL $2 MINUTE TO SECOND', [ map { "'0:00:$_'" } 1 .. $warm ], "'1:02'", '00:01:02' ],
		[ '$2::interval(0)', [ map { "'$_ s'" } 1 .. $warm ], "'1.7 s'", '00:00:02' ],
		[ '($2::interval(0)[])[1]', [ map { "'{$_ s}'" } 1 .. $warm ], "'{1.7 s}'", '00:00:02' ],
		[ 'INTERVAL $2', [ map { "'$_ days'" } 1 .. $warm ], "'30'", '00:00:30', 'has no qualifier' ])
	{
		my ($expression, $learned, $value, $stored, $plain) = @$case;
		my $text = 'INSERT INTO terms AS t' . ++$table . " VALUES (\$1, $expression)";
		my $id = 0;
		my $reused = $client->plans_reused(sub { $client->send_as('simple', $text, ++$id, $_) foreach @$learned });
		$client->send_as('simple', $text, 1000 + $table, $value);
		is($stock->query_safe("SELECT grace FROM terms WHERE id = 1000 + $table"),
			$stored, "$expression of $value after $learned->[-1]");
		cmp_ok($reused, '>', 0, 'a plan is remembered where the interval has no qualifier') if $plain;
	}
};

# A longer text moves its strings, and the memory of the last message is used again.
case 'strings of varying length', sub {
	$stock->query_safe('CREATE TABLE p (k int, a text, b text) PARTITION BY HASH (k)');
	$stock->query_safe("CREATE TABLE p$_ PARTITION OF p FOR VALUES WITH (MODULUS 8, REMAINDER $_)") foreach 0 .. 7;
	$stock->query_safe("INSERT INTO p SELECT k, repeat('x', 1 << n), 'y' FROM generate_series(1, 2) k, generate_series(0, 10) n");

	# A string of more than 8 kB goes back to malloc(), where AddressSanitizer sees its use.
	my %lengths = (
		short => [ (map { 2**$_ } 1 .. 10), map { 2**int rand 11 } 1 .. 2 * $warm ],
		long => [ map { 9000 + int rand 3000 } 1 .. 2 * $warm ]);
	foreach my $size (qw(short long))
	{
		foreach my $way (@ways)
		{
			my $key = 0;
			my %count = replies_alike(
				"$size strings on a partitioned table", $way,
				"SELECT count(*) AS $size FROM p WHERE k = \$1 AND a = \$2 AND b = 'y'",
				map { [ 1 + $key++ % 2, "'" . 'x' x $_ . "'" ] } @{ $lengths{$size} });
			cmp_ok($count{plans}, '>', 0, 'and a plan is remembered');
		}
	}
};

# GEQO deletes its memory context after each tour.  A few tours are enough.
case 'GEQO', sub {
	$stock->query_safe(
		"CREATE TABLE t$_ (id int PRIMARY KEY, v int, n text);
		INSERT INTO t$_ SELECT g, g % 10, 'n' || g % 7 FROM generate_series(1, 100) g;
		ANALYZE t$_") foreach 0 .. 11;
	$_->query_safe('SET geqo_pool_size = 4; SET geqo_generations = 2') foreach $client, $stock;
	my $join = join(' ',
		'SELECT count(*) FROM', join(', ', map { "t$_" } 0 .. 11),
		'WHERE', (map { "t$_.id = t" . ($_ + 1) . '.id AND' } 0 .. 10), 't0.id = $1 AND (t0.v = $2 OR t5.v = $3)');
	foreach my $way (@as_text)
	{
		my %count = replies_alike('a join of 12 tables', $way, $join, map { [ $_ + 1, $_ % 10, ($_ + $_ % 3) % 10 ] } 1 .. $warm);
		cmp_ok($count{hits}, '>', 0, 'and it is remembered');
	}
};

# The transaction holds all of the statement's locks, so none of them brings the news.
case 'a new child', sub {
	$stock->query_safe('CREATE TABLE par (k int, v int)');
	$stock->query_safe("CREATE TABLE ch$_ (CHECK (k = $_)) INHERITS (par); INSERT INTO ch$_ SELECT $_, generate_series(1, 1000)")
	  foreach 0 .. 7;
	$stock->query_safe('ANALYZE par, ' . join(', ', map { "ch$_" } 0 .. 7));
	my @statement = ('SELECT count(*) FROM par WHERE k = $1', 3);
	foreach my $way (@ways)
	{
		$client->send_as($way, @statement) foreach 1 .. $warm;
		$client->query_safe('BEGIN');
		like($client->served($way, @statement), qr/^1000 by (bounded|estimate)$/, "$way: a parent has a remembered plan");
		$stock->query_safe('CREATE TABLE late (CHECK (k = 3)) INHERITS (par); INSERT INTO late VALUES (3, 0)');

		# Reading the counters would take a new lock.
		is(rows_of($client->send_as($way, @statement)), 1001, 'and a child that is added during the transaction is read');
		$client->query_safe('COMMIT');
		$stock->query_safe('DROP TABLE late');
	}
};

case 'an immutable function that reads catalogs', sub {
	$stock->query_safe('CREATE TABLE root (k int) PARTITION BY LIST (k); CREATE TABLE leaf (k int)');
	my $text = "SELECT pg_partition_root('public.leaf')::text";
	foreach my $way (@as_text)
	{
		my %count = replies_alike('pg_partition_root() of a plain table', $way, $text, ([]) x $warm);
		cmp_ok($count{hits}, '>', 0, 'and it is remembered');
		$stock->query_safe('ALTER TABLE root ATTACH PARTITION leaf FOR VALUES IN (1)');
		is(rows_of($client->send_as($way, $text)), 'root', 'and it follows ATTACH PARTITION');
		$client->send_as($way, $text) foreach 1 .. $warm;
		$stock->query_safe('ALTER TABLE root DETACH PARTITION leaf');
		is(rows_of($client->send_as($way, $text)), '', 'and DETACH PARTITION');
	}
};

# There is no user mapping, so planning a scan of the child fails before any connection is tried.
case 'a foreign child', sub {
	$stock->query_safe(
		q{CREATE EXTENSION postgres_fdw;
		CREATE SERVER archive FOREIGN DATA WRAPPER postgres_fdw OPTIONS (use_remote_estimate 'true');
		CREATE TABLE ev (y int);
		CREATE TABLE ev_new (CHECK (y >= 2000)) INHERITS (ev);
		CREATE FOREIGN TABLE ev_old (CHECK (y < 2000)) INHERITS (ev) SERVER archive;
		INSERT INTO ev_new SELECT generate_series(2000, 2020)});
	my $text = 'SELECT count(*) FROM ev WHERE y = $1';
	foreach my $way (@as_text)
	{
		my %count = replies_alike('a foreign child that is excluded', $way, $text, map { [ 2000 + $_ ] } 1 .. $warm);
		cmp_ok($count{hits}, '>', 0, 'and it is remembered');
		like(error_of($client->send_as($way, $text, 1999)), qr/^user mapping not found/, 'and one that is not excluded fails');
	}
};

# The depth that fits depends on the build, so it is found first.
case 'deep expressions', sub {
	$stock->query_safe('CREATE TABLE d (a int); INSERT INTO d VALUES (1)');
	$_->query_safe("SET max_stack_depth = '400kB'") foreach $client, $stock;
	my $sum = sub { 'SELECT a' . '+a' x shift() . ' FROM d' };
	foreach my $way (@as_text)
	{
		my ($fits, $fails) = (1, 4096);
		while ($fails - $fits > 1)
		{
			my $depth = int(($fits + $fails) / 2);
			(error_of($stock->send_as($way, $sum->($depth))) ? $fails : $fits) = $depth;
		}
		like(error_of($stock->send_as($way, $sum->($fails))), qr/^stack depth limit/, "$way: a sum can be too deep");
		replies_alike("a sum of $_% of that depth", $way, $sum->(int($fits * $_ / 100)), ([]) x 30) foreach 98, 90, 60;
		my %count = replies_alike('a short sum', $way, $sum->(10), ([]) x $warm);
		cmp_ok($count{plans}, '>', 0, 'and its plan is remembered');
	}
};

done_testing();
