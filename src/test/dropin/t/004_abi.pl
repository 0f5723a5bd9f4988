
# Copyright (c) 2026, The Abreast Project

# The server's ABI is stock's, but for symbols that were added, enumerators
# that were appended, and types that are private to one .c file.  No added
# symbol can take the place of an extension's own.

use strict;
use warnings FATAL => 'all';

use DropIn;
use PostgreSQL::Test::Utils;
use Test::More;

my @servers = map { installation($_) . '/bin/postgres' } qw(stock Abreast);

# Without debugging information, abidiff would compare only the names.
like((run_command([ 'readelf', '--section-headers', $_ ]))[0], qr/\.debug_info/, "$_ describes its types")
  foreach @servers;

# It counts an appended enumerator as harmless, and does not report it.
my $report = '';
IPC::Run::run([ 'abidiff', '--no-added-syms', '--leaf-changes-only', @servers ], '>' => \$report, '2>&1');
my $status = $?;
note $report;
ok($status == 0 || $status == 4 << 8, 'abidiff runs, and finds no incompatible change');

my @others = grep {
	     !/^(Leaf changes|Changed leaf types) summary:/
	  && !/^Removed\/Changed\/Added \w+ summary: 0 Removed, 0 Changed,/
	  && !/^(Function|Variable) symbols changes summary: 0 Removed,/
	  && !/^'(struct|union|enum) \w+ at \w+\.c:\d+:\d+' changed:/
} $report =~ /^(\S.*)/mg;
is(join("\n", @others), '', 'every type that changed is private to a .c file');

# The dynamic linker prefers the server's symbol to a library's own of that name.
# The functions of abreast/alignment.h are there for extensions to call.
my ($stock, $ours) =
  map { +{ map { $_ => 1 } (run_command([ 'nm', '--dynamic', '--defined-only', $_ ]))[0] =~ /^\w+ \w (\w+)$/mg } } @servers;
my @added = grep { !$stock->{$_} } sort keys %$ours;
ok($stock->{palloc} && @added, 'nm lists the symbols');
is( join(' ', grep { !/^(Abreast|abreast_)/ } @added),
	'ShmemAlignedSize ShmemAllocAligned ShmemInitStructAligned',
	'every added symbol has our prefix, or is offered to extensions');

done_testing();
