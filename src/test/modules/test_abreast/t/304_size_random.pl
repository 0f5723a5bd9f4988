
# Copyright (c) 2026, The Abreast Project

# Random work on small caches.  In a build with assertions, every hit is also
# compared with the files.

use strict;
use warnings FATAL => 'all';

use AbreastSizes;
use AbreastTest;
use PostgreSQL::Test::Utils;
use Test::More;

my $seed = test_seed();
srand($seed);

my $primary = start_primary(
	'node_0',
	'allow_in_place_tablespaces = on',
	'abreast.size_cache_entries = 1');

sub sql { return $primary->safe_psql('postgres', shift); }

sub pick { return $_[ rand @_ ]; }

# First, four sessions load, empty and count 50 tables at once.  A ledger has
# each table's count, and one snapshot sees both.
sql(q{
	CREATE TABLE ledger AS SELECT t, 0::bigint AS n FROM generate_series(1, 50) AS t;
	SELECT format('CREATE TABLE t_%s (k int, v text)', t) FROM ledger \gexec
});
my $choose = "\\set t random(1, 50)\n";
$primary->pgbench(
	"--no-vacuum --client=4 --transactions=250 --random-seed=$seed",
	0,
	[qr{processed: 1000/1000}],
	[qr/\A.*random seed.*\n\z/],
	'concurrent counts are right',
	{
		'load@8' => $choose
		  . 'WITH added AS (' . add_rows('t_:t', 60) . ') '
		  . 'UPDATE ledger SET n = n + 60 WHERE t = :t;',
		'empty@1' => $choose . q{
			WITH gone AS (DELETE FROM t_:t RETURNING 1), total AS (SELECT count(*) FROM gone)
			UPDATE ledger SET n = n - count FROM total WHERE t = :t;
			VACUUM t_:t;},
		'count@10' => $choose
		  . 'SELECT 1 / (n = (SELECT count(*) FROM t_:t))::int FROM ledger WHERE t = :t;',
		'check@1' =>
		  'SELECT 1 / (count(*) = 0)::int FROM abreast_check_sizes()'
	});
cmp_ok(server_count($primary, 'size_cache_entries', $_), '>', 0, "there were $_")
  for qw(hits evictions invalidations);

# Then one step at a time, with a standby, against these expected contents.
my %rows = map { ("t_$_" => 0) } 1 .. 4;
my %unlogged;
my $home = 'pg_default';
my $generation = 0;

sql("CREATE TABLESPACE space LOCATION ''; CREATE TABLESPACE annex LOCATION ''; "
	  . 'CREATE DATABASE work');
$primary->safe_psql('work', "CREATE TABLE $_ (k int PRIMARY KEY, v text)")
  for sort keys %rows;

# A standby's cache is large, so that a wrong entry stays to be found.
sub new_standby
{
	return start_standby($primary, 'node_' . ++$generation,
		'abreast.size_cache_entries = -1');
}
my $standby = new_standby();

# Sessions stay open as long as they can, to keep old descriptors.
my %sessions;

sub session
{
	my ($node, $number) = @_;
	return $sessions{ $node->name . " $number" } //=
	  $node->background_psql('work');
}

sub disconnect
{
	$_->quit for values %sessions;
	%sessions = ();
	return;
}

sub work { return session($primary, pick(1, 2))->query_safe(shift); }

# A query that gives 't' if these tables have the rows that they should.
sub comparison
{
	return 'SELECT ' . join(' AND ', 'true',
		map { "(SELECT count(*) FROM $_) = $rows{$_}" } @_);
}

sub check_standby
{
	catch_up($primary, $standby);
	is( session($standby, 1)
		  ->query_safe(comparison(grep { !$unlogged{$_} } sort keys %rows)),
		't',
		'the standby has all rows');
	return;
}

sub lose_unlogged_rows
{
	$rows{$_} = 0 for grep { $unlogged{$_} } keys %rows;
	return;
}

my %table_steps = (
	load => sub {
		my ($table, $count) = ($_[0], 1 + int rand 800);
		work(add_rows($table, $count, $rows{$table} + 1));
		$rows{$table} += $count;
	},
	rollback => sub {
		work('BEGIN; ' . add_rows($_[0], 300, 1_000_000) . '; ROLLBACK');
	},
	vacuum => sub {
		$rows{ $_[0] } = int rand $rows{ $_[0] };
		work("DELETE FROM $_[0] WHERE k > $rows{$_[0]}; VACUUM $_[0]");
	},
	truncate => sub { work("TRUNCATE $_[0]"); $rows{ $_[0] } = 0 },
	rewrite => sub {
		work(
			pick(
				"VACUUM FULL $_[0]",
				"CLUSTER $_[0] USING $_[0]_pkey",
				"REINDEX TABLE $_[0]",
				"ALTER TABLE $_[0] SET TABLESPACE annex"));
	},
	persistence => sub {
		$unlogged{ $_[0] } = !$unlogged{ $_[0] };
		work("ALTER TABLE $_[0] SET "
			  . ($unlogged{ $_[0] } ? 'UNLOGGED' : 'LOGGED'));
	});

my %server_steps = (
	checkpoint => sub { work('CHECKPOINT') },
	copy_database => sub {
		disconnect();
		sql('DROP DATABASE IF EXISTS copy; '
			  . 'CREATE DATABASE copy TEMPLATE work OID 50000 STRATEGY '
			  . pick('FILE_COPY', 'WAL_LOG'));
		my $query = comparison(sort keys %rows);
		is($primary->safe_psql('copy', "$query; $query"),
			"t\nt", 'the copy has all rows');
	},
	move_database => sub {
		disconnect();
		$home = $home eq 'space' ? 'pg_default' : 'space';
		sql("ALTER DATABASE work SET TABLESPACE $home");

		# A standby that replayed the move again would copy from a directory
		# that has gone, as stock's does.  Make it restart from a later point.
		sql('CHECKPOINT');
		catch_up($primary, $standby);
		$standby->safe_psql('postgres', 'CHECKPOINT');
	},
	crash => sub {
		disconnect();
		$primary->stop('immediate');
		$primary->start;
		lose_unlogged_rows();
	},
	crash_standby => sub {
		disconnect();
		$standby->stop('immediate');
		$standby->start;
	},
	promote => sub {
		disconnect();
		catch_up($primary, $standby);
		$primary->stop('immediate');
		$standby->promote;
		$primary = $standby;
		$standby = new_standby();
		lose_unlogged_rows();
	});

# Each server step comes twice, in random order, among the table steps.
my %order = map { ("$_ 1" => rand, "$_ 2" => rand) } sort keys %server_steps;
foreach my $step (map { s/ \d//r } sort { $order{$a} <=> $order{$b} } keys %order)
{
	my @wrong;
	for (1 .. 12)
	{
		my $name = pick(('load') x 3, 'vacuum', sort keys %table_steps);
		my $table = pick(sort keys %rows);
		$table_steps{$name}->($table);
		push @wrong, "$name $table" if work(comparison($table)) ne 't';
	}
	is("@wrong", '', "counts are right before $step");

	check_standby();
	sizes_are_right($_, "before $step") for $primary, $standby;

	$server_steps{$step}->();
	is(work(comparison(sort keys %rows)), 't', "counts are right after $step");
	check_standby();
}
disconnect();
sizes_are_right($_, 'at the end') for $primary, $standby;

done_testing();
