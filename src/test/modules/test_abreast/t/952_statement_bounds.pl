
# Copyright (c) 2026, The Abreast Project

# The slots' memory and work follow the busy sessions, not max_connections.

use strict;
use warnings FATAL => 'all';

use AbreastTest;
use PostgreSQL::Test::Utils;
use Test::More;

plan skip_all => 'this build has no injection points'
  unless have_injection_points();

my $node = start_primary(
	'main',
	"shared_preload_libraries = 'pg_stat_statements'",
	'pg_stat_statements.track = none',
	'pg_stat_statements.track_utility = off',
	'pg_stat_statements.max = 100',
	'abreast.statement_slots = 30');
$node->safe_psql('postgres', 'CREATE EXTENSION pg_stat_statements');

my $observer = open_session($node);
my $track = 'SET pg_stat_statements.track = top;';
my $statement = 'SELECT abs(1);';

sub numbered { return 'SELECT ' . join(', ', ('true') x shift) . ';'; }

sub calls
{
	return $observer->query_safe(
		"SELECT sum(calls) FROM pg_stat_statements WHERE query ~ '$_[0]'");
}

# What some work adds to these counters.
sub growth
{
	my ($work, @counters) = @_;
	$observer->query_safe('SELECT abreast_reset_counters()');
	$work->();
	return join ' ', map {
		$observer->query_safe("SELECT server FROM abreast_counters "
			  . "WHERE mechanism = 'statement_slots' AND counter = '$_'")
	} @counters;
}

sub visits_of_a_read
{
	return growth(sub { calls('abs') }, 'areas_visited');
}

# Do some work with an injection point that decides for the pool.
sub pretending
{
	my ($point, $work) = @_;
	$node->safe_psql('postgres',
		"SELECT injection_points_attach('slot-pool-$point', 'notice')");
	$work->();
	$node->safe_psql('postgres',
		"SELECT injection_points_detach('slot-pool-$point')");
	return;
}

sub session_after
{
	my $session = open_session($node);
	$session->query_safe($track . shift);
	return $session;
}

sub end_sessions
{
	$_->quit foreach @_;
	my $pids = join ', ', map { $_->{pid} } @_;
	$node->poll_query_until('postgres',
		"SELECT count(*) = 0 FROM pg_stat_activity WHERE pid IN ($pids)")
	  or die 'the sessions did not end';
	return;
}

pretending 'all-busy', sub {
	my $new = join '', map { numbered($_) } 1 .. 150;
	is( growth(
			sub { $node->safe_psql('postgres', $track . $new) },
			qw(areas_listed areas_visited)),
		'0 0',
		'new statements take no slots, and their evictions visit no area');
	cmp_ok(
		$observer->query_safe('SELECT dealloc FROM pg_stat_statements_info'),
		'>', 0, 'there were evictions');
	$observer->query_safe('SELECT pg_stat_statements_reset()');

	my @quiet = map { session_after($statement x 8) } 1 .. 3;
	is(visits_of_a_read(), 0, 'a read visits no session that has run little');
	my @busy = map { session_after($statement x 12) } 1 .. 5;
	is(visits_of_a_read(), 5, 'and each busy one');

	my $scraped = sub {
		foreach (1 .. 10)
		{
			$busy[0]->query_safe($statement);
			calls('abs') foreach 1 .. 3;
		}
	};
	is( growth($scraped, qw(counted_in_slot counted_in_entry areas_listed)),
		'10 0 0',
		'a busy session keeps its links and its place beside a scraper');

	$_->query_safe($statement) foreach @busy;
	end_sessions(@quiet, @busy);
	is(visits_of_a_read(), 0, 'sessions that have ended leave no area');
	is(calls('abs'), 99, 'and lose no count');
};

my @idle;
$observer->query_safe('SELECT abreast_reset_counters()');
pretending 'all-busy', sub {
	@idle = map { session_after($statement x 12) } 1 .. 3;
	$idle[0]->query('an error cancels every timer');
	$idle[0]->{stderr} = '';
};
ok( $node->poll_query_until(
		'postgres',
		"SELECT server = 3 FROM abreast_counters WHERE counter = 'slots_merged'"),
	'idle sessions merge their own slots');
