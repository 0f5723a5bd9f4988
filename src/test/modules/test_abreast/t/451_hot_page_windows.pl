
# Copyright (c) 2026, The Abreast Project

# Hot pages: each window in announcing, revoking and installing a bias.

use strict;
use warnings FATAL => 'all';

use AbreastTest;
use HotPages;
use Test::More;

plan skip_all => 'this build has no injection points' unless have_injection_points();

# With one freelist, the buffer that was freed last is the next to be used.
# Learning a statement reads the catalogs, whose pages might stop at our points.
my $node = start_hot_primary('abreast.sweep_partitions = 1', 'abreast.plan_cache_entries = 0');
declare_function($node, 'test_free_buffer(int) RETURNS void');
$node->safe_psql('postgres', 'CREATE TABLE two AS SELECT 2 AS k');

my ($reader, $writer, $third, $heater, $observer) = my @sessions = map { open_session($node) } 1 .. 5;
my $buffer = $observer->query_safe("SELECT test_read_block('one', 0)");
my $revoke = 'SELECT test_age_hot_pages(), test_age_hot_pages()';

# Fill the catalog caches, so that only the table's page is read from here on.
foreach my $session (@sessions)
{
	$session->query_safe(use_buffer($buffer, '') . "; $revoke; SELECT test_free_buffer(0) WHERE false");
	$session->query_safe("SELECT test_read_block('one', 0), test_read_block('two', 0)");
	$session->query_safe("SELECT injection_points_attach('unused', 'wait'), injection_points_load('unused')");
	$session->query_safe("SELECT injection_points_detach('unused')");
}

my $using = 'test-using-buffer';

sub state_now { return buffer_state($observer, $buffer); }

sub heat
{
	heat_buffer($heater, $buffer);
	state_now() eq 'hot 1/1' or die 'the page did not become hot';
	return;
}

sub pause
{
	my ($session, $point, $steps) = @_;
	pause_at($observer, $session, $point, use_buffer($buffer, $steps));
	return;
}

# Let a session go on from a point, until it waits for something else.
sub advance
{
	my ($session, $point, $event) = @_;
	$observer->query_safe("SELECT injection_points_detach('$point'), injection_points_wakeup('$point')");
	wait_for_event($observer, $session->{pid}, $event);
	return;
}

# Finish the query of a session that was advanced from a point.
sub finish
{
	my ($session, $point) = @_;
	my $output = finish_query($session);
	$session->query_safe("SELECT injection_points_load('$point')");
	return $output;
}

sub start_and_wait
{
	my ($session, $steps, $event) = @_;
	start_query($session, use_buffer($buffer, $steps));
	wait_for_event($observer, $session->{pid}, $event);
	return;
}

# A writer takes the lock in each of the reader's windows.
foreach my $case ([ 'announcing', 1 ], [ 'recheck', 2 ], [ 'lock', 2 ])
{
	my ($point, $pins) = ("abreast-hot-before-$case->[0]", $case->[1]);
	heat();
	pause($reader, $point, 'su');
	pause($writer, $using, 'xwu');
	is(state_now(), "plain $pins/0", "$point: a writer revokes, and makes real what was announced");
	advance($reader, $point, 'BufferContent');
	is(state_now(), 'plain 2/0', "$point: the reader waits for it, with one real pin");
	resume($observer, $writer, $using);
	is(finish($reader, $point) . ' ' . state_now(), 't plain 0/0', "$point: nothing is left");
}

heat();
pause($reader, $using, 'swu');
is(state_now(), 'hot 1/1', 'an announced lock is not counted');
is($writer->query_safe(use_buffer($buffer, 'tu')), 'f', 'but a conditional lock fails, without waiting');
is(state_now(), 'plain 1/1', 'and has made it real');
start_and_wait($writer, 'xu', 'BufferContent');
resume($observer, $reader, $using);
is(finish_query($writer) . ' ' . state_now(), 't plain 0/0', 'its release wakes a writer');

my $point = 'abreast-hot-before-handover';
heat();
pause($reader, $using, 'swu');
pause_at($observer, $third, $point, $revoke);
resume($observer, $reader, $using);
resume($observer, $third, $point);
is(state_now(), 'plain 0/0', 'a reader may leave while it is being handed a pin and a lock');

heat();
$reader->query_safe("SELECT injection_points_attach('$using', 'wait'), injection_points_load('$using')");
pause($reader, 'abreast-hot-before-lock', 'swu');
pause_at($observer, $third, $point, $revoke);
advance($reader, 'abreast-hot-before-lock', $using);
resume($observer, $third, $point);
is(state_now(), 'plain 1/1', 'or take the lock, which is then handed over too');
resume($observer, $reader, $using);
finish($reader, 'abreast-hot-before-lock');

# Others wait for a revoker that is slow, which wakes them.
foreach my $case ([ 'scan', 'xu', 'BufferContent' ], [ 'unpin', 'cu', 'BufferPin' ])
{
	$point = "abreast-hot-before-$case->[0]";
	$observer->query_safe($revoke);
	heat();
	pause_at($observer, $third, $point, $revoke);
	heat_buffer($heater, $buffer);
	like(state_now(), qr/^plain/, "$point: a page gets no new bias meanwhile");
	start_and_wait($writer, $case->[1], $case->[2]);
	resume($observer, $third, $point);
	is(finish_query($writer) . ' ' . state_now(), 't plain 0/0', "$point: the writer is woken");
}

# No bias appears behind a writer.
$point = 'abreast-hot-before-bias';
$heater->query_safe('SET abreast.force_hot_pages = on');
pause($heater, $point, '');
start_and_wait($writer, 'xu', 'BufferContent');
resume($observer, $heater, $point);
like(state_now(), qr/^plain/, 'a bias is given up if a writer has joined the queue');
is(finish_query($writer), 't', 'and the writer is woken');
$heater->query_safe('RESET abreast.force_hot_pages');

heat();
pause($reader, $using, 'w');
start_and_wait($writer, 'cu', 'BufferPin');
heat_buffer($heater, $buffer);
is(state_now(), 'plain 2/0', 'none is installed while a process waits for a cleanup lock');
resume($observer, $reader, $using);
is(finish_query($writer), 't', "which it gets when the reader's pin goes");

# The buffer gets another page, and that a bias, before the announcement.
$point = 'abreast-hot-before-announcing';
heat();
pause_at($observer, $reader, $point, "SELECT test_read_block('one', 0)");
my $second = $writer->query_safe("SELECT test_read_block('two', 0)");
$writer->query_safe("SELECT test_free_buffer($second), test_free_buffer($buffer)");
$writer->query_safe("SELECT test_read_block('two', 0)") == $buffer or die 'the page went elsewhere';
heat();
is(resume($observer, $reader, $point), $second, 'a buffer that has become another hot page is not used');
is($writer->query_safe(use_buffer($buffer, 'ku')), 't', 'and the announcement is withdrawn');

is(join('', map { $_->{stderr} } @sessions), '', 'no session had an error or a leak');
$_->quit foreach @sessions;
done_testing();
