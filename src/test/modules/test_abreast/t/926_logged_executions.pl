
# Copyright (c) 2026, The Abreast Project

# Statements keep their executors under auto_explain and pgaudit, and whatever
# logs a plan or a parameter logs what it does without the caches (PLANCACHE-27).

use strict;
use warnings FATAL => 'all';

use AbreastTest;
use File::Copy 'copy';
use PlanCacheClient;
use PostgreSQL::Test::Utils;
use Test::More;
use WireClient;

srand(test_seed());
my $node = start_primary('main');
$node->safe_psql(
	'postgres', q{
	CREATE TABLE t (k int PRIMARY KEY, v varchar(9), n int);
	INSERT INTO t SELECT g, 'v' || g % 7, g % 50 FROM generate_series(1, 3000) g;
	CREATE TABLE few AS SELECT g AS n, 'name ' || g AS name FROM generate_series(0, 49) g;
	CREATE TABLE w (k int PRIMARY KEY, v text) WITH (fillfactor = 20);
	INSERT INTO w SELECT g, 'old' FROM generate_series(1, 3000) g;
	CREATE TABLE child (k int REFERENCES t);
	CREATE TABLE parted (k int PRIMARY KEY, v text) PARTITION BY RANGE (k);
	CREATE TABLE low PARTITION OF parted FOR VALUES FROM (0) TO (5000);
	CREATE TABLE high PARTITION OF parted FOR VALUES FROM (5000) TO (9000);
	INSERT INTO parted SELECT g, 'p' FROM generate_series(1, 6000) g;
	CREATE FUNCTION pass() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END';
	CREATE TRIGGER pass BEFORE UPDATE ON w FOR EACH ROW EXECUTE FUNCTION pass();
	CREATE TRIGGER pass BEFORE INSERT ON parted FOR EACH ROW EXECUTE FUNCTION pass();
	CREATE FUNCTION page(skipped int, size int) RETURNS int LANGUAGE plpgsql AS $$
	BEGIN
		PERFORM k FROM t WHERE k <> skipped + 1 ORDER BY k LIMIT size;
		RETURN size;
	END $$;
	CREATE FUNCTION walk(skipped int, size int) RETURNS int LANGUAGE plpgsql AS $$
	BEGIN
		FOR skipped IN SELECT k FROM t WHERE k <> skipped ORDER BY k LIMIT size LOOP END LOOP;
		RETURN skipped;
	END $$;
	VACUUM ANALYZE});

# $1 is a parameter, unless the way is simple.  KEY and WORD are always literals.
my $lookup = 'SELECT v, KEY FROM t WHERE k = $1 + 1 AND v <> WORD';
my $page = 'SELECT k FROM t WHERE k <> $1 ORDER BY k LIMIT $2';
my $update = 'UPDATE w SET v = WORD WHERE k = $1 RETURNING v, KEY';
my @texts = (
	$lookup,
	$update,
	'SELECT name FROM t JOIN few USING (n) WHERE k = $1 AND name <> WORD',
	'SELECT n, count(*) + KEY FROM t WHERE k IN ($1, KEY, KEY) GROUP BY n ORDER BY n DESC',
	'SELECT KEY IN (SELECT u.k FROM t u WHERE u.k = t.n AND u.v <> WORD) FROM t WHERE k = $1',
	'SELECT v FROM t WHERE k = (SELECT n + KEY FROM t WHERE k = $1)',
	'SELECT v FROM parted WHERE k = $1 AND v <> WORD',
	'SELECT v, WORD FROM parted WHERE k IN ($1, 5500)',
	'SELECT v, KEY, WORD::varchar FROM t WHERE k IN ($1, KEY) ORDER BY v LIMIT 2 FOR UPDATE',
	'SELECT v, WORD FROM parted WHERE k IN ($1, 5500) ORDER BY v',
	'SELECT k, KEY FROM t WHERE k = $1 UNION ALL SELECT k, KEY FROM w WHERE k = KEY ORDER BY 1',
	'INSERT INTO w VALUES ($1, WORD) ON CONFLICT (k) DO UPDATE SET v = WORD WHERE w.k <> KEY + 3000',
	'WITH gone AS (DELETE FROM w WHERE k = $1 RETURNING v) SELECT v || WORD FROM gone',
	'INSERT INTO child VALUES ($1)');
