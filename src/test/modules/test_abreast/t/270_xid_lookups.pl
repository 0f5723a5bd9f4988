
# Copyright (c) 2026, The Abreast Project

# Lookups in pg_subtrans and pg_xact without their locks, and each window in them.

use strict;
use warnings FATAL => 'all';

use AbreastTest;
use PostgreSQL::Test::Utils;
use Test::More;

# Each SLRU has one bank.
my $node =
  start_primary('main', 'subtransaction_buffers = 16', 'transaction_buffers = 16');
declare_function($node, $_)
  foreach 'test_use_xids(int) RETURNS void',
  'test_xid_parent(bigint) RETURNS bigint',
  'test_commit_lsn(bigint) RETURNS pg_lsn';
$node->safe_psql('postgres', 'CREATE TABLE t (k int)');
my $block_size = $node->safe_psql('postgres', 'SHOW block_size');
my ($parents_a_page, $statuses_a_page) = ($block_size / 4, $block_size * 4);

my ($long, $writer, $reader, $observer) = map { open_session($node) } 1 .. 4;

sub counted { return session_count($reader, 'lockfree_xid_lookups', shift); }
sub new_xid { return $writer->query_safe('SELECT pg_current_xact_id()'); }

# Use up xids.  The commit after that puts them below every new snapshot's xmax.
sub use_xids
{
	my ($count) = @_;
	$writer->query_safe("SELECT test_use_xids($count)");
	new_xid();
	return;
}

# The long transaction has 70 subtransactions, and one more that has aborted.
my $top = $long->query_safe('BEGIN; SELECT pg_current_xact_id()');
$long->query_safe('SAVEPOINT s; INSERT INTO t VALUES (0); RELEASE s;' x 70
	  . 'SAVEPOINT s; INSERT INTO t VALUES (-1); ROLLBACK TO s');
my $child = $top + 70;
$writer->query_safe(
	'BEGIN; SAVEPOINT a; SAVEPOINT b; INSERT INTO t VALUES (1); COMMIT');

my $rows = 'SELECT count(*), sum(k) FROM t';
my %before = map { $_ => counted($_) } qw(parents statuses);
is($reader->query_safe($rows), '1|1', 'only the committed row is seen');
cmp_ok(counted('parents'), '>', $before{parents} + 70, 'pg_subtrans is read without its lock');
cmp_ok(counted('statuses'), '>', $before{statuses}, 'and so is pg_xact');

sub hits
{
	$reader->query_safe('SELECT pg_stat_force_next_flush()');
	return $observer->query_safe(
		"SELECT blks_hit FROM pg_stat_slru WHERE name = 'subtransaction'");
}
my $hits = hits();
$reader->query_safe("SELECT count(test_xid_parent($child)) FROM generate_series(1, 10000)");
cmp_ok(hits(), '>=', $hits + 10000, 'pg_stat_slru counts such lookups');

$reader->query_safe('SET abreast.lockfree_xid_lookups = off');
my $parents = counted('parents');
is($reader->query_safe($rows), '1|1', 'off: the same row is seen');
is(counted('parents'), $parents, 'off: under the lock');
$reader->query_safe('RESET abreast.lockfree_xid_lookups');

my $ask = "SELECT test_xid_parent($child)";

