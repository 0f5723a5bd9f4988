
# Copyright (c) 2026, The Abreast Project

# TLS on a reused process, and the rules of pg_hba.conf that allow it.

use strict;
use warnings FATAL => 'all';

use AbreastTest;
use File::Copy;
use IO::Socket::INET;
use ParkedClient;
use ParkedLogins;
use PostgreSQL::Test::Utils;
use Test::More;

plan skip_all => 'this build has no OpenSSL'
  unless check_pg_config('#define USE_OPENSSL 1');

my $logins = ParkedLogins->new('tls');
my $node = $logins->{node};
my $data = $node->data_dir;
my $here = '127.0.0.1/32';

# These are the certificates of PostgreSQL's own tests.
sub install
{
	my (%files) = @_;
	while (my ($name, $source) = each %files)
	{
		copy("../../ssl/ssl/$source", "$data/$name") or die "$source: $!";
		chmod(0600, "$data/$name") or die $!;
	}
	return;
}

install(
	'server.crt' => 'server-cn-only.crt',
	'server.key' => 'server-cn-only.key',
	map { $_ => $_ }
	  qw(root+client_ca.crt root+server_ca.crt root+client.crl client.crt client.key
	  client-revoked.crt client-revoked.key));
$node->append_conf('postgresql.conf',
	"listen_addresses = '127.0.0.1'\nssl = on\nssl_ca_file = 'root+client_ca.crt'");
$node->append_conf('pg_ident.conf', 'us ssltestuser app');
$node->restart;
$logins->{admin} = ParkedClient->login($node);
$logins->{base} = 'hostaddr=127.0.0.1 host=common-name.pg-ssltest.test gssencmode=disable '
  . "sslmode=require sslcert=absent sslcrl=absent sslrootcert=$data/root+server_ca.crt";

my $certificate = "sslcert=$data/client.crt sslkey=$data/client.key";
my $revoked = "sslcert=$data/client-revoked.crt sslkey=$data/client-revoked.key";
my $my_tls = "SELECT ssl, client_dn FROM pg_stat_ssl JOIN pg_stat_activity USING (pid)
	WHERE usename = 'app'";
my $ours = "hostssl app app $here scram-sha-256";

note 'which rules allow reuse';
foreach my $case (
	[ 1, "host sameuser app all trust" ],
	[ 1, $ours, "host app app samenet trust" ],
	[ 1, $ours, 'host all all 192.0.2.0/24 trust', 'host all all ::/0 trust' ],
	[ 1, $ours, "hostnossl all all $here trust", 'local all all trust' ],
	[ 1, $ours, "hostssl all,replication all $here reject", 'host all,replication all all trust' ],
	[ 0, "host all app $here trust" ],
	[ 0, "host app all $here trust" ],
	[ 0, "host app +app $here trust" ],
	[ 0, "host samerole app $here trust" ],
	[ 0, "host /^app\$ app $here trust" ],
	[ 0, "host app app,other $here trust" ],
	[ 0, $ours, 'host other app 127.0.0.0/8 trust' ],
	[ 0, $ours, 'host all all localhost trust' ],
	[ 0, $ours, "host all all $here reject", "host replication all $here trust" ],
	[ 0, $ours, "host all other $here reject", 'host all all all trust' ],
	[ 0, $ours, 'host all all samehost reject', 'host all all all trust' ])
{
	my ($allowed, @rules) = @$case;
	$logins->rules(@rules, 'local app app trust');
	$logins->park("hostaddr='' host=" . $node->host);
	my $check = $allowed ? 'check_reused' : 'check_not_reused';
	$logins->$check(join('; ', @rules), '', qr/^t\|$/, $my_tls);
}
is(parking_count($logins->{admin}, 'exited_tls'), 11, 'a process that TLS cannot reach exits');

note 'handshakes';
$logins->rules($ours, "hostnossl app app $here scram-sha-256");
$logins->park;
$logins->check_reused('channel binding', 'channel_binding=require', qr/^welcome$/);
$logins->check_reused('direct TLS', 'sslnegotiation=direct', qr/^t\|$/, $my_tls);
$logins->check_reused('a client certificate', $certificate, qr{^t\|/CN=ssltestuser$}, $my_tls);
$logins->check_reused('then none', '', qr/^t\|$/, $my_tls);
$logins->check_reused('then no TLS', 'sslmode=disable', qr/^f\|$/, $my_tls);
$logins->check_reused('a client that leaves after the handshake',
	'sslmode=verify-full host=wrong.test', qr/does not match host name/);
$logins->check_reused('... leaves the process parked', 'sslmode=verify-full', qr/^welcome$/);
$logins->check_reused('a wrong password', 'password=wrong channel_binding=require',
	qr/FATAL:  password authentication failed/);

