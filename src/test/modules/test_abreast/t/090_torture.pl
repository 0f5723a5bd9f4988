
# Copyright (c) 2026, The Abreast Project

# Transfers, lookups, DDL, VACUUM, two-phase commit and connection churn, on a
# tiny pool, with a standby.  Each round ends in a fault, and then in an audit.
# The readers check every answer as they go, and the visitors every session that
# they get from a reused process.  Their scripts are in torture/.
#
# It goes on for ABREAST_SECONDS, and for ABREAST_ROUNDS at least.  ABREAST_FAULT
# may name the only fault to make.  The seed fixes the rounds, the faults and
# what each client sends, but not how they interleave.

use strict;
use warnings FATAL => 'all';

use SmallDisk '512M';

use AbreastTest;
use List::Util qw(max shuffle);
use PostgreSQL::Test::Utils;
use Test::More;
use Time::HiRes qw(sleep time);
use Torture;

my $seconds = $ENV{ABREAST_SECONDS} // 15;
my $longest_round = $seconds < 60 ? 3 : 20;
srand(test_seed());

my $primary = start_primary(
	'primary',
	'shared_buffers = 2MB',
	'abreast.sweep_partitions = 4',
	'abreast.size_cache_entries = 60',
	'abreast.hot_page_idle_time = 100ms',
	'abreast.statement_slots = 1',
	'abreast.parked_backends = -1',
	"shared_preload_libraries = 'pg_stat_statements'",
	'pg_stat_statements.max = 100',
	'pg_stat_statements.track = all',
	'subtransaction_buffers = 16',
	'autovacuum = on',
	'autovacuum_naptime = 2s',
	'bgwriter_delay = 10ms',
	'deadlock_timeout = 100ms',
	'enable_bitmapscan = off',
	'enable_seqscan = off',
	'jit = off',
	"log_line_prefix = '%m %u [%p] %e '",
	'max_connections = 36',
	'max_prepared_transactions = 10',
	'max_wal_size = 64MB',
	'restart_after_crash = on',
	'superuser_reserved_connections = 8');
create_tables($primary, 'CREATE EXTENSION pg_stat_statements', slurp_file('torture/hot.sql'));
admit_visitors($primary);
$primary->safe_psql('postgres', "SELECT pg_create_physical_replication_slot('standby', true)");
my $standby = start_standby($primary, 'standby', 'primary_slot_name = standby');

# The WAL and every other file of the primary's are on the disk that will fill.
if (my $disk = SmallDisk::folder())
{
	$primary->stop;
	system_or_bail('mv', $primary->data_dir, "$disk/data");
	symlink("$disk/data", $primary->data_dir) or die "could not link to $disk: $!";
	$primary->start;
}

sub sql { return $primary->safe_psql('postgres', shift); }

# A start fails while the old postmaster is a zombie, or has children left.
sub start_again
{
	my ($node) = @_;
	keep_trying('a restart', sub { $node->{_pid} = undef; $node->start(fail_ok => 1) });
	return;
}

sub kill_backend
{
	my ($node) = @_;
	my $offset = -s $node->logfile;
	keep_trying(
		'a crash',
		sub {
			# Not one of the churn's, whose id might be another process's by now.
			my @pids = split /\n/, ask($node,
				"SELECT pid FROM pg_stat_activity WHERE backend_type IN ('checkpointer', 'background writer') "
				  . "OR application_name = 'load' AND backend_start < now() - interval '1s' ORDER BY 1");
			my $victim = $pids[ rand @pids ];
			kill 'KILL', $victim;

			# It may have exited first.  A postmaster that has reaped it logs how it
			# ended before it answers anyone.
			keep_trying('a process to end', sub { !kill 0, $victim });
			try_psql($node, 'SELECT');
			return $node->log_contains('terminated by signal 9', $offset);
		});
	$node->wait_for_log(qr/reinitializing.*ready to accept/s, $offset);
	return;
}