my @cases = (
	(map { ([ simple => $_ ], [ unnamed => $_ ]) } @texts),
	[ prepared => $page ], [ prepared => 'UPDATE w SET v = v WHERE k = $1' ],
	[ prepared => 'INSERT INTO parted VALUES ($1 + 6000)' ],
	[ simple => 'SELECT page($1, $2)' ], [ unnamed => 'SELECT walk($1, $2)' ]);
my @few_cases = ([ simple => $lookup ], [ unnamed => $update ], [ prepared => $page ]);

my %logging = (
	'auto_explain.log_min_duration' => 0,
	'auto_explain.log_level' => 'notice',
	'auto_explain.log_nested_statements' => 'on');

# One session with the caches, and one without.
sub new_pair
{
	my (%settings) = @_;
	return map { PlanCacheClient->new($node, %settings, %$_) } {},
	  { 'abreast.plan_cache_entries' => 0, 'abreast.executor_reuse' => 'off' };
}

sub key { return 100 + int rand 2800; }

# Some values for a text, with a comment of any length.
sub vary
{
	my ($way, $text) = @_;
	$text =~ s/KEY/key()/ge;
	$text =~ s/WORD/"'" . 'w' x (1 + rand 8) . "'"/ge;
	$text = '/* ' . 'c' x rand(20) . " */ $text;" if $way ne 'prepared';
	return ($text, key(), $text =~ /\$2/ ? 2 : ());
}

