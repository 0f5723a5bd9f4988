
# Copyright (c) 2026, The Abreast Project

# PostgreSQL 18.7 changes how these statements are rewritten, planned or run.  On any
# release, a remembered plan and a kept executor must give that release's own replies.
# See "Moving to PostgreSQL 18.7" in doc/internals/development.md.

use strict;
use warnings FATAL => 'all';

use AbreastTest;
use MeteredClient;
use PostgreSQL::Test::Utils;
use Test::More;
use WireClient;

my $node = start_primary('main');
$node->safe_psql(
	'postgres', q{
	CREATE TABLE account (id int PRIMARY KEY, tenant int, n int);
	INSERT INTO account SELECT g, (g % 7 = 0)::int, g FROM generate_series(1, 5000) g;
	CREATE VIEW own_account AS SELECT * FROM account WHERE tenant = 0 WITH CHECK OPTION;
	CREATE TABLE guarded (LIKE account INCLUDING ALL);
	INSERT INTO guarded TABLE account;
	ALTER TABLE guarded ENABLE ROW LEVEL SECURITY;
	CREATE POLICY own ON guarded USING (tenant = 0);
	CREATE ROLE tenant;
	GRANT ALL ON guarded TO tenant;
	CREATE FUNCTION tell(n int) RETURNS bool LANGUAGE plpgsql AS $$BEGIN RAISE NOTICE 'saw %', n; RETURN true; END$$;

	CREATE TABLE entry (id int PRIMARY KEY, account int, amount int);
	INSERT INTO entry SELECT g, 1 + g % 500, g % 100 FROM generate_series(1, 5000) g;
	CREATE INDEX ON entry (account);

	CREATE TABLE grid (a int, b int, n int) PARTITION BY RANGE (a, b);
	CREATE TABLE grid_low PARTITION OF grid FOR VALUES FROM (1, MINVALUE) TO (1, 3);
	CREATE TABLE grid_high PARTITION OF grid FOR VALUES FROM (1, 5) TO (2, MAXVALUE);
	CREATE TABLE grid_rest PARTITION OF grid DEFAULT;
	INSERT INTO grid SELECT a, b, 10 * a + b FROM generate_series(0, 3) a, generate_series(0, 6) b;

	CREATE TABLE bound AS SELECT g AS low, 10 * g AS high FROM generate_series(1, 3) g;
	CREATE TABLE repeated AS SELECT g % 2 AS k FROM generate_series(1, 100) g;
	CREATE TYPE pair AS (x int, y int);
	CREATE TABLE holder (id int PRIMARY KEY, p pair);
	INSERT INTO holder SELECT g, ROW(g, -g)::pair FROM generate_series(1, 1000) g;
	ANALYZE});

my @numbers = 1 .. 42;

