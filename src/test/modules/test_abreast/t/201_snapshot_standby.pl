
# Copyright (c) 2026, The Abreast Project

# Lock-free reuse of snapshots on a standby, through conflicts and promotion.

use strict;
use warnings FATAL => 'all';

use AbreastTest;
use PostgreSQL::Test::Utils;
use Test::More;

my $primary = start_primary('primary');
$primary->safe_psql('postgres', 'CREATE TABLE t AS SELECT 1 AS k');
my $standby =
  start_standby($primary, 'standby', 'max_standby_streaming_delay = 0');
my ($reader, $observer) = map { open_session($standby) } 1 .. 2;

sub counted { return session_count($reader, 'lockfree_snapshots', shift); }

sub replay
{
	$primary->safe_psql('postgres', shift);
	catch_up($primary, $standby);
	return;
}

my %before = map { $_ => counted($_) } qw(reused rebuilt);
replay('UPDATE t SET k = 2');
is($reader->query_safe('SELECT k FROM t'), 2, 'a replayed commit is seen');
cmp_ok(counted($_), '>', $before{$_}, "snapshots are $_ without the lock")
  foreach qw(reused rebuilt);

# More subtransactions than the cache holds.
my $writer = open_session($primary);
$writer->query_safe('BEGIN;' . 'SAVEPOINT s; INSERT INTO t VALUES (0);' x 70);
replay('UPDATE t SET k = 3');
my $zeroes = 'SELECT count(*) FROM t WHERE k = 0';
is($primary->safe_psql('postgres', $zeroes), 0, 'overflow: none on the primary');
is($reader->query_safe($zeroes), 0, 'overflow: none on the standby');
$writer->query_safe('COMMIT');
replay('SELECT pg_current_xact_id()');
is($primary->safe_psql('postgres', $zeroes), 70, 'then all on the primary');
is($reader->query_safe($zeroes), 70, 'and all on the standby');
$writer->quit;
replay('DELETE FROM t WHERE k = 0; VACUUM t');

my $begin = 'BEGIN ISOLATION LEVEL REPEATABLE READ';

# VACUUM can show a row to every snapshot, so ask whether ours really sees it.
my $really_seen = 'SELECT k FROM t
	WHERE pg_visible_in_snapshot(xmin::text::xid8, pg_current_snapshot())';

# Stop a reuse at a point.  Replay must not advance the completion count just
# before, or the reader would rebuild.
sub pause_reuse
{
	my ($point) = @_;
	$observer->query_safe('SELECT pg_wal_replay_pause()');
	$standby->poll_query_until('postgres',
		"SELECT pg_get_wal_replay_pause_state() = 'paused'")
	  or die 'replay never paused';
	pause_at($observer, $reader, $point, "$begin; $really_seen; COMMIT");
	$observer->query_safe('SELECT pg_wal_replay_resume()');
	return;
}

SKIP:
{
	skip 'this build has no injection points', 2
	  unless have_injection_points();

	# The reader's xmin conflicts with a cleanup, but it will take that back.
	my $point = 'abreast-snapshot-after-xmin';
	my $startup = $standby->safe_psql('postgres',
		"SELECT pid FROM pg_stat_activity WHERE backend_type = 'startup'");
	pause_reuse($point);
	$primary->safe_psql('postgres', 'UPDATE t SET k = 4; VACUUM t');
	$primary->safe_psql('postgres', 'SELECT pg_switch_wal()');
	wait_for_event($observer, $startup, 'AbreastSnapshotXmin');
	is(resume($observer, $reader, $point),
		4, 'an xmin that is taken back cancels no query');
	is($reader->{stderr}, '', 'and raises no error');
	catch_up($primary, $standby);
}

# A snapshot that was reused and is in use still conflicts.
my $victim = open_session($standby);
$victim->query_safe("$begin; SELECT k FROM t");
replay('UPDATE t SET k = 5; VACUUM t');
ok($standby->log_contains(qr/row versions that must be removed/),
	'a real conflict is found');
$victim->{run}->kill_kill;

# Replay learns late of an xid that a crashed primary never logged.  That does
# not advance the count, and must not upset a reader.
$writer = open_session($primary);
$writer->query_safe('BEGIN; SELECT pg_current_xact_id()');
$primary->safe_psql('postgres', 'CHECKPOINT');
$primary->stop('immediate');
$writer->{run}->kill_kill;
$primary->start;
replay('CHECKPOINT');
$reader->query_safe('SELECT k FROM t');
$writer = open_session($primary);
$writer->query_safe('BEGIN; INSERT INTO t VALUES (0)');
replay('SELECT pg_switch_wal()');
is($reader->query_safe('SELECT k FROM t'), 5, 'an unlogged xid is harmless');
$writer->quit;

# Recovery ends under a reader that is reusing a snapshot from before.
my $point = 'abreast-snapshot-before-xmin';
pause_reuse($point) if have_injection_points();
$standby->promote;
my $rebuilt = server_count($standby, 'lockfree_standby_snapshots', 'rebuilt');
$standby->safe_psql('postgres', 'UPDATE t SET k = 6; VACUUM t');
is( have_injection_points()
	? resume($observer, $reader, $point)
	: $reader->query_safe('SELECT k FROM t'),
	6,
	'a snapshot from recovery is not reused after promotion');
is(server_count($standby, 'lockfree_standby_snapshots', 'rebuilt'),
	$rebuilt, 'and no more are built from what replay knew');
$_->quit foreach $reader, $observer;

done_testing();
