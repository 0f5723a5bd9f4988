
# Copyright (c) 2026, The Abreast Project

# Statements that call functions with default arguments, or in SQL, go to a
# session with the plan cache and to one without: by each protocol and from
# PL/pgSQL, and between changes to all that the functions' bodies rest on.  The
# replies must be the same, byte for byte.

use strict;
use warnings FATAL => 'all';

use AbreastTest;
use PlanCacheClient;
use PostgreSQL::Test::Utils;
use Test::More;
use WireClient;

srand(test_seed());

my $node = start_primary('main', "search_path = 'early, public'", "app.tenant = '1'", 'autovacuum = off');
my $admin = WireClient->new($node, search_path => 'public');
$admin->query_safe(
	q{CREATE SCHEMA early;
	CREATE SCHEMA other;
	CREATE TYPE mood AS ENUM ('sad', 'glad');
	CREATE DOMAIN amount AS int;
	CREATE DOMAIN portion AS amount;
	CREATE SEQUENCE counter;
	CREATE TABLE t (k int PRIMARY KEY, tenant int, v text);
	INSERT INTO t SELECT g, g % 2, 'v' || g FROM generate_series(0, 2000) g;
	CREATE TABLE other.t (LIKE t INCLUDING ALL);
	INSERT INTO other.t SELECT k, tenant, 'other' FROM t;
	CREATE TABLE guarded (LIKE t INCLUDING ALL);
	INSERT INTO guarded TABLE t;
	CREATE TABLE parted (LIKE t INCLUDING ALL) PARTITION BY RANGE (k);
	CREATE TABLE low PARTITION OF parted FOR VALUES FROM (0) TO (1000);
	CREATE TABLE high PARTITION OF parted DEFAULT;
	INSERT INTO parted TABLE t;
	CREATE TABLE aside (n int);
	CREATE VIEW viewed AS TABLE t;
	CREATE ROLE alice;
	CREATE ROLE bob;
	CREATE ROLE callers ROLE alice;
	GRANT USAGE ON SCHEMA early, other TO alice, bob;
	GRANT SELECT ON t, guarded, viewed, aside TO alice, bob;

	CREATE FUNCTION job(queue int, payload jsonb DEFAULT '{}', priority int DEFAULT 2 + 3, at date DEFAULT current_date,
	                    OUT q int, OUT said text)
	  LANGUAGE plpgsql AS 'BEGIN q := queue; said := concat(payload, priority, at > ''2001-01-01''); END';
	CREATE FUNCTION shared(n int, part portion DEFAULT 1) RETURNS int LANGUAGE plpgsql AS 'BEGIN RETURN n; END';
	CREATE FUNCTION scaled(n int, factor int DEFAULT 2) RETURNS int LANGUAGE sql RETURN n * factor;
	CREATE FUNCTION either(a anycompatible, b anycompatible DEFAULT 1) RETURNS anycompatible LANGUAGE sql AS 'SELECT a + b';
	CREATE FUNCTION plus(a int, b int) RETURNS int STABLE LANGUAGE sql AS 'SELECT a + b';
	CREATE FUNCTION nested(a int) RETURNS int STABLE LANGUAGE sql AS 'SELECT plus(a, 1)';
	CREATE FUNCTION first(a int, b int) RETURNS int LANGUAGE sql RETURN a;
	CREATE FUNCTION fallback(a int, b int) RETURNS int LANGUAGE sql RETURN coalesce(a, b);
	CREATE FUNCTION picked(a int, b int) RETURNS int LANGUAGE sql RETURN CASE a WHEN 1 THEN 10 / b ELSE 0 END;
	CREATE FUNCTION near(a int, b int) RETURNS bool STRICT LANGUAGE sql AS 'SELECT a - b < 3';
	CREATE FUNCTION fixed(a int) RETURNS int IMMUTABLE LANGUAGE sql AS 'SELECT 10 / a';
	CREATE FUNCTION same(a int, b int) RETURNS bool IMMUTABLE LANGUAGE sql RETURN a = b;
	CREATE OPERATOR === (LEFTARG = int, RIGHTARG = int, FUNCTION = same);
	CREATE FUNCTION current_tenant() RETURNS int STABLE LANGUAGE sql AS $$ SELECT current_setting('app.tenant')::int $$;
	CREATE FUNCTION claimed() RETURNS int STABLE LANGUAGE sql AS $$
	  SELECT coalesce(nullif(current_setting('app.claim', true), ''), current_setting('app.tenant')::jsonb ->> 0)::int $$;
	CREATE FUNCTION dated() RETURNS date STABLE LANGUAGE sql AS $$ SELECT date '01/02/2001' $$;
	CREATE FUNCTION young() RETURNS bool STABLE LANGUAGE sql AS $$ SELECT now() = 'now' $$;
	CREATE FUNCTION is_now(a anyelement, b anyelement DEFAULT 'now') RETURNS bool LANGUAGE plpgsql AS 'BEGIN RETURN a = b; END';
	CREATE FUNCTION glad() RETURNS text STABLE LANGUAGE sql AS $$ SELECT 'glad'::mood::text $$;
	CREATE FUNCTION named() RETURNS text STABLE LANGUAGE sql AS $$ SELECT 'public.counter'::regclass::text $$;
	CREATE FUNCTION typed(a int) RETURNS text STABLE LANGUAGE sql AS 'SELECT a::amount::text';
	CREATE FUNCTION looked_up(a int) RETURNS text STABLE LANGUAGE sql AS 'SELECT v FROM t WHERE k = a';
	CREATE FUNCTION put_aside(a int) RETURNS int LANGUAGE sql AS 'SELECT max(n) + a FROM aside';
	CREATE FUNCTION rows_at(a int) RETURNS TABLE (k int, v text) STABLE LANGUAGE sql AS 'SELECT k, v FROM t WHERE k = a';
	CREATE FUNCTION rows_from(a int, n int DEFAULT 2) RETURNS SETOF t STABLE LANGUAGE sql
	  BEGIN ATOMIC SELECT * FROM t WHERE k >= a ORDER BY k LIMIT n; END;
	CREATE FUNCTION rows_after(a int) RETURNS SETOF text STABLE LANGUAGE sql AS 'SELECT v FROM rows_at(nested(a))';
	CREATE FUNCTION rows_viewed(a int) RETURNS SETOF text STABLE LANGUAGE sql AS 'SELECT v FROM viewed WHERE k = a';
	CREATE FUNCTION rows_guarded(a int) RETURNS SETOF text STABLE LANGUAGE sql
	  BEGIN ATOMIC SELECT v FROM guarded WHERE k = a; END;
	CREATE FUNCTION rows_parted(a int) RETURNS SETOF text STABLE LANGUAGE sql AS 'SELECT v FROM parted WHERE k = plus(a, 1)';
	CREATE FUNCTION rows_followed(a int, n int) RETURNS SETOF text STABLE LANGUAGE sql
	  AS 'SELECT v FROM t WHERE k = a AND EXISTS (SELECT FROM t u WHERE u.k = t.k + 1 LIMIT n)';
	CREATE FUNCTION rows_strict(a int) RETURNS SETOF text STRICT LANGUAGE sql AS 'SELECT v FROM t WHERE k = a';
	CREATE FUNCTION rows_sampled(a int) RETURNS SETOF text STABLE LANGUAGE sql
	  AS 'SELECT v FROM t TABLESAMPLE SYSTEM (100) WHERE k = a';
	CREATE VIEW mine AS SELECT * FROM t WHERE tenant = current_tenant();
	ALTER TABLE guarded ENABLE ROW LEVEL SECURITY;
	CREATE POLICY own ON guarded TO alice USING (tenant = current_tenant());
	CREATE POLICY few ON guarded TO bob USING (k < 3);
	REVOKE EXECUTE ON FUNCTION plus, rows_at FROM PUBLIC;
	GRANT EXECUTE ON FUNCTION plus, rows_at TO callers;
	ANALYZE});

