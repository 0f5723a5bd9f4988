
# Copyright (c) 2026, The Abreast Project

# Hundreds of weak relation locks stay in a backend's slots, and behave as in stock.

use strict;
use warnings FATAL => 'all';

use AbreastTest;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_primary('main', 'max_prepared_transactions = 2', 'deadlock_timeout = 10ms');
$node->safe_psql(
	'postgres', q{
	CREATE TABLE parent (k int) PARTITION BY LIST (k);
	SELECT format('CREATE TABLE part%s PARTITION OF parent FOR VALUES IN (%1$s)', g) FROM generate_series(1, 400) g \gexec
	SELECT format('CREATE TABLE strong%s ()', g) FROM generate_series(1, 40) g \gexec
	CREATE FUNCTION fill_lock_table() RETURNS int LANGUAGE plpgsql AS $$
	DECLARE
		taken int := 0;
	BEGIN
		LOOP
			PERFORM pg_advisory_lock(taken + 1);
			taken := taken + 1;
		END LOOP;
	EXCEPTION WHEN out_of_memory THEN
		RETURN taken;
	END$$});

my ($observer, $holder, $other) = map { open_session($node) } 1 .. 3;
my $lock_all = 'LOCK parent IN ACCESS SHARE MODE';
my $strong = join ', ', map { "strong$_" } 1 .. 40;

# How many of a session's locks on our tables are in slots, and how many in the shared table.
sub places
{
	my ($pid) = @_;
	return $observer->query_safe(
		"SELECT count(*) FILTER (WHERE fastpath), count(*) FILTER (WHERE NOT fastpath) FROM pg_locks
		 WHERE relation >= 16384 AND locktype = 'relation' AND granted AND pid IS NOT DISTINCT FROM $pid");
}

sub places_after
{
	my ($statement) = @_;
	$holder->query_safe("BEGIN; $statement");
	my $places = places($holder->{pid});
	$holder->query_safe('ROLLBACK');
	return $places;
}

# Runs a statement that may fail, and returns its error.
sub error_of
{
	my ($session, $statement) = @_;
	$session->query($statement);
	my $error = $session->{stderr};
	$session->{stderr} = '';
	return $error;
}

is(places_after($lock_all), '401|0', 'all the locks of 400 partitions have slots');
is(session_count($holder, 'fast_path_lock_slots', 'group_full'), 0, 'and no group was full');

is(scalar(grep { places_after("LOCK part$_ IN ACCESS SHARE MODE") ne '1|0' } 1 .. 400),
	0, 'pg_locks shows a lone lock, whichever group has it');

# Stock would put all of these into one group.
my $spaced = $observer->query_safe(
	q{SELECT string_agg(relname, ', ') FROM pg_class WHERE relname ~ '^part' AND oid::int % 16 = 0});
my $count = split /,/, $spaced;

# A strong lock finds a weak one in any group.
$holder->query_safe("BEGIN; $lock_all");
like(error_of($other, "BEGIN; LOCK part$_ NOWAIT; ROLLBACK"), qr/could not obtain lock/, "part$_ is locked")
  foreach 1, 137, 400;
is(places($holder->{pid}), '398|3', 'only those locks moved to the shared table');

# Either session may be the one that finds the deadlock.
$other->query_safe('BEGIN; LOCK strong1');
start_query($other, 'LOCK part200; ROLLBACK');
wait_for_event($observer, $other->{pid}, 'relation');
is($observer->query_safe("SELECT pg_blocking_pids($other->{pid})"), "{$holder->{pid}}", 'a waiter knows its blocker');
like(error_of($holder, 'LOCK strong1 IN ACCESS SHARE MODE; ROLLBACK') . error_of($other, ''),
	qr/deadlock detected/, 'a deadlock through a slot is found');
cmp_ok(session_count($holder, 'fast_path_lock_slots', 'beside_strong_lock'), '>', 0, 'a weak lock beside a strong one is counted');

# Two-phase commit
$holder->query_safe("BEGIN; $lock_all; LOCK $strong; PREPARE TRANSACTION 'p'");
is(places('NULL'), '0|441', 'a prepared transaction has all its locks in the shared table');
like(error_of($other, "BEGIN; LOCK strong7 IN ACCESS SHARE MODE NOWAIT; ROLLBACK"),
	qr/could not obtain lock/, 'and keeps weak locks out of the slots');
$holder->query_safe("COMMIT PREPARED 'p'");
$holder->query_safe("BEGIN; $lock_all; PREPARE TRANSACTION 'p'; COMMIT PREPARED 'p';" x 20);
is(places_after($lock_all), '401|0', 'the slots are free after many prepared transactions');

# Leave room in the shared table for only some of the locks.
$holder->query_safe("BEGIN; $lock_all; LOCK $strong");
$other->query_safe(
	'SELECT count(pg_advisory_unlock(g)) FROM generate_series(1, least(fill_lock_table(), 200)) g');
like(error_of($holder, "PREPARE TRANSACTION 'p'"), qr/out of shared memory/, 'PREPARE can run out of room half way');
$other->query_safe('SELECT pg_advisory_unlock_all()');
is(places($holder->{pid}) . ' ' . places('NULL'), '0|0 0|0', 'it leaves no lock behind');
is(places_after("$lock_all; LOCK $strong IN ACCESS SHARE MODE"), '441|0', 'and no table that cannot use a slot');

sub restart
{
	my @settings = @_;
	$_->quit foreach $observer, $holder, $other;
	$node->append_conf('postgresql.conf', join "\n", @settings);
	$node->restart;
	($observer, $holder, $other) = map { open_session($node) } 1 .. 3;
	return;
}

restart('abreast.fast_path_lock_slots = 256');
cmp_ok($count, '>', 16, 'more than a group of tables have OIDs that are multiples of 16');
is(places_after("LOCK $spaced IN ACCESS SHARE MODE"), "$count|0", 'they spread over 16 groups');

restart('abreast.fast_path_lock_slots = 1', 'max_locks_per_transaction = 16');
is(places_after($lock_all), '16|385', 'one group works');

restart('max_locks_per_transaction = 2048');
is(places_after($lock_all), '401|0', 'max_locks_per_transaction can still raise the number');

restart('abreast.fast_path_lock_slots = 0', 'max_locks_per_transaction = 64');
is(places_after($lock_all), '64|337', "0 gives stock's number of slots");
cmp_ok(session_count($holder, 'fast_path_lock_slots', 'group_full'), '>=', 337, 'and the overflow is counted');
is(places_after("LOCK $spaced IN ACCESS SHARE MODE"), '16|' . ($count - 16), "and stock's groups");

done_testing();
