
# Copyright (c) 2026, The Abreast Project

# Readers check a constant total beside transfers, subtransactions, two-phase
# commit, VACUUM and connection churn.  With assertions, every snapshot is
# also compared with a locked one.  Then the server is killed under load.

use strict;
use warnings FATAL => 'all';

use AbreastTest;
use PostgreSQL::Test::Utils;
use Test::More;
use Time::HiRes qw(usleep);

my $seed = test_seed();
my $node = start_primary(
	'main',
	'max_prepared_transactions = 10',
	'restart_after_crash = on');

sub sql { return $node->safe_psql('postgres', shift); }

sql("CREATE TABLE account (k int PRIMARY KEY, balance int);
	 INSERT INTO account SELECT generate_series(1, 20), 0;
	 CREATE TABLE receipt (client int)");

my $transfer = '
\set a random(1, 10)
\set b random(11, 20)
BEGIN;
UPDATE account SET balance = balance + 1 WHERE k = :a;
SAVEPOINT s;
UPDATE account SET balance = balance + 1000 WHERE k = :a;
ROLLBACK TO s;
UPDATE account SET balance = balance - 1 WHERE k = :b;
INSERT INTO receipt VALUES (:client_id);
';

# A wrong total divides by zero, which ends the client and fails pgbench.
my $total = 'SELECT 1 / (sum(balance) = 0 AND count(*) = 20)::int FROM account;';
my %scripts = (
	'commit@4' => "$transfer COMMIT;",
	'prepare@2' =>
	  "$transfer PREPARE TRANSACTION 'p:client_id';\nCOMMIT PREPARED 'p:client_id';",
	'abort@1' => "$transfer ROLLBACK;",
	'vacuum@1' => 'VACUUM (TRUNCATE off) account;',
	'read@12' => $total,
	'repeat@4' =>
	  "BEGIN ISOLATION LEVEL REPEATABLE READ;\n$total\n$total\nCOMMIT;");

sub pgbench
{
	my ($names, @options) = @_;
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

sub in_background
{
	my ($command, $output) = @_;
	return IPC::Run::start($command, '>' => $output, '2>&1');
}

my $churn = in_background(pgbench(['read@12'], qw(-C -c2 -t150)), \my $output);
$node->command_ok(pgbench([ sort keys %scripts ], qw(-c6 -j2 -t1500)),
	'every total is right under mixed load');
ok($churn->finish, 'and in sessions that come and go') or diag $output;
cmp_ok(server_count($node, 'lockfree_snapshots', $_), '>', 1000, "many were $_")
  foreach qw(reused rebuilt);

# A snapshot that took a running transaction for aborted would have marked its
# rows dead for good.
sub is_whole
{
	my ($when) = @_;
	is( sql("SELECT sum(balance), count(*),
			   sum(balance) FILTER (WHERE k <= 10) - (SELECT count(*) FROM receipt)
			 FROM account"),
		'0|20|0',
		"$when: the balances match the receipts");
	is( $node->psql(
			'postgres', "SELECT bt_index_parent_check('account_pkey', true)"),
		0,
		"$when: the index is sound");
	return;
}
is_whole('after the load');

foreach my $target (qw(backend postmaster))
{
	my $before = sql('SELECT count(*) FROM receipt');
	my $load =
	  in_background(pgbench([ 'commit@4' ], qw(-c8 -t100000)), \my $report);
	$node->poll_query_until('postgres',
		"SELECT count(*) > $before + 200 FROM receipt")
	  or die 'the load never started';

	if ($target eq 'backend')
	{
		my $log_offset = -s $node->logfile;
		kill 'KILL',
		  sql("SELECT min(pid) FROM pg_stat_activity WHERE query ~ '^(UPDATE|COMMIT|INSERT|SAVEPOINT|ROLLBACK|BEGIN)'");
		$load->finish;
		$node->wait_for_log(qr/ready to accept connections/, $log_offset);
	}
	else
	{
		$node->kill9;
		$load->finish;

		# A start is refused until the last of the old processes has gone.
		foreach (1 .. 10 * $PostgreSQL::Test::Utils::timeout_default)
		{
			last if $node->start(fail_ok => 1);
			usleep(100_000);
			$node->stop('fast', fail_ok => 1);
		}
	}

	my ($acknowledged) = $report =~ /actually processed: (\d+)/
	  or die "pgbench did not report: $report";
	cmp_ok(
		sql('SELECT count(*) FROM receipt'),
		'>=',
		$before + $acknowledged,
		"$target killed: no acknowledged commit is missing");
	is_whole("$target killed");
}

done_testing();
