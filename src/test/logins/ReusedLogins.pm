
# Copyright (c) 2026, The Abreast Project

# Loaded into PostgreSQL's unchanged tests of authentication and TLS, this has
# a parked process waiting for each of their logins.
#
# Left alone, those tests would reuse almost nothing.  They reload before most
# logins, a failed login ends its process, and their rules for TLS admit many
# roles.  So for each login we leave in pg_hba.conf only what concerns its
# database and role, on the same lines.  We also add a line that trusts them on
# the kind of socket that the test does not use, and park a process through it.

package ReusedLogins;

use strict;
use warnings FATAL => 'all';

use IO::Socket::INET;
use IO::Socket::UNIX;

my ($suite) = $0 =~ m{^\.\./(authentication|ssl)/t/};
my ($logins, $reused) = (0, 0);

sub _option
{
	my ($connstr, $name, $default) = @_;
	my @values = $connstr =~ /\b$name=('[^']*'|\S+)/g;
	return @values ? $values[-1] =~ s/^'(.*)'$/$1/r : $default;
}

sub _write
{
	my ($path, $text) = @_;
	open(my $file, '>', $path) or die "could not write $path: $!";
	print $file $text;
	close($file);
	return;
}

# The TLS tests' rules have only plain names and "all".
sub _narrow
{
	my ($line, $database, $role) = @_;
	my ($for_database, $for_role, $rest) = $line =~ /^hostssl\s+(\S+)\s+(\S+)(.*)/
	  or return $line;
	return "# $line"
	  if $for_database !~ /^(all|\Q$database\E)$/ || $for_role !~ /^(all|\Q$role\E)$/;
	return qq{hostssl "$database" "$role"$rest};
}

# Returns the pid, unless the role cannot log in.  The process parks before it
# closes the socket.
sub _park
{
	my ($node, $database, $role) = @_;
	my $socket =
	  $suite eq 'ssl'
	  ? IO::Socket::UNIX->new(Peer => $node->host . '/.s.PGSQL.' . $node->port)
	  : IO::Socket::INET->new('127.0.0.1:' . $node->port);
	die "could not connect: $!" unless $socket;
	my $packet = pack('N (Z*)* x', 0x30000, user => $role, database => $database);
	print $socket pack('N', 4 + length $packet), $packet, pack('a N', 'X', 4);
	my $reply = do { local $/ = undef; <$socket> };
	return ($reply // '') =~ /K\0\0\0\x0c(.{4})/s ? unpack('N', $1) : undef;
}

sub _log_in
{
	my ($original, $node, $connstr, @rest) = @_;
	my $database = _option($connstr, 'dbname', 'postgres');
	my $role = _option($connstr, 'user', $ENV{PGUSER} // scalar getpwuid($<));
	my $path = $node->data_dir . '/pg_hba.conf';
	my $rules = PostgreSQL::Test::Utils::slurp_file($path);

	_write(
		$path,
		join("\n",
			(map { _narrow($_, $database, $role) } split /\n/, $rules),
			$suite eq 'ssl'
			? qq{local "$database" "$role" trust\n}
			: qq{host "$database" "$role" 127.0.0.1/32 trust\n}));
	$node->reload;
	my $pid = _park($node, $database, $role);
	my $offset = -s $node->logfile;

	local $Test::Builder::Level = $Test::Builder::Level + 2;
	$original->($node, $connstr, @rest);

	$logins++;
	$reused++ if $pid && $node->log_contains(qr/\[$pid\] .*(LOG|FATAL): /, $offset);
	_write($path, $rules);
	$node->reload;
	return;
}

sub _report
{
	my ($builder) = @_;
	return if $logins == 0;
	$builder->diag("$0: $reused of $logins logins were on a reused process");
	$builder->ok($reused > $logins / 2, 'most logins were on a reused process');
	return;
}

sub _wrap
{
	my ($package, $name, $wrapper) = @_;
	my $original = $package->can($name);
	no strict 'refs';          ## no critic (ProhibitNoStrict)
	no warnings 'redefine';    ## no critic (ProhibitNoWarnings)
	*{"${package}::$name"} = sub { return $wrapper->($original, @_); };
	return;
}

# By now the test has been compiled.  prove itself loads this file too.
INIT
{
	if ($suite)
	{
		chdir("../$suite") or die "could not enter ../$suite: $!";
		_wrap('PostgreSQL::Test::Cluster', $_, \&_log_in)
		  foreach qw(connect_ok connect_fails);
		_wrap(
			'PostgreSQL::Test::Cluster', 'init',
			sub {
				my ($original, $node, @options) = @_;
				$original->($node, @options);
				$node->append_conf('postgresql.conf',
					"abreast.force_parking = on\nlisten_addresses = '127.0.0.1'");
			});
		_wrap(
			'Test::Builder', 'done_testing',
			sub {
				my ($original, @arguments) = @_;
				_report(@arguments);
				$original->(@arguments);
			});
	}
}

1;
