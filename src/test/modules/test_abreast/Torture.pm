
# Copyright (c) 2026, The Abreast Project

# The torture test's loads, asking a server that is under them, and the judging
# of the logs that they leave.

package Torture;

use strict;
use warnings FATAL => 'all';

use Exporter 'import';
use File::Temp ();
use List::Util qw(sum);
use Notifications;
use POSIX ();
use PostgreSQL::Test::Utils;
use Time::HiRes qw(sleep);
use WireClient qw(Query error_of rows_of);

our @EXPORT = qw(
  create_tables
  admit_visitors
  start_load
  start_visitor
  start_speakers_and_listener
  is_running
  stop_load
  acknowledged
  keep_trying
  try_psql
  psql_past_conflicts
  ask
  crashes_in
  orphan_processes
  complaints_in
  judge_visits
);

sub create_tables
{
	my ($node, @as) = @_;
	$node->safe_psql('postgres',
		join(';', @as, (map { slurp_file("torture/$_.sql") } qw(items bank)), 'CALL restock_items()', 'ANALYZE'));
	return;
}

# Make the roles that torture/visitor.pl uses.
sub admit_visitors
{
	my ($node) = @_;
	$node->safe_psql('postgres', slurp_file('torture/visitors.sql'));
	unlink $node->data_dir . '/pg_hba.conf' or die "could not remove pg_hba.conf: $!";
	$node->append_conf('pg_hba.conf',
		join("\n", 'local all visitor_1,visitor_2 password', 'local all all trust', 'local replication all trust'));
	$node->reload;
	return;
}

sub _launch
{
	my ($output, @command) = @_;
	my $pid = fork // die "could not fork: $!";
	if ($pid == 0)
	{
		# not "die", whose clean-up would stop the servers
		open(STDOUT, '>', $output) or POSIX::_exit(126);
		open(STDERR, '>&', \*STDOUT) or POSIX::_exit(126);
		exec(@command) or POSIX::_exit(127);
	}
	return { pid => $pid, output => $output };
}

# Run these of the scripts in torture/, each perhaps with "@weight", until the
# load is stopped.
sub start_load
{
	my ($node, $scripts, @options) = @_;
	my $output = PostgreSQL::Test::Utils::tempdir('load') . '/output';
	my @command = (
		'pgbench', '--no-vacuum', '--time=3600', '--max-tries=20',
		'--random-seed=' . int(rand(2**31)),
		(map { ('--file' => 'torture/' . s/^\w+\K/.pgbench/r) } @$scripts),
		(grep { $_ eq '--log' } @options) ? "--log-prefix=$output" : (),
		@options, $node->connstr('postgres') . ' application_name=load');
	return _launch($output, @command);
}

# Run torture/visitor.pl.  SIGTERM asks it to end.
sub start_visitor
{
	my ($node, $number) = @_;
	my $output = PostgreSQL::Test::Utils::tempdir('visitor') . '/output';
	my $socket = $node->host . '/.s.PGSQL.' . $node->port;

	my $visitor = _launch($output, $^X, '-I.', 'torture/visitor.pl', $socket, $node->name, $number, int(rand(2**31)));
	return { %$visitor, server => $node->name };
}

# Follow the speakers until the server fails.  The rows of each snapshot must be
# those that the notifications give at some point, and not before the last that
# had been heard.  That is so only if each comes once, in the order in which the
# commits become visible, and no sooner.
sub _follow_speakers
{
	my ($listener) = @_;
	my (@said, @heard, $past_start);
	while (1)
	{
		# Look as soon as something is heard, or else at any moment.
		rand() < 0.5 ? push @heard, split ' ', $listener->heard_next : sleep rand 0.01;
		my $heard_before = @heard;
		my $reply = $listener->exchange(Query('SELECT said FROM speaker ORDER BY id'));
		last if error_of($reply);
		my @visible = split /\n/, rows_of($reply);
		@said = @visible unless @said;

		while ($heard_before-- > 0 || sum(@said) < sum(@visible))
		{
			push @heard, split ' ', $listener->heard_next unless @heard;
			my ($speaker, $number) = split /:/, shift @heard;

			# The first few may have committed between LISTEN and the first look.
			next if !$past_start && $number <= $said[$speaker];
			$past_start = 1;
			die "speaker $speaker went from $said[$speaker] to $number\n" if $number != $said[$speaker] + 1;
			$said[$speaker] = $number;
		}
		die "heard @said, and saw @visible\n" if "@said" ne "@visible";
	}
	return;
}

