
# Copyright (c) 2026, The Abreast Project

# The manual's recipe for spreading reads over standbys, run as it is written.

use strict;
use warnings FATAL => 'all';

use DropIn;
use List::Util qw(uniq);
use PostgreSQL::Test::Utils;
use Test::More;

# Every server's socket is in a folder of the test's own, and none has TCP.
local $ENV{PGHOST} = PostgreSQL::Test::Utils::tempdir_short;
local $ENV{PATH} = installation('Abreast') . "/bin:$ENV{PATH}";
delete local $ENV{PGPORT};
my $folder = PostgreSQL::Test::Utils::tempdir;

sub follow
{
	my (@headings) = @_;
	my $commands = join '', map { commands_in('operations.md', $_) } @headings;
	my $output = '';
	ok(IPC::Run::run([ 'sh', '-ec', "cd '$folder'\n$commands" ], '>' => \$output, '2>&1'), "@headings") or diag $output;
	return $output;
}

sub pg_ctl { return run_log([ 'pg_ctl', '--pgdata', "$folder/$_[0]", '--mode=immediate', 'stop' ]); }

END
{
	local $?;
	local $ENV{PATH} = installation('Abreast') . "/bin:$ENV{PATH}";
	pg_ctl($_) foreach grep { -f "$folder/$_/postmaster.pid" } qw(standby1 standby2 primary);
}

sub ask
{
	my ($conninfo, $query) = @_;
	return (run_command([ 'psql', '-XAt', '--command', $query, $conninfo ]))[0];
}

follow('Start the servers');
is(ask('dbname=postgres', 'SELECT count(*) FROM pg_replication_slots WHERE active'), 2, 'two standbys stream');

my $output = follow('Connect');
like($output, qr/number of failed transactions: 0 .*^tps = /ms, 'the reads succeed');
my ($readers, $writers) = map { commands_in('operations.md', 'Connect') =~ /^$_="(.*)"/m } qw(readers writers);
s/\$PGHOST/$ENV{PGHOST}/g foreach $readers, $writers;

# All 40 on one standby would happen once in 500 billion runs.
sub ports_of
{
	my ($conninfo) = @_;
	return join ' ', sort(uniq(map { ask($conninfo, 'SHOW port') } 1 .. 40));
}
is(ports_of($readers), '5433 5434', 'readers are spread over the standbys');
is(ports_of($writers), '5432', 'writers find the primary');
pg_ctl('standby1');
is(ports_of($readers), '5434', 'readers avoid a standby that is down');
pg_ctl('standby2');
is(ports_of($readers), '5432', 'and fall back on the primary');

done_testing();
