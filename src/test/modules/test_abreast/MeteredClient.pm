
# Copyright (c) 2026, The Abreast Project

# A PlanCacheClient that counts the pages that its statements touch.

package MeteredClient;

use strict;
use warnings FATAL => 'all';

use parent 'PlanCacheClient';
use WireClient;

# A session with the caches, and one that plans and runs statements as stock does.
sub pair
{
	my ($class, $node, %settings) = @_;
	return $class->new($node, %settings),
	  $class->new($node, %settings, 'abreast.plan_cache_entries' => 0, 'abreast.executor_reuse' => 0);
}

# Count the pages of these tables and of their indexes.  The query that does so is
# prepared and has no parameters, so it costs little and the plan cache ignores it.
sub watch
{
	my ($self, @tables) = @_;
	my $oids = $self->query_safe(
		"SELECT array_agg(oid) FROM pg_class LEFT JOIN pg_index ON indexrelid = oid
		 WHERE coalesce(indrelid, oid)::regclass::text = ANY ('{" . join(',', @tables) . "}')");
	$self->exchange(Close('S', 'pages'),
		Parse('pages', "SELECT sum(pg_stat_get_xact_blocks_fetched(o)) FROM unnest('$oids'::oid[]) o"), Sync());
	return $self;
}

# Send a statement once for each list of values, in one transaction, since the
# counts can start again between two.  Returns {rows} and {pages} for each.
sub measure
{
	my ($self, $way, $text, @lists) = @_;
	my @count = (Bind('pages', []), Execute());
	my (@rows, @counts);
	$self->query_safe('BEGIN');
	foreach my $values (@lists)
	{
		# The count has no Sync of its own, at which a build with assertions would
		# check all of its memory.  So it is the first row of the statement's reply.
		print { $self->{socket} } @count;
		my $reply = $self->send_as($way, $text, @$values);
		die "$text with @$values: " . error_of($reply) if error_of($reply);
		my ($so_far, $rows) = split /\n/, rows_of($reply), 2;
		push @counts, $so_far;
		push @rows, $rows;
	}
	push @counts, rows_of($self->exchange(@count, Query('COMMIT')));
	return map { +{ rows => $rows[$_] // '', pages => $counts[ $_ + 1 ] - $counts[$_] } } 0 .. $#lists;
}

# The same, with only the pages.
sub pages
{
	my ($self, @arguments) = @_;
	return map { $_->{pages} } $self->measure(@arguments);
}

# Run some code, and return how many of its statements ran with a remembered plan.
sub plans_reused
{
	my ($self, $code) = @_;
	my %count = $self->counted('plan_cache_entries', $code);
	return $count{bounded_hits} + $count{estimate_hits};
}

1;
