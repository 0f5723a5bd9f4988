"""Statements that call functions with default or named arguments, or in SQL, which the planner inlines or only reads.

PostgreSQL's suites call those mostly with constants alone.  Nothing else is repeated here, so the counts of a run of
this test by itself tell how many such statements were served.
"""
from .script import Test, made_test

SCALARS = (
    "scaled(n int, factor int DEFAULT 2) RETURNS int RETURN n * factor",
    "tenant() RETURNS int STABLE LANGUAGE sql AS $$ SELECT coalesce(current_setting('app.tenant', true), '3')::int $$",
    "fallback(a int, b int) RETURNS int LANGUAGE sql AS 'SELECT coalesce(a, 100 / b)'",
    "picked(a int, b int, c int) RETURNS int RETURN CASE a WHEN 1 THEN 100 / b WHEN c THEN b END",
    "begins(word text, prefix text) RETURNS bool IMMUTABLE RETURN word LIKE prefix || '%'",
    "twice(a bool, b bool) RETURNS bool LANGUAGE sql AS 'SELECT a AND b OR NOT a AND NOT b'",
    "looked_up(a int) RETURNS text STABLE LANGUAGE sql AS 'SELECT word FROM item WHERE id = a'",
    "job(queue text, payload jsonb DEFAULT '{}', tries int DEFAULT 2 + 3) RETURNS text LANGUAGE plpgsql "
    "AS 'BEGIN RETURN concat(queue, payload, tries); END'",
)

# The name and arguments of a set of items, and its body.
SETS = (
    ("page(s int, n int DEFAULT 5, skip int DEFAULT 0)", "item WHERE shelf = s ORDER BY id LIMIT n OFFSET skip"),
    ("rest(a int, skip int)", "item WHERE id < a ORDER BY id OFFSET skip"),
    ("matching(pattern text)", "item WHERE word LIKE pattern"),
    ("listed(ids int[])", "item WHERE id IN (SELECT unnest(ids))"),
    ("optional(a int, s int DEFAULT NULL)", "item WHERE id = a AND shelf = coalesce(s, shelf)"),
    ("followed(a int, n int)", "item i WHERE id = a AND EXISTS (SELECT FROM item WHERE id = i.id + 1 LIMIT n)"),
    ("part_at(a int)", "parted WHERE id = scaled(a, factor => 37)"),
    ("parts(a int, b int)", "parted WHERE id BETWEEN a AND a + b"),
    ("own(a int)", "mine WHERE id < a"),
)

TEXTS = (
    "SELECT word, scaled(factor => 3, n => shelf) FROM item WHERE id = scaled(17)",
    "SELECT fallback(nullif(5, 6), 1), fallback(nullif(shelf, 7), 2) FROM item WHERE id = 27",
    "SELECT picked(2, 1, shelf), looked_up(12) FROM item WHERE id = 22",
    "SELECT id FROM item WHERE begins(word, 'w123') ORDER BY id",
    "SELECT twice(shelf = ANY ('{1,2,3}'), id > 9) FROM item WHERE id = 22",
    "SELECT job('mail1', tries => 4)",
    "SELECT * FROM job(payload => jsonb_build_object('n', 12), queue => 'mail1')",
    "UPDATE item SET shelf = fallback(11, shelf) WHERE id = scaled(12) AND shelf <> tenant()",
    "SELECT * FROM page(7) ORDER BY id",
    "SELECT * FROM page(7, skip => 10, n => 4) ORDER BY id",
    "SELECT * FROM rest(30, 1) ORDER BY id",
    "SELECT * FROM matching('w123%') ORDER BY id",
    "SELECT * FROM listed('{11,222,333}') ORDER BY id",
    "SELECT * FROM listed(ARRAY[17, 18]) ORDER BY id",
    "SELECT * FROM optional(27) a, optional(28, 8) b",
    "SELECT * FROM followed(17, 1)",
    "SELECT * FROM part_at(26)",
    "SELECT * FROM parts(995, 4) ORDER BY id",
    "SELECT p.word FROM item, part_at(shelf) p WHERE item.id = 17",
    "SELECT * FROM own(50) ORDER BY id",
    "DELETE FROM item WHERE id IN (SELECT id FROM part_at(12))",
)


def make_test() -> Test:
    return made_test("bodies", [
        "CREATE TABLE item (id int PRIMARY KEY, shelf int, word text); "
        "INSERT INTO item SELECT g, g % 20, 'w' || g FROM generate_series(1, 2000) g",
        "CREATE INDEX ON item (shelf, id)",
        "CREATE INDEX ON item (word text_pattern_ops)",
        "CREATE TABLE parted (LIKE item INCLUDING ALL) PARTITION BY RANGE (id); "
        "CREATE TABLE low PARTITION OF parted FOR VALUES FROM (0) TO (1000); "
        "CREATE TABLE high PARTITION OF parted DEFAULT; "
        "INSERT INTO parted TABLE item",
        "ANALYZE item, parted",
        *(f"CREATE FUNCTION {function}" for function in SCALARS),
        "CREATE VIEW mine AS SELECT * FROM item WHERE shelf = tenant()",
        *(f"CREATE FUNCTION {head} RETURNS SETOF item STABLE LANGUAGE sql AS 'SELECT * FROM {body}'"
          for head, body in SETS),
        *TEXTS])
