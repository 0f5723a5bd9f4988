
# Copyright (c) 2026, The Abreast Project

# A WireClient that sends a statement in each of the ways that the plan cache
# serves, and tells at which level it was served.

package PlanCacheClient;

use strict;
use warnings FATAL => 'all';

use parent 'WireClient';
use WireClient;

our @ways = qw(simple unnamed prepared);

# Enough executions for a statement to have a class, in any of those ways.
my $warm_rounds = 24;

# The text has $1, $2 and so on.  A value is written as its literal would be.
sub send_as
{
	my ($self, $way, $text, @literals) = @_;
	return $self->exchange(Query($text =~ s/\$(\d+)/$literals[$1 - 1]/gr)) if $way eq 'simple';

	my @values = map { $_ eq 'NULL' ? undef : s/^'(.*)'$/$1/sr =~ s/''/'/gr } @literals;
	my $name = $way eq 'unnamed' ? '' : $self->{names}{$text};
	my @parse = $name ? () : Parse($name //= $self->{names}{$text} = 's' . ++$self->{count}, $text);
	return $self->exchange(@parse, Bind($name, \@values), Describe(), Execute(), Sync());
}

# Send a statement until it has been learned.  Each argument is a list of values.
sub warm
{
	my ($self, $way, $text, @lists) = @_;
	@lists = ([]) unless @lists;
	$self->send_as($way, $text, @{ $lists[ $_ % @lists ] }) foreach 0 .. $warm_rounds - 1;
	return;
}

# The session's counters of a group.  The SHOW keeps the cache from counting this query.
sub counters
{
	my ($self, $group) = @_;
	return map { split /\|/ } split /\n/,
	  $self->query_safe(
		"SHOW port; SELECT counter, session FROM abreast_counters WHERE mechanism = '$group'") =~ s/^.*\n//r;
}

# Run some code, and return what it added to those counters, as a hash.
sub counted
{
	my ($self, $group, $code) = @_;
	my %before = $self->counters($group);
	$code->();
	my %after = $self->counters($group);
	return map { $_ => $after{$_} - $before{$_} } keys %after;
}

# Send a statement once.  Returns its rows or its error, and how it was served.
sub served
{
	my ($self, @arguments) = @_;
	my $reply;
	my %count = $self->counted('plan_cache_entries', sub { $reply = $self->send_as(@arguments) });
	my ($level) = grep { $count{"${_}_hits"} } qw(bounded estimate analysis);
	return (error_of($reply) || rows_of($reply)) . ' by ' . ($level // 'stock');
}

1;