# Returns two loads, once the listener has heard something.  It reports a wrong
# answer in the server's log, as the other readers do.
sub start_speakers_and_listener
{
	my ($node) = @_;
	my $listener = Notifications->new($node, application_name => 'load');
	$listener->query_safe('LISTEN news');
	my $speakers = start_load($node, ['speak'], '--client=3');
	$listener->heard_next;

	my $pid = fork // die "could not fork: $!";
	if ($pid == 0)
	{
		# Commits may go out of turn once the postmaster has died, but then the
		# sleep ends the session.
		local $SIG{__DIE__} = 'DEFAULT';
		my $complaint = eval { _follow_speakers($listener); 1 } ? '' : $@ =~ s/[\s']+/ /gr;
		my $report = "SELECT pg_sleep(0.01); SELECT wrong('the notifications: $complaint')";
		POSIX::_exit($complaint && eval { $listener->exchange(Query($report)) } ? 1 : 0);
	}
	return ($speakers, { pid => $pid, output => '/dev/null' });
}

sub is_running
{
	my ($load) = @_;
	delete $load->{pid} if $load->{pid} && waitpid($load->{pid}, POSIX::WNOHANG) != 0;
	return defined $load->{pid};
}

sub stop_load
{
	my ($load) = @_;
	return unless is_running($load);
	kill 'KILL', $load->{pid};
	waitpid(delete $load->{pid}, 0);
	return;
}

# For a load that had --log and has ended by itself: how many transactions
# each client was told had succeeded.
sub acknowledged
{
	my ($load) = @_;
	my %count;
	foreach my $log (glob "'$load->{output}'.*")
	{
		$count{$_}++ foreach slurp_file($log) =~ /^(\d+) \d+ \d+ /mg;
	}
	return \%count;
}

sub keep_trying
{
	my ($what, $attempt) = @_;
	my $deadline = time + $PostgreSQL::Test::Utils::timeout_default;
	until ($attempt->())
	{
		die "timed out waiting for $what" if time > $deadline;
		sleep 0.05;
	}
	return;
}

# Returns psql's status, output and errors, also if the server is down.  The
# query goes in a file, since writing it to a psql that has exited would die.
sub try_psql
{
	my ($node, $query) = @_;
	my $file = File::Temp->new(DIR => $PostgreSQL::Test::Utils::tmp_check);
	append_to_file($file->filename, $query);
	my @result = $node->psql('postgres', '', extra_params => [ '--file' => $file->filename ]);
	return @result;
}

# Replay may cancel whatever holds a snapshot on a standby, even a session that
# is still connecting.  Returns what psql returned when that did not happen.
sub psql_past_conflicts
{
	my ($node, $query) = @_;
	my @result;
	keep_trying(
		'replay to spare a query',
		sub {
			@result = try_psql($node, $query);
			return $result[2] !~ /due to conflict with recovery/;
		});
	return @result;
}

# The output of a query that must not fail for any other reason.
sub ask
{
	my ($node, $query) = @_;
	my ($status, $output, $errors) = psql_past_conflicts($node, $query);
	die $node->name . " could not run \"$query\": $errors" if $status;
	return $output;
}

# Failed assertions and self-checks, sanitizers' reports and fatal signals.
sub crashes_in
{
	my ($log) = @_;
	return grep { /TRAP:|PANIC:|Sanitizer|runtime error:|terminated by signal/ } split /\n/, $log;
}

# What follows is for a log whose lines have roles and SQLSTATEs.
#
# The loads explain these in any round: they conflict, and they are stopped by
# killing their clients and terminating their sessions, workers and all.
my $conflict = qr/ (40001|40P01) (FATAL|ERROR):|canceling autovacuum task/;
my $stopped = qr/ 57P01 (FATAL|ERROR):| 08006 FATAL:  connection to client lost/;
my $out_of_turn = qr/ WARNING:  no longer waiting for earlier transactions that notify/;
my $lost_partner = qr/could not (map|attach to) dynamic shared| 55000 ERROR: .*parallel worker/;
my $already_gone = qr/is not a PostgreSQL backend process|could not send signal to process/;

# A visitor judges its own errors.  Autovacuum too may choose a database that is then dropped.
my $of_visitor = qr/ visitor_\w+ \[\d+\] (28P01|3D000|53300|55000|57014|57P04) (FATAL|ERROR):/;
my $dropped = qr/ 3D000 FATAL:  database (\d+|with OID \d+|"fair") does not exist/;
my $by_loads = qr/$conflict|$stopped|$out_of_turn|$lost_partner|$already_gone|$of_visitor|$dropped/;

# A server that goes away explains these.  Only a WAL receiver calls that a
# violation of the protocol.
my $lost_server = qr/ (0800\w|57P0[23]) (FATAL|ERROR|WARNING):|replication slot "\w+" is active/;
my $lost_stream = qr/ 08P01 FATAL: .*(stream|primary server|CommandComplete)/;

# Replay may drop a database whose folder has gone, or was never copied.
my $dropped_twice = qr/ WARNING:  (could not open directory "base\/\d+": No such|some useless files)/;
my $by_restart = qr/$lost_server|$lost_stream|$dropped_twice| F0001 FATAL:/;

my %explained_by = (
	no => qr/(*FAIL)/,
	restart => $by_restart,
	kill => qr/$by_restart|terminated by signal 9|removing stale two-phase state/,
	fill => qr/$by_restart| 53100 [A-Z]+:|No space left|could not write block|checkpoint request failed/);

my $ORPHANED = 'the test kills the postmaster';

sub orphan_processes
{
	my ($node) = @_;
	append_to_file($node->logfile, "\n$ORPHANED\n");
	$node->kill9;
	return;
}

# Is this certainly one of PostgreSQL's own files?  Each of ours has "abreast" in
# its path, and so may the folder that holds the tree.
sub _is_stock_file
{
	my ($path) = @_;
	my ($within) = $path =~ m{^(?:.*/)?tree/((?:src|contrib)/.*)};
	return defined $within && $within !~ /abreast/;
}

# A process whose postmaster has died exits from whatever wait it is in, and
# some of PostgreSQL's own exit routines then warn or fail an assertion.
sub _excuse_orphans
{
	my ($log) = @_;
	return join "\n", grep { /TRAP: .*File: "([^"]*)"/ ? !_is_stock_file("$1") : !/ WARNING:/ } split /\n/, $log;
}

