
# Copyright (c) 2026, The Abreast Project

# Send the same generated statements on partitioned tables to two databases, one
# of them through kept executors, while partitions come and go.  The replies
# must be the same byte for byte, and so must all that the writes leave behind.

use strict;
use warnings FATAL => 'all';

use AbreastTest;
use SessionPair;
use Test::More;
use WireClient;

srand(test_seed());
my $rounds = $ENV{ABREAST_ROUNDS} // 78;

my $node = start_primary('main', 'abreast.direct_lookups = off', 'wal_level = logical', 'jit = off');
$node->safe_psql('postgres', 'CREATE ROLE alice; CREATE DATABASE one');

# There are two levels, and the columns of job_c are in another order.
$node->safe_psql(
	'one', q{
	CREATE EXTENSION abreast;
	CREATE TABLE job (q int, id int, n int DEFAULT 0 CHECK (n <> 13), PRIMARY KEY (q, id)) PARTITION BY LIST (q);
	CREATE TABLE job_a PARTITION OF job FOR VALUES IN (0, 1);
	CREATE TABLE job_b PARTITION OF job FOR VALUES IN (2, 3) PARTITION BY HASH (id);
	CREATE TABLE job_b0 PARTITION OF job_b FOR VALUES WITH (MODULUS 2, REMAINDER 0);
	CREATE TABLE job_b1 PARTITION OF job_b FOR VALUES WITH (MODULUS 2, REMAINDER 1);
	CREATE TABLE job_c (gone int, n int CONSTRAINT job_n_check CHECK (n <> 13), id int NOT NULL, q int NOT NULL);
	ALTER TABLE job_c DROP gone;
	ALTER TABLE job ATTACH PARTITION job_c FOR VALUES IN (4);
	CREATE TABLE job_rest PARTITION OF job DEFAULT;
	CREATE TABLE note (q int, id int, FOREIGN KEY (q, id) REFERENCES job ON UPDATE CASCADE ON DELETE CASCADE)
	PARTITION BY RANGE ((id % 10));
	CREATE TABLE note_low PARTITION OF note FOR VALUES FROM (0) TO (5);
	CREATE TABLE note_high PARTITION OF note FOR VALUES FROM (5) TO (9);
	CREATE TABLE elder (q int, n int);
	CREATE TABLE heir (more text) INHERITS (elder);
	CREATE TABLE fired (id serial, what text);
	CREATE VIEW low AS SELECT * FROM job WHERE n < (SELECT count(*) + 15 FROM elder WHERE q = job.q) WITH CHECK OPTION;
	CREATE FUNCTION on_row() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
		INSERT INTO fired (what) VALUES (concat_ws(' ', TG_NAME, TG_TABLE_NAME, TG_OP, OLD, NEW));
		IF TG_WHEN = 'BEFORE' AND NEW.n = 7 THEN RETURN NULL; END IF;
		RETURN coalesce(NEW, OLD); END $$;
	CREATE FUNCTION on_statement() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
		INSERT INTO fired (what) SELECT concat_ws(' ', TG_NAME, count(*), sum(n)) FROM changed;
		RETURN NULL; END $$;
	CREATE FUNCTION add_job(queue int, key int) RETURNS job LANGUAGE plpgsql AS $$ DECLARE j job; BEGIN
		DELETE FROM job WHERE q = queue AND id = key;
		INSERT INTO job SELECT queue, k FROM unnest(ARRAY[key]) k RETURNING * INTO j;
		RETURN j; END $$;
	CREATE POLICY mine ON job USING (n <> 3) WITH CHECK (n NOT IN (SELECT n + 15 FROM elder));
	INSERT INTO job SELECT q, id, id % 12 FROM generate_series(0, 6) q, generate_series(0, 19, 2) id;
	INSERT INTO elder SELECT q, q FROM generate_series(0, 6) q;
	INSERT INTO heir TABLE elder;
	GRANT ALL ON ALL TABLES IN SCHEMA public TO alice;
	GRANT ALL ON ALL SEQUENCES IN SCHEMA public TO alice});
$node->safe_psql('postgres', 'CREATE DATABASE two TEMPLATE one');

my $databases = [qw(one two)];
my $admins = SessionPair->new($node, { database => $databases }, client_min_messages => 'error');
my $pair = SessionPair->new(
	$node, { database => $databases, 'abreast.executor_reuse' => [qw(on off)] },
	plan_cache_mode => 'force_generic_plan',
	'app.queue' => 1,
	map { ("enable_$_" => 'off') } qw(seqscan bitmapscan hashjoin mergejoin));
