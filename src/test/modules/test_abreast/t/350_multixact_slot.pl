
# Copyright (c) 2026, The Abreast Project

# A kept MultiXact slot holds the horizon back exactly when stock's slot would,
# in each window between its owner and a scan.

use strict;
use warnings FATAL => 'all';

use AbreastTest;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_primary(
	'main',
	'max_connections = 12',
	'max_prepared_transactions = 1');
$node->safe_psql('postgres',
	'CREATE TABLE own AS SELECT 0 AS n; CREATE TABLE locked (k int)');

my ($observer, $owner, $scanner);
my $serial = 0;
my $update = 'UPDATE own SET n = n + 1';

sub connect_all
{
	($observer, $owner, $scanner) = map { open_session($node) } 1 .. 3;
	$_->set_query_timer_restart foreach $observer, $owner, $scanner;
	return;
}

sub restart
{
	$_->quit foreach $observer, $owner, $scanner;
	$node->restart;
	connect_all();
	return;
}

sub count { return session_count($_[0], 'commits', $_[1]); }

# Make one MultiXact, of a transaction and its child.
sub make_multixact
{
	my $row = 'FROM locked WHERE k = ' . ++$serial;
	$observer->query_safe("INSERT INTO locked VALUES ($serial)");
	$observer->query_safe(
		"BEGIN; SELECT $row FOR SHARE; SAVEPOINT s; SELECT $row FOR UPDATE; COMMIT"
	);
	return;
}

# A new table's relminmxid is the result of a scan.
sub new_table { return 'probe' . ++$serial; }

sub age_of
{
	my ($table) = @_;
	return $observer->query_safe(
		"SELECT mxid_age(relminmxid) FROM pg_class WHERE relname = '$table'");
}

# How many MultiXacts a scan finds to be possibly running.
sub held_back
{
	my $table = new_table();
	$scanner->query_safe("CREATE TABLE $table ()");
	return age_of($table);
}

# Leave the owner's slot as the only one that is kept.
sub keep_slot
{
	make_multixact();
	held_back();
	$owner->query_safe($update);
	return;
}

# The owner is in a transaction that has updated its row.
sub check_protected
{
	my ($case) = @_;
	is(held_back(), 0, "$case: older MultiXacts are not held back");
	make_multixact();
	is(held_back(), 1, "$case: a later one is");
	$owner->query_safe('COMMIT');
	is(held_back(), 0, "$case: until the transaction ends");
	return;
}

connect_all();

$owner->query_safe($update) foreach 1 .. 5;
is(count($owner, 'slots_set'), 1, 'only the first transaction sets the slot');
is(count($owner, 'slots_reused'), 4, 'the others reuse it');
$owner->query_safe("BEGIN; $update");
check_protected('a reused slot');

keep_slot();
make_multixact();
my $revoked = count($scanner, 'slots_revoked');
is(held_back(), 0, 'an idle backend holds nothing back');
is(count($scanner, 'slots_revoked'), $revoked + 1, 'its slot is revoked');
$owner->query_safe("BEGIN; $update");
check_protected('a revoked slot');

keep_slot();
make_multixact();
$owner->query_safe("BEGIN; $update");
check_protected('a slot that is out of date');

# Reading a MultiXact scans the slots too, and the reader keeps the result.
my $reader = open_session($node);
keep_slot();
make_multixact();
$reader->query_safe(
	"BEGIN; SELECT FROM locked, pg_get_multixact_members(xmax) WHERE k = $serial"
);
is(held_back(), 0, 'a reader of a MultiXact is not held back by a kept slot');
make_multixact();
is(held_back(), 1, 'but holds back later ones');
$reader->query_safe('COMMIT');
is(held_back(), 0, 'until it ends');
$reader->quit;

# A prepared transaction takes the slot over only if it has used it (COMMIT-4).
foreach my $case ([ 'INSERT INTO locked VALUES (0)', 0 ], [ $update, 1 ])
{
	my ($statement, $held) = @$case;
	keep_slot();
	$owner->query_safe("BEGIN; $statement; PREPARE TRANSACTION 'p'");
	make_multixact();
	is(held_back(), $held, "prepared $statement holds back $held");
	restart();
	is(held_back(), $held, 'and the same after a restart');
	$owner->query_safe("COMMIT PREPARED 'p'");
	is(held_back(), 0, 'and nothing once it is committed');
}

