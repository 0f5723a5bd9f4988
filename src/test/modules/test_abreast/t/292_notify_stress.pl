
# Copyright (c) 2026, The Abreast Project

# Random notifying transactions, beside listeners that come and go.  Each
# notification must come once, in the order of the commit records, and only
# when its row is visible.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib "$FindBin::RealBin/..";

use AbreastTest;
use IPC::Run;
use Notifications;
use PostgreSQL::Test::Utils;
use Test::More;

my $seed = test_seed();
srand $seed;

my $node = start_primary(
	'main', 'fsync = on', 'commit_delay = 1000',
	'commit_siblings = 0', 'wal_keep_size = 1GB', 'log_min_messages = fatal');
$node->safe_psql('postgres',
	'CREATE TABLE sent (id xid8 NOT NULL); CREATE UNLOGGED TABLE unlogged (LIKE sent);
	 CREATE VIEW all_sent AS TABLE sent UNION ALL TABLE unlogged;
	 CREATE TABLE skew AS SELECT k, 0 AS v FROM generate_series(0, 1) k');

# A payload is its transaction's id.  The fillers make the tail move.
my $script = $node->basedir . '/notify.pgbench';
append_to_file(
	$script, q{
\set kind random(1, 20)
\set k random(0, 1)
\if :kind <= 5
	BEGIN ISOLATION LEVEL SERIALIZABLE;
	SELECT sum(v) FROM skew;
	UPDATE skew SET v = v + 1 WHERE k = :k;
\else
	BEGIN;
\endif
\if random(1, 3) = 1
	SET LOCAL synchronous_commit = off;
\endif
\if random(1, 20) = 1
	SET LOCAL abreast.notify_group_commit = :mixed;
\endif
\if :kind = 6
	INSERT INTO unlogged VALUES (pg_current_xact_id());
\else
	INSERT INTO sent VALUES (pg_current_xact_id());
\endif
SELECT pg_notify('c', pg_current_xact_id()::text), pg_notify('filler', repeat('x', 3000 * :k));
\if :kind = 7
	ROLLBACK;
\else
	COMMIT;
\endif
});

my ($observer, $listener) = map { Notifications->new($node) } 1 .. 2;

sub snapshot { return $observer->query_safe('SELECT pg_current_snapshot()'); }
sub wal_end { return $observer->query_safe("SELECT pg_logical_emit_message(false, 'test', '', flush => true)"); }

# The ids of the notifiers that committed in this part of the WAL, in its order.
sub commit_order
{
	my ($from, $to) = @_;
	my %sent = map { $_ => 1 } split ' ', $observer->query_safe("SELECT string_agg(id::text, ' ') FROM all_sent");
	my ($records) = run_command([ 'pg_waldump', '-p', $node->data_dir, '-r', 'Transaction', '-s', $from, '-e', $to ]);
	return grep { $sent{$_} } $records =~ /tx: +(\d+),.* desc: COMMIT /g;
}

# How many of these commits does a snapshot see?  They must be the first ones.
sub seen_by
{
	my ($snapshot, @order) = @_;
	my (undef, $xmax, $list) = split /:/, $snapshot;
	my %running = map { $_ => 1 } split /,/, $list // '';
	my $seen = join '', map { $_ < $xmax && !$running{$_} ? 1 : 0 } @order;
	return $seen =~ /^(1*)0*$/ ? length $1 : undef;
}

# With the setting off, a listener's start can lose an entry as it can in stock.
# So the settings are mixed only while somebody listens throughout.
foreach my $mixed (qw(on off))
{
	my $steady = $mixed eq 'off' && Notifications->new($node);
	$steady->query_safe('LISTEN c') if $steady;

	my $from = wal_end();
	my $output = '';
	my $load = IPC::Run::start(
		[
			'pgbench', '-n', '-c', 12, '-T', 3, "--random-seed=$seed", '-D', "mixed=$mixed", '-f', $script,
			$node->connstr('postgres')
		],
		'&>', \$output);

	my @visits;
	my $until = time + 3;
	while (time < $until || @visits < 5)
	{
		my %visit = (before => snapshot());
		$observer->query_safe('SELECT pg_notification_queue_usage()');
		$listener->query_safe('LISTEN c');
		$visit{listening} = snapshot();
		$listener->query_safe('SELECT pg_sleep(' . rand(0.02) . ')');
		$visit{heard} = [ split ' ', $listener->heard ];
		$visit{after} = snapshot();
		$listener->query_safe('UNLISTEN c');
		$listener->heard;
		push @visits, \%visit;
	}
	ok($load->finish, "the load ran, with some settings $mixed") or diag $output;
	like($output, qr/number of failed transactions: [1-9]/, 'some transactions could not be serialized');

	my @order = commit_order($from, wal_end());
	note scalar(@order) . ' commits, ' . scalar(@visits) . ' visits';
	my %place = map { $order[$_] => $_ } 0 .. $#order;
	my (@wrong, $visits_heard);
	foreach my $visit (@visits)
	{
		my ($before, $listening, $after) = map { seen_by($visit->{$_}, @order) } qw(before listening after);
		my @places = map { $place{$_} // -1 } @{ $visit->{heard} };
		if (grep { !defined } $before, $listening, $after)
		{
			push @wrong, 'a commit was visible before an earlier one';
			next;
		}
		next unless @places;
		$visits_heard++;
		push @wrong, "not in order: @places" if "@places" ne join(' ', $places[0] .. $places[-1]);
		push @wrong, "$places[0] is from before LISTEN at $before" if $places[0] < $before;
		push @wrong, "$listening was lost" if $places[0] > $listening;
		push @wrong, "$places[-1] was not yet visible at $after" if $places[-1] >= $after;
	}
	ok($visits_heard, 'the visitor heard something');
	is_deeply(\@wrong, [], 'it heard each commit from its LISTEN on, in order, and once that was visible');
	is($steady->heard_until($order[-1]), "@order", 'a steady listener heard exactly the commits') if $steady;
}

cmp_ok(server_count($node, 'notify_group_commit', $_), '>', 0, "the load exercised $_")
  foreach qw(overlapped waited drained);

$node->stop;
done_testing();