my $on = $pair->{sessions}[0];

sub pick { return $_[ rand @_ ]; }
sub both { return $pair->compare(@_); }
sub count { return session_count($on, 'executor_reuse', shift); }

# The first parameter is a queue, and the second a job or a number.
my @statements = (
	'INSERT INTO job VALUES ($1, $2, $2), ($2 % 7, $1 + 20, 1) RETURNING tableoid::regclass, *',
	'INSERT INTO job_b VALUES ($1, $2) ON CONFLICT DO NOTHING',
	'INSERT INTO job AS j VALUES ($1, $2), (4, $2 + 1) ON CONFLICT (q, id) DO UPDATE SET n = (SELECT max(n) FROM elder WHERE q = j.q)
	 WHERE j.n <> $1 RETURNING old.n, j, n IN (SELECT n FROM heir)',
	'INSERT INTO low VALUES ($1, $2, $2) ON CONFLICT (q, id) DO UPDATE SET n = $2',
	'INSERT INTO note SELECT q, id FROM job WHERE q = $1 AND id BETWEEN $2 AND $2 + 2',
	'INSERT INTO note VALUES ($1, $2)',
	'UPDATE job SET n = $2 WHERE q = 4 AND id = $1 * 2 RETURNING *',
	'UPDATE job SET n = 100 / (id - $2) % 12 WHERE q = $1 AND id < 9 RETURNING old.n, n',
	'UPDATE job SET n = $1 WHERE id = $2 RETURNING job',
	'UPDATE job SET n = $1 + $2 WHERE false',
	'UPDATE job SET q = (q + $1) % 7, id = id + 1 WHERE id = $2 RETURNING old, new, (SELECT sum(n) FROM elder WHERE q = job.q)',
	'UPDATE low SET q = $2 % 7, n = $2 WHERE q = $1 AND id = $2',
	'UPDATE job_b SET q = $1, id = id + 1 WHERE id = $2',
	'UPDATE elder SET n = $2 % 5 WHERE q = $1 RETURNING elder',
	'DELETE FROM job WHERE q = $1 AND id = $2 RETURNING *',
	'DELETE FROM job USING heir WHERE job.q = heir.q AND heir.q = $1 % 9 AND id = $2 + 20',
	'WITH next AS (SELECT id FROM job WHERE q = $1 AND n < $2 ORDER BY id LIMIT 2 FOR UPDATE SKIP LOCKED),
	 ranked AS (SELECT id, row_number() OVER (ORDER BY id) AS place FROM next)
	 UPDATE job j SET n = place FROM ranked r WHERE q = $1 AND j.id = r.id RETURNING j.*',
	'WITH done AS (UPDATE job SET n = 5 WHERE q = $1 AND id IN (SELECT unnest(ARRAY[$2, 2])) RETURNING id) SELECT count(*) FROM done',
	'WITH old AS (DELETE FROM job WHERE q = $1 AND id = $2 RETURNING *), new AS (INSERT INTO job SELECT (q + 1) % 7, id, n FROM old) SELECT',
	'SELECT * FROM add_job($1, $2)',
	'SELECT * FROM job WHERE q = $1 AND id > $2',
	'SELECT * FROM job WHERE q = ANY (ARRAY[$1, 4]) AND id <> $2 ORDER BY q, id LIMIT 12',
	q{SELECT * FROM job WHERE q = current_setting('app.queue')::int AND id IN ($1, $2) FOR SHARE},
	'SELECT job.* FROM heir JOIN job USING (q) WHERE heir.q <> $1 AND id = $2',
	'SELECT (SELECT ARRAY(SELECT id FROM job WHERE q IN (heir.q, 2) AND q >= $1 AND id > $2 ORDER BY q, id LIMIT 3)) FROM heir',
	'SELECT count(*) FROM job WHERE q = (SELECT $1) AND id < $2');

sub trigger
{
	my ($name, $table, $definition) = @_;
	return [ "CREATE TRIGGER $name " . $definition =~ s/ ON / ON $table /r, "DROP TRIGGER $name ON $table" ];
}

# A partition cannot leave while a foreign key leads to its rows, nor come while the default one has its keys.
sub partition
{
	my ($name, $keys) = @_;
	return [
		"DELETE FROM note; ALTER TABLE job DETACH PARTITION $name",
		"DELETE FROM job WHERE q IN ($keys); DELETE FROM $name WHERE q NOT IN ($keys);
		 ALTER TABLE job ATTACH PARTITION $name FOR VALUES IN ($keys)"
	];
}

