
# Copyright (c) 2026, The Abreast Project

# Send the same generated messages to a session with kept executors and fast
# paths and to one without, while a third changes data and schema.  The
# replies must be the same, byte for byte.

use strict;
use warnings FATAL => 'all';

use AbreastTest;
use PostgreSQL::Test::Utils;
use SessionPair;
use Test::More;
use WireClient;

srand(test_seed());
my $rounds = $ENV{ABREAST_ROUNDS} // 250;

my $node = start_primary('main', 'abreast.direct_lookups = off');
my $admin = WireClient->new($node);
$admin->query_safe(
	q{CREATE TYPE pair AS (x int, y text);
	CREATE DOMAIN label AS varchar(12);
	CREATE TABLE a (k int PRIMARY KEY, code label UNIQUE, kind int, tags int[],
	                doc jsonb, p pair, big text, at date);
	INSERT INTO a SELECT k, 'c' || k, nullif(k % 300, 7), ARRAY[k % 50, k % 9],
	                     jsonb_build_object('n', k), (k, k::text)::pair,
	                     CASE WHEN k % 10 = 0 THEN repeat(md5(k::text), 300) END,
	                     date '2000-01-01' + k
	FROM generate_series(1, 1500) k;
	CREATE INDEX a_kind ON a (kind, k);
	CREATE INDEX ON a USING gin (tags);
	CREATE INDEX ON a USING hash (at);
	CREATE TABLE b (k bigint PRIMARY KEY, a int, n numeric);
	INSERT INTO b SELECT k, k * 7 % 60, k / 3.0 FROM generate_series(1, 1500) k;
	CREATE VIEW v AS SELECT k, code FROM a WHERE k <> 3;
	CREATE MATERIALIZED VIEW m AS SELECT k, kind FROM a;
	CREATE INDEX ON m (k);
	CREATE FUNCTION f(n int) RETURNS int STABLE LANGUAGE plpgsql
	  AS 'BEGIN RAISE NOTICE ''f %'', n; RETURN n; END';
	CREATE FUNCTION in_sql(key int) RETURNS SETOF int LANGUAGE sql
	  AS 'SELECT k FROM a WHERE kind = key';
	CREATE FUNCTION in_plpgsql(key int) RETURNS text LANGUAGE plpgsql AS
	  'DECLARE r record; result text := ''''; BEGIN
	   FOR r IN SELECT k FROM a WHERE kind = key LOOP
	     DECLARE share int; BEGIN
	       SELECT 100 / (b.k % 5) INTO share FROM b WHERE b.k = r.k;
	       result := result || share;
	     EXCEPTION WHEN division_by_zero THEN result := result || ''!''; END;
	   END LOOP; RETURN result; END';
	CREATE ROLE alice;
	CREATE ROLE readers ROLE alice;
	GRANT SELECT ON a, b, v, m TO readers;
	CREATE POLICY some_rows ON a USING (k % 3 <> 0 AND current_user = 'alice');
	ANALYZE});

my $pair = SessionPair->new(
	$node,
	{
		'abreast.executor_reuse' => [qw(on off)],
		'abreast.lean_statements' => [qw(on off)]
	},
	plan_cache_mode => 'force_generic_plan',
	enable_seqscan => 'off');

sub pick { return $_[ rand @_ ]; }

# Every statement has two integer parameters, and reads "a" unless it says not.
my @columns = (
	'*', 'a.k', 'code, at', 'a', 'big', 'length(big), (p).y',
	'tags[1], doc[\'n\']', 'f(a.k)', '100 / (a.k - $2)',
	'a.k::text::numeric, tags::bigint[]', 'ROW(a.k, code), p IS NULL',
	'greatest(kind, $2), nullif(kind, $2), coalesce(kind, 0)',
	'CASE kind WHEN $2 THEN code END', 'current_user, a.ctid',
	'format(\'%s %L\', at, code), to_jsonb(p)',
	'(SELECT n FROM b WHERE b.k = a.k)', 'in_plpgsql(kind)');
my @conditions = (
	'a.k = $1', 'a.k = $1::bigint', 'code = \'c\' || $1', 'kind = $1',
	'kind = $1 AND a.k > $2', '(kind, a.k) > ($1 + 280, $2)',
	'a.k = ANY (ARRAY[$1, $2, NULL])', 'a.k IN (1, 2, 30)',
	'a.k BETWEEN $1 AND $2', 'kind IS NULL', 'tags @> ARRAY[$1, $2 % 9]',
	'at = date \'2000-01-01\' + $1', 'a.k = f($1)');
my @filters = (
	('') x 6, 'AND kind IS DISTINCT FROM $2', 'AND $2 > 10',
	'AND kind IN (1, 2, 3, 4, 5, 6, 8, 9, 10, 20, 30)',
	'AND a.k NOT IN (SELECT b.a FROM b WHERE b.k < $2)', 'AND kind > (SELECT min(b.a) FROM b WHERE b.k < $2)',
	'AND (code LIKE \'%1\' OR f(kind) > 20)');
my @joins = (
	('') x 4, 'JOIN b ON b.k = a.kind', 'LEFT JOIN b ON b.k = a.k - $2');
my @endings = (
	('') x 4, 'LIMIT 1', 'LIMIT $2 % 4', 'ORDER BY a.k DESC LIMIT 3 OFFSET $2 % 2',
	'ORDER BY code', 'ORDER BY kind, at DESC LIMIT 5', 'ORDER BY at FETCH FIRST 2 ROWS WITH TIES');

sub statement
{
	return pick(
		'SELECT * FROM v WHERE k = $1',
		'SELECT * FROM m WHERE k = $1',
		'SELECT in_sql($1) LIMIT $2',
		'SELECT count(*), max(code), sum(f(k)), array_agg(DISTINCT p) FROM a WHERE k BETWEEN $1 AND $2',
		'SELECT a, avg(n), 1 / (count(*) - $2) FROM b WHERE k < $1 * 5 GROUP BY a',
		'SELECT DISTINCT p FROM a WHERE kind = $1 OR k = $2',
		'SELECT k FROM v WHERE k = $1 UNION SELECT kind FROM m WHERE k < $2',
		'SELECT x.k, b.n FROM (SELECT * FROM a WHERE k < $1) x FULL JOIN (SELECT * FROM b WHERE k < $2) b ON b.a = x.k',
		'SELECT k FROM a WHERE k = $1 AND NOT EXISTS (SELECT FROM b WHERE b.k = a.kind - $2)'
	) if rand() < 0.3;
	my $join = pick(@joins);
	return join(' ',
		'SELECT', pick(@columns), $join && ', b.n', 'FROM a', $join,
		'WHERE', pick(@conditions), pick(@filters), pick(@endings));
}

# Each change is made and, when it is picked again, undone.
my @changes = (
	[ 'ALTER TABLE a ADD extra text DEFAULT \'x\'', 'ALTER TABLE a DROP extra' ],
	[ 'ALTER TABLE b ALTER n TYPE float8', 'ALTER TABLE b ALTER n TYPE numeric' ],
	[ 'ALTER TYPE pair ADD ATTRIBUTE z int', 'ALTER TYPE pair DROP ATTRIBUTE z' ],
	[ 'DROP INDEX a_kind', 'CREATE INDEX a_kind ON a (kind, k)' ],
	[ 'REINDEX INDEX a_pkey', 'VACUUM a' ],
	[ map { "ALTER TABLE a $_ ROW LEVEL SECURITY" } qw(ENABLE DISABLE) ],
	[ 'REVOKE readers FROM alice', 'GRANT readers TO alice' ],
	[ 'REVOKE ALL ON FUNCTION f FROM PUBLIC', 'GRANT ALL ON FUNCTION f TO PUBLIC' ],
	[ 'REVOKE ALL ON FUNCTION int4eq FROM PUBLIC', 'GRANT ALL ON FUNCTION int4eq TO PUBLIC' ],
	[ map { "ALTER FUNCTION f SECURITY $_" } qw(DEFINER INVOKER) ],
	[ map { "REFRESH MATERIALIZED VIEW m WITH $_" } 'NO DATA', 'DATA' ],
	[ 'ALTER DOMAIN label ADD CONSTRAINT c CHECK (true)', 'ALTER DOMAIN label DROP CONSTRAINT c' ]);
my @settings = (
	'SET ROLE alice', ('RESET ROLE') x 2, 'DISCARD PLANS',
	'SET DateStyle = German', 'RESET DateStyle',
	'SET enable_indexscan = off', ('RESET enable_indexscan') x 2,
	'SET abreast.executor_reuse_limit = 3', 'RESET abreast.executor_reuse_limit');

my @texts;

sub both { return $pair->compare(@_); }

sub prepare
{
	my ($n) = @_;
	$texts[$n] = statement();
	note "s$n is $texts[$n]";
	both(Close('S', "s$n"), Parse("s$n", $texts[$n], 23, 23), Sync());
	return;
}

sub bind_one
{
	my $binary = rand() < 0.3;
	my @values = map {
		    rand() < 0.03 ? undef
		  : $binary ? pack('l>', $_)
		  : $_
	} map { int(rand 42) - 1 } 1 .. 2;
	return Bind('s' . int(rand @texts), \@values,
		binary => $binary, results => [ pick(0, 0, 1) ], portal => shift);
}

sub read_something
{
	my $way = rand;
	return both(bind_one(''), Describe(), Execute('', pick(0, 0, 1, 2)), Sync())
	  if $way < 0.7;
	return both(Query(sprintf 'EXECUTE s%d(%d, %d)', rand @texts, rand 40, rand 40))
	  if $way < 0.8;
	return both(
		bind_one('p'), bind_one('q'), Execute('p', 1), Execute('q', 1),
		Execute('p'), Close('P', 'q'), Close('P', 'p'), Sync());
}

sub change_data
{
	my $k = int rand 40;
	$admin->query_safe(
		pick(
			"UPDATE a SET kind = kind + 1 WHERE k = $k",
			"DELETE FROM a WHERE k = $k; INSERT INTO a (k, code) VALUES ($k, 'c$k')",
			"UPDATE b SET n = n + 1 WHERE k = $k"));
	return;
}

prepare($_) foreach 0 .. 7;
foreach (1 .. $rounds)
{
	prepare(int rand @texts) if rand() < 0.5;
	both(Query(pick(@settings))) if rand() < 0.1;
	if (rand() < 0.08)
	{
		my $change = pick(@changes);
		$admin->query_safe($change->[0]);
		@$change = reverse @$change;
	}

	my $level = pick(undef, undef, 'READ COMMITTED', 'REPEATABLE READ', 'SERIALIZABLE');
	both(Query("BEGIN ISOLATION LEVEL $level; SAVEPOINT s")) if $level;
	foreach (1 .. 20)
	{
		read_something();
		change_data() if rand() < 0.05;
		both(Query('ROLLBACK TO s')) if $level && rand() < 0.3;
	}
	both(Query('ROLLBACK')) if $level;
	last if $pair->{differences};
}

is($pair->{differences}, 0, 'the replies are the same');
$pair->is_used($_, 5 * $rounds)
  foreach [qw(executor_reuse hits)], [qw(lean_statements type_hits)];

done_testing();
