
# Copyright (c) 2026, The Abreast Project

# What Abreast's TAP tests share.

package AbreastTest;

use strict;
use warnings FATAL => 'all';

use Exporter 'import';
use File::Copy;
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;
use Time::HiRes qw(usleep);

our @EXPORT = qw(
  have_injection_points
  test_seed
  start_primary
  start_standby
  start_tls
  catch_up
  declare_function
  server_count
  session_count
  open_session
  start_query
  finish_query
  wait_for_event
  pause_at
  resume
);

sub have_injection_points
{
	return $ENV{enable_injection_points} eq 'yes';
}

# The seed of a random test.  ABREAST_SEED chooses another.
sub test_seed
{
	my $seed = $ENV{ABREAST_SEED} // 1;
	note "seed $seed";
	return $seed;
}

# Declare a function of the test_abreast library.
sub declare_function
{
	my ($node, $signature) = @_;
	$node->safe_psql('postgres',
		"CREATE FUNCTION $signature AS 'test_abreast' LANGUAGE C STRICT");
	return;
}

# Restart a server with TLS, and return a connection string that requires it.
sub start_tls
{
	my ($node) = @_;
	foreach my $kind (qw(crt key))
	{
		my $file = $node->data_dir . "/server.$kind";
		copy("../../ssl/ssl/server-cn-only.$kind", $file) or die "$file: $!";
		chmod(0600, $file) or die "$file: $!";
	}
	$node->append_conf('postgresql.conf', "ssl = on\nlisten_addresses = '127.0.0.1'");
	$node->restart;
	return 'host=127.0.0.1 dbname=postgres sslmode=require port=' . $node->port;
}

# Start a server with these lines of configuration, and our extensions.  Unless
# they turn parking on, each session has a new process: a test that counts what
# a session's caches do must not find them filled by an earlier one.
sub start_primary
{
	my ($name, @settings) = @_;
	my $node = PostgreSQL::Test::Cluster->new($name);
	$node->init(allows_streaming => 1);
	$node->append_conf(
		'postgresql.conf',
		join("\n",
			'abreast.parked_backends = 0',
			'autovacuum = off',
			'log_statement = none',
			'max_connections = 30',
			'shared_buffers = 16MB', @settings));
	$node->start;
	$node->safe_psql('postgres',
		'CREATE EXTENSION abreast; CREATE EXTENSION amcheck');
	$node->safe_psql('postgres', 'CREATE EXTENSION injection_points')
	  if have_injection_points();
	declare_function($node, 'test_wait_event(pid int) RETURNS text');
	return $node;
}

sub start_standby
{
	my ($primary, $name, @settings) = @_;
	$primary->backup($name);
	my $node = PostgreSQL::Test::Cluster->new($name);
	$node->init_from_backup($primary, $name, has_streaming => 1);
	$node->append_conf('postgresql.conf', join("\n", @settings));
	$node->start;
	return $node;
}

# Wait until a standby has replayed all of the primary's WAL.  That includes
# what VACUUM and some commands write last, and do not flush.
sub catch_up
{
	my ($primary, $standby) = @_;
	$primary->safe_psql('postgres',
		"SELECT pg_logical_emit_message(false, 'test', '', flush => true)");
	$primary->wait_for_replay_catchup($standby);
	return;
}

sub _count_query
{
	my ($column, $mechanism, $counter) = @_;
	return "SELECT $column FROM abreast_counters "
	  . "WHERE mechanism = '$mechanism' AND counter = '$counter'";
}

sub server_count
{
	my ($node, @counter) = @_;
	return $node->safe_psql('postgres', _count_query('server', @counter));
}

# A text that starts with a semicolon is not served, so this adds no hit.  psql
# would send a bare one by itself.
sub session_count
{
	my ($session, @counter) = @_;
	my $start = $session->isa('WireClient') ? ';' : '\;';
	return $session->query_safe($start . _count_query('session', @counter));
}

# A background psql that survives errors, with its backend's pid in {pid}.  It
# has used the functions below once, so they need no catalog lookups later.
sub open_session
{
	my ($node) = @_;
	my $session = $node->background_psql('postgres', on_error_stop => 0);
	$session->set_query_timer_restart;
	$session->{pid} = $session->query_safe('SELECT pg_backend_pid()');
	$session->query_safe('SELECT test_wait_event(0)');
	$session->query_safe('SELECT injection_points_set_local()')
	  if have_injection_points();
	return $session;
}

# Send a query that is expected to block.
sub start_query
{
	my ($session, $query) = @_;
	$session->query_until(qr/started\n/, "\\echo started\n$query;\n");
	return;
}

# Wait for that query, and return its output.
sub finish_query
{
	my ($session) = @_;
	return scalar $session->query('');
}

# Wait until a process reports a wait event, asking through an open session.
# Unlike pg_stat_activity, this works while ProcArrayLock is held.
sub wait_for_event
{
	my ($observer, $pid, $event) = @_;
	for (1 .. 100 * $PostgreSQL::Test::Utils::timeout_default)
	{
		return
		  if $observer->query_safe("SELECT test_wait_event($pid)") eq $event;
		usleep(10_000);
	}
	die "process $pid never waited for $event";
}

# Run a query in a session until it reaches an injection point.
sub pause_at
{
	my ($observer, $session, $point, $query) = @_;
	$session->query_safe("SELECT injection_points_attach('$point', 'wait'), "
		  . "injection_points_load('$point')");
	start_query($session, $query);
	wait_for_event($observer, $session->{pid}, $point);
	return;
}

# Let it go on, never to stop there again, and return the query's output.
sub resume
{
	my ($observer, $session, $point) = @_;
	$observer->query_safe("SELECT injection_points_detach('$point'), "
		  . "injection_points_wakeup('$point')");
	my $output = finish_query($session);

	# A session goes on running a point that it has loaded, until it looks again.
	$session->query("SELECT injection_points_load('$point')");
	return $output;
}

1;
