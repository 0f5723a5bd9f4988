
# Copyright (c) 2026, The Abreast Project

# Usage: visitor.pl SOCKET primary|standby 1|2 SEED
#
# One of the torture test's loads.  It makes short connections, one after
# another, until it gets SIGTERM and has made each kind of visit.  Each checks
# that it has a clean session of its own, and leaves a mess for the next.
#
# A line of output gives a visit's start, its end, its kind and its outcome:
#
#   new, reused   all was well; "reused" if we had met the process before
#   thwarted      by another load, as it could have been on stock
#   failed        only a fault can explain this
#   wrong         nothing can

use strict;
use warnings FATAL => 'all';

use IO::Select;
use IO::Socket::UNIX;
use List::Util qw(shuffle);
use Time::HiRes qw(sleep time);
use WireClient;

my ($path, $server, $number, $seed) = @ARGV;
my $own_role = "visitor_$number";

# Whatever the other loads take, there is room for this many more.
my $LEAST_ROOM = 3;

my $stopping = 0;
local $SIG{TERM} = sub { $stopping = 1 };
local $SIG{PIPE} = 'IGNORE';
STDOUT->autoflush(1);

my $visits = 0;
my $reused;           # has this visit met a process that we knew?
my $last_database;    # the one that it asked for
my @sockets;          # those that it has open
my %key_of;           # the last cancel key of each process that we have met

sub pick { return $_[ rand @_ ]; }

sub expect
{
	my ($what, $got, $expected) = @_;
	die "wrong $what: \"$got\", and not \"$expected\"\n" if $got ne $expected;
	return;
}

sub open_socket
{
	my $socket;
	until ($socket = IO::Socket::UNIX->new(Peer => $path))
	{
		die "failed to connect: $!\n" unless $!{EINTR};
	}
	push @sockets, $socket;
	return $socket;
}

# Fewer bytes mean that the server has closed the connection.
sub receive
{
	my ($socket, $length) = @_;
	my $bytes = '';
	while (length $bytes < $length)
	{
		my $got = sysread($socket, $bytes, $length - length $bytes, length $bytes);
		last unless $got || !defined $got && $!{EINTR};
	}
	return $bytes;
}

# If the server has gone, the next read says why.
sub transmit
{
	my ($socket, @messages) = @_;
	syswrite($socket, join '', @messages) or $!{EPIPE} or $!{ECONNRESET} or die "failed to send: $!\n";
	return;
}

# The server closes its end only when it has let go of all that the session held.
sub hang_up
{
	my ($socket) = @_;
	shutdown($socket, SHUT_WR) or $!{ENOTCONN} or die "could not hang up: $!";
	1 while length receive($socket, 8192);
	@sockets = grep { $_ != $socket } @sockets;
	return;
}

# Read until the server is ready for a query, and return the rows.
sub await_reply
{
	my ($session) = @_;
	my ($socket, $reply) = ($session->{socket}, '');
	while (length(my $header = receive($socket, 5)) == 5)
	{
		my ($type, $length) = unpack('a N', $header);
		my $body = receive($socket, $length - 4);
		$reply .= $header . $body;

		return rows_of($reply) if $type eq 'Z';
		die 'failed with ' . ($body =~ /\0C(\w+)/)[0] . ' ' . error_of($reply) . "\n" if $type eq 'E';
		@$session{qw(pid key)} = (unpack('N', $body), $body) if $type eq 'K';
		$session->{told}{$1} = $2 if $type eq 'S' && $body =~ /^(.*?)\0(.*)\0/;
		next unless $type eq 'R';

		$session->{admitted} = unpack('N', $body) == 0;
		next if $session->{admitted};
		sleep rand 0.1 if rand() < 0.1;
		transmit($socket, pack('a N Z*', 'p', 5 + length $session->{password}, $session->{password}));
	}
	die 'failed with no word, ' . ($session->{admitted} ? 'in ' : 'at the door of ') . "$session->{database}\n";
}

