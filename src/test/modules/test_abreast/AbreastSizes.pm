
# Copyright (c) 2026, The Abreast Project

# What the tests of relation sizes share.

package AbreastSizes;

use strict;
use warnings FATAL => 'all';

use AbreastTest;
use Exporter 'import';
use Test::More;

our @EXPORT = qw(
  start_without_bgwriter
  declare_test_file
  file_query
  on_file
  cached_blocks
  segment_blocks
  sizes_are_right
  query_error
  add_rows
  create_toasted
  add_toast_pages
);

# A server for a test that expects a lookup to leave an entry.  Writing a page of
# a fork that has none opens a bracket, and a lookup stores nothing meanwhile.
sub start_without_bgwriter
{
	return start_primary(@_, 'bgwriter_lru_maxpages = 0');
}

sub declare_test_file
{
	my ($node) = @_;
	declare_function($node,
		'test_file(action text, relfilenode oid, n int) RETURNS bigint');
	return;
}

# See test_sizes.c for the actions.
sub file_query
{
	my ($action, $file, $n) = @_;
	return "SELECT test_file('$action', $file, " . ($n // 0) . ')';
}

sub on_file
{
	my ($session, @action) = @_;
	return $session->query_safe(file_query(@action));
}

# The cache's entry for a main fork, or '' if it has none.
sub cached_blocks
{
	my ($session, $file) = @_;
	return $session->query_safe(
			'SELECT blocks FROM abreast_get_cached_sizes() '
		  . "WHERE relfilenode = $file AND fork = 'main'");
}

sub segment_blocks
{
	my ($node) = @_;
	return $node->safe_psql('postgres',
		"SELECT setting FROM pg_settings WHERE name = 'segment_size'");
}

sub sizes_are_right
{
	my ($node, $when) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return is(
		$node->safe_psql('postgres', 'SELECT * FROM abreast_check_sizes()'),
		'', $node->name . "'s entries match its files $when");
}

# Run a query that should fail, and return what psql said.
sub query_error
{
	my ($session, $query) = @_;
	$session->query($query);
	my $error = $session->{stderr};
	$session->{stderr} = '';
	return $error;
}

# An INSERT of rows of 200 bytes, for a table of (k int, v text).
sub add_rows
{
	my ($table, $count, $first) = @_;
	$first //= 1;
	return "INSERT INTO $table SELECT k, repeat('x', 196) "
	  . "FROM generate_series($first, $first + $count - 1) AS k";
}

# Create a table for add_toast_pages(), and return the name of its TOAST table.
sub create_toasted
{
	my ($node, $table, $persistence) = @_;
	$persistence //= '';
	return $node->safe_psql(
		'postgres',
		"CREATE $persistence TABLE $table (v text STORAGE EXTERNAL);
		 SELECT reltoastrelid::regclass FROM pg_class WHERE oid = '$table'::regclass");
}

# An INSERT of values that each fill one page of the TOAST table, with four rows.
sub add_toast_pages
{
	my ($table, $count) = @_;
	return "INSERT INTO $table SELECT repeat('x', 7980) FROM generate_series(1, $count)";
}

1;