# The lines of a server's log that this kind of fault does not explain.
sub complaints_in
{
	my ($log, $kind) = @_;
	my $explained = $explained_by{$kind} // die "there is no fault of the kind \"$kind\"";

	$log =~ s/($ORPHANED.*?LOG:  starting PostgreSQL)/_excuse_orphans("$1")/gse if $kind eq 'kill';

	# A process that panics then aborts, and it is the panic that we judge.
	my @panicked = $log =~ /\[(\d+)\] \w+ PANIC:/g;
	$log =~ s/^.*\(PID $_\) was terminated by signal 6.*//m foreach @panicked;

	# PostgreSQL truncates the queue of notifications after a commit.  That writes
	# the dirty pages first, and a failure then is a panic.
	foreach my $pid ($kind eq 'fill' ? $log =~ /\[(\d+)\] 53100 DETAIL:  Could not write to file "pg_notify/g : ())
	{
		$log =~ s/^.*\[$pid\] \w+ (WARNING:  AbortTransaction while in COMMIT|PANIC:  cannot abort transaction).*//mg;
	}

	# A copy of a database through the pool cleans up before it has let go of the
	# page that it could not write, and PostgreSQL then reports only that.
	foreach my $pid ($kind eq 'fill' ? $log =~ /\[(\d+)\] XX000 STATEMENT:  CREATE DATABASE .* wal_log/g : ())
	{
		$log =~ s/^.*\[$pid\] XX000 ERROR:  buffer is pinned in InvalidateBuffer$//m;
	}

	# Whatever else an assertion's text may hold, nothing explains it.
	return grep { /TRAP:/ || !/$by_loads|$explained/ } crashes_in($log),
	  grep { / (WARNING|ERROR|FATAL):/ } split /\n/, $log;
}

# Returns the lines of the visitors' output that no fault between these two
# times explains.  Adds the good visits to a tally, by kind and by outcome.
sub judge_visits
{
	my ($output, $tally, $from, $until) = @_;
	my @complaints;
	foreach my $line (split /\n/, $output)
	{
		my ($start, $end, $kind, $outcome) = $line =~ /^([\d.]+) ([\d.]+) (\w+) (\w+)/;
		$outcome //= 'wrong';
		if ($outcome eq 'new' || $outcome eq 'reused')
		{
			$tally->{$_}++ foreach $kind, $outcome;
			next;
		}
		next if $outcome eq 'thwarted';
		next if $outcome eq 'failed' && defined $from && $end >= $from && $start <= $until;
		push @complaints, $line;
	}
	return @complaints;
}

1;
