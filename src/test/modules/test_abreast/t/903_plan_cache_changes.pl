
# Copyright (c) 2026, The Abreast Project

# What stock reads afresh for each statement must reach a remembered one, and a
# change must cost only the entries that it concerns.

use strict;
use warnings FATAL => 'all';

use AbreastTest;
use PlanCacheClient;
use PostgreSQL::Test::Utils;
use Test::More;
use WireClient;

# The self-check would take stock's locks, and so hide the lack of one.
my $node = start_primary('main', 'abreast.plan_cache_check = off', "timezone = 'UTC'");
my ($client, $other) = map { PlanCacheClient->new($node) } 1 .. 2;
my $background = open_session($node);
$other->query_safe(
	q{CREATE TABLE t (id int PRIMARY KEY, v text, f bool, p text);
	INSERT INTO t SELECT g, 'old', false, CASE g WHEN 1 THEN '*' ELSE 'a' END FROM generate_series(1, 3000) g;
	CREATE TABLE hot (k int, v text) WITH (fillfactor = 50);
	INSERT INTO hot SELECT g, 'v' || g FROM generate_series(1, 3000) g;
	CREATE TABLE parted (id int PRIMARY KEY, kind int, p text) PARTITION BY RANGE (id);
	CREATE TABLE low PARTITION OF parted (CHECK (kind = 1)) FOR VALUES FROM (0) TO (3000);
	CREATE TABLE high PARTITION OF parted DEFAULT;
	CREATE TABLE split (id int PRIMARY KEY) PARTITION BY RANGE (id);
	CREATE TABLE unused PARTITION OF split FOR VALUES FROM (-9) TO (0);
	CREATE TABLE rest PARTITION OF split DEFAULT;
	INSERT INTO split SELECT generate_series(1, 6000);
	INSERT INTO parted SELECT g, 1, CASE g WHEN 1 THEN '*' ELSE 'a' END FROM generate_series(1, 6000) g;
	CREATE TABLE hashed (id int PRIMARY KEY) PARTITION BY HASH (id);
	CREATE DOMAIN amount AS int;
	CREATE TABLE written (id int, v varchar(3), n amount);
	CREATE ROLE alice;
	GRANT SELECT ON t, hashed TO alice;
	CREATE SCHEMA early});
$other->query_safe("CREATE TABLE hashed_$_ PARTITION OF hashed FOR VALUES WITH (MODULUS 16, REMAINDER $_)")
  foreach 0 .. 15;
$other->query_safe('INSERT INTO hashed SELECT generate_series(1, 20000); ANALYZE');

sub answer
{
	my $reply = $client->send_as(@_);
	return error_of($reply) || rows_of($reply);
}

# Send a statement that waits for a lock of $background's, which then does more and commits.
sub answer_after_waiting
{
	my ($more, @statement) = @_;
	my $pid = $client->query_safe('SELECT pg_backend_pid()');
	start_query($background,
		"DO \$\$ BEGIN WHILE test_wait_event($pid) <> 'relation' LOOP PERFORM pg_sleep(0.01); END LOOP; END \$\$; $more; COMMIT");
	my $answer = answer(@statement);
	finish_query($background);
	return $answer;
}

# An index over a broken HOT chain is of no use to an older snapshot.
$background->query_safe('BEGIN ISOLATION LEVEL REPEATABLE READ');
my $snapshot = $background->query_safe('SELECT pg_export_snapshot()');
$other->query_safe($_) foreach 'UPDATE hot SET k = -5 WHERE k = 5', 'CREATE UNIQUE INDEX ON hot (k)';
$background->query_safe('SELECT 1');
my $by_k = 'SELECT v FROM hot WHERE k = $1';
$client->warm('simple', $by_k, [1], [2]);
is($client->served('simple', $by_k, 6), 'v6 by bounded', 'a new index is used');
$client->query_safe($_) foreach 'BEGIN ISOLATION LEVEL REPEATABLE READ', "SET TRANSACTION SNAPSHOT '$snapshot'";
is(answer('simple', $by_k, 5), 'v5', 'but not under a snapshot from before it');
$_->query_safe('COMMIT') foreach $client, $background;

# A row moves to a new partition while its lookup waits.
my $in_default = 'SELECT id FROM split WHERE id = $1';
$client->warm('prepared', $in_default, [5000], [5001]);
$background->query_safe('BEGIN; LOCK rest');
is( answer_after_waiting(
		'CREATE TABLE moved (LIKE split INCLUDING ALL); INSERT INTO moved SELECT * FROM rest WHERE id = 5000;
		 DELETE FROM rest WHERE id = 5000; ALTER TABLE split ATTACH PARTITION moved FOR VALUES FROM (5000) TO (5001)',
		'prepared', $in_default, 5000),
	5000, 'a partition that is attached during a wait is found');