# A page that is only read stays in its buffer while three banks' worth pass.
my $absent = counted('absent');
is( $reader->query_safe(
		"SELECT count(test_use_xids($parents_a_page)), min(test_xid_parent($child))
		 FROM generate_series(1, 48)"),
	"48|$top",
	'a parent is found while new pages are made');
cmp_ok(counted('aged'), '>', 0, 'its page is marked as used now and then');
cmp_ok(counted('absent') - $absent, '<=', 1, 'so that it is not evicted again and again');

use_xids(20 * $parents_a_page);
$absent = counted('absent');
is($reader->query_safe($ask), $top, 'a page that has been evicted is read back');
cmp_ok(counted('absent'), '>', $absent, 'under the lock');

# A read that fails leaves the page's number on a buffer with another's contents.
my $segment = $node->data_dir . '/pg_subtrans/0000';
use_xids(20 * $parents_a_page);
$absent = counted('absent');
rename $segment, "$segment.away" or die "could not rename $segment: $!";
foreach my $attempt (qw(first second))
{
	$reader->query($ask);
	like($reader->{stderr}, qr/could not access status/, "the $attempt lookup in a lost file fails");
	$reader->{stderr} = '';
}
rename "$segment.away", $segment or die "could not restore $segment: $!";
is(counted('absent') - $absent, 2, 'neither takes that buffer for the page');
is($reader->query_safe($ask), $top, 'and the page is read once the file is back');

# Stop a lookup, and have its buffer refilled.  The same query has run before, so
# it makes no other lookup.
sub spoil
{
	my ($what, $query, $expected, $point, $refill) = @_;
	$reader->query_safe($query) foreach 1 .. 2;
	my $spoiled = counted('spoiled');
	pause_at($observer, $reader, $point, $query);
	$writer->query_safe($refill);
	is(resume($observer, $reader, $point), $expected, "$point: $what");
	cmp_ok(counted('spoiled'), '>', $spoiled, "$point: and the lookup is refused");
	return;
}

SKIP:
{
	skip 'this build has no injection points', 16
	  unless have_injection_points();

	# Three rounds of 20 pages push out any other.
	my $read_others = "SELECT count(test_xid_parent($child + (1 + n % 20) * $parents_a_page))
		FROM generate_series(0, 59) AS n";
	$reader->query_safe('SET abreast.plan_cache_check = off');

	foreach my $point (map { "abreast-xid-lookup-$_" } qw(found reading))
	{
		spoil('a new page takes the buffer',
			$ask, $top, $point, "SELECT test_use_xids(20 * $parents_a_page)");
		spoil('an old page is read into it', $ask, $top, $point, $read_others);
	}

	# The page is in its buffer, but the refill has not ended.
	my $point = 'abreast-slru-refilling';
	$writer->query_safe($ask);
	my $spoiled = counted('spoiled');
	$writer->query_safe($read_others);
	pause_at($observer, $writer, $point, $ask);
	start_query($reader, $ask);
	wait_for_event($observer, $reader->{pid}, 'SubtransSLRU');
	resume($observer, $writer, $point);
	is(finish_query($reader), $top, 'a lookup waits for a refill');
	cmp_ok(counted('spoiled'), '>', $spoiled, 'and is counted as spoiled');

	# An asynchronous commit stops between its LSN and its status.  The commit
	# before it is in the same group of 32, which has one LSN.
	$point = 'abreast-xact-before-status';
	my $earlier = new_xid();
	$earlier = new_xid() if $earlier % 32 == 31;
	$writer->query_safe('SET synchronous_commit = off');
	my $lsn = $observer->query_safe('SELECT pg_current_wal_insert_lsn()');
	my $has_lsn = sub { return "SELECT test_commit_lsn($_[0]) > '$lsn'"; };
	is($reader->query_safe($has_lsn->($earlier)), 'f', 'the group has no later LSN at first');
	my $unfinished = counted('unfinished');
	pause_at($observer, $writer, $point, 'INSERT INTO t VALUES (2)');
	is($reader->query_safe($has_lsn->($earlier)),
		't', 'an LSN is stored before its status, and an ended transaction needs no lock');
	start_query($reader, $has_lsn->($earlier + 1));
	wait_for_event($observer, $reader->{pid}, 'XactSLRU');
	resume($observer, $writer, $point);
	is(finish_query($reader), 't', 'a lookup waits for a commit that is being recorded');
	cmp_ok(counted('unfinished'), '>', $unfinished, 'and is counted as unfinished');

	spoil('a new page of pg_xact takes the buffer',
		$has_lsn->($earlier) =~ s/>.*/IS NOT NULL/r,
		't', 'abreast-xid-lookup-reading', "SELECT test_use_xids(20 * $statuses_a_page)");
	$writer->query_safe('DELETE FROM t WHERE k = 2');
}

# No lookup took a running subtransaction for aborted, which would be for good.
$reader->query_safe("BEGIN ISOLATION LEVEL REPEATABLE READ; $rows");
$long->query_safe('COMMIT');
is($observer->query_safe($rows), '71|1', 'a new snapshot sees all that the long transaction kept');
is($reader->query_safe($rows), '1|1', 'and an old one none of it');
$_->quit foreach $long, $writer, $reader, $observer;

done_testing();
