
# Copyright (c) 2026, The Abreast Project

# Hot pages: how a page gets a bias, and everything that must end one.

use strict;
use warnings FATAL => 'all';

use AbreastTest;
use HotPages;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_hot_primary('bgwriter_delay = 10ms', 'max_standby_streaming_delay = 0');

sub sql { return $node->safe_psql('postgres', shift); }

sql("CREATE TABLE keyed (k int PRIMARY KEY, v int);
	 INSERT INTO keyed SELECT g, 0 FROM generate_series(1, 5000) g;
	 CREATE TABLE wide (k int, pad char(500)) WITH (fillfactor = 10);
	 INSERT INTO wide SELECT generate_series(0, 999), '';
	 VACUUM (FREEZE, ANALYZE) keyed, wide");

my ($reader, $heater, $other) = map { open_session($node) } 1 .. 3;

sub state_of { return buffer_state($other, shift); }

# Make a table's first page hot, and return its buffer.
sub heat
{
	my ($table) = @_;
	my $buffer = $heater->query_safe("SELECT test_read_block('$table', 0)");
	$heater->query_safe(use_buffer($buffer, ''));
	heat_buffer($heater, $buffer);
	state_of($buffer) eq 'hot 1/1' or die "$table did not become hot";
	return $buffer;
}

sub hot_pages_of
{
	my ($relation, $fork) = @_;
	return "SELECT count(*) FROM pg_buffercache WHERE relfilenode = pg_relation_filenode('$relation') "
	  . "AND relforknumber = $fork AND test_buffer_state(bufferid) ~ 'hot'";
}

# Repeat a query until a fork has a hot page.  A rest may put that off.
sub becomes_hot
{
	my ($query, @fork) = @_;
	return $node->poll_query_until('postgres',
			"DO \$\$ BEGIN FOR i IN 1 .. 2000 LOOP PERFORM $query; END LOOP; END \$\$; SELECT ("
		  . hot_pages_of(@fork)
		  . ') > 0', "DO\nt");
}

# Pages become hot by being read.
foreach my $case (
	[ 'a heap page', 'v FROM keyed WHERE k = 7', 'keyed', 0 ],
	[ 'a leaf', 'v FROM keyed WHERE k = 7', 'keyed_pkey', 0 ],
	[ 'a small table', 'k FROM one', 'one', 0 ],
	[ 'a visibility map', 'k FROM keyed WHERE k = i', 'keyed', 2 ])
{
	my ($name, @reading) = @$case;
	ok(becomes_hot(@reading), "$name that is read often becomes hot");
}
$reader->query_safe('SELECT count(*) FROM wide');
is(sql(hot_pages_of('wide', 0)), 0, 'pages that are read once do not');

# What counts is the share of transactions.  Any SET of this setting has the next pin sampled.
my $seldom = sql("SELECT test_read_block('wide', 999)");

sub read_once_in
{
	my ($transactions) = @_;
	return "DO \$\$ BEGIN FOR i IN 1 .. 6 LOOP
		SET abreast.force_hot_pages = off; PERFORM test_use_buffer($seldom, '');
		FOR j IN 1 .. $transactions LOOP COMMIT; END LOOP;
	END LOOP; END \$\$; SELECT test_buffer_state($seldom) ~ 'hot'";
}
is(sql(read_once_in(1100)), 'f', 'nor does a page that few transactions read');
ok($node->poll_query_until('postgres', read_once_in(100), "DO\nt"), 'until more of them do');

# Readers are not counted in the descriptor.
my $buffer = heat('one');
my $hold = 'BEGIN; DECLARE c CURSOR FOR SELECT k FROM one; FETCH c';
foreach my $hints ('on', 'off')
{
	$reader->query_safe("SET abreast.lockfree_lookup = $hints; $hold");
	is(state_of($buffer), 'hot 1/1', "a reader's pin is only announced, with hints $hints");
	$reader->query_safe('ROLLBACK; RESET abreast.lockfree_lookup');
}
is($reader->query_safe(use_buffer($buffer, 'slu')), 't', 'an announced lock is known to be held');

$reader->query_safe("$hold; SAVEPOINT s");
$reader->query(use_buffer($buffer, 's?') . '; ROLLBACK TO s');
like($reader->{stderr}, qr/there is no step/, 'a subtransaction fails with an announced lock');
$reader->{stderr} = '';
is($other->query_safe(use_buffer($buffer, 'tu')), 't', 'which is released');
is(state_of($buffer), 'plain 1/0', "while the outer cursor's pin is handed over");
is($other->query_safe(use_buffer($buffer, 'ku')), 'f', 'and prevents a cleanup');
$reader->query_safe('ROLLBACK');
is(state_of($buffer), 'plain 0/0', 'until it goes');

# Each way of locking, each followed by a writer who would notice what is left.
foreach my $case (
	[ 'xu', 'an exclusive lock' ],
	[ 'tu', 'a conditional lock' ],
	[ 'cu', 'a cleanup lock' ],
	[ 'ku', 'a conditional cleanup lock' ],
	[ 'XU', 'an exclusive lock that goes round the buffer manager' ],
	[ 'sUtu', 'a release that goes round it' ],
	[ 'sDtu', 'a lock that is disowned' ],
	[ 'ssuutu', 'a lock that is shared twice' ])
{
	heat('one');
	is($reader->query_safe(use_buffer($buffer, $case->[0])) . ' ' . state_of($buffer),
		't plain 0/0', "$case->[1] works on a hot page");
}

heat('one');
my (undef, undef, $error) = $node->psql('postgres', use_buffer($buffer, 'sf'));
like($error, qr/exiting as asked/, 'a process exits with an announced lock');
is($other->query_safe(use_buffer($buffer, 'cu')) . ' ' . state_of($buffer), 't plain 0/0', 'and leaves nothing');

# More hot pages than a process can announce at once.
$heater->query_safe("SET abreast.force_hot_pages = on;
	SELECT count(test_read_block('wide', b)) FROM generate_series(0, 49) b; RESET abreast.force_hot_pages");
is( $reader->query_safe(
		join '; ', 'BEGIN',
		'SET LOCAL enable_seqscan = off',
		map { "DECLARE c$_ CURSOR FOR SELECT k FROM wide WHERE ctid = '($_,1)'; FETCH c$_" } 0 .. 49),
	join("\n", 0 .. 49),
	'a process can pin many hot pages');
$reader->query_safe('ROLLBACK');

# What needs the buffer unpinned.
foreach my $evict ('evict(%d)', "evict_relation('one')", 'evict_all()')
{
	$buffer = heat('one');
	sql('SELECT pg_buffercache_' . $evict =~ s/%d/$buffer/r);
	is(sql("SELECT count(*) FROM pg_buffercache WHERE relfilenode = pg_relation_filenode('one') AND relforknumber = 0"),
		0, "pg_buffercache_$evict evicts a hot page");
}
foreach my $command ('TRUNCATE doomed', 'DROP TABLE doomed', 'DELETE FROM doomed; VACUUM doomed')
{
	sql('DROP TABLE IF EXISTS doomed; CREATE TABLE doomed AS SELECT 1 AS k');
	$buffer = heat('doomed');
	my $file = sql("SELECT pg_relation_filenode('doomed')");
	sql($command);

	# The buffer may have got another page already, and that may be hot.
	is( sql("SELECT coalesce(relfilenode <> $file, test_buffer_state(bufferid) = 'plain 0/0')
			 FROM pg_buffercache WHERE bufferid = $buffer"),
		't', "$command frees a hot page");
}
sql('CREATE DATABASE doomed');
my $database = sql("SELECT oid FROM pg_database WHERE datname = 'doomed'");
my $pinned = "SELECT count(*) > 0 FROM pg_buffercache WHERE reldatabase = $database AND test_buffer_state(bufferid) ~ 'hot'";
$node->safe_psql('doomed', 'SET abreast.force_hot_pages = on; SELECT count(*) FROM pg_class');
is(sql("$pinned; DROP DATABASE doomed; $pinned"), "t\nf", 'and so does DROP DATABASE');

sql('UPDATE one SET k = 1');
$buffer = heat('one');
is(sql("CHECKPOINT; SELECT isdirty FROM pg_buffercache WHERE bufferid = $buffer") . ' ' . state_of($buffer),
	'f hot 1/1', 'a checkpoint writes a hot page, which stays hot');

sql("SET abreast.force_hot_pages = on;" . "UPDATE one SET k = 1; SELECT k FROM one;" x 600);
is(sql("SELECT pg_relation_size('one') / current_setting('block_size')::int"), 1, 'a hot page is pruned');

is( sql("SET abreast.force_hot_pages = on; SET debug_parallel_query = on; SET parallel_setup_cost = 0;
		 SET min_parallel_table_scan_size = 0; SELECT count(*) FROM keyed a JOIN keyed b USING (k)"),
	5000, 'parallel workers read hot pages');

# The limit, and ageing.
my $all_hot = "SELECT count(*) FROM pg_buffercache WHERE test_buffer_state(bufferid) ~ 'hot'";
sql("SET abreast.force_hot_pages = on;
	 SELECT count(test_read_block('wide', b % 1000)) FROM generate_series(0, 4999) b");
is(sql("SELECT ($all_hot) <= setting::int / 16 FROM pg_settings WHERE name = 'shared_buffers'"),
	't', 'at most a sixteenth of the pool is hot');
cmp_ok(server_count($node, 'hot_pages', 'displaced'), '>', 0, 'newcomers displace other pages');

sql('SELECT test_age_hot_pages(), test_age_hot_pages()');
$buffer = heat('one');
$other->query_safe('SELECT test_age_hot_pages()');
heat_buffer($heater, $buffer);
$other->query_safe('SELECT test_age_hot_pages()');
is(state_of($buffer), 'hot 1/1', 'a page that is still read stays hot');

sql("ALTER SYSTEM SET abreast.hot_page_idle_time = '10ms'; SELECT pg_reload_conf()");
ok($node->poll_query_until('postgres', "SELECT test_buffer_state($buffer) = 'plain 0/0'"),
	'the background writer ends the bias of one that is not');
sql('ALTER SYSTEM RESET ALL');
$_->quit foreach $reader, $heater, $other;
$node->restart;

# The switch.
ok(becomes_hot('k FROM one', 'one', 0), 'a page is hot before the mechanism is turned off');
sql('ALTER SYSTEM SET abreast.hot_pages = off; SELECT pg_reload_conf()');
ok($node->poll_query_until('postgres', "SELECT ($all_hot) = 0"), 'which ends every bias');
my $biased = server_count($node, 'hot_pages', 'biased');
sql('SET abreast.force_hot_pages = on; SELECT k FROM one');
is(server_count($node, 'hot_pages', 'biased'), $biased, 'and allows no new one');
sql('ALTER SYSTEM RESET ALL; SELECT pg_reload_conf()');

# Replay revokes, and an announced pin is a recovery conflict as any other is.
sql('CREATE TABLE pruned AS SELECT generate_series(1, 2) AS k; VACUUM FREEZE pruned');
my $standby = start_standby($node, 'standby');
($reader, $heater, $other) = map { open_session($standby) } 1 .. 3;
$buffer = heat('pruned');
sql('BEGIN; INSERT INTO pruned VALUES (3); ROLLBACK');
catch_up($node, $standby);
is(state_of($buffer), 'plain 0/0', 'replay changes a hot page');
heat('pruned');
$reader->query_safe('BEGIN; DECLARE c CURSOR FOR SELECT k FROM pruned; FETCH c');
is(state_of($buffer), 'hot 1/1', 'a reader on the standby announces a pin');
sql('VACUUM pruned');
catch_up($node, $standby);
ok($standby->wait_for_log(qr/User was holding shared buffer pin for too long/), 'and has to give way to replay');
$reader->reconnect_and_clear;
$_->quit foreach $reader, $heater, $other;
$standby->stop;

# Hot pages give up their pins before a pool is found to have no free buffer.
foreach my $partitions (1, 4)
{
	$node->append_conf('postgresql.conf',
		"shared_buffers = 128kB\nabreast.force_hot_pages = on\nabreast.sweep_partitions = $partitions");
	$node->restart;
	is(sql("SELECT count(test_read_block('one', 0)) FROM generate_series(1, 10); SELECT ($all_hot) <= 1"),
		"10\nt", 'at most a sixteenth of the smallest pool is hot');
	is( sql(join '; ',
			"DO \$\$ BEGIN PERFORM test_read_block('one', 0) FROM generate_series(1, 10); END \$\$",
			'SET abreast.force_hot_pages = off; SET enable_seqscan = off; BEGIN',
			map { "DECLARE c$_ CURSOR FOR SELECT k FROM wide WHERE ctid = '($_,1)'; FETCH c$_" } 0 .. 15),
		join("\n", 0 .. 15),
		"the whole pool can be pinned, with sweep_partitions = $partitions");
}

done_testing();
