
# Copyright (c) 2026, The Abreast Project

# What the cache of constraints, defaults and trigger conditions must not skip.

use strict;
use warnings FATAL => 'all';

use AbreastTest;
use AllocationFaults;
use Test::More;
use WireClient;

my $node = start_primary('main');
my $client = WireClient->new($node);
$client->query_safe(
	q{CREATE TABLE item (price numeric CHECK (price >= 0), twice numeric GENERATED ALWAYS AS (price * 2) STORED);
	CREATE TABLE word (w text CHECK (w <> quote_ident('a')));
	CREATE TABLE ranged (w text, n int, CHECK (w <> quote_ident('a') AND n <@ '[1,5)'::int4range));
	CREATE ROLE alice;
	GRANT ALL ON item TO alice});

sub outcome { my $reply = $client->exchange(Query(shift)); return error_of($reply) || rows_of($reply); }
sub count { return session_count($client, 'expression_cache', shift); }
sub bytes { return $client->query_safe("SELECT sum(total_bytes) FROM pg_backend_memory_contexts WHERE name = 'Stored expressions'"); }

my $insert = 'INSERT INTO item VALUES (1.5) RETURNING twice';
outcome($insert);
my $before = count('planned_hits');
is(outcome($insert), '3.0', 'a generated column is computed');
like(outcome('INSERT INTO item VALUES (-1.0)'), qr/violates check/, 'a constraint is enforced');
is(count('planned_hits') - $before, 2, 'from its remembered plan');

foreach my $function ('numeric_ge', '"numeric"(int)')
{
	outcome("REVOKE ALL ON FUNCTION $function FROM PUBLIC; $insert; $insert");
	like(outcome("SET LOCAL ROLE alice; $insert"), qr/permission denied for function numeric/, "the right to call $function is checked");
	outcome("GRANT ALL ON FUNCTION $function TO PUBLIC");
}

# The planner makes two calls of the test for a range, which makes up for the one that it folds.
foreach my $table (qw(word ranged))
{
	is(outcome(qq{INSERT INTO $table VALUES ('"a"') RETURNING 1}), 1, "$table: a constraint with a folded call") foreach 1 .. 2;
	like(outcome(qq{SET LOCAL quote_all_identifiers = on; INSERT INTO $table VALUES ('"a"')}),
		qr/violates check/, 'folds it again each time');
}

$client->query_safe(
	q{CREATE OPERATOR === (FUNCTION = int4eq, LEFTARG = int, RIGHTARG = int);
	CREATE TABLE negated (n int CHECK (NOT n === 1))});
is(outcome('INSERT INTO negated VALUES (0) RETURNING 1'), 1, "a constraint with a user's operator");
$client->query_safe('CREATE OPERATOR !== (FUNCTION = int4gt, LEFTARG = int, RIGHTARG = int, NEGATOR = ===)');
like(outcome('INSERT INTO negated VALUES (0)'), qr/violates check/, 'uses the negator that it gains');
$client->query_safe('DROP OPERATOR !== (int, int)');
is(outcome('INSERT INTO negated VALUES (0) RETURNING 1'), 1, 'until that is dropped');

# A built-in operator can gain one too.
$client->query_safe("CREATE TABLE prefixed (w text CHECK (NOT w ^@ 'a'))");
is(outcome("INSERT INTO prefixed VALUES ('b') RETURNING 1"), 1, 'a constraint with a built-in operator');
$client->query_safe('CREATE OPERATOR !^@ (FUNCTION = texteq, LEFTARG = text, RIGHTARG = text, NEGATOR = ^@)');
like(outcome("INSERT INTO prefixed VALUES ('b')"), qr/violates check/, 'uses the negator that it gains');

# A user's cast can name a built-in function that reads a setting.
$client->query_safe(
	q{CREATE TYPE label;
	CREATE FUNCTION label_in(cstring) RETURNS label LANGUAGE internal IMMUTABLE STRICT AS 'textin';
	CREATE FUNCTION label_out(label) RETURNS cstring LANGUAGE internal IMMUTABLE STRICT AS 'textout';
	CREATE TYPE label (INPUT = label_in, OUTPUT = label_out, LIKE = text);
	CREATE CAST (text AS label) WITHOUT FUNCTION AS IMPLICIT;
	CREATE CAST (label AS text) WITHOUT FUNCTION;
	CREATE CAST (varchar AS label) WITH FUNCTION quote_ident(text);
	CREATE TABLE labelled (w text CHECK (w <> 'a'::varchar::label::text))});
