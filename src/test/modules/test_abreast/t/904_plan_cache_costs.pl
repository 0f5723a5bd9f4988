
# Copyright (c) 2026, The Abreast Project

# The plan cache runs no plan that is much worse than stock's, and keeps to its memory.

use strict;
use warnings FATAL => 'all';

use AbreastTest;
use PlanCacheClient;
use PostgreSQL::Test::Utils;
use Test::More;
use WireClient;

my $node = start_primary('main', 'abreast.plan_cache_check = off', "shared_preload_libraries = 'pg_stat_statements'");
my ($client, $stock) = map { PlanCacheClient->new($node, 'abreast.plan_cache_entries' => $_) } 256, 0;
$stock->query_safe(
	q{CREATE EXTENSION pg_stat_statements;
	CREATE TABLE skewed (id int PRIMARY KEY, a int, b int, c int, state text, doc jsonb, pad text);
	INSERT INTO skewed SELECT g, CASE WHEN g % 4 = 0 THEN 0 ELSE g END, g, 1,
	  CASE WHEN g % 5000 = 0 THEN 'pending' ELSE 's' || g % 3 END, jsonb_build_object('x', g, 'y', g, 'z', g), repeat('p', 40)
	FROM generate_series(1, 20000) g;
	CREATE UNIQUE INDEX ON skewed (b, a) INCLUDE (pad);
	CREATE INDEX ON skewed (a, c);
	CREATE INDEX ON skewed (id) WHERE state = 'pending';
	CREATE INDEX ON skewed ((doc->>'z'));
	CREATE TABLE other (id int PRIMARY KEY, v int);
	INSERT INTO other SELECT g, g FROM generate_series(1, 20000) g;
	CREATE TABLE small AS SELECT 22 * g AS ref, CASE WHEN g < 20 THEN g ELSE 0 END AS kind FROM generate_series(1, 900) g;
	CREATE TABLE growing (id int PRIMARY KEY, v int);
	INSERT INTO growing VALUES (1, 1);
	ANALYZE});

# The pages that one execution touches.
sub pages
{
	my ($session, @statement) = @_;
	$stock->query_safe('SELECT pg_stat_statements_reset()');
	$session->send_as(@statement);
	return $stock->query_safe(
		"SELECT sum(shared_blks_hit + shared_blks_read) FROM pg_stat_statements WHERE query !~ 'pg_stat'");
}

my $join = 'SELECT sum(v) FROM skewed s JOIN other o ON o.id = s.b WHERE';
my $grow = 'INSERT INTO growing SELECT g, g FROM generate_series(2, 20000) g';
foreach my $case (
	[ 'part of a unique key', 'SELECT state FROM skewed WHERE a = $1 AND b = $2 AND c = 1', [ 1, 1 ], [ 2, 2 ], [ 0, 4 ] ],
	[ 'a common value after rare ones', "$join a = \$1", [1], [2], [0] ],
	[ 'a rare value after common ones', "$join a = \$1 AND s.id > \$2", [ 0, 0 ], [ 0, 1 ], [ 1, 0 ] ],
	[ 'a wide range after narrow ones', "$join s.id BETWEEN \$1 AND \$2", [ 500, 505 ], [ 600, 605 ], [ 500, 15000 ] ],
	[ 'a narrow range after wide ones', "$join s.id > \$1", [500], [600], [19990] ],
	[ 'a long list after short ones', "$join s.id = ANY (\$1)", ["'{1}'"], ["'{2}'"], [ "'{" . join(',', 1 .. 2500) . "}'" ] ],
	[
		'a larger LIMIT', 'SELECT v FROM skewed s JOIN other o ON o.id = s.b WHERE s.id > $1 ORDER BY s.id LIMIT $2',
		[ 1, 1 ], [ 2, 1 ], [ 1, 19000 ]
	],
	[ 'a partial index', "SELECT count(*) FROM skewed WHERE state = \$1", ["'none'"], ["'other'"], ["'pending'"] ],
	[ 'an expression index', "SELECT id FROM skewed WHERE doc->>\$1 = '7'", ["'x'"], ["'y'"], ["'z'"] ],
	[ 'many searches of a key', 'SELECT sum(o.v) FROM small s JOIN other o ON o.id = s.ref WHERE kind = $1', [1], [2], [0] ],
	[ 'a table that has grown', 'SELECT v FROM growing WHERE id = $1', [1], [2], [3], $grow ])
{
	my ($name, $text, $first, $second, $last, $change) = @$case;
	$client->warm($_, $text, $first, $second), $client->warm($_, $text, $first, $second) foreach qw(simple unnamed);
	unlike($client->served('simple', $text, @$first), qr/ by (stock|analysis)$/, "$name: a plan is remembered");
	$stock->query_safe($change) if $change;
	$stock->send_as('simple', $text, @$last);
	my $limit = 3 * pages($stock, 'simple', $text, @$last) + 20;
	cmp_ok(pages($client, $_, $text, @$last), '<=', $limit, "and $_ gets a fit one") foreach qw(simple unnamed);
}

