
# Copyright (c) 2026, The Abreast Project

# How a connection reaches a parked backend, or else a new process.

use strict;
use warnings FATAL => 'all';

use AbreastTest;
use IO::Socket::INET;
use ParkedClient;
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;
use WireClient;

plan skip_all => 'backends park only on Linux' unless $^O eq 'linux';

my $node = start_primary('arrivals', parking_settings(),
	"listen_addresses = '127.0.0.1'");
my $long = 'n' x 63;
my $admin = ParkedClient->login($node);
$admin->query_safe($_)
  foreach 'CREATE ROLE ann LOGIN', 'CREATE ROLE bob LOGIN',
  "CREATE ROLE $long LOGIN", 'CREATE DATABASE ann',
  'CREATE TABLE t AS SELECT 1 AS a', 'GRANT SELECT ON t TO PUBLIC';

sub reload
{
	my (@settings) = @_;
	return reload_parking($node, $admin, @settings);
}

sub park
{
	my (@options) = @_;
	return ParkedClient->login($node, @options)->leave;
}

# The counters that rise while some code runs.
sub counted
{
	my ($code) = @_;
	$admin->query_safe('SELECT abreast_reset_counters()');
	$code->();
	return $admin->query_safe(
		q{SELECT string_agg(counter, ' ' ORDER BY counter) FROM abreast_counters
		WHERE mechanism = 'parked_backends' AND server > 0
		AND counter ~ '^(reused|cancel|forked)'});
}

# A process that has handed a client back is soon ready for another.
sub settle
{
	return wait_until(
		'no process had a client on offer',
		sub {
			!$admin->query_safe(
				"SELECT count(*) FROM abreast_parked_backends WHERE state = 'offered'"
			);
		});
}

sub over_tcp
{
	my $socket = IO::Socket::INET->new('127.0.0.1:' . $node->port)
	  or die "could not connect: $!";
	return bless { socket => $socket }, 'ParkedClient';
}

ok(reload(), 'a reload makes the parked processes exit');

# The choice of a process.
{
	my ($ann, $bob);
	is(counted(sub { $ann = park(user => 'ann') }),
		'forked_none_parked', 'with none parked, the postmaster forks');
	is(counted(sub { $bob = park(user => 'bob') }),
		'forked_other_login', 'and for a login that none has');
	settle();
	is(park(user => 'bob'), $bob, 'the newest serves its login');
	is(park(user => 'ann'), $ann, 'another login gets its own');
	is(parking_count($admin, 'handed_back'), 2, 'after one hand-back');
	settle();

	my @three = map { ParkedClient->login($node, user => 'ann') } 1 .. 2;
	settle();
	push @three, over_tcp()->start(user => 'ann')->finish;
	my ($tcp, undef, $newest) = map { $_->leave } @three[ 2, 0, 1 ];
	settle();
	is(park(user => 'ann'), $newest, 'the newest of a login is preferred');
	is(over_tcp()->start(user => 'ann')->finish->leave,
		$tcp, 'but first one that last served the same host');

	my $columns = 'datname, usename, state, client_addr, sessions, '
	  . 'parked_since > process_start';
	my $query = "SELECT $columns FROM abreast_parked_backends WHERE pid = $tcp";
	is( $admin->query_safe($query),
		'postgres|ann|parked|127.0.0.1|2|t',
		'the view describes a parked process');
	my $client = ParkedClient->login($node, user => 'bob');
	is($client->query_safe($query),
		'postgres|ann||||', 'and shows another role only the names');
	$client->leave;

	is( $admin->query_safe(
			"SELECT count(*) FROM pg_stat_activity WHERE pid = $tcp"),
		0,
		'pg_stat_activity lacks it');
}

# A new child holds none of the postmaster's channels.
{
	my $sockets = sub {
		my $client = ParkedClient->login($node, user => 'ann', database => 'ann');
		my $count = grep { -S } glob "/proc/$client->{pid}/fd/*";
		$client->leave;
		return $count;
	};
	my $beside_many = $sockets->();
	reload();
	is($beside_many, $sockets->(), 'a new process inherits no channel');
}

