
# Copyright (c) 2026, The Abreast Project

# Readers on a primary and on its standby check a constant total, beside
# transactions that overflow their subtransactions.  With assertions, each
# snapshot and each lookup is also compared with a locked one.

use strict;
use warnings FATAL => 'all';

use AbreastTest;
use PostgreSQL::Test::Utils;
use Test::More;

my $seed = test_seed();
my $primary = start_primary(
	'primary',
	'max_prepared_transactions = 10',
	'subtransaction_buffers = 16');
declare_function($primary, 'test_use_xids(int) RETURNS void');
$primary->safe_psql(
	'postgres', q{
	CREATE TABLE account (k int PRIMARY KEY, balance int);
	INSERT INTO account SELECT generate_series(1, 20), 0;
	CREATE TABLE step (amount int);

	-- The balances and the steps add up to zero.  Every fifth step is undone.
	CREATE PROCEDURE pay(payer int, steps int) LANGUAGE plpgsql AS $$
	BEGIN
		FOR i IN 1..steps LOOP
			BEGIN
				INSERT INTO step VALUES (1);
				PERFORM 1 / (i % 5);
			EXCEPTION WHEN division_by_zero THEN
			END;
		END LOOP;
		UPDATE account SET balance = balance - (steps - steps / 5) WHERE k = payer;
	END $$});
my $standby = start_standby($primary, 'standby', 'max_standby_streaming_delay = -1');

# A wrong total divides by zero, which ends the client and fails pgbench.
my $sum = '(SELECT sum(balance) FROM account) + (SELECT coalesce(sum(amount), 0) FROM step)';
my $total = "SELECT 1 / ($sum = 0)::int;";
my $payer = "\\set k random(1, 19)\n";
my %scripts = (
	'short@8' => "$payer CALL pay(:k, 1);",
	'overflow@2' => "$payer CALL pay(:k, 90);",
	'abort@1' => "$payer BEGIN;\nCALL pay(:k, 90);\nROLLBACK;",
	'prepare@1' => "$payer BEGIN;\nCALL pay(:k, 90);\n"
	  . "PREPARE TRANSACTION 'p:client_id';\nCOMMIT PREPARED 'p:client_id';",
	'prune@1' => 'SELECT pg_log_standby_snapshot();',
	'evict@2' => 'SELECT test_use_xids(5000);',
	'read@6' => $total,
	'repeat@2' => "BEGIN ISOLATION LEVEL REPEATABLE READ;\n$total\n$total\nCOMMIT;");

sub pgbench
{
	my ($node, $names, @options) = @_;
	foreach my $name (@$names)
	{
		my $file = $node->basedir . '/' . ($name =~ s/@.*//r);
		append_to_file($file, $scripts{$name}) unless -e $file;
		push @options, '--file' => $node->basedir . "/$name";
	}
	return [
		'pgbench', '--no-vacuum', "--random-seed=$seed", @options,
		$node->connstr('postgres')
	];
}

# Read on the standby for as long as the primary writes.
sub load_both
{
	my ($when) = @_;
	my $report = $primary->basedir . '/pgbench.out';
	my $writes = IPC::Run::start(
		pgbench($primary, [ grep { !/evict/ } sort keys %scripts ], qw(-c4 -t60)),
		'>' => $report, '2>&1');
	my $right = 1;
	do
	{
		$right &&= run_log(pgbench($standby, [ 'read@6', 'repeat@2' ], qw(-c2 -t40)));
	} while ($right && $writes->pumpable);
	ok($right, "$when: every total is right on the standby");
	ok($writes->finish, "$when: and on the primary") or diag slurp_file($report);
	catch_up($primary, $standby);
	is($standby->safe_psql('postgres', "SELECT $sum"), 0, "$when: and at the end");
	return;
}

load_both('short overflows');

my $long = open_session($primary);
$long->query_safe('BEGIN; CALL pay(20, 200)');
load_both('a long overflow');
cmp_ok(server_count($standby, 'lockfree_standby_snapshots', $_), '>', 0, "the standby counted $_")
  foreach qw(rebuilt assignments prunings);
cmp_ok(server_count($_, 'lockfree_xid_lookups', 'parents'), '>', 1000, $_->name . ': many parents were looked up')
  foreach $primary, $standby;

# A standby could not follow these, which push pages out of pg_subtrans's buffers.
$standby->stop;
$primary->command_ok(pgbench($primary, [qw(short@8 evict@2 read@6)], qw(-c4 -t50)),
	'every total is right while pages come and go');
cmp_ok(server_count($primary, 'lockfree_xid_lookups', 'absent'), '>', 0, 'and some lookups had to read one');

$long->query_safe('COMMIT');
$long->quit;
is($primary->safe_psql('postgres', "SELECT $sum"), 0, 'the long transaction has lost no row');

done_testing();
