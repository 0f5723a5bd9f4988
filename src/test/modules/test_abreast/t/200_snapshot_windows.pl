
# Copyright (c) 2026, The Abreast Project

# Hold each window of the lock-free snapshot protocol open, and act in it.

use strict;
use warnings FATAL => 'all';

use AbreastTest;
use PostgreSQL::Test::Utils;
use Test::More;
use Time::HiRes qw(usleep);

plan skip_all => 'this build has no injection points'
  unless have_injection_points();

my $node = start_primary(
	'main',
	'max_prepared_transactions = 2',
	'restart_after_crash = on',
	'wal_level = logical');
$node->safe_psql('postgres', 'CREATE TABLE t (k int)');

# The ProcArray is in the order of connection, so $early's exit shifts the rest.
my ($early, $first, $second, $reader, $observer) =
  map { open_session($node) } 1 .. 5;

# The first snapshot of this transaction is the one that its queries use.
my $begin = 'BEGIN ISOLATION LEVEL REPEATABLE READ';
my $running = 'SELECT count(*) FROM pg_snapshot_xip(pg_current_snapshot())';

# VACUUM can show a row to every snapshot, so ask whether ours really sees it.
my $really_seen = 'SELECT k FROM t
	WHERE pg_visible_in_snapshot(xmin::text::xid8, pg_current_snapshot())';

sub commit_something
{
	$observer->query_safe('SELECT pg_current_xact_id()');
	return;
}

sub counted { return session_count($reader, 'lockfree_snapshots', shift); }

sub reader_xmin
{
	return $observer->query_safe(
		"SELECT backend_xmin FROM pg_stat_activity WHERE pid = $reader->{pid}"
	);
}

# Start a repeatable-read query, and stop its first snapshot at a point.
sub pause_reader
{
	my ($point, $query, $how) = @_;
	$reader->query_safe("SELECT injection_points_attach('$point', 'wait')");
	commit_something() if $how eq 'rebuild';
	start_query($reader, "$begin; $query; COMMIT");
	wait_for_event($observer, $reader->{pid}, $point);
	return;
}

# Which path a snapshot takes.
my %before = map { $_ => counted($_) } qw(reused rebuilt locked);
commit_something();
cmp_ok(counted('rebuilt'), '>', $before{rebuilt}, 'a commit forces a rebuild');
cmp_ok(counted('reused'), '>', $before{reused}, 'otherwise they are reused');
is(counted('locked'), $before{locked}, 'and neither takes the lock');

$reader->query_safe('SET abreast.lockfree_snapshots = off');
%before = map { $_ => counted($_) } qw(reused rebuilt locked);
commit_something();
is(counted($_), $before{$_}, "off: none is $_ without the lock")
  foreach qw(reused rebuilt);
cmp_ok(counted('locked'), '>', $before{locked}, 'off: they take the lock');
$reader->query_safe('RESET abreast.lockfree_snapshots');

# Until its xmin is set, VACUUM may remove what a snapshot would see.
foreach my $how (qw(reuse rebuild))
{
	my $point = 'abreast-snapshot-before-xmin';
	$first->query_safe('TRUNCATE t; INSERT INTO t VALUES (1)');
	pause_reader($point, $really_seen, $how);
	$first->query_safe('UPDATE t SET k = 2; VACUUM t');
	is(resume($observer, $reader, $point),
		2, "$how: a snapshot that VACUUM overtook is not used");
}