wait_for_event($observer, $_->{pid}, 'ClientRead') foreach @idle;
is(visits_of_a_read(), 0, 'and are not visited');

pretending 'all-busy', sub {
	$_->query_safe($statement x 12) foreach @idle;
	pretending 'all-idle',
	  sub { is(visits_of_a_read(), 3, 'a read visits those that cannot') };
	is(visits_of_a_read(), 0, 'only once');
};
is(calls('abs'), 99 + 6 * 12, 'idle sessions lose no count');
end_sessions(@idle);

# These need more blocks than the pool has, unless they give theirs back.
my $thirty = join '', map { numbered($_) } 1 .. 30;
my $script = $node->basedir . '/thirty.pgbench';
append_to_file($script, ($track . $thirty x 3) =~ s/;(?!$)/\\;/gr);
$observer->query_safe('SELECT pg_stat_statements_reset()');
is( growth(
		sub {
			$node->command_ok(
				[
					'pgbench', '--no-vacuum', '--connect',
					'--transactions=100', "--file=$script",
					$node->connstr('postgres')
				],
				'sessions come and go');
		},
		qw(areas_listed pool_empty)),
	'100 0',
	'blocks return to the pool');
is(calls('SELECT .1'), 100 * 90, 'with all their counts in the entries');

pretending 'all-busy', sub {
	my $session = session_after('');
	my $work = sub { $session->query_safe($statement x 300) };

	pretending 'empty', sub {
		is(growth($work, qw(counted_in_entry pool_empty)),
			'300 2', 'a session seldom asks an empty pool');
	};
	is(growth($work, 'areas_listed'), 1, 'and gets a block when there is one');
	is(calls('abs'), 600, 'it loses no count');
	end_sessions($session);
};

pretending 'all-busy', sub {
	my $eighty = join '', map { numbered($_) } 1 .. 80;
	$observer->query_safe('SELECT pg_stat_statements_reset()');
	my $modest = session_after($statement x 12);
	my $borrower = session_after($eighty x 3);

	is( growth(
			sub { $borrower->query_safe($eighty) },
			qw(counted_in_slot counted_in_entry)),
		'80 0',
		'a session borrows slots that others do not use');
	pretending 'empty', sub {
		ok( $node->poll_query_until(
				'postgres',
				"SELECT server = 80 FROM abreast_counters WHERE counter = 'slots_merged'"
			),
			'and gives them back when the pool runs short');
		wait_for_event($observer, $borrower->{pid}, 'ClientRead');
		is(visits_of_a_read(), 1, 'while one that has only its own keeps them');
	};
	is(calls('^SELECT .1'), 4 * 80, 'it loses no count');
	$_->quit foreach $modest, $borrower;
};
$observer->quit;
$node->stop;

sub megabytes
{
	my ($size) = run_command(
		[
			'postgres', '-D', $node->data_dir, '-C', 'shared_memory_size',
			map { ('-c', $_) } 'max_connections=5000', @_
		]);
	return $size;
}

cmp_ok(
	megabytes('abreast.statement_slots=256') - megabytes(
		'abreast.statement_slots=0', 'abreast.plan_cache_tracked=0'),
	'<', 90,
	'both kinds of slots take little memory for 5,000 connections');

# The kilobytes of shared memory that the postmaster touches as it starts.
sub touched
{
	$node->append_conf('postgresql.conf', join "\n", @_);
	$node->start;
	my ($pid) = slurp_file($node->data_dir . '/postmaster.pid') =~ /^(\d+)/;
	my ($size) = slurp_file("/proc/$pid/status") =~ /^RssShmem:\s*(\d+)/m;
	$node->stop;
	return $size;
}

SKIP:
{
	skip 'this needs Linux', 1 unless -e '/proc/self/status';

	my @settings = qw(statement_slots plan_cache_tracked fast_path_lock_slots);
	my $with = touched('max_connections = 5000',
		'huge_pages = off', 'abreast.statement_slots = 256');
	my $without = touched(map { "abreast.$_ = 0" } @settings);

	# Where the kernel gives huge pages, each array's end can cost one.
	cmp_ok($with - $without, '<', 20 * 1024, 'and unused slots are not touched');
}

done_testing();
