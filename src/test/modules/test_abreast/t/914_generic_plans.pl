
# Copyright (c) 2026, The Abreast Project

# A statement gets out of a generic plan that is far worse than a fresh one, and is
# never the worse for the attempt.

use strict;
use warnings FATAL => 'all';

use AbreastTest;
use List::Util qw(max min sum);
use MeteredClient;
use PostgreSQL::Test::Utils;
use Test::More;
use WireClient;

my $node = start_primary('main', 'abreast.plan_cache_check = off', 'shared_buffers = 64MB', 'synchronize_seqscans = off');
declare_function($node, 'test_plan_costs(name text) RETURNS text');
my $admin = MeteredClient->new($node, 'abreast.plan_cache_entries' => 0);
$admin->query_safe(
	q{CREATE TABLE item AS SELECT g AS id, CASE WHEN g > 29997 THEN 99 ELSE g % 4 END AS shelf FROM generate_series(1, 30000) g;
	CREATE INDEX ON item (shelf);
	CREATE FUNCTION first_on(place int) RETURNS int LANGUAGE plpgsql
	  AS 'DECLARE found_id int; BEGIN SELECT id INTO found_id FROM item WHERE shelf = place LIMIT 1; RETURN found_id; END';
	CREATE FUNCTION noisy(n int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RAISE NOTICE ''noisy''; RETURN n; END';
	ANALYZE item});

my $lookup = 'SELECT id FROM item WHERE shelf = $1 LIMIT 1';
my @usual = map { [ $_ % 4 ] } 1 .. 30;
my @rare = ([99]) x 15;

sub new_pair { return map { $_->watch(@_) } MeteredClient->pair($node); }
sub count { return session_count($_[0], 'replan_generic', $_[1]); }

sub counts
{
	my ($session, @counters) = @_;
	return join(', ', map { count($session, $_) . " $_" } @counters);
}

sub from_tenth { return @_[ 9 .. $#_ ]; }

# A value that the generic plan serves badly

my ($fresh) = reverse $admin->watch('item')->pages('simple', $lookup, [99], [99]);
foreach my $case (
	[ 'the extended protocol', 'prepared', $lookup ],
	[ 'EXECUTE', 'simple', 'EXECUTE lookup ($1)' ],
	[ 'PL/pgSQL', 'simple', 'SELECT first_on($1)' ])
{
	my ($name, @statement) = @$case;
	my ($client, $stock) = new_pair('item');
	$_->query_safe("PREPARE lookup (int) AS $lookup"), $_->measure(@statement, @usual) foreach $client, $stock;
	my ($stocks) = $stock->measure(@statement, [99]);
	cmp_ok($stocks->{pages}, '>', 30 * $fresh, "$name: stock reads the whole table for a rare value");

	my @ours = $client->measure(@statement, @rare);
	is_deeply([ map { $_->{rows} } @ours ], [ ($stocks->{rows}) x @rare ], 'the row is the same');
	cmp_ok(max(from_tenth(map { $_->{pages} } @ours)), '<=', 3 * $fresh, "from the tenth time on, so are a fresh plan's pages");
	like(counts($client, qw(trips probes escapes hits)), qr/^([1-9]\d* \w+(, |$)){4}$/, 'and each step is counted');

	my $hits = count($client, 'hits');
	is_deeply([ $client->measure(@statement, @usual) ], [ $stock->measure(@statement, @usual) ], 'the usual values are as on stock');
	is(count($client, 'hits'), $hits, 'and keep the generic plan');
	cmp_ok(max($client->pages(@statement, [99])), '<=', 3 * $fresh, 'while the rare one keeps its own');
}

# A foreign key whose check was planned while the parent was tiny

{
	$admin->query_safe(
		'CREATE TABLE parent (id int PRIMARY KEY); INSERT INTO parent SELECT generate_series(1, 5);
		CREATE TABLE child (parent int REFERENCES parent); ANALYZE parent');
	my @insert = ('simple', 'INSERT INTO child VALUES ($1)');
	my ($client, $stock) = new_pair('parent');
	$_->measure(@insert, map { [ 1 + $_ % 5 ] } 1 .. 30) foreach $client, $stock;
	$admin->query_safe('INSERT INTO parent SELECT generate_series(6, 50000)');

	# No value comes twice.
	my @newest = map { [ 50000 - $_ ] } 0 .. 19;
	my ($planned) = reverse $admin->watch('parent')->pages(@insert, @newest[ 0, 1 ]);
	cmp_ok(min($stock->pages(@insert, $newest[0])), '>', 30 * $planned, "stock reads the whole parent for a child's key");
	cmp_ok(max(from_tenth($client->pages(@insert, @newest))), '<=', 3 * $planned, "from the tenth child on, a fresh plan's pages do");
	is(count($client, 'remade'), 1, 'because the generic plan is made again, once');
	like(error_of($client->send_as(@insert, 50001)), qr/violates foreign key constraint/, 'and it still finds an orphan');
}

# Values for which a fresh plan is no better.  The statistics know nothing of shelf 99.

$admin->query_safe(
	'CREATE TABLE stale (id int PRIMARY KEY, shelf int, box int) WITH (fillfactor = 10);
	INSERT INTO stale SELECT 2 * g, g % 4, g FROM generate_series(1, 16000) g;
	CREATE INDEX ON stale (shelf);
	CREATE INDEX ON stale (box);
	ANALYZE stale;
	INSERT INTO stale SELECT 2 * g + 1, 99, CASE WHEN g < 8000 THEN 99 END FROM generate_series(4000, 16000) g');
$admin->watch('stale');
foreach my $case (
	[ 'the same', 'SELECT sum(id) FROM stale WHERE box = $1', 0.9, 1.1 ],
	[ 'worse', 'SELECT id FROM stale WHERE shelf = $1 ORDER BY id LIMIT 1', 2, 4 ])
{
	my ($name, $text, $least, $most) = @$case;
	my ($client, $stock) = new_pair('stale');
	$_->measure('prepared', $text, @usual) foreach $client, $stock;
	my ($generic) = $stock->pages('prepared', $text, [99]);
	my ($planned) = $admin->pages('simple', $text, [99]);
	ok($planned > $least * $generic && $planned < $most * $generic, "a fresh plan is $name: $planned pages for $generic");

	my @pages = $client->pages('prepared', $text, ([99]) x 60);
	cmp_ok(count($client, 'trips'), '>', 0, 'the generic plan trips');
	is(count($client, 'escapes'), 0, 'but the statement does not leave it');
	cmp_ok(count($client, 'probes'), '<=', 5, 'and is seldom planned again');
	cmp_ok(sum(@pages), '<=', 1.15 * @pages * $generic, "so its pages stay near stock's");
}

# What planning would report, and the generic plan does not

foreach my $case ([ 'an error', '1 / $2', qr/division by zero/ ], [ 'a notice', 'noisy($2)', qr/NOTICE/ ])
{
	my ($name, $expression, $report) = @$case;
	my $text = "SELECT id, CASE WHEN id < 0 THEN $expression END FROM item WHERE shelf = \$1 LIMIT 1";
	like($admin->send_as('unnamed', $text, 99, 0), $report, "planning raises $name");

	# The second time, the statement may already have left the generic plan for this shelf.
	foreach my $before ([], [ ([ 99, 1 ]) x 30 ])
	{
		my ($client, $stock) = new_pair('item');
		my @lists = ((map { [ @$_, 1 ] } @usual), @$before, ([ 99, 0 ]) x 15);
		my ($ours, $stocks) = map {
			my $session = $_;
			[ map { $session->send_as('prepared', $text, @$_) } @lists ]
		} $client, $stock;
		unlike($stocks->[-1], $report, 'which the generic plan does not');
		is_deeply($ours, $stocks, "and the replies are stock's");
		cmp_ok(count($client, 'trips'), '>', 0, 'though that plan trips');
	}
}

# Settings

my $choices = 'SELECT generic_plans, custom_plans, test_plan_costs(name) FROM pg_prepared_statements WHERE statement ~ \'shelf\'';
my ($client, $stock) = new_pair('item');
$_->measure('prepared', $lookup, @usual, @rare, @usual, @rare) foreach $client, $stock;
my $stocks_choices = $stock->query_safe($choices);
like($stocks_choices, qr/^85\|5\|generic [\d.]+, custom [\d.]+$/, "stock's counts and costs of plans");
is($client->query_safe($choices), $stocks_choices, 'are the same for a statement that has left its generic plan');
my ($generic) = $stock->pages('prepared', $lookup, [99]);

foreach my $setting ('plan_cache_mode = force_generic_plan', 'abreast.replan_generic = off', 'abreast.plan_cache_entries = 0')
{
	$client = MeteredClient->new($node)->watch('item');
	is(error_of($client->exchange(Query("SET $setting"))), '', $setting);
	$client->measure('prepared', $lookup, @usual);
	is(min($client->pages('prepared', $lookup, @rare)), $generic, 'keeps the generic plan');
	is(counts($client, qw(probes escapes hits)), '0 probes, 0 escapes, 0 hits', 'and tries no other');
	if ($setting =~ /^abreast/)
	{
		$client->measure('prepared', $lookup, @usual, @rare);
		is($client->query_safe($choices), $stocks_choices, "with stock's counts and costs");
	}

	$client = MeteredClient->new($node)->watch('item');
	cmp_ok(($client->pages('prepared', $lookup, @usual, @rare))[-1], '<=', 3 * $fresh, 'a statement that has left it');
	$client->exchange(Query("SET $setting"));
	is(($client->pages('prepared', $lookup, [99]))[0], $generic, 'goes back to it');
}

done_testing();