my ($on, $off) = map { PlanCacheClient->new($node, 'abreast.plan_cache_entries' => $_) } 256, 0;
my @ways = (@PlanCacheClient::ways, 'plpgsql');
my $callers = 0;

sub both { return map { $_->query_safe($_[0]) } $on, $off; }

# A generic plan would have to count many rows, so a prepared statement keeps to custom plans.
sub prepare
{
	my $text = "SELECT s::text FROM ($_[0]) s WHERE \$3::bool OR (SELECT count(*) FROM public.t a, public.t b) > \$1::int + \$2::int";
	my $caller = 'caller' . ++$callers;
	$text = "/* $caller */ $text";
	$admin->query_safe(
		"CREATE FUNCTION $caller(int, int, bool) RETURNS SETOF text LANGUAGE plpgsql AS \$f\$ BEGIN RETURN QUERY $text; END \$f\$");
	return { text => $text, caller => $caller };
}

# Send a statement to both sessions.  Returns the reply, and counts a difference.
sub compare
{
	my ($statement, $way, @values) = @_;

	# With two statements, the text of the call is not the cache's business.
	my ($ours, $stock) = map {
		$way eq 'plpgsql'
		  ? $_->exchange(Query("RESET lock_timeout; SELECT public.$statement->{caller}($values[0], $values[1], true)"))
		  : $_->send_as($way, $statement->{text}, @values, "'true'")
	} $on, $off;
	diag explain { text => $statement->{text}, way => $way, values => \@values, on => $ours, off => $stock }
	  if $ours ne $stock && !$statement->{differences}++;
	return $stock;
}

