
# Copyright (c) 2026, The Abreast Project

# The names in released_names.txt still work: with the extension at version
# 1.0 and 1.1, after an update, and when it is created anew.

use strict;
use warnings FATAL => 'all';

use AbreastTest;
use PostgreSQL::Test::Utils;
use Test::More;
use Text::ParseWords qw(shellwords);

my $node = start_primary('main');

sub version { return $node->safe_psql('postgres', "SELECT extversion FROM pg_extension WHERE extname = 'abreast'"); }

# The names of a kind, without those that came after the installed extension.
sub released
{
	my ($kind) = @_;
	my ($text, %later) = split /^extension (.*)/m, slurp_file('released_names.txt');
	my $version = version();
	$text .= $later{$_} foreach grep { !$version || $_ le $version } sort keys %later;
	my @names = $text =~ /^$kind (.*)/mg or die "no $kind has been released";
	return @names;
}

# Test that a query gives every released name of a kind.
sub all_present
{
	my ($kind, $when, $query) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my %present = map { $_ => 1 } split /\n/, $node->safe_psql('postgres', $query);
	return is(join("\n", grep { !$present{$_} } released($kind)), '', "no $kind is missing $when");
}

sub check_extension
{
	my ($when) = @_;
	my %renamed = version() lt '1.2' ? () : map { split } released('renamed');
	my %present = map { $_ => 1 } split /\n/,
	  $node->safe_psql('postgres', "SELECT mechanism || '/' || counter FROM abreast_counters");
	my @counters = map { ($renamed{$_} // $_) =~ s{^(\w+/)}{$renamed{$1} // $1}er } released('counter');
	is(join("\n", grep { !$present{$_} } @counters), '', "no counter is missing $when");

	# A view that selects counters by a name that has gone would show nulls.
	my @totals = qw(snapshots size_cache heap_chunks buffer_lookups btree_cache executor_reuse plan_cache
	  executor_declines plan_cache_declines);
	is( $node->safe_psql(
			'postgres', join '', map { "SELECT '$_' FROM abreast_$_ v HAVING every(v IS NOT NULL) IS NOT TRUE;" } @totals),
		'',
		"the views find their counters $when");
	all_present(
		'function', $when, q{
		SELECT format('%s(%s) %s', proname, oidvectortypes(proargtypes), prorettype::regtype) FROM pg_proc});

	# A view or a function may gain columns at its end.
	all_present(
		'view', $when, q{
		SELECT attrelid::regclass || ': ' ||
			   string_agg(attname || ' ' || atttypid::regtype, ', ') OVER (PARTITION BY attrelid ORDER BY attnum)
		FROM pg_attribute WHERE attrelid::regclass::text ~ '^abreast_'});
	all_present(
		'result', $when, q{
		SELECT proname || ': ' || string_agg(name || ' ' || type::regtype, ', ') OVER (PARTITION BY oid ORDER BY place)
		FROM pg_proc, unnest(proargnames, proallargtypes, proargmodes) WITH ORDINALITY AS a (name, type, mode, place)
		WHERE proname ~ '^abreast_' AND mode = 'o'});

	my @uses = (map({ /^(\w+)/ } released('view')), map { /^(\w+\(\))/ } released('function'));
	my (undef, undef, $errors) = $node->psql('postgres', join('', map { "SELECT * FROM $_;" } @uses), on_error_stop => 0);
	is($errors, '', "the views and functions run $when");
	return;
}

all_present('setting', 'from the server', 'SELECT name FROM pg_settings');
check_extension('from a new extension');
$node->safe_psql('postgres', "DROP EXTENSION abreast; CREATE EXTENSION abreast VERSION '1.0'");
check_extension('at version 1.0');
$node->safe_psql('postgres', "ALTER EXTENSION abreast UPDATE TO '1.1'");
check_extension('at version 1.1');

# The view of each version leaves out that a served statement had to be learned.
$node->safe_psql('postgres',
	'CREATE TABLE t (k int PRIMARY KEY); SET compute_query_id = on;' . join '', map { "SELECT * FROM t WHERE k = $_;" } 1 .. 30);
foreach my $version (qw(1.1 1.2))
{
	is( $node->safe_psql(
			'postgres', "ALTER EXTENSION abreast UPDATE TO '$version';
			SELECT f.reason, v.reason FROM abreast_get_statement_usage() f JOIN abreast_statements v USING (queryid)
			WHERE v.bounded > 0"),
		$version eq '1.1' ? 'paused|' : 'learning|',
		"the reason at version $version");
}
$node->safe_psql('postgres', "DROP EXTENSION abreast; CREATE EXTENSION abreast VERSION '1.0'");

# A user's view depends on each of ours, so the update must drop none.
$node->safe_psql('postgres', join '', map { /^(\w+)/ && "CREATE VIEW my_$1 AS TABLE $1;" } released('view'));
$node->safe_psql('postgres', 'ALTER EXTENSION abreast UPDATE');
is( $node->safe_psql(
		'postgres', "SELECT installed_version = default_version FROM pg_available_extensions WHERE name = 'abreast'"),
	't',
	'the update reaches the newest version');
check_extension('after the update');
is( $node->safe_psql(
		'postgres', q{
		SELECT mechanism FROM abreast_mechanisms FULL JOIN abreast_counters USING (mechanism)
		WHERE setting IS DISTINCT FROM 'abreast.' || mechanism OR counter IS NULL}),
	'',
	"each mechanism has counters, and they go by its setting's name");

# A module takes each C function's address before it repeats the declaration,
# so the installed header must have the function, and with the same type.
my $module = PostgreSQL::Test::Utils::tempdir() . '/released';
append_to_file("$module.c",
	join "\n", '#include "postgres.h"', '#include "abreast/alignment.h"', '#include "fmgr.h"', 'PG_MODULE_MAGIC;',
	map { /(\w+)\(/ && "void *address_of_$1 = $1;\nextern $_;\n" } released('c'));
command_ok(
	[
		shellwords(map { $node->config_data($_) } qw(--cc --cppflags --cflags_sl)),
		'-I' . $node->config_data('--includedir-server'),
		'-shared', '-o', "$module.so", "$module.c"
	],
	'a module compiles with the released C functions');
is($node->psql('postgres', "LOAD '$module.so'"), 0, 'and the server has them');

done_testing();
