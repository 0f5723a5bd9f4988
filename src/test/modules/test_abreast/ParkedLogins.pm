
# Copyright (c) 2026, The Abreast Project

# Logs in through libpq, and knows from the log which process answered, even
# if it refused.  The role "app" has the password "right" and the database "app".

package ParkedLogins;

use strict;
use warnings FATAL => 'all';

use AbreastTest;
use Carp;
use ParkedClient;
use PostgreSQL::Test::Utils;
use Test::More;

sub new
{
	my ($class, $name, @settings) = @_;
	my $node = start_primary($name, parking_settings(), 'scram_iterations = 1',
		'log_connections = all', @settings);
	my $self = bless { node => $node, base => '' }, $class;
	$self->{admin} = ParkedClient->login($node);
	$self->sql("CREATE ROLE app LOGIN PASSWORD 'right'");
	$self->sql("CREATE DATABASE app ENCODING 'UTF8' LOCALE 'C' TEMPLATE template0");
	return $self;
}

sub sql
{
	my ($self, $text) = @_;
	return $self->{admin}->query_safe($text);
}

sub is_parked
{
	my ($self, $pid) = @_;
	return scalar grep { $_ == $pid } parked_pids($self->{admin});
}

# Reload, and wait until that has ended the parked processes.
sub reload
{
	my ($self) = @_;
	my @parked = parked_pids($self->{admin});
	$self->{node}->reload;
	wait_for_exit(@parked);
	return;
}

# Replace pg_hba.conf.  The superuser can always use the Unix socket.
sub rules
{
	my ($self, @lines) = @_;
	unlink($self->{node}->data_dir . '/pg_hba.conf');
	$self->{node}->append_conf('pg_hba.conf',
		join("\n", 'local all "' . $self->sql('SELECT user') . '" trust', @lines));
	return $self->reload;
}

# The process that has most recently received a connection.
sub latest_pid
{
	my ($self) = @_;
	my @pids = slurp_file($self->{node}->logfile) =~
	  /\[(\d+)\] .*connection received/g;
	return $pids[-1];
}

# Returns the output or the error, and the pid, once that has parked or exited.
sub attempt
{
	my ($self, $options, $sql) = @_;
	my $node = $self->{node};

	# A psql that is refused may exit before we could write to its input.
	my (undef, $out, $err) = $node->psql(
		'app', undef,
		extra_params => [ '-w', '--command' => $sql // "SELECT 'welcome'" ],
		connstr => $node->connstr('app')
		  . " user=app password=right $self->{base} $options");
	my $pid = $self->latest_pid;
	wait_until("$pid had parked or exited",
		sub { $self->is_parked($pid) || !kill(0, $pid) });
	return ($err . $out, $pid);
}

# Leave a process parked, and return its pid.
sub park
{
	my ($self, $options, $sql) = @_;
	my ($output, $pid) = $self->attempt($options // '', $sql);
	croak "process $pid did not park: $output" unless $self->is_parked($pid);
	return $self->{parked} = $pid;
}

sub _check
{
	my ($self, $reused, $name, $options, $expected, $sql) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 2;
	my ($output, $pid) = $self->attempt($options, $sql);
	like($output, $expected, $name);
	cmp_ok($pid, $reused ? '==' : '!=',
		$self->{parked}, $reused ? '... on a reused process' : '... on another process');
	return;
}

# Make an attempt, which the process that was parked must answer, or must not.
sub check_reused
{
	my ($self, @arguments) = @_;
	return $self->_check(1, @arguments);
}

sub check_not_reused
{
	my ($self, @arguments) = @_;
	return $self->_check(0, @arguments);
}

1;
