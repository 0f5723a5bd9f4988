
# Copyright (c) 2026, The Abreast Project

# Send the same generated texts to a session with the plan cache and to one
# without, between changes of settings, role, data and schema.  The replies
# must be the same, byte for byte.

use strict;
use warnings FATAL => 'all';

use AbreastTest;
use PostgreSQL::Test::Utils;
use SessionPair;
use Test::More;
use WireClient;

srand(test_seed());
my $rounds = $ENV{ABREAST_ROUNDS} // 130;

my $node = start_primary('main', "shared_preload_libraries = 'pg_stat_statements'");
my $admin = WireClient->new($node);
$admin->query_safe(
	q{CREATE TYPE mood AS ENUM ('sad', 'glad');
	CREATE TYPE pair AS (x int, y int);
	CREATE TABLE a (k bigint PRIMARY KEY, code varchar(9) UNIQUE, at timestamptz UNIQUE, day date UNIQUE,
	                n numeric UNIQUE, i int, j int, m mood, p pair, UNIQUE (i, j));
	INSERT INTO a SELECT k, CASE k % 2 WHEN 0 THEN '' ELSE '''' END || k, '2001-01-01 UTC'::timestamptz + k * interval '1 hour',
	                     date '2001-01-01' + k, k, k / 4, k % 4, 'glad', (k, -k)::pair
	FROM generate_series(-30, 1500) k;
	INSERT INTO a (k) VALUES (2147483647), (2147483648), (-2147483648), (-9223372036854775808);
	CREATE TABLE parted (LIKE a, PRIMARY KEY (k)) PARTITION BY RANGE (k);
	CREATE TABLE below PARTITION OF parted FOR VALUES FROM (-2000) TO (5);
	CREATE TABLE above PARTITION OF parted FOR VALUES FROM (5) TO (2000) PARTITION BY HASH (k);
	CREATE TABLE even PARTITION OF above FOR VALUES WITH (MODULUS 2, REMAINDER 0);
	CREATE TABLE odd PARTITION OF above FOR VALUES WITH (MODULUS 2, REMAINDER 1);
	INSERT INTO parted SELECT * FROM a WHERE k BETWEEN -30 AND 1500;
	INSERT INTO parted (k) SELECT generate_series(-1000, -31);
	CREATE SCHEMA early;
	CREATE TABLE early.b (LIKE a INCLUDING ALL);
	INSERT INTO early.b (k, code) SELECT k, 'e' || k FROM generate_series(0, 1000) k;
	CREATE FUNCTION f(n bigint) RETURNS bigint IMMUTABLE LANGUAGE plpgsql
	  AS 'BEGIN RAISE NOTICE ''f %'', n; RETURN n; END';
	CREATE FUNCTION inlined() RETURNS date STABLE LANGUAGE sql AS 'SELECT date ''01/02/2001''';
	CREATE TABLE guarded (LIKE a INCLUDING ALL);
	INSERT INTO guarded TABLE a;
	ALTER TABLE guarded ENABLE ROW LEVEL SECURITY;
	CREATE POLICY some_rows ON guarded USING (k = 5);
	CREATE ROLE alice;
	CREATE ROLE readers ROLE alice;
	GRANT USAGE ON SCHEMA early TO readers;
	GRANT SELECT ON a, parted, guarded, early.b TO alice;
	CREATE POLICY some_rows ON a USING (k <> 3 AND i = 1);
	CREATE POLICY some_rows ON parted USING (k = 5);
	ANALYZE});

my $pair = SessionPair->new($node, { 'abreast.plan_cache_entries' => [ 256, 0 ] });

sub pick { return $_[ rand @_ ]; }

# Mostly a plain literal, and sometimes one of any other lexical form.
sub number
{
	my $n = int rand 12;
	return $n if rand() < 0.75;
	return pick(
		"-$n", "- $n", "+$n", "-(-$n)", "00$n", "$n.0", "$n.", ".$n", "${n}e0", "0x$n", '0b11', "1_$n", "${n}x",
		"'$n'", "' $n '", "'${n}x'", "''", "$n\::int2", "-$n\::bigint", "99999::int2", 'NULL', 'true', "\$1",
		2147483647, 2147483648, -2147483648, -2147483649, '9223372036854775807', '9223372036854775808',
		'-9223372036854775808', "$n/**/", "$n--\n", "B'1'", "X'1'");
}

