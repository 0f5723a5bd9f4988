
# Copyright (c) 2026, The Abreast Project

# Other projects' extensions build with our pg_config, and pass their own suites.

use strict;
use warnings FATAL => 'all';

use DropIn;
use File::Basename;
use PostgreSQL::Test::Utils;
use Test::More;

my $scratch = PostgreSQL::Test::Utils::tempdir;

sub pg_config { return (run_command([ installation(shift) . '/bin/pg_config', @_ ]))[0]; }

subtest "a makefile finds PostgreSQL's release" => sub {
	my ($release) = pg_config('stock', '--version') =~ /^PostgreSQL (\d+\.\d+)$/ or die 'stock has no plain version';
	my $line = pg_config('Abreast', '--version');
	like($line, qr/\(Abreast /, 'pg_config names Abreast');
	is((split ' ', $line)[1], $release, 'as the second word');
	is(($line =~ /([\d.]+)/)[0], $release, 'as the first number');
	is(($line =~ /.* ([\d.]+)/)[0], $release, 'as the last number after a space');

	append_to_file("$scratch/Makefile",
		"include \$(PGXS)\nversions:\n\t\@echo \$(VERSION) \$(MAJORVERSION) \$(VERSION_NUM)\n");
	my ($major, $minor) = split /\./, $release;
	is( (run_command([ 'make', '--silent', '-C', $scratch, 'versions', 'PGXS=' . pg_config('Abreast', '--pgxs') ]))[0],
		sprintf('%s %d %d%04d', $release, $major, $major, $minor),
		"in PGXS's variables");
};

sub make_in
{
	my ($node, $folder, @goals) = @_;
	local %ENV = $node->_get_env;
	my $output = '';
	my $succeeded = IPC::Run::run([ 'make', '-C', $folder, 'USE_PGXS=1', @goals ], '>' => \$output, '2>&1');
	note $output;
	return ($succeeded, $output);
}

# Build a package in a copy of one side's installation, and run its suite.  Returns
# the server, whether the suite passed, and what each of its tests printed.
sub build_and_test
{
	my ($side, $package, $prepare) = @_;
	my ($install, $folder) = ("$scratch/$side", "$scratch/$side-$package");
	system_or_bail('cp', '-RH', installation($side), $install) unless -d $install;
	system_or_bail('cp', '-RH', "$ENV{ABREAST_WORK}/obj/extensions/$package", $folder);

	my $node = PostgreSQL::Test::Cluster->new("${side}_$package", install_path => $install);
	my ($built, $output) = make_in($node, $folder, 'install');
	die "$package does not build on $side:\n$output" unless $built;

	# The suites expect PostgreSQL's defaults, and not those of its TAP tests.
	$node->init;
	$node->append_conf('postgresql.conf', "log_statement = none\nwal_level = replica");
	$prepare->($node);
	(my $passed, $output) = make_in($node, $folder, 'installcheck');
	die "no test of $package ran on $side:\n$output" unless $output =~ /^(not )?ok 1 /m;
	my %results = map { basename($_) => slurp_file($_) } glob "'$folder'/{,*/}results/*.out";
	return ($node, $passed, \%results);
}

# The packages follow Debian, so one may come to expect a later PostgreSQL than
# ours.  Then its suite must print the same on stock.
sub passes_own_suite
{
	my ($package, $prepare) = @_;
	plan skip_all => "Debian no longer has $package" unless -d "$ENV{ABREAST_WORK}/obj/extensions/$package";

	my ($node, $passed, $results) = build_and_test('Abreast', $package, $prepare);
	like($node->safe_psql('postgres', 'SELECT version()'), qr/Abreast/, 'it builds, and runs on our server');
	ok(scalar %$results, 'its tests leave their results');
	if ($passed)
	{
		pass('its own suite passes');
		return $node;
	}

	my ($stock, $passed_on_stock, $expected) = build_and_test('stock', $package, $prepare);
	$stock->stop;
	diag "the suite of $package fails on Abreast, and " . ($passed_on_stock ? 'passes' : 'fails') . ' on stock';
	ok(!$passed_on_stock, 'its own suite fails on stock too');
	is_deeply($results, $expected, 'and prints the same there');
	return $node;
}

sub plans_served
{
	my ($node) = @_;
	return $node->safe_psql('postgres',
		"SELECT sum(server) FROM abreast_counters WHERE counter IN ('bounded_hits', 'estimate_hits')");
}

sub executors_kept
{
	my ($node) = @_;
	return $node->safe_psql('postgres',
		"SELECT server FROM abreast_counters WHERE mechanism = 'executor_reuse' AND counter = 'hits'");
}

# Send statements again and again after some settings, by each protocol and from
# PL/pgSQL.  Returns what a library reports of them, which must not depend on us.
sub trail_of_repeats
{
	my ($node, $script) = @_;
	$node->safe_psql(
		'postgres', q{
		CREATE EXTENSION abreast;
		CREATE TABLE watched AS SELECT id, 0 AS looks FROM generate_series(1, 1000) AS id;
		ALTER TABLE watched ADD PRIMARY KEY (id);
		CREATE FUNCTION page(skipped int, size int) RETURNS SETOF int LANGUAGE plpgsql AS
			'BEGIN RETURN QUERY SELECT id FROM watched WHERE id <> skipped + 1 ORDER BY id LIMIT size; END';
		ANALYZE watched;
		SELECT abreast_reset_counters()});
	$script .= q{
		SELECT looks FROM watched WHERE id = $1 \parse look};
	$script .= qq{
		SELECT looks FROM watched WHERE id = $_;
		/* ${\ ('c' x $_)} */ UPDATE watched SET looks = $_ WHERE id = \$1 \\bind $_ \\g
		\\bind_named look $_ \\g
		SELECT page($_ + 100, 2);} foreach 1 .. 40;
	my $report =
	  sub { return ($node->psql('postgres', $script, on_error_die => 1))[2] =~ s/duration: \S+|cost=\S+ rows=\d+//gr; };

	my $trail = $report->();
	cmp_ok(plans_served($node), '>', 75, 'repeated statements are served');
	cmp_ok(executors_kept($node), '>', 100, 'and keep their executors');
	$node->append_conf('postgresql.conf', "include '" . $node->config_data('--sharedir') . "/all_off.conf'");
	$node->restart;
	is($trail, $report->(), 'they are reported just as with every mechanism off');
	$node->stop;
	return $trail;
}

subtest "stock's own build of auto_explain" => sub {
	my $node = new_node('Abreast', 'explained');
	$node->init;
	$node->start;
	my $trail = trail_of_repeats(
		$node, qq{
		LOAD '${\ pg_config('stock', '--pkglibdir')}/auto_explain';
		SET auto_explain.log_min_duration = 0;
		SET auto_explain.log_level = notice;
		SET auto_explain.log_nested_statements = on;
		SET auto_explain.log_verbose = on;});
	like($trail, qr/Parameters: \$1 = '40'\n.*\n.*\n *Output: 40, ctid\n/, 'with parameters and constants');
};

subtest 'pg_repack' => sub {
	my $node = passes_own_suite(
		'pg-repack',
		sub {
			my ($node) = @_;
			$node->start;
			$node->safe_psql('postgres', "SET allow_in_place_tablespaces = on; CREATE TABLESPACE \"$_\" LOCATION ''")
			  foreach 'testts', '1testts', 'test ts', 'test""ts';
		});

	# It swaps files beneath sessions that remember plans, executors, sizes and pages.
	$node->safe_psql('postgres', 'CREATE EXTENSION pg_repack; CREATE EXTENSION amcheck; CREATE EXTENSION abreast');
	$node->command_ok([qw(pgbench --initialize --quiet postgres)], 'pgbench makes its tables');
	$node->safe_psql('postgres', 'SELECT abreast_reset_counters()');
	local %ENV = $node->_get_env;
	my $errors = '';
	my $load = IPC::Run::start([qw(pgbench --no-vacuum --client=2 --rate=200 --time=3600 postgres)], '2>' => \$errors);
	my $wait_for_transfers = sub {
		my $count = $node->safe_psql('postgres', 'SELECT count(*) + 100 FROM pgbench_history');
		return $node->poll_query_until('postgres', "SELECT count(*) > $count FROM pgbench_history");
	};
	my $files = "SELECT pg_relation_filenode('pgbench_accounts')";
	my $before = $node->safe_psql('postgres', $files);
	ok($wait_for_transfers->(), 'transfers run');
	cmp_ok(plans_served($node), '>', 0, 'with remembered plans');
	$node->command_ok([ qw(pg_repack --dbname=postgres), map { "--table=pgbench_$_" } qw(accounts tellers branches) ],
		'their tables are repacked meanwhile');
	isnt($node->safe_psql('postgres', $files), $before, 'into new files');
	ok($wait_for_transfers->(), 'transfers go on');
	$load->kill_kill;
	is($errors, '', 'and none has failed');
	is_sound($node, 'afterwards');
	$node->stop;
};

subtest 'pgaudit' => sub {
	my $node = passes_own_suite(
		'pgaudit-18',
		sub {
			my ($node) = @_;
			$node->append_conf('postgresql.conf', 'shared_preload_libraries = pgaudit');
			$node->start;
		});

	# Its suite sends each statement once, so no cache serves it.
	my $trail = trail_of_repeats(
		$node, q{
		SET pgaudit.log = 'read, write, function';
		SET pgaudit.log_client = on;
		SET pgaudit.log_level = notice;
		SET pgaudit.log_parameter = on;
		SET pgaudit.log_relation = on;
		SET pgaudit.log_rows = on;});
	is(scalar(() = $trail =~ /AUDIT: SESSION.*public\.watched/g), 160, 'each is audited');
	like($trail, qr/looks = 40 WHERE id = \$1,40,1$/m, "with the client's parameter alone");
};

done_testing();
