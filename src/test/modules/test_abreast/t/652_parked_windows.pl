
# Copyright (c) 2026, The Abreast Project

# Each window of the hand-over to a parked backend, held open.

use strict;
use warnings FATAL => 'all';

use AbreastTest;
use ParkedClient;
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;
use WireClient;

plan skip_all => 'backends park only on Linux' unless $^O eq 'linux';
plan skip_all => 'this build has no injection points'
  unless have_injection_points();

my $node = start_primary(
	'windows',
	parking_settings(),
	'max_connections = 4',
	'superuser_reserved_connections = 0',
	'abreast.parked_backends = 4',
	"shared_preload_libraries = 'injection_points'",
	"abreast.park_with_libraries = 'injection_points'");
$node->restart;
my $admin = ParkedClient->login($node);
my $helper = ParkedClient->login($node);
$admin->query_safe('CREATE ROLE ann LOGIN; CREATE ROLE bob LOGIN');
my @ann = (user => 'ann');

# Run some code, and wait until that has brought a process to a point.
sub hold
{
	my ($pid, $name, $code) = @_;
	my $point = "abreast-parked-$name";
	$admin->query_safe("SELECT injection_points_attach('$point', 'wait')");
	my $result = $code->();
	wait_for_event($admin, $pid, $point);
	$admin->query_safe("SELECT injection_points_detach('$point')");
	return $result;
}

sub release
{
	my ($name) = @_;
	$admin->query_safe("SELECT injection_points_wakeup('abreast-parked-$name')");
	return;
}

sub park
{
	my (@options) = @_;
	return ParkedClient->login($node, @options)->leave;
}

# Hold a parked process while it has a client that sent its start-up packet.
sub hold_arrival
{
	my ($pid, $name, @options) = @_;
	return hold($pid, $name,
		sub { ParkedClient->dial($node)->start(@options) });
}

# Hold a session's process after its client has said that it is leaving.
sub hold_departure
{
	my ($client, $name) = @_;
	return hold($client->{pid}, $name,
		sub { $client->send_bytes('X' . Packet('')) });
}

# The process exits with a client on offer.
foreach my $point (qw(offered committing))
{
	my $pid = park(@ann);
	my $rescued = parking_count($admin, 'forked_process_left');
	my $client = hold_arrival($pid, $point, @ann);
	kill 'TERM', $pid;
	is($client->finish->{error}, '', "a client survives an exit when $point");
	is(parking_count($admin, 'forked_process_left') - $rescued,
		1, 'in a new process');
	end_for_good($client);
}

# The new process knows what the old one had refused.
{
	my $pid = park(@ann);
	my $client = hold(
		$pid,
		'committing',
		sub {
			my $dialed = ParkedClient->dial($node);
			$dialed->send_bytes(SSLRequest)->read_bytes(1);
			return $dialed->send_bytes(Packet(pack('nn N', 1234, 5678, 0)));
		});
	release('committing');
	$client->read_to_end;

	$client = ParkedClient->dial($node);
	is($client->send_bytes(SSLRequest)->read_bytes(1),
		'N', 'one client\'s refusal is not held against the next');
	kill 'TERM', $pid;
	wait_for_exit($pid);
	like(
		$client->send_bytes(SSLRequest)->read_to_end,
		qr/unsupported frontend protocol/,
		'but it survives a rescue');
}

# It is evicted just before it commits to a client.
{
	my $pid = park(@ann);
	my $first = hold_arrival($pid, 'committing', @ann);
	my $filler = ParkedClient->login($node, user => 'bob');
	my $second = ParkedClient->dial($node)->start(user => 'bob');
	wait_until('it was evicted', sub { !parked_pids($admin) });
	end_for_good($filler);
	release('committing');
	is($first->finish->{error} . $second->finish->{error},
		'', 'an eviction loses neither client');
	ok(wait_for_exit($pid), 'and the evicted process serves none');
	end_for_good($first, $second);
}

# A reload comes after the backend has looked, and before it has a channel.
{
	my $client = ParkedClient->login($node, @ann);
	my $pid = $client->{pid};
	hold_departure($client, 'registering');
	reload_and_wait($node, $admin);

	# It is stopped where it has announced itself, and has not seen the signal.
	hold($pid, 'announced', sub { release('registering') });
	my $next = ParkedClient->login($node, @ann);
	isnt($next->{pid}, $pid, 'a channel from before a reload is not used');
	release('announced');
	ok(wait_for_exit($pid), 'and its process exits');
	end_for_good($next);

	$client = ParkedClient->reused($node, @ann);
	$pid = $client->{pid};
	hold_departure($client, 'announced');
	reload_and_wait($node, $admin);
	$next = ParkedClient->login($node, @ann);
	isnt($next->{pid}, $pid, 'nor is one that the postmaster had already');
	release('announced');
	wait_for_exit($pid);
	end_for_good($next);
}

# A session ends between the look-up of its pid and the signal.
foreach my $function (qw(pg_cancel_backend pg_terminate_backend))
{
	my $client = ParkedClient->reused($node, @ann);
	my $pid = $client->{pid};
	hold_departure($client, 'reserved');
	hold($helper->{pid}, 'signalling',
		sub { $helper->send_bytes(Query("SELECT $function($pid)")) });
	release('reserved');
	$client->read_to_end;
	my $next = ParkedClient->login($node, @ann);
	isnt($next->{pid}, $pid, "$function cannot hit the next session");
	release('signalling');
	$helper->read_reply;
	end_for_good($next);
}

my @doomed = (@ann, database => 'doomed');
my $create = 'CREATE DATABASE doomed OID 20000';
my $drop = Query('DROP DATABASE doomed');

# DROP DATABASE has counted no backend when a client arrives.
{
	$admin->query_safe($create);
	my $pid = park(@doomed);
	hold($helper->{pid}, 'counted', sub { $helper->send_bytes($drop) });
	my $client = ParkedClient->dial($node)->start(@doomed);
	wait_until('the client had a new process',
		sub { parking_count($admin, 'forked_database_changed') });
	release('counted');
	is(error_of($helper->read_reply), '', 'a drop goes ahead of an arrival');
	like($client->finish->{error}, qr/does not exist/, 'which is then refused');
	ok(wait_for_exit($pid), 'and the parked process is gone');
}

# It comes while the backend has the database's lock.
{
	$admin->query_safe($create);
	my $pid = park(@doomed);
	my $client = hold_arrival($pid, 'locked', @doomed);
	$helper->send_bytes($drop);
	wait_for_event($admin, $helper->{pid}, 'object');
	hold($helper->{pid}, 'counted', sub { release('locked') });
	is($client->finish->{pid}, $pid, 'an arrival goes ahead of a drop');
	is($client->query_safe('SELECT count(*) > 0 FROM pg_class'),
		't', 'and has its database');

	# The drop has seen the session, whose process now parks.
	$client->leave;
	release('counted');
	is(error_of($helper->read_reply), '', 'which ends when the session has');
	ok(wait_for_exit($pid), 'and evicts its process');
}

# It comes while the backend is about to park.
{
	$admin->query_safe($create);
	my $client = ParkedClient->reused($node, @doomed);
	hold_departure($client, 'reserved');
	$helper->send_bytes($drop);
	wait_for_event($admin, $helper->{pid}, 'AbreastParkedBackendExit');
	release('reserved');
	is(error_of($helper->read_reply), '', 'a drop evicts one that is parking');
	ok(wait_for_exit($client->{pid}), 'which then exits');
}

$node->stop;
done_testing();
