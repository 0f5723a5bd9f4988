
# Copyright (c) 2026, The Abreast Project

# Private copies of inner pages: what makes one stale, and what each costs.

use strict;
use warnings FATAL => 'all';

use AbreastTest;
use PostgreSQL::Test::Utils;
use Test::More;

# Learning a statement reads the catalogs, at moments that would upset these counts.
my $node = start_primary('main', 'enable_seqscan = off', 'enable_bitmapscan = off',
	'enable_indexonlyscan = off', 'abreast.plan_cache_entries = 0');

sub sql { return $node->safe_psql('postgres', shift); }

sql(q{
CREATE EXTENSION pg_buffercache;

-- Look up each key, and count those that are found.
CREATE FUNCTION found(tab text, lo int, hi int, step int DEFAULT 1) RETURNS bigint
LANGUAGE plpgsql AS $$
DECLARE n bigint;
BEGIN
	EXECUTE format('SELECT count((SELECT k FROM %s WHERE k = g)) FROM generate_series($1, $2, $3) g', tab)
		INTO n USING lo, hi, step;
	RETURN n;
END $$;

-- With so few keys to a leaf, this has three levels.
CREATE TABLE deep (k int PRIMARY KEY WITH (fillfactor = 10));
INSERT INTO deep SELECT generate_series(1, 30000);
REINDEX TABLE deep;
CREATE TABLE t (k int PRIMARY KEY) WITH (vacuum_truncate = off);
INSERT INTO t SELECT generate_series(10, 50000, 10);
CREATE UNLOGGED TABLE u (k int PRIMARY KEY) WITH (vacuum_truncate = off);
INSERT INTO u SELECT * FROM t;
VACUUM ANALYZE;
});
my $standby = start_standby($node, 'standby');

my ($session, $observer) = map { open_session($node) } 1 .. 2;

sub run { return $session->query_safe(shift); }

# A query's result, and by how much it moved a counter.
sub counting
{
	my ($counter, $query, $in) = @_;
	$in //= $session;
	session_count($in, 'btree_cache_size', $counter);
	my $before = session_count($in, 'btree_cache_size', $counter);
	my $result = $in->query_safe($query);
	return ($result, session_count($in, 'btree_cache_size', $counter) - $before);
}

my $all_deep = "SELECT found('deep', 1, 30000, 30)";
run($all_deep);
is_deeply([ counting('hits', $all_deep) ], [ 1000, 2000 ], 'both inner levels come from copies');

