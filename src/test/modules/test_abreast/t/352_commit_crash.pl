
# Copyright (c) 2026, The Abreast Project

# With fsync on, a crash under load loses no commit that was acknowledged, and
# leaves no part of a transaction.

use strict;
use warnings FATAL => 'all';

use AbreastTest;
use IPC::Run;
use PostgreSQL::Test::Utils;
use Test::More;

my $seed = test_seed();
srand $seed;

# The last client commits asynchronously, and may lose its latest commits.
my $clients = 4;
my $async = $clients - 1;

my $node = start_primary('main', 'max_prepared_transactions = 1');
$node->safe_psql(
	'postgres', qq{
	CREATE TABLE totals (client int PRIMARY KEY, n int);
	INSERT INTO totals SELECT generate_series(0, $clients), 0;
	CREATE TABLE history (client int, n int);
	CREATE TABLE shared_row AS SELECT 1 AS k});

sub sql { return $node->safe_psql('postgres', shift); }

sub add_one
{
	my ($client) = @_;
	return "WITH t AS (UPDATE totals SET n = n + 1 WHERE client = $client "
	  . 'RETURNING *) INSERT INTO history SELECT * FROM t;';
}

# Some transactions make a MultiXact, so that kept slots go out of date.
my $folder = PostgreSQL::Test::Utils::tempdir;
append_to_file(
	"$folder/script", qq{
BEGIN;
\\if :client_id = $async
SET LOCAL synchronous_commit = off;
\\sleep 1 ms
\\endif
\\if random(1, 20) = 1
SELECT FROM shared_row FOR KEY SHARE;
SAVEPOINT s;
SELECT FROM shared_row FOR SHARE;
\\endif
@{[ add_one(':client_id') ]}
COMMIT;
});

sub totals { return split /\n/, sql('SELECT n FROM totals ORDER BY client'); }

sub wait_for_commits
{
	my $goal = 20 + int(rand 100) + (totals())[0];
	$node->poll_query_until('postgres',
		"SELECT min(n) >= $goal FROM totals WHERE client < $async")
	  or die 'the load made no progress';
	return;
}

foreach my $round (1 .. 2)
{
	$node->append_conf('postgresql.conf', 'fsync = on');
	$node->reload;
	$node->poll_query_until('postgres', 'SHOW fsync', 'on')
	  or die 'fsync stayed off';

	my @before = totals();
	my $output = '';
	my $pgbench = IPC::Run::start(
		[
			'pgbench', '--no-vacuum',
			"--client=$clients", '--transactions=1000000000',
			"--random-seed=$seed$round", "--file=$folder/script",
			'--log', "--log-prefix=$folder/log$round",
			$node->connstr('postgres')
		],
		'>&' => \$output);

	wait_for_commits();
	sql('CHECKPOINT');
	sql('BEGIN; ' . add_one($clients) . "PREPARE TRANSACTION 'p'");
	wait_for_commits();
	cmp_ok(server_count($node, 'commits', $_), '>', 0, "round $round: $_")
	  foreach qw(slots_reused wakeups_skipped dirty_marks_skipped);

	$node->stop('immediate');
	$pgbench->finish;
	note $output;

	# With fsync on, recovery would first sync every file of the cluster.  On a
	# busy disk that can take longer than pg_ctl waits.
	$node->append_conf('postgresql.conf', 'fsync = off');
	$node->start;
	sql("COMMIT PREPARED 'p'");

	# The log has a line for each commit that a client was told of.
	my @acknowledged = (0) x $clients;
	$acknowledged[$_]++
	  foreach map { slurp_file($_) =~ /^(\d+) /mg } glob "$folder/log$round.*";

	my @after = totals();
	foreach my $client (0 .. $async - 1)
	{
		my $unacknowledged =
		  $after[$client] - $before[$client] - $acknowledged[$client];
		like($unacknowledged, qr/^[01]$/,
			"round $round: client $client has its $acknowledged[$client] commits"
		);
	}
	is($after[$clients], $round, "round $round: the prepared one is there");
	is( sql('SELECT count(*) FROM totals t, LATERAL
			   (SELECT count(*) AS rows, coalesce(max(n), 0) AS last
				FROM history WHERE client = t.client) h
			 WHERE h.rows <> t.n OR h.last <> t.n'),
		0,
		"round $round: each transaction is whole, and none is missing between");
}

$node->stop;
done_testing();
