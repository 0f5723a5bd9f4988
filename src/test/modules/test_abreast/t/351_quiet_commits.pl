
# Copyright (c) 2026, The Abreast Project

# A commit leaves out a wakeup or a dirty mark only where nobody needs it.

use strict;
use warnings FATAL => 'all';

use AbreastTest;
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_primary('main', 'wal_level = logical');

# Commit until the session's counter moves, or at most so many times.  Another
# process may do the flush for any one commit.
$node->safe_psql(
	'postgres', q{
	CREATE TABLE t (k int);
	CREATE PROCEDURE commit_until(name text, most int, OUT moved bool)
	LANGUAGE plpgsql AS $$
	DECLARE
		before bigint := session FROM abreast_counters
			WHERE mechanism = 'commits' AND counter = name;
	BEGIN
		FOR i IN 1 .. most LOOP
			INSERT INTO t VALUES (i);
			COMMIT;
			moved := session > before FROM abreast_counters
				WHERE mechanism = 'commits' AND counter = name;
			EXIT WHEN moved;
		END LOOP;
	END $$});

sub sql { return $node->safe_psql('postgres', shift); }
sub commits { return "CALL commit_until('$_[0]', 20, NULL)"; }
sub skips { return sql(commits(shift)); }

sub comes_to_skip
{
	return $node->poll_query_until('postgres', commits('wakeups_skipped'));
}

# The mark must be set again after each write of the page (COMMIT-8).  Recovery
# starts after these commits, so it finds their status only in pg_xact.
is(skips('dirty_marks_skipped'), 't', 'a dirty page is not marked again');
my @xids;
foreach my $mode (qw(on off))
{
	sql('CHECKPOINT');
	push @xids,
	  sql("SET synchronous_commit = $mode;
		   INSERT INTO t VALUES (0) RETURNING pg_current_xact_id()");
	sql('CHECKPOINT');
	$node->stop('immediate');
	$node->start;
	is(sql("SELECT pg_xact_status('$xids[-1]')"),
		'committed', "a clean page is marked, with synchronous_commit $mode");
}

is(skips('wakeups_skipped'), 't', 'with no sender, a flush wakes nobody');

foreach my $case (
	[ 'skip_idle_wakeups', 'f', 't' ],
	[ 'skip_dirty_marks', 't', 'f' ],
	[ 'quiet_commits', 'f', 'f' ])
{
	my ($setting, @expected) = @$case;
	sql("ALTER SYSTEM RESET ALL; ALTER SYSTEM SET abreast.$setting = off");
	$node->restart;
	is_deeply([ map { skips("${_}_skipped") } qw(wakeups dirty_marks) ],
		\@expected, "$setting turns off what it governs");
}
sql('ALTER SYSTEM RESET ALL');
$node->restart;

$node->backup('backup');
my $standby = PostgreSQL::Test::Cluster->new('standby');
$standby->init_from_backup($node, 'backup', has_streaming => 1);
ok(comes_to_skip(), "a backup's senders are not counted once they end");

SKIP:
{
	skip 'injection points are not supported by this build', 1
	  unless have_injection_points();

	# A sender starts after a flush has decided to wake nobody (COMMIT-6).
	my ($observer, $writer) = map { open_session($node) } 1 .. 2;
	$_->set_query_timer_restart foreach $observer, $writer;
	my $point = 'abreast-no-sender-to-wake';
	pause_at($observer, $writer, $point, commits('wakeups_skipped'));
	my $flushed = sql('SELECT pg_current_wal_flush_lsn()');
	$standby->start;
	ok( $standby->poll_query_until(
			'postgres', "SELECT pg_last_wal_receive_lsn() >= '$flushed'"),
		'a sender that starts in the window finds the WAL by itself');
	is(resume($observer, $writer, $point), 't', 'and was not woken');
	$_->quit foreach $observer, $writer;
	$standby->stop;
}

# Each of these commits waits for the standby.
$standby->start;
sql("ALTER SYSTEM SET synchronous_standby_names = 'standby'");
$node->reload;
$node->poll_query_until('postgres',
	"SELECT count(*) = 1 FROM pg_stat_replication WHERE sync_state = 'sync'")
  or die 'the standby never became synchronous';
is(skips('wakeups_skipped'), 'f', 'a physical sender is always woken');
sql('ALTER SYSTEM RESET ALL');
$node->reload;

# A second sender's end must not hide the first (COMMIT-5).
my $logical = $node->background_psql('postgres', replication => 'database');
$logical->query_safe('IDENTIFY_SYSTEM');
catch_up($node, $standby);
$standby->promote;
$node->poll_query_until('postgres',
	'SELECT count(*) = 1 FROM pg_stat_replication')
  or die 'the physical sender never ended';
is(skips('wakeups_skipped'), 'f', 'so is a logical one');
$logical->quit;
ok(comes_to_skip(), 'until the last sender ends');

is( $standby->safe_psql('postgres', commits('wakeups_skipped')),
	't',
	'a promoted standby skips wakeups too');

$standby->stop;
$node->stop;
done_testing();
