"""Statements whose values the planner counts rows by, picks a branch by, or makes index conditions of.

PostgreSQL's suites have these mostly on tables too small for an index, or under EXPLAIN, which is not repeated.
"""
from .script import Test, made_test

COLUMNS = ("word", "code", "label", "title")
PATTERNS = ("LIKE 'w12%'", "LIKE 'w123'", "LIKE 'w1_3%'", "LIKE '%123'", "ILIKE 'W12%'",
            "~ '^w12'", "~ '^w123$'", "^@ 'w12'")

TEXTS = (
    "SELECT coalesce('t1', word), coalesce(nullif(shelf, 7), 12, 1 / 3) FROM item WHERE id = 17",
    "SELECT ARRAY[coalesce(nullif(5, 6), 7)] FROM item WHERE id = 17",
    "SELECT CASE 3 WHEN 4 THEN word WHEN shelf THEN title ELSE 'x1' END FROM item WHERE id = 23",
    "UPDATE item SET shelf = coalesce(11, shelf) WHERE id IN (SELECT unnest(ARRAY[17, 18]))",
    "SELECT 'a1', id FROM item WHERE shelf = 7 ORDER BY id LIMIT 5 OFFSET 10",
    "SELECT id FROM item WHERE id < 30 ORDER BY id OFFSET 1",
    "SELECT id FROM item WHERE id < 30 ORDER BY abs(id - 12), id LIMIT least(4, 10)",
    "SELECT count(*) FILTER (WHERE id > 500), max(id % 13) FROM item WHERE shelf = 4",
    "SELECT word FROM item JOIN unnest('{11,222,333}'::int[]) AS u (id) USING (id) ORDER BY id",
    "SELECT word FROM item JOIN generate_series(10, 14) AS g (id) USING (id) ORDER BY id",
    "SELECT id, generate_series(1, 3) FROM item WHERE id = 17",
    """SELECT word FROM jsonb_to_recordset('[{"id": 12}]') AS r (id int) JOIN item USING (id)""",
    """SELECT id FROM item WHERE doc @> '{"ref": 123}'""",
)


def make_test() -> Test:
    return made_test("counts", [
        "CREATE TABLE item (id int PRIMARY KEY, shelf int, word text, code char(5), label name, title text, doc jsonb)",
        "INSERT INTO item SELECT g, g % 20, w, w, w, w, jsonb_build_object('ref', g) "
        "FROM generate_series(1, 2000) g, concat('w', g) w",
        *(f"CREATE INDEX ON item {index}" for index in (
            "(shelf, id)", "(word text_pattern_ops)", "(code bpchar_pattern_ops)", "(label)", "USING spgist (title)",
            "USING gin (doc jsonb_path_ops)")),
        "ANALYZE item",
        *TEXTS,
        *(f"SELECT id FROM item WHERE {column} {pattern} ORDER BY id" for column in COLUMNS for pattern in PATTERNS)])