sub kill_postmaster
{
	my ($node) = @_;
	orphan_processes($node);
	start_again($node);
	return;
}

sub fill_disk
{
	my $offset = -s $primary->logfile;
	SmallDisk::fill();
	keep_trying(
		'a full disk',
		sub {
			try_psql($primary, 'CREATE TABLE too_big AS TABLE atlas; DROP TABLE too_big');
			SmallDisk::fill();
			return $primary->log_contains('No space left', $offset);
		});
	sleep rand 1;
	SmallDisk::make_room();

	# No room for WAL is a crash, and then perhaps a failed recovery.  A process
	# that met it has logged it by the time that a checkpoint ends or fails.
	try_psql($primary, 'CHECKPOINT');
	if ($primary->log_contains('PANIC', $offset))
	{
		$primary->stop('immediate', fail_ok => 1);
		start_again($primary);
	}
	return;
}

my %used;

# The counters do not outlast a crash, so they are read when there is none.
sub read_counters
{
	foreach my $node ($primary, $standby)
	{
		$used{ $node->name . " $_" } = 1
		  foreach split /\n/,
		  ask($node, "SELECT mechanism || ' ' || counter FROM abreast_counters WHERE server > 0");
	}
	return;
}

my %faults = (
	'no fault' => \&read_counters,
	'kill a backend' => sub { kill_backend($primary) },
	'kill the postmaster' => sub { kill_postmaster($primary) },
	'kill the standby' => sub { (rand() < 0.5 ? \&kill_backend : \&kill_postmaster)->($standby) },
	'fill the disk' => \&fill_disk);
SKIP:
{
	delete $faults{'fill the disk'}, skip 'no full disk: private mount namespaces are missing or not allowed', 1
	  unless SmallDisk::folder();
	isnt((stat $primary->data_dir . '/pg_wal')[0], (stat $primary->basedir)[0], 'the primary has a disk of its own');
}

# Two tellers prepare their statements, and two their transactions.
sub start_tellers
{
	return map {
		start_load($primary, ['transfer'], '--client=2', '--log', '--define=first_teller=' . 2 * $_,
			"--define=two_phase=$_", '--protocol=' . ($_ ? 'simple' : 'prepared'))
	} 0, 1;
}

sub start_others
{
	my @reads = qw(atlas@40 family@10 listen@10 keys@2 totals@1 hot_read@5);
	return (
		start_load($primary, [qw(stock@1 tick@4)]),
		start_load($primary, [qw(overflow@1 hot_write@4)], '--rate=30'),
		start_load($primary, ['maintain']),
		start_speakers_and_listener($primary),
		start_load($primary, [qw(atlas family listen)], '--connect', '--rate=30'),
		map {
			(   start_load($_, \@reads, '--protocol=prepared'),
				start_load($_, \@reads, '--protocol=' . (rand() < 0.5 ? 'simple' : 'extended')),
				start_load($_, ['rested_keys']),
				start_load($_, ['statements'], '--client=2', '--rate=30'))
		} $primary, $standby);
}

sub start_visitors
{
	return map { (start_visitor($_, 1), start_visitor($_, 2)) } $primary, $standby;
}

# A visitor ends only between visits, so this shows that none is left hanging.
# One that has written a line has a handler for the signal.
sub stop_visitors
{
	my @visitors = @_;
	keep_trying(
		'the visitors to end',
		sub {
			my @left = grep { is_running($_) } @visitors;
			kill 'TERM', map { $_->{pid} } grep { -s $_->{output} } @left;
			return !@left;
		});
	return;
}

# A teller writes out its log when it loses its connections.
sub stop_loads
{
	my ($tellers, $others) = @_;
	stop_load($_) foreach @$others;
	keep_trying(
		'the loads to end',
		sub {
			my @left = map {
				ask($_, "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = 'load'") || ()
			} $primary, $standby;
			return !@left && !grep { is_running($_) } @$tellers;
		});

	# Either end is right for a transfer whose teller heard of neither.
	foreach my $name (split /\n/, sql('SELECT gid FROM pg_prepared_xacts'))
	{
		sql(($name eq 'transfer 2' ? 'COMMIT' : 'ROLLBACK') . " PREPARED '$name'");
	}
	return;
}

