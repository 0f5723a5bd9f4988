
# Copyright (c) 2026, The Abreast Project

# A reused process lets in whom a new one would, and nobody else.

use strict;
use warnings FATAL => 'all';

use AbreastTest;
use Digest::MD5 'md5';
use IO::Socket::INET;
use ParkedClient;
use ParkedLogins;
use PostgreSQL::Test::Utils;
use Test::More;
use WireClient;

my $logins = ParkedLogins->new(
	'logins',
	'max_connections = 8',
	'superuser_reserved_connections = 2',
	'reserved_connections = 2');
my $node = $logins->{node};
my @app = (user => 'app', database => 'app', password => 'right');

# Make a change behind a parked process, see it take effect, and undo it.
sub check_change
{
	my ($name, $change, $undo, $expected, $sql) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	$logins->park;
	$logins->sql($change);
	$logins->check_reused($name, '', $expected, $sql);
	$logins->sql($undo);
	return;
}

# Change the database "app" as its superuser, in a process that does not park.
sub in_app
{
	my ($sql) = @_;
	my $client = ParkedClient->login($node, database => 'app');
	$client->query_safe("SELECT pg_backend_pid(); $sql");
	return wait_for_exit($client->leave);
}

note 'passwords';
foreach my $method (qw(password md5 scram-sha-256))
{
	$logins->sql("SET client_min_messages = error; SET password_encryption = '"
		  . ($method eq 'md5' ? 'md5' : 'scram-sha-256')
		  . "'; ALTER ROLE app PASSWORD 'right'");
	$logins->rules("local all all $method");
	$logins->park;
	$logins->check_reused("$method: the right password",
		"require_auth=$method", qr/^$method:app$/, 'SELECT system_user');
	$logins->check_reused("$method: a wrong one",
		'password=wrong', qr/FATAL:  password authentication failed/);
	$logins->park;
	$logins->check_reused("$method: none", "password=''", qr/no password supplied/);
}
check_change(
	'the old password',
	"ALTER ROLE app PASSWORD 'new'",
	"ALTER ROLE app PASSWORD 'right'",
	qr/FATAL:  password authentication failed/);
$logins->park;
$logins->sql("ALTER ROLE app PASSWORD 'new'");
$logins->check_reused('the new password', 'password=new', qr/^welcome$/);
$logins->sql("ALTER ROLE app PASSWORD 'right'");

note 'the role and the database';
check_change(
	'an expired role',
	"ALTER ROLE app VALID UNTIL '2001-01-01'",
	"ALTER ROLE app VALID UNTIL 'infinity'",
	qr/FATAL:  password authentication failed/);
check_change('NOLOGIN', 'ALTER ROLE app NOLOGIN',
	'ALTER ROLE app LOGIN', qr/FATAL:  role "app" is not permitted to log in/);
check_change(
	'a revoked CONNECT',
	'REVOKE CONNECT ON DATABASE app FROM PUBLIC',
	'GRANT CONNECT ON DATABASE app TO PUBLIC',
	qr/FATAL:  permission denied for database "app"/);
check_change(
	'a closed database',
	'ALTER DATABASE app ALLOW_CONNECTIONS false',
	'ALTER DATABASE app ALLOW_CONNECTIONS true',
	qr/FATAL:  database "app" is not currently accepting connections/);
$logins->sql('ALTER ROLE app SUPERUSER');
check_change(
	'a role that is no longer a superuser',
	'ALTER ROLE app NOSUPERUSER',
	'',
	qr/ERROR:  permission denied for table pg_authid/,
	'TABLE pg_authid');

note 'limits';
foreach my $object (qw(role database))
{
	check_change(
		"the $object\'s limit",
		"ALTER $object app CONNECTION LIMIT 0",
		"ALTER $object app CONNECTION LIMIT 1",
		qr/FATAL:  too many connections for $object "app"/);
	$logins->park;
	$logins->check_reused('a process does not count against itself', '', qr/^welcome$/);
	$logins->sql("ALTER $object app CONNECTION LIMIT -1");
}

