
# Copyright (c) 2026, The Abreast Project

# One process serves sessions that each leave behind what they can, and must
# start each as it did the first, but for what the ledger lists.  The ledger's
# judge must also object to whatever is not listed.  Then a standby does the same
# for SCRAM and TLS.

use strict;
use warnings FATAL => 'all';

use lib '../../ledger';

use AbreastTest;
use File::Copy;
use Ledger;
use ParkedClient;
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
$node->append_conf('pg_hba.conf', "local all visitor password\nlocal all,replication all trust");
$node->restart;

# What each session asks for as it connects, and what it sends.  What the first
# asks for is gone from the others, though they are compared with it.
my @sessions = (
	[ '-c site.first=1 -c role=deputy -c TimeZone=Asia/Tokyo -c plpgsql.check_asserts=off', 'SELECT 1' ],
	[ '', 'SELECT setseed(0.5), random(), uuidv7(), pg_advisory_lock(1)' ],
	[ '-e -c site.region=client', q{SELECT opened(), two(); SET plpgsql.print_strict_params = on} ],
	[ '', q{SET site.guest = 7; SET site.region = 'set'; SET ROLE deputy} ],
	[ '', 'INSERT INTO children (parent) SELECT generate_series(1, 20); SELECT lastval()' ],
	[ '', 'PREPARE p AS SELECT 1; DECLARE c CURSOR WITH HOLD FOR TABLE parents' ],
	[ '-c client_encoding=LATIN1', q{SELECT to_tsvector('running'), 'a' ~ 'b', to_char(now(), 'TMDay')} ],
	[ '', q{SET client_encoding = 'WIN1252'; SET DateStyle = German; SET TIME ZONE 3} ],
	[ '', q{SET search_path = ''; SET max_stack_depth = 200; SET lc_messages = 'POSIX'} ],
	[ '', q{SET timezone_abbreviations = 'India'; SELECT '2020-01-01 10:00 IST'::timestamptz} ],
	[ '', 'BEGIN ISOLATION LEVEL SERIALIZABLE; TABLE parents LIMIT 1; COMMIT' ],
	[ '', 'SET debug_parallel_query = on; SELECT ROW(1, 2), count(*) FROM parents' ],
	[ '', 'SET work_mem = 64; SELECT count(DISTINCT g) FROM generate_series(1, 9000) g' ],
	[ '', q{NOTIFY news; SELECT lowrite(lo_open(lo_create(0), 131072), 'x'); TABLE pg_stat_bgwriter} ],
	[ '', 'SET statement_timeout = 100', 'SELECT pg_sleep(180)' ],
	[ '', map { "SELECT note FROM parents WHERE id = $_" } 1 .. 20 ],
	[ '', 'SELECT 1' ]);

my (%pids, @errors);
foreach my $session (@sessions)
{
	my ($options, @texts) = @$session;
	my $client =
	  ParkedClient->login($node, user => 'visitor', password => 'secret', options => $options);
	push @errors, grep { $_ } map { error_of($client->exchange(Query($_))) } @texts;
	$pids{ $client->leave }++;
}
is_deeply(\@errors, ['canceling statement due to statement timeout'], 'the statements ran');
is_deeply([ values %pids ], [ scalar @sessions ], 'one process served every session');
is((check_ledger($node))[0], @sessions - 1, 'and each but the first was compared');

my $ledger = slurp_file('../../../backend/abreast/parked_backends/ledger');
my $copies = 0;

