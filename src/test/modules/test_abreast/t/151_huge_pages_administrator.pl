
# Copyright (c) 2026, The Abreast Project

# Huge pages leave alone what the administrator has decided.  Each decision here
# applies only to this test's server.  "make check-kernel" does the same with a
# whole kernel.

use strict;
use warnings FATAL => 'all';

use AbreastTest;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_primary(
	'main',
	'shared_buffers = 256MB',
	'bgwriter_delay = 10ms');

sub sql { return $node->safe_psql('postgres', shift); }

sub eventually
{
	my ($condition) = @_;
	return $node->poll_query_until('postgres',
		"SELECT $condition FROM abreast_huge_pages");
}

sub works
{
	my @command = @_;
	return system('sh', '-c', '"$@" >/dev/null 2>&1', 'sh', @command, 'true') == 0;
}

# Restart the server through another command, and return its log so far.
sub restart_under
{
	my @command = @_;
	$node->stop;
	my $offset = -s $node->logfile;
	system_or_bail(@command, 'pg_ctl', '--wait', '--pgdata', $node->data_dir,
		'--log', $node->logfile, 'start');
	$node->_update_pid(1);
	return slurp_file($node->logfile, $offset);
}

# Use about 24 MB of the buffer pool.
sub use_pool
{
	sql(q{DROP TABLE IF EXISTS t;
		  CREATE UNLOGGED TABLE t (filler char(900)) WITH (fillfactor = 10);
		  INSERT INTO t SELECT '' FROM generate_series(1, 3000)});
	return;
}

sub is_left_alone
{
	my ($log, $reason) = @_;
	like($log, qr/not in use: .*collapse_huge_pages \(\Q$reason\E\)/,
		"$reason: the start-up line says so");
	use_pool();
	sql('SELECT pg_sleep(0.2)');
	is(sql('SELECT status, coalesce(huge_bytes, 0) FROM abreast_huge_pages'),
		"$reason|0", "$reason: so does the view, and nothing is collapsed");
	return;
}

plan skip_all => 'this system cannot collapse, or has reserved huge pages'
  if sql('SELECT status, page_size >> 20 FROM abreast_huge_pages') ne 'on|2';
eventually("huge_bytes > 0 OR refused_bytes > 0") or die 'the background writer made no attempt';
plan skip_all => 'the kernel refuses to collapse'
  if sql('SELECT huge_bytes FROM abreast_huge_pages') == 0;

SKIP:
{
	my @filter = ('/usr/bin/python3', 'with_syscall_filter', '@system-service');
	skip 'systemd or python3-seccomp is not installed', 6 unless works(@filter);

	my $log = restart_under(@filter);
	like($log, qr/huge pages are limited to the buffer pool/,
		'under a system call filter, the log says what is collapsed');
	use_pool();
	ok(eventually('huge_bytes >= 20 * 2^20'), 'buffers in use become huge');
	is(sql('SELECT status, resident_bytes IS NULL, huge_bytes < 50 * 2^20 FROM abreast_huge_pages'),
		'on|t|t', 'and the rest of the pool does not');

	# Reach the system calls of the other mechanisms too.
	$node->pgbench('--initialize --unlogged-tables --quiet', 0, [qr/^/], [qr/^/], 'tables are made');
	$node->pgbench('--client=2 --transactions=30 --protocol=prepared --random-seed=' . test_seed(),
		0, [qr{processed: 60/60}], [qr/^/], 'and used');
	sql('SELECT length(array_agg(filler)::text) FROM t; SELECT abreast_check_sizes(); CHECKPOINT');
	ok(!$node->log_contains(qr/terminated by signal/), 'no process is killed');
}

SKIP:
{
	my @interleave = qw(numactl --interleave=all);
	skip 'numactl cannot set a policy here', 2 unless works(@interleave);
	is_left_alone(restart_under(@interleave), 'left to the NUMA policy');
}

SKIP:
{
	# 41 is PR_SET_THP_DISABLE.
	my @disable = ('/usr/bin/python3', '-c',
		'import ctypes, os, sys; ctypes.CDLL(None).prctl(41, 1, 0, 0, 0); os.execvp(sys.argv[1], sys.argv[1:])');
	skip 'Python is not installed', 2 unless works(@disable);
	is_left_alone(restart_under(@disable), 'transparent huge pages are disabled for the process');
}

# In a mount namespace of the server's own, an ordinary file hides the kernel's.
for my $case ([ enabled => 'never' ], [ shmem_enabled => 'deny' ])
{
  SKIP:
	{
		my ($name, $value) = @$case;
		my $file = PostgreSQL::Test::Utils::tempdir . "/$name";
		my @hide = (
			qw(unshare --map-root-user --mount sh -c),
			qq{mount --bind "\$0" /sys/kernel/mm/transparent_hugepage/$name && exec "\$@"},
			$file, 'unshare', "--map-user=$>", '--map-group=' . int($)));
		append_to_file($file, "always [$value]\n");
		skip 'this system has no user namespaces', 3 unless works(@hide);

		is_left_alone(restart_under(@hide), "transparent_hugepage/$name is $value");
		truncate $file, 0 or die "could not empty $file: $!";
		append_to_file($file, "[always] $value\n");
		ok(eventually("status = 'on' AND huge_bytes >= 20 * 2^20"),
			"a change of $name needs no restart");
	}
}

done_testing();
