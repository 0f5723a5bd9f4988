
# Copyright (c) 2026, The Abreast Project

# Runs a suite of PostgreSQL's with abreast.force_caches on, so that the plan
# cache and kept executors serve statements that the suite sends only once.
# Its sessions reuse processes wherever they can, under the ledger.

package Forced;

use strict;
use warnings FATAL => 'all';

use Cwd 'abs_path';
use Exporter 'import';
use lib '../ledger';
use Ledger;
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;

our @EXPORT = qw(run_forced);

sub _check_tests
{
	my ($output, $diffs) = @_;

	foreach my $line (grep { /^(not )?ok / } split /\n/, $output)
	{
		my ($failed, $test) = $line =~ /^(not )?ok \d+ +[-+] (\S+)/;
		ok(!$failed, $test) or diag("see $diffs");
	}
	like($output, qr/^1\.\.\d+$/m, 'the suite ran to its end');
	return;
}

sub _check_hits
{
	my ($suite, $node) = @_;
	my %hits = split /[|\n]/, $node->safe_psql(
		'postgres', q{
		CREATE EXTENSION abreast;
		SELECT mechanism || '/' || counter, server FROM abreast_counters
		WHERE mechanism IN ('plan_cache_entries', 'executor_reuse') AND counter ~ 'hits$'},
		connstr => $node->connstr('postgres') . " options='-c abreast.force_caches=off'");
	diag "$suite, statements served: " . join ', ', map { "$_ $hits{$_}" } sort keys %hits;
	cmp_ok($hits{$_}, '>', 0, "there were $_") foreach qw(plan_cache_entries/hits executor_reuse/hits executor_reuse/write_hits);
	return;
}

sub _check_reuse
{
	my ($suite, $node) = @_;
	my $obstacles = $node->safe_psql(
		'postgres', q{
		SELECT string_agg(counter || ' ' || server, ', ' ORDER BY counter) FROM abreast_counters
		WHERE mechanism = 'parked_backends' AND counter ~ '^(exited|left|forked)_' AND server > 0});
	my ($reused, $sessions) = check_ledger($node);
	diag "$suite, sessions on a reused process: $reused of $sessions; $obstacles";

	# The two sessions of our own would pass a test for any reuse at all.
	cmp_ok($reused, '>', $ENV{TESTS} ? 0 : $sessions / 4, 'sessions reused processes');
	return;
}

# The test "guc" shows whether PL/pgSQL has been loaded, which a reused process
# does not hide.  So it runs by itself, after a reload has retired all of those.
sub _new_process_for_guc
{
	my ($node, $schedule) = @_;
	my $copy = $node->basedir . '/schedule';
	my $launcher = $node->basedir . '/launcher';

	append_to_file($copy, slurp_file($schedule) =~ s/^(test:.*) guc\b(.*)/$1$2\ntest: guc/mr);
	append_to_file(
		$launcher, sprintf(q{
		[ "$PGAPPNAME" != pg_regress/guc ] || pg_ctl reload --silent --pgdata='%s'
		exec "$@"}, $node->data_dir));
	return ("--launcher=sh '$launcher'", $ENV{TESTS} ? split ' ', $ENV{TESTS} : "--schedule=$copy");
}

# TESTS in the environment names some tests to run in place of the schedule.
sub run_forced
{
	my ($suite, $program, $schedule) = @_;
	my $built = "$ENV{top_builddir}/src/test/$suite";
	my $source = abs_path("../$suite");
	my $results = "$ENV{TESTDATADIR}/$suite";

	my $node = PostgreSQL::Test::Cluster->new($suite);
	$node->init;
	$node->append_conf(
		'postgresql.conf', q{
		abreast.force_caches = on
		abreast.force_hot_pages = on
		log_statement = none
		max_prepared_transactions = 2
		wal_level = replica});
	$node->append_conf('postgresql.conf', join "\n", ledger_settings());
	$node->start;

	my ($output, $errors) = run_command(
		[
			"$built/$program", '--bindir=', '--host=' . $node->host, '--port=' . $node->port,
			"--dlpath=$built", "--inputdir=$source", "--outputdir=$results",
			_new_process_for_guc($node, "$source/$schedule")
		]);
	note $errors;
	_check_tests($output, "$results/regression.diffs");
	_check_hits($suite, $node);
	_check_reuse($suite, $node);
	$node->stop;
	return;
}

1;
