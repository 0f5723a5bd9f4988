
# Copyright (c) 2026, The Abreast Project

# A client for the tests of parked backends.  It learns its backend's pid from
# the cancel key, since a session that calls pg_backend_pid() never parks.  It
# can also take a connection through its start one step at a time.
#
#   my $client = ParkedClient->login($node, user => 'app');
#   $client->query_safe('SELECT 1');
#   my $pid = $client->leave;    # by now the process has parked or is exiting
#   my $reused = ParkedClient->reused($node, user => 'app');

package ParkedClient;

use strict;
use warnings FATAL => 'all';

use Carp;
use Exporter 'import';
use IO::Select;
use PostgreSQL::Test::Utils;
use Time::HiRes qw(usleep);
use WireClient;
use parent -norequire, 'WireClient';

our @EXPORT = qw(
  Packet StartupPacket SSLRequest GSSENCRequest
  parking_settings parking_count parked_pids wait_until wait_for_exit
  reload_and_wait reload_parking end_for_good
);

# The configuration under which a process parks at once, and stays.
sub parking_settings
{
	return (
		'abreast.parked_backends = -1',
		'abreast.force_parking = on',
		'abreast.parked_backend_idle_time = 1h');
}

sub Packet
{
	my ($body) = @_;
	return pack('N', 4 + length $body) . $body;
}

sub SSLRequest { return Packet(pack('nn', 1234, 5679)); }
sub GSSENCRequest { return Packet(pack('nn', 1234, 5680)); }

# The options are sent in this order, with any duplicates.
sub StartupPacket
{
	my (@options) = @_;
	return Packet(pack('N (Z*)*', 0x30000, @options) . "\0");
}

# These two ask through an open session, which leaves the parked ones alone.
sub parking_count
{
	my ($observer, $counter) = @_;
	return $observer->query_safe('SELECT server FROM abreast_counters '
		  . "WHERE mechanism = 'parked_backends' AND counter = '$counter'");
}

sub parked_pids
{
	my ($observer) = @_;
	my @pids = split /\n/,
	  $observer->query_safe(
		'SELECT pid FROM abreast_parked_backends ORDER BY parked_since');
	return @pids;
}

sub wait_until
{
	my ($what, $condition) = @_;
	for (1 .. 100 * $PostgreSQL::Test::Utils::timeout_default)
	{
		return 1 if $condition->();
		usleep(10_000);
	}
	croak "timed out waiting until $what";
}

# Wait until the postmaster has reaped these processes.
sub wait_for_exit
{
	my (@pids) = @_;
	return wait_until("@pids had exited", sub { !kill(0, @pids) });
}

# Add lines to the configuration, and wait until an open session has them.
sub reload_and_wait
{
	my ($node, $observer, @settings) = @_;
	my $query = 'SELECT pg_conf_load_time()';
	my $before = $observer->query_safe($query);
	$node->append_conf('postgresql.conf', join("\n", @settings));
	$node->reload;
	return wait_until('the reload',
		sub { $observer->query_safe($query) ne $before });
}

# The same, and wait until the processes that this retires have gone.
sub reload_parking
{
	my ($node, $observer, @settings) = @_;
	my @pids = parked_pids($observer);
	reload_and_wait($node, $observer, @settings);
	return wait_for_exit(@pids);
}

# End sessions in such a way that their processes exit.
sub end_for_good
{
	my (@clients) = @_;
	$_->query_safe('SELECT pg_backend_pid()') foreach @clients;
	return wait_for_exit(map { $_->leave } @clients);
}

# Connect, and send nothing.
sub dial
{
	my ($class, $node) = @_;
	return bless { socket => $node->raw_connect }, $class;
}

sub send_bytes
{
	my ($self, @bytes) = @_;
	my $bytes = join('', @bytes);
	my $sent = syswrite($self->{socket}, $bytes);
	croak "could not send: $!" unless defined $sent && $sent == length $bytes;
	return $self;
}

# Returns fewer bytes only if the server has closed the connection.
sub read_bytes
{
	my ($self, $length) = @_;
	my $bytes = '';
	while (length $bytes < $length)
	{
		IO::Select->new($self->{socket})
		  ->can_read($PostgreSQL::Test::Utils::timeout_default)
		  or croak 'the server left the connection hanging';
		sysread($self->{socket}, $bytes, $length - length $bytes, length $bytes)
		  or last;
	}
	return $bytes;
}

# All that the server sends until it closes the connection.
sub read_to_end
{
	my ($self) = @_;
	return $self->read_bytes(1 << 20);
}

# The reply up to ReadyForQuery, a request for a password, or the end.
sub read_reply
{
	my ($self) = @_;
	my $reply = '';
	while (length(my $header = $self->read_bytes(5)) == 5)
	{
		my ($type, $length) = unpack('a N', $header);
		my $body = $self->read_bytes($length - 4);
		$reply .= $header . $body;
		@$self{qw(pid key)} = unpack('N a*', $body) if $type eq 'K';
		last if $type eq 'Z' || ($type eq 'R' && unpack('N', $body) != 0);
	}
	return $reply;
}

sub exchange
{
	my ($self, @messages) = @_;
	return $self->send_bytes(@messages)->read_reply;
}

# Send a start-up packet.  The defaults are the superuser and "postgres".
sub start
{
	my ($self, %options) = @_;
	return $self->send_bytes(
		StartupPacket(
			user => $ENV{PGUSER} // scalar getpwuid($<),
			database => 'postgres',
			%options));
}

# Finish logging in.  Then {pid} is set, or {error} says why not.
sub finish
{
	my ($self, $password) = @_;
	my $reply = $self->read_reply;
	$reply = $self->exchange('p' . Packet("$password\0"))
	  if defined $password && $reply eq pack('a N N', 'R', 8, 3);
	$self->{reply} = $reply;
	$self->{error} = error_of($reply) || ($self->{pid} ? '' : 'no session');
	return $self;
}

# The option "password" answers a request for one in clear text.
sub try_login
{
	my ($class, $node, %options) = @_;
	my $password = delete $options{password};
	return $class->dial($node)->start(%options)->finish($password);
}

sub login
{
	my ($class, @arguments) = @_;
	my $self = $class->try_login(@arguments);
	croak "could not log in: $self->{error}" if $self->{error};
	return $self;
}

sub query_safe
{
	my ($self, $text) = @_;
	my $reply = $self->exchange(Query($text));
	croak "$text: " . (error_of($reply) || 'the server closed the connection')
	  if error_of($reply) || $reply !~ /Z\0\0\0\x05.\z/s;
	return rows_of($reply);
}

# End the session, and return the pid.  A process that parks does so before it
# closes the socket.
sub leave
{
	my ($self) = @_;
	$self->send_bytes('X' . Packet(''))->read_to_end;
	close($self->{socket});
	return $self->{pid};
}

# Log in on a process that has served a session before, or die.
sub reused
{
	my ($class, @arguments) = @_;
	my $pid = $class->login(@arguments)->leave;
	my $self = $class->login(@arguments);
	croak "process $pid was not reused" if $self->{pid} != $pid;
	return $self;
}

# The packet that cancels this session's statement.
sub cancel_request
{
	my ($self) = @_;
	return Packet(pack('nn N a*', 1234, 5678, $self->{pid}, $self->{key}));
}

1;