# Four of the eight slots are reserved, and the administrator has another.
$logins->reload;
my @others = map { ParkedClient->login($node) } 1 .. 2;
$logins->park;
$logins->check_reused('the last free slot', '', qr/^welcome$/);
push @others, ParkedClient->login($node);
$logins->check_reused('a reserved slot', '',
	qr/FATAL:  remaining connection slots are reserved for roles with privileges/);
$logins->sql('GRANT pg_use_reserved_connections TO app');
$logins->park;
push @others, ParkedClient->login($node) for 1 .. 2;
$logins->check_reused("a superuser's slot", '',
	qr/FATAL:  remaining connection slots are reserved for roles with the SUPERUSER/);
$_->leave foreach @others;
$logins->reload;

note 'what a session starts with';
$logins->park("options='-c work_mem=7MB'");
$logins->check_reused("the client's options",
	"options='-c search_path=mine'", qr/^mine\n4MB$/, 'SHOW search_path; SHOW work_mem');
$logins->check_reused('a bad option is fatal',
	"options='-c work_mem=much'", qr/FATAL:  invalid value for parameter "work_mem"/);
check_change(
	"ALTER $_ SET",
	"ALTER $_ app SET work_mem = '9MB'",
	"ALTER $_ app RESET ALL",
	qr/^9MB$/, 'SHOW work_mem') foreach qw(ROLE DATABASE);
check_change(
	'session_preload_libraries',
	"ALTER ROLE app SET session_preload_libraries = 'absent'",
	'ALTER ROLE app RESET ALL',
	qr/FATAL:  could not access file "absent"/);
check_change(
	"the collation's version",
	"UPDATE pg_database SET datcollversion = '0' WHERE datname = 'app'",
	"UPDATE pg_database SET datcollversion = NULL WHERE datname = 'app'",
	qr/WARNING:  database "app" has no actual collation version/);

in_app(q{
	CREATE FUNCTION refuse() RETURNS event_trigger LANGUAGE plpgsql
	AS $$BEGIN RAISE 'not %', session_user; END$$});
$logins->park;
in_app('CREATE EVENT TRIGGER refuse ON login EXECUTE FUNCTION refuse()');
$logins->check_reused('a new login trigger', '', qr/FATAL:  not app/);
$node->safe_psql('app', 'SELECT pg_backend_pid(); DROP EVENT TRIGGER refuse',
	connstr => $node->connstr('app') . " options='-c event_triggers=off'");

note 'reloads';
$logins->park;
$logins->rules('local all all reject');
$logins->check_not_reused('a new rule', '', qr/FATAL:  pg_hba.conf rejects connection/);

$node->append_conf('pg_ident.conf', 'us ' . getpwuid($<) . ' app');
$logins->rules('local all all peer map=us');
$logins->park;
$logins->check_reused('peer', '', qr/^peer:/, 'SELECT system_user');
truncate($node->data_dir . '/pg_ident.conf', 0) or die $!;
$logins->reload;
$logins->check_not_reused('a new map', '', qr/FATAL:  Peer authentication failed/);

# A session that outlives a reload must not leave its rules to the next.
foreach my $moment ('during authentication', 'during a session')
{
	$logins->rules('local all all password');
	my $pid = $logins->park;
	my $client = ParkedClient->dial($node)->start(user => 'app', database => 'app');
	$client->read_reply;
	$logins->rules('local all all reject') if $moment =~ /authentication/;
	$client->send_bytes('p' . Packet("right\0"))->finish;
	is($client->{pid}, $pid, "a reload $moment spares a reused session");
	$logins->rules('local all all reject') if $moment =~ /session/;
	$client->leave;
	$logins->check_not_reused('... but not the next', '', qr/pg_hba.conf rejects/);
}

