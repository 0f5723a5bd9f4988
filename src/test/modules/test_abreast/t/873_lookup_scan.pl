
# Copyright (c) 2026, The Abreast Project

# All of a session's direct lookups use one scan and one slot.  None may find in
# them anything that an earlier one has left (DIRECT_LOOKUPS-8).

use strict;
use warnings FATAL => 'all';

use AbreastTest;
use List::Util qw(shuffle);
use SessionPair;
use Test::More;
use WireClient;

srand(test_seed());

my $node = start_primary(
	'main',
	'plan_cache_mode = force_generic_plan',
	'abreast.replan_generic = off',
	'jit = off',
	map { "enable_$_ = off" } qw(seqscan bitmapscan indexonlyscan sort));
my $admin = WireClient->new($node);
my $wide = join ', ', map { "${_}::int2 AS c$_" } 2 .. 1599;
$admin->query_safe(
	qq{CREATE TABLE item AS SELECT k, k % 3 AS kind, 'n' || k % 7 AS note, k / 500 AS lot FROM generate_series(1, 1500) k;
	CREATE INDEX ON item (k);
	CREATE INDEX ON item (kind DESC, note);
	CREATE INDEX ON item (lot);
	CREATE UNLOGGED TABLE brief AS SELECT 'b' || k AS name, k FROM generate_series(1, 600) k;
	CREATE INDEX ON brief (name);
	CREATE TABLE wide AS SELECT 1 AS k, $wide;
	ALTER TABLE wide ADD last text DEFAULT 'missing';
	CREATE INDEX ON wide (k)});

