
# Copyright (c) 2026, The Abreast Project

# Send random statements on random trees of partitions to a session with the plan
# cache and to one without, while partitions come and go.  The replies must be the
# same, byte for byte.  ABREAST_ROUNDS sets the number of pairs of trees.

use strict;
use warnings FATAL => 'all';

use AbreastTest;
use List::Util qw(shuffle);
use PlanCacheClient;
use PostgreSQL::Test::Utils;
use Test::More;
use WireClient;

srand(test_seed());
my $rounds = $ENV{ABREAST_ROUNDS} // 8;
my $statements = 6;     # on each pair of trees
my $executions = 14;    # before a change, and again after it

my $node = start_primary('main', 'max_parallel_workers_per_gather = 0', 'autovacuum = off');
my $admin = WireClient->new($node);
my $ours = PlanCacheClient->new($node);
my $stock = PlanCacheClient->new($node, 'abreast.plan_cache_entries' => 0);

sub pick { return $_[ rand @_ ]; }
sub between { return $_[0] + int rand($_[1] - $_[0] + 1); }

# The trees.  Each key has the bounds of its partitions, which leave gaps.

my @columns = ('id int', 'a int', 'b text', 'c date', 'v int');
my $halves = [ 'WITH (MODULUS 2, REMAINDER 0)', 'WITH (MODULUS 4, REMAINDER 1)', 'WITH (MODULUS 4, REMAINDER 3)' ];
my %bounds = (
	'RANGE (a)' => [ 'FROM (MINVALUE) TO (5)', 'FROM (5) TO (10)', 'FROM (12) TO (17)' ],
	'RANGE (c)' => [ "FROM ('2026-01-01') TO ('2026-01-04')", "FROM ('2026-01-04') TO ('2026-01-08')" ],
	'RANGE (a, b)' => [ "FROM (0, 'q') TO (7, 'r')", "FROM (7, 'r') TO (7, MAXVALUE)", "FROM (9, MINVALUE) TO (15, 'q')" ],
	'RANGE ((a / 4))' => [ 'FROM (0) TO (1)', 'FROM (1) TO (3)', 'FROM (4) TO (MAXVALUE)' ],
	'LIST (a)' => [ 'IN (1, 3, 5, 7)', 'IN (2, NULL, 14)', 'IN (8, 9, 10, 11, 12)' ],
	'LIST (b)' => [ "IN ('p')", "IN ('q', 's')", 'IN (NULL)' ],
	'LIST (upper(b))' => [ "IN ('P', 'R')", "IN ('Q', NULL)" ],
	'LIST ((a > 8))' => [ 'IN (true)', 'IN (false)' ],
	'HASH (a)' => $halves,
	'HASH (a, b)' => $halves);
my @keys = sort keys %bounds;

