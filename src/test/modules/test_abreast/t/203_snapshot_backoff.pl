
# Copyright (c) 2026, The Abreast Project

# A session whose scans keep being spoiled stops wasting them, and later resumes.

use strict;
use warnings FATAL => 'all';

use AbreastTest;
use Test::More;

plan skip_all => 'this build has no injection points'
  unless have_injection_points();

# Replay must spoil no scan of its own accord, and does so at a record of the
# running transactions.  The standby therefore loses its primary.
my $primary = start_primary('main');
declare_function($primary, $_)
  foreach 'test_rebuild_snapshots(snapshots int, spoil int) RETURNS int',
  'test_rebuild_in_bracket(snapshots int) RETURNS void';
my $standby = start_standby($primary, 'standby');
catch_up($primary, $standby);

# Returns how many scans were wasted, and how many snapshots took the lock.
sub rebuild
{
	my ($session, $snapshots, $spoil) = @_;
	my $before = session_count($session, 'lockfree_snapshots', 'locked');
	my $wasted =
	  $session->query_safe("SELECT test_rebuild_snapshots($snapshots, $spoil)");
	return ($wasted, session_count($session, 'lockfree_snapshots', 'locked') - $before);
}

sub check_backing_off
{
	my ($node) = @_;
	my ($reader, $other) = map { open_session($node) } 1 .. 2;

	is_deeply([ rebuild($reader, 100, 2) ], [ 2, 0 ], 'two spoiled scans are tried again');
	is_deeply([ rebuild($reader, 100, 5) ], [ 5, 1 ], 'a short burst causes no backing off');

	my ($wasted, $locked) = rebuild($reader, 1000, 1_000_000);
	cmp_ok($locked, '>=', 1000, 'if every scan is spoiled, every snapshot takes the lock');
	cmp_ok($wasted, '<=', 30, 'and few of them waste a scan first');
	cmp_ok($wasted, '>=', 1000 / 65, 'though the session keeps trying');

	is_deeply([ rebuild($other, 100, 0) ], [ 0, 0 ], 'other sessions do not back off');

	(undef, $locked) = rebuild($reader, 1000, 0);
	cmp_ok($locked, '<=', 64, 'the session soon notices that the commits have ended');
	is_deeply([ rebuild($reader, 100, 2) ], [ 2, 0 ], 'and then tries again as before');

	$_->quit foreach $reader, $other;
	return;
}

subtest primary => \&check_backing_off, $primary;
$primary->stop;
subtest standby => \&check_backing_off, $standby;

my $reader = open_session($standby);
my $before = session_count($reader, 'lockfree_snapshots', 'retried');
$reader->query_safe('SELECT test_rebuild_in_bracket(1000)');
my $waits = session_count($reader, 'lockfree_snapshots', 'retried') - $before;
cmp_ok($waits, '<=', 30, 'a session also stops waiting for brackets that keep outlasting it');
cmp_ok($waits, '>=', 1000 / 65, 'though it keeps trying');
$reader->quit;

done_testing();