note 'changes while a client authenticates';
$logins->rules('local all all password');
my $recreate = "DROP ROLE app; CREATE ROLE app LOGIN PASSWORD 'right'";
my $set_locale = "UPDATE pg_database SET datcollate = '%s' WHERE datname = 'app'";
my $set_limit = "UPDATE pg_database SET datconnlimit = %d WHERE datname = 'app'";
foreach my $case (
	[ 'ALTER ROLE app NOLOGIN', 'ALTER ROLE app LOGIN', qr/not permitted to log in/ ],
	[ 'ALTER ROLE app CONNECTION LIMIT 0', 'ALTER ROLE app CONNECTION LIMIT -1', qr/too many/ ],
	[ sprintf($set_limit, 0), sprintf($set_limit, -1), qr/too many connections for database/ ],
	[ 'REVOKE CONNECT ON DATABASE app FROM PUBLIC', 'GRANT CONNECT ON DATABASE app TO PUBLIC', qr/denied/ ],
	[ $recreate, '', qr/was changed during authentication/ ],
	[ sprintf($set_locale, 'POSIX'), sprintf($set_locale, 'C'), qr/locale was changed/ ],
	[ sprintf($set_limit, -2), sprintf($set_limit, -1), qr/invalid database "app"/ ])
{
	my ($change, $undo, $expected) = @$case;
	my $pid = $logins->park;
	my $client = ParkedClient->dial($node)->start(user => 'app', database => 'app');
	$client->read_reply;
	$logins->sql($change);
	like($client->send_bytes('p' . Packet("right\0"))->finish->{error}, $expected, $change);
	is($logins->latest_pid, $pid, '... on a reused process');
	wait_for_exit($pid);
	$logins->sql($undo);
}
$logins->park;
$logins->sql($recreate);
$logins->check_not_reused('a role of the same name', '', qr/^welcome$/);
$logins->park;
$logins->sql(sprintf($set_locale, 'POSIX'));
$logins->check_not_reused('a database with another locale', '', qr/^welcome$/);

note 'a client that keeps a reused process waiting';
in_app('CREATE TABLE indexed (x int)');
my $builder = ParkedClient->login($node, database => 'app');
$builder->query_safe("SET lock_timeout = '1s'");
foreach my $method (qw(password scram-sha-256))
{
	$logins->rules("local all all $method");
	my $pid = $logins->park;

	# So the process must read the role's row again.
	$logins->sql("ALTER ROLE app PASSWORD 'right'");
	my $client = ParkedClient->dial($node)->start(user => 'app', database => 'app');
	$client->read_reply;
	is($logins->latest_pid, $pid, "$method: the process is reused");
	ok( !error_of($builder->exchange(Query('CREATE INDEX CONCURRENTLY ON indexed (x)'))),
		'... and an index is built meanwhile');
	close($client->{socket});
	wait_for_exit($pid);
}
end_for_good($builder);
$logins->rules('local all all password');

note 'nothing of the last client decides anything';
my $pid = $logins->park;
my $client = ParkedClient->login($node, @app);
$client->send_bytes('X' . Packet(''),
	StartupPacket(user => 'app', database => 'app', application_name => 'left over'),
	'p' . Packet("right\0"))->read_to_end;
$client = ParkedClient->login($node, @app);
is($client->{pid}, $pid, 'a process is reused after bytes that follow Terminate');
is($client->query_safe('SHOW application_name'), '', '... and has dropped them');

# This leaves a statement, output that is not sent, and messages being skipped.
$client->exchange(Parse('', 'SELECT 1'), Sync());
$client->send_bytes(Bind('absent', []));
shutdown($client->{socket}, 1) or die $!;
$client->read_to_end;
my $old = $client;
$client = ParkedClient->login($node, @app);
is($client->{pid}, $pid, 'a process is reused after the input ends in an error');
like(error_of($client->exchange(Bind('', []), Sync())),
	qr/unnamed prepared statement does not exist/, '... and has no unnamed statement');

