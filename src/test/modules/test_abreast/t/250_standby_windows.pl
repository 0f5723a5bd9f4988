
# Copyright (c) 2026, The Abreast Project

# Hold each window of a standby's lock-free snapshots open, and replay in it.

use strict;
use warnings FATAL => 'all';

use AbreastTest;
use PostgreSQL::Test::Utils;
use Test::More;
use Time::HiRes qw(usleep);

plan skip_all => 'this build has no injection points'
  unless have_injection_points();

my $primary = start_primary('primary');
$primary->safe_psql('postgres',
	'CREATE TABLE t (k int); CREATE TABLE one AS SELECT 1 AS k');
my $standby = start_standby(
	$primary, 'standby',
	'bgwriter_lru_maxpages = 0',
	'max_standby_streaming_delay = 0',
	'wal_receiver_status_interval = 1');

my ($writer, @holders) = map { open_session($primary) } 1 .. 3;

# An error in the middle of a change stops the standby, as it would on stock.
# The primary also logs its running transactions unasked, so this session may be
# ended before it has its answer.
$standby->psql('postgres',
	"SELECT injection_points_attach('abreast-standby-in-pruning', 'error')");
$writer->query_safe('CHECKPOINT');
$standby->wait_for_log(qr/database system is shut down/);
unlike(slurp_file($standby->logfile),
	qr/TRAP|PANIC/, 'replay can fail inside a bracket');
for (1 .. 100 * $PostgreSQL::Test::Utils::timeout_default)
{
	last unless -e $standby->data_dir . '/postmaster.pid';
	usleep(10_000);
}
$standby->stop('fast', fail_ok => 1);
$standby->start;

my ($reader, $observer) = map { open_session($standby) } 1 .. 2;
my $startup = $observer->query_safe(
	"SELECT pid FROM pg_stat_activity WHERE backend_type = 'startup'");

# These two go on while replay holds the lock, when they could read no catalog.
# The points that this one attaches are for every process.
my $attacher = $standby->background_psql('postgres');
$observer->query_safe("SELECT test_wait_event($startup)") foreach 1 .. 20;

my $begin = 'BEGIN ISOLATION LEVEL REPEATABLE READ';

sub counted { return session_count($reader, @_); }

sub replay
{
	$writer->query_safe(shift);
	catch_up($primary, $standby);
	return;
}

sub commit_something { return replay('INSERT INTO t VALUES (1)'); }

# Which path a snapshot takes.
foreach my $setting (qw(off on))
{
	$reader->query_safe("SET abreast.lockfree_standby_snapshots = $setting");
	my $rebuilt = counted('lockfree_standby_snapshots', 'rebuilt');
	my $checks = counted('lockfree_standby_snapshots', 'flush_checks');
	replay('UPDATE one SET k = k + 1');
	$reader->query_safe('SELECT k FROM one');
	my $grows = $setting eq 'on' ? '>' : '==';
	cmp_ok(counted('lockfree_standby_snapshots', 'rebuilt'),
		$grows, $rebuilt, "$setting: rebuilds without ProcArrayLock");
	cmp_ok(counted('lockfree_standby_snapshots', 'flush_checks'),
		$grows, $checks, "$setting: refusals of a hint bit without ControlFileLock");
}

# A restartpoint moves the minimum recovery point, and hint bits can be set.
replay('CHECKPOINT');
$observer->query_safe('CHECKPOINT');
my $checks = counted('lockfree_standby_snapshots', 'flush_checks');
$reader->query_safe('SELECT k FROM one');
is(counted('lockfree_standby_snapshots', 'flush_checks'), $checks, 'a new recovery point is noticed');

# Two transactions stay open.  No reader may see their rows, which are zeroes.
$_->query_safe('BEGIN; INSERT INTO t VALUES (0)') foreach @holders;
my $zeroes = 'SELECT count(*) FROM t WHERE k = 0';

# What the primary does to bring each change about.  Gaps are closed at most once
# a second, so it may have to do that more than once.
my %causes = (
	assignment => sub {
		$holders[0]->query_safe('SAVEPOINT s; INSERT INTO t VALUES (0); RELEASE s;' x 64);
	},
	compression => sub { $writer->query_safe('INSERT INTO t VALUES (1)'); },
	pruning => sub { $writer->query_safe('SELECT pg_log_standby_snapshot()'); });

sub stop_replay_at
{
	my ($point, $change) = @_;
	$attacher->query_safe("SELECT injection_points_attach('$point', 'wait')");
	for (1 .. 10 * $PostgreSQL::Test::Utils::timeout_default)
	{
		$causes{$change}->();
		$writer->query_safe("SELECT pg_logical_emit_message(false, 'test', '', flush => true)");
		return wait_for_event($observer, $startup, $point) if $change ne 'compression';
		usleep(100_000);
		return if $observer->query_safe("SELECT test_wait_event($startup)") eq $point;
	}
	die "replay never reached $point";
}

