
# Copyright (c) 2026, The Abreast Project

# abreast_statements counts every execution, without pg_stat_statements too.

use strict;
use warnings FATAL => 'all';

use AbreastTest;
use PostgreSQL::Test::Utils;
use Test::More;

# Only the sessions that turn on compute_query_id are counted.
my $node = start_primary('main');
$node->safe_psql('postgres',
		'CREATE TABLE t (k int PRIMARY KEY); GRANT SELECT ON t TO PUBLIC;'
	  . 'CREATE FUNCTION twice(int) RETURNS int IMMUTABLE RETURN 2 * $1;'
	  . join('', map { "CREATE ROLE role_$_;" } 1 .. 20));

my $count = 'SET compute_query_id = on;';
my $read = 'SELECT k FROM t WHERE k = 1;';
my $calls = 'bounded + same_estimates + analysis + not_served';

sub totals
{
	return $node->safe_psql('postgres',
		"SELECT count(*), min($calls), max($calls) FROM abreast_get_statement_usage()"
	);
}

sub start_afresh
{
	$node->safe_psql('postgres', 'SELECT abreast_reset_counters()');
	return;
}

my $session = open_session($node);
$session->query_safe(
	$count . (join '', map { "SET ROLE role_$_; $read" } 1 .. 20) x 100);
$session->query_safe('RESET ROLE');
is(totals(), '20|100|100', 'many roles that send one statement are all counted');

$session->query_safe($read x 20);
start_afresh();
is(totals(), '0||', 'a reset takes what the slots held');
$session->query_safe($read x 20);
is(totals(), '1|20|20', 'and the statement starts afresh');

$node->safe_psql('postgres', $count . $read x $_) foreach 1, 9, 30;
is(totals(), '1|60|60', 'sessions that have ended leave one row between them');

start_afresh();
$session->query_safe('SELECT twice(1) FROM t;' x 100);
is(totals(), '1|100|100', 'a statement that is planned is counted');
$node->safe_psql('postgres', $count . 'SELECT twice(1) FROM t');
is( $node->safe_psql('postgres', "SELECT $calls, reason FROM abreast_statements"),
	'101|function',
	'a new session does not hide why a statement is planned');
$session->quit;

sub distinct_reads
{
	return join '', map { "SELECT k FROM t AS t$_;" } 1 .. shift;
}

# A backend now has one block of slots to begin with, and the table has 512 rows.
$node->append_conf('postgresql.conf', 'abreast.plan_cache_tracked = 8');
$node->restart;
$node->safe_psql('postgres', $count . distinct_reads(100) x 3);
is(totals(), '100|3|3', 'statements in borrowed slots lose no count');

start_afresh();
$node->safe_psql('postgres', $count . $read x 50 . distinct_reads(1500));
is(totals(), '512|1|50', 'a full table drops the least used statements');

$node->append_conf('postgresql.conf', 'abreast.plan_cache_tracked = 0');
$node->restart;
$node->safe_psql('postgres', $count . $read x 20);
is(totals(), '0||', 'zero tracks no statement');
start_afresh();
is( $node->safe_psql(
		'postgres',
		"SELECT count(*) FROM pg_shmem_allocations WHERE name ~ 'Plan Cache'"),
	0,
	'and takes no memory');

done_testing();
