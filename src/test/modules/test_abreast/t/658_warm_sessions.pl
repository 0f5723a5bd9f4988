
# Copyright (c) 2026, The Abreast Project

# Our caches stay warm from one session to the next.  They show nothing of an
# earlier one, and the process does not grow.

use strict;
use warnings FATAL => 'all';

use AbreastTest;
use ParkedClient;
use Test::More;
use WireClient;

my $node = start_primary('warm', parking_settings(), 'abreast.direct_lookups = off',
	"shared_preload_libraries = 'pg_stat_statements'");
$node->safe_psql('postgres', <<'SQL');
CREATE SCHEMA a;
CREATE SCHEMA b;
CREATE TABLE a.t (id int PRIMARY KEY, v text, at timestamptz);
CREATE TABLE b.t (LIKE a.t INCLUDING ALL);
INSERT INTO a.t SELECT i, 'a' || i, '2020-01-01 UTC' FROM generate_series(1, 5000) i;
INSERT INTO b.t SELECT i, 'b' || i, '2020-01-01 UTC' FROM generate_series(1, 5000) i;
CREATE TABLE child (id int REFERENCES a.t);
CREATE FUNCTION twice(n int) RETURNS text LANGUAGE plpgsql
  AS 'BEGIN RETURN 2 * (SELECT count(*) FROM a.t WHERE id = n); END';
CREATE FUNCTION pair(n int) RETURNS a.t LANGUAGE sql
  AS 'SELECT 1; SELECT * FROM a.t WHERE id = n';
VACUUM ANALYZE;
SQL

my $pid = ParkedClient->login($node)->leave;
my $sessions = 0;

# A session that starts as a web application's does, on the one process.
sub next_session
{
	my ($schema, $zone) = @_;
	my $client = ParkedClient->login(
		$node,
		application_name => 'request ' . $sessions++,
		client_encoding => 'UTF8',
		'app.option' => $sessions);
	die "process $pid was not reused" if $client->{pid} != $pid;
	$client->query_safe("SET search_path = $schema, public");
	$client->query_safe("SET TIME ZONE '$zone'");
	$client->query_safe("SET app.user$sessions = $sessions");
	return $client;
}

sub counts
{
	my ($client, @names) = @_;
	return join ' ', map { session_count($client, split / /) } @names;
}

my %send = (
	simple => sub { Query("SELECT v FROM t WHERE id = $_[0]") },
	extended => sub {
		Parse('', 'SELECT v FROM t WHERE id = $1'), Bind('', [ $_[0] ]),
		  Execute(), Sync();
	});

for my $protocol (sort keys %send)
{
	my $wrong = 0;
	for my $id (1 .. 60)
	{
		my $schema = $id % 2 ? 'a' : 'b';
		my $client = next_session($schema, 'Asia/Tokyo');
		$wrong++
		  if rows_of($client->exchange($send{$protocol}->($id))) ne "$schema$id";
		is( counts(
				$client,
				'plan_cache_entries hits',
				'plan_cache_entries bounded_hits',
				'executor_reuse hits'),
			'1 1 1',
			"$protocol: a session's first statement has a plan and an executor"
		) if $id >= 59;
		$client->leave;
	}
	is($wrong, 0, "$protocol: each session gets its own schema's rows");
}

# A named statement is its session's, and stock counts its plans from none.
for my $id (1 .. 3)
{
	my $client = next_session('a', 'Asia/Tokyo');
	$client->exchange(Parse('p', 'SELECT v FROM t WHERE id = $1'), Sync());
	$client->exchange(Bind('p', [$_]), Execute(), Sync()) for 1 .. 10;
	if ($id == 3)
	{
		is(session_count($client, 'btree_cache_size', 'copied'),
			0, 'prepared: the inner pages are not copied again');
		cmp_ok(session_count($client, 'btree_cache_size', 'hits'),
			'>=', 10, 'prepared: and their copies serve');
		cmp_ok(session_count($client, 'executor_reuse', 'hits'),
			'>', 0, 'prepared: its executor is kept');
		is( $client->query_safe(
				'SELECT custom_plans, generic_plans FROM pg_prepared_statements'),
			'5|5',
			'prepared: the plans are those of a new session');
	}
	$client->leave;
}

# One remembered text means another time in each session.
my @rows;
for my $round (1 .. 40)
{
	my $client = next_session('a', $round % 2 ? 'UTC' : 'Asia/Tokyo');
	push @rows,
	  $client->query_safe(
		"SELECT count(*) FROM t WHERE id = 1 AND at = '2020-01-01'");
	is(session_count($client, 'plan_cache_entries', 'hits'), 1, 'it is served')
	  if $round >= 39;
	$client->leave;
}
is(join('', @rows), '10' x 20, "a literal is read in its session's time zone");

# The view has what this session sent, and no value or comment of another's.
my $view = ';SELECT query, bounded + same_estimates + analysis, '
  . 'kept_executor FROM abreast_session_statements';
my $text = "SELECT /* %s */ id FROM t WHERE id = %d AND v <> '%s'";
my $client = next_session('a', 'UTC');
$client->query_safe(sprintf($text, "secret $_", $_, "secret $_")) for 1 .. 30;
like($client->query_safe($view), qr/secret/, 'a session sees its own text');
$client->leave;

$client = next_session('a', 'UTC');
is($client->query_safe($view), '', 'the next sees no statement');
is(counts($client, 'plan_cache_entries hits', 'executor_reuse hits'),
	'0 0', 'and its counters start from zero');
$client->query_safe(sprintf($text, 'mine', 77, 'mine')) for 1 .. 2;
is( $client->query_safe($view),
	'SELECT /**/ id FROM t WHERE id = ? AND v <> ?|2|2',
	'a text that it shares is shown without values, and with its own calls');
$client->leave;

# Each of these sessions leaves something of every kind that is reset.
sub memory_after_sessions
{
	my ($count) = @_;
	my $used;
	for my $round (1 .. $count)
	{
		my $client = next_session('a', 'Asia/Tokyo');
		$used = $client->query_safe(';SELECT count(*), sum(used_bytes) '
			  . 'FROM pg_backend_memory_contexts '
			  . "WHERE name NOT IN ('MessageContext', 'PgStat Pending')")
		  if $round == $count;
		$client->query_safe(<<'SQL');
SELECT twice(1), pair(1), random(), pg_advisory_lock(1), pg_get_viewdef('pg_roles');
INSERT INTO child VALUES (1);
PREPARE p AS TABLE t;
DECLARE c CURSOR WITH HOLD FOR SELECT 1;
SET DateStyle = German;
SET client_encoding = LATIN1;
SET ROLE pg_monitor;
SQL
		$client->leave;
	}
	return split /\|/, $used;
}

# The first reading itself adds to the catalog caches.
memory_after_sessions(15);
my ($contexts, $bytes) = memory_after_sessions(5);
my ($contexts_later, $bytes_later) = memory_after_sessions(150);
note "$contexts contexts and $bytes bytes, then $contexts_later and $bytes_later";
cmp_ok($contexts_later, '<=', $contexts, 'no memory context is left behind');
cmp_ok($bytes_later - $bytes, '<', 150 * 8, 'nor as much as a chunk a session');

done_testing();
