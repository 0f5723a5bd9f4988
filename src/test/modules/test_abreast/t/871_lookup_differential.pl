
# Copyright (c) 2026, The Abreast Project

# Random scans of random tables, by random sequences of messages, with direct
# lookups on and off.  The replies must be the same, byte for byte.

use strict;
use warnings FATAL => 'all';

use AbreastTest;
use SessionPair;
use Test::More;
use WireClient;

srand(test_seed());
my $rounds = $ENV{ABREAST_ROUNDS} // 12;

my $node = start_primary('main', 'jit = off', 'abreast.replan_generic = off',
	map { "enable_$_ = off" } qw(seqscan bitmapscan indexonlyscan sort incremental_sort));
$node->safe_psql('postgres', "CREATE DATABASE shop TEMPLATE template0 ENCODING 'UTF8' LOCALE 'C'");
my %login = (database => 'shop', client_encoding => 'UTF8');
my $admin = WireClient->new($node, %login);
$admin->query_safe(
	q{CREATE EXTENSION abreast;
	CREATE TYPE grade AS ENUM ('g0', 'g2', 'g3');
	ALTER TYPE grade ADD VALUE 'g1' AFTER 'g0';
	CREATE DOMAIN label AS varchar(20);
	CREATE DOMAIN numbers AS int[]});
my $pair = SessionPair->new($node, { 'abreast.direct_lookups' => [ 'on', 'off' ] }, %login);

sub pick { return $_[ rand @_ ]; }
sub chance { return rand() < shift; }

# Each type's value for a small number, and the other types that it is compared with.
my %types = (
	int2 => [ sub { $_[0] - 5 }, qw(int4 int8) ],
	int4 => [ sub { $_[0] * 1000 - 5000 }, qw(int8) ],
	int8 => [ sub { $_[0] - 5 }, qw(int2 int4) ],
	bool => [ sub { $_[0] % 2 ? 't' : 'f' } ],
	float8 => [ sub { $_[0] == 9 ? 'NaN' : $_[0] / 7 }, qw(float4) ],
	'numeric(8,2)' => [ sub { $_[0] / 4 } ],
	text => [ sub { "t$_[0]" . ($_[0] % 5 ? '' : "\xc3\xa9") } ],
	'char(6)' => [ sub { "c$_[0]" } ],
	label => [ sub { "l$_[0]" . ($_[0] == 11 ? "\xe2\x82\xac" : '') } ],
	bytea => [ sub { sprintf '\\x00%02x', $_[0] } ],
	uuid => [ sub { sprintf '%032x', $_[0] } ],
	date => [ sub { sprintf '2026-01-%02d', 1 + $_[0] }, qw(timestamp timestamptz) ],
	timestamptz => [ sub { sprintf '2026-01-%02d 00:00', 1 + $_[0] }, qw(date) ],
	interval => [ sub { "$_[0] days 1 hour" } ],
	inet => [ sub { "10.0.0.$_[0]" } ],
	jsonb => [ sub { qq({"n": $_[0]}) } ],
	int4range => [ sub { "[$_[0],30)" } ],
	'text[]' => [ sub { "{a,$_[0]}" } ],
	numbers => [ sub { "{$_[0],NULL}" } ],
	grade => [ sub { 'g' . $_[0] % 4 } ]);
my @type_names = sort keys %types;

my (@columns, %type_of, @indexes, $serial);

sub value_of { return chance(0.07) ? undef : $types{ $type_of{ $_[0] } }[0]->(int rand 20); }
sub literal_of { my $value = value_of(@_); return defined $value ? "'$value'" : 'NULL'; }

sub new_column
{
	my $name = 'c' . ++$serial;
	push @columns, $name;
	$type_of{$name} = pick(@type_names);
	return $name;
}

sub insert_rows
{
	my $list = join ', ', @columns;
	return "INSERT INTO t ($list) VALUES " . join ', ', map {
		'(' . join(', ', map { literal_of($_) } @columns) . ')'
	} 1 .. shift;
}

sub new_index
{
	my %seen;

	# An index with a key that is an array would be declined.
	my @scalars = grep { $type_of{$_} !~ /^numbers$|\[\]$/ } @columns;
	my @keys = grep { !$seen{$_}++ } map { pick(@scalars ? @scalars : @columns) } 0 .. rand 3;
	my @orders = map { $_ . pick('', '', ' DESC', ' NULLS FIRST') } @keys;
	push @indexes, { keys => \@keys, order => $orders[0] };
	return 'CREATE INDEX ON t (' . join(', ', @orders) . ')' . (chance(0.2) ? " INCLUDE ($columns[0])" : '');
}

sub new_table
{
	@columns = @indexes = ();
	my $list = join ', ', map { "$_ $type_of{$_}" } map { new_column() } 0 .. 2 + rand 4;
	$admin->query_safe($_)
	  foreach "DROP TABLE IF EXISTS t; CREATE TABLE t (gone int, $list, big text)", insert_rows(60),
	  map({ new_index() } 1 .. 2),
	  "UPDATE t SET big = repeat('z', 5000) WHERE ctid = '(0,3)';
	  UPDATE t SET big = (SELECT string_agg(md5(n::text), '') FROM generate_series(1, 150) n) WHERE ctid = '(0,9)'";
	return;
}

