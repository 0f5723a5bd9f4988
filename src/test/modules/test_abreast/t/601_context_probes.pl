
# Copyright (c) 2026, The Abreast Project

# The static probes of memory contexts, as gdb sees them in a single-user server.

use strict;
use warnings FATAL => 'all';

use AbreastTest;
use PostgreSQL::Test::Utils;
use Test::More;
use List::Util qw(sum0);

plan skip_all => 'this build has no probes' if $ENV{enable_dtrace} ne 'yes';
plan skip_all => 'gdb is not installed'
  unless $^O eq 'linux' && grep { -x "$_/gdb" } split /:/, $ENV{PATH};

my $node = start_primary('main');
declare_function($node, $_)
  for (
	'test_fill_context(kind text, block int, chunk int, n int) RETURNS bigint',
	'test_resize_chunk(old_size int, new_size int) RETURNS void');
$node->stop;

my @kinds = qw(AllocSet Generation Slab Bump);
my $folder = PostgreSQL::Test::Utils::tempdir;
append_to_file(
	"$folder/input",
	join '',
	(map { "SELECT test_fill_context('$_', 32768, 512, 1000) AS growth\n" }
		  @kinds),
	"SELECT test_resize_chunk(100000, 300000)\n");

my %formats = (
	create => '%lu|%s|%s\n", $_probe_arg0, $_probe_arg1, $_probe_arg2',
	destroy => '%lu\n", $_probe_arg0',
	block__alloc => '%lu|%s|%lu\n", $_probe_arg0, $_probe_arg1, $_probe_arg2',
	block__free => '%lu|%s|%lu\n", $_probe_arg0, $_probe_arg1, $_probe_arg2');
my $script =
    "tbreak -probe-stap postgresql:query__start\n"
  . "run --single -D '${\ $node->data_dir}' postgres <'$folder/input' >'$folder/output'\n";
$script .=
    "break -probe-stap postgresql:mcxt__$_\ncommands\nsilent\n"
  . "printf \"probe|$_|$formats{$_}\ncontinue\nend\n"
  for keys %formats;
append_to_file("$folder/script", "${script}continue\n");

my ($trace, $errors) = run_command(
	[
		qw(gdb -nx -batch -readnever -x), "$folder/script",
		$node->config_data('--bindir') . '/postgres'
	]);
plan skip_all => 'gdb may not trace here' if $errors =~ /ptrace/;
like($trace, qr/exited normally/, 'the server ran to its end') or diag $errors;

# Follow the test's contexts from creation to destruction.
my (%living, @contexts);
for my $line ($trace =~ /^probe\|(.*)$/mg)
{
	my ($probe, $address, $name, $value) = split /\|/, $line;
	if ($probe eq 'destroy')
	{
		push @contexts, delete $living{$address} // ();
	}
	elsif ($name eq 'test_memory' && $probe eq 'create')
	{
		$living{$address} = { kind => $value };
	}
	elsif ($name eq 'test_memory')
	{
		push @{ $living{$address}{$probe} }, $value;
	}
}
is_deeply(
	[ map { $_->{kind} } @contexts ],
	[ @kinds, 'AllocSet' ],
	'each context is created and destroyed');
is(scalar keys %living, 0, 'no block is reported outside its life');

my @growth = slurp_file("$folder/output") =~ /growth = "(\d+)"/g;
for my $i (0 .. $#kinds)
{
	my ($allocated, $freed) = @{ $contexts[$i] }{qw(block__alloc block__free)};
	is(sum0(@$allocated), $growth[$i], "$kinds[$i]: every block is reported");
	is_deeply(
		[ @$allocated, @$freed ],
		[ (32768) x (2 * $growth[$i] / 32768) ],
		"$kinds[$i]: with its size, when allocated and when freed");
}

my $resized = $contexts[-1];
is_deeply([ map { int($_ / 1000) } @{ $resized->{block__alloc} } ],
	[ 100, 300 ], 'a resized block is allocated at each size');
is_deeply(
	$resized->{block__free},
	$resized->{block__alloc},
	'and freed at each');

done_testing();
