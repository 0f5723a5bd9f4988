
# Copyright (c) 2026, The Abreast Project

# The two views of statements say how each is served, whether it keeps its executor,
# and which value, limit, function or node stands in the way.

use strict;
use warnings FATAL => 'all';

use AbreastTest;
use JSON::PP;
use PlanCacheClient;
use PostgreSQL::Test::Utils;
use Test::More;
use WireClient;

my $node = start_primary('main', "shared_preload_libraries = 'pg_stat_statements'", 'pg_stat_statements.track = all');
my $admin = WireClient->new($node);
$admin->query_safe(
	q{CREATE EXTENSION pg_stat_statements;
	CREATE TABLE t (k int PRIMARY KEY, v int, s text);
	INSERT INTO t SELECT k, k, 's' || k FROM generate_series(1, 2000) k;
	CREATE TABLE child (k int REFERENCES t);
	CREATE FUNCTION folded(a int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN a; END';
	CREATE FUNCTION v_of(wanted int) RETURNS int LANGUAGE plpgsql
	  AS 'DECLARE r int; BEGIN wanted := wanted + 1; SELECT v INTO r FROM t WHERE k = wanted; RETURN r; END';
	CREATE FUNCTION dynamic(wanted int) RETURNS void LANGUAGE plpgsql
	  AS 'BEGIN EXECUTE ''SELECT s AS dynamic FROM t WHERE k = $1'' USING wanted; END';
	ANALYZE});

my $client;

sub start_afresh
{
	$client = PlanCacheClient->new($node, options => join(' ', map { "-c $_" } @_));
	$admin->query_safe('SELECT pg_stat_statements_reset(), abreast_reset_counters()');
	return;
}

# These columns for the statements whose normalised text fits a pattern.
sub server
{
	my ($columns, $pattern) = @_;
	return $admin->query_safe(
		"SELECT $columns FROM pg_stat_statements JOIN abreast_statements USING (userid, dbid, queryid)
		 WHERE query ~ \$p\$$pattern\$p\$ AND query !~ 'abreast_'");
}

sub session
{
	my ($columns, $pattern) = @_;
	return $client->query_safe(
		"SELECT $columns FROM abreast_session_statements WHERE query ~ \$p\$$pattern\$p\$ AND query !~ 'abreast_'");
}

sub both_say
{
	my ($columns, $pattern, $expected, $name) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	is(server($columns, $pattern), $expected, $name);
	is(session($columns, $pattern), $expected, "$name, in the session's view");
	return;
}

my $total = 'bounded + same_estimates + analysis + not_served + generic';
my $executor = 'kept_executor, executor_reason, executor_cause';
my $lookup = 'SELECT v FROM t WHERE k = $1';

# Generic plans.  Stock makes five custom ones first, and two runs come before an executor is kept.
start_afresh();
$client->send_as('prepared', $lookup, $_) foreach 1 .. 30;
is(server("calls, $total, not_served", 'FROM t WHERE'), '30|30|5', 'each execution of a prepared statement is counted');
both_say("generic, reason, $executor", 'FROM t WHERE', '25||23||', 'a generic plan keeps its executor');
like($client->query_safe('EXPLAIN (ABREAST) EXECUTE s1(1)'),
	qr/^Plan Cache: generic\nExecutor Reuse: yes$/m, 'and EXPLAIN says so');
is(server('DISTINCT generic', '^SELECT v FROM t WHERE'), 25, 'which is no execution');
$client->query_safe("PREPARE young AS $lookup");
like($client->query_safe('EXPLAIN (ABREAST) EXECUTE young(1)'),
	qr/^Plan Cache: undecided\nExecutor Reuse: undecided$/m, 'it promises nothing before stock has chosen');
foreach my $command ('CREATE TABLE copy AS', 'DECLARE c CURSOR FOR')
{
	like($client->query_safe("EXPLAIN (ABREAST) $command SELECT v FROM t WHERE k = 1"),
		qr/^Plan Cache: no \(unsupported_statement\)$/m, "nor for $command");
}

start_afresh();
$client->query_safe('SELECT v_of(k) FROM generate_series(1, 30) k');
both_say('generic, kept_executor', 'k = wanted', '25|23', 'a query of PL/pgSQL');
is( $admin->query_safe(
		'SELECT count(*) FROM abreast_statements LEFT JOIN pg_stat_statements USING (queryid) WHERE generic > 0 AND calls IS NULL'),
	0,
	'its expressions have no rows');
$client->query_safe('INSERT INTO child SELECT generate_series(1, 30)');
both_say('generic, kept_executor', 'FOR KEY SHARE', '25|23', "a foreign key's check");

# Executors.
$client->send_as('prepared', 'SELECT v FROM t WHERE k = $1 INTERSECT SELECT 1', $_) foreach 1 .. 30;
both_say($executor, 'INTERSECT', '0|plan_node|SetOp', 'a node keeps a generic plan from its executor');
$client->send_as('simple', 'SELECT json_object(s: v) FROM t WHERE k = $1', $_) foreach 1 .. 30;
both_say("bounded > 0, $executor", 'json_object', 't|0|expression|JsonConstructorExpr', 'an expression keeps a class from it');
$client->send_as('simple', 'SELECT v FROM t AS planned WHERE k = folded($1)', $_) foreach 1 .. 30;
both_say("reason, cause, $executor", 'planned', 'function|folded()|0|not_cached|planned each time', 'a function');

# Values.  Each cause must be the number that stands in this place of the normalised text.
foreach my $case (
	[ simple => 'SELECT true, v + 1 FROM t WHERE k = $1 AND %s' ],
	[ unnamed => 'SELECT true, v + 1 FROM t WHERE k = $1 AND %s', 'literal' ],
	[ unnamed => 'SELECT true, v + 1 FROM t WHERE k = $1 AND %s' ],
	[ simple => 'SELECT v FROM t WHERE v NOT IN (7, 8, 9) AND k = $1 AND %s' ],
	[ unnamed => 'SELECT v FROM t WHERE v NOT IN (7, 8, 9) AND k = $1 AND %s' ])
{
	my ($way, $text, $is_literal) = @$case;
	my $pinned = 'EXISTS (SELECT FROM child LIMIT %s)';
	start_afresh();
	$client->send_as($way, sprintf($text, sprintf($pinned, $is_literal ? 1000 + $_ : '$2')), $_, $is_literal ? () : 1000 + $_)
	  foreach 1 .. 30;
	my $number = server(q{substring(query, 'LIMIT (\$\d+)')}, 'EXISTS');
	both_say('reason, cause', 'EXISTS', "values|$number", "the value $number of " . server('query', 'EXISTS'));
}

# A function's variables have no numbers there.
start_afresh();
$client->query_safe(
	q{DO $$ DECLARE most int; lowest int; BEGIN FOR i IN 1 .. 40 LOOP lowest := 1990 + i % 2; most := i;
	PERFORM v FROM t WHERE k > lowest AND EXISTS (SELECT FROM child LIMIT most) ORDER BY v; END LOOP; END $$});
is(server('reason, cause', '^SELECT v .*EXISTS'), 'values|variable 2', 'a variable of PL/pgSQL');

# Limits and settings.
start_afresh('constraint_exclusion=on');
$client->send_as('simple', $lookup, $_) foreach 1 .. 10;
is(server('reason, cause', 'FROM t WHERE'), 'setting|constraint_exclusion', 'a setting');
start_afresh();
$client->send_as('simple', 'SELECT v FROM t WHERE k IN ($1' . ', 1' x 512 . ')', $_) foreach 1 .. 10;
is(server('reason, cause', 'k IN'), 'literal|number of literals', 'the number of literals');
$client->send_as('simple', 'SELECT v FROM t WHERE k = 1 ORDER BY v + $1', $_ % 12) foreach 1 .. 200;
is(server('reason, cause', 'ORDER BY'), 'cache_limit|variants of a text', 'a literal that is part of the text');
my $long = "$lookup AND s <> '" . 'x' x 17000 . "'";
foreach my $way (qw(simple unnamed))
{
	start_afresh();
	$client->send_as($way, $long, $_) foreach 1 .. 10;
	is(server("$total, not_served, reason, cause", 'FROM t WHERE'),
		'10|10|cache_limit|length of the text', "a long text that is $way");
}

# A new statement displaces none that is in use as often.
sub crowd
{
	my ($way, @settings) = @_;
	start_afresh(@settings);
	foreach my $round (1 .. 20)
	{
		$client->send_as($way, "SELECT v FROM t AS crowd$_ WHERE k = \$1", $round) foreach 1 .. 3;
	}
	return;
}
crowd('simple', 'abreast.plan_cache_entries=2');
is(server('reason, cause', 'crowd3'), 'cache_limit|abreast.plan_cache_entries', 'the number of texts');
$admin->query_safe('SELECT abreast_reset_counters()');
$client->send_as('simple', 'SELECT v FROM t AS crowd3 WHERE k = $1', 1);
is(server('reason, cause', 'crowd3'), 'cache_limit|abreast.plan_cache_entries', 'while the text waits to be tried again');
crowd('simple', 'abreast.statement_cache_size=16kB');
is(server('reason, cause', 'crowd3'), 'cache_limit|size of one item', 'the size of a text');
crowd('prepared', 'abreast.executor_reuse_limit=2');
both_say($executor, 'crowd3', '0|cache_limit|abreast.executor_reuse_limit', 'the number of executors');

# What the cache does not look at has a row too.
start_afresh();
$client->query_safe('SELECT 1; SELECT s AS second FROM t WHERE k = 1; SELECT dynamic(1)');
is(server('not_served, reason, cause', 'AS second'), '1|unsupported_statement|not sent by itself', 'one of several statements');
is(server('not_served, reason, cause', 'AS dynamic'), '1|unsupported_statement|prepared for one use', 'EXECUTE in PL/pgSQL');

start_afresh('session_preload_libraries=auto_explain', 'auto_explain.log_analyze=on', 'auto_explain.log_min_duration=1h');
$client->query_safe("SELECT 1; $_ SELECT s AS timed FROM t WHERE k = 1") foreach '', 'EXPLAIN ANALYZE';
is(server('DISTINCT not_served, cause', '^SELECT s AS timed'), '1|not sent by itself', 'also if auto_explain times it, but not if EXPLAIN does');

# EXPLAIN analyses its statement again, but runs nothing again.
$client->query_safe("CREATE SEQUENCE checks; CREATE DOMAIN checked AS int CHECK (nextval('checks') > VALUE)");
like($client->query_safe("EXPLAIN (ABREAST) SELECT '{0}'::checked[]"), qr/^Plan Cache: no \(literal\)$/m, 'a literal with a check');
is($client->query_safe('SELECT last_value FROM checks'), 1, 'is checked once');
foreach my $write ('INSERT INTO child VALUES (1)', 'UPDATE t SET v = 0 WHERE k = 1', 'DELETE FROM child')
{
	is(join("\n", reports_of($client->exchange(Query("EXPLAIN (ABREAST) $write")))), '', "it has nothing to report of $write");
}
start_afresh();

# The setting has the function's rows.
$client->send_as('prepared', $lookup, $_) foreach 1 .. 30;
my $id = server('queryid', 'SELECT v FROM t WHERE');
my ($shown) = grep { $_->{queryid} eq $id } @{ decode_json($admin->query_safe('SHOW abreast.statement_usage')) };
my $row = decode_json($admin->query_safe("SELECT to_json(s) FROM abreast_get_server_statements() s WHERE queryid = $id"));
is_deeply($shown, $row, 'abreast.statement_usage has the same columns');

# No count is lost to a reader who drains the slots all the while.
start_afresh();
$node->pgbench(
	'-n -M prepared -c 3 -t 1500', 0, [qr{processed: 4500/4500}], [qr/^$/], 'counting beside a reader',
	{
		'932_count@20' => 'SELECT v AS raced FROM t WHERE k = 1',
		'932_read@1' => 'SELECT count(*) FROM abreast_statements'
	});
is(server("calls > 4000, calls - ($total)", 'raced'), 't|0', 'loses nothing');

done_testing();
