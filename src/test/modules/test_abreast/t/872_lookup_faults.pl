
# Copyright (c) 2026, The Abreast Project

# Fail each allocation in turn while a lookup is translated, and while it runs.

use strict;
use warnings FATAL => 'all';

use AbreastTest;
use AllocationFaults;
use Test::More;
use WireClient;

plan skip_all => 'this build has no injection points' unless have_injection_points();

my $node = start_primary(
	'main',
	"shared_preload_libraries = 'pg_stat_statements'",
	'abreast.plan_cache_entries = 0',
	'plan_cache_mode = force_generic_plan',
	'jit = off',
	map { "enable_$_ = off" } qw(seqscan bitmapscan));
my $client = WireClient->new($node);
$client->query_safe(
	q{CREATE TABLE item (k int PRIMARY KEY, code text, tags int[]);
	INSERT INTO item SELECT k, 'c' || k, ARRAY[k] FROM generate_series(1, 100) k});

sub run { return $client->exchange(@_, Sync()); }
sub count { return session_count($client, 'direct_lookups', shift); }

# Prepare the statement and run it so many times.  Another has a lookup to give.
sub prepare
{
	my ($runs) = @_;
	my $error = error_of(
		run(Close('S', 's'), Close('S', 'other'),
			Parse('s', 'SELECT code, tags FROM item WHERE k >= $1 LIMIT 2'),
			Parse('other', 'SELECT code FROM item WHERE k = 1'),
			(Bind('other', []), Execute()) x 4,
			(Bind('s', [1]), Execute()) x $runs));
	die $error if $error;
	return;
}

foreach my $case (
	[ 'translating', 'builds', 3, 'off' ],
	[ 'running', 'at_once', 4, 'off' ],
	[ 'running by the main loop, and fetching again', 'hits', 4, 'on', Execute(), Describe() ])
{
	my ($name, $counter, $runs, $logging, @more) = @$case;
	my $send = sub { run(Bind('s', [5]), Describe(), Execute(), @more) };

	$client->query_safe("SET log_duration = $logging");
	prepare($runs);
	my $before = count($counter);
	$send->();
	cmp_ok(count($counter), '>', $before, "$name: that is what the statement does");

	fail_each_allocation(
		$client, $name,
		prepare => sub { prepare($runs) },
		send => $send,
		rows => "c5|{5}\nc6|{6}");
}

$client->query_safe('DEALLOCATE ALL');
is($client->query_safe("SELECT count(*) FROM pg_backend_memory_contexts WHERE name = 'Direct lookup'"),
	0, 'no translation has been left behind');
is(error_of($client->exchange(Query('DROP TABLE item'))), '', 'nor a reference to the table');
ok(!$node->log_contains('WARNING'), 'nor any other resource');

done_testing();
