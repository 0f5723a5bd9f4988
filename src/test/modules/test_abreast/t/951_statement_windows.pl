
# Copyright (c) 2026, The Abreast Project

# Hold each window of the statement slots' protocol open, and act in it.

use strict;
use warnings FATAL => 'all';

use AbreastTest;
use PostgreSQL::Test::Utils;
use Test::More;

plan skip_all => 'this build has no injection points'
  unless have_injection_points();

my $node = start_primary(
	'main',
	"shared_preload_libraries = 'pg_stat_statements'",
	'pg_stat_statements.track = none',
	'pg_stat_statements.track_utility = off',
	'pg_stat_statements.max = 100');
$node->safe_psql('postgres', 'CREATE EXTENSION pg_stat_statements');

sub attach
{
	$node->safe_psql('postgres', "SELECT injection_points_attach('$_[0]', 'notice')");
	return;
}

sub detach
{
	$node->safe_psql('postgres', "SELECT injection_points_detach('$_[0]')");
	return;
}

# A session that has been busy enough to get slots.
sub busy_session
{
	my $session = open_session($node);
	$session->query_safe('SET pg_stat_statements.track = top;' . 'SELECT sign(1);' x 12);
	return $session;
}

attach('slot-pool-all-busy');
my ($observer, $admin, $reader) = map { open_session($node) } 1 .. 3;
my $worker = busy_session();

my $statement = 'SELECT abs(1)';
my $calls = "SELECT calls FROM pg_stat_statements WHERE query ~ 'abs'";
my $reset = 'SELECT pg_stat_statements_reset() IS NOT NULL';

# Leave one execution in the entry, and two in the worker's slot.
sub start_afresh
{
	$worker->query_safe('SELECT sign(1);' x 12);
	$observer->query_safe($reset);
	$worker->query_safe("$statement;" x 3);
	return;
}

# Like pause_at(), but the statement that attaches the point is not tracked, so it cannot stop there.
sub pause
{
	my ($session, $point, $query) = @_;
	$session->query_safe("DO \$\$BEGIN PERFORM injection_points_attach('$point', 'wait'); END\$\$");
	start_query($session, $query);
	wait_for_event($observer, $session->{pid}, $point);
	return;
}

start_afresh();
pause($worker, 'statement-slots-before-lock', $statement);
$observer->query_safe($reset);
resume($observer, $worker, 'statement-slots-before-lock');
is($observer->query_safe($calls), 1, 'an execution whose link a reset breaks makes a new entry');

start_afresh();
pause($worker, 'statement-slots-before-lock', $statement);
is($observer->query_safe($calls), 3, 'a reader drains the slot that an execution was about to use');
resume($observer, $worker, 'statement-slots-before-lock');
is($observer->query_safe($calls), 4, 'which then takes another');

start_afresh();
pause($worker, 'statement-slots-counting', $statement);
start_query($admin, $calls);
wait_for_event($observer, $admin->{pid}, 'AbreastStatementSlots');
resume($observer, $worker, 'statement-slots-counting');
is(finish_query($admin), 4, 'a reader waits for a backend that is counting');

start_afresh();
pause($worker, 'statement-slots-counting', $statement);
start_query($admin, $reset);
wait_for_event($observer, $admin->{pid}, 'AbreastStatementSlots');
resume($observer, $worker, 'statement-slots-counting');
finish_query($admin);
is($observer->query_safe($calls), '', 'so does a reset, which takes that count too');

start_afresh();
pause($admin, 'statement-slots-drained', $reset);
start_query($worker, $statement);
wait_for_event($observer, $worker->{pid}, 'pg_stat_statements');
resume($observer, $admin, 'statement-slots-drained');
finish_query($worker);
is($observer->query_safe("SELECT query, calls FROM pg_stat_statements WHERE query ~ 'abs'"),
	'SELECT abs($1)|1', 'an execution during a reset waits, and records its text again');

# Have a reader find every area idle, and so retire it.
sub retire_all
{
	attach('slot-pool-all-idle');
	$observer->query_safe($calls);
	detach('slot-pool-all-idle');
	return;
}

start_afresh();
pause($worker, 'statement-slots-before-lock', $statement);
retire_all();
my $heir = busy_session();
resume($observer, $worker, 'statement-slots-before-lock');
is($observer->query_safe("SELECT calls FROM pg_stat_statements WHERE query ~ 'abs|sign' ORDER BY query"),
	"4\n12", 'an execution whose block has gone to another session is counted in the entry');
$heir->quit;

start_afresh();
pause($admin, 'slot-pool-before-visit', $calls);
retire_all();
is(resume($observer, $admin, 'slot-pool-before-visit'), 3, 'a reader finds an area retired that it saw listed');

start_afresh();
attach('slot-pool-all-idle');
pause($admin, 'slot-pool-retiring', $calls);
detach('slot-pool-all-idle');
start_query($reader, $calls);
start_query($worker, $statement);
wait_for_event($observer, $_->{pid}, 'AbreastStatementSlots') foreach $reader, $worker;
resume($observer, $admin, 'slot-pool-retiring');
like(finish_query($reader), qr/^[34]$/, 'a reader waits for an area that another is retiring');
finish_query($worker);
is($observer->query_safe($calls), 4, 'and so does its backend, which loses nothing');

start_afresh();
my $leaver = busy_session();
$leaver->query_safe($statement);
pause($admin, 'statement-slots-drained', 'SELECT pg_stat_statements_reset(queryid => 1)');
$leaver->query_safe("$statement;" x 2);
$leaver->quit;
$node->poll_query_until('postgres', "SELECT count(*) = 0 FROM pg_stat_activity WHERE pid = $leaver->{pid}")
  or die 'the session did not end';
resume($observer, $admin, 'statement-slots-drained');
is($observer->query_safe($calls), 6, "a session that ends while the module's lock is held leaves its counts behind");

# Fill the table with busier statements, so that ours is among the first victims.
start_afresh();
$admin->query_safe('SET pg_stat_statements.track = top');
$admin->query_safe(join '', map { ('SELECT ' . join(', ', ('true') x $_) . ';') x 6 } 1 .. 99);
pause($admin, 'statement-slots-drained', 'SELECT pi()');
is($worker->query_safe($statement), 1, "an execution needs no lock while an eviction holds the module's");
resume($observer, $admin, 'statement-slots-drained');
is($observer->query_safe($calls), '', 'its entry is evicted');
is($observer->query_safe("SELECT calls FROM pg_stat_statements WHERE query = 'SELECT pi()'"),
	1, 'the entry that took its place has none of its counts');
$worker->query_safe($statement);
is($observer->query_safe($calls), 1, 'and it starts afresh');

start_afresh();
pause($worker, 'statement-slots-counting', $statement);
$node->stop('immediate');
$_->{run}->kill_kill foreach $observer, $worker, $admin, $reader;
$node->start;
is($node->safe_psql('postgres', $calls), 3, 'a backend that is killed while it counts does not hold up the saved file');

($observer, $admin) = map { open_session($node) } 1 .. 2;
attach('slot-pool-all-busy');
$worker = busy_session();
start_afresh();
attach('slot-pool-all-idle');
pause($admin, 'slot-pool-retiring', $calls);
$node->stop('immediate');
$_->{run}->kill_kill foreach $observer, $worker, $admin;
$node->start;
is($node->safe_psql('postgres', $calls), 3, 'nor does one that is killed while it retires an area');

done_testing();