# Send a statement with the values for each number, in a session with the caches and in
# one without.  Compare the replies byte for byte, and return the first session's hits.
sub compare
{
	my ($name, $way, $text, $values, %options) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my ($client, $stock) = MeteredClient->pair($node, %{ $options{settings} // {} });
	my (@different, @rows);
	foreach my $number (@numbers)
	{
		$node->safe_psql('postgres', $options{changes}{$number}) if $options{changes}{$number};
		my @replies;
		foreach my $session ($client, $stock)
		{
			$session->query_safe('BEGIN') if $options{writes};
			push @replies, $session->send_as($way, $text, $values->($number));
			$session->query_safe('ROLLBACK') if $options{writes};
		}
		push @rows, rows_of($replies[1]);
		push @different, "$number: " . join(' and ', map { error_of($_) || rows_of($_) } @replies)
		  if $replies[0] ne $replies[1];
	}
	cmp_ok(scalar(grep { /\d/ } @rows), '>', @numbers / 2, "$name, $way: most executions find rows");
	is(join("\n", @different), '', 'and the caches change no reply');

	my %plans = $client->counters('plan_cache_entries');
	my %executors = $client->counters('executor_reuse');
	return { %plans, plans => $plans{bounded_hits} + $plans{estimate_hits}, executors => $executors{hits} };
}

# The same, for a statement that both caches serve.
sub compare_served
{
	my (@arguments) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my $hits = compare(@arguments);
	ok($hits->{plans} > 0 && $hits->{executors} > 0, 'though plans and executors are used again')
	  or diag explain $hits;
	return;
}

sub plan_of
{
	my ($text, @values) = @_;
	return $node->safe_psql('postgres', 'EXPLAIN (COSTS OFF) ' . $text =~ s/\$(\d+)/$values[$1 - 1]/gr);
}

my $one = sub { return shift };
my $two = sub { return ($_[0], $_[0] + 1000) };

# Every seventh row is hidden.  18.7 tests the view's condition, or the policy, before it
# calls tell().
foreach my $way (qw(simple prepared))
{
	my $upsert = 'VALUES ($1, 0, $2) ON CONFLICT (id) DO UPDATE SET n = t.n + excluded.n WHERE tell(t.n) RETURNING n';
	my $hits = compare('an upsert through a view', $way, "INSERT INTO own_account AS t $upsert", $two, writes => 1);
	cmp_ok($hits->{executors}, '>', 0, 'though executors are kept');
	$hits = compare(
		'an upsert under row security', $way, "INSERT INTO guarded AS t $upsert", $two,
		writes => 1,
		settings => { role => 'tenant' });
	cmp_ok($hits->{executors}, '>', 0, 'though executors are kept');
}

# For each of these joins, 18.7's query_planner() discards its work and starts again.
my $entries = 'SELECT count(*), sum(e.amount) FROM entry e';
foreach my $case (
	[ 'a left join', "$entries LEFT JOIN account a ON a.id = e.account WHERE e.account = \$1 AND e.id < \$2", qr/Join|Loop/ ],
	[
		'a join with a subquery',
		"$entries LEFT JOIN (SELECT DISTINCT n FROM account WHERE id < \$2) a ON a.n = e.id WHERE e.account = \$1",
		qr/Join|Loop/
	],
	[ 'a self-join', "$entries JOIN entry f USING (id) WHERE e.account = \$1 AND f.amount < \$2", qr/Join|Loop/ ],
	[ 'a semijoin', "$entries WHERE e.id IN (SELECT id FROM account WHERE n <> \$2) AND e.account = \$1", qr/Semi/ ])
{
	my ($name, $text, $join) = @$case;
	unlike(plan_of($text, 1, 1001), $join, "the planner simplifies $name");
	compare_served($name, 'simple', $text, $two);
}

# The planner compares the two values before it removes the join, so in each pass.
compare_served(
	'two values for one column',
	'simple',
	"$entries LEFT JOIN account a ON a.id = e.account WHERE e.id = \$1 AND e.id = \$2",
	sub { return ($_[0], $_[0] > 35 ? $_[0] : $_[0] + 1) });

# 18.7 adds an entry to the range table for this join.
compare_served('an antijoin', 'simple',
	"$entries WHERE e.id = \$1 AND NOT EXISTS (SELECT FROM account WHERE id = e.account AND n = \$2)", $two);

# 18.7 changes pruning by a part of a key, for which the plan cache calls the same code.
my $cell = sub { return ($_[0] % 4, $_[0] % 7) };
my $hits = compare('a whole partition key', 'simple', 'SELECT n FROM grid WHERE a = $1 AND b = $2', $cell);
cmp_ok($hits->{partition_hits}, '>', 0, 'by plans on partitions');
$hits = compare('a part of the key', 'simple', 'SELECT sum(n) FROM grid WHERE a = $1 AND b >= $2', $cell);
cmp_ok($hits->{partition_hits}, '>', 0, 'by such plans too');

# This subplan's table is built again for each outer row, and must be for each execution.
my $hashed = 'SELECT (SELECT count(*) + $2 FROM bound i WHERE i.high NOT IN
	(SELECT n + $1 FROM account WHERE id = b.low)) FROM bound b';
like(plan_of($hashed, 1, 2), qr/hashed SubPlan/, 'a subplan is hashed');
compare_served('a hashed subplan', 'simple', $hashed, $two);

# Memoize's key is "r.k + $1", and it must forget its rows when b.high changes.  That is
# the executor's parameter 1, which 18.6 would confuse with our $1.
my $memoized = 'SELECT cardinality(ARRAY(SELECT s.x + b.low FROM repeated r LEFT JOIN LATERAL
	(SELECT r.k + $1 AS x FROM entry WHERE id <= b.high) s ON true)) FROM bound b';
like(plan_of($memoized, 5), qr/Cache Key: \(r\.k \+ 5\)/, 'a value is in the key of a Memoize node');
compare('that key', $_, $memoized, $one) foreach qw(simple unnamed);
$hits = compare('a value outside the key', 'simple', $memoized =~ s/ \+ \$1//r =~ s/b\.low/b.low + \$1/r, $one);
cmp_ok($hits->{plans}, '>', 0, 'though that plan is remembered');

# 18.7 stamps each composite value with the version of its type.
compare_served(
	'a composite type that changes',
	'simple',
	'SELECT h, p, (p).x, ROW(p, id) FROM holder h WHERE id = $1',
	$one,
	changes => { 20 => 'ALTER TYPE pair ADD ATTRIBUTE z text', 40 => 'ALTER TYPE pair DROP ATTRIBUTE y' });

done_testing();
