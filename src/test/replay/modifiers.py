"""Literals of types with modifiers, in writes and conditions on columns that have the same or other modifiers.

PostgreSQL's suites mostly just select such literals.  Here analysis reads one by its own modifier, and then labels or
converts it for the column's.
"""
from .script import Test, made_test

# A value, and the types that it is given.
FAMILIES = (
    ("30", ("interval", "interval day", "interval year", "interval minute", "interval day to hour")),
    ("1.75 s", ("interval", "interval(0)", "interval second(1)")),
    ("12.345", ("numeric", "numeric(6, 1)", "numeric(4, -1)", "integer")),
    ("a1 ", ("text", "varchar(3)", "char(5)")),
    ("04:05:06.789", ("time", "time(0)", "timetz(1)")),
    ("2001-02-03 04:05:06.789", ("timestamp", "timestamp(0)", "timestamptz(1)", "date")),
    ("101", ("varbit", "varbit(4)", "bit(3)")),
)


def make_test() -> Test:
    texts = []
    for number, (value, kinds) in enumerate(FAMILIES):
        table = f"family{number}"
        columns = ", ".join(f"c{i} {kind} DEFAULT '{value}'" for i, kind in enumerate(kinds))
        texts += [f"CREATE TABLE {table} (id serial PRIMARY KEY, {columns})",
                  f"INSERT INTO {table} SELECT FROM generate_series(1, 1000)", f"ANALYZE {table}"]
        for literal in (f"'{value}'", *(f"'{value}'::{kind}" for kind in kinds)):
            for column in (f"c{i}" for i in range(len(kinds))):
                texts += [f"INSERT INTO {table} ({column}) VALUES ({literal}) RETURNING {column}",
                          f"UPDATE {table} SET {column} = {literal} WHERE id = 17 RETURNING {column}",
                          f"SELECT id FROM {table} WHERE id = 18 AND {column} <= {literal}"]
    return made_test("modifiers", texts)