# Each change is made and, when it is picked again, undone.
my @changes = (
	(partition(job_a => '0, 1'), partition(job_b => '2, 3'), partition(job_c => 4)) x 2,
	[ 'DELETE FROM job WHERE q = 5; CREATE TABLE job_d PARTITION OF job FOR VALUES IN (5)',
		'DELETE FROM note; ALTER TABLE job DETACH PARTITION job_d; DROP TABLE job_d' ],
	[ 'CREATE TABLE note_last PARTITION OF note FOR VALUES FROM (9) TO (10)', 'DROP TABLE note_last' ],
	[ map { "ALTER TABLE heir $_ elder" } 'NO INHERIT', 'INHERIT' ],
	trigger(qw(t1 job_c), 'BEFORE INSERT OR UPDATE OR DELETE ON FOR EACH ROW EXECUTE FUNCTION on_row()'),
	trigger(qw(t2 job), 'AFTER INSERT OR UPDATE OR DELETE ON FOR EACH ROW EXECUTE FUNCTION on_row()'),
	trigger(qw(t3 job), 'AFTER UPDATE ON REFERENCING NEW TABLE changed EXECUTE FUNCTION on_statement()'),
	trigger(qw(t4 job), 'AFTER INSERT ON REFERENCING NEW TABLE changed EXECUTE FUNCTION on_statement()'),
	trigger(qw(t5 elder), 'AFTER UPDATE ON REFERENCING OLD TABLE changed EXECUTE FUNCTION on_statement()'),
	[ 'ALTER TABLE job_b1 ADD CONSTRAINT c CHECK (n <> 5) NOT VALID', 'ALTER TABLE job_b1 DROP CONSTRAINT c' ],
	[ 'CREATE INDEX i1 ON job_a ((n % 7)) WHERE n > 3', 'DROP INDEX i1' ],
	[ map { "ALTER TABLE job $_ ROW LEVEL SECURITY" } qw(ENABLE DISABLE) ],
	[ 'CREATE PUBLICATION p FOR TABLE job; ALTER TABLE job_c REPLICA IDENTITY NOTHING', 'DROP PUBLICATION p' ]);
my @settings = ('SET ROLE alice', 'RESET ROLE', map { "SET app.queue = $_" } 1, 4, 'x');

both(Parse("s$_", $statements[$_], 23, 23), Sync()) foreach keys @statements;
my ($errors, %hits) = (0);
foreach my $round (0 .. $rounds - 1)
{
	my $n = $round % @statements;
	my ($queue, $hits) = (int rand 8, count('hits'));

	both(Query(pick(@settings))) if rand() < 0.3;
	both(Close('S', "s$n"), Parse("s$n", $statements[$n], 23, 23), Sync());
	foreach my $turn (1 .. 30)
	{
		# The executor is warm by now, unless it keeps failing.
		if ($turn == 20)
		{
			my $change = pick(@changes);
			my @failed = grep { error_of($_->exchange(Query($change->[0]))) } @{ $admins->{sessions} };
			@$change = reverse @$change unless @failed;
		}
		$queue = pick(undef, 0 .. 7) if rand() < 0.15;
		my $reply = both(Bind("s$n", [ $queue, int rand 20 ]), Execute('', pick(0, 0, 0, 1)), Sync());
		$errors++ if error_of($reply);
	}
	$hits{$n} += count('hits') - $hits;
	last if $pair->{differences};
}
is($pair->{differences}, 0, 'the replies are the same');
cmp_ok($errors, '>', $rounds, 'many statements failed');
cmp_ok(scalar(grep { $_ > 0 } values %hits), '>=', @statements - 2, 'nearly every statement had a kept executor');
$pair->is_used(@$_)
  foreach [ [qw(executor_reuse write_hits)], 3 * $rounds ], [ [qw(executor_reuse declined_pruning)], $rounds / 10 ];
foreach my $table (qw(job job_a job_b job_c note elder heir fired))
{
	my @rows = map { $_->query_safe("SELECT tableoid::regclass, t::text FROM $table t") } @{ $admins->{sessions} };
	is($rows[0], $rows[1], "$table has the same rows in both databases");
}