sub string
{
	my $s = pick(@_);
	return "'$s'" if rand() < 0.75;
	return pick(
		"E'$s'", "e'\\x32'", "U&'$s'", "N'$s'", "\$\$$s\$\$", "\$q\$$s\$q\$", "'$s'\n''", "''\n'$s'", "'$s' '$s'",
		"'$s'--\n'2'", "'$s\\'", "'$s", "'/*$s'", "'\xc3\xa9$s'", "'$s'::text", "'$s'::varchar(1)", "'$s' COLLATE \"C\"",
		'NULL', 2);
}

sub comment
{
	return pick(('/* c */') x 9, '/**/', "/* ' \xc3\xa9 */", '/* /* in */ */', '/*/', '/***/', '/* \\ $ " */');
}

my %makers = (
	N => \&number,
	C => \&comment,
	S => sub { string((map { $_ % 2 ? "''$_" : $_ } 0 .. 9), '', 'far too long for it') },
	T => sub { string((map { "2001-01-01 0$_:00" } 0 .. 9), '01/02/2001', '2001-01-01 EST', 'now', 'never') },
	D => sub { string((map { "0$_/02/2001" } 1 .. 9), '13/02/2001', 'today', 'infinity') });

my @keys = (
	('k = %N') x 3, 'k=%N', '%N = k', '(k = %N)', 'k = %N::bigint', 'code = %S', 'at = %T', 'at = %T::timestamp',
	'day = date %D', 'n = %N', 'i = %N AND j = %N', 'k = %N AND k = 5', 'k = %N AND i = k');
my @columns = (
	('*') x 4, ('k') x 4, 'k, code, at', '10 / k', 'f(k)', 'f(1)', "'2001-01-01'::timestamp(7)", 'current_user',
	'"k" AS "a""5"');
my @filters = (('') x 8, 'AND j < %N', 'AND 1 / j > 0', 'AND j IN (1, 2)');
my @endings = (('') x 4, ';', ' LIMIT 21', ' ORDER BY 1 LIMIT 1', ' LIMIT %N', ' %C', '; SELECT 1', " -- 5 '\n;");