run("SELECT pg_buffercache_evict_relation('deep_pkey')");
run('SELECT k FROM deep WHERE k = 777');
is( sql("SELECT count(*) FROM pg_buffercache WHERE relfilenode = pg_relation_filenode('deep_pkey')
		 AND relblocknumber > 0"),
	1, 'a lookup touches no shared page of the index but its leaf');

# Statistics.
sub statistics
{
	my $flush = 'SELECT pg_stat_force_next_flush()';
	my $read = "SELECT idx_blks_hit FROM pg_statio_user_indexes WHERE indexrelname = 'deep_pkey'";
	my $io = 'SELECT sum(hits) FROM pg_stat_get_backend_io(pg_backend_pid())';
	my $explain = 'EXPLAIN (ANALYZE, BUFFERS) SELECT k FROM deep WHERE k = 777';
	my @counts;

	run($_) foreach $all_deep, $explain, $read, $io, $flush;
	foreach my $query ($read, $io)
	{
		run($flush);
		my $before = run($query);
		run($_) foreach $all_deep, $flush;
		push @counts, run($query) - $before;
	}
	return (@counts, run($explain) =~ /Buffers: shared hit=(\d+)$/m);
}
is_deeply([ statistics() ], [ 3000, 4000, 4 ], 'a copy counts as a hit in all statistics');
run('SET abreast.btree_cache_size = 0');
is_deeply([ statistics() ], [ 3000, 4000, 4 ], 'as the shared page does');
is_deeply([ counting('hits', $all_deep) ], [ 1000, 0 ], 'a size of 0 turns the copies off');
is(run('SELECT session_pages, session_bytes FROM abreast_btree_cache'), '0|0', 'and frees them');

# The cap.
run("SET abreast.btree_cache_size = '8kB'");
my ($result, $moved) = counting('refused', $all_deep);
ok($result == 1000 && $moved > 0, 'a full cache refuses copies');
is(run('SELECT session_pages > 0 AND session_bytes <= 8192 FROM abreast_btree_cache'),
	't', 'and keeps to its size');
run("SELECT sum(found('deep', 29000 + g, 29999)) FROM generate_series(1, 10) g");
is_deeply([ counting('hits', "SELECT found('deep', 29900, 29999)") ],
	[ 100, 200 ], 'in time it makes room for the pages now in use');
run('RESET abreast.btree_cache_size');

# Splits, then deletion and reuse.  The unlogged index has no LSNs.
my $replica = open_session($standby);
foreach my $case ([ 't', $session, 'primary' ], [ 'u', $session, 'unlogged' ],
	[ 't', $replica, 'standby' ])
{
	my ($table, $reader, $name) = @$case;
	my $all = "SELECT found('$table', 10, 50000, 10)";
	my $change = sub {
		sql($_) foreach @_;
		catch_up($node, $standby);
	};

	$change->("TRUNCATE $table; INSERT INTO $table SELECT generate_series(10, 50000, 10)");
	$reader->query_safe($all);
	is_deeply([ counting('hits', $all, $reader) ], [ 5000, 5000 ], "$name: the root is copied");

	$change->("INSERT INTO $table SELECT generate_series(5, 50000, 10)");
	($result, $moved) = counting('outgrown', $all, $reader);
	ok($result == 5000 && $moved == 1, "$name: after splits, one search drops the copy");
	is_deeply([ counting('hits', $all, $reader) ], [ 5000, 5000 ], "$name: and a new one serves");

	# The old downlinks for the middle keys now lead to leaves of far higher ones.
	my $size = "SELECT pg_relation_size('${table}_pkey')";
	my $size_before = sql($size);
	$change->(
		"DELETE FROM $table WHERE k BETWEEN 10001 AND 40000", "VACUUM $table",
		'SELECT pg_current_xact_id()', 'SELECT pg_current_xact_id()', "VACUUM $table",
		"INSERT INTO $table SELECT generate_series(100001, 103000)",
		"INSERT INTO $table SELECT generate_series(11000, 40000, 1000)");
	is(sql($size), $size_before, "$name: deleted pages were reused");
	($result, $moved) = counting('invalidated', $all, $reader);
	is($result, 2030, "$name: every key is found after that");
	cmp_ok($moved, '>=', 1, "$name: since the copy was given up");
}
$replica->quit;
$standby->stop;

run($all_deep);
sql('DELETE FROM t; VACUUM t');
is_deeply([ counting('hits', $all_deep) ], [ 1000, 2000 ], "a VACUUM spares other indexes' copies");

# Indexes that are rebuilt in the same file.
foreach my $kind ('', 'TEMP')
{
	my $all = "SELECT found('fresh', 1, 5000)";
	run("BEGIN; CREATE $kind TABLE fresh (k int PRIMARY KEY);
		 INSERT INTO fresh SELECT generate_series(1, 5000); $all");
	my $file = run("SELECT pg_relation_filenode('fresh_pkey')");
	run('TRUNCATE fresh; INSERT INTO fresh SELECT generate_series(5000, 1, -1)');
	is(run("SELECT pg_relation_filenode('fresh_pkey')"), $file, "$kind index is truncated in place");
	is(run($all), 5000, "$kind index has all its keys after that");
	is((counting('hits', $all))[1], $kind ? 0 : 5000, "$kind index is copied unless temporary");
	run('ROLLBACK');
}

# A comparison function that searches the same index, changes the cache's size
# or fails.
sql(q{
CREATE FUNCTION meddle(a int, b int) RETURNS int LANGUAGE plpgsql AS $$
DECLARE action text := current_setting('test.action', true);
BEGIN
	IF action = 'fail' THEN
		RAISE 'comparison failed';
	ELSIF action = 'search' THEN
		PERFORM set_config('test.action', '', false);
		PERFORM set_config('abreast.btree_cache_size', (500 + a % 100)::text, false);
		IF found('odd', 1, 3) <> 3 THEN RAISE 'the inner search failed'; END IF;
		PERFORM set_config('abreast.btree_cache_size', '1024', false);
		PERFORM set_config('test.action', 'search', false);
	END IF;
	RETURN btint4cmp(a, b);
END $$;
CREATE OPERATOR CLASS meddling FOR TYPE int USING btree AS
	OPERATOR 1 <, OPERATOR 2 <=, OPERATOR 3 =, OPERATOR 4 >=, OPERATOR 5 >,
	FUNCTION 1 meddle(int, int);
CREATE TABLE odd AS SELECT generate_series(1, 2000) k;
CREATE INDEX ON odd (k meddling) WITH (fillfactor = 20);
});
my $some_odd = "SELECT found('odd', 1, 2000, 100)";
run("$some_odd; SET test.action = 'search'");
($result, $moved) = counting('hits', "SELECT found('odd', 1000, 1000)");
ok($result == 1 && $moved > 0, 'a comparison function may run SQL during a search of a copy');
run("SET test.action = ''; $some_odd");
$session->query("SET test.action = 'fail'; $some_odd");
like($session->{stderr}, qr/comparison failed/, 'or fail');
$session->{stderr} = '';
run("SET test.action = ''; $some_odd");
is_deeply([ counting('hits', $some_odd) ], [ 20, 20 ], 'and the copies still serve');

SKIP:
{
	skip 'this build has no injection points', 4 unless have_injection_points();

	my $lookup = 'SELECT k FROM u WHERE k = 30000';
	my $warm = "SELECT found('u', 1, 100); $lookup";
	my $point = 'abreast-btree-after-copies';
	run("SELECT injection_points_attach('unused', 'wait'), injection_points_load('unused')");

	# These rows are dead to the reader, so VACUUM can delete their leaves.
	sql('TRUNCATE u; INSERT INTO u SELECT generate_series(10, 50000, 10)');
	sql('DELETE FROM u WHERE k BETWEEN 5000 AND 15000');
	run($warm);
	my $before = session_count($session, 'btree_cache_size', 'retried');
	run($warm);
	pause_at($observer, $session, $point, $lookup);
	sql('VACUUM u');
	is(resume($observer, $session, $point), 30000, 'a search outlasts a deletion before its leaf');
	is(session_count($session, 'btree_cache_size', 'retried') - $before, 1, 'by starting again');

	run($warm);
	pause_at($observer, $session, $point, $lookup);
	sql('INSERT INTO u SELECT g FROM generate_series(27001, 29999) g WHERE g % 10 <> 0');
	is(resume($observer, $session, $point), 30000, 'and a split of its leaf');

	# A deletion between reading the counter and copying the root.
	$point = 'abreast-btree-before-root';
	sql('DELETE FROM u WHERE k BETWEEN 16000 AND 26000');
	my $probe = "SELECT found('u', 30000, 30019)";
	run($warm);
	run("SET abreast.btree_cache_size = '900kB'; $lookup");
	pause_at($observer, $session, $point, $probe);
	sql('VACUUM u');
	is(resume($observer, $session, $point), 2, 'and a deletion just before the root is copied');
}

$_->quit foreach $session, $observer;
done_testing();
