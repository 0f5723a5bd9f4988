
# Copyright (c) 2026, The Abreast Project

# Send statements with random values, on skewed and clustered data, to a session
# with the plan cache and to one without.  Each execution must give stock's rows,
# and touch at most three times stock's pages, plus 20.  One that makes a class on
# partitions may touch six times as many.
#
# The tables grow after each round.  ABREAST_ROUNDS sets the number of rounds, and has
# every statement sent in all three ways, where it otherwise gets two.

use strict;
use warnings FATAL => 'all';

use AbreastTest;
use List::Util qw(max min sum);
use MeteredClient;
use POSIX 'strftime';
use PostgreSQL::Test::Utils;
use Test::More;

srand(test_seed());
my $rounds = $ENV{ABREAST_ROUNDS} // 2;
my $executions = 36;    # of each statement, in each way and round

# A worker's pages would not be counted, and a scan that starts in the middle of a
# table would make them depend on the other session.
my $node = start_primary(
	'main', 'abreast.plan_cache_check = off', 'shared_buffers = 64MB', "timezone = 'Asia/Tokyo'",
	'max_parallel_workers_per_gather = 0', 'synchronize_seqscans = off');

# The statements are shared among several sessions with the cache.  A build with
# assertions checks all of a session's memory after each one.
my ($first, $stock) = MeteredClient->pair($node);
my @clients = ($first, map { MeteredClient->new($node) } 2 .. 10);

sub pick { return $_[ rand @_ ]; }
sub between { return $_[0] + int rand($_[1] - $_[0] + 1); }

# From 1 to a limit, with each order of magnitude as likely as another.
sub scaled { return int exp rand log($_[0] + 1); }

# The data

my $people = 2000;
my $events = 0;
my $tenants = 24;
my $origin = 1_767_225_600;    # 2026-01-01
my $clock = 0;                 # seconds since then, of the latest event
my @bursts;

# Each tenant has a fifth fewer events than the one before, so some are on either
# side of any size at which the planner changes its mind.  They are spread over the
# table, or lie at one end of it.
my @layouts = map { pick([ 0, 1 ], [ 0, 1 ], [ 0, 0.03 ], [ 0.97, 1 ]) } 1 .. $tenants;

