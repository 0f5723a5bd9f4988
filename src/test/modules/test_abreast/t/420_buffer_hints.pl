
# Copyright (c) 2026, The Abreast Project

# Lock-free buffer lookup: each window between a hint and its pin.

use strict;
use warnings FATAL => 'all';

use AbreastTest;
use PostgreSQL::Test::Utils;
use Test::More;

# With one freelist, the buffer that was freed last is the next to be used.
# Learning a statement reads the catalogs, at moments that would upset these counts.
# So would a page that became hot, since it keeps a pin and its usage count.
my $node = start_primary('main', 'abreast.sweep_partitions = 1', 'bgwriter_lru_maxpages = 0',
	'abreast.plan_cache_entries = 0', 'abreast.hot_pages = off');

sub sql { return $node->safe_psql('postgres', shift); }

sql('CREATE EXTENSION pg_buffercache');
declare_function($node, $_)
  foreach (
	'test_read_block(regclass, int) RETURNS int',
	'test_cleanup_block(regclass, int) RETURNS int',
	'test_free_buffer(int) RETURNS void',
	'test_hold_mapping_locks() RETURNS void');
sql("CREATE UNLOGGED TABLE wide (k int, pad char(500)) WITH (fillfactor = 10);
	 INSERT INTO wide SELECT generate_series(0, 4999), '';
	 VACUUM wide");

my ($reader, $other, $observer) = map { open_session($node) } 1 .. 3;

sub read_block { return "SELECT test_read_block('wide', $_[0])"; }
sub count { return session_count($reader, 'lockfree_lookup', shift); }

sub read_blocks
{
	return "SELECT count(test_read_block('wide', b)) FROM generate_series($_[0], $_[1]) b";
}

# How the reader's hits in a query divide into lock-free and locked ones.
sub lookups_of
{
	my ($query) = @_;
	my @before = (count('lockfree'), count('locked'));
	$reader->query_safe($query);
	return (count('lockfree') - $before[0]) . '/' . (count('locked') - $before[1]);
}

# Put page 1 in the buffer that page 0 is in, and return that.
sub swap_pages
{
	my ($zero, $one) = map { $other->query_safe(read_block($_)) } 0, 1;
	$other->query_safe("SELECT test_free_buffer($_)") foreach $one, $zero;
	$other->query_safe(read_block(1)) == $zero or die 'page 1 went elsewhere';
	return $zero;
}

swap_pages();
lookups_of(read_block(0) . '; ' . read_blocks(0, 999)) foreach 1 .. 2;
is(lookups_of(read_blocks(0, 999)), '1000/0', 'resident pages are found without a lock');

$reader->query_safe('SET abreast.lockfree_lookup = off');
like(lookups_of(read_blocks(0, 999)), qr{^0/1\d\d\d$}, 'unless that is turned off');
$reader->query_safe('RESET abreast.lockfree_lookup');

# A session with the mechanism off neither removes hints nor adds them.
$other->query_safe('SET abreast.lockfree_lookup = off');
swap_pages();
$other->query_safe(read_block(0));
is(lookups_of(read_block(0)), '0/1', 'a stale hint leads to the locked path');
is(count('wrong_pins'), 0, 'without a pin');
is(lookups_of(read_block(0)), '1/0', 'which corrects it');
$other->query_safe('RESET abreast.lockfree_lookup');

$reader->query_safe(read_blocks(0, 4999)) foreach 1 .. 2;
my ($lockfree, $locked) = split '/', lookups_of(read_blocks(4000, 4999));
cmp_ok($lockfree, '>', 0.99 * 1000, 'pages have hints after much eviction');

# Usage counts.
my $buffer = swap_pages();
my $usage = "SELECT usagecount FROM pg_buffercache WHERE bufferid = $buffer";
$reader->query_safe(read_block(1));
is($observer->query_safe($usage), 2, 'a hit raises the usage count');
$reader->query_safe(read_block(1)) foreach 1 .. 5;
is($observer->query_safe($usage), 5, 'as far as the limit');
$buffer = swap_pages();
$reader->query_safe('SELECT count(*) FROM wide');
cmp_ok($observer->query_safe("SELECT usagecount FROM pg_buffercache WHERE bufferid = $buffer"),
	'<=', 1, 'but not that of a scan with a ring');

SKIP:
{
	skip 'this build has no injection points', 9 unless have_injection_points();

	my $before_pin = 'abreast-hint-before-pin';
	my $wrong_pin = 'abreast-hint-wrong-pin';

	# Fill the catalog caches, so that the reader stops at the table's page.
	sub pause_before_pin
	{
		$reader->query_safe(
			"SELECT injection_points_load('none'); " . read_block(0) . '; ' . read_block(0));
		pause_at($observer, $reader, 'abreast-hint-before-pin', read_block(0));
		return;
	}
	$reader->query_safe("SELECT injection_points_attach('unused', 'wait')");
	$observer->query("SELECT injection_points_detach('unused'), injection_points_wakeup('unused')");
	$observer->{stderr} = '';

	$buffer = $reader->query_safe(read_block(0));
	pause_at($observer, $other, 'test-mapping-locks-held', 'SELECT test_hold_mapping_locks()');
	is($reader->query_safe(read_block(0)), $buffer, 'a hit waits for no mapping lock');
	resume($observer, $other, 'test-mapping-locks-held');

	pause_before_pin();
	$other->query_safe("SELECT test_free_buffer($buffer)");
	is(resume($observer, $reader, $before_pin), $buffer,
		'a page that is evicted before the pin is read again');
	is(count('wrong_pins'), 0, 'and the empty buffer was not pinned');

	pause_before_pin();
	$buffer = swap_pages();
	my $found = resume($observer, $reader, $before_pin);
	ok($found && $found != $buffer, 'a buffer that gets another page before the pin is not used');
	is(count('wrong_pins'), 1, 'though it was pinned');
	is($observer->query_safe("SELECT pinning_backends FROM pg_buffercache WHERE bufferid = $buffer"),
		0, 'and that pin is gone');

	# The same, with another process waiting for the wrong pin to go.
	$reader->query_safe("SELECT injection_points_attach('$wrong_pin', 'wait')");
	pause_before_pin();
	$buffer = swap_pages();
	$observer->query_safe(
		"SELECT injection_points_detach('$before_pin'), injection_points_wakeup('$before_pin')");
	wait_for_event($observer, $reader->{pid}, $wrong_pin);
	start_query($other, "SELECT test_cleanup_block('wide', 1)");
	wait_for_event($observer, $other->{pid}, 'BufferPin');
	like(resume($observer, $reader, $wrong_pin), qr/^\d+$/, 'the reader goes on');
	is(finish_query($other), $buffer, 'and wakes the process that wants a cleanup lock');
	is($reader->{stderr}, '', 'no pin was reported as leaked');
}

$_->quit foreach $reader, $other, $observer;
done_testing();
