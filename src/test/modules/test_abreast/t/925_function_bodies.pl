
# Copyright (c) 2026, The Abreast Project

# What the planner does in reading the body of an SQL function, other than
# making the plan: its locks, its hooks, and the code that it runs.

use strict;
use warnings FATAL => 'all';

use AbreastTest;
use PlanCacheClient;
use PostgreSQL::Test::Utils;
use Test::More;
use WireClient;

# The self-check would take stock's locks, and so hide the lack of one.
my $node = start_primary('main', 'abreast.plan_cache_check = off', 'track_functions = all', 'autovacuum = off');
my ($client, $other) = map { PlanCacheClient->new($node) } 1 .. 2;
my $stock = PlanCacheClient->new($node, 'abreast.plan_cache_entries' => 0);
$other->query_safe(
	q{CREATE TABLE t (k int PRIMARY KEY, v text);
	INSERT INTO t SELECT g, 'v' || g FROM generate_series(1, 2000) g;
	CREATE TABLE aside (n int);
	CREATE TABLE hidden (n int);
	CREATE VIEW front AS SELECT n FROM hidden;
	CREATE FUNCTION put_aside(a int) RETURNS int LANGUAGE sql AS 'INSERT INTO aside VALUES (a) RETURNING n';
	CREATE FUNCTION as_rows(a int) RETURNS SETOF aside STABLE LANGUAGE sql AS 'SELECT ROW(n + a)::aside FROM front';
	CREATE FUNCTION rows_at(a int) RETURNS SETOF text STABLE LANGUAGE sql AS 'SELECT v FROM t WHERE k = a';
	CREATE FUNCTION rows_from(a int, n int) RETURNS SETOF text STABLE LANGUAGE sql
	  AS 'SELECT v FROM t WHERE k >= a ORDER BY k LIMIT n';
	CREATE FUNCTION rows_beyond(a int, n int) RETURNS SETOF text STABLE LANGUAGE sql
	  AS 'SELECT v FROM t, abs(n + 1) m WHERE k = a + m';
	CREATE FUNCTION rows_inner(a int) RETURNS SETOF int STABLE LANGUAGE sql
	  AS 'SELECT u.k FROM t JOIN t u ON u.k = t.k + 1 WHERE t.k = a';
	CREATE FUNCTION rows_full(a int) RETURNS SETOF int STABLE LANGUAGE sql
	  AS 'SELECT u.k FROM t FULL JOIN t u ON u.k = t.k + 1 WHERE t.k = a';
	CREATE FUNCTION rows_left(a int) RETURNS SETOF int STABLE LANGUAGE sql
	  AS 'SELECT u.k FROM t LEFT JOIN t u ON u.k = t.k + 1 WHERE t.k = a';
	CREATE FUNCTION twice(a bool) RETURNS int LANGUAGE sql RETURN a::int + a::int;
	CREATE FUNCTION as_text(a int) RETURNS text LANGUAGE sql AS 'SELECT (ROW(a)::hidden).n::text LIMIT 1';
	CREATE FUNCTION fixed(a int) RETURNS int IMMUTABLE LANGUAGE sql RETURN a + 1;
	CREATE FUNCTION since(a int) RETURNS int STABLE LANGUAGE sql AS $$ SELECT date 'Today' - date '2001-01-01' + a $$;
	CREATE FUNCTION until(a int) RETURNS bool STABLE LANGUAGE sql AS $$ SELECT date '1 Jan 2001' + a < 'infinity' $$;
	ANALYZE});
declare_function($node, $_) foreach 'test_count_analyses() RETURNS int', 'test_demote_quietly() RETURNS void';

# No row reaches these calls, so only planning locks their tables.
my $locks = q{SELECT string_agg(relation::regclass || ' ' || mode, ', ' ORDER BY relation, mode) FROM pg_locks
              WHERE pid = pg_backend_pid() AND relation::regclass::text IN ('aside', 'hidden', 'front')};
foreach my $case (
	[ 'SELECT put_aside(k) FROM t WHERE k = -$1::int', 'aside RowExclusiveLock', 'aside' ],
	[ 'SELECT r.n FROM t, as_rows(k) r WHERE k = -$1::int', 'hidden AccessShareLock, front AccessShareLock', 'hidden' ])
{
	my ($text, $expected, $table) = @$case;
	foreach my $way (qw(simple unnamed))
	{
		$client->warm($way, $text, [1], [2]);
		$_->query_safe('BEGIN') foreach $client, $stock;
		like($client->served($way, $text, 1), qr/^ by (bounded|estimate)$/, "$way: a body that is not inlined");
		$stock->send_as($way, $text, 1);
		is($stock->query_safe($locks), $expected, 'locks its tables on stock');
		is($client->query_safe($locks), $expected, 'and in a hit');
		$_->query_safe('COMMIT') foreach $client, $stock;

		$other->query_safe("BEGIN; LOCK $table");
		$client->query_safe('SET lock_timeout = 1');
		like($client->served($way, $text, 1), qr/lock timeout/, 'or else waits for them');
		$client->query_safe('RESET lock_timeout');
		$other->query_safe('COMMIT');
	}
}

