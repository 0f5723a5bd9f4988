
# Copyright (c) 2026, The Abreast Project

# Unnamed statements whose literals and comments vary, as Rails sends them, keep
# their executors.

use strict;
use warnings FATAL => 'all';

use AbreastTest;
use PlanCacheClient;
use Test::More;
use WireClient;

srand(test_seed());
my $node = start_primary('main', 'abreast.direct_lookups = off', "shared_preload_libraries = 'pg_stat_statements'");
$node->safe_psql(
	'postgres', q{
	CREATE EXTENSION pg_stat_statements;
	CREATE TABLE users (id bigint PRIMARY KEY, name varchar, visits int) WITH (fillfactor = 20);
	INSERT INTO users SELECT g, 'user ' || g, g % 10 FROM generate_series(1, 3000) g;
	CREATE ROLE app;
	GRANT ALL ON users TO app;
	ANALYZE});
my $admin = WireClient->new($node);
my ($cached, $plain) = map { PlanCacheClient->new($node, role => 'app', %$_) } {},
  { 'abreast.plan_cache_entries' => 0, 'abreast.executor_reuse' => 'off' };

sub key { return 1 + int rand 3000; }

# A text with new literals and comments, and a value for each of its parameters.
sub vary
{
	my ($text) = @_;
	$text =~ s/KEY/key()/ge;
	$text =~ s/WORD/"'" . 'w' x (1 + rand 30) . "'"/ge;
	$text =~ s/COMMENT/"\/*action='" . 'a' x rand(30) . "'*\/"/ge;
	return ($text, $text =~ /\$1/ ? key() : (), $text =~ /\$2/ ? 1 : ());
}

sub reply_of
{
	my ($session, @arguments) = @_;
	$session->query_safe('BEGIN');
	my $reply = $session->send_as('unnamed', @arguments);
	$session->query_safe('ROLLBACK');
	return $reply;
}

foreach my $text (
	'SELECT "users".* FROM "users" WHERE "users"."id" = $1 AND "users"."name" != WORD LIMIT $2 COMMENT',
	'COMMENT SELECT "users".* FROM "users" WHERE "users"."id" = KEY LIMIT 1',
	'COMMENT SELECT "users"."name" FROM "users" WHERE "users"."id" = $1;',
	'COMMENT SELECT COUNT(*) FROM "users" WHERE "users"."id" IN (KEY, KEY, KEY) COMMENT;',
	'UPDATE "users" SET "visits" = COALESCE("visits", 0) + KEY WHERE "users"."id" = $1 RETURNING "visits" COMMENT',
	'UPDATE "users" SET "name" = ' . join(' || ', '"name"', ('WORD') x 16) . ' WHERE "id" = $1 RETURNING "name" COMMENT',
	'INSERT INTO "users" ("id", "name", "visits") VALUES (KEY + 3000, WORD, $1) RETURNING * COMMENT')
{
	my (@ours, @theirs);
	my $send = sub {
		foreach (1 .. shift)
		{
			my @arguments = vary($text);
			push @ours, reply_of($cached, @arguments);
			push @theirs, reply_of($plain, @arguments);
		}
	};
	$send->(24);
	my %count = $cached->counted('executor_reuse', sub { $send->(10) });
	is($count{hits}, 10, "it keeps its executor: $text");

	$admin->query_safe('REVOKE ALL ON users FROM app');
	$send->(1);
	like(error_of($ours[-1]), qr/^permission denied/, 'until it is forbidden');
	$admin->query_safe('GRANT ALL ON users TO app; ALTER TABLE users ALTER visits SET DEFAULT ' . key());
	$send->(2);
	is_deeply(\@ours, \@theirs, 'and its replies are those without the caches');
}

# Portals of one plan may be open at once, with other texts and other values.
foreach my $condition ('id = $1', 'id = $1 AND name <> WORD')
{
	my $text = "COMMENT UPDATE users SET visits = 0 WHERE $condition RETURNING id;";
	reply_of($cached, vary($text)) foreach 1 .. 24;
	my @bound = map { [ vary($text =~ s/COMMENT/'\/*' . 'c' x $_ . '*\/'/er) ] } 1, 40;
	my $reply;
	my %count = $cached->counted(
		'executor_reuse',
		sub {
			$admin->query_safe('SELECT pg_stat_statements_reset()');
			$reply = $cached->exchange(
				(map { (Parse('', $bound[$_][0]), Bind('', [ $bound[$_][1] ], portal => "p$_")) } 0, 1),
				Parse('', 'SELECT'), Execute('p1'), Execute('p0'), Sync());
		});
	is(rows_of($reply), "$bound[1][1]\n$bound[0][1]", "two portals have their own values, where $condition");
	is($count{hits}, 2, 'and use the kept executor in turn');
	like(
		$admin->query_safe("SELECT calls, query FROM pg_stat_statements WHERE query ~ '^UPDATE'"),
		qr/^2\|UPDATE .* RETURNING id$/, 'and each knows where it is in its text');
}

done_testing();