is(outcome(q{INSERT INTO labelled VALUES ('"a"') RETURNING 1}), 1, "a constraint with a user's cast") foreach 1 .. 2;
like(outcome(q{SET LOCAL quote_all_identifiers = on; INSERT INTO labelled VALUES ('"a"')}),
	qr/violates check/, 'folds it again each time');

# Each predicate, whether it needs planning, and a row that it takes and one that it leaves.
$client->query_safe(
	q{CREATE TYPE stage AS ENUM ('new', 'old');
	CREATE FUNCTION is_big(int) RETURNS bool LANGUAGE sql STRICT IMMUTABLE AS 'SELECT $1 > 5';
	CREATE TABLE task (n int, s stage, v varchar, b bool)});
foreach my $case (
	[ "s < 'old' AND v = 'x'", 0, "1, 'new', 'x'", "1, 'new', NULL" ],
	[ "n IN (1, 2) OR (v IS NULL AND b)", 0, "3, 'new', NULL, true", "3, 'new', NULL, false" ],
	[ 'is_big(n)', 0, 6, 5 ],
	[ 'NOT b', 1, "1, 'new', 'x', false", 1 ],
	[ 'n % 2 = 0', 1, 2, 3 ])
{
	my ($predicate, $planned, $taken, $left) = @$case;
	$client->query_safe("BEGIN; CREATE UNIQUE INDEX ON task (n) WHERE $predicate");
	$before = count('unplanned');
	is(outcome("INSERT INTO task VALUES ($left), ($left) RETURNING 1") =~ tr/1//, 2, "$predicate leaves a row");
	is(count('unplanned') - $before, 1 - $planned, $planned ? 'after planning' : 'without planning');
	like(outcome("INSERT INTO task VALUES ($taken), ($taken)"), qr/duplicate key/, 'and takes another');
	outcome('ROLLBACK');
}

$client->query_safe(
	q{CREATE TABLE grid (x int, y text) PARTITION BY RANGE (x, y);
	CREATE TABLE grid_low PARTITION OF grid FOR VALUES FROM (0, 'a') TO (5, 'm');
	CREATE TABLE grid_rest PARTITION OF grid DEFAULT;
	GRANT ALL ON grid_low TO alice});
$before = count('unplanned');
is(outcome("INSERT INTO grid_low VALUES (5, 'l') RETURNING 1"), 1, 'a partition takes its own row');
like(outcome("INSERT INTO grid_$_"), qr/violates partition constraint/, "but not $_")
  foreach "low VALUES (5, 'm')", "low VALUES (1, NULL)", "rest VALUES (1, 'z')";
is(count('unplanned') - $before, 3, "only the default one's constraint was planned");
like(outcome("REVOKE ALL ON FUNCTION text_ge FROM PUBLIC; SET LOCAL ROLE alice; INSERT INTO grid_low VALUES (1, 'a')"),
	qr/permission denied for function text_ge/, 'the right to call its functions is checked');

SKIP:
{
	skip 'this build has no injection points', 2 unless have_injection_points();
	$client->query_safe(q{CREATE TABLE cheap (price numeric CHECK (price < 5)); SET abreast.plan_cache_entries = 0});
	fail_each_allocation(
		$client, 'remembering a constraint',
		prepare => sub { $client->query_safe($_) foreach 'SET abreast.statement_cache_size = 0', 'RESET abreast.statement_cache_size' },
		send => sub { $client->exchange(Query('INSERT INTO cheap VALUES (1.5) RETURNING 1')) },
		rows => 1);
}

# Each of these defaults has a tree of several kilobytes.
$client->query_safe('CREATE TABLE wide ('
	  . join(', ', map { "c$_ int DEFAULT " . join ' + ', ($_) x 20 } 1 .. 200) . ')');
is(outcome('INSERT INTO wide DEFAULT VALUES RETURNING c1 + c200'), 4020, 'more defaults than fit are right') foreach 1 .. 2;
cmp_ok(bytes(), '>', 128 * 1024, 'the cache has grown');
cmp_ok(bytes(), '<=', 512 * 1024, 'to its limit');

$client->query_safe('SET abreast.expression_cache = off');
$before = count('hits');
is(outcome($insert), '3.0', 'with the switch off');
is(count('hits'), $before, 'nothing is looked up');
$before = count('unplanned');
outcome("INSERT INTO grid_low VALUES (5, 'l')");
is(count('unplanned'), $before, 'and every condition is planned');

done_testing();
