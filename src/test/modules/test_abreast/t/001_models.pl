
# Copyright (c) 2026, The Abreast Project

# Verify each SPIN model, and see each of its faults break it.

use strict;
use warnings FATAL => 'all';

use Cwd qw(getcwd);
use File::Basename;
use File::Spec;
use PostgreSQL::Test::Utils;
use Test::More;

plan skip_all => 'spin is not installed'
  unless grep { -x "$_/spin" } File::Spec->path;

my $source = getcwd;

sub verify
{
	local $ENV{FAULT} = shift;
	my ($report) = run_command([ './pan', '-n', '-m100000', '-w22' ]);
	return $report;
}

# ABREAST_MODELS is a pattern that chooses some of them.
foreach my $model (glob("$source/models/" . ($ENV{ABREAST_MODELS} // '*') . '.pml'))
{
	my $name = basename($model);

	chdir PostgreSQL::Test::Utils::tempdir or die "could not chdir: $!";
	system_or_bail('spin', '-a', $model);
	system_or_bail('cc', '-O1', '-w', '-DSAFETY', '-o', 'pan', 'pan.c');

	my $report = verify(0);
	like($report, qr/errors: 0$/m, "$name holds");
	unlike(
		$report,
		qr/Search not completed|too small|out of memory/,
		"$name was searched to the end");

	my %faults = slurp_file($model) =~ /^#define (FAULT_\w+)\s+(\d+)/mg;
	cmp_ok(scalar keys %faults, '>', 0, "$name lists faults");
	foreach my $fault (sort keys %faults)
	{
		like(
			verify($faults{$fault}),
			qr/^pan:1: assertion violated (?!- invalid array index)/m,
			"$name fails with $fault");
	}
}

chdir $source or die "could not chdir: $!";
done_testing();
