
# Copyright (c) 2026, The Abreast Project

# Hot pages: a revocation reads only the slots of recent readers, and misses none.

use strict;
use warnings FATAL => 'all';

use AbreastTest;
use HotPages;
use Test::More;
use Time::HiRes qw(usleep);
use WireClient;

use constant { CROWD => 40, MAX_UNPRUNED => 16, PRUNING_INTERVAL_US => 100_000 };

my $node = start_hot_primary('max_connections = 1000', 'abreast.plan_cache_entries = 0');
my ($reader, $writer, $pruner, $heater, $observer) = my @sessions = map { open_session($node) } 1 .. 5;
$observer->query_safe('CREATE TABLE two AS SELECT 2 AS k');
my ($buffer, $spare) = map { $observer->query_safe("SELECT test_read_block('$_', 0)") } qw(one two);

# Fill the catalog caches, so that only the tables' pages are read from here on.
foreach my $session (@sessions)
{
	$session->query_safe(use_buffer($buffer, ''));
	buffer_state($session, $buffer);
	session_count($session, 'hot_pages', 'enrolled');
	next unless have_injection_points();
	$session->query_safe("SELECT injection_points_attach('unused', 'wait'), injection_points_load('unused')");
	$session->query_safe("SELECT injection_points_detach('unused')");
}

# Enough sessions for a revoker to prune, each of which has read a hot page.
sub gather_crowd
{
	my @crowd = @_ ? @_ : map { WireClient->new($node) } 1 .. CROWD;
	heat_buffer($heater, $spare);
	$_->query_safe(use_buffer($spare, 'su')) foreach @crowd;
	usleep(PRUNING_INTERVAL_US);
	return @crowd;
}

# How many slots it takes to end a bias.
sub revocation_cost
{
	heat_buffer($heater, $spare);
	my $before = session_count($pruner, 'hot_pages', 'slots_read');
	$pruner->query_safe(use_buffer($spare, 'xu'));
	return session_count($pruner, 'hot_pages', 'slots_read') - $before;
}

sub enrolments { return session_count($reader, 'hot_pages', 'enrolled'); }

cmp_ok(revocation_cost(), '<=', MAX_UNPRUNED, 'connections that are only configured cost nothing');

heat_buffer($heater, $buffer);
$reader->query_safe(use_buffer($buffer, 'su'));
my $enrolled = enrolments();
foreach (1 .. 3)
{
	usleep(PRUNING_INTERVAL_US);
	revocation_cost();
	$reader->query_safe(use_buffer($buffer, 'su'));
}
is(enrolments(), $enrolled, 'a few readers never write the roster again');

my @crowd = gather_crowd();
cmp_ok(revocation_cost(), '>=', CROWD, 'the slots of recent readers are read');
cmp_ok(revocation_cost(), '<=', MAX_UNPRUNED, 'but those of idle ones only once');
$reader->query_safe(use_buffer($buffer, 'su')) foreach 1 .. 3;
is(enrolments(), $enrolled + 1, 'a reader that was struck off enrols once');

SKIP:
{
	skip 'no injection points', 10 unless have_injection_points();
	my ($using, $enrolling, $striking, $summary) =
	  ('test-using-buffer', map { "abreast-hot-before-$_" } qw(enrolling striking summary));

	# The reader has announced a lock, and waits at $using.
	my $lock_is_found = sub {
		my ($when) = @_;
		is(buffer_state($observer, $buffer), 'hot 1/1', "$when: the lock is only announced");
		is($writer->query_safe(use_buffer($buffer, 'tu')), 'f', "$when: a writer finds it");
		resume($observer, $reader, $using);
	};

	gather_crowd(@crowd);
	pause_at($observer, $reader, $using, use_buffer($buffer, 'swu'));
	revocation_cost();
	cmp_ok(revocation_cost(), '<=', MAX_UNPRUNED, 'the roster is pruned while a lock is held');
	$lock_is_found->('before pruning');

	heat_buffer($heater, $buffer);
	$reader->query_safe(use_buffer($buffer, 'su'));

	# The first word that has a slot listed is that of our oldest sessions.
	gather_crowd(@crowd);
	pause_at($observer, $pruner, $striking, use_buffer($spare, 'xu'));
	pause_at($observer, $reader, $using, use_buffer($buffer, 'swu'));

	# The pruner stops at each later word too, and may just have left the last.
	$observer->query_safe("SELECT injection_points_detach('$striking')");
	$crowd[0]->exchange(Query("SELECT injection_points_wakeup('$striking')"))
	  until $observer->query_safe("SELECT test_wait_event($pruner->{pid})") eq 'ClientRead';
	finish_query($pruner);
	$pruner->query_safe("SELECT injection_points_load('$striking')");
	$lock_is_found->('after the slot was found empty');

	heat_buffer($heater, $buffer);
	gather_crowd(@crowd);
	pause_at($observer, $pruner, $summary, use_buffer($spare, 'xu'));
	pause_at($observer, $reader, $using, use_buffer($buffer, 'swu'));
	resume($observer, $pruner, $summary);
	$lock_is_found->('after its section was found empty');

	gather_crowd(@crowd);
	revocation_cost();
	heat_buffer($heater, $buffer);
	pause_at($observer, $reader, $enrolling, use_buffer($buffer, 'su'));
	pause_at($observer, $writer, $using, use_buffer($buffer, 'xwu'));
	is(buffer_state($observer, $buffer), 'plain 1/0', 'a writer passes over a reader that has yet to enrol');
	$observer->query_safe("SELECT injection_points_detach('$enrolling'), injection_points_wakeup('$enrolling')");
	wait_for_event($observer, $reader->{pid}, 'BufferContent');
	is(buffer_state($observer, $buffer), 'plain 2/0', 'which then waits for it, with a real pin');
	resume($observer, $writer, $using);
	is(finish_query($reader) . ' ' . buffer_state($observer, $buffer), 't plain 0/0', 'and nothing is left');
}

gather_crowd(@crowd);
my @pids = map { $_->query_safe("SELECT pg_backend_pid()") } @crowd;
@crowd = ();
usleep(1000) while kill 0, @pids;
revocation_cost();
cmp_ok(revocation_cost(), '<=', MAX_UNPRUNED, 'sessions that have gone cost nothing');

is(join('', map { $_->{stderr} } @sessions), '', 'no session had an error or a leak');
$_->quit foreach @sessions;
done_testing();
