
# Copyright (c) 2026, The Abreast Project

# A session seldom writes the shared table behind abreast_statements.

use strict;
use warnings FATAL => 'all';

use AbreastTest;
use PostgreSQL::Test::Utils;
use Test::More;

plan skip_all => 'this build has no injection points'
  unless have_injection_points();

# A backend has one block of 31 slots, and can borrow up to 248.
my $node = start_primary(
	'main',
	"shared_preload_libraries = 'pg_stat_statements'",
	'pg_stat_statements.track = none',
	'compute_query_id = off',
	'abreast.plan_cache_tracked = 31');
$node->safe_psql('postgres', 'CREATE TABLE t (k int PRIMARY KEY)');
declare_function($node, 'test_register_timeouts(int) RETURNS void');

my $read = 'SELECT k FROM t WHERE k = 1;';

sub watched_session
{
	my $session = open_session($node);
	$session->query_safe(
		"SELECT injection_points_attach('plan-cache-usage-merge', 'notice');"
		  . 'SET compute_query_id = on');
	return $session;
}

sub end_session
{
	my ($session) = @_;
	$node->safe_psql('postgres',
		"SELECT injection_points_detach('plan-cache-usage-merge')");
	$session->quit;
	return;
}

# How often the session has written the table since it was last asked.
sub writes
{
	my ($session, $statements) = @_;
	$session->query($statements);
	my $count = () = $session->{stderr} =~ /plan-cache-usage-merge/g;
	$session->{stderr} = '';
	return $count;
}

# The slots for pg_stat_statements go back after a second, which tells us that
# one has passed.  They are taken last, when the timer is set for the others.
my $session = watched_session();
is(writes($session, $read x 20), 8, 'a session begins in the table');
$session->query_safe('SET pg_stat_statements.track = top');
is(writes($session, $read x 20), 0, 'and goes on in its slots');
$node->poll_query_until('postgres',
	"SELECT server > 0 FROM abreast_counters WHERE counter = 'slots_merged'")
  or die 'the session kept its slots for pg_stat_statements';
$node->safe_psql('postgres', 'SELECT count(*) FROM abreast_statements');
is(writes($session, $read x 20),
	0, 'it keeps them through a pause, and a read of the view');
end_session($session);

my $cycle = join '', map { "SELECT k FROM t AS t$_;" } 1 .. 255;
$node->safe_psql('postgres', 'SELECT abreast_reset_counters()');
$session = watched_session();
writes($session, $cycle x 2);
is(writes($session, $cycle x 5),
	5 * 7, 'a long cycle writes the table only for what does not fit');
writes($session, $read x (8 * 248));
is(writes($session, $read x 20), 0, 'stale slots give way in the end');
is( $node->safe_psql(
		'postgres',
		'SELECT sum(bounded + same_estimates + analysis + not_served) '
		  . 'FROM abreast_get_statement_usage()'),
	7 * 255 + 8 * 248 + 20,
	'and no count is lost');
end_session($session);

# The statement caches have a timer of their own.
is( $node->psql(
		'postgres',
		'SET compute_query_id = on;'
		  . $read x 20
		  . "\n\\! true\nSELECT test_register_timeouts(10)",
		connstr => $node->connstr('postgres')
		  . " options='-c abreast.statement_cache_size=0'"),
	0,
	'the slots leave extensions all their timeouts');

done_testing();
