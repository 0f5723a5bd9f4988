
# Copyright (c) 2026, The Abreast Project

# The size cache on one server: its settings and views, and each way in which
# the storage manager changes a file.

use strict;
use warnings FATAL => 'all';

use AbreastSizes;
use AbreastTest;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_without_bgwriter('main', 'max_files_per_process = 64');
declare_test_file($node);
my $segment = segment_blocks($node);
my $folder = $node->data_dir . '/base/'
  . $node->safe_psql('postgres',
	"SELECT oid FROM pg_database WHERE datname = 'postgres'");

my $reader = open_session($node);
my $writer = open_session($node);
my $last_file = 4_000_000;

sub sql { return $node->safe_psql('postgres', shift); }

# A file of this size, which both sessions have open and the cache knows.
sub new_file
{
	my ($blocks) = @_;
	my $file = ++$last_file;
	on_file($writer, 'create', $file);
	on_file($writer, 'extend_to', $file, $blocks) if $blocks > 0;
	on_file($reader, 'size', $file);
	cached_blocks($reader, $file) eq $blocks or die "$file was not cached";
	return $file;
}

# The hits and misses of a query in the reader.
sub lookups
{
	my ($query) = @_;
	my $counts = "SELECT session FROM abreast_counters "
	  . "WHERE mechanism = 'size_cache_entries' AND counter IN ('hits', 'misses')";
	$reader->query_safe($counts);
	my @before = split /\n/, $reader->query_safe($counts);
	$reader->query_safe($query);
	my @after = split /\n/, $reader->query_safe($counts);
	return [ $after[0] - $before[0], $after[1] - $before[1] ];
}

sub resize_from_outside
{
	my ($file, $bytes) = @_;
	truncate("$folder/$file", $bytes) or die "could not truncate: $!";
	return;
}

subtest 'queries' => sub {
	sql(q{
		CREATE TABLE t (k int PRIMARY KEY, v text);
		CREATE UNLOGGED TABLE u (k int, v text);
		CREATE TABLE parts (k int PRIMARY KEY) PARTITION BY HASH (k);
		SELECT format('CREATE TABLE part_%s PARTITION OF parts '
					  'FOR VALUES WITH (MODULUS 100, REMAINDER %1$s)', i)
		FROM generate_series(0, 99) AS i \gexec
		INSERT INTO parts SELECT generate_series(1, 50);
	} . add_rows('t', 1000) . '; VACUUM t; ' . add_rows('u', 100));

	my %least_hits = (
		'SELECT v FROM t WHERE k = 7' => 2,
		'SELECT count(*) FROM u' => 2,
		'SELECT count(*) FROM parts' => 300);
	foreach my $query (sort keys %least_hits)
	{
		$reader->query_safe($query);
		my ($hits, $misses) = @{ lookups($query) };
		cmp_ok($hits, '>=', $least_hits{$query}, "hits: $query");
		is($misses, 0, "no misses: $query");
	}

	$reader->query_safe('CREATE TEMP TABLE mine (k int); TABLE mine');
	is_deeply(lookups('TABLE mine'), [ 0, 0 ], 'temporary tables stay out');

	# The maps' code reads the size that a lookup leaves in the SMgrRelation.
	my $index_only = 'SET enable_seqscan = off; SET enable_bitmapscan = off; '
	  . 'EXPLAIN (ANALYZE) SELECT k FROM t';
	like(sql($index_only), qr/Heap Fetches: 0\b/, "the map is read in session $_")
	  for 1 .. 2;
	is( sql(q{
			SELECT count(*) FILTER (WHERE blocks * current_setting('block_size')::int
										  = pg_relation_size(relation, fork)),
				   string_agg(fork, ' ' ORDER BY fork)
			FROM abreast_cached_sizes WHERE relation = 't'::regclass AND fork <> 'fsm'}),
		'2|main vm',
		'each fork has an entry of its own');
};

