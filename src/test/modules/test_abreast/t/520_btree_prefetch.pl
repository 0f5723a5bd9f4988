
# Copyright (c) 2026, The Abreast Project

# Prefetching guesses right where rows are even, changes no result where they
# are not, and can be turned off.

use strict;
use warnings FATAL => 'all';

use AbreastTest;
use PostgreSQL::Test::Utils;
use Test::More;

my $lookups = 2000;
my $node = start_primary('main', 'enable_seqscan = off', 'enable_bitmapscan = off');

# The second table has a descending index, rows of many widths, and keys that
# are far from evenly spaced.
$node->safe_psql(
	'postgres', qq{
	CREATE TABLE even AS SELECT g::bigint AS k, repeat('x', 40) AS v FROM generate_series(1, 20000) g;
	CREATE TABLE uneven AS SELECT k * k * k * k AS k, repeat('x', k::int % 97) AS v FROM even;
	CREATE INDEX ON even (k);
	CREATE INDEX ON uneven (k DESC)});

my $session = open_session($node);
my @counters = qw(leaves rows_right rows_wrong);

sub counts { return map { session_count($session, 'btree_prefetch', $_) } @counters; }

# The result of many lookups, and each counter's growth as a share of them.
sub look_up
{
	my ($table, $key) = @_;
	my @before = counts();
	my $result = $session->query_safe(
		"SELECT sum((SELECT length(v) FROM $table WHERE k = $key))
		 FROM generate_series(10::bigint, 10 * $lookups, 10) g");
	my @after = counts();
	return ($result, map { $counters[$_] => ($after[$_] - $before[$_]) / $lookups } 0 .. $#counters);
}

my $uneven_sum = 0;
$uneven_sum += 10 * $_ % 97 foreach 1 .. $lookups;

my ($result, %share) = look_up('even', 'g');
is($result, 40 * $lookups, 'even rows are found');
cmp_ok($share{leaves}, '>', 0.95, 'their leaves are prefetched');
cmp_ok($share{rows_right}, '>', 0.95, 'and they are where they were expected');

($result, %share) = look_up('uneven', 'g * g * g * g');
is($result, $uneven_sum, 'uneven rows are found');
cmp_ok($share{rows_wrong}, '>', 0.9, 'although the guesses are wrong');

$session->query_safe('SET abreast.btree_prefetch = off');
($result, %share) = look_up('uneven', 'g * g * g * g');
is($result, $uneven_sum, 'with the setting off, they are found too');
is_deeply(\%share, { map { $_ => 0 } @counters }, 'and nothing is guessed');

$session->quit;
done_testing();