sub release
{
	my ($point) = @_;
	return "SELECT injection_points_detach('$point'), injection_points_wakeup('$point')";
}

# Have the reader's next snapshot rebuilt, and stopped at a point.
sub prepare_rebuild
{
	my ($point) = @_;
	$reader->query_safe("SELECT injection_points_attach('$point', 'wait')");
	commit_something();
	return;
}

my $scanning = 'abreast-standby-scanning';
foreach my $change (sort keys %causes)
{
	# The whole change, and nothing else, is replayed during a scan.
	my $point = "abreast-standby-before-$change";
	my $retried = counted('lockfree_snapshots', 'retried');
	prepare_rebuild($scanning);
	stop_replay_at($point, $change);
	my $changes = server_count($standby, 'lockfree_standby_snapshots', "${change}s");
	start_query($reader, "$begin; $zeroes; COMMIT");
	wait_for_event($observer, $reader->{pid}, $scanning);
	$observer->query_safe('SELECT pg_wal_replay_pause(); ' . release($point));
	$standby->poll_query_until('postgres',
		"SELECT server > $changes FROM abreast_counters
		 WHERE mechanism = 'lockfree_standby_snapshots' AND counter = '${change}s'")
	  or die "the $change never ended";
	is(resume($observer, $reader, $scanning), 0, "$change during a scan");
	cmp_ok(counted('lockfree_snapshots', 'retried'), '>', $retried, "$change: the scan is refused");
	$observer->query_safe('SELECT pg_wal_replay_resume()');

	# Replay stops in the middle of the change.  No snapshot can be built then,
	# so the observer takes its own beforehand.
	$point = "abreast-standby-in-$change";
	my $locked = counted('lockfree_snapshots', 'locked');
	commit_something();
	$observer->query_safe("$begin; DEALLOCATE ALL; PREPARE go AS " . release($point));
	stop_replay_at($point, $change);
	start_query($reader, $zeroes);
	wait_for_event($observer, $reader->{pid}, 'ProcArray');
	$observer->query_safe('EXECUTE go; COMMIT');
	is(finish_query($reader), 0, "$change: a reader sleeps behind it");
	cmp_ok(counted('lockfree_snapshots', 'locked'), '>', $locked, "$change: on the lock");
}
$_->query_safe('COMMIT') foreach @holders;
catch_up($primary, $standby);
is($reader->query_safe($zeroes), 130, 'all their rows are seen once they commit');

# VACUUM can show a row to every snapshot, so ask whether ours really sees it.
my $really_seen = 'SELECT k FROM one
	WHERE pg_visible_in_snapshot(xmin::text::xid8, pg_current_snapshot())';

# A cleanup is replayed between a scan and its xmin, and so finds no conflict.
my $point = 'abreast-snapshot-before-xmin';
prepare_rebuild($point);
start_query($reader, "$begin; $really_seen; COMMIT");
wait_for_event($observer, $reader->{pid}, $point);
replay('UPDATE one SET k = 10; VACUUM one');
is(resume($observer, $reader, $point), 10, 'a scan that a cleanup overtook is not used');

# The primary learns the xmin of a snapshot that was built without the lock.
$standby->append_conf('postgresql.conf', 'hot_standby_feedback = on');
$standby->reload;
commit_something();
my $xmin = $reader->query_safe("$begin; SELECT pg_snapshot_xmin(pg_current_snapshot())");
replay('UPDATE one SET k = 11');
$primary->poll_query_until('postgres', 'SELECT backend_xmin FROM pg_stat_replication', $xmin)
  or die 'the xmin never reached the primary';
replay('VACUUM one');
is($reader->query_safe('SELECT k FROM one; COMMIT'), 10, 'feedback keeps its rows');

# Recovery ends during a scan, and replay has not yet advanced the count.
$holders[0]->query_safe('BEGIN; INSERT INTO t VALUES (0)');
$point = 'abreast-standby-before-reset';
my $retried = counted('lockfree_snapshots', 'retried');
prepare_rebuild($scanning);
start_query($reader, "$begin; $zeroes; COMMIT");
wait_for_event($observer, $reader->{pid}, $scanning);
$attacher->query_safe("SELECT injection_points_attach('$point', 'wait')");
$standby->promote;
wait_for_event($observer, $startup, $point);
is(resume($observer, $reader, $scanning), 130, 'promotion during a scan');
cmp_ok(counted('lockfree_snapshots', 'retried'), '>', $retried, 'promotion: the scan is refused');
$observer->query_safe(release($point));
$observer->query_safe('INSERT INTO t VALUES (0)');
is($reader->query_safe($zeroes), 131, 'and the new primary\'s commits are seen');
$_->quit foreach $reader, $observer, $attacher, $writer, @holders;

done_testing();