sub look { return (Bind($_[0], [ @_[ 1 .. $#_ ] ]), Execute()); }
sub hits { return session_count(shift, 'direct_lookups', 'hits'); }

# Prepare a statement, and run it until it is a lookup.
sub prepare
{
	my ($client, $name, $text, @values) = @_;
	my $error = error_of($client->exchange(Parse($name, $text), (look($name, @values)) x 5, Sync()));
	die "$name: $error" if $error;
	return;
}

# Each kind of scan, after each other kind.
my $pair = SessionPair->new($node, { 'abreast.direct_lookups' => [ 'on', 'off' ] });
my ($on, $off) = @{ $pair->{sessions} };
$pair->compare(Query('CREATE TEMP TABLE mine AS SELECT generate_series(1, 500)::int8 AS k; CREATE INDEX ON mine (k)'));
my %scans = (
	one => [ 'SELECT note FROM item WHERE k = $1', 7 ],
	null => [ 'SELECT note FROM item WHERE k = $1', undef ],
	contradictory => [ 'SELECT k FROM item WHERE k > $1 AND k < $2 AND k = $3', 5, 9, 20 ],
	eight_keys => [ 'SELECT k FROM item WHERE ' . join(' AND ', map { "k < \$$_" } 1 .. 8), 5 .. 12 ],
	no_keys => ['SELECT k FROM item ORDER BY k LIMIT 400'],
	backwards => [ 'SELECT k FROM item WHERE k < $1 ORDER BY k DESC LIMIT 5', 900 ],
	posting_list => [ 'SELECT k FROM item WHERE lot = $1 LIMIT 9', 1 ],
	skip => [ 'SELECT k FROM item WHERE note = $1', 'n3' ],
	stopped_skip => [ 'SELECT k FROM item WHERE note > $1 ORDER BY kind LIMIT 2', 'n4' ],
	unlogged => [ 'SELECT k FROM brief WHERE name > $1 LIMIT 3', 'b3' ],
	temporary => [ 'SELECT k FROM mine WHERE k > $1 LIMIT 3', 17 ],
	wide => [ 'SELECT last, c1599, c2 FROM wide WHERE k = $1', 1 ]);
my @names = sort keys %scans;
my %look = map { $_ => join '', look($_, @{ $scans{$_} }[ 1 .. $#{ $scans{$_} } ]) } @names;
foreach my $client ($on, $off)
{
	prepare($client, $_, @{ $scans{$_} }) foreach @names;
}
my $hits = hits($on);
foreach my $first (shuffle @names)
{
	$admin->query_safe('DELETE FROM item WHERE k % 29 = ' . int(rand 29) . '; UPDATE brief SET name = name || 0 WHERE k % 50 = 0');
	$pair->compare($look{$first}, $look{$_}, Sync()) foreach shuffle @names;
}
is($pair->{differences}, 0, 'each kind of scan gives the same rows after each other kind');
cmp_ok(hits($on) - $hits, '>=', 2 * @names * @names - @names, 'and they were lookups');
cmp_ok($on->query_safe(q{SELECT count(*) FROM pg_backend_memory_contexts WHERE name = 'Direct lookups'' scan'}),
	'<=', 1, 'at most one scan is kept');

# The first lookup's snapshot is still there when the second runs.
$admin->query_safe('CREATE TABLE counter AS SELECT 1 AS k, 0 AS n; CREATE INDEX ON counter (k)');
prepare($on, 'n', 'SELECT n FROM counter WHERE k = $1', 1);
$on->query_safe('BEGIN');
foreach my $n (1 .. 3)
{
	$on->query_safe("DECLARE c$n CURSOR FOR SELECT n FROM counter");
	$admin->query_safe("UPDATE counter SET n = $n");
	is(rows_of($on->exchange(look('n', 1), Close('P', ''), Sync())), $n, 'a lookup has its own snapshot');
}
$on->query_safe('COMMIT');

# How many of an index's entries each of two executions reads.
sub entries_read
{
	my ($client, $index, @look) = @_;
	my $read = "SELECT pg_stat_get_xact_tuples_returned('$index'::regclass)";
	$client->query_safe('BEGIN');
	my @counts = $client->query_safe($read);
	foreach (1, 2)
	{
		$client->exchange(@look, Close('P', ''), Sync());
		push @counts, $client->query_safe($read);
	}
	$client->query_safe('COMMIT');
	return join ' ', map { $counts[$_] - $counts[ $_ - 1 ] } 1, 2;
}

foreach my $case ([ 'logged', '', 'LIMIT 1', '21 1' ], [ 'whole', '', '', '30 10' ], [ 'unlogged', 'UNLOGGED', 'LIMIT 1', '21 1' ])
{
	my ($name, $kind, $limit, $expected) = @$case;
	$admin->query_safe("CREATE $kind TABLE $name AS SELECT generate_series(1, 30) AS k; CREATE INDEX ${name}_k ON $name (k)");
	prepare($on, "dead_$name", "SELECT k FROM $name WHERE k > \$1 $limit", 0);
	$admin->query_safe("DELETE FROM $name WHERE k <= 20");
	$hits = hits($on);
	is(entries_read($on, "${name}_k", look("dead_$name", 0)), $expected, "$name: a scan marks the dead entries that it meets");
	is(hits($on), $hits + 2, 'and was a lookup');
}

# These rows do not fit in the socket, so the scan waits until they are read.
# Each one's value is toasted, so the scan hears of changes between rows.
$admin->query_safe(
	q{CREATE TABLE bulk (k int PRIMARY KEY, pad text STORAGE EXTERNAL);
	INSERT INTO bulk SELECT k, repeat('x', 20000) FROM generate_series(1, 200) k;
	ALTER TABLE bulk ADD later text DEFAULT 'missing', ADD CONSTRAINT positive CHECK (k > 0) NOT VALID});
my $pid = $on->query_safe('SELECT pg_backend_pid()');
prepare($on, 'bulk', 'SELECT pad, later FROM bulk WHERE k < $1', 0);

sub while_scanning
{
	my ($command) = @_;
	print { $on->{socket} } look('bulk', 1000), Sync();
	wait_for_event($admin, $pid, 'ClientWrite');
	$admin->query_safe($command);
	return $on->exchange;
}

like(error_of(while_scanning("SELECT pg_cancel_backend($pid)")), qr/due to user request/, 'a scan is cancelled on a page');
is(rows_of($on->exchange($look{wide}, Sync())), 'missing|1599|2', 'and the next one has none of its pins');

# The type cache drops its reference to the descriptor after the relcache does.
$on->query_safe('SELECT row_to_json(bulk) IS NULL FROM bulk WHERE k = 1');
$hits = hits($on);
ok(rows_of(while_scanning('ALTER TABLE bulk VALIDATE CONSTRAINT positive')) eq join("\n", ('x' x 20000 . '|missing') x 200),
	"a scan outlasts a change of its table's descriptor");
is(hits($on), $hits + 1, 'and was a lookup');

# A standby trusts no mark on a dead entry, and makes none until it is promoted.
$admin->query_safe('CREATE TABLE copied AS SELECT generate_series(1, 30) AS k; CREATE INDEX copied_k ON copied (k)');
$admin->query_safe('DELETE FROM copied WHERE k <= 20');
my $standby = start_standby($node, 'standby');
my $reader = WireClient->new($standby);
prepare($reader, 's', 'SELECT k FROM copied WHERE k > $1', 0);
is(entries_read($reader, 'copied_k', look('s', 0)), '30 30', 'a standby reads the dead entries each time');
$standby->promote;
is(entries_read($reader, 'copied_k', look('s', 0)), '30 10', 'until it is promoted');
cmp_ok(hits($reader), '>=', 4, 'those were lookups');

ok(!$node->log_contains('WARNING') && !$standby->log_contains('WARNING'), 'no resource has leaked');

done_testing();