# From here on the partitions are these.
$_->query_safe(
	q{CREATE TABLE day (d int, n int) PARTITION BY RANGE (d);
	DO $$ BEGIN FOR d IN 0 .. 69 LOOP
		EXECUTE format('CREATE TABLE day_%s PARTITION OF day FOR VALUES FROM (%1$s) TO (%s)', d, d + 1);
	END LOOP; END $$;
	INSERT INTO day SELECT d, d FROM generate_series(0, 69) d;
	CREATE FUNCTION loud(d int) RETURNS int LANGUAGE plpgsql STABLE AS 'BEGIN RAISE NOTICE ''%'', d; RETURN d; END';
	CREATE DOMAIN loud_day AS int CHECK (loud(VALUE) >= 0)})
  foreach @{ $admins->{sessions} };
both(Query('RESET ROLE; RESET enable_seqscan; SET max_parallel_workers_per_gather = 0'));

# Run a statement with each value, and return how the counter has grown.
sub growth
{
	my ($counter, $text, @values) = @_;
	both(Close('S', 's'), Parse('s', $text, 23), Sync());
	my $before = count($counter);
	both(Bind('s', [$_]), Execute(), Sync()) foreach @values;
	return count($counter) - $before;
}

my $one_day = 'UPDATE day SET n = n + 1 WHERE d = $1 RETURNING *';
is(growth(hits => $one_day, (1) x 9, (2) x 9), 6 + 7, 'an executor is replaced when other partitions survive');
cmp_ok(growth(builds => $one_day, map { $_ % 70 } 1 .. 200), '<', 8, 'but seldom if they always differ');
is(growth(declined_pruning => 'SELECT n FROM day WHERE d = loud($1)', 1, 1, 1, 1, 2), 3, "a user's function prunes only once");
is(growth(declined_pruning => "SELECT n FROM day WHERE d = $_", (1) x 5), 3, "and so does $_")
  foreach q{pg_input_is_valid($1::text, 'loud_day')::int}, q{($1::text @@ '!')::int};
is(growth(hits => "SELECT n FROM day WHERE d = $_", (1) x 5), 2, "$_ may prune twice")
  foreach q{(now()::date - current_date + $1)}, q{length(current_setting('app.queue') || $1)};
is(growth(declined_unsupported_write => 'UPDATE day SET n = n + 1 WHERE d >= $1', (1) x 5), 3, 'a write to 69 tables is not kept');
is(growth(hits => 'UPDATE day SET n = n + 1 WHERE d >= $1 RETURNING *', (60) x 5), 2, 'one to 10 is');

# A detach that waits for older transactions hides the partition from newer ones.
my $insert = 'INSERT INTO day VALUES ($1) RETURNING d';
is(growth(hits => $insert, 1 .. 5), 2, 'one executor routes rows to any partition');
$_->query_safe('BEGIN; SELECT FROM day') foreach @{ $admins->{sessions} };
my @detachers = map { WireClient->new($node, database => $_) } @$databases;
my $observer = WireClient->new($node);
foreach my $detacher (@detachers)
{
	my $pid = $detacher->query_safe('SELECT pg_backend_pid()');
	print { $detacher->{socket} } Query('ALTER TABLE day DETACH PARTITION day_9 CONCURRENTLY');
	wait_for_event($observer, $pid, 'virtualxid');
}
is(growth(hits => $insert, 1 .. 5), 2, 'and while one is being detached');
like(error_of(both(Bind('s', [9]), Execute(), Sync())), qr/no partition/, 'to all but that one');
$_->query_safe('COMMIT') foreach @{ $admins->{sessions} };
$_->exchange('') foreach @detachers;

# A hook must hear of each execution once, whichever partitions it has.
declare_function($node, 'test_watch_executor() RETURNS void');
my $watched = WireClient->new($node, plan_cache_mode => 'force_generic_plan');
$watched->query_safe(
	q{CREATE TABLE half (k int) PARTITION BY LIST (k);
	CREATE TABLE half_one PARTITION OF half FOR VALUES IN (1);
	CREATE TABLE half_two PARTITION OF half DEFAULT;
	PREPARE s (int) AS SELECT FROM half WHERE k = $1});
$watched->query_safe($_) foreach ('EXECUTE s (1)') x 5, 'SELECT test_watch_executor()', 'EXECUTE s (2)';
is(session_count($watched, qw(executor_reuse declined_pruning)), 0, 'no start is abandoned under a hook');
like($watched->query_safe('EXPLAIN (ABREAST) EXECUTE s (1)'), qr/Executor Reuse: no \(extension\)/, 'and EXPLAIN says so');

is($pair->{differences}, 0, 'these replies are the same too');
ok(!$node->log_contains('WARNING:  (resource|problem)'), 'no resource was left open');

done_testing();
