
# Copyright (c) 2026, The Abreast Project

# On a tiny pool, indexes split, empty, are vacuumed, truncated and rebuilt,
# under readers on a primary and a standby that check every answer.

use strict;
use warnings FATAL => 'all';

use AbreastTest;
use PostgreSQL::Test::Utils;
use Test::More;

my $seed = test_seed();
my $node = start_primary(
	'main',
	'shared_buffers = 96',
	'abreast.sweep_partitions = 4',
	'bgwriter_delay = 10ms',
	'enable_seqscan = off',
	'enable_bitmapscan = off',
	'jit = off');

sub sql { return $node->safe_psql('postgres', shift); }

sql(slurp_file('torture/items.sql'));
sql("CALL toggle($_)") foreach grep { $_ % 3 } 0 .. 19;

my $standby = start_standby($node, 'standby', 'max_standby_streaming_delay = -1');

my %scripts = (
	toggle => "\\set r random(0, 19)\nCALL toggle(:r);",
	vacuum => 'VACUUM (INDEX_CLEANUP on) item;',
	reindex => 'CALL rebuild_items();',
	truncate => 'CALL restock_items();',

	# A busy reader meets a deleted page before it is reused, so others rest.
	check => "\\set s random(0, 136)\n\\set rest :client_id * 300\n"
	  . "CALL check_keys(:s);\n\\sleep :rest ms");
append_to_file($node->basedir . "/$_", $scripts{$_}) foreach keys %scripts;

sub start_pgbench
{
	my ($server, $names, @options) = @_;
	my $output = '';
	my $run = IPC::Run::start(
		[
			'pgbench', '--no-vacuum', "--random-seed=$seed", '--max-tries=20', @options,
			(map { ('--file' => $node->basedir . "/$_") } @$names),
			$server->connstr('postgres')
		],
		'>' => \$output, '2>&1');
	return { run => $run, output => \$output };
}

# Readers keep their sessions, and so their copies, for as long as the writers
# run.  Then they are ended, so only the log can say whether one went wrong.
my @readers = map { start_pgbench($_, ['check'], qw(-c4 -T3600)) } $node, $standby;
my %writers = (
	'inserts and deletes' => start_pgbench($node, [ 'toggle@3', 'vacuum@1' ], qw(-c1 -t160)),
	'rebuilds' => start_pgbench(
		$node, [ 'toggle@24', 'vacuum@8', 'reindex@2', 'truncate@1' ], qw(-c1 -t140)));
ok($writers{$_}{run}->finish, "$_ succeed") or diag ${ $writers{$_}{output} }
  foreach sort keys %writers;
catch_up($node, $standby);

foreach my $server ($node, $standby)
{
	my $name = $server->name;
	is($server->safe_psql('postgres', "SELECT count(*) FROM pg_stat_activity WHERE query ~ '^CALL check_keys'"),
		4, "$name: the readers lasted");
	unlike(slurp_file($server->logfile), qr/ERROR|TRAP|PANIC|WARNING/, "$name: every answer was right");
	cmp_ok(server_count($server, @$_), '>', 0, "$name: @$_ happened")
	  foreach (
		[qw(btree_cache_size hits)], [qw(btree_cache_size invalidated)],
		[qw(lockfree_lookup lockfree)], [qw(sweep_partitions claims)]);
}
$_->{run}->kill_kill foreach @readers;

is( $node->psql(
		'postgres',
		"SELECT bt_index_parent_check('item_k', true, true), bt_index_parent_check('item_name', true, true)"),
	0, 'the indexes are sound');
is( $standby->psql(
		'postgres', "SELECT bt_index_check('item_k', true), bt_index_check('item_name', true)"),
	0, 'on the standby too');

done_testing();