# Stock runs a generic plan with no lock on what its functions' bodies name, so making it again must wait for none.
$other->query_safe('CREATE TABLE growing (k int PRIMARY KEY); INSERT INTO growing VALUES (1); ANALYZE growing');
my @generic = map { "SELECT put_aside(k) FROM growing WHERE k = -\$1::int -- $_" } qw(locked free);
push @generic, 'SELECT as_text(k) FROM growing WHERE k = -$1::int';
$client->warm('prepared', $_, [1], [2]) foreach @generic;
$other->query_safe($_) foreach 'INSERT INTO growing SELECT generate_series(2, 50000)', 'BEGIN', 'LOCK aside';

# The errors of some executions, and how often a generic plan was made again meanwhile.
sub run_outgrown
{
	my ($text) = @_;
	my $errors = '';
	my %count = $client->counted('replan_generic',
		sub { $errors .= error_of($client->send_as('prepared', $text, $_)) foreach 1 .. 12 });
	return "$errors$count{remade}";
}

$client->query_safe('SET lock_timeout = 1');
is(run_outgrown($generic[0]), 0, 'a fresh plan waits for no lock of a body');
$client->query_safe('RESET lock_timeout');
$other->query_safe('COMMIT');
is(run_outgrown($generic[1]), 1, 'and is made if that is free');

# After a change, the columns of a table's row type are read again, under a lock that is given back at once.
$other->query_safe('ANALYZE hidden; ALTER TABLE hidden ALTER n SET STATISTICS 5');
$client->query_safe('BEGIN');
is(run_outgrown($generic[2]), 1, 'a body names a table only as a type');
is($client->query_safe($locks), '', 'and making a fresh plan leaves that table unlocked');
$client->query_safe('COMMIT');

# Stock calls an immutable function for constants, and inlines it for a column.
my $calls = "SELECT coalesce(pg_stat_get_xact_function_calls('fixed'::regproc), 0)";
$client->query_safe('BEGIN');
$client->warm('simple', 'SELECT fixed(k) FROM t WHERE k = $1', [1], [2]);
is($client->query_safe($calls), 0, 'an inlined function is never called');
$client->send_as('simple', 'SELECT v FROM t WHERE k = fixed($1)', $_) foreach 1 .. 40;
is($client->query_safe($calls), 40, 'and one that is folded is called once for each execution');
$client->query_safe('COMMIT');

foreach my $case (
	[ 'SELECT fixed(k) FROM t WHERE k = 1', 'bounded' ],
	[ 'SELECT * FROM rows_at(1)', 'bounded' ],
	[ 'SELECT * FROM rows_beyond(1, 2)', 'bounded' ],
	[ 'SELECT until(k) FROM t WHERE k = 1', 'bounded' ],
	[ 'SELECT v FROM t WHERE k = fixed(1)', 'analysis (function' ],
	[ 'SELECT since(k) FROM t WHERE k = 1', 'analysis (literal' ])
{
	like($client->query_safe("EXPLAIN (ABREAST) $case->[0]"), qr/Plan Cache: \Q$case->[1]/, "$case->[0]: $case->[1]");
}

# A limit in a body needs its value as one in the query does.
my $limited = 'SELECT count(*) FROM rows_from(1, $1)';
$client->warm('unnamed', $limited, [1], [2]) foreach 1 .. 3;
like($client->served('unnamed', $limited, 1), qr/^1 by estimate/, 'a small limit in a body is served');
is($client->served('unnamed', $limited, 1500), '1500 by analysis', 'and a large one is planned');

# An argument that a body uses twice is too costly to inline if it has a long list, so stock then calls the function.
my $listed = 'SELECT twice(k = ANY ($1::int[])) FROM t WHERE k = 1';
my $long = "'{" . join(',', 1 .. 30) . "}'";
my @calls;
foreach my $session ($client, $stock)
{
	$session->query_safe('BEGIN');
	$session->warm('unnamed', $listed, map { ["'{$_}'"] } join(',', 1 .. 10), join(',', 2 .. 11)) foreach 1 .. 4;
	like($session->served('unnamed', $listed, "'{1,2,3,4,5,6,7,8,9,10}'"), qr/^2 by (bounded|estimate)/, 'a short list is served')
	  if $session == $client;
	$session->send_as('unnamed', $listed, $long);
	push @calls, $session->query_safe($calls =~ s/fixed/twice/r);
	$session->query_safe('COMMIT');
}
is("@calls", '1 1', 'and a long one is not inlined');

