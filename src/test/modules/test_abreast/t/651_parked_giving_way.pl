
# Copyright (c) 2026, The Abreast Project

# A parked backend is not a connection, and stands in nobody's way.

use strict;
use warnings FATAL => 'all';

use AbreastTest;
use ParkedClient;
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;
use WireClient;

plan skip_all => 'backends park only on Linux' unless $^O eq 'linux';

my $node = start_primary(
	'giving_way',
	parking_settings(),
	'max_connections = 6',
	'max_wal_senders = 2',
	'superuser_reserved_connections = 2',
	'abreast.parked_backends = 6',
	'allow_in_place_tablespaces = on',
	'restart_after_crash = on');
my $hba = $node->data_dir . '/pg_hba.conf';
my $rules = slurp_file($hba);
unlink $hba;
append_to_file($hba, "local all sam password\n$rules");
$node->restart;

my $admin = ParkedClient->login($node);
$admin->query_safe($_)
  foreach 'CREATE ROLE ann LOGIN CREATEDB', 'CREATE ROLE bob LOGIN',
  "CREATE ROLE sam LOGIN PASSWORD 'secret'",
  "CREATE TABLESPACE elsewhere LOCATION ''";

sub park
{
	my (@options) = @_;
	return ParkedClient->login($node, @options)->leave;
}

sub logins
{
	my ($count, @options) = @_;
	return map { ParkedClient->login($node, @options) } 1 .. $count;
}

# The error that a login gets, once its process has exited.
sub refusal
{
	my (@options) = @_;
	my $client = ParkedClient->try_login($node, @options);
	$client->read_to_end if $client->{error};
	return $client->{error};
}

# The administrator has one of six slots, and two are reserved.
{
	my @pids = map { $_->leave } logins(5);
	is(scalar parked_pids($admin), 5, 'parked processes hold all other slots');

	my @clients = logins(3, user => 'ann');
	is_deeply(
		[ parked_pids($admin) ],
		[ @pids[ 3, 4 ] ],
		'each new process evicts the oldest');
	like(
		refusal(user => 'ann'),
		qr/slots are reserved/,
		'the reserved slots stay reserved');
	push @clients, logins(2);
	like(refusal(), qr/too many clients/, 'a server that is full says so');
	end_for_good(@clients);
	wait_for_exit(@pids);
}

# A parked pid is gone.
{
	my $first = ParkedClient->login($node, user => 'bob');
	my $pid = $first->leave;
	foreach my $function (qw(pg_cancel_backend pg_terminate_backend))
	{
		my $reply = $admin->exchange(Query("SELECT $function($pid)"));
		is( join(' ', rows_of($reply), reports_of($reply)),
			"f PID $pid is not a PostgreSQL backend process",
			"$function does not find a parked process");
	}
	my $second = ParkedClient->login($node, user => 'bob');
	is($second->{pid}, $pid, 'which is then reused');
	ParkedClient->dial($node)->send_bytes($first->cancel_request)->read_to_end;
	ok($node->log_contains("wrong key in cancel request for process $pid"),
		'the last session\'s key cancels nothing');
	end_for_good($second);
}

my $turned_away = qr/A command needed the database to itself/;

# Commands that need a database to themselves.
{
	my $name = 'one';
	$admin->query_safe('CREATE DATABASE one OID 20000');
	foreach my $command (
		'CREATE DATABASE copy TEMPLATE one OWNER ann',
		'ALTER DATABASE one SET TABLESPACE elsewhere',
		'ALTER DATABASE one RENAME TO two',
		'DROP DATABASE two')
	{
		my $pid = park(database => $name);
		ok(grep({ $_ == $pid } parked_pids($admin)), 'a process is parked');
		is(error_of($admin->exchange(Query($command))), '', "$command works");
		ok(wait_for_exit($pid), 'and has evicted it');
		$name = 'two' if $command =~ /RENAME/;
	}

	# A client that stalls at the password prompt of a reused process.
	my $stall = sub {
		my @sam = (user => 'sam', database => shift);
		my $pid = park(@sam, password => 'secret');
		my $client = ParkedClient->dial($node)->start(@sam);
		$client->read_reply;
		ok(!grep({ $_ == $pid } parked_pids($admin)) && kill(0, $pid),
			'a reused process waits for a password');
		return $client;
	};

	my $client = $stall->('copy');
	$admin->query_safe('ALTER DATABASE copy CONNECTION LIMIT 1');
	my $bob = ParkedClient->try_login($node, user => 'bob', database => 'copy');
	is($bob->{error}, '', 'that is no connection to the database yet');
	end_for_good($bob);
	$admin->query_safe('ALTER DATABASE copy CONNECTION LIMIT -1');
	is(error_of($admin->exchange(Query('ALTER DATABASE copy RENAME TO last'))),
		'', 'it does not make a command fail');
	like($client->read_to_end, $turned_away, 'but is refused');

	# A role may have read the pid just before its session ended.
	my $sam = ParkedClient->login($node, user => 'sam', password => 'secret');
	my $ended = park(user => 'sam', password => 'secret');
	$client = $stall->('postgres');
	is(error_of($sam->exchange(Query("SELECT pg_terminate_backend($ended)"))),
		'', 'a role is not denied a process that has served it');
	close($client->{socket});
	end_for_good($sam);
	wait_for_exit($ended);

	my $pid = park(database => 'last');
	$client = $stall->('last');
	my $ann = ParkedClient->login($node, user => 'ann');
	is( error_of($ann->exchange(Query('DROP DATABASE last WITH (FORCE)'))),
		'',
		'an owner needs no right to end either kind of process');
	ok(wait_for_exit($pid), 'the superuser\'s is gone');
	like($client->read_to_end, $turned_away, 'and the one at the prompt');
	end_for_good($ann);
}

