
# Copyright (c) 2026, The Abreast Project

# Tenants, by role and by schema, send the same texts through a session with the
# caches and one without, while their rights change.  The replies must be the
# same, byte for byte.

use strict;
use warnings FATAL => 'all';

use AbreastTest;
use PostgreSQL::Test::Utils;
use SessionPair;
use Test::More;
use WireClient;

srand(test_seed());
my $rounds = $ENV{ABREAST_ROUNDS} // 14;
my @tenants = map { "t$_" } 0 .. 4;

my $node = start_primary('main', 'abreast.plan_cache_check = off');
my $admin = WireClient->new($node);
$admin->query_safe("CREATE ROLE $_") foreach @tenants, qw(keeper auditors);
$admin->query_safe(
	q{CREATE TABLE orders (id int PRIMARY KEY, tenant name, note text, secret text);
	INSERT INTO orders SELECT g, 't' || g % 5, 'n', 's' || g FROM generate_series(1, 2000) g;
	ALTER TABLE orders ENABLE ROW LEVEL SECURITY, OWNER TO keeper;
	CREATE POLICY own ON orders USING (tenant = current_user);
	CREATE POLICY audit ON orders FOR SELECT TO auditors USING (id % 2 = 0);
	GRANT SELECT (id, tenant, note), UPDATE (note) ON orders TO PUBLIC;
	GRANT SELECT (secret) ON orders TO t0, t1, t2;

	CREATE VIEW barrier WITH (security_barrier) AS SELECT * FROM orders WHERE tenant = current_user;
	CREATE VIEW invoker WITH (security_invoker) AS SELECT id, tenant FROM orders;
	ALTER VIEW barrier OWNER TO keeper;
	GRANT SELECT ON barrier, invoker TO PUBLIC;

	CREATE FUNCTION definer(n int) RETURNS name STABLE SECURITY DEFINER LANGUAGE plpgsql
	  AS 'BEGIN RETURN (SELECT tenant FROM public.orders WHERE id = n); END';
	ALTER FUNCTION definer OWNER TO t1;

	-- Only a role that may see the statistics knows that half of the amounts are 0.
	CREATE TABLE ledger (id int, amount numeric);
	INSERT INTO ledger SELECT g, g % 2 * g FROM generate_series(1, 4000) g;
	CREATE INDEX ON ledger (amount, id DESC);
	ALTER TABLE ledger ENABLE ROW LEVEL SECURITY, OWNER TO t0;
	CREATE POLICY everyone ON ledger USING (true);
	GRANT SELECT ON ledger TO PUBLIC;
	CREATE INDEX ON ledger (id);
	CREATE TABLE items AS SELECT 1 AS id, 'public' AS label;
	GRANT SELECT ON items TO PUBLIC});

