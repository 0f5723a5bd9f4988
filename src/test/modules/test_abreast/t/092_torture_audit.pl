
# Copyright (c) 2026, The Abreast Project

# What the torture test's audit of the logs and the visits excuses, and what it
# must not.

use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Cluster;
use Test::More;
use Torture;

sub line { return '2026-01-01 00:00:00.000 UTC ' . ($_[1] // 'teller') . " [77] $_[0]\n"; }
sub trap { return qq{TRAP: failed Assert("$_[1]"), File: "$_[0]", Line: 1, PID: 77\n}; }
sub orphaned { return "the test kills the postmaster\n$_[0]" . line('00000 LOG:  starting PostgreSQL 18'); }

# The kinds of round in which the audit has nothing to say about this log.
sub excused_in
{
	my ($log) = @_;
	return join ' ', grep { !complaints_in($log, $_) } qw(no kill fill);
}

foreach my $file (
	qw(
	../../tree/src/backend/abreast/executor_reuse/kept_check.c
	../../tree/src/include/abreast/btree_cache_size.h
	../../tree/contrib/abreast/abreast.c
	../../tree/src/test/modules/test_abreast/test_abreast.c
	../../tree/src/backend/storage/buffer/../../abreast/lockfree_lookup/buffer_pin.h
	kept_check.c))
{
	is(excused_in(orphaned(trap($file, 'false'))), '', "an orphan's failure in $file");
}

my $stock_trap = trap('/home/abreast/build/tree/src/backend/utils/activity/pgstat.c', 'false');
is(excused_in(orphaned($stock_trap)), 'kill', "an orphan's failure in one of PostgreSQL's files");
is(excused_in(orphaned('') . $stock_trap), '', 'the same after the next start');
is(excused_in(trap('tree/src/backend/a.c', 'No space left')), '', 'an assertion with an excuse in its text');
is(excused_in(orphaned(line('XX000 PANIC:  size cache has 1 blocks'))), '', "an orphan's self-check");

my $aborted = line('00000 LOG:  client backend (PID 77) was terminated by signal 6: Aborted');
is(excused_in(line('53100 PANIC:  could not write to file: No space left on device') . $aborted),
	'fill', 'a panic for want of room');
is(excused_in($aborted), '', 'an abort with no panic');

my $too_late = line('01000 WARNING:  AbortTransaction while in COMMIT state')
  . line('XX000 PANIC:  cannot abort transaction 9, it was already committed') . $aborted;
is(excused_in(line('53100 DETAIL:  Could not write to file "pg_notify/07"') . $too_late),
	'fill', 'no room for the queue of notifications, after a commit');
is(excused_in(line('53100 DETAIL:  Could not write to file "pg_xact/07"') . $too_late), '', 'any other error then');

my $pinned = line('XX000 ERROR:  buffer is pinned in InvalidateBuffer');
is(excused_in($pinned . line('XX000 STATEMENT:  CREATE DATABASE fair STRATEGY wal_log')), 'fill', 'no room to copy a database');
is(excused_in($pinned . line('XX000 STATEMENT:  DROP TABLE too_big')), '', 'a pin in any other statement');

# This query is too long for a pipe, so psql would exit while it is being written.
my $down = PostgreSQL::Test::Cluster->new('down');
is((try_psql($down, ' ' x 1_000_000))[0], 2, 'asking a server that is down gives a status');

foreach my $case (
	[ '', '08P01 ERROR:  invalid message format' ],
	[ '', '08P01 FATAL:  terminating connection because protocol synchronization was lost' ],
	[ '', 'XX000 ERROR:  cache lookup failed for function 1' ],
	[ '', '01000 WARNING:  resource was not closed' ],
	[ 'kill', '00000 LOG:  checkpointer process (PID 7) was terminated by signal 9: Killed' ],
	[ 'fill', '53100 ERROR:  could not extend file' ],
	[ 'kill fill', '08P01 FATAL:  could not receive data from WAL stream: server closed the connection' ],
	[ 'kill fill', '08006 FATAL:  could not connect to the primary server' ],
	[ 'kill fill', '57P02 WARNING:  terminating connection because of crash of another server process' ],
	[ 'kill fill', '57P03 FATAL:  the database system is in recovery mode' ],
	[ 'kill fill', '55006 ERROR:  replication slot "standby" is active for PID 7' ],
	[ 'no kill fill', '08006 FATAL:  connection to client lost' ],
	[ 'no kill fill', '57P01 FATAL:  terminating connection due to administrator command' ],
	[ 'no kill fill', '40P01 ERROR:  deadlock detected' ])
{
	my ($kinds, $message) = @$case;
	is(excused_in(line($message)), $kinds, $message);
}

foreach my $message ('57014 ERROR:  canceling statement due to user request', '53300 FATAL:  sorry, too many clients already')
{
	is(excused_in(line($message)), '', $message);
	is(excused_in(line($message, 'visitor_1')), 'no kill fill', 'a visitor is left to judge the same');
}
is(excused_in(line('XX000 ERROR:  cache lookup failed for function 1', 'visitor_1')), '', "a visitor's other errors");

# The fault lasts from 10 to 20.
foreach my $case (
	[ 0, '1.0 2.0 plain reused' ],
	[ 0, '1.0 2.0 plain thwarted and failed with 40001' ],
	[ 0, '9.0 11.0 plain failed with no word, in postgres' ],
	[ 0, '19.0 21.0 plain failed with no word, in postgres' ],
	[ 1, '8.0 9.0 plain failed with no word, in postgres' ],
	[ 1, '21.0 22.0 plain failed with no word, in postgres' ],
	[ 1, '11.0 12.0 plain wrong leftovers: "lock", and not ""' ],
	[ 1, '11.0 12.0 plain Use of uninitialized value' ],
	[ 1, "Can't locate WireClient.pm" ])
{
	my ($complaints, $line) = @$case;
	is(scalar judge_visits($line, {}, 10, 20), $complaints, $line);
}
is(scalar judge_visits('11.0 12.0 plain failed to connect', {}), 1, 'a failure with no fault');
is(scalar judge_visits('1.0 2.0 plain failed with no word, at the door of fair', {}), 1, 'a drop closes no login in silence');

done_testing();
