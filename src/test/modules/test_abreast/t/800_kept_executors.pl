
# Copyright (c) 2026, The Abreast Project

# What a kept executor serves, what it declines, and what it must not skip.

use strict;
use warnings FATAL => 'all';

use AbreastTest;
use PostgreSQL::Test::Utils;
use Test::More;
use WireClient;

my $node = start_primary('main', 'abreast.direct_lookups = off',
	"shared_preload_libraries = 'pg_stat_statements'");
$node->safe_psql(
	'postgres', q{
	CREATE EXTENSION pg_stat_statements;
	CREATE TABLE item (k int PRIMARY KEY, code varchar(20) UNIQUE, kind int, owner int);
	INSERT INTO item SELECT k, 'c' || k, k % 2500, k % 7 FROM generate_series(1, 5000) k;
	CREATE INDEX ON item (code varchar_pattern_ops);
	CREATE INDEX ON item (kind);
	VACUUM ANALYZE item;
	CREATE ROLE alice;
	CREATE ROLE readers;
	GRANT SELECT ON item TO alice});
declare_function($node, $_)
  foreach 'test_watch_executor() RETURNS void',
  'test_executor_events() RETURNS text', 'test_call_number(int) RETURNS int',
  'test_add_to_executors() RETURNS void';

my ($client, $other) = map { WireClient->new($node) } 1 .. 2;
my ($int2, $int8, $varchar) = (21, 20, 1043);

sub hits { return session_count($client, 'executor_reuse', 'hits'); }
sub run { return $client->exchange(@_, Sync()); }
sub lookup { return run(Bind(shift, [@_]), Execute()); }

# Prepare a statement, and run it until it has a generic plan and an executor.
sub warm
{
	my ($name, $text, @values) = @_;
	run(Close('S', $name), Parse($name, $text));
	lookup($name, @values) foreach 1 .. 8;
	return;
}

# Check that a reply has these rows, and came from a kept executor.
sub is_hit
{
	my ($send, $rows, $name) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my $before = hits();
	is(rows_of($send->()), $rows, "$name: rows");
	is(hits() - $before, 1, "$name: reused");
	return;
}

# The shapes that drivers send: name, statement, types, messages, rows.
my $by_key = 'SELECT code FROM item WHERE k = $1';
foreach my $shape (
	[ 'text key', $by_key, [], [ Bind('s', [5]), Describe(), Execute() ], 'c5' ],
	[
		'int8 key', $by_key, [$int8],
		[ Bind('s', [ pack('q>', 5) ], binary => 1, results => [1]), Execute() ],
		'c5'
	],
	[
		'int2 key', $by_key, [$int2],
		[ Bind('s', [ pack('n', 5) ], binary => 1), Execute() ], 'c5'
	],
	[ 'row limit', $by_key, [], [ Bind('s', [5]), Execute('', 1) ], 'c5' ],
	[
		'named portal', $by_key, [],
		[ Bind('s', [5], portal => 'p'), Execute('p', 50) ], 'c5'
	],
	[
		'formats by column',
		'SELECT k, owner FROM item WHERE k = $1',
		[],
		[ Bind('s', [5], results => [ 1, 0 ]), Execute() ],
		"\0\0\0\5|5"
	],
	map { [ $_->[0], $_->[1], $_->[2], [ Bind('s', $_->[3]), Execute() ], $_->[4] ] } (
		[ 'varchar key', 'SELECT k FROM item WHERE code = $1', [$varchar], ['c5'], 5 ],
		[ 'constant limit', "$by_key LIMIT 21", [], [5], 'c5' ],
		[ 'limit as a parameter', "$by_key LIMIT \$2", [], [ 5, 1 ], 'c5' ],
		[ 'extra filter', "$by_key AND owner <> \$2", [], [ 5, 0 ], 'c5' ],
		[ 'non-unique index', 'SELECT k FROM item WHERE kind = $1', [], [5], "5\n2505" ],
		[ 'index-only scan', 'SELECT k FROM item WHERE k = $1', [], [5], 5 ],
		[
			'any of ten', 'SELECT code FROM item WHERE k = ANY ($1) AND k < 3',
			[], ['{1,2,3,4,5,6,7,8,9,10}'], "c1\nc2"
		],
		[
			'join by key',
			'SELECT b.code FROM item a JOIN item b ON b.k = a.kind WHERE a.k = $1',
			[], [2505], 'c5'
		]))
{
	my ($name, $text, $types, $messages, $rows) = @$shape;
	run(Close('S', 's'), Parse('s', $text, @$types));
	run(@$messages) foreach 1 .. 8;
	is_hit(sub { run(@$messages) }, $rows, $name);
}

