
# Copyright (c) 2026, The Abreast Project

# Ask EXPLAIN (ABREAST) about generated statements, and then send each one again and
# again, with new values wherever it has not said that they must stay.  By
# abreast_statements, all that it has promised must come, and nothing more.

use strict;
use warnings FATAL => 'all';

use AbreastTest;
use JSON::PP;
use PlanCacheClient;
use PostgreSQL::Test::Utils;
use Test::More;
use WireClient;

srand(test_seed());
my $rounds = $ENV{ABREAST_ROUNDS} // 1;

# The data is even, so that one text has much the same plan for all its values.
my $node = start_primary('main', 'abreast.plan_cache_check = off');
my $admin = WireClient->new($node);
$admin->query_safe(
	q{CREATE TABLE item (k int PRIMARY KEY, g int, s text, at timestamptz, tags int[], j jsonb, words tsvector,
	                     open bool, n int) WITH (fillfactor = 50);
	INSERT INTO item SELECT k, k % 1000, 's' || 1000 + k, '2026-01-01 UTC'::timestamptz + k * interval '1 min',
	                        ARRAY[k % 1000], jsonb_build_object('g', k % 1000), ('w' || k % 1000)::tsvector, k % 2 = 0, 0
	FROM generate_series(0, 2999) k;
	CREATE TABLE guarded (LIKE item, PRIMARY KEY (k)) WITH (fillfactor = 50);
	CREATE TABLE parted (LIKE item, PRIMARY KEY (k)) PARTITION BY RANGE (k);
	CREATE TABLE low PARTITION OF parted FOR VALUES FROM (MINVALUE) TO (1500) WITH (fillfactor = 50);
	CREATE TABLE high PARTITION OF parted DEFAULT WITH (fillfactor = 50);
	INSERT INTO guarded TABLE item;
	INSERT INTO parted TABLE item;
	CREATE INDEX ON item (g, k);
	CREATE INDEX ON guarded (g, k);
	CREATE INDEX ON parted (g, k);
	CREATE INDEX ON item (s text_pattern_ops);
	CREATE INDEX ON item (at);
	CREATE INDEX ON item USING gin (tags);
	CREATE INDEX ON item USING gin (j);
	CREATE INDEX ON item USING gin (words);
	CREATE VIEW shown AS SELECT * FROM item WHERE n >= 0;
	CREATE TABLE log (k int, s text);
	CREATE TABLE ruled (k int);
	CREATE RULE also AS ON INSERT TO ruled DO ALSO INSERT INTO log VALUES (new.k);
	CREATE DOMAIN natural_number AS int CHECK (VALUE >= 0);
	CREATE FUNCTION inlined(int) RETURNS int IMMUTABLE LANGUAGE sql AS 'SELECT $1 + 0';
	CREATE FUNCTION defaulted(a int, b int DEFAULT 0) RETURNS int LANGUAGE plpgsql AS 'BEGIN RETURN a + b; END';
	CREATE FUNCTION folded(a int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN a; END';
	CREATE FUNCTION members(int) RETURNS SETOF item STABLE LANGUAGE sql AS 'SELECT * FROM item WHERE g = $1';
	ALTER TABLE guarded ENABLE ROW LEVEL SECURITY;
	CREATE POLICY own ON guarded USING (n >= current_setting('app.least')::int);
	CREATE ROLE alice;
	GRANT ALL ON ALL TABLES IN SCHEMA public TO alice});
$admin->query_safe('VACUUM ANALYZE');

sub pick { return $_[ rand @_ ]; }
sub between { return $_[0] + int rand($_[1] - $_[0] + 1); }

# Each value of a statement is one of these.  An array is a list of values.
my %makers = (
	K => sub { between(10, 2989) },
	G => sub { between(0, 999) },
	N => sub { between(100, 160) },
	S => sub { "'s" . between(1000, 3999) . "'" },
	P => sub { "'s" . between(100, 399) . "%'" },
	T => sub { sprintf("'2026-01-03 01:%02d:%02d+00'", between(30, 50), between(0, 59)) },
	A => sub { "'{" . between(0, 999) . "}'" },
	R => sub { "'{" . join(',', map { between(0, 2999) } 1 .. 3) . "}'" },
	J => sub { q('{"g": ) . between(0, 999) . "}'" },
	Q => sub { "'w" . between(0, 999) . "'" },
	B => sub { pick('true', 'false') },
	L => sub { [ map { between(0, 1499) } 1 .. 3 ] });

my @any_table = (
	'k = %K', 'g = %G', 'k IN (%L)', 'k = ANY (%R)', 'k = %K AND s <> COALESCE(%S, s)', 'g = %G AND open = %B',
	'g = %G AND s LIKE %P', 'k = inlined(%K)', 'k = folded(%K)', 'g = %G AND at < now()');
my @indexed = (
	's LIKE %P', 'at > %T', 'tags @> %A', 'j @> %J', 'words @@ %Q::tsquery', 'g = %G AND (g, k) > (%N, %K)',
	'k = %K OR g = %G', 'k IN (SELECT unnest(%R::int[]))', 'k = (SELECT max(k) FROM item WHERE g = %G)',
	'k = CASE WHEN %B THEN %K::int ELSE %K::int END');
my @columns = (
	('k') x 4, 'k, n + %N', 'k, defaulted(n)', 'k, inlined(n)', 'k, n::natural_number', 'k, count(*) OVER ()',
	'k, unnest(tags)', 'k, j ->> %S');
my @endings = (('') x 4, 'ORDER BY k', 'LIMIT %N', 'ORDER BY k LIMIT %N OFFSET %N', 'ORDER BY n + %N');
my @others = (
	'SELECT a.s, b.s FROM item a JOIN item b ON b.k = a.g WHERE a.k = %K',
	'SELECT a.s, b.s FROM item a JOIN parted b ON b.k = a.g WHERE a.k = %K',
	'SELECT s FROM item JOIN unnest(%R::int[]) AS u (k) USING (k)',
	'SELECT k FROM members(%G)',
	'SELECT k FROM item WHERE k = %K AND EXISTS (SELECT FROM item LIMIT %N)',
	'SELECT n + %N, count(*) FROM item WHERE g = %G GROUP BY n',
	'WITH c AS MATERIALIZED (SELECT k FROM item WHERE g = %G) SELECT * FROM c',
	'WITH u AS (UPDATE item SET n = n WHERE k = %K RETURNING k, s) INSERT INTO log TABLE u',
	'WITH c AS (SELECT k FROM item WHERE g = %G LIMIT %N FOR UPDATE SKIP LOCKED) UPDATE item SET n = n FROM c WHERE item.k = c.k',
	'INSERT INTO log VALUES (%K, %S)',
	'INSERT INTO item (k) VALUES (%K) ON CONFLICT (k) DO UPDATE SET n = %N',
	'INSERT INTO parted (k) VALUES (%K) ON CONFLICT DO NOTHING',
	'INSERT INTO ruled VALUES (%K)',
	(map { "UPDATE $_ SET n = %N WHERE k = %K" } qw(item parted guarded)),
	'DELETE FROM item WHERE k = %K AND n IS NULL',
	'MERGE INTO item USING (SELECT %K::int AS m) x ON k = m WHEN MATCHED THEN DO NOTHING',
	'SELECT k FROM item TABLESAMPLE SYSTEM (%N::int / %N::int)',
	'SELECT k FROM item WHERE k = %K INTERSECT SELECT k FROM item WHERE g = %G',
	'SELECT at::timestamp(7) FROM item WHERE k = %K');

sub generate
{
	my ($condition, @tables) = @_;
	return join(' ', 'SELECT', pick(@columns), 'FROM', pick(@tables), 'WHERE', $condition, pick(@endings));
}

# The text and the parameters.  Those of the values that are not literals are sent apart.
sub spell
{
	my ($statement, @values) = @_;
	my ($index, @parameters) = (0);
	my $text = $statement->{template} =~ s{%[A-Z]}{
		my ($value, $is_literal) = ($values[$index], $statement->{literal}[$index]);
		$index++;
		join(', ', map { $is_literal ? $_ : '$' . push(@parameters, $_) } ref $value ? @$value : $value)}ger;
	return $text, @parameters;
}

# The indexes of the values, in the order of their numbers in the normalised text.
sub numbering
{
	my ($statement) = @_;
	my @all = 0 .. $#{ $statement->{kinds} };
	return @all if $statement->{template} =~ /%L/;
	return grep({ !$statement->{literal}[$_] } @all), grep { $statement->{literal}[$_] } @all;
}

sub another
{
	my ($kind, $value) = @_;
	my $other = $makers{$kind}->();
	return ref $value || $other ne $value ? $other : another($kind, $value);
}

my (%answers, @broken);

sub hold_to_its_word
{
	my ($client, $template, $way) = @_;
	my @kinds = $template =~ /%([A-Z])/g;
	my $statement = {
		template => $template,
		kinds => \@kinds,
		literal => [ map { $way eq 'simple' || ($way eq 'mixed' && rand() < 0.5) } @kinds ]
	};
	my $send = sub {
		my ($prefix, @values) = @_;
		my ($text, @parameters) = spell($statement, @values);
		my $reply = $client->send_as($way eq 'simple' ? 'simple' : 'unnamed', "$prefix$text", @parameters);
		die "$text: " . error_of($reply) if error_of($reply);
		return rows_of($reply);
	};

	my @first = map { $makers{$_}->() } @kinds;
	my $said = decode_json($send->('EXPLAIN (ABREAST, VERBOSE, FORMAT JSON) ', @first))->[0];
	my ($level, $reason) = $said->{'Plan Cache'} =~ /^(.*?)(?: \((.*)\))?$/;
	my ($keeps, $refusal) = $said->{'Executor Reuse'} =~ /^(.*?)(?: \((.*)\))?$/;
	my @named = @{ $said->{'Only For These Values'} // [] };
	my %fixed = map { (numbering($statement))[ substr($_, 1) - 1 ] => 1 } @named;
	my $column = { no => 'not_served', 'same estimates' => 'same_estimates' }->{$level} // $level;
	$answers{$_}++ foreach $level, "executor $keeps", @named ? 'fixed' : ();

	# Send it so many times, and return what the view then says of those.
	my $row;
	my $batch = sub {
		my ($count, %given) = @_;
		$admin->query_safe('SELECT abreast_reset_counters()');
		$send->('', map { $given{$_} // ($fixed{$_} ? $first[$_] : $makers{ $kinds[$_] }->()) } 0 .. $#kinds)
		  foreach 1 .. $count;
		return $row = decode_json(
			$admin->query_safe("SELECT to_json(s) FROM abreast_statements s WHERE queryid = $said->{'Query Identifier'}"));
	};
	my $breaks = sub {
		push @broken, sprintf("%s: %s, %s with %s\n\tsaid %s\n\tsaw %s", shift, $way, $template,
			encode_json([ spell($statement, @first) ]),
			encode_json({ map { $_ => $said->{$_} } grep { $_ ne 'Plan' } keys %$said }), encode_json($row));
		return;
	};

	if (defined $reason)
	{
		$batch->(15);
		$batch->(30);
		return $breaks->('a higher level came')
		  if $row->{bounded} + $row->{same_estimates} + ($level eq 'no' ? $row->{analysis} : 0) > 0;
		return $breaks->('the level did not come') if $row->{$column} < 25;
		return $breaks->('the reason is another') if $row->{reason} ne $reason;
	}
	else
	{
		# New estimates and partitions take some learning.
		my $tries = 25;
		$tries-- while $tries > 0 && $batch->(10)->{$column} < 7;
		return $breaks->('the level did not come') if $tries == 0;

		# Other values may have another class, which is run in another way.
		my %explained = map { $_ => $first[$_] } 0 .. $#kinds;
		$tries = 25;
		$tries-- while $tries > 0 && $batch->(5, %explained)->{$column} < 5;
		return $breaks->('the level did not come for the very values') if $tries == 0;
		$batch->(5, %explained);
	}

	return $breaks->('no executor was kept') if $keeps eq 'yes' && !$row->{kept_executor};
	return $breaks->('an executor was kept') if $keeps ne 'yes' && $row->{kept_executor};
	return $breaks->('the executor has another reason') if $keeps ne 'yes' && $row->{executor_reason} ne $refusal;
	foreach my $index (sort keys %fixed)
	{
		return $breaks->("value $index need not stay")
		  if $batch->(1, $index => another($kinds[$index], $first[$index]))->{$column};
	}
	return;
}

my $client = PlanCacheClient->new($node, options => '-c compute_query_id=on -c role=alice -c app.least=0');
my $label = 'a';
foreach (1 .. $rounds)
{
	foreach my $template (
		(map { generate($_, qw(item shown guarded)), generate($_, 'parted') } @any_table),
		(map { generate($_, qw(item shown)) } @indexed), @others)
	{
		# The comment makes it a text that has not been seen.
		hold_to_its_word($client, "$template -- " . $label++, pick(qw(simple simple unnamed mixed)));
		$client->query_safe('DISCARD PLANS');
	}
}

note "$_: $answers{$_}" foreach sort keys %answers;
is(scalar @broken, 0, 'EXPLAIN is as good as its word') or diag join("\n", @broken);
cmp_ok($answers{$_} // 0, '>=', 2, "some answers were: $_")
  foreach 'bounded', 'same estimates', 'analysis', 'no', 'executor yes', 'executor no', 'fixed';

done_testing();
