
# Copyright (c) 2026, The Abreast Project

# A client that sends exactly the protocol messages it is given, and returns
# the server's reply byte for byte.

package WireClient;

use strict;
use warnings FATAL => 'all';

use Exporter 'import';

our @EXPORT =
  qw(Query Parse Bind Describe Execute Close Sync rows_of error_of reports_of);

sub _message
{
	my ($type, $body) = @_;
	return $type . pack('N', 4 + length $body) . $body;
}

sub Query { return _message('Q', pack('Z*', shift)); }
sub Describe { return _message('D', pack('a Z*', 'P', shift // '')); }
sub Close { return _message('C', pack('a Z*', @_)); }
sub Sync { return _message('S', ''); }

sub Parse
{
	my ($name, $text, @types) = @_;
	return _message('P', pack('Z* Z* n/N', $name, $text, @types));
}

# Options: portal, binary (all values are), results (a format for each column).
sub Bind
{
	my ($name, $values, %options) = @_;
	return _message(
		'B',
		pack('Z* Z* n n n',
			$options{portal} // '',
			$name, 1,
			$options{binary} ? 1 : 0,
			scalar @$values)
		  . join('', map { defined $_ ? pack('N/a', $_) : pack('l>', -1) } @$values)
		  . pack('n/n', @{ $options{results} // [] }));
}

sub Execute
{
	my ($portal, $rows) = @_;
	return _message('E', pack('Z* N', $portal // '', $rows // 0));
}

sub _bodies
{
	my ($wanted, $reply) = @_;
	my @bodies;
	while (length $reply)
	{
		my ($type, $length) = unpack('a N', $reply);
		my $message = substr($reply, 0, 1 + $length, '');
		push @bodies, substr($message, 5) if $type eq $wanted;
	}
	return @bodies;
}

# The rows of a reply, as psql -At would print them.
sub rows_of
{
	return join("\n",
		map { join('|', unpack('n/(l>/a)', s/\xff{4}/\0\0\0\0/gr)) }
		  _bodies('D', shift));
}

# The message of a reply's first error, or an empty string.
sub error_of
{
	my ($body) = _bodies('E', shift);
	return $body ? ($body =~ /\0M([^\0]*)/)[0] : '';
}

# The message, the detail and the context of each notice and error of a reply.
sub reports_of
{
	my ($reply) = @_;
	return map { /\0[MDW]([^\0]*)/g } _bodies('N', $reply), _bodies('E', $reply);
}

sub new
{
	my ($class, $node, %settings) = @_;
	my $self = bless { socket => $node->raw_connect }, $class;
	my $user = $node->safe_psql('postgres', 'SELECT session_user');
	my $startup = pack('N (Z*)* x',
		0x30000,
		user => $user,
		database => 'postgres',
		%settings);
	$self->exchange(_message('', $startup));
	return $self;
}

sub _read
{
	my ($self, $length) = @_;
	read($self->{socket}, my $bytes, $length) == $length
	  or die 'the server closed the connection';
	return $bytes;
}

# Send messages, of which only the last is a Query or a Sync.
sub exchange
{
	my ($self, @messages) = @_;
	my ($reply, $type) = ('', '');
	print { $self->{socket} } @messages;
	while ($type ne 'Z')
	{
		my $header = $self->_read(5);
		($type, my $length) = unpack('a N', $header);
		$reply .= $header . $self->_read($length - 4);
	}
	return $reply;
}

# Run SQL that must succeed, and return its rows.
sub query_safe
{
	my ($self, $text) = @_;
	my $reply = $self->exchange(Query($text));
	die "$text: " . error_of($reply) if error_of($reply);
	return rows_of($reply);
}

1;
