
# Copyright (c) 2026, The Abreast Project

# Runs a suite of PostgreSQL's with abreast.force_caches on, so that the plan
# cache and kept executors serve statements that the suite sends only once.

package Forced;

use strict;
use warnings FATAL => 'all';

use Cwd 'abs_path';
use Exporter 'import';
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
	$node->start;

	my ($output, $errors) = run_command(
		[
			"$built/$program", '--bindir=', '--host=' . $node->host, '--port=' . $node->port,
			"--dlpath=$built", "--inputdir=$source", "--outputdir=$results",
			$ENV{TESTS} ? split ' ', $ENV{TESTS} : "--schedule=$source/$schedule"
		]);
	note $errors;
	_check_tests($output, "$results/regression.diffs");
	_check_hits($suite, $node);
	$node->stop;
	return;
}

1;