# The planner does something with these values that no class follows.
$_->query_safe('SET app.mode = common') foreach $client, $stock;
foreach my $case (
	[
		'a CASE of a setting', "SELECT max(pad) FROM skewed WHERE a = CASE current_setting('app.mode') WHEN 'common' THEN 0 ELSE 1 END",
		[], [], 'SET app.mode = rare'
	],
	[ 'an inverted range', 'SELECT id FROM skewed WHERE b BETWEEN $1 AND $2 ORDER BY id LIMIT 1', [ 9000, 5000 ], [ 19000, 19001 ] ],
	[
		"a range past the column's end", 'SELECT sum(v) FROM skewed s JOIN other o ON o.id = s.a WHERE s.id > 20000',
		[], [], undef, 'INSERT INTO skewed (id, a) SELECT g, g - 20000 FROM generate_series(20001, 24000) g'
	])
{
	my ($name, $text, $first, $last, $setting, $change) = @$case;
	$client->warm('simple', $text, map { my $n = $_; [ map { $_ + $n } @$first ] } 1, 2);
	$_->query_safe($setting) foreach $setting ? ($client, $stock) : ();
	$stock->query_safe($change) if $change;
	like($client->served('simple', $text, @$last), qr/ by analysis$/, "$name is planned anew");
}

# Statistics can change while the table's size does not.
my $by_a = "$join a = \$1 AND c = 1";
$client->warm('simple', $by_a, [1], [2]);
$stock->query_safe('ANALYZE skewed');
like($client->served('simple', $by_a, 3), qr/ by (stock|analysis)$/, 'ANALYZE ends a plan that rests on statistics');

sub context_bytes
{
	return shift->query_safe('SELECT sum(total_bytes) FROM pg_backend_memory_contexts');
}

sub stays_within_limit
{
	my ($name, $load) = @_;
	my @sessions = map {
		PlanCacheClient->new(
			$node,
			'abreast.plan_cache_entries' => $_,
			'abreast.executor_reuse' => $_ ? 1 : 0,
			'abreast.statement_cache_size' => '8MB')
	} 256, 0;
	$load->($_) foreach @sessions;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	cmp_ok(context_bytes($sessions[0]) - context_bytes($sessions[1]), '<', 9 * 1024 * 1024, $name);
	return;
}

$stock->query_safe('CREATE TABLE wide (id int PRIMARY KEY, '
	  . join(', ', map { "c$_ int" } 1 .. 200)
	  . '); INSERT INTO wide SELECT generate_series(1, 3000); ANALYZE wide;
	CREATE TABLE parts (id int PRIMARY KEY, v text) PARTITION BY HASH (id)');
$stock->query_safe("CREATE TABLE parts_$_ PARTITION OF parts FOR VALUES WITH (MODULUS 32, REMAINDER $_)") foreach 0 .. 31;
stays_within_limit(
	'lookups of a wide table',
	sub {
		my $session = shift;
		foreach my $n (1 .. 64) { $session->send_as('simple', "SELECT *, 0 AS n$n FROM wide WHERE id = $_") foreach 1 .. 11; }
	});
stays_within_limit(
	'large constants',
	sub {
		my $session = shift;
		foreach my $n (1 .. 6)
		{
			$session->send_as('simple', "SELECT v::text = repeat('x', 3000000) AS n$n FROM other WHERE id = $_") foreach 1 .. 10;
		}
	});
stays_within_limit(
	'a large statement on many partitions',
	sub {
		my $session = shift;
		$session->send_as('prepared', "SELECT id FROM parts WHERE id = \$1 AND v <> '" . 'x' x 400_000 . "'", $_) foreach 1 .. 150;
	});

# Learning must pay for itself.
my %count = $client->counted('plan_cache_entries',
	sub { $client->send_as('simple', "SELECT v AS twice$_ FROM other WHERE id = 1") foreach (1 .. 20) x 2 });
is($count{admissions}, 0, 'a statement that is seen twice is not learned');

my $cycler = PlanCacheClient->new($node, 'abreast.plan_cache_entries' => 256);
my $cycle = sub { $cycler->send_as('simple', "SELECT v AS c$_ FROM other WHERE id = \$1", 1 + int rand 1000) foreach 1 .. 256 };
srand(test_seed());
$cycle->() foreach 1 .. 11;
%count = $cycler->counted('plan_cache_entries', $cycle);
is($count{bounded_hits}, 256, 'a working set that fits hits every time');

done_testing();
