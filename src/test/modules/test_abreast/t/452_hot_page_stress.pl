
# Copyright (c) 2026, The Abreast Project

# Pages are made hot at every pin, while they are updated, pruned, vacuumed,
# evicted, written and replayed, under readers that check every answer.

use strict;
use warnings FATAL => 'all';

use AbreastTest;
use HotPages;
use PostgreSQL::Test::Utils;
use Test::More;

my $seed = test_seed();
my $node = start_hot_primary(
	'shared_buffers = 1MB',
	'abreast.force_hot_pages = on',
	'abreast.hot_page_idle_time = 10ms',
	'bgwriter_delay = 10ms',
	'hot_standby_feedback = on',
	'max_standby_streaming_delay = -1');
$node->safe_psql('postgres', slurp_file('torture/hot.sql'));
my $standby = start_standby($node, 'standby');

my %chores = (
	vacuum => 'VACUUM (FREEZE, INDEX_CLEANUP on, TRUNCATE off) hot_rows;',
	evict => "SELECT pg_buffercache_evict_relation('hot_rows'), pg_buffercache_evict_relation('hot_rows_pkey');",
	checkpoint => 'CHECKPOINT;');
append_to_file($node->basedir . "/$_", $chores{$_}) foreach keys %chores;

sub start_pgbench
{
	my ($server, @options) = @_;
	my $output = '';
	my $run = IPC::Run::start(
		[ 'pgbench', '--no-vacuum', "--random-seed=$seed", @options, $server->connstr('postgres') ],
		'>' => \$output, '2>&1');
	return { run => $run, output => \$output };
}

my $read = '--file=torture/hot_read.pgbench';
my %loads = (
	'readers and writers' => start_pgbench($node, qw(-c4 -t300 --file=torture/hot_write.pgbench), $read),
	'chores' => start_pgbench($node, '-t40', map { '--file=' . $node->basedir . "/$_" } sort keys %chores),
	'readers on the standby' => start_pgbench($standby, qw(-c2 -t300), $read));
ok($loads{$_}{run}->finish, "$_ succeed") or diag ${ $loads{$_}{output} } foreach sort keys %loads;
catch_up($node, $standby);

foreach my $server ($node, $standby)
{
	my $name = $server->name;
	is($server->psql('postgres', "CALL check_hot_rows(); SELECT bt_index_check('hot_rows_pkey', true)"),
		0, "$name: the table is sound");
	unlike(slurp_file($server->logfile), qr/ERROR|TRAP|PANIC|WARNING/, "$name: nothing went wrong");
	cmp_ok(server_count($server, 'hot_pages', $_), '>', 0, "$name: the counter $_ rose") foreach qw(biased announced_pins);

	$server->safe_psql('postgres', 'ALTER SYSTEM SET abreast.hot_pages = off; SELECT pg_reload_conf()');
	ok( $server->poll_query_until(
			'postgres',
			"SELECT count(*) = 0 FROM pg_buffercache
			 WHERE relfilenode IN (pg_relation_filenode('hot_rows'), pg_relation_filenode('hot_rows_pkey'))
			 AND test_buffer_state(bufferid) <> 'plain 0/0'"),
		"$name: no pin or lock is left over");
}
cmp_ok(server_count($node, 'hot_pages', 'handed_over'), '>', 0, 'announcements were handed over');

done_testing();
