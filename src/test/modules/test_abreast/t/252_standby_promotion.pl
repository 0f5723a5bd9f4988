
# Copyright (c) 2026, The Abreast Project

# Promotion sets latestCompletedXid one too high, and then corrects it.  A
# snapshot from between the two would take the next transaction for finished.

use strict;
use warnings FATAL => 'all';

use AbreastTest;
use Test::More;
use Time::HiRes qw(usleep);

plan skip_all => 'this build has no injection points'
  unless have_injection_points();

my $primary = start_primary('primary');
$primary->safe_psql('postgres', 'CREATE TABLE t (k int)');
my $standby = start_standby($primary, 'standby');

my $point = 'abreast-standby-promoting';
my ($reader, $observer) = map { open_session($standby) } 1 .. 2;
my $startup = $observer->query_safe(
	"SELECT pid FROM pg_stat_activity WHERE backend_type = 'startup'");
$standby->safe_psql('postgres', "SELECT injection_points_attach('$point', 'wait')");

# After this commit the reader must build a new snapshot.  The observer takes its
# own now, since none can be built later.
my $begin = 'BEGIN ISOLATION LEVEL REPEATABLE READ';
my $xmax = 'SELECT pg_snapshot_xmax(pg_current_snapshot())';
$reader->query_safe($xmax);
$primary->safe_psql('postgres', 'INSERT INTO t VALUES (1)');
catch_up($primary, $standby);
$observer->query_safe("$begin; PREPARE go AS SELECT injection_points_wakeup('$point')");
$observer->query_safe("SELECT pg_promote(wait => false)");
wait_for_event($observer, $startup, $point);

start_query($reader, "$begin; $xmax");
my $event = '';
until ($event eq 'ProcArray' || $reader->{stdout} =~ /\d/)
{
	usleep(10_000);
	$reader->{run}->pump_nb;
	$event = $observer->query_safe("SELECT test_wait_event($reader->{pid})");
	die 'the reader neither waits nor answers' if $reader->{timeout}->is_expired;
}
is($event, 'ProcArray', 'a reader waits until both steps are done');
$observer->query_safe('EXECUTE go; COMMIT');
my $first_unfinished = finish_query($reader);

$standby->poll_query_until('postgres', 'SELECT NOT pg_is_in_recovery()')
  or die 'the promotion never ended';
is( $observer->query_safe(
		'BEGIN; INSERT INTO t VALUES (2) RETURNING pg_current_xact_id()'),
	$first_unfinished,
	"its snapshot ends before the new primary's first transaction");
is($reader->query_safe('SELECT count(*) FROM t; COMMIT'), 1, 'whose row it passes over');
is($observer->query_safe('COMMIT; SELECT count(*) FROM t'), 2, 'and does not mark as aborted');
$_->quit foreach $reader, $observer;

done_testing();
