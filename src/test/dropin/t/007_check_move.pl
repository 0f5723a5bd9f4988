
# Copyright (c) 2026, The Abreast Project

# abreast_check_move names what a move would break.  The "minimal" build has
# no contrib and none of the optional libraries.

use strict;
use warnings FATAL => 'all';

use DropIn;
use PostgreSQL::Test::Utils;
use Test::More;

my $program = installation('Abreast') . '/bin/abreast_check_move';
program_help_ok($program);
program_options_handling_ok($program);

my $node = new_node('stock', 'main');
$node->init;
start_as($node, 'stock');

sub check
{
	my ($target, $status, $name, @expected) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my $bindir = $target =~ m{^/} ? $target : installation($target) . '/bin';
	$node->command_checks_all([ $program, '--to', $bindir ],
		$status, $status == 2 ? ([qr/^$/], \@expected) : (\@expected, [qr/^$/]), $name);
	return;
}

# Quotes in names must reach neither libpq nor the server as syntax.
my $odd = q{it's a \\ "db"};
$node->safe_psql('postgres', 'CREATE DATABASE "' . ($odd =~ s/"/""/gr) . '"');
$node->safe_psql($odd, 'CREATE EXTENSION amcheck');
check('Abreast', 0, 'stock to Abreast', qr/\AThe cluster can move to .*\n\z/);

$node->stop;
start_as($node, 'Abreast');
$node->safe_psql($odd, 'CREATE EXTENSION abreast');
check('stock', 1, 'back, with our extension',
	qr/\Aproblem: database "\Q$odd\E": the abreast extension is still installed.*\nDo not move .*: 1 problem\.\n\z/);
$node->safe_psql($odd, 'DROP EXTENSION abreast');
check('stock', 0, 'back, without it', qr/can move/);

$node->safe_psql('postgres', 'CREATE DATABASE closed ALLOW_CONNECTIONS false');
check('stock', 0, 'a closed database', qr/^caution: database "closed": not checked/, qr/can move/);

# A side's programs, but the server says that it is of another minor release.
sub posing_as
{
	my ($side, $minor) = @_;
	my $real = installation($side) . '/bin';
	my $folder = PostgreSQL::Test::Utils::tempdir();
	symlink("$real/$_", "$folder/$_") or die "could not link to $_: $!" for qw(initdb pg_ctl);
	append_to_file("$folder/postgres",
		qq{#!/bin/sh\n[ "\$1" != --version ] || exec echo 'postgres (PostgreSQL) 18.$minor'\nexec '$real/postgres' "\$@"\n});
	chmod(0755, "$folder/postgres") or die "could not make a program: $!";
	return $folder;
}

my $minor = $node->safe_psql('postgres', 'SHOW server_version_num') % 100;
my $older = $minor - 1;
check(posing_as('stock', $older), 1, 'a step down', qr/is on PostgreSQL 18\.$minor and the target is 18\.$older; a step down/);
check(posing_as('stock', $minor + 10), 0, 'a step up, to a number that sorts lower as text', qr/can move/);

# From 18.7 on, no target is both old enough to mind the mark and new enough to be no step down.
if ($minor < 7)
{
	$node->safe_psql($odd, "CREATE TYPE pair AS (a int, b int); CREATE TABLE tuned (n int); ALTER TABLE tuned ALTER n SET (n_distinct = 5)");
	check('stock', 0, "a column's other options", qr/can move/);
	$node->safe_psql($odd,
		"UPDATE pg_attribute SET attoptions = '{n_distinct=5,pg_attver=1}' WHERE attrelid = 'pair'::regclass AND attnum = 2");
	check('stock', 1, 'a column that 18.7 has marked',
		qr/^problem: database "\Q$odd\E": PostgreSQL 18.7 or later has marked columns, as in public.pair/m);
	check(posing_as('stock', 7), 0, 'that column, to 18.7', qr/can move/);
	$node->safe_psql('postgres', 'DROP DATABASE "' . ($odd =~ s/"/""/gr) . '"');
	$node->safe_psql('postgres', 'CREATE DATABASE "' . ($odd =~ s/"/""/gr) . '"');
	$node->safe_psql($odd, 'CREATE EXTENSION amcheck');
}

# An installation finds its files from where its programs are, so a copy can have other files.
my $edited = PostgreSQL::Test::Utils::tempdir();
system_or_bail('cp', '-R', (map { installation('stock') . "/$_" } qw(bin lib share)), $edited);
$node->safe_psql('postgres', "CREATE EXTENSION unaccent; ALTER DATABASE postgres SET timezone_abbreviations = 'India'");
check("$edited/bin", 0, 'a copy of the files', qr/can move/);
append_to_file("$edited/share/postgresql/$_->[0]", "$_->[1]\n")
  for [ 'tsearch_data/english.stop', 'elephant' ], [ 'tsearch_data/unaccent.rules', "w\tv" ],
  [ 'tsearch_data/hunspell_sample.affix', '# not in use' ], [ 'timezonesets/Default', 'OURS 3600' ];
check(
	"$edited/bin", 1, 'files that were edited',
	qr/^problem: database "postgres": the dictionary english_stem would give other results .*copy .*english\.stop to/m,
	qr/^problem: database "postgres": the dictionary unaccent would give other results .*unaccent\.rules/m,
	qr/^problem: time zone abbreviations may change .*timezonesets\/Default differs/m,
	qr/\A(?!.*hunspell)/s);
$node->safe_psql('postgres', 'DROP EXTENSION unaccent; ALTER DATABASE postgres RESET ALL');

system_or_bail(qw(openssl req -x509 -nodes -newkey rsa:2048 -subj /CN=test),
	'-keyout' => $node->data_dir . '/server.key', '-out' => $node->data_dir . '/server.crt');
$node->append_conf('postgresql.conf',
	"ssl = on\nwal_compression = zstd\nwal_level = logical\nshared_preload_libraries = pg_stat_statements");
$node->append_conf('pg_hba.conf', 'hostssl all all 127.0.0.1/32 scram-sha-256');
$node->restart;
$node->safe_psql(
	'postgres', q{
	CREATE TABLE declared (v text COMPRESSION lz4);
	CREATE TABLE innocent AS SELECT repeat('x', 10000) AS v;
	SET default_toast_compression = lz4;
	CREATE TABLE "Hidden" AS SELECT repeat('x', 10000) AS "v v";
	CREATE TABLE sorted (v text COLLATE "de-x-icu");
	CREATE ROLE packer;
	ALTER ROLE packer SET default_toast_compression = lz4;
	CREATE FUNCTION loose(regclass) RETURNS void AS '$libdir/amcheck', 'bt_index_check' LANGUAGE C;
	SELECT pg_create_logical_replication_slot('changes', 'test_decoding')});
check('stock', 0, 'all of that to stock', qr/can move/);
check(
	'minimal', 1, 'all of that to a poorer server',
	qr/^problem: the target refuses the configuration: .*"wal_compression": "zstd"/m,
	qr/^problem: default_toast_compression is set to lz4, which the target lacks/m,
	qr/^problem: .*pg_hba.conf, line \d+: .*SSL is not supported by this build/m,
	qr/^problem: shared_preload_libraries needs the library pg_stat_statements: could not access/m,
	qr/^problem: replication slot "changes" needs the library test_decoding/m,
	qr/^problem: database "\Q$odd\E": the target lacks the extension amcheck/m,
	qr/^problem: database "postgres": functions need the library \$libdir\/amcheck/m,
	qr/^problem: database "postgres": public.declared is compressed with lz4/m,
	qr/^problem: database "postgres": public."Hidden" is compressed with lz4/m,
	qr/^problem: database "postgres": the ICU locale de is in use: ICU is not supported/m,
	qr/\A(?!.*innocent)/s);

# The target is searched as the cluster's own settings say.
my $stock = installation('stock');
$node->append_conf('postgresql.conf',
	"dynamic_library_path = '\$libdir:$stock/lib/postgresql'\nextension_control_path = '\$system:$stock/share/postgresql'");
$node->restart;
check('minimal', 1, "with stock's modules on the paths", qr/\A(?!.*(amcheck|test_decoding|pg_stat_statements)).*lz4/s);

$node->safe_psql(
	'postgres', q{
	CREATE TEXT SEARCH DICTIONARY local_words (TEMPLATE = simple, STOPWORDS = english);
	UPDATE pg_ts_dict SET dictinitoption = 'stopwords = ''ours''' WHERE dictname = 'local_words';
	UPDATE pg_proc SET prosrc = 'of_a_later_version' WHERE proname = 'loose'});
check('stock', 1, 'missing files and symbols',
	qr/the dictionary local_words needs .*ours\.stop/, qr/could not find function "of_a_later_version"/);

SKIP:
{
	my $debian = '/usr/lib/postgresql/15/bin';
	skip "Debian's PostgreSQL 15 is not installed", 3 unless -d $debian;
	check($debian, 1, 'another major version', qr/use pg_upgrade/);
}
check('/nonexistent', 2, 'no such folder', qr/holds no postgres/);
$node->safe_psql('postgres', 'ALTER ROLE packer LOGIN');
$node->command_checks_all([ $program, '--to', "$stock/bin", '-U', 'packer' ],
	2, [], [qr/connect as a superuser/], 'an ordinary role');
$node->stop;
check('stock', 2, 'a stopped cluster', qr/connection to server .* failed/);

done_testing();
