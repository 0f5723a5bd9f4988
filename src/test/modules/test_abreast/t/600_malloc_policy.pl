
# Copyright (c) 2026, The Abreast Project

# What malloc keeps, and when it gives it back.

use strict;
use warnings FATAL => 'all';

use AbreastTest;
use PostgreSQL::Test::Utils;
use Test::More;
use Time::HiRes qw(usleep);

use constant MB => 1024 * 1024;

delete @ENV{ 'GLIBC_TUNABLES', grep { /^MALLOC_/ } keys %ENV };

# What a session has repeatedly needed stays, unless a test shortens the delay.
my $node = start_primary(
	'main',
	'abreast.malloc_release_delay = 1d',
	'max_parallel_workers_per_gather = 0');
plan skip_all => "the policy needs a recent glibc's malloc"
  if $node->safe_psql('postgres', 'SELECT status FROM abreast_malloc') =~
  /unsupported|another allocator/;

declare_function($node, $_)
  for (
	'test_fill_context(kind text, block int, chunk int, n int) RETURNS bigint',
	'test_resize_chunk(old_size int, new_size int) RETURNS void',
	'test_churn_contexts(n int) RETURNS bigint',
	'test_malloc_maps(size int) RETURNS bool',
	'test_await_release() RETURNS void');
$node->safe_psql(
	'postgres', q{
	CREATE TABLE t AS SELECT i, md5(i::text) FROM generate_series(1, 20000) i;
	CREATE ROLE visitor;
	CREATE PROCEDURE fill(mb int) LANGUAGE plpgsql AS $$ BEGIN
		PERFORM test_fill_context('Generation', 32768, 4000, mb * 256);
	END $$;
	CREATE FUNCTION heap_mb() RETURNS bigint
		RETURN (SELECT heap_bytes >> 20 FROM abreast_malloc);
});

my $thresholds =
  'SELECT mmap_threshold >> 20, trim_threshold >> 20 FROM abreast_malloc';
my $soon = 'SET abreast.malloc_release_delay = 50';

# The output of some statements in a new session.  They are sent together, so
# that it does not wait, and give memory back, between them.
sub run
{
	my @statements = @_;
	return join ' ', split /\n+/,
	  $node->safe_psql('postgres', join(" \\; ", @statements));
}

sub maps
{
	my ($mb) = @_;
	return 'SELECT test_malloc_maps(' . $mb * MB . ')';
}

sub private_mb
{
	my ($session) = @_;
	slurp_file("/proc/$session->{pid}/status") =~ /^RssAnon:\s*(\d+) kB/m
	  or die 'no RssAnon';
	return $1 / 1024;
}

sub page_faults
{
	my ($session) = @_;
	return (split ' ', slurp_file("/proc/$session->{pid}/stat"))[9];
}

# Repeat an action until a session's private memory is below a limit.
sub shrinks_below
{
	my ($session, $limit, $action) = @_;
	my $deadline = time + $PostgreSQL::Test::Utils::timeout_default;
	while (time < $deadline)
	{
		return 1 if private_mb($session) < $limit;
		$action->();
	}
	return 0;
}

# The count of what contexts hold.  The functions fail if it is out.
for my $kind (qw(AllocSet Generation Slab Bump))
{
	is( run("SELECT test_fill_context('$kind', 8192, 100, 20000) > 2e6"),
		't', "$kind: small chunks are counted");
	is( run("SELECT test_fill_context('$kind', 16384, 5000, 100) > 4e5"),
		't', "$kind: large chunks are counted");
}
is( run('SELECT count(test_resize_chunk(a, b)) '
		  . 'FROM (VALUES (9000, 900000), (900000, 9000)) v(a, b)'),
	2,
	'resized blocks are counted');
is( run('SELECT abs(test_churn_contexts(2000)) <= 100 * 8192',
		'SELECT release_pending FROM abreast_malloc'),
	't t',
	'the first blocks of contexts are counted');

# Thresholds.  maps() asks glibc itself.
is(run($thresholds, maps(3), maps(5)),
	'4|8 f t', 'the thresholds start at work_mem');
is(run("SET work_mem = '16MB'", 'CALL fill(1)', maps(15), maps(17)),
	'f t', 'and follow it');
is(run("SET work_mem = '1GB'", $thresholds, maps(31), maps(33)),
	'32|64 f t', 'up to 32 MB');
is(run("SET work_mem = '32767kB'", 'CALL fill(1)', maps(31)),
	'f', 'also from just below that');
is( run("SET work_mem = '16MB'", $thresholds, 'RESET work_mem', $thresholds),
	'16|32 16|32',
	'they do not fall with work_mem');
is(run('CALL fill(12)', $thresholds, 'SELECT heap_mb() >= 12'),
	'16|32 t', 'freeing many small blocks raises them in time to keep them');
is(run($thresholds, maps(20), maps(20), 'CALL fill(6)', maps(20)),
	'4|8 t f f', "what glibc learns from a library's blocks is not lost");

