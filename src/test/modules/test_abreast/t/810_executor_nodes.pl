
# Copyright (c) 2026, The Abreast Project

# No execution sees anything of the one before.  Each node that can keep rows
# runs on a kept executor while the data, the role, the tenant and work_mem
# change, and must answer as it does in a session with the mechanism off.

use strict;
use warnings FATAL => 'all';

use AbreastTest;
use List::Util qw(uniq);
use SessionPair;
use Test::More;
use WireClient;

my $node = start_primary('main', 'abreast.direct_lookups = off', 'jit = off', 'max_parallel_workers_per_gather = 0');
my $admin = WireClient->new($node);
$admin->query_safe(
	q{CREATE TABLE t (k int PRIMARY KEY, tenant int, owner name, g int, h int, v int, pad text);
	INSERT INTO t SELECT k, k % 2, (ARRAY['alice', 'bob'])[1 + k / 2 % 2], k % 23, k % 31, k, repeat(md5(k::text), 8)
	FROM generate_series(1, 4000) k;
	CREATE INDEX ON t (g);
	CREATE INDEX ON t (h);
	CREATE ROLE alice;
	CREATE ROLE bob;
	GRANT ALL ON t TO alice, bob;
	ALTER TABLE t ENABLE ROW LEVEL SECURITY;
	CREATE POLICY own ON t USING (tenant = (SELECT current_setting('app.tenant')::int)
	                              AND owner = (SELECT current_setting('app.owner')));
	CREATE TABLE u AS SELECT k, k * 3 AS w FROM generate_series(0, 30) k;
	CREATE UNIQUE INDEX ON u (k);
	CREATE TABLE who AS SELECT k, (ARRAY['alice', 'bob'])[1 + k % 2]::name AS owner FROM generate_series(0, 9) k;
	CREATE TABLE pointer AS SELECT k % 8 AS k FROM generate_series(1, 400) k;
	CREATE INDEX ON t USING gist (point(g, v));
	CREATE INDEX ON t USING gist (circle(point(h, v), g / 9.0));
	CREATE TABLE spot AS SELECT k, point(k, 0) AS p FROM generate_series(0, 300) k;
	CREATE INDEX ON spot USING spgist (p);
	CREATE FUNCTION by_row(n int) RETURNS SETOF t LANGUAGE sql AS 'SELECT * FROM t WHERE k < n ORDER BY k';
	CREATE FUNCTION at_once(n int) RETURNS SETOF t LANGUAGE plpgsql
	AS 'BEGIN RETURN QUERY SELECT * FROM t WHERE k < n ORDER BY k; END';
	CREATE FUNCTION untyped() RETURNS record LANGUAGE plpgsql
	AS 'BEGIN RETURN (SELECT (sum(v), current_user) FROM t); END';
	GRANT ALL ON u, who, pointer, spot TO alice, bob;
	ANALYZE});

my $pair = SessionPair->new(
	$node, { 'abreast.executor_reuse' => [qw(on off)] },
	plan_cache_mode => 'force_generic_plan',
	role => 'alice',
	'app.tenant' => 0,
	'app.owner' => 'alice');
my $on = $pair->{sessions}[0];

sub both { return $pair->compare(Query(shift)); }
sub hits { return session_count($on, qw(executor_reuse hits)); }

