
# Copyright (c) 2026, The Abreast Project

# Which sessions keep freed memory between statements, and how much in all.

use strict;
use warnings FATAL => 'all';

use AbreastTest;
use List::Util qw(sum0);
use PostgreSQL::Test::Utils;
use Test::More;
use Time::HiRes qw(usleep);

delete @ENV{ 'GLIBC_TUNABLES', grep { /^MALLOC_/ } keys %ENV };

# With this delay, the passing of time gives nothing back.
my $node = start_primary(
	'main',
	'abreast.malloc_release_delay = 1d',
	'max_parallel_workers_per_gather = 0');

sub sql { return $node->safe_psql('postgres', shift); }

plan skip_all => "the policy needs a recent glibc's malloc"
  if sql('SELECT status FROM abreast_malloc') ne 'on';

declare_function($node,
	'test_fill_context(kind text, block int, chunk int, n int) RETURNS bigint');
sql(q{CREATE PROCEDURE fill(mb int) LANGUAGE plpgsql AS $$ BEGIN
		PERFORM test_fill_context('Generation', 32768, 4000, mb * 256);
	END $$});

declare_function($node, 'test_malloc_allowance(of_server bool) RETURNS bigint');
sql(q{CREATE VIEW allowances AS
	  SELECT test_malloc_allowance(false) AS session_bytes, test_malloc_allowance(true) AS server_bytes});

sub private_mb
{
	my ($session) = @_;
	slurp_file("/proc/$session->{pid}/status") =~ /^RssAnon:\s*(\d+) kB/m
	  or die 'no RssAnon';
	return $1 / 1024;
}

sub new_session
{
	my $session = open_session($node);
	$session->query_safe('CALL fill(0)');
	$session->{base} = private_mb($session);
	return $session;
}

# By how many megabytes some idle sessions have grown.  Once a session has
# answered again, it has dealt with what its last statement freed.
sub kept_mb
{
	my @sessions = @_;
	$_->query_safe('SELECT') for @sessions;
	return sum0 map { private_mb($_) - $_->{base} } @sessions;
}

sub allowance_mb
{
	my ($session, $column) = @_;
	return $session->query_safe("SELECT round($column / 2^20) FROM allowances");
}

sub faults_of
{
	my ($session, $statement) = @_;
	my $faults = sub { (split ' ', slurp_file("/proc/$session->{pid}/stat"))[9] };
	my $before = $faults->();
	$session->query_safe($statement);
	return $faults->() - $before;
}

sub set_server_limit
{
	my ($limit) = @_;
	sql("ALTER SYSTEM SET abreast.malloc_server_keep_limit = '$limit'");
	$node->reload;
	$node->poll_query_until('postgres',
		"SELECT current_setting('abreast.malloc_server_keep_limit') = '$limit'")
	  or die 'no reload';
	return;
}

# One large statement.
my @sessions = map { new_session() } 1 .. 12;
$_->query_safe("SELECT cardinality(array_agg(repeat('x', 1000))) FROM generate_series(1, 20000)")
  for @sessions;
cmp_ok(kept_mb(@sessions), '<', 12, 'sessions that ran one large aggregate keep nothing');
$_->quit for @sessions;

my $session = new_session();
$session->query_safe("DO 'BEGIN FOR i IN 1..3 LOOP CALL fill(20); PERFORM pg_sleep(0.01); END LOOP; END'");
cmp_ok(kept_mb($session), '<', 2, 'nor does one whose statement freed memory several times');
$session->quit;

$session = new_session();
$session->query_safe('CALL fill(2); CALL fill(2); CALL fill(40)');
cmp_ok(kept_mb($session), '<', 8, 'small repeated statements do not earn a large one its memory');
$session->quit;

# A wait for a lock.  In the second case a dictionary is loaded at the top of the
# heap, so that glibc cannot shrink it.
my $holder = open_session($node);
$holder->query_safe('SELECT pg_advisory_lock(1)');
for my $case (
	[ 'at the top of the heap', 'CALL fill(40)' ],
	[   'below a block in use',
		"PERFORM cardinality(array_agg(repeat('x', 4000))), to_tsvector('english', min('a')) "
		  . 'FROM generate_series(1, 20000)'
	])
{
	my ($where, $work) = @$case;
	$session = new_session();
	start_query($session, "DO \$\$ BEGIN $work; PERFORM pg_advisory_lock(1); END \$\$");
	wait_for_event($holder, $session->{pid}, 'advisory');

	my $deadline = time + $PostgreSQL::Test::Utils::timeout_default;
	usleep(10_000) while private_mb($session) > $session->{base} + 4 && time < $deadline;
	cmp_ok(private_mb($session), '<=', $session->{base} + 4,
		"a session that waits for a lock gives back what it freed $where");

	# It reports no wait while it trims the heap.
	wait_for_event($holder, $session->{pid}, 'advisory');
	is($holder->query_safe("SELECT granted FROM pg_locks WHERE pid = $session->{pid} AND locktype = 'advisory'"),
		'f', 'and goes on waiting');

	$holder->query_safe("SELECT pg_cancel_backend($session->{pid})");
	finish_query($session);
	$session->quit;
}
$holder->quit;

# Repeated statements.
set_server_limit('50MB');
@sessions = map { new_session() } 1 .. 4;
$_->query_safe('CALL fill(20); CALL fill(20); CALL fill(20)') for @sessions;
cmp_ok(kept_mb($sessions[0]), '>', 19, 'a session that repeats a statement keeps its memory');
cmp_ok(faults_of($sessions[0], 'CALL fill(20)'), '<', 100, 'and reuses it');
is(allowance_mb($sessions[0], 'session_bytes'), 20, 'as its allowance');
cmp_ok(kept_mb(@sessions), '<', 54, "all together keep to the server's limit");
is(allowance_mb($sessions[0], 'server_bytes'), 50, 'which is used up');
cmp_ok(session_count($sessions[3], 'malloc_policy', 'refusals'), '>', 0, 'refusals are counted');

# glibc alone would keep a block that is freed and needed again.
$session = new_session();
my $one_block = "SELECT test_fill_context('AllocSet', 8192, 8000000, 1);";
$session->query_safe($one_block x 3);
cmp_ok(faults_of($session, $one_block), '<', 100, 'a session that is refused keeps what it would on stock');
$session->quit;

shift(@sessions)->quit;
ok($node->poll_query_until('postgres', 'SELECT server_bytes < 31 * 2^20 FROM allowances'),
	'a session that ends returns its allowance');
$sessions[-1]->query_safe('CALL fill(20)');
cmp_ok(kept_mb($sessions[-1]), '>', 19, 'and another gets it');

$_->query_safe('SET abreast.malloc_release_delay = 20') for @sessions;
ok($node->poll_query_until('postgres', 'SELECT server_bytes = 0 FROM allowances'),
	'idle sessions return theirs');
cmp_ok(kept_mb(@sessions), '<', 3, 'with the memory');
$_->quit for @sessions;

set_server_limit('-1');
$session = new_session();
$session->query_safe("SET abreast.malloc_keep_limit = '1GB'; CALL fill(270); CALL fill(270)");
cmp_ok(allowance_mb($session, 'session_bytes'), '>', 260,
	"by default, the server's limit is no lower than a session's");
$session->quit;

done_testing();
