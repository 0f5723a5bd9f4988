
# Copyright (c) 2026, The Abreast Project

# Kept lock entries, the unlisted portal, the static message buffer and columns
# that are sent directly all give stock's replies, byte for byte.

use strict;
use warnings FATAL => 'all';

use AbreastTest;
use PostgreSQL::Test::Utils;
use Test::More;
use WireClient;

my $node = start_primary('main', 'max_prepared_transactions = 1');
my ($client, $other) = map { WireClient->new($node) } 1 .. 2;

# Locks.
$client->query_safe(join(';', map { "CREATE TABLE t$_ (a int)" } 1 .. 200));
my $locks = "SELECT count(*) FROM pg_locks WHERE relation::regclass::text ~ '^t[0-9]'";
my $lock_all = 'LOCK ' . join(', ', map { "t$_" } 1 .. 200) . ' IN ACCESS SHARE MODE';

$client->query_safe('PREPARE one AS SELECT a FROM t1');
my $kept;
foreach (1 .. 5)
{
	$kept = session_count($client, 'lean_statements', 'lock_entries_kept');
	$client->query_safe('EXECUTE one');
}
cmp_ok($kept, '>', 0, 'entries of the lock table are kept');
is($other->query_safe($locks), 0, 'and hold no lock');

$client->query_safe('BEGIN; SELECT');
$other->query_safe('ALTER TABLE t1 RENAME a TO b');
like(error_of($client->exchange(Query('EXECUTE one'))),
	qr/column "a" does not exist/, 'taking a lock again reads the invalidations');
$client->query_safe('ROLLBACK');

# A strong locker moves the lock to the shared table, and the entry is used again.
foreach my $round (1 .. 2)
{
	$client->query_safe('BEGIN; TABLE t1');
	like(error_of($other->exchange(Query('BEGIN; LOCK t1 NOWAIT'))),
		qr/could not obtain lock/, "round $round: the lock is really taken");
	$other->query_safe('ROLLBACK');
	$client->query_safe('COMMIT');
	is($other->query_safe($locks), 0, "round $round: and released");
}

foreach my $case (
	[ 'COMMIT', 0 ],
	[ 'ROLLBACK', 0 ],
	[ 'SET abreast.lean_statements = off; COMMIT', 0 ],
	[ 'SET abreast.lean_statements = on; COMMIT', 0 ],
	[ 'ROLLBACK TO s', 0, 'COMMIT' ],
	[ 'RELEASE s', 200, 'COMMIT' ],
	[ "PREPARE TRANSACTION 'p'", 200, "COMMIT PREPARED 'p'" ])
{
	my ($ending, $left, $cleanup) = @$case;
	$client->query_safe("BEGIN; SAVEPOINT s; $lock_all");
	is($other->query_safe($locks), 200, 'more locks are held than entries are kept');
	$client->query_safe($ending);
	is($other->query_safe($locks), $left, "$left are left after $ending");
	$client->query_safe($cleanup) if $cleanup;
}
is($other->query_safe($locks), 0, 'none is left in the end');

# A commit releases the virtual transaction ID, whether or not somebody waits for it.
my $vxids = "SELECT count(*) FROM pg_locks WHERE locktype = 'virtualxid' AND pid = "
  . $client->query_safe('SELECT pg_backend_pid()');
is($other->query_safe($vxids), 0, 'an idle session has no lock on a virtual transaction ID');
$client->query_safe('BEGIN; LOCK t2 IN ROW EXCLUSIVE MODE');
my $indexer = $node->background_psql('postgres', on_error_stop => 0);
$indexer->query_until(qr/started/, "\\echo started\nCREATE INDEX CONCURRENTLY ON t2 (a);\n");
$node->poll_query_until('postgres', "SELECT count(*) = 1 FROM pg_locks WHERE locktype = 'virtualxid' AND NOT granted")
  or die 'the index build did not wait';
$client->query_safe('COMMIT');
is($other->query_safe($vxids), 0, 'nor has one whose last transaction was waited for');
$other->query_safe('SELECT pg_cancel_backend(pid) FROM pg_locks WHERE NOT granted');
$indexer->quit;

# Everything else is compared with a session that has the fast paths off.
$other->query_safe("CREATE DATABASE utf8 ENCODING 'UTF8' LOCALE 'C' TEMPLATE template0");
my ($fast, $stock) =
  map { WireClient->new($node, database => 'utf8', 'abreast.lean_statements' => $_) } qw(on off);

sub same_replies
{
	my ($name, $expected, @exchanges) = @_;
	my ($got, $wanted) = map {
		my $session = $_;
		join('', map { $session->exchange(ref $_ ? (@$_, Sync()) : Query($_)) } @exchanges)
	} $fast, $stock;
	ok($got eq $wanted, "$name: the replies are stock's");
	like(rows_of($got) . error_of($got), $expected, "$name: and as expected");
	return;
}

