
# Copyright (c) 2026, The Abreast Project

# A change to the catalogs reaches all that it concerns, and looks at little else.

use strict;
use warnings FATAL => 'all';

use AbreastTest;
use Test::More;
use WireClient;

use constant TABLES => 300;

my $node = start_primary('main', 'abreast.statement_cache_size = 64MB');

my ($client, $owner) = map { WireClient->new($node) } 1 .. 2;
$owner->query_safe("CREATE TABLE t$_ AS SELECT $_ AS n") foreach 0 .. TABLES;
$client->query_safe('SET abreast.force_caches = on');

# Each text rests on its own table, and all of them on t0.
sub read_table { return $client->query_safe("SELECT t.* FROM t$_[0] t, t0"); }

sub fill
{
	read_table($_) foreach @_, @_;
	return;
}

# What the client examines, and what it invalidates, for some statements.
sub cost_of
{
	my @counters = ([qw(statement_cache_size examined)], [qw(plan_cache_entries invalidations)]);
	my @before = map { session_count($client, @$_) } @counters;
	foreach (@_)
	{
		$owner->query_safe($_);
		$client->query_safe('SHOW work_mem');
	}
	return map { session_count($client, @$_) - shift @before } @counters;
}

sub alter { return map { "ALTER TABLE t$_ ALTER n SET DEFAULT 1" } @_; }

cost_of();
fill(1 .. 20);
my ($examined, $invalidated) = cost_of(alter(1 .. 20));
cmp_ok($invalidated, '>=', 20, 'each change invalidates');

fill(1 .. TABLES);
my ($examined_of_many, $invalidated_of_many) = cost_of(alter(1 .. 20));
is($invalidated_of_many, $invalidated, 'and no more in a cache fifteen times as full');

# A probe of the index meets one other key at most, on average.
cmp_ok($_, '<=', 20 * 25, 'few keys and items are examined') foreach $examined, $examined_of_many;

# Each of these removes the leader of t0's ring, or one of its members.
$owner->query_safe("ALTER TABLE t$_ ADD m int DEFAULT 7") foreach grep { $_ % 3 == 0 } 1 .. TABLES;
is_deeply(
	[ map { read_table($_) } 1 .. TABLES ],
	[ map { $_ % 3 == 0 ? "$_|7" : $_ } 1 .. TABLES ],
	'no change is missed');

fill(1 .. TABLES);
my $stale = session_count($client, qw(statement_cache_size stale));
$owner->query_safe('ALTER TABLE t0 RENAME TO gone; CREATE TABLE t0 ()');
is(join('', map { read_table($_) } 1 .. TABLES), '', 'nor one that concerns everything');
cmp_ok(session_count($client, qw(statement_cache_size stale)) - $stale, '>=', TABLES, 'whose memory is freed');

done_testing();
