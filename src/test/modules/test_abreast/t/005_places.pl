
# Copyright (c) 2026, The Abreast Project

# Sums over processes read no more slots than there have been processes at once.

use strict;
use warnings FATAL => 'all';

use AbreastTest;
use Test::More;
use Time::HiRes qw(usleep);
use WireClient;

use constant CROWD => 70;    # more than one word has bits

my $node = start_primary('main', 'max_connections = 500');
declare_function($node, 'test_my_place() RETURNS int');
declare_function($node, 'test_places_used() RETURNS int');
my $monitor = WireClient->new($node);

sub used { return $monitor->query_safe('SELECT test_places_used()'); }

sub await_exits
{
	my (@pids) = @_;
	usleep(1000) while kill 0, @pids;
	return;
}

# Opens so many sessions at once, and returns their places when they have gone.
sub visit
{
	my @clients = map { WireClient->new($node) } 1 .. $_[0];
	my @pids = map { $_->query_safe('SELECT pg_backend_pid()') } @clients;
	my @places = map { $_->query_safe('SELECT test_my_place()') } @clients;
	@clients = ();
	await_exits(@pids);
	return @places;
}

# A client starts a psql too, whose backend may take a while to end.
use constant SLACK => 10;

my $used = used();
visit(1) foreach 1 .. 30;
cmp_ok(used(), '<=', $used + SLACK, 'sessions that follow each other share a place');

my %places = map { $_ => 1 } visit(CROWD);
is(scalar keys %places, CROWD, 'those that overlap do not');
cmp_ok(used(), '<=', $used + CROWD + SLACK, 'and take no more than they need');

done_testing();
