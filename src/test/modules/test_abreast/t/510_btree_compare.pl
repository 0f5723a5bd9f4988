
# Copyright (c) 2026, The Abreast Project

# Every kind of search of every kind of integer index gives what a scan of the
# table gives, with inline comparison and the copies on and off.

use strict;
use warnings FATAL => 'all';

use AbreastTest;
use PostgreSQL::Test::Utils;
use Test::More;

my $seed = test_seed();
my $node = start_primary('main', 'jit = off');

sub sql { return $node->safe_psql('postgres', shift); }

my %limits = (
	int2 => [ -32768, 32767 ],
	int4 => [ '-2147483648', '2147483647' ],
	int8 => [ '-9223372036854775808', '9223372036854775807' ],
	oid => [ 0, '4294967295' ]);

# For each probe and operator, the nearest key that matches, and how many are
# equal.  Returns a digest.
sql(q{
CREATE FUNCTION answers(probe_type text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE digest text;
BEGIN
	EXECUTE format($q$
		SELECT md5(array_agg((
			(SELECT k FROM t WHERE k < p ORDER BY k DESC LIMIT 1),
			(SELECT k FROM t WHERE k <= p ORDER BY k DESC LIMIT 1),
			(SELECT k FROM t WHERE k >= p ORDER BY k LIMIT 1),
			(SELECT k FROM t WHERE k > p ORDER BY k LIMIT 1),
			(SELECT count(*) FROM t WHERE k = p),
			(SELECT count(*) FROM t WHERE k = p AND j = 1),
			(SELECT count(*) FROM t WHERE k = ANY (ARRAY[p, '7'])),
			(SELECT count(*) FROM t WHERE k IS NULL AND p IS NOT NULL)) ORDER BY p)::text)
		FROM probes_%s$q$, probe_type) INTO digest;
	RETURN digest;
END $$});

# Each layout of a copy: packed, and not packed for each of the reasons.
my @shapes = (
	[ 'unique', '(k)', '' ],
	[ 'descending', '(k DESC) INCLUDE (j)', '' ],
	[
		'nulls and duplicates', '(k)',
		"INSERT INTO t SELECT v, g % 3 FROM generate_series(1, 300) g, (VALUES (NULL), ('7'::TYPE)) d(v)"
	],
	[ 'two columns', '(k DESC, j)', 'UPDATE t SET j = NULL WHERE j = 2' ]);

foreach my $type (sort keys %limits)
{
	my ($min, $max) = @{ $limits{$type} };
	my @probe_types = $type eq 'oid' ? ('oid') : qw(int2 int4 int8);

	# A dense run, so that some probes equal pivots, and keys all over the range.
	sql("DROP TABLE IF EXISTS t, probes_int2, probes_int4, probes_int8;
		 SELECT setseed(1.0 / (1 + $seed));
		 CREATE TABLE t AS SELECT k::int8::$type, (abs(k) % 3)::int AS j FROM
		   (SELECT generate_series(0, 150)::numeric UNION VALUES ($min), ($max)
			UNION SELECT random(($min)::numeric, $max) FROM generate_series(1, 150)) v(k)");
	foreach my $probe_type (@probe_types)
	{
		my ($low, $high) = @{ $limits{$probe_type} };
		sql("CREATE TABLE probes_$probe_type AS SELECT p::int8::$probe_type FROM
			   (SELECT generate_series(-1, 80)::numeric UNION VALUES ($low), ($high), ($min), ($max)
				UNION (SELECT k::int8 FROM t ORDER BY random() LIMIT 20)) v(p)
			 WHERE p BETWEEN $low AND $high");
	}
	my $answers = 'SELECT ' . join(', ', map { "answers('$_')" } @probe_types) . ';';
	my $indexed = 'SET enable_seqscan = off; SET enable_bitmapscan = off; SET enable_sort = off;';
	my $expected;

	foreach my $shape (@shapes)
	{
		my ($name, $columns, $change) = @$shape;

		sql('DROP INDEX IF EXISTS i; ' . $change =~ s/TYPE/$type/r);
		$expected = sql($answers) if $change || !defined $expected;
		sql("CREATE INDEX i ON t $columns WITH (fillfactor = 10, deduplicate_items = off)");

		is( sql("$indexed $answers
				 SET abreast.btree_fast_compare = off; $answers
				 RESET abreast.btree_fast_compare; SET abreast.btree_cache_size = 0; $answers
				 SELECT bool_and(session > 500) FROM abreast_counters
				 WHERE counter = 'inline_searches' OR (mechanism, counter) = ('btree_cache_size', 'hits')"),
			"$expected\n$expected\n$expected\nt",
			"$type, $name");
	}

	is( $node->psql(
			'postgres',
			"CREATE INDEX ON t (k);
			 INSERT INTO t SELECT t.* FROM t, generate_series(1, 3) ORDER BY random();
			 SET abreast.btree_fast_compare = off;
			 SELECT bt_index_parent_check(indexrelid, true, true) FROM pg_index
			 WHERE indrelid = 't'::regclass"),
		0,
		"$type: inserts leave the indexes in order");
}

# The function is recognized, not the type.
sql(q{
CREATE FUNCTION reversed(int, int) RETURNS int LANGUAGE sql IMMUTABLE RETURN btint4cmp($2, $1);
CREATE OPERATOR CLASS backwards FOR TYPE int USING btree AS
	OPERATOR 1 >, OPERATOR 2 >=, OPERATOR 3 =, OPERATOR 4 <=, OPERATOR 5 <,
	FUNCTION 1 reversed(int, int);
CREATE TABLE r AS SELECT generate_series(1, 1000) k;
CREATE INDEX ON r (k backwards);
});
is( sql('SET enable_seqscan = off;
		 SELECT count((SELECT k FROM r WHERE k = g)) FROM generate_series(1, 1000, 5) g'),
	200, 'an operator class with a function of its own keeps its order');

# Full leaves, on which a search starts with a guess: right, near and far off.
foreach my $keys ('g', '3 * g', 'g * g', 'g + g / 50 * 1000', 'g * 6000000000000000', 'g / 2')
{
	my $check = "SELECT count(*) FROM generate_series(-1, 1501) g, LATERAL (VALUES ($keys), ($keys + 1)) v(p)
		WHERE (SELECT k FROM s WHERE k >= p ORDER BY k LIMIT 1) < p
		   OR (SELECT k FROM s WHERE k < p ORDER BY k DESC LIMIT 1) >= p
		   OR p = $keys AND g BETWEEN 0 AND 1500 AND (SELECT k FROM s WHERE k = p LIMIT 1) IS NULL";
	is( sql("SET enable_seqscan = off; SET enable_bitmapscan = off;
			 CREATE TEMP TABLE s AS SELECT ($keys)::int8 AS k FROM generate_series(0, 1500) g;
			 CREATE INDEX up ON s (k); $check; DROP INDEX up; CREATE INDEX ON s (k DESC); $check"),
		"0\n0", "keys of the form $keys");
}

# Copies whose keys are evenly spaced up to the middle, and then closer or wider.
foreach my $later_step (1, 4, 9)
{
	is( sql("SET enable_seqscan = off; SET enable_bitmapscan = off;
			 DROP TABLE IF EXISTS e;
			 CREATE TABLE e AS SELECT generate_series(0, 3996, 4) AS k
			   UNION ALL SELECT 4000 + g * $later_step FROM generate_series(0, 499) g;
			 CREATE INDEX ON e (k) WITH (fillfactor = 10);
			 SELECT count((SELECT k FROM e WHERE k = g)) FROM generate_series(-5, 9000) g"),
		1500,
		"keys four apart and then $later_step");
}

my $inline = "SELECT session FROM abreast_counters WHERE counter = 'inline_searches'";
my @counts = split /\n/,
  sql("SET abreast.btree_fast_compare = off; $inline; SELECT answers('oid'); $inline");
is($counts[2], $counts[0], 'with the setting off, nothing is searched inline');

done_testing();
