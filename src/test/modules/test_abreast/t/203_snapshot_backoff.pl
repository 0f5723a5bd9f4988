
# Copyright (c) 2026, The Abreast Project

# A session whose scans keep being spoiled stops wasting them, and later resumes.

use strict;
use warnings FATAL => 'all';

use AbreastTest;
use Test::More;

plan skip_all => 'this build has no injection points'
  unless have_injection_points();

my $node = start_primary('main');
declare_function($node,
	'test_rebuild_snapshots(snapshots int, spoil int) RETURNS int');
my ($reader, $other) = map { open_session($node) } 1 .. 2;

# Returns how many scans were wasted, and how many snapshots took the lock.
sub rebuild
{
	my ($session, $snapshots, $spoil) = @_;
	my $before = session_count($session, 'lockfree_snapshots', 'locked');
	my $wasted =
	  $session->query_safe("SELECT test_rebuild_snapshots($snapshots, $spoil)");
	return ($wasted, session_count($session, 'lockfree_snapshots', 'locked') - $before);
}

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

done_testing();
