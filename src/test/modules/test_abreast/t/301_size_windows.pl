
# Copyright (c) 2026, The Abreast Project

# Hold open each window of the size cache's protocol.

use strict;
use warnings FATAL => 'all';

use AbreastSizes;
use AbreastTest;
use PostgreSQL::Test::Utils;
use Test::More;

plan skip_all => 'the build has no injection points'
  unless have_injection_points();

# One bucket, so that two files are sure to compete for a way.
my $node = start_without_bgwriter('main', 'abreast.size_cache_entries = 1');
declare_test_file($node);

my ($paused, $other) = map { open_session($node) } 1 .. 2;
my ($file, $rival) = (4_000_001, 4_000_002);
my $size = 1;
my $check = 'SELECT count(*) FROM abreast_check_sizes()';

on_file($other, 'create', $_) for $file, $rival;
on_file($other, 'extend_to', $file, $size);
on_file($other, 'extend_to', $rival, 100);

sub discard
{
	$other->query_safe('SELECT abreast_discard_sizes()');
	return;
}

# Get the catalog lookups done, so that only our files reach the points.
foreach my $session ($paused, $other)
{
	on_file($session, 'size', $_) for $file, $rival;
	cached_blocks($session, $file);
	$session->query_safe($check);
}
discard();

pause_at($other, $paused, 'abreast-size-measured', file_query('size', $file));
on_file($other, 'extend_to', $file, ++$size);
resume($other, $paused, 'abreast-size-measured');
is(cached_blocks($other, $file), '', 'a size from before a change is dropped');
is(on_file($paused, 'size', $file), $size, 'the next lookup is right');

discard();
pause_at($other, $paused, 'abreast-size-measured', file_query('size', $file));
discard();
resume($other, $paused, 'abreast-size-measured');
is(cached_blocks($other, $file), '', 'a size from before a purge is dropped');

# The bucket is empty, so a purge does not wait for its lock.
discard();
pause_at($other, $paused, 'abreast-size-occupying', file_query('size', $file));
discard();
resume($other, $paused, 'abreast-size-occupying');
is(cached_blocks($other, $file), '', 'and so is one whose bucket the purge passed over');

pause_at($other, $paused, 'abreast-size-purged', 'SELECT abreast_discard_sizes()');
is(on_file($other, 'size', $file), $size, 'no wait while a directory changes');
is(cached_blocks($other, $file), '', 'and nothing is stored');
resume($other, $paused, 'abreast-size-purged');

# These stay within a segment of six blocks, as no invalidation is sent.
foreach my $change (
	[ 'extend_to', 3, 3 ],
	[ 'add_zeroes', 2, 5 ],
	[ 'truncate_to', 2, 2 ],
	[ 'write_block', 2, 3 ])
{
	my ($action, $n, $new_size) = @$change;
	on_file($other, 'size', $file);
	pause_at($other, $paused, 'abreast-size-changing',
		file_query($action, $file, $n));
	is(on_file($other, 'size', $file), $size, "no wait during $action");
	is(cached_blocks($other, $file), '', 'nothing is stored meanwhile');
	resume($other, $paused, 'abreast-size-changing');
	is(on_file($other, 'size', $file), $size = $new_size, 'the new size');
}

# The way holds the rival's size under our file's key.
discard();
on_file($other, 'size', $rival);
discard();
pause_at($other, $paused, 'abreast-size-filling', file_query('size', $file));
is(on_file($other, 'size', $file), $size, 'half an entry is not believed');
resume($other, $paused, 'abreast-size-filling');
is(cached_blocks($other, $file), $size, 'the whole entry is there');

pause_at($other, $paused, 'abreast-size-found', file_query('size', $file));
discard();
on_file($other, 'size', $rival);
is(resume($other, $paused, 'abreast-size-found'),
	$size, 'a way that is reused during a lookup is not believed');

discard();
on_file($other, 'size', $file);
pause_at($other, $paused, 'abreast-size-checking', $check);
on_file($other, 'extend_to', $file, ++$size);
is(resume($other, $paused, 'abreast-size-checking'),
	0, 'the checking function does not report a concurrent change');

$paused->query_safe(
	"SELECT injection_points_attach('abreast-size-changing', 'error')");
foreach my $setup ('SELECT', 'BEGIN; SAVEPOINT s')
{
	$paused->query_safe($setup);
	like(
		query_error($paused, file_query('add_zeroes', $file, 1)),
		qr/error triggered for injection point/,
		"a change fails after $setup");
	on_file($other, 'size', $file);
	is(cached_blocks($other, $file), $size, 'its bracket is closed');
}

# This command's error handler removes files before error recovery has begun.
like(
	query_error($paused, 'ROLLBACK; CREATE DATABASE failed'),
	qr/error triggered for injection point/,
	'CREATE DATABASE fails in a bracket');
discard();
on_file($other, 'size', $file);
is(cached_blocks($other, $file), $size, 'that bracket is closed too');

$_->quit for $paused, $other;
sizes_are_right($node, 'at the end');

# What visits the buckets goes by those in use.
$node->append_conf('postgresql.conf', 'abreast.size_cache_entries = 1000000');
$node->restart;
$node->safe_psql('postgres', 'CREATE DATABASE doomed');
my $session = open_session($node);
foreach my $statement (
	'TABLE abreast_size_cache', 'TABLE abreast_cached_sizes',
	'DROP DATABASE doomed', 'SELECT abreast_discard_sizes()')
{
	my $before = session_count($session, 'size_cache_entries', 'buckets_visited');
	$session->query_safe($statement);
	my $visited = session_count($session, 'size_cache_entries', 'buckets_visited') - $before;
	ok($visited > 0 && $visited < 1000, "$statement visits few buckets") or diag $visited;
}
$session->quit;

done_testing();
