
# Copyright (c) 2026, The Abreast Project

# The log says which mechanisms are in use, each line of the installed
# all_off.conf turns just its own mechanism off, "off" does so too, an unknown
# setting gets a warning, and the new waits have names.

use strict;
use warnings FATAL => 'all';

use AbreastTest;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_primary('main', 'shared_buffers = 128MB');
$node->adjust_conf('postgresql.conf', 'abreast.parked_backends', undef);
my $version = $node->safe_psql('postgres', 'SHOW server_version');
my $all_off = $node->config_data('--sharedir') . '/all_off.conf';
my %off = slurp_file($all_off) =~ /^abreast\.(\w+) = (\w+)$/mg;

# Restart with this configuration, and return what the log says of each
# mechanism: "in use", "off", or the reason why it is not in use.
sub logged_with
{
	my ($configuration) = @_;
	truncate $node->data_dir . '/postgresql.auto.conf', 0 or die "could not empty postgresql.auto.conf: $!";
	$node->append_conf('postgresql.auto.conf', $configuration);
	my $offset = -s $node->logfile;
	$node->restart;
	my @lists =
	  slurp_file($node->logfile, $offset) =~ /LOG:  version \Q$version\E; mechanisms in use: (.*); not in use: (.*)/g;
	die 'the log does not have exactly one line with the version' if @lists != 2;

	my ($used, $unused) = map { [ $_ eq 'none' ? () : split /, / ] } @lists;
	my %state = ((map { $_ => 'in use' } @$used), map { /^(\w+) \((.+)\)$/ ? ($1, $2) : ($_, 'off') } @$unused);
	die 'the log names a mechanism twice' if keys %state != @$used + @$unused;
	return \%state;
}

my $default = logged_with('');
is_deeply([ sort keys %off ], [ sort keys %$default ], 'all_off.conf has the mechanisms of the registry');

# These two depend on the platform, and their views say whether they work.
my %views = (collapse_huge_pages => 'abreast_huge_pages', malloc_policy => 'abreast_malloc');
foreach my $name (sort keys %$default)
{
	if ($views{$name} && $node->safe_psql('postgres', "SELECT status FROM $views{$name}") ne 'on')
	{
		unlike($default->{$name}, qr/^(in use|off)$/, "the log says why $name cannot work here");
	}
	elsif ($name eq 'lean_connections')
	{
		# t/660 gives OpenSSL a configuration of its own, and knows which to expect.
		like($default->{$name}, qr/^(in use|unsupported|OpenSSL has a module loaded)$/, "$name is on by default");
	}
	else
	{
		is($default->{$name}, 'in use', "$name is in use by default");
	}
}

foreach my $name (sort keys %off)
{
	my $state = logged_with("abreast.$name = $off{$name}");
	is(delete $state->{$name}, 'off', "$name = $off{$name} turns it off");

	# One that needs it may say so, but none may stop without a reason.
	is(join(' ', grep { $state->{$_} eq 'off' } sort keys %$state), '', 'and no other');
}

sub obstructed_with
{
	my $state = logged_with(shift);
	return join ' ', grep { $state->{$_} ne $default->{$_} && $state->{$_} ne 'off' } sort keys %$state;
}

is( obstructed_with('abreast.statement_cache_size = 0'),
	'direct_lookups executor_reuse expression_cache plan_cache_entries',
	'the caches say that they have no memory');
like($node->safe_psql('postgres', 'EXPLAIN (ABREAST) SELECT 1'), qr/^Plan Cache: off$/m, 'and so does EXPLAIN');
is(obstructed_with('shared_preload_libraries = pg_stat_statements'), '', 'pg_stat_statements is in the way of none');
is(obstructed_with('shared_preload_libraries = auto_explain'), 'direct_lookups', 'auto_explain needs an executor');
is(obstructed_with('shared_preload_libraries = test_abreast'), 'parked_backends', 'an unknown library bars parking');
is(obstructed_with("shared_preload_libraries = test_abreast\nabreast.park_with_libraries = test_abreast"),
	'', 'unless it is listed');

my @numeric = grep { $off{$_} ne 'off' } sort keys %off;
my $numbers = "SELECT string_agg(current_setting('abreast.' || n), ' ') FROM unnest('{@{[ join ',', @numeric ]}}'::text[]) n";
logged_with('');
my $usual = $node->safe_psql('postgres', $numbers);
my $by_word = logged_with(join "\n", map { "abreast.$_ = off" } @numeric);
is(join(' ', @$by_word{@numeric}), join(' ', ('off') x @numeric), '"off" turns off each switch that is a number');
is($node->safe_psql('postgres', "SET abreast.plan_cache_entries = ON; SHOW abreast.plan_cache_entries"),
	16384, 'a session can turn one on by the word');
like(
	($node->psql('postgres', "SET abreast.executor_reuse_limit = off"))[2],
	qr/invalid value for parameter/,
	'a number that is no switch takes no word');
logged_with(join "\n", map { "abreast.$_ = 'True'" } @numeric);
is($node->safe_psql('postgres', $numbers), $usual, 'a word for "on" gives the default');

$node->append_conf('postgresql.auto.conf', "abreast.hot_page = off\nwork_mem = 5MB");
my $offset = -s $node->logfile;
$node->reload;
$node->wait_for_log(qr/invalid configuration parameter name "abreast.hot_page"/, $offset);
ok($node->poll_query_until('postgres', 'SHOW work_mem', '5MB'), 'a reload names an unknown setting, and goes on');
is_deeply(logged_with('abreast.hot_page = off'), $default, 'it does not keep the server from starting');
ok($node->log_contains(qr/WARNING:  invalid configuration parameter name "abreast.hot_page"/, $offset),
	'and gets a warning');

is_deeply(logged_with("include '$all_off'"), { map { $_ => 'off' } keys %off }, 'the whole file turns all off');

is( $node->safe_psql('postgres', "SELECT type, name FROM pg_wait_events WHERE name ~ '^Abreast' ORDER BY 2"),
	"IO|AbreastHugePageCollapse\nIPC|AbreastNotifyTurn\nClient|AbreastParked\nIPC|AbreastParkedBackendExit\nIPC|AbreastSnapshotXmin",
	'pg_wait_events describes our waits');

done_testing();