# Each partition has its own order of columns.  Returns those that can be detached.
sub make_tree
{
	my ($name, $key, @lower) = @_;
	my @bounds = map { "FOR VALUES $_" } @{ $bounds{$key} };
	push @bounds, 'DEFAULT' if $key !~ /^HASH/ && rand() < 0.7;
	$admin->query_safe("CREATE TABLE $name (" . join(', ', shuffle @columns) . ") PARTITION BY $key");

	my @partitions;
	foreach my $n (0 .. $#bounds)
	{
		my $child = "${name}_$n";
		if (@lower && rand() < 0.4)
		{
			push @partitions, make_tree($child, @lower);
		}
		else
		{
			$admin->query_safe("CREATE TABLE $child (" . join(', ', shuffle @columns) . ')');
		}
		push @partitions, { parent => $name, name => $child, bound => $bounds[$n] };
		$admin->query_safe(change($partitions[-1]));
	}
	return @partitions;
}

# Returns the command that attaches a partition, or else detaches it.
sub change
{
	my ($partition) = @_;
	return "ALTER TABLE $partition->{parent} "
	  . (($partition->{attached} ^= 1) ? "ATTACH PARTITION $partition->{name} $partition->{bound}" : "DETACH PARTITION $partition->{name}");
}

sub fill
{
	my ($name) = @_;
	my $seed = rand;
	$admin->query_safe(
		"SELECT setseed($seed);
		DO \$\$ BEGIN FOR n IN 1 .. 120 LOOP
		  BEGIN
		    INSERT INTO $name (id, a, b, c, v)
		    VALUES (n, nullif(random(-1, 18), -1), nullif(chr(random(111, 115)), 'o'), date '2026-01-01' + nullif(random(-1, 9), 9), n % 7);
		  EXCEPTION WHEN check_violation THEN END;
		END LOOP; END \$\$;
		ANALYZE $name");
	return;
}

# The statements.  A capital letter after % stands for a value.

my %values = (
	A => sub { between(0, 18) },
	B => sub { pick(qw('p' 'q' 'r' 's')) },
	U => sub { pick(qw('P' 'Q' 'R' 'S')) },
	C => sub { sprintf("'2026-01-%02d'", between(1, 10)) },
	L => sub { "'{" . join(',', map { pick(0 .. 18, 'NULL') } 1 .. between(0, 3)) . "}'" },
	K => sub { pick(4, 4, 3) },
	V => sub { between(0, 6) });

my %conditions = (
	a => [
		'@a = %A', '@a = %A', '@a < %A', '@a >= %A AND @a < %A + 6', '@a BETWEEN %A AND %A', '%A > @a', '@a <> %A',
		'@a = %A::bigint', '@a > %A::smallint', '@a IN (%A, %A)', '@a NOT IN (%A, %A)', '@a = ANY (%L::int[])',
		'@a <> ALL (%L::int[])', '(@a = %A OR @a IS NULL)', '@a / 4 = %V', '@a / %K = %V', '@a > %A', '@a IS NULL',
		'@a = (SELECT %A::int) AND @a < %A + 9', '(%A::int IS NULL OR @a = %A)', '(@a < %A OR @a IN (SELECT v FROM plain WHERE id = %V))'
	],
	b => [ '@b = %B', '@b >= %B', '@b IN (%B, %B)', '@b <> %B', 'upper(@b) = %U', '@b IS NOT NULL', '@b = %B::varchar', '@b = %B COLLATE "C"' ],
	c => [
		'@c = %C', '@c >= %C AND @c < %C::date + 4', '@c < %C::timestamp', '@c > %C::timestamptz',
		"\@c > least(current_date, '2026-01-05') AND \@c < %C", '@c < now() AND @c > %C', '@c IS NULL'
	],
	v => [ '@v = %V', '@v < %V' ]);

my $all = 'id, a, b, c, v';
my @forms = (
	"SELECT $all FROM t WHERE <t> ORDER BY id",
	'SELECT count(*), min(a), max(c) FROM t WHERE <t>',
	'SELECT a, b, count(*) FROM t WHERE <t> GROUP BY a, b ORDER BY a, b',
	'SELECT t.id, u.id FROM t JOIN u ON t.a = u.a AND t.b = u.b AND t.c = u.c WHERE <t> ORDER BY 1, 2',
	'SELECT count(*), sum(u.id) FROM t JOIN u ON t.a = u.a WHERE <t> AND <u>',
	'SELECT count(*), sum(u.id) FROM t LEFT JOIN u ON t.a = u.a AND <u> WHERE <t>',
	'SELECT count(*), sum(t.id) FROM plain p JOIN t ON t.a = p.id WHERE p.id = %A AND <t>',
	'SELECT p.id, (SELECT sum(id) FROM t WHERE t.a = p.id AND <t>) FROM plain p WHERE p.v = %V ORDER BY 1',
	'SELECT id FROM t WHERE <t> AND NOT EXISTS (SELECT FROM t u WHERE u.id = t.id + 1 AND <u>) ORDER BY 1',
	"SELECT id FROM (SELECT $all FROM t UNION ALL SELECT $all FROM u) t WHERE <t> ORDER BY 1",
	'WITH x AS MATERIALIZED (SELECT id FROM t WHERE <t> FOR UPDATE) SELECT id FROM x JOIN t u USING (id) WHERE <u> ORDER BY 1',
	'WITH x AS (UPDATE t SET v = %V WHERE <t> RETURNING id, v) SELECT * FROM x ORDER BY 1',
	'WITH x AS (DELETE FROM t WHERE <t> RETURNING id) SELECT id FROM x UNION ALL SELECT id FROM t u WHERE <u> ORDER BY 1',
	'UPDATE t SET v = u.v FROM u WHERE t.id = u.id AND <t> AND <u>',
	"INSERT INTO t ($all) SELECT $all FROM t WHERE <t>",
	'DELETE FROM t WHERE <t>');

# Mostly on the columns of the keys.
sub condition
{
	my ($alias, @used) = @_;
	my @parts = map { pick(@{ $conditions{ rand() < 0.85 ? pick(@used) : 'v' } }) } 1 .. pick(1, 1, 2, 2, 3);
	return '(' . join(rand() < 0.8 ? ' AND ' : ' OR ', map { "($_)" } @parts) =~ s/\@/$alias./gr . ')';
}

my (@wrong, %hits);

# The sessions take turns, since each one's writes are rolled back only at the end.
sub compare
{
	my ($way, $text, $kinds, $own_change) = @_;
	my @lists = map { [ map { rand() < 0.03 ? 'NULL' : $values{$_}->() } @$kinds ] } 1 .. $executions;
	my @replies;
	foreach my $session ($ours, $stock)
	{
		$session->query_safe("BEGIN; $own_change; SAVEPOINT s");
		foreach my $list (@lists)
		{
			my $reply = $session->send_as($way, $text, @$list);
			$session->query_safe('ROLLBACK TO s') if error_of($reply) || $text =~ /UPDATE t|DELETE|INSERT/;
			push @replies, $reply;
		}
		$session->query_safe('ROLLBACK');
	}
	push @wrong, map { "$way: $text with @{ $lists[$_] }" } grep { $replies[$_] ne $replies[ $_ + @lists ] } 0 .. $#lists;
	return;
}

$admin->query_safe('CREATE TABLE plain (id int PRIMARY KEY, v int); INSERT INTO plain SELECT g, g % 7 FROM generate_series(0, 18) g; ANALYZE plain');
@forms = shuffle @forms;
my $count = 0;

foreach my $round (1 .. $rounds)
{
	my @levels = map { pick(@keys) } 1 .. between(1, 3);
	my @used = "@levels" =~ /\b([abc])\b/g;
	$admin->query_safe("CREATE SCHEMA s$round");
	my $wise = pick('on', 'off');
	foreach my $session ($admin, $ours, $stock)
	{
		$session->query_safe(
			"SET search_path = s$round, public; SET enable_partitionwise_join = $wise; SET enable_partitionwise_aggregate = $wise");
	}
	my @partitions = make_tree('t', @levels);
	make_tree('u', $levels[0]);
	fill($_) foreach qw(t u);

	foreach (1 .. $statements)
	{
		my $way = $PlanCacheClient::ways[ $count % 3 ];
		my @kinds;
		my $text = $forms[ $count++ % @forms ] =~ s/<(\w)>/condition($1, @used)/ger =~ s/%([A-Z])/'$' . push(@kinds, $1)/ger;
		$text .= " -- $round";

		# Forced, each miss makes a class, so that many sets of partitions soon have one.
		my $forced = $way eq 'prepared' || rand() < 0.7;
		$ours->query_safe('SET abreast.force_caches = ' . ($forced ? 'on' : 'off'));

		my %count = $ours->counted(
			'plan_cache_entries',
			sub {
				compare($way, $text, \@kinds, '') foreach 1 .. ($forced ? 1 : 2);

				my $partition = pick(@partitions);
				my $own = rand() < 0.3;
				my $command = change($partition);
				if ($own)
				{
					$command = "DROP TABLE $partition->{name}" if !$partition->{attached} && rand() < 0.5;
					change($partition);
				}
				else
				{
					$admin->query_safe($command);
				}
				compare($way, $text, \@kinds, $own ? $command : '');
			});

		# A forced class serves the execution that it is made for, which shows little.
		# But most prepared statements soon have a generic plan.
		$hits{$way} += $count{partition_hits} - ($forced && $way ne 'prepared' ? $count{classes} : 0);
		note "$way, $count{partition_hits} hits, $count{classes} classes, @levels: $text";
	}
	last if @wrong;
}

is(scalar @wrong, 0, "each reply is stock's") or diag $wrong[0];
cmp_ok($hits{$_}, '>', $rounds, "plans on partitions served $_ statements") foreach sort keys %hits;

done_testing();
