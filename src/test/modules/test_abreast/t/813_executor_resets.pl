
# Copyright (c) 2026, The Abreast Project

# Nothing that an execution writes reaches the next one, and judging a plan
# raises no error of its own.

use strict;
use warnings FATAL => 'all';

use AbreastTest;
use Test::More;
use WireClient;

my $node = start_primary('main');
declare_function($node, $_) foreach 'test_spoil_frame(int, int) RETURNS int', 'test_hash_all_lists() RETURNS void';
$node->safe_psql(
	'postgres', q{
	CREATE TABLE t (id int PRIMARY KEY, n int, doc jsonb);
	CREATE TABLE other (id int PRIMARY KEY, s text, j jsonb);
	INSERT INTO t SELECT g, g, '{"a": 1, "b": 2}' FROM generate_series(1, 2000) g;
	INSERT INTO other SELECT g, '"secret"', '{}' FROM generate_series(1, 2000) g;
	CREATE TABLE few AS SELECT generate_series(1, 6) AS n;
	ANALYZE});

my $client = WireClient->new($node);

sub outcome { my $reply = $client->exchange(Query(shift)); return error_of($reply) || rows_of($reply); }
sub hits { return session_count($client, 'executor_reuse', 'hits'); }

# jsonb_set_lax() stores a value of its own in place of a constant null.
{
	my $before = hits();
	outcome("UPDATE other SET j = s::jsonb WHERE id = $_") foreach 1 .. 20;
	foreach my $id (1 .. 20)
	{
		outcome("UPDATE t SET doc = jsonb_set_lax(doc, '{a}', NULL) WHERE id = $id");
		outcome("UPDATE other SET j = s::jsonb WHERE id = $id");
	}
	is(outcome('SELECT DISTINCT doc FROM t WHERE id <= 20'), '{"a": null, "b": 2}', "no other table's value is stored");
	cmp_ok(hits() - $before, '>', 30, 'by kept executors');

	outcome(q{PREPARE lax (int, text) AS UPDATE t SET doc = jsonb_set_lax(doc, '{a}', NULL, true, $2) WHERE id = $1 RETURNING doc});
	outcome("EXECUTE lax ($_, 'delete_key')") foreach 1 .. 20;
	is(outcome("EXECUTE lax (21, 'use_json_null')"), '{"a": null, "b": 2}', 'one way to treat a null');
	is(outcome("EXECUTE lax (22, 'delete_key')"), '{"b": 2}', 'does not stick');
	is(outcome("EXECUTE lax (23, 'raise_exception')"), 'JSON value must not be null', 'whatever comes next');
}

# Run a statement for each value, with kept executors and without.
sub same_as_new
{
	my ($text, @values) = @_;
	my (%rows, $hits);
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	$client->query_safe("DEALLOCATE ALL; PREPARE s AS $text");
	foreach my $reuse (qw(off on))
	{
		$client->query_safe("SET abreast.executor_reuse = $reuse");
		$hits = hits();
		$rows{$reuse} = join ';', map { $client->query_safe("BEGIN; EXECUTE s ('$_'); ROLLBACK") } (@values) x 3;
		$hits = hits() - $hits;
	}
	is($rows{on}, $rows{off}, $text);
	cmp_ok($hits, '>=', @values, 'by a kept executor');
	return;
}

$client = WireClient->new($node, plan_cache_mode => 'force_generic_plan', 'abreast.plan_cache_entries' => 0);
$client->query_safe('ALTER FUNCTION test_spoil_frame STABLE');
same_as_new($_, 1 .. 3)
  foreach 'SELECT test_spoil_frame(n, 1) FROM t WHERE id = $1',
  'SELECT n FROM t WHERE id = $1 AND test_spoil_frame(n, 1) < 10',
  'SELECT n FROM t WHERE id = test_spoil_frame($1, 1)',
  'SELECT sum(test_spoil_frame(n, 1)) FROM t WHERE id = $1',
  'SELECT (SELECT test_spoil_frame(n, 1) FROM t WHERE id = $1)',
  'SELECT n FROM few LIMIT test_spoil_frame($1, 1)',
  'SELECT * FROM test_spoil_frame($1, 1)',
  'SELECT * FROM generate_series(0, test_spoil_frame($1, 1))',
  'SELECT generate_series(0, test_spoil_frame($1, 1)), test_spoil_frame(n, 1) FROM t WHERE id = 1',
  'SELECT lag(test_spoil_frame(n, 1)) OVER (), sum(test_spoil_frame(n, 1)) OVER (ROWS test_spoil_frame($1, 1) PRECEDING) FROM few',
  'WITH w AS (UPDATE t SET n = test_spoil_frame(n, 1) WHERE id = $1 RETURNING test_spoil_frame(n, 2)) TABLE w',
  'UPDATE t SET n = test_spoil_frame(n, 1) WHERE id = $1 RETURNING test_spoil_frame(n, 2)';

