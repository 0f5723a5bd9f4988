
# Copyright (c) 2026, The Abreast Project

# A session on a reused process gets the same bytes as one on a new process,
# whatever the session before it did.

use strict;
use warnings FATAL => 'all';

use AbreastTest;
use ParkedClient;
use PostgreSQL::Test::Utils;
use Test::More;
use WireClient;

my $node = start_primary(
	'reset', parking_settings(),
	"app.from_file = 'file'",
	"plpgsql.extra_warnings = 'shadowed_variables'",
	"default_text_search_config = 'mine'",
	"lc_messages = 'C'");
my $observer = ParkedClient->login($node);

$observer->query_safe(<<'SQL');
CREATE ROLE other;
CREATE SEQUENCE s CACHE 100;
CREATE SCHEMA a;
CREATE SCHEMA b;
CREATE TEXT SEARCH CONFIGURATION a.mine (copy = english);
CREATE TEXT SEARCH CONFIGURATION b.mine (copy = simple);
CREATE FUNCTION noon_pl() RETURNS text LANGUAGE plpgsql
  AS $$BEGIN RETURN extract(epoch FROM '2020-01-01 12:00'::timestamptz); END$$;
CREATE FUNCTION noon_sql() RETURNS text LANGUAGE sql
  AS $$SELECT 1; SELECT extract(epoch FROM '2020-01-01 12:00'::timestamptz)::text$$;
CREATE FUNCTION first_call() RETURNS timestamptz LANGUAGE plpgsql
  AS $$BEGIN RETURN 'now'::timestamptz; END$$;
CREATE TABLE t AS SELECT 1 AS x;
CREATE FUNCTION conflict() RETURNS int LANGUAGE plpgsql
  AS $$DECLARE x int := 2; BEGIN RETURN (SELECT x FROM t); END$$;
CREATE FUNCTION new_cursor() RETURNS refcursor LANGUAGE plpgsql
  AS $$DECLARE c refcursor; BEGIN OPEN c FOR SELECT 1; RETURN c; END$$;
CREATE TABLE parent (id int PRIMARY KEY);
CREATE TABLE child (id int REFERENCES parent);
INSERT INTO parent VALUES (1);
CREATE VIEW v AS TABLE t;
CREATE FUNCTION is_valid(int) RETURNS bool IMMUTABLE LANGUAGE sql
  AS 'SELECT $1 > 0';
CREATE DOMAIN checked AS int CHECK (is_valid(VALUE));
CREATE FUNCTION a.quota() RETURNS int IMMUTABLE LANGUAGE sql AS 'SELECT 10';
CREATE FUNCTION b.quota() RETURNS int IMMUTABLE LANGUAGE sql AS 'SELECT 1';
SET check_function_bodies = off;
CREATE FUNCTION fits(int) RETURNS bool STABLE LANGUAGE sql
  AS 'SELECT $1 <= quota()';
CREATE DOMAIN limited AS int CHECK (fits(VALUE));
CREATE FUNCTION tenant() RETURNS text IMMUTABLE LANGUAGE plpgsql
  AS $$BEGIN RETURN current_setting('app.tenant', true); END$$;
CREATE TABLE by_expression (x text);
CREATE UNIQUE INDEX ON by_expression ((x || tenant()));
CREATE TABLE by_predicate (x text);
CREATE UNIQUE INDEX ON by_predicate (x) WHERE x = tenant();
CREATE DOMAIN tenants AS text CHECK (VALUE = tenant());
CREATE TABLE by_domain (x tenants);
CREATE TABLE by_check (x text CHECK (x = tenant()));
CREATE TABLE by_default (x text, y text DEFAULT tenant(),
  z text GENERATED ALWAYS AS (x || tenant()) STORED);
CREATE TABLE by_policy (x text);
ALTER TABLE by_policy ENABLE ROW LEVEL SECURITY;
CREATE POLICY p ON by_policy USING (x = tenant());
GRANT ALL ON by_expression, by_predicate, by_domain, by_check, by_default,
  by_policy TO other;
CREATE FUNCTION setting(text, bool) RETURNS text IMMUTABLE LANGUAGE internal
  AS 'show_config_by_name_missing_ok';
