
# Copyright (c) 2026, The Abreast Project

# Values that the planner takes apart or counts rows by, and that a plan need not be
# pinned to: those of COALESCE, CASE, LIMIT, OFFSET, functions that return sets, sort
# keys and patterns.  Each statement must be served for values that it was not learned
# from, with the replies of a session that has no cache.

use strict;
use warnings FATAL => 'all';

use AbreastTest;
use PlanCacheClient;
use PostgreSQL::Test::Utils;
use Test::More;
use WireClient;

srand(test_seed());
my $executions = 64 * ($ENV{ABREAST_ROUNDS} // 1);

my $node = start_primary('main');
my $admin = WireClient->new($node);
$admin->query_safe(
	q{CREATE TABLE item (id int PRIMARY KEY, shelf int, word text, code char(6), raw bytea, label name, title text,
	                     body text, doc jsonb, place point);
	INSERT INTO item SELECT g, g % 30, w, left(w, 6), convert_to(w, 'UTF8'), w, w, 'the same long beginning of each body ' || w,
	  jsonb_build_object('ref', g, 'kind', CASE WHEN g % 7 > 0 THEN 'usual' ELSE 'odd' END), point(g, g * g % 977)
	FROM generate_series(1, 3000) g, concat(left(md5(g::text), 3), (ARRAY['', '%', '_', '\', 'z', '~'])[1 + g % 6], g) w;
	CREATE INDEX ON item (shelf, id);
	CREATE INDEX ON item (word text_pattern_ops);
	CREATE INDEX ON item (code bpchar_pattern_ops);
	CREATE INDEX ON item (raw);
	CREATE INDEX ON item (label);
	CREATE INDEX ON item USING spgist (title);
	CREATE INDEX ON item USING gin (doc jsonb_path_ops);
	CREATE INDEX ON item USING gin (to_tsvector('simple', title));
	CREATE INDEX ON item USING gist (place);
	CREATE INDEX ON item (id) WHERE shelf = 3 AND title IS NOT NULL AND raw = '';
	CREATE INDEX ON item (id) WHERE shelf % 7 = 0;
	CREATE ROLE alice;
	GRANT ALL ON item TO alice;
	ANALYZE});

my ($client, $stock);

sub reconnect
{
	($client, $stock) = map { PlanCacheClient->new($node, 'abreast.plan_cache_entries' => $_) } 256, 0;
	return;
}

sub pick { return $_[ rand @_ ]; }
sub id { return 1 + int rand 3000; }
sub hex3 { return sprintf '%03x', rand 4096; }
sub ids { return "'{" . join(',', map { id() } 1 .. shift) . "}'"; }

# Send a statement to both sessions.  Returns what differs, and how many plans were reused.
sub compare
{
	my ($way, $text, @lists) = @_;
	my @different;
	my %count = $client->counted(
		'plan_cache_entries',
		sub {
			@different = grep { $client->send_as($way, $text, @$_) ne $stock->send_as($way, $text, @$_) } @lists;
		});
	return join('; ', map { "@$_" } @different), $count{bounded_hits} + $count{estimate_hits};
}

my @odd_patterns = map { ["'$_'"] } '', '%', '_', 'c4c', 'c4c%1', 'c4c\%1', 'c4c\%%', 'c81\_%', 'ecc\\\\%', 'c4c\\', '_4c%', '%c4c%',
  "\x7f%", "c4\x7f%", 'e4d~%', 'e4d~5', 'C4C%', 'c4c%1 ';

# Each has a statement, what makes its usual values, and values that are not like those.
my @cases = (
	[ 'SELECT coalesce($1, word) FROM item WHERE id = $2', sub { "'t" . id() . "'", id() }, [ 'NULL', 5 ] ],
	[ 'SELECT coalesce(nullif(shelf, 0), $1::int, 1 / $2::int) FROM item WHERE id = $3', sub { id(), id(), id() }, [ 4, 0, 30 ], [ 'NULL', 0, 1 ] ],
	[
		"SELECT ARRAY[coalesce(nullif(\$1, ''), 'none')] FROM item WHERE id = \$2",
		sub { "'" . hex3() . "'", id() }, [ "''", 1 ], [ "'a'", 1 ], [ "''", 2 ]
	],
	[
		'SELECT CASE $1::int % 1000 WHEN 0 THEN 1 / $2::int WHEN shelf THEN -1 ELSE id END FROM item WHERE id = $3',
		sub { 1 + int rand 999, id(), id() }, [ 1000, 1, 1 ], [ 1000, 0, 1 ], [ 7, 0, 7 ], [ 7, 1, 7 ]
	],
	[ 'SELECT $1::int, id FROM item WHERE shelf = 7 ORDER BY word LIMIT 2', sub { id() } ],
	[
		'SELECT id FROM item WHERE shelf = $1 ORDER BY id LIMIT 5 OFFSET $2',
		sub { int rand 30, 10 + int rand 12 }, map { [ 3, $_ ] } 0, -1, 500, 'NULL'
	],
	[ 'SELECT id FROM item ORDER BY id LIMIT least($1::int, 100)', sub { 20 + int rand 30 }, map { [$_] } 0, -1, 3000, 'NULL' ],
	[ 'SELECT id FROM item WHERE id < 40 ORDER BY id OFFSET $1', sub { pick(0, 15 .. 30) }, map { [$_] } 0, 1, -1, 'NULL' ],
	[ 'SELECT id FROM item JOIN unnest($1::int[]) AS u (id) USING (id) ORDER BY 1', sub { ids(2 + rand 3) }, ["'{}'"], ["'{{1},{NULL}}'"], [ ids(900) ] ],
	[ 'SELECT count(word) FROM item WHERE id IN (SELECT unnest($1::int[]))', sub { ids(2 + rand 3) }, ["'{}'"], ['NULL'], [ ids(900) ] ],
	[ 'SELECT id, generate_series(1, $1::int) FROM item WHERE id = $2', sub { 2 + int rand 4, id() }, [ 0, 1 ], [ 'NULL', 1 ] ],
	[
		'SELECT sum(shelf) FROM generate_series($1::int, $1::int + 4, $2::int) g JOIN item ON id = g',
		sub { id(), pick(1, 2) }, [ 1, 0 ], [ 1, -1 ], [ 2147483647, 1 ]
	],
	[ "SELECT count(*) FROM generate_series(now() - \$1::int * interval '1 min', now(), '1 min')", sub { 20 + int rand 10 }, [-1] ],
	[
		'SELECT word FROM jsonb_to_recordset($1) AS r (id int) JOIN item USING (id)',
		sub { sprintf q('[{"id": %d}]'), id() }, ["'[]'"], ["'{}'"]
	],
	[ 'SELECT id FROM item ORDER BY place <-> $1::point, id LIMIT 3', sub { "'(" . id() . ",5)'" } ],
	[ 'SELECT count(*) FILTER (WHERE id > $1), max(id % $2) FROM item WHERE shelf = 4', sub { id(), id() }, [ 1, 0 ] ],
	[ 'SELECT count(word) FROM item WHERE shelf = $1 AND id < 900', sub { 31 + id() }, [3], [7] ],
	(map { [ "SELECT id FROM item WHERE $_ ORDER BY 1", sub { "'" . hex3() . "%'" }, @odd_patterns ] }
		  map { "$_ LIKE \$1" } qw(word code raw label title)),
	[ 'SELECT id FROM item WHERE word LIKE $1 AND id < 99 ORDER BY 1', sub { "'%" . hex3() . "%'" }, @odd_patterns ],
	[ 'SELECT id FROM item WHERE body ILIKE $1 AND id < 99 ORDER BY 1', sub { "'%" . hex3() . "%'" }, @odd_patterns ],
	[ "SELECT id FROM item WHERE word ~ ('^' || \$1) ORDER BY 1", sub { "'" . hex3() . "'" }, map { ["'$_'"] } '(', 'c4c|c81', 'c4c?', 'c4c%1$' ],
	[ 'SELECT id FROM item WHERE word ^@ $1 ORDER BY 1', sub { "'" . hex3() . "'" }, @odd_patterns ],
	[ 'SELECT count(*) FROM item WHERE doc @> $1', sub { sprintf q('{"ref": %d}'), id() }, map { ["'$_'"] } '{}', '1', '[]', '{"kind": "odd"}' ],
	[ "SELECT count(*) FROM item WHERE doc @> jsonb_build_object('ref', \$1::int)", sub { id() }, ['NULL'] ],
	[ "SELECT id FROM item WHERE to_tsvector('simple', title) @@ plainto_tsquery('simple', \$1)", sub { "'w" . id() . "'" }, ["''"] ],
	[ "SELECT id FROM item WHERE to_tsvector('simple', title) @@ websearch_to_tsquery(\$1)", sub { "'w" . id() . "'" }, ["'the'"], ["'c4c'"] ]);

my @changes = ('ANALYZE item (shelf)', 'REVOKE SELECT ON item FROM alice', 'ALTER TABLE item ALTER shelf SET DEFAULT 1');
foreach my $number (0 .. $#cases)
{
	my ($text, $usual, @unusual) = @{ $cases[$number] };

	# A literal in a sort key is part of its text, so only a parameter can vary there.
	my $way = $text =~ /<->/ ? 'unnamed' : (qw(simple unnamed))[ ($number + test_seed()) % 2 ];

	# A build with assertions checks all of a session's memory after each statement.
	reconnect() if $number % 3 == 0;
	$_->query_safe('SET ROLE alice') foreach $client, $stock;

	my ($different, $hits) = compare($way, $text, map { [ $usual->() ] } 1 .. $executions);
	my ($surprising) = compare($way, $text, @unusual);
	$admin->query_safe(pick(@changes));
	my ($changed) = compare($way, $text, map { [ $usual->() ] } 1 .. 2);
	$admin->query_safe('GRANT SELECT ON item TO alice');

	is($different . $surprising . $changed, '', "$way: $text");
	cmp_ok($hits, '>', $executions / 4, 'and remembered plans served it');
}

# These are estimates, so a value that calls for another plan is planned.
reconnect();
foreach my $case (
	[ 'SELECT sum(id) FROM (SELECT id FROM item ORDER BY id LIMIT $1) s', sub { 10 + $_ % 5 }, 12, 2000 ],
	[ 'SELECT id FROM item ORDER BY id LIMIT 1 OFFSET $1', sub { 10 + $_ % 5 }, 12, 2000 ],
	[ 'SELECT count(word) FROM unnest($1::int[]) u JOIN item ON id = u', sub { ids(3) }, ids(3), ids(900) ],
	[ 'SELECT count(word) FROM generate_series(1, $1::int) g JOIN item ON id = g', sub { 2 + $_ % 3 }, 3, 2000 ],
	[ 'SELECT count(*) FROM item WHERE doc @> $1', sub { qq{'{"ref": -$_}'} }, q{'{"no": 1}'}, q{'{"kind": "usual"}'} ],
	[ 'SELECT count(*) FROM item WHERE body LIKE $1 AND id < 50', sub { "'%none$_%'" }, "'%none99%'", "'%the same%'" ],
	[ 'SELECT count(*) FROM item WHERE word LIKE $1', sub { "'%none$_%'" }, "'%none99%'", "'none99%'" ])
{
	my ($text, $usual, $alike, $unlike) = @$case;
	$client->warm('unnamed', $text, map { [ $usual->() ] } 1 .. 24);
	is(join(', ', map { $client->served('unnamed', $text, $_) =~ s/.* by //sr } $alike, $unlike), 'estimate, analysis', $text);
}

# A plan that stops early serves a point between two planned ones.  If one estimate may work
# against the other, it needs two more, on the other diagonal.  The values are in the order of their estimates.
$admin->query_safe(
	'CREATE TABLE skew AS SELECT g AS id, width_bucket(g, ARRAY[101, 211, 331]) AS kind FROM generate_series(1, 2000) g;
	 ALTER TABLE skew ADD PRIMARY KEY (id); ANALYZE skew');
foreach my $case (
	[ 'skew WHERE kind = $1', 0, 1, 2, 'estimate' ],
	[ 'skew WHERE kind IS NOT DISTINCT FROM $1', 2, 1, 0, 'analysis' ],
	[ 'item WHERE NOT EXISTS (SELECT FROM skew WHERE id = item.id AND kind = $1)', 0, 1, 2, 'analysis' ],
	[ 'item WHERE NOT EXISTS (SELECT FROM generate_series(1, $1::int) g WHERE g = id)', 10, 11, 12, 'analysis' ],
	[ 'item WHERE id IN (SELECT id FROM skew ORDER BY id LIMIT $1)', 62, 61, 60, 'analysis' ])
{
	my ($rows, $low, $middle, $high, $level) = @$case;
	my $text = "SELECT id FROM $rows ORDER BY id LIMIT \$2";
	$client->warm('unnamed', $text, [ $low, 14 ], [ $high, 10 ]);
	my $on_one = $client->served('unnamed', $text, $middle, 12);
	$client->warm('unnamed', $text, [ $low, 10 ], [ $high, 14 ]);
	is(join(', ', map { s/.* by //sr } $on_one, $client->served('unnamed', $text, $middle, 11)), "$level, estimate", $text);
}

# The planner drops the select list of an EXISTS only if the limit is positive, however that gets there.
my $exists = 'SELECT EXISTS (SELECT 1 / (id - id) FROM item WHERE id = 5 LIMIT n) FROM (SELECT $1::bigint AS n) s';
$client->warm('unnamed', $exists, [0], [-1], [0], [0]);
like($client->served('unnamed', $exists, 1), qr/^t by/, 'a limit of EXISTS that comes from another query');

# A support function rewrites these calls for some constants only, and that changes their results.
$admin->query_safe(
	q{CREATE TABLE entry (id int PRIMARY KEY, kind int, sort int, value text, at timestamp(3));
	INSERT INTO entry VALUES (1, 1, 1, '5', '2020-01-01'), (2, 2, 2, 'x', NULL), (3, 3, 3, '7', NULL);
	CREATE FUNCTION mix(x bigint) RETURNS bigint LANGUAGE sql AS 'SELECT (x * x + x / 7 + x) % 1000003';
	ANALYZE entry});
reconnect();
foreach my $case (
	[ 'SELECT (SELECT max(id) FROM entry WHERE id = 0) <@ int4range(5, $1)', sub { 5 + $_ }, 5 ],
	[ 'SELECT $1::int4range @> (SELECT max(id) FROM entry WHERE id = 0)', sub { "'[0,$_)'" }, "'(,)'" ],
	[ 'SELECT pg_catalog.timestamp(at, $1::int) FROM entry WHERE id = 1', sub { $_ % 3 }, 9 ])
{
	my ($text, $usual, $unusual) = @$case;
	my ($different) = compare('unnamed', $text, (map { [ $usual->() ] } 1 .. 40), [$unusual]);
	is($different, '', $text);
}

# A short list costs less than the cast, so it is tested first.  One row has a value that is no number.
sub kinds { return "'{" . join(',', 1, map { 10 + id() } 2 .. shift) . "}'"; }
foreach my $filters (
	'kind = ANY ($1) AND value::int > 0',
	'value::int > 0 AND kind = ANY ($1)',
	'(kind = ANY ($1) OR sort = 0) AND value::int > 0',
	'kind > ALL ($1) AND value::int > 0',
	'kind = ANY ($1) AND sort = ANY ($2) AND value::int > 0',
	'kind = ANY ($1) AND (value::int > 0 OR sort = ANY ($2))')
{
	foreach my $length (2, 8)
	{
		my $text = "SELECT id AS of_$length FROM entry WHERE id = \$3 AND \$2::int[] IS NOT NULL AND $filters";
		my ($different, $hits) = compare('unnamed', $text, map { [ kinds($length), kinds(2), 1 + 2 * ($_ % 2) ] } 1 .. 30);
		my ($surprising) = compare('unnamed', $text, map { [ kinds($_), kinds(2), 2 ] } 1 .. 12);
		is($different . $surprising, '', "order of $filters, learned from $length elements");
		cmp_ok($hits, '>', 5, 'and remembered plans served it');
	}
}

# Each list is in many pairs of filters, and needs its bounds only once.
my $many = 'SELECT id FROM entry WHERE ' . join ' AND ', map { "kind + sort <> ALL (\$$_)" } 1 .. 40;
my ($disordered, $served_many) = compare('unnamed', $many, map { [ map { kinds(2) } 1 .. 40 ] } 1 .. 30);
is($disordered, '', 'forty lists in filters that can fail');
cmp_ok($served_many, '>', 5, 'and remembered plans served it');

# Each of the last values would have stock evaluate less than the plan for the usual ones does.
foreach my $case (
	[ 'id = $2 AND kind = ANY ($1) AND sort = (SELECT 1 / ($2 - sign(random() + 1)::int))', sub { "'{7,8,9$_}'", 2 + $_ % 2 }, "'{9}'", 1 ],
	[ '(kind = $1 AND value::int > 0) OR kind = $2', sub { 1 + 2 * ($_ % 2), 50 + $_ }, 2, 2 ],
	[ 'id = $3 AND ((value::int > 0 AND kind = $1) OR (sort = 7 AND kind = $2))', sub { $_, 50 + $_, 1 + 2 * ($_ % 2) }, 1, 1, 2 ],
	[ "id = \$2 AND ((value::int > 0 AND value = \$1) OR (sort = 7 AND value = '5'))", sub { "'v$_'", 1 + 2 * ($_ % 2) }, "'5'", 2 ])
{
	my ($filters, $usual, @unusual) = @$case;
	my $text = "SELECT id FROM entry WHERE $filters";
	my ($different, $hits) = compare('unnamed', $text, (map { [ $usual->() ] } 1 .. 30), \@unusual);
	is($different, '', $filters);
	cmp_ok($hits, '>', 5, 'and remembered plans served it');
}

# Stock computes a volatile sort key once, if another column is the same expression.
$_->query_safe('CREATE TEMPORARY SEQUENCE counter') foreach $client, $stock;
my $counted = q{SELECT nextval('counter') + $1 AS a, nextval('counter') + $2 FROM entry ORDER BY a};
my ($miscounted, $served) = compare('unnamed', $counted, (map { [ $_, 50 + $_ ] } 1 .. 30), [ 3, 3 ]);
is($miscounted, '', 'volatile expressions that equal values make the same');
cmp_ok($served, '>', 5, 'and remembered plans served it');

# With equal values, stock tests a condition that both arms have before the one that fails.
$client->query_safe(q{CREATE TABLE arms AS SELECT k, 1 AS y, '1' AS v, k > 0 AS a FROM generate_series(0, 2) k; ANALYZE arms});
foreach my $rest (
	'arms WHERE ((k = $1 AND y > 0) OR (k = $2 AND y < -5)) AND v::int > 0',
	'(SELECT * FROM arms WHERE v::int > 0) s WHERE (k = $1 AND y > 0) OR (k = $2 AND y < -5)',
	'arms WHERE NOT (y < 0 OR ((v::int <= $1 OR NOT a) AND (v::int <= $2 OR k < 1)))')
{
	my $text = "SELECT count(*) FROM $rest";
	$client->query_safe(q{UPDATE arms SET v = '1'});
	my (undef, $hits) = compare('unnamed', $text, map { [ 10 + $_, 500 + $_ ] } 1 .. 30);
	cmp_ok($hits, '>', 5, "remembered plans served $rest");
	$client->query_safe(q{UPDATE arms SET v = 'z' WHERE k = 0});
	is((compare('unnamed', $text, [ 20, 20 ]))[0], '', 'and equal values fail or not as on stock');
}

# A set that equals a key is read from that key, and so multiplies no rows.
foreach my $text (
	'SELECT unnest(ARRAY[4, 0]) x, unnest(ARRAY[$2::int, 0]), $1::int FROM arms GROUP BY x',
	'SELECT count(*) OVER (PARTITION BY unnest(ARRAY[$1::int, 0])), unnest(ARRAY[$2::int, 0]) FROM arms ORDER BY 1, 2')
{
	my ($different, $hits) = compare('unnamed', $text, (map { [ $_, 50 + $_ ] } 1 .. 30), [ 4, 4 ]);
	is($different, '', $text);
	cmp_ok($hits, '>', 5, 'and remembered plans served it');
}

# With a 1, the column is the second key, which is null in the sets that lack it.
my $rolled = 'SELECT kind + $1, count(*) FROM entry GROUP BY ROLLUP (kind, kind + 1)';
is((compare('unnamed', $rolled, (map { [$_] } 2 .. 30), [1]))[0], '', 'an expression that a value makes a key of grouping sets');

# Written out in full, this would have 4 to the power of 6 copies of its argument.
reconnect();
my $nested = 'SELECT ' . 'mix(' x 6 . '$1' . ')' x 6;
is((compare('unnamed', $nested, map { [$_] } 1 .. 30))[0], '', 'nested calls of a function that repeats its argument');
is($client->query_safe(q{SELECT cause FROM abreast_session_statements WHERE query LIKE 'SELECT mix%'}),
	'growth of an expression', 'are not written out');

# Under row security the estimator may not try a pattern on the statistics, even kept ones.
$admin->query_safe('ALTER TABLE item ENABLE ROW LEVEL SECURITY; CREATE POLICY few ON item USING (id < 50)');
$client->query_safe('SET ROLE alice');
my $hidden = 'SELECT count(*) FROM item WHERE body LIKE $1';
$client->warm('unnamed', $hidden, map { ["'%none $_%'"] } 100 .. 123);
is($client->served('unnamed', $hidden, "'%long beg%'"), '49 by estimate', 'statistics stay hidden');

# One value of a sort key matches an index, so each is planned for.
$admin->query_safe('CREATE INDEX ON item ((id % 1000))');
$client->query_safe('RESET ROLE');
my $sorted = 'SELECT id % $1 FROM item ORDER BY 1 LIMIT 1';
$client->warm('unnamed', $sorted, map { [$_] } 1 .. 24) foreach 1 .. 2;
is($client->served('unnamed', $sorted, 1000), '0 by analysis', 'a sort key that an index could match');

# A prepared statement outlasts the type of its function's rows.
$stock->query_safe('SET abreast.executor_reuse = off');
$admin->query_safe('CREATE TYPE pair AS (a int, b text)');
my $pairs = 'SELECT * FROM unnest(ARRAY[]::pair[])';
$_->warm('prepared', $pairs) foreach $client, $stock;
$admin->query_safe('DROP TYPE pair');
is(error_of($client->send_as('prepared', $pairs)), error_of($stock->send_as('prepared', $pairs)), 'a dropped type of rows');

done_testing();
