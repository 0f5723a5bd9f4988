
# Copyright (c) 2026, The Abreast Project

# Collapsing shared memory into huge pages.

use strict;
use warnings FATAL => 'all';

use AbreastTest;
use PostgreSQL::Test::Utils;
use Test::More;
use Time::HiRes qw(usleep);

use constant MB => 1024 * 1024;

my $node = start_primary(
	'main',
	'shared_buffers = 256MB',
	'bgwriter_delay = 10ms',
	'restart_after_crash = on');

sub state_of
{
	my ($expression) = @_;
	return $node->safe_psql('postgres',
		"SELECT $expression FROM abreast_huge_pages");
}

sub eventually
{
	my ($condition) = @_;
	return $node->poll_query_until('postgres',
		"SELECT $condition FROM abreast_huge_pages");
}

# A field of /proc/PID/smaps for the main shared memory, and its address.
sub mapping_of
{
	my ($pid, $field) = @_;
	my $smaps = slurp_file("/proc/$pid/smaps");
	my ($address, $kb) =
	  $smaps =~ m{^\w*(\w{7})-\w+ rw-s .* /dev/zero.*\n(?s:.*?)^$field:\s*(\d+)}m
	  or die 'no shared mapping';
	return { low_bits => hex $address, bytes => $kb * 1024 };
}

my $failure = qr/could not collapse shared memory/;

plan skip_all => 'this system cannot collapse, or has reserved huge pages'
  if state_of('status, page_size') ne 'on|' . 2 * MB;
$node->poll_query_until('postgres',
	"SELECT sum(server) > 0 FROM abreast_counters WHERE mechanism = 'collapse_huge_pages'"
) or die 'the background writer made no attempt';

my $session = open_session($node);
my $aligned = mapping_of($session->{pid}, 'Size')->{low_bits} % (2 * MB) == 0;
plan skip_all => 'the kernel refuses to collapse'
  if $aligned && $node->log_contains($failure);
ok($aligned, 'the mapping is aligned');

# Write to the pool while it is being collapsed.
$node->safe_psql(
	'postgres', q{
	CREATE UNLOGGED TABLE t (id int PRIMARY KEY, n int, filler char(900)) WITH (fillfactor = 50);
	INSERT INTO t SELECT i, 0, '' FROM generate_series(1, 30000) i});
$node->pgbench(
	'--no-vacuum --client=3 --transactions=500 --random-seed=' . test_seed(),
	0,
	[qr{processed: 1500/1500}],
	[qr/^/],
	'updates',
	{
		'052_update' =>
		  "\\set id random(1, 30000)\nUPDATE t SET n = n + 1 WHERE id = :id;\n"
	});
ok(eventually('huge_bytes >= 58 * 2^20'), 'buffers in use become huge');
is( $session->query_safe(
		"SELECT count(*), sum(n), bt_index_check('t_pkey', true) FROM t"),
	'30000|1500|',
	'and keep their contents');
is(state_of('resident_bytes < 110 * 2^20 AND huge_bytes <= resident_bytes'),
	't', 'the rest of the pool is not committed');
cmp_ok(server_count($node, 'collapse_huge_pages', 'collapsed'),
	'>=', 29, 'ranges are counted');
$session->quit;

$session = open_session($node);
$session->query_safe('SELECT count(*) FROM t');
cmp_ok(mapping_of($session->{pid}, 'ShmemPmdMapped')->{bytes},
	'>=', 50 * MB, 'a backend maps them as huge pages');
$session->quit;

# Two sessions are too many.
$session = open_session($node);
my $other = open_session($node);
$session->query_safe('ALTER SYSTEM SET abreast.collapse_max_sessions = 1');
$node->reload;
$node->poll_query_until('postgres',
	"SELECT current_setting('abreast.collapse_max_sessions') = '1'")
  or die 'no reload';
$session->query_safe('CREATE UNLOGGED TABLE crowd (LIKE t)');
$session->query_safe('INSERT INTO crowd SELECT * FROM t LIMIT 10000');

sub await_postponements
{
	my ($count) = @_;
	return $node->poll_query_until('postgres',
		"SELECT server >= $count FROM abreast_counters WHERE counter = 'postponed'"
	);
}