warm('key', $by_key, 1);
foreach my $level ('READ COMMITTED', 'REPEATABLE READ', 'SERIALIZABLE')
{
	$client->query_safe("BEGIN ISOLATION LEVEL $level");
	is_hit(sub { lookup('key', 9) }, 'c9', $level);
	$client->query_safe('COMMIT');
}
is_hit(sub { $client->exchange(Query('EXECUTE key(6)')) }, 'c6', 'EXECUTE');

$client->query_safe(
	q{CREATE FUNCTION code_of(key int) RETURNS text LANGUAGE plpgsql
	  AS 'DECLARE c text; BEGIN SELECT code INTO c FROM item WHERE k = key; RETURN c; END'});
$client->query_safe('SELECT code_of(n) FROM generate_series(1, 8) n');
is_hit(sub { $client->exchange(Query('SELECT code_of(7)')) }, 'c7', 'PL/pgSQL');

# It takes stock's locks, predicate locks included, and keeps nothing after.
my $locks = "SELECT string_agg(DISTINCT relation::regclass || ' ' || mode, ', ')
	FROM pg_locks WHERE pid = pg_backend_pid() AND relation::regclass::text ~ '^item'";
$client->query_safe('BEGIN ISOLATION LEVEL SERIALIZABLE');
lookup('key', 9);
is( $client->query_safe($locks),
	'item AccessShareLock, item SIReadLock, item_pkey AccessShareLock, item_pkey SIReadLock',
	'locks are taken');
$client->query_safe('COMMIT');
is($client->query_safe($locks), '', 'and released');
$client->query_safe('BEGIN');
lookup('key', 9);
is(error_of($client->exchange(Query('TRUNCATE item; ROLLBACK'))),
	'', 'an idle executor holds no relation open');

# Reasons to decline.
$client->query_safe('CREATE DOMAIN positive AS int CHECK (VALUE > 0)');
foreach my $case (
	[ unsupported_write => 'MERGE INTO item USING (SELECT $1::int AS n) x ON k = n WHEN MATCHED THEN UPDATE SET owner = owner' ],
	[ unsupported_write => 'WITH m AS (MERGE INTO item USING (SELECT $1::int) x (n) ON k = n WHEN MATCHED THEN DO NOTHING) SELECT' ],
	[ plan_node => 'SELECT count(*) FROM item WHERE k = $1 GROUP BY ROLLUP (owner)' ],
	[ expression => 'SELECT k::positive FROM item WHERE k = $1' ])
{
	my ($reason, $text) = @$case;
	my $before = session_count($client, 'executor_reuse', "declined_$reason");
	warm('s', $text, 1);
	cmp_ok(session_count($client, 'executor_reuse', "declined_$reason"),
		'>', $before, "declined: $reason");
	like(
		$client->query_safe('EXPLAIN (ABREAST) EXECUTE s(1)'),
		qr/^Executor Reuse: no \($reason\)$/m,
		"explained: $reason");
}
warm('key', $by_key, 1);
{
	my $logged = WireClient->new($node);
	$logged->query_safe("LOAD 'auto_explain'; SET auto_explain.log_min_duration = '1h'; SET auto_explain.log_analyze = on");
	$logged->query_safe("PREPARE key AS $by_key");
	$logged->query_safe('EXECUTE key(1)') foreach 1 .. 30;
	cmp_ok(session_count($logged, qw(executor_reuse hits)), '>', 20, 'an instrumented execution has its kept executor');
	like($logged->query_safe('EXPLAIN (ABREAST) EXECUTE key(1)'), qr/Reuse: yes/, 'and EXPLAIN says so');
}
like($client->query_safe('EXPLAIN (ABREAST, ANALYZE) EXECUTE key(1)'),
	qr/actual .*rows=1.*Executor Reuse: yes/s, 'EXPLAIN ANALYZE still counts');