# Backend numbers are handed out in turn, so a new session soon gets a kept slot.
my $inherited = 0;
for (1 .. 50)
{
	$owner->quit;
	$owner = open_session($node);
	$owner->set_query_timer_restart;
	$owner->query_safe("BEGIN; $update");
	last if $inherited = count($owner, 'slots_reused');
	$owner->query_safe('COMMIT');
}
is($inherited, 1, "a new backend reuses its predecessor's slot");
check_protected('an inherited slot');

SKIP:
{
	skip 'injection points are not supported by this build', 1
	  unless have_injection_points();

	# A scan runs while the owner is taking its slot back.
	foreach my $case ([ 'before', 0 ], [ 'after', 1 ])
	{
		my ($when, $held) = @$case;
		my $point = "abreast-member-slot-$when-reuse";
		keep_slot();
		$owner->query_safe('BEGIN');
		pause_at($observer, $owner, $point, $update);
		make_multixact();
		is(held_back(), $held, "a scan $when the reuse holds back $held");
		resume($observer, $owner, $point);
		check_protected("a scan $when the reuse");
	}

	# The owner starts a transaction while a scan is revoking its slot.
	foreach my $case ([ 'before', 1 ], [ 'after', 0 ])
	{
		my ($when, $held) = @$case;
		my $point = "abreast-member-slot-$when-revoke";
		keep_slot();
		make_multixact();
		my $table = new_table();
		pause_at($observer, $scanner, $point, "CREATE TABLE $table ()");
		$owner->query_safe('BEGIN');
		start_query($owner, $update);
		wait_for_event($observer, $owner->{pid}, 'MultiXactGen');
		resume($observer, $scanner, $point);
		finish_query($owner);
		is(age_of($table), $held, "a reuse $when revoking holds back $held");
		check_protected("a reuse $when revoking");
	}
}

foreach my $setting (qw(separate_cache_lines keep_multixact_slot quiet_commits))
{
	$node->safe_psql('postgres',
		"ALTER SYSTEM RESET ALL; ALTER SYSTEM SET abreast.$setting = off");
	restart();
	$owner->query_safe($update);
	$owner->query_safe("SELECT n FROM own");
	$owner->query_safe("BEGIN; $update");
	is( count($owner, 'slots_reused'),
		$setting eq 'separate_cache_lines' ? 1 : 0,
		"$setting off: reuse follows the switches of this mechanism");
	check_protected("$setting off");
}

# Take the counter round its end.  There it rests at 0, which is no MultiXact.
$node->safe_psql('postgres', 'ALTER SYSTEM RESET ALL; TRUNCATE locked');
$_->quit foreach $observer, $owner, $scanner;
$node->stop;

my @ids = (2**32 - 2, 2**32 - 1, 1, 2, 3);
command_ok(
	[ 'pg_resetwal', "--multixact-ids=$ids[0],$ids[0]", $node->data_dir ],
	'the counter is moved to its end');

# pg_resetwal leaves it to us to supply the last segment of offsets.
my ($block) = (run_command([ 'pg_controldata', $node->data_dir ]))[0] =~
  /^Database block size: *(\d+)/m;
my $segment = 32 * $block;
append_to_file(
	sprintf(
		'%s/pg_multixact/offsets/%04X',
		$node->data_dir, int($ids[0] * 4 / $segment)),
	"\0" x $segment);
$node->start;
connect_all();

sub horizon
{
	my $table = new_table();
	$scanner->query_safe("CREATE TABLE $table ()");
	return $scanner->query_safe(
		"SELECT relminmxid FROM pg_class WHERE relname = '$table'");
}

foreach my $i (0 .. $#ids - 1)
{
	$_->query_safe($update) foreach $scanner, $owner;
	$owner->query_safe("BEGIN; $update");
	make_multixact();
	is(horizon(), $ids[$i], "a transaction holds back MultiXact $ids[$i]");
	$owner->query_safe('COMMIT');
	is(horizon(), $ids[ $i + 1 ], 'and a kept slot does not');
}
is(count($owner, 'slots_reused'), 3, 'no slot is kept while the counter is 0');

$_->quit foreach $observer, $owner, $scanner;
$node->stop;
done_testing();