CREATE DOMAIN by_wrapper AS text CHECK (VALUE = setting('app.tenant', true));
CREATE DOMAIN by_output AS text CHECK (VALUE = 'a'::bytea::text);
CREATE DOMAIN by_builtin AS text CHECK (VALUE = quote_ident('a'));
CREATE OPERATOR @@! (rightarg = text, function = quote_ident);
CREATE DOMAIN by_own_operator AS text CHECK (VALUE = @@! 'a');
CREATE DOMAIN by_lost_input AS text CHECK (VALUE = quote_ident(COALESCE('a', VALUE)));
CREATE DOMAIN by_operator AS text CHECK (VALUE || 1 / 3::float8 LIKE 'a0.333%');
CREATE DOMAIN by_inlining AS text CHECK (VALUE || quote_literal('a'::bytea) LIKE '%61_');
CREATE DOMAIN unchecked AS int;
CREATE TABLE by_cast (x int);
CREATE INDEX ON by_cast ((x::unchecked));
CREATE TABLE tree (x int) PARTITION BY LIST (x);
CREATE TABLE rest PARTITION OF tree DEFAULT PARTITION BY RANGE (x);
CREATE TABLE twig PARTITION OF rest FOR VALUES FROM (0) TO (9) PARTITION BY LIST (x);
CREATE TABLE leaf PARTITION OF twig FOR VALUES IN (1, 2);
CREATE TYPE fields AS (x int, j json);
CREATE TYPE pair AS (x int, y int);
CREATE DOMAIN by_rows AS int CHECK (VALUE > 1 OR '(1,2)'::pair = '(1,3)'::pair);
CREATE TYPE element AS (x int, y int);
CREATE DOMAIN by_arrays AS int CHECK (VALUE > 1 OR '{"(1,2)"}'::element[] = '{"(1,3)"}');
CREATE TYPE bound AS (x int, y int);
CREATE TYPE bounds AS RANGE (subtype = bound);
CREATE DOMAIN by_ranges AS int
  CHECK (VALUE > 1 OR '{["(1,2)",)}'::bounds_multirange = '{["(1,3)",)}');
CREATE TYPE built AS (x int, y int);
CREATE DOMAIN by_constructors AS int CHECK (VALUE > 1 OR GREATEST((1, 2)::built) = GREATEST((1, 3)::built));
CREATE SCHEMA published;
CREATE PUBLICATION of_schema FOR TABLES IN SCHEMA published;
SQL

my %seen;

# A process that has served nobody.  None may be parked.
sub new_process
{
	my $client = ParkedClient->login($node, @_);
	die "process $client->{pid} is not new" if $seen{ $client->{pid} }++;
	return $client;
}

sub retire
{
	my ($client) = @_;
	$client->query_safe('SELECT pg_backend_pid()');
	wait_for_exit($client->leave);
	return;
}

sub replies
{
	my ($client, $probe) = @_;
	my $reply = join '', map { $client->exchange(/\0/ ? $_ : Query($_)) } @$probe;

	# This keeps a failure's report readable.
	return $reply =~ s/([^ -~])/sprintf('\\%02x', ord $1)/ger;
}

