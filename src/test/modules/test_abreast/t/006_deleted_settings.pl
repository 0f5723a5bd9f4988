
# Copyright (c) 2026, The Abreast Project

# A cluster whose configuration names a setting that has been deleted starts,
# reloads and takes connections, and the usual commands remove the name.

use strict;
use warnings FATAL => 'all';

use AbreastTest;
use PostgreSQL::Test::Utils;
use Test::More;

my @deleted = slurp_file('released_names.txt') =~ /^deleted (\S+)/mg
  or die 'no setting has been deleted';
my $lines = join '', map { "$_ = off\n" } @deleted;
my $items = join ',', map { "$_=off" } @deleted;

my $node = start_primary('main');

sub sql { return $node->safe_psql('postgres', shift); }

# The deleted settings that this text warns of.
sub warned_of
{
	my ($text) = @_;
	return [ grep { $text =~ /WARNING: .* parameter name "\Q$_\E"/ } @deleted ];
}

sub restart_warnings
{
	my $offset = -s $node->logfile;
	$node->restart;
	return warned_of(slurp_file($node->logfile, $offset));
}

sub a_reload_works
{
	my ($file, $work_mem) = @_;
	$node->append_conf($file, "work_mem = $work_mem");
	$node->reload;
	return ok($node->poll_query_until('postgres', 'SHOW work_mem', $work_mem),
		"$file: a reload applies other changes");
}

$node->append_conf('postgresql.conf', $lines);
is_deeply(restart_warnings(), \@deleted, 'postgresql.conf: it starts, and warns');
a_reload_works('postgresql.conf', '5MB');
is(sql('SET debug_parallel_query = on; SELECT count(*) > 0 FROM pg_class'),
	't', 'a parallel worker starts');
$node->adjust_conf('postgresql.conf', $_, undef) foreach @deleted;

$node->append_conf('postgresql.auto.conf', $lines);
is_deeply(restart_warnings(), \@deleted, 'postgresql.auto.conf: it starts, and warns');
a_reload_works('postgresql.auto.conf', '6MB');
sql("ALTER SYSTEM RESET $_") foreach @deleted;
is_deeply(restart_warnings(), [], 'ALTER SYSTEM RESET removes them');

# These commands now refuse the names, so write the row as they used to.
sql('CREATE ROLE old LOGIN');
foreach my $owner ('ROLE old', 'DATABASE postgres')
{
	sql("ALTER $owner SET work_mem = '7MB';
		 UPDATE pg_db_role_setting SET setconfig = '{$items}' || setconfig");
	my (undef, $output, $errors) =
	  $node->psql('postgres', 'SHOW work_mem', extra_params => [ '--username', 'old' ]);
	is($output, '7MB', "$owner: a session starts, with its other settings");
	is_deeply(warned_of($errors), \@deleted, "$owner: and is warned");

	sql("ALTER $owner RESET $_") foreach @deleted;
	is(sql('SELECT setconfig FROM pg_db_role_setting'),
		'{work_mem=7MB}', "ALTER $owner RESET removes them");
	sql("ALTER $owner RESET ALL");
}

done_testing();
