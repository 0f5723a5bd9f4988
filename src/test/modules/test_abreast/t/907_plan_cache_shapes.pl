
# Copyright (c) 2026, The Abreast Project

# Send the same generated joins, aggregates and writes to a session with the plan
# cache and to one without, over skewed data that changes.  The replies, and the
# tables afterwards, must be the same.

use strict;
use warnings FATAL => 'all';

use AbreastTest;
use PlanCacheClient;
use PostgreSQL::Test::Utils;
use Test::More;
use WireClient;

srand(test_seed());
my $rounds = $ENV{ABREAST_ROUNDS} // 64;

my $node = start_primary('main', "shared_preload_libraries = 'pg_stat_statements'");
my $admin = WireClient->new($node);
$admin->query_safe(
	q{SELECT setseed(0.5);
	CREATE TYPE state AS ENUM ('new', 'open', 'done');
	CREATE TABLE person (id int PRIMARY KEY, email varchar(12) UNIQUE, city int, active bool, born date);
	CREATE TABLE task (id bigint PRIMARY KEY, owner int REFERENCES person, state state, due timestamptz,
	                   cost numeric(6, 2) CHECK (cost >= 0), note text);
	CREATE TABLE city (id int PRIMARY KEY, name text);
	CREATE TABLE nothing (id int PRIMARY KEY);
	CREATE TABLE tally (id int PRIMARY KEY, n int, label varchar(4));
	INSERT INTO city SELECT g, 'city' || g FROM generate_series(0, 9) g;
	INSERT INTO person SELECT g, 'P' || g, 10 * random() ^ 4, g % 7 > 0, date '2000-01-01' + g FROM generate_series(0, 799) g;
	INSERT INTO task SELECT g, 799 * random() ^ 5, CASE WHEN g % 100 = 0 THEN 'open' ELSE 'done' END::state,
	  timestamptz '2020-01-01 UTC' + g * interval '1 hour', g % 500, CASE WHEN g % 3 = 0 THEN 'n' || g END
	FROM generate_series(0, 2999) g;
	CREATE INDEX ON task (owner);
	CREATE INDEX ON task (due);
	CREATE INDEX ON task (id) WHERE state = 'open';
	CREATE UNIQUE INDEX ON person (lower(email));
	CREATE VIEW busy AS SELECT t.id, t.owner, t.cost, p.city FROM task t JOIN person p ON p.id = t.owner;
	CREATE FUNCTION loud(n numeric) RETURNS numeric IMMUTABLE LANGUAGE plpgsql
	  AS 'BEGIN RAISE NOTICE ''loud''; RETURN n; END';
	CREATE FUNCTION quiet(n numeric) RETURNS numeric STABLE LANGUAGE plpgsql AS 'BEGIN RETURN n + 1; END';
	CREATE ROLE alice;
	GRANT ALL ON ALL TABLES IN SCHEMA public TO alice;
	ALTER TABLE task ENABLE ROW LEVEL SECURITY;
	CREATE POLICY own ON task USING (owner = current_setting('app.owner')::int OR cost > 400);
	ANALYZE});

my @sessions = map { PlanCacheClient->new($node, 'abreast.plan_cache_entries' => $_, 'app.owner' => 0) } 256, 0;
my $differences = 0;

sub pick { return $_[ rand @_ ]; }
sub skewed { return int($_[0] * rand()**4); }

my %makers = (
	P => sub { skewed(820) },
	I => sub { int rand 3100 },
	C => sub { skewed(11) },
	N => sub { pick(0, 1, 2, 3, 499, 100000) },
	M => sub { pick('1.50', '20.25', '-1.00', '99999.99') },
	L => sub { pick((5) x 6, 0, 1, 2000) },
	B => sub { pick(qw(true false)) },
	E => sub { "'" . pick('p', 'P') . skewed(820) . "'" },
	S => sub { pick(("'done'", "'open'") x 5, "'new'", "'bad'") },
	W => sub { pick("'a'", "'bc'", "'n3%'", "'too long'", "'('") },
	T => sub { sprintf "'2020-%02d-%02d 12:00+00'", 1 + rand 6, 1 + rand 28 },
	A => sub { "'{" . join(',', map { skewed(820) } 0 .. skewed(30)) . "}'" });

my @on_task = (
	('t.id = %I') x 4, ('t.owner = %P') x 3, 't.id IN (%I, %I, %I)', 't.owner = ANY (%A)', 't.state = %S',
	't.id = %I OR t.id = %I', 't.id BETWEEN %I AND %I', 't.due > %T', "t.due >= %T AND t.due < %T::timestamptz + '3 days'",
	't.id = 100 / %N', 't.owner = %P AND t.cost = loud(%N)');
my @more = (
	('') x 6, 'AND t.due < now()', 'AND t.cost > %M', 'AND t.note LIKE %W', 'AND t.state <> %S', 'AND quiet(t.cost) > %N',
	'AND (%N::int = 0 OR t.cost > 10 / %N)', 'AND t.owner <> ALL (%A)', 'AND coalesce(t.note, %W) <> %W',
	'AND CASE WHEN %B THEN t.id ELSE t.owner END > %N', 'AND t.owner IN (SELECT id FROM person WHERE city = %C)',
	'AND NOT EXISTS (SELECT 1 FROM nothing n WHERE n.id = t.id LIMIT 1)');