# Stock has the index's lock before it takes the snapshot.
my $by_id = 'SELECT v FROM t WHERE id = $1';
foreach my $way (qw(simple unnamed))
{
	foreach my $command ('REINDEX INDEX t_pkey', 'ALTER INDEX t_pkey SET TABLESPACE pg_default')
	{
		$client->warm($way, $by_id, [1], [2]);
		$background->query_safe("BEGIN; $command");
		is(answer_after_waiting("UPDATE t SET v = '$way $command' WHERE id = 9", $way, $by_id, 9),
			"$way $command", "$way: a wait for $command");
	}
}

my $zoned = "SELECT (to_timestamp(0) AT TIME ZONE 'IST')::time FROM t WHERE id = \$1";
foreach my $setting ("timezone = 'Asia/Kolkata'", "timezone_abbreviations = 'India'")
{
	$client->warm('simple', $zoned, [1], [2]);
	is($client->served('simple', $zoned, 1), '02:00:00 by bounded', 'a function that reads settings is folded');
	$client->query_safe("SET $setting");
	is(answer('simple', $zoned, 1), '05:30:00', "and not under $setting");
	$client->query_safe('RESET ALL');
}

my $quoted = "SELECT E'a\\'b' FROM t WHERE id = \$1";
$client->warm('unnamed', $quoted, [1], [2]);
is($client->served('unnamed', $quoted, 1), "a'b by bounded", 'a backslash before a quote');
$client->query_safe('SET backslash_quote = off');
like(answer('unnamed', $quoted, 1), qr/^unsafe use of/, 'is refused under backslash_quote = off');
$client->query_safe('RESET ALL');

# Row 1 has a bad pattern, which stock never reaches.
my $filtered = "SELECT id FROM t WHERE id = \$1 AND f = \$2 AND 'a' ~ p";
$client->warm('unnamed', $filtered, [ 2, 'true' ], [ 3, 'false' ]);
is($client->served('unnamed', $filtered, 1, 'true'), ' by bounded', "filters are in stock's order");
my $excluded = "SELECT id FROM parted WHERE id = \$1 AND 'a' ~ p AND kind = \$2";
foreach my $kinds ([ 1, 1 ], [ 1, 3 ])
{
	$client->warm('unnamed', $excluded, [ 2, $kinds->[0] ], [ 3, $kinds->[1] ]) foreach 1 .. 4;
	is(answer('unnamed', $excluded, 1, 2), '', "a constraint excludes a partition, after kinds @$kinds");
}

my $calling = 'SELECT gcd(14, 21) FROM hashed WHERE id = $1';
$client->query_safe('SET ROLE alice');
$client->warm('prepared', $calling, [1]);
is($client->served('prepared', $calling, 1), '7 by bounded', "a partition's plan has a function folded");
$other->query_safe('REVOKE EXECUTE ON FUNCTION gcd(int, int) FROM PUBLIC');
like(answer('prepared', $calling, 1), qr/^permission denied/, 'a folded function loses EXECUTE');

# A transaction that holds the lock still sees a change at its next statement.
$client->query_safe('BEGIN');
$client->warm('unnamed', $by_id, [1], [2]);
$other->query_safe('REVOKE SELECT ON t FROM alice');
like(answer('unnamed', $by_id, 1), qr/^permission denied/, 'REVOKE is seen within a transaction');
$client->query_safe('ROLLBACK; RESET ROLE');

# What stock's folding reports, it reports though no row matches.
my $update = 'UPDATE written SET v = $1 WHERE id = 1 / $2';
$client->warm('simple', $update, [ "'a'", 1 ], [ "'b'", 2 ]);
is($client->served('simple', $update, "'c'", 3), ' by bounded', 'an update with expressions');
like(answer('simple', $update, "'long'", 1), qr/^value too long/, 'checks its value');
like(answer('simple', $update, "'c'", 0), qr/^division by zero/, 'and its condition');
my $search = "SELECT id FROM t WHERE id = \$1 AND numnode(plainto_tsquery('english', \$2)) >= id";
$client->warm('simple', $search, [ 1, "'cat'" ], [ 2, "'dog'" ]);
is(scalar(() = $client->send_as('simple', $search, 1, "'the'") =~ /only stop words/g), 1, 'a notice comes once');

