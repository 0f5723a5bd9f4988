
# Copyright (c) 2026, The Abreast Project

# A pool of 16 buffers, all pinned, under each io_method.

use strict;
use warnings FATAL => 'all';

use AbreastTest;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_primary('main', 'bgwriter_lru_maxpages = 0');
$node->safe_psql(
	'postgres',
	"CREATE TABLE wide (k int, pad char(500)) WITH (fillfactor = 10);
	 INSERT INTO wide SELECT generate_series(0, 39), '';
	 VACUUM wide");

my @methods = split /,/,
  $node->safe_psql('postgres',
	"SELECT array_to_string(enumvals, ',') FROM pg_settings WHERE name = 'io_method'");
$node->stop;

sub pin
{
	my ($page) = @_;
	return "DECLARE c$page CURSOR FOR SELECT k FROM wide WHERE ctid = '($page,1)'; FETCH c$page";
}

# A session that needs no catalog page to pin one of the table's.
sub warm_session
{
	my $session = open_session($node);
	$session->query_safe('SET enable_seqscan = off; BEGIN; ' . pin(0) . '; CLOSE c0; ROLLBACK');
	return $session;
}

sub pin_all
{
	my ($session) = @_;
	return $session->query_safe(join('; ', 'BEGIN', map { pin($_) } 0 .. 15));
}

foreach my $method (@methods)
{
	foreach my $partitions (0, 5)
	{
		my $name = "$method, sweep_partitions = $partitions";
		$node->append_conf('postgresql.conf',
			"shared_buffers = 128kB\nio_method = $method\nabreast.sweep_partitions = $partitions");

	  SKIP:
		{
			my $log_offset = -s $node->logfile;
			unless ($node->start(fail_ok => 1))
			{
				skip 'the kernel refuses io_uring', 3
				  if $node->log_contains(qr/could not setup io_uring queue/, $log_offset);
				die "could not start with $name";
			}

			my $session = warm_session();
			is(pin_all($session), join("\n", 0 .. 15), "$name: 16 pages can be pinned");
			$session->query(pin(16));
			like($session->{stderr}, qr/no unpinned buffers available/, "$name: the 17th cannot");
			$session->{stderr} = '';
			is($session->query_safe('ROLLBACK; SELECT sum(k) FROM wide'),
				780, "$name: a rollback restores service");
			$session->quit;
			$node->stop;
		}
	}
}

SKIP:
{
	skip 'this build has no injection points', 1 unless have_injection_points();

	$node->append_conf('postgresql.conf', 'io_method = sync');
	$node->start;
	my ($holder, $reader) = (warm_session(), warm_session());
	my $point = 'abreast-sweep-before-full-scan';

	# Do it all once with buffers to spare, to fill the catalog caches.
	$reader->query_safe(
		"SELECT injection_points_attach('unused', 'wait'), injection_points_load('unused')");
	$holder->query("SELECT injection_points_detach('unused'), injection_points_wakeup('unused')");
	$holder->{stderr} = '';

	pin_all($holder);
	pause_at($holder, $reader, $point, "SELECT k FROM wide WHERE ctid = '(20,1)'");
	$holder->query_safe('CLOSE c9');
	is(resume($holder, $reader, $point),
		20, 'a process that was dealt only pinned buffers looks at the rest');
	$_->quit foreach $holder, $reader;
}

done_testing();