# A recursive UNION's table of the rows that it has seen is sized by the planner's estimate.
{
	my $size = "SELECT sum(total_bytes) FROM pg_backend_memory_contexts WHERE name = 'ExecutorState' AND path[2] =
		(SELECT path[2] FROM pg_backend_memory_contexts WHERE name = 'Kept executors')";
	same_as_new(
		'WITH RECURSIVE r (n) AS (SELECT n FROM t UNION SELECT n FROM r WHERE n <> $1) SELECT count(*) FROM r', 1 .. 3);
	cmp_ok($client->query_safe($size), '<', 200_000, 'an idle executor has no such table');
}

# The hash functions for arrays and for rows remember a type.
same_as_new(
	'WITH RECURSIVE r (n, list, pair) AS (SELECT $1::int, ARRAY[0], ROW(0)::few
	 UNION SELECT (n + 1) % 4, ARRAY[n], ROW(n)::few FROM r) TABLE r', 1 .. 3);

# A list that is a parameter is hashed again, wherever it stands.
$client->query_safe('SELECT test_hash_all_lists()');
same_as_new($_, '{1,2}', '{3}', '{2,4,NULL}')
  foreach 'SELECT n FROM few WHERE n = ANY ($1)',
  'SELECT n = ANY ($1) FROM few',
  'SELECT n FROM few WHERE 3 = ANY ($1)',
  'SELECT n FROM few LIMIT (3 = ANY ($1))::int',
  'SELECT n FROM t WHERE id = (3 = ANY ($1))::int',
  'SELECT count(*) FILTER (WHERE n = ANY ($1)) FROM few',
  'SELECT n, bool_or(n = ANY ($1)) FROM few GROUP BY n HAVING count(*)::int = ANY ($1) ORDER BY n',
  'SELECT count(*) FROM few a JOIN few b ON a.n + b.n = ANY ($1)',
  'SELECT sum(b.n) FROM few a JOIN few b ON (a.n = ANY ($1))::int + 1 = b.n',
  'SELECT (n = ANY ($1))::int IN (SELECT n FROM few) FROM few',
  'SELECT (SELECT count(*) FROM few b WHERE b.n + a.n = ANY ($1)) FROM few a',
  'VALUES (1 = ANY ($1)), (3 = ANY ($1))',
  'UPDATE few SET n = (n = ANY ($1))::int RETURNING n, old.n = ANY ($1)',
  'INSERT INTO t VALUES (1) ON CONFLICT (id) DO UPDATE SET n = (3 = ANY ($1))::int WHERE NOT t.n = ANY ($1) RETURNING n';

# A function can drop a column of the table that is being written.
$client = WireClient->new($node, plan_cache_mode => 'force_generic_plan');
$client->query_safe(
	q{CREATE TYPE mood AS ENUM ('calm');
	CREATE TABLE moody (n int, m mood);
	INSERT INTO moody VALUES (0, 'calm');
	CREATE FUNCTION drop_if(now bool) RETURNS int LANGUAGE plpgsql
	AS 'BEGIN IF now THEN DROP TYPE mood CASCADE; END IF; RETURN 1; END';
	PREPARE dropping AS UPDATE moody SET n = drop_if($1) RETURNING m IS NULL});
outcome('EXECUTE dropping (false)') foreach 1 .. 5;
like(outcome('EXECUTE dropping (true)'), qr/attribute 2 of type moody has been dropped/, 'RETURNING notices');

# A plan outlives changes to the columns of a row type that it only passes on.
$client->query_safe(
	q{CREATE TYPE pair AS (a int, b int);
	CREATE FUNCTION pairs(n int) RETURNS SETOF pair LANGUAGE plpgsql
	AS $$ BEGIN RETURN QUERY EXECUTE 'SELECT * FROM json_populate_record(NULL::pair, ''{"a": 1, "b": 2, "c": 3}'')'; END $$});
foreach my $text ('SELECT a, b FROM pairs($1)', 'SELECT pairs($1)', 'SELECT to_json(ROW($1, 2)::pair)')
{
	foreach my $change ('ADD ATTRIBUTE c int', 'DROP ATTRIBUTE b', 'ALTER ATTRIBUTE b TYPE text', 'RENAME ATTRIBUTE b TO c')
	{
		my (%after, $hits);
		foreach my $reuse (qw(off on))
		{
			$client->query_safe("SET abreast.executor_reuse = $reuse; DEALLOCATE ALL; PREPARE s (int) AS $text");
			$hits = hits();
			outcome('EXECUTE s (1)') foreach 1 .. 5;
			$hits = hits() - $hits;
			$after{$reuse} = outcome("BEGIN; ALTER TYPE pair $change; EXECUTE s (1)");
			outcome('ROLLBACK');
		}
		ok($hits >= 2 && $after{on} eq $after{off}, "$text follows $change") or diag explain [ $hits, \%after ];
	}
}