# The limit.
is(run('CALL fill(80)', $thresholds, 'SELECT heap_mb() < 20'),
	'32|64 t', 'no more than the limit is kept');
is( run("SET abreast.malloc_keep_limit = '256MB'", 'CALL fill(80)',
		$thresholds, 'SELECT heap_mb() >= 80',
		'RESET abreast.malloc_keep_limit', $thresholds),
	'32|256 t 32|64',
	'a higher limit keeps more, until it is reset');
is( run("SET abreast.malloc_keep_limit = '4MB'",
		'CALL fill(12)', maps(20), maps(20), 'SELECT heap_mb() < 8'),
	't t t',
	'a lower limit holds glibc down too');
is( run("SET abreast.malloc_keep_limit = '2GB'", 'CALL fill(80)', 'SELECT heap_mb() >= 80'),
	't', 'the highest limit is accepted');
for my $setting ("keep_limit = '1GB'", 'policy = off', 'release_delay = 99')
{
	my (undef, undef, $error) =
	  $node->psql('postgres', "SET ROLE visitor; SET abreast.malloc_$setting");
	like($error, qr/permission denied/, "$setting needs privilege");
}

# A repeated sort.
sub faults_of_sorts
{
	my $sort = 'SELECT * FROM t ORDER BY md5 COLLATE "C" OFFSET 20000;';
	my $session = open_session($node);
	$session->query_safe($sort x 4);
	my $before = page_faults($session);
	$session->query_safe($sort x 5);
	my $faults = page_faults($session) - $before;
	$session->quit;
	return $faults;
}
cmp_ok(faults_of_sorts(), '<', 100, 'a repeated sort reuses its memory');

# Giving back.
for my $state ('SELECT', 'BEGIN')
{
	my $session = open_session($node);
	$session->query_safe("$state; CALL fill(0)");
	my $before = private_mb($session);
	$session->query_safe('CALL fill(24)') for 1 .. 2;
	$session->query_safe('SELECT');
	cmp_ok(private_mb($session), '>', $before + 20, "$state: memory is kept");

	# With its statistics flushed, the session has no other reason to wake.
	$session->query_safe(
		'SET abreast.malloc_release_delay = 500; CALL fill(24); '
		  . 'SELECT pg_stat_force_next_flush()');
	ok(shrinks_below($session, $before + 1, sub { usleep(10_000) }),
		"$state: an idle session gives it back");
	cmp_ok(session_count($session, 'malloc_policy', 'releases'),
		'>=', 2, "$state: and counts that");
	$session->quit;
}

my $busy = open_session($node);
my $base = private_mb($busy);
$busy->query_safe("CALL fill(24); CALL fill(24); $soon");
ok( shrinks_below($busy, $base + 8, sub { $busy->query_safe('CALL fill(2)') }),
	'a busy session gives back what it has stopped needing');
$busy->quit;

is( run("SET statement_timeout = '${PostgreSQL::Test::Utils::timeout_default}s'",
		"DO 'BEGIN CALL fill(24); $soon; PERFORM test_await_release(); END'",
		"SELECT session > 0 FROM abreast_counters WHERE counter = 'releases'"),
	't',
	'so does a process that waits on its latch');

# Standing aside.
sub is_stock
{
	my ($status) = @_;
	is( run('CALL fill(12)',
			'SELECT status, mmap_threshold, release_pending FROM abreast_malloc',
			maps(3)),
		"$status||f t",
		"$status: malloc is not touched");
	return;
}

{
	local $ENV{PGOPTIONS} = '-c abreast.malloc_policy=off';
	is_stock('off');
}
for my $variable (
	[ MALLOC_TRIM_THRESHOLD_ => MB ],
	[ GLIBC_TUNABLES => 'glibc.malloc.top_pad=4096' ])
{
	local $ENV{ $variable->[0] } = $variable->[1];
	$node->restart;
	is_stock('left to the environment');
}

$node->append_conf('postgresql.conf', "abreast.malloc_keep_limit = '2GB'");
$node->stop;
ok($node->start(fail_ok => 1), 'the server starts with the highest limit');
is(run('SHOW abreast.malloc_keep_limit'), '2GB', 'and has it');

SKIP:
{
	my ($jemalloc) = glob '/usr/lib/*/libjemalloc.so.2';
	skip 'jemalloc is not installed', 2 unless $jemalloc;

	local $ENV{LD_PRELOAD} = $jemalloc;
	$node->restart;
	ok($node->log_contains(qr/not in use: .*malloc_policy \(left to another allocator\)/),
		'with jemalloc, the start-up line says that the policy does nothing');
	is( run('CALL fill(12)',
			'SELECT status, mmap_threshold, release_pending, heap_bytes FROM abreast_malloc',
			"SELECT sum(server) FROM abreast_counters WHERE mechanism = 'malloc_policy'"),
		'left to another allocator||f| 0',
		'so does the view, and it does nothing');
}

done_testing();
