
# Copyright (c) 2026, The Abreast Project

# Sizes across restarts, replay and promotion, and where whole directories are
# copied or removed.

use strict;
use warnings FATAL => 'all';

use AbreastSizes;
use AbreastTest;
use PostgreSQL::Test::Utils;
use Test::More;

my $primary = start_without_bgwriter('primary', 'allow_in_place_tablespaces = on');

sub sql { return $primary->safe_psql('postgres', shift); }

# Count twice, since a session's first lookup never uses the cache.
sub count_rows
{
	my ($node, $table, $database) = @_;
	return $node->safe_psql($database // 'postgres',
		"SELECT FROM $table LIMIT 0; SELECT count(*) FROM $table");
}

sql('CREATE TABLE wide (k int, v text); ' . add_rows('wide', 600 * 34));
sql(q{
	CREATE TABLE edge (k int, v text);
	INSERT INTO edge VALUES (0);
	CREATE TABLE t (k int, v text);
	CREATE UNLOGGED TABLE unlogged (k int PRIMARY KEY, v text);
	INSERT INTO unlogged VALUES (1);
	CREATE TABLESPACE space LOCATION '';
	CREATE DATABASE model});
$primary->safe_psql('model', 'CREATE TABLE t (k int, v text)');

my $segment = segment_blocks($primary);
my $edge =
  $primary->data_dir . '/' . sql("SELECT pg_relation_filepath('edge')");
$primary->stop;
truncate($edge, ($segment - 3) * 8192) or die "could not truncate: $!";
$primary->start;

sql("UPDATE wide SET v = '' WHERE ctid = '(3,1)'; CHECKPOINT");
is(count_rows($primary, 'wide'), 600 * 34, 'a written block sets no size');

$primary->safe_psql('postgres',
	"COPY edge (k) FROM STDIN;\n" . join("\n", 1 .. 20_000) . "\n\\.\n");
is(count_rows($primary, 'edge'), 20_001, 'rows across a segment boundary');
ok(-s "$edge.1", 'the second segment is in use');
sql("DELETE FROM edge WHERE ctid > '(0,1)'; VACUUM edge");
is_deeply(
	[ map { (stat)[7] } $edge, "$edge.1" ],
	[ 8192, 0 ],
	'VACUUM truncates both');
is(count_rows($primary, 'edge'), 1, 'one row is left');

my $standby = start_standby($primary, 'standby');

sub both_have
{
	my ($rows, $database, $when) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	catch_up($primary, $standby);
	foreach my $node ($primary, $standby)
	{
		is(count_rows($node, 't', $database),
			$rows, $node->name . " has all rows $when");
		sizes_are_right($node, $when);
	}
	return;
}

foreach my $round (1 .. 2)
{
	sql(add_rows('t', 1000 * $round));
	both_have(1000 * $round, 'postgres', "after load $round");
	sql('DELETE FROM t; VACUUM t');
	both_have(0, 'postgres', "after truncation $round");
	$standby->restart if $round == 1;
}
sql(add_rows('t', 500));
both_have(500, 'postgres', 'after the last load');
is( $standby->safe_psql(
		'postgres',
		"SELECT blocks FROM abreast_cached_sizes "
		  . "WHERE relation = 't'::regclass AND fork = 'main'"),
	15,
	'the standby caches sizes');

# The same OID gives the same file names, each time with more rows.
my $rows = 0;
foreach my $strategy (qw(FILE_COPY WAL_LOG FILE_COPY))
{
	$primary->safe_psql('model', add_rows('t', 200));
	sql("DROP DATABASE IF EXISTS copy; "
		  . "CREATE DATABASE copy TEMPLATE model OID 50000 STRATEGY $strategy");
	both_have($rows += 200, 'copy', "in a copy by $strategy");
}

foreach my $space (qw(space pg_default))
{
	sql("ALTER DATABASE copy SET TABLESPACE $space");
	both_have($rows, 'copy', "after a move to $space");
	$primary->safe_psql('copy', add_rows('t', 200));
	both_have($rows += 200, 'copy', "after a load in $space");
}

sql('DROP DATABASE copy');
catch_up($primary, $standby);
is( $_->safe_psql(
		'postgres',
		'SELECT count(*) FROM abreast_cached_sizes WHERE database = 50000'),
	0,
	$_->name . ' forgets a dropped database') for $primary, $standby;

# Extension is not logged, but an image of the free space map is.  So the
# standby's map offers pages that its file does not have.
my $toast = create_toasted($primary, 'batched');
sql(add_toast_pages('batched', 1025));
sql('CHECKPOINT; ' . add_toast_pages('batched', 1) . '; ' . add_rows('t', 1));
catch_up($primary, $standby);
my $bytes = "SELECT pg_relation_size('$toast')";
cmp_ok($standby->safe_psql('postgres', $bytes),
	'<', sql($bytes), 'the standby lacks the spare pages');

my $session = open_session($standby);
my $wide = sql("SELECT pg_relation_filenode('wide')");
$session->query_safe('SELECT count(*) FROM wide; '
	  . "SELECT count(*) FROM $toast");
isnt(cached_blocks($session, $wide), '', 'an entry before promotion');
$standby->promote;
is(cached_blocks($session, $wide),
	'', 'the reset of unlogged relations empties the cache');

$session->query_safe($_) for add_toast_pages('batched', 30), add_rows('unlogged', 100);
is(count_rows($standby, $toast), 4 * 1056, 'inserts after promotion');
is(count_rows($standby, 'unlogged'), 100, 'the unlogged table was reset');
$session->quit;
sizes_are_right($standby, 'after promotion');
ok(!$standby->log_contains(qr/beyond EOF|PANIC/), 'replay was clean');

done_testing();
