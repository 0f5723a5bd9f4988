
# Copyright (c) 2026, The Abreast Project

# A client for the tests of NOTIFY.  It can leave a query running, and keeps
# the notifications and warnings that come with its replies.

package Notifications;

use strict;
use warnings FATAL => 'all';

use parent 'WireClient';

use PostgreSQL::Test::Utils;
use WireClient qw(Query rows_of error_of reports_of);

sub new
{
	my ($class, $node, %settings) = @_;
	my $self = $class->SUPER::new($node, %settings);
	$self->{pid} = $self->query_safe('SELECT pg_backend_pid()');
	return $self;
}

# Send a query, and do not wait for it.
sub start
{
	my ($self, $text) = @_;
	print { $self->{socket} } Query($text);
	return;
}

# Read a message, and return its type and all its bytes.  A fault must not make
# a test hang.
sub _next_message
{
	my ($self) = @_;
	local $SIG{ALRM} = sub { die 'timed out waiting until the server replied' };
	alarm $PostgreSQL::Test::Utils::timeout_default;
	my $header = $self->_read(5);
	my ($type, $length) = unpack('a N', $header);
	my $body = $self->_read($length - 4);
	alarm 0;
	push @{ $self->{heard} }, (unpack('N Z* Z*', $body))[2] if $type eq 'A';
	return ($type, $header . $body);
}

sub exchange
{
	my ($self, @messages) = @_;
	my ($reply, $type) = ('', '');
	print { $self->{socket} } @messages if @messages;
	while ($type ne 'Z')
	{
		($type, my $message) = $self->_next_message;
		$reply .= $message;
	}
	return $reply;
}

# Wait for that query, and return the text of its warnings and its error.
sub finish
{
	my ($self) = @_;
	return join("\n", reports_of($self->exchange));
}

# The payloads that have been read since the last call.
sub heard
{
	my ($self) = @_;
	return join(' ', @{ delete $self->{heard} // [] });
}

# The same, with all that the server has been told to send by now.
sub heard_by_now
{
	my ($self) = @_;
	$self->query_safe('SELECT') for 1 .. 2;
	return $self->heard;
}

# The same, after waiting for at least one without sending anything.
sub heard_next
{
	my ($self) = @_;
	$self->_next_message until $self->{heard};
	return $self->heard;
}

# The same, after waiting for this payload without sending anything.
sub heard_until
{
	my ($self, $payload) = @_;
	$self->_next_message until ($self->{heard}[-1] // '') eq $payload;
	return $self->heard;
}

1;