# A join that the planner might refuse pins the values of the whole statement, though its parts are in different bodies.
foreach my $case (
	[ 'SELECT $1::int + r FROM rows_inner(1) r', 'bounded' ],
	[ 'SELECT $1::int + r FROM rows_left(1) r', 'bounded' ],
	[ 'SELECT $1::int + r FROM rows_full(1) r', 'analysis' ],
	[ 'SELECT $1::int + r FROM t, rows_inner(1) r WHERE k = 1 FOR UPDATE', 'bounded' ],
	[ 'SELECT $1::int + r FROM t, rows_left(1) r WHERE k = 1 FOR UPDATE', 'analysis' ])
{
	my ($text, $level) = @$case;
	$client->warm('unnamed', $text, [5], [6]) foreach 1 .. 4;
	is(join(', ', map { $client->served('unnamed', $text, $_) } 5, 70), "7 by bounded, 72 by $level", "$text: a new value by $level");
}

# Each ordinary way to lose a privilege also ends every class, and so would hide that a hit did not check it.
$other->query_safe(
	'CREATE ROLE carol SUPERUSER; GRANT SELECT ON t TO carol; REVOKE ALL ON FUNCTION fixed FROM PUBLIC');
my $demoted = PlanCacheClient->new($node);
my $inlined = 'SELECT fixed(k) FROM t WHERE k = $1';
$demoted->query_safe('SET ROLE carol');
$demoted->warm('simple', $inlined, [1], [2]);
is($demoted->served('simple', $inlined, 3), '4 by bounded', 'a function is inlined for a superuser');
$demoted->query_safe('SELECT test_demote_quietly()');
like(error_of($demoted->send_as('simple', $inlined, 3)), qr/permission denied for function fixed/, 'and each hit checks EXECUTE');

# An owner escapes a forced policy within a foreign key's action, and only there.
$other->query_safe(
	q{CREATE ROLE alice;
	GRANT CREATE ON SCHEMA public TO alice;
	GRANT SELECT ON t TO alice;
	SET ROLE alice;
	CREATE TABLE secret (k int PRIMARY KEY);
	INSERT INTO secret SELECT generate_series(1, 2000);
	ANALYZE secret;
	ALTER TABLE secret ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
	CREATE POLICY none ON secret USING (k < 0);
	CREATE FUNCTION secrets(a int) RETURNS SETOF int STABLE LANGUAGE sql AS 'SELECT k FROM secret WHERE k = a';
	CREATE FUNCTION seen(a int, cheap bool) RETURNS bigint LANGUAGE plpgsql
	  AS 'BEGIN RETURN count(*) FROM secrets(a) WHERE cheap OR (SELECT count(*) FROM t, t u) > 0; END';
	CREATE TABLE parent (k int PRIMARY KEY);
	CREATE TABLE child (k int REFERENCES parent ON DELETE CASCADE);
	CREATE TABLE sightings (n int);
	CREATE FUNCTION look() RETURNS trigger LANGUAGE plpgsql
	  AS 'BEGIN INSERT INTO sightings VALUES (seen(OLD.k, true)); RETURN OLD; END';
	CREATE TRIGGER look BEFORE DELETE ON child FOR EACH ROW EXECUTE FUNCTION look();
	INSERT INTO parent SELECT generate_series(1, 60);
	INSERT INTO child TABLE parent;
	RESET ROLE});
my $outside = 'SELECT sum(seen(g, true)) FROM generate_series(1, 100) g';
$client->query_safe('SET ROLE alice; DELETE FROM parent WHERE k <= 30');
my %count = $client->counted('plan_cache_entries',
	sub { is($client->query_safe($outside), 0, 'a plan that a foreign key led to shows no hidden row') });
cmp_ok($count{bounded_hits} + $count{estimate_hits}, '>', 0, 'though the statement is served');
$client->query_safe('DELETE FROM parent');
is($client->query_safe('SELECT sum(n) FROM sightings'), 60, 'nor is the plan from outside used within');

# The body of a set goes through the hooks of analysis each time that it is planned.
my $set = 'SELECT * FROM rows_at($1) WHERE $2 OR (SELECT count(*) FROM t, t u) > 0';
my @analyses;
$client->query_safe('RESET ROLE');
$_->warm('prepared', $set, [ 1, 'true' ], [ 2, 'true' ]) foreach $client, $stock;
is($client->served('prepared', $set, 3, 'true'), 'v3 by bounded', 'a prepared statement has a set inlined');
foreach my $session ($client, $stock)
{
	my $before = $session->query_safe('SELECT test_count_analyses()');
	$session->send_as('prepared', $set, $_, 'true') foreach 1 .. 40;
	push @analyses, $session->query_safe('SELECT test_count_analyses()') - $before;
}
is("@analyses", '41 41', "and a new hook hears of it as often as on stock");

done_testing();
