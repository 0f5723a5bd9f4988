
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

my ($observer, $worker, $admin) = map { open_session($node) } 1 .. 3;
$worker->query_safe('SET pg_stat_statements.track = top');

my $statement = 'SELECT abs(1)';
my $calls = "SELECT calls FROM pg_stat_statements WHERE query ~ 'abs'";
my $reset = 'SELECT pg_stat_statements_reset() IS NOT NULL';

# Leave one execution in the entry, and two in the worker's slot.
sub start_afresh
{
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
$_->{run}->kill_kill foreach $observer, $worker, $admin;
$node->start;
is($node->safe_psql('postgres', $calls), 3, 'a backend that is killed while it counts does not hold up the saved file');

done_testing();