# Each has the node that its plan must show, the methods to disable, and its text.
my $join = 'SELECT a.k, a.v, b.v FROM t a %s JOIN t b ON b.k = a.k + 4 AND b.pad <> a.pad';
my @cases = (
	[ 'Seq Scan', 'indexscan bitmapscan', 'SELECT v FROM t WHERE g = 3' ],
	[ 'Sort', '', 'SELECT v, pad FROM t ORDER BY pad, k' ],
	[ 'Sort', '', 'SELECT v FROM t ORDER BY v DESC LIMIT 3' ],
	[ 'Limit', '', 'SELECT g, v FROM t ORDER BY g FETCH FIRST 2 ROWS WITH TIES' ],
	[ 'Incremental Sort', 'seqscan bitmapscan sort', 'SELECT g, v FROM t ORDER BY g, v LIMIT 100' ],
	[ 'Aggregate', '', 'SELECT count(*), sum(v), avg(v::numeric), max(pad), array_agg(v) FILTER (WHERE g = 1) FROM t' ],
	[ 'Aggregate', 'presorted_aggregate', "SELECT count(DISTINCT v), string_agg(v::text, ',' ORDER BY pad) FROM t" ],
	[ 'Aggregate', '', 'SELECT count(DISTINCT owner), sum(v) FROM t' ],
	[ 'Aggregate', '', 'SELECT json_object_agg(DISTINCT owner, v) FROM t WHERE k < 9' ],
	[ 'GroupAggregate', 'hashagg', 'SELECT g, sum(v) FROM t GROUP BY g HAVING count(*) > 1 LIMIT 7' ],
	[ 'HashAggregate', 'sort', 'SELECT pad, sum(v), array_agg(g) FROM t GROUP BY pad' ],
	[ 'HashAggregate', 'sort', 'SELECT DISTINCT ARRAY[g, v / 5] FROM t' ],
	[ 'Group', 'hashagg', 'SELECT v FROM t GROUP BY v' ],
	[ 'Unique', 'hashagg', 'SELECT DISTINCT ON (g) g, v FROM t ORDER BY g, k' ],
	[ 'Materialize', 'hashjoin mergejoin', 'SELECT u.k, v FROM u LEFT JOIN t ON t.v + u.k < 40' ],
	[ 'Memoize', 'hashjoin mergejoin material', 'SELECT p.k, t.v FROM pointer p LEFT JOIN t ON t.k = p.k' ],
	[ 'Memoize', '', 'SELECT x.s FROM pointer p, LATERAL (SELECT sum(v) s FROM t WHERE g = p.k) x' ],
	(map { [ 'Hash (\w+ )?Join', 'nestloop mergejoin', sprintf $join, $_ ] } '', 'LEFT'),
	[ 'Hash Full Join', 'mergejoin', 'SELECT u.k, v FROM u FULL JOIN t ON t.v = u.w' ],
	[ 'Merge Full Join', 'hashjoin', 'SELECT a.v, b.v FROM t a FULL JOIN t b ON a.v::text = b.g::text' ],
	[ 'Merge Join', 'nestloop hashjoin', 'SELECT a.v, b.v FROM t a JOIN t b ON a.g = b.h WHERE a.k < 50' ],
	[ 'BitmapOr', 'seqscan indexscan', 'SELECT v FROM t WHERE g = 1 OR h = 2' ],
	[ 'BitmapAnd', 'seqscan indexscan', 'SELECT v FROM t WHERE g = 1 AND h IN (1, 2, 3)' ],
	[ 'Append', '', 'SELECT v FROM t WHERE k < 9 UNION ALL SELECT w FROM u' ],
	[ 'Subquery Scan', '', 'SELECT x FROM (SELECT v FROM t ORDER BY pad LIMIT 5) x WHERE v > 0' ],
	[ 'Values Scan', '', 'SELECT * FROM (VALUES (current_user, 1), (NULL, (SELECT sum(v) FROM t))) x' ],
	[ 'InitPlan', '', 'SELECT ARRAY(SELECT v FROM t WHERE k < 30), EXISTS (SELECT FROM t WHERE v = 4)' ],
	[ 'InitPlan', '', 'SELECT min(k), max(k), (SELECT sum(v) FROM t) FROM t' ],
	[ 'SubPlan', '', 'SELECT k, (SELECT sum(v) FROM t WHERE g = u.k) FROM u' ],
	[ 'hashed SubPlan', '', 'SELECT w FROM u WHERE w NOT IN (SELECT v FROM t)' ],
	[ 'hashed SubPlan', '', 'SELECT k, (k % 23, k) IN (SELECT nullif(g, 3), v FROM t WHERE k < 40) FROM u' ],
	[ 'Merge Append', 'sort', '(SELECT k, v FROM t ORDER BY k) UNION ALL (SELECT k, w FROM u ORDER BY k) ORDER BY k' ],
	[ 'Merge Append', 'sort', '(SELECT pad, v FROM t ORDER BY 1, 2) UNION ALL (SELECT owner::text, k FROM who ORDER BY 1, 2) ORDER BY 1, 2' ],
	[ 'CTE Scan', '', 'WITH c AS (SELECT k, v, pad FROM t) SELECT a.v, b.pad FROM c a JOIN c b ON b.k = a.k + 4' ],
	[ 'CTE Scan', '', 'WITH c AS (SELECT g, v FROM t WHERE k < 99), d AS (SELECT max(v) FROM c)
	                   SELECT (TABLE d), (SELECT sum(v) FROM c WHERE g = u.k) FROM u, d' ],
	[ 'CTE Scan', '', 'SELECT (WITH c AS MATERIALIZED (SELECT v FROM t WHERE g = u.k) SELECT sum(v) FROM c) FROM u' ],
	(map {
		[ 'Recursive Union', '', "WITH RECURSIVE r (n) AS (SELECT v FROM t WHERE k < 30
		  $_ SELECT n + (SELECT w FROM u WHERE k = n % 9 + 1) FROM r WHERE n < 90 AND n NOT IN (SELECT k * 5 FROM u)) TABLE r" ]
	} 'UNION', 'UNION ALL'),
	(map { ([ 'Function Scan', '', "SELECT * FROM $_(3000)" ], [ 'ProjectSet', '', "SELECT $_(w) FROM u LIMIT 40" ]) } qw(by_row at_once)),
	[ 'Function Scan', '', 'SELECT * FROM untyped() AS (total bigint, who name)' ],
	[ 'Function Scan', '', 'SELECT * FROM coalesce((SELECT sum(v) FROM t), 0)' ],
	[ 'Function Scan', '', 'SELECT x.* FROM t, ROWS FROM (generate_series(1, v % 4), jsonb_each(to_jsonb(t))) WITH ORDINALITY x WHERE k < 20' ],
	[ 'ProjectSet', '', 'SELECT v + 1, generate_series(1, v % 3), unnest(ARRAY[g, h, v]), (json_each(to_json(t))).key FROM t WHERE k < 30' ],
	[ 'WindowAgg', '', 'SELECT rank() OVER w, lag(pad, g % 3) OVER w, ntile(3) OVER w, sum(v) OVER w FROM t WINDOW w AS (PARTITION BY k % 3 ORDER BY v)' ],
	[ 'WindowAgg', '', 'SELECT avg(v::numeric) FILTER (WHERE g > 2) OVER w, max(pad) OVER w, count(*) OVER () FROM t
	                    WINDOW w AS (ORDER BY v RANGE BETWEEN (SELECT min(v) FROM t) PRECEDING AND 9 FOLLOWING EXCLUDE TIES)' ],
	[ 'Run Condition', '', 'SELECT * FROM (SELECT v, row_number() OVER (PARTITION BY g ORDER BY k) AS n FROM t) x WHERE n < 3' ],
	[ 'Order By', 'sort', q{SELECT v FROM t ORDER BY point(g, v) <-> '(3, 70)' LIMIT 9} ],
	[ 'Order By', 'sort', 'SELECT v FROM t ORDER BY circle(point(h, v), g / 9.0) <-> point(9, (SELECT min(v) FROM t)) LIMIT 20' ],
	[ 'Index Only Scan using spot', 'sort bitmapscan', 'SELECT p FROM spot ORDER BY p <-> point((SELECT min(v) FROM t), 1) LIMIT 3' ],
	[ 'ROW', '', 'SELECT ROW(k, v)::u FROM t WHERE k < 30' ]);

my @changes = (
	sub { $admin->query_safe('UPDATE t SET v = v + 1 WHERE k < 200') },
	sub { both('SET app.tenant = 1') },
	sub { both('SET app.owner = bob; SET work_mem = 64; SET hash_mem_multiplier = 1') },
	sub { $admin->query_safe('UPDATE t SET v = v - 1 WHERE k < 200') },
	sub { both('RESET app.tenant; RESET app.owner; RESET work_mem; RESET hash_mem_multiplier') });

foreach my $case (@cases)
{
	my ($shown, $disabled, $text) = @$case;
	both("SET enable_$_ = off") foreach split ' ', $disabled;
	$pair->compare(Close('S', 's'), Parse('s', $text), (Bind('s', []), Execute()) x 3, Sync());
	my $plan = $on->query_safe('EXPLAIN (VERBOSE) EXECUTE s');
	my $before = hits();

	# An execution that stops early leaves the most behind.
	my @answers;
	foreach my $change (@changes)
	{
		$pair->compare(Bind('s', []), Execute('', 1), Sync());
		$change->();
		push @answers, rows_of($pair->compare(Bind('s', []), Execute(), Sync()));
	}
	subtest $text => sub {
		like($plan, qr/$shown/, "the plan has $shown");
		cmp_ok(hits() - $before, '>=', 2 * @changes, 'every execution was a hit');
		cmp_ok(scalar uniq(@answers), '>', 2, 'the changes changed the answer');
		is($pair->{differences}, 0, "the answers are stock's");
	};
	$pair->{differences} = 0;
	both("RESET enable_$_") foreach split ' ', $disabled;
}
cmp_ok($on->query_safe('SELECT pg_stat_force_next_flush()') . $on->query_safe('SELECT sum(temp_files) FROM pg_stat_database'),
	'>', 0, 'some executions spilled');
is($admin->query_safe('SELECT count(*) FROM pg_ls_tmpdir()'), 0, 'and left no file');

# Without row security, one plan serves every role.
$pair->compare(
	Parse('role', 'SELECT sum(k) FROM who WHERE owner = (SELECT current_user) AND k IN (SELECT k FROM u) GROUP BY owner'),
	(Bind('role', []), Execute()) x 3, Sync());
my $before = hits();
is(rows_of(both("SET ROLE $_->[0]; EXECUTE role")), $_->[1], "$_->[0] has rows of her own")
  foreach [ bob => 25 ], [ alice => 20 ];
is(hits() - $before, 2, 'from the same executor');

# An aggregate's owner needs the right to call its functions.
$admin->query_safe(
	'CREATE ROLE keeper; CREATE ROLE summers ROLE keeper, alice; ALTER AGGREGATE sum(int) OWNER TO keeper;
	 REVOKE ALL ON FUNCTION int4_sum FROM PUBLIC; GRANT ALL ON FUNCTION int4_sum TO summers');
both('EXECUTE role') foreach 1 .. 12;
$admin->query_safe('REVOKE summers FROM keeper');
like(error_of(both('EXECUTE role')), qr/permission denied for function int4_sum/, "the owner's rights are checked again");
$admin->query_safe('GRANT summers TO keeper');

# A sort that was built to be read once cannot scroll.
$admin->query_safe(
	q{CREATE FUNCTION ends(scrolls bool) RETURNS int LANGUAGE plpgsql AS $$
	DECLARE c SCROLL CURSOR FOR SELECT w FROM u ORDER BY w DESC; n int;
	BEGIN OPEN c; FETCH LAST FROM c INTO n; FETCH PRIOR FROM c INTO n; CLOSE c; RETURN n; END $$});
$before = hits();
is(rows_of(both('SELECT sum(ends(true)) FROM generate_series(1, 10)')), 30, 'a kept sort can scroll');
cmp_ok(hits() - $before, '>', 5, 'and is reused');

# Nor can the store of a CTE or of a function, once it is in a file.
both('SET work_mem = 64');
foreach my $rows ('WITH c AS MATERIALIZED (SELECT generate_series(1, 4000)) TABLE c', 'SELECT * FROM generate_series(1, 4000)')
{
	$admin->query_safe(
		"CREATE OR REPLACE FUNCTION ends(scrolls bool) RETURNS int LANGUAGE plpgsql AS '
		DECLARE c SCROLL CURSOR FOR $rows; n int;
		BEGIN OPEN c; FETCH LAST FROM c INTO n; FETCH RELATIVE -3000 FROM c INTO n; CLOSE c; RETURN n; END'");
	$before = hits();
	is(rows_of(both('SELECT sum(ends(true)) FROM generate_series(1, 9)')), 9000, "$rows can scroll");
	cmp_ok(hits() - $before, '>', 5, 'and is reused');
}
is($pair->{differences}, 0, "these answers are stock's too");

done_testing();
