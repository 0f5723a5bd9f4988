
# Copyright (c) 2026, The Abreast Project

# A table and a type with one key in dependencies.c do not hide what the type is made of.

use strict;
use warnings FATAL => 'all';

use AbreastTest;
use PostgreSQL::Test::Utils;
use Test::More;
use WireClient;

use constant MASK => 0xffffffff;

# murmurhash32(), which is also how a system cache hashes an OID.
sub mix
{
	my ($value) = @_;
	$value = (($value ^ $value >> 16) * 0x85ebca6b) & MASK;
	$value = (($value ^ $value >> 13) * 0xc2b2ae35) & MASK;
	return $value ^ $value >> 16;
}

my $node = start_primary('main');
my @caches = slurp_file($node->config_data('--includedir-server') . '/catalog/syscache_ids.h') =~ /^\t(\w+),$/mg;
my ($type_cache) = grep { $caches[$_] eq 'TYPEOID' } 0 .. $#caches;

my $type = $node->safe_psql('postgres', "CREATE TYPE pair AS (a int, b int); SELECT 'pair'::regtype::oid");
my $table = (mix($type) + mix($type_cache) - mix(MASK) + MASK + 1) & MASK;

$node->stop;
command_ok([ 'pg_resetwal', '--next-oid' => $table, $node->data_dir ], 'the next OID has the key of the type');
$node->start;

my ($client, $owner) = map { WireClient->new($node) } 1 .. 2;
$owner->query_safe('CREATE TABLE t (p pair); INSERT INTO t VALUES ((1, 2))');
is($owner->query_safe("SELECT 't'::regclass::oid"), $table, 'and goes to the table');

$client->query_safe('SET abreast.force_caches = on');
is($client->query_safe('SELECT (p).* FROM t'), '1|2', 'the type has two attributes') foreach 1 .. 3;
cmp_ok(session_count($client, qw(plan_cache_entries admissions)), '>', 0, 'the text is remembered');
$owner->query_safe('ALTER TYPE pair DROP ATTRIBUTE a');
is($client->query_safe('SELECT (p).* FROM t'), '2', 'and then one');

done_testing();