ok(await_postponements(1), 'with too many sessions, attempts are postponed');
my $crowded = state_of('huge_bytes');
await_postponements(server_count($node, 'collapse_huge_pages', 'postponed') + 2);
is(state_of('status, huge_bytes'),
	"too many sessions|$crowded", 'and nothing is collapsed');
is(scalar(() = slurp_file($node->logfile) =~ /there are over 1 sessions/g),
	1, 'that is logged once');

# Only the background writer asks the kernel what is in memory (COLLAPSE_HUGE_PAGES-8).
my $counter = $node->safe_psql('postgres',
	"SELECT pid FROM pg_stat_activity WHERE backend_type = 'background writer'");
my $query = 'SELECT resident_bytes FROM abreast_huge_pages';
kill 'STOP', $counter;
usleep(1000) until slurp_file("/proc/$counter/stat") =~ /\) T /;
my $resident = $session->query($query);
$session->query('INSERT INTO crowd SELECT * FROM t LIMIT 2000');
my $unchanged = $session->query($query);
kill 'CONT', $counter;
is($unchanged, $resident, 'reading the view counts nothing');
ok(eventually("resident_bytes >= $resident + 2^20"),
	'the count goes on while collapsing is postponed');

$_->quit for $session, $other;
ok(eventually("huge_bytes >= $crowded + 4 * 2^20"),
	'the work goes on when they have left');
$node->safe_psql('postgres', 'ALTER SYSTEM RESET abreast.collapse_max_sessions');
$node->reload;

SKIP:
{
	skip 'no injection points', 4 unless have_injection_points();

	my $point = "'abreast-collapse-refused'";
	$node->safe_psql('postgres',
		"SELECT injection_points_attach($point, 'notice')");
	my $failed = server_count($node, 'collapse_huge_pages', 'failed');
	my $huge = state_of('huge_bytes');

	# Use the pool a little at a time, so that few ranges share the attempts.
	my $grow = 'INSERT INTO u SELECT * FROM t LIMIT';
	$node->safe_psql('postgres', 'CREATE UNLOGGED TABLE u (LIKE t)');
	$node->poll_query_until('postgres',
			"WITH more AS ($grow 400) SELECT server > $failed FROM abreast_counters "
		  . "WHERE mechanism = 'collapse_huge_pages' AND counter = 'failed'")
	  or die 'no attempt failed';
	ok(eventually('refused_bytes > 0'), 'a range is given up');

	# The kernel may have refused that range already, for a busy page.
	cmp_ok(server_count($node, 'collapse_huge_pages', 'failed'),
		'>=', 5, 'after five attempts');

	$node->safe_psql('postgres',
		"SELECT injection_points_detach($point); $grow 10000");
	ok(eventually("huge_bytes >= $huge + 4 * 2^20"), 'others still succeed');
	is(scalar(() = slurp_file($node->logfile) =~ /$failure/g),
		1, 'only the first failure is logged');
}

my $offset = -s $node->logfile;
my $writer = $node->safe_psql('postgres',
	"SELECT pid FROM pg_stat_activity WHERE backend_type = 'background writer'"
);
kill 'KILL', $writer;
$node->wait_for_log(qr/ready to accept connections/, $offset);
ok(eventually('huge_bytes BETWEEN 1 AND 50 * 2^20'),
	'after a crash, it starts again on the new memory');

$node->safe_psql('postgres', 'CREATE ROLE visitor');
my (undef, undef, $error) = $node->psql('postgres',
	'SET ROLE visitor; SELECT abreast_huge_pages_state()');
like($error, qr/permission denied/, 'the state is for monitoring roles');

for my $case (
	[ 'shared_memory_type = sysv', 'unsupported', 'shared_memory_type is not mmap' ],
	[ "shared_memory_type = mmap\nhuge_pages = off", 'off', 'huge_pages is off' ],
	[ "huge_pages = try\nabreast.collapse_huge_pages = off", 'off' ])
{
	my ($settings, $status, $reason) = @$case;
	$node->append_conf('postgresql.conf', $settings);
	$node->restart;
	$node->safe_psql('postgres', 'SELECT pg_sleep(0.1)');
	is( state_of('status, huge_bytes') . '|'
		  . server_count($node, 'collapse_huge_pages', 'collapsed'),
		"$status||0",
		'nothing is done with ' . ($settings =~ s/.*\n//r));
	ok($node->log_contains(qr/collapse_huge_pages \($reason\)/), 'and the log says why') if $reason;
}

done_testing();
