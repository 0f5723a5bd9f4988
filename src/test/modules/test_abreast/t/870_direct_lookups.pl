
# Copyright (c) 2026, The Abreast Project

# What direct lookups serve, what they decline, and what they must not skip.
# Most cases send the same messages to a session with the mechanism and to one
# without it, and compare the replies byte for byte.

use strict;
use warnings FATAL => 'all';

use AbreastTest;
use Test::More;
use Time::HiRes qw(sleep);
use WireClient;

my $node = start_primary(
	'main',
	"shared_preload_libraries = 'pg_stat_statements'",
	'plan_cache_mode = force_generic_plan',
	'abreast.replan_generic = off',
	'max_prepared_transactions = 1',
	'jit = off',
	map { "enable_$_ = off" } qw(seqscan bitmapscan indexonlyscan sort));
$node->safe_psql('postgres', "CREATE DATABASE shop TEMPLATE template0 ENCODING 'UTF8' LOCALE 'C'");

sub connect_to
{
	my ($server, %settings) = @_;
	my $client = WireClient->new($server, database => 'shop', client_encoding => 'UTF8', %settings);
	$client->{pid} = $client->query_safe('SELECT pg_backend_pid()');
	return $client;
}

my $admin = connect_to($node);
$admin->query_safe(
	q{CREATE EXTENSION abreast;
	CREATE EXTENSION pg_stat_statements;
	CREATE FUNCTION test_wait_event(pid int) RETURNS text AS 'test_abreast' LANGUAGE C STRICT;
	CREATE FUNCTION test_watch_executor() RETURNS void AS 'test_abreast' LANGUAGE C;
	CREATE FUNCTION test_add_to_executors() RETURNS void AS 'test_abreast' LANGUAGE C;
	CREATE FUNCTION test_executor_events() RETURNS text AS 'test_abreast' LANGUAGE C;

	CREATE TYPE mood AS ENUM ('low', 'high');
	CREATE TYPE pair AS (x int, y int);
	CREATE DOMAIN label AS varchar(12) CHECK (VALUE <> 'bad');
	CREATE TABLE item (k int PRIMARY KEY, code label UNIQUE, kind int, m mood, p pair, moods mood[],
	                   price money, prices money[], note text, big text);
	INSERT INTO item SELECT k, 'c' || k, k % 10, CASE WHEN k > 2 THEN mood 'low' ELSE 'high' END,
	                        (k, k)::pair, '{low}', k, ARRAY[k::money], chr(CASE k WHEN 3 THEN 8364 ELSE 233 END)
	FROM generate_series(1, 100) k;
	UPDATE item SET big = (SELECT string_agg(md5(n::text), '') FROM generate_series(1, 300) n) WHERE k = 1;
	CREATE INDEX item_kind ON item (kind, note);
	CREATE INDEX ON item (m);
	CREATE TABLE bulk AS SELECT k, repeat('x', 20000) AS pad FROM generate_series(1, 200) k;
	CREATE INDEX ON bulk (k);

	CREATE ROLE readers;
	CREATE ROLE alice IN ROLE readers;
	CREATE ROLE bob;
	GRANT SELECT ON item TO readers;
	GRANT SELECT (k) ON item TO bob;
	CREATE VIEW codes AS SELECT k, code FROM item;
	GRANT SELECT ON codes TO bob;

	CREATE FUNCTION on_unnamed(command text) RETURNS text LANGUAGE plpgsql AS $$
	DECLARE
		c refcursor := '';
		r record;
	BEGIN
		CASE command
			WHEN 'next' THEN FETCH c INTO r;
			WHEN 'prior' THEN FETCH PRIOR FROM c INTO r;
			WHEN 'first' THEN FETCH FIRST FROM c INTO r;
			WHEN 'close' THEN CLOSE c;
		END CASE;
		RETURN FOUND;
	EXCEPTION WHEN OTHERS THEN
		RETURN SQLERRM;
	END$$});

my ($on, $off);

