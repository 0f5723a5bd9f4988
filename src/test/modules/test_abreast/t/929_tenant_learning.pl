
# Copyright (c) 2026, The Abreast Project

# A text that many environments send is learned sooner in each new one, for as
# long as that pays.

use strict;
use warnings FATAL => 'all';

use AbreastTest;
use PlanCacheClient;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_primary('main', 'abreast.plan_cache_check = off');
my $client = PlanCacheClient->new($node);
$client->query_safe(
	'CREATE TABLE t (id int PRIMARY KEY, v int); INSERT INTO t SELECT g, -g FROM generate_series(1, 2000) g; ANALYZE t');

my $text = 'SELECT v FROM t WHERE id = $1 AND v < $2';
sub become { return $client->query_safe("SET search_path = tenant_$_[0], public"); }

# Each tenant sends the text so many times.  Returns what that adds to the counters.
sub visit
{
	my ($times, @tenants) = @_;
	return $client->counted(
		'plan_cache_entries',
		sub {
			foreach my $tenant (@tenants)
			{
				become($tenant);
				$client->send_as('simple', $text, $_, 100 + $_) foreach 1 .. $times;
			}
		});
}

my %count = visit(24, 1, 2);
is($count{shortcuts}, 0, 'two environments learn by themselves');
visit(24, 3);

become(4);
is_deeply(
	[ map { $client->served('simple', $text, $_, 100 + $_) } 1 .. 4 ],
	[ '-1 by stock', '-2 by stock', '-3 by analysis', '-4 by bounded' ],
	'a later one proves its own holes and makes its own plan, without waiting');

become(5);
$client->send_as('simple', $text, @$_) foreach [ 1, 101 ], [ 2, 102 ], [ 3, 3 ], [ 4, 104 ];
is($client->served('simple', $text, 5, 105), '-5 by bounded', 'values that are equal by chance do not spoil its plan');

%count = visit(1, 1001 .. 1060);
cmp_ok($count{admissions}, '>', 0, 'environments that never come back are learned at first');
%count = visit(1, 2001 .. 2020);
is($count{admissions}, 0, 'but only until the credit is spent');

# A prepared statement outlasts a change of role, so it has the plans of all.
my @roles = map { "r$_" } 1 .. 12;
$client->query_safe("CREATE ROLE $_ IN ROLE pg_read_all_data") foreach @roles;
my $by_range = 'SELECT count(*) FROM t WHERE id > $1';
sub as_each_role
{
	my ($code) = @_;
	return map { $client->query_safe("SET ROLE $_"); $code->() } @roles;
}
as_each_role(sub { $client->warm('prepared', $by_range, [1990], [1991]) });
is_deeply(
	[ as_each_role(sub { $client->served('prepared', $by_range, 1990) }) ],
	[ ('10 by estimate') x @roles ],
	"the roles that share a prepared statement do not displace each other's plans");
$client->query_safe('RESET ROLE');

visit(24, 6, 7);
visit(7, 11 .. 210);
%count = $client->counted('executor_reuse', sub { visit(1, 11 .. 210) });
cmp_ok($count{hits}, '>=', 200, 'with default settings, 200 tenants each keep a plan and an executor');

done_testing();