# The first session logs in with {options}, and sends {first}.  The {probe} must
# then notice that in the same session, and not in the next.
sub leaves_nothing
{
	my ($name, %test) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	my $first = new_process(%{ $test{options} // {} });
	$first->query_safe($_) for @{ $test{first} };
	my $dirty = replies($first, $test{probe});
	$first->leave;
	$observer->query_safe($test{between}) if $test{between};

	my $reused = ParkedClient->login($node);
	my $new = new_process();
	my $expected = replies($new, $test{probe});
	subtest $name => sub {
		is($reused->{pid}, $first->{pid}, 'the process is reused');
		isnt($dirty, $expected, 'the probe can tell');
		is(replies($reused, $test{probe}), $expected, 'as on a new process');
		is(greeting($reused), greeting($new), 'with the same greeting');
	};
	retire($_) for $reused, $new;
	return;
}

sub greeting
{
	my ($client) = @_;
	return $client->{reply} =~ s/K\0\0\0\x0c.{8}//sr;
}

# start_primary() has left some parked.
retire($_)
  for map { ParkedClient->login($node) } parked_pids($observer);

my @settings = (
	'TABLE pg_settings',
	'SELECT current_user, session_user, current_setting(\'role\'), '
	  . "current_setting('is_superuser'), now()::date - '01/02/03'::date, "
	  . "'2020-01-01 EST'::timestamptz, 1.5::money, E'\\u00e9'",
	'EXPLAIN (SETTINGS) SELECT 1');

# Each of these has an assign hook, or is reported, or both.
my %values = (
	application_name => 'first',
	backtrace_functions => 'f',
	client_encoding => 'LATIN1',
	createrole_self_grant => 'set',
	DateStyle => 'German',
	default_transaction_read_only => 'on',
	enable_seqscan => 'off',
	io_combine_limit => 2,
	max_stack_depth => 200,
	random_page_cost => 9,
	restrict_nonsystem_relation_kind => 'foreign-table',
	search_path => 'a',
	session_replication_role => 'replica',
	synchronous_commit => 'off',
	temp_buffers => 555,
	TimeZone => 'Asia/Tokyo',
	timezone_abbreviations => 'Australia');
my @set = map { "SET $_ = '$values{$_}'" } sort keys %values;

leaves_nothing('SET', first => \@set, probe => \@settings);
leaves_nothing(
	'start-up options',
	options => { %values, log_connections => 'all', role => 'other' },
	probe => \@settings);
leaves_nothing(
	'both',
	options => \%values,
	first => [ 'SET DateStyle = SQL', "SET TIME ZONE 'UTC'", 'SET ROLE other' ],
	probe => \@settings);
leaves_nothing(
	'SET SESSION AUTHORIZATION',
	first => ['SET SESSION AUTHORIZATION other'],
	probe => \@settings);
leaves_nothing(
	'SET TRANSACTION',
	first => ['SET TRANSACTION ISOLATION LEVEL SERIALIZABLE, DEFERRABLE; TABLE t'],
	probe => \@settings);

$observer->query_safe("ALTER ROLE CURRENT_USER SET $_")
  for 'work_mem = 777', 'TimeZone = 3', "app.from_role = 'role'", 'role = other';
leaves_nothing(
	'ALTER ROLE SET, since undone',
	between => 'ALTER ROLE CURRENT_USER RESET ALL',
	probe => [ @settings, 'SHOW app.from_role' ]);

my @custom = map { "SELECT current_setting('app.$_', true) IS NULL, "
	  . "current_setting('app.$_', true)" } qw(set local option from_file);
leaves_nothing(
	'placeholders',
	options => { 'app.option' => 1, 'app.from_file' => 'client' },
	first => [ 'SET app.set = 1', "SELECT set_config('app.local', '1', true)" ],
	probe => \@custom);
leaves_nothing(
	'a placeholder from the file',
	first => ['SET app.from_file = session'],
	probe => \@custom);

leaves_nothing(
	"a library's settings",
	options => {
		'plpgsql.extra_warnings' => 'all',
		'plpgsql.check_asserts' => 'off'
	},
	first => [
		'SET plpgsql.print_strict_params = on',
		'SELECT noon_pl()'
	],
	probe => [
		'SET client_min_messages = error',
		'SELECT noon_pl()',
		'TABLE pg_settings'
	]);

leaves_nothing(
	'the default text search configuration',
	first => [ 'SET search_path = a', "SELECT to_tsvector('cats')" ],
	probe => [ 'SET search_path = b', "SELECT to_tsvector('cats')" ]);

my $client = new_process();
$client->query_safe('SELECT setseed(0.5)');
my $seeded = $client->query_safe('SELECT random()');
retire($client);
leaves_nothing(
	$_,
	first => [$_],
	probe => [ "SELECT random() = $seeded, setseed(0.5)" ])
  for 'SELECT setseed(0.5)', 'SET seed = 0.5';

leaves_nothing(
	'sequences',
	first => ["SELECT nextval('s')"],
	probe => [ 'SELECT lastval()', "SELECT currval('s')", "SELECT nextval('s') % 100" ]);
leaves_nothing(
	'advisory locks',
	first => ['SELECT pg_advisory_lock(1), pg_advisory_lock_shared(2)'],
	probe => ["SELECT count(*) FROM pg_locks WHERE locktype = 'advisory'"]);
leaves_nothing(
	'prepared statements',
	first => ['PREPARE p AS SELECT 1'],
	probe => [ 'EXECUTE p', 'SELECT name FROM pg_prepared_statements' ]);
leaves_nothing(
	'held cursors',
	first => ['DECLARE c CURSOR WITH HOLD FOR SELECT generate_series(1, 99)'],
	probe => [ 'FETCH c', 'SELECT name FROM pg_cursors' ]);

# These load PL/pgSQL.
my $quiet = 'SET client_min_messages = error';
leaves_nothing(
	"cursors' numbers",
	first => ['SELECT new_cursor()'],
	probe => [ $quiet, 'SELECT new_cursor()' ]);
leaves_nothing(
	"the time zone of a literal in $_",
	first => [ "SET TIME ZONE 'Asia/Tokyo'", "SELECT $_()", 'RESET TimeZone' ],
	probe => [ $quiet, "SELECT $_()" ]) for qw(noon_pl noon_sql);
leaves_nothing(
	"'now' in a function",
	first => ['SELECT first_call()'],
	probe => [ $quiet, 'SELECT first_call() = now()' ]);
leaves_nothing(
	'a setting under which a function was compiled',
	first => [
		'SET plpgsql.variable_conflict = use_variable',
		'SELECT conflict()',
		'RESET plpgsql.variable_conflict'
	],
	probe => [ $quiet, 'SELECT conflict()' ]);

# PostgreSQL caches these with the functions inlined, or run.
leaves_nothing(
	"the search path in a domain's check",
	first => [ 'SET search_path = a, public', 'SELECT 5::limited' ],
	probe => [ 'SET search_path = b, public', 'SELECT 5::limited' ]);
leaves_nothing(
	"a tenant in an index $_",
	first => [ 'SET app.tenant = a', "TABLE $_" ],
	probe => [ 'SET app.tenant = b', "INSERT INTO $_ VALUES ('b'), ('b')", "DELETE FROM $_" ]
) for qw(by_expression by_predicate);

leaves_nothing(
	"a setting in the check of $_->[0]",
	first => [ "SET $_->[1]", "SELECT NULL::$_->[0]" ],
	probe => ["SELECT 'a'::$_->[0]"])
  for [ by_output => 'bytea_output = escape' ],
  [ by_builtin => 'quote_all_identifiers = on' ],
  [ by_own_operator => 'quote_all_identifiers = on' ],
  [ by_lost_input => 'quote_all_identifiers = on' ],
  [ by_operator => 'extra_float_digits = -14' ],
  [ by_inlining => 'bytea_output = escape' ],
  [ by_wrapper => 'app.tenant = b' ];

# No invalidation brings these changes to a process of PostgreSQL's.
leaves_nothing(
	"a new check of a domain in an index's expression",
	first => ['INSERT INTO by_cast VALUES (1)'],
	between => 'ALTER DOMAIN unchecked ADD CHECK (VALUE > 1)',
	probe => ['INSERT INTO by_cast VALUES (1)']);
leaves_nothing(
	'a partition that takes rows from those below the default one',
	first => ['INSERT INTO leaf VALUES (1)'],
	between => 'DELETE FROM leaf; CREATE TABLE two PARTITION OF tree FOR VALUES IN (2)',
	probe => ['INSERT INTO leaf VALUES (2)']);
leaves_nothing(
	"a partitioned table that moves from schema $_->[0] to $_->[1]",
	between => "ALTER TABLE $_->[0].tree SET SCHEMA $_->[1]",
	probe => ['DELETE FROM leaf'])
  for [qw(public published)], [qw(published public)];
leaves_nothing(
	"a change to the fields of an array's elements",
	between => 'ALTER TYPE fields DROP ATTRIBUTE j',
	probe => ['SELECT DISTINCT NULL::fields[]']);
leaves_nothing(
	"a change to the fields of the constants in the check of $_->[0]",
	between => "ALTER TYPE $_->[1] DROP ATTRIBUTE y",
	probe => ["SELECT 1::$_->[0]"])
  for [qw(by_rows pair)], [qw(by_arrays element)], [qw(by_ranges bound)],
  [qw(by_constructors built)];

# Each of these statements has been sent often enough to be remembered.
for my $table (qw(by_predicate by_domain by_check by_default by_policy))
{
	my @work = ("INSERT INTO $table VALUES ('a') RETURNING *", "DELETE FROM $table");
	my $first = new_process();
	$first->query_safe($_) for 'SET ROLE other', 'SET app.tenant = a', (@work) x 30;
	$first->leave;

	my @probe = ('SET ROLE other', 'SET app.tenant = b', $work[0], @work);
	my @clients = (ParkedClient->login($node), new_process());
	is($clients[0]{pid}, $first->{pid}, "$table: the process is reused");
	is( replies($clients[0], \@probe),
		replies($clients[1], \@probe),
		"$table: and has nothing of the last tenant's");
	retire($_) for @clients;
}

leaves_nothing(
	'regular expressions',
	first => ["SELECT 'a' ~ 'secret'"],
	probe => ["SELECT ident FROM pg_backend_memory_contexts WHERE ident LIKE '%secre_'"]);
leaves_nothing(
	'the texts of statements',
	first => [ ("SELECT x FROM t WHERE x::text = 'secret'") x 20 ],
	probe => ["SELECT count(*) > 0 FROM pg_backend_memory_contexts WHERE ident LIKE '%x::t_xt%'"]);

my $guess = "SELECT to_json(record_in('(1)', 'record'::regtype, 0))";
leaves_nothing(
	"the columns of a record, with parallel query $_",
	first => ['SELECT to_json(s) FROM (SELECT 1 AS secret) s'],
	probe => [
		"SET debug_parallel_query = $_; SET default_text_search_config = simple",
		"SELECT to_json(record_in('(1)', 'record'::regtype, x - 1)) FROM t"
	]) for qw(off regress);

$client = new_process();
$client->leave;
$client = ParkedClient->login($node);
$client->query_safe('SELECT to_json(s) FROM (SELECT 1 AS own) s');
is($client->query_safe($guess), '{"own":1}', "a session's own record is read");
retire($client);

# The client goes in the middle of its work.
for my $last (
	[ 'a failed pipeline', Parse('', 'SELECT 1 / 0'), Bind('', []), Execute() ],
	[ 'half a message', substr(Query('SELECT 1'), 0, 8) ],
	[ 'a COPY', Query('COPY t FROM STDIN') ])
{
	my ($name, @messages) = @$last;
	$client = new_process()->send_bytes(@messages);
	shutdown($client->{socket}, 1) or die $!;
	$client->read_to_end;
	my $next = ParkedClient->login($node);
	is($next->query_safe('TABLE t'), 1, "a session after the end of input in $name");
	is($next->{pid}, $client->{pid}, 'on the same process') if $name =~ /pipeline/;
	retire($next);
}

# A custom plan has a value where a generic one has a parameter.
for my $statement ('INSERT INTO child VALUES (1)', "SELECT pg_get_viewdef('v')")
{
	leaves_nothing(
		"counts of custom plans: $statement",
		first => [ ($statement) x 8 ],
		probe => [
			'SET debug_print_plan = on; SET client_min_messages = log',
			$statement
		]);
}

# The check of a domain has the function's body inlined.
my $replace = 'CREATE OR REPLACE FUNCTION is_valid(int) RETURNS bool '
  . "IMMUTABLE LANGUAGE sql AS 'SELECT \$1 > %d'";
leaves_nothing(
	'a function that has been replaced since',
	between => sprintf($replace, 5),
	probe => ['SELECT 3::checked']);

$client = new_process();
$client->query_safe('SELECT 7::checked');
my $pid = $client->leave;
$client = ParkedClient->login($node);
is($client->{pid}, $pid, 'a process that has checked the domain is reused');
$client->query_safe(sprintf($replace, 9));
like(
	error_of($client->exchange(Query('SELECT 7::checked'))),
	qr/violates check constraint/,
	'and sees a function that its new session replaces');
retire($client);

# A dictionary's file is in the installation, where no other test uses its name.
my $words = $observer->query_safe(
	"SELECT setting || '/tsearch_data/abreast_657.stop' FROM pg_config "
	  . "WHERE name = 'SHAREDIR'");
SKIP:
{
	skip 'the installation is read-only', 3 unless open(my $file, '>', $words);
	close($file);
	append_to_file($words, "cat\n");
	$observer->query_safe('CREATE TEXT SEARCH DICTIONARY stops '
		  . '(template = simple, stopwords = abreast_657)');

	my $probe = "SELECT ts_lexize('stops', 'dog')";
	$client = new_process();
	$client->query_safe($probe);
	$pid = $client->leave;
	$client = ParkedClient->login($node);
	is($client->{pid}, $pid, 'a process that has read a dictionary is reused');
	is($client->query_safe($probe), '{dog}', 'and has its words');
	$client->leave;

	append_to_file($words, "dog\n");
	$client = new_process();
	is($client->query_safe($probe), '{}', 'the next session sees an edit');
	retire($client);
	unlink $words;
}

# A standby tells each client what it is.
my $standby = start_standby($node, 'standby');
$client = ParkedClient->reused($standby);
like($client->{reply}, qr/in_hot_standby\0on\0/, 'in_hot_standby is reported');

done_testing();
