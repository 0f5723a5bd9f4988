
# Copyright (c) 2026, The Abreast Project

# One process serves sessions that each leave behind what they can, and must
# start each as it did the first, but for what the ledger lists.  The ledger's
# judge must also object to whatever is not listed.

use strict;
use warnings FATAL => 'all';

use lib '../../ledger';

use AbreastTest;
use Ledger;
use PostgreSQL::Test::Utils;
use Test::More;
use WireClient;

plan skip_all => 'backends park only on Linux' unless $^O eq 'linux';

my $node = start_primary('main', 'max_parallel_workers_per_gather = 2');
$node->safe_psql(
	'postgres', q{
	CREATE ROLE visitor LOGIN PASSWORD 'secret';
	CREATE ROLE deputy ROLE visitor;
	GRANT SET ON PARAMETER log_statement, max_stack_depth, lc_messages TO visitor;
	GRANT CREATE ON SCHEMA public TO visitor;
	SET ROLE visitor;
	CREATE DOMAIN positive AS int CHECK (VALUE > 0);
	CREATE TABLE parents (id positive PRIMARY KEY, note text);
	CREATE TABLE children (id serial, parent int REFERENCES parents, at date DEFAULT now());
	INSERT INTO parents SELECT generate_series(1, 1000);
	CREATE FUNCTION opened() RETURNS refcursor LANGUAGE plpgsql AS
		$$DECLARE c refcursor; n text := 1; BEGIN OPEN c FOR SELECT n; RETURN c; END$$;
	CREATE FUNCTION two() RETURNS int LANGUAGE sql AS 'SELECT 1; SELECT 2'});
$node->append_conf(
	'postgresql.conf',
	join("\n",
		ledger_settings(qw(pg_stat_statements auto_explain)),
		"log_line_prefix = '%m [%p] %s %c %l '",
		'log_connections = all',
		'log_disconnections = on',
		"site.region = 'from the file'"));
unlink $node->data_dir . '/pg_hba.conf';
$node->append_conf('pg_hba.conf', "local all visitor scram-sha-256\nlocal all all trust");
$node->restart;

# What each session asks for as it connects, and what it sends.  What the first
# asks for is gone from the others, though they are compared with it.
my @sessions = (
	[ '-c site.first=1 -c role=deputy -c TimeZone=Asia/Tokyo -c plpgsql.check_asserts=off', 'SELECT 1' ],
	[ '', 'SELECT setseed(0.5), random(), uuidv7(), pg_advisory_lock(1)' ],
	[ '-e -c site.region=client', q{SELECT opened(), two(); SET plpgsql.print_strict_params = on} ],
	[ '', q{SET site.user = 7; SET site.region = 'set'; SET ROLE deputy} ],
	[ '', 'INSERT INTO children (parent) SELECT generate_series(1, 20); SELECT lastval()' ],
	[ '', 'PREPARE p AS SELECT 1; DECLARE c CURSOR WITH HOLD FOR TABLE parents' ],
	[ '-c client_encoding=LATIN1', q{SELECT to_tsvector('running'), 'a' ~ 'b', to_char(now(), 'TMDay')} ],
	[ '', q{SET client_encoding = 'WIN1252'; SET DateStyle = German; SET TIME ZONE 3} ],
	[ '', q{SET search_path = ''; SET max_stack_depth = 200; SET lc_messages = 'POSIX'} ],
	[ '', q{SET timezone_abbreviations = 'India'; SELECT '2020-01-01 10:00 IST'::timestamptz} ],
	[ '', 'SET default_transaction_isolation = serializable; COMMIT; TABLE parents LIMIT 1' ],
	[ '', 'SET debug_parallel_query = on; SELECT ROW(1, 2), count(*) FROM parents' ],
	[ '', 'SET work_mem = 64; SELECT count(DISTINCT g) FROM generate_series(1, 9000) g' ],
	[ '', q{NOTIFY news; SELECT lo_get(lo_from_bytea(0, 'x')), count(*) FROM pg_stat_user_tables} ],
	[ '', 'SET statement_timeout = 1; SELECT pg_sleep(180)', 'statement timeout' ],
	[ '', join('\\; ', map { "SELECT note FROM parents WHERE id = $_ \\g" } 1 .. 20) ],
	[ '', 'SELECT 1' ]);

# The process has parked when it closes the socket, which psql does not wait for.
my $parked = 0;
local $ENV{PGPASSWORD} = 'secret';
foreach my $session (@sessions)
{
	my ($options, $text, $error) = @$session;
	local $ENV{PGOPTIONS} = $options;
	my (undef, undef, $errors) =
	  $node->psql('postgres', $text, extra_params => [ '--username=visitor' ]);
	like($errors, $error ? qr/$error/ : qr/\A(?!.*(ERROR|FATAL))/s, "a session sends: $text");
	local $ENV{PGOPTIONS} = '';
	$node->poll_query_until('postgres',
		"SELECT count(*) = 1 FROM abreast_parked_backends WHERE usename = 'visitor'")
	  or die 'the process did not park';
}

done_testing();