$client->query_safe('CREATE TYPE brief AS (a int); PREPARE orphan AS SELECT * FROM unnest(ARRAY[]::brief[])');
outcome('EXECUTE orphan') foreach 1 .. 5;
like(outcome('DROP TYPE brief; EXECUTE orphan'), qr/unsupported return type/, "a dropped type gives stock's error");

# A plan also outlives the types of its values, and changes to their storage.
$client->query_safe(
	q{CREATE TYPE side AS ENUM ('left', 'right');
	CREATE TABLE words (a text, b text);
	CREATE TYPE word;
	CREATE FUNCTION word_in(cstring) RETURNS word STRICT IMMUTABLE LANGUAGE internal AS 'textin';
	CREATE FUNCTION word_out(word) RETURNS cstring STRICT IMMUTABLE LANGUAGE internal AS 'textout';
	CREATE TYPE word (INPUT = word_in, OUTPUT = word_out, STORAGE = plain);
	CREATE FUNCTION two_words() RETURNS TABLE (a word, b word) LANGUAGE plpgsql
	  AS $$BEGIN a = 'a'; b = 'b'; RETURN NEXT; END$$});
my $side = q{CASE WHEN n > 1 THEN 'left'::side END};
foreach my $case (
	(   map { [ 'DROP TYPE side', $_ ] }
		q{SELECT count(*) FROM (SELECT 'left'::side FROM few OFFSET 0) s WHERE s IS NOT NULL},
		"SELECT count(*) FROM few WHERE $side = ANY ('{left,right}')",
		'SELECT count(CASE WHEN n > 9 THEN n::text::side END) FROM few',
		q{SELECT count(*) FROM json_to_recordset('[]') AS r (a side)},
		"UPDATE few SET n = n WHERE cardinality(ARRAY[$side]) = 2"),
	[ 'ALTER TABLE words ALTER a SET STORAGE PLAIN', q{SELECT pg_column_size(ROW(n::text, 'b')::words) FROM few} ],
	(   map { [ 'ALTER TYPE word SET (STORAGE = extended)', $_ ] }
		'SELECT pg_column_size(w) FROM (SELECT n::text::word w FROM few ORDER BY n) s',
		'SELECT pg_column_size(two_words())'))
{
	my ($change, $text) = @$case;
	my (%after, $before, $hits);
	foreach my $reuse (qw(off on))
	{
		$client->query_safe("SET abreast.executor_reuse = $reuse; DEALLOCATE ALL; PREPARE s AS $text");
		$before = outcome('EXECUTE s') foreach 1 .. 5;
		$client->query_safe('BEGIN; CREATE TYPE unrelated AS ENUM ()');
		$hits = hits();
		outcome('EXECUTE s');
		$hits = hits() - $hits;
		$after{$reuse} = outcome("$change; EXECUTE s");
		outcome('ROLLBACK');
	}
	ok($hits >= 1 && $after{on} eq $after{off} && $after{on} ne $before, "$text follows $change")
	  or diag explain [ $hits, $before, \%after ];
}

# A build waits for an index after it has read the type, and then hears of the change.
{
	my $writer = WireClient->new($node);
	$client->query_safe('PREPARE late AS SELECT pg_column_size(ROW(n::text::word)) FROM t WHERE id = 1');
	my $before = outcome('EXECUTE late');
	outcome('EXECUTE late');
	$writer->query_safe('BEGIN; ALTER INDEX t_pkey SET TABLESPACE pg_default; ALTER TYPE word SET (STORAGE = extended)');
	print { $client->{socket} } Query('EXECUTE late');
	$node->poll_query_until('postgres', 'SELECT count(*) > 0 FROM pg_locks WHERE NOT granted') or die 'the build did not wait';
	$writer->query_safe('COMMIT');
	is(rows_of($client->exchange()), $before, 'a build that began before a change has the old storage');
	cmp_ok(outcome('EXECUTE late'), '<', $before, 'and the next execution has the new one');
}

# Stock's executor never looks at the second row, so it needs no stack for it.
$client = WireClient->new($node, jit => 'off');
$client->query_safe('PREPARE deep AS VALUES (1), (random()' . ' + 1' x 2000 . ') LIMIT 1; EXECUTE deep');
$client->query_safe("SET max_stack_depth = '100kB'");
is(join(' ', map { outcome('EXECUTE deep') } 1 .. 4), '1 1 1 1', 'a deep expression goes on working');

done_testing();
