
# Copyright (c) 2026, The Abreast Project

# A new process neither builds nor frees OpenSSL's tables, and all else in its
# exit is as on stock.

use strict;
use warnings FATAL => 'all';

use AbreastTest;
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;
use Time::HiRes qw(usleep);

# The host's configuration of OpenSSL might load a module.
my $folder = PostgreSQL::Test::Utils::tempdir;
local $ENV{OPENSSL_CONF} = "$folder/openssl.cnf";
append_to_file($ENV{OPENSSL_CONF}, '');

my $node = start_primary('main');
plan skip_all => 'this needs a known release of OpenSSL 3' if $node->log_contains(qr/lean_connections \(unsupported\)/);
declare_function($node, $_)
  foreach 'test_watch_exit(path text) RETURNS void', 'test_load_provider() RETURNS void',
  'test_load_engine() RETURNS bool', 'test_digest_bytes() RETURNS int8';

my $exits = 0;

# The steps in the exit of a process that has run this SQL.
sub exit_after
{
	my ($sql) = @_;
	my $file = "$folder/exit" . $exits++;
	$node->psql('postgres', "SELECT test_watch_exit('$file'); $sql", stderr => \my $error);
	for (1 .. 100 * $PostgreSQL::Test::Utils::timeout_default)
	{
		last if -s $file;
		usleep(10_000);
	}
	return slurp_file($file);
}

sub digest_bytes { return $node->safe_psql('postgres', 'SELECT test_digest_bytes()'); }

sub counted { return server_count($node, 'lean_connections', shift); }

sub restart_with
{
	my ($switch, $providers) = @_;
	$node->append_conf('postgresql.conf', "abreast.lean_connections = $switch");
	unlink $ENV{OPENSSL_CONF} or die "could not remove $ENV{OPENSSL_CONF}: $!";
	append_to_file($ENV{OPENSSL_CONF},
		    "openssl_conf = main\n[main]\nproviders = providers\n[providers]\n"
		  . join('', map { "$_ = active\n" } @$providers)
		  . "[active]\nactivate = 1\n");
	$node->restart;
	return;
}

my $brief = 'atexit handler destructor ';
my $whole = 'atexit handler tables destructor ';
my %bytes = (on => digest_bytes());

is(exit_after(''), $brief, 'handlers and destructors run, and files are flushed');
is(exit_after('SELECT pg_terminate_backend(pg_backend_pid())'), $brief, 'the same after a fatal error');
cmp_ok(counted('brief_exits'), '>=', 2, 'both are counted');
is(counted('whole_exits'), 0, 'and only as brief');
is(exit_after('SELECT test_load_provider()'), $whole, "an extension's provider gets the whole clean-up");
is(counted('whole_exits'), 1, 'which is counted');
SKIP:
{
	skip 'OpenSSL has no engines', 1 if $node->safe_psql('postgres', 'SELECT test_load_engine()') eq 'f';
	is(exit_after('SELECT test_load_engine()'), $whole, 'and so does an engine');
}

restart_with('on', [qw(default base)]);
is(exit_after(''), $brief, "a configuration file that names OpenSSL's own providers");

restart_with('on', [qw(default null)]);
is(exit_after(''), $whole, 'one that names another');
ok($node->log_contains(qr/lean_connections \(OpenSSL has a module loaded\)/), 'the log says so');
$bytes{module} = digest_bytes();

restart_with('off', ['default']);
is(exit_after(''), $whole, 'the setting turns it off');
is(counted('brief_exits') + counted('whole_exits'), 0, 'and then nothing is counted');
$bytes{off} = digest_bytes();

SKIP:
{
	skip "malloc is not glibc's", 3 if $bytes{on} eq '';
	cmp_ok($bytes{on}, '<', 1000, 'a new process has the table of digests');
	cmp_ok($bytes{module}, '>', 10_000, 'with a module, it builds its own');
	cmp_ok($bytes{off}, '>', 10_000, 'and so it does with the setting off');
}

done_testing();