$client->send_bytes(Query('SELECT pg_sleep(3600)'));
wait_for_event($logins->{admin}, $pid, 'PgSleep');
ParkedClient->dial($node)->send_bytes($old->cancel_request)->read_to_end;
ok($node->log_contains("wrong key in cancel request for process $pid"),
	"the last client's cancel key is void");
ParkedClient->dial($node)->send_bytes($client->cancel_request)->read_to_end;
like(error_of($client->read_reply), qr/due to user request/, 'the new one works');
$client->leave;

# The rules match bytes, and this name is two bytes but one character.
my @accented = (user => "\xc3\xa9", database => 'app');
$logins->sql("CREATE ROLE \"\xc3\xa9\" LOGIN PASSWORD 'right'");
$logins->rules('local all "/^.$" trust', 'local all all password');
$pid = ParkedClient->login($node, @accented, password => 'right',
	client_encoding => 'LATIN1')->leave;
is( ParkedClient->try_login($node, @accented, password => 'wrong')->{error},
	"password authentication failed for user \"\xc3\xa9\"",
	'no encoding is in force during authentication');
is($logins->latest_pid, $pid, '... on a reused process');

note 'groups';
$logins->rules('local all +pg_database_owner trust', 'local all all password');
$logins->park;
$logins->sql('ALTER DATABASE app OWNER TO app');
$logins->check_reused('nobody owns a database during authentication',
	'password=wrong', qr/FATAL:  password authentication failed/);
$logins->sql('ALTER DATABASE app OWNER TO CURRENT_USER');

# A new process does not hear of this, and keeps the membership for its session.
$logins->sql('CREATE ROLE staff ROLE app');
$logins->rules('local all +staff password');
$client = ParkedClient->dial($node)->start(user => 'app', database => 'app');
$client->read_reply;
$logins->sql('REVOKE staff FROM app');
$pid = $client->send_bytes('p' . Packet("right\0"))->finish->leave;
like(ParkedClient->try_login($node, @app)->{error}, qr/no pg_hba.conf entry/,
	'a membership that was revoked during the first login');
is($logins->latest_pid, $pid, '... on a reused process');

# PostgreSQL misses a change that it hears of while it fills these two caches.
my $revoker = ParkedClient->login($node, database => 'app');
$logins->rules('local all all password');
$revoker->query_safe('CREATE SCHEMA app; CREATE TABLE app.mine (); '
	  . 'GRANT USAGE ON SCHEMA app TO app; GRANT SELECT ON app.mine TO app; '
	  . 'CREATE ROLE other; GRANT other, staff TO app WITH INHERIT FALSE');
foreach my $case (
	[ 'SET ROLE staff', '', 'pg_auth_members', 'staff', qr/permission denied/ ],
	[ 'TABLE mine', 'GRANT USAGE ON SCHEMA public TO other', 'pg_namespace', 'USAGE ON SCHEMA app', qr/not exist/ ])
{
	my ($sql, $make_cold, $catalog, $privilege, $expected) = @$case;
	$logins->park;
	$client = ParkedClient->login($node, @app);
	$client->query_safe("SELECT pg_has_role('staff', 'usage'); TABLE mine");
	$revoker->query_safe($make_cold);
	$revoker->query_safe("BEGIN; REVOKE $privilege FROM app; LOCK $catalog");
	$client->send_bytes(Query($sql));
	wait_until("the session waited for $catalog",
		sub { $revoker->query_safe("SELECT $client->{pid} IN (SELECT pid FROM pg_locks WHERE NOT granted)") eq 't' });
	$revoker->query_safe('COMMIT');
	$client->read_reply;
	$client->leave;
	$logins->check_reused("$privilege was revoked as the last session looked it up", '', $expected, $sql);
}
end_for_good($revoker);

