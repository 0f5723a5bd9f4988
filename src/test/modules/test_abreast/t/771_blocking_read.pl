
# Copyright (c) 2026, The Abreast Project

# A backend that sleeps in recv() wakes for all that stock's wait does.

use strict;
use warnings FATAL => 'all';

use AbreastTest;
use Fcntl qw(O_WRONLY);
use IO::Socket::UNIX;
use ParkedClient;
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;
use Time::HiRes qw(usleep);
use WireClient;

# On a Unix socket, whether a read blocks depends on the client's timing.
BEGIN { $PostgreSQL::Test::Utils::use_unix_sockets = 0; }

my ($libc) = (run_command([ 'sh', '-c', 'getconf GNU_LIBC_VERSION' ]))[0] =~ /^glibc 2\.(\d+)/;
plan skip_all => 'reads block only on Linux with glibc 2.32 or later'
  unless $^O eq 'linux' && ($libc // 0) >= 32;

# Any timer would end a read, and so make up for a wake-up that was lost.  These
# settings and quietly() see to it that none is running.
my $socket_folder = PostgreSQL::Test::Utils::tempdir_short;
my $node = start_primary(
	'main',
	"unix_socket_directories = '$socket_folder'",
	'abreast.plan_cache_entries = 0',
	'abreast.executor_reuse = off',
	'abreast.expression_cache = off',
	'abreast.malloc_policy = off',
	'authentication_timeout = 600');
declare_function($node, $_)
  foreach (
	'test_latch_state(pid int) RETURNS text',
	'test_set_latch(pid int) RETURNS void',
	'test_socket_blocks() RETURNS bool',
	'test_postmaster_pipe() RETURNS int',
	'test_replace_comm_methods() RETURNS void',
	'test_run_thread() RETURNS void',
	'test_handle_sigusr2() RETURNS void',
	'test_stop_at(point text) RETURNS void');
$node->safe_psql('postgres', 'CREATE TABLE t (n int)');

my %transports = (plain => $node->connstr('postgres') . ' sslmode=disable');
$transports{TLS} = start_tls($node) if check_pg_config('#define USE_OPENSSL 1');

# It adds nothing to the server's count of blocking reads.
sub new_observer
{
	my ($server) = @_;
	my $session = open_session($server);
	$session->query_safe('SET abreast.wait_before_read = off');
	return $session;
}
my $observer = new_observer($node);

sub blocking_reads
{
	return $observer->query_safe('SELECT server FROM abreast_counters '
		  . "WHERE mechanism = 'wait_before_read' AND counter = 'reads_blocking'");
}

# Run SQL so that no statistics are left for a timer to flush.
sub quietly
{
	my ($session, $sql) = @_;
	my $and = $session->isa('WireClient') ? ';' : '\;';
	return $session->query_safe("SELECT pg_stat_force_next_flush() $and $sql") =~ s/^\n//r;
}

sub process_state
{
	my ($session) = @_;
	return (slurp_file("/proc/$session->{pid}/stat") =~ /.*\) (\S)/s)[0];
}

# Where a backend falls asleep with its latch clear: in a "read" or a "wait".
sub sleeps_in
{
	my ($session) = @_;
	my $state;
	wait_until(
		'the backend slept with its latch clear',
		sub {
			return 0 if process_state($session) ne 'S';
			$state = $observer->query_safe("SELECT test_latch_state($session->{pid})");
			return $state eq 'read' || $state eq 'wait';
		});
	return $state;
}

sub send_requests
{
	my ($session) = @_;
	$session->query_safe(';') foreach 1 .. 10;
	return $session;
}

# Leave a session's backend asleep in recv().
sub block
{
	my ($session) = @_;

	# An interrupt may have left statistics.
	quietly($session, 'SELECT');
	for (1 .. 5)
	{
		return $session if sleeps_in(send_requests($session)) eq 'read';
	}
	die 'the backend does not block';
}

sub new_psql
{
	my ($transport) = @_;
	my $session =
	  $node->background_psql('postgres', connstr => $transports{$transport}, on_error_stop => 0);
	$session->{pid} = quietly($session, 'SELECT pg_backend_pid()');
	return $session;
}

