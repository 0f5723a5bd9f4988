"""Statements whose plans auto_explain prints, with their counts, at the end of each execution.

It loads the library itself, so the other tests run without.  The plans have times and estimates in them, and so go to a
level that no client gets.  What is compared is that printing one does not disturb the next execution.
"""
from .script import Test, made_test

SETTINGS = {"log_min_duration": "0", "log_level": "debug5", "log_verbose": "on", "log_nested_statements": "on"}

SCHEMA = (
    "CREATE TABLE logged (id int PRIMARY KEY, parent int REFERENCES logged, name varchar)",
    "INSERT INTO logged SELECT g, 1 + g / 2, 'name ' || g FROM generate_series(1, 3000) g",
    "ANALYZE logged",
)

# Each is sent without log_analyze and with it, under another alias so that it counts as another statement.
TEXTS = (
    "SELECT name AS {}, 'tag 1'::text FROM logged WHERE id = 17 + 1 AND name <> 'name 2'",
    "SELECT b.name AS {} FROM logged a JOIN logged b ON b.id = a.parent WHERE a.id IN (11, 222, 333) ORDER BY a.id",
    "SELECT 44 IN (SELECT b.id FROM logged b WHERE b.id = a.parent) AS {} FROM logged a WHERE id = 87",
    "SELECT id AS {} FROM logged WHERE id <> 3 ORDER BY id LIMIT 4",
    "UPDATE logged SET parent = 12, name = 'new 1' WHERE id = 150 RETURNING name AS {}",
    "WITH gone AS (DELETE FROM logged WHERE id = 2500 RETURNING name) SELECT name || 'x1' AS {} FROM gone",
)


def make_test() -> Test:
    texts = [*SCHEMA, "LOAD 'auto_explain'",
             *(f"SET auto_explain.{name} = {value}" for name, value in SETTINGS.items())]
    for analyze in ("off", "on"):
        texts += [f"SET auto_explain.log_analyze = {analyze}", *(text.format(f"analyze_{analyze}") for text in TEXTS)]
    return made_test("logged", texts)
