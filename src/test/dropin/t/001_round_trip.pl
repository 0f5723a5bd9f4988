
# Copyright (c) 2026, The Abreast Project

# One data directory goes from stock to Abreast and back, by clean shutdowns
# and by crashes, with every one of our settings in its configuration.

use strict;
use warnings FATAL => 'all';

use DropIn;
use PostgreSQL::Test::Utils;
use Test::More;
use Time::HiRes qw(usleep);

my $node = new_node('stock', 'main');
$node->init(extra => ['--data-checksums']);
$node->append_conf('postgresql.conf',
	"log_statement = none\nmax_prepared_transactions = 1\nshared_buffers = 16MB\nwal_compression = zstd");
start_as($node, 'stock');
load_data($node);

sub sql { return $node->safe_psql('postgres', shift); }

sub checksums_are_right
{
	run_as('stock', 'checksums are right', 'pg_checksums', '--check', $node->data_dir);
	return;
}

sub switch_cleanly
{
	my ($side) = @_;
	my $before = contents($node);
	$node->stop;
	checksums_are_right();
	start_as($node, $side);
	is(contents($node), $before, "$side has the same rows");
	write_some($node);
	is_sound($node, "on $side");
	return;
}

sub switch_by_crash
{
	my ($side) = @_;
	my $history = sql('SELECT count(*) FROM pgbench_history');
	sql("BEGIN; INSERT INTO growing (pad) VALUES ('for $side'); PREPARE TRANSACTION 'pending'");
	write_some($node);

	my $output = '';
	my $load = IPC::Run::start([ qw(pgbench --no-vacuum --client=4 --time=600), $node->connstr('postgres') ],
		'>' => \$output, '2>&1');
	$node->poll_query_until('postgres', "SELECT count(*) > $history + 1500 FROM pgbench_history") or die;
	$node->kill9;
	$load->finish;
	my ($acknowledged) = $output =~ /actually processed: (\d+)/;

	# The old postmaster may still be a zombie, or have children.
	my $offset = -s $node->logfile;
	$node->{_install_path} = installation($side);
	for (1 .. 10 * $PostgreSQL::Test::Utils::timeout_default)
	{
		$node->{_pid} = undef;
		last if $node->start(fail_ok => 1);
		usleep(100_000);
	}
	is(sql("SELECT version() ~ 'Abreast'"), $side eq 'Abreast' ? 't' : 'f', "$side has started");
	ok($node->log_contains('automatic recovery in progress', $offset), 'and has recovered');
	cmp_ok(sql('SELECT count(*) FROM pgbench_history'),
		'>=', $history + 400 + $acknowledged, 'every acknowledged commit');
	sql("COMMIT PREPARED 'pending'");
	is(sql("SELECT count(*) FROM growing WHERE pad = 'for $side'"), 1, 'and the prepared transaction');
	write_some($node);
	is_sound($node, "after the crash, on $side");
	return;
}

switch_cleanly('Abreast');

my $settings = sql("SELECT format('%s = %L', name, setting) FROM pg_settings WHERE name ~ '^abreast\\.'");
like($settings, qr/abreast\.lockfree_snapshots/, 'we have the list of settings');
$node->append_conf('postgresql.conf', $settings);
sql('ALTER SYSTEM SET abreast.sweep_partitions = 4');
sql('ALTER DATABASE postgres SET abreast.plan_cache_entries = 100');
$node->restart;

sql('CREATE EXTENSION abreast');
write_some($node);
cmp_ok(sql('SELECT extensions FROM abreast_heap_chunks'), '>', 0, 'a TOAST table has grown in batches');
sql('DROP EXTENSION abreast');

switch_by_crash('stock');
switch_by_crash('Abreast');
switch_cleanly('stock');

is(sql('SHOW abreast.sweep_partitions'), 4, 'stock keeps our settings');
unlike(slurp_file($node->logfile), qr/WARNING|ERROR|PANIC/, 'neither side complained');
$node->stop;
checksums_are_right();

done_testing();