# A role is renamed, and another takes its name.
{
	my $pid = park(user => 'bob');
	$admin->query_safe('ALTER ROLE bob RENAME TO rob; CREATE ROLE bob LOGIN');
	my $client = ParkedClient->login($node, user => 'bob');
	is($client->query_safe('SELECT session_user'), 'bob', 'a name is looked up anew');
	ok(wait_for_exit($pid), 'and the old role\'s process exits');
	end_for_good($client);
}

# A standby.
{
	$admin->query_safe('CREATE DATABASE one OID 20000');
	my $standby = start_standby($node, 'standby');
	my $replay = sub {
		$admin->query_safe($_) foreach @_;
		catch_up($node, $standby);
	};
	my $pid = ParkedClient->reused($standby, database => 'one')->leave;
	$replay->('ALTER DATABASE one RENAME TO two');
	like(
		ParkedClient->try_login($standby, database => 'one')->{error},
		qr/database "one" does not exist/,
		'a standby forgets a database\'s old name');
	ok(wait_for_exit($pid), 'and the process that had it');

	$pid = ParkedClient->reused($standby, database => 'two')->leave;
	$replay->('ALTER DATABASE two SET TABLESPACE elsewhere');
	ok(wait_for_exit($pid), 'replay of a move evicts a parked process');

	my @sam = (user => 'sam', database => 'two');
	$pid = ParkedClient->reused($standby, database => 'two')->leave;
	ParkedClient->login($standby, @sam, password => 'secret')->leave;
	my $client = ParkedClient->dial($standby)->start(@sam);
	$client->read_reply;
	$replay->('DROP DATABASE two', 'CREATE DATABASE two OID 20000');
	ok(wait_for_exit($pid), 'replay of a drop evicts a parked process');
	like($client->read_to_end, $turned_away, 'and one at the prompt');

	$pid = ParkedClient->reused($standby, database => 'two')->leave;
	$client = ParkedClient->reused($standby);
	$standby->promote;
	ok(wait_for_exit($pid), 'a promotion retires a parked process');
	ok(wait_for_exit($client->leave), 'and one that had a session');
	$client = ParkedClient->reused($standby);
	is($client->query_safe('SHOW transaction_read_only'),
		'off', 'new ones are reused');
	$standby->stop;
}

# Wait until a process has a client on offer that has been refused SSL.
sub offered_client
{
	my $client = ParkedClient->dial($node);
	is($client->send_bytes(SSLRequest)->read_bytes(1), 'N', 'a client is on offer');
	return $client;
}

# A crash.
{
	my $pid = ParkedClient->reused($node)->leave;
	my $offset = -s $node->logfile;
	my $client = offered_client();
	kill 'KILL', $pid;
	like(
		eval { $client->start->finish->{error} } // 'no session',
		qr/^(|no session|the database system is .*)$/,
		'a crash leaves no client hanging');
	close($client->{socket});
	$node->wait_for_log(qr/ready to accept connections/, $offset);
	ok(ParkedClient->reused($node)->leave, 'processes are reused after it');
}

# Shutdowns.
{
	my $session = ParkedClient->reused($node);
	my $pid = ParkedClient->reused($node)->leave;
	my $offset = -s $node->logfile;
	kill 'TERM', $node->{_pid};
	ok(wait_for_exit($pid), 'a smart shutdown ends a parked process');
	is($session->query_safe('SELECT 1'), 1, 'but no session');
	like(
		ParkedClient->try_login($node)->{error},
		qr/shutting down/,
		'and admits nobody');
	$session->leave;
	$node->wait_for_log(qr/database system is shut down/, $offset);
	wait_until('the server had stopped',
		sub { !-e $node->data_dir . '/postmaster.pid' });
	$node->_update_pid(0);

	foreach my $mode (qw(fast immediate))
	{
		$node->start;
		my @pids = map { $_->leave } logins(2);
		my $client = offered_client();
		$offset = -s $node->logfile;
		$node->stop($mode);
		is(kill(0, @pids), 0, "$mode shutdown ends the parked processes");
		is($client->read_to_end, '', 'and closes a client that was on offer');
		ok(!$node->log_contains(qr/FATAL|recalcitrant/, $offset), 'quietly');
	}
}

# The postmaster has 2 * (6 + 2) child slots, of which the administrator has one.
# While requests are traced, only a new process answers one.
{
	$node->append_conf('postgresql.conf', 'trace_connection_negotiation = on');
	$node->start;
	$admin = ParkedClient->login($node);
	$_->leave foreach logins(4);
	my @waiting;
	foreach (1 .. 14)
	{
		push @waiting, ParkedClient->dial($node);
		$waiting[-1]->send_bytes(SSLRequest)->read_bytes(1);
	}
	is(scalar parked_pids($admin), 4, 'clients that stall evict nobody');

	my $bob = ParkedClient->try_login($node, user => 'bob');
	is($bob->{error}, '', 'parked processes take no child slot from others');
	like(refusal(user => 'ann'), qr/too many clients/, 'and lend none');
	$node->stop;
}

done_testing();
