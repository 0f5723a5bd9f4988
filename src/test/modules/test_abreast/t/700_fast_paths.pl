
# Copyright (c) 2026, The Abreast Project

# The fast paths that every statement takes give stock's results.

use strict;
use warnings FATAL => 'all';

use AbreastTest;
use PostgreSQL::Test::Utils;
use Test::More;
use WireClient;

my $node = start_primary('main', 'max_locks_per_transaction = 10', 'abreast.fast_path_lock_slots = 0');
my ($client, $other) = map { WireClient->new($node) } 1 .. 2;

# One group of sixteen slots: fill it, free some in the middle, and refill it.
$client->query_safe("CREATE TABLE t$_ ()") foreach 1 .. 30;
my $locks = "SELECT relation::regclass, mode, fastpath FROM pg_locks
	WHERE relation::regclass::text ~ '^t[0-9]' ORDER BY relation, mode";
my %seen;
foreach my $setting (qw(off on))
{
	my $lock = sub { return 'LOCK ' . join(', ', map { "t$_" } @_) . ' IN ACCESS SHARE MODE;' };
	$client->query_safe("SET abreast.lean_statements = $setting");
	$client->query_safe('BEGIN;'
		  . $lock->(1 .. 5) . 'SAVEPOINT s;'
		  . $lock->(6 .. 12) . 'ROLLBACK TO s;'
		  . $lock->(13 .. 30) . 'LOCK t1, t20 IN ROW SHARE MODE');
	$seen{$setting} = $other->query_safe($locks);
	$client->query_safe('COMMIT');
	is($other->query_safe($locks), '', "$setting: a commit releases every lock");
}
is(scalar(() = $seen{on} =~ /AccessShareLock\|t/g), 16, 'all slots are used');
is($seen{on}, $seen{off}, 'by the same locks as in stock');

my $advisory = "SELECT objid FROM pg_locks WHERE locktype = 'advisory'";
$client->query_safe('SELECT pg_advisory_xact_lock(1)');
is($other->query_safe($advisory), '', 'an advisory lock ends with its transaction');
$client->query_safe('SELECT pg_advisory_lock(2), pg_advisory_xact_lock(3)');
is($other->query_safe($advisory), 2, 'or with its session');

# Messages of each length around those of the buffers.
foreach my $size (1024, 8192)
{
	my @texts = map { 'x' x $_ } $size - 40 .. $size + 10;
	is(scalar(grep { $client->query_safe("SELECT '$_'") ne $_ } @texts),
		0, "messages of about $size bytes arrive whole");
}

# A name can come back as something else.
foreach my $drop ('DEALLOCATE again', 'DEALLOCATE ALL')
{
	$client->query_safe("PREPARE again AS SELECT 1; EXECUTE again; $drop");
	like(error_of($client->exchange(Query('EXECUTE again'))),
		qr/does not exist/, "$drop forgets a statement");
}
my $oid = $client->query_safe("SELECT 't2'::regclass::oid");
is( $client->query_safe("SELECT pg_relation_size($oid); DROP TABLE t2;
		SELECT pg_relation_size($oid) IS NULL"),
	"0\nt",
	'a dropped table is forgotten');

# The unnamed portal.
$client->exchange(Parse('s', 'SELECT $1::int'), Bind('s', [1]), Sync());
like(error_of($client->exchange(Execute(), Sync())),
	qr/does not exist/, 'the unnamed portal ends with its transaction');
is(rows_of($client->exchange(Bind('s', [1]), Bind('s', [2]), Execute(), Sync())),
	2, 'or when it is replaced');

# What is remembered about a type follows the catalog.
$client->query_safe(
	q{SET client_min_messages = warning;
	CREATE TYPE own;
	CREATE FUNCTION own_in(cstring) RETURNS own STRICT LANGUAGE internal AS 'int4in';
	CREATE FUNCTION own_out(own) RETURNS cstring STRICT LANGUAGE internal AS 'int4out';
	CREATE FUNCTION own_send(own) RETURNS bytea STRICT LANGUAGE internal AS 'int4send';
	CREATE TYPE own (INPUT = own_in, OUTPUT = own_out, SEND = own_send, LIKE = int)});
my @binary =
  (Parse('', 'SELECT $1::own'), Bind('', [65], results => [1]), Execute(), Sync());
is(rows_of($client->exchange(@binary)), "\0\0\0A", 'a type is sent') foreach 1 .. 2;
cmp_ok(session_count($client, 'lean_statements', 'type_hits'), '>', 0, 'from memory');
$other->query_safe('ALTER TYPE own SET (SEND = NONE)');
like(error_of($client->exchange(@binary)),
	qr/no binary output function/, 'until its function is taken away');

done_testing();
