
# Copyright (c) 2026, The Abreast Project

# Notifying commits while a synchronous standby is away.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib "$FindBin::RealBin/..";

use AbreastTest;
use Notifications;
use PostgreSQL::Test::Utils;
use Test::More;
use Time::HiRes qw(usleep);

my $TURN = 'AbreastNotifyTurn';

my $node = start_primary('main');
$node->safe_psql('postgres', 'CREATE TABLE t (v text)');
my $standby = start_standby($node, 'standby');
$node->append_conf('postgresql.conf', "synchronous_standby_names = '*'");
$node->restart;
$node->poll_query_until('postgres', "SELECT sync_state = 'sync' FROM pg_stat_replication")
  or die 'timed out waiting until the standby is synchronous';

my ($observer, $listener, $one, $two, $three, $four) = map { Notifications->new($node) } 1 .. 6;
$listener->query_safe('LISTEN c');
$three->query_safe('SET synchronous_commit = local');

sub visible { return $observer->query_safe("SELECT string_agg(v, ' ' ORDER BY v) FROM t WHERE v ~ '^$_[0]'") // ''; }
sub cancel { return $observer->query_safe("SELECT pg_cancel_backend($_[0]->{pid})"); }

# Insert a value and notify of it, as far as this wait.
sub commit_until
{
	my ($session, $event, $value) = @_;
	$session->start("INSERT INTO t VALUES ('$value'); NOTIFY c, '$value'");
	wait_for_event($observer, $session->{pid}, $event);
	return;
}

$standby->stop;
commit_until($one, 'SyncRep', 'a1');
commit_until($two, 'SyncRep', 'a2');
commit_until($three, $TURN, 'a3');
$four->start("NOTIFY c, 'a4'");
wait_for_event($observer, $four->{pid}, $TURN);
is(visible('a') . $listener->heard_by_now, '', 'nothing is seen or heard while the standby is away');
$standby->start;
is(join('', map { $_->finish } $one, $two, $three, $four), '', 'all commit when it is back');
is($listener->heard_until('a4'), 'a1 a2 a3 a4', 'and are heard in order');

# Cancelling the first lets only those go that need no standby.
$standby->stop;
commit_until($one, 'SyncRep', 'b1');
commit_until($three, $TURN, 'b2');
commit_until($two, 'SyncRep', 'b3');
commit_until($four, 'SyncRep', 'b4');
cancel($one);
like($one->finish, qr/^canceling wait for synchronous replication[^\n]*\n[^\n]*$/, 'the first is cancelled as in stock');
is($three->finish, '', 'a local commit follows it');
is($listener->heard_by_now, 'b1 b2', 'a commit that waits for the standby is not heard');

# One cancel is enough for a session behind another.
cancel($four);
like($four->finish, qr/canceling wait for synchronous replication.*no longer waiting for earlier/s,
	'one cancel ends both waits');
is(visible('b'), 'b1 b2 b4', 'the one ahead stays invisible');
is($listener->heard_by_now, '', 'and keeps the later notification back');

# That cancel is forgotten by the next commit.
$four->start("NOTIFY c, 'b5'");
wait_for_event($observer, $four->{pid}, $TURN);
$observer->query_safe('SELECT pg_sleep(1.3)');
$observer->query_safe("SELECT pg_terminate_backend($two->{pid})");
is($four->finish, '', 'a wait that nobody cancels has no limit');
is($listener->heard_until('b5'), 'b3 b4 b5', 'a terminated backend passes on its turn, and all arrive in order');

# Behind another notifier, stock lets a cancel stop a procedure that commits.
my $procedure = q{DO $$ BEGIN INSERT INTO t VALUES ('p'); NOTIFY p; COMMIT; RAISE 'went on'; END $$};
commit_until($one, 'SyncRep', 'e1');
$three->start("SET statement_timeout = '500ms'");
$three->finish;
$three->start($procedure);
like($three->finish, qr/due to statement timeout/, "a timeout of the wait for a turn stops a procedure");
$three->query_safe('RESET statement_timeout');
$four->start($procedure);
wait_for_event($observer, $four->{pid}, 'SyncRep');
cancel($four);
like($four->finish, qr/canceling statement due to user request/, 'so does a cancel of the wait for the standby');
cancel($one);
$one->finish;
$four->start($procedure);
wait_for_event($observer, $four->{pid}, 'SyncRep');
cancel($four);
like($four->finish, qr/went on/, 'the first in the line goes on, as in stock');

# It also stops the rest of a query string, and a command that commits on its way.
$observer->query_safe(
	q{SET LOCAL synchronous_commit = local;
	CREATE TABLE indexed (k int);
	CREATE FUNCTION announce() RETURNS event_trigger LANGUAGE plpgsql AS 'BEGIN NOTIFY p; END';
	CREATE EVENT TRIGGER announce ON ddl_command_start EXECUTE FUNCTION announce()});
commit_until($one, 'SyncRep', 'g1');
foreach my $case ([ $three, $TURN, 'g2' ], [ $four, 'SyncRep', 'g3' ])
{
	my ($session, $event, $value) = @$case;
	$session->start("BEGIN; INSERT INTO t VALUES ('$value'); NOTIFY p; COMMIT; SELECT 1 / 0");
	wait_for_event($observer, $session->{pid}, $event);
	cancel($session);
	like($session->finish, qr/canceling statement due to user request/, "a cancel of $event stops a query string");
	$session->start('BEGIN; COMMIT; SELECT');
	is($session->finish, '', 'but not the next one');
}
is(visible('g'), 'g2 g3', 'its commit stands');
$three->start('CREATE INDEX CONCURRENTLY ON indexed (k)');
wait_for_event($observer, $three->{pid}, $TURN);
cancel($three);
$node->poll_query_until('postgres', "SELECT wait_event IS DISTINCT FROM '$TURN' FROM pg_stat_activity WHERE pid = $three->{pid}")
  or die 'timed out waiting until the build leaves the line';
cancel($one);
$one->finish;
like($three->finish, qr/canceling statement due to user request/, 'a cancel stops a concurrent build');

# If the turn comes soon after the cancel, the commit is not reported as failed.
# Logging the statement's duration would act on a cancel that was left pending.
commit_until($one, 'SyncRep', 'h1');
$three->query_safe('SET log_min_duration_statement = 0');
commit_until($three, $TURN, 'h2');
cancel($_) for $three, $one;
$one->finish;
unlike($three->finish, qr/canceling statement/, 'a commit gives no error when the whole line is cancelled');
is(visible('h'), 'h1 h2', 'and it stands');

# A commit that needs no standby does not lose its limits by waiting for one.
commit_until($one, 'SyncRep', 'f1');
foreach my $limit (qw(lock_timeout transaction_timeout client_connection_check_interval))
{
	foreach my $case ([ $three, "INSERT INTO t VALUES ('f2')", 'is local' ], [ $four, 'SELECT', 'only notifies' ])
	{
		my ($session, $work, $kind) = @$case;
		$session->start("SET LOCAL $limit = '1h'; $work; NOTIFY c, 'f2'");
		$node->poll_query_until('postgres',
			"SELECT wait_event IN ('$TURN', 'transactionid') FROM pg_stat_activity WHERE pid = $session->{pid}")
		  or die 'timed out waiting until the notifier waits';
		cancel($session);
		like($session->finish, qr/canceling statement due to user request/, "with $limit, one that $kind waits before it commits");
	}
}
$four->start("SET LOCAL lock_timeout = '1h'; INSERT INTO t VALUES ('f3'); NOTIFY c, 'f3'");
wait_for_event($observer, $four->{pid}, 'SyncRep');
cancel($_) for $one, $four;
$_->finish for $one, $four;
is(visible('f'), 'f1 f3', 'a commit that needs the standby itself still shares the wait');

# The limits also hold behind a statement that began before a standby was named.
sub name_standbys
{
	my ($names) = @_;
	$node->append_conf('postgresql.conf', "synchronous_standby_names = '$names'");
	$node->reload;
	$node->poll_query_until('postgres', "SELECT current_setting('synchronous_standby_names') = '$names'")
	  or die 'timed out waiting for the reload';

	# The checkpointer publishes the setting, at the latest after a checkpoint.
	$observer->query_safe('CHECKPOINT') for 1 .. 2;
	return;
}

name_standbys('');
$observer->query_safe('SELECT pg_advisory_lock(1)');
$one->start("SELECT pg_advisory_xact_lock(1); INSERT INTO t VALUES ('i1'); NOTIFY p");
wait_for_event($observer, $one->{pid}, 'advisory');
name_standbys('*');
$observer->query_safe('SELECT pg_advisory_unlock(1)');
wait_for_event($observer, $one->{pid}, 'SyncRep');
$four->start("SET LOCAL lock_timeout = '10ms'; NOTIFY p");
like($four->finish, qr/lock timeout/, 'a limit holds behind a session that has not reloaded the names');
cancel($one);
$one->finish;

# A stuck line keeps neither a shutdown from ending nor a commit from lasting.
commit_until($one, 'SyncRep', 'c1');
commit_until($three, $TURN, 'c2');
commit_until($four, 'SyncRep', 'c3');
$node->restart;
($observer, $one, $three) = map { Notifications->new($node) } 1 .. 3;
is(visible('c'), 'c1 c2 c3', 'a fast shutdown ends the waits');

# Nor does a backend outlive the postmaster there, or abort what has committed.
$three->query_safe('SET synchronous_commit = local');
commit_until($one, 'SyncRep', 'd1');
commit_until($three, $TURN, 'd2');
kill 'STOP', $one->{pid};
$node->kill9;
my $reports = eval { $three->finish } // $@;
kill 'CONT', $one->{pid};
like($reports, qr/no longer waiting for earlier/, "the postmaster's death ends the wait");
ok(!$node->log_contains(qr/PANIC|TRAP/), 'nothing has failed');

# The server refuses to start until the last of the old processes has gone.
for (1 .. 10 * $PostgreSQL::Test::Utils::timeout_default)
{
	$node->{_pid} = undef;		# a start that fails takes the old one's
	last if $node->start(fail_ok => 1);
	usleep(100_000);
}
is($node->safe_psql('postgres', "SELECT count(*) FROM t WHERE v ~ '^d'"), 2, 'both commits have lasted');

$node->stop;
done_testing();
