
# Copyright (c) 2026, The Abreast Project

# Aligned allocation, and the layout of the hot arrays whatever the settings.

use strict;
use warnings FATAL => 'all';

use AbreastTest;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_primary('main', "shared_preload_libraries = 'test_abreast'");
declare_function($node,
	'test_shmem_allocate(text, bigint, bigint) RETURNS bigint');
declare_function($node, 'test_unaligned_chunks(int) RETURNS int');

sub sql { return $node->safe_psql('postgres', shift); }

sub restart_with
{
	$node->append_conf('postgresql.conf', join("\n", @_));
	$node->restart;
	return;
}

sub sharing_lines
{
	return sql(
		"SELECT string_agg(name, ', ' ORDER BY name) FROM abreast_shmem_layout
		 WHERE neighbours_share_line");
}

foreach my $alignment (1, 64, 128, 4096, 2 * 1024 * 1024)
{
	my $named = "test_shmem_allocate('test $alignment', 1000, $alignment)";
	my $address = sql("SELECT $named");
	is($address % $alignment, 0, "a struct is aligned to $alignment");
	is(sql("SELECT $named"), $address, 'and is found there again');
	is( sql("SELECT size, allocated_size FROM pg_shmem_allocations
			 WHERE name = 'test $alignment'"),
		'1000|' . ($alignment <= 128 ? 1024 : 1024 + $alignment - 128),
		'and its padding is shown');
	is(sql("SELECT test_shmem_allocate('', 1000, $alignment) % $alignment"),
		0, "anonymous space is aligned to $alignment");
}
is( sql("SELECT count(*) FROM pg_shmem_allocations a, pg_shmem_allocations b
		 WHERE a.off < b.off AND a.off + a.size > b.off"),
	0,
	'no allocations overlap');

foreach my $case (
	[ 8, 0, qr/invalid shared memory alignment 0/ ],
	[ 8, 96, qr/must be a power of two/ ],
	[ 8, 2**40, qr/must be a power of two, and at most/ ],
	[ 2**40, 4096, qr/not enough shared memory/ ])
{
	my ($size, $alignment, $error) = @$case;
	my (undef, undef, $stderr) = $node->psql('postgres',
		"SELECT test_shmem_allocate('bad', $size, $alignment)");
	like($stderr, $error, "$size bytes aligned to $alignment are refused");
}
is(sql("SELECT count(*) FROM pg_shmem_allocations WHERE name = 'bad'"),
	0, 'and leave nothing behind');

is(sql('SELECT test_unaligned_chunks(6)'),
	0, 'the chunks of a parallel context start on cache lines');
cmp_ok(sql('SELECT test_unaligned_chunks(1000)'),
	'>', 0, 'and still fit when there are too many to pad');
cmp_ok(server_count($node, 'separate_cache_lines', "chunks_$_"), '>', 0, "$_ counted")
  foreach qw(aligned unaligned);

foreach my $connections (90, 91, 400, 401)
{
	restart_with(
		"max_connections = $connections",
		"track_activity_query_size = 1$connections");
	is(sql('SELECT max(line_offset) FROM abreast_shmem_layout'),
		0, "$connections connections: every allocation starts a line");
	is(sharing_lines(), '',
		"$connections connections: no neighbours share a line");

	# Both arrays have a slot for each process, so this checks the strides.
	is( sql("SELECT count(*), count(DISTINCT size::float8 / stride)
			 FROM abreast_shmem_layout WHERE name IN ('Backend Status Array',
			   'Backend Activity Buffer', 'Fast-Path Lock Array')"),
		'3|1',
		"$connections connections: the strides are the real ones");
}

# Whoever walks the padded arrays must find each backend's own entry.
my @sessions = map { open_session($node) } 1 .. 3;
foreach my $session (@sessions)
{
	$session->query_safe(
		"BEGIN; SELECT $session->{pid} FROM pg_am LIMIT 0");
}
is( sql("SELECT count(*) FROM pg_stat_activity a JOIN pg_locks l USING (pid)
		 WHERE query LIKE 'SELECT ' || pid || ' %'
		   AND fastpath AND relation = 'pg_am'::regclass"),
	3,
	'each backend has its own status and fast-path locks');
$_->quit foreach @sessions;

# A MultiXact slot that was set must still be cleared, or it holds VACUUM back.
sql('CREATE TABLE shared_row AS SELECT 1 AS k');
@sessions = map { open_session($node) } 1 .. 2;
$_->query_safe('BEGIN; SELECT FROM shared_row FOR SHARE') foreach @sessions;
$_->query_safe('SELECT FROM shared_row FOR SHARE; COMMIT') foreach @sessions;
is( sql("VACUUM FREEZE shared_row;
		 SELECT mxid_age(relminmxid) FROM pg_class WHERE relname = 'shared_row'"
	),
	0,
	'a commit clears the MultiXact slots that it set');
$_->quit foreach @sessions;

restart_with('abreast.separate_cache_lines = off', 'abreast.fast_path_lock_slots = 0');
like(
	sharing_lines(),
	qr/Backend Activity Buffer, Backend Status Array, Fast-Path Lock Array/,
	'with the setting off, the arrays are packed as in stock');
cmp_ok(sql('SELECT test_unaligned_chunks(6)'), '>', 0, 'and so are chunks');

done_testing();