# An xmin that was set for a snapshot that is then refused is taken back.
foreach my $how (qw(reuse rebuild))
{
	my ($before, $after) = map { "abreast-snapshot-$_-xmin" } qw(before after);
	my $step = sub {
		my ($from, $to) = @_;
		$observer->query_safe("SELECT injection_points_wakeup('$from')");
		wait_for_event($observer, $reader->{pid}, $to);
	};

	$reader->query_safe("SELECT injection_points_attach('$before', 'wait'),
		injection_points_attach('$after', 'wait')");
	commit_something() if $how eq 'rebuild';
	start_query($reader, "$begin; SELECT 1; COMMIT");
	wait_for_event($observer, $reader->{pid}, $before);
	$step->($before, $after);
	isnt(reader_xmin(), '', "$how: xmin is set before the last check");
	commit_something();
	$step->($after, $before);
	is(reader_xmin(), '', "$how: and is taken back when that fails");
	$observer->query_safe("SELECT injection_points_detach('$after')");
	resume($observer, $reader, $before);
}

# Such an xmin moves no horizon back.  If it did, VACUUM FULL would try to keep a
# row whose TOAST data an earlier VACUUM has removed.
foreach my $how (qw(reuse rebuild))
{
	my ($before, $after) = map { "abreast-snapshot-$_-xmin" } qw(before after);
	$first->query_safe("CREATE TABLE wide (v text STORAGE EXTERNAL);
		INSERT INTO wide VALUES (repeat('x', 10000))");
	$reader->query_safe("SELECT injection_points_attach('$before', 'wait'),
		injection_points_attach('$after', 'wait')");
	commit_something() if $how eq 'rebuild';
	start_query($reader, 'SELECT 1');
	wait_for_event($observer, $reader->{pid}, $before);

	$first->query_safe('DELETE FROM wide; VACUUM (PROCESS_MAIN off) wide');
	$observer->query_safe("SELECT injection_points_detach('$before'),
		injection_points_wakeup('$before')");
	wait_for_event($observer, $reader->{pid}, $after);

	start_query($first, 'VACUUM FULL wide');
	my $event = '';
	until ($event eq 'AbreastSnapshotXmin' || $first->{stderr} ne '')
	{
		usleep(10_000);
		$first->{run}->pump_nb;
		$event = $observer->query_safe("SELECT test_wait_event($first->{pid})");
		die 'VACUUM FULL neither waits nor fails' if $first->{timeout}->is_expired;
	}
	is($event, 'AbreastSnapshotXmin', "$how: a horizon waits for a doubtful xmin");
	resume($observer, $reader, $after);
	finish_query($first);
	is($first->{stderr}, '', "$how: and VACUUM FULL misses no TOAST data");
	$first->{stderr} = '';
	$first->query_safe('DROP TABLE wide');
}

# An xmin that is still right is believed without waiting.
{
	my $point = 'abreast-snapshot-after-xmin';

	# The oldest xid is after the reader in the ProcArray, so its xmin counts.
	$observer->query_safe('BEGIN; SELECT pg_current_xact_id()');
	$first->query_safe('SELECT pg_current_xact_id()');
	$first->query_safe('VACUUM t');
	pause_at($observer, $reader, $point, 'SELECT 1');
	$first->query_safe('VACUUM t');
	is($observer->query_safe("SELECT test_wait_event($reader->{pid})"),
		$point, 'VACUUM does not wait for a reader that no commit has overtaken');
	resume($observer, $reader, $point);
	$observer->query_safe('ROLLBACK');
}

# But the xmin of a snapshot that is still in use must stay.
{
	my $point = 'abreast-snapshot-after-xmin';
	$reader->query_safe('BEGIN; DECLARE c CURSOR FOR SELECT k FROM t');
	my $xmin = reader_xmin();
	$first->query_safe('DELETE FROM t');
	pause_at($observer, $reader, $point, 'SELECT 1');
	commit_something();
	resume($observer, $reader, $point);
	is(reader_xmin(), $xmin, 'a failed attempt leaves an older xmin alone');
	$first->query_safe('VACUUM (TRUNCATE off) t');
	is($reader->query_safe('FETCH c; COMMIT'), 2, 'so a cursor keeps its row');
}

# A disconnection shifts an entry past a scan, and does not advance the count.
{
	my $point = 'abreast-snapshot-scanning';
	$_->query_safe('BEGIN; INSERT INTO t VALUES (0)') foreach $first, $second;
	my $retried = counted('retried');
	pause_reader($point, $running, 'rebuild');
	$early->quit;
	usleep(10_000) while kill 0, $early->{pid};
	is(resume($observer, $reader, $point),
		2, 'a scan that entries moved under is not used');
	cmp_ok(counted('retried'), '>', $retried, 'and is counted as retried');
	$_->query_safe('ROLLBACK') foreach $first, $second;
}

# An ordinary commit overlaps a scan, in either kind of bracket.
foreach my $flag (qw(off on))
{
	my $point = 'abreast-snapshot-scanning';
	$first->query_safe("SET abreast.lockfree_snapshots = $flag");
	$_->query_safe('BEGIN; INSERT INTO t VALUES (0)') foreach $first, $second;
	pause_reader($point, "SELECT ($running), count(*) FROM t", 'rebuild');
	$first->query_safe('COMMIT');
	is(resume($observer, $reader, $point),
		'1|1', "flag $flag: a scan that a commit overlapped is not used");
	$second->query_safe('ROLLBACK; TRUNCATE t');
}

# PREPARE hands an xid to another entry, and COMMIT PREPARED removes that.
foreach my $step (
	[ "PREPARE TRANSACTION 'p'", '2|0' ],
	[ "COMMIT PREPARED 'p'", '1|1' ])
{
	my ($command, $expected) = @$step;
	my $point = 'abreast-snapshot-scanning';
	if ($command =~ /^PREPARE/)
	{
		$_->query_safe('BEGIN; INSERT INTO t VALUES (3)')
		  foreach $first, $second;
	}
	pause_reader($point, "SELECT ($running), count(*) FROM t", 'rebuild');
	$second->query_safe($command);
	is(resume($observer, $reader, $point), $expected, "$command during a scan");
}
$first->query_safe('ROLLBACK; TRUNCATE t');

# A subtransaction that aborts rearranges a cache that the scan is copying.
foreach my $subxacts (63, 64, 65)
{
	my $point = 'abreast-snapshot-scanning';
	$first->query_safe(
		'BEGIN;' . 'SAVEPOINT s; INSERT INTO t VALUES (4);' x $subxacts);
	pause_reader($point,
		'SELECT count(*) FROM t; SELECT pg_advisory_xact_lock(1); SELECT count(*) FROM t',
		'rebuild');
	$first->query_safe('SELECT pg_advisory_xact_lock(1)');
	$first->query_safe(
		'SAVEPOINT s; INSERT INTO t VALUES (5); ROLLBACK TO s');
	$observer->query_safe(
		"SELECT injection_points_detach('$point'), injection_points_wakeup('$point')"
	);
	wait_for_event($observer, $reader->{pid}, 'advisory');
	$first->query_safe('COMMIT');
	is(finish_query($reader), "0\n\n0",
		"$subxacts subtransactions stay unseen after they commit");
	is($reader->query_safe('SELECT count(*) FROM t'),
		$subxacts, 'until the next snapshot');
	$first->query_safe('TRUNCATE t');
}

# Creating a logical slot takes the lock to keep horizons still, not readers.
{
	my $point = 'abreast-snapshot-before-xmin';
	$first->query_safe('INSERT INTO t VALUES (6)');
	pause_reader($point, 'SELECT k FROM t', 'reuse');
	$first->query_safe(
		"SELECT pg_create_logical_replication_slot('s', 'pgoutput');
		 SELECT pg_drop_replication_slot('s')");
	is(resume($observer, $reader, $point), 6, 'a slot is made beside a reader');
}

# A committer that has finished its change, and still holds the lock.
{
	my $point = 'abreast-procarray-changed';
	$first->query_safe('TRUNCATE t');
	$reader->query_safe('SELECT count(*) FROM t');
	$second->query_safe('SET abreast.lockfree_snapshots = off');
	pause_at($observer, $first, $point, 'INSERT INTO t VALUES (7)');
	is($reader->query_safe('SELECT k FROM t'),
		7, 'a reader does not wait for a stalled commit, and sees it');
	start_query($second, 'SELECT k FROM t');
	wait_for_event($observer, $second->{pid}, 'ProcArray');
	resume($observer, $first, $point);
	is(finish_query($second), 7, 'with the setting off, it waits');
	$second->query_safe('RESET abreast.lockfree_snapshots');
}

# A committer that has stopped in the middle of its change.  No snapshot can be
# had then, so the observer takes its own beforehand.
foreach my $flag (qw(off on))
{
	my $point = 'abreast-procarray-changing';
	$first->query_safe("TRUNCATE t; SET abreast.lockfree_snapshots = $flag");
	my $flagged = session_count($first, 'lockfree_snapshots', 'flagged_completions');
	my $locked = counted('locked');
	$observer->query_safe(
		"$begin; DEALLOCATE ALL; PREPARE go AS SELECT injection_points_detach('$point'),
		   injection_points_wakeup('$point')");
	pause_at($observer, $first, $point, 'INSERT INTO t VALUES (8)');
	start_query($reader, 'SELECT max(k) FROM t');
	wait_for_event($observer, $reader->{pid}, 'ProcArray');
	$observer->query_safe('EXECUTE go; COMMIT');
	$first->query_safe("SELECT injection_points_load('$point')");
	is(finish_query($reader), 8, "flag $flag: a reader sleeps behind a stopped writer");
	cmp_ok(counted('locked'), '>', $locked, "flag $flag: on the lock");
	is( session_count($first, 'lockfree_snapshots', 'flagged_completions') - $flagged,
		$flag eq 'on' ? 1 : 0,
		"flag $flag: the commit is counted if it was flagged");
}
$_->quit foreach $first, $second, $reader, $observer;

# An error there resets shared memory, so no bracket is left open.
my $log_offset = -s $node->logfile;
my (undef, undef, $stderr) = $node->psql(
	'postgres', "
	SELECT injection_points_set_local();
	SELECT injection_points_attach('abreast-procarray-changing', 'error');
	SELECT injection_points_load('abreast-procarray-changing');
	INSERT INTO t VALUES (9)");
like($stderr, qr/PANIC/, 'an error inside a change is fatal to the server');
$node->wait_for_log(qr/ready to accept connections/, $log_offset);
is($node->safe_psql('postgres', 'SELECT max(k) FROM t'), 9, 'which recovers');
cmp_ok(server_count($node, 'lockfree_snapshots', 'rebuilt'),
	'>', 0, 'and is lock-free again');

done_testing();