# Events come every ten minutes, but for two bursts.  The city follows from the
# region, the amount rises with the key, and the open events are the latest.
sub add_events
{
	my ($count) = @_;
	my $quiet = int($count * 0.35);
	my $burst = int($count * 0.15);
	my (@times, @shares);
	foreach my $before (between(1, $quiet), between(1, $quiet))
	{
		push @times, $clock += 600 foreach 1 .. $before;
		push @bursts, $clock;
		push @times, $clock += 1 foreach 1 .. $burst;
		push @times, $clock += 600 foreach $before + 1 .. $quiet;
	}
	foreach my $tenant (1 .. $tenants)
	{
		my ($from, $to) = @{ $layouts[ $tenant - 1 ] };
		push @shares, map { [ $tenant, $from + rand($to - $from) ] } 1 .. @times * 0.1 * 0.8**$tenant;
	}
	push @shares, [ between(100, 1500), rand ] while @shares < @times;
	my $owners = join(',', map { $_->[0] } sort { $a->[1] <=> $b->[1] } @shares);
	my $seconds = join(',', @times);
	my $seed = rand;
	$stock->query_safe(
		"SELECT setseed($seed);
		INSERT INTO event
		SELECT id, tenant, 1 + floor($people * random() ^ 3), at, at, id / 10.0 + random(0, 20), region, region * 10 + random(0, 1),
		  CASE WHEN n > 0.97 * $count AND random() < 0.5 THEN 'open' WHEN random() < 0.002 THEN 'failed' ELSE 'done' END,
		  ARRAY[tenant, 2000 + floor(300 * random() ^ 4)::int], ('w' || tenant || ' v' || floor(300 * random() ^ 4))::tsvector,
		  concat_ws('/', region, tenant, id), jsonb_build_object('tenant', tenant, 'region', region)
		FROM (SELECT n, $events + n AS id, tenant, to_timestamp($origin + second) AS at, floor(30 * random() ^ 3)::int AS region
		      FROM unnest('{$owners}'::int[], '{$seconds}'::int[]) WITH ORDINALITY AS u (tenant, second, n)) AS new;
		INSERT INTO sliced SELECT id, tenant, person, at, state FROM event WHERE id > $events ORDER BY id");
	$events += @times;
	return;
}

my @tables = qw(event person visit note sliced);
my $seed = rand;
$stock->query_safe(
	"CREATE TABLE event (id int PRIMARY KEY, tenant int, person int, at timestamptz, day date, amount numeric,
	                     region int, city bigint, state text, tags int[], words tsvector, path text, doc jsonb) WITH (fillfactor = 50);
	SELECT setseed($seed);
	CREATE TABLE person (id int PRIMARY KEY, country int, score int) WITH (fillfactor = 30);
	INSERT INTO person SELECT g, floor(40 * random() ^ 3), random(1, 1000) FROM generate_series(1, $people) g;
	CREATE TABLE visit (person int PRIMARY KEY, day int);
	INSERT INTO visit SELECT g, g FROM generate_series(1, $people) g;
	CREATE TABLE note AS SELECT random(1, $people) AS person, g AS length FROM generate_series(1, 2 * $people) g");

# The same events, by the week.  One week is split by tenant, and the last partition
# takes all the growth.
$stock->query_safe('CREATE TABLE sliced (id int, tenant int, person int, at timestamptz, state text) PARTITION BY RANGE (at)');
foreach my $week (0 .. 4)
{
	my ($from, $to) = map { utc(7 * 86400 * $_) } $week, $week + 1;
	$stock->query_safe("CREATE TABLE week_$week PARTITION OF sliced FOR VALUES FROM ($from) TO ($to) "
		  . ($week == 2 ? 'PARTITION BY HASH (tenant)' : 'WITH (fillfactor = 20)'));
}
$stock->query_safe("CREATE TABLE half_$_ PARTITION OF week_2 FOR VALUES WITH (MODULUS 2, REMAINDER $_) WITH (fillfactor = 20)") foreach 0, 1;
$stock->query_safe('CREATE TABLE later PARTITION OF sliced DEFAULT WITH (fillfactor = 20)');
add_events(8000);
$stock->query_safe("CREATE INDEX ON $_")
  foreach (map { "event ($_)" } 'tenant', 'person', 'at', 'day', 'amount', 'region, id', 'city'),
  "event (at) WHERE state = 'open'", 'event (person) WHERE amount < 50', 'event USING gin (tags)',
  'event USING gin (words)', 'event (path text_pattern_ops)', 'event USING gin (doc jsonb_path_ops)',
  'person (country)', 'note (person)', 'sliced (at)', 'sliced (tenant, at)', 'sliced (person)';

# ANALYZE reads every row, so a seed always gives the same statistics.
sub analyze
{
	$stock->query_safe('SET default_statistics_target = ' . max(100, 1 + int($events / 300)));
	$stock->query_safe('VACUUM ANALYZE ' . join(', ', @tables));
	$stock->query_safe('RESET default_statistics_target');
	return;
}
analyze();
$_->watch(@tables, qw(week_0 week_1 half_0 half_1 week_3 week_4 later)) foreach @clients, $stock;

# The values

sub tenant { return rand() < 0.85 ? between(1, $tenants) : between(100, 1600); }
sub region { return int 30 * rand()**2; }
sub near_end { return pick(scaled($_[0]), $_[0] - scaled($_[0]), $_[0] + between(-20, 20), between(-20, 20)); }
sub array { return "'{" . join(',', @_) . "}'"; }
sub pattern { return "'" . pick(region() . '/', (region() . '/' . tenant() . '/') x 3, '%/' . tenant() . '/') . "%'"; }
sub moment { return rand() < 0.4 ? pick(@bursts) + between(-1800, 600) : between(0, $clock + 3600); }
sub utc { return strftime("'%Y-%m-%d %H:%M:%S+00'", gmtime $origin + shift); }
sub tokyo { return strftime("'%Y-%m-%d %H:%M:%S'", gmtime $origin + 9 * 3600 + shift); }
sub date { return strftime("'%Y-%m-%d'", gmtime $origin + 9 * 3600 + shift); }

sub window
{
	my ($format, $width) = @_;
	my $start = moment();
	return $format->($start), $format->($start + $width);
}

# The statements.  Each orders its rows wholly, or has only one.

my $scores = 'SELECT count(*), sum(score) FROM event e JOIN person p ON p.id = e.person WHERE';
my @statements = (
	[ 'SELECT id, person FROM event WHERE tenant = $1 ORDER BY id LIMIT 5', \&tenant ],
	[ 'SELECT id, person FROM event WHERE tenant = $1 ORDER BY id DESC LIMIT 20', \&tenant ],
	[ 'SELECT id FROM event WHERE tenant = $1 ORDER BY at DESC LIMIT $2', sub { tenant(), pick(1, 10, 10, 50) } ],
	[ 'SELECT id FROM event WHERE tenant = $1 AND id > $2 ORDER BY id LIMIT 10', sub { tenant(), near_end($events) } ],
	[ 'SELECT min(id), max(at) FROM event WHERE tenant = $1', \&tenant ],
	[ 'SELECT max(amount) FROM event WHERE at < $1', sub { utc(moment()) } ],
	[ 'SELECT EXISTS (SELECT FROM event WHERE tenant = $1 AND region = $2)', sub { tenant(), region() } ],
	[
		'SELECT count(length) FROM person p LEFT JOIN note n ON n.person = p.id '
		  . 'WHERE NOT EXISTS (SELECT FROM visit v WHERE v.person = p.id AND v.day >= $1)',
		sub { pick(0, 1, scaled($people)) }
	],
	[
		'SELECT count(*) FROM person p WHERE country = $1 AND NOT EXISTS (SELECT FROM event WHERE person = p.id AND tenant = $2)',
		sub { region(), tenant() }
	],
	[ 'SELECT id FROM person WHERE id IN (SELECT person FROM event WHERE tenant = $1) ORDER BY id LIMIT 3', \&tenant ],
	[
		'SELECT count(*), count(p.id) FROM event e LEFT JOIN person p ON p.id = e.person AND country = $1 WHERE tenant = $2',
		sub { region(), tenant() }
	],
	[ "$scores at >= \$1 AND at < \$2", sub { window(\&utc, pick(600, 3600, 86400)) } ],
	[ "$scores at >= \$1::timestamp AND at < \$2::timestamp", sub { window(\&tokyo, 3600) } ],
	[ "$scores at >= \$1::date AND at < \$2::date", sub { window(\&date, 86400) } ],
	[ "$scores day BETWEEN \$1::timestamp AND \$2::timestamp", sub { window(\&tokyo, 86400) } ],
	[ "$scores e.id > \$1::bigint", sub { $events + 20 - scaled($events / 2) } ],
	[ "$scores amount < \$1::int", sub { scaled(400) - 2 } ],
	[ "$scores tenant = \$1 AND e.id < \$2::numeric", sub { tenant(), near_end($events) . '.5' } ],
	[ "$scores region = \$1 AND city = \$2::int", sub { my $region = region(); $region, 10 * $region + pick(0, 1, 10) } ],
	[ 'SELECT id FROM event WHERE state = $1 AND at > $2 ORDER BY at LIMIT 5', sub { pick(qw('open' 'done' 'failed')), utc(moment()) } ],
	[ 'SELECT count(*) FROM event WHERE person < $1 AND amount < $2', sub { scaled(200), between(30, 70) } ],
	[ 'SELECT id FROM event WHERE tenant IN (%s) ORDER BY id DESC LIMIT 10', sub { map { tenant() } 1 .. between(2, 3) } ],
	[ 'SELECT id FROM event WHERE tenant = ANY ($1) ORDER BY id LIMIT 10', sub { array(map { tenant() } 1 .. scaled(6)) } ],
	[ "$scores e.id = ANY (\$1)", sub { array(map { between(1, $events) } 1 .. scaled(200)) } ],
	[ 'SELECT id FROM event WHERE tenant = $1 OR city = $2 ORDER BY id LIMIT 10', sub { tenant(), 10 * between(0, 60) } ],
	[ "$scores (region, e.id) > (\$1, \$2)", sub { 30 - scaled(12), between(1, $events) } ],
	[ 'SELECT id FROM event WHERE tags @> $1 ORDER BY id DESC LIMIT 10', sub { array(tenant(), (2000 + region()) x between(0, 1)) } ],
	[ 'SELECT count(*) FROM event WHERE person = $1 AND tags @> ARRAY[$2::int]', sub { scaled($people), tenant() } ],
	[ 'SELECT id FROM event WHERE words @@ $1::tsquery ORDER BY at LIMIT 10', sub { "'w" . tenant() . pick('', '', ' & v0', ' | v200') . "'" } ],
	[ 'SELECT id, person FROM event WHERE tenant = $1 ORDER BY id LIMIT $2', sub { tenant(), scaled(200) } ],
	[ 'SELECT id, person FROM event WHERE tenant = $1 ORDER BY id DESC LIMIT 10 OFFSET $2', sub { tenant(), 10 * (scaled(30) - 1) } ],
	[
		'SELECT sum(score) FROM (SELECT person FROM event ORDER BY at DESC LIMIT $1 OFFSET $2) e JOIN person p ON p.id = e.person',
		sub { scaled(1000), scaled(100) - 1 }
	],
	[ 'SELECT sum(person) FROM unnest($1::int[]) u JOIN event ON id = u', sub { array(map { between(1, $events) } 1 .. scaled(400)) } ],
	[ "$scores e.id IN (SELECT unnest(\$1::int[]))", sub { array(map { between(1, $events) } 1 .. scaled(400)) } ],
	[ 'SELECT sum(person) FROM generate_series(1, $1::int) g JOIN event ON id = g', sub { scaled(2000) } ],
	[ "$scores path LIKE \$1", \&pattern ],
	[ 'SELECT id FROM event WHERE path LIKE $1 ORDER BY id DESC LIMIT 10', \&pattern ],
	[ 'SELECT id FROM event WHERE doc @> $1 ORDER BY id LIMIT 10', sub { sprintf q('{"tenant": %d}'), tenant() } ],
	[ 'SELECT count(state) FROM sliced WHERE tenant = $1 AND at >= $2 AND at < $3', sub { tenant(), window(\&utc, 9 * 86400) } ],
	[ 'SELECT count(state) FROM sliced WHERE person = $1', sub { scaled($people) } ],
	[ 'SELECT id FROM sliced WHERE person = $1 AND at < $2 ORDER BY at DESC LIMIT 5', sub { scaled($people), utc(moment()) } ],
	[ 'SELECT max(id) FROM sliced WHERE tenant = $1 AND at > $2 AND at < now()', sub { tenant(), utc(moment()) } ],
	[ ($scores =~ s/event/sliced/r) . ' at >= $1 AND at < $2', sub { window(\&utc, pick(3600, 86400, 8 * 86400)) } ]);

my (%sent, %reused, @wrong, @costly);
my $worst = { ratio => 0 };

# Whether the two sessions chose alike between generic and custom plans.
sub choices
{
	my ($client, $text) = @_;
	return sprintf(' (generic|custom plans so far: %s, and %s on stock)',
		map { $_->query_safe("SELECT generic_plans, custom_plans FROM pg_prepared_statements WHERE name = '$_->{names}{$text}'") }
		  $client, $stock);
}

# Send a statement to both sessions, and note how it went.
sub compare
{
	my ($client, $round, $way, $text, @lists) = @_;
	my (@ours, %known);
	my %count = $client->counted('plan_cache_entries', sub { @ours = $client->measure($way, $text, @lists) });
	$reused{$way} += $count{bounded_hits} + $count{estimate_hits};
	$sent{$way} += @lists;

	# Only a prepared statement's plan depends on what came before.
	my @keys = map { $way eq 'prepared' ? $_ : "@{ $lists[$_] }" } 0 .. $#lists;
	my @new = grep { !$known{ $keys[$_] }++ } 0 .. $#lists;
	@known{ @keys[@new] } = $stock->measure($way, $text, @lists[@new]);

	foreach my $n (0 .. $#lists)
	{
		my ($pages, $stocks) = ($ours[$n]{pages}, $known{ $keys[$n] });
		my $what = "round $round, $way, $pages pages for stock's $stocks->{pages}: $text with "
		  . substr(join(', ', @{ $lists[$n] }), 0, 100);
		my $ratio = $pages / max($stocks->{pages}, 1);
		push @wrong, $what if $ours[$n]{rows} ne $stocks->{rows};

		# The estimator reads the ends of an index in each partition.  An execution that
		# makes a class does so up to six times, which no fixed number of pages allows for.
		next if $text =~ /sliced/ && $pages > 3 * $stocks->{pages} + 20 && $ratio <= 6 && $count{classes}-- > 0;
		push @costly, $what . ($way eq 'prepared' ? choices($client, $text) : '') if $pages > 3 * $stocks->{pages} + 20;
		$worst = { ratio => $ratio, what => $what } if $ratio > $worst->{ratio} && $pages > 20;
	}
	return;
}

foreach my $round (1 .. $rounds)
{
	foreach my $index (0 .. $#statements)
	{
		my ($template, $values) = @{ $statements[$index] };
		my $client = $clients[ $index % @clients ];
		my @as_text = $ENV{ABREAST_ROUNDS} ? qw(simple unnamed) : $index % 2 ? 'simple' : 'unnamed';
		foreach my $way (@as_text, 'prepared')
		{
			# A few usual values teach the cache, and more and more others come among them.
			my @usual = map { [ $values->() ] } 1 .. 3;
			my %by_text;
			foreach my $n (1 .. $executions)
			{
				my $list = rand() < 0.7 * $n / $executions ? [ $values->() ] : pick(@usual);
				push @{ $by_text{ $template =~ s/%s/join(', ', map { "\$$_" } 1 .. @$list)/er } }, $list;
			}
			compare($client, $round, $way, $_, @{ $by_text{$_} }) foreach sort keys %by_text;
		}
	}
	last if $round == $rounds;

	# Mostly too little for the cache to forget its plans, and unknown to the statistics.
	add_events($round % 3 ? between(200, 500) : between(1000, 2000));
	analyze() if $round % 4 == 0;
}

my $total = sum(values %sent);
my $share = sum(values %reused) / $total;
diag sprintf('%d executions, %.0f%% by remembered plans; of those above 20 pages, the worst touched %.1f times stock\'s',
	$total, 100 * $share, $worst->{ratio});
note $worst->{what};
note "$_: $reused{$_} of $sent{$_} by remembered plans" foreach sort keys %sent;

is(scalar @wrong, 0, "each execution has stock's rows") or diag join("\n", @wrong[ 0 .. min($#wrong, 9) ]);
is(scalar @costly, 0, "and nearly stock's pages") or diag join("\n", @costly[ 0 .. min($#costly, 9) ]);
note $_ foreach @costly;

# Many prepared statements settle on a generic plan, and need no other.
cmp_ok($reused{$_} / $sent{$_}, '>', $_ eq 'prepared' ? 0.05 : 0.25, "remembered plans served a good share of the $_ statements")
  foreach sort keys %sent;

done_testing();