subtest 'changes' => sub {
	foreach my $case (
		[ 'extend_to', 5, 5 ],
		[ 'add_zeroes', 2, 5 ],
		[ 'add_zeroes', 20, 23 ],
		[ 'write_block', 4, 5 ],
		[ 'truncate_to', 1, 1 ],
		[ 'unlink', 0, 0 ])
	{
		my ($action, $n, $size) = @$case;
		my $file = new_file(3);
		on_file($writer, $action, $file, $n);
		is(cached_blocks($reader, $file), '', "$action $n removes the entry");
		is(on_file($reader, 'size', $file), $size, 'the size is right');
		is(cached_blocks($reader, $file), $size, 'and is stored');
	}

	sql('CHECKPOINT');
	is(cached_blocks($reader, $last_file),
		'', "the checkpointer's unlink removes the entry");

	my $file = new_file(3);
	on_file($writer, 'write_block', $file, 2);
	is(cached_blocks($reader, $file), 3, 'a write within the file keeps it');
	is_deeply(
		lookups(file_query('size_to_extend', $file)),
		[ 0, 0 ],
		'extension does not use it');

	on_file($writer, 'close', $file);
	unlink "$folder/$file" or die "could not unlink: $!";
	on_file($writer, 'create', $file);
	is(cached_blocks($reader, $file), '', 'creation removes it');
};

subtest 'missing files' => sub {
	my $file = new_file(3);
	on_file($writer, 'unlink_now', $file);
	on_file($reader, 'size', $file);
	is(cached_blocks($reader, $file), '', 'an unlinked file gets no entry');
	like(
		query_error($writer, file_query('size', $file)),
		qr/could not open file/,
		'and has no size');

	append_to_file("$folder/$file", '');
	is(on_file($writer, 'size', $file), 0, 'its absence is not remembered');

	on_file($writer, 'extend_to', $file, 2);
	on_file($reader, 'size', $file);
	is(on_file($writer, 'size', $file),
		2, "the old file's descriptor does not speak for the new one");

	# The same where the old file was not emptied first.
	$file = new_file(3);
	on_file($writer, 'close', $file);
	unlink "$folder/$file" or die "could not unlink: $!";
	on_file($writer, 'create', $file);
	on_file($reader, 'size', $file);
	is(on_file($writer, 'size', $file), 0, 'nor if it has blocks');
};

subtest 'segments' => sub {
	my $file = new_file(2 * $segment + 2);
	on_file($writer, 'truncate_to', $file, 2);
	on_file($reader, 'size', $file);
	is(on_file($writer, 'size', $file),
		2, 'the descriptor of an emptied segment gives no entry');

	$file = new_file(2);
	on_file($reader, 'extend_to', $file, 2 * $segment + 2);
	on_file($reader, 'size', $file);
	is_deeply(
		lookups(file_query('size', $file)),
		[ 1, 0 ],
		'a hit on three segments');
	on_file($writer, 'truncate_to', $file, 1);
	is_deeply(
		[ map { (stat "$folder/$file$_")[7] } '', '.1', '.2' ],
		[ 8192, 0, 0 ],
		'truncation reaches segments that the backend had not opened');

	$file = new_file($segment);
	is_deeply(
		lookups(file_query('size', $file)),
		[ 1, 0 ],
		'a hit on exactly one segment');
	on_file($writer, 'add_zeroes', $file, 1);
	is(on_file($reader, 'size', $file), $segment + 1, 'and one block more');
};

sizes_are_right($node, 'after all that');

subtest 'changes from outside' => sub {
	my $grown = new_file(3);
	my $gone = new_file(2);
	resize_from_outside($grown, 4.5 * 8192);
	unlink "$folder/$gone" or die "could not unlink: $!";
	is( sql('SELECT relfilenode, fork, blocks, blocks_on_disk '
			  . 'FROM abreast_check_sizes() ORDER BY 1'),
		"$grown|main|3|4\n$gone|main|2|",
		'the checking function finds them');
	is(on_file($writer, 'size_to_extend', $grown),
		4, 'extension would overwrite nothing');

	sql('SELECT abreast_discard_sizes()');
	is(on_file($reader, 'size', $grown), 4, 'discarding corrects the size');
	is(cached_blocks($reader, $grown), 4, 'half a block does not count');
	sizes_are_right($node, 'again');

	# The same through a table: the new row must go after the added pages.
	sql('CREATE TABLE loaded (k int, v text); TABLE loaded');
	$writer->query_safe('INSERT INTO loaded VALUES (1); TABLE loaded');
	resize_from_outside(sql("SELECT pg_relation_filenode('loaded')"),
		4 * 8192);
	is( $writer->query_safe(
			'WITH added AS (' . add_rows('loaded', 40) . ' RETURNING ctid) '
			  . 'SELECT (max(ctid)::text::point)[0] FROM added'),
		4,
		"a table is extended from the file's end");
};

