
# Copyright (c) 2026, The Abreast Project

# Statements whose analysis or planning does something unusual.  Each is learned,
# and is then sent with other values or after a change, beside stock's path.

use strict;
use warnings FATAL => 'all';

use AbreastTest;
use PlanCacheClient;
use PostgreSQL::Test::Utils;
use Test::More;
use WireClient;

my $node = start_primary('main', 'max_prepared_transactions = 2');
my $admin = WireClient->new($node);
$admin->query_safe(
	q{CREATE TABLE t (id int PRIMARY KEY, a int, d date);
	INSERT INTO t SELECT g, g % 50, current_date - g % 50 FROM generate_series(1, 2000) g;
	CREATE TABLE u (LIKE t INCLUDING ALL);
	INSERT INTO u TABLE t;
	CREATE TABLE keyed (a int CONSTRAINT k1 UNIQUE, b int CONSTRAINT k2 UNIQUE);
	INSERT INTO keyed VALUES (1, 1), (2, 2);
	CREATE SCHEMA s;
	CREATE DOMAIN s.d AS int;
	CREATE TYPE s.c AS ();
	CREATE FUNCTION s.f(text) RETURNS text LANGUAGE plpgsql AS 'BEGIN RETURN ''function''; END';
	CREATE FUNCTION loud() RETURNS int IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RAISE NOTICE ''loud''; RETURN 1; END';
	CREATE FUNCTION same(int, int) RETURNS bool STABLE LANGUAGE plpgsql AS 'BEGIN RETURN $1 = $2; END';
	CREATE OPERATOR === (LEFTARG = int, RIGHTARG = int, FUNCTION = same, RESTRICT = eqsel);
	CREATE TABLE ignored (b int);
	CREATE TABLE numbered (a int, b int GENERATED ALWAYS AS IDENTITY);
	CREATE TABLE grand (a int);
	CREATE TABLE middle () INHERITS (grand);
	CREATE TABLE child () INHERITS (middle);
	INSERT INTO child VALUES (1);
	CREATE TABLE marker ();
	CREATE FUNCTION kind(record, numeric) RETURNS text LANGUAGE plpgsql AS 'BEGIN RETURN ''any''; END';
	CREATE FUNCTION kind(marker, int) RETURNS text LANGUAGE plpgsql AS 'BEGIN RETURN ''marked''; END';
	CREATE TYPE stamp;
	CREATE FUNCTION stamp_in(cstring, oid, int) RETURNS stamp STABLE STRICT LANGUAGE internal AS 'timestamptz_in';
	CREATE FUNCTION stamp_out(stamp) RETURNS cstring STABLE STRICT LANGUAGE internal AS 'timestamptz_out';
	CREATE TYPE stamp (INPUT = stamp_in, OUTPUT = stamp_out, LIKE = timestamptz, DEFAULT = 'now');
	CREATE CAST (stamp AS timestamptz) WITHOUT FUNCTION;
	CREATE TABLE stamped (a int, made stamp);
	CREATE VIEW filtered AS SELECT a FROM numbered WHERE a IN (SELECT id FROM u);
	ANALYZE});

my @sessions = map { PlanCacheClient->new($node, 'abreast.plan_cache_entries' => $_) } 256, 0;
my @rising = map { [ $_, $_ + 100 ] } 1 .. 9;

# Every reply is compared, since one of the first is the trial's.
sub stays_stock
{
	my ($name, $text, $last, $change) = @_;
	my @replies = ('', '');
	foreach my $values (@rising, @rising, undef, $last)
	{
		$admin->query_safe($change) if !$values && $change;
		$replies[$_] .= $sessions[$_]->send_as('simple', $text, @$values) foreach $values ? (0, 1) : ();
	}
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	is($replies[0], $replies[1], $name);
	return;
}

stays_stock('CASE', 'SELECT CASE WHEN a = $1 THEN 1 ELSE 2 END FROM t WHERE id = 1', [1]);
stays_stock('SQL/JSON', "SELECT JSON_OBJECT('k': a + \$1) FROM t WHERE id = \$1", [1]);
stays_stock('a stable function beside the column', 'SELECT count(*) FROM t WHERE current_date - d IN (1, 2, 3)', []);
stays_stock('an outer join that a list makes inner',
	'SELECT t.id FROM t LEFT JOIN u USING (id) WHERE t.id = $1 AND u.a NOT IN ($2, 100) FOR UPDATE', [ 1, 1 ]);
stays_stock('a full join that a list makes one-sided',
	'SELECT count(*) FROM keyed k FULL JOIN child c ON c.a < k.a WHERE k.b NOT IN ($2, 100)', [ 1, 1 ]);
stays_stock('an error in what folding drops', 'SELECT id FROM t WHERE id = 1 AND (a = 100 / $1 OR true)', [0]);
stays_stock('an error in a branch that folding never reaches',
	"SELECT id FROM t WHERE id = 1 AND (\$1 > 0 OR a = cardinality(acldefault('\$2'::\"char\", 10)))", [ 1, 1 ]);
stays_stock('equal values that merge two conditions', 'SELECT id FROM t WHERE id = $1 OR (id = $2 AND a = 7) ORDER BY 1', [ 55, 55 ]);

{
	local @rising[ 0 .. 8 ] = ([3]) x 9;
	stays_stock('a literal that ORDER BY matches', 'SELECT id % $1 FROM t WHERE id < 9 ORDER BY id % 3, id', [2]);
}

