
# Copyright (c) 2026, The Abreast Project

# What the tests of hot pages share.

package HotPages;

use strict;
use warnings FATAL => 'all';

use AbreastTest;
use Exporter 'import';

our @EXPORT = qw(start_hot_primary use_buffer heat_buffer buffer_state);

# A server on which no background process touches a page or ends a bias.  It has
# a table "one" of one row.
sub start_hot_primary
{
	my @settings = @_;
	my $node = start_primary(
		'main',
		'bgwriter_lru_maxpages = 0',
		'checkpoint_timeout = 1d',
		'abreast.hot_page_idle_time = 1d',
		'shared_buffers = 64MB', @settings);
	declare_function($node, $_)
	  foreach (
		'test_read_block(regclass, int) RETURNS int',
		'test_buffer_state(int) RETURNS text',
		'test_use_buffer(int, text) RETURNS bool',
		'test_age_hot_pages() RETURNS void');
	$node->safe_psql('postgres',
		'CREATE EXTENSION pg_buffercache; CREATE TABLE one AS SELECT 1 AS k; VACUUM FREEZE one');
	return $node;
}

# The query that takes these steps, which test_hotpage.c lists, with a buffer pinned.
sub use_buffer
{
	my ($buffer, $steps) = @_;
	return "SELECT test_use_buffer($buffer, '$steps')";
}

sub heat_buffer
{
	my ($session, $buffer) = @_;
	$session->query_safe('SET abreast.force_hot_pages = on; '
		  . use_buffer($buffer, '')
		  . '; RESET abreast.force_hot_pages');
	return;
}

# As "hot 1/1": the bias, and the numbers of real pins and shared locks.
sub buffer_state
{
	my ($session, $buffer) = @_;
	return $session->query_safe("SELECT test_buffer_state($buffer)");
}

1;