sub run_once
{
	my ($text, $values, %options) = @_;
	return [ Parse('', $text), Bind('', $values // [], %options), Describe(), Execute() ];
}

my $series = Parse('', 'SELECT generate_series(1, 5)');
same_replies('pg_cursors', qr/^\|SELECT name/, run_once('SELECT name, statement FROM pg_cursors'));
same_replies(
	'a named portal beside the unnamed', qr/^1\n1\n2\n2$/,
	[
		$series, Bind('', []),
		Execute('', 1), Bind('', [], portal => 'p'),
		Execute('p', 1), Execute('', 1),
		Execute('p', 1)
	]);
same_replies(
	'the unnamed portal beside an older one', qr/^1\n2portal "" does not exist/,
	'DECLARE held CURSOR WITH HOLD FOR SELECT 1',
	[ $series, Bind('', []), Execute('', 1), Execute('', 1) ],
	[ Execute() ], 'CLOSE held');
same_replies(
	'a portal of an aborted transaction', qr/^1division by zero/,
	[ $series, Bind('', []), Execute('', 1), Parse('', 'SELECT 1 / 0'), Bind('', [], portal => 'p') ],
	[ Execute() ]);
same_replies(
	'a portal that fails', qr/division by zero/,
	'BEGIN', run_once('SELECT 1 / (random() * 0)::int'),
	[ Execute() ], 'ROLLBACK',
	[ Execute() ]);
same_replies('a closed portal', qr/portal "" does not exist/,
	[ $series, Bind('', []), Close('P', ''), Execute() ]);
same_replies(
	'a procedure that commits', qr/^$/,
	run_once('DO $$ BEGIN COMMIT; FOR i IN 1 .. 2 LOOP ROLLBACK; END LOOP; END $$'),
	run_once('CLOSE ALL'));

$fast->query_safe(
	q{CREATE TABLE kinds (s int2, i int4, l int8, b bool, t text, v varchar(9), c char(4), n numeric);
	INSERT INTO kinds VALUES
		(-32768, -2147483648, -9223372036854775808, false, '', '', '', 0),
		(32767, 2147483647, 9223372036854775807, true, U&'caf\00E9', U&'\00E9', U&'\00E9', 1.5),
		(0, 0, 0, NULL, repeat('plain', 300), NULL, 'a', NULL),
		(NULL, NULL, NULL, NULL, repeat('compressed', 1000), NULL, NULL, NULL),
		(1, 1, 1, true, (SELECT string_agg(md5(n::text), '') FROM generate_series(1, 500) n), '', '', 1)});
foreach my $encoding ([ 'LATIN1', qr/\|caf\xE9\|/ ], [ 'UTF8', qr/\|caf\xC3\xA9\|/ ])
{
	my ($name, $expected) = @$encoding;
	same_replies(
		"columns in $name, format $_",
		$expected,
		"SET client_encoding = $name",
		run_once('TABLE kinds', [], results => [$_])) foreach 0, 1;
}
same_replies(
	'a change of encoding between rows', qr/\xC3\xA9\|UTF8\n\xE9\|LATIN1/,
	run_once(
		q{SELECT chr(233), set_config('client_encoding', e, true) FROM unnest('{UTF8,LATIN1}'::text[]) e}
	));

foreach my $columns (2, 64, 65, 1000)
{
	same_replies(
		"a format for each of $columns columns",
		qr/^1\|\0\0\0\x02/,
		run_once('SELECT ' . join(', ', 1 .. $columns), [], results => [ map { 1 - $_ % 2 } 1 .. $columns ]));
}

foreach my $case (
	[ 'int4', ' -12 ', qr/^-12$/ ],
	[ 'int4', '0x1_0', qr/^16$/ ],
	[ 'int4', '2147483648', qr/out of range/ ],
	[ 'int4', '', qr/invalid input syntax/ ],
	[ 'int4', undef, qr/^$/ ],
	[ 'int8', '-9223372036854775808', qr/^-9223372036854775808$/ ],
	[ 'int8', '1x', qr/invalid input syntax/ ],
	[ 'text', "a\0b", qr/invalid byte sequence/ ],
	[ 'text', "a\xE9", qr/invalid byte sequence/ ],
	[ 'text', 'x' x 2000, qr/^x{2000}$/ ])
{
	my ($type, $value, $expected) = @$case;
	same_replies("a parameter of type $type", $expected, run_once("SELECT \$1::$type", [$value]));
}
same_replies('a message that lacks a string', qr/invalid string in message/, ["B\0\0\0\5\0"]);

# An extension's callback hears of each phase for each owner, even an empty one.
$fast->query_safe(
	"CREATE FUNCTION test_count_releases() RETURNS int AS 'test_abreast' LANGUAGE C");
same_replies('callbacks of resource owners', qr/^0\n[1-9]/,
	map { run_once('SELECT test_count_releases()') } 1 .. 2);

done_testing();