sub new_client
{
	my ($server) = @_;
	return ParkedClient->login($server // $node);
}

# Do something, and wait until a session's backend logs a message.
sub logs_ok
{
	my ($session, $message, $name, $action, $server) = @_;
	$server //= $node;
	my $offset = -s $server->logfile;
	$action->();
	ok($server->wait_for_log(qr/\[$session->{pid}\].*$message/, $offset), $name);
	return;
}

sub next_message
{
	my ($client) = @_;
	my ($type, $length) = unpack('a N', $client->read_bytes(5));
	return $type . $client->read_bytes($length - 4);
}

foreach my $transport (sort keys %transports)
{
	my $session = block(new_psql($transport));
	my $pid = $session->{pid};
	my $before = blocking_reads();
	sleeps_in(send_requests($session));
	cmp_ok(blocking_reads() - $before, '>=', 10, "$transport: each request is read by blocking");
	is( $observer->query_safe("SELECT state, wait_event FROM pg_stat_activity WHERE pid = $pid"),
		'idle|ClientRead',
		"$transport: the session shows as waiting for its client");
	is(quietly($session, "SELECT length('" . 'x' x 100_000 . "')"),
		100_000, "$transport: a message that takes many reads arrives");

	block($session);
	$observer->query_safe("SELECT test_set_latch($pid)");
	is(sleeps_in($session), 'wait', "$transport: another process wakes it by its latch");

	block($session);
	$observer->query_safe("SELECT pg_cancel_backend($pid)");
	is(sleeps_in($session), 'wait', "$transport: a cancel wakes it");
	is(quietly($session, 'SELECT 1'), 1, "$transport: and spares the next statement");

	quietly($session, 'LISTEN news');
	quietly($session, 'SET trace_notify = on');
	quietly($session, 'SET log_min_messages = debug4');
	logs_ok(
		block($session), 'ProcessIncomingNotify: done',
		"$transport: a notification wakes it",
		sub { $observer->query_safe('NOTIFY news') });
	my $columns = join(', ', map { "c$_ int" } 1 .. 1500);
	logs_ok(
		block($session),
		'sinval catchup complete',
		"$transport: it catches up with invalidations",
		sub { $observer->query_safe("CREATE TABLE wide ($columns); DROP TABLE wide;") });
	quietly($session, 'RESET log_min_messages');
	logs_ok(
		block($session),
		'terminating connection due to administrator command',
		"$transport: it can be terminated",
		sub { $observer->query_safe("SELECT pg_terminate_backend($pid)") });
	$session->quit;

	foreach my $case (
		[ 'SET idle_session_timeout = 500', 'idle-session timeout' ],
		[
			'BEGIN \; SET idle_in_transaction_session_timeout = 500',
			'idle-in-transaction timeout'
		],
		[ 'BEGIN \; SET transaction_timeout = 500', 'transaction timeout' ])
	{
		my ($sql, $message) = @$case;
		$session = block(new_psql($transport));
		$before = blocking_reads();
		logs_ok(
			$session,
			"due to $message",
			"$transport: the $message ends it",
			sub { start_query($session, $sql) });
		cmp_ok(blocking_reads(), '>', $before, "$transport: and it was in a blocking read");
		$session->quit;
	}
}

{
	my $client = new_client();
	quietly($client, 'LISTEN news');
	block($client);
	foreach my $payload (qw(first second))
	{
		$observer->query_safe("NOTIFY news, '$payload'");
		like(next_message($client), qr/^A.*news\0$payload\0/s,
			"the $payload notification reaches a silent client");
	}
	is(sleeps_in($client), 'wait', 'a backend that signals keep waking waits as stock does');
}

{
	my $client = new_client();
	my $pid = $client->{pid};
	my $query = Query('SELECT pg_stat_force_next_flush(), 42');
	block($client)->send_bytes(substr($query, 0, 9, ''));
	is(sleeps_in($client), 'read', 'it blocks for the rest of a message');
	$observer->query_safe("SELECT test_set_latch($pid)");
	is(sleeps_in($client), 'wait', 'is woken there');
	is(rows_of($client->exchange($query)), '|42', 'and loses none of it');

	quietly($client, 'SELECT test_handle_sigusr2()');
	block($client);
	kill('USR2', $pid);
	is(sleeps_in($client), 'wait', "an extension's own handler wakes it by the latch");

	block($client);
	quietly($client, "COPY t FROM PROGRAM 'echo 1'");
	is(sleeps_in($client), 'read', 'a program that it runs leaves the socket alone');

	$client->query_safe("SELECT pg_stat_force_next_flush(), test_set_latch($pid)");
	is(sleeps_in($client), 'read', 'a latch that was set earlier is reset before it blocks');

	# The client does not read the reply, which is larger than the socket's buffer.
	block($client)->send_bytes(Query("SELECT repeat('x', 1000) FROM generate_series(1, 100000)"));
	wait_until('it waited to write',
		sub { $observer->query_safe("SELECT test_wait_event($pid)") eq 'ClientWrite' });
	logs_ok(
		$client,
		'terminating connection due to administrator command',
		'a write never blocks',
		sub { $observer->query_safe("SELECT pg_terminate_backend($pid)") });
}

{
	my $client = block(new_client());
	$client->send_bytes(Query('COPY t FROM STDIN'));
	like(next_message($client), qr/^G/, 'a COPY starts');
	$client->send_bytes('d' . Packet("2\n"));
	is(sleeps_in($client), 'read', 'it blocks for more data');
	logs_ok(
		$client,
		'terminating connection due to administrator command',
		'and can be terminated there',
		sub { $observer->query_safe("SELECT pg_terminate_backend($client->{pid})") });
}

{
	my $client = block(new_client());
	$client->send_bytes(map { Query("SELECT $_") } 1 .. 100);
	is( join(' ', map { rows_of($client->exchange()) } 1 .. 100),
		join(' ', 1 .. 100),
		'a client that pipelines gets all its answers');

	# Signals and latches arrive at every point of the protocol.
	my $pid = $client->{pid};
	my $wrong = 0;
	foreach my $n (1 .. 300)
	{
		$client->query_safe(';') foreach 0 .. $n % 20;
		$client->send_bytes(Query("SELECT $n"));
		$n % 2 ? kill('USR1', $pid) : $observer->query_safe("SELECT test_set_latch($pid)");
		$wrong++ if rows_of($client->exchange()) != $n;
	}
	is($wrong, 0, 'and so does one whose backend is woken again and again');

	block($client)->{socket}->close;
	ok(wait_for_exit($pid), 'a closed connection ends the read');
}

foreach my $case (
	[ 'SET abreast.wait_before_read = off', 'the setting' ],
	[ 'SELECT test_replace_comm_methods()', 'an extension that talks to the client' ],
	[ 'SELECT test_run_thread()', 'a second thread' ])
{
	my ($sql, $what) = @$case;
	my $client = block(new_client());
	quietly($client, $sql);
	is(sleeps_in(send_requests($client)), 'wait', "$what stops the blocking");
	is(quietly($client, 'SELECT test_socket_blocks()'), 'f', 'and the socket is as in stock');
}

{
	my $client = new_client();
	my $mode = 'SELECT test_socket_blocks()';
	is(quietly(block($client), "LOAD 'plpgsql'; $mode"), 't', 'most libraries change nothing');
	is(quietly(block($client), "LOAD 'postgres_fdw'; $mode"),
		'f', 'one that can reach the socket finds it as in stock at once');
	is(sleeps_in(send_requests(send_requests($client))), 'wait', 'and for good');
}

{
	my $client = ParkedClient->login($node, replication => 'database');
	is(sleeps_in(send_requests($client)), 'wait', 'a replication connection never blocks');
}

{
	my $client = block(new_client());
	quietly($client, 'SET abreast.executor_reuse = on');
	$client->exchange(Parse('s', 'SELECT pg_stat_force_next_flush(), 1'),
		(map { (Bind('s', []), Execute()) } 1 .. 20), Sync());
	ok(wait_until('the timer ran out', sub { sleeps_in($client) eq 'wait' }),
		'the timer of the caches is set before a blocking read');
}

# Linux wakes the reader of a Unix socket when its peer takes a reply.  This client
# takes each only when the backend sleeps, and then lets it fall asleep again.
{
	my $socket = IO::Socket::UNIX->new(Peer => "$socket_folder/.s.PGSQL." . $node->port)
	  or die "could not connect: $!";
	my $client = bless({ socket => $socket }, 'ParkedClient')->start->finish;
	my $sleeps =
	  sub { (slurp_file("/proc/$client->{pid}/status") =~ /^voluntary_\w+:\s*(\d+)/m)[0] };
	quietly($client, 'SELECT');
	my $before = $sleeps->();
	for (1 .. 200)
	{
		$client->send_bytes(Query(';'));
		usleep(100) until process_state($client) eq 'S';
		$client->read_reply;
		usleep(100) until process_state($client) eq 'S';
	}
	cmp_ok($sleeps->() - $before, '<', 230, 'a slow client on a Unix socket wakes it once a request');

	# Now it leaves the replies where they are.
	$before = blocking_reads();
	for (1 .. 100)
	{
		$client->send_bytes(Query(';'));
		usleep(100) until process_state($client) eq 'S';
	}
	cmp_ok(blocking_reads() - $before, '>', 10, 'reads block again once that has ended');
}

# Stop a backend at a point on its way into a blocking read.
sub stopped_at
{
	my ($point) = @_;
	my $client = new_client();
	quietly($client, "SELECT test_stop_at('abreast-read-$point')");
	until (process_state($client) eq 'T')
	{
		$client->query_safe(';');
		wait_until('it slept or stopped', sub { process_state($client) =~ /[ST]/ });
	}
	return $client;
}

my @points = have_injection_points() ? qw(switched chosen announced) : ();
foreach my $point (@points)
{
	my $client = stopped_at($point);
	$observer->query_safe("SELECT test_set_latch($client->{pid})");
	kill('CONT', $client->{pid});
	ok(sleeps_in($client), "$point: a latch that is set there is seen");

	$client = stopped_at($point);
	logs_ok(
		$client,
		'terminating connection due to administrator command',
		"$point: a signal that arrives there is seen",
		sub { kill($_, $client->{pid}) foreach qw(TERM CONT) });
}

{
	my $standby = start_standby($node, 'standby', 'max_standby_streaming_delay = 0', 'ssl = off');
	my $primary_observer = $observer;
	$observer = new_observer($standby);
	my $client = new_client($standby);
	quietly($client, 'BEGIN; SELECT FROM t');
	logs_ok(
		block($client),
		'terminating connection due to conflict with recovery',
		'a conflict with recovery ends it',
		sub { $primary_observer->query_safe('BEGIN; LOCK t; COMMIT'); catch_up($node, $standby) },
		$standby);
	$observer->quit;
	$standby->stop;
	$observer = $primary_observer;
}

# A process that the postmaster has only just forked holds its pipe open, so
# that can outlast the signal of its death.  We hold it as such a process would.
{
	my @sessions = map { block(new_psql($_)) } sort keys %transports;
	my @stopped = map { stopped_at($_) } @points;
	my $end = "/proc/$sessions[0]{pid}/fd/" . $observer->query_safe('SELECT test_postmaster_pipe()');
	sysopen(my $pipe, $end, O_WRONLY) or die "$end: $!";

	my $offset = -s $node->logfile;
	$node->kill9;
	foreach my $session (@sessions)
	{
		wait_until('it had left the read', sub { sleeps_in($session) eq 'wait' });
		is(sleeps_in(send_requests($session)), 'wait', 'with no postmaster it blocks no more');
	}
	kill('CONT', map { $_->{pid} } @stopped);
	is(sleeps_in($_), 'wait', 'nor does one that was about to') foreach @stopped;
	$observer->quit;

	close $pipe;
	ok($node->wait_for_log(qr/\[$_->{pid}\].*unexpected postmaster exit/, $offset),
		'the death of the postmaster ends it')
	  foreach @sessions, @stopped;
	$_->quit foreach @sessions;
}

$node->append_conf('postgresql.conf',
	join("\n", parking_settings(), 'abreast.malloc_policy = on', 'abreast.malloc_release_delay = 1h'));

# A new postmaster frees the old one's shared memory, once its children have gone.
for (1 .. 10 * $PostgreSQL::Test::Utils::timeout_default)
{
	last if $node->start(fail_ok => 1);
	usleep(100_000);
	$node->stop('fast', fail_ok => 1);
}
$observer = new_observer($node);

{
	block(new_client())->leave;
	my $client = ParkedClient->reused($node);
	is(sleeps_in($client), 'wait', 'a reused process starts its session as a new one does');
	is(sleeps_in(send_requests($client)), 'read', 'and then blocks on its new socket');

  SKIP:
	{
		skip "the policy needs a recent glibc's malloc", 1
		  if $observer->query_safe('SELECT status FROM abreast_malloc') ne 'on';
		quietly($client, "SELECT length(repeat('x', 3000000))") foreach 1 .. 5;
		is(sleeps_in(send_requests($client)), 'wait', 'memory to give back needs a wait with a timeout');
	}
}
$observer->quit;
$node->stop;

SKIP:
{
	my @filter = ('/usr/bin/python3', 'with_syscall_filter', 'no-blocking');
	skip 'python3-seccomp is not installed', 3
	  if system('sh', '-c', '"$@" >/dev/null 2>&1', 'sh', @filter, 'true') != 0;

	system_or_bail(@filter, 'pg_ctl', '--wait', '--pgdata', $node->data_dir,
		'--log', $node->logfile, 'start');
	$node->_update_pid(1);
	$observer = new_observer($node);
	my $client = new_client();
	for (1 .. 30)
	{
		$client->query_safe(';');
		sleeps_in($client);
	}
	is(blocking_reads(), 0, 'under a filter that refuses the call, no read blocks');
	cmp_ok(session_count($client, 'wait_before_read', 'reads_skipped'),
		'>', 0, 'but reads are still left out');
	logs_ok(
		$client,
		'terminating connection due to administrator command',
		'and the backend can be terminated',
		sub { $observer->query_safe("SELECT pg_terminate_backend($client->{pid})") });
	$observer->quit;
	$node->stop;
}

done_testing();
