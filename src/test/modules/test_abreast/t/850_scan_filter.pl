
# Copyright (c) 2026, The Abreast Project

# A sequential scan gives the same rows, errors and statistics with its filter.

use strict;
use warnings FATAL => 'all';

use AbreastTest;
use PostgreSQL::Test::Utils;
use SessionPair;
use Test::More;
use WireClient;

srand(test_seed());

my $node = start_primary('main', 'jit = off');

# ICU needs this encoding, and the cluster's depends on the environment.
$node->safe_psql('postgres', "CREATE DATABASE utf8 ENCODING 'UTF8' LOCALE 'C' TEMPLATE template0");
my $admin = WireClient->new($node, database => 'utf8');

# The tables have nulls, dropped and added columns, padding, and long texts.
$admin->query_safe(
	q{CREATE EXTENSION abreast;
	CREATE TABLE n (flag bool, gone int, s smallint, b bigint, i int);
	INSERT INTO n SELECT nullif(g % 9 > 3, g % 31 = 0), g, nullif(g % 7 - 3, 2), (g % 5 - 2) * 4294967296 + g % 3, g % 11 - 5
	FROM generate_series(1, 400) g;
	ALTER TABLE n ADD late int DEFAULT 3;
	INSERT INTO n SELECT flag, gone, s, b, i, i FROM n LIMIT 200;
	ALTER TABLE n DROP gone;
	INSERT INTO n SELECT * FROM n LIMIT 100;
	DELETE FROM n WHERE i = 4;
	CREATE TABLE words AS SELECT g % 2 = 0 AS flag,
		(ARRAY['a', 'a ', 'A', 'ab', 'abc', '', ' ', NULL, repeat('a', 200), repeat('a', 9000)])[1 + g % 10] AS w
	FROM generate_series(1, 300) g;
	CREATE TABLE varying AS SELECT w::varchar(300) FROM words;
	CREATE TABLE padded AS SELECT flag, w::char(3) FROM words;
	ANALYZE});

my $pair = SessionPair->new($node, { 'abreast.scan_filter' => [qw(on off)] }, enable_hashjoin => 'off',
	enable_mergejoin => 'off', enable_material => 'off', database => 'utf8');
my $on = $pair->{sessions}[0];
my ($int2, $int4, $int8, $text, $bpchar, $varchar) = (21, 23, 20, 25, 1042, 1043);
my @numbers = (-3, -1, 0, 2, 3, 4, 4294967297, -4294967296, undef);
my @words = ('a', 'a ', 'a    ', 'A', 'ab', 'abcd', '', 'a' x 200, 'a' x 9000, undef);

sub both { return $pair->compare(@_); }
sub skipped { return session_count($on, qw(scan_filter rows_skipped)); }

sub check
{
	my ($filters, $query, $type, @values) = @_;
	my $before = skipped();
	both(Close('S', 's'), Parse('s', $query, $type), Sync());
	foreach my $mode (qw(force_generic_plan force_custom_plan))
	{
		both(Query("SET plan_cache_mode = $mode"));
		both(Query('BEGIN'));
		both(Bind('s', [$_]), Execute(), Sync()) foreach @values;
		both(Query("SELECT pg_stat_get_xact_tuples_returned('n'::regclass)"));
		both(Query('ROLLBACK; SELECT pg_stat_force_next_flush()'));
	}
	is($pair->{differences}, 0, "the same answers: $query, type $type");
	is(skipped() > $before ? 'yes' : 'no', $filters, "rows were passed over: $filters");
	$pair->{differences} = 0;
	return;
}

foreach my $type ($int2, $int4, $int8)
{
	my @fitting = grep { $type == $int8 || abs($_ // 0) < 10 } @numbers;
	check('yes', "SELECT ctid, * FROM n WHERE $_ = \$1", $type, @fitting) foreach qw(s b i late);
}
check('yes', 'SELECT i FROM n WHERE $1 = s AND 10 / i > 1', $int4, -3, 1);
check('yes', 'SELECT count(*) FROM n WHERE s = (SELECT $1 + 1)', $int4, 0, 2, undef);
check('yes', 'SELECT g, (SELECT sum(b) FROM n WHERE i = g) FROM generate_series(1, $1) g', $int4, 5);
check('no', 'SELECT i FROM n WHERE s <> $1', $int4, 1);
check('yes', 'SELECT ctid FROM words WHERE w = $1', $text, @words);
check('yes', 'SELECT ctid FROM words WHERE w = $1 COLLATE "C"', $text, @words);
check('yes', 'SELECT ctid FROM varying WHERE w = $1::varchar(2)', $varchar, @words);
check('yes', 'SELECT ctid FROM varying WHERE w = $1', $bpchar, @words);
check('yes', "SELECT ctid FROM padded WHERE w = \$1$_", $bpchar, @words) foreach '', '::char(1)', '::char(5)';

SKIP:
{
	skip 'this build has no ICU', 2 unless check_pg_config('#define USE_ICU 1');
	$admin->query_safe("CREATE COLLATION blind (provider = icu, locale = 'und-u-ks-level2', deterministic = false)");
	check('no', 'SELECT ctid FROM words WHERE w = $1 COLLATE blind', $text, 'a');
}

# A plan does not depend on a collation that it names.
$admin->query_safe('CREATE COLLATION brief FROM "C"');
both(Query(q{SET abreast.executor_reuse = off; PREPARE brief AS SELECT count(*) FROM words WHERE w = 'a' COLLATE brief}));
both(Query('EXECUTE brief'));
$admin->query_safe('DROP COLLATION brief');
is(rows_of($on->exchange(Query('EXECUTE brief'))), 30, 'a statement outlives its collation');
both(Query('RESET abreast.executor_reuse'));

both(Query('BEGIN; DECLARE c SCROLL CURSOR FOR SELECT ctid FROM n WHERE i = 2'));
both(Query('FETCH ' . (int(rand 21) - 8) . ' FROM c')) foreach 1 .. 60;
both(Query('ROLLBACK'));
both(Query('EXPLAIN (ANALYZE, COSTS OFF, TIMING OFF, SUMMARY OFF, BUFFERS OFF) SELECT FROM n WHERE i = 2'));
is($pair->{differences}, 0, 'a cursor scrolls, and EXPLAIN counts the rows that were removed');
$pair->is_used([qw(scan_filter rows_skipped)], 1000);

done_testing();
