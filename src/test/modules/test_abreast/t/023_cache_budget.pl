
# Copyright (c) 2026, The Abreast Project

# The budget that the caches of all sessions share, shown with kept executors.

use strict;
use warnings FATAL => 'all';

use AbreastTest;
use PostgreSQL::Test::Utils;
use Test::More;
use WireClient;

use constant MB => 1024 * 1024;

my $node = start_primary('main', 'abreast.plan_cache_entries = 0', 'plan_cache_mode = force_generic_plan');
$node->safe_psql('postgres', 'CREATE TABLE wide AS SELECT 1 AS k, ' . join ', ', map { "$_ AS c$_" } 1 .. 400);

# This session makes no claim of its own.
my $monitor = WireClient->new($node, 'abreast.statement_cache_size' => 0);

sub server { return $monitor->query_safe("SELECT $_[0] FROM abreast_cache_budget"); }
sub comes_true { return $node->poll_query_until('postgres', "SELECT $_[0] FROM abreast_cache_budget"); }
sub bytes { return $_[0]->query_safe('SELECT abreast_statement_cache_bytes()'); }
sub count { return session_count($_[0], 'statement_cache_size', $_[1]); }

# Run each of these statements often enough for it to want an executor.
sub run
{
	my ($client, @numbers) = @_;
	my @messages;
	foreach my $n (@numbers)
	{
		my @parse = $client->{has}{$n}++ ? () : Parse("s$n", 'SELECT k + 1, * FROM wide WHERE k = 0');
		push @messages, @parse, (Bind("s$n", []), Execute()) x (@parse ? 3 : 1);
	}
	my $error = error_of($client->exchange(@messages, Sync()));
	die $error if $error;
	return;
}

sub set_budget
{
	my ($megabytes) = @_;
	$monitor->query_safe("ALTER SYSTEM SET abreast.statement_cache_budget = '${megabytes}MB'");
	$node->reload;
	comes_true("budget_bytes = $megabytes * 1024 * 1024") or die 'the budget was not reloaded';
	return;
}

is(server('budget_bytes'), 30 * 8 * MB, 'the default budget follows max_connections');

my $first = WireClient->new($node);
run($first, 1);
my $each = bytes($first);
sub worth { return 1 .. $_[0] * MB / $each; }

run($first, worth(12));
cmp_ok(bytes($first), '>', 11 * MB, 'with no limit set, a session grows beyond 8 MB');
cmp_ok(count($first, 'grants'), '<=', 13, 'in large steps');
my @before = (count($first, 'grants'), server('granted_bytes'));
run($first, worth(12));
is_deeply([ count($first, 'grants'), server('granted_bytes') ], \@before, 'which hits do not take');

$first->query_safe("SET abreast.statement_cache_size = '8MB'");
run($first, worth(12));
cmp_ok(bytes($first), '<=', 8 * MB, 'a limit that is set is hard, even if it is 8 MB');
ok(comes_true('granted_bytes <= 10 * 1024 * 1024'), 'and a grant that is not used goes back');

$first = WireClient->new($node, 'abreast.statement_cache_size' => '20MB');
run($first, worth(12));
cmp_ok(bytes($first), '>', 11 * MB, 'a higher one holds too');
ok(comes_true('granted_bytes <= 2 * 1024 * 1024'), 'and what it adds is not taken from the default budget');

# An idle session reads no configuration file.
set_budget(8);
ok(comes_true('used_bytes <= 7 * 1024 * 1024'), 'a budget that is set binds even that session, while it is idle');
$first->query_safe('SET abreast.statement_cache_size = -1');
cmp_ok(bytes($first), '>', 6 * MB, 'which may keep all but the reserve');

# From here on the first session is idle.
my $second = WireClient->new($node);
run($second, worth(6));
cmp_ok(bytes($second), '>', MB / 2, 'a newcomer has the reserve at once');
foreach my $round (1 .. 4)
{
	last if bytes($second) > 3 * MB;
	comes_true('granted_bytes <= 7 * 1024 * 1024') or last;
	run($second, map { 100 * $round + $_ } worth(2));
}
cmp_ok(bytes($second), '>', 3 * MB, 'and then its share, from a session that is idle');
cmp_ok(count($first, 'recalled'), '>', 0, 'which counts what it has given up');
cmp_ok(bytes($first), '>', 3 * MB, 'and keeps its own share');

my @crowd = map { WireClient->new($node) } 1 .. 6;
my $sound = 1;
foreach my $n (worth(2))
{
	foreach my $client (@crowd)
	{
		run($client, $n);
		$sound &&= server('granted_bytes <= budget_bytes') eq 't';
	}
}
ok($sound, 'sessions that each want more than their share never exceed the budget');
is(server('sessions'), 8, 'each of them counts, even if it was refused');
cmp_ok(count($crowd[-1], 'refusals'), '>', 0, 'and some were');
ok(comes_true('used_bytes <= granted_bytes AND granted_bytes <= budget_bytes'), 'the grants cover all that is held');

# The last two are ended in the middle of a transaction.
@crowd = ();
$_->query_safe('BEGIN') foreach $first, $second;
$monitor->query_safe(
	"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE state = 'idle in transaction'");
ok(comes_true('granted_bytes + used_bytes + sessions = 0'), 'sessions that end, by FATAL too, leave nothing');

$first = WireClient->new($node);
run($first, worth(6));
$first->query_safe('BEGIN');
set_budget(4);
ok(comes_true('granted_bytes BETWEEN 1 AND budget_bytes'), 'a lower budget reaches one that is idle in a transaction');

done_testing();
