
# Copyright (c) 2026, The Abreast Project

# The partitioned clock sweep: its geometry, its order, the freelists and the
# background writer.

use strict;
use warnings FATAL => 'all';

use AbreastTest;
use PostgreSQL::Test::Utils;
use Test::More;

# A pass would skip the catalogs' hot pages, since they are pinned.
my $node = start_primary('main', 'abreast.hot_pages = off', 'bgwriter_lru_maxpages = 0', 'fsync = off');

sub sql { return $node->safe_psql('postgres', shift); }

sub restart_with
{
	$node->append_conf('postgresql.conf', join("\n", @_));
	$node->restart;
	return;
}

sql('CREATE EXTENSION pg_buffercache; CREATE EXTENSION pg_prewarm');
declare_function($node, $_)
  foreach (
	'test_sweep_victims(int) RETURNS int[]',
	'test_aio_state_is_in_place() RETURNS bool',
	'test_cleaning_order() RETURNS int[]',
	'test_read_block(regclass, int) RETURNS int');

# A row to a page.
sql("CREATE UNLOGGED TABLE wide (k int, pad char(500)) WITH (fillfactor = 10);
	 INSERT INTO wide SELECT generate_series(1, 3000), '';
	 VACUUM wide");
my $read_all = "SELECT count(test_read_block('wide', b)) FROM generate_series(0, 2999) b";
my $hand_spread = 'SELECT max(ticks) - min(ticks) FROM
	(SELECT passes * 200 + hand - first_buffer FROM abreast_sweep_partitions) t(ticks)';

foreach my $case ([ '128kB', 1 ], [ '16MB', 2 ], [ '160MB', 16 ])
{
	my ($size, $partitions) = @$case;
	restart_with("shared_buffers = $size");
	is(sql('SELECT count(*) FROM abreast_sweep_partitions'),
		$partitions, "a pool of $size has $partitions partitions");
}
is(sql('SELECT test_aio_state_is_in_place()'), 't', "an extension finds a backend's AIO state by its number");

my (undef, undef, $error) =
  $node->psql('postgres', 'ALTER SYSTEM SET abreast.sweep_partitions = 17');
like($error, qr/outside the valid range/, 'too many partitions are refused');

# Sizes that do not divide, partitions shorter than a stripe, and no partitions.
foreach my $case ([ 1000, 7 ], [ 639, 5 ], [ 100, 16 ], [ 300, 1 ])
{
	my ($buffers, $partitions) = @$case;
	my $name = "$buffers buffers in $partitions";
	restart_with("shared_buffers = $buffers", "abreast.sweep_partitions = $partitions");

	is( sql("SELECT count(*), max(last_buffer), bool_and(first_buffer = previous + 1) FROM
			   (SELECT *, lag(last_buffer, 1, 0) OVER (ORDER BY partition) AS previous
				FROM abreast_sweep_partitions) p"),
		"$partitions|$buffers|t", "$name: the ranges tile the pool");

	# Seven passes leave no usage count, so every later tick takes its buffer.
	my (undef, $victims, $cleaning) = split /\|/,
	  sql("SELECT cardinality(test_sweep_victims(7 * $buffers)),
			 array_to_string(test_sweep_victims($buffers), ' '),
			 array_to_string(test_cleaning_order(), ' ')");
	is( join(' ', sort { $a <=> $b } split / /, $victims),
		join(' ', 1 .. $buffers),
		"$name: a pass takes each buffer once");

	# The hands are ahead of the session by the ticks that it has not used.
	my $at = index(" $victims $victims ", " $cleaning ");
	ok($at >= 0 && (substr(" $victims", 0, $at) =~ tr/ //) <= 64,
		"$name: the background writer starts at the hands and goes their way");
}
is(sql('SELECT allocations IS NULL AND passes >= 7 FROM abreast_sweep_partitions'),
	't', "one partition is stock's clock");
is(server_count($node, 'sweep_partitions', 'claims'), 0, 'and nothing claims ticks');

restart_with('shared_buffers = 1600', 'abreast.sweep_partitions = 8');

# The freelists.
sql("SELECT pg_prewarm('wide', last_block => 999)");
is(sql('SELECT sum(passes + hand - first_buffer) FROM abreast_sweep_partitions'),
	0, 'no hand moves while a buffer is free');
sql($read_all) foreach 1 .. 3;
cmp_ok(
	sql("SELECT count(*) FROM pg_buffercache WHERE relfilenode = pg_relation_filenode('wide')"),
	'>', 1450, 'one session can fill the pool');
is(sql('SELECT buffers_unused FROM pg_buffercache_summary()'), 0, 'to the last buffer');
cmp_ok(sql($hand_spread), '<=', 72, 'the hands are within a stripe of each other');

my $session = open_session($node);
my $hands = 'SELECT array_agg((passes, hand)) FROM abreast_sweep_partitions';
$session->query_safe(
	"CREATE TABLE doomed AS SELECT * FROM wide, generate_series(1, 3);
	 SELECT pg_prewarm('doomed', 'buffer'), pg_prewarm('wide', last_block => 0); $hands;
	 DROP TABLE doomed");
my $before = $session->query_safe($hands);
$session->query_safe("SELECT pg_prewarm('wide', first_block => 1, last_block => 399)");
is($session->query_safe($hands), $before, "a dropped table's buffers are used first");

# A ring.
sql("SELECT pg_buffercache_evict_relation('wide')");
sql('SELECT count(*) FROM wide');
cmp_ok(
	sql("SELECT count(*) FROM pg_buffercache WHERE relfilenode = pg_relation_filenode('wide')"),
	'<=', 200, 'a large scan keeps to its ring');

# A short session leaves few ticks unused.
$session->query_safe($read_all);
my $ticks = 'SELECT sum(passes * 200 + hand - first_buffer) FROM abreast_sweep_partitions';
my $short = "SELECT cardinality(test_sweep_victims(1)); $ticks";
sql($short);
$session->query_safe("$ticks; SELECT cardinality(test_sweep_victims(12000))");
sql($short);
$before = $session->query_safe($ticks);
sql($short) foreach 1 .. 10;
cmp_ok($session->query_safe($ticks) - $before,
	'<', 10 * 32, 'short sessions do not claim whole stripes');

SKIP:
{
	skip 'this build has no injection points', 1 unless have_injection_points();

	my $slow = open_session($node);
	pause_at($session, $slow, 'abreast-sweep-before-claim',
		'SELECT cardinality(test_sweep_victims(100))');
	$session->query_safe('SELECT cardinality(test_sweep_victims(5000))');
	resume($session, $slow, 'abreast-sweep-before-claim');
	cmp_ok(sql($hand_spread), '<=', 72, 'a claim that was overtaken sets no hand back');
	$slow->quit;
}
$session->quit;

# The background writer.
restart_with('bgwriter_lru_maxpages = 1000', 'bgwriter_delay = 10ms',
	'bgwriter_lru_multiplier = 10');
$session = open_session($node);
my $writer = sql("SELECT pid FROM pg_stat_activity WHERE backend_type = 'background writer'");
sql("SELECT pg_stat_reset_shared('bgwriter')");
$session->query_safe($read_all);
wait_for_event($session, $writer, 'BgwriterHibernate');
pass('the background writer hibernates');

# Dirty some pages of every partition, and age them without evicting them.
$session->query_safe(
	"UPDATE wide SET k = -k WHERE ctid = ANY (ARRAY(
	   SELECT format('(%s,1)', relblocknumber)::tid FROM pg_buffercache
	   WHERE relfilenode = pg_relation_filenode('wide') AND relforknumber = 0 AND bufferid % 4 = 0));
	 SELECT cardinality(test_sweep_victims(12000))");
ok( $node->poll_query_until(
		'postgres',
		"SELECT cardinality(test_sweep_victims(1600)) > 0 AND count(*) = 0 FROM pg_buffercache
		 WHERE isdirty AND relfilenode = pg_relation_filenode('wide')"),
	'it wakes, and cleans every partition');
ok( $node->poll_query_until(
		'postgres',
		'SELECT buffers_clean > 200 AND buffers_alloc BETWEEN 15000 AND
		   (SELECT sum(allocations) FROM abreast_sweep_partitions) FROM pg_stat_bgwriter'),
	'and reports its writes and the allocations');
$session->quit;

# autoprewarm stops when it sees no free buffer.
restart_with("shared_preload_libraries = 'pg_prewarm'");
sql("SELECT pg_prewarm('wide', last_block => 999), autoprewarm_dump_now()");
my $log_offset = -s $node->logfile;
$node->restart;
$node->wait_for_log(qr/autoprewarm successfully prewarmed/, $log_offset);
is( sql("SELECT count(*) FROM pg_buffercache WHERE relfilenode = pg_relation_filenode('wide')
		 AND relforknumber = 0 AND relblocknumber < 1000"),
	1000, 'autoprewarm fills more than one partition');

done_testing();
