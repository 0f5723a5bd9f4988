
# Copyright (c) 2026, The Abreast Project

# What the tests beside stock share.  ABREAST_WORK is the build folder, which
# has both installations, built from one tarball.

package DropIn;

use strict;
use warnings FATAL => 'all';

use Exporter 'import';
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;

our @EXPORT = qw(
  @DIRECTIONS
  installation
  build_folder
  new_node
  start_as
  run_as
  load_data
  write_some
  contents
  is_sound
  commands_in
  queries_in
);

our @DIRECTIONS = ([qw(stock Abreast)], [qw(Abreast stock)]);

sub _build_name { return $_[0] eq 'Abreast' ? 'release' : $_[0]; }
sub installation { return "$ENV{ABREAST_WORK}/install/" . _build_name(@_); }
sub build_folder { return "$ENV{ABREAST_WORK}/obj/" . _build_name(@_); }

my $nodes = 0;

sub new_node
{
	my ($side, $role) = @_;
	return PostgreSQL::Test::Cluster->new("${role}_" . ++$nodes, install_path => installation($side));
}

# Start a node with one side's programs, whichever last ran it.
sub start_as
{
	my ($node, $side) = @_;
	$node->{_install_path} = installation($side);
	$node->start;
	my $version = $node->safe_psql('postgres', 'SELECT version()');
	die "$side was wanted, and $version is running" if ($version =~ /Abreast/ xor $side eq 'Abreast');
	return;
}

# Test that one of a side's programs succeeds.
sub run_as
{
	my ($side, $name, $program, @arguments) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return command_ok([ installation($side) . "/bin/$program", @arguments ], $name);
}

sub load_data
{
	my ($node) = @_;
	$node->command_ok([qw(pgbench --initialize --quiet postgres)], 'pgbench makes its tables');
	$node->safe_psql(
		'postgres', q{
		CREATE EXTENSION amcheck;
		CREATE TABLE growing (id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, pad text);
		ALTER TABLE growing ALTER pad SET STORAGE EXTERNAL;
		CREATE TABLE varied (id bigint PRIMARY KEY, name text COLLATE "de-x-icu", tags int[], place point,
							 long text COMPRESSION lz4);
		CREATE INDEX ON varied (name);
		CREATE INDEX ON varied USING hash (name);
		CREATE INDEX ON varied USING gin (tags);
		CREATE INDEX ON varied USING gist (place);
		CREATE INDEX ON varied USING brin (id)});
	write_some($node);
	return;
}

# Single inserts take the TOAST table of "growing" past the size at which Abreast
# extends it in batches, so the other side meets its spare pages.
sub write_some
{
	my ($node) = @_;
	$node->safe_psql(
		'postgres', q{
		DO $$ BEGIN
			FOR i IN 1..12000 LOOP
				INSERT INTO growing (pad) VALUES (repeat('x', CASE i % 8 WHEN 0 THEN 8000 ELSE 100 END));
			END LOOP;
		END $$;
		INSERT INTO varied
		SELECT id, md5(id::text), ARRAY[id % 7, id % 11], point(id, id % 13), repeat(md5(id::text), 200)
		FROM growing ORDER BY id DESC LIMIT 1000;
		DELETE FROM varied WHERE id % 5 = (SELECT max(id) / 12000 % 5 FROM growing);
		VACUUM varied});
	$node->command_ok([qw(pgbench --no-vacuum --client=2 --transactions=200 --protocol=prepared postgres)],
		'transfers run');
	return;
}

# A digest of every table.
sub contents
{
	my ($node) = @_;
	return $node->safe_psql('postgres',
		join ';',
		map { "SELECT '$_', count(*), sum(hashtext(t::text)) FROM $_ AS t" }
		  qw(growing varied pgbench_accounts pgbench_branches pgbench_tellers pgbench_history));
}

sub is_sound
{
	my ($node, $when) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	is( $node->safe_psql(
			'postgres', q{
			SELECT sum(delta) = ALL (ARRAY[(SELECT sum(abalance) FROM pgbench_accounts),
										   (SELECT sum(bbalance) FROM pgbench_branches),
										   (SELECT sum(tbalance) FROM pgbench_tellers)])
			FROM pgbench_history}),
		't',
		"$when: the balances agree");
	$node->command_ok([qw(pg_amcheck --heapallindexed postgres)], "$when: amcheck is clean");
	return;
}

# The blocks of one language under one heading of a page of the manual.
sub _blocks_in
{
	my ($language, $page, $heading) = @_;
	my ($section) = slurp_file("$ENV{ABREAST_MANUAL}/$page") =~ /^#+ \Q$heading\E\n(.*?)(?=^##|\z)/ms;
	my @blocks = ($section // '') =~ /^```$language\n(.*?)^```/msg or die "$page has no $language under \"$heading\"";
	return @blocks;
}

sub commands_in { return join '', _blocks_in('sh', @_); }
sub queries_in { return _blocks_in('sql', @_); }

1;