subtest 'privileges' => sub {
	$reader->query_safe('CREATE ROLE nobody; SET ROLE nobody');
	like(query_error($reader, "SELECT * FROM $_"), qr/permission denied/, $_)
	  for 'abreast_cached_sizes', 'abreast_get_cached_sizes()',
	  'abreast_check_sizes()', 'abreast_discard_sizes()';
	is($reader->query_safe('SELECT hits > 0 FROM abreast_size_cache'),
		't', 'anyone sees the totals');
	$reader->query_safe('RESET ROLE; SET ROLE pg_monitor');
	is( $reader->query_safe(
			'SELECT count(*) > 0, (SELECT count(*) FROM abreast_check_sizes()) '
			  . 'FROM abreast_cached_sizes'),
		't|0',
		'pg_monitor sees and checks the entries');
	$reader->query_safe('RESET ROLE');
};

subtest 'capacity' => sub {
	my ($first, $last) = (5_000_001, 5_050_000);
	foreach my $file ($first .. $last)
	{
		# links are much quicker to make than files
		link("$folder/" . ($file - 1), "$folder/$file")
		  or append_to_file("$folder/$file", '');
	}
	is( sql(qq{
			SELECT count(test_file('size', i, 0)), count(test_file('close', i, 0))
			FROM generate_series($first, $last) AS i;
			SELECT count(*) FROM abreast_get_cached_sizes() WHERE relfilenode >= $first}),
		"50000|0\n50000",
		'the default holds 50,000 forks');
	unlink map { "$folder/$_" } $first .. $last;
	sql('SELECT abreast_discard_sizes()');
};

my $capacity = sql('SELECT capacity FROM abreast_size_cache');
my $file = new_file(3);
$writer->quit;

SKIP:
{
	skip 'the self-check needs assertions', 1
	  unless sql('SHOW debug_assertions') eq 'on';

	# A miss would remove the entry, so the file is opened by a write.
	resize_from_outside($file, 8192);
	$node->psql('postgres',
		file_query('write_block', $file, 0) . ';' . file_query('size', $file));
	ok( $node->log_contains(
			qr/PANIC:  size cache has 3 blocks .* but the files have 1/),
		'the self-check stops a wrong hit');
}
$reader->{run}->kill_kill;
$node->stop('immediate', fail_ok => 1);

$node->append_conf('postgresql.conf', 'shared_buffers = 64MB');
$node->start;
cmp_ok(sql('SELECT capacity FROM abreast_size_cache'),
	'>', $capacity, 'the default grows with shared_buffers');

my (undef, undef, $error) =
  $node->psql('postgres', 'ALTER SYSTEM SET abreast.size_cache_entries = -2');
like($error, qr/outside the valid range/, 'a bad setting is refused');

sql('ALTER SYSTEM SET abreast.size_cache_entries = 1');
$node->restart;
is( sql('SELECT count(*) FROM parts; '
		  . 'SELECT capacity, entries, evictions > 100 FROM abreast_size_cache'),
	"50\n13|13|t",
	'a cache of one bucket evicts');

sql('ALTER SYSTEM SET abreast.size_cache_entries = 0');
$node->restart;
is( sql(add_rows('t', 1000, 1001) . q{;
		SELECT count(*) FROM t;
		SELECT abreast_discard_sizes();
		SELECT count(*) FROM abreast_check_sizes();
		TABLE abreast_size_cache}),
	"2000\n\n0\n0|0|0|0|0|0|0",
	'0 turns the cache off');

done_testing();
