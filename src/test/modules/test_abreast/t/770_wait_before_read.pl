
# Copyright (c) 2026, The Abreast Project

# A backend that waits without first trying to read wakes for all that stock's does.

use strict;
use warnings FATAL => 'all';

use AbreastTest;
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;
use Time::HiRes qw(usleep);
use WireClient;

my $node = start_primary('main');
my %transports = (plain => $node->connstr('postgres'));
$transports{TLS} = start_tls($node) if check_pg_config('#define USE_OPENSSL 1');
my $observer = open_session($node);

# This keeps a session's reads from blocking.  t/771 tests those that do.
declare_function($node, 'test_replace_comm_methods() RETURNS void');
my $never_block = 'SELECT test_replace_comm_methods()';

# A counter of a session, which is then left waiting for its client.
sub count_and_wait
{
	my ($session, $counter) = @_;
	my $count = session_count($session, 'wait_before_read', $counter);
	wait_for_event($observer, $session->{pid}, 'ClientRead');
	return $count;
}

# Send each query only when the backend waits, until a sample has earned it a long
# run of waits that no read precedes.
sub prime
{
	my ($session) = @_;
	$session->query_safe($never_block);
	$session->{pid} = $session->query_safe('SELECT pg_backend_pid()');
	my $empty = count_and_wait($session, 'reads_empty');
	my $enough = $empty + 6;
	for (1 .. 5000)
	{
		return $session if count_and_wait($session, 'reads_empty') >= $enough;
	}
	die 'the backend takes no samples';
}

sub primed_session
{
	my ($transport) = @_;
	return prime(
		$node->background_psql('postgres', connstr => $transports{$transport}, on_error_stop => 0));
}

# Do something, and wait until a session's backend logs a message.
sub logs_ok
{
	my ($session, $message, $name, $action) = @_;
	my $offset = -s $node->logfile;
	$action->();
	ok($node->wait_for_log(qr/\[$session->{pid}\].*$message/, $offset), $name);
	return;
}

foreach my $transport (sort keys %transports)
{
	my $session = primed_session($transport);
	my $pid = $session->{pid};
	my $before = count_and_wait($session, 'reads_skipped');
	count_and_wait($session, 'reads_skipped') foreach 1 .. 4;
	is(count_and_wait($session, 'reads_skipped') - $before,
		5, "$transport: a client that waits for each reply costs no failed read");
	is($session->query_safe("SELECT length('" . 'x' x 100_000 . "')"),
		100_000, "$transport: a message that takes many reads arrives");

	$observer->query_safe("SELECT pg_cancel_backend($pid)");
	start_query($session, 'SELECT pg_sleep(1000)');
	wait_for_event($observer, $pid, 'PgSleep');
	logs_ok(
		$session,
		'canceling statement due to user request',
		"$transport: a cancel stops the statement that runs, and not the next",
		sub { $observer->query_safe("SELECT pg_cancel_backend($pid)") });
	finish_query($session);
	$session->{stderr} = '';

	$session->query_safe('LISTEN news; SET trace_notify = on; SET log_min_messages = debug4');
	wait_for_event($observer, $pid, 'ClientRead');
	logs_ok(
		$session, 'ProcessIncomingNotify: done',
		"$transport: a notification wakes it",
		sub { $observer->query_safe('NOTIFY news') });
	$session->query_safe('SELECT');
	wait_for_event($observer, $pid, 'ClientRead');
	my $columns = join(', ', map { "c$_ int" } 1 .. 1500);
	logs_ok(
		$session,
		'sinval catchup complete',
		"$transport: it catches up with invalidations",
		sub { $observer->query_safe("CREATE TABLE wide ($columns); DROP TABLE wide;") });
	$session->query_safe('RESET log_min_messages');
	wait_for_event($observer, $pid, 'ClientRead');
	logs_ok(
		$session,
		'terminating connection due to administrator command',
		"$transport: it can be terminated",
		sub { $observer->query_safe("SELECT pg_terminate_backend($pid)") });
	$session->quit;

	# The timer starts with the wait that follows the statement.
	foreach my $case (
		[ 'SET idle_session_timeout = 10', 'idle-session timeout' ],
		[
			'BEGIN \; SET idle_in_transaction_session_timeout = 10',
			'idle-in-transaction timeout'
		])
	{
		my ($sql, $message) = @$case;
		$session = primed_session($transport);
		logs_ok($session, $message, "$transport: the $message ends it",
			sub { start_query($session, $sql) });
		$session->quit;
	}
}

{
	my $client = prime(WireClient->new($node));
	$client->query_safe('LISTEN news');
	foreach my $payload (qw(first second))
	{
		$observer->query_safe("NOTIFY news, '$payload'");
		my ($type, $length) = unpack('a N', $client->_read(5));
		like($type . $client->_read($length - 4),
			qr/^A.*news\0$payload\0/s, "the $payload notification reaches a silent client");
	}

	$client->query_safe('SET abreast.wait_before_read = off');
	my $before = count_and_wait($client, 'reads_skipped');
	is(count_and_wait($client, 'reads_skipped'), $before, 'the setting turns it off');
}

# A client that is always one query ahead.  Each query is held up by a lock until
# the next has been sent.
{
	my $client = WireClient->new($node);
	$client->query_safe($never_block);
	my $before = session_count($client, 'wait_before_read', 'reads_skipped');
	$observer->query_safe('SELECT pg_advisory_lock(n) FROM generate_series(1, 40) n');
	print { $client->{socket} } Query('SELECT pg_advisory_xact_lock(1)');
	foreach my $n (1 .. 40)
	{
		usleep(1000)
		  until $observer->query_safe(
			"SELECT count(*) FROM pg_locks WHERE objid = $n AND NOT granted");
		print { $client->{socket} } Query("SELECT pg_advisory_xact_lock($n + 1)");
		$observer->query_safe("SELECT pg_advisory_unlock($n)");
		$client->exchange();
	}
	$client->exchange();
	cmp_ok(session_count($client, 'wait_before_read', 'reads_skipped') - $before,
		'<=', 5, 'a client that pipelines is read at once');
}

my @sessions = map { primed_session($_) } sort keys %transports;
$observer->quit;
my $offset = -s $node->logfile;
$node->kill9;
foreach my $session (@sessions)
{
	ok($node->wait_for_log(qr/\[$session->{pid}\].*unexpected postmaster exit/, $offset),
		'the death of the postmaster ends it');
	$session->quit;
}

# A new postmaster frees the old one's shared memory, once its children have gone.
for (1 .. 10 * $PostgreSQL::Test::Utils::timeout_default)
{
	last if $node->start(fail_ok => 1);
	usleep(100_000);
	$node->stop('fast', fail_ok => 1);
}
$node->stop;

done_testing();
