
# Copyright (c) 2026, The Abreast Project

# Short sessions of random tenants get the same replies from a server that
# reuses its processes as from one that does not, while the catalogs change.
#
# ABREAST_SESSIONS sets their number.  ABREAST_STOCK can name an installation of
# PostgreSQL, to be the second server.

use strict;
use warnings FATAL => 'all';

use AbreastTest;
use ParkedClient;
use PostgreSQL::Test::Cluster;
use Test::More;
use WireClient;

my $sessions = $ENV{ABREAST_SESSIONS} // 150;
my $stock = $ENV{ABREAST_STOCK};

my $schema = <<'SQL';
CREATE ROLE app LOGIN;
CREATE ROLE a ROLE app;
CREATE ROLE b ROLE app;
ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO app, a, b;
ALTER DEFAULT PRIVILEGES GRANT ALL ON SEQUENCES TO app, a, b;
ALTER DEFAULT PRIVILEGES GRANT USAGE ON SCHEMAS TO app, a, b;
SET check_function_bodies = off;
CREATE FUNCTION tenant() RETURNS text IMMUTABLE LANGUAGE plpgsql
  AS $$BEGIN RETURN current_setting('app.tenant', true); END$$;
CREATE FUNCTION setting(text, bool) RETURNS text IMMUTABLE LANGUAGE internal
  AS 'show_config_by_name_missing_ok';
CREATE FUNCTION fits(int) RETURNS bool STABLE LANGUAGE sql
  AS 'SELECT $1 <= quota()';
CREATE FUNCTION noon() RETURNS text LANGUAGE plpgsql
  AS $$BEGIN RETURN extract(epoch FROM '01/02/03 12:00'::timestamptz); END$$;
CREATE FUNCTION item(n int) RETURNS text LANGUAGE sql
  AS 'SELECT 1; SELECT v || tenant() FROM items WHERE id = n';
CREATE FUNCTION some_items(n int) RETURNS SETOF text STABLE LANGUAGE sql
  AS 'SELECT v FROM items WHERE id IN (n, n + 1)';
CREATE FUNCTION as_owner() RETURNS text SECURITY DEFINER SET search_path = b
  SET app.nested = 'x' LANGUAGE plpgsql AS $$BEGIN RETURN quota(); END$$;
CREATE FUNCTION new_cursor() RETURNS refcursor LANGUAGE plpgsql
  AS $$DECLARE c refcursor; BEGIN OPEN c FOR TABLE items; RETURN c; END$$;
CREATE FUNCTION stamp() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN
  NEW.note := concat(tenant(), current_user, '01/02/03'::date, quota());
  RAISE NOTICE 'for %', NEW.note;
  RETURN NEW;
END$$;
CREATE DOMAIN limited AS int CHECK (fits(VALUE));
CREATE DOMAIN own AS text CHECK (VALUE = tenant());
CREATE DOMAIN wrapped AS text CHECK (VALUE = setting('app.tenant', true));
CREATE TYPE mood AS ENUM ('a');
CREATE TYPE pair AS (x int, y own);
CREATE SEQUENCE numbers CACHE 5;
CREATE TABLE shared (id int PRIMARY KEY, owner text, at timestamptz);
INSERT INTO shared SELECT i, chr(97 + i % 2),
  '2003-01-01 UTC'::timestamptz + i * interval '1 day' FROM generate_series(1, 400) i;
ALTER TABLE shared ENABLE ROW LEVEL SECURITY;
CREATE POLICY p ON shared USING (owner = current_setting('app.tenant', true));
CREATE VIEW mine WITH (security_invoker) AS
  SELECT id FROM shared WHERE owner = current_user;
CREATE TABLE orders (id int REFERENCES shared, n limited DEFAULT 1, note text,
  CHECK (id <> 3 OR tenant() = 'a'));
CREATE TRIGGER t BEFORE INSERT ON orders FOR EACH ROW EXECUTE FUNCTION stamp();
CREATE TABLE names (x text);
CREATE UNIQUE INDEX ON names (x) WHERE x = tenant();
CREATE TABLE tree (x int) PARTITION BY LIST (x);
CREATE TABLE rest PARTITION OF tree DEFAULT PARTITION BY RANGE (x);
CREATE TABLE leaf PARTITION OF rest FOR VALUES FROM (0) TO (9);
CREATE TABLE two (x int);
SQL
$schema .= <<"SQL" for [ 'a', 9, 'english' ], [ 'b', 2, 'simple' ];
CREATE SCHEMA $_->[0];
CREATE FUNCTION $_->[0].quota() RETURNS int IMMUTABLE LANGUAGE sql AS 'SELECT $_->[1]';
CREATE TEXT SEARCH CONFIGURATION $_->[0].words (copy = $_->[2]);
CREATE TABLE $_->[0].items (id int PRIMARY KEY, v text);
INSERT INTO $_->[0].items SELECT i, '$_->[0]' || i FROM generate_series(1, 400) i;
SQL

