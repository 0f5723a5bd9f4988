
# Copyright (c) 2026, The Abreast Project

# Pages that are appended to a table's file behind the server, as by pg_bulkload.

use strict;
use warnings FATAL => 'all';

use AbreastSizes;
use AbreastTest;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_without_bgwriter(
	'main',
	'allow_in_place_tablespaces = on',
	'max_prepared_transactions = 1');
declare_function($node,
	'test_session_lock(relation regclass, hold bool) RETURNS void');

sub sql { return $node->safe_psql('postgres', shift); }

sub file_of
{
	my ($session, $table) = @_;
	return $node->data_dir . '/'
	  . $session->query_safe("SELECT pg_relation_filepath('$table')");
}

my ($loader, $reader) = map { open_session($node) } 1 .. 2;

# The pages are those of another table.  Their rows are frozen, and they keep
# their block numbers, on which their checksums depend.
sql(    "CREATE TABLESPACE other LOCATION ''; CREATE TABLE donor (k int, v text); "
	  . add_rows('donor', 150)
	  . '; VACUUM FREEZE donor; CHECKPOINT');
my $pages = slurp_file(file_of($reader, 'donor'));
my $block_size = sql('SHOW block_size');
my $page_rows = sql("SELECT count(*) FROM donor WHERE ctid < '(1,0)'");

sub append_page
{
	my ($file) = @_;
	my $size = -s $file || 0;
	open my $out, '>>:raw', $file or die "could not open $file: $!";
	print $out substr($pages, $size, $block_size);
	close $out or die "could not write $file: $!";
	return;
}

sub pages_seen
{
	my ($session) = @_;
	return $session->query_safe('EXECUTE count_rows') / $page_rows;
}

sub entry
{
	return cached_blocks($reader, "pg_relation_filenode('t')");
}

