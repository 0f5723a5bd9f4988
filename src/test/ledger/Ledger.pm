
# Copyright (c) 2026, The Abreast Project

# Runs a server with reuse forced, and holds its sessions against the ledger.

package Ledger;

use strict;
use warnings FATAL => 'all';

use Cwd 'abs_path';
use Exporter 'import';
use File::Basename 'dirname';
use IPC::Run;
use Test::More;

our @EXPORT = qw(ledger_settings run_judge check_ledger);

my $judge = dirname(abs_path(__FILE__)) . '/judge.py';

# Lines of configuration.  The arguments are more libraries to preload.
sub ledger_settings
{
	return (
		'abreast.parked_backends = -1',
		'abreast.force_parking = on',
		"abreast.parked_backend_idle_time = '1h'",
		"abreast.park_with_libraries = 'ledger, regress'",
		"shared_preload_libraries = '" . join(', ', 'ledger', @_) . "'");
}

# Returns whether the judge is content, and the lines that it printed.
sub run_judge
{
	my @arguments = @_;
	my $content = IPC::Run::run([ 'python3', '-B', $judge, @arguments ], '>&', \my $output);
	return ($content, split /\n/, $output);
}

# Returns how many sessions were on a reused process, and how many there were.
sub check_ledger
{
	my ($node) = @_;
	my ($content, $summary, @complaints) = run_judge($node->data_dir);
	ok($content, 'each difference from a new process is in the ledger')
	  or diag(join "\n", $summary, @complaints);
	return $summary =~ /^(\d+) of (\d+) sessions/ ? ($1, $2) : (0, 0);
}

1;