# All that a statement reports, but for the estimates, the times and the pages.
sub report_of
{
	my ($session, $way, @arguments) = @_;
	$session->query_safe('BEGIN');
	my $reply = $session->send_as($way, @arguments);

	# A query's executor ends only when this replaces its portal.
	$reply .= $session->exchange(Query('ROLLBACK'));
	my $report = join("\n", rows_of($reply), reports_of($reply));
	$report =~ s/(cost=\S+ rows=|time=|duration: )[\d.]+/$1 =~ tr{a-z}{}cdr/ge;
	$report =~ s/((Cost|Plan.Rows|Time|Blocks)"?(: |>))[\d.]+/$1/g;
	$report =~ s/(Buffers|WAL):.*/$1/g;
	return $report;
}

# Compare each execution of these cases, of which the last few must be served.
sub log_alike
{
	my ($name, $expected, $sessions, @chosen) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my ($cached, $plain) = @$sessions;
	my (@ours, @theirs, @unkept);
	foreach my $case (@chosen)
	{
		my ($way, $text) = @$case;
		my $send = sub {
			my @arguments = vary($way, $text);
			push @ours, report_of($cached, $way, @arguments);
			push @theirs, report_of($plain, $way, @arguments);
		};
		$send->() foreach 1 .. 24;
		my %count = $cached->counted('executor_reuse', sub { $send->() foreach 1 .. 3 });
		my $nested = $text =~ /page\(|walk\(|child/ ? 1 : 0;
		push @unkept, "$way: $text" if $count{hits} != 3 * (1 + $nested);
	}
	like($theirs[-1], $expected, "$name: it is logged");
	is(scalar(grep { !/plan:|audit:|statement:/ } @theirs), 0, "$name: every time");
	is_deeply(\@ours, \@theirs, "$name: just as without the caches");
	is(join("\n", @unkept), '', "$name: and the executors are kept");
	return;
}

sub explained
{
	my (%settings) = @_;
	return [
		new_pair(
			%logging,
			session_preload_libraries => 'auto_explain',
			map { ("auto_explain.$_" => $settings{$_}) } keys %settings)
	];
}

log_alike('verbose', qr/Filter: \(t.k <> \d+\)/, explained(log_verbose => 'on', log_settings => 'on'), @cases);
log_alike('analyze', qr/Limit .*actual time rows=2.00 loops=1/, explained(log_analyze => 'on', log_triggers => 'on'), @cases);
log_alike('json', qr/"Actual Rows": 2.00/, explained(log_format => 'json', log_analyze => 'on', log_timing => 'off'), @few_cases);
log_alike('xml', qr/<Filter>\(k &lt;&gt; \d+\)/, explained(log_format => 'xml'), @few_cases);
log_alike('yaml', qr/Query Parameters: "\$1 = '\d\d\.\.\.'/, explained(log_format => 'yaml', log_parameter_max_length => 2), @few_cases);
log_alike('buffers', qr/Buffers/, explained(map { ("log_$_" => 'on') } qw(analyze buffers wal)), $few_cases[0]);
log_alike('top level only', qr/SELECT page/, explained(log_nested_statements => 'off'), [ simple => 'SELECT page($1, $2)' ]);

{
	my ($session) = @{ explained(log_analyze => 'on', sample_rate => 0.5) };
	$session->warm('simple', 'SELECT v FROM t WHERE k = $1', [1], [2]);
	my @reports;
	my %count = $session->counted('executor_reuse',
		sub { @reports = map { report_of($session, 'simple', 'SELECT v FROM t WHERE k = $1', $_) } 1 .. 60 });
	my $logged = grep { $reports[ $_ - 1 ] =~ /rows=1.00 loops=1\).*\(k = $_\)/s } 1 .. 60;
	my $silent = grep { /\Av\d\z/ } @reports;
	ok($logged > 0 && $silent > 0 && $logged + $silent == 60, 'under sample_rate, a sampled execution has its own counts');
	is($count{hits}, 60, 'and all use one executor');
}

# What the server itself logs of parameters.
my @sessions = new_pair(
	client_min_messages => 'log',
	log_statement => 'all',
	log_min_duration_statement => 0,
	log_parameter_max_length_on_error => -1);
foreach my $library ('', 'auto_explain')
{
	$_->query_safe($library ? "LOAD '$library'" : '') foreach @sessions;
	log_alike("statements [$library]", qr/Parameters: \$1 = '\d+'$/m, \@sessions, @few_cases[ 0, 2, 1 ]);
	foreach my $way (qw(simple unnamed))
	{
		my $text = 'SELECT 1 / (k - KEY) FROM t WHERE k = $1';
		$sessions[0]->send_as($way, vary($way, $text)) foreach 1 .. 24;
		my @reports;
		my %count = $sessions[0]->counted('executor_reuse',
			sub { @reports = map { report_of($_, $way, $text =~ s/KEY/77/r =~ s/.*/\/* c *\/ $&;/r, 77) } @sessions });
		like($reports[1], $way eq 'simple' ? qr/division by zero/ : qr/zero.*portal with parameters: \$1 = '77'$/ms, "an error, $way");
		is("$count{hits} $reports[0]", "1 $reports[1]", 'of a kept executor has the same context');
	}
}

# A library that is loaded late meets the plans and the executors from before.
@sessions = new_pair(%logging);
foreach my $session (@sessions)
{
	$session->send_as($_->[0], vary(@$_)) foreach (@few_cases[ 0, 2 ]) x 24;
	$session->query_safe("LOAD 'auto_explain'");
}
log_alike('LOAD', qr/Filter: \(k <> \d+\)/, \@sessions, @few_cases);

# A library that we know does not vouch for one that was loaded before it.
declare_function($node, 'test_report_locations() RETURNS void');
my ($session) = new_pair();
my $by_key = 'SELECT v FROM t WHERE k = $1';
$session->query_safe("SELECT test_report_locations(); LOAD 'auto_explain'");
$session->warm('simple', $by_key, [1], [2]);
is($session->served('simple', $by_key, 3), 'v3 by bounded', 'a statement is served under an unknown hook');
like(report_of($session, 'simple', $by_key, 3), qr/constants at 26/, 'which still finds constants');

# The order of those that we know makes no difference.
my $folder = PostgreSQL::Test::Utils::tempdir();
copy($node->config_data('--pkglibdir') . '/test_abreast.so', "$folder/pgaudit.so") or die "copy: $!";
my @libraries = ('auto_explain', "$folder/pgaudit", 'pg_stat_statements');
foreach my $order ([ 0, 1, 2 ], [ 2, 1, 0 ], [ 1, 2 ])
{
	$node->append_conf('postgresql.conf',
		"shared_preload_libraries = '" . join(',', @libraries[@$order]) . "'\ntest_abreast.audit = on");
	$node->restart;
	log_alike("order @$order", qr/audit: 2 parameters/, [ new_pair(%logging) ], @few_cases);
}

done_testing();