# Make a table of one page that both sessions have open, and return its file.
sub new_table
{
	my ($setup) = @_;
	sql(    'DROP TABLE IF EXISTS t; CREATE TABLE t (k int, v text); '
		  . add_rows('t', $page_rows) . '; '
		  . ($setup // ''));
	foreach my $session ($loader, $reader)
	{
		$session->query_safe(
			'DEALLOCATE ALL; PREPARE count_rows AS SELECT count(*) FROM t');
		pages_seen($session) foreach 1 .. 3;
	}
	entry() eq '1' or die 'the size was not cached';
	return file_of($reader, 't');
}

subtest 'appended under a lock' => sub {
	my $lock = 'BEGIN; LOCK t';
	foreach my $case (
		[ 'commit', $lock, 'COMMIT' ],
		[ 'abort', $lock, 'ROLLBACK' ],
		[ 'EXCLUSIVE', "$lock IN EXCLUSIVE MODE", 'COMMIT' ],
		[ 'SHARE', "$lock IN SHARE MODE", 'COMMIT' ],
		[
			'before PREPARE', $lock,
			"PREPARE TRANSACTION 'p'; COMMIT PREPARED 'p'"
		],
		[
			'session lock',
			"SELECT test_session_lock('t', true)",
			"SELECT test_session_lock('t', false)"
		])
	{
		my ($name, $acquire, $release) = @$case;
		my $file = new_table();
		$loader->query_safe($acquire);
		append_page($file);
		is(pages_seen($loader), 2, "$name: the holder sees the rows");
		is(pages_seen($reader), 2, "$name: so does a reader beside it")
		  if $acquire =~ /MODE/;
		append_page($file);
		$loader->query_safe($release);
		is(pages_seen($reader), 3, "$name: others see them afterwards");
		is(entry(), 3, "$name: and the size is cached again");
	}

	my $file = new_table();
	$loader->query_safe('BEGIN; SAVEPOINT s; LOCK t');
	append_page($file);
	$loader->query_safe('ROLLBACK TO s');
	is(pages_seen($reader), 2, 'a lock that a subtransaction lets go');
	$loader->query_safe('COMMIT');

	$file = new_table();
	my $leaver = open_session($node);
	$leaver->query_safe($lock);
	append_page($file);
	$leaver->quit;
	is(pages_seen($reader), 2, 'a holder that disconnects');
	ok( $node->poll_query_until(
			'postgres',
			"SELECT count(*) FROM t; SELECT blocks FROM abreast_cached_sizes
			 WHERE relation = 't'::regclass AND fork = 'main'",
			2 * $page_rows . "\n2"),
		'leaves no size withheld');

	foreach my $end (qw(COMMIT ROLLBACK))
	{
		$file = new_table();
		$loader->query_safe("$lock IN EXCLUSIVE MODE; PREPARE TRANSACTION 'p'");
		pages_seen($reader);
		append_page($file);
		sql("$end PREPARED 'p'");
		is(pages_seen($reader), 2, "between PREPARE and $end PREPARED");
	}

	# No process has withheld a size for the first, and too many for the second.
	my $many = 'LOCK ' . join(', ', map { "many_$_" } 1 .. 100);
	sql(join '', map { "CREATE TABLE many_$_ (k int);" } 1 .. 100);
	foreach my $case ([ 'a restart', 'SELECT' ], [ 'many locks', $many ])
	{
		my ($name, $more) = @$case;
		$file = new_table();
		sql("$lock IN EXCLUSIVE MODE; $more; PREPARE TRANSACTION 'p'");
		if ($name eq 'a restart')
		{
			$_->quit foreach $loader, $reader;
			$node->restart;
			($loader, $reader) = map { open_session($node) } 1 .. 2;
			$reader->query_safe('PREPARE count_rows AS SELECT count(*) FROM t');
		}
		pages_seen($reader);
		append_page($file);
		sql("COMMIT PREPARED 'p'");
		is(pages_seen($reader), 2, "a prepared transaction, after $name");
	}

	# The table gets another file, which others can read while the lock is held.
	new_table();
	$loader->query_safe("SELECT test_session_lock('t', true); TRUNCATE t");
	pages_seen($reader);
	append_page(file_of($reader, 't'));
	$loader->query_safe("SELECT test_session_lock('t', false)");
	is(pages_seen($reader), 1, 'a file that was made under the lock');
};

# Here no lock warns the cache, so its entry is wrong when the command begins.
subtest 'maintenance asks the kernel' => sub {
	my $index = 'CREATE INDEX i ON t (k)';
	foreach my $case (
		[ 'VACUUM t', 'DELETE FROM t' ],
		['VACUUM FULL t'],
		[ 'SET enable_indexscan = off; CLUSTER t USING i; RESET ALL', $index ],
		['ALTER TABLE t ALTER k TYPE bigint'],
		['ALTER TABLE t SET UNLOGGED'],
		['ALTER TABLE t SET TABLESPACE other'],
		[$index],
		['CREATE INDEX CONCURRENTLY i ON t (k)'],
		[ 'REINDEX INDEX i', $index ])
	{
		my ($command, $setup) = @$case;
		append_page(new_table($setup));
		$loader->query_safe($command);
		is( sql(qq{
				SELECT abreast_discard_sizes();
				SET enable_seqscan = off;
				SELECT count(*) FROM t WHERE k > $page_rows}),
			"\n$page_rows",
			$command);
	}

	append_page(new_table());
	$loader->query_safe('ANALYZE t');
	is(pages_seen($reader), 2, 'whoever asks the kernel removes a wrong entry');

	sql('CREATE DATABASE source');
	my $file = $node->safe_psql('source',
			'CREATE TABLE t (k int, v text); '
		  . add_rows('t', $page_rows)
		  . "; DO 'BEGIN PERFORM FROM t; END'; SELECT pg_relation_filepath('t')");
	append_page($node->data_dir . "/$file");
	$loader->query_safe('CREATE DATABASE copy TEMPLATE source STRATEGY wal_log');
	is( $node->safe_psql('copy', 'SELECT count(*) FROM t'),
		2 * $page_rows,
		'CREATE DATABASE');
};

subtest 'the cache stays in use' => sub {
	my $hits = sub {
		my ($session) = @_;
		my $before = session_count($session, 'size_cache_entries', 'hits');
		pages_seen($session);
		return session_count($session, 'size_cache_entries', 'hits') - $before;
	};

	new_table();
	$loader->query_safe('BEGIN; LOCK t IN SHARE UPDATE EXCLUSIVE MODE; LOCK donor');
	is($hits->($loader), 0, 'not by the holder of a lock');
	cmp_ok($hits->($reader), '>', 0, 'but by others, beside the lock of VACUUM');
	$loader->query_safe('COMMIT');
	cmp_ok($hits->($loader), '>', 0, 'and by the holder afterwards');

	$loader->query_safe(
		"BEGIN; LOCK donor; PREPARE TRANSACTION 'p'; COMMIT PREPARED 'p'");
	is(entry(), 1, "a prepared transaction's lock leaves other tables' entries");
};

sizes_are_right($node, 'at the end');
$_->quit foreach $loader, $reader;

done_testing();