# Each schema's table has its own rows, and its own layout.
$admin->query_safe(
	"CREATE SCHEMA $_ AUTHORIZATION $_;
	CREATE TABLE $_.items (" . (/[024]/ ? 'id int PRIMARY KEY, label text' : 'label varchar, id bigint UNIQUE') . ");
	INSERT INTO $_.items (id, label) SELECT g, '$_ ' || g FROM generate_series(1, 600) g;
	ALTER TABLE $_.items OWNER TO $_") foreach @tenants;
$admin->query_safe('ANALYZE');

my $pair = SessionPair->new($node,
	{ 'abreast.plan_cache_entries' => [ 'on', 'off' ], 'abreast.executor_reuse' => [ 'on', 'off' ] });

sub pick { return $_[ rand @_ ]; }

my $by_statistics = 'SELECT id FROM ledger WHERE amount = $1::numeric LIMIT 1';
my @texts = (
	'SELECT id, tenant FROM orders WHERE id = $1',
	'SELECT secret FROM orders WHERE id = $1',
	"UPDATE orders SET note = 'n' WHERE id = \$1 RETURNING tenant",
	'SELECT secret FROM barrier WHERE id = $1',
	'SELECT tenant FROM invoker WHERE id = $1',
	'SELECT definer($1), tenant FROM orders WHERE id = $1 + 1',
	'SELECT * FROM items WHERE id = $1',
	$by_statistics);

my %prepared;

sub send_as
{
	my ($way, $text, $value) = @_;
	return $pair->compare(Query($text =~ s/\$1/$value/gr)) if $way eq 'simple';
	my $name = $way eq 'unnamed' ? '' : $prepared{$text};
	my @parse = $name ? () : Parse($name //= $prepared{$text} = 's' . keys %prepared, $text, 23);
	return $pair->compare(@parse, Bind($name, [$value]), Describe(), Execute(), Sync());
}

# A tenant is a role alone, a schema alone, or a role whose schema "$user" finds.
my %tenancies = (
	role => 'SET search_path = public; SET ROLE %s',
	schema => 'RESET ROLE; SET search_path = %s, public',
	both => 'RESET search_path; SET ROLE %s');

sub become
{
	my ($tenant, $tenancy) = @_;
	$pair->compare(Query(sprintf $tenancies{$tenancy}, $tenant));
	return;
}

# Each change is tried with a statement whose answer it alters, for t1 at least.
my @changes = (
	[ 0, 'ALTER ROLE t1 BYPASSRLS', 'ALTER ROLE t1 NOBYPASSRLS' ],
	[ 0, 'GRANT auditors TO t1', 'REVOKE auditors FROM t1' ],
	[ 1, 'REVOKE SELECT (secret) ON orders FROM t1', 'GRANT SELECT (secret) ON orders TO t1' ],
	[ 2, 'GRANT keeper TO t1', 'REVOKE keeper FROM t1' ],
	[ 2, 'ALTER TABLE orders OWNER TO t1', 'ALTER TABLE orders OWNER TO keeper; GRANT SELECT (secret) ON orders TO t1' ],
	[ 3, 'ALTER VIEW barrier OWNER TO t3', 'ALTER VIEW barrier OWNER TO keeper' ],
	[ 4, 'ALTER VIEW invoker SET (security_invoker = off)', 'ALTER VIEW invoker SET (security_invoker)' ],
	[ 4, 'ALTER POLICY own ON orders USING (tenant <> current_user)', 'ALTER POLICY own ON orders USING (tenant = current_user)' ],
	[ 5, 'ALTER FUNCTION definer OWNER TO t2', 'ALTER FUNCTION definer OWNER TO t1' ],
	[ 5, 'REVOKE ALL ON FUNCTION definer FROM PUBLIC', 'GRANT ALL ON FUNCTION definer TO PUBLIC' ],
	[ 6, 'ALTER SCHEMA t1 OWNER TO t2', 'ALTER SCHEMA t1 OWNER TO t1' ],
	[ 6, 'ALTER TABLE t1.items RENAME TO gone', 'ALTER TABLE t1.gone RENAME TO items' ],
	[ 6, 'ALTER TABLE t1.items OWNER TO t2', 'ALTER TABLE t1.items OWNER TO t1' ],
	[ 7, 'ALTER TABLE ledger OWNER TO t1', 'ALTER TABLE ledger OWNER TO t0' ]);

my ($on) = @{ $pair->{sessions} };
sub plan_hits { return session_count($on, qw(plan_cache_entries bounded_hits)) + session_count($on, qw(plan_cache_entries estimate_hits)); }

my @unserved;
foreach my $round (0 .. $rounds - 1)
{
	my ($index, @steps) = @{ $changes[ $round % @changes ] };
	my $text = $texts[$index];
	my $way = pick(qw(simple unnamed));
	my $before = plan_hits();

	foreach my $step (undef, @steps)
	{
		$admin->query_safe($step) if $step;
		foreach my $visit (1 .. ($step ? 4 : 6))
		{
			foreach my $tenant (@tenants)
			{
				become($tenant, $text !~ /items/ ? 'role' : $visit % 3 ? 'both' : 'schema');
				send_as($way, $text, $index == 7 ? 0 : 1 + int rand 20) foreach 1 .. 4;
				send_as('prepared', $text, 1 + int rand 20) if $index != 7;
			}
		}
	}
	$pair->compare(Query('RESET ALL; RESET ROLE'));
	push @unserved, $text if plan_hits() - $before < 30;
	last if $pair->{differences};
}

is($pair->{differences}, 0, 'the replies are the same');
is_deeply(\@unserved, [], 'each statement was served by remembered plans');

my @found = map { become($_, 'role'); rows_of(send_as('simple', $by_statistics, 0)) } qw(t0 t1);
isnt($found[0], $found[1], 'a plan that follows from statistics is only for a role that may see them');

$pair->is_used([qw(plan_cache_entries shortcuts)], $rounds);
$pair->is_used([qw(executor_reuse hits)], 30 * $rounds);

done_testing();
