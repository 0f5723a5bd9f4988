
# Copyright (c) 2026, The Abreast Project

# Extensions that fail part of the way.  They do so on a full disk, and
# under a limit on the size of one backend's files.

use strict;
use warnings FATAL => 'all';

use SmallDisk '16388k';

use AbreastSizes;
use AbreastTest;
use POSIX ();
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_without_bgwriter('main');

sub sql { return $node->safe_psql('postgres', shift); }

# A session that stays open sees the rows, and the cache has the true size.
sub table_has
{
	my ($session, $table, $rows, $when) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	is($session->query_safe("SELECT count(*) FROM $table"),
		$rows, "$rows rows $when");
	is( cached_blocks($session, "pg_relation_filenode('$table')"),
		sql("SELECT pg_relation_size('$table') / 8192"),
		"the size is cached $when");
	sizes_are_right($node, $when);
	is(sql("SELECT count(*) FROM verify_heapam('$table')"),
		0, "amcheck is clean $when");
	return;
}

sub verbose_session
{
	my $session = open_session($node);
	$session->query_safe('\set VERBOSITY verbose');
	return $session;
}

subtest 'file-size limit' => sub {
	my $loader = verbose_session();
	my $reader = open_session($node);
	my @limit = ('prlimit', '--pid', $loader->{pid});
	my $allowed = run_log([ 'sh', '-c', '"$@"', 'sh', @limit, '--fsize' ]);
	my $why_not =
		!$allowed ? 'prlimit is missing or not allowed'
	  : segment_blocks($node) < 3000 ? 'segments are smaller than the limit'
	  : undef;
	if ($why_not)
	{
		$_->quit for $loader, $reader;
		plan skip_all => $why_not;
	}

	sql('CREATE UNLOGGED TABLE plain (k int, v text)');
	my $toast = create_toasted($node, 'batched', 'UNLOGGED');
	foreach my $case (
		[ 'plain', 'plain', add_rows('plain', 100_000), 100_000 ],
		[ 'batched', $toast, add_toast_pages('batched', 2600), 4 * 2600 ])
	{
		my ($table, $heap, $load, $rows) = @$case;
		table_has($reader, $heap, 0, 'at first');

		system_or_bail(@limit, '--fsize=20008960:');
		like(
			query_error($loader, $load),
			qr/could not extend file .*File too large/,
			"a $table load fails");
		table_has($reader, $heap, 0, 'after the failure');

		system_or_bail(@limit, '--fsize=unlimited:');
		$loader->query_safe($load);
		table_has($reader, $heap, $rows, 'without the limit');

		# or the loader might have to write its buffers, beyond the limit
		sql("DROP TABLE $table");
	}
	$_->quit for $loader, $reader;
};

subtest 'full disk' => sub {
	my $disk = SmallDisk::folder();
	plan skip_all => 'private mount namespaces are missing or not allowed' unless $disk;

	sql(qq{
		COPY (SELECT repeat('x', 1023) FROM generate_series(1, 12 * 1024)) TO '$disk/ballast';
		CREATE TABLESPACE small LOCATION '$disk';
		CREATE TABLE t (k int, v text) TABLESPACE small});
	my $loader = verbose_session();
	my $reader = open_session($node);
	table_has($reader, 't', 0, 'at first');

	like(query_error($loader, add_rows('t', 30_000)),
		qr/53100/, 'the disk fills');
	is(sql("SELECT pg_relation_size('t') % 8192"), 4096, 'in mid-block')
	  if POSIX::sysconf(POSIX::_SC_PAGESIZE()) == 4096;
	table_has($reader, 't', 0, 'after the failure');

	sql("COPY (SELECT WHERE false) TO '$disk/ballast'");
	$loader->query_safe(add_rows('t', 30_000));
	table_has($reader, 't', 30_000, 'without the ballast');

	like(query_error($loader, 'CREATE DATABASE big TABLESPACE small STRATEGY FILE_COPY'),
		qr/53100/, 'a copy of a database does not fit');
	like(query_error($loader, 'ALTER DATABASE template1 SET TABLESPACE small'),
		qr/53100/, 'nor a move');

	like(query_error($loader, add_rows('t', 30_000)),
		qr/53100/, 'the disk fills again');
	table_has($reader, 't', 30_000, 'after that failure');

	$_->quit for $loader, $reader;
	$node->stop;
};

done_testing();