# The alias makes each round's text a new one.
sub template
{
	my ($round, %part) = @_;
	my $table = $part{table} // pick('a', 'public.a', 'parted');
	return join(' ',
		pick('', '', '%C'), 'SELECT', $part{column} // pick(@columns), "FROM $table AS t$round WHERE",
		$part{key} // pick($table eq 'parted' ? @keys[ 0 .. 6 ] : @keys), $part{filter} // pick(@filters))
	  . pick(@endings);
}

sub send_simple
{
	return $pair->compare(Query($_[0] =~ s/%(\w)/$makers{$1}->()/ger));
}

# The literals become parameters, whose values lose their quotes.
sub send_unnamed
{
	my @values;
	my $text = $_[0] =~ s/%C//gr;
	$text =~ s{%(\w)}{
		my $value = $makers{$1}->();
		push @values, $value eq 'NULL' ? undef : $value =~ s/^'(.*)'$/$1/r =~ s/''/'/r;
		'$' . @values}ge;
	return $pair->compare(Parse('', $text, rand() < 0.1 ? 20 : ()), Bind('', \@values), Describe(), Execute(), Sync());
}

# Each case is a change, by another session or by SET, and a part of a statement
# whose meaning that alters.  The statement is sent before, during and after.
my $in_a = [ table => 'a' ];
my $as_alice = [ first => 'ROLE alice' ];
my @cases = (
	[ @$in_a, column => '*', make => "ALTER TABLE a ADD extra text DEFAULT 'x'", undo => 'ALTER TABLE a DROP extra' ],
	[ @$in_a, column => 'code', make => 'ALTER TABLE a RENAME code TO edoc', undo => 'ALTER TABLE a RENAME edoc TO code' ],
	[
		@$in_a, first => 'search_path = early, public',
		make => 'ALTER TABLE early.b RENAME TO a', undo => 'ALTER TABLE early.a RENAME TO b'
	],
	[
		column => '(p).y',
		make => 'ALTER TYPE pair RENAME ATTRIBUTE y TO z', undo => 'ALTER TYPE pair RENAME ATTRIBUTE z TO y'
	],
	[
		filter => "AND m = 'glad'",
		make => "ALTER TYPE mood RENAME VALUE 'glad' TO 'mad'", undo => "ALTER TYPE mood RENAME VALUE 'mad' TO 'glad'"
	],
	[ @$in_a, make => 'ALTER TABLE a DROP CONSTRAINT a_pkey', undo => 'ALTER TABLE a ADD PRIMARY KEY (k)' ],
	[
		column => 'lower(code)',
		make => 'CREATE FUNCTION lower(varchar) RETURNS text RETURN 1', undo => 'DROP FUNCTION public.lower'
	],
	[
		table => 'parted', make => 'ALTER TABLE parted DETACH PARTITION below',
		undo => 'ALTER TABLE parted ATTACH PARTITION below FOR VALUES FROM (-2000) TO (5)'
	],
	[
		@$as_alice,
		map { $_->[0] => "ALTER TABLE a $_->[1] ROW LEVEL SECURITY; ALTER TABLE parted $_->[1] ROW LEVEL SECURITY" }
		  [qw(make ENABLE)], [qw(undo DISABLE)]
	],
	[ @$as_alice, table => 'early.b', make => 'REVOKE readers FROM alice', undo => 'GRANT readers TO alice' ],
	[ @$as_alice, @$in_a, make => 'REVOKE ALL ON a FROM alice', undo => 'GRANT SELECT ON a TO alice' ],
	[ table => 'guarded', set => 'ROLE alice' ],
	[ @$as_alice, table => 'guarded', set => 'row_security = off' ],
	[ table => 'b', first => 'search_path = early', set => 'search_path = public' ],
	[ column => "date '01/02/2001'", set => "DateStyle = 'SQL, DMY'" ],
	[ column => 'inlined()', set => "DateStyle = 'SQL, DMY'" ],
	[ @$in_a, key => 'day = %D', set => "DateStyle = 'SQL, DMY'" ],
	[ @$in_a, key => 'at = %T', set => "TimeZone = 'Asia/Tokyo'" ],
	[ column => 'j = NULL', set => 'transform_null_equals = on' ],
	[ column => '(1 / 3.0)::float8::text', set => 'extra_float_digits = -3' ],
	[ filter => "AND j < 9 / (current_setting('extra_float_digits')::int + 3)", set => 'extra_float_digits = -3' ],
	[ @$in_a, key => 'code = %S', set => 'standard_conforming_strings = off' ],
	[ column => "'2001-01-01'::timestamp(7)", first => 'client_min_messages = error', set => 'client_min_messages = notice' ],
	map { [ set => $_ ] } 'enable_indexscan = off', "client_encoding = 'SQL_ASCII'");

foreach my $round (1 .. $rounds)
{
	my %case = @{ $cases[ $round % @cases ] };
	my $template = template($round, %case);
	my $send = rand() < 0.65 ? \&send_simple : \&send_unnamed;

	# A change that needs no lock on the table is also made within a transaction.
	my $in_transaction = ($case{make} // '') !~ /^ALTER T/ && rand() < 0.3;

	$pair->compare(Query("SET $case{first}")) if $case{first};
	$pair->compare(Query('BEGIN; SAVEPOINT s')) if $in_transaction;
	foreach my $phase (qw(before make undo))
	{
		$admin->query_safe($case{$phase}) if $case{$phase};
		$pair->compare(Query("SET $case{set}")) if $case{set} && $phase eq 'make';
		$pair->compare(Query('RESET ALL; RESET ROLE')) if $case{set} && $phase eq 'undo';
		foreach (1 .. 18)
		{
			$pair->compare(Query('ROLLBACK TO s')) if error_of($send->($template)) && $in_transaction;
		}
	}
	$pair->compare(Query('ROLLBACK')) if $in_transaction;
	$pair->compare(Query(pick('RESET ALL; RESET ROLE', 'DISCARD ALL')));
	last if $pair->{differences};
}

is($pair->{differences}, 0, 'the replies are the same');
$pair->is_used([qw(plan_cache_entries hits)], 3 * $rounds);
$pair->is_used([qw(plan_cache_entries partition_hits)], $rounds / 3);

done_testing();
