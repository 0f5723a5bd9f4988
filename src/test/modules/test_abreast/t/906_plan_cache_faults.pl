
# Copyright (c) 2026, The Abreast Project

# Each allocation fails in turn, while a statement is learned and while it is served.

use strict;
use warnings FATAL => 'all';

use AbreastTest;
use AllocationFaults;
use PlanCacheClient;
use PostgreSQL::Test::Utils;
use Test::More;

plan skip_all => 'injection points are not supported by this build' unless have_injection_points();

my $node = start_primary('main', 'abreast.plan_cache_check = off', 'log_min_messages = fatal');

# In forced mode, one execution learns the text, makes a class and is served by it.
my $client = PlanCacheClient->new($node, 'abreast.force_caches' => 'on', 'abreast.executor_reuse' => 'off');
$client->query_safe(
	q{CREATE TABLE t (k int, v int);
	INSERT INTO t SELECT g, g / 3 FROM generate_series(1, 3000) g;
	CREATE INDEX ON t (v);
	ANALYZE});

my $text = 'SELECT k FROM t WHERE v = $1 + 1 AND k > $2';
foreach my $way (qw(simple unnamed))
{
	my %test = (send => sub { $client->send_as($way, $text, 99, 301) }, rows => 302, repeat => 1);
	fail_each_allocation($client, "$way, learning", %test, prepare => sub { $client->query_safe('DISCARD PLANS') });
	fail_each_allocation($client, "$way, served", %test, prepare => $test{send});
	is($client->served($way, $text, 99, 301), '302 by estimate', 'and the cache still serves');
}

done_testing();
