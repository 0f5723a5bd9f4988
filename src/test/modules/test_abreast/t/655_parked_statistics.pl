
# Copyright (c) 2026, The Abreast Project

# The same sessions leave the same statistics and logs, with and without reuse.

use strict;
use warnings FATAL => 'all';

use AbreastTest;
use JSON::PP;
use List::Util 'uniq';
use ParkedClient;
use PostgreSQL::Test::Utils;
use Test::More;

my @app = (user => 'app', database => 'app');

# Returns what the sessions saw of themselves, and their pids.
sub run_sessions
{
	my ($node, $admin) = @_;
	my (@seen, @pids);
	my $settle = sub {
		my $pid = shift;
		wait_until("$pid had parked or exited",
			sub { !kill(0, $pid) || grep { $_ == $pid } parked_pids($admin) });
	};

	# More than the callbacks that a process can register for its exit.
	foreach my $number (1 .. 24)
	{
		my $before = $admin->query_safe('SELECT clock_timestamp()');
		my $client = ParkedClient->login($node, @app, password => 'right',
			$number % 2 ? (application_name => "client $number") : (),
			$number % 3 ? () : (options => '-c log_disconnections=off'));
		my $row = "FROM pg_stat_activity WHERE pid = $client->{pid}";
		push @seen, $admin->query_safe(
			"SELECT datname, usename, application_name, client_port, state, query,
				backend_type, query_start, xact_start, backend_start > '$before' $row"),
		  $admin->query_safe("SELECT numbackends, sessions FROM pg_stat_database WHERE datname = 'app'");

		$client->query_safe("SELECT pg_advisory_lock(1), 'secret $number'");
		$client->query_safe('BEGIN; ROLLBACK');
		if ($number % 4) { $client->leave; }
		else
		{
			shutdown($client->{socket}, 1) or die $!;
			$client->read_to_end;
		}
		push @seen, $admin->query_safe("SELECT count(*), pg_try_advisory_xact_lock(1) $row"),
		  $admin->query_safe("SELECT count(*) FROM pg_locks WHERE pid = $client->{pid}");
		push @pids, $client->{pid};
		$settle->($client->{pid});
	}

	# Neither a client that says nothing nor a failed login is a session.
	my $silent = ParkedClient->dial($node);
	shutdown($silent->{socket}, 1) or die $!;
	$silent->read_to_end;
	ParkedClient->try_login($node, @app, password => 'wrong')->read_to_end;

	# Nor is the end of a parked process.
	$settle->(ParkedClient->login($node, @app, password => 'right')->leave);
	my @parked = parked_pids($admin);
	kill('TERM', @parked);
	wait_for_exit(@parked);

	push @seen, $admin->query_safe(
		"SELECT numbackends, sessions, sessions_abandoned, sessions_fatal, sessions_killed,
			xact_commit, xact_rollback, active_time > 0,
			session_time BETWEEN active_time AND
				1000 * extract(epoch FROM now() - pg_postmaster_start_time())
		 FROM pg_stat_database WHERE datname = 'app'");
	return (\@seen, \@pids);
}

# How to get the session id and the rest of a line, from each format.
my %readers = (
	log => sub { return $_[0] =~ /^<([0-9a-f.]+)>(.*)/; },
	csv => sub {
		my @fields = $_[0] =~ /("(?:[^"]|"")*"|[^,"]*)(?:,|$)/g;
		return @fields > 23 ? ($fields[5], "@fields[6, 1, 2, 4, 7, 11 .. 13, 22, 23, 25]") : ();
	},
	json => sub {
		my $line = decode_json($_[0]);
		return $line->{session_id}, join ' ',
		  map { $line->{$_} // '' } qw(line_num user dbname ps message application_name backend_type query_id);
	});

# The lines of each session of "app", in order, with no times.
sub sessions_in_log
{
	my ($node, $format) = @_;
	my (@ids, %lines);
	foreach (split /\n(?=[<{\d])/, slurp_file($node->data_dir . "/log/all.$format"))
	{
		my ($id, $text) = $readers{$format}->($_) or next;
		push @ids, $id;
		$lines{$id} .= ($text =~ s/[\d:]+\.\d{3}/TIME/gr =~ s/\(\S*pg_hba.conf/(/r) . "\n";
	}
	return [ grep { /\bapp\b/ } map { $lines{$_} } uniq @ids ];
}

my %results;
foreach my $limit (0, 4)
{
	my $node = start_primary(
		"limit_$limit", parking_settings(), "abreast.parked_backends = $limit",
		'log_connections = all', 'log_disconnections = on', 'logging_collector = on',
		"log_destination = 'stderr,csvlog,jsonlog'", "log_filename = 'all.log'",
		"log_line_prefix = '<%c>%l %u %d %a %b %i %h %Q '", 'compute_query_id = on');
	my $admin = ParkedClient->login($node);
	$admin->query_safe($_)
	  foreach "CREATE ROLE app LOGIN PASSWORD 'right'", 'CREATE DATABASE app',
	  'GRANT SET ON PARAMETER log_disconnections TO app';
	unlink($node->data_dir . '/pg_hba.conf');
	$node->append_conf('pg_hba.conf', "local app app password\nlocal all all trust");
	$node->reload;

	my ($seen, $pids) = run_sessions($node, $admin);
	is(scalar(uniq @$pids), $limit ? 1 : 24, "limit $limit: the number of processes");
	$node->stop;
	wait_until('the log was complete',
		sub { slurp_file($node->data_dir . '/log/all.json') =~ /system is shut down/ });
	$results{$limit} = { views => $seen, map { $_ => sessions_in_log($node, $_) } keys %readers };
}

like($results{4}{views}[-1], qr/^0\|25\|6\|0\|0\|\d+\|24\|t\|t$/, 'pg_stat_database counts each session');
is_deeply($results{4}{views}, $results{0}{views}, 'the views are the same');
foreach my $format (sort keys %readers)
{
	is(scalar @{ $results{4}{$format} }, 26, "$format: each session has an id of its own");
	is_deeply($results{4}{$format}, $results{0}{$format}, "$format: its lines are the same");
}

done_testing();
