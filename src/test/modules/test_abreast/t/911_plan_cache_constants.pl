
# Copyright (c) 2026, The Abreast Project

# A remembered plan treats its values as stock's plan treats constants: it evaluates
# an expression of them once, hashes a long list, and knows their places in the text.

use strict;
use warnings FATAL => 'all';

use AbreastTest;
use MeteredClient;
use PostgreSQL::Test::Utils;
use Test::More;
use WireClient;

srand(test_seed());

# The self-check would evaluate everything again.
my $node = start_primary('main', 'abreast.plan_cache_check = off');
declare_function($node, $_)
  foreach 'test_lexize(internal, internal, internal, internal) RETURNS internal',
  'test_count_words() RETURNS int', 'test_hashed_lists() RETURNS int', 'test_report_locations() RETURNS void';
my ($client, $stock) = MeteredClient->pair($node);
$stock->query_safe(
	q{CREATE TEXT SEARCH TEMPLATE counting (LEXIZE = test_lexize);
	CREATE TEXT SEARCH DICTIONARY counting (TEMPLATE = counting);
	CREATE TEXT SEARCH CONFIGURATION counting (PARSER = default);
	ALTER TEXT SEARCH CONFIGURATION counting ADD MAPPING FOR asciiword, uint WITH counting;
	CREATE TABLE keyword AS SELECT g AS id, to_tsvector('simple', g::text) AS w FROM generate_series(1, 200) g;
	CREATE TABLE document (v tsvector);
	CREATE FUNCTION thrice(n int) RETURNS int LANGUAGE sql AS 'SELECT n + n + n';
	CREATE TABLE job AS SELECT g AS id, 0 AS status FROM generate_series(1, 10000) g;
	CREATE INDEX ON job (status);
	CREATE TABLE reading WITH (fillfactor = 10) AS SELECT g / 20 AS day, g AS v FROM generate_series(1, 20000) g;
	CREATE INDEX ON reading USING brin (day) WITH (pages_per_range = 1);
	CREATE TABLE item (k int PRIMARY KEY, name text, n bigint);
	INSERT INTO item SELECT g, 'name', g FROM generate_series(1, 10000) g;
	ANALYZE keyword, job, reading, item;
	INSERT INTO job SELECT g, 1 FROM generate_series(10001, 10200) g});

my $warm = 40;
my $checked = 10;

# Warm a statement, and then compare what $observe sees of it in the two sessions.
# That gets a session and a number, and sends the statement.
sub alike_when_reused
{
	my ($name, $expected, $observe) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my @numbers = map { $warm + $_ } 1 .. $checked;
	my @seen;
	foreach my $session ($client, $stock) { $observe->($session, $_) foreach 1 .. $warm; }
	my $reused = $client->plans_reused(sub { @seen = map { $observe->($client, $_) } @numbers });
	my @on_stock = map { $observe->($stock, $_) } @numbers;
	like($on_stock[0], $expected, "$name: on stock");
	is(join(', ', @seen), join(', ', @on_stock), 'and with the cache');
	cmp_ok($reused, '>=', $checked / 2, 'which remembers its plan');
	return;
}

# The SHOW keeps the cache from counting this query.
sub words_so_far { return shift->query_safe('SHOW port; SELECT test_count_words()') =~ s/.*\n//r; }

foreach my $way (qw(simple unnamed))
{
	foreach my $case (
		[ 'in the select list', "SELECT id, ts_rank(w, websearch_to_tsquery('counting', \$1)) FROM keyword" ],
		[ 'in a filter', "SELECT id FROM job WHERE status = 1 AND id > length(to_tsvector('counting', \$1))" ],
		[ 'that a CASE compares', "SELECT CASE length(to_tsvector('counting', \$1)) WHEN 1 THEN 'a' WHEN 2 THEN 'b' END" ],
		[ 'that a function repeats', "SELECT thrice(length(to_tsvector('counting', \$1)))" ],
		[ 'that is inserted', "INSERT INTO document VALUES (to_tsvector('counting', \$1))" ])
	{
		my ($name, $text) = @$case;
		alike_when_reused(
			"$way, evaluations of an expression $name",
			qr/^3 words$/,
			sub {
				my ($session, $number) = @_;
				my $before = words_so_far($session);
				my $reply = $session->send_as($way, $text, "'running dogs $number'");
				return error_of($reply) || words_so_far($session) - $before . ' words';
			});
	}

	# The statistics know nothing of status 1, so this filter seems to cost nothing.
	foreach my $case (
		[ 'in a filter', 'job WHERE status = 1 AND id NOT IN (%s)', 30, 10001 ],
		[ 'in a recheck', 'reading WHERE day IN (%s)', 10, 200 ])
	{
		my ($name, $from, $length, $least) = @$case;
		my $text = sprintf("SELECT test_hashed_lists(), count(*) FROM $from", join(', ', map { "\$$_" } 1 .. $length));
		alike_when_reused(
			"$way, hashing of a list $name",
			qr/^1\|\d+$/,
			sub {
				my ($session, $number) = @_;
				my $reply = $session->send_as($way, $text, map { $least + $number + 7 * $_ } 1 .. $length);
				return error_of($reply) || rows_of($reply);
			});
	}
}

# A generic plan has no constants.  This one would read a third of the table, so
# stock keeps to custom plans.
($client, $stock) = MeteredClient->pair($node);
$_->query_safe('SELECT test_report_locations()') foreach $client, $stock;
my $filter = "SELECT count(*) FROM item WHERE name <> \$1 AND n <> \$2 AND name <> 'fixed' AND k < \$3 AND n > 0";
my @lengths = map { [ 1 + int rand 40, 1 + int rand 4 ] } 0 .. $warm + $checked;
foreach my $case (
	(map { [ $_, $_, sub { $filter } ] } qw(simple unnamed prepared)),
	[ 'simple, after a comment', 'simple', sub { '/* ' . 'c' x shift() . " */ $filter" } ],
	[ 'unnamed, after a comment', 'unnamed', sub { '/* ' . 'c' x shift() . " */ $filter" } ],
	[ 'unnamed, with a literal that varies', 'unnamed', sub { $filter =~ s/count/max(name), count/r =~ s/fixed/'f' x $_[0]/er } ])
{
	my ($name, $way, $text_of) = @$case;
	alike_when_reused(
		"$name, places of the constants",
		qr/^constants at( \d+){5}$/,
		sub {
			my ($session, $number) = @_;
			my ($letters, $digits) = @{ $lengths[$number] };
			my $reply = $session->send_as($way, $text_of->($letters), "'" . 'x' x $letters . "'", '7' x $digits, 500 + $number % 3);
			return error_of($reply) || ($reply =~ /\0M(constants at[^\0]*)/)[0];
		});
}

done_testing();