# A new process first reads the group of a map when the client has answered.
$node->append_conf('postgresql.conf', "oauth_validator_libraries = 'test_abreast'");
$node->append_conf('pg_ident.conf', 'tokens bearer +staff');
$logins->sql('GRANT staff TO app');
$logins->rules('local app +pg_monitor oauth issuer=https://issuer.invalid scope=all map=tokens', 'local all all password');
foreach my $case ([ '', qr/^$/ ], [ 'REVOKE staff FROM app', qr/bearer authentication failed/ ])
{
	my ($change, $expected) = @$case;
	$pid = $logins->park('', "SELECT pg_has_role('staff', 'member')");
	$logins->sql('GRANT pg_monitor TO app');
	$client = ParkedClient->dial($node)->start(user => 'app', database => 'app');
	$client->read_reply;
	$logins->sql($change);
	$client->send_bytes('p' . Packet(pack('Z* N/a*', 'OAUTHBEARER', "n,,\1auth=Bearer bearer\1\1")));

	# The server sends a challenge before it refuses.
	$client->send_bytes('p' . Packet("\1")) if $client->finish->{reply} =~ /^R....\0\0\0\x0b/s;
	$client->finish if $client->{error} eq 'no session';
	like($client->{error}, $expected, "OAuth with a map: $change");
	is($logins->latest_pid, $pid, '... on a reused process');
	close($client->{socket});
	wait_for_exit($pid);
	$logins->sql('REVOKE pg_monitor FROM app');
}

note "options for a library that an earlier session loaded";
$logins->rules('local all all password');
in_app('CREATE FUNCTION one() RETURNS int LANGUAGE plpgsql AS $$BEGIN RETURN 1; END$$');
$logins->park('', 'SELECT one()');
$logins->check_reused("$_ is only warned of", "options='-c $_'", qr/^WARNING: .*1$/s, 'SELECT one()')
  foreach qw(plpgsql.variable_conflict=use_column PLpgSQL.check_asserts=maybe plpgsql.absent=1);
$logins->check_reused("one of the server's is fatal",
	"options='-c abreast.parked_backends=1'", qr/FATAL:  parameter .* cannot be changed/);

note 'a method that is not on the list';
my $exited = parking_count($logins->{admin}, 'exited_authentication');
my $radius = IO::Socket::INET->new(LocalAddr => '127.0.0.1', Proto => 'udp') or die $!;
$logins->rules('local all all radius radiusservers=127.0.0.1 radiussecrets=s radiusports='
	  . $radius->sockport);
$client = ParkedClient->dial($node)->start(user => 'app', database => 'app');
$client->read_reply;
$client->send_bytes('p' . Packet("right\0"));
$radius->recv(my $request, 1024);
my $accept = pack('C a n', 2, substr($request, 1, 1), 20);
$radius->send($accept . md5($accept, substr($request, 4, 16), 's'));
wait_for_exit($client->finish->leave);
is(parking_count($logins->{admin}, 'exited_authentication'), $exited + 1, 'RADIUS ends the process');

note 'memory';
$logins->rules('local all all password');
$logins->sql('GRANT pg_read_all_stats TO app');
my (%pids, @used);
foreach my $sessions (20, 300)
{
	foreach (1 .. $sessions)
	{
		$client = ParkedClient->login($node, @app, application_name => 'x' x 50,
			client_encoding => 'LATIN1', options => '-c work_mem=5MB');
		$used[ $sessions > 20 ] = $client->query_safe(
			"SELECT sum(used_bytes) FROM pg_backend_memory_contexts
			 WHERE level = 1 OR name IN ('Abreast client', 'Postmaster', 'GUCMemoryContext')")
		  if $_ > $sessions - 10;
		$pids{ $client->leave }++;
	}
}
is(scalar keys %pids, 1, 'one process serves hundreds of sessions');
cmp_ok($used[1] - $used[0], '<', 300 * 8, '... and keeps nothing of each');

$node->stop;
done_testing();
