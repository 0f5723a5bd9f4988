
# Copyright (c) 2026, The Abreast Project

# Extensions see what they see on stock, and a DBA sees what the plan cache does.

use strict;
use warnings FATAL => 'all';

use AbreastTest;
use File::Copy 'copy';
use PlanCacheClient;
use PostgreSQL::Test::Utils;
use Test::More;
use WireClient;

my $node = start_primary('main', "shared_preload_libraries = 'pg_stat_statements'", 'abreast.plan_cache_check = off');
my $admin = PlanCacheClient->new($node);
$admin->query_safe(
	q{CREATE EXTENSION pg_stat_statements;
	CREATE TABLE t (k int PRIMARY KEY, v varchar(5));
	INSERT INTO t SELECT g, 'old' FROM generate_series(1, 3000) g;
	CREATE FUNCTION own(n int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN n; END';
	CREATE ROLE alice;
	ANALYZE});
declare_function($node, "test_count_$_() RETURNS int") foreach qw(plans analyses);

sub new_pair
{
	my (%settings) = @_;
	return map { PlanCacheClient->new($node, %settings, 'abreast.plan_cache_entries' => $_) } 256, 0;
}

my $by_key = 'SELECT v FROM t WHERE k = $1';
my $commented = "/* \$2 */ SELECT v, 7 FROM t WHERE k = \$1 AND v IN ('a', '\$2', 'old') LIMIT 5;";
my ($client, $stock) = new_pair();
my @statistics;
foreach my $session ($client, $stock)
{
	$session->warm('simple', $commented, [ 1234, 'first' ], [ 1, 'x' ]);
	$session->warm('unnamed', $by_key, [1], [2]);
	$admin->query_safe('SELECT pg_stat_statements_reset(), abreast_reset_counters()');
	$session->send_as('unnamed', $by_key, $_) foreach 1 .. 20;
	$session->send_as('simple', $commented, $_, 'c' x $_) foreach 1 .. 20;
	push @statistics, $admin->query_safe(
		"SELECT queryid, query, calls, rows FROM pg_stat_statements WHERE query ~ 'FROM t WHERE' ORDER BY 2");
	next if $session == $stock;

	$session->send_as('simple', 'SELECT own(1) FROM t WHERE k = $1', $_) foreach 1 .. 20;
	is( $admin->query_safe(
			"SELECT calls, bounded, same_estimates, analysis, not_served, reason
			 FROM pg_stat_statements JOIN abreast_statements USING (userid, dbid, queryid)
			 WHERE query ~ 'FROM t WHERE' ORDER BY calls, bounded"),
		"20|0|0|16|4|function\n20|20|0|0|0|\n20|20|0|0|0|",
		'abreast_statements joins to pg_stat_statements');
	is( $session->query_safe(
			"SELECT kind, bounded_classes, bytes > 4000, bytes < abreast_statement_cache_bytes()
			 FROM abreast_session_statements WHERE query = '$by_key'"),
		'unnamed|1|t|t', "abreast_session_statements has the session's entries");
}
like($statistics[1], qr/k = \$1\|20\|20\n.*k = \$2 .*\|20\|20/, "pg_stat_statements' figures");
is($statistics[0], $statistics[1], 'are the same with the cache');
like(error_of($admin->exchange(Query("SET LOCAL ROLE alice; TABLE $_"))), qr/^permission denied/, "$_ takes privilege")
  foreach qw(abreast_statements abreast_session_statements);
like(
	error_of($admin->exchange(Query('SET LOCAL ROLE alice; SELECT abreast_server_cache_bytes()'))),
	qr/^permission denied/, 'and so does the sum of all caches');

# These two see a plan with constants, and only the client's parameters.
sub reports_alike
{
	my ($name, $expected, $text, @sessions) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	foreach my $way (qw(simple unnamed))
	{
		$_->warm($way, $text, [1], [2]) foreach @sessions;
		is($sessions[0]->served($way, $text, 3) =~ s/.* by //r, 'bounded', "$way statements are served under $name");
		my @replies = map { $_->send_as($way, $text, 1234) =~ s/duration: \S+//r =~ s/N\0\0..SNOTICE//gsr } @sessions;
		like($replies[1], $expected, 'whose report');
		is($replies[0], $replies[1], "is stock's");
	}
	return;
}

reports_alike(
	'auto_explain', qr/Index Cond: \(k = 1235\)/, 'SELECT v FROM t WHERE k = $1 + 1',
	new_pair(
		session_preload_libraries => 'auto_explain',
		'auto_explain.log_min_duration' => 0,
		'auto_explain.log_level' => 'notice'));

my $libraries = $node->config_data('--pkglibdir');
my $folder = PostgreSQL::Test::Utils::tempdir();
copy("$libraries/test_abreast.so", "$folder/$_.so") or die "copy: $!" foreach qw(pgaudit unknown);
my %audit = ('test_abreast.audit' => 'on');
reports_alike(
	'pgaudit', qr/audit: \d parameters.*audit: function own/s, 'SELECT own(k) FROM t WHERE k = $1',
	new_pair(%audit, session_preload_libraries => "$folder/pgaudit"));

# Any other hook turns off the levels that would skip it, and no others.
my $obstacle = "SELECT obstacle FROM abreast_mechanisms WHERE setting = 'abreast.plan_cache_entries'";
my $page = 'SELECT k FROM t WHERE k <> $1 ORDER BY k LIMIT $2';
foreach my $case ([ plans => 'analysis', 'stock', qr/hooks planning/ ], [ analyses => 'stock', 'estimate', qr/hooks analysis/ ])
{
	my ($hook, $simple, $prepared, $why) = @$case;
	($client) = new_pair();
	$client->warm('simple', $by_key, [1], [2]);
	$client->query_safe("SELECT test_count_$hook()");
	$client->warm('prepared', $page, [ 100, 1 ], [ 200, 1 ]);
	is($client->served('simple', $by_key, 1), "old by $simple", "with a hook on $hook");
	is($client->served('prepared', $page, 1, 1), "2 by $prepared", 'and for a prepared statement');
	like($client->query_safe($obstacle), $why, 'abreast_mechanisms says why');

	my $before = $client->query_safe("SHOW port; SELECT test_count_$hook()") =~ s/.*\n//r;
	$client->send_as('simple', $by_key, $_) foreach 1 .. 10;
	is($client->query_safe("SELECT test_count_$hook()") - $before, 11, 'and the hook is never skipped');
}

$node->append_conf('postgresql.conf', "shared_preload_libraries = '$folder/unknown'\ntest_abreast.audit = on");
my $offset = -s $node->logfile;
$node->restart;
like(slurp_file($node->logfile, $offset), qr/not in use: .*plan_cache_entries \(a library hooks both/,
	'the start-up line says that an unknown library turns the cache off');

done_testing();