my @statements = (
	'SELECT * FROM task t WHERE %% ORDER BY t.id LIMIT %L',
	'SELECT t.id, t.cost + %N FROM task t WHERE %% ORDER BY t.due DESC LIMIT 3 OFFSET %C',
	'SELECT count(*), sum(cost) FROM task t WHERE %%',
	'SELECT t.id / %N, count(*) FROM task t WHERE %% GROUP BY 1 HAVING count(*) > %C ORDER BY 1 LIMIT 5',
	'SELECT t.id, p.email, c.name FROM task t JOIN person p ON p.id = t.owner LEFT JOIN city c ON c.id = p.city
	 WHERE %% AND p.active = %B ORDER BY t.id LIMIT 9',
	'SELECT max(t.id) FROM task t, person p WHERE p.id = t.owner AND p.id = %P AND %%',
	'SELECT b.id FROM busy b JOIN task t USING (id) WHERE %% AND b.city = %C ORDER BY 1 LIMIT 5',
	'WITH c AS MATERIALIZED (SELECT owner FROM task t WHERE %%) SELECT count(*) FROM c UNION ALL SELECT %N::bigint ORDER BY 1',
	'SELECT id, (SELECT count(*) FROM task WHERE owner = p.id) FROM person p WHERE lower(email) = lower(%E)',
	'SELECT name FROM city WHERE id = %C',
	'SELECT t.id FROM task t WHERE %% ORDER BY 1 LIMIT 2 FOR UPDATE',
	'UPDATE task t SET cost = %M, note = %W WHERE t.id = %I RETURNING id, cost, old.note',
	'DELETE FROM task t WHERE %% AND t.id < 300',
	'INSERT INTO task VALUES (%I + 2900, %P, %S, %T, %M) RETURNING *',
	'INSERT INTO tally VALUES (%C, %N, %W), (%C, 1, DEFAULT) ON CONFLICT (id) DO UPDATE SET n = tally.n + %N RETURNING *',
	'INSERT INTO tally SELECT t.id, %N FROM task t WHERE %% AND t.id < 300 ON CONFLICT DO NOTHING');
my $contents = "SHOW port; SELECT sum(hashtext(t::text)) FROM task t WHERE id < 300 OR id > 2899 OR xmin::text = pg_current_xact_id()::text
	UNION ALL SELECT sum(hashtext(t::text)) FROM tally t";

# Each write is undone, once the tables have been read.
sub compare
{
	my ($way, $text, @literals) = @_;
	my $writes = $text !~ /^(SELECT|WITH)/;
	my ($on, $off) = map {
		$_->query_safe('BEGIN') if $writes;
		my $reply = $_->send_as($way, $text, @literals);
		$reply .= $_->exchange(Query($contents)) . $_->exchange(Query('ROLLBACK')) if $writes;
		$reply
	} @sessions;
	diag explain { way => $way, text => $text, literals => \@literals, on => $on, off => $off }
	  if $on ne $off && !$differences++;
	return;
}

foreach my $round (1 .. $rounds)
{
	my $text = $statements[ $round % @statements ] =~ s/%%/'(' . pick(@on_task) . ') ' . pick(@more)/er;
	my $way = pick(qw(simple simple unnamed prepared));

	# Some inputs keep their value for a while, and some are equal to the one before.
	my @kinds;
	$text =~ s/%([A-Z])/push @kinds, $1; '$' . @kinds/ge;
	my @steady = map { rand() < 0.25 ? $makers{$_}->() : undef } @kinds;
	my $twins = rand() < 0.2;

	$_->query_safe($round % 5 == 0 ? 'SET ROLE alice' : 'RESET ROLE') foreach @sessions;
	foreach my $turn (1 .. 36)
	{
		my %previous;
		my @literals = map {
			$previous{ $kinds[$_] } = ($turn < 26 ? $steady[$_] // ($twins ? $previous{ $kinds[$_] } : undef) : undef)
			  // $makers{ $kinds[$_] }->()
		} 0 .. $#kinds;
		$literals[ rand @literals ] = 'NULL' if $way ne 'simple' && rand() < 0.05;
		compare($way, $text, @literals);

		next unless $turn == 18;
		$_->query_safe('SET app.owner = ' . $round % 7) foreach @sessions;
		$admin->query_safe(
			pick(('SELECT') x 3, 'VACUUM task', 'ANALYZE task', "UPDATE task SET owner = $round WHERE id % 97 = $round % 97"));
	}
	last if $differences;
}

is($differences, 0, 'the replies and the tables are the same');
my %count = $sessions[0]->counters('plan_cache_entries');
note explain \%count;
cmp_ok($count{"${_}_hits"}, '>', $rounds, "many were served at the level $_") foreach qw(bounded estimate analysis);

done_testing();