sub ask
{
	my ($session, $query) = @_;
	transmit($session->{socket}, Query($query));
	return await_reply($session);
}

# A client may first ask for encryption, and may be slow to say who it is.
sub log_in
{
	my ($database, $role, $password) = @_;
	$last_database = $database;
	my $socket = open_socket();
	my $session = { socket => $socket, database => $database, role => $role, password => $password // "of $role" };
	if (rand() < 0.2)
	{
		transmit($socket, pack('N n n', 8, 1234, 5679));
		receive($socket, 1) eq 'N' or die "failed to be refused encryption\n";
	}
	sleep rand 0.1 if rand() < 0.05;

	$session->{name} = "visit $visits of $number";
	$session->{work_mem} = rand() < 0.3 ? '3MB' : undef;
	my $packet = pack('N (Z*)* x',
		0x30000,
		user => $role,
		database => $database,
		application_name => $session->{name},
		$session->{work_mem} ? (work_mem => $session->{work_mem}) : ());
	transmit($socket, pack('N', 4 + length $packet), $packet);
	await_reply($session);

	if (my $old_key = $key_of{ $session->{pid} })
	{
		die "wrong cancel key: it is the last session's\n" if $old_key eq $session->{key};
		$session->{old_key} = $old_key;
		$reused = 1;
	}
	$key_of{ $session->{pid} } = $session->{key};
	return $session;
}

# A process that has called pg_backend_pid() would not park.
sub inspect
{
	my ($session) = @_;
	my ($database, $role, $name) = @$session{qw(database role name)};
	expect(
		'report',
		join('|', map { $_ // 'none' } @{ $session->{told} }{qw(session_authorization application_name in_hot_standby IntervalStyle)}),
		join('|', $role, $name, $server eq 'standby' ? 'on' : 'off', 'postgres'));
	expect(
		'identity',
		ask($session, qq{
			SELECT current_database(), session_user, current_user, datname, usename, application_name
			FROM pg_stat_activity WHERE pid = $session->{pid}}),
		"$database|$role|$role|$database|$role|$name");
	expect(
		'settings',
		ask($session, q{
			SELECT current_setting('search_path'), current_setting('work_mem'), current_setting('IntervalStyle'),
				current_setting('visitor.mark', true) IS NULL}),
		"$role|" . ($session->{work_mem} // '4MB') . '|postgres|t');
	expect(
		'leftovers',
		ask($session, qq{
			SELECT 'statement' FROM pg_prepared_statements UNION ALL
			SELECT 'cursor' FROM pg_cursors UNION ALL
			SELECT 'channel' FROM pg_listening_channels() UNION ALL
			SELECT 'temporary schema' WHERE pg_my_temp_schema() <> 0 UNION ALL
			SELECT 'lock' FROM pg_locks WHERE locktype = 'advisory' AND (objid = $number OR pid = $session->{pid})}),
		'');
	return;
}

sub litter
{
	my ($session) = @_;
	ask($session, $_)
	  foreach grep { rand() < 0.4 } "SET work_mem = '5MB'", 'SET IntervalStyle = iso_8601', 'SET search_path = public',
	  "SET visitor.mark = $visits", "SELECT pg_advisory_lock($number)", 'PREPARE mine AS SELECT 1',
	  'DECLARE mine CURSOR WITH HOLD FOR SELECT 1', 'SET ROLE visitor_x';
	if (rand() < 0.3)
	{
		transmit($session->{socket}, Parse('parsed', 'SELECT 2'), Sync());
		await_reply($session);
	}
	return;
}

sub enter
{
	my $session = log_in(pick(qw(postgres postgres template1 fair)), pick($own_role, $own_role, 'visitor_x'));
	inspect($session);
	litter($session);
	return $session;
}

sub request_cancel
{
	my ($key) = @_;
	my $socket = open_socket();
	transmit($socket, pack('N n n', 8 + length $key, 1234, 5678), $key);
	hang_up($socket);
	return;
}

# Run something that must fail with this SQLSTATE.
sub expect_error
{
	my ($state, $code) = @_;
	die "wrong success, where $state was due\n" if eval { $code->(); 1 };
	die $@ unless $@ =~ /^failed with $state /;
	return;
}

sub administer
{
	my $session = log_in('postgres', 'visitor_admin');
	ask($session, $_) foreach @_;
	return;
}

# Parked processes take no room, so they must give way to these.
sub fill_server
{
	my $role = pick(qw(visitor_x visitor_y));
	my $admitted = 0;
	expect_error('53300', sub { $admitted++ while log_in('postgres', $role) });
	die "failed to find room for more than $admitted\n" if $admitted < $LEAST_ROOM;
	return;
}

my %kinds = (
	plain => sub { transmit(enter()->{socket}, pack('a N', 'X', 4)) },
	abrupt => \&enter,
	silent => \&open_socket,
	unparkable => sub {
		my $session = log_in('postgres', $own_role);
		ask($session, $server eq 'standby' ? 'BEGIN' : pick('BEGIN', 'LISTEN mine', 'CREATE TEMP TABLE mine ()'));
	},
	impostor => sub {
		expect_error('28P01', sub { log_in('postgres', $own_role, 'of nobody') });
	},
	cancelled => sub {
		my $session = enter();
		transmit($session->{socket}, Query('SELECT pg_sleep(3600)'));

		# A request that comes before the query has started does nothing.
		request_cancel($session->{key}) until IO::Select->new($session->{socket})->can_read(0.02);
		expect_error('57014', sub { await_reply($session) });
	},
	late_cancel => sub {
		my $session = enter();
		transmit($session->{socket}, Query('SELECT pg_sleep(0.03)'));
		request_cancel($session->{old_key}) if $session->{old_key};
		await_reply($session);
	},
	crowd => \&fill_server,
	reload => sub { administer('SELECT pg_reload_conf()') },
	rebuild => sub {
		administer(
			'DROP DATABASE IF EXISTS fair' . pick('', ' (FORCE)'),
			'CREATE DATABASE fair STRATEGY ' . pick(qw(file_copy file_copy file_copy wal_log)));
	});

my @deck = (
	('plain') x 20, (qw(abrupt late_cancel)) x 5, (qw(silent cancelled)) x 2, qw(unparkable impostor),
	$number == 1 ? qw(crowd reload) : $server eq 'primary' ? 'rebuild' : ());

# Replay cancels readers, the other visitor fills the server, and "fair" comes and goes.
sub is_thwarted
{
	my ($failure) = @_;
	return 1 if $server eq 'standby' && $failure =~ /^failed with (40001|40P01) /;
	return 1 if $number != 1 && $failure =~ /^failed with 53300 remaining connection slots/;

	# A copy of a database turns away a client that is slow to log in on a reused process.
	return 1 if $failure =~ /^failed with 55000 database "template1" is not currently accepting/;
	return $last_database eq 'fair' && $failure =~ /^failed with (3D000|55000|57P01|57P04) /;
}

my @due;
until ($stopping && $visits >= @deck)
{
	# What one visit meets does not change what the next one sends.
	srand($seed + $visits++);
	@due = shuffle @deck unless @due;
	my $kind = shift @due;

	my $start = time;
	($reused, $last_database) = (0, '');
	my $outcome = eval { $kinds{$kind}->(); $reused ? 'reused' : 'new' } // $@ =~ s/\s+/ /gr;
	hang_up($sockets[0]) while @sockets;
	$outcome = "thwarted and $outcome" if is_thwarted($outcome);
	printf "%.6f %.6f %s %s\n", $start, time, $kind, $outcome;
	sleep rand 0.03;
}