note 'what the handshake hides';
foreach my $case (
	[ 'dbname=postgres', qr/FATAL:  no pg_hba.conf entry for host/ ],
	[ 'user=other', qr/FATAL:  no pg_hba.conf entry for host/ ],
	[ 'replication=true', qr/FATAL:  no pg_hba.conf entry for replication/ ],
	[ 'replication=database', qr/FATAL:  permission denied to start WAL sender/ ])
{
	$logins->park;
	$logins->check_reused($case->[0], @$case);
}
$logins->park;
$logins->sql('ALTER ROLE app REPLICATION');
$logins->check_not_reused('a role that may replicate',
	'replication=database', qr/\|app$/, 'IDENTIFY_SYSTEM');
$logins->sql('ALTER ROLE app NOREPLICATION');

note 'certificates';
foreach my $method ('cert map=us', 'trust clientcert=verify-ca')
{
	$logins->rules("hostssl app app $here $method");
	$logins->park($certificate);
	$logins->check_reused("$method: a certificate", $certificate, qr/^welcome$/);
	$logins->check_reused("$method: then none",
		'', qr/FATAL:  connection requires a valid client certificate/);
}

$logins->park($revoked);
$node->append_conf('postgresql.conf', "ssl_crl_file = 'root+client.crl'");
$logins->reload;
$logins->check_not_reused('a new list of revoked certificates',
	$revoked, qr/certificate revoked|closed the connection|Connection reset/);
$logins->park($certificate);
$logins->check_reused('a revoked certificate',
	$revoked, qr/certificate revoked|closed the connection|Connection reset/);

$logins->park($certificate);
install('server.crt' => 'server-single-alt-name.crt',
	'server.key' => 'server-single-alt-name.key');
$logins->reload;
$logins->check_not_reused("the server's new certificate",
	"$certificate sslmode=verify-full host=single.alt-name.pg-ssltest.test", qr/^welcome$/);

$node->append_conf('postgresql.conf', "ssl_crl_dir = '.'");
$logins->rules($ours, 'local app app trust');
$logins->park("hostaddr='' host=" . $node->host);
$logins->check_not_reused('ssl_crl_dir', '', qr/^welcome$/);
$node->append_conf('postgresql.conf', "ssl_crl_dir = ''\nssl_cert_file = 'absent'");
$logins->reload;
$logins->park("hostaddr='' host=" . $node->host);
$logins->check_not_reused('... which a failed reload leaves in force', '', qr/^welcome$/);
$node->append_conf('postgresql.conf', "ssl_cert_file = 'server.crt'");
$logins->reload;

note 'a client that stalls in the handshake';

sub stall
{
	my $pid = ParkedClient->login($node, user => 'app', database => 'app')->leave;
	my $client = bless { socket => IO::Socket::INET->new('127.0.0.1:' . $node->port) },
	  'ParkedClient';
	is($client->send_bytes(SSLRequest())->read_bytes(1), 'S', 'a handshake starts');
	is($logins->latest_pid, $pid, '... on a reused process');
	return ($client, $pid);
}

my $offset = -s $node->logfile;
my ($client, $pid) = stall();
$logins->sql('CREATE DATABASE passing');
$logins->sql('DROP DATABASE passing');
ok(kill(0, $pid), 'it holds up no barrier');
kill('TERM', $pid);
is($client->read_to_end, '', 'SIGTERM closes the connection');
wait_for_exit($pid);

$node->append_conf('postgresql.conf', 'authentication_timeout = 2');
$logins->reload;
($client, $pid) = stall();
is($client->read_to_end, '', 'so does the timeout');
wait_for_exit($pid);
is($logins->sql('SELECT 1'), 1, 'neither is a crash');
ok(!$node->log_contains(qr/FATAL/, $offset), '... and both are silent');

# In PostgreSQL, a client has no PGPROC until it has sent its start-up packet.
$node->append_conf('postgresql.conf',
	"authentication_timeout = 600\nmax_connections = 3\nsuperuser_reserved_connections = 1");
$node->restart;
$logins->{admin} = ParkedClient->login($node);
($client, $pid) = stall();
my $second = ParkedClient->try_login($node, user => 'app', database => 'app');
is($second->{error}, '', 'it leaves the last ordinary slot to another client');
ok(kill(0, $pid), '... and may go on');
my $third = ParkedClient->try_login($node);
is($third->{error}, '', 'it gives up its process for the last slot of all');
like(ParkedClient->try_login($node)->{error}, qr/too many clients/, '... and then the server is full');

$node->stop;
done_testing();
