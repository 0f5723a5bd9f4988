
# Copyright (c) 2026, The Abreast Project

# Hold a notifying commit at each of its steps, and see what the others do.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib "$FindBin::RealBin/..";

use AbreastTest;
use Notifications;
use PostgreSQL::Test::Utils;
use Test::More;
use Time::HiRes qw(time);

plan skip_all => 'this build has no injection points' unless have_injection_points();

my $FLUSH = 'abreast-notify-before-flush';
my $CHECK = 'abreast-notify-before-turn';
my $LEAVE = 'abreast-notify-before-leaving';
my $TURN = 'AbreastNotifyTurn';

# The caches' timers would make up for a wake-up that is lost.
my $node = start_primary('main', 'max_notify_queue_pages = 64', 'abreast.statement_cache_size = 0',
	'abreast.plan_cache_tracked = 0');
$node->safe_psql('postgres', 'CREATE TABLE t (v text); CREATE TABLE skew (k int)');
$node->safe_psql('postgres', 'CREATE DATABASE other');

my ($observer, $listener, $one, $two, $three) = map { Notifications->new($node) } 1 .. 5;
$_->query_safe('SELECT injection_points_set_local()') foreach $one, $two, $three;

sub write_and_notify { my ($v) = @_; return "INSERT INTO t VALUES ('$v'); NOTIFY c, '$v'"; }
sub visible { return $observer->query_safe("SELECT string_agg(v, ' ' ORDER BY v) FROM t WHERE v ~ '^$_[0]'") // ''; }
sub counted { return server_count($node, 'notify_group_commit', shift); }

# Run a query until it reports this wait.
sub run_until
{
	my ($session, $event, $query) = @_;
	$session->start($query);
	wait_for_event($observer, $session->{pid}, $event);
	return;
}

sub hold
{
	my ($session, $point, $query) = @_;
	$session->query_safe("SELECT injection_points_attach('$point', 'wait'), injection_points_load('$point')");
	run_until($session, $point, $query);
	return;
}

# Let it go on, and return its warnings and its error.
sub release
{
	my ($session, $point) = @_;
	$observer->query_safe("SELECT injection_points_detach('$point'), injection_points_wakeup('$point')");
	my $reports = $session->finish;
	$session->query_safe("SELECT injection_points_load('$point')");
	return $reports;
}

# A query that fills so many pages of the queue.
sub fill
{
	my ($pages) = @_;
	return "SELECT count(pg_notify('filler', rpad(n::text, 7900))) FROM generate_series(1, $pages) n";
}

# Whatever kind of commit comes next, it gets past the lock and waits its turn.
$listener->query_safe('LISTEN c');
$two->query_safe('CREATE TEMP TABLE mine (v text)');
my $round = 0;
foreach my $case (
	[ 'a synchronous commit', "INSERT INTO t VALUES ('%s')" ],
	[ 'an asynchronous commit', "SET LOCAL synchronous_commit = off; INSERT INTO t VALUES ('%s')" ],
	[ 'one that writes no WAL', "INSERT INTO mine VALUES ('%s')" ],
	[ 'one that only notifies', "SELECT '%s'" ],
	[ 'one that notifies in a subtransaction', "BEGIN; SAVEPOINT s; NOTIFY c, '%s'; RELEASE s", '; COMMIT' ])
{
	my ($what, $work, $end) = @$case;
	my $r = 'a' . ++$round;
	hold($one, $FLUSH, write_and_notify("${r}1"));
	run_until($two, $TURN, sprintf($work, "${r}2") . "; LISTEN c; NOTIFY c, '${r}2'" . ($end // ''));
	is(visible($r) . $listener->heard_by_now, '', "$what is neither seen nor heard before its turn");
	is(release($one, $FLUSH) . $two->finish, '', 'both commit');
	is($two->heard, "${r}1 ${r}2", 'it has its own notification before it is ready for a query');
	is($listener->heard_until("${r}2"), "${r}1 ${r}2", 'a listener has both in order');
	$two->query_safe('UNLISTEN c');
}
is(join(' ', map { counted($_) } qw(commits overlapped waited drained out_of_turn)), '10 5 5 0 0', 'the counters');

# The line holds up nobody else, and the lock is free.
hold($one, $FLUSH, write_and_notify('b1'));
is($observer->query_safe("SELECT count(*) FROM pg_locks WHERE locktype = 'object' AND objid = 0"),
	0, 'the lock is released before the flush');
$two->query_safe("INSERT INTO t VALUES ('b0'); LISTEN d");
is(visible('b'), 'b0', 'a transaction that does not notify passes the line');

# Neither a stray wake-up nor UNLISTEN changes the order.
run_until($two, $TURN, 'UNLISTEN *; ' . write_and_notify('b2'));
run_until($three, $TURN, write_and_notify('b3'));
$observer->query_safe("SELECT pg_log_backend_memory_contexts($three->{pid}), pg_sleep(0.1)");
is(visible('b'), 'b0', 'a stray wake-up is not taken for a turn');
is(release($one, $FLUSH) . $two->finish . $three->finish, '', 'each wakes the next');
is($listener->heard_until('b3'), 'b1 b2 b3', 'three arrive in order');

# The turn comes during another wait, which uses up the wake-up.
hold($one, $FLUSH, write_and_notify('c1'));
hold($two, $CHECK, write_and_notify('c2'));
release($one, $FLUSH);
is(visible('c'), 'c1', 'the first does not wait for the second');
my $waited = counted('waited');
is(release($two, $CHECK), '', 'a turn that came early is not missed');
is(counted('waited'), $waited, 'and takes no sleep');
is($listener->heard_until('c2'), 'c1 c2', 'both arrive');

# The turn is passed on only after the locks and the invalidations.
$observer->query_safe("CREATE FUNCTION f() RETURNS int LANGUAGE sql RETURN 1; SELECT f()");
hold($one, $LEAVE,
	"SELECT pg_advisory_xact_lock(1); CREATE OR REPLACE FUNCTION f() RETURNS int LANGUAGE sql RETURN 2; NOTIFY c, 'd1'");
run_until($two, $TURN, write_and_notify('d2'));
is($observer->query_safe('SELECT pg_try_advisory_xact_lock(1) AND f() = 2'), 't', 'who leaves has finished its commit');
release($one, $LEAVE);
$two->finish;
is($listener->heard_until('d2'), 'd1 d2', 'both arrive');

# A serialization failure comes after the entries were queued.
sub doom
{
	my ($victim, $payload) = @_;
	$_->query_safe('BEGIN ISOLATION LEVEL SERIALIZABLE; SELECT count(*) FROM skew') foreach $victim, $observer;
	$victim->query_safe("INSERT INTO skew VALUES (1); NOTIFY c, '$payload'");
	$observer->query_safe('INSERT INTO skew VALUES (2); COMMIT');
	return;
}

doom($two, 'e2');
hold($one, $FLUSH, write_and_notify('e1'));
$two->start('COMMIT');
like($two->finish, qr/could not serialize/, 'an abort does not wait for a turn');
run_until($three, $TURN, write_and_notify('e3'));
is(release($one, $FLUSH) . $three->finish, '', 'the turn passes over it');
is($listener->heard_until('e3'), 'e1 e3', 'and so does a listener');

$two->query_safe("SELECT injection_points_attach('$LEAVE', 'wait'), injection_points_load('$LEAVE')");
doom($two, 'f1');
run_until($two, $LEAVE, 'COMMIT');
run_until($three, 'object', write_and_notify('f2'));
like(release($two, $LEAVE), qr/could not serialize/, 'an abort keeps the lock');
$three->finish;
is($listener->heard_until('f2'), 'f2', 'and the next commit is heard');

# A cancel or a termination does not disturb a line that moves.
hold($one, $FLUSH, write_and_notify('g1'));
hold($two, $CHECK, write_and_notify('g2'));
$observer->query_safe("SELECT pg_cancel_backend($two->{pid})");
release($one, $FLUSH);
unlike(release($two, $CHECK), qr/no longer waiting/, 'a cancel does not matter once the turn has come');
is($listener->heard_until('g2'), 'g1 g2', 'both arrive');

# They do end the wait in one that is stuck.
my $victim = Notifications->new($node);
hold($one, $FLUSH, write_and_notify('h1'));
run_until($two, $TURN, write_and_notify('h2'));
run_until($victim, $TURN, write_and_notify('h3'));
run_until($three, $TURN, write_and_notify('h4'));
my $told = time;
$observer->query_safe("SELECT pg_cancel_backend($two->{pid})");
is($observer->query_safe("SELECT pg_terminate_backend($victim->{pid}, 1000 * $PostgreSQL::Test::Utils::timeout_default)"),
	't', 'a backend in a stuck line can be terminated');
like($two->finish, qr/^no longer waiting for earlier transactions.*\nThis transaction has committed[^\n]*$/,
	'a cancel gives a warning, and no error');
cmp_ok(time - $told, '>=', 1, 'the line had a second in which to move');
is(visible('h'), 'h2 h3', 'both have committed, and the next still waits');
is($listener->heard_by_now, '', 'their notifications wait too');
release($one, $FLUSH);
$three->finish;
is($listener->heard_until('h4'), 'h1 h2 h3 h4', 'all arrive in order');
is(counted('out_of_turn'), 2, 'they are counted');

# A session with the setting off waits as in stock, before it commits.
$two->query_safe('SET abreast.notify_group_commit = off');
my $commits = counted('commits');
hold($one, $FLUSH, write_and_notify('i1'));
$two->start("SET LOCAL lock_timeout = '10ms'; " . write_and_notify('i0'));
like($two->finish, qr/lock timeout/, 'with the setting off, the wait can fail');
run_until($two, 'transactionid', write_and_notify('i2'));
run_until($three, 'object', write_and_notify('i3'));
is($observer->query_safe("SELECT pg_blocking_pids($two->{pid})"), "{$one->{pid}}", 'and shows whom it is for');
is(release($one, $FLUSH) . $two->finish . $three->finish, '', 'mixed settings commit');
is($listener->heard_until('i3'), 'i1 i2 i3', 'in order');
is(counted('commits') - $commits, 2, 'only those with the setting on release the lock early');
$two->query_safe('RESET abreast.notify_group_commit');
$listener->query_safe('UNLISTEN c');

# The tail stays before an entry whose transaction is running, though nobody
# listens, or only somebody in another database.  VACUUM leaves the entry alone.
my $elsewhere = Notifications->new($node, database => 'other');
foreach my $case ([ j => 'UNLISTEN c', 'no listener' ], [ k => 'LISTEN c', 'a listener elsewhere' ])
{
	my ($r, $command, $what) = @$case;
	$one->query_safe("NOTIFY c, '${r}0'");
	hold($one, $FLUSH, write_and_notify("${r}1") . '; ' . fill(2));
	run_until($two, $TURN, write_and_notify("${r}2"));
	$elsewhere->query_safe($command);
	is($observer->query_safe('SELECT pg_notification_queue_usage() > 0'), 't', "with $what, the queue is in use");
	$observer->query_safe('VACUUM FREEZE skew');
	$listener->query_safe('LISTEN c');
	release($one, $FLUSH);
	$two->finish;
	is($listener->heard_by_now, "${r}1 ${r}2", 'a later listener gets what it could not yet see, and no more');
	$_->query_safe('UNLISTEN c') foreach $listener, $elsewhere;
}
is($observer->query_safe('SELECT pg_notification_queue_usage()'), 0, 'an empty line holds nothing');

# Transactions that each fit in half of the queue get no warning and no error.
hold($one, $FLUSH, fill(25));
run_until($two, 'transactionid', fill(25));
run_until($three, 'object', fill(25));
is(release($one, $FLUSH) . $two->finish . $three->finish, '', 'a crowded queue makes a notifier wait');
$observer->query_safe('SELECT pg_notification_queue_usage()');
hold($one, $LEAVE, fill(30));
run_until($two, $TURN, fill(30));
is(release($one, $LEAVE) . $two->finish, '', 'until the one ahead has left the line');

# One that does not fit fails, and leaves the line.
hold($one, $FLUSH, "NOTIFY c, 'l1'");
run_until($two, 'transactionid', fill(70));
release($one, $FLUSH);
like($two->finish, qr/too many notifications/, 'a full queue is an error');
is($observer->query_safe('SELECT pg_notification_queue_usage()'), 0, 'whose entries do not hold the tail');

# So does one that is terminated before its commit record.
$victim = Notifications->new($node);
$listener->query_safe('LISTEN c');
hold($one, $FLUSH, "NOTIFY c, 'm1'");
run_until($victim, 'transactionid', "NOTIFY c, 'm2'; " . fill(40));
$observer->query_safe("SELECT pg_terminate_backend($victim->{pid}, 1000 * $PostgreSQL::Test::Utils::timeout_default)");
release($one, $FLUSH);
$three->query_safe("NOTIFY c, 'm3'");
is($listener->heard_until('m3'), 'm1 m3', 'a terminated notifier leaves the line');

$node->stop;
done_testing();
