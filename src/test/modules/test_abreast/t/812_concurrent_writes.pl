
# Copyright (c) 2026, The Abreast Project

# A warm executor meets a row that another transaction is changing.  At each
# isolation level it must do as an ordinary one does, and be of use afterwards.

use strict;
use warnings FATAL => 'all';

use AbreastTest;
use Test::More;
use WireClient;

my $node = start_primary('main', 'plan_cache_mode = force_generic_plan', 'enable_seqscan = off', 'jit = off');
my $other = WireClient->new($node);
my $observer = WireClient->new($node);
$other->query_safe(
	q{CREATE TABLE account (id int PRIMARY KEY, n int CHECK (n >= 0));
	CREATE TABLE rate (id int PRIMARY KEY, r int);
	CREATE TABLE entry (id int REFERENCES account ON DELETE CASCADE);
	INSERT INTO rate SELECT g, g FROM generate_series(1, 9) g;
	CREATE TABLE share (id int PRIMARY KEY, n int CHECK (n >= 0)) PARTITION BY RANGE (id);
	CREATE TABLE share_low PARTITION OF share FOR VALUES FROM (0) TO (2);
	CREATE TABLE share_mid PARTITION OF share FOR VALUES FROM (2) TO (4);
	CREATE TABLE share_high (n int CONSTRAINT share_n_check CHECK (n >= 0), id int NOT NULL);
	ALTER TABLE share ATTACH PARTITION share_high DEFAULT});

