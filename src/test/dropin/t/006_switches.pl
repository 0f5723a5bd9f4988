
# Copyright (c) 2026, The Abreast Project

# The regression suite passes with each mechanism off in turn, and with all off.
# SWITCHES=halves is quicker: it turns off one half of them, and then the other.

use strict;
use warnings FATAL => 'all';

use DropIn;
use File::Basename qw(dirname);
use PostgreSQL::Test::Utils;
use Test::More;

my $suite = "$ENV{ABREAST_WORK}/tree/src/test/regress";
my %off = slurp_file(new_node('Abreast', 'share')->config_data('--sharedir') . '/all_off.conf') =~
  /^abreast\.(\w+) = (\w+)$/mg;

my @all = sort keys %off;
my $sets = ($ENV{SWITCHES} // '') eq 'halves' ? 2 : @all;
my @sets;
push @{ $sets[ $_ % $sets ] }, $all[$_] foreach 0 .. $#all;

foreach my $names (@sets, \@all)
{
	my $node = new_node('Abreast', 'regress');
	my $output = $node->basedir . '/output';
	$node->init;
	$node->append_conf('postgresql.conf',
		join "\n", 'log_statement = none', 'max_connections = 25', 'max_prepared_transactions = 2',
		map { "abreast.$_ = $off{$_}" } @$names);
	start_as($node, 'Abreast');
	ok($node->log_contains(qr/not in use: .*\b$_\b/), "$_ is off") foreach @$names;

	my $passed = $node->run_log(
		[
			$ENV{PG_REGRESS}, '--bindir=', '--host=' . $node->host, '--port=' . $node->port,
			'--dlpath=' . dirname($ENV{PG_REGRESS}), "--inputdir=$suite", "--outputdir=$output",
			"--schedule=$suite/parallel_schedule"
		]);
	ok($passed, "the suite passes without @$names") or diag "see $output/regression.diffs";
	$node->stop;
	$node->clean_node if $passed;
}

done_testing();