# What the judge prints if it has this text for the ledger, and is not content.
sub complaints
{
	my ($text, $argument) = @_;
	my $file = $node->basedir . '/ledger' . ++$copies;
	append_to_file($file, $text);
	my ($content, @lines) = run_judge('--ledger', $file, $argument // $node->data_dir);
	return $content ? '' : join("\n", @lines);
}

my $all = complaints('');
ok(index($all, "\nat ready, $_") >= 0, "the judge finds $_")
  foreach 'global: MyCancelKey', 'regexp.c: num_res', 'pl_comp.c: datums_alloc',
  'context: RegexpCacheMemoryContext', 'table: Timezones', 'descriptor: base/N/N',
  'defined: plpgsql.extra_errors';
like(complaints($ledger =~ s/index info \+many/index info/r),
	qr/index info was "\d+", and is "\d+"/, 'it counts contexts');
like(complaints($ledger =~ s/^process at login/process at ready/mr),
	qr/^at login, global: MyDatabaseId/m, 'it keeps the two moments apart');
like(complaints("cache\n  regexp.c: num_res\n"), qr/has no reason/, 'it demands a reason');

is( complaints("$ledger\ncache\n  regexp.c: re_table\n  table: Time zones\n\tBecause.\n", '--stale')
	  =~ s/^line \d+ of the ledger names //mgr,
	"regexp.c: re_table, which does not exist\ntable: Time zones, which does not exist",
	'every name in the ledger exists, and the judge finds those that do not');

note 'a standby, in another encoding, with each way of logging in';
$node->safe_psql(
	'postgres', q{
	CREATE DATABASE latin ENCODING 'LATIN1' LOCALE 'C' TEMPLATE template0;
	CREATE ROLE ssltestuser LOGIN PASSWORD 'secret' IN ROLE deputy});
$node->safe_psql('latin', 'CREATE TABLE notes AS SELECT 1 AS id; GRANT ALL ON notes TO PUBLIC');
my $standby = start_standby($node, 'standby', "listen_addresses = '127.0.0.1'");
my $data = $standby->data_dir;
my @ways = ('', 'client_encoding=UTF8 max_protocol_version=3.2');
my @rules = ('local latin +deputy scram-sha-256', 'local all all trust');
if (check_pg_config('#define USE_OPENSSL 1'))
{
	foreach my $name (qw(server-cn-only.crt server-cn-only.key root+client_ca.crt client.crt client.key))
	{
		copy("../../ssl/ssl/$name", "$data/$name") or die "$name: $!";
		chmod(0600, "$data/$name") or die "$name: $!";
	}
	$standby->append_conf('postgresql.conf',
		"ssl = on\nssl_ca_file = 'root+client_ca.crt'\n"
		  . "ssl_cert_file = 'server-cn-only.crt'\nssl_key_file = 'server-cn-only.key'");
	push @rules, 'host latin ssltestuser 127.0.0.1/32 scram-sha-256';
	push @ways, map { "host=127.0.0.1 gssencmode=disable sslrootcert=absent sslmode=require $_" }
	  'sslcert=absent channel_binding=require', 'sslcert=absent sslnegotiation=direct',
	  "sslcert=$data/client.crt sslkey=$data/client.key", 'sslmode=disable',
	  "sslcert=$data/client.crt sslkey=$data/client.key ssl_max_protocol_version=TLSv1.2";
}
unlink "$data/pg_hba.conf", "$data/ledger.log";
$standby->append_conf('pg_hba.conf', join("\n", @rules));
$standby->restart;

my $observer = ParkedClient->login($standby);
foreach my $way (@ways, @ways)
{
	$standby->safe_psql('latin', 'TABLE notes',
		connstr => $standby->connstr('latin') . " user=ssltestuser password=secret $way");
	wait_until('the process had parked', sub { parked_pids($observer) });
}
is((check_ledger($standby))[0], 2 * @ways - 1, 'one process served those, and was compared');

note 'direct lookups, which auto_explain rules out';
$node->append_conf('postgresql.conf', join("\n", ledger_settings('pg_stat_statements')));
$node->stop;
unlink $node->data_dir . '/ledger.log';
$node->start;
foreach (1 .. 3)
{
	my $client = ParkedClient->login($node);
	$client->exchange(Parse('', 'SELECT note FROM parents WHERE id = $1::int'),
		Bind('', [$_]), Describe(), Execute(), Sync())
	  foreach 1 .. 40;
	cmp_ok(session_count($client, 'direct_lookups', 'hits'), '>', 0, 'a session has hits');
	$client->leave;
}
is((check_ledger($node))[0], 2, 'one process served those, and was compared');

done_testing();
