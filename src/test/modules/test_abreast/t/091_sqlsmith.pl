
# Copyright (c) 2026, The Abreast Project

# sqlsmith sends random statements for ABREAST_SECONDS, beside a writer.  Most
# may fail, but none may crash the server or damage its data.

use strict;
use warnings FATAL => 'all';

use AbreastTest;
use PostgreSQL::Test::Utils;
use Test::More;
use Torture;

plan skip_all => 'this is for "make check-sqlsmith"' unless $ENV{ABREAST_SQLSMITH};

srand(test_seed());
my $node = start_primary(
	'main',
	'shared_buffers = 2MB',
	'abreast.sweep_partitions = 4',
	'jit = off',
	'log_min_messages = fatal',
	'log_min_error_statement = panic',
	'temp_file_limit = 200MB');

# It calls any function, so it must not be a superuser.
$node->safe_psql('postgres', 'CREATE ROLE smith LOGIN; GRANT ALL ON SCHEMA public TO smith');
create_tables($node, 'SET ROLE smith');
my $writer = start_load($node, [qw(stock tick)], '--rate=20');

# It needs the system's libpq: ours may be built for a sanitizer.
my (undef, $report) = run_command(
	[
		qw(env -u LD_LIBRARY_PATH timeout), $ENV{ABREAST_SECONDS}, 'sqlsmith', '--verbose', '--seed=' . test_seed(),
		'--target=' . $node->connstr('postgres') . ' user=smith'
	]);
stop_load($writer);

# It prints a character for each statement, and a dot for one that succeeds.
my $progress = join '', $report =~ /^([.eStCZ]+)$/mg;
my $succeeded = $progress =~ tr/.//;
diag length($progress) . " statements, of which $succeeded succeeded";
cmp_ok($succeeded, '>', 0, 'statements ran') or diag $report;

is(join("\n", crashes_in(slurp_file($node->logfile))), '', 'nothing crashed');
is($node->psql('postgres', 'CALL check_totals(); CALL check_keys(0)'), 0, 'the data is sound');

done_testing();
