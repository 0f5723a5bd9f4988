
# Copyright (c) 2026, The Abreast Project

# Extension of large TOAST tables in batches of pages.

use strict;
use warnings FATAL => 'all';

use AbreastSizes;
use AbreastTest;
use PostgreSQL::Test::Utils;
use Test::More;

# Enough buffers that a backend may pin a whole batch.
my $node = start_primary('main', 'shared_buffers = 128MB');

sub sql { return $node->safe_psql('postgres', shift); }

sub pages { return sql("SELECT pg_relation_size('$_[0]') / 8192"); }

sub batches { return server_count($node, 'extend_in_chunks', 'extensions'); }

my $toast = create_toasted($node, 't', 'UNLOGGED');
sql(add_toast_pages('t', 1024));
is(pages($toast), 1024, 'a small TOAST table has no spare page');
is(batches(), 0, 'and took no batch');

sql(add_toast_pages('t', 1));
is(pages($toast), 1040, 'a large one grows by a sixty-fourth');
is(sql('TABLE abreast_heap_chunks'), '1|16', 'the view shows it');

sql('VACUUM t');
is(pages($toast), 1040, 'VACUUM keeps the spare pages');
sql(add_toast_pages('t', 5)) for 1 .. 3;
is(pages($toast), 1040, 'other sessions fill them');

my $one_page = add_toast_pages('t', 1);
is( sql(qq{
		CREATE FUNCTION most_spare() RETURNS numeric LANGUAGE plpgsql AS \$\$
		DECLARE
			most numeric = 0;
		BEGIN
			FOR used IN 1041 .. 4200 LOOP
				$one_page;
				CONTINUE WHEN used % 7 <> 0;
				most = greatest(most, pg_relation_size('$toast') / 8192.0 / used - 1);
			END LOOP;
			RETURN most;
		END \$\$;
		SELECT most BETWEEN 0.01 AND 0.02 FROM most_spare() AS most}),
	't',
	'the spare space stays under 2%');

my $before = batches();
my $size = pages($toast);
sql(add_toast_pages('t', 640));
is(pages($toast) - $size, 640, 'every page of a batch is used');
is(batches() - $before, 10, 'a batch is at most 64 pages');
is(sql("SELECT count(*) FROM t WHERE v = repeat('x', 7980)"), 4840, 'all values are there');

sql('TRUNCATE t; ' . add_toast_pages('t', 10));
is(pages($toast), 10, 'a truncated table is small again');

sql('SET abreast.extend_in_chunks = off; ' . add_toast_pages('t', 1020));
is(pages($toast), 1030, 'the setting turns batches off');

# This skips the free space map, so nobody would find spare pages.
$before = batches();
sql('VACUUM FULL t');
is(batches(), $before, 'VACUUM FULL takes no batch');

# A backend may pin few of these buffers, and gets a smaller batch.
$node->append_conf('postgresql.conf', 'shared_buffers = 128kB');
$node->restart;
sql(add_toast_pages('t', 100));
is(sql('SELECT count(*) FROM t'), 1130, 'inserts work with 16 buffers');

sizes_are_right($node, 'at the end');

done_testing();
