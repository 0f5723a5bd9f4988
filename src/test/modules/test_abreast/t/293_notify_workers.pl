
# Copyright (c) 2026, The Abreast Project

# Notifiers other than a client's plain transaction take their turns too.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib "$FindBin::RealBin/..";

use AbreastTest;
use Notifications;
use PostgreSQL::Test::Utils;
use Test::More;

my $TURN = 'AbreastNotifyTurn';

# Only the session that asks for it waits for the standby, which does not exist.
my $node = start_primary(
	'main', 'wal_level = logical',
	"synchronous_standby_names = 'absent'", 'synchronous_commit = local');
$node->safe_psql('postgres', 'CREATE DATABASE source');
$node->safe_psql(
	'source', q{
	CREATE TABLE copied (v text);
	CREATE PUBLICATION everything FOR ALL TABLES;
	SELECT pg_create_logical_replication_slot('copier', 'pgoutput')});
my $source = $node->connstr('source') =~ s/'/''/gr;
$node->safe_psql(
	'postgres', qq{
	CREATE TABLE t AS SELECT 'scanned' AS v;
	CREATE TABLE copied (v text);
	CREATE FUNCTION announce() RETURNS trigger LANGUAGE plpgsql
		AS 'BEGIN PERFORM pg_catalog.pg_notify(''c'', NEW.v); RETURN NULL; END';
	CREATE TRIGGER announce AFTER INSERT ON copied FOR EACH ROW EXECUTE FUNCTION announce();
	ALTER TABLE copied ENABLE ALWAYS TRIGGER announce;
	CREATE SUBSCRIPTION copier CONNECTION '$source' PUBLICATION everything
		WITH (create_slot = false, copy_data = false)});
my $find_worker = "SELECT pid FROM pg_stat_subscription WHERE pid IS NOT NULL";
$node->poll_query_until('postgres', "SELECT EXISTS ($find_worker)")
  or die 'timed out waiting until the apply worker runs';

my ($observer, $listener, $first, $leader, $caller) = map { Notifications->new($node) } 1 .. 5;
$listener->query_safe('LISTEN c');

$first->start("SET LOCAL synchronous_commit = on; INSERT INTO t VALUES ('first'); NOTIFY c, 'first'");
wait_for_event($observer, $first->{pid}, 'SyncRep');

$node->safe_psql('source', "INSERT INTO copied VALUES ('applied')");
wait_for_event($observer, $observer->query_safe($find_worker), $TURN);

# A parallel worker's own commit is not in the line, though its leader will be.
$leader->start("NOTIFY c, 'leader'; SET LOCAL debug_parallel_query = on; SELECT count(*) FROM t");
wait_for_event($observer, $leader->{pid}, $TURN);

$caller->start("DO 'BEGIN NOTIFY c, ''once''; COMMIT; NOTIFY c, ''never''; ROLLBACK; NOTIFY c, ''again''; END'");
wait_for_event($observer, $caller->{pid}, $TURN);

is($observer->query_safe('SELECT count(*) FROM copied'), 0, 'the applied row is not visible before its turn');
$observer->query_safe("SELECT pg_cancel_backend($first->{pid})");
$first->finish;
is($leader->finish . $caller->finish, '', 'the others commit');
is( $listener->heard_until('again'),
	'first applied leader once again',
	'an apply worker, a parallel query and a block that commits are heard in order');

$node->stop;
done_testing();
