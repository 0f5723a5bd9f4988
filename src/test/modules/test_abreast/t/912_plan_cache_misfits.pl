
# Copyright (c) 2026, The Abreast Project

# Values whose estimates are near those of a remembered plan, or seem to be, and for
# which that plan would do far more work than the one that stock chooses.

use strict;
use warnings FATAL => 'all';

use AbreastTest;
use MeteredClient;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_primary(
	'main', 'abreast.plan_cache_check = off', 'shared_buffers = 64MB',
	'max_parallel_workers_per_gather = 0', "timezone = 'Asia/Tokyo'");

# No table has more rows than ANALYZE samples, so its statistics are always the same.
my @cases = (
	{
		# The fewer rows the subquery has, the more the join has.
		name => 'an anti-join',
		tables => [qw(customer seen note)],
		data => q{CREATE TABLE customer (id int PRIMARY KEY);
			INSERT INTO customer SELECT generate_series(1, 3000);
			CREATE TABLE seen (id int PRIMARY KEY, day int);
			INSERT INTO seen SELECT g, g FROM generate_series(1, 3000) g;
			CREATE TABLE note AS SELECT g % 3000 + 1 AS id, g AS t FROM generate_series(1, 9000) g;
			CREATE INDEX ON note (id)},
		text => 'SELECT count(t) FROM customer c LEFT JOIN note n ON n.id = c.id '
		  . 'WHERE NOT EXISTS (SELECT FROM seen s WHERE s.id = c.id AND s.day >= $1)',
		usual => [ [0], [1] ],
		misfit => [1350]
	},
	{
		# The burst is in this hour of Tokyo's time, and not of UTC.
		name => 'timestamps against a column with time zone',
		tables => [qw(hit visitor)],
		data => q{CREATE TABLE hit AS
			  SELECT timestamptz '2026-01-01' + g * interval '30 min' AS at, g % 4000 AS visitor FROM generate_series(1, 5000) g
			  UNION ALL
			  SELECT timestamptz '2026-02-10 10:00' + g * interval '0.5 s', g % 4000 FROM generate_series(1, 5000) g;
			CREATE INDEX ON hit (at);
			CREATE TABLE visitor (id int PRIMARY KEY, n int);
			INSERT INTO visitor SELECT g, g FROM generate_series(1, 4000) g},
		text => 'SELECT sum(n) FROM hit JOIN visitor ON id = visitor WHERE at >= $1::timestamp AND at < $2::timestamp',
		usual => [ map { [ "'2026-02-$_ 10:00'", "'2026-02-$_ 11:00'" ] } 15 .. 24 ],
		misfit => [ "'2026-02-10 10:00'", "'2026-02-10 11:00'" ]
	},
	{
		# Room 3 has more than half as many messages as rooms 1 and 2, and all are old.
		name => 'the latest rows',
		tables => ['message'],
		data => q{CREATE TABLE message (id int PRIMARY KEY, room int, pad text);
			INSERT INTO message
			SELECT g, CASE WHEN g <= 150 THEN 3 WHEN g % 110 < 2 THEN 1 + g % 110 ELSE 100 + g % 750 END, repeat('x', 50)
			FROM generate_series(1, 30000) g;
			CREATE INDEX ON message (room)},
		text => 'SELECT * FROM message WHERE room = $1 ORDER BY id DESC LIMIT 45',
		usual => [ [1], [2] ],
		misfit => [3]
	},
	{
		# So has tenant 7, and all of its rows are new.
		name => 'the first rows',
		tables => ['document'],
		data => q{CREATE TABLE document (id int PRIMARY KEY, tenant int, body text);
			CREATE INDEX ON document (tenant);
			INSERT INTO document
			SELECT g, CASE WHEN g > 29970 THEN 7 WHEN g % 600 < 5 THEN g % 600 ELSE 1000 + g % 2251 END, repeat('x', 100)
			FROM generate_series(1, 30000) g},
		text => 'SELECT id, body FROM document WHERE tenant = $1 ORDER BY id LIMIT 3',
		usual => [ map { [$_] } 0 .. 4 ],
		misfit => [7]
	},
	{
		# Every scan of the index reads its pending list, which grows while the table hardly does.
		name => "GIN's pending list",
		tables => ['tagged'],
		data => q{CREATE TABLE tagged AS
			  SELECT g % 400 AS owner, ARRAY[g % 7000 + 10]::int2[] AS tags, repeat('x', 200) AS pad FROM generate_series(1, 20000) g;
			CREATE INDEX ON tagged (owner);
			CREATE INDEX ON tagged USING gin (tags)},
		text => 'SELECT count(*) FROM tagged WHERE owner = $1 AND tags @> ARRAY[77::int2]',
		usual => [ map { [$_] } 1 .. 10 ],
		change => "INSERT INTO tagged SELECT g % 400, ARRAY(SELECT generate_series(g + 100, g + 299)), '' FROM generate_series(1, 700) g",
		misfit => [7]
	});

foreach my $case (@cases)
{
	my ($name, $text, $usual, $misfit) = @$case{qw(name text usual misfit)};
	my ($client, $stock) = MeteredClient->pair($node);
	$stock->query_safe($_) foreach $case->{data}, 'VACUUM ANALYZE ' . join(', ', @{ $case->{tables} });
	$_->watch(@{ $case->{tables} }) foreach $client, $stock;
	my $plan_for = sub { $stock->measure('simple', "EXPLAIN (COSTS OFF) $text", shift) };
	my ($usual_plan) = $plan_for->($usual->[0]);

	foreach my $way (qw(simple unnamed))
	{
		$client->send_as($way, $text, @{ $usual->[ $_ % @$usual ] }) foreach 1 .. 40;
		like($client->served($way, $text, @{ $usual->[0] }), qr/ by estimate$/, "$name, $way: a plan is remembered");
	}
	$stock->query_safe($case->{change}) if $case->{change};
	my ($misfit_plan) = $plan_for->($misfit);
	isnt($misfit_plan->{rows} =~ s/:.*//gr, $usual_plan->{rows} =~ s/:.*//gr, 'stock has another plan for the misfit');

	foreach my $way (qw(simple unnamed))
	{
		my ($ours, $stocks) = map { $_->measure($way, $text, $misfit) } $client, $stock;
		is($ours->{rows}, $stocks->{rows}, "$name, $way: the misfit has stock's rows");
		cmp_ok($ours->{pages}, '<=', 3 * $stocks->{pages} + 20, "and nearly stock's $stocks->{pages} pages");
	}
}

done_testing();