# Whatever a client sends, it gets the answer that it gets with parking off.
# Each case has the counters that must rise, and what to send.  After each part
# but the last, the client reads a one-byte answer.
my @ann = (user => 'ann', database => 'postgres');
my $hello = StartupPacket(@ann);
my $other = StartupPacket(user => 'bob', database => 'postgres');
my @cases = (
	[ 'a refused SSLRequest', 'reused', SSLRequest, $hello ],
	[ 'both requests', 'reused', GSSENCRequest, SSLRequest, $hello ],
	[
		'a request before another login', 'forked_other_login',
		SSLRequest, $other
	],
	[ 'two SSLRequests', '', SSLRequest, SSLRequest ],
	[ 'two GSSENCRequests', '', GSSENCRequest, SSLRequest, GSSENCRequest ],
	[ 'data behind a request', '', SSLRequest . $hello ],
	[ 'a handshake without TLS', '', "\x16\x03\x01\x00\x05hello" ],
	[ 'a handshake after a refusal', '', GSSENCRequest, "\x16\x03\x01\x00" ],
	[ 'a query behind the packet', 'reused', $hello . Query('SELECT 1') ],
	[ 'the last of two users', 'reused', StartupPacket(user => 'bob', @ann) ],
	[
		'the first of two users', 'forked_other_login',
		StartupPacket(@ann, user => 'bob')
	],
	[ 'no database', 'forked_other_login', StartupPacket(user => 'ann') ],
	[
		'an empty database', 'forked_other_login',
		StartupPacket(@ann, database => '')
	],
	[ 'no user', '', StartupPacket(database => 'postgres') ],
	[ 'replication off', 'reused', StartupPacket(@ann, replication => 'off') ],
	[
		'replication', 'forked_replication',
		StartupPacket(@ann, replication => 'database')
	],
	[
		'replication, and then not',
		'forked_replication',
		StartupPacket(@ann, replication => 'database', replication => 'off')
	],
	[ 'a bad Boolean', '', StartupPacket(@ann, replication => 'maybe') ],
	[ 'a protocol option', 'reused', StartupPacket(@ann, '_pq_.new' => 1) ],
	[ 'protocol 3.9', 'reused', Packet(pack('nn (Z*)* x', 3, 9, @ann)) ],
	[ 'protocol 2', '', Packet(pack('nn (Z*)* x', 2, 0, @ann)) ],
	[ 'protocol 4', '', Packet(pack('nn (Z*)* x', 4, 0, @ann)) ],
	[ 'no terminator', '', Packet(pack('nn (Z*)*', 3, 0, @ann)) ],
	[ 'two terminators', '', Packet(pack('nn (Z*)* xx', 3, 0, @ann)) ],
	[ 'no value', '', Packet(pack('nn (Z*)*', 3, 0, @ann, 'name')) ],
	[ 'a length too small', '', pack('N', 7) ],
	[ 'a length too great', '', pack('N', 10005) ],
	[
		'the greatest length',
		'reused',
		StartupPacket(@ann, options => ' ' x (10004 - 9 - length $hello))
	],);

sub converse
{
	my (@parts) = @_;
	my $last = pop @parts;
	my $client = ParkedClient->dial($node);
	my $reply = join('', map { $client->send_bytes($_)->read_bytes(1) } @parts);
	$client->send_bytes($last);
	$client->{socket}->shutdown(1);
	return $reply . $client->read_to_end =~ s/K\0\0\0\x0c.{8}|K\0\0\0\x28.{36}/K/sr;
}

