
# Copyright (c) 2026, The Abreast Project

# Every hook in PostgreSQL's headers is classified in src/backend/abreast/hooks,
# and the code tests each one that that file says it does.

use strict;
use warnings FATAL => 'all';

use File::Find;
use PostgreSQL::Test::Utils;
use Test::More;

my $headers = '../../../include';
my $ours = '../../../backend/abreast';

sub code_in
{
	my ($path) = @_;
	return slurp_file($path) =~ s{/\*.*?\*/|"(?:[^"\\\n]|\\.)*"}{ }gsr =~ s/^[ \t]*#(?:.*\\\n)*.*//mgr;
}

# A hook is known by its type where possible, since its name may be anything:
#
# - a variable that points to a function, or to a struct of such pointers;
# - a function that takes either of those, and is named as one that keeps it;
# - a field of a struct, if its name or its type's says that it is a hook.
sub hooks_in
{
	my ($code) = @_;
	my (%is_callable, %hooks);

	$is_callable{$_} = 1 foreach $code =~ /\btypedef\b[^;(){}]*\(\s*\*?\s*(\w+)\s*\)\s*\(/g;
	my $has_code = sub {
		my ($text) = @_;
		return $text =~ /\(\s*\*\s*\w+\s*\)\s*\(/ || grep { $is_callable{$_} } $text =~ /\w+/g;
	};
	my @structs;
	while ($code =~ /^(?:typedef\s+)?struct\s*(\w*)\s*\{(.*?)^\}\s*(\w*)/gms)
	{
		my ($tag, $fields, $name) = ($1, $2, $3);
		push @structs, grep { $_ ne '' } $tag, $name if $has_code->($fields);
		foreach my $field (grep { /hook/i && $has_code->($_) } split /;/, $fields)
		{
			$hooks{ ($name || $tag) . ".$1" } = 1 if $field =~ /\(\s*\*\s*(\w+)\s*\)/ || $field =~ /(\w+)\s*$/;
		}
	}
	my %is_struct = map { $_ => 1 } @structs;
	my $leads_to_code = sub {
		my ($text) = @_;
		return $has_code->($text) || grep { $is_struct{$_} } $text =~ /(\w+)\s*\*/g;
	};

	foreach my $declaration ($code =~ /^\s*extern\b([^;{]*);/gm)
	{
		if ($declaration =~ /^[^(]*\(\s*\*\s*(\w+)\s*\)\s*\(/)
		{
			$hooks{$1} = 1;
		}
		elsif (my ($function, $parameters) = $declaration =~ /^[^(]*?(\w+)\s*\((.*)/s)
		{
			$hooks{$function} = 1
			  if $function =~ /^(?!unregister).*(register|hook|callback)/i
			  && $leads_to_code->($parameters);
		}
		elsif (my ($type, $variable) = $declaration =~ /^(.*?)(\w+)\s*(?:\[[^]]*\]\s*)*$/s)
		{
			my $is_constant = $type =~ /\bconst\b[^*]*$/;
			$hooks{$variable} = 1 if !$is_constant && ($leads_to_code->($type) || $variable =~ /hook/i);
		}
	}
	my @hooks = sort keys %hooks;
	return @hooks;
}

is( join(
		' ',
		hooks_in(<<'END')),
typedef void (*quiet_type) (int n);
typedef struct Methods
{
	void		(*start) (void);
	quiet_type	end_hook;
} Methods;
extern PGDLLIMPORT quiet_type
			by_type;
extern bool (*direct) (void);
extern const Methods *methods;
extern const Methods constant_methods;
extern int	counter;
extern void RegisterMethods(const Methods *methods);
extern void RegisterNumber(int n);
extern void Walk(quiet_type walker);
END
	'Methods.end_hook RegisterMethods by_type direct methods',
	'each form of hook is found');

my $code = '';
find(
	{
		no_chdir => 1,
		preprocess => sub { sort grep { !/^(abreast|fe_utils|win32.*)$/ } @_ },
		wanted => sub { $code .= code_in($_) if /\.h$/ }
	},
	$headers);
my %found = map { $_ => 1 } hooks_in($code);

# An entry is a treatment and its places, then the names, then the reason.
my %classified;
foreach my $entry (split /\n\n+/, slurp_file("$ours/hooks") =~ s/^#.*\n//mgr =~ s/^\n+//r)
{
	my ($treatment, $places, $names) = $entry =~ /\A(checked|called|unrelated)\b(.*)\n((?:  \S.*\n)+)(?:\t.*\n?)+\z/
	  or die "this entry has no treatment, names or reason:\n$entry\n";
	$classified{$_}++ foreach split ' ', $names;
	die "this entry should name a place if and only if it is checked:\n$entry\n"
	  if ($treatment eq 'checked') != ($places ne '');

	foreach my $place (split ' ', $places)
	{
		my ($file, $function) = split /:/, $place;
		my ($body) = code_in("$ours/$file") =~ /^\Q$function\E\((.*?)^\}/ms;
		like($body // '', qr/\b$_\b/, "$place tests $_") foreach map { s/.*\.//r } split ' ', $names;
	}
}

is(join(' ', grep { !$classified{$_} } sort keys %found), '', 'every hook is classified');
is(join(' ', grep { !$found{$_} } sort keys %classified), '', 'everything classified is a hook');
is(join(' ', grep { $classified{$_} > 1 } sort keys %classified), '', 'nothing is classified twice');

done_testing();