stays_stock(
	'a constraint that is renamed with its index',
	'INSERT INTO keyed VALUES (1, 2) ON CONFLICT ON CONSTRAINT k1 DO UPDATE SET a = keyed.a RETURNING a',
	[], 'ALTER INDEX k1 RENAME TO k3; ALTER INDEX k2 RENAME TO k1');
stays_stock(
	'a type that only a column definition names',
	"SELECT count(*) FROM json_to_record('{\"a\": 1}') AS x(a s.d)",
	[], 'ALTER DOMAIN s.d RENAME TO e; CREATE DOMAIN s.d AS int CHECK (VALUE > 5)');
stays_stock('a type that captures a call', "SELECT s.f('a')", [], 'CREATE DOMAIN s.f AS text');
stays_stock('a type with no columns', 'SELECT 1, (NULL::s.c).*', [], 'ALTER TYPE s.c ADD ATTRIBUTE a int');
stays_stock(
	'a subquery that the rewriter drops',
	'WITH x AS (INSERT INTO numbered OVERRIDING USER VALUE VALUES (1, (SELECT b FROM ignored)) RETURNING a) TABLE x',
	[], 'ALTER TABLE ignored DROP b');
stays_stock('a function of a new grandparent', 'SELECT kind(child, 1) FROM child', [], 'ALTER TABLE middle INHERIT marker');
stays_stock('a cast to a grandparent', 'SELECT child::grand FROM child', [], 'ALTER TABLE middle NO INHERIT grand');
stays_stock('a default that a base type reads anew', 'INSERT INTO stamped DEFAULT VALUES RETURNING made::timestamptz = now()', []);
stays_stock(
	'the same in WITH',
	'WITH x AS (INSERT INTO stamped DEFAULT VALUES RETURNING made) SELECT made::timestamptz = now() FROM x', []);
stays_stock(
	'a lock for a condition of a view that an INSERT ignores',
	"INSERT INTO filtered VALUES (\$1) RETURNING (SELECT count(*) FROM pg_locks WHERE relation::regclass::text = 'u' AND pid = pg_backend_pid())",
	[1]);

# Analysis keeps one of two literals that are equal only in this transaction.
foreach my $now ("'now'", "E'now'", "'now' -- as a comment follows")
{
	my $session = $sessions[0];
	$session->query_safe('BEGIN');
	my $start = $session->query_safe('SELECT now()');
	my $grouped = "SELECT d > timestamptz '$start' FROM t WHERE id = 1 GROUP BY d > timestamptz $now";
	$session->warm('simple', $grouped);
	$session->query_safe('COMMIT');
	like(error_of($session->send_as('simple', $grouped)), qr/must appear in the GROUP BY/, "a dropped $now is read anew");
}

# The guard stops the trial of this statement with an error.
my $strict = PlanCacheClient->new($node, exit_on_error => 'on');
is( join(' ', map { rows_of($strict->send_as('simple', 'SELECT id FROM t WHERE id = $1 AND a === $1', $_)) } 1 .. 24),
	join(' ', 1 .. 24),
	'an error that the guard catches does not end the session under exit_on_error');

# NO INHERIT invalidates a child only by way of the columns that it inherited.
$admin->query_safe(
	q{CREATE TABLE bare ();
	CREATE TABLE stripped (a int);
	ALTER TABLE stripped DROP a;
	CREATE TABLE stays (a int) INHERITS (bare, stripped, grand);
	CREATE TABLE leaves (a int) INHERITS (bare, stripped, grand);
	INSERT INTO stays VALUES (1);
	INSERT INTO leaves VALUES (2)});
stays_stock("a child that leaves the parent $_", "SELECT tableoid::regclass FROM $_ FOR UPDATE",
	[], "ALTER TABLE leaves NO INHERIT $_")
  foreach qw(bare stripped grand);

my @notices = map {
	my $session = $_;
	join '', map { $session->exchange(Parse('', 'SELECT loud()'), (Bind('', []), Execute()) x 2, Sync()) } 1 .. 12;
} @sessions;
is($notices[0], $notices[1], 'a statement that is bound twice is planned once');

# The self-check would open the view, and so hide this.
my $client = PlanCacheClient->new($node, 'abreast.plan_cache_check' => 'off', log_statement => 'all');
$client->query_safe('CREATE TEMP VIEW mine AS SELECT 1');
$client->warm('simple', 'TABLE mine');
$client->query_safe('BEGIN');
is($client->served('simple', 'TABLE mine'), '1 by bounded', 'a statement that is logged is served');
like(error_of($client->exchange(Query("PREPARE TRANSACTION 'x'"))),
	qr/temporary objects/, 'and its temporary view keeps the transaction from being prepared');

# The portal of a Query message that failed outlives that message's memory.
$client = PlanCacheClient->new($node);
my $divide = 'SELECT 1 / (id - 3) FROM t WHERE id = ';
$client->query_safe($divide . $_) foreach 4 .. 40;
my %failing = (
	'a remembered statement' => $divide . 3,
	'a long statement' => $divide . 'ANY (ARRAY[' . join(', ', 1 .. 30_000) . '])');
foreach my $name (sort keys %failing)
{
	$client->query_safe('BEGIN');
	is(error_of($client->exchange(Query($failing{$name}))), 'division by zero', "$name fails as it runs");
	$client->exchange(Parse('', 'ROLLBACK'), Sync());
	like(
		error_of($client->exchange(Execute(), Sync())),
		qr/current transaction is aborted/,
		'and an Execute message for its portal is refused');
	$client->query_safe('ROLLBACK');
}

done_testing();