# Send it until it has been learned.  Returns the ways in which a remembered plan then served it.
sub warm
{
	my ($statement, $rounds, $second) = @_;
	return join ' ', grep {
		my $way = $_;
		compare($statement, $way, 1 + $_ % 4, $second // 5 + $_ % 3) foreach 1 .. $rounds;
		my %count = $on->counted('plan_cache_entries', sub { compare($statement, $way, 3, $second // 7) });
		$count{bounded_hits} + $count{estimate_hits};
	} @ways;
}

# Each is a statement, whether it is served, and perhaps the one value of $2 that it is learned with.
foreach my $shape (
	[ q{SELECT said FROM job($1::int, jsonb_build_object('n', $2::int))}, 1 ],
	[ 'SELECT job(priority => $2::int, queue => $1::int)', 1 ],
	[ 'SELECT v, either($2::int::numeric) FROM t WHERE k = scaled($1::int)', 1 ],
	[ 'SELECT scaled(factor => 10 / $2::int, n => k) FROM t WHERE k === nested($1::int)', 1 ],
	[ 'SELECT first(k, 10 / $2::int) FROM t WHERE k = $1::int AND near(k, $2::int)', 1, 5 ],
	[ 'SELECT fixed(k), looked_up($2::int) FROM t WHERE k = $1::int', 1 ],
	[ 'SELECT fallback($2::int, 10 / $1::int), picked($2::int, $1::int - 9) FROM t WHERE k = $1::int', 1, 5 ],
	[ 'SELECT v FROM mine WHERE k = $1::int AND tenant <= claimed()', 1 ],
	[ 'SELECT * FROM rows_after($1::int), rows_strict($2::int)', 1 ],
	[ 'SELECT r.v FROM t, LATERAL rows_at(t.k + $2::int) r WHERE t.k = $1::int', 1, 5 ],
	[ 'SELECT v FROM rows_from($1::int, $2::int)', 1, 2 ],
	[ 'SELECT * FROM rows_followed($1::int, $2::int)', 1, 2 ],
	[ 'SELECT * FROM rows_parted($1::int)', 1 ],
	[ 'SELECT v FROM t WHERE k = fixed($1::int)', 0 ],
	[ 'SELECT k FROM t WHERE k = $1::int AND v = looked_up($2::int)', 0 ],
	[ 'SELECT young() FROM t WHERE k = $1::int', 0 ],
	[ 'SELECT is_now(now()) FROM t WHERE k = $1::int', 0 ],
	[ 'SELECT rows_sampled FROM rows_sampled($1::int)', 0 ])
{
	my ($text, $served, $second) = @$shape;
	my $statement = prepare($text);
	is(warm($statement, defined $second ? 34 : 22, $second), $served ? "@ways" : '', ($served ? 'served: ' : 'planned: ') . $text);
	foreach my $way (@ways)
	{
		compare($statement, $way, map { (0, 1, 1, 9, 1999, 2147483647, 'NULL', int rand 30)[ rand 8 ] } 1, 2) foreach 1 .. 5;
		compare($statement, $way, @$_) foreach [ 9, 1 ], [ 2, 0 ], [ 0, 5 ], [ 1500, 5 ];
	}
	ok(!$statement->{differences}, 'with the same replies');
}

# The self-check would analyse the bodies, and so hide that a hit had missed a change.
both('SET abreast.plan_cache_check = off');

# Each case is a statement and a change that alters its reply.  Another session
# makes and undoes the change, unless it is the sessions' "own".
my $scalar = 'SELECT nested(k) FROM t WHERE k = $1::int';
my $set = 'SELECT * FROM rows_at($1::int)';
my $secured = 'SELECT * FROM rows_guarded($1::int)';
my $unreached = 'SELECT put_aside(k) FROM t WHERE k = -$1::int';
my $replace = 'CREATE OR REPLACE FUNCTION';
foreach my $case (
	[
		'SELECT v FROM t WHERE k = scaled($1::int)',
		map { $_->[0] => "$replace scaled(n int, factor int DEFAULT $_->[1]) RETURNS int RETURN n * factor" } [ make => 3 ], [ undo => 2 ]
	],
	[
		$scalar,
		map { $_->[0] => "$replace plus(a int, b int) RETURNS int STABLE LANGUAGE sql AS 'SELECT a $_->[1] b'" }
		  [ make => '-' ], [ undo => '+' ]
	],
	[ $set, make => 'ALTER FUNCTION rows_at SET search_path = other', undo => 'ALTER FUNCTION rows_at RESET ALL' ],
	[ $scalar, make => 'CREATE FUNCTION early.plus(int, int) RETURNS int RETURN 0', undo => 'DROP FUNCTION early.plus' ],
	[ 'SELECT * FROM rows_viewed($1::int)', make => 'CREATE VIEW early.viewed AS TABLE other.t', undo => 'DROP VIEW early.viewed' ],
	[
		'SELECT * FROM rows_viewed($1::int)',
		make => 'CREATE OR REPLACE VIEW viewed AS TABLE other.t', undo => 'CREATE OR REPLACE VIEW viewed AS TABLE t'
	],

	# The first of these makes the temporary schema, and the second finds it there.
	map({ [ 'SELECT * FROM rows_viewed($1::int)', own => 1, make => "CREATE TEMP VIEW viewed AS TABLE other.t -- $_", undo => 'DROP VIEW viewed' ] }
		1, 2),
	[ $set, own => 1, make => 'SET search_path = other, public', undo => 'RESET search_path' ],
	[
		'SELECT typed(k) FROM t WHERE k = $1::int',
		make => 'CREATE TYPE early.amount AS (x int)', undo => 'DROP TYPE early.amount'
	],
	map({ [
		"SELECT $_(k) FROM t WHERE k = \$1::int",
		make => "ALTER DOMAIN amount ADD CONSTRAINT $_ CHECK (VALUE > 9)", undo => "ALTER DOMAIN amount DROP CONSTRAINT $_"
	] } qw(typed shared)),
	[
		'SELECT glad() FROM t WHERE k = $1::int',
		make => "ALTER TYPE mood RENAME VALUE 'glad' TO 'mad'", undo => "ALTER TYPE mood RENAME VALUE 'mad' TO 'glad'"
	],
	[
		'SELECT named() FROM t WHERE k = $1::int',
		make => 'ALTER SEQUENCE counter RENAME TO other', undo => 'ALTER SEQUENCE other RENAME TO counter'
	],
	[ 'SELECT k, dated() FROM t WHERE k = $1::int', own => 1, make => "SET DateStyle = 'ISO, DMY'", undo => 'RESET DateStyle' ],
	[
		'SELECT * FROM rows_parted($1::int)', make => 'ALTER TABLE parted DETACH PARTITION low',
		undo => 'ALTER TABLE parted ATTACH PARTITION low FOR VALUES FROM (0) TO (1000)'
	],
	[ $unreached, make => 'ALTER TABLE aside RENAME n TO m', undo => 'ALTER TABLE aside RENAME m TO n' ],
	[ $scalar, role => 'alice', make => 'REVOKE callers FROM alice', undo => 'GRANT callers TO alice' ],
	[ $set, role => 'alice', make => 'REVOKE ALL ON FUNCTION rows_at FROM callers', undo => 'GRANT ALL ON FUNCTION rows_at TO callers' ],
	[ $scalar, role => 'alice', own => 1, make => 'SET ROLE bob', undo => 'SET ROLE alice' ],
	[
		'SELECT * FROM rows_viewed($1::int)',
		role => 'alice', make => 'REVOKE ALL ON viewed FROM alice', undo => 'GRANT SELECT ON viewed TO alice'
	],
	[ $secured, role => 'alice', own => 1, make => 'SET ROLE bob', undo => 'SET ROLE alice' ],
	[ $secured, role => 'alice', own => 1, make => 'SET app.tenant = 0', undo => 'RESET app.tenant' ],
	[ $secured, role => 'alice', own => 1, make => 'SET row_security = off', undo => 'RESET row_security' ],
	[ $secured, role => 'bob', make => 'ALTER POLICY few ON guarded USING (k < 4)', undo => 'ALTER POLICY few ON guarded USING (k < 3)' ],
	[
		'SELECT v FROM guarded WHERE k = $1::int', role => 'alice',
		map { $_->[0] => "$replace current_tenant() RETURNS int STABLE RETURN $_->[1] current_setting('app.tenant')::int" }
		  [ make => '1 -' ], [ undo => '' ]
	])
{
	my ($text, %case) = @$case;
	my $statement = prepare($text);
	my $run = $case{own} ? \&both : sub { $admin->query_safe(@_) };

	both("SET ROLE $case{role}") if $case{role};
	is(warm($statement, 18), "@ways", "served: $text");
	my @before = map { rows_of(compare($statement, $_, 3, 7)) } @ways;
	$run->($case{make});
	my @changed = grep {
		my $reply = compare($statement, $ways[$_], 3, 7);
		error_of($reply) || rows_of($reply) ne $before[$_]
	} 0 .. $#ways;
	$run->($case{undo});
	compare($statement, $_, 3, 7) foreach @ways;
	both('RESET ROLE');
	ok(@changed == @ways && !$statement->{differences}, "and it follows: $case{make}");
}

done_testing();