reload('abreast.parked_backends = 0');
my @expected = map { converse(@$_[ 2 .. $#$_ ]) } @cases;
is(scalar parked_pids($admin), 0, 'nobody parks when that is off');

# With a limit of one, ann's process displaces any other that a case leaves.
reload('abreast.parked_backends = 1');
foreach my $case (@cases)
{
	my ($name, $counters, @parts) = @$case;
	my $pid = park(@ann);
	my $reply;
	wait_until('only one was parked', sub { "@{[parked_pids($admin)]}" eq $pid });
	is(counted(sub { $reply = converse(@parts) }),
		$counters, "$name is counted as '$counters'");
	is($reply, shift @expected, "$name gets the usual answer");
	wait_until("$name was handed back",
		sub { parking_count($admin, 'handed_back') })
	  if $counters ne 'reused';
	settle();
}
reload('abreast.parked_backends = -1');

{
	my $pid = park(user => $long);
	is(park(user => "${long}more"), $pid, 'a long name is cut');
	reload();
}

# Slow clients.
{
	my $pid = park(@ann);
	my $client = ParkedClient->dial($node);
	$client->send_bytes(substr($hello, 0, 2));
	$client->send_bytes(substr($hello, 2, 9));
	is($client->send_bytes(substr($hello, 11))->finish->leave,
		$pid, 'a packet may come in pieces');

	my $ticks = sub {
		my @fields = split ' ', slurp_file("/proc/$pid/stat");
		return $fields[13] + $fields[14];
	};
	foreach my $sent (0, 6)
	{
		my $before = $ticks->();
		is( counted(
				sub {
					$client = ParkedClient->dial($node);
					$client->send_bytes(SSLRequest)->read_bytes(1);
					$client->send_bytes(substr($hello, 0, $sent));
					wait_until('the client was handed back',
						sub { parking_count($admin, 'handed_back') });
					$client->send_bytes(substr($hello, $sent))->finish;
				}),
			'forked_slow_client',
			"a client that stops after $sent bytes gets a new process");
		cmp_ok($ticks->() - $before, '<', 10, 'and was awaited without spinning');
		is($client->query_safe('SELECT pg_backend_pid() > 0'),
			't', 'and is served');
		$client->leave;
		settle();
	}
}

# A cancel request and a health check use up no process.
{
	reload();
	my $sleeper = ParkedClient->login($node, user => 'bob');
	my $pid = park(@ann);
	$sleeper->send_bytes(Query('SELECT pg_sleep(1000)'));
	wait_for_event($admin, $sleeper->{pid}, 'PgSleep');
	is(counted(sub { converse(SSLRequest, $sleeper->cancel_request) }),
		'cancel_requests', 'a cancel request is served in place');
	like(error_of($sleeper->read_reply), qr/user request/, 'and cancels');
	is(counted(sub { converse('') }), '', 'so is a client that just closes');

	my $offset = -s $node->logfile;
	my $socket = IO::Socket::INET->new('127.0.0.1:' . $node->port) or die $!;
	$socket->sockopt(SO_LINGER, pack('ii', 1, 0)) or die $!;
	close($socket);
	ok($node->wait_for_log(qr/\[$pid\].*could not receive data from client/, $offset),
		'and one that resets its connection, which is logged');
	wait_until("$pid had parked", sub { grep { $_ == $pid } parked_pids($admin) });
	is(park(@ann), $pid, 'the process is still there');
	ok(wait_for_exit($sleeper->leave), 'a cancelled session does not park');

	# It keeps up with invalidations and barriers.
	is(ParkedClient->login($node, @ann)->leave, $pid, 'it is reused again');
	$admin->query_safe('DROP DATABASE ann');
	$admin->query_safe('ALTER TABLE t ADD b int DEFAULT 2');
	$admin->query_safe('ALTER TABLE t ALTER b SET STATISTICS 7;' x 1500)
	  foreach 1 .. 3;
	my $client = ParkedClient->login($node, @ann);
	is( "$client->{pid} " . $client->query_safe('TABLE t'),
		"$pid 1|2",
		'it outlives a barrier and many invalidations');
	$client->leave;

  SKIP:
	{
		skip 'prlimit is not installed', 2
		  unless run_log([ 'prlimit', "--pid=$pid", '--nofile=3:' ]);
		is(counted(sub { $client = ParkedClient->login($node, @ann) }),
			'forked_process_left',
			'a client is rescued from a process that cannot receive it');
		ok($node->log_contains('could not receive a connection'),
			'and the log says why');
		$client->leave;
	}
}

# A process that was forked before a reload never parks.
{
	my $client = ParkedClient->reused($node, @ann);
	reload('abreast.parked_backends = 2');
	ok(wait_for_exit($client->leave), 'a session that saw a reload exits');
	is(parking_count($admin, 'exited_reload'), 1, 'and is counted');

	my @pids =
	  map { $_->leave } map { ParkedClient->login($node, @ann) } 1 .. 3;
	is_deeply([ parked_pids($admin) ], [ @pids[ 0, 1 ] ], 'the limit holds');
	my $bob = park(user => 'bob');
	is_deeply(
		[ parked_pids($admin) ],
		[ $pids[1], $bob ],
		'another login displaces the oldest');

	reload('abreast.parked_backend_idle_time = 10ms');
	ok(wait_for_exit(park(@ann)), 'an idle process exits');
	is(parking_count($admin, 'left_idle'), 1, 'and is counted');
}

$node->stop;
done_testing();