my @statements = (
	'UPDATE account SET n = n + 1 WHERE id = $1 AND n < 50 RETURNING old.n, new.n',
	'UPDATE account SET n = n - 5 * r FROM rate WHERE rate.id = account.id AND account.id <= $1 RETURNING n',
	'UPDATE account SET n = n + (SELECT max(r) FROM rate) + v FROM (VALUES (1, 2), (2, 3)) x (i, v) WHERE id = i AND id <= $1',
	'DELETE FROM account WHERE id = $1 AND n IN (SELECT r * 10 FROM rate WHERE r < 3) RETURNING n',
	'INSERT INTO account VALUES ($1, 1) ON CONFLICT (id) DO UPDATE SET n = account.n * 2 RETURNING n',
	'INSERT INTO entry VALUES ($1)',
	'SELECT n, r FROM account JOIN rate USING (id) WHERE id <= $1 AND n < 50 ORDER BY id FOR UPDATE OF account',
	'WITH c AS MATERIALIZED (TABLE rate) UPDATE account SET n = n + r FROM c, unnest(ARRAY[1, $1]) i
	 WHERE c.id = i AND account.id = i RETURNING n, (SELECT count(*) FROM c)');

# These are on the partitioned table, where the rival that changes the key moves the row.
my @partitioned = (
	'UPDATE share SET id = id + 5, n = n + 1 WHERE id <= $1 + 1 AND n < 50 RETURNING old.*, new.*',
	'UPDATE share SET n = n - 5 * r FROM rate WHERE rate.id = share.id AND rate.id <= $1 RETURNING n',
	'WITH taken AS (SELECT id FROM share WHERE id <= $1 + 1 AND n < 50 ORDER BY id FOR UPDATE),
	 noted AS (INSERT INTO share SELECT id + 10, 0 FROM taken)
	 DELETE FROM share USING taken WHERE share.id = taken.id RETURNING n',
	'WITH w AS (INSERT INTO share VALUES ($1, 1) ON CONFLICT (id) DO UPDATE SET n = share.n * 2 RETURNING n) TABLE w');
my @rivals = (
	(map { "UPDATE account SET n = $_ WHERE id = (SELECT id FROM account WHERE id = 2 FOR UPDATE)" } 3, 20, 60),
	'UPDATE account SET id = 5 WHERE id = 2', 'DELETE FROM account WHERE id = 2');

sub reset_rows
{
	$other->query_safe('DELETE FROM account; INSERT INTO account VALUES (1, 10), (2, 10);
	                    DELETE FROM share; INSERT INTO share TABLE account');
	return;
}

# What happens when the statement has to wait for the rival, and in the next execution.
sub outcome
{
	my ($session, $level, $rival) = @_;
	my @run = (Bind('s', [2]), Execute(), Sync());

	# An error takes the executor with it, and the next may be slow to come.
	reset_rows();
	my $hits = session_count($session, qw(executor_reuse hits));
	$session->exchange(Close('S', 's'), Parse('s', $session->{text}, 23), Sync());
	$session->exchange(Query('BEGIN'));
	$session->exchange(Bind('s', [ $session->{text} =~ /share/ ? 2 : 1 ]), Execute(), Sync()), $session->exchange(Query('ROLLBACK; BEGIN')) foreach 1 .. 4;
	$session->query_safe('ROLLBACK');
	$session->{warm}++ if session_count($session, qw(executor_reuse hits)) - $hits >= 1;

	$other->query_safe("BEGIN; $rival");
	$session->query_safe("BEGIN ISOLATION LEVEL $level");
	print { $session->{socket} } @run;
	wait_for_event($observer, $session->{pid}, 'transactionid');
	$other->query_safe('COMMIT');
	my @replies = ($session->exchange(''), $session->exchange(Query('COMMIT')), $session->exchange(@run));
	return join ' / ', (map { error_of($_) . rows_of($_) } @replies),
	  $other->query_safe('SELECT * FROM account ORDER BY id; SELECT count(*) FROM entry; TABLE share ORDER BY id');
}

my ($on, $off) = map { WireClient->new($node, 'abreast.executor_reuse' => $_) } qw(on off);
$_->{pid} = $_->query_safe('SELECT pg_backend_pid()') foreach $on, $off;
my $cases = 0;
foreach my $text (@statements, @partitioned)
{
	my @its_rivals = $text =~ /share/ ? map { s/account/share/gr } @rivals : @rivals;

	$on->{text} = $off->{text} = $text;
	foreach my $level ('READ COMMITTED', 'REPEATABLE READ', 'SERIALIZABLE')
	{
		is_deeply([ map { outcome($on, $level, $_) } @its_rivals ], [ map { outcome($off, $level, $_) } @its_rivals ],
			"$level: $text");
		$cases += @rivals;
	}
}
is($on->{warm}, $cases, 'the executor was warm each time');

# The row that a cursor has locked is not the next cursor's.
reset_rows();
$on->query_safe(
	q{CREATE FUNCTION current_row(fetches bool) RETURNS int LANGUAGE plpgsql AS $$
	DECLARE c CURSOR FOR SELECT id FROM account ORDER BY id FOR UPDATE; k int;
	BEGIN OPEN c; IF fetches THEN FETCH c INTO k; END IF;
	UPDATE account SET n = n + 1 WHERE CURRENT OF c RETURNING n INTO k; CLOSE c; RETURN k; END $$});
is($on->query_safe('SELECT max(current_row(true)) FROM generate_series(1, 9)'), 19, 'WHERE CURRENT OF finds its row');
like(error_of($on->exchange(Query('SELECT current_row(false)'))), qr/not positioned/, 'and no earlier one');

# A cursor can stand on a row for which it has locked nothing.
$on->query_safe(
	q{CREATE FUNCTION change_current(place int, step int) RETURNS int LANGUAGE plpgsql AS $$
	DECLARE c CURSOR FOR SELECT 0 UNION ALL SELECT id FROM (SELECT id FROM account ORDER BY id FOR UPDATE) locked; k int;
	BEGIN OPEN c; FOR i IN 1 .. place LOOP FETCH c INTO k; END LOOP;
	IF step <> 0 THEN UPDATE account SET n = n + step WHERE CURRENT OF c RETURNING n INTO k; END IF;
	CLOSE c; RETURN k; END $$});
is($on->query_safe('SELECT max(change_current(2, 0)) FROM generate_series(1, 9)'), 1, 'cursors lock a row and leave it');
is($on->query_safe('SELECT change_current(1, 1) IS NULL'), 't', 'the next cursor, on a row of no table, changes none');

# Publishing all tables locks none, so it can commit while a write checks its privileges.
# The hooks turn off the self-check, which would raise the error by itself.
declare_function($node, 'test_watch_executor() RETURNS void');
$other->query_safe(
	q{CREATE TABLE keyless (n int); CREATE ROLE writers; CREATE ROLE clerk IN ROLE writers;
	GRANT ALL ON keyless TO writers});
foreach my $reuse (qw(on off))
{
	my $session = WireClient->new($node, 'abreast.executor_reuse' => $reuse);
	my $pid = $session->query_safe('SELECT pg_backend_pid()');
	$session->query_safe($_)
	  foreach 'SELECT test_watch_executor()', 'SET ROLE clerk', 'PREPARE publishing AS UPDATE keyless SET n = 1';
	$session->query_safe('EXECUTE publishing') foreach 1 .. 5;
	$other->query_safe($_) foreach 'GRANT pg_monitor TO clerk', 'BEGIN; LOCK pg_auth_members';
	print { $session->{socket} } Query('EXECUTE publishing');
	wait_for_event($observer, $pid, 'relation');
	$other->query_safe('CREATE PUBLICATION everything FOR ALL TABLES; COMMIT');
	like(error_of($session->exchange('')), qr/does not have a replica identity/,
		"a publication that commits as a write starts refuses it, with reuse $reuse");
	$other->query_safe('DROP PUBLICATION everything; REVOKE pg_monitor FROM clerk');
}

# COPY has a bare pointer to the table's descriptor while it plans the defaults.
# That must outlive a change to the table, and the executor that last counted it.
$other->query_safe(
	q{CREATE FUNCTION peek() RETURNS int LANGUAGE plpgsql IMMUTABLE
	AS 'BEGIN PERFORM pg_advisory_xact_lock_shared(1); PERFORM FROM loaded; RETURN 1; END';
	CREATE TABLE loaded (a int DEFAULT peek(), b int DEFAULT 2, c text);
	ALTER TABLE loaded ADD CONSTRAINT positive CHECK (a > 0) NOT VALID});
my $file = $node->basedir . '/loaded';
$other->query_safe("COPY (SELECT 'x') TO '$file'");
$on->query_safe('SELECT peek()') foreach 1 .. 5;
$other->query_safe('SELECT pg_advisory_lock(1)');
print { $on->{socket} } Query("COPY loaded (c) FROM '$file'; TABLE loaded");
wait_for_event($observer, $on->{pid}, 'advisory');
$other->query_safe($_) foreach 'ALTER TABLE loaded VALIDATE CONSTRAINT positive', 'SELECT pg_advisory_unlock(1)';
is(rows_of($on->exchange('')), '1|2|x', "a table's old descriptor lasts until the transaction ends");

# A column can be dropped with its type between a write's start and its first row.
$on->query_safe(
	q{CREATE TYPE mood AS ENUM ('glad'); CREATE TABLE moody (a int, b mood); INSERT INTO moody VALUES (1, 'glad');
	CREATE FUNCTION maybe_drop(a int) RETURNS int LANGUAGE plpgsql
	AS 'BEGIN IF a = 0 THEN DROP TYPE mood CASCADE; END IF; RETURN a; END'});
foreach my $write (q{UPDATE moody SET a = maybe_drop($1), b = 'glad'}, q{INSERT INTO moody VALUES (maybe_drop($1), 'glad')})
{
	$on->query_safe("PREPARE dropping (int) AS $write");
	$on->query_safe('EXECUTE dropping(1)') foreach 1 .. 5;
	like(error_of($on->exchange(Query('EXECUTE dropping(0)'))), qr/row type do not match/, "a dropped column fails $write");
	$on->query_safe('DEALLOCATE dropping');
}
$on->query_safe('DELETE FROM moody; INSERT INTO moody VALUES (1); PREPARE dropping (int) AS UPDATE moody SET a = maybe_drop($1) RETURNING a');
$on->query_safe('EXECUTE dropping(1)') foreach 1 .. 5;
is($on->query_safe('EXECUTE dropping(0)'), 0, 'but not a write that leaves the column alone');

done_testing();