my $transfers = 0;

sub audit_commits
{
	my ($tellers) = @_;
	my %stored = split /[|\n]/, sql('SELECT teller, count(*) FROM ledger GROUP BY 1');
	foreach my $teller (0 .. 3)
	{
		my $told = acknowledged($tellers->[ $teller / 2 ])->{ $teller % 2 } // 0;
		my $unanswered = ($stored{$teller} // 0) - $told;
		ok($unanswered == 0 || $unanswered == 1, "teller $teller has its $told transfers, and at most one more")
		  or diag "it has $unanswered more";
		$transfers += $told;
	}
	return;
}

sub audit_data
{
	my $tables = q{pg_class WHERE relnamespace = 'public'::regnamespace};
	my %digests;

	# Until it hears this, a standby takes those transactions of a crashed
	# primary's that are newer than a prepared one to be running still.  amcheck
	# would call that corruption.
	sql('SELECT pg_log_standby_snapshot()');
	catch_up($primary, $standby);
	foreach my $node ($primary, $standby)
	{
		my $check = $node == $primary ? 'bt_index_parent_check' : 'bt_index_check';
		my ($status, $faults, $errors) = psql_past_conflicts(
			$node, qq{
			SET enable_seqscan = on;
			CALL check_totals();
			CALL check_keys(0);
			CALL check_hot_rows();
			SELECT 'balance', * FROM unexplained_balances;
			SELECT 'size', * FROM abreast_check_sizes();
			SELECT 'heap', relname, verify_heapam(oid) FROM $tables AND relkind = 'r';
			SELECT 'index' FROM (SELECT $check(oid, true) FROM $tables AND relkind = 'i' OFFSET 0) AS checks
			HAVING count(checks.*) <> 8});
		is("$faults$errors", '', $node->name . ': balances, sizes, heaps and indexes are sound');
		$digests{ $node->name } = ask($node,
			join ';', map { "SELECT count(*), sum(hashtext(t::text)) FROM $_ AS t" } qw(account ledger item clock hot_rows));
	}
	is($digests{standby}, $digests{primary}, 'the standby has the same rows');
	sql('BEGIN; UPDATE account SET opening = balance WHERE opening <> balance; TRUNCATE ledger; COMMIT');
	return;
}

my %judged;    # how much of each server's log has been audited
my %visits;

# A fault explains the connections that its own server lost while it lasted.
sub audit_visits
{
	my ($fault, $from, $until, @visitors) = @_;
	my $victim = $fault eq 'no fault' ? '' : $fault eq 'kill the standby' ? 'standby' : 'primary';
	foreach my $node ($primary, $standby)
	{
		my $server = $node->name;
		my @complaints = judge_visits(
			join('', map { slurp_file($_->{output}) } grep { $_->{server} eq $server } @visitors),
			$visits{$server} //= {},
			$server eq $victim ? ($from, $until) : ());
		is(join("\n", @complaints), '', "$server: each visit had a clean session of its own, or met the fault");
	}
	return;
}

my $broken;    # if so, later rounds would only bury the evidence

sub audit_logs
{
	my ($fault, @loads) = @_;
	foreach my $node ($primary, $standby)
	{
		my $log = slurp_file($node->logfile, $judged{ $node->name } // 0);
		$judged{ $node->name } += length $log;
		my $complaints = join "\n", complaints_in($log, $fault =~ s/ .*//r);
		is($complaints, '', $node->name . ': the fault explains all its log');
		$broken ||= $complaints =~ /wrong answer|XX00[12] ERROR/ || crashes_in($complaints);
	}
	is(join("\n", map { slurp_file($_->{output}) =~ /^.*(?:expected one row|\(if\)|\(set\)).*/mg } @loads),
		'', 'each lookup found its row')
	  or $broken = 1;
	return;
}

sub round
{
	my ($fault) = @_;

	# A standby either waits for its readers or cancels them.
	$standby->append_conf('postgresql.conf',
			'max_standby_streaming_delay = ' . (rand() < 0.5 ? -1 : 200)
		  . "\nhot_standby_feedback = " . int(rand 2));

	# The round that reads the counters has every page hot, parks whenever it can,
	# and flushes its commits.
	foreach my $node ($primary, $standby)
	{
		$node->append_conf('postgresql.conf', "$_ = " . ($fault eq 'no fault' ? 1 : int(rand 2)))
		  foreach qw(abreast.force_hot_pages abreast.force_parking fsync);
		$node->reload;
	}

	my @tellers = start_tellers();
	my @others = start_others();
	my @visitors = start_visitors();
	sleep 2 + rand($longest_round - 2);
	my $survived = eval {
		my $from = time;
		$faults{$fault}->();
		my $until = time;
		stop_loads(\@tellers, \@others);
		stop_visitors(@visitors);
		audit_visits($fault, $from, $until, @visitors);
		audit_commits(\@tellers);
		audit_data();
		1;
	};
	ok($survived, 'both servers are in service') or diag $@;
	stop_load($_) foreach @tellers, @others, @visitors;
	$broken = !Test::More->builder->is_passing;
	audit_logs($fault, @tellers, @others);
	return;
}

# Moving the primary to its disk restarted it.
catch_up($primary, $standby);
audit_logs('restart');

my @chosen = $ENV{ABREAST_FAULT} || sort keys %faults;
BAIL_OUT("there is no fault \"$chosen[0]\"; choose from: " . join ', ', sort keys %faults)
  unless $faults{ $chosen[0] };

# Every fault has its turn, in a new order each time.
my $deadline = time + $seconds;
my ($rounds, @due) = (0);
while (time < $deadline || $rounds < max(scalar @chosen, $ENV{ABREAST_ROUNDS} // 0))
{
	@due = shuffle @chosen unless @due;
	my $fault = shift @due;
	$rounds++;
	subtest("round $rounds: $fault", \&round, $fault);
	last if $broken;
}

# The rounds of one fault need not reach everything.
if ($broken || @chosen == 1)
{
	done_testing();
	exit;
}

ok($used{$_}, "the rounds exercised $_")
  foreach (
	'primary lockfree_snapshots rebuilt', 'primary size_cache_entries evictions', 'primary executor_reuse write_hits',
	'primary notify_group_commit commits', 'primary fast_path_lock_slots beside_strong_lock',
	'standby lockfree_standby_snapshots rebuilt',
	map { ("primary $_", "standby $_") } 'lockfree_snapshots reused', 'size_cache_entries hits', 'lockfree_lookup lockfree',
	'btree_cache_size hits', 'sweep_partitions claims', 'executor_reuse hits', 'plan_cache_entries hits', 'plan_cache_entries partition_hits',
	'hot_pages announced_pins', 'hot_pages revoked', 'statement_slots counted_in_slot', 'lockfree_xid_lookups statuses',
	'wait_before_read reads_skipped', 'lean_statements lock_entries_kept', 'parked_backends reused',
	'parked_backends handed_back', 'wait_before_read reads_blocking', 'direct_lookups hits');
foreach my $server (qw(primary standby))
{
	ok($visits{$server}{$_}, "the $server had visits of the kind \"$_\"")
	  foreach qw(reused abrupt silent impostor cancelled late_cancel crowd reload), $server eq 'primary' ? 'rebuild' : ();
}
note explain \%visits;
cmp_ok($transfers, '>', 0, 'transfers were made');
diag "$rounds rounds, $transfers acknowledged transfers, "
  . join(' and ', map { "$visits{$_}{reused} visits to reused processes on the $_" } qw(primary standby))
  if defined $ENV{ABREAST_SECONDS};

done_testing();