my $now = "SELECT id FROM t WHERE id = \$1 AND 'now'::timestamptz = now()";
$client->warm('simple', $now, [1], [2]);
like($client->served('simple', $now, 3), qr/^3 by (?!stock)/, "'now' is read anew");

my $insert = 'INSERT INTO written (id) VALUES ($1) RETURNING written.id, (SELECT count(*) FROM t WHERE false)';
$client->warm('simple', $insert, [1], [2]);
$other->query_safe('ALTER DOMAIN amount SET DEFAULT 42');
answer('simple', $insert, 77);
is($other->query_safe('SELECT n FROM written WHERE id = 77'), 42, "a domain's new default is used");

# Parse takes the snapshot and the lock, as it does in stock.
$client->warm('unnamed', $by_id, [1], [2]);
$client->query_safe('BEGIN ISOLATION LEVEL REPEATABLE READ');
$client->exchange(Parse('', $by_id), Sync());
$other->query_safe("UPDATE t SET v = 'new' WHERE id = 10");
is($other->query_safe("SELECT mode FROM pg_locks WHERE relation = 't'::regclass"),
	'AccessShareLock', 'Parse locks the table');
is(rows_of($client->exchange(Bind('', [10]), Execute(), Sync())), 'old', 'and fixes the snapshot');
$client->query_safe('COMMIT');

$other->query_safe('BEGIN; LOCK t');
$client->query_safe('SET lock_timeout = 10');
like($client->send_as('unnamed', $by_id, 1), qr/lock timeout\0P15\0/, 'a lock timeout keeps its position');
$other->query_safe('COMMIT');
$client->query_safe('RESET lock_timeout');

# The unnamed statement outlives its entry, and has its own literals then.
$client->warm('unnamed', "SELECT v FROM t WHERE id = $_") foreach 1, 2;
$client->exchange(Parse('discard', 'DISCARD PLANS'), Parse('', 'SELECT v FROM t WHERE id = 10'), Sync());
is(rows_of($client->exchange(Bind('discard', []), Execute(), Bind('', []), Execute(), Sync())),
	'new', 'an unnamed statement survives DISCARD PLANS');

# What an unprepared statement sees at once, and a prepared one does not.
my $named = 'SELECT upper(v::text) FROM t WHERE id = $1';
$client->query_safe('SET search_path = early, public, pg_catalog');
foreach my $case (
	[ "CREATE FUNCTION early.upper(text) RETURNS text RETURN 'mine'", 'mine' ],
	[ 'DROP FUNCTION early.upper', 'OLD' ],
	[ "CREATE TABLE early.t AS SELECT 1 AS id, 'early' AS v", 'EARLY' ],
	[ 'DROP TABLE early.t', 'OLD' ],
	[ 'CREATE DOMAIN early.text AS varchar(2)', 'OL' ],
	[ 'DROP DOMAIN early.text', 'OLD' ],
	[ "CREATE TEMP TABLE t AS SELECT 1 AS id, 'temp' AS v", 'TEMP', $client ],
	[ 'DROP TABLE t', 'OLD', $client ])
{
	my ($change, $rows, $session) = @$case;
	$client->warm('simple', $named, [1], [2]);
	($session // $other)->query_safe($change);
	is(answer('simple', $named, 1), $rows, $change);
}
$client->query_safe('RESET ALL');

# The first temporary table of a session makes a schema, which concerns every entry.
$other->query_safe('CREATE TEMP TABLE first ()');
$client->warm('simple', $by_id, [1], [2]);
foreach my $change (
	'ANALYZE hot', 'VACUUM FREEZE hot',
	'CREATE TEMP TABLE scratch (k serial PRIMARY KEY, v text); DROP TABLE scratch',
	'ALTER TABLE hot ADD extra int; CREATE INDEX ON hot (extra)',
	'ALTER DATABASE postgres CONNECTION LIMIT 100')
{
	$other->query_safe($change);
	is($client->served('simple', $by_id, 3), 'old by bounded', "an entry survives $change");
}

# The owner of the database has the rights of pg_database_owner.
$other->query_safe(
	'CREATE SCHEMA owners; CREATE TABLE owners.t AS SELECT 1 AS id; GRANT SELECT ON owners.t TO PUBLIC;
	 GRANT USAGE ON SCHEMA owners TO pg_database_owner; ALTER DATABASE postgres OWNER TO alice');
$client->query_safe('SET ROLE alice');
$client->warm('simple', 'SELECT id FROM owners.t');
$other->query_safe('ALTER DATABASE postgres OWNER TO CURRENT_USER');
like(answer('simple', 'SELECT id FROM owners.t'), qr/^permission denied for schema/, 'but not a new owner');

done_testing();