my @changes = (
	sub { insert_rows(5) },
	sub { "DELETE FROM t WHERE $columns[1] = " . literal_of($columns[1]) },
	sub { "UPDATE t SET $columns[0] = " . literal_of($columns[0]) . " WHERE $columns[1] > " . literal_of($columns[1]) },
	sub { my $name = new_column(); "ALTER TABLE t ADD $name $type_of{$name} DEFAULT " . literal_of($name) },
	sub { 'ALTER TABLE t DROP IF EXISTS gone' },
	sub { 'CREATE TYPE passing AS (n int); DROP TYPE passing' },
	sub { pick('VACUUM t', 'VACUUM FULL t', 'ANALYZE t', 'REINDEX TABLE t') },
	\&new_index);

my @settings = (
	map({ "client_encoding = $_" } qw(UTF8 UTF8 LATIN1 WIN1252 SQL_ASCII)),
	map({ "log_statement = '$_'; SET client_min_messages = log" } qw(none none all)),
	map({ "abreast.lean_statements = $_" } qw(on off)),
	map({ "log_parameter_max_length_on_error = $_" } 0, 10),
	"DateStyle = 'German'", "TimeZone = 'Asia/Tokyo'", 'bytea_output = escape', 'extra_float_digits = -3');

# Returns a text, the number of its columns, and a function for each parameter.
sub new_statement
{
	my $index = pick(@indexes);
	my (@conditions, @parameters);
	foreach my $column (@{ $index->{keys} })
	{
		next if chance(0.25);
		foreach (0 .. chance(0.3))
		{
			my (undef, @others) = @{ $types{ $type_of{$column} } };
			my $argument = literal_of($column);
			if (chance(0.8))
			{
				push @parameters, sub { value_of($column) };
				$argument = '$' . @parameters . (@others && chance(0.3) ? '::' . pick(@others) : '');
			}
			my $operator = pick(qw(= = < <= > >=));
			push @conditions, chance(0.2) ? "$argument $operator $column" : "$column $operator $argument";
		}
	}
	my @targets = map { pick(@columns, 'big') . pick(('') x 12, ' AS x', qq{ AS "\xc3\xa9"}, qq{ AS "\xe2\x82\xac"}) } 0 .. rand 4;
	my $text = 'SELECT ' . join(', ', @targets) . ' FROM t';
	$text .= ' WHERE ' . join ' AND ', @conditions if @conditions;
	$text .= " ORDER BY t.$index->{order}" if !@conditions || chance(0.3);
	if (chance(0.25))
	{
		push @parameters, sub { chance(0.03) ? -1 : pick(0, 1, 2, 7, 100, undef) };
		$text .= ' LIMIT $' . @parameters;
	}
	elsif (chance(0.3))
	{
		$text .= ' LIMIT ' . pick(0, 1, 3, 'ALL');
	}
	return ($text, scalar @targets, @parameters);
}

# What may follow a Bind message.
sub after_bind
{
	return (Execute('', 1 + int rand 3), Execute()) if chance(0.04);
	return ((chance(0.7) ? Describe() : ()), Execute(),
		chance(0.15) ? map { pick(Describe(), Execute(), Execute('', 1), Close('P', '')) } 1 .. 2 : ());
}

my ($executions, $with_rows) = (0, 0);
foreach (1 .. $rounds)
{
	new_table();
	foreach (1 .. 6)
	{
		my ($text, $width, @parameters) = new_statement();
		my $name = chance(0.15) ? '' : 's';
		my $mode = $name eq '' || chance(0.1) ? 'auto' : 'force_generic_plan';
		$pair->compare(Query("RESET ALL; DEALLOCATE ALL; SET plan_cache_mode = $mode"));
		$pair->compare(Parse($name, $text), Sync());

		foreach (1 .. 12)
		{
			$admin->query_safe(pick(@changes)->()) if chance(0.06);
			$pair->compare(Query('SET ' . pick(@settings))) if chance(0.15);
			my $block = chance(0.2);
			$pair->compare(Query(pick('BEGIN', 'BEGIN; SAVEPOINT a', 'BEGIN ISOLATION LEVEL SERIALIZABLE'))) if $block;

			my @messages;
			foreach (0 .. rand 5)
			{
				my $formats = pick([], [], [1], [ map { int rand 2 } 1 .. $width ]);
				push @messages, ($name eq '' ? Parse('', $text) : ()),
				  Bind($name, [ map { $_->() } @parameters ], results => $formats), after_bind();
				$executions++;
			}
			$with_rows++ if $pair->compare(@messages, Sync()) =~ /SELECT [1-9]\d*\0/;
			next unless $block;
			$pair->compare(pick(Describe(), Execute()), Sync());
			$pair->compare(Query(pick('COMMIT', 'ROLLBACK')));
		}
	}
}

is($pair->{differences}, 0, "the replies to $executions executions are the same");
cmp_ok($with_rows, '>', $rounds * 6 * 12 / 3, 'many had rows');
$pair->is_used([qw(direct_lookups hits)], $executions / 3);
my ($hits, $at_once) = map { session_count($pair->{sessions}[0], 'direct_lookups', $_) } qw(hits at_once);
ok($at_once > 0 && $at_once < $hits, "$at_once of $hits hits were answered at once, and the rest by the main loop");
ok(!$node->log_contains('WARNING'), 'no resource has leaked');

done_testing();
