
# Copyright (c) 2026, The Abreast Project

# A table that is only appended to gets each row where stock would put it.

use strict;
use warnings FATAL => 'all';

use AbreastTest;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_primary('main', 'shared_buffers = 128MB');

sub sql { return $node->safe_psql('postgres', shift); }

sub insert
{
	my ($table, $first, $count, $width) = @_;
	return "INSERT INTO $table SELECT k, repeat('x', $width) "
	  . "FROM generate_series($first, $first + $count - 1) AS k";
}

# Each load adds rows from 10,001 on, after running the given SET in each session.
my %loads = (
	'one inserter' => sub {
		my ($table, $set) = @_;
		sql("$set; " . insert($table, 10_001, 2000, 150));
	},
	'wide rows among narrow ones' => sub {
		my ($table, $set) = @_;

		# One page of the free space map covers 4,069 pages, so go beyond those.
		sql("$set; " . insert($table, 10_001, 3200, 750) . ';'
			  . insert($table, 20_001, 2000, 'CASE WHEN hashint4(k) % 8 = 0 THEN 600 ELSE 20 END'));
	},
	'sessions in turn' => sub {
		my ($table, $set) = @_;
		my @sessions = map { open_session($node) } 1 .. 3;
		$sessions[ $_ % 3 ]->query_safe("$set; " . insert($table, 10_001 + 3 * $_, 3, 150))
		  for 0 .. 29;
		$_->quit for @sessions;
	},
	'short-lived sessions' => sub {
		my ($table, $set) = @_;
		sql("$set; " . insert($table, 10_001 + 3 * $_, 3, 150)) for 0 .. 7;
	});

foreach my $name (sort keys %loads)
{
	foreach my $setting (qw(on off))
	{
		# A page takes 800 bytes, and the table starts large enough for a batch.
		my $set = "SET abreast.extend_in_chunks = $setting";
		sql("CREATE UNLOGGED TABLE t_$setting (k int, v text) WITH (fillfactor = 10); $set; "
			  . insert("t_$setting", 1, 1024, 750));
		$loads{$name}->("t_$setting", $set);
	}
	is( sql('SELECT count(*) FROM t_on FULL JOIN t_off USING (k)
			 WHERE t_on.ctid IS DISTINCT FROM t_off.ctid'),
		0, "$name: no row is in another place");
	is( sql("SELECT pg_relation_size('t_on') - pg_relation_size('t_off')"),
		0, "$name: the table has the same size");
	sql('DROP TABLE t_on, t_off');
}

done_testing();