# The value of $1 is a small number, and that of $2 a tenant's name.
my @statements = (
	('SELECT v FROM items WHERE id = $1') x 6,
	('SELECT id, owner, at FROM shared WHERE id = $1') x 6,
	'SELECT * FROM mine WHERE id = $1',
	"SELECT count(*) FROM shared WHERE at < '01/02/03 05:00' AND id > \$1",
	'SELECT v, at FROM items JOIN shared USING (id) WHERE id = $1',
	'SELECT noon(), item($1), as_owner(), new_cursor()',
	'SELECT * FROM some_items($1) ORDER BY 1',
	'SELECT $1::int::limited',
	'SELECT $2::text::own',
	'SELECT $2::text::wrapped',
	"SELECT '(1,a)'::pair, '{b}'::own[]",
	'SELECT $2::mood',
	"SELECT 'items'::regclass::text, 'a.items'::regclass::text, tenant()",
	"SELECT to_tsvector('cats'), 1 / (\$1 - 2), '1 day'::interval, 'é'",
	"SELECT current_user, current_setting('app.nested', true), "
	  . "current_setting('work_mem'), current_setting('app.extra', true)",
	"SELECT nextval('numbers')",
	'SELECT lastval()',
	'INSERT INTO orders (id, n) VALUES ($1, $1::int) RETURNING *',
	'INSERT INTO orders (id) VALUES (398 + $1) RETURNING *',
	'WITH d AS (DELETE FROM orders RETURNING *) SELECT * FROM d ORDER BY d',
	'UPDATE items SET v = $2 WHERE id = $1 RETURNING *',
	'INSERT INTO names VALUES ($2), ($2)',
	'DELETE FROM names',
	'INSERT INTO leaf VALUES ($1)',
	'SELECT count(*) FROM tree WHERE x = $1',
	'DECLARE c CURSOR WITH HOLD FOR SELECT v FROM items ORDER BY id',
	'FETCH 2 FROM c',
	'COPY (SELECT * FROM shared WHERE id < 4 ORDER BY id) TO STDOUT',
	'COPY orders (id) FROM STDIN',
	'SELECT name, generic_plans, custom_plans FROM pg_prepared_statements ORDER BY 1',
	"SELECT set_config('app.tenant', \$2, false)");

# Each combination of settings has its own plans, so most sessions have none.
my @unusual = (
	[ role => 'none' ],
	[ TimeZone => 'Asia/Tokyo' ],
	[ TimeZone => 'America/Lima' ],
	[ DateStyle => 'German' ],
	[ DateStyle => 'SQL,YMD' ],
	[ IntervalStyle => 'iso_8601' ],
	[ client_encoding => 'LATIN1' ],
	[ debug_parallel_query => 'regress' ],
	[ default_text_search_config => 'words' ]);

# Each pair is a change, and what undoes it.
my @changes = (
	[ ('ANALYZE shared, a.items, orders') x 2 ],
	[ 'REVOKE SELECT ON a.items FROM b', 'GRANT SELECT ON a.items TO b' ],
	[ 'REVOKE USAGE ON SCHEMA b FROM a', 'GRANT USAGE ON SCHEMA b TO a' ],
	[ 'REVOKE b FROM app', 'GRANT b TO app' ],
	[ 'ALTER ROLE a BYPASSRLS', 'ALTER ROLE a NOBYPASSRLS' ],
	[ "ALTER ROLE app SET work_mem = '1MB'", 'ALTER ROLE app RESET work_mem' ],
	[ 'ALTER ROLE app SET app.extra = 1', 'ALTER ROLE app RESET app.extra' ],
	[ 'CREATE POLICY q ON shared USING (id = 1)', 'DROP POLICY q ON shared' ],
	[ 'ALTER TABLE b.items ADD z int DEFAULT 7', 'ALTER TABLE b.items DROP z' ],
	[ map { "ALTER TABLE orders $_ TRIGGER t" } qw(DISABLE ENABLE) ],
	[ map { "ALTER TYPE mood RENAME VALUE $_" } "'a' TO 'b'", "'b' TO 'a'" ],
	[
		'ALTER DOMAIN limited ADD CONSTRAINT c CHECK (VALUE <> 2) NOT VALID',
		'ALTER DOMAIN limited DROP CONSTRAINT c'
	],
	[
		'DELETE FROM tree; ALTER TABLE tree ATTACH PARTITION two FOR VALUES IN (2)',
		'ALTER TABLE tree DETACH PARTITION two'
	],
	[
		'REVOKE EXECUTE ON FUNCTION a.quota FROM PUBLIC',
		'GRANT EXECUTE ON FUNCTION a.quota TO PUBLIC'
	]);