sub reconnect
{
	my ($server, %settings) = @_;
	($on, $off) = map { connect_to($server, %settings, 'abreast.direct_lookups' => $_) } qw(on off);
	return;
}

sub look { return (Bind($_[0], [ @_[ 1 .. $#_ ] ]), Describe(), Execute()); }
sub set { my ($text) = @_; $_->query_safe($text) foreach $on, $off; return; }
sub count { return session_count($on, 'direct_lookups', shift); }
sub printable { return shift =~ s/([^ -~])/sprintf '\\%o', ord $1/ger; }

# A statement in a named portal, which leaves the unnamed one alone.
sub aside
{
	return (Close('S', 'aside'), Parse('aside', shift), Bind('aside', [], portal => 'aside'),
		Execute('aside'), Close('P', 'aside'));
}

# Run a statement until its plan is known to be used again.
sub warm
{
	my @messages = look(@_);
	foreach my $client ($on, $off)
	{
		my $error = error_of($client->exchange((@messages) x 5, Sync()));
		die "$_[0]: $error" if $error;
	}
	return;
}

sub prepare
{
	my ($name, $text, @values) = @_;
	$_->exchange(Close('S', $name), Parse($name, $text), Sync()) foreach $on, $off;
	return warm($name, @values);
}

# Send batches of messages to both sessions, each with a Sync behind it unless
# it is SQL.  The replies must be the same, and some counters must advance by so
# much.  Returns the reply.
sub same
{
	my ($name, $counts, @batches) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my %before = map { $_ => count($_) } keys %$counts;
	my @replies;
	foreach my $client ($on, $off)
	{
		push @replies, join '', map { $client->exchange(ref $_ ? (@$_, Sync()) : Query($_)) } @batches;
	}
	is_deeply(
		{ reply => printable($replies[0]), map { $_ => count($_) - $before{$_} } keys %$counts },
		{ reply => printable($replies[1]), %$counts }, $name);
	return $replies[0];
}

sub as_role { return ("SET ROLE $_[0]", @_[ 1 .. $#_ ], 'RESET ROLE'); }

my $by_key = 'SELECT k, code FROM item WHERE k = $1';
reconnect($node);

# What is served.
same('a plan that has had no kept executor is not looked at',
	{ hits => 0, builds => 0 }, [ Parse('key', $by_key), look('key', 1), look('key', 2) ]);
warm('key', 1);
is(count('builds'), 1, 'one that has is translated once');
is(rows_of(same('and then served', { hits => 1, at_once => 1, builds => 0 }, [ look('key', 7) ])),
	'7|c7', 'with its row');
same('with no Describe message', { hits => 1, at_once => 1 }, [ Bind('key', [7]), Execute() ]);
same('no row, and a null key', { hits => 2 }, [ look('key', 1000), look('key', undef) ]);
same('with the switch off', { hits => 0 },
	'SET abreast.direct_lookups = off', [ look('key', 1) ], 'RESET abreast.direct_lookups');
same('with kept executors off', { hits => 0 },
	'SET abreast.executor_reuse = off', [ look('key', 1) ], 'RESET abreast.executor_reuse');
is(session_count($off, 'direct_lookups', 'hits'), 0, 'the other session has no hits');

$admin->query_safe(
	q{CREATE TABLE parent (k int PRIMARY KEY, v text) PARTITION BY LIST (k);
	CREATE TABLE child (v text, k int NOT NULL);
	ALTER TABLE parent ATTACH PARTITION child FOR VALUES IN (1);
	CREATE TABLE other_child PARTITION OF parent DEFAULT;
	INSERT INTO parent VALUES (1, 'one'), (2, 'two')});
set('CREATE TEMP TABLE mine AS SELECT 1 AS k; CREATE INDEX ON mine (k)');
foreach my $case (
	[ 'a range, backwards', 'SELECT k FROM item WHERE k > $1 AND k < $2 ORDER BY k DESC', 3, 9 ],
	[ 'no condition', 'SELECT code FROM item ORDER BY k LIMIT 3' ],
	[ 'a limit of nothing', 'SELECT code FROM item ORDER BY k LIMIT 0' ],
	[ 'a key of another type', 'SELECT code FROM item WHERE k = $1::int8', 5 ],
	[ 'a domain', 'SELECT code, k FROM item WHERE code = $1', 'c5' ],
	[ 'an enum', 'SELECT m, k FROM item WHERE m = $1', 'high' ],
	[ 'a skip scan', 'SELECT k FROM item WHERE note > $1', "\xc3\xaa" ],
	[ 'a toasted value', 'SELECT big, big FROM item WHERE k = $1', 1 ],
	[ 'a view', 'SELECT code FROM codes WHERE k = $1', 5 ],
	[ 'one partition', 'SELECT * FROM parent WHERE k = 1' ],
	[ 'a catalog', 'SELECT typname FROM pg_type WHERE oid = $1', 23 ])
{
	my ($name, $text, @values) = @$case;
	prepare('s', $text, @values);
	same($name, { hits => 1 }, [ look('s', @values) ]);
}

# Each session's table has its own oid, which a description would show.
prepare('s', 'SELECT k FROM mine WHERE k = $1', 1);
like(same('a temporary table', { hits => 1 }, 'BEGIN', [ Bind('s', [1]), Execute() ], "PREPARE TRANSACTION 't'"),
	qr/SELECT 1.*operated on temporary objects/s, 'keeps its transaction from being prepared');

prepare('limit', 'SELECT k FROM item WHERE k > $1 LIMIT $2', 90, 2);
same('a limit that is a parameter', { hits => 4 }, [ map { look('limit', 90, $_) } 3, undef, 0, 50 ]);
like(error_of(same('a negative one', { hits => 0, declined_messages => 1 }, [ look('limit', 90, -1) ])),
	qr/must not be negative/, 'is refused');

set('SET plan_cache_mode = auto');
my @unnamed = map { (Parse('', $by_key), look('', $_)) } 1 .. 40;
same('an unnamed statement is learned', {}, \@unnamed);
same('and served', { hits => 40 }, \@unnamed);
same('its literals are its own', {},
	[ map { (Parse('', "SELECT k FROM item WHERE k >= $_ AND k <= \$1"), look('', $_ + 2)) } 1 .. 60 ]);
set('RESET plan_cache_mode');

# What could run a user's code, or is more than a scan (DIRECT_LOOKUPS-1).
$admin->query_safe(
	q{CREATE FUNCTION loud_compare(int, int) RETURNS int LANGUAGE plpgsql IMMUTABLE
	  AS 'BEGIN PERFORM FROM pg_am; RETURN btint4cmp($1, $2); END';
	CREATE OPERATOR CLASS loud_ops FOR TYPE int USING btree AS OPERATOR 1 <, OPERATOR 2 <=,
	  OPERATOR 3 =, OPERATOR 4 >=, OPERATOR 5 >, FUNCTION 1 loud_compare(int, int);
	CREATE TABLE odd AS SELECT 1 AS a, 2 AS b, 3 AS c, 4 AS d, (1, 1)::pair AS p, 5 AS e, text '1' COLLATE "C" AS f;
	CREATE INDEX ON odd (a loud_ops, b);
	CREATE INDEX ON odd USING hash (c);
	CREATE INDEX ON odd (abs(d));
	CREATE INDEX ON odd (p, e);
	CREATE FUNCTION compare_with_name(text, name) RETURNS int LANGUAGE plpgsql IMMUTABLE
	  AS 'BEGIN PERFORM FROM pg_am; RETURN bttext_pattern_cmp($1, $2::text); END';
	ALTER OPERATOR FAMILY text_pattern_ops USING btree ADD OPERATOR 3 = (text, name),
	  FUNCTION 1 compare_with_name(text, name);
	CREATE INDEX ON odd (f text_pattern_ops);
	CREATE MATERIALIZED VIEW frozen AS SELECT 1 AS k;
	CREATE INDEX ON frozen (k)});
foreach my $text (
	'SELECT a FROM odd WHERE a = $1',
	'SELECT a FROM odd WHERE b > $1',
	'SELECT a FROM odd WHERE c = $1',
	'SELECT a FROM odd WHERE abs(d) > $1',
	'SELECT a FROM odd WHERE e > $1',
	'SELECT a FROM odd WHERE f = $1::name',
	'SELECT k FROM frozen WHERE k = $1',
	'SELECT p FROM item WHERE k = $1',
	'SELECT moods FROM item WHERE k = $1',
	'SELECT item FROM item WHERE k = $1',
	'SELECT ctid FROM item WHERE k = $1',
	'SELECT k + 1 FROM item WHERE k = $1',
	'SELECT FROM item WHERE k = $1',
	'SELECT k FROM item WHERE k = $1 + 1',
	'SELECT k FROM item WHERE k IN ($1, 2)',
	'SELECT k FROM item WHERE k = $1 AND price IS NULL',
	'SELECT k FROM item WHERE k > $1 LIMIT 1 OFFSET 1',
	'SELECT k FROM item WHERE kind > $1 ORDER BY kind FETCH FIRST ROW WITH TIES',
	'SELECT k FROM item WHERE k = $1 FOR KEY SHARE')
{
	prepare('s', $text, 1);
	same("declined: $text", { hits => 0, declined_plan => 1 }, [ look('s', 1) ]);
}

# An array's elements are compared by their type's default operator class, which
# may be a user's, and may be made after the plan.
$admin->query_safe(
	q{CREATE DOMAIN words AS varchar[];
	CREATE TABLE tagged AS SELECT 1 AS k, '{a}'::varchar[] AS tags, 2 AS n, words '{a}' AS more;
	CREATE INDEX ON tagged (tags);
	CREATE INDEX ON tagged (more, n);
	CREATE FUNCTION compare_words(varchar, varchar) RETURNS int LANGUAGE sql IMMUTABLE
	  AS 'SELECT bttextcmp($1, $2) FROM pg_am LIMIT 1'});
prepare('tags', 'SELECT k FROM tagged WHERE tags >= $1', '{a}');
prepare('skipped', 'SELECT k FROM tagged WHERE n > $1', 1);
$admin->query_safe(
	'CREATE OPERATOR CLASS word_ops DEFAULT FOR TYPE varchar USING btree AS FUNCTION 1 compare_words(varchar, varchar)');
same('declined: an index of arrays', { hits => 0, declined_plan => 2 }, [ look('tags', '{a}'), look('skipped', 1) ]);
$admin->query_safe('DROP OPERATOR FAMILY word_ops USING btree');

# Which messages are served (DIRECT_LOOKUPS-5).
prepare('range', 'SELECT k, code FROM item WHERE k < $1', 5);
foreach my $case (
	[ 'a named portal', Bind('range', [5], portal => 'p'), Execute('p') ],
	[ 'a named portal before the unnamed one', Bind('range', [5], portal => 'p'), Execute() ],
	[ 'a count of rows', Bind('range', [5]), Execute('', 2), Execute('', 5) ],
	[ 'no Execute message', Bind('range', [5]), Describe() ],
	[ 'two Describe messages', Bind('range', [5]), Describe(), Describe(), Execute() ],
	[ 'an unknown format', Bind('range', [5], results => [2]), Execute() ])
{
	my ($name, @messages) = @$case;
	same("declined: $name", { hits => 0, declined_messages => 1 }, \@messages);
}

# All of this holds whether the main loop reads the messages or not
# (DIRECT_LOOKUPS-7).  The lines of the log are in the replies.
foreach my $at_once (1, 0)
{
	my $path = $at_once ? 'at once' : 'by the main loop';
	my %one = (hits => 1, at_once => $at_once);
	my @look = look('range', 5);

	set('SET log_statement = "all"; SET client_min_messages = log') unless $at_once;
	warm($_, 5) foreach qw(key range);
	my $reply = same("$path: a lookup", \%one, \@look);
	like($reply, qr/execute range: SELECT.*\$1 = '5'/s, 'is logged') unless $at_once;

	same("$path: later fetches", \%one, [ @look, Execute(), Execute('', 1), Describe(), Close('P', ''), Execute() ]);
	same("$path: in a block", \%one, 'BEGIN', \@look, [ Describe(), Execute() ], [ Describe() ], 'COMMIT');
	same("$path: after its transaction", \%one, \@look, [ Execute() ]);
	prepare('brief', $by_key, 1);
	same("$path: outliving its statement", \%one,
		[ look('brief', 1), Close('S', 'brief'), Describe(), Execute(), Describe() ]);
	same("$path: a savepoint that is released", \%one,
		'BEGIN; SAVEPOINT a', [ @look, aside('RELEASE a'), Describe(), Execute() ], 'COMMIT');
	same("$path: one that is rolled back", \%one,
		'BEGIN; SAVEPOINT a', [ @look, aside('ROLLBACK TO a'), Execute() ], 'ROLLBACK');
	same("$path: a later one that fails", \%one,
		'BEGIN', [ @look, aside('SAVEPOINT a'), Execute(), aside('SELECT 1 / 0') ], [ Describe() ], [ Execute() ],
		[ aside('ROLLBACK TO a'), Describe(), Execute() ], 'ROLLBACK');
	same("$path: a transaction that fails", \%one,
		'BEGIN', [ @look, aside('SELECT 1 / 0') ], [ Describe() ], [ Execute() ], \@look, 'ROLLBACK');
	same("$path: the wrong number of formats", {},
		'BEGIN', [ Bind('range', [5], results => [ 0, 0, 0 ]), Execute() ], [ Describe() ], 'ROLLBACK', \@look);
	like(
		error_of(same("$path: a pipeline", \%one, [ @look, aside('VACUUM bulk') ])),
		qr/cannot run inside a transaction block|within a pipeline/, 'is a transaction');

	# A function can reach the portal, and fail on it.  It may then be described
	# after the session's caches have been emptied.
	foreach my $command (qw(next prior first close))
	{
		warm('range', 5);
		same("$path: a function's $command", \%one,
			[ @look, aside("SELECT on_unnamed('$command')"), aside('SET LOCAL abreast.statement_cache_size = 0'),
				Describe(), Execute() ]);
	}

	# DIRECT_LOOKUPS-6.
	warm('key', 1);
	same("$path: formats", { hits => 5 },
		[ map { (Bind('key', [1], results => $_), Describe(), Execute()) } [1], [ 0, 1 ], [ 1, 0 ], [ 1, 0 ], [] ]);
	prepare('note', qq{SELECT k, note AS "\xc3\xa9" FROM item WHERE k < \$1}, 3);
	like(
		same("$path: another encoding", { hits => 3 },
			'SET client_encoding = LATIN1', [ look('note', 3), look('note', 3) ], 'RESET client_encoding', [ look('note', 3) ]),
		qr/\0\xe9\0.*\0\xc3\xa9\0/s, 'converts the names');
	prepare('euro', qq{SELECT k AS "\xe2\x82\xac" FROM item WHERE k = \$1}, 1);
	set('SET client_encoding = LATIN1; SET log_parameter_max_length_on_error = 20');
	like(same("$path: a value that cannot be converted", \%one, [ look('note', 5) ]),
		qr/no equivalent.*unnamed portal with parameters/s, 'is an error with a context');
	like(error_of(same("$path: a name that cannot", {}, [ look('euro', 1) ])), qr/no equivalent/, 'is an error');
	set('RESET ALL');
}
foreach my $setting (qw(log_duration=on log_min_duration_statement=0 log_min_duration_sample=0
	log_transaction_sample_rate=1 log_executor_stats=on log_statement_stats=on))
{
	warm('key', 1);
	same($setting, { hits => 1, at_once => 0 }, "SET $setting", [ look('key', 1) ], 'RESET ALL');
}

# Privileges (DIRECT_LOOKUPS-2 and DIRECT_LOOKUPS-3).
sub refused
{
	my ($name, $role, $object, @look) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return is(error_of(same($name, {}, as_role($role, \@look))), "permission denied for $object", "$name: refused");
}

prepare('view', 'SELECT code FROM codes WHERE k = $1', 1);
prepare('column', 'SELECT k FROM item WHERE k = $1', 1);
prepare('at_most', 'SELECT k FROM item WHERE k <= $1', 1);
same('a member of a role that may read', { hits => 2 }, as_role('alice', [ look('key', 1), look('at_most', 1) ]));
same('a view and a column that may be read', { hits => 2 }, as_role('bob', [ look('view', 1), look('column', 1) ]));
refused('a column that may not', 'bob', 'table item', look('key', 1));
refused('a view that may not', 'alice', 'view codes', look('view', 1));
$admin->query_safe('REVOKE EXECUTE ON FUNCTION int4le FROM PUBLIC');
refused("an operator's function", 'alice', 'function int4le', look('at_most', 1));
$admin->query_safe('GRANT EXECUTE ON FUNCTION int4le TO PUBLIC');
warm('key', 1);
$admin->query_safe('REVOKE readers FROM alice');
refused('a membership that has ended', 'alice', 'table item', look('key', 1));

$admin->query_safe(
	'GRANT SELECT ON item TO alice; ALTER TABLE item ENABLE ROW LEVEL SECURITY;
	CREATE POLICY low ON item TO alice USING (k < 3)');
is(rows_of(same('row security', {}, as_role('alice', [ (look('key', 5)) x 6, look('key', 2) ]))),
	'2|c2', 'hides a row');
$admin->query_safe('DROP POLICY low ON item; ALTER TABLE item DISABLE ROW LEVEL SECURITY');

# The index is locked during the Bind message, after privileges are checked.
set('SET lock_timeout = 10');
warm('key', 1);
$admin->query_safe('BEGIN; REINDEX INDEX item_pkey');
like(same('an index that is locked', {}, [ look('key', 1) ]), qr/^E.*lock timeout/s, 'holds up the Bind message');
refused('a locked index', 'bob', 'table item', look('key', 1));
$admin->query_safe('ROLLBACK');
set('RESET lock_timeout');

# Changes of the schema (DIRECT_LOOKUPS-2).
$admin->query_safe(
	q{CREATE TABLE shifting (gone int, k int PRIMARY KEY, v varchar(5));
	INSERT INTO shifting VALUES (0, 1, 'one');
	CREATE FUNCTION send_money(money) RETURNS bytea LANGUAGE plpgsql IMMUTABLE
	  AS 'BEGIN RETURN (SELECT amname::text::bytea FROM pg_am WHERE oid = 403); END'});
prepare('s', 'SELECT v FROM shifting WHERE k = $1', 1);
foreach my $change (
	'ALTER TABLE shifting DROP gone',
	"ALTER TABLE shifting DROP v, ADD v varchar(5) DEFAULT 'new'",
	'ALTER TABLE shifting ALTER k TYPE int8',
	'ALTER TABLE shifting DROP CONSTRAINT shifting_pkey; CREATE INDEX ON shifting (k DESC)',
	'REINDEX TABLE CONCURRENTLY shifting',
	'VACUUM FULL shifting',
	'TRUNCATE shifting')
{
	$admin->query_safe($change);
	same($change, { builds => 1 }, [ (look('s', 1)) x 6 ]);
}
$admin->query_safe('ALTER TABLE shifting ALTER v TYPE text');
like(error_of(same('another type of result', { hits => 0 }, [ look('s', 1) ])), qr/must not change/, 'is refused');

prepare($_, "SELECT $_ FROM item WHERE k = \$1", 1) foreach qw(price prices);
$admin->query_safe('ALTER TYPE money SET (SEND = send_money)');
like(same("a user's function sends $_", { hits => 0 }, [ Bind($_, [1], results => [1]), Execute() ]),
	qr/btree/, 'and is called')
  foreach qw(price prices);

# What a lookup holds, and until when (DIRECT_LOOKUPS-4).
sub seen_from_outside
{
	my ($client) = @_;
	return $admin->query_safe(
		"SELECT state, backend_xmin IS NOT NULL, query, query_id,
		        array(SELECT relation::regclass || ' ' || mode FROM pg_locks l
		              WHERE l.pid = a.pid AND relation::regclass::text ~ '^item' ORDER BY 1)
		FROM pg_stat_activity a WHERE pid = $client->{pid}");
}

warm($_, 1) foreach qw(key range);
foreach my $isolation ('READ COMMITTED', 'SERIALIZABLE')
{
	my $hits = count('hits');
	my @seen;
	foreach my $client ($on, $off)
	{
		$client->query_safe("BEGIN ISOLATION LEVEL $isolation");
		$client->exchange(look('key', 1), Sync());
		my $open = seen_from_outside($client);
		$client->exchange(Close('P', ''), Sync());
		push @seen, "$open\n" . seen_from_outside($client);
		$client->query_safe('ROLLBACK');
	}
	is($seen[0], $seen[1], "$isolation: the activity, the snapshot and the locks");
	like($seen[0], $isolation eq 'SERIALIZABLE' ? qr/item_pkey SIReadLock/ : qr/\|t\|.*item_pkey.*\n.*\|f\|/,
		'which were there to be seen');
	is(count('hits'), $hits + 1, 'after a hit');
}
like(
	same('pg_cursors', { hits => 1 },
		[ look('key', 1), aside('SELECT name, statement, is_holdable, is_binary, is_scrollable FROM pg_cursors ORDER BY 1') ]),
	qr/FROM item/, 'lists the portal');
like(error_of(same('its table is open', { hits => 1 }, [ look('key', 1), aside('TRUNCATE item') ])),
	qr/being used by active queries/, 'so it cannot be truncated');
is( rows_of(
		same('the writes of its own transaction', { hits => 2 },
			'BEGIN', [ look('key', 500), aside("INSERT INTO item VALUES (500, 'mine')"), look('key', 500) ], 'ROLLBACK')),
	'500|mine', 'are seen');

set('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1');
$admin->query_safe("UPDATE item SET code = 'later' WHERE k = 50");
is(rows_of(same("another's writes", { hits => 2 }, [ look('key', 50) ], 'COMMIT', [ look('key', 50) ])),
	"50|c50\n50|later", 'are seen by the next snapshot');

warm('limit', 90, 1);
is( rows_of(
		same('the statistics of tables', { hits => 3 },
			'SELECT FROM pg_stat_force_next_flush()', 'BEGIN',
			[ look('limit', 90, 0), look('limit', 90, 2), look('limit', 1000, 2) ],
			"SELECT pg_stat_get_xact_numscans(i), pg_stat_get_xact_tuples_returned(i), pg_stat_get_xact_tuples_fetched(i)
			FROM CAST('item_pkey' AS regclass) i", 'COMMIT')) =~ s/.*\n//sr,
	'2|2|2', 'count each scan and row');

foreach my $logging (qw(off on))
{
	set("SET log_duration = $logging");
	warm('range', 5);
	my $hits = count('hits');
	my @counted;
	foreach my $client ($on, $off)
	{
		my $calls = "SELECT calls, rows, shared_blks_hit > 0, total_exec_time > 0
			FROM pg_stat_statements WHERE query = 'SELECT k, code FROM item WHERE k < \$1'";
		$admin->query_safe('SELECT pg_stat_statements_reset()');
		$client->exchange(look('range', 5), Execute(), look('range', 0), Sync());
		$client->exchange(look('range', 5), aside('SELECT 1 / 0'), Sync());
		$client->query_safe('BEGIN');
		$client->exchange(look('range', 3), Sync());
		my $while_open = $admin->query_safe($calls);
		$client->query_safe('COMMIT');
		push @counted, "$while_open " . $admin->query_safe($calls);
	}
	is_deeply([ @counted, count('hits') - $hits ], [ ('2|4|t|t 3|6|t|t') x 2, 4 ],
		"pg_stat_statements counts a portal that ends well, with log_duration $logging");

	# The rows do not fit in the socket, so the scan waits until they are read.
	prepare('bulk', 'SELECT pad FROM bulk WHERE k < $1', 0);
	$hits = count('hits');
	print { $on->{socket} } look('bulk', 1000), Sync();
	wait_for_event($admin, $on->{pid}, 'ClientWrite');
	like(seen_from_outside($on), qr/^active\|t\|SELECT pad FROM bulk[^|]*\|-?\d/, 'a running lookup is shown');
	$admin->query_safe("SELECT pg_cancel_backend($on->{pid})");
	like(error_of($on->exchange), qr/due to user request/, 'it can be cancelled');
	is(count('hits'), $hits + 1, 'and was a hit');
	same('the next one is served', { hits => 1 }, [ look('bulk', 2) ]);
}
set('RESET ALL');

{
	my $hits = count('hits');
	$on->query_safe('SET statement_timeout = 1000');
	print { $on->{socket} } look('key', 1);
	sleep 0.8;
	is(error_of($on->exchange(aside('SELECT pg_sleep(0.25)'), Sync())), '', "a lookup's timer ends with it");

	print { $on->{socket} } look('bulk', 1000), Sync();
	wait_for_event($admin, $on->{pid}, 'ClientWrite');
	sleep 1.05;
	like(error_of($on->exchange), qr/due to statement timeout/, 'and runs until then');
	$on->query_safe('RESET ALL');
	cmp_ok(count('hits'), '>=', $hits + 2, 'both were hits');
}

# The limit in bytes (DIRECT_LOOKUPS-2).
sub translations
{
	return $on->query_safe(";SELECT count(*) FROM pg_backend_memory_contexts WHERE name = 'Direct lookup'");
}
sub bytes { return $on->query_safe(';SELECT abreast_statement_cache_bytes()'); }

reconnect($node, 'abreast.plan_cache_entries' => 0);
same('a kept executor comes first', { builds => 0 }, [ Parse('key', $by_key), (look('key', 1)) x 3 ]);
my $bytes = bytes();
same('then the translation', { builds => 1 }, [ look('key', 1) ]);
cmp_ok(bytes(), '>', $bytes, 'which counts towards the limit');
is(translations(), 1, 'and is kept');
same('one that a portal has is not evicted', { hits => 1 },
	[ look('key', 1), aside('SET abreast.statement_cache_size = 0'), Describe(), Execute() ]);
set('RESET abreast.statement_cache_size');
set('SET abreast.statement_cache_size = 0');
is(translations(), 0, 'an idle one is');
same('none is made without room', { hits => 0, declined_cache_limit => 1 }, [ look('key', 1) ]);
set('RESET abreast.statement_cache_size');
same('and one is when there is room again', { hits => 1, builds => 1 }, [ look('key', 1) ]);
set('DEALLOCATE ALL');
is(translations(), 0, 'it is freed with its plan');

# Extensions.
foreach my $library ("LOAD 'auto_explain'", 'SELECT test_add_to_executors()', 'SELECT test_watch_executor()')
{
	reconnect($node);
	prepare('key', $by_key, 1);
	set($library);
	same($library, { hits => 0, declined_extension => 1 }, [ look('key', 1) ]);
}

my $standby = start_standby($node, 'standby');
reconnect($standby);
prepare('key', $by_key, 1);
$admin->query_safe("UPDATE item SET code = 'replayed' WHERE k = 60");
catch_up($node, $standby);
is(rows_of(same('on a standby', { hits => 1 }, [ look('key', 60) ])), '60|replayed', 'a replayed row is seen');

ok(!$node->log_contains(qr/WARNING: +(?!SET LOCAL)/), 'no resource has leaked');

done_testing();