like(
	$client->query_safe('EXPLAIN (ABREAST, GENERIC_PLAN, FORMAT JSON) SELECT FROM item WHERE k = $1'),
	qr/"Executor Reuse": "once its generic plan is cached"/,
	'a plan that is not cached');
unlike($client->query_safe("EXPLAIN $_ EXECUTE key(1)"),
	qr/Reuse/, "EXPLAIN $_ is unchanged")
  foreach '', '(ABREAST off)';

# Row locks are not skipped.
warm('s', "$by_key FOR UPDATE NOWAIT", 1);
$other->query_safe('BEGIN; SELECT FROM item WHERE k = 1 FOR UPDATE');
like(error_of(lookup('s', 1)), qr/could not obtain lock/, 'a warm FOR UPDATE');
$other->query_safe('COMMIT');

# Nor are privileges, or row security.
$client->query_safe('SET ROLE alice');
warm('key', $by_key, 1);
$other->query_safe('ALTER TABLE item ENABLE ROW LEVEL SECURITY;
	CREATE POLICY odd ON item USING (k % 2 = 1)');
is(rows_of(lookup('key', 2)), '', 'a new policy hides a row');
warm('key', $by_key, 1);
is_hit(sub { lookup('key', 3) }, 'c3', 'row security, shown');
is_hit(sub { lookup('key', 4) }, '', 'row security, hidden');
$other->query_safe('ALTER TABLE item DISABLE ROW LEVEL SECURITY');
warm('key', $by_key, 1);
$client->query_safe('SET ROLE readers');
like(error_of(lookup('key', 1)), qr/permission denied for table/, 'another role');
$client->query_safe('RESET ROLE');

$other->query_safe('CREATE VIEW item_view AS SELECT * FROM item;
	CREATE TABLE secret AS TABLE item; CREATE UNIQUE INDEX ON secret (k); ANALYZE secret;
	CREATE ROLE keeper; CREATE VIEW secret_view AS TABLE secret;
	ALTER VIEW secret_view OWNER TO keeper; GRANT SELECT ON secret_view TO alice');
foreach my $case (
	[ secret => 'GRANT SELECT ON secret TO alice', 'REVOKE ALL ON secret FROM alice' ],
	[ secret => 'GRANT SELECT (k) ON secret TO alice', 'REVOKE SELECT (k) ON secret FROM alice' ],
	[ secret => 'GRANT pg_read_all_data TO alice', 'REVOKE pg_read_all_data FROM alice' ],
	[ secret => 'ALTER ROLE alice SUPERUSER', 'ALTER ROLE alice NOSUPERUSER' ],
	[ secret => 'ALTER TABLE secret OWNER TO alice', 'ALTER TABLE secret OWNER TO keeper' ],
	[ secret_view => 'SELECT', 'ALTER VIEW secret_view OWNER TO readers' ],
	[ item_view => 'GRANT SELECT ON item_view TO alice', 'REVOKE ALL ON item_view FROM alice' ])
{
	my ($relation, $allow, $forbid) = @$case;
	$other->query_safe($allow);
	$client->query_safe('SET ROLE alice');
	warm('s', "SELECT k FROM $relation WHERE k = \$1", 1);
	is_hit(sub { lookup('s', 1) }, 1, "before $forbid");
	$other->query_safe($forbid);
	like(error_of(lookup('s', 1)), qr/permission denied/, $forbid);
	$client->query_safe('RESET ROLE');
}

$other->query_safe('REVOKE ALL ON FUNCTION code_of FROM PUBLIC;
	GRANT EXECUTE ON FUNCTION code_of TO readers; GRANT readers TO alice');
foreach my $case (
	[ 'SET ROLE alice', 'REVOKE readers FROM alice', 'a lost membership' ],
	[ 'RESET ROLE', 'SELECT', 'a change of role' ])
{
	my ($warm_as, $change, $name) = @$case;
	$client->query_safe($warm_as);
	warm('s', 'SELECT code_of(k) FROM item WHERE k = $1', 1);
	$other->query_safe($change);
	$client->query_safe('SET ROLE alice');
	like(error_of(lookup('s', 1)),
		qr/permission denied for function/, "EXECUTE is checked after $name");
}
$client->query_safe('RESET ROLE');

# A plan does not depend on the built-in functions that it calls.
$client->query_safe('SET ROLE alice');
warm('s', 'SELECT md5(code) FROM item WHERE k = $1', 1);
$other->query_safe('REVOKE ALL ON FUNCTION md5(text) FROM PUBLIC');
like(error_of(lookup('s', 1)), qr/permission denied/, 'a built-in is revoked');
$client->query_safe('RESET ROLE');

# An aggregate's functions are checked against its owner, and only those.
$other->query_safe('REVOKE ALL ON FUNCTION int4larger, int8_avg FROM PUBLIC; GRANT ALL ON FUNCTION int4larger, int8_avg TO readers');
foreach my $case ([ max => 5 ], [ avg => '5.0000000000000000' ])
{
	my ($aggregate, $rows) = @$case;
	$other->query_safe("ALTER AGGREGATE $aggregate(int) OWNER TO keeper; GRANT readers TO keeper");
	$client->query_safe('SET ROLE alice');
	warm('s', "SELECT $aggregate(owner) FROM item WHERE k = \$1", 1);
	is_hit(sub { lookup('s', 5) }, $rows, "$aggregate, whose functions only its owner may call");
	$other->query_safe('REVOKE readers FROM keeper');
	like(error_of(lookup('s', 5)), qr/permission denied for function int/, "$aggregate, once its owner may not");
	$client->query_safe("RESET ROLE; ALTER AGGREGATE $aggregate(int) OWNER TO CURRENT_USER");
}
warm('s', 'SELECT int4larger(max(owner), 0) FROM item WHERE k = $1', 1);
$client->query_safe('SET ROLE alice');
like(error_of(lookup('s', 5)), qr/permission denied for function int4larger/, 'a direct call of the same function');
$client->query_safe('RESET ROLE');
$other->query_safe('GRANT ALL ON FUNCTION int4larger, int8_avg TO PUBLIC');

# A write that is refused has used its command's number.
$client->query_safe('CREATE TABLE guarded (n int)');
warm('s', 'INSERT INTO guarded VALUES ($1)', 1);
is_hit(sub { lookup('s', 1) }, '', 'a write that is allowed');
$client->query_safe('BEGIN; SAVEPOINT s; SET ROLE alice');
like(error_of(lookup('s', 1)), qr/permission denied for table/, 'a write that is refused');
is($client->query_safe('ROLLBACK TO s; INSERT INTO guarded VALUES (2) RETURNING cmin; COMMIT'), 1, 'counts as a command');

warm('s', 'SELECT test_call_number(k) FROM item WHERE kind = $1', 1);
is_hit(sub { lookup('s', 2) }, "1\n2", 'fn_extra starts afresh');
$client->query_safe("SET track_functions = 'all'; BEGIN");
lookup('s', 2);
is( $client->query_safe(
		"SELECT pg_stat_get_xact_function_calls('test_call_number'::regproc); COMMIT"),
	2,
	'track_functions takes effect');

$client->query_safe(
	'CREATE TYPE narrow AS (x int); CREATE TYPE wide AS (x int, y int);
	 PREPARE is_null(record) AS SELECT $1 IS NULL FROM item WHERE k = 1;
	 SET plan_cache_mode = force_generic_plan');
$client->query_safe('EXECUTE is_null(ROW(NULL)::narrow)') foreach 1 .. 3;
is_hit(sub { $client->exchange(Query('EXECUTE is_null(ROW(NULL, 1)::wide)')) },
	'f', "a record's type is not remembered");
$client->query_safe('RESET plan_cache_mode');

$client->query_safe(
	'ALTER TYPE narrow ADD ATTRIBUTE y int; CREATE TABLE ranked (k int, a narrow, b narrow)');
warm('s', 'SELECT greatest(a, b) FROM ranked WHERE k = $1', 1);
$other->query_safe('ALTER TYPE narrow ADD ATTRIBUTE doc json');
like(error_of(lookup('s', 1)), qr/comparison function for type narrow/, 'a type that ceases to be comparable');

# A sequential scan starts afresh, and a lone Result computes its row each time.
$client->query_safe('CREATE TABLE small (k int, filler text)');
warm('s', 'SELECT k FROM small WHERE k >= $1 LIMIT 2', 1);
is_hit(sub { lookup('s', 1) }, '', 'an empty table');
$other->query_safe("INSERT INTO small SELECT k, repeat('x', 1000) FROM generate_series(1, 100) k");
is_hit(sub { lookup('s', 100) }, 100, 'a table that has grown');
is_hit(sub { lookup('s', 3) }, "3\n4", 'a scan that stops early');
is_hit(sub { lookup('s', 1) }, "1\n2", 'and the next');
warm('s', "SELECT current_setting('application_name') || \$1 WHERE \$1 <> 'no'", 1);
$client->query_safe('SET application_name = one');
is_hit(sub { lookup('s', 'no') }, '', 'a one-time filter that fails');
is_hit(sub { lookup('s', 2) }, 'one2', 'no table');

# One statement, running twice at once.
warm('s', 'SELECT k FROM item WHERE kind = $1', 1);
is( rows_of(
		run(Bind('s', [4], portal => 'a'), Execute('a', 1),
			Bind('s', [2], portal => 'b'), Execute('b', 1),
			Execute('a'), Execute('b'))),
	"4\n2\n2504\n2502",
	'two portals of one statement');
is( $client->query_safe(
		q{CREATE FUNCTION chain(key int) RETURNS int LANGUAGE plpgsql AS
		  'DECLARE n int; BEGIN SELECT k + chain(k - 1) INTO n FROM item WHERE k = key;
		   RETURN coalesce(n, 0); END';
		  SELECT chain(20), chain(30)}),
	'210|465',
	'recursion');
cmp_ok(session_count($client, 'executor_reuse', 'declined_in_use'),
	'>', 20, 'are declined as in use');
is( rows_of(
		run(Bind('s', [3], portal => 'a'), Execute('a', 1),
			Close('S', 's'), Execute('a'))),
	"3\n2503",
	'a portal outlives its statement');

# A write starts at Execute, by when its plan may have ceased to hear of changes.
foreach my $case (
	[ 'ALTER TABLE late ALTER v TYPE text', qr/row type do not match/ ],
	[ 'REVOKE ALL ON late FROM alice', qr/permission denied/ ],
	[ 'CREATE TRIGGER t BEFORE INSERT ON late FOR EACH ROW EXECUTE FUNCTION tsvector_update_trigger()', qr/arguments must/ ])
{
	my ($change, $error) = @$case;
	$client->query_safe('CREATE TABLE late (v int); ALTER TABLE late OWNER TO alice; SET ROLE alice');
	warm('s', 'INSERT INTO late VALUES ($1)', 1);
	$client->query_safe('BEGIN');
	run(Bind('s', [2], portal => 'a'), Close('S', 's'));
	$client->query_safe($change);
	like(error_of(run(Execute('a'))), $error, "a bound write whose statement is closed sees $change");
	$client->query_safe('ROLLBACK; RESET ROLE; DROP TABLE late');
}

my $executors = "SELECT count(*) FROM pg_backend_memory_contexts c
	JOIN pg_backend_memory_contexts p ON p.path = c.path[:c.level - 1]
	WHERE p.name = 'Kept executors' AND c.name = 'ExecutorState'";
$client = WireClient->new($node);
warm('s', 'SELECT 10 / (k - 2) FROM item WHERE k = $1', 1);
my $kept = $client->query_safe($executors);
is(error_of(lookup('s', 2)), 'division by zero', 'an execution fails');
is($client->query_safe($executors), $kept - 1, 'and takes its executor along');
is(rows_of(lookup('s', 7)), 2, 'and the next one works');

# Extensions see every execution.
warm('key', $by_key, 1);
$client->query_safe('SELECT pg_stat_statements_reset()');
my $before = hits();
run((Bind('key', [1]), Execute()) x 100) foreach 1 .. 10;
is(hits() - $before, 1000, 'reuse stays on with pg_stat_statements');
is( $client->query_safe(
		"SELECT calls, rows, total_exec_time > 0, shared_blks_hit >= 2000
		 FROM pg_stat_statements WHERE query = '$by_key'"),
	'1000|1000|t|t',
	'which counts each one');

$client->query_safe('SELECT test_watch_executor()');
warm('s', 'SELECT lower(upper(code)) FROM item WHERE k = $1', 1);
my %events;
foreach my $reuse (qw(off on))
{
	$client->query_safe("SET abreast.executor_reuse = $reuse");
	$before = hits();
	$client->query_safe('SELECT test_executor_events()');
	lookup('s', 1);
	$events{$reuse} = $client->query_safe('SELECT test_executor_events()');
	is(hits() - $before, $reuse eq 'on' ? 1 : 0, "the setting is $reuse");
}
like($events{off}, qr/permissions md5 lower upper int4eq started freed/, 'hooks');
is($events{on}, $events{off}, 'hear the same from a kept executor');

$client = WireClient->new($node);
warm('key', $by_key, 1);
$client->query_safe('SELECT test_add_to_executors()');
unlike(lookup('key', 2), qr/WARNING|ERROR/, 'an executor that an extension adds to is ended');
is($client->query_safe($executors), 0, 'and freed');
is(rows_of(lookup('key', 3)), 'c3', 'and its plan runs on');
is(session_count($client, 'executor_reuse', 'declined_extension'), 1, 'without one');

# Memory.
$client = WireClient->new($node, plan_cache_mode => 'force_generic_plan', 'abreast.plan_cache_entries' => 0);
my $memory = 'SELECT sum(used_bytes) FROM pg_backend_memory_contexts';
$client->query_safe(
	q{CREATE PROCEDURE many(n int) LANGUAGE plpgsql AS $$ DECLARE r record; BEGIN
	  FOR i IN 1..n LOOP
	    SELECT item, format('%s', k) INTO r FROM item
	    WHERE k = i % 5000 AND ARRAY[k] <> '{}' AND kind NOT IN (1,2,3,4,5,6,7,8,9,10);
	  END LOOP; END $$});
$client->query_safe($_) foreach 'CALL many(100)', $memory;
$before = $client->query_safe($memory);
$client->query_safe('CALL many(20000)');
cmp_ok($client->query_safe($memory) - $before, '<', 10000, 'memory is flat');
is(session_count($client, 'executor_reuse', 'builds'), 1, 'with one executor');

my $count = 1000;
$client->query_safe('SET abreast.executor_reuse_limit = 128');
run(Parse("s$_", $by_key)) foreach 1 .. $count;
foreach (1 .. 4)
{
	run(map { Bind("s$_", [$_]), Execute() } $_ * 100 - 99 .. $_ * 100)
	  foreach 1 .. $count / 100;
}
is($client->query_safe($executors), 128, 'many statements keep to the limit');
cmp_ok(session_count($client, 'executor_reuse', 'evictions'),
	'<', 10, 'without thrashing');
lookup("s$count", 1) foreach 1 .. 3;
is_hit(sub { lookup("s$count", 1) }, 'c1', 'a busy statement finds room');
$client->query_safe('SET abreast.executor_reuse_limit = 5');
is($client->query_safe($executors), 5, 'the limit can be lowered');
$client->query_safe('DEALLOCATE ALL');
is($client->query_safe($executors), 0, 'executors go with their statements');

done_testing();