sub start_server
{
	my ($name, $installation, @settings) = @_;
	my $node = PostgreSQL::Test::Cluster->new($name,
		$installation ? (install_path => $installation) : ());
	$node->init;
	$node->append_conf('postgresql.conf',
		join("\n", 'autovacuum = off', 'log_statement = none', @settings));
	$node->start;
	return $node;
}

my @nodes = (
	start_server('reusing', undef,
		$stock ? () : 'abreast.parked_backend_idle_time = 1h'),
	start_server('forking', $stock, $stock ? () : 'abreast.parked_backends = 0'));
my @owners = map { ParkedClient->login($_) } @nodes;
$_->query_safe($schema) for @owners;
$owners[0]->query_safe('CREATE EXTENSION abreast');

# The semicolon keeps this statement itself out of the cache.
sub cache_hits
{
	return $owners[0]->query_safe(';SELECT server FROM abreast_counters '
		  . "WHERE mechanism = 'plan_cache_entries' AND counter = 'hits'");
}

sub one_of
{
	my (@choices) = @_;
	return $choices[ rand @choices ];
}

# A reply, without the process's key, the version, and places in the source.
sub comparable
{
	my ($reply) = @_;
	my $text = '';
	while (length $reply)
	{
		my ($type, $length) = unpack('a N', $reply);
		my $body = substr(substr($reply, 0, 1 + $length, ''), 5);
		next if $type eq 'K' || $body =~ /^server_version\0/;
		$body =~ s/\0F[^\0]*\0L\d+\0R[^\0]*//s if $type =~ /[EN]/;
		$text .= $type . $body =~ s/([^ -~])/sprintf('\\%02x', ord $1)/ger . "\n";
	}
	return $text;
}

# The messages for a statement, by any of the three protocols.
sub messages
{
	my ($number, $prepared) = @_;
	my $text = $statements[$number];
	my @values = (1 + int rand 4, one_of('a', 'b'));
	my $protocol = one_of(qw(simple unnamed named));

	return Query($text), 'd' . Packet("$values[0]\n"), 'c' . Packet('')
	  if $text =~ /STDIN/;
	return Query($text =~ s/\$1/$values[0]/gr =~ s/\$2/'$values[1]'/gr)
	  if $protocol eq 'simple';

	my $name = $protocol eq 'named' ? "s$number" : '';
	my $is_known = $name && $prepared->{$name}++;
	return $is_known ? () : Parse($name, $text, 23, $text =~ /\$2/ ? 0 : 25),
	  Bind($name, \@values), Describe(), Execute(), Sync();
}

# Returns the start-up options of a session, and the messages of each exchange.
sub make_session
{
	my $tenant = one_of('a', 'b');
	my %settings = (
		'app.tenant' => $tenant,
		search_path => "$tenant,public",
		role => $tenant,
		rand() < 0.3 ? map { @{ one_of(@unusual) } } 1 .. 2 : ());
	my (%options, @exchanges, %prepared);

	for my $name (sort keys %settings)
	{
		my $way = $name =~ /role|text_search/ ? 'set' : one_of(qw(set packet switch));
		$options{$name} = $settings{$name} if $way eq 'packet';
		$options{options} .= " -c $name=$settings{$name}" if $way eq 'switch';
		push @exchanges,
		  [ Query("SELECT set_config('$name', '$settings{$name}', false)") ]
		  if $way eq 'set';
	}
	push @exchanges, [ messages(int rand @statements, \%prepared) ] for 1 .. 16;
	return \%options, @exchanges;
}

srand(test_seed());
my ($reused, $served, $errors, $replies, $differences) = (0) x 5;
my %seen;

for my $session (1 .. $sessions)
{
	if (rand() < 0.06)
	{
		my $change = one_of(@changes);
		$_->query_safe($change->[0]) for @owners;
		@$change = reverse @$change;
	}

	my ($options, @exchanges) = make_session();
	my $hits = cache_hits();
	my @clients = map { ParkedClient->login($_, user => 'app', %$options) } @nodes;
	$reused++ if $seen{ $clients[0]{pid} }++;

	for my $messages (undef, @exchanges)
	{
		my ($got, $expected) =
		  map { comparable($messages ? $_->exchange(@$messages) : $_->{reply}) } @clients;
		$replies++;
		$errors++ if $expected =~ /^E/m;
		next if $got eq $expected || $differences++ >= 5;
		is($got, $expected,
			"session $session: " . join('', @{ $messages // [] }) =~ tr/ -~/ /cr);
	}
	$_->leave for @clients;
	$served++ if cache_hits() > $hits;
}

note "of $sessions sessions, $reused were reused and $served had a hit; "
  . "of $replies replies, $errors were errors";

is($differences, 0, 'each reply is that of a new process');
cmp_ok($reused, '>', $sessions / 2, 'most sessions were on a reused process');
cmp_ok($errors, '<', $replies / 3, 'most statements succeeded');
cmp_ok($served, '>', $sessions / 2, 'the plan cache served most sessions');

done_testing();
