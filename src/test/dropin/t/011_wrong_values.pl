
# Copyright (c) 2026, The Abreast Project

# The changelog's searches for what release 0.2 stored wrongly, run as they are
# written.  The wrong values here are those that 0.2 gives.

use strict;
use warnings FATAL => 'all';

use DropIn;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = new_node('Abreast', 'main');
$node->init;
$node->append_conf('postgresql.conf', 'shared_preload_libraries = pg_stat_statements');
start_as($node, 'Abreast');

sub sql { return $node->safe_psql('postgres', shift); }

sql(q{
	CREATE EXTENSION pg_stat_statements;
	CREATE DOMAIN span AS interval;
	CREATE DOMAIN days AS interval day;
	CREATE TYPE stay AS (room int, length span);
	CREATE TYPE lap AS (length interval(0));
	CREATE TABLE terms (id int, grace interval);
	CREATE TABLE nested (in_domain span, in_array interval[], in_row stay, in_rows stay[]);
	CREATE TABLE qualified (a interval day, b interval(0), c days, d interval(0)[], e lap, f timestamp);
	CREATE VIEW all_terms AS TABLE terms;
	CREATE TABLE documents (id int, doc jsonb);
	CREATE TABLE parent (k int);
	CREATE TABLE child () INHERITS (parent);
	CREATE TABLE whole (k int PRIMARY KEY) PARTITION BY LIST (k);
	CREATE TABLE part PARTITION OF whole DEFAULT;
	INSERT INTO terms VALUES (1, '0'), (2, '14 days'), (3, '30 s'), (4, '86400 s'), (5, NULL);
	INSERT INTO documents VALUES (1, '{"a": null}'), (2, '{"a": "secret"}'), (3, '{"b": 2}')});

my ($columns, $intervals) = queries_in('changelog.md', 'Intervals');
is( sql($columns),
	"terms|grace\nnested|in_array\nnested|in_domain\nnested|in_row\nnested|in_rows",
	'the columns are those that hold a plain interval');
is(sql($intervals), "3|00:00:30\n4|24:00:00", 'seconds in place of days are found');
is(sql(queries_in('changelog.md', 'JSON values')), '2|{"a": "secret"}', "so is another table's value");
is(sql(queries_in('changelog.md', 'Wrong reads that fed a write')), 'parent|child', 'and a child, but no partition');

# An alias of its own gives each its own query id.  The suspects' names start with "s".
my %statements = (
	s1 => q{INTERVAL '30' DAY},
	s2 => q{'1.7 s'::interval(0)},
	s3 => q{interval (0) '1.7 s'},
	s4 => q{CAST('1:02' AS interval minute to second)},
	s5 => q{jsonb_set_lax('{}', '{a}', NULL)},
	s6 => q{(SELECT 1 FROM LATERAL (SELECT) AS one)},
	s7 => q{pg_partition_root('public.part')},
	s8 => q{(SELECT 1 GROUP BY ROLLUP (1) LIMIT 1)},
	s9 => q{(SELECT 1) <@ int4range(1, 1)},
	r1 => q{INTERVAL '30 days'},
	r2 => q{jsonb_set('{}', '{a}', 'null')});
sql('SELECT pg_stat_statements_reset()');
sql("SELECT $statements{$_} FROM parent AS marked_$_") foreach sort keys %statements;

sub names_in { return join ' ', sort(shift() =~ /marked_(\w+)/g); }
my $suspects = join ' ', sort grep { /^s/ } keys %statements;
is(names_in(sql(queries_in('changelog.md', 'Finding the statements'))), $suspects, 'the view has the statements');

my $folder = PostgreSQL::Test::Utils::tempdir();
append_to_file("$folder/postgresql.log", slurp_file($node->logfile));
my ($lines) = run_command([ 'sh', '-c', 'cd "$0" && ' . commands_in('changelog.md', 'Finding the statements'), $folder ]);
is(names_in($lines), $suspects, 'and so has the log');

done_testing();
