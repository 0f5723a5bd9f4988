
# Copyright (c) 2026, The Abreast Project

# Fails each allocation of a statement in turn.  It needs injection points.

package AllocationFaults;

use strict;
use warnings FATAL => 'all';

use Exporter 'import';
use Test::More;
use WireClient;

our @EXPORT = qw(fail_each_allocation);

my $no_memory = qr/^(out of memory|failed to initialize hash table)/;

# One pass, for N = 1, 2, ...  Returns how many failed, and the first complaint.
sub _fail_in_turn
{
	my ($client, $retry_succeeds, %test) = @_;
	for (my $n = 1;; $n += $test{step} // 1)
	{
		$test{prepare}->() if $test{prepare};
		$client->query_safe("SELECT test_fail_allocation($n, $retry_succeeds)");
		my @replies = ($test{send}->());
		return $n - 1 if $client->query_safe('SELECT test_allocation_failed()') eq 'f';

		shift @replies if $retry_succeeds eq 'false' && error_of($replies[0]) =~ $no_memory;
		push @replies, $test{send}->() foreach 1 .. $test{repeat} // 2;
		foreach my $reply (@replies)
		{
			my $answer = error_of($reply) || rows_of($reply);
			return ($n, "allocation $n: $answer") if $answer ne $test{rows};
		}
	}
	return;
}

# Make each allocation an error, and then make the caches give way to each.  The
# statement must give its rows, or in the first pass run out of memory, and the
# next executions must give the rows.  The client is a superuser's WireClient.
#
#   prepare  brings the session to the state that is tested; optional
#   send     sends the statement, as one transaction, and returns the reply
#   rows     what rows_of() must find in the reply
#   repeat   how many executions to check afterwards; 2 by default
#   step     to fail only one allocation in so many
sub fail_each_allocation
{
	my ($client, $name, %test) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	$client->query_safe("CREATE OR REPLACE FUNCTION public.$_ AS 'test_abreast' LANGUAGE C STRICT")
	  foreach 'test_fail_allocation(n int, retry_succeeds bool) RETURNS void',
	  'test_allocation_failed() RETURNS bool';

	# Fill the catalog caches, so that each round allocates alike.
	$test{prepare}->() if $test{prepare};
	$test{send}->();

	foreach my $pass ([ false => 'is an error' ], [ true => 'makes the caches give way' ])
	{
		my ($count, $complaint) = _fail_in_turn($client, $pass->[0], %test);
		is($complaint // ($count > 0 ? 'right' : 'nothing failed'),
			'right', "$name: each of $count allocations $pass->[1]");
	}
	return;
}

1;
